"""Tables as the sheets of one workbook."""

import datetime as dt
import math
import re
import zipfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from decimal import Decimal
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
from xlsxwriter import Workbook
from xlsxwriter.exceptions import FileCreateError
from xlsxwriter.worksheet import Worksheet

from ...database.values import CHUNK_ROWS
from ...errors import DataError
from ...outputs.blocks import Unit
from ...outputs.declaration import Output, Role
from .guide import Guide

SHEET_ROWS = 1_048_575  # under the header
_SHEET_NAME = 31
_CELL_TEXT = 32_767
_HELD_DIGITS = 15  # a sheet keeps no more, so a longer identifier is written as text
_SIGNATURE = b"emfit"
_FINDINGS, _COLUMNS = "Findings", "Columns"
_FINDINGS_WIDTHS = [34, 110]
_GROUPS_WIDTH = 18
_STREAMED_SHEETS = 200  # each holds a file open, and macOS allows a process 256
_SAMPLE = 1000  # the rows that decide a column's width, and whether it holds dates
_LINE_HEIGHT = 15  # points


def is_our_workbook(path: Path) -> bool:
    """Whether emfit was the last to save it. A spreadsheet program drops emfit's signature."""
    try:
        with zipfile.ZipFile(path) as archive:
            return archive.comment == _SIGNATURE
    except zipfile.BadZipFile:
        return False


def write_workbook(tables: Mapping[str, pd.DataFrame], path: Path, guide: Guide | None) -> None:
    """A table too long for one sheet continues on the next. A `guide`'s sheets come first."""
    wide = guide.laid_out if guide else {}
    pieces = list(_pieces({**{name: each.frame for name, each in wide.items()}, **tables}))
    options = {"constant_memory": len(pieces) <= _STREAMED_SHEETS, "use_zip64": True}
    # Its scratch files hold the same records, and so stay in the folder that the user chose.
    with TemporaryDirectory(dir=path.parent) as scratch:
        book = Workbook(path, {**options, "tmpdir": scratch})
        for title, name, frame in (each for each in pieces if each[1] in wide):
            _add_groups(book, title, frame, wide[name].units)
        pieces = [each for each in pieces if each[1] not in wide]
        if guide:
            contents = [(title, guide.describe(name, len(frame))) for title, name, frame in pieces]
            _add_findings(book, guide, contents)
            _add_meanings(book, guide)
        for title, name, frame in pieces:
            _add_table(book, title, frame, guide.outputs.get(name) if guide else None)
        try:
            book.close()
        except FileCreateError as error:
            raise error.args[0] from None  # the OSError, such as a full disk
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


def _add_findings(book: Workbook, guide: Guide, contents: list[tuple[str, str]]) -> None:
    rows = [(guide.title, guide.description or "Findings and contents"), ("", "")]
    for heading, sentences in guide.findings:
        rows += [("" if at else heading, text) for at, text in enumerate(sentences)]
        rows.append(("", ""))
    rows += [("Contents", ""), (_COLUMNS, "The meaning of each column."), *contents]
    sheet = book.add_worksheet(_FINDINGS)
    sheet.hide_gridlines(2)
    sheet.set_landscape()
    sheet.fit_to_pages(1, 0)
    wrapped = {"text_wrap": True, "valign": "top"}
    bold, plain = book.add_format({**wrapped, "bold": True}), book.add_format(wrapped)
    for at, (width, style) in enumerate(zip(_FINDINGS_WIDTHS, (bold, plain), strict=True)):
        sheet.set_column(at, at, width, style)
    for at, row in enumerate(rows):
        # Not every spreadsheet program fits a row to its wrapped text.
        lines = max(
            math.ceil(len(x) / width) for x, width in zip(row, _FINDINGS_WIDTHS, strict=True)
        )
        if lines > 1:
            sheet.set_row(at, min(_LINE_HEIGHT * lines, 400))
        _write_row(sheet, at, row, bold if at == 0 else None)


