"""Profile-likelihood intervals for linear functions of p, and for their quotients.

The upper limit of a·p is its largest value among the p whose log-likelihood ℓ stays above a floor.
That set is convex, and a primal-dual barrier method climbs through it without ever leaving it. With
ℓ per record and g its gradient, concavity bounds the limit by max(a + λ (g − 1)) + λ (ℓ − floor) at
any p and any λ > 0. The search ends when that bound meets a·p, and the bound is what it reports.
"""

import numpy as np

from ..arrays import Floats, chunks, positive, ratio, rows
from .coarsening import Coarsening
from .linear import regularise, solve
from .newton import step_length

_ACCURACY = 1e-8
_STEPS = 300
# A quotient's limit is found to this share of its distance from the estimate.
_QUOTIENT_ACCURACY = 1e-3
# The barrier's share of the gap, and the share of the room above the floor that a step must leave.
# Smaller ones jam the search against the floor.
_FADE = 0.3
_KEPT = 0.2


def profile_intervals(
    coarsening: Coarsening, counts: Floats, p: Floats, functionals: Floats, critical: Floats | float
) -> tuple[Floats, Floats]:
    """Limits (groups, Q) for each row of `functionals` (Q, cells) times p.

    `p` is the maximum, and `critical` twice the drop allowed in the log-likelihood.
    """
    signed = np.concatenate([-functionals, functionals]).astype(float)
    drop = np.tile(np.broadcast_to(critical, (len(p), len(functionals))), 2) / 2
    lower, upper = np.split(_upper_limits(coarsening, counts, p, signed[None], drop), 2, axis=1)
    return 0.0 - lower, upper


def quotient_intervals(
    coarsening: Coarsening, counts: Floats, p: Floats, top: Floats, bottom: Floats, critical: Floats
) -> tuple[Floats, Floats]:
    """The same for (`top` · p) / (`bottom` · p), with a `bottom` that is never negative.

    Its upper limit is the R at which that of (top − R bottom) · p is zero. That falls with R and is
    convex, so secants find it.
    """
    top, bottom = np.concatenate([-top, top]), np.concatenate([bottom, bottom])
    drop, slope = np.tile(critical, 2) / 2, positive(p @ bottom.T)
    limit = value = p @ top.T / slope
    last = np.nanmax(top / positive(bottom), axis=1)
    excess = _upper_limits(coarsening, counts, p, top - value[..., None] * bottom, drop)
    for _ in range(_STEPS):
        step = np.minimum(excess / slope, last - limit)
        limit = limit + np.nan_to_num(step)
        going = np.abs(step) > _QUOTIENT_ACCURACY * (limit - value) + _ACCURACY
        if not going.any():
            break
        functionals, before = top - limit[..., None] * bottom, excess
        excess = _upper_limits(coarsening, counts, p, functionals, np.where(going, drop, np.nan))
        slope = positive((before - excess) / np.where(going, step, np.nan))
    lower, upper = np.split(np.where(np.isnan(drop), np.nan, limit), 2, axis=1)
    return 0.0 - lower, upper


def _upper_limits(
    coarsening: Coarsening, counts: Floats, p: Floats, functionals: Floats, drop: Floats
) -> Floats:
    """(groups, Q), of `functionals` (groups or 1, Q, cells) times p."""
    top, span = functionals.max(2), np.ptp(functionals, axis=2)
    scaled = ratio(functionals - top[..., None], span[..., None])
    scaled = np.broadcast_to(scaled, (*drop.shape, p.shape[1]))
    value = np.einsum("gc,gqc->gq", p, scaled)
    limit = np.where(np.isnan(drop + value), np.nan, np.where(drop > 0, 0.0, value))
    group, which = np.nonzero((value < 0) & (drop > 0) & np.isfinite(drop))
    total = counts.sum(1)
    for run in chunks(len(group), coarsening.width + coarsening.cells**2):
        g, w = group[run], which[run]
        arrays = (counts[g] / total[g, None], p[g], scaled[g, w], (drop[g, w] / total[g])[:, None])
        found = _largest(coarsening.take(g), *map(np.asfortranarray, arrays))
        limit[g, w] = np.maximum(found, value[g, w])
    return top + span * limit


