"""Which class is which. The likelihood is the same however they are numbered."""

from itertools import permutations

import numpy as np

from ..arrays import Bools, Floats, Ints
from .model import Model

# Up to this many classes, trying every order costs less than importing SciPy's solver.
_FEW = 5


def named(model: Model, theta: Floats, n: Floats, like: Floats | None = None) -> Floats:
    """θ (groups, size) with its classes in order, for the counts `n` (groups, patterns).

    Named classes are those that the reports agree with most. Unnamed ones stand by falling share,
    or else match those of the fit `like` (size,), so that a number means the same in every group.
    """
    accuracies, heard = model.accuracies(theta), _heard(model, n)
    if model.named:
        order = _assigned((accuracies * heard) @ model.correct.T)
    elif like is None:
        order = np.argsort(-model.shares(theta), axis=1, kind="stable")
    else:
        order = _assigned((np.sqrt(accuracies) * heard) @ np.sqrt(model.accuracies(like)).T)
    return np.take_along_axis(model.rows(theta), order[:, :, None], 1).reshape(theta.shape)


def unmatched(model: Model, theta: Floats, n: Floats) -> Bools:
    """(groups, classes): true levels that the reports give no more often in their own class."""
    agreement = (model.accuracies(theta) * _heard(model, n)) @ model.correct.T
    others = np.where(np.eye(model.classes, dtype=bool), 0, agreement).max(1)
    return (np.einsum("gtt->gt", agreement) < others + 1e-6) & model.named


def _heard(model: Model, n: Floats) -> Floats:
    """The share of records that have each report, (groups, 1, the levels of every report)."""
    records = n @ model.known[:, : len(model.reports)]
    return (records / (n.sum(1, keepdims=True) + 1e-300))[:, None, model.report]


def _assigned(gains: Floats) -> Ints:
    """The class for each place, such that the `gains` (groups, classes, places) are highest."""
    places = np.arange(gains.shape[2])
    if len(places) <= _FEW:
        orders = np.array(list(permutations(places)))
        return orders[gains[:, orders, places].sum(2).argmax(1)]
    from scipy.optimize import linear_sum_assignment

    return np.array([linear_sum_assignment(each.T, maximize=True)[1] for each in gains])
