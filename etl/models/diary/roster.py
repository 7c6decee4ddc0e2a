"""The roster's counts: its groups, diary lengths and survey design."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from emfit.arrays import Floats, Ints
from emfit.counts.sums import Design

from ...counting.amounts import doubles
from ...counting.fetching import empty_source
from ...counting.groups import Groups, find_groups
from ...counting.survey import Survey
from ...errors import DataError, plural
from ...values.categories import combine
from .dates import check_starts
from .query import Queries
from .records import by_columns, roster_numbers


@dataclass(frozen=True)
class Roster:
    """Respondents in cells that share a group, a window, a stratum and a sampling unit."""

    groups: Groups
    windows: Floats  # (windows,), in days; NaN where only detection chances are given
    universe: Floats | None  # (groups,)
    cell: Ints  # (entries,), for each row of the query's answer
    group: Ints  # (cells,)
    window: Ints  # (cells,)
    sums: Floats  # (cells, 4), as `sums_of` gives them
    design: Design | None  # its entries are the cells; their weights are in `sums`


def understand_roster(queries: Queries, counts: pd.DataFrame) -> Roster:
    """Check and decode the answer to `queries.respondents()`."""
    settings, rows = queries.settings, doubles(counts["row_count"])
    if not rows.sum():
        raise empty_source(f"The roster {queries.roster.label}")
    check_starts(queries, counts)
    numbers = _numbers(queries, counts, rows)
    columns = {name: counts[label] for label, name in by_columns(settings).items()}
    types = {name: queries.roster.type_of(name) for name in columns}
    groups, group = find_groups(columns, types, rows, settings.match_case)
    windows, window = np.unique(numbers["window_days"], return_inverse=True)
    design = Survey(settings).design(counts, rows, rows)
    units = [] if design is None else [design.stratum, design.unit]
    cell, example = combine([group, window, *(at for at in units if at is not None)], len(rows))
    return Roster(
        groups,
        windows,
        None if settings.universe is None else _universe(queries, numbers["universe"], group),
        cell,
        group[example],
        window[example],
        totals(cell, sums_of(counts), len(example)),
        None if design is None else design.take(example),
    )


def sums_of(counts: pd.DataFrame) -> Floats:
    """(entries, 4): the respondents, their weights and squared weights, and those with weight."""
    labels = ("row_count", "weight_sum", "weight_squares", "with_weight")
    return np.column_stack([doubles(counts.get(label, counts["row_count"])) for label in labels])


def totals(index: Ints, sums: Floats, size: int) -> Floats:
    return np.column_stack([np.bincount(index, column, size) for column in sums.T])


def _numbers(queries: Queries, counts: pd.DataFrame, rows: Floats) -> dict[str, Floats]:
    """Each entry's window and universe, whether the job gives a number or a column."""
    numbers = {
        key: np.full(len(rows), given if isinstance(given, float | int) else np.nan, dtype=float)
        for key in ("window_days", "universe")
        for given in [getattr(queries.settings, key)]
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


def _universe(queries: Queries, sizes: Floats, group: Ints) -> Floats:
    universe = np.empty(group.max() + 1)
    universe[group] = sizes
    if (universe[group] != sizes).any():
        raise DataError(
            f"The universe column {queries.settings.universe!r} differs within a group. It is the "
            "size of the whole population behind a group: add the column that it depends on to "
            "`by`. A number of people for each respondent belongs in `weight`."
        )
    return universe
