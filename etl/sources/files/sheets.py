"""One sheet of a workbook."""

import io
import re
import zipfile
import zlib
from collections.abc import Sequence
from functools import partial
from html import escape
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import pandas as pd
from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    CellError,
    PasswordError,
    SheetTypeEnum,
    SheetVisibleEnum,
    ZipError,
)

from ...errors import DataError, JobError, listed, nearest, plural
from ...values.columns import positions
from .extra_rows import could_be_record, first_record, footer_rows
from .file_source import FileSource, setting
from .frames import Held, cell_column, cell_text, typed_column
from .layout import HEAD_ROWS, Window, find_header, names_all, unnamed_header
from .names import Wanted, choose, column_names

_UNCALCULATED = "(never calculated)"
_FORMULA = re.compile(
    rb'<c r="([A-Z]+)([0-9]+)"([^>]*)><f\b[^>]*(?:/>|>[^<]*</f>)(?:<v>([^<]*)</v>)?'
)


def sheet_columns(path: Path, source: FileSource, wanted: Wanted) -> Held:
    columns = wanted.columns
    try:
        with _opened(path) as workbook:
            sheet = _sheet(workbook, source, columns, path)
            rows = _cells(sheet, path)
    except PasswordError:
        raise DataError(f"{path.name} has a password. Save a copy without one.") from None
    except (CalamineError, zipfile.BadZipFile, zlib.error):
        raise DataError(
            f"{path.name} is damaged or is not a workbook. Open it and save it again."
        ) from None

    label = f"{path.name} (sheet {sheet.name!r})"
    head = _as_text(rows[: HEAD_ROWS + (source.header_row or 0)])
    has_names = source.header_row != 0
    if not has_names:
        head.insert(0, unnamed_header(head))
    start = find_header(head, source, columns, label)
    header = head[start]
    if _tells_merges(path):
        _fill_merged_cells(rows, sheet, start if has_names else -1)
    if not has_names:
        rows.insert(0, header)
    records = rows[first_record(head, start, source, label) : _end(rows)]
    tail = _as_text(records[HEAD_ROWS:][-HEAD_ROWS:])
    first_rows = _as_text(records[:HEAD_ROWS])
    if len(records) <= 2 * HEAD_ROWS:
        first_rows, tail = first_rows + tail, []
    footer = footer_rows(tail or first_rows, header, source, label)
    for _ in range(min(footer, len(records))):
        del records[max(0, _end(records) - 1) :]
    if not could_be_record(header, head[start + 1 :]):
        records = [row for row in records if row != rows[start]]
    if source.blank_rows != "keep":
        filled = [row for row in records if not _is_empty(row)]
        keep_blank = source.blank_rows is None and _blanks_are_records(header, filled)
        records = records[: _end(records)] if keep_blank else filled

    choose(column_names(header), Wanted(source.text), label)  # reports a misspelt name
    found = {}
    for name, place in choose(column_names(header), wanted, label).items():
        cells = [None if _is_blank(row[place]) else row[place] for row in records]
        if (columns is None or name in columns) and (count := cells.count(_UNCALCULATED)):
            raise DataError(
                f"{label}: {name!r} has formulas that were never calculated, in "
                f"{plural(count, 'row')}. Open the workbook in a spreadsheet program and save it."
            )
        values = pd.Series(cells, dtype=object)
        is_named = has_names and header[place].strip()
        if columns is None and not is_named and values.isna().all():
            continue  # a margin beside the table
        is_boolean = pd.api.types.infer_dtype(values, skipna=True) == "boolean"
        found[name] = typed_column(values) if is_boolean else cell_column(values)
    window = Window.of(header, first_rows, tail, footer)
    return Held(found, [window], _end(rows) - start - 1 - len(records))


def _opened(path: Path) -> CalamineWorkbook:
    try:
        return CalamineWorkbook.from_path(path)
    except ZipError:
        # Some exporters write zip headers that disagree in their times, which Python overlooks.
        repacked = io.BytesIO()
        with zipfile.ZipFile(path) as old, zipfile.ZipFile(repacked, "w") as new:
            for name in old.namelist():
                new.writestr(name, old.read(name))
        repacked.seek(0)
        return CalamineWorkbook.from_filelike(repacked)


def _cells(sheet: CalamineSheet, path: Path) -> list[list[Any]]:
    """An error cell is its text, as in the sheet's CSV copy."""
    rows: list[list[Any]] = [
        [cell.value if isinstance(cell, CellError) else cell for cell in row]
        for row in sheet.to_python(skip_empty_area=False, preserve_errors=True)
    ]
    if not _tells_merges(path):
        _refuse_merged_rows(path, sheet.name)
    if path.suffix.lower() in (".xlsx", ".xlsm"):
        for row, column in _uncalculated(path, sheet.name):
            if row < len(rows) and column < len(rows[row]):
                rows[row][column] = _UNCALCULATED
    return rows


