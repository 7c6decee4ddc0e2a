"""The model that divides incomplete records: the cells' log odds, in each bin of the outcome.

    log p(c | b) = Σ_k φ_k(b) · x_c θ_k − constant(b)

Here φ_0 = 1, the other φ are the bin's features, and x_c holds the cell's contrasts. The bins' own
shares are left free. With m the mean of φ x over the cells that a record could be in, and m_b that
over all the cells of its bin, a record's score is m − m_b.
"""

from collections.abc import Sequence
from functools import reduce
from itertools import combinations
from math import prod
from typing import NamedTuple

import numpy as np

from ..arrays import Bools, Floats, Ints
from ..counts.coarsening import log_likelihood, normalised
from ..errors import InputError
from ..loop import Step, iterate
from .kinds import Kinds
from .layout import Layout

# A larger table is divided by its two-way terms.
MAX_SATURATED = 1_024
_MAX_PARAMETERS = 2_000
# Two-way terms get slopes too while that makes no more columns than this.
_SLOPES_OF_PAIRS = 150
# The prior standard deviation of their slopes, beside that of the main effects'.
_PAIR_PRIOR = 0.25
# This only settles the directions that `impossible` cells leave open.
_LEAST_RIDGE = 1e-8
_LONGEST_STEP = 4.0


class Design:
    """The parameters: an intercept for each column of `x`, then slopes for its first columns."""

    def __init__(
        self, layout: Layout, terms: Sequence[Sequence[int]] | None, saturated: bool
    ) -> None:
        shape, bins = layout.shape, layout.bins
        everything = range(len(shape))
        if terms is None:
            terms = [everything] if saturated else list(combinations(everything, 2))
        inner = {
            each for t in terms for k in range(len(t)) for each in combinations(sorted(t), k + 1)
        }
        effects = sorted(inner | {(v,) for v in everything}, key=lambda each: (len(each), each))
        order = np.repeat(
            [len(e) for e in effects], [prod(shape[v] - 1 for v in e) for e in effects]
        )
        sloped = int((order <= (2 if (order <= 2).sum() <= _SLOPES_OF_PAIRS else 1)).sum())
        errors = np.empty(0) if bins is None else bins.prior_errors
        if (size := len(order) + sloped * len(errors)) > _MAX_PARAMETERS:
            raise InputError(
                f"The model has {size:,} parameters, and the limit is {_MAX_PARAMETERS:,}. Use "
                "fewer variables, or merge levels."
            )
        self.x = np.hstack([_contrasts(shape, each) for each in effects])  # (cells, columns)
        self.phi = np.ones((1, 1))  # (bins, features)
        if bins is not None:
            self.phi = np.column_stack([np.ones(bins.known + 1), bins.features])
        self.widths = [len(order), *[sloped] * len(errors)]
        self.feature = np.repeat(np.arange(len(self.widths)), self.widths)
        self.column = np.concatenate([np.arange(width) for width in self.widths])
        prior = np.outer(errors, np.where(order[:sloped] == 1, 1, _PAIR_PRIOR))
        self.ridge = np.r_[np.full(len(order), _LEAST_RIDGE), prior.ravel() ** -2]
        self.beyond_pairs = order[self.column] > 2

    def log_odds(self, theta: Floats) -> Floats:
        """(groups, parameters) to (groups, bins, cells)."""
        table = np.zeros((len(theta), len(self.widths), self.x.shape[1]))
        table[:, self.feature, self.column] = theta
        return self.phi @ (table @ self.x.T)

    def totals(self, weights: Floats) -> Floats:
        """Σ weights · φ x: (..., bins, cells) to (..., parameters)."""
        return ((self.phi.T @ weights) @ self.x)[..., self.feature, self.column]

    def squares(self, weights: Floats) -> Floats:
        """Σ weights · (φ x)(φ x)ᵀ: (groups, bins, cells) to (groups, parameters, parameters)."""
        products = np.einsum("bk,bl->klb", self.phi, self.phi) @ weights[:, None]
        blocks = [
            [
                (self.x.T[:rows] * products[:, row, column, None]) @ self.x[:, :columns]
                for column, columns in enumerate(self.widths)
            ]
            for row, rows in enumerate(self.widths)
        ]
        return np.block(blocks)

    def means(self, kinds: Kinds, posterior: Floats) -> Floats:
        """Each kind's m, (groups, kinds, parameters), where its pairs have `posterior`."""
        x = kinds.matrix(posterior, kinds.cell, kinds.cells, shared=True) @ self.x
        means = x.reshape(len(posterior), kinds.count, -1).take(self.column, axis=2)
        means *= self.phi[kinds.bin][:, self.feature]
        return means


