"""Which class is which. The likelihood is the same however they are numbered."""

from itertools import combinations, permutations

import numpy as np

from ..arrays import Bools, Floats, Ints
from ..counts.coarsening import ratio
from .model import Model

# Up to this many classes, trying every order costs less than importing SciPy's solver.
_FEW = 5
# Agreement counts if chance gives as much no more than once in a hundred.
BY_CHANCE = 0.01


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


def agreed(model: Model, level: str, n: Floats) -> Bools:
    """(groups,), where some two reports give `level` together more often than chance would."""
    from scipy.special import gammainc

    having = [at for at, each in enumerate(model.reports) if level in each.levels]
    said = np.column_stack(
        [model.said(at)[:, list(model.reports[at].levels).index(level)] for at in having]
    )
    known, pairs = model.known[:, having], np.triu_indices(len(having), 1)
    saying = n[:, None] * said.T
    one, both = saying @ known, (saying @ said)[:, *pairs]
    expected = ratio(one * one.mT, (n[:, None] * known.T) @ known)[:, *pairs]
    # Poisson's upper tail, allowing for the number of pairs.
    return np.any(gammainc(both, expected) * len(pairs[0]) < BY_CHANCE, axis=1)


def youden(model: Model, theta: Floats) -> Floats:
    """Youden's index of each report, for each of the `level_pairs`: (..., reports, pairs).

    Below zero, the report would be right more often with those two levels swapped.
    """
    gives = model.accuracies(theta)[..., level_columns(model)]  # (..., classes, reports, levels)
    gives, (one, other) = np.moveaxis(gives, -2, -3), level_pairs(model).T
    right = gives[..., one, one] + gives[..., other, other]
    return (right - gives[..., one, other] - gives[..., other, one]) / 2


def level_pairs(model: Model) -> Ints:
    """(pairs, 2), of the named classes."""
    pairs = combinations(range(model.classes * model.named), 2)
    return np.array(list(pairs), dtype=np.int64).reshape(-1, 2)


def level_columns(model: Model) -> Ints:
    """(reports, classes): the column of the accuracies in which a report gives each true level."""
    own = model.report == np.arange(len(model.reports))[:, None, None]
    return np.argmax(own & model.correct, axis=2)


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
