"""The result tables that every model with a completed table writes, and those that it can add."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from emfit.arrays import largest_remainders
from emfit.crosstab.quantities import MarginShares
from emfit.results import Trace

from ...outputs import frames, standard
from ...outputs.declaration import Column, Output
from ...outputs.result_table import ResultTable
from ..comparing.totals import Margins, totals_part
from ..fits import Estimated
from ..part import Part, Tables
from .completed import CompletedTable
from .counts import FURTHER_COUNTS, counts_output, counts_table
from .effect_contrasts import CONTRASTS
from .effects import EFFECTS
from .margins import MARGINS
from .outcome import OUTCOME, flag_blank_means
from .probabilities import PROBABILITIES
from .rates import RATES
from .settings import TableAnalysis
from .table1 import TABLE1


def fit_output(settings: TableAnalysis, *more: Column) -> Output:
    return standard.fit_output(
        "The number of records. Stacked linkages count once.",
        "The number of records with no gap in any column that the analysis uses.",
        *more,
        *settings.design_df_columns(),
    )


def fit_table(settings: TableAnalysis, completed: CompletedTable, **more: Any) -> ResultTable:
    """A record is complete only if it has every column of the model."""
    counts, columns = completed.observed.counts, completed.observed.columns
    has_all = np.all([columns.known(name) for name in columns.modelled], axis=0)
    ended = replace(completed.fit.outcome, n_complete=completed.records(counts.n * has_all))
    return settings.fit_table(completed.fits, flag_blank_means(settings, completed, ended), **more)


def common_outputs(settings: TableAnalysis) -> Iterator[Output]:
    """They follow the model's own."""
    cells = settings.cell_keys()
    yield counts_output(settings)
    yield from standard.simulated_outputs(cells, settings.simulate_rows)
    yield from standard.requested_outputs(cells, settings.trace, settings.covariance)


def common_tables(
    settings: TableAnalysis, completed: CompletedTable, trace: Trace | None = None
) -> Tables:
    fit, groups, cells = completed.fit, completed.groups, completed.keys(completed.cells())
    simulated = largest_remainders(fit.cells.estimate, settings.simulate)
    return {
        "counts": counts_table(settings, completed),
        **frames.simulated_tables(groups, cells, simulated, settings.simulate_rows),
        **frames.requested_tables(groups, cells, trace, fit.covariance),
    }


def compared_cells(settings: TableAnalysis, completed: CompletedTable) -> Iterator[Estimated]:
    cells = MarginShares(completed.shape, range(len(completed.shape)))
    yield Estimated("estimate", cells, completed.fit.cells, completed.keys(completed.cells()))


def _counted_margins(settings: TableAnalysis, completed: CompletedTable) -> Margins:
    for name, kept in settings.counted_margins.items():
        keys: frames.SomeKeys = {"margin": name, **completed.keys(completed.cells(kept))}
        yield keys, MarginShares(completed.shape, kept)


ADD_ONS: list[Part[TableAnalysis, CompletedTable]] = [
    MARGINS,
    OUTCOME,
    TABLE1,
    EFFECTS,
    RATES,
    totals_part(
        lambda settings: settings.cell_keys("The level of {name}, or NULL where it is summed out."),
        _counted_margins,
    ),
    CONTRASTS,
    PROBABILITIES,
    Part(
        outputs=lambda settings: [standard.LEVELS],
        tables=lambda settings, completed: {"levels": frames.levels_table(completed.levels)},
    ),
    FURTHER_COUNTS,
]
