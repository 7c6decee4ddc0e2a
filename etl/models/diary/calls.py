"""What the spellings in the calls mean: subjects, classes, and calls to leave out."""

from collections import defaultdict
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from sqlalchemy import Text

from emfit.arrays import Bools, Floats, Ints
from emfit.diary import Diary
from emfit.diary.repeats import calls_beyond_regular

from ...counting.amounts import doubles
from ...counting.fetching import all_excluded, empty_source
from ...counting.groups import Groups, find_groups
from ...database.values import python_values
from ...errors import DataError, harmless, listed, plural
from ...values.advice import toml_line
from ...values.categories import fold, spell
from ...values.codes import Coding
from ...values.suspects import screen
from ..joining import Spelt
from .dates import inside_windows
from .query import NO_SUBJECT, Queries, Spellings
from .records import call_columns
from .settings import DiarySettings

# Each is written into the query.
MAX_MERGED_SPELLINGS = 30_000
# A mistyped repeat now and then makes spellings share callers, but not more than one in this many.
_ONE_IN = 100


@dataclass(frozen=True)
class Calls:
    subjects: Groups
    subject_of: dict[Any, int]  # by raw value
    coding: Coding  # of the frequency; its last level is `never`
    spellings: Spellings
    rows_read: int
    by_subject: Floats  # (subjects,), the calls that are used
    notes: tuple[str, ...]
    spelt: Spelt  # the entries of `coding`
    subject: Ints  # of each of them

    @property
    def rows_used(self) -> int:
        return int(self.by_subject.sum())


def understand_calls(queries: Queries, found: pd.DataFrame) -> Calls:
    """Check and decode the answer to `queries.spellings()`."""
    settings, label = queries.settings, queries.calls.label
    if found.empty:
        raise empty_source(label)
    rows_read = int(found["row_count"].sum())
    books = {key: settings.codebook(name) for key, name in call_columns(settings).items()}
    left_out = {key: book.excluded(found[key]) for key, book in books.items()}
    excluded = {key: _distinct(found[key], rows) for key, rows in left_out.items() if rows.any()}
    kept, every = ~np.any(list(left_out.values()), axis=0), doubles(found["row_count"])
    remarks = screen([settings.frequency_book()], [found["frequency"]], every, kept)
    found = found[kept]
    if found.empty:
        raise all_excluded(label)
    found, outside = inside_windows(queries, found)
    rows = doubles(found["row_count"])
    for key, name in queries.ids.items():
        if nameless := (rows - doubles(found[f"{key}_rows"])).sum():
            role = "wave" if name == settings.wave else "respondent"
            raise DataError(
                f"The {role} {name!r} is NULL in {plural(nameless, 'row')} of {label}. Give every "
                f"call its {role}, or leave those rows out in the source."
            )
    coding = _classes(queries, found["frequency"], rows)
    frequencies = {
        int(code): _distinct(found["frequency"], coding.code == code)
        for code in np.unique(coding.code)
        if code < len(coding.covers) - 1
    }
    subjects, subject = _subjects(queries, found, rows)
    raw = python_values(found["subject"]) if settings.subject else [None] * len(found)
    subject_of = dict(zip(raw, subject.tolist(), strict=True))
    notes = [*outside, *remarks, *subjects.notes, *coding.notes]
    nameless_subject = len(subjects) - 1 if subjects.keys.isna().any(axis=None) else None
    if nameless_subject is not None:
        count = plural(rows[subject == nameless_subject].sum(), "call")
        notes.append(
            f"{settings.subject!r} is unknown in {count}. They are fitted as a subject of their "
            "own, NULL, and add to no other's reach."
        )
    merged = _merged(queries, subject_of, nameless_subject)
    has_nameless, others = nameless_subject is not None, _other_names(queries, merged)
    spellings = Spellings(frequencies, merged, excluded, has_nameless, rows.sum(), others)
    used = np.bincount(subject, rows, len(subjects)).astype(float)
    spelt = Spelt.of(queries.calls, found, call_columns(settings))
    return Calls(
        subjects, subject_of, coding, spellings, rows_read, used, tuple(notes), spelt, subject
    )


def declared_spellings(queries: Queries) -> Spellings:
    """The spellings if the calls were written just as the job declares them."""
    settings, frequencies = queries.settings, {}

    def typed(name: str, codes: Any) -> list[Any]:
        if queries.calls.is_numeric(name):
            return [code for code in codes if isinstance(code, int | float)]
        is_text = isinstance(queries.calls.type_of(name), Text)
        return [spell(code) if is_text else code for code in codes]

    codes = settings.frequency_book().codes
    lists = [*(codes.level_codes() or {}).values(), *([code] for code in codes.partial)]
    for code, values in enumerate(lists):
        if spelt := typed(settings.frequency, values):
            frequencies[code] = spelt
    excluded = {
        key: values
        for key, name in call_columns(settings).items()
        if (values := typed(name, settings.codes_of(name).exclude))
    }
    return Spellings(frequencies, excluded=excluded)


