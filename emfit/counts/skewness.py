"""Limits for estimates that rest on a few records, where curvature alone misleads.

The records that raise an estimate are summed up as `k` records of equal influence, with the same
variance and skewness, and so are those that lower it. Each `k` is moved to its Poisson limits, and
the two moves that push the estimate one way are added in squares. For the share `x / (x + y)` the
two counts are `x` and `y`, and the limits are close to the mid-p ones.

An empty cell has no curvature at all. So the caller fits a fraction of a record into each, and
these pseudo-records show how far real ones would move the estimate.
"""

from typing import NamedTuple

import numpy as np

from ..arrays import Floats, ratio
from . import tuning
from .quantity import REAL, Scale


class RecordKinds(NamedTuple):
    """How each kind of record moves some estimates."""

    moves: Floats  # (groups, kinds, Q), for one more record
    records: Floats  # (groups, kinds)
    pseudo: Floats  # (groups, kinds), pseudo-records that were fitted beside them
    lasting: Floats | float = 1.0  # (groups, kinds), from `lasting_share`


def pseudo_records(cells: Floats, in_all: float) -> Floats:
    """What each of so many thin `cells` gets: half a record, but no more than `in_all` together."""
    return np.minimum(0.5, in_all / np.maximum(cells, 1))


def lasting_share(pseudo: Floats, leverage: Floats) -> Floats:
    """How much of the influence at a tiny pseudo-count would be left at half a record.

    The first sliver of a record draws incomplete ones into its cell, but they soon run out.
    `leverage` is the elasticity of the cell's share in its pseudo-count, which is 1 until they do.
    """
    return ratio(pseudo, pseudo + np.clip(1 - leverage, 0, 1) * np.maximum(0.5 - pseudo, 0)) ** 2


def skewed_limits(
    kinds: RecordKinds,
    scale: Scale,
    value: Floats,
    variance: Floats,
    effect: Floats,
    multiple: Floats,
) -> tuple[Floats, Floats]:
    """(groups, Q) each, around the `value` that the records and pseudo-records give together.

    Where its `variance` is more than the records' own, as under a design, they count as fewer and
    heavier. A record in an empty cell would count as `effect` records.
    """
    # What is at an end of its range even with pseudo-records is put there by `impossible`.
    stretch = np.nan_to_num(scale.derivative(value), nan=np.nan, posinf=0)
    moves = kinds.moves * stretch[:, None]
    weight = ratio(variance * stretch**2, _total(kinds.records + kinds.pseudo, moves * moves))
    (fall_less, rise_more), (rise_less, fall_more) = (
        _one_side(kinds._replace(moves=side), scale, weight, effect, multiple)
        for side in (np.maximum(moves, 0), np.maximum(-moves, 0))
    )
    below, above = np.hypot(fall_less, fall_more), np.hypot(rise_less, rise_more)
    return scale.inverse(scale.link(value) - below), scale.inverse(scale.link(value) + above)


def _one_side(
    kinds: RecordKinds, scale: Scale, weight: Floats, effect: Floats, multiple: Floats
) -> tuple[Floats, Floats]:
    """How far the link moves when the records that push it one way are fewest, and most."""
    moves, records, pseudo, lasting = kinds
    squares = moves * moves
    second, third = _total(records, squares), _total(records, squares * moves)
    # k records of influence `step` have these two moments, and contribute `seen` between them.
    step = ratio(third, second)
    seen = ratio(second, step)
    step *= weight
    k = ratio(seen, step)
    loss = np.maximum(seen - step * _gamma_quantile(k + tuning.SHIFT, -multiple), 0)
    gain = step * _gamma_quantile(k + 1 - tuning.SHIFT, multiple) - seen
    borrowed = unseen = np.zeros(1)
    if pseudo.any():
        borrowed = _total(pseudo, moves)
        strongest = (moves * (lasting * (pseudo > 0))[:, :, None]).max(1) * effect
        unseen = np.maximum(strongest * _gamma_quantile(1.0, multiple) - borrowed, 0)
    if scale == REAL:
        return loss + borrowed, np.sqrt(gain**2 + unseen**2)
    fall = -_log_change(seen + borrowed, -loss - borrowed)
    rise = np.sqrt(_log_change(seen, gain) ** 2 + _log_change(borrowed, unseen) ** 2)
    return np.where(borrowed > tuning.UNSUPPORTED, np.inf, fall), rise


def _log_change(part: Floats, change: Floats) -> Floats:
    """Of the log of a sum, when a `part` of that sum changes.

    A part above 1 is spread over a product of sums, as in an odds ratio.
    """
    sums = np.maximum(part, 1)
    with np.errstate(divide="ignore"):
        return sums * np.log1p(np.maximum(change / sums, -1))


def _total(records: Floats, values: Floats) -> Floats:
    return np.einsum("gj,gjq->gq", records, values)


def _gamma_quantile(shape: Floats | float, z: Floats) -> Floats:
    """At the normal deviate `z`, by Wilson and Hilferty's cube."""
    spread = 1 / (9 * shape)
    root = np.maximum(1 - spread + z * np.sqrt(spread), 0)
    return shape * root * root * root
