"""The queries of a profile. Each is one scan, for hundreds of columns at once."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pandas as pd
import sqlalchemy as sa

from emfit.arrays import Floats

from ..counting.amounts import Amount, doubles
from ..counting.fetching import labelled
from ..database.portable import (
    ZERO,
    Expression,
    among,
    as_double,
    as_text,
    day_number,
    flag,
    floor,
    ln,
    number,
)
from ..errors import DataError
from ..sources.reader import Reader, Source

T = TypeVar("T")

MOST_VALUES = 2_000  # of one column, that come back one by one
MOST_GROUPS = 10_000
# SQLite allows 500 parts in a UNION, and Oracle 1,000 columns in a SELECT.
COLUMNS_IN_A_SCAN = 300
_BAND = math.log(1.01)
_BITS = 30


class Cell(NamedTuple):
    """A column's value as a number or as text. At most one of them is not NULL."""

    number: Expression | None
    text: Expression | None

    def is_gap(self, markers: Sequence[object]) -> Expression:
        """1 where the value is NULL or one of `markers`."""
        tests = [sa.and_(*(each.is_(None) for each in self if each is not None))]
        if self.text is not None and (words := [x for x in markers if isinstance(x, str)]):
            tests.append(among(self.text, words))
        if self.number is not None and (codes := [x for x in markers if isinstance(x, float)]):
            tests.append(self.number.in_([*map(number, codes)]))
        return flag(sa.or_(*tests))


