"""The diary analysis: read a roster and its calls, check them, fit, and make the tables."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, Self

import pandas as pd
from sqlalchemy import Select

from emfit.counts import Solver
from emfit.diary import DiaryOptions, fit_tally
from emfit.loop import Progress

from ...counting.fetching import fetch_counts, fingerprint, rounded
from ...counting.ids import check_ids, id_query
from ...errors import DataError, listed, plural
from ...outputs.frames import refuse_long_table
from ..base import Extraction
from ..part import Part, Tables
from .arrivals import check_repeats
from .calls import Calls, declared_spellings, understand_calls
from .observed import Observed, call_rows, changed_meanwhile, observe, refuse_too_many_subjects
from .outputs import DIARY, Completed, blank_and_conflicting
from .query import Queries
from .roster import understand_roster
from .settings import DiarySettings

if TYPE_CHECKING:
    from ...sources.reader import Reader


class DiaryAnalysis(DiarySettings):
    def parts(self) -> Sequence[Part[Self, Completed]]:
        return [DIARY]

    def queries(self, reader: "Reader") -> Mapping[str, Select[Any]]:
        queries = Queries.open(self, reader)
        return {
            "respondents": queries.respondents(),
            "repeated respondents": id_query(reader, queries.keyed_roster, self.diary_key),
            "spellings": queries.spellings(),
            "called respondents (a run lists the spellings that it found)": queries.called(
                declared_spellings(queries)
            ),
        }

    def extract(self, reader: "Reader") -> Extraction:
        queries = Queries.open(self, reader)
        everyone = fetch_counts(reader, queries.respondents(), queries.roster.label)
        roster = understand_roster(queries, everyone)
        named = replace(queries.keyed_roster, label=f"the roster {queries.roster.label}")
        check_ids(reader, named, self.diary_key, role="respondent")
        spellings = fetch_counts(reader, queries.spellings(), queries.calls.label)
        calls = understand_calls(queries, spellings)
        refuse_too_many_subjects(roster, calls)
        called = fetch_counts(reader, queries.called(calls.spellings), queries.calls.label)
        _check_callers(queries, calls, spellings, called)
        observed = observe(queries, roster, calls, everyone, called)
        self._refuse_long_tables(len(observed.groups))
        repeats = check_repeats(self, observed)
        return Extraction(
            rows_read=calls.rows_read,
            rows_excluded=calls.rows_read - calls.rows_used,
            rows_used=calls.rows_used,
            input_hash=fingerprint(rounded(everyone), spellings, rounded(called)),
            notes=(*roster.groups.notes, *calls.notes, *repeats, *self._notes(observed, calls)),
            fit=partial(self._fit, observed),
        )

    def _fit(self, observed: Observed, progress: Progress | None) -> Tables:
        solver = Solver(self.method, self.tolerance, self.max_iterations, self.trace)
        options = DiaryOptions(
            solver, self.confidence, self.rate_days, observed.universe, self.covariance
        )
        fit = fit_tally(observed.diary, observed.counts, options, progress)
        return self.result_tables(Completed(observed, fit))

    def _refuse_long_tables(self, groups: int) -> None:
        self.refuse_long_simulation(groups)
        if self.covariance:
            rows = groups * (len(self.classes) + 1) ** 2
            refuse_long_table(rows, "The covariance", "Fit fewer groups, or switch it off.")

    def _notes(self, observed: Observed, calls: Calls) -> list[str]:
        notes, counts = [], observed.counts
        if same_day := calls.rows_used - counts.n @ observed.diary.logs.calls[counts.pattern]:
            notes.append(
                "A respondent's rows for one subject and day are one call, so "
                f"{calls.rows_used:,} rows make {plural(calls.rows_used - same_day, 'call')}."
            )
        blank, conflicting = (each.sum() for each in blank_and_conflicting(observed))
        if blank or conflicting:
            whom = "respondents" if self.subject is None else "respondent and subject pairs"
            notes.append(
                f"Of the {whom} with a call, {blank:,.0f} noted no frequency and "
                f"{conflicting:,.0f} noted several. Both are assumed unrelated to the true class."
            )
        if self.by and isinstance(self.universe, float):
            notes.append(
                f"Every group is projected to the same universe of {self.universe:,.0f}. If each "
                "has its own, name a roster column in `universe`."
            )
        return notes


def _check_callers(
    queries: Queries, calls: Calls, spellings: pd.DataFrame, called: pd.DataFrame
) -> None:
    """Every call must have met its respondent on the roster."""
    if not (strays := calls.rows_used - call_rows(called).sum()):
        return
    # Without a snapshot, as on Trino, a table being loaded looks the same.
    if strays < 0 or fingerprint(queries.reader.fetch(queries.spellings())) != fingerprint(
        spellings
    ):
        raise changed_meanwhile(queries)
    raise DataError(
        f"{queries.calls.label} has {plural(strays, 'call')} whose "
        f"{listed(queries.settings.diary_key)} is not on the roster {queries.roster.label}. Add "
        "those respondents, or leave their calls out in the source. Keys must match exactly: "
        "letter case, spaces and leading zeros count."
    )
