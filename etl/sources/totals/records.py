"""Totals among single records, looked for in a window of a few hundred rows.

Most columns of records are not used, so the job cannot declare their levels, and many hold words
such as "Both", "Average" or "Total loss". So a spreadsheet's wording stops the run at once, but
those words stop it only as a blank does: where their rows add up to the rest, or stand among ids.
"""

import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
import sqlalchemy as sa

from emfit.arrays import Bools, Floats

from ...database.portable import ONE, Expression, among, as_text
from ...errors import DataError, listed, plural, private
from ...values.columns import positions
from ...values.markers import is_marker_phrase
from ...values.numerals import FIGURE, figure_of
from ..files.file_source import setting
from ..files.frames import cells_of
from ..files.layout import Row, Window, window_end
from ..roles import Roles, listed_for
from ..skipping import matching
from .labels import (
    SWITCH,
    UNCHECKED,
    if_real,
    is_like_a_total,
    is_subtotal,
    labelled_error,
    undeclared,
)

SEARCHED_CELLS = 200_000
_RARE_ROWS = 50
_FEW = 9  # rows, in which anything may be distinct or add up
_STATISTIC = re.compile(r"(mean|average)([ :].*)?|.+ (sum|count|average|mean|max|min)", re.I)

Cells = Any  # an array of text, with "" for a blank


def check_window(window: Window, roles: Roles, source: str, is_loaded: bool = False) -> None:
    """A file that `is_loaded` has no job, in which rows could be skipped."""
    switch = "pass --keep-totals." if is_loaded else SWITCH
    if _may_be_total(window.set_apart, ()):
        raise _footer_error(window, 1, source, switch)
    if roles.is_counted:
        return
    cells = np.array(window.rows, dtype=object).reshape(-1, len(window.names))
    is_used = np.ones(len(cells), dtype=bool)
    for at, name in enumerate(window.names):
        if codes := listed_for(name, roles.excluded) + listed_for(name, roles.skipped):
            is_used &= ~matching(cells[:, at], codes)
    cells = cells[is_used]
    columns, figures = dict(zip(window.names, cells.T, strict=True)), _Figures.of(cells, window)
    if found := _labelled(columns, figures, roles) or _unlabelled(columns, figures):
        totals = np.any([np.isin(columns[name], each) for name, each in found.items()], axis=0)
        if window.footer_rows is not None and totals[-totals.sum() :].all() and is_used.all():
            switch = switch if is_loaded else if_real(found, roles)
            raise _footer_error(window, int(totals.sum()), source, switch)
        if is_loaded:
            raise DataError(
                f"{source} seems to have totals or subtotals among its records, labelled in "
                f"{listed(found)}. Delete those rows.\nIf every row is a record, {switch}"
            )
        raise labelled_error(source, found, roles)
    if headings := _heading_rows(cells):
        raise DataError(
            f"{source} seems to have headings or notes among its records, in "
            f"{plural(headings, 'row')} with only {window.names[0]!r} filled. Delete those "
            f"rows.\nIf every row is a record, {switch}",
            UNCHECKED,
        )


def _footer_error(window: Window, rows: int, source: str, switch: str) -> DataError:
    footer = setting("footer_rows", (window.footer_rows or 0) + rows)
    return DataError(
        f"{source} seems to end with totals. To leave them out, set {footer}.\n"
        f"If every row is a record, {switch}"
    )