def _uncalculated(path: Path, sheet: str) -> list[tuple[int, int]]:
    """The row and column, from 0, of each formula that no spreadsheet program has calculated.

    The workbook reader gives such a cell as a blank or a zero, so this looks at the sheet's XML.
    """
    with zipfile.ZipFile(path) as book:
        try:
            workbook = book.read("xl/workbook.xml")
            links = ElementTree.fromstring(book.read("xl/_rels/workbook.xml.rels"))
            sheets = ElementTree.fromstring(workbook).iterfind(".//{*}sheet")
            own = next(each for each in sheets if each.get("name") == sheet)
            key = next(value for name, value in own.items() if name.endswith("}id"))
            target = next(link.attrib["Target"] for link in links if link.get("Id") == key)
            cells = book.read(target[1:] if target.startswith("/") else f"xl/{target}")
        except (KeyError, StopIteration):  # laid out as no script does
            return []
    formulas = _FORMULA.findall(cells) if b"<f" in cells else []
    # XlsxWriter stores 0 for every formula, and asks for a calculation when the file is opened.
    are_zeros = b'fullCalcOnLoad="1"' in workbook and all(cell[3] == b"0" for cell in formulas)
    return [
        (int(row) - 1, _column_number(letters))
        for letters, row, attributes, value in formulas
        if are_zeros or not (value or b't="str"' in attributes)
    ]


def _column_number(letters: bytes) -> int:
    return sum((letter - 64) * 26**place for place, letter in enumerate(reversed(letters))) - 1


def _sheet(
    workbook: CalamineWorkbook, source: FileSource, columns: Sequence[str] | None, path: Path
) -> CalamineSheet:
    """The sheet named, else the only visible one that could be meant."""
    label = path.name
    load = partial(workbook.get_sheet_by_name, load_merged_cells=_tells_merges(path))
    worksheets = [s for s in workbook.sheets_metadata if s.typ == SheetTypeEnum.WorkSheet]
    names = [sheet.name for sheet in worksheets]
    if source.sheet is not None:
        if found := positions(names, source.sheet):
            return load(names[found[0]])
        raise JobError(f"{label} has no sheet {source.sheet!r}. {nearest(source.sheet, names)}")

    visible = [s.name for s in worksheets if s.visible == SheetVisibleEnum.Visible]
    sheets = [sheet for sheet in map(load, visible) if sheet.start]
    if not sheets:
        raise DataError(f"{label} is empty.")
    if columns and len(sheets) > 1:
        sheets = [sheet for sheet in sheets if _has_columns(sheet, columns)] or sheets
    # A sheet of one column beside a table holds notes.
    sheets = [sheet for sheet in sheets if columns or sheet.width > 1] or sheets
    if len(sheets) > 1:
        raise JobError(
            f"{label} has the sheets {listed((sheet.name for sheet in sheets), 12)}. "
            f"Choose one, as in {setting('sheet', sheets[0].name)}."
        )
    return sheets[0]


def _tells_merges(path: Path) -> bool:
    return path.suffix.lower() != ".ods"


def _refuse_merged_rows(path: Path, sheet: str) -> None:
    """The reader cannot tell where they are, and would give gaps for all but their first row."""
    with zipfile.ZipFile(path) as book:
        tables = book.read("content.xml").decode().split("<table:table ")
    own = (table for table in tables if f'name="{escape(sheet)}"' in table.partition(">")[0])
    if any(re.search(r'number-rows-spanned="(?!1")', table) for table in own):
        raise DataError(f"{path.name} has cells that are merged across rows. Save it as .xlsx.")


def _has_columns(sheet: CalamineSheet, columns: Sequence[str]) -> bool:
    return any(names_all(row, columns) for row in _as_text(sheet.to_python(nrows=HEAD_ROWS)))


def _blanks_are_records(header: Sequence[str], filled: Sequence[Sequence[object]]) -> bool:
    """As in a text file: there is one column, or every column has gaps in the other rows."""
    named = [place for place, name in enumerate(header) if name.strip()]
    return len(named) == 1 or all(any(_is_blank(row[at]) for row in filled) for at in named)


def _as_text(rows: Sequence[Sequence[object]]) -> list[list[str]]:
    return [[cell_text(cell) for cell in row] for row in rows]


def _is_blank(cell: object) -> bool:
    return isinstance(cell, str) and not cell.strip()


def _is_empty(row: Sequence[object]) -> bool:
    return all(map(_is_blank, row))


def _end(rows: Sequence[Sequence[object]]) -> int:
    return next((end for end in range(len(rows), 0, -1) if not _is_empty(rows[end - 1])), 0)


def _fill_merged_cells(rows: list[list[Any]], sheet: CalamineSheet, header: int) -> None:
    """A merged cell holds its value once, but shows it for every row and column that it spans."""
    for (top, left), (bottom, right) in sheet.merged_cell_ranges or ():
        if top > header:
            for row in rows[top : bottom + 1]:
                row[left : right + 1] = rows[top][left : left + 1] * len(row[left : right + 1])