def _largest(
    coarsening: Coarsening, shares: Floats, best: Floats, a: Floats, drop: Floats
) -> Floats:
    """The largest a·p, for `a` in [−1, 0], where ℓ is at most `drop` below ℓ(best)."""
    # This blend costs at most half the drop.
    blend = -np.expm1(-np.minimum(drop, 1) / 2)
    p = (1 - blend) * best + blend / best.shape[1]
    room = drop + _gain(shares, coarsening.apply(best), coarsening.apply(p - best))
    mu = 0.3 * np.sqrt(blend)
    z, weight = mu / p, mu / room
    limit, active = np.zeros(len(p)), np.arange(len(p))
    for _ in range(_STEPS):
        q = coarsening.apply(p)
        y = ratio(shares, q)
        slope = coarsening.apply_transpose(y) - 1
        bound = (a + weight * slope).max(1) + (weight * room)[:, 0]
        limit[active] = np.minimum(limit[active], bound)
        gap = limit[active] - (a * p).sum(1)
        going = np.flatnonzero(gap > _ACCURACY)
        # Tied to the proven gap, the barrier cannot fade while p is still far from the limit.
        mu = _FADE * gap[:, None] / (p.shape[1] + 1)
        if not going.size:
            break
        active, shares, a, p, z, weight, room, mu, q, y, slope = (
            rows(each, going) for each in (active, shares, a, p, z, weight, room, mu, q, y, slope)
        )
        coarsening = coarsening.take(going)
        matrix = regularise(coarsening.gram(weight * ratio(y, q)), p > 0, z / p)
        change, next_weight = _newton_step(matrix, a + mu / p, slope, weight, room, mu)
        length, room = _stay_inside(
            shares, q, coarsening.apply(change), room, step_length(p, change)
        )
        z = np.maximum(z + length * (mu / p - z - z * change / p), 0.01 * z)
        weight = np.maximum(weight + length * (next_weight - weight), 0.1 * weight)
        p = p + length * change
        z, weight = np.maximum(z, 0.1 * mu / p), np.maximum(weight, 0.1 * mu / room)
    return limit


def _newton_step(
    matrix: Floats, gradient: Floats, slope: Floats, weight: Floats, room: Floats, mu: Floats
) -> tuple[Floats, Floats]:
    """The step on Σ p = 1, and the new λ, which makes λ · room = μ to first order."""
    pull = gradient + weight * slope
    sides = [(pull - pull.max(1, keepdims=True)).T, slope.T, np.ones_like(slope.T)]
    solved = solve(matrix, np.stack(sides).T)
    level = solved[:, :, 2] / solved[:, :, 2].sum(1, keepdims=True)
    base, turn = (solved[:, :, i] - solved[:, :, i].sum(1, keepdims=True) * level for i in (0, 1))
    along_base, along_turn = ((slope * each).sum(1, keepdims=True) for each in (base, turn))
    shift = (mu / weight - room - along_base) / (room / weight + np.abs(along_turn))
    return base + shift * turn, weight + shift


def _stay_inside(
    shares: Floats, q: Floats, change: Floats, room: Floats, length: Floats
) -> tuple[Floats, Floats]:
    """Shorten a step that changes q by `change` until some of the room above the floor is left."""
    left = room + _gain(shares, q, length * change)
    short = np.flatnonzero(left < _KEPT * room)
    while short.size:
        length[short] *= 0.6
        left[short] = room[short] + _gain(shares[short], q[short], length[short] * change[short])
        short = short[(left[short] < _KEPT * room[short])[:, 0]]
    return length, left


def _gain(shares: Floats, q: Floats, change: Floats) -> Floats:
    """ℓ at q + change less ℓ at q, (groups, 1), without the rounding error of a difference."""
    return (shares * np.log1p(ratio(change * (shares > 0), q))).sum(1, keepdims=True)
