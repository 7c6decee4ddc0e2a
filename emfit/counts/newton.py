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
from .coarsening import Coarsening, em_step, log_likelihood, normalised, ratio
from .linear import conjugate_gradients, regularise, rows, solve

# Past this many cells the Newton system is solved without being written out.
DENSE_CELLS = 1024
_ZERO = 1e-8
_WARM_UP = 3


def anchored(coarsening: Coarsening, counts: Floats, possible: Bools) -> Bools:
    """The cells that some record is known to be in, (groups, cells)."""
    return (coarsening.spread(counts * (coarsening.breadth(possible) == 1)) > 0) & possible


def negligible(coarsening: Coarsening, shares: Floats, p: Floats, below: float) -> Bools:
    """The cells under `below` that no observed pattern depends on, (groups, cells)."""
    small = p < below
    if not (small & (p > 0)).any():
        return small
    return small & (p * coarsening.spread(ratio(shares > 0, coarsening.chances(p))) < 1e-2)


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
        self.free = (coarsening.spread(shares) > 0) & possible
        self.open = self.free & ~anchored(coarsening, shares, possible)
        self.groups = np.arange(len(shares))
        # A few EM steps cost little and bring each cell to its order of magnitude.
        self.p = normalised(self.free.astype(float))
        for _ in range(_WARM_UP):
            self.p = em_step(coarsening, shares, self.p)
        self.y = ratio(shares, coarsening.chances(self.p))
        gap = 0.1 * self._mean_over_open(self.p)
        self.z, self.mu = ratio(gap * self.open, self.p), 0.1 * gap
        self.reached = self.p.copy()

    def __call__(self, _: Floats, groups: Ints) -> Step:
        if len(groups) < len(self.groups):
            self._keep(np.searchsorted(self.groups, groups))
        coarsening, shares, p = self.coarsening, self.shares, self.p
        q = coarsening.chances(p)
        push = ratio(self.mu * self.open, p)
        exact = ratio(shares, q)
        slope = coarsening.spread(exact) - 1
        gradient = (slope + push) * self.free
        # Rounding noise would be magnified along a flat direction.
        gradient *= np.abs(gradient).max(1, keepdims=True) > 2e-15
        curvature = ratio(self.y, q)
        change = self._direction(curvature, ratio(self.z, p), gradient)

        size = np.abs(change)
        vanished = self.open & negligible(coarsening, shares, p, _ZERO) & (slope < 1e-6)
        settled = (size <= self.tolerance) & ((size <= 1e-3 * p) | vanished)
        converged = settled.all(1) & (self.mu[:, 0] < 1e-15)

        length = step_length(p, change)
        self.p = p + length * change
        moved = coarsening.chances(change)
        y = self.y + length * (exact - self.y - curvature * moved)
        exact = ratio(shares, q + length * moved)
        self.y = np.clip(y, exact / 10, exact * 10)
        if self.open.any():
            self._lower_barrier(push - self.z * ratio(change, p), length)
        if converged.any():
            done = np.flatnonzero(converged)
            self.reached[groups[done]] = normalised(rows(self.p * ~vanished, done))
        return Step(np.zeros(len(p)), converged, self.p)

    def _direction(self, curvature: Floats, barrier: Floats, gradient: Floats) -> Floats:
        coarsening, free = self.coarsening, self.free
        if coarsening.cells <= DENSE_CELLS:
            matrix = regularise(coarsening.gram(curvature), free, barrier)
            return solve(matrix, gradient[:, :, None])[:, :, 0]

        def times(x: Floats) -> Floats:
            return coarsening.spread(curvature * coarsening.chances(x)) * free + barrier * x

        diagonal = coarsening.spread(curvature) + barrier + ~free
        return conjugate_gradients(times, gradient, diagonal, accuracy=0.02, steps=500)

    def _lower_barrier(self, z: Floats, length: Floats) -> None:
        change = z - self.z
        self.z = self.z + step_length(self.z, change) * change
        self.z = np.maximum(self.z, ratio(0.01 * self.mu * self.open, self.p))
        shrink = np.clip((1 - length) ** 2, 0.01, 0.5)
        self.mu = np.maximum(shrink * self._mean_over_open(self.p * self.z), 1e-60)

    def _mean_over_open(self, values: Floats) -> Floats:
        total = (values * self.open).sum(1, keepdims=True)
        return ratio(total, self.open.sum(1, keepdims=True))

    def _keep(self, kept: Ints) -> None:
        for name in ("groups", "shares", "free", "open", "p", "y", "z", "mu"):
            setattr(self, name, rows(getattr(self, name), kept))
