"""Whether any data could identify the model.

A maximum on the boundary can look unique in a model that is not, so the information is also tried
at an arbitrary θ, on a table with every pattern in it.
"""

from math import prod

import numpy as np

from ..crosstab.table import Variable
from .likelihood import Likelihood
from .model import Model
from .solution import Point

# A larger table has so many more cells than parameters that only the data can fall short.
_MAX_CELLS = 4_096
# One arbitrary θ may happen to have classes that are nearly alike.
_TRIES = 3


def full_cells(model: Model) -> int:
    """Of the table of all reports and variables."""
    return prod(codes.shape[1] for codes in model.codes)


def is_identified(model: Model) -> bool:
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
    draws = np.random.default_rng(0).exponential(size=(_TRIES, full.size))
    theta, likelihood = full.normalised(draws**2 + 0.02), Likelihood(full, np.arange(cells))
    q = likelihood.joint(theta)[1].sum(1)
    return not Point(likelihood, theta, q).flat.any((1, 2)).all()
