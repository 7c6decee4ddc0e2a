"""The maximum of the model in `log_odds`, and how the records move it."""

from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from ..arrays import Bools, Floats, Ints, only_where
from ..counts.coarsening import log_likelihood, normalised
from ..loop import Step, iterate
from .kinds import Kinds
from .log_odds import LEAST_RIDGE, Design

_LONGEST_STEP = 4.0


class _Curvature(NamedTuple):
    gradient: Floats  # (groups, parameters)
    information: Floats  # (groups, parameters, parameters)
    means: Floats  # (groups, kinds, parameters)
    posterior: Floats  # (groups, pairs)


class Division:
    """The maximum for counts `n` (groups, kinds), with a weak normal prior on the slopes."""

    def __init__(
        self,
        kinds: Kinds,
        design: Design,
        n: Floats,
        free: Bools,
        possible: Bools,
        ridge: Floats,
        chance: Floats | None,
    ) -> None:
        """Parameters that are not `free` (groups, parameters) stay at zero."""
        self.kinds, self.design, self.n, self.free = kinds, design, n, free
        self.possible, self.ridge, self.chance = possible, ridge, chance

    def maximise(self) -> Floats:
        """θ (groups, parameters), which is NaN where the climb does not end."""
        theta = self._climb(np.zeros(self.free.shape), self.free & ~self.design.second)
        if not self.kinds.has_gaps:
            return theta
        first = np.nan_to_num(theta)
        self.count_others(first)
        return only_where(~np.isnan(theta), self._climb(first, self.free & self.design.second))

    def count_others(self, theta: Floats) -> None:
        """Completes the records that have the outcome, for the fit to those that lack it."""
        kinds = self.kinds
        if kinds.has_gaps:
            posterior = kinds.posterior(self._weights(theta, slice(None)))
            self.n[:, kinds.others] = kinds.by_cell(posterior, self.n * kinds.has_outcome)

    def probabilities(self, theta: Floats) -> Floats:
        """p(c | b), (groups, bins, cells)."""
        log_odds = np.where(self.possible, self.design.log_odds(theta), -np.inf)
        return normalised(np.exp(log_odds - log_odds.max(2, keepdims=True)))

    def _climb(self, start: Floats, free: Bools) -> Floats:
        run = iterate(partial(self._newton_step, free), start, 200)
        return only_where(run.converged[:, None], run.parameters)

    def _weights(self, theta: Floats, groups: Ints | slice) -> Floats:
        chance = None if self.chance is None else self.chance[groups]
        return self.kinds.weights(self.probabilities(theta), chance)

    def _objective(self, theta: Floats, groups: Ints) -> Floats:
        q = self.kinds.summed(self._weights(theta, groups))
        return log_likelihood(self.n[groups], q) - theta**2 @ self.ridge / 2

    def curvature(self, theta: Floats, groups: Ints | slice, free: Bools) -> _Curvature:
        """The information is that of complete records, less the variance of φ x within each."""
        kinds, design = self.kinds, self.design
        posterior = kinds.posterior(self._weights(theta, groups))
        # A bin's records, counted against its blank kind, are what the model expects.
        excess = self.n[groups].copy()
        excess[:, kinds.blank] = -kinds.by_bin(excess)
        residuals = (
            kinds.matrix(posterior, kinds.joint, kinds.bins * kinds.cells).T @ excess.ravel()
        )
        residuals = residuals.reshape(len(theta), kinds.bins, kinds.cells)
        means = design.means(kinds, posterior)
        information = (means.mT * excess[:, None]) @ means - design.squares(residuals)
        information *= free[:, None] & free[:, :, None]
        np.einsum("gii->gi", information)[...] += self.ridge + ~free
        gradient = (design.totals(residuals) - self.ridge * theta) * free
        return _Curvature(gradient, information, means, posterior)

    def _newton_step(self, free: Bools, theta: Floats, groups: Ints) -> Step:
        """Uphill whatever the sign of the curvature, and halved until it gains."""
        gradient, information, *_ = self.curvature(theta, groups, free[groups])
        values, vectors = np.linalg.eigh(information)
        along = (gradient[:, None] @ vectors)[:, 0] / np.maximum(np.abs(values), LEAST_RIDGE)
        change = (vectors @ along[:, :, None])[:, :, 0] * free[groups]
        gain = np.vecdot(gradient, change)
        longest = np.abs(self.design.log_odds(change)).max((1, 2))
        change /= np.maximum(longest / _LONGEST_STEP, 1)[:, None]
        # A short step cannot overshoot, and its gain would be lost in rounding error.
        doubtful = np.flatnonzero(longest > 0.1)
        floor = self._objective(theta[doubtful], groups[doubtful]) if doubtful.size else gain
        for _ in range(20):
            if not doubtful.size:
                break
            worse = self._objective((theta + change)[doubtful], groups[doubtful]) < floor
            doubtful, floor = doubtful[worse], floor[worse]
            change[doubtful] /= 2
        return Step(np.zeros(len(theta)), gain < 1e-12, theta + change)


