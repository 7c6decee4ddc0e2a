"""A crosstab's result tables."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from emfit.arrays import Ints
from emfit.counts import largest_remainders
from emfit.crosstab import CrosstabFit

from ...outputs import frames
from ...outputs.result_table import ResultTable
from ...values.categories import combine
from .observed import Observed
from .settings import CELL_COLUMNS, MODEL_TEST_COLUMNS, CrosstabSettings


def result_tables(
    settings: CrosstabSettings, observed: Observed, fit: CrosstabFit
) -> dict[str, ResultTable]:
    groups = observed.groups
    cells = _keys(settings, observed, np.indices(fit.shape).reshape(len(fit.shape), -1))
    per_cell = zip(
        CELL_COLUMNS, (fit.bound_lower, fit.bound_upper, fit.complete_cases), strict=True
    )
    simulated = largest_remainders(fit.cells.estimate, settings.simulate)
    tables = {
        "fit": frames.fit_table(groups, fit.outcome, **_model_test(fit)),
        "estimates": frames.estimates_table(groups, cells, fit.cells, **dict(per_cell)),
        "stats": frames.stats_table(groups, fit.statistics),
        "counts": _counts_table(settings, observed),
        **frames.simulated_tables(groups, cells, simulated, settings.simulate_rows),
        **frames.requested_tables(groups, cells, fit.trace, fit.covariance),
    }
    if settings.margins:
        tables["margins"] = _margins_table(settings, observed, fit)
    if settings.tilt and fit.sensitivity is not None:
        odds = settings.tilt.odds
        keys = {name: column.repeat(len(odds)) for name, column in cells.items()}
        estimate = fit.sensitivity.transpose(0, 2, 1)
        values = {"odds": np.broadcast_to(odds, estimate.shape), "estimate": estimate}
        tables["sensitivity"] = frames.grid_table(groups, keys, values)
    return tables


def record_order(observed: Observed) -> Ints:
    """The entries by group, id and linkage, so that draws do not depend on the source's order."""
    tally = observed.tally
    ids = [pd.factorize(column, sort=True)[0] for _, column in observed.ids.items()]
    return np.lexsort([_linkage(observed), *reversed(ids), tally.group])


def draws_table(
    settings: CrosstabSettings, observed: Observed, order: Ints, cells: Ints
) -> ResultTable:
    """`cells` (copies, entries in `order`) is -1 where a record could not be completed."""
    entry, cell = np.tile(order, len(cells)), cells.reshape(-1)
    shape = [len(coding.levels) for coding in observed.codings]
    drawn = np.unravel_index(np.maximum(cell, 0), shape)
    levels = [
        np.where(cell >= 0, level, np.where(coding.code < size, coding.code, -1)[entry])
        for coding, level, size in zip(observed.codings, drawn, shape, strict=True)
    ]
    columns = {
        "draw": np.arange(1, len(cells) + 1).repeat(len(order)),
        **observed.linkages.columns(_linkage(observed)[entry]),
        **{str(name): column.array.take(entry) for name, column in observed.ids.items()},
        **_keys(settings, observed, levels),
    }
    types = {**observed.linkages.types, **observed.id_types}
    return observed.groups.table(observed.tally.group[entry], columns, types)


def _keys(
    settings: CrosstabSettings, observed: Observed, levels: Sequence[Ints] | Ints
) -> frames.Keys:
    """The variables as text, from each one's `levels`, where -1 is NULL."""
    return {
        name: pd.Categorical.from_codes(level, pd.Index(coding.levels))
        for name, coding, level in zip(settings.variables, observed.codings, levels, strict=True)
    }


def _linkage(observed: Observed) -> Ints:
    assert observed.tally.linkage is not None
    return observed.tally.linkage


def _model_test(fit: CrosstabFit) -> dict[str, Any]:
    if (test := fit.model_test) is None:
        return {}
    values = (test.deviance, test.df, test.p_value, test.aic)
    return dict(zip(MODEL_TEST_COLUMNS, values, strict=True))


def _counts_table(settings: CrosstabSettings, observed: Observed) -> ResultTable:
    tally, linkage = observed.tally, _linkage(observed)
    row, example = combine([tally.group, tally.pattern, linkage], len(tally.n))
    named = zip(settings.variables, observed.codings, strict=True)
    columns: dict[str, Any] = {name: coding.labels(coding.code[example]) for name, coding in named}
    columns |= observed.linkages.columns(linkage[example])
    columns["n"] = np.bincount(row, tally.n)
    if settings.weight and tally.design:
        columns["weighted_n"] = np.bincount(row, tally.design.weight)
    for name, (sums, records) in observed.measures.items():
        summed = np.bincount(row, records)
        columns[f"avg_{name}"] = np.bincount(row, sums) / np.where(summed > 0, summed, np.nan)
    return observed.groups.table(tally.group[example], columns, observed.linkages.types)


def _margins_table(settings: CrosstabSettings, observed: Observed, fit: CrosstabFit) -> ResultTable:
    blocks = []
    for text in settings.margins:
        margin = settings.margin(text)
        kept = sorted([*margin.variables, *margin.given])
        shape = [fit.shape[at] for at in kept]
        levels = np.full((len(fit.shape), math.prod(shape)), -1)
        levels[kept] = np.indices(shape).reshape(len(kept), -1)
        blocks.append(levels)
    names = pd.Categorical(settings.margins, settings.margins)
    keys: frames.Keys = {
        "margin": names.repeat([block.shape[1] for block in blocks]),
        **_keys(settings, observed, np.hstack(blocks)),
    }
    values = {
        column: np.hstack([getattr(margin, column) for margin in fit.margins])
        for column in frames.ESTIMATE_COLUMNS
    }
    return frames.grid_table(observed.groups, keys, values)