@dataclass(frozen=True)
class Scans:
    reader: Reader
    source: Source
    count: str | None  # the column that says how many records each row stands for

    def is_date(self, name: str) -> bool:
        return isinstance(self.source.type_of(name), sa.Date | sa.DateTime)

    def cell(self, name: str) -> Cell:
        column, kind = self.source.column(name), self.source.type_of(name)
        if isinstance(kind, sa.LargeBinary):
            return Cell(None, sa.case((column.is_not(None), sa.literal_column("'(binary)'"))))
        if not self.source.enforces_types:
            # COALESCE drops SQLite's affinity, so that its text sorts above every number.
            column = sa.func.coalesce(column, column)
            value = day_number(column) if self.is_date(name) else column
            is_number = value < sa.literal_column("''")
            text = sa.case((is_number, sa.null()), else_=as_text(column))
            return Cell(sa.case((is_number, as_double(value))), text)
        if self.is_date(name):
            return Cell(as_double(day_number(column)), None)
        if isinstance(kind, sa.Float):
            return Cell(sa.case((sa.func.abs(column) < number(1e300), as_double(column))), None)
        if self.source.is_numeric(name):
            return Cell(as_double(column), None)
        return Cell(None, self.reader.exactly(as_text(column), kind))

    def check_count(self) -> None:
        if self.count is None:
            return
        amount = Amount("times", self.count, "count")
        rows = sa.select(amount.selected(self.source)).subquery("records")
        found = self._fetch(sa.select(sa.func.count().label("n"), *amount.witnesses(rows)))
        amount.check(found, doubles(found["n"]))

    def values(
        self, names: Sequence[str], gaps: Sequence[Expression] = ()
    ) -> Iterator[tuple[str, pd.DataFrame]]:
        """Each column's entries, with their `records` and the sum of each of `gaps` as `gap_N`.

        An entry is a `word`, or the numbers from `low` to `high`. Fractions come in bands of 1%.
        So do a column's rarer whole numbers, and its rarer words come as one entry with no word.
        `variety` is the number of different words or whole numbers in an entry: 0 for NULL.
        """
        for chunk in _chunks(names):
            found = self._fetch(self._values(chunk, gaps))
            numeric = found.columns.drop("word")
            found = found.astype(dict.fromkeys(numeric, "Float64")).astype({"word": object})
            found = found.astype(dict.fromkeys(numeric, float))
            for place, entries in found.groupby(found["place"].astype(int)):
                yield chunk[int(str(place))], entries

    def patterns(self, gaps: Sequence[Expression], most: int) -> list[tuple[list[int], float]]:
        """The commonest sets of `gaps` that occur together, each with its records.

        The empty set comes first if it occurs, however rare it is.
        """
        words = {
            f"word_{at}": sum((gap * number(1 << bit) for bit, gap in enumerate(each)), ZERO)
            for at, each in enumerate(_chunks(gaps, _BITS))
        }
        rows = self._select(words).subquery("records")
        keys = [rows.c[label] for label in words]
        counted = (
            sa.select(*keys, _records(rows).label("records")).group_by(*keys).subquery("counted")
        )
        *keys, records = counted.c
        is_complete = flag(sa.and_(*(key == ZERO for key in keys)))
        query = sa.select(counted).where(records > ZERO)
        query = query.order_by(is_complete.desc(), records.desc(), *keys).limit(most)
        return [
            ([at for at in range(len(gaps)) if int(row[at // _BITS]) >> at % _BITS & 1], float(n))
            for *row, n in self._fetch(query).to_numpy(object)
        ]

    def by_group(
        self, by: list[str], gaps: Sequence[Expression]
    ) -> Iterator[tuple[dict[str, pd.Series], Floats, Floats]]:
        """For some of `gaps` at a time: the raw keys, records (entries,), gaps (entries, gaps)."""
        named = labelled("by", by)
        for chunk in _chunks(gaps):
            flags = _flags(chunk)
            exact = {label: self.reader.exact(self.source, name) for label, name in named.items()}
            rows = self._select(exact | flags).subquery("records")
            keys = [rows.c[label] for label in named]
            query = sa.select(*keys, *_sums(rows, flags)).group_by(*keys)
            found = self._fetch(query.limit(MOST_GROUPS + 1))
            if len(found) > MOST_GROUPS:
                raise DataError(
                    f"--by makes more groups than the limit of {MOST_GROUPS:,}. Use fewer "
                    "columns, or one with fewer values."
                )
            sums = np.column_stack([doubles(found[label]) for label in flags])
            yield {n: found[label] for label, n in named.items()}, doubles(found["records"]), sums

    def _fetch(self, query: sa.Select[Any]) -> pd.DataFrame:
        return self.reader.fetch(query.execution_options(is_wide=True))

    def _select(self, columns: Mapping[str, Expression]) -> sa.Select[Any]:
        times = {"times": as_double(self.source.column(self.count))} if self.count else {}
        selected = (each.label(label) for label, each in {**columns, **times}.items())
        return sa.select(*selected).select_from(self.source.relation)

    def _values(self, names: Sequence[str], gaps: Sequence[Expression]) -> sa.Select[Any]:
        flags = _flags(gaps)
        cells = self._cells(names, flags)
        sums = ["records", *flags]

        # Whole numbers may be codes or ids, so each is counted. Fractions are only measurements.
        x = cells.c.amount
        is_whole = x == floor(x)
        keyed = sa.select(
            *cells.c,
            sa.case((is_whole, x)).label("whole"),
            sa.case((~is_whole, _band(x))).label("band"),
        ).subquery("keyed")
        keys = [keyed.c.place, keyed.c.word, keyed.c.whole, keyed.c.band]
        ends = sa.func.min(keyed.c.amount).label("low"), sa.func.max(keyed.c.amount).label("high")
        each = sa.select(*keys, *ends, *_sums(keyed, flags)).group_by(*keys).subquery("counted")

        order = each.c.records.desc(), each.c.low, each.c.word
        standing = sa.func.row_number().over(partition_by=each.c.place, order_by=order)
        ranked = sa.select(each, standing.label("standing")).subquery("ranked")
        is_blank = sa.and_(ranked.c.word.is_(None), ranked.c.low.is_(None))
        is_kept = sa.or_(ranked.c.standing <= number(MOST_VALUES), is_blank)
        capped = sa.select(
            *(ranked.c[label] for label in ("place", "low", "high", *sums)),
            sa.case((is_kept, ranked.c.word)).label("word"),
            sa.case((is_kept, ranked.c.standing)).label("entry"),
            sa.case((~is_kept, _band(ranked.c.low))).label("band"),
            flag(~is_blank).label("variety"),
            flag(ranked.c.band.is_not(None)).label("fractions"),
        ).subquery("capped")
        keys = [capped.c.place, capped.c.word, capped.c.entry, capped.c.band]
        return sa.select(
            *keys[:2],
            sa.func.min(capped.c.low).label("low"),
            sa.func.max(capped.c.high).label("high"),
            *(sa.func.sum(capped.c[n]).label(n) for n in (*sums, "variety", "fractions")),
        ).group_by(*keys)

    def _cells(self, names: Sequence[str], flags: Mapping[str, Expression]) -> sa.Subquery:
        """A row for each cell: its column's `place`, its `amount` or `word`, its row's `flags`."""
        cells = [self.cell(name) for name in names]
        numbers = {at: each.number for at, each in enumerate(cells) if each.number is not None}
        texts = {at: each.text for at, each in enumerate(cells) if each.text is not None}
        own = {f"n_{at}": each for at, each in numbers.items()}
        own |= {f"t_{at}": each for at, each in texts.items()}
        rows = self.reader.computed_once(self._select({**own, **flags})).subquery("records")
        places = sa.union_all(
            *(sa.select(number(at).label("place")) for at in range(len(names)))
        ).subquery("places")
        place = places.c.place
        amount = _chosen(place, [(at, rows.c[f"n_{at}"]) for at in numbers])
        word = _chosen(place, [(at, rows.c[f"t_{at}"]) for at in texts])
        query = sa.select(
            place,
            (amount if numbers else as_double(sa.null())).label("amount"),
            (word if texts else as_text(sa.null())).label("word"),
            *(column for column in rows.c if column.name not in own),
        ).select_from(self.reader.each_with(rows, places))
        return self.reader.computed_once(query).subquery("cells")


def _chosen(place: Expression, options: Sequence[tuple[int, Expression]]) -> Expression:
    """The option for `place`, by a search: one long CASE would cost the square of the columns."""
    if len(options) <= 4:
        cases = [(place == number(at), value) for at, value in options]
    else:
        parts = _chunks(options, math.ceil(len(options) / 4))
        cases = [(place <= number(part[-1][0]), _chosen(place, part)) for part in parts]
    return sa.case(*cases) if cases else sa.null()


def _band(x: Expression) -> Expression:
    """Even for positive numbers, and odd for negative ones."""
    size = floor(ln(sa.func.abs(x)) / number(_BAND))
    return sa.case((x != ZERO, size * number(2) + flag(x < ZERO)))


def _flags(gaps: Sequence[Expression]) -> dict[str, Expression]:
    return {f"gap_{at}": gap for at, gap in enumerate(gaps)}


def _records(rows: sa.Subquery) -> Expression:
    return sa.func.sum(rows.c.times) if "times" in rows.c else sa.func.count()


def _sums(rows: sa.Subquery, flags: Mapping[str, Expression]) -> list[sa.Label[Any]]:
    each = (rows.c[label] * rows.c.times if "times" in rows.c else rows.c[label] for label in flags)
    sums = (sa.func.sum(gap).label(label) for label, gap in zip(flags, each, strict=True))
    return [_records(rows).label("records"), *sums]


def _chunks(items: Sequence[T], size: int = COLUMNS_IN_A_SCAN) -> list[Sequence[T]]:
    return [items[start : start + size] for start in range(0, len(items), size)]
