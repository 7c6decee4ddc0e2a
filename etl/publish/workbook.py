"""Tables as the sheets of one workbook."""

import datetime as dt
import math
import re
import zipfile
from collections.abc import Iterator, Mapping
from decimal import Decimal
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from rustpy_xlsxwriter import Format, write_worksheets

from ..errors import DataError
from ..outputs.declaration import Output, Role
from .guide import Guide

SHEET_ROWS = 1_048_575  # under the header
_SHEET_NAME = 31
_CELL_TEXT = 32_767
_HELD_DIGITS = 15  # a sheet keeps no more, so a longer identifier is written as text
_SIGNATURE = b"emfit"
_FINDINGS, _COLUMNS = "Findings", "Columns"
_FINDINGS_WIDTHS = [34, 110]
_SAMPLE = 1000  # the rows that decide a column's width, and whether it holds dates
_LINE_HEIGHT = 15  # points


def is_our_workbook(path: Path) -> bool:
    """Whether emfit was the last to save it. A spreadsheet program drops emfit's signature."""
    try:
        with zipfile.ZipFile(path) as archive:
            # Release 0.1 signed the workbook's properties.
            signed = b"<cp:lastModifiedBy>" + _SIGNATURE + b"<"
            return archive.comment == _SIGNATURE or signed in archive.read("docProps/core.xml")
    except (zipfile.BadZipFile, KeyError):
        return False


def write_workbook(tables: Mapping[str, pd.DataFrame], path: Path, guide: Guide | None) -> None:
    """A table too long for one sheet continues on the next. A `guide` adds two sheets before."""
    outputs = guide.outputs if guide else {}
    pieces = list(_pieces(tables))
    sheets = {title: _sheet(frame, outputs.get(name)) for title, name, frame in pieces}
    if guide:
        contents = [(title, guide.describe(name, len(frame))) for title, name, frame in pieces]
        sheets = {_FINDINGS: _findings(guide, contents), _COLUMNS: _meanings(guide), **sheets}
    options: dict[str, Any] = {}
    for title, sheet in sheets.items():
        for option, value in sheet.items():
            options.setdefault(option, {})[title] = value
    write_worksheets(list(options.pop("rows", {}).items()), path, bold_headers=True, **options)
    with zipfile.ZipFile(path, "a") as archive:
        archive.comment = _SIGNATURE


def _pieces(tables: Mapping[str, pd.DataFrame]) -> Iterator[tuple[str, str, pd.DataFrame]]:
    """Each sheet's title, with the name of its table and its rows."""
    taken = {"history", _FINDINGS.casefold(), _COLUMNS.casefold()}  # Excel keeps "history"
    for name, frame in tables.items():
        for start in range(0, max(len(frame), 1), SHEET_ROWS):
            titles = (_title(name, f" ({n})" if n > 1 else "") for n in count(1))
            title = next(title for title in titles if title.casefold() not in taken)
            taken.add(title.casefold())
            yield title, name, frame.iloc[start : start + SHEET_ROWS]


def _title(name: str, number: str) -> str:
    """A long name loses its middle, so that both the analysis and the table's kind show."""
    title = re.sub(r"[][:*?/\\']", "_", name) + number
    return title if len(title) <= _SHEET_NAME else f"{title[:12]}…{title[13 - _SHEET_NAME :]}"