def _classes(queries: Queries, column: pd.Series, rows: Floats) -> Coding:
    settings = queries.settings
    coding = settings.frequency_book().decode(column, rows)
    if (never := coding.code == len(settings.classes)).any():
        raise DataError(
            f"{settings.frequency!r} is {harmless(listed(_distinct(column, never)))} in "
            f"{plural(rows[never].sum(), 'call')}, but someone who is never called on has no "
            "calls. To count them as calls of unknown frequency, list that value in `unknown`."
        )
    return coding


def _subjects(queries: Queries, found: pd.DataFrame, rows: Floats) -> tuple[Groups, Ints]:
    """The subjects, NULL last, and each entry's."""
    settings, name = queries.settings, queries.settings.subject
    if name is None:
        return find_groups({}, {}, rows, settings.match_case)
    # The analysis's own `unknown` lists frequencies: a company may well be called "NA".
    book, column = replace(settings.codebook(name), unknown=()), found["subject"]
    if book.codes.level_codes() is None:
        types = {name: queries.calls.type_of(name)}
        return find_groups({name: column}, types, rows, settings.match_case, [book])
    coding = book.decode(column, rows)
    shown = np.arange(max(len(coding.levels), coding.code.max() + 1))
    keys = pd.DataFrame({name: coding.labels(shown)})
    return Groups(keys, {name: Text()}, settings.match_case, coding.notes), coding.code


def _merged(
    queries: Queries, subject_of: dict[Any, int], nameless: int | None
) -> dict[int, list[Any]]:
    spellings = np.bincount(list(subject_of.values()))
    merged: dict[int, list[Any]] = {}
    for raw, subject in subject_of.items():
        if raw is not None and (spellings[subject] > 1 or subject == nameless):
            merged.setdefault(NO_SUBJECT if subject == nameless else subject, []).append(raw)
    if (count := sum(map(len, merged.values()))) > MAX_MERGED_SPELLINGS:
        raise DataError(
            f"{queries.settings.subject!r} has {count:,} spellings to merge, past the limit "
            f"of {MAX_MERGED_SPELLINGS:,}. Tidy it in the source, with TRIM and LOWER for instance."
        )
    return merged


def _other_names(queries: Queries, merged: dict[int, list[Any]]) -> list[list[Any]]:
    """The raw values of each merged subject's second name, those of its third, and so on."""
    by_place: dict[int, list[Any]] = defaultdict(list)
    for subject, values in merged.items():
        places: dict[str, int] = {}
        for raw in values:
            place = places.setdefault(fold(raw, queries.settings.match_case), len(places))
            if place and subject != NO_SUBJECT:
                by_place[place].append(raw)
    return list(by_place.values())


def _distinct(column: pd.Series, chosen: Bools) -> list[Any]:
    return sorted(dict.fromkeys(python_values(column[chosen])), key=repr)


def check_merged(
    settings: DiarySettings,
    subjects: Groups,
    called: pd.DataFrame,
    subject: Ints,
    diary: Diary,
    log: Ints,
    conflicting: Bools,
) -> None:
    """Stop where the names that the job merges into one subject are not really one.

    Someone who sees two brands monthly sees the pair twice a month, and counting them as monthly
    makes the pair's reach too high. Each row of `called` has a `subject` and a `log`. `conflicting`
    is for each note.
    """
    if "several_names" not in called:
        return
    logs = diary.logs
    # Under one frequency, calls that it allows may well be spelt in two ways.
    explained = (logs.calls > 1) & (calls_beyond_regular(diary) == 0)
    explained &= ~np.append(conflicting, False)[logs.pattern % (len(conflicting) + 1)]
    shared = np.bincount(subject, doubles(called["several_names"]) * ~explained[log])
    callers = np.bincount(subject, doubles(called["row_count"]))
    confirmed = {fold(name, settings.match_case) for name in settings.one_subject}
    names = subjects.keys[str(settings.subject)]
    suspects = [
        int(at)
        for at in np.flatnonzero(shared > np.maximum(callers / _ONE_IN, 1))
        if fold(names.iloc[at], settings.match_case) not in confirmed
    ]
    if not suspects:
        return
    first, merged = suspects[0], names.iloc[suspects].tolist()
    one_subject = [*settings.one_subject, *merged]
    raise DataError(
        f"The names merged into {listed(merged[:1])} look like different subjects: "
        f"{shared[first]:,.0f} of its {callers[first]:,.0f} callers logged more than one. A "
        "frequency noted for one name is not that of them all, so the reach would be too high. "
        f"Keep them apart in {settings.codebook(str(settings.subject)).setting('levels')}.\n"
        "If each noted frequency is that of all the names together, add: "
        f"{toml_line('one_subject', one_subject)}",
        {"one_subject": one_subject},
    )