class Response(NamedTuple):
    """How some quantities move with the counts, by way of θ."""

    theta: Floats  # (groups, parameters, Q), the inverse information times their derivative by θ
    variance: Floats  # (groups, Q), of that move, by the information
    by_score: Floats  # (groups, kinds, Q), each kind's score times `theta`
    as_other: Floats  # the same shape, through its count among the `others`


class Linearisation:
    """A `Division` at its maximum."""

    def __init__(self, division: Division, theta: Floats) -> None:
        self.division, self.kinds, free = division, division.kinds, division.free
        division.count_others(theta)
        _, information, means, self.posterior = division.curvature(theta, slice(None), free)
        self.scores = means - means[:, self.kinds.blank].take(self.kinds.bin, axis=1)
        self.inverse = np.linalg.inv(information) * free[:, None] * free[:, :, None]
        self._means = means

    def response(self, by_theta: Floats) -> Response:
        """For quantities with the derivative `by_theta` (groups, parameters, Q)."""
        kinds, as_other = self.kinds, np.zeros(1)
        if kinds.has_gaps:
            # The second fit moves with the completed counts, and those with the first fit.
            by_count = self.scores[:, kinds.others] @ (self.inverse @ by_theta)
            added = self._by_cell @ by_count.reshape(-1, by_count.shape[2])
            as_other = added.reshape(len(by_count), kinds.count, -1) * kinds.has_outcome[:, None]
            held = self.division.design.totals(self._completed[:, None] * by_count.mT[:, :, None])
            by_theta = by_theta + held.mT - self._means.mT @ (self.division.n[..., None] * as_other)
        theta = self.inverse @ by_theta
        return Response(theta, (theta * by_theta).sum(1), self.scores @ theta, as_other)

    def by_log_chance(self, response: Response) -> Floats:
        """The quantities' derivative by the log of each real pair's chance, (groups, pairs, Q)."""
        kinds, division, moves = self.kinds, self.division, []
        for at, direction in enumerate(np.moveaxis(response.theta, 2, 0)):
            change = division.design.log_odds(direction)
            if kinds.has_gaps:
                change[:, :-1] += response.by_score[:, None, kinds.others, at]
            change = kinds.weights(change, None)
            change -= np.take(kinds.summed(self.posterior * change), kinds.kind, axis=1)
            moves.append(np.take(division.n, kinds.kind, axis=1) * self.posterior * change)
        return np.stack(moves, axis=2)[:, : len(kinds.origin)]

    @cached_property
    def _by_cell(self) -> Any:
        return self.kinds.matrix(self.posterior, self.kinds.cell, self.kinds.cells)

    @cached_property
    def _completed(self) -> Floats:
        """The records that have the outcome, (groups, bins, cells)."""
        kinds = self.kinds
        matrix = kinds.matrix(self.posterior, kinds.joint, kinds.bins * kinds.cells)
        divided = matrix.T @ (self.division.n * kinds.has_outcome).ravel()
        return divided.reshape(-1, kinds.bins, kinds.cells)
