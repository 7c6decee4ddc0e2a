"""The SQL that turns a roster and its calls into counts.

A respondent counts once for each subject, so spellings have to be merged before the counting.
Backends fold text differently; so one query lists the spellings, Python decides which are the
same, and the next query is told.
"""

import unicodedata
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
import sqlalchemy as sa

from emfit.arrays import Ints

from ...counting.fetching import bounded
from ...counting.survey import Survey
from ...database.portable import ZERO, Expression, among, as_double, flag, number, sample_weight
from ...database.values import python_values
from ...values.categories import combine, fold
from .records import Records, by_columns, call_columns, roster_numbers

# In `Spellings.subjects`, the number of a spelling that joins the calls with a NULL subject.
NO_SUBJECT = -1
# Past this, a sample of the respondents shows well enough how the subjects overlap.
MANY_CALLS = 2_000_000


@dataclass(frozen=True)
class Spellings:
    """What the raw values in the calls stand for."""

    frequencies: Mapping[int, Sequence[Any]]  # the values of each code, but for unknown
    # By number, the values of each subject that has several, and those that stand for none.
    subjects: Mapping[int, Sequence[Any]] = field(default_factory=dict)
    # By label, the values whose calls are left out. None stands for NULL.
    excluded: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    has_nameless: bool = True  # whether some calls name no subject
    rows: float = 0  # the calls that are used
    # Where the job merges different names: the values of every subject's second name, third, ...
    other_names: Sequence[Sequence[Any]] = ()


class Queries(Records):
    @property
    def roster_keys(self) -> list[str]:
        """The labels of the roster's columns that both counts are grouped by."""
        numbers = [each.label for each in roster_numbers(self.settings)]
        units = [] if self.units is None else ["respondent_unit"]
        return [*by_columns(self.settings), *numbers, *Survey(self.settings).key_columns, *units]

    def respondents(self) -> sa.Select[Any]:
        """How many are on the roster."""
        rows = self.roster_rows()
        keys = [rows.c[label] for label in self.roster_keys]
        witnesses = [w for each in roster_numbers(self.settings) for w in each.witnesses(rows)]
        if "first_day" in rows.c:
            witnesses.append(sa.func.count(rows.c.first_day).label("dated_rows"))
        query = sa.select(*keys, *self._sums(rows), *witnesses).select_from(rows)
        return bounded(query.group_by(*keys))

    def windows(self) -> sa.Select[Any]:
        """How many diaries of each wave have each first day and length."""
        rows = self.roster_rows()
        labels = [self.wave_label, "first_day", "window_days"]
        keys = [rows.c[label] for label in labels if label and label in rows.c]
        query = sa.select(*keys, sa.func.count().label("row_count")).select_from(rows)
        return bounded(query.group_by(*keys))

    @property
    def wave_label(self) -> str | None:
        return None if self.settings.wave is None else [*by_columns(self.settings)][-1]

    def spellings(self) -> sa.Select[Any]:
        """The subjects and frequencies in the calls, as they are written."""
        rows = self.call_rows()
        labels = [*call_columns(self.settings), "outside_window"]
        keys = [rows.c[label] for label in labels if label in rows.c]
        known = {f"{label}_rows": label for label in self.ids} | {"dated_rows": "call_day"}
        counts = [sa.func.count(rows.c[of]).label(as_) for as_, of in known.items() if of in rows.c]
        query = sa.select(*keys, sa.func.count().label("row_count"), *counts)
        return bounded(query.group_by(*keys))

    def called(self, spellings: Spellings) -> sa.Select[Any]:
        """How many on the roster noted each set of codes, as bits, in each number of calls.

        The join drops callers who are not on the roster, so the calls then fall short.
        """
        pairs, roster = self._pairs(spellings), self.roster_rows()
        keys: list[Expression] = [roster.c[label] for label in self.roster_keys]
        keys += [*_subject(pairs), pairs.c.noted, pairs.c.call_count]
        sums = self._sums(roster)
        if "call_rows" in pairs.c:
            sums.append(sa.func.sum(as_double(pairs.c.call_rows)).label("call_rows"))
            sums.append(sa.func.min(pairs.c.first_call).label("first_call"))
            sums.append(sa.func.max(pairs.c.last_call).label("last_call"))
            sums.append(sa.func.max(pairs.c.last_call - pairs.c.first_call).label("span_days"))
        if "several_names" in pairs.c:
            sums.append(sa.func.sum(pairs.c.several_names).label("several_names"))
        # An outer join keeps the roster outermost, so that SQLite and MariaDB index the other
        # sides. The filter makes it an inner one, in a way that the database cannot see.
        is_outer = self.reader.backend.slow_join != "outer"
        has_calls = sa.func.coalesce(pairs.c.call_count, ZERO) > ZERO
        diaries: sa.FromClause = roster
        if self.settings.subject is not None and not (
            self.settings.psu or self.settings.replicates
        ):
            # Share of voice needs each respondent's calls for the other subjects.
            is_sampled = spellings.rows > MANY_CALLS and len(self.settings.respondent_columns) == 1
            totals = self._all_calls(spellings, is_sampled)
            diaries = roster.join(totals, self.same_diary(roster, totals), isouter=is_outer)
            others: Expression = as_double(totals.c.all_calls - pairs.c.call_count)
            if is_sampled:
                others = others * sample_weight(totals.c.id_0)
            if "w" in roster.c:
                others = others * as_double(roster.c.w) * as_double(roster.c.w)
            sums.append(sa.func.sum(others).label("other_calls"))
        joined = diaries.join(pairs, self.same_diary(roster, pairs), isouter=is_outer)
        return bounded(sa.select(*keys, *sums).select_from(joined).where(has_calls).group_by(*keys))

    def _all_calls(self, spellings: Spellings, is_sampled: bool) -> sa.Subquery:
        """A row for each diary with any call, and the number of its calls that name a subject."""
        is_dated = self.settings.date is not None
        calls = self._pairs(spellings) if is_dated else self._folded_calls(spellings)
        total: Expression = sa.func.count()
        if is_dated or spellings.has_nameless:
            named = flag(sa.or_(*(column.is_not(None) for column in _subject(calls))))
            total = sa.func.sum(named * calls.c.call_count if is_dated else named)
        query = self.by_diary(calls).add_columns(total.label("all_calls"))
        if is_sampled:
            query = query.where(sample_weight(calls.c.id_0) > ZERO)
        return query.subquery("totals")

    def _pairs(self, spellings: Spellings) -> sa.Subquery:
        """A row for each diary and subject with a call. Rows with the same date are one call."""
        calls = self._folded_calls(spellings)
        bits = [
            (among(calls.c.frequency, values), number(2**code))
            for code, values in spellings.frequencies.items()
        ]
        sums = {"noted": self.reader.backend.bits_seen(bits) if bits else sa.func.max(ZERO)}
        sums["call_count"] = sa.func.count()
        if (day := calls.c.get("call_day")) is not None:
            sums |= {"call_count": sa.func.count(day.distinct()), "call_rows": sa.func.count()}
            sums |= {"first_call": sa.func.min(day), "last_call": sa.func.max(day)}
        if (name := calls.c.get("name_number")) is not None:
            sums["several_names"] = flag(sa.func.min(name) < sa.func.max(name))
        columns = (each.label(label) for label, each in sums.items())
        return self.by_diary(calls, *_subject(calls)).add_columns(*columns).subquery("pairs")

    def _sums(self, roster: sa.FromClause) -> list[sa.Label[Any]]:
        return [sa.func.count().label("row_count"), *Survey(self.settings).sums(roster)]

    def _folded_calls(self, spellings: Spellings) -> sa.Subquery:
        """The calls that are used. A merged subject has a `subject_number` in place of its text."""
        rows = self.call_rows()
        query = sa.select(rows)
        if spellings.subjects:
            source: sa.FromClause = rows
            merged_into = _merged_into(rows.c.subject, spellings)
            if self.reader.backend.slow_join != "outer":
                merged = self._merged_subjects(spellings)
                source = rows.outerjoin(merged, rows.c.subject == merged.c.spelling)
                merged_into = merged.c.merged_into
            query = sa.select(
                *(column for column in rows.c if column.name != "subject"),
                sa.case((merged_into.is_(None), rows.c.subject)).label("subject"),
                sa.func.nullif(merged_into, number(NO_SUBJECT)).label("subject_number"),
            ).select_from(source)
        if spellings.other_names:
            numbered = enumerate(spellings.other_names, 1)
            names = ((among(rows.c.subject, values), number(at)) for at, values in numbered)
            query = query.add_columns(sa.case(*names, else_=ZERO).label("name_number"))
        for label, values in spellings.excluded.items():
            query = query.where(flag(among(rows.c[label], values)) == ZERO)
        if "outside_window" in rows.c:
            query = query.where(rows.c.outside_window == ZERO)
        return query.subquery("used")

    def _merged_subjects(self, spellings: Spellings) -> sa.Subquery:
        """Each spelling with its number. A CASE over the calls would test them all on each row."""
        assert self.settings.subject is not None
        written = self.reader.exact(self.calls, self.settings.subject).label("subject")
        subject = sa.select(written).subquery("subjects").c.subject
        spelling = sa.select(subject).group_by(subject).subquery("spellings").c.subject
        columns = spelling.label("spelling"), _merged_into(spelling, spellings).label("merged_into")
        # Grouped, so that no database folds the CASE back into the join.
        numbered = sa.select(*columns).subquery("numbered")
        merged_into = sa.func.max(numbered.c.merged_into).label("merged_into")
        query = sa.select(numbered.c.spelling, merged_into).group_by(numbered.c.spelling)
        return query.subquery("merged")