def _findings(guide: Guide, contents: list[tuple[str, str]]) -> dict[str, Any]:
    rows = [("", "")]
    for heading, sentences in guide.findings:
        rows += [*((heading * (at == 0), text) for at, text in enumerate(sentences)), ("", "")]
    rows += [("Contents", ""), (_COLUMNS, "The meaning of each column."), *contents]
    header = [guide.title[:_CELL_TEXT], guide.description[:_CELL_TEXT] or "Findings and contents"]
    header[1] += " " * (header[0] == header[1])
    wrapped = [Format().set_text_wrap().set_align("top") for _ in header]
    # Not every spreadsheet program fits a row to its wrapped text.
    lines = (
        max(-(-len(text) // width) for text, width in zip(row, _FINDINGS_WIDTHS, strict=True))
        for row in [header, *rows]
    )
    return {
        "rows": _cells(pd.DataFrame(rows, columns=header)),
        "header_format": Format().set_bold().set_text_wrap().set_align("top"),
        "column_formats": [wrapped[0].set_bold(), wrapped[1]],
        "column_widths": _FINDINGS_WIDTHS,
        "row_heights": {at: min(_LINE_HEIGHT * n, 400) for at, n in enumerate(lines) if n > 1},
        "sheet_view": {"gridlines": False},
        "page_setup": {"landscape": True, "fit_to_pages": (1, 0)},
    }


def _meanings(guide: Guide) -> dict[str, Any]:
    rows = [
        (name, column.name, column.role.value, column.description)
        for name, output in guide.outputs.items()
        for column in output.columns
    ]
    frame = pd.DataFrame(rows, columns=["table", "column", "role", "meaning"])
    return _sheet(frame, None) | {"column_widths": [30, 24, 12, 90]}


def _sheet(frame: pd.DataFrame, output: Output | None) -> dict[str, Any]:
    """The rows and the layout of one sheet, under the names of the writer's options."""
    declared = {column.name: column for column in output.columns} if output else {}
    cells = _cells(frame)
    formats, widths = {}, {}
    for label, values in cells.items():
        name, sample = str(label), values.head(_SAMPLE).dropna()
        role = declared[name].role if name in declared else Role.KEY
        if pattern := _number_format(values, role):
            formats[name] = Format().set_num_format(pattern)
        longest = 0 if values.dtype.kind == "f" else max(map(len, map(str, sample)), default=0)
        widths[name] = min(max(10, len(name) + 2, longest), 50) + 2
    return {
        "rows": cells,
        "freeze_panes": {"row": 1, "col": 0},
        "autofilter": len(frame) > 0,
        "column_formats": formats,
        "column_widths": widths,
        "notes": {
            name: {"text": declared[name].description, "author": "emfit"}
            for name in widths
            if name in declared
        },
    }


def _number_format(values: pd.Series, role: Role) -> str:
    """Only the display is rounded. Keys, such as years, and records' own values are left as is."""
    if values.dtype.kind != "f":
        if (
            first := next((x for x in values.head(_SAMPLE) if isinstance(x, dt.date)), None)
        ) is None:
            return ""
        return "yyyy-mm-dd hh:mm:ss" if isinstance(first, dt.datetime) else "yyyy-mm-dd"
    if role not in (Role.COUNT, Role.ESTIMATE, Role.DIAGNOSTIC):
        return ""
    sizes = np.abs(values.to_numpy())
    sizes = sizes[sizes > 1e-9]
    if (sizes == sizes.round()).all():
        return "#,##0"
    if role is Role.COUNT:
        return "#,##0.0"
    # Two digits or more of all but the smallest values.
    small = np.quantile(sizes, 0.05, method="lower")
    return "#,##0." + "0" * (
        2 if small >= 10 else min(max(1 - math.floor(math.log10(small)), 3), 6)
    )


def _cells(frame: pd.DataFrame) -> pd.DataFrame:
    """Doubles where a column allows them, and otherwise Python's own values with None for NULL."""
    columns = {str(name): _column(str(name), values) for name, values in frame.items()}
    return pd.DataFrame(columns, copy=False)


def _column(name: str, values: pd.Series) -> pd.Series:
    if values.dtype.kind in "iuf":
        doubles = values.to_numpy(float, na_value=np.nan)
        limit = math.inf if values.dtype.kind == "f" else 10**_HELD_DIGITS
        if not (np.abs(doubles) >= limit).any():
            return pd.Series(doubles, copy=False)
    index, distinct = pd.factorize(values)
    cells = np.array([*map(_cell, distinct.tolist()), None], dtype=object)
    if any(isinstance(text, str) and len(text) > _CELL_TEXT for text in cells):
        raise DataError(
            f"Column {name!r} has a text longer than the {_CELL_TEXT:,} characters that a cell "
            "holds. Write CSV or Parquet instead."
        )
    return pd.Series(cells[index], dtype=object, copy=False)


def _cell(value: Any) -> Any:
    """The writer never takes text for a formula or a link."""
    if isinstance(value, str | bool):
        return value
    if isinstance(value, float) and math.isfinite(value):
        return value
    if isinstance(value, int | Decimal):
        digits = len(Decimal(value).normalize().as_tuple().digits)
        return float(value) if digits <= _HELD_DIGITS else str(value)
    if isinstance(value, dt.date) and value.year > 1900 and not getattr(value, "tzinfo", None):
        return value.to_pydatetime() if isinstance(value, pd.Timestamp) else value
    return str(value)
