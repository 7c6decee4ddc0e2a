"""Profile-likelihood intervals for linear functions of p.

The upper limit of a·p is its largest value among the p whose log-likelihood is within a given drop
of the maximum. That p maximises ℓ(p) + t a·p for some t > 0. Each interior-point step chooses the t
that would put ℓ on its floor were ℓ quadratic. With ℓ per record and g its gradient, concavity
bounds the limit from above by (max(g + t a) − 1 + ℓ(p) − floor) / t at any p and t, so a search
that ends early errs on the wide side.
"""

import numpy as np

from ..arrays import Floats
from .coarsening import Coarsening, log_likelihood, normalised, ratio
from .linear import chunks, regularise, rows, solve
from .newton import step_length

_ACCURACY = 1e-8
_STEPS = 300


def profile_intervals(
    coarsening: Coarsening, counts: Floats, p: Floats, functionals: Floats, critical: Floats | float
) -> tuple[Floats, Floats]:
    """Limits (groups, Q) for each row of `functionals` (Q, cells) times p.

    `p` is the maximum, and `critical` twice the drop allowed in the log-likelihood.
    """
    signed = np.concatenate([-functionals, functionals]).astype(float)
    top, span = signed.max(1), np.ptp(signed, axis=1)
    scaled = ratio(signed - top[:, None], span[:, None])
    drop = np.tile(np.broadcast_to(critical, (len(p), len(functionals))), 2) / 2
    value = p @ scaled.T
    limit = np.where(np.isnan(drop + value), np.nan, np.where(drop > 0, 0.0, value))
    group, which = np.nonzero((value < 0) & (drop > 0) & np.isfinite(drop))
    total = counts.sum(1)
    for run in chunks(len(group), coarsening.width + coarsening.cells**2):
        g, w = group[run], which[run]
        arrays = (counts[g] / total[g, None], p[g], scaled[w], (drop[g, w] / total[g])[:, None])
        found = _largest(coarsening, *map(np.asfortranarray, arrays))
        limit[g, w] = np.maximum(found, value[g, w])
    lower, upper = np.split(top + span * limit, 2, axis=1)
    return 0.0 - lower, upper


def _largest(
    coarsening: Coarsening, shares: Floats, best: Floats, a: Floats, drop: Floats
) -> Floats:
    """The largest a·p, for `a` in [−1, 0], where ℓ is at most `drop` below ℓ(best)."""
    floor = log_likelihood(shares, coarsening.chances(best))[:, None] - drop
    blend = np.minimum(drop, 0.5)
    p = (1 - blend) * best + blend / best.shape[1]
    mu = 0.3 * blend / best.shape[1]
    z = np.maximum(mu / p, 1 - coarsening.spread(ratio(shares, coarsening.chances(p))))
    t, reach = np.sqrt(drop), np.full_like(drop, 10.0)
    limit, active = np.zeros(len(p)), np.arange(len(p))
    for _ in range(_STEPS):
        q = coarsening.chances(p)
        y = ratio(shares, q)
        g = coarsening.spread(y)
        room = log_likelihood(shares, q)[:, None] - floor
        bound = np.minimum(((g + t * a).max(1, keepdims=True) - 1 + room) / t, 0)[:, 0]
        limit[active] = np.minimum(limit[active], bound)
        # Between the maximum and a p below the floor lies a point that is on it.
        inside = drop / (drop - np.minimum(room, 0))
        attained = (a * (best + inside * (p - best))).sum(1)
        going = np.flatnonzero(limit[active] - attained > _ACCURACY)
        if not going.size:
            break
        active, shares, best, a, drop, floor, p, z, mu, t, reach, q, y, g, room = (
            rows(each, going)
            for each in (active, shares, best, a, drop, floor, p, z, mu, t, reach, q, y, g, room)
        )
        curvature = ratio(y, q)
        base, tilt = _directions(coarsening, curvature, z / p, g + mu / p - 1 + t * a, a)
        shift = _shift_to_floor(coarsening, y, curvature, room, base, tilt)
        # t may rise by a factor that shrinks each time it has overshot, so the search cannot cycle.
        reach = np.where((shift < -0.2 * t) & (room < -0.1 * drop), 1 + 0.6 * (reach - 1), reach)
        shift = np.clip(shift, -0.5 * t, np.maximum(reach - 1, 0.5) * t)
        change = base + shift * tilt
        # The quadratic model fails once an observed pattern loses much of its probability.
        seen_change = coarsening.chances(change) * (shares > 0)
        length = np.minimum(step_length(p, change), step_length(q / 2, seen_change))
        dual = mu / p - z - z * change / p
        p, t = normalised(p + length * change), t + length * shift
        z = np.maximum(z + step_length(z, dual) * dual, 0.01 * mu / p)
        shrink = np.clip((1 - length) ** 2, 0.05, 0.5)
        mu = np.maximum(shrink * (p * z).mean(1, keepdims=True), 1e-3 * _ACCURACY * t)
    return limit


def _directions(
    coarsening: Coarsening, curvature: Floats, barrier: Floats, gradient: Floats, a: Floats
) -> tuple[Floats, Floats]:
    """The Newton step on Σ p = 1, and how it changes with t."""
    matrix = regularise(coarsening.gram(curvature), np.ones_like(a, dtype=bool), barrier)
    solved = solve(matrix, np.stack([gradient.T, a.T, np.ones_like(a.T)]).T)
    base, tilt, level = solved[:, :, 0], solved[:, :, 1], solved[:, :, 2]
    level = level / level.sum(1, keepdims=True)
    return base - base.sum(1, keepdims=True) * level, tilt - tilt.sum(1, keepdims=True) * level


def _shift_to_floor(
    coarsening: Coarsening, y: Floats, curvature: Floats, room: Floats, base: Floats, tilt: Floats
) -> Floats:
    """The larger s at which the quadratic model of ℓ(p + base + s tilt) meets the floor."""
    u, v = coarsening.chances(base), coarsening.chances(tilt)
    bend = (curvature * v * v).sum(1, keepdims=True) + 1e-30
    slope = ((y - curvature * u) * v).sum(1, keepdims=True)
    height = room + ((y - curvature * u / 2) * u).sum(1, keepdims=True)
    root = np.sqrt(np.maximum(slope**2 + 2 * bend * height, 0))
    falling = (slope < 0) & (root > 0)
    return np.where(falling, 2 * height / (root + np.abs(slope) + 1e-30), (slope + root) / bend)