def _merged_into(subject: Expression, spellings: Spellings) -> Expression:
    return sa.case(*((among(subject, raw), number(at)) for at, raw in spellings.subjects.items()))


def _subject(rows: sa.Subquery) -> list[Expression]:
    return [column for column in rows.c if column.name.startswith("subject")]


def find_rows(known: pd.DataFrame, sought: pd.DataFrame) -> Ints:
    """For each row of `sought`, the row of `known` with the same values in its columns, or -1.

    Where a collation ignores case or accents, each query may return another of the spellings that
    it takes for one. So a row with no exact match is sought again without them.
    """
    found = _rows(known, sought, lambda value: value)
    if (lost := found < 0).any():
        found[lost] = _rows(known, sought[lost], _as_collated)
    return found


def _rows(known: pd.DataFrame, sought: pd.DataFrame, key: Callable[[Any], Any]) -> Ints:
    def numbered(label: str) -> Ints:
        numbers: dict[Any, int] = {None: 0}
        parts = []
        for frame in (known, sought):
            index, values = pd.factorize(frame[label])
            keys = map(key, python_values(pd.Series(values)))
            lookup = [numbers.setdefault(each, len(numbers)) for each in keys]
            parts.append(np.array([*lookup, 0])[index])
        return np.concatenate(parts)

    combination, examples = combine(map(numbered, known.columns), len(known) + len(sought))
    row = np.full(len(examples), -1)
    row[combination[: len(known)]] = np.arange(len(known))
    return row[combination[len(known) :]]


def _as_collated(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    letters = unicodedata.normalize("NFKD", fold(value, match_case=False))
    return "".join(letter for letter in letters if not unicodedata.combining(letter))
