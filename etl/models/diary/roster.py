"""The roster's counts: its groups, diary lengths and survey design."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from emfit.arrays import Floats, Ints
from emfit.counts.roster import with_sums
from emfit.counts.sums import Counts, Design
from emfit.grouping import totals

from ...counting.amounts import doubles
from ...counting.fetching import empty_source
from ...counting.groups import Groups, find_groups
from ...counting.replicates import read_sums
from ...counting.survey import Survey
from ...errors import DataError, JobError, listed, plural
from ...values.categories import combine
from ..joining import Spelt
from .dates import check_starts
from .query import Queries
from .records import by_columns, pattern_columns, roster_numbers


@dataclass(frozen=True)
class RosterCells:
    """Respondents who share a group, a window, a stratum and a sampling unit."""

    of_row: Ints  # for each row of the query's answer, its cell
    counts: Counts  # an entry for each cell, whose pattern is its window


@dataclass(frozen=True)
class Roster:
    groups: Groups
    windows: Floats  # (windows,), in days; NaN where only detection chances are given
    universe: Floats | None  # (groups,)
    cells: RosterCells
    spelt: Spelt  # the rows of the query's answer
    # With respondents as the sampling units, where they were asked for.
    by_respondent: RosterCells | None


def understand_roster(queries: Queries, counts: pd.DataFrame) -> Roster:
    """Check and decode the answer to `queries.respondents()`."""
    settings, rows = queries.settings, doubles(counts["row_count"])
    if not rows.sum():
        raise empty_source(f"The roster {queries.roster.label}")
    check_starts(queries, counts)
    numbers = _numbers(queries, counts, rows)
    columns = {name: counts[label] for label, name in by_columns(settings).items()}
    types = {name: queries.roster.type_of(name) for name in columns}
    groups, group = find_groups(columns, types, rows, settings.match_case, settings.group_books())
    windows, window = np.unique(numbers["window_days"], return_inverse=True)
    design = Survey(settings).design(counts, rows, rows)
    sums = sums_of(queries, counts)

    def cells(design: Design | None) -> RosterCells:
        units = [] if design is None else [design.stratum, design.unit]
        cell, example = combine([group, window, *(at for at in units if at is not None)], len(rows))
        whole = Counts(group, window, rows, len(groups), design=design).take(example)
        return RosterCells(cell, with_sums(whole, totals(cell, sums).T))

    return Roster(
        groups,
        windows,
        None if settings.universe is None else _universe(queries, numbers, groups, group),
        cells(design),
        Spelt.of(queries.roster, counts, pattern_columns(settings)),
        None if queries.units is None else cells(_respondents_as_units(counts, design)),
    )


def sums_of(queries: Queries, counts: pd.DataFrame) -> Floats:
    """The respondents, their weights and squared weights, those with weight, and any replicates."""
    labels = ("row_count", "weight_sum", "weight_squares", "with_weight")
    sums = np.column_stack([doubles(counts.get(label, counts["row_count"])) for label in labels])
    sums = np.hstack([sums, read_sums(counts, "w")])
    return sums * ~Survey(queries.settings).outside(counts)[:, None]


def _respondents_as_units(counts: pd.DataFrame, design: Design | None) -> Design:
    rows = doubles(counts["row_count"])
    design = design or Design(rows, np.zeros(len(rows), dtype=np.int64), np.zeros(1))
    number = doubles(counts["respondent_unit"]).astype(np.int64)
    unit, example = combine([design.stratum, number], len(rows))
    units = np.bincount(design.stratum[example]).astype(float)
    return replace(design, unit=unit, units_in_stratum=units)


def _numbers(queries: Queries, counts: pd.DataFrame, rows: Floats) -> dict[str, Floats]:
    """Each entry's window and universe, whether the job gives a number or a column."""
    given = {"window_days": queries.settings.window_days, "universe": queries.settings.universe}
    numbers = {
        key: np.full(len(rows), each if isinstance(each, float | int) else np.nan, dtype=float)
        for key, each in given.items()
    }
    for amount in roster_numbers(queries.settings):
        amount.check(counts, rows)
        numbers[amount.label] = doubles(counts[amount.label])
        if zeros := rows[numbers[amount.label] == 0].sum():
            raise DataError(
                f"The {amount.role} column {amount.name!r} is 0 in {plural(zeros, 'row')}. It must "
                "be above 0: correct it, or leave those respondents off the roster."
            )
    return numbers


def _universe(queries: Queries, numbers: dict[str, Floats], groups: Groups, group: Ints) -> Floats:
    settings, sizes = queries.settings, numbers["universe"]
    is_divided = (groups.keys[settings.by].nunique(dropna=False) > 1).any()
    if is_divided and not isinstance(settings.universe, str):
        raise JobError(
            f"`universe` is one number, but {listed(settings.by)} makes several groups, and each "
            "would be projected to all of it. Give the roster a column with each group's own "
            'population, and name it, as in universe = "population". If each group stands for '
            "the whole, as a month does, that column holds the same number throughout."
        )
    universe = np.empty(len(groups))
    universe[group] = sizes
    if (universe[group] != sizes).any():
        raise DataError(
            f"The universe column {settings.universe!r} differs within a group. It is the "
            "size of the whole population behind a group: add the column that it depends on to "
            "`by`. A number of people for each respondent belongs in `weight`."
        )
    return universe
