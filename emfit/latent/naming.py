"""Which class is which. The likelihood is the same however they are numbered."""

from itertools import combinations, permutations

import numpy as np

from ..arrays import Bools, Floats, Ints, ratio
from . import tuning
from .model import Model

# Up to this many classes, trying every order costs less than importing SciPy's solver.
_FEW = 5


def named(model: Model, theta: Floats, n: Floats, like: Floats | None = None) -> Floats:
    """θ (groups, size) with its classes in order, for the counts `n` (groups, patterns).

    Named classes are those that the reports agree with most. Unnamed ones stand by falling share,
    or else match those of the fit `like` (size,), so that a number means the same in every group.
    """
    accuracies, heard = _by_circumstance(model, theta), _heard(model, n)
    if model.named:
        return _ordered(model, theta, _assigned((accuracies * heard) @ model.correct.T))
    if like is not None:
        wanted = _by_circumstance(model, like)
        return _ordered(model, theta, _assigned((np.sqrt(accuracies) * heard) @ np.sqrt(wanted).mT))
    if model.circumstances > 1:
        # The likelihood is the same however each circumstance numbers its classes.
        wanted = accuracies[np.arange(len(n)), heard.sum((2, 3)).argmax(1), None]
        theta = _ordered(model, theta, _assigned(np.sqrt(accuracies) * heard @ np.sqrt(wanted).mT))
    order = np.argsort(-model.class_shares(theta), axis=1, kind="stable")
    return _ordered(model, theta, order[:, None])


def unmatched(model: Model, theta: Floats, n: Floats) -> Bools:
    """(groups, classes): true levels that the reports give no more often in their own class."""
    heard = _heard(model, n)
    agreement = (_by_circumstance(model, theta) * heard) @ model.correct.T
    others = np.where(np.eye(model.classes, dtype=bool), 0, agreement).max(2)
    lost = (np.einsum("gctt->gct", agreement) < others + 1e-6) & heard.any(3)
    return lost.any(1) & model.named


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
    return np.any(gammainc(both, expected) * len(pairs[0]) < tuning.BY_CHANCE, axis=1)


def youden(model: Model, accuracies: Floats) -> Floats:
    """Youden's index of each report, for each of the `level_pairs`: (..., reports, pairs).

    `accuracies` are by class. Below zero, the report would be right more often with those two
    levels swapped.
    """
    gives = accuracies[..., level_columns(model)]  # (..., classes, reports, levels)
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


def _by_circumstance(model: Model, theta: Floats) -> Floats:
    """The accuracies, as (..., circumstances, classes, the levels of every report)."""
    return model.by_class(model.accuracies(theta)).swapaxes(-2, -3)


def _heard(model: Model, n: Floats) -> Floats:
    """The share of records with each report, (groups, circumstances, 1, every report's levels)."""
    return (model.heard(n) / (n.sum(1)[:, None, None] + 1e-300))[:, :, None, model.report]


def _ordered(model: Model, theta: Floats, order: Ints) -> Floats:
    """θ with the classes `order` (groups, circumstances, places) in their places."""
    rows = model.by_class(model.rows(theta))
    return np.take_along_axis(rows, order.mT[..., None], 1).reshape(theta.shape)


def _assigned(gains: Floats) -> Ints:
    """The class for each place, such that the `gains` (..., classes, places) are highest."""
    places = np.arange(gains.shape[-1])
    if len(places) <= _FEW:
        orders = np.array(list(permutations(places)))
        return orders[gains[..., orders, places].sum(-1).argmax(-1)]
    from scipy.optimize import linear_sum_assignment

    each = gains.reshape(-1, *gains.shape[-2:])
    found = [linear_sum_assignment(one.T, maximize=True)[1] for one in each]
    return np.reshape(found, gains.shape[:-1])
