"""The route of `auto`: a primal-dual interior-point method.

With w the patterns' shares, the maximum of Σ w log q − Σ p over p ≥ 0 sums to one by itself, and

    y q = w,    Kᵀy + z = 1,    p z = 0,    z ≥ 0.

Newton's method is applied to these with p z = μ, and μ is driven to zero. A cell that some record
is known to be in cannot reach zero and needs no z, so most groups take plain Newton steps. No cell
can stick at zero on the way. Where many points share the maximum, the path ends inside that set,
so a cell ends at zero only if it is zero at every maximum.
"""

from typing import NamedTuple

import numpy as np

from ..arrays import Bools, Floats, Ints, normalised, ratio, rows
from ..loop import Step
from .coarsening import Coarsening
from .linear import conjugate_gradients, regularise, solve

# Past this many cells the Newton system is solved without being written out.
DENSE_CELLS = 256
_WARM_UP = 12  # EM steps, which cost little and bring each cell to its order of magnitude
_TO_BOUNDARY = 0.995  # the most of the way to zero that one step may go
_ZERO = 1e-8  # a falling cell below this has reached zero
_NO_BARRIER = 1e-15  # a μ below this no longer moves the maximum
_NOISE = 2e-15  # a gradient below this is rounding error, which a flat direction would magnify


class _Problem(NamedTuple):
    coarsening: Coarsening
    w: Floats  # (groups, patterns)
    free: Bools  # (groups, cells), those that some record could be in
    barred: Bools  # the free cells that could reach zero, and so carry the barrier


class _Point(NamedTuple):
    p: Floats  # (groups, cells)
    q: Floats  # K p
    w_over_q: Floats
    y: Floats  # the dual of q, which equals w / q at the maximum
    z: Floats  # the dual of p
    mu: Floats  # (groups, 1)


def _newton_change(problem: _Problem, at: _Point, score: Floats) -> Floats:
    """Δp from (Kᵀ diag(y / q) K + diag(z / p)) Δp = score + μ / p, where score = Kᵀ(w / q) − 1."""
    gradient, diagonal = score, np.zeros_like(at.mu)
    if problem.barred.any():
        gradient, diagonal = score + ratio(at.mu * problem.barred, at.p), ratio(at.z, at.p)
    return _solve(problem, ratio(at.y, at.q), diagonal, gradient * problem.free, at.mu)


def _moved(problem: _Problem, at: _Point, change: Floats, length: Floats) -> _Point:
    """The point `length` of the way along Δp, with the duals' Newton steps.

    Δy = (w − y q − y Δq) / q, and Δz = (μ − z p − z Δp) / p.
    """
    p = at.p + length * change
    q = problem.coarsening.apply(p)
    w_over_q = ratio(problem.w, q)
    y = at.y * (2 - length - ratio(q, at.q)) + length * at.w_over_q
    z, mu = at.z, at.mu
    if problem.barred.any():
        z_change = ratio(mu * problem.barred - z * change, at.p) - z
        z, mu = _faded(problem, p, z + step_length(z, z_change) * z_change, mu, length)
    return _Point(p, q, w_over_q, _within_tenfold(y, w_over_q), z, mu)


class InteriorPoint:
    """Steps for `loop.iterate`, from `start`. The iterate and its duals stay here between steps.

    `reached` holds each converged group's maximum: one step further, and with exact zeros.
    """

    def __init__(
        self, coarsening: Coarsening, shares: Floats, possible: Bools, tolerance: float
    ) -> None:
        free = (coarsening.apply_transpose(shares) > 0) & possible
        barred = free & ~anchored(coarsening, shares, possible)
        self._problem, self._tolerance = _Problem(coarsening, shares, free, barred), tolerance
        self._at = _start(self._problem)
        self.start, self.reached = self._at.p, np.zeros_like(self._at.p)

    def __call__(self, _: Floats, groups: Ints) -> Step:
        problem, at = self._problem, self._at
        score = problem.coarsening.apply_transpose(at.w_over_q) - 1
        change = _newton_change(problem, at, score)
        vanished = _vanished(problem, at.p, score)
        converged = _is_close(at, change, vanished, self._tolerance)
        length = step_length(at.p, change)
        following = at.p + length * change
        done, going = np.flatnonzero(converged), np.flatnonzero(~converged)
        if done.size:
            self.reached[groups[done]] = normalised(rows(following * ~vanished, done))
            kept = (rows(each, going) for each in problem[1:])
            self._problem = problem = _Problem(problem.coarsening.take(going), *kept)
            at = _Point(*(rows(each, going) for each in at))
        if going.size:
            self._at = _moved(problem, at, rows(change, going), rows(length, going))
        return Step(np.zeros(len(groups)), converged, following)


