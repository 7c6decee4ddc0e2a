"""The diary analysis: read a roster and its calls, check them, fit, and make the tables."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import pandas as pd
from sqlalchemy import Select

from ...counting.fetching import fetch_counts, fingerprint, rounded
from ...counting.ids import check_ids, id_query
from ...counting.survey import Survey
from ...errors import DataError, listed, plural
from ...outputs.frames import refuse_long_table
from ...sources.reader import Reader
from ..base import Extraction
from ..comparing.pairing import pairings
from .arrivals import check_repeats
from .calls import Calls, declared_spellings, understand_calls
from .fitting import fit_panel
from .observed import Panel, call_rows, changed_meanwhile, observe, refuse_too_many_subjects
from .outputs import CONTRASTS, DIARY, TOTALS
from .probabilities import PROBABILITIES
from .query import MANY_CALLS, Queries
from .roster import Roster, understand_roster
from .settings import DiarySettings

# A variance from B random groups of respondents is off by about 1 / √(2B) in its root.
_MOST_UNITS, _FEWEST_UNITS = 2_000, 100


class DiaryAnalysis(DiarySettings):
    main_part = DIARY
    add_ons = (TOTALS, CONTRASTS, PROBABILITIES)

    def queries(self, reader: Reader) -> Mapping[str, Select[Any]]:
        queries = Queries.open(self, reader)
        found = {
            "respondents": queries.respondents(),
            "repeated respondents": id_query(reader, queries.keyed_roster, self.diary_key),
            "spellings": queries.spellings(),
        }
        if self.date is not None and self.window_days is not None:
            found["windows"] = queries.windows()
        if self._compares_shared_respondents:
            queries = replace(queries, units=_MOST_UNITS)
            found["respondents in random groups"] = queries.respondents()
        called = queries.called(declared_spellings(queries))
        return {**found, "called respondents (a run lists the spellings that it found)": called}

    def extract(self, reader: Reader) -> Extraction:
        queries = Queries.open(self, reader)
        everyone = fetch_counts(reader, queries.respondents(), queries.roster.label)
        roster = understand_roster(queries, everyone)
        named = replace(queries.keyed_roster, label=f"the roster {queries.roster.label}")
        check_ids(reader, named, self.diary_key, role="respondent")
        spellings = fetch_counts(reader, queries.spellings(), queries.calls.label)
        calls = understand_calls(queries, spellings)
        if self._compares_shared_respondents:
            queries = replace(queries, units=_units(roster, calls))
            everyone = fetch_counts(reader, queries.respondents(), queries.roster.label)
            roster = understand_roster(queries, everyone)
        refuse_too_many_subjects(roster, calls)
        called = fetch_counts(reader, queries.called(calls.spellings), queries.calls.label)
        _check_callers(queries, calls, spellings, called)
        observed = observe(queries, roster, calls, everyone, called)
        survey = Survey(self)
        survey.check_signs(observed.counts)
        self._refuse_long_tables(len(observed.groups))
        pairings(self, observed.groups)
        repeats = check_repeats(self, observed)
        return Extraction(
            rows_read=calls.rows_read,
            rows_excluded=calls.rows_read - observed.rows_used,
            rows_used=observed.rows_used,
            input_hash=fingerprint(rounded(everyone), spellings, rounded(called)),
            notes=(
                *roster.groups.notes,
                *calls.notes,
                *repeats,
                *self._notes(observed),
                *survey.notes(everyone),
                *survey.check_replicates(reader, queries.roster),
            ),
            fit=lambda progress: self.result_tables(fit_panel(self, observed, progress)),
        )

    @property
    def _compares_shared_respondents(self) -> bool:
        """Sampling units and replicates already tell what groups share."""
        over = map(self.compared_column, self.compare)
        return not (self.psu or self.replicates) and any(name not in self.by for name in over)

    def _refuse_long_tables(self, groups: int) -> None:
        self.refuse_long_simulation(groups)
        if self.covariance:
            rows = groups * (len(self.classes) + 1) ** 2
            refuse_long_table(rows, "The covariance", "Fit fewer groups, or switch it off.")

    def _notes(self, observed: Panel) -> list[str]:
        notes, counts = [], observed.counts
        calls = float(counts.n @ observed.diary.logs.calls[counts.pattern])
        if calls < observed.rows_used:
            notes.append(
                "A respondent's rows for one subject and day are one call, so "
                f"{observed.rows_used:,} rows make {plural(calls, 'call')}."
            )
        blank, conflicting = observed.blank_and_conflicting().sum(axis=0)
        kinds = {"no frequency": blank, "several frequencies": conflicting}
        if noted := [f"{n:,.0f} noted {kind}" for kind, n in kinds.items() if n]:
            whom = "respondents" if self.subject is None else "pairs of a respondent and a subject"
            notes.append(
                f"Of the {whom} with a call, {' and '.join(noted)}. That is assumed to be "
                "unrelated to the true class."
            )
        return notes


def _units(roster: Roster, calls: Calls) -> int:
    """As many random groups as keep the counts small. There are never more counts than calls."""
    room = 20_000_000 if calls.rows_used <= MANY_CALLS else 400_000
    each = len(roster.cells.counts.n) * len(calls.subjects)
    return min(max(room // each, _FEWEST_UNITS), _MOST_UNITS)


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
