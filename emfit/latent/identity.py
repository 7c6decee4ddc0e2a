"""When a fit cannot be relied on: no data could identify the model, or pooling would bias it."""

from math import prod

import numpy as np

from ..arrays import Bools, ratio
from ..counts.sums import Counts
from ..crosstab.table import Variable
from . import tuning
from .likelihood import Likelihood
from .model import Model
from .solution import Point

# A larger table has so many more cells than parameters that only the data can fall short.
_MAX_CELLS = 4_096


def full_cells(model: Model) -> int:
    """Of the table of all reports and variables."""
    return prod(codes.shape[1] for codes in model.codes)


def is_identified(model: Model) -> bool:
    """Whether any data could identify the model.

    A maximum on the boundary can look unique in a model that is not, so the information is tried
    at an arbitrary θ, on a table with every pattern in it.
    """
    if model.free >= (cells := full_cells(model)):
        return False
    if cells > _MAX_CELLS:
        return True
    reports, variables = (
        [Variable(each.name, each.levels) for each in side]
        for side in (model.reports, model.variables)
    )
    patterns = np.indices([codes.shape[1] for codes in model.codes]).reshape(-1, cells).T
    full = Model(reports, variables, patterns, model.options)
    draws = np.random.default_rng(0).exponential(size=(tuning.TRIES, full.size))
    theta, likelihood = full.normalised(draws**2 + 0.02), Likelihood(full, np.arange(cells))
    q = likelihood.joint(theta)[1].sum(1)
    return not Point(likelihood, theta, q).flat.any((1, 2)).all()


def stand_apart(model: Model, groups: Counts, unfitted: Bools, pooled: Counts) -> Bools:
    """(sets,), where `unfitted` groups lack a report, and differ from the rest in the others.

    That report's gaps then depend on the truth, so they are not at random in the `pooled` counts.
    """
    reports, patterns = len(model.reports), len(model.patterns)
    known = model.known[:, :reports]
    heard = np.column_stack([groups.by_group(groups.fitted * x[groups.pattern]) for x in known.T])
    large = unfitted & (groups.by_group(groups.fitted) >= tuning.LEAST_RECORDS * groups.linkages)
    lacks = large[groups.group, None] & (heard == 0)[groups.group]
    lacks = np.any(lacks & (pooled.table(pooled.fitted, patterns) @ known > 0)[pooled.group], 1)
    n = np.stack([pooled.table(pooled.fitted * side, patterns) for side in (lacks, ~lacks)])
    said = n @ np.hstack([model.said(at) for at in range(reports)]) / pooled.linkages
    records = (n @ known)[..., model.report] / pooled.linkages
    share, (one, other) = ratio(said.sum(0), records.sum(0)), ratio(said, records)
    precision = ratio(records.prod(0), records.sum(0) * share * (1 - share))
    return np.any((one - other) ** 2 * precision > tuning.CLEAR_DIFFERENCE**2, axis=1)
