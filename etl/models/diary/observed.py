"""From the roster's counts and the called respondents' to counts with everyone in it."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from emfit.arrays import Bools, Floats, Ints
from emfit.counts.roster import with_everyone, with_sums
from emfit.counts.sums import Counts
from emfit.diary import Diary, detection_chances
from emfit.diary.fit import check_size
from emfit.diary.model import Logs
from emfit.diary.voice import Markets

from ...counting.amounts import doubles
from ...counting.groups import Groups
from ...database.values import python_values
from ...errors import DataError, RetryError, source_values
from ...values.categories import combine
from ...values.codes import Coding
from .calls import Calls, check_merged
from .dates import check_silence, check_spans
from .query import Queries, find_rows
from .roster import Roster, RosterCells, sums_of
from .settings import DiarySettings

MAX_ENTRIES = 200_000_000


@dataclass(frozen=True)
class Panel:
    """Everyone on the roster, counted by the calls that they logged for each subject."""

    groups: Groups  # each group of the roster with each subject
    diary: Diary
    note: Ints  # (logs,), the note of each of `diary.logs`; one past the last for no call
    labels: list[str | None]  # (notes,), the frequencies noted; None for a blank
    conflicting: Bools  # (notes,)
    counts: Counts
    by_respondent: Counts | None  # the same, with respondents as the sampling units
    markets: Markets | None
    universe: Floats | None  # (groups,)
    rows_used: int
    # What leads from the sources' own values to the patterns.
    roster: Roster
    calls: Calls
    bits: Ints  # (notes,)

    def blank_and_conflicting(self) -> Floats:
        """(groups, 2): the respondents with a call who noted no frequency, and several."""
        kinds = np.column_stack([[label is None for label in self.labels], self.conflicting])
        by_log = np.pad(kinds, ((0, 1), (0, 0)))[self.note]
        return self.counts.table(self.counts.n, len(self.note)) @ by_log


def refuse_too_many_subjects(roster: Roster, calls: Calls) -> None:
    cells = len((roster.by_respondent or roster.cells).counts.n)
    if cells * len(calls.subjects) > MAX_ENTRIES:
        raise DataError(
            f"{len(calls.subjects):,} subjects in {cells:,} combinations of group, "
            f"window and sampling unit are past the limit of {MAX_ENTRIES:,} in all. Is one of "
            "those columns an identifier? Otherwise split the subjects between analyses."
        )


def changed_meanwhile(queries: Queries) -> RetryError:
    return RetryError(
        f"{queries.calls.label} or {queries.roster.label} changed between two queries. Try again "
        "when they have finished loading."
    )


def observe(
    queries: Queries, roster: Roster, calls: Calls, everyone: pd.DataFrame, called: pd.DataFrame
) -> Panel:
    """`everyone` and `called` are the answers to `queries.respondents()` and `queries.called()`."""
    settings, subjects = queries.settings, len(calls.subjects)
    bits, note = np.unique(called["noted"].to_numpy(np.int64), return_inverse=True)
    notes, labels, conflicting = _notes(calls.coding, bits)
    _check_codes_matched(queries, calls, bits)
    entry, subject = find_rows(everyone[queries.roster_keys], called), _subject(calls, called)
    if (entry < 0).any() or (subject < 0).any():
        raise changed_meanwhile(queries)
    _check_subjects_kept_apart(queries, calls, subject, called)
    roster_counts, cell = roster.cells.counts, roster.cells.of_row[entry]
    family, window = roster_counts.group[cell], roster_counts.pattern[cell]
    check_spans(queries, called, roster.windows[window])
    _check_waves_have_calls(queries, roster, family)
    check_silence(queries, called, subject)

    # The logs are those of the callers, and "no call" for each window.
    windows, sums = np.arange(len(roster.windows)), sums_of(queries, called)
    window = np.append(window, windows)
    note = np.append(note, np.full(len(windows), len(notes)))
    logged = np.append(called["call_count"].to_numpy(np.int64), np.zeros_like(windows))
    log, example = combine([window, note, logged], len(window))
    log, no_call = np.split(log, [len(called)])
    diary = _diary(settings, roster.windows, notes, window[example], note[example], logged[example])
    check_size(diary, len(roster.groups) * subjects, roster_counts.design is not None)
    check_merged(settings, calls.subjects, called, subject, diary, log, conflicting)
    groups = _crossed(roster.groups, calls.subjects)

    def callers(cells: RosterCells) -> Counts:
        own = with_sums(cells.counts.take(cells.of_row[entry]), sums.T)
        return replace(own, group=family * subjects + subject, pattern=log, groups=len(groups))

    def with_the_rest(cells: RosterCells) -> Counts:
        silent = replace(cells.counts, pattern=no_call[cells.counts.pattern])
        families = np.arange(len(groups)) // subjects
        counts = with_everyone(callers(cells), cells.of_row[entry], silent, families)
        # More callers than respondents leave a group larger than its roster.
        if (counts.by_group(counts.n) != silent.by_group(silent.n)[families]).any():
            raise changed_meanwhile(queries)
        return counts

    markets = None
    if settings.subject is not None:
        named = groups.keys[settings.subject].notna().to_numpy()
        market = np.where(named, np.arange(len(groups)) // subjects, -1)
        others = doubles(called["other_calls"]) if "other_calls" in called else np.zeros(len(sums))
        markets = Markets(market, callers(roster.cells), others)
    return Panel(
        groups,
        diary,
        note[example],
        labels,
        conflicting,
        with_the_rest(roster.cells),
        with_the_rest(roster.by_respondent) if roster.by_respondent else None,
        markets,
        None if roster.universe is None else roster.universe.repeat(subjects),
        int(call_rows(called) @ (sums[:, 0] > 0)),
        roster,
        calls,
        bits,
    )


def call_rows(called: pd.DataFrame) -> Floats:
    """The source's rows behind each row of the answer to `queries.called()`."""
    if "call_rows" in called:
        return doubles(called["call_rows"])
    return doubles(called["call_count"]) * doubles(called["row_count"])


