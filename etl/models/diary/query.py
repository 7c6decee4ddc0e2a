"""The SQL that turns a roster and its calls into counts.

A respondent counts once for each subject, so spellings have to be merged before the counting.
Backends fold text differently; so one query lists the spellings, Python decides which are the
same, and the next query is told.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import sqlalchemy as sa

from ...counting.amounts import Amount
from ...counting.fetching import bounded, labelled
from ...counting.survey import Survey
from ...database.portable import ZERO, among, as_text, flag, number
from .settings import DiarySettings

if TYPE_CHECKING:
    from ...sources.reader import Reader, Source

# In `Spellings.subjects`, the number of a spelling that joins the calls with a NULL subject.
NO_SUBJECT = -1


@dataclass(frozen=True)
class Spellings:
    """What the raw values in the calls stand for."""

    frequencies: Mapping[int, Sequence[Any]]  # the values of each code, but for unknown
    # By number, the values of each subject that has several.
    subjects: Mapping[int, Sequence[Any]] = field(default_factory=dict)
    # By label, the values whose calls are left out. None stands for NULL.
    excluded: Mapping[str, Sequence[Any]] = field(default_factory=dict)


@dataclass(frozen=True)
class Queries:
    settings: DiarySettings
    reader: "Reader"
    roster: "Source"
    calls: "Source"

    @classmethod
    def open(cls, settings: DiarySettings, reader: "Reader") -> "Queries":
        key = settings.respondent
        numbers = [each.name for each in roster_numbers(settings)]
        roster = reader.source(
            settings.roster, [key, *settings.by, *numbers, *settings.design_columns]
        )
        calls = reader.source(settings.source, [key, *call_columns(settings).values()])
        if not _comparable(roster, calls, key):
            roster, calls = _with_text_key(roster, key), _with_text_key(calls, key)
        return cls(settings, reader, roster, calls)

    @property
    def roster_keys(self) -> list[str]:
        """The labels of the roster's columns that both counts are grouped by."""
        numbers = [each.label for each in roster_numbers(self.settings)]
        return [*by_columns(self.settings), *numbers, *Survey(self.settings).key_columns]

    def respondents(self) -> sa.Select[Any]:
        """How many are on the roster."""
        rows = self._roster_rows()
        keys = [rows.c[label] for label in self.roster_keys]
        witnesses = [w for each in roster_numbers(self.settings) for w in each.witnesses(rows)]
        query = sa.select(*keys, *self._sums(rows), *witnesses).select_from(rows)
        return bounded(query.group_by(*keys))

    def spellings(self) -> sa.Select[Any]:
        """The subjects and frequencies in the calls, as they are written."""
        rows = self._call_rows()
        keys = [rows.c[label] for label in call_columns(self.settings)]
        counts = [sa.func.count().label("row_count"), sa.func.count(rows.c.id).label("id_count")]
        return bounded(sa.select(*keys, *counts).group_by(*keys))

    def called(self, spellings: Spellings) -> sa.Select[Any]:
        """How many on the roster noted each set of codes, as bits, in each number of calls.

        The join drops callers who are not on the roster, so the calls then fall short.
        """
        calls, roster = self._folded_calls(spellings), self._roster_rows()
        subject = [column.name for column in calls.c if column.name.startswith("subject")]
        bits = [
            (among(calls.c.frequency, values), number(2**code))
            for code, values in spellings.frequencies.items()
        ]
        pair = [calls.c[label] for label in ("id", *subject)]
        noted = self.reader.bits_seen(bits) if bits else sa.func.max(ZERO)
        columns = [*pair, noted.label("noted"), sa.func.count().label("call_count")]
        kind = self.calls.type_of(self.settings.respondent)
        if (short := self.reader.index_key(calls.c.id, kind)) is not None:
            columns.append(sa.func.max(short).label("short_id"))
        pairs = sa.select(*columns).group_by(*pair).subquery("pairs")
        same = roster.c.id == pairs.c.id
        if short is not None:
            same &= pairs.c.short_id == self.reader.index_key(roster.c.id, kind)
        keys = [roster.c[label] for label in self.roster_keys]
        keys += [pairs.c[label] for label in (*subject, "noted", "call_count")]
        return bounded(
            sa.select(*keys, *self._sums(roster))
            # An inner join, spelt so that SQLite indexes it: otherwise it takes quadratic time.
            .outerjoin_from(roster, pairs, same)
            .where(sa.func.coalesce(pairs.c.call_count, ZERO) > ZERO)
            .group_by(*keys)
        )

    def _sums(self, roster: sa.FromClause) -> list[sa.Label[Any]]:
        return [
            sa.func.count().label("row_count"),
            *Survey(self.settings).sums(self.reader, roster),
        ]

    def _roster_rows(self) -> sa.Subquery:
        settings = self.settings
        return sa.select(
            *self._exact(self.roster, by_columns(settings)),
            *(each.selected(self.roster) for each in roster_numbers(settings)),
            *Survey(settings).selected(self.reader, self.roster),
        ).subquery("respondents")

    def _call_rows(self) -> sa.Subquery:
        return sa.select(*self._exact(self.calls, call_columns(self.settings))).subquery("records")

    def _exact(self, source: "Source", columns: Mapping[str, str]) -> list[sa.Label[Any]]:
        named = {"id": self.settings.respondent, **columns}
        return [self.reader.exact(source, name).label(label) for label, name in named.items()]

    def _folded_calls(self, spellings: Spellings) -> sa.Subquery:
        """The calls that are used. A merged subject has a `subject_number` in place of its text."""
        rows = self._call_rows()
        query = sa.select(rows)
        if spellings.subjects:
            merged = self._merged_subjects(spellings)
            query = sa.select(
                *(column for column in rows.c if column.name != "subject"),
                sa.case((merged.c.merged_into.is_(None), rows.c.subject)).label("subject"),
                sa.func.nullif(merged.c.merged_into, number(NO_SUBJECT)).label("subject_number"),
            ).outerjoin_from(rows, merged, rows.c.subject == merged.c.spelling)
        for label, values in spellings.excluded.items():
            query = query.where(flag(among(rows.c[label], values)) == ZERO)
        return query.subquery("used")

    def _merged_subjects(self, spellings: Spellings) -> sa.Subquery:
        """Each spelling with its number. A CASE over the calls would test them all on each row."""
        subject = self._call_rows().c.subject
        spelling = sa.select(subject).group_by(subject).subquery("spellings").c.subject
        cases = [(among(spelling, raw), number(at)) for at, raw in spellings.subjects.items()]
        columns = spelling.label("spelling"), sa.case(*cases).label("merged_into")
        # Grouped, so that no database folds the CASE back into the join.
        numbered = sa.select(*columns).subquery("numbered")
        merged_into = sa.func.max(numbered.c.merged_into).label("merged_into")
        query = sa.select(numbered.c.spelling, merged_into).group_by(numbered.c.spelling)
        return query.subquery("merged")


