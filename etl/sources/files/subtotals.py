"""Rows of totals among the records, which would count those records twice."""

import re
from collections.abc import Iterator, Sequence
from itertools import chain, islice, pairwise, zip_longest

import numpy as np

from emfit.arrays import Bools, Floats

from ...errors import DataError
from ...values.markers import could_name_total
from .file_source import FileSource, setting
from .layout import HEAD_ROWS, Row, extent, figure, is_word, possible_marks

_MOST_CELLS = 200_000
_MOST_LABEL_COLUMNS = 20  # each is tried against every other column
_FUNCTIONS = "total|subtotal|sum|count|average|max|min"
_GRAND = re.compile(f"grand ({_FUNCTIONS})", re.IGNORECASE)
_OF_GROUP = re.compile(f"(.+) (?:{_FUNCTIONS})|(?:sub)?total:? (?:for |of )?(.+)", re.IGNORECASE)


def refuse_subtotals(
    rows: Iterator[Row], last_rows: Sequence[Row], header: Row, source: FileSource, label: str
) -> None:
    """`rows` are all that lie under the header, and are read only as far as needed."""
    if source.footer_rows == 0:
        return
    first_rows = list(islice(rows, HEAD_ROWS))
    # A margin's parts may lie anywhere, so a likely name earns a longer look.
    if any(could_name_total(cell.strip()) for cell in set(chain(*first_rows, *last_rows))):
        first_rows += islice(rows, _MOST_CELLS // len(header))
    is_whole = next(rows, None) is None
    footer = source.footer_rows or 0
    windows = [(first_rows, footer)] if is_whole else [(first_rows, 0), (last_rows, footer)]
    for window, left_out in windows:
        records = [[cell.strip() for cell in row] for row in window if row != header]
        records = list(filter(extent, records))
        records = records[: max(len(records) - left_out, 0)]
        if _named_after_groups(records) or _add_up(records, is_whole):
            raise DataError(
                f"{label} seems to have rows of totals or subtotals among its records. Delete "
                f"them, or set {setting('footer_rows', 0)} if every row is a record or the "
                "analysis excludes them."
            )


def _named_after_groups(records: Sequence[Row]) -> bool:
    """A spreadsheet's own labels: "Kent Total" in a sparse row under "Kent", or "Grand Total"."""
    for above, row in pairwise(records):
        cells = list(zip_longest(row, above, fillvalue=""))
        words = [(cell, over) for cell, over in cells if is_word(cell)]
        if len(words) != 1:
            continue
        word, over = words[0]
        group = _OF_GROUP.fullmatch(word)
        is_sparse = any(over and not cell for cell, over in cells)
        if _GRAND.fullmatch(word) or (group and over in group.groups() and is_sparse):
            return True
    return False


def _add_up(records: Sequence[Row], is_whole: bool) -> bool:
    """Whether the rows that one column calls totals, or leaves blank, hold the others' sums."""
    if len(records) < 3:
        return False
    cells = np.array(list(zip_longest(*records, fillvalue="")), dtype=object).T
    spellings, index = np.unique(cells, return_inverse=True)
    named = np.array([could_name_total(cell) for cell in spellings])[index]
    blank = cells == ""
    # A wider total leaves the columns of the narrower ones blank.
    labelled = (named | (blank & named.any(axis=1, keepdims=True))).T[named.any(axis=0)]
    gaps = blank[:HEAD_ROWS].T[blank[:HEAD_ROWS].any(axis=0)]
    if not len(labelled) and not len(gaps):
        return False
    for mark in possible_marks(spellings):
        figures = np.nan_to_num([figure(cell, mark) for cell in spellings])[index]
        if any(
            _are_sums(figures, totals, at_least=1) or (is_whole and _is_margin(figures, totals))
            for totals in labelled[:_MOST_LABEL_COLUMNS]
        ):
            return True
        # Gaps are everywhere in our users' data, so one sum beside a gap may be chance.
        head = figures[:HEAD_ROWS]
        if any(_are_sums(head, totals, at_least=2) for totals in gaps[:_MOST_LABEL_COLUMNS]):
            return True
    return False


def _outgrowing(figures: Floats, totals: Bools) -> Floats:
    """The columns of `figures` (rows, columns) where a total is beyond every record.

    That rules out scores and row numbers, in which 2 + 3 = 5 by chance.
    """
    if totals.all():
        return figures[:, :0]
    return figures[:, figures[totals].max(axis=0) > figures[~totals].max(axis=0) + 1]


def _are_sums(figures: Floats, totals: Bools, at_least: int) -> bool:
    """Whether half of the totals or more are the sum of the rows just above, or just below."""
    figures = _outgrowing(figures, totals)
    run = np.cumsum(totals)[~totals]
    sums, largest = np.zeros((2, totals.sum() + 1, figures.shape[1]))
    np.add.at(sums, run, figures[~totals])
    np.maximum.at(largest, run, figures[~totals])
    for side in (slice(None, -1), slice(1, None)):
        equal = np.isclose(figures[totals], sums[side], rtol=0.005) & (sums[side] > 0)
        of_several = equal & (figures[totals] > largest[side] + 1)
        if ((equal.mean(axis=0) >= 0.5) & (of_several.sum(axis=0) >= at_least)).any():
            return True
    return False


def _is_margin(figures: Floats, totals: Bools) -> bool:
    figures = _outgrowing(figures, totals)
    return bool(np.isclose(figures[totals].sum(0), figures[~totals].sum(0), rtol=1e-4).any())
