"""Rows under the header that are not records: units, totals, notes and the header again.

Each is told by evidence that an ordinary record would not give, so that a clean file passes.
"""

import math
import re
from collections.abc import Sequence

from ...errors import DataError
from .file_source import FileSource, setting
from .layout import (
    NUMBER_OR_DATE,
    Row,
    are_numbers,
    beside_columns,
    extent,
    figure,
    is_word,
    possible_marks,
)

_MOST_LABEL_ROWS = 3
_UNIT = (
    "[mkµ]?g|[cmk]?m|m?l|lbs?|ft|inches|mi|mph|kph|mmhg|bpm|°[cf]|[%$€£]|usd|eur|gbp|dollars|percent"
    "|(year|yr|month|week|day|hour|hr|minute|min|second|unit|point|count)s?"
    r"|([mkµ]?g|k?m|mmol|beats)/\w+"
)
# A unit, a remark in brackets, a question or a rule.
_LABEL = re.compile(rf"{_UNIT}|[(\[{{].*[a-z%$€£].*[)\]}}]|.*\w ?\?|---+", re.I | re.DOTALL)
_TOTAL = re.compile(r"((grand|sub) ?)?totals?:?|sum:?", re.IGNORECASE)
_SUMMARY = re.compile(rf"({_TOTAL.pattern}|all|overall|mean|average)( .*|:)?", re.IGNORECASE)


def could_be_record(header: Row, rows: Sequence[Row]) -> bool:
    """Whether a row just like the header is a record, as where `helmet` is `helmet` or `none`."""
    columns = beside_columns(header, [row for row in rows if row != header])
    return extent(header) == 1 or all(name in values for name, values in columns if name)


def first_record(rows: Sequence[Row], header: int, source: FileSource, label: str) -> int:
    """The index where records start. Units or questions under the header stop the run."""
    if source.label_rows is not None:
        return header + 1 + source.label_rows
    below = [at for at in range(header + 1, len(rows)) if rows[at] != rows[header]]
    below = [at for at in below if extent(rows[at])]
    for count in range(min(_MOST_LABEL_ROWS, len(below) - 1), 0, -1):
        if _are_labels([rows[at] for at in below[:count]], [rows[at] for at in below[count:]]):
            raise DataError(
                f"{label} seems to have units or questions under its column names. Set "
                f"{setting('label_rows', below[count - 1] - header)} to leave them out, or 0 if "
                "they are records."
            )
    return header + 1


def _are_labels(rows: Sequence[Row], records: Sequence[Row]) -> bool:
    """None of their cells is a value like the records', and one row is plainly no record."""
    is_plain = is_unlike = False
    for row in rows:
        # A dash is the unit of a number that has none.
        if not all(is_word(cell) or cell in ("", "-") for cell in map(str.strip, row)):
            return False
        columns = beside_columns(row, records)
        cells = [(cell, values) for cell, values in columns if cell not in ("", "-")]
        if any(cell in values for cell, values in cells):
            return False
        over_numbers = {cell for cell, values in columns if cell and are_numbers(values)}
        all_labels = len(cells) > 1 and all(_LABEL.fullmatch(cell) for cell, _ in cells)
        is_unlike = all_labels or bool(over_numbers)
        is_plain |= is_unlike and (
            all_labels
            or any(map(_LABEL.fullmatch, over_numbers))
            or sum(not re.search(r"\d", cell) for cell in over_numbers) > 2
            or any(not cell and _is_key(values, records) for cell, values in columns)
        )
    # The last row may be a record with rare values, which the count must not take.
    return is_plain and is_unlike


def has_key(rows: Sequence[Row]) -> bool:
    """Whether one of several columns names every record."""
    records = list(filter(extent, rows))
    columns = beside_columns([], records)
    return len(columns) > 1 and any(_is_key(values, records) for _, values in columns)


def _is_key(values: Sequence[str], records: Sequence[Row]) -> bool:
    return len(set(values)) == len(records) > 9


def refuse_footer(last_rows: Sequence[Row], header: Row, label: str, *, is_whole: bool) -> None:
    """Stop at totals or notes under the table: read as records, they would be counted.

    `is_whole` says that `last_rows` are all the rows under the header.
    """
    last_rows = [row for row in last_rows if row != header]
    filled = [index for index, row in enumerate(last_rows) if extent(row)]
    first_cells = [last_rows[index][0].strip() for index in filled]
    notes = 0
    for index, cell in zip(reversed(filled), reversed(first_cells), strict=True):
        is_lone = extent(last_rows[index]) == 1 < extent(header)
        if not is_lone or len(cell.split()) < 2 or first_cells.count(cell) > 1:
            break
        notes += 1
    # A lone first cell is also how a record with gaps looks, unless an empty row sets it apart.
    while notes and (filled[-notes] == 0 or extent(last_rows[filled[-notes] - 1])):
        notes -= 1
    table = filled[: len(filled) - notes]
    totals = len(table) > 1 and _is_total(
        last_rows[table[-1]],
        [last_rows[index] for index in table[:-1]],
        is_whole=is_whole,
        is_apart=table[-1] - table[-2] > 1 and table[-2] - table[0] == len(table) - 2,
    )
    if count := notes + totals:
        raise DataError(
            f"{label} seems to end with {'a row of totals' if totals else 'notes'}. Set "
            f"{setting('footer_rows', count)} to leave that out, or 0 if every row is a record."
        )


def _is_total(row: Row, above: Sequence[Row], *, is_whole: bool, is_apart: bool) -> bool:
    """Total is also a category, so the word must be out of place or the figures must add up."""
    columns = beside_columns(row, above)
    words = [(cell, values) for cell, values in columns if is_word(cell)]
    figures = [(cell, values) for cell, values in columns if NUMBER_OR_DATE.fullmatch(cell)]
    sums = [_adds_up(cell, values, is_whole) for cell, values in figures]
    if not words:
        # Sums with no label, in a row that lacks what every record has.
        lacks = any(not cell and len(values) == len(above) > 4 for cell, values in columns)
        return lacks and bool(sums) and all(sums)
    word, values = words[0]
    if not _SUMMARY.fullmatch(word) or word in values:
        return False
    is_out_of_place = are_numbers(values) or (_TOTAL.fullmatch(word) and _is_key(values, above))
    return (
        bool(is_out_of_place and (_TOTAL.match(word) or _is_key(values, above)))
        or is_apart
        or any(sums)
    )


def _adds_up(total: str, values: Sequence[str], is_whole: bool) -> bool:
    """Whether `total` is the sum of `values` or, if they are only some of its parts, no less."""
    parts = [value for value in values if NUMBER_OR_DATE.fullmatch(value)]
    exact = is_whole and len(parts) == len(values)
    for mark in possible_marks([total, *parts]):
        claimed, *numbers = (figure(cell, mark) for cell in (total, *parts))
        is_sum = math.isclose(claimed, sum(numbers), rel_tol=0.005)
        is_next = claimed <= max(numbers, default=math.inf) + 1  # as in the row numbers 1, 2, 3
        if not is_next and (is_sum or (claimed > sum(numbers) and not exact)):
            return True
    return False