def by_columns(settings: DiarySettings) -> dict[str, str]:
    return labelled("by", settings.by)


def call_columns(settings: DiarySettings) -> dict[str, str]:
    subject = {} if settings.subject is None else {"subject": settings.subject}
    return {**subject, "frequency": settings.frequency}


def roster_numbers(settings: DiarySettings) -> list[Amount]:
    """The settings that name a roster column in place of a number."""
    given = {"window_days": settings.window_days, "universe": settings.universe}
    return [Amount(key, name, key) for key, name in given.items() if isinstance(name, str)]


def _comparable(roster: "Source", calls: "Source", key: str) -> bool:
    """Whether both keys are of one kind. Otherwise a backend would take "007" for 7, or fail."""
    kinds = [source.type_of(key) for source in (roster, calls)]
    families: list[Any] = [(sa.Integer, sa.Float, sa.Numeric), sa.Text, sa.Uuid, sa.LargeBinary]
    return any(all(isinstance(kind, family) for kind in kinds) for family in families)


def _with_text_key(source: "Source", key: str) -> "Source":
    column, kind = source.column(key), source.type_of(key)
    if isinstance(kind, sa.Text) and source.enforces_types:
        return source
    text: Any = as_text(column)
    if isinstance(kind, sa.Float | sa.Numeric) or not source.enforces_types:
        # 7.0 is spelt "7". COALESCE and the sum keep SQLite from reading "007" as a number.
        whole = sa.cast(column, sa.BigInteger)
        is_whole = sa.func.coalesce(column, column) == whole + ZERO
        text = sa.case((is_whole, as_text(whole)), else_=text)
    return replace(
        source, columns={**source.columns, key: text}, types={**source.types, key: sa.Text()}
    )
