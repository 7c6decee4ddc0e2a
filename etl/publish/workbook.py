"""Tables as the sheets of one workbook."""

import datetime as dt
import math
import re
import zipfile
from collections.abc import Iterator, Mapping
from decimal import Decimal
from itertools import count, islice
from pathlib import Path
from typing import Any

import pandas as pd
import xlsxwriter
from xlsxwriter.exceptions import FileCreateError

from ..errors import DataError

SHEET_ROWS = 1_048_575  # under the header
_SHEET_NAME = 31
_CELL_TEXT = 32_767
_AUTHOR = "emfit"


def is_our_workbook(path: Path) -> bool:
    """Whether emfit was the last to save it. A spreadsheet program signs its user's name."""
    try:
        with zipfile.ZipFile(path) as archive:
            return f"<cp:lastModifiedBy>{_AUTHOR}<".encode() in archive.read("docProps/core.xml")
    except (zipfile.BadZipFile, KeyError):
        return False


def write_workbook(tables: Mapping[str, pd.DataFrame], path: Path) -> None:
    """A table too long for one sheet continues on the next."""
    workbook = xlsxwriter.Workbook(
        path, {"constant_memory": True, "tmpdir": str(path.parent), "use_zip64": True}
    )
    workbook.set_properties({"author": _AUTHOR})
    styles = {
        "header": workbook.add_format({"bold": True}),
        "date": workbook.add_format({"num_format": "yyyy-mm-dd"}),
        "datetime": workbook.add_format({"num_format": "yyyy-mm-dd hh:mm:ss"}),
    }
    try:
        with workbook:
            for title, frame in _sheets(tables):
                _write_sheet(workbook.add_worksheet(title), frame, styles)
    except FileCreateError as error:
        raise error.args[0] from None


def _sheets(tables: Mapping[str, pd.DataFrame]) -> Iterator[tuple[str, pd.DataFrame]]:
    taken = {"history"}  # Excel keeps this name for itself
    for name, frame in tables.items():
        for start in range(0, max(len(frame), 1), SHEET_ROWS):
            titles = (_title(name, f" ({n})" if n > 1 else "") for n in count(1))
            (title,) = islice((title for title in titles if title.casefold() not in taken), 1)
            taken.add(title.casefold())
            yield title, frame.iloc[start : start + SHEET_ROWS]


def _title(name: str, number: str) -> str:
    """A long name loses its middle, so that both the analysis and the table's kind show."""
    title = re.sub(r"[][:*?/\\']", "_", name) + number
    return title if len(title) <= _SHEET_NAME else f"{title[:12]}…{title[13 - _SHEET_NAME :]}"


def _write_sheet(sheet: Any, frame: pd.DataFrame, styles: Mapping[str, Any]) -> None:
    sheet.freeze_panes(1, 0)
    for column, name in enumerate(frame.columns):
        sheet.set_column(column, column, max(12, len(name) + 2))
        sheet.write_string(0, column, name, styles["header"])
    values = frame.astype(object).where(frame.notna(), None)
    for row, cells in enumerate(values.itertuples(index=False, name=None), 1):
        for column, value in enumerate(cells):
            if value is None:
                continue
            if isinstance(value, bool):
                sheet.write_boolean(row, column, value)
            elif isinstance(value, int | float | Decimal) and _is_held(value):
                sheet.write_number(row, column, value)
            elif isinstance(value, dt.date) and _is_held_date(value):
                style = styles["datetime" if isinstance(value, dt.datetime) else "date"]
                sheet.write_datetime(row, column, value, style)
            elif len(text := str(value)) <= _CELL_TEXT:
                sheet.write_string(row, column, text)  # never taken for a formula or a link
            else:
                raise DataError(
                    f"Column {frame.columns[column]!r} has a text longer than the {_CELL_TEXT:,} "
                    "characters that a cell holds. Write CSV or Parquet instead."
                )


def _is_held(number: float | Decimal) -> bool:
    """A sheet keeps 15 digits, so a longer identifier is written as text."""
    if isinstance(number, float):
        return math.isfinite(number)
    return len(Decimal(number).normalize().as_tuple().digits) <= 15


def _is_held_date(value: dt.date) -> bool:
    return value.year > 1900 and getattr(value, "tzinfo", None) is None
