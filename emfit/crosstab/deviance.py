"""A model against the saturated one: deviance, its degrees of freedom and p-value, and AIC."""

from dataclasses import dataclass

import numpy as np

from ..arrays import Bools, Floats
from ..counts import Maximum, Solver
from ..results import Notes
from .models import Model, Saturated
from .sample import Sample
from .table import PatternTable, summed


@dataclass(frozen=True)
class ModelTest:
    """The model against the saturated one, each at its maximum. Arrays have shape (groups,)."""

    deviance: Floats
    df: Floats
    p_value: Floats
    aic: Floats


def model_test(model: Model, sample: Sample, observed: Maximum) -> tuple[ModelTest | None, Notes]:
    """`observed` is the fit to the records alone. Only `terms` and `impossible` have a test."""
    table = sample.table
    if table.options.terms is None and not table.options.impossible:
        return None, []
    if not sample.counts.is_simple:
        untested = "Deviance and AIC are left empty: they do not hold under weights or linkages."
        return ModelTest(*np.full((4, len(observed.p)), np.nan)), [(observed.converged, untested)]
    from scipy.special import chdtrc  # slow to import, and most crosstabs never need it

    restricted = table.options.terms is not None
    full = Saturated(table).fit(sample.observed, Solver()) if restricted else observed
    loglik = np.where(observed.converged, observed.loglik, np.nan)
    deviance = np.where(full.converged, np.maximum(2 * (full.loglik - loglik), 0), np.nan)
    cells = _at_levels_present(table, observed.p + full.p)
    parameters = model.parameters_on(cells)
    # Parameters that the data cannot see would be counted as degrees of freedom.
    uncounted = full.unidentified & observed.converged & restricted
    df = np.where(uncounted | np.isnan(deviance), np.nan, cells.sum(1) - 1 - parameters)
    p_value = np.where(df > 0, chdtrc(df, deviance), np.nan)
    aic = np.where(observed.unidentified, np.nan, 2 * (parameters - loglik))
    notes: Notes = [
        (uncounted, "The data do not determine the saturated model, so there is no p-value."),
        (
            observed.converged & ~full.converged,
            "The saturated fit failed, so there is no deviance.",
        ),
    ]
    return ModelTest(deviance, df, p_value, aic), notes


def _at_levels_present(table: PatternTable, p: Floats) -> Bools:
    """The possible cells, less those of a level that a group lacks: (groups, cells).

    Such a level adds nothing to the deviance, so it must add no degrees of freedom either.
    """
    cells = np.tile(table.possible, (len(p), 1)).reshape(-1, *table.shape)
    for variable in range(len(table.shape)):
        cells &= summed(p, table.shape, [variable]) != 0
    return cells.reshape(p.shape)
