"""The route of `auto`: a primal-dual interior-point method.

With w the patterns' shares, the maximum of Σ w log q − Σ p over p ≥ 0 sums to one by itself, and

    y q = w,    Kᵀy + z = 1,    p z = 0,    z ≥ 0.

Newton's method is applied to these with p z = μ, and μ is driven to zero. A cell that some record
is known to be in cannot reach zero and needs no z, so most groups take plain Newton steps. No cell
can stick at zero on the way. Where many points share the maximum, the path ends inside that set,
so a cell ends at zero only if it is zero at every maximum.
"""

import numpy as np

from ..arrays import Bools, Floats, Ints
from ..loop import Step
from .coarsening import Coarsening, normalised, ratio
from .linear import conjugate_gradients, regularise, rows, solve

# Past this many cells the Newton system is solved without being written out.
DENSE_CELLS = 256
_ZERO = 1e-8
_WARM_UP = 12


def anchored(coarsening: Coarsening, counts: Floats, possible: Bools) -> Bools:
    """The cells that some record is known to be in, (groups, cells)."""
    return (
        coarsening.apply_transpose(counts * (coarsening.cells_allowed(possible) == 1)) > 0
    ) & possible


def negligible(coarsening: Coarsening, shares: Floats, p: Floats, below: float) -> Bools:
    """The cells under `below` that no observed pattern depends on, (groups, cells)."""
    small = p < below
    if not (small & (p > 0)).any():
        return small
    return small & (p * coarsening.apply_transpose(ratio(shares > 0, coarsening.apply(p))) < 1e-2)


def step_length(p: Floats, change: Floats) -> Floats:
    """The share of `change` that keeps p positive, at most 1: (groups, 1)."""
    fall = ratio(-change, p).max(1, keepdims=True)
    return 0.995 / np.maximum(fall, 0.995)


class InteriorPoint:
    """Steps for `loop.iterate`, from `p`. The iterate and its duals stay here between steps.

    `reached` holds each converged group's maximum: one step further, and with exact zeros.
    """

    def __init__(
        self, coarsening: Coarsening, shares: Floats, possible: Bools, tolerance: float
    ) -> None:
        self.coarsening, self.shares, self.tolerance = coarsening, shares, tolerance
        self.free = (coarsening.apply_transpose(shares) > 0) & possible
        self.open = self.free & ~anchored(coarsening, shares, possible)
        # A few EM steps cost little and bring each cell to its order of magnitude.
        self.p = normalised(self.free.astype(float))
        for _ in range(_WARM_UP):
            self.p *= coarsening.apply_transpose(ratio(shares, coarsening.apply(self.p)))
        gap = 0.1 * self._mean_over_open(self.p)
        # EM takes a cell towards zero faster than the barrier could bring it back.
        self.p += 0.1 * gap * self.open
        self.z, self.mu = ratio(gap * self.open, self.p), 0.1 * gap
        self.q = coarsening.apply(self.p)
        self.y = self.exact = ratio(shares, self.q)
        self.reached = np.zeros_like(self.p)

    def __call__(self, _: Floats, groups: Ints) -> Step:
        slope = self.coarsening.apply_transpose(self.exact) - 1
        gradient, barrier, vanished = slope, 0.0 * self.mu, self.open
        if self.open.any():
            gradient, barrier = slope + ratio(self.mu * self.open, self.p), ratio(self.z, self.p)
            vanished = self.open & negligible(self.coarsening, self.shares, self.p, _ZERO)
            vanished &= slope < 1e-6
        change = self._direction(ratio(self.y, self.q), barrier, gradient * self.free)
        converged, length = self._is_close(change, vanished), step_length(self.p, change)
        following = self.p + length * change
        done, going = np.flatnonzero(converged), np.flatnonzero(~converged)
        if done.size:
            self.reached[groups[done]] = normalised(rows(following * ~vanished, done))
            for name in ("shares", "free", "open", "p", "q", "exact", "y", "z", "mu"):
                setattr(self, name, rows(getattr(self, name), going))
            self.coarsening = self.coarsening.take(going)
        if going.size:
            self._move(rows(change, going), rows(length, going))
        return Step(np.zeros(len(groups)), converged, following)

    def _move(self, change: Floats, length: Floats) -> None:
        p, q, exact = self.p, self.q, self.exact
        self.p = p + length * change
        self.q = self.coarsening.apply(self.p)
        self.exact = ratio(self.shares, self.q)
        y = self.y * (2 - length - ratio(self.q, q)) + length * exact
        self.y = np.minimum(np.maximum(y, 0.1 * self.exact, out=y), 10 * self.exact, out=y)
        if self.open.any():
            self._lower_barrier(ratio(self.mu * self.open - self.z * change, p), length)

    def _is_close(self, change: Floats, vanished: Bools) -> Bools:
        """Whether the point that `change` leads to is within the tolerance of the maximum."""
        size = np.abs(change)
        settled = (size <= self.tolerance) & ((size <= 1e-3 * self.p) | vanished)
        close = settled.all(1) & (self.mu[:, 0] < 1e-15)
        if self.coarsening.cells <= DENSE_CELLS:
            # With no barrier, a step leaves an error of about the square of its relative size.
            squared = (size * size <= 0.1 * min(self.tolerance, 1e-8) * self.p).all(1)
            close |= squared & (self.mu[:, 0] == 0)
        return close

    def _direction(self, curvature: Floats, barrier: Floats, gradient: Floats) -> Floats:
        coarsening, free = self.coarsening, self.free
        # Rounding noise would be magnified along a flat direction.
        gradient *= np.abs(gradient).max(1, keepdims=True) > 2e-15
        if coarsening.cells <= DENSE_CELLS:
            matrix = regularise(coarsening.gram(curvature), free, barrier)
            return solve(matrix, gradient[:, :, None])[:, :, 0]

        def times(x: Floats) -> Floats:
            return coarsening.apply_transpose(curvature * coarsening.apply(x)) * free + barrier * x

        diagonal = coarsening.apply_transpose(curvature) + barrier + ~free
        # The last steps judge the distance to the maximum, so they are solved more closely.
        accuracy = np.where(self.mu[:, 0] < 1e-15, 0.002, 0.02)
        return conjugate_gradients(times, gradient, diagonal, accuracy, steps=500)

    def _lower_barrier(self, z: Floats, length: Floats) -> None:
        change = z - self.z
        self.z = self.z + step_length(self.z, change) * change
        self.z = np.maximum(self.z, ratio(0.01 * self.mu * self.open, self.p))
        shrink = np.clip((1 - length) ** 2, 0.01, 0.5)
        self.mu = shrink * self._mean_over_open(np.maximum(self.p * self.z, 1e-60))

    def _mean_over_open(self, values: Floats) -> Floats:
        total = (values * self.open).sum(1, keepdims=True)
        return ratio(total, self.open.sum(1, keepdims=True))
