"""The rows of a diary's roster and calls, as subqueries with the columns that counting needs."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import date
from typing import Any, Self

import sqlalchemy as sa

from ...counting.amounts import Amount
from ...counting.fetching import labelled
from ...counting.numbers import check_numbers
from ...counting.ranges import with_numbers, with_ranges
from ...counting.survey import Survey
from ...database.portable import (
    ONE,
    ZERO,
    Expression,
    as_double,
    as_text,
    day_number,
    flag,
    floor,
    number,
)
from ...errors import DataError
from ...sources.reader import Reader, Source
from ...values.codes import Codebook
from .settings import DiarySettings

EPOCH = date(1970, 1, 1)  # of `day_number`
_NUMBERS = (sa.Integer, sa.Float, sa.Numeric)
_DATES = (sa.Date, sa.DateTime)
_IRRATIONAL = (5**0.5 - 1) / 200  # small, so that its product with k² keeps a fraction


@dataclass(frozen=True)
class Records:
    settings: DiarySettings
    reader: Reader
    roster: Source
    calls: Source
    # The same two, with each column of a diary's key as text where their types differ.
    keyed_roster: Source
    keyed_calls: Source
    # Where given, each respondent falls into one of this many units, the same in every wave.
    units: int | None = None

    @classmethod
    def open(cls, settings: DiarySettings, reader: Reader) -> Self:
        key = settings.diary_key
        start = [settings.start] if isinstance(settings.start, str) else []
        numbers = [each.name for each in roster_numbers(settings)]
        roster = reader.source(
            settings.roster, [*key, *settings.by, *start, *numbers, *settings.design_columns]
        )
        roster = _ranged(reader, roster, settings.group_books())
        dated = [] if settings.date is None else [settings.date]
        calls = reader.source(settings.source, [*key, *dated, *call_columns(settings).values()])
        calls = _ranged(reader, calls, [*map(settings.codebook, call_columns(settings).values())])
        unlike = [name for name in key if not _comparable(roster, calls, name)]
        keyed = _with_text(roster, unlike), _with_text(calls, unlike)
        return cls(settings, reader, roster, calls, *keyed)

    @property
    def ids(self) -> dict[str, str]:
        """The columns of a diary's key, by their labels."""
        return labelled("id", self.settings.diary_key)

    def roster_rows(self) -> sa.Subquery:
        settings = self.settings
        columns = [
            *self._exact(self.keyed_roster, self.ids),
            *self._exact(self.roster, by_columns(settings)),
            *(each.selected(self.roster) for each in roster_numbers(settings)),
            *Survey(settings).selected(self.reader, self.roster),
        ]
        if isinstance(settings.start, str):
            columns.append(_day(self.roster, settings.start).label("first_day"))
        if self.units is not None:
            columns.append(self._unit(self.units).label("respondent_unit"))
        return sa.select(*columns).subquery("respondents")

    def call_rows(self) -> sa.Subquery:
        """With a `date`, each call's `call_day`; with a `start`, whether it is `outside_window`."""
        settings = self.settings
        columns = self._exact(self.keyed_calls, self.ids)
        columns += self._exact(self.calls, call_columns(settings))
        if settings.date is not None:
            columns.append(_day(self.calls, settings.date).label("call_day"))
        rows = sa.select(*columns).subquery("records")
        return rows if settings.start is None else self._with_window(rows)

    def by_diary(self, rows: sa.FromClause, *keys: Expression) -> sa.Select[Any]:
        """`rows` grouped by diary and `keys`, ready for `same_diary` once it is a subquery."""
        ids = [rows.c[label] for label in self.ids]
        short = [sa.func.max(key).label(label) for label, key in self._short_keys(rows).items()]
        return sa.select(*ids, *keys, *short).group_by(*ids, *keys)

    def same_diary(self, rows: sa.FromClause, grouped: sa.Subquery) -> sa.ColumnElement[bool]:
        keys = {label: rows.c[label] for label in self.ids} | self._short_keys(rows)
        return sa.and_(*(key == grouped.c[label] for label, key in keys.items()))

    def _unit(self, units: int) -> Expression:
        """The first respondents have a unit each. The rest are scattered over the same units.

        No hash is portable, but the fractions of an irrational times k² are as good as random.
        """
        names = self.settings.respondent_columns
        order = [self.reader.exact(self.keyed_roster, name) for name in names]
        # Firebird's dialect would drop the empty parentheses of `func.dense_rank()`.
        dense_rank: Any = sa.literal_column("DENSE_RANK()")
        rank = as_double(sa.over(dense_rank, order_by=order))
        turns = rank * rank * number(_IRRATIONAL)
        scattered = floor((turns - floor(turns)) * number(units))
        return sa.case((rank <= number(units), rank - ONE), else_=scattered)

    def _short_keys(self, rows: sa.FromClause) -> dict[str, Expression]:
        keys = {
            f"short_{label}": self.reader.backend.index_key(
                rows.c[label], self.keyed_calls.type_of(name)
            )
            for label, name in self.ids.items()
        }
        return {label: key for label, key in keys.items() if key is not None}

    def _with_window(self, rows: sa.Subquery) -> sa.Subquery:
        """A caller who is not on the roster has no window of their own to be outside of."""
        start, days = self.settings.start, self.settings.window_days
        window: dict[str, Expression] = {}
        if isinstance(start, date):
            window["first_day"] = number((start - EPOCH).days)
        if isinstance(days, float):
            window["window_days"] = number(days)
        relation: sa.FromClause = rows
        if own := [label for label in ("first_day", "window_days") if label not in window]:
            roster = self.roster_rows()
            columns = (sa.func.max(roster.c[label]).label(label) for label in own)
            diaries = self.by_diary(roster).add_columns(*columns).subquery("diaries")
            window |= {label: diaries.c[label] for label in own}
            relation = rows.outerjoin(diaries, self.same_diary(rows, diaries))
        since = rows.c.call_day - window["first_day"]
        outside = flag(sa.or_(since < ZERO, since >= window["window_days"]))
        query = sa.select(rows, outside.label("outside_window")).select_from(relation)
        return query.subquery("dated")

    def _exact(self, source: Source, columns: Mapping[str, str]) -> list[sa.Label[Any]]:
        return [self.reader.exact(source, name).label(label) for label, name in columns.items()]