def _add_groups(book: Workbook, title: str, frame: pd.DataFrame, units: Sequence[Unit]) -> None:
    """For a reader: shares as percentages, under headings that wrap."""
    sheet, labels = book.add_worksheet(title), frame.shape[1] - len(units)
    columns = [_column(str(name), values) for name, values in frame.items()]
    for at, values in enumerate(columns):
        if at < labels:
            sheet.set_column(at, at, min(max(8, *values.astype(str).str.len().fillna(0)), 50) + 2)
        else:
            is_percent = units[at - labels].is_percent
            pattern = "0.0%" if is_percent else _number_format(values, Role.ESTIMATE)
            sheet.set_column(at, at, _GROUPS_WIDTH, book.add_format({"num_format": pattern}))
    sheet.set_row(
        0, _LINE_HEIGHT * min(max(len(str(x)) for x in frame) // (_GROUPS_WIDTH - 2) + 2, 12)
    )
    sheet.freeze_panes(1, 1)
    sheet.autofilter(0, 0, len(frame), len(columns) - 1)
    heading = book.add_format({"bold": True, "text_wrap": True, "valign": "top"})
    _write_row(sheet, 0, frame.columns, heading)
    for at, row in enumerate(_rows(columns), 1):
        _write_row(sheet, at, row)


def _add_meanings(book: Workbook, guide: Guide) -> None:
    rows = [
        (name, column.name, column.role.value, column.description)
        for name, output in guide.outputs.items()
        for column in output.columns
    ]
    frame = pd.DataFrame(rows, columns=["table", "column", "role", "meaning"])
    _add_table(book, _COLUMNS, frame, None).set_column(3, 3, 90)


def _add_table(book: Workbook, title: str, frame: pd.DataFrame, output: Output | None) -> Worksheet:
    sheet = book.add_worksheet(title)
    declared = {column.name: column for column in output.columns} if output else {}
    columns = {str(name): _column(str(name), values) for name, values in frame.items()}
    for at, (name, values) in enumerate(columns.items()):
        pattern = _number_format(values, declared[name].role if name in declared else Role.KEY)
        style = book.add_format({"num_format": pattern}) if pattern else None
        sample = values.head(_SAMPLE).dropna()
        longest = 0 if values.dtype.kind == "f" else max(map(len, map(str, sample)), default=0)
        sheet.set_column(at, at, min(max(10, len(name) + 2, longest), 50) + 2, style)
        if name in declared:
            sheet.write_comment(0, at, declared[name].description, {"author": "emfit"})
    sheet.freeze_panes(1, 0)
    if len(frame):
        sheet.autofilter(0, 0, len(frame), len(columns) - 1)
    _write_row(sheet, 0, columns, book.add_format({"bold": True}))
    for at, row in enumerate(_rows(list(columns.values())), 1):
        _write_row(sheet, at, row)
    return sheet


def _rows(columns: Sequence[pd.Series]) -> Iterator[tuple[Any, ...]]:
    for start in range(0, len(columns[0]), CHUNK_ROWS):
        yield from zip(*(x.iloc[start : start + CHUNK_ROWS].tolist() for x in columns), strict=True)


class _Unrounded(float):
    """XlsxWriter asks for 16 digits, which is one too few to give every double back."""

    def __format__(self, spec: str) -> str:
        return repr(self).removesuffix(".0")


def _write_row(sheet: Worksheet, row: int, cells: Iterable[Any], style: Any = None) -> None:
    """Each cell by its type, since `write` would take some text for a formula or a link."""
    for column, cell in enumerate(cells):
        if isinstance(cell, float):
            if not math.isnan(cell):
                sheet.write_number(row, column, _Unrounded(cell), style)
        elif isinstance(cell, bool):
            sheet.write_boolean(row, column, cell, style)
        elif isinstance(cell, dt.date):
            sheet.write_datetime(row, column, cell, style)
        elif cell:
            sheet.write_string(row, column, cell, style)


def _number_format(values: pd.Series, role: Role) -> str:
    """Only the display is rounded. Keys, such as years, and records' own values are left as is."""
    if values.dtype.kind != "f":
        first = next((x for x in values.head(_SAMPLE) if isinstance(x, dt.date)), None)
        if first is None:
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
    decimals = 2 if small >= 10 else min(max(1 - math.floor(math.log10(small)), 3), 6)
    return "#,##0." + "0" * decimals


def _column(name: str, values: pd.Series) -> pd.Series:
    """Doubles where the column allows them, and otherwise Python's own values, or None for NULL."""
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
