"""Where the table lies among the titles, empty rows and notes of a sheet or a text file."""

import re
from collections import Counter
from collections.abc import Sequence

from ..analyses.markers import is_marker_word
from ..errors import DataError, JobError
from .names import column_names, positions
from .settings import FileSource, setting

Row = Sequence[str]

HEAD_ROWS = 200  # the header is looked for among this many rows

_NUMBER_OR_DATE = re.compile(r"(?!(19|20)\d\d$)[-+]?\d[\d.,/: -]*")  # a year can name a column
_HAS_VALUE = re.compile(r"\s*[-+]?\d[\d.,/: -]*")
_MOST_LABEL_ROWS = 3
_TOTAL = re.compile(r"((grand|sub) ?)?totals?( .*|:)?|sum:?", re.IGNORECASE)


def extent(row: Row) -> int:
    """How many cells there are up to the last that holds something."""
    return next((index for index in range(len(row), 0, -1) if row[index - 1].strip()), 0)


def usual_length(rows: Sequence[Row]) -> int:
    lengths = Counter(len(row) for row in rows if extent(row))
    return max(lengths, key=lambda length: (lengths[length], length), default=0)


def find_header(
    rows: Sequence[Row], source: FileSource, columns: Sequence[str] | None, label: str
) -> int:
    """The index of the row that names the columns, among the first `rows` of a file."""
    if not any(map(extent, rows)):
        raise DataError(f"{label} is empty.")
    if source.header_row is not None:
        if source.header_row > len(rows) or not extent(rows[source.header_row - 1]):
            raise JobError(f"{label}: header_row is {source.header_row}, but that row is empty.")
        return source.header_row - 1

    likeliest = _likeliest_header(rows)
    if columns and names_all(rows[likeliest], columns):
        return likeliest
    # One name alone could be a value in another column.
    if columns and (len(columns) > 1 or usual_length(rows) == 1):
        for index, row in enumerate(rows):
            if names_all(row, columns):
                return index
    if _looks_like_data(rows, likeliest):
        raise DataError(
            f"{label}: row {likeliest + 1} looks like data, not column names. Add a row of names, "
            f"or say which row has them, as in {setting('header_row', likeliest + 1)}."
        )
    return likeliest


def names_all(row: Row, columns: Sequence[str]) -> bool:
    names = column_names(row)
    return all(positions(names, column) for column in columns)


def _filled(row: Row) -> int:
    return sum(1 for cell in row if cell.strip())


def _likeliest_header(rows: Sequence[Row]) -> int:
    """The first row that spans the table. Titles stop short of its right edge, or are sparse."""
    length = usual_length(rows)
    table = [row for row in rows if len(row) == length]
    edge, most = max(map(extent, table)), max(map(_filled, table))
    first = next(
        index
        for index, row in enumerate(rows)
        if _filled(row) == most or (extent(row) >= edge and 2 * _filled(row) >= most)
    )
    if _looks_like_data(rows, first):
        # The header's last names may be blank.
        for index in reversed(range(first)):
            if 2 * _filled(rows[index]) > most and not _looks_like_data(rows, index):
                return index
    return first


def _looks_like_data(rows: Sequence[Row], index: int) -> bool:
    """It holds a number, a date or a value that comes again further down its column."""
    row = [cell.strip() for cell in rows[index]]
    below = [other for other in rows[index + 1 :] if other != rows[index]]
    return any(_NUMBER_OR_DATE.fullmatch(cell) for cell in row) or any(
        cell and cell == lower.strip()
        for other in below
        for cell, lower in zip(row, other, strict=False)
    )


def first_record(rows: Sequence[Row], header: int, source: FileSource, label: str) -> int:
    """The index where records start. Units or questions under the header stop the run."""
    if source.label_rows is not None:
        return header + 1 + source.label_rows
    below = [row for row in rows[header + 1 :] if extent(row) and row != rows[header]]
    count = next((n for n, row in enumerate(below) if any(map(_HAS_VALUE.fullmatch, row))), 0)
    if 0 < count <= _MOST_LABEL_ROWS:
        for place, first in enumerate(below[0]):
            rest = [row[place] for row in below[count:] if place < len(row) and row[place].strip()]
            is_label = first.strip() and not is_marker_word(first.strip())
            if is_label and len(rest) > count and all(map(_HAS_VALUE.fullmatch, rest)):
                raise DataError(
                    f"{label} seems to have units or questions under its column names. Set "
                    f"{setting('label_rows', count)} to leave them out, or 0 if they are records."
                )
    return header + 1


def refuse_footer(last_rows: Sequence[Row], width: int, label: str) -> None:
    """Stop at totals or notes under the table: read as records, they would be counted."""
    filled = [index for index, row in enumerate(last_rows) if extent(row)]
    notes = 0
    for index in reversed(filled):
        row = last_rows[index]
        if width == 1 or extent(row) > 1 or len(row[0].split()) < 2:
            break
        notes += 1
    # A lone first cell is also how a record with gaps looks, unless an empty row sets it apart.
    while notes and (filled[-notes] == 0 or extent(last_rows[filled[-notes] - 1])):
        notes -= 1
    first_cells = [next(filter(None, map(str.strip, last_rows[index]))) for index in filled]
    above = first_cells[: len(first_cells) - notes]
    is_total = bool(above and _TOTAL.fullmatch(above[-1]) and above[-1] not in above[:-1])
    if count := notes + is_total:
        raise DataError(
            f"{label} seems to end with {'a row of totals' if is_total else 'notes'}. Set "
            f"{setting('footer_rows', count)} to leave that out, or 0 if every row is a record."
        )