def _diary(
    settings: DiarySettings, windows: Floats, notes: Bools, window: Ints, note: Ints, calls: Ints
) -> Diary:
    """`window`, `note` and `calls` describe the logs that occur."""
    periods, arrivals = np.array(list(settings.classes.values()), dtype=float), settings.timing
    detection = None
    if given := settings.detection_chances():
        detection = np.array([given])
    elif arrivals != "observed":
        detection = detection_chances(periods, windows, arrivals)
    pattern = note if detection is None else window * (len(notes) + 1) + note
    return Diary(periods, detection, notes, Logs(pattern, calls.astype(float), windows[window]))


def _notes(coding: Coding, bits: Ints) -> tuple[Bools, list[str | None], Bools]:
    """For each set of codes: the classes that it allows, its label, and whether its codes conflict.

    Codes agree where some class satisfies them all, as "weekly" does a partial code "often".
    """
    names = [*coding.levels, *coding.partials]
    noted = (bits[:, None] >> np.arange(len(names))) & 1
    votes = noted @ coding.covers[:-1, :-1]
    agreed = votes == noted.sum(axis=1, keepdims=True)
    conflicting = ~agreed.any(axis=1)
    labels = ["|".join(names[code] for code in np.flatnonzero(row)) or None for row in noted]
    return np.where(conflicting[:, None], votes > 0, agreed), labels, conflicting


def _check_codes_matched(queries: Queries, calls: Calls, bits: Ints) -> None:
    """A value that does not survive the trip to Python and back would pass for a blank."""
    if np.bitwise_or.reduce(bits) != sum(2**code for code in calls.spellings.frequencies):
        raise DataError(
            f"The database cannot match the values of {queries.settings.frequency!r} exactly. CAST "
            "that column to text in a source query."
        )


def _check_subjects_kept_apart(
    queries: Queries, calls: Calls, subject: Ints, called: pd.DataFrame
) -> None:
    counted = np.bincount(subject, call_rows(called), len(calls.subjects))
    if (counted != calls.by_subject).any():
        raise DataError(
            f"The database takes different values of {queries.settings.subject!r} for the same, as "
            "a collation that ignores accents does. Make their spellings agree, or give that "
            "column a binary collation in a source query. If the calls were loading, run again."
        )


def _check_waves_have_calls(queries: Queries, roster: Roster, with_calls: Ints) -> None:
    """A wave whose calls are not loaded yet would otherwise get a reach of zero."""
    if (name := queries.settings.wave) is None:
        return
    waves = roster.groups.keys[name]
    if len(silent := waves[~waves.isin(waves.iloc[np.unique(with_calls)])]):
        sizes = roster.cells.counts.by_group(roster.cells.counts.n)[silent.index]
        rows = pd.Series(sizes).groupby(np.array(python_values(silent), dtype=object)).sum()
        raise DataError(
            f"{queries.calls.label} has no call within the diaries whose {name!r} is "
            f"{source_values(rows.to_dict())}. Load that wave's calls, check its dates, or leave "
            "it off the roster."
        )


def _crossed(first: Groups, second: Groups) -> Groups:
    outer, inner = np.divmod(np.arange(len(first) * len(second)), len(second))
    keys = pd.DataFrame(first.columns(outer) | second.columns(inner), pd.RangeIndex(len(outer)))
    return Groups(keys, {**first.types, **second.types}, first.match_case)


def _subject(calls: Calls, called: pd.DataFrame) -> Ints:
    """For each row of `called`, its subject, or -1."""
    if "subject" not in called:
        return np.zeros(len(called), dtype=np.int64)
    spellings = pd.DataFrame({"subject": pd.Series([*calls.subject_of], dtype=object)})
    subject = np.array([*calls.subject_of.values(), -1])[find_rows(spellings, called)]
    subject[called["subject"].isna()] = len(calls.subjects) - 1
    if "subject_number" not in called:
        return subject
    number = called["subject_number"].to_numpy(float, na_value=np.nan)
    return np.where(np.isnan(number), subject, number).astype(np.int64)