@dataclass(frozen=True)
class _Figures:
    """A window's numbers, once under each decimal mark that they may have."""

    values: Floats  # (rows, figures), with 0 for a blank or a word
    is_word: Bools
    is_whole: bool  # the window has all the rows

    @classmethod
    def of(cls, cells: Cells, window: Window) -> "_Figures":
        index, texts = pd.factorize(cells.ravel())
        marks = ".," if any("," in text for text in texts) else "."
        readings = (np.array([figure_of(x, mark) if x else 0 for x in texts]) for mark in marks)
        figures = np.hstack([each[index].reshape(cells.shape) for each in readings])
        return cls(np.nan_to_num(figures), np.isnan(figures), window.is_whole)

    def add_up(self, rows: Bools, exactly: bool) -> bool:
        """Whether in some column the `rows` hold the sum of the others that are seen."""
        # A total outgrows every part. That rules out scores and row numbers, where 2 + 3 = 5.
        outgrows = self.values[rows].max(0) > self.values[~rows].max(0) + 1
        figures = self.values[:, outgrows]
        totals, parts = figures[rows], figures[~rows]
        runs = np.diff(np.cumsum(figures * ~rows[:, None], axis=0)[rows], axis=0, prepend=0)
        closes_run = np.isclose(totals, runs, rtol=1e-4) & (runs > 0)
        if (closes_run.sum(0) > max(1, 0.75 * len(totals))).any():
            return True
        if exactly:
            is_sum = np.isclose(totals.sum(0), parts.sum(0), rtol=1e-6) & (parts.sum(0) > 1000)
            return self.is_whole and bool(is_sum.any())
        is_partly_seen = self.is_word[:, outgrows][~rows].any(0) | (not self.is_whole)
        is_sum = np.isclose(totals.sum(0), parts.sum(0), rtol=1e-3)
        # A level's largest record may outgrow many others, but most of its records do not. And
        # where most figures are zero, one ordinary record can hold as much as all the rest.
        is_larger = (totals.max(0) >= parts.sum(0)) & (np.median(totals, 0) > parts.max(0))
        are_amounts = (parts > 0).mean(0) >= 0.5
        return bool(np.where(is_partly_seen, is_larger & are_amounts, is_sum).any())


def _may_be_total(label: str, values: Collection[str]) -> bool:
    return is_like_a_total(label, values) or bool(_STATISTIC.fullmatch(label))


def _labelled(
    columns: Mapping[str, Cells], figures: _Figures, roles: Roles
) -> dict[str, list[str]]:
    """The labels of totals, in each column that has any."""
    found: dict[str, list[str]] = {}
    for name, cells in columns.items():
        values, is_used = set(cells), bool(positions(list(roles.codes), name))
        for label in (x for x in undeclared(name, values, roles) if _may_be_total(x, values)):
            rows = cells == label
            # Total is also a degree of ejection, or of damage.
            is_level = not is_used and label.lower() == "total" and _are_levels(cells[~rows])
            is_plain = is_subtotal(label, values) and not is_level
            if is_plain or _are_ids(cells[~rows]) or figures.add_up(rows, exactly=False):
                found.setdefault(name, []).append(label)
    return found


def _unlabelled(columns: Mapping[str, Cells], figures: _Figures) -> dict[str, list[str]]:
    """A sum with no label stands where every record has a key, or adds up to the last digit."""
    for name, cells in columns.items():
        rows = cells == ""
        if 0 < 2 * rows.sum() < len(cells):
            exactly = rows.sum() > 1 or not _is_key(cells[~rows])
            if figures.add_up(rows, exactly):
                return {name: [""]}
    return {}


def _heading_rows(cells: Cells) -> int:
    """How many rows hold only a word, in a first column that otherwise numbers the records."""
    first, others = cells[:, 0], cells[:, 1:]
    is_word = [bool(re.search(r"[^\W\d]{3}", x)) and not is_marker_phrase(x) for x in first]
    lone = np.array(is_word, dtype=bool) & (others == "").all(1)
    return int(lone.sum()) if others.size and _are_ids(first[~lone]) else 0


def _is_key(cells: Cells) -> bool:
    return len(cells) > _FEW and len(set(cells) - {""}) == len(cells)


def _are_ids(cells: Cells) -> bool:
    return _is_key(cells) and all(map(FIGURE.fullmatch, cells))


def _are_levels(cells: Cells) -> bool:
    """Whether these are words that repeat, unlike ids, names and numbers."""
    words = [cell for cell in cells if cell and not FIGURE.fullmatch(cell)]
    return len(set(words)) < len(words)


