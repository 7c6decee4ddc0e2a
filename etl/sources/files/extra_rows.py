"""Rows under the header that are not records: units, notes and the header again.

Each is told by evidence that an ordinary record would not give, so that a clean file passes.
"""

import re
from collections.abc import Sequence
from itertools import takewhile

from ...errors import DataError
from ...values.markers import is_marker_phrase
from .file_source import FileSource, setting
from .layout import (
    Row,
    are_numbers,
    beside_columns,
    extent,
    filled_cells,
    is_word,
)

_MOST_LABEL_ROWS = 3
_UNIT = (
    "[mkµ]?g|[cmk]?m|m?l|lbs?|ft|inches|mi|mph|kph|mmhg|bpm|°[cf]|[%$€£]|usd|eur|gbp|dollars|percent"
    "|(year|yr|month|week|day|hour|hr|minute|min|second|unit|point|count)s?"
    r"|([mkµ]?g|k?m|mmol|beats)/\w+"
)
# A unit, a remark in brackets, a question or a rule.
_LABEL = re.compile(rf"{_UNIT}|[(\[{{].*[a-z%$€£].*[)\]}}]|.*\w ?\?|---+", re.I | re.DOTALL)
_RULE = re.compile("---+")
_NOTE = re.compile(r"(foot)?notes? ?:|sources? ?:|[*†‡#]+ ?\w+ \w|---", re.IGNORECASE)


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
        all_labels |= _is_dashed(columns)
        # A second row of names, as in a survey's export, has new words over a few categories.
        over_few = [cell for cell, values in cells if 2 * len(set(values)) < len(values)]
        is_second = len(over_few) > 1 or "Response" in over_few
        is_unlike = all_labels or bool(over_numbers) or is_second
        is_plain |= is_unlike and (
            all_labels
            or any(map(_LABEL.fullmatch, over_numbers))
            or sum(not re.search(r"\d", cell) for cell in over_numbers) > 2
            or over_few.count("Response") > 1
            or any(not cell and _is_key(values, records) for cell, values in columns)
        )
    # The last row may be a record with rare values, which the count must not take.
    return is_plain and is_unlike


def _is_dashed(columns: Sequence[tuple[str, list[str]]]) -> bool:
    """Whether a row holds only blanks and dashes, in columns whose records have no dashes."""
    is_new = not any(cell in values for cell, values in columns)
    return is_new and {cell for cell, _ in columns} == {"", "-"}


def _is_key(values: Sequence[str], records: Sequence[Row]) -> bool:
    return len(set(values)) == len(records) > 9


def footer_rows(last_rows: Sequence[Row], header: Row, source: FileSource, label: str) -> int:
    """How many rows to leave out at the end. Notes stop the run, unless a rule sets them apart."""
    if source.footer_rows is not None:
        return source.footer_rows
    rows = [row for row in last_rows if row != header]
    filled = [index for index, row in enumerate(rows) if extent(row)]
    # A sparse row is also how a record with gaps looks, so it takes more to make a note.
    sparse = len(list(takewhile(lambda at: _may_be_note(rows[at], header), reversed(filled))))
    notes = 0
    for count in range(1, min(sparse, len(filled) - 1) + 1):
        at = filled[-count]
        is_apart = extent(header) > 1 and not extent(rows[at - 1])
        if _starts_notes(rows[at], [rows[index] for index in filled[:-count]], is_apart):
            notes = count
    if notes:
        footer = [rows[at] for at in filled[-notes:]]
        is_ruled = _RULE.fullmatch(footer[0][0].strip()) and max(map(extent, footer)) == 1
        if is_ruled and extent(header) > 1:
            return notes
        # So that one remedy is enough, it takes in a total that stands among numbers above them.
        *firsts, last = (rows[at][0] for at in filled[:-notes])
        if last.strip().lower() == "total" and are_numbers(firsts):
            notes += 1
        raise DataError(
            f"{label} seems to end with notes. Set {setting('footer_rows', notes)} to leave "
            "them out, or 0 if every row is a record."
        )
    return 0


def _may_be_note(row: Row, header: Row) -> bool:
    """It has one cell, starts as notes do, or is indented and mostly blank."""
    first, size = row[0].strip(), filled_cells(row)
    is_indented = not first and 2 * size <= extent(header) + 1
    return size == 1 or is_indented or (size < max(extent(header), 3) and bool(_NOTE.match(first)))


def _starts_notes(row: Row, above: Sequence[Row], is_apart: bool) -> bool:
    """Whether the first cell that `row` fills is unlike the values above it."""
    place, cell = next((at, cell.strip()) for at, cell in enumerate(row) if cell.strip())
    values = [value for each in above if (value := "".join(each[place : place + 1]).strip())]
    # Further right, a record's own comment may stand alone, but not where every record has an id.
    if place and not all(each[0].strip() for each in above) and not _NOTE.match(cell):
        return False
    if is_marker_phrase(cell) and len(cell.split()) < 5 and not _NOTE.match(cell):
        return False
    words = len(cell.split())
    is_prose = words > 3 + max((len(value.split()) for value in values), default=0)
    is_phrase = len(re.findall(r"[^\W\d]{2,}", cell)) > 2 and are_numbers(values)
    is_new = cell not in values
    return is_new and bool(_NOTE.match(cell) or is_prose or is_phrase or (is_apart and words > 1))
