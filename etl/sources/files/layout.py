"""Which row of a sheet or a text file names the columns, among its titles and notes."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import zip_longest

from ...errors import DataError, JobError
from ...values.columns import positions
from ...values.markers import is_marker_word
from ...values.numerals import FIGURE
from .file_source import FileSource, setting
from .names import column_names

Row = Sequence[str]

HEAD_ROWS = 200  # the header is looked for among this many rows

_YEAR_OR_BAND = re.compile(r"(19|20)\d\d([-/]\d+)?|\d+ ?- ?\d+")  # these can name a column


@dataclass(frozen=True)
class Window:
    """The first and last records of a file or a frame, in every column, for the totals check."""

    names: Sequence[str]
    rows: Sequence[Row]
    is_whole: bool
    footer_rows: int | None = None  # as in effect, where that setting could leave out more
    set_apart: str = ""  # the first cell of the last row, if the only empty rows lie above that

    @classmethod
    def of(
        cls, header: Row, head: Sequence[Row], tail: Sequence[Row], footer_rows: int
    ) -> "Window":
        """`tail` is empty where `head` is all of the rows. Either still has the footer."""
        width = len(header)
        last = [row for row in tail or head if row != header]
        filled = [at for at, row in enumerate(last) if extent(row)]
        filled = filled[: max(len(filled) - footer_rows, 0)]
        is_apart = len(filled) > 2 and filled[-1] - 1 > filled[-2] == filled[0] + len(filled) - 2
        set_apart = next(filter(None, map(str.strip, last[filled[-1]]))) if is_apart else ""
        rows = [row for row in (*head, *tail) if extent(row) and row != header]
        rows = rows[: max(len(rows) - footer_rows, 0)]
        end = window_end(width)
        is_whole = not tail and len(rows) <= 2 * end
        rows = rows if len(rows) <= 2 * end else [*rows[:end], *rows[-end:]]
        even = [[*map(str.strip, row[:width]), *[""] * (width - len(row))] for row in rows]
        return cls(column_names(header), even, is_whole, footer_rows, set_apart)


def window_end(width: int) -> int:
    """How many rows a window takes from each end."""
    return max(20, min(HEAD_ROWS, 1000 // width))


def extent(row: Row) -> int:
    """How many cells there are up to the last that holds something."""
    return next((index for index in range(len(row), 0, -1) if row[index - 1].strip()), 0)


def usual_length(rows: Sequence[Row]) -> int:
    lengths = Counter(len(row) for row in rows if extent(row))
    return max(lengths, key=lambda length: (lengths[length], length), default=0)


def beside_columns(row: Row, others: Sequence[Row]) -> list[tuple[str, list[str]]]:
    """Each cell of `row`, with the values that `others` have in its column."""
    return [
        (cell.strip(), list(filter(None, map(str.strip, column))))
        for cell, *column in zip_longest(row, *others, fillvalue="")
    ]


def are_numbers(values: Sequence[str]) -> bool:
    return not any(map(is_word, values)) and any(map(FIGURE.fullmatch, values))


def is_word(cell: str) -> bool:
    return bool(cell) and not FIGURE.fullmatch(cell) and not is_marker_word(cell)


def find_header(
    rows: Sequence[Row], source: FileSource, columns: Sequence[str] | None, label: str
) -> int:
    """The index of the row that names the columns, among the first `rows` of a file."""
    if not any(map(extent, rows)):
        raise DataError(f"{label} is empty.")
    if source.header_row == 0:  # the caller has put `unnamed_header` first
        return 0
    if source.header_row is not None:
        if source.header_row > len(rows) or not extent(rows[source.header_row - 1]):
            raise JobError(f"{label}: header_row is {source.header_row}, but that row is empty.")
        return source.header_row - 1

    likeliest = _likeliest_header(_without_side_notes(rows))
    if columns and names_all(rows[likeliest], columns):
        return likeliest
    # One name alone could be a value in another column.
    if columns and (len(columns) > 1 or usual_length(rows) == 1):
        for index, row in enumerate(rows):
            if names_all(row, columns):
                return index
    if _looks_like_data(rows, likeliest):
        raise DataError(
            f"{label}: row {likeliest + 1} looks like data, not column names. If the file has no "
            f"names, set {setting('header_row', 0)}, and use column_1, column_2 and so on. "
            "Otherwise set header_row to the row that has them."
        )
    return likeliest


def unnamed_header(rows: Sequence[Row]) -> list[str]:
    """The names for a file that has none."""
    return column_names([""] * usual_length(rows))


def names_all(row: Row, columns: Sequence[str]) -> bool:
    names = column_names(row)
    return all(positions(names, column) for column in columns)


def filled_cells(row: Row) -> int:
    return sum(map(bool, map(str.strip, row)))


def _without_side_notes(rows: Sequence[Row]) -> Sequence[Row]:
    """The rows without the sparse columns that an empty one sets apart on the right."""
    sizes = [len(values) for _, values in beside_columns([], rows)] + [0]
    end = sizes.index(0, sizes.index(max(sizes)))
    return [row[:end] for row in rows] if 2 * max(sizes[end:]) < max(sizes) else rows


def _likeliest_header(rows: Sequence[Row]) -> int:
    """The first row that spans the table. Titles stop short of its right edge, or are sparse."""
    length = usual_length(rows)
    table = [row for row in rows if len(row) == length]
    edge, most = max(map(extent, table)), max(map(filled_cells, table))
    first, *later = (
        index
        for index, row in enumerate(rows)
        if filled_cells(row) == most or (extent(row) >= edge and 2 * filled_cells(row) >= most)
    )
    # Over a narrow table a title spans it too, but is marked, or is a phrase set apart.
    for index in later:
        is_marked = rows[first][0].startswith("#") or rows[first][0].rstrip().endswith(":")
        is_apart = " " in "".join(rows[first]) and not all(map(extent, rows[first:index]))
        if not ((is_marked or is_apart) and _heads_columns(rows, index)):
            break
        first = index
    if _looks_like_data(rows, first):
        # The header's last names may be blank.
        for index in reversed(range(first)):
            if 2 * filled_cells(rows[index]) > most and not _looks_like_data(rows, index):
                return index
    return first


def _columns_under(rows: Sequence[Row], index: int) -> list[tuple[str, list[str]]]:
    return beside_columns(rows[index], [row for row in rows[index + 1 :] if row != rows[index]])


def _heads_columns(rows: Sequence[Row], index: int) -> bool:
    """Its cells are new words, and one of them is over numbers or over a few categories."""
    columns = _columns_under(rows, index)
    return all(is_word(cell) and cell not in values for cell, values in columns) and any(
        are_numbers(values) or 0 < 2 * len(set(values)) <= len(values) for _, values in columns
    )


def _looks_like_data(rows: Sequence[Row], index: int) -> bool:
    """It holds a number or a date; or a value that comes again, and no word over numbers."""
    columns = _columns_under(rows, index)
    if any(FIGURE.fullmatch(c) and not _YEAR_OR_BAND.fullmatch(c) for c, _ in columns):
        return True
    return any(cell in values for cell, values in columns) and not any(
        is_word(cell) and are_numbers(values) for cell, values in columns
    )