@dataclass
class StoredRecords:
    """Picks the window of a table, a query or a Parquet file.

    Reading every column of every row would cost many times the analysis's own scan. So the columns
    in use are searched for the word "total" through its answers, and the others in the first rows
    only. A window is fetched where that turns up, or where the last rows cost nothing to reach.
    """

    label: str
    relation: sa.FromClause
    text: Sequence[str]  # the columns that may hold a label
    used: Sequence[str]
    can_seek: bool  # whether the last rows are reached without a scan
    roles: Roles
    fetch: Callable[[sa.Select[Any]], pd.DataFrame]
    _is_new: bool = True
    _judged: set[str] = field(default_factory=set)

    def check(self, answer: pd.DataFrame) -> None:
        """Stop at totals, given one more `answer` to a query of the analysis."""
        is_new, self._is_new = self._is_new, False
        texts = (column.tolist() for _, column in answer.items() if column.dtype.kind == "O")
        labels = _labels(chain.from_iterable(texts)) - self._judged
        if self.text and (labels or (is_new and (self.can_seek or self._has_unused_label()))):
            self._judged |= labels
            check_window(self._window(labels), self.roles, self.label)

    def _has_unused_label(self) -> bool:
        if not (unused := [name for name in self.text if name not in self.used]):
            return False
        first = self._first_rows(unused)
        found = sa.select(ONE.label("found")).where(sa.or_(*map(_has_word, first.c)))
        return bool(self._rows(found.limit(1)))

    def _window(self, labels: set[str]) -> Window:
        """The rows at the ends, and between them those with a label that the ends lack."""
        names = self.relation.c.keys()
        every, end = self._select(names), window_end(len(names))
        head, tail = self._rows(every.limit(2 * end + 1)), []
        if len(head) <= 2 * end:
            return Window(names, head, is_whole=True)
        if self.can_seek:
            rows = self.fetch(sa.select(sa.func.count()).select_from(self.relation)).to_numpy()
            head, tail = head[:end], self._rows(every.offset(int(rows[0, 0]) - end).limit(end))
        seen = dict(zip(names, map(_labels, zip(*head, *tail, strict=True)), strict=True))
        first = self._first_rows(names)
        is_rare = (
            _has_word(column) & ~among(sa.func.trim(as_text(column)), sorted(seen[name]))
            for name, column in zip(names, first.c, strict=True)
            if name in self.text
        )
        rare = self._rows(sa.select(first).where(sa.or_(*is_rare)).limit(_RARE_ROWS))
        found = {cell for row in (*head, *rare, *tail) for cell in row}
        far = sorted(each for each in labels if each.strip() not in found)[:_RARE_ROWS]
        columns = [as_text(self.relation.c[name]) for name in self.text if name in self.used]
        if far and columns:
            is_far = sa.or_(*(among(column, far) for column in columns))
            rare += self._rows(every.where(is_far).limit(_RARE_ROWS))
        return Window(names, [*head[:-1], *rare, head[-1], *tail], is_whole=False)

    def _select(self, names: Sequence[str]) -> sa.Select[Any]:
        columns = (self.relation.c[name].label(f"cell_{at}") for at, name in enumerate(names))
        return sa.select(*columns).select_from(self.relation)

    def _first_rows(self, names: Sequence[str]) -> sa.Subquery:
        return self._select(names).limit(SEARCHED_CELLS // len(self.text)).subquery("first_rows")

    def _rows(self, query: sa.Select[Any]) -> list[Row]:
        try:
            return cells_of(self.fetch(query))
        except DataError as error:
            raise DataError(
                f"{private(error.details, str(error))}\nThat was in looking for totals, which "
                f"reads columns that are not used. To do without, {SWITCH}"
            ) from None


def _labels(cells: Iterable[object]) -> set[str]:
    return {cell for cell in cells if isinstance(cell, str) and "total" in cell.lower()}


def _has_word(column: Expression) -> sa.ColumnElement[bool]:
    return sa.func.lower(as_text(column)).like(sa.literal_column("'%total%'"))