class _Curvature(NamedTuple):
    gradient: Floats  # (groups, parameters)
    information: Floats  # (groups, parameters, parameters)
    means: Floats  # (groups, kinds, parameters)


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
        run = iterate(self._newton_step, np.zeros(self.free.shape), 200)
        return np.where(run.converged[:, None], run.parameters, np.nan)

    def probabilities(self, theta: Floats) -> Floats:
        """p(c | b), (groups, bins, cells)."""
        log_odds = np.where(self.possible, self.design.log_odds(theta), -np.inf)
        return normalised(np.exp(log_odds - log_odds.max(2, keepdims=True)))

    def linearised(self, theta: Floats) -> tuple[Floats, Floats]:
        """Each kind's score (groups, kinds, parameters), and the inverse information."""
        _, information, means = self._curvature(theta, slice(None))
        means -= means[:, self.kinds.blank].take(self.kinds.bin, axis=1)
        return means, np.linalg.inv(information) * self.free[:, None] * self.free[:, :, None]

    def by_log_chance(self, theta: Floats, response: Floats) -> Floats:
        """How the gradient times `response` (groups, parameters, Q) moves with the log of each real
        pair's chance: (groups, pairs, Q).
        """
        kinds, moves = self.kinds, []
        posterior = kinds.posterior(self._weights(theta, slice(None)))
        for direction in np.moveaxis(response, 2, 0):
            change = kinds.weights(self.design.log_odds(direction), None)
            change -= kinds.summed(posterior * change).take(kinds.kind, axis=1)
            moves.append(self.n.take(kinds.kind, axis=1) * posterior * change)
        return np.stack(moves, axis=2)[:, : len(kinds.origin)]

    def _weights(self, theta: Floats, groups: Ints | slice) -> Floats:
        chance = None if self.chance is None else self.chance[groups]
        return self.kinds.weights(self.probabilities(theta), chance)

    def _objective(self, theta: Floats, groups: Ints) -> Floats:
        q = self.kinds.summed(self._weights(theta, groups))
        return log_likelihood(self.n[groups], q) - theta**2 @ self.ridge / 2

    def _curvature(self, theta: Floats, groups: Ints | slice) -> _Curvature:
        """The information is that of complete records, less the variance of φ x within each."""
        kinds, design, free = self.kinds, self.design, self.free[groups]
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
        return _Curvature(gradient, information, means)

    def _newton_step(self, theta: Floats, groups: Ints) -> Step:
        """Uphill whatever the sign of the curvature, and halved until it gains."""
        gradient, information, _ = self._curvature(theta, groups)
        values, vectors = np.linalg.eigh(information)
        along = (gradient[:, None] @ vectors)[:, 0] / np.maximum(np.abs(values), _LEAST_RIDGE)
        change = (vectors @ along[:, :, None])[:, :, 0] * self.free[groups]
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


def _contrasts(shape: Sequence[int], effect: Sequence[int]) -> Floats:
    """(cells, columns). They are orthonormal, so the prior favours no level."""
    factors = (
        np.linalg.qr(np.eye(size)[:, 1:] - 1 / size)[0] if v in effect else np.ones((size, 1))
        for v, size in enumerate(shape)
    )
    return reduce(np.kron, factors)
