"""Totals among the records of a table, a query or a Parquet file.

Reading every column of every row would cost many times the analysis's own scan. So the columns in
use are searched through its answers, and the others in the first rows only. Where the word "total"
turns up, or the last rows cost nothing to reach, some rows are fetched and judged like the ends of
a file.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

import pandas as pd
import sqlalchemy as sa

from ...database.portable import ONE, Expression, among, as_text
from ...errors import DataError, private
from ..files.frames import cells_of
from ..files.layout import Row, Window, window_end
from ..roles import Roles
from . import SWITCH, check_window

SEARCHED_CELLS = 200_000
_RARE_ROWS = 50


@dataclass
class StoredRecords:
    label: str
    relation: sa.FromClause
    columns: Mapping[str, Expression]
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
        names, every = list(self.columns), self._select(list(self.columns))
        end = window_end(len(names))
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
        columns = [as_text(self.columns[name]) for name in self.text if name in self.used]
        if far and columns:
            is_far = sa.or_(*(among(column, far) for column in columns))
            rare += self._rows(every.where(is_far).limit(_RARE_ROWS))
        return Window(names, [*head[:-1], *rare, head[-1], *tail], is_whole=False)

    def _select(self, names: Sequence[str]) -> sa.Select[Any]:
        columns = (self.columns[name].label(f"cell_{at}") for at, name in enumerate(names))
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
