"""From the roster's counts and the called respondents' to counts with everyone in it."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from emfit.arrays import Bools, Floats, Ints
from emfit.counts.sums import Counts
from emfit.diary import Diary, detection_chances
from emfit.diary.fit import check_size
from emfit.diary.model import Logs

from ...counting.amounts import doubles
from ...counting.groups import Groups
from ...database.values import python_values
from ...errors import DataError, RetryError, source_values
from ...values.categories import combine
from ...values.codes import Coding
from .calls import Calls
from .dates import check_spans
from .matching import find_rows
from .query import Queries
from .roster import Roster, sums_of, totals
from .settings import DiarySettings

MAX_ENTRIES = 20_000_000


@dataclass(frozen=True)
class Observed:
    groups: Groups  # each group of the roster with each subject
    diary: Diary
    note: Ints  # (logs,), the note of each of `diary.logs`; one past the last for no call
    labels: list[str | None]  # (notes,), the frequencies noted; None for a blank
    conflicting: Bools  # (notes,)
    counts: Counts
    universe: Floats | None  # (groups,)


def refuse_too_many_subjects(roster: Roster, calls: Calls) -> None:
    if len(roster.sums) * len(calls.subjects) > MAX_ENTRIES:
        raise DataError(
            f"{len(calls.subjects):,} subjects in {len(roster.sums):,} combinations of group, "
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
) -> Observed:
    """`everyone` and `called` are the answers to `queries.respondents()` and `queries.called()`."""
    settings, subjects = queries.settings, len(calls.subjects)
    bits, note = np.unique(called["noted"].to_numpy(np.int64), return_inverse=True)
    notes, labels, conflicting = _notes(calls.coding, bits)
    _check_codes_matched(queries, calls, bits)
    entry, subject = find_rows(everyone[queries.roster_keys], called), _subject(calls, called)
    if (entry < 0).any() or (subject < 0).any():
        raise changed_meanwhile(queries)
    _check_subjects_kept_apart(queries, calls, subject, called)
    check_spans(queries, called, roster.windows[roster.window[roster.cell[entry]]])
    _check_waves_have_calls(queries, roster, roster.group[roster.cell[entry]])
    pair, sums = roster.cell[entry] * subjects + subject, sums_of(called)
    uncalled = _uncalled(roster.sums.repeat(subjects, axis=0), pair, sums)
    if (uncalled[:, 0] < 0).any():
        raise changed_meanwhile(queries)
    silent = np.flatnonzero(uncalled[:, 0])
    cell, subject = np.divmod(np.concatenate([pair, silent]), subjects)
    note = np.concatenate([note, np.full(len(silent), len(notes))])
    logged = np.concatenate([called["call_count"].to_numpy(np.int64), np.zeros_like(silent)])
    log, example = combine([roster.window[cell], note, logged], len(cell))
    window, note = roster.window[cell[example]], note[example]
    diary = _diary(settings, roster.windows, notes, window, note, logged[example])
    groups = _crossed(roster.groups, calls.subjects)
    check_size(diary, len(groups), roster.design is not None)

    n, weight, squares, with_weight = np.concatenate([sums, uncalled[silent]]).T
    design = roster.design and replace(
        roster.design.take(cell), weight=weight, weight_squares=squares, with_weight=with_weight
    )
    counts = Counts(roster.group[cell] * subjects + subject, log, n, len(groups), design=design)
    universe = None if roster.universe is None else roster.universe.repeat(subjects)
    return Observed(groups, diary, note, labels, conflicting, counts, universe)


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
        sizes = np.bincount(roster.group, roster.sums[:, 0])[silent.index]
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


def _uncalled(whole: Floats, pair: Ints, called: Floats) -> Floats:
    """The sums of those with no call, by subtraction, so that SQL never lists them."""
    left = whole - totals(pair, called, len(whole))
    # What is left of a weight after taking away all of it is rounding error.
    left[:, 1:] *= left[:, 1:] > 1e-13 * whole[:, 1:]
    return left