def by_columns(settings: DiarySettings) -> dict[str, str]:
    return labelled("by", settings.roster_groups)


def pattern_columns(settings: DiarySettings) -> dict[str, str]:
    """The roster's columns on which a respondent's chance of each class depends."""
    days = settings.window_days
    is_own = isinstance(days, str) and settings.outside_by([days])
    return by_columns(settings) | ({"window_days": str(days)} if is_own else {})


def _ranged(reader: Reader, source: Source, books: list[Codebook]) -> Source:
    """The ranges would hide any codes, so those are looked for first."""
    check_numbers(reader, source, with_numbers(books), [x for x in books if x.codes.exclude])
    return with_ranges(source, books)


def call_columns(settings: DiarySettings) -> dict[str, str]:
    subject = {} if settings.subject is None else {"subject": settings.subject}
    return {**subject, "frequency": settings.frequency}


def roster_numbers(settings: DiarySettings) -> list[Amount]:
    """The settings that name a roster column in place of a number."""
    given = {"window_days": settings.window_days, "universe": settings.universe}
    return [Amount(key, name, key) for key, name in given.items() if isinstance(name, str)]


def _day(source: Source, name: str) -> Expression:
    kind = source.type_of(name)
    # A database would guess whether text has the day or the month first. SQLite reads only ISO.
    if isinstance(kind, _NUMBERS) or (isinstance(kind, sa.Text) and source.enforces_types):
        raise DataError(
            f"The column {name!r} of {source.label} holds "
            f"{'numbers' if isinstance(kind, _NUMBERS) else 'text'}, not dates. Make every value a "
            "date such as 2024-03-31, or CAST the column to DATE in a source query."
        )
    return day_number(source.column(name))


def _comparable(roster: Source, calls: Source, key: str) -> bool:
    """Whether both keys are of one kind. Otherwise a backend would take "007" for 7, or fail."""
    kinds = [source.type_of(key) for source in (roster, calls)]
    families: list[Any] = [_NUMBERS, _DATES, sa.Text, sa.Uuid, sa.LargeBinary]
    return any(all(isinstance(kind, family) for kind in kinds) for family in families)


def _with_text(source: Source, keys: list[str]) -> Source:
    columns, types = dict(source.columns), dict(source.types)
    for key in keys:
        column, kind = columns[key], types[key]
        if isinstance(kind, sa.Text) and source.enforces_types:
            continue
        columns[key], types[key] = as_text(column), sa.Text()
        if isinstance(kind, sa.Float | sa.Numeric) or not source.enforces_types:
            # 7.0 is spelt "7". COALESCE and the sum keep SQLite from reading "007" as a number.
            whole = sa.cast(column, sa.BigInteger)
            is_whole = sa.func.coalesce(column, column) == whole + ZERO
            columns[key] = sa.case((is_whole, as_text(whole)), else_=columns[key])
    return replace(source, columns=columns, types=types)
