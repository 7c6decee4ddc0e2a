"""`NAME_probabilities`: a respondent's chance of each class, and the join to the roster.

`NAME_spellings` says what the calls' values mean, so that the join stays right after a later run.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import sqlalchemy as sa

from ...database.portable import ONE, ZERO, Expression
from ...outputs import frames
from ...outputs.declaration import Output, Role
from ...outputs.result_table import ResultTable
from ...values.categories import combine
from ..joining import (
    PROBABILITY,
    Joining,
    Key,
    completed_records,
    seen_column,
    seen_columns,
    undivided,
)
from ..part import Part, Tables
from .calls import Calls
from .fitting import PanelFit, class_keys
from .records import Records, call_columns, pattern_columns
from .settings import DiarySettings

_SUBJECT = Role.KEY.column("subject_number", "Numbers the subjects, for the join.")
_BIT = Role.KEY.column("frequency_bit", "A power of two for each frequency. 0 is unknown.")
_NOTED = Role.KEY.column(
    "noted_bits", "The sum of the different `frequency_bit` noted. NULL is no call."
)


def _outputs(settings: DiarySettings) -> Iterator[Output]:
    if not settings.probabilities:
        return
    columns = [
        *seen_columns(pattern_columns(settings).values()),
        _SUBJECT,
        _NOTED,
        Role.KEY.column(settings.frequency, "The class of planned frequency, or never."),
        Role.ESTIMATE.column(PROBABILITY, "The chance that such a respondent is in this class."),
    ]
    description = "One row for each pattern of calls that occurs, and each class that it allows."
    yield Output("probabilities", description, columns, reported=False)
    columns = [*seen_columns(call_columns(settings).values()), _SUBJECT, _BIT]
    description = "One row for each way in which a call that was used is spelt."
    yield Output("spellings", description, columns, grouped=False, reported=False)


def _tables(settings: DiarySettings, fitted: PanelFit) -> Tables:
    observed, roster = fitted.observed, fitted.observed.roster
    counts, subjects = observed.counts, len(observed.calls.subjects)
    window = np.unique(observed.diary.logs.days, return_inverse=True)[1]
    entries = np.flatnonzero(counts.n > 0)
    group, log = counts.group[entries], counts.pattern[entries]
    example = combine([group, window[log], observed.note[log]], len(log))[1]
    group, log = group[example], log[example]
    row, cell, chance = fitted.fit.fitted.cell_probabilities(entries[example])
    weighed = counts.table(counts.weight, len(window))[group, log] > 0
    chance[undivided(group[row], chance, weighed[row])] = np.nan

    # Each of those rows, for each way in which the roster spells its group and window.
    cells, of_row = roster.cells.counts, roster.cells.of_row
    entry = roster.spelt.distinct(np.arange(len(of_row)))
    ways = {"family": cells.group[of_row[entry]], "window": cells.pattern[of_row[entry]]}
    rows = {"family": group[row] // subjects, "window": window[log[row]]}
    pairs = pd.DataFrame({**rows, "at": np.arange(len(row))}).merge(
        pd.DataFrame({**ways, "entry": entry})
    )
    at = pairs["at"].to_numpy()
    columns = {
        **roster.spelt.columns(pairs["entry"].to_numpy()),
        _SUBJECT.name: group[row[at]] % subjects,
        _NOTED.name: pd.array([*observed.bits, None], "Int64")[observed.note[log[row[at]]]],
        settings.frequency: class_keys(settings)[settings.frequency][cell[at]],
        PROBABILITY: chance[at],
    }
    table = frames.table(fitted.fits.groups, group[row[at]], columns, roster.spelt.types)
    return {"probabilities": table, "spellings": _spellings(observed.calls)}


def _spellings(calls: Calls) -> ResultTable:
    entry = calls.spelt.distinct(np.arange(len(calls.subject)))
    code = calls.coding.code[entry].astype(np.int64)
    columns = {
        **calls.spelt.columns(entry),
        _SUBJECT.name: calls.subject[entry].astype(np.int64),
        _BIT.name: np.where(code < len(calls.coding.covers) - 1, 1 << code, 0),
    }
    return ResultTable(pd.DataFrame(columns), calls.spelt.types)


def _join(settings: DiarySettings, joining: Joining) -> sa.Select[Any]:
    reader, records = joining.reader, Records.open(settings, joining.reader)
    roster, noted = records.roster, _noted(records, joining)
    stored = joining.stored["probabilities"]
    numbers = stored.with_only_columns(stored.selected_columns[_SUBJECT.name])
    subjects = numbers.distinct().subquery("subjects")
    same_diary = [subjects.c[0] == noted.c[_SUBJECT.name]]
    for label, name in records.ids.items():
        key = reader.exact(records.keyed_roster, name)
        same_diary.append(key == noted.c[label])
        if f"short_{label}" in noted.c:
            short = reader.backend.index_key(key, records.keyed_calls.type_of(name))
            same_diary.append(noted.c[f"short_{label}"] == short)
    # An outer join keeps the roster outermost, and its rows where there are no results.
    diaries = roster.relation.outerjoin(subjects, ONE == ONE).outerjoin(noted, sa.and_(*same_diary))

    keys = joining.keys(roster, pattern_columns(settings).values())
    keys[_SUBJECT.name] = Key(subjects.c[0], sa.BigInteger())
    keys[_NOTED.name] = Key(noted.c[_NOTED.name], sa.BigInteger())
    names = [*settings.group_columns, settings.frequency, PROBABILITY]
    joined, found = joining.look_up(diaries, "probabilities", keys, names)
    query = completed_records(
        roster, settings.group_columns, [settings.frequency], found, settings.subsample_weight
    )
    return query.select_from(joined)


def _noted(records: Records, joining: Joining) -> sa.Subquery:
    """A row for each diary and subject with a call. An excluded call has no subject's number."""
    calls = records.call_rows()
    keys = {
        seen_column(name): Key(calls.c[label], records.calls.type_of(name))
        for label, name in call_columns(records.settings).items()
    }
    joined, (subject, bit) = joining.look_up(calls, "spellings", keys, [_SUBJECT.name, _BIT.name])
    ids: list[Expression] = [calls.c[label] for label in records.ids]
    query = sa.select(*ids, subject.label(_SUBJECT.name), bit.label(_BIT.name)).select_from(joined)
    if "outside_window" in calls.c:
        query = query.where(calls.c.outside_window == ZERO)
    coded = query.subquery("coded")
    bits = sa.cast(sa.func.sum(coded.c[_BIT.name].distinct()), sa.BigInteger)
    grouped = records.by_diary(coded, coded.c[_SUBJECT.name])
    return grouped.add_columns(bits.label(_NOTED.name)).subquery("noted")


PROBABILITIES = Part(outputs=_outputs, tables=_tables, join=_join)