def anchored(coarsening: Coarsening, counts: Floats, possible: Bools) -> Bools:
    """The cells that some record is known to be in, (groups, cells)."""
    exact = counts * (coarsening.cells_allowed(possible) == 1)
    return (coarsening.apply_transpose(exact) > 0) & possible


def negligible(coarsening: Coarsening, shares: Floats, p: Floats, below: float) -> Bools:
    """The cells under `below` that no observed pattern depends on, (groups, cells)."""
    small = p < below
    if not (small & (p > 0)).any():
        return small
    return small & (p * coarsening.apply_transpose(ratio(shares > 0, coarsening.apply(p))) < 1e-2)


def step_length(p: Floats, change: Floats) -> Floats:
    """The share of `change` that keeps p positive, at most 1: (groups, 1)."""
    fall = ratio(-change, p).max(1, keepdims=True)
    return _TO_BOUNDARY / np.maximum(fall, _TO_BOUNDARY)


# The rest changes how fast the maximum is reached and when to stop, but not where it is.


def _start(problem: _Problem) -> _Point:
    coarsening, w, free, barred = problem
    p = normalised(free.astype(float))
    for _ in range(_WARM_UP):
        p *= coarsening.apply_transpose(ratio(w, coarsening.apply(p)))
    gap = 0.1 * _mean(p, barred)
    # EM takes a cell towards zero faster than the barrier could bring it back.
    p += 0.1 * gap * barred
    q = coarsening.apply(p)
    y = ratio(w, q)
    return _Point(p, q, y, y, ratio(gap * barred, p), 0.1 * gap)


def _solve(
    problem: _Problem, curvature: Floats, diagonal: Floats, gradient: Floats, mu: Floats
) -> Floats:
    """x from (Kᵀ diag(curvature) K + diag(diagonal)) x = gradient, on the free cells."""
    coarsening, free = problem.coarsening, problem.free
    gradient *= np.abs(gradient).max(1, keepdims=True) > _NOISE
    if coarsening.cells <= DENSE_CELLS:
        matrix = regularise(coarsening.gram(curvature), free, diagonal)
        return solve(matrix, gradient[:, :, None])[:, :, 0]

    def times(x: Floats) -> Floats:
        return coarsening.apply_transpose(curvature * coarsening.apply(x)) * free + diagonal * x

    preconditioner = coarsening.apply_transpose(curvature) + diagonal + ~free
    # The last steps judge the distance to the maximum, so they are solved more closely.
    accuracy = np.where(mu[:, 0] < _NO_BARRIER, 0.002, 0.02)
    return conjugate_gradients(times, gradient, preconditioner, accuracy, steps=500)


def _faded(
    problem: _Problem, p: Floats, z: Floats, mu: Floats, length: Floats
) -> tuple[Floats, Floats]:
    """z, kept from collapsing, and the next μ, which falls further the longer the step was."""
    z = np.maximum(z, ratio(0.01 * mu * problem.barred, p))
    shrink = np.clip((1 - length) ** 2, 0.01, 0.5)
    return z, shrink * _mean(np.maximum(p * z, 1e-60), problem.barred)


def _within_tenfold(y: Floats, target: Floats) -> Floats:
    return np.minimum(np.maximum(y, 0.1 * target, out=y), 10 * target, out=y)


def _vanished(problem: _Problem, p: Floats, score: Floats) -> Bools:
    """The cells that are zero at the maximum: tiny, and with no pull upwards."""
    if not problem.barred.any():
        return problem.barred
    return problem.barred & negligible(problem.coarsening, problem.w, p, _ZERO) & (score < 1e-6)


def _is_close(at: _Point, change: Floats, vanished: Bools, tolerance: float) -> Bools:
    """Whether the point that `change` leads to is within the tolerance of the maximum."""
    size = np.abs(change)
    settled = (size <= tolerance) & ((size <= 1e-3 * at.p) | vanished)
    close = settled.all(1) & (at.mu[:, 0] < _NO_BARRIER)
    if at.p.shape[1] <= DENSE_CELLS:
        # With no barrier, a step leaves an error of about the square of its relative size.
        squared = (size * size <= 0.1 * min(tolerance, 1e-8) * at.p).all(1)
        close |= squared & (at.mu[:, 0] == 0)
    return close


def _mean(values: Floats, cells: Bools) -> Floats:
    return ratio((values * cells).sum(1, keepdims=True), cells.sum(1, keepdims=True))
