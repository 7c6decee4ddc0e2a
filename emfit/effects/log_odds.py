"""The model that divides incomplete records: the cells' log odds, in each bin of the outcome.

    log p(c | b) = Σ_k φ_k(b) · x_c θ_k − constant(b)

Here φ_0 = 1, the other φ are the bin's features, and x_c holds the cell's contrasts. The bins' own
shares are left free. With m the mean of φ x over the cells that a record could be in, and m_b that
over all the cells of its bin, a record's score is m − m_b.

Records that lack the outcome have log odds of their own, which are fitted second: to those records
together with all the others, as the first fit completes them. That is the table of all records.
"""

from collections.abc import Sequence
from itertools import combinations
from math import prod

import numpy as np

from ..arrays import Floats
from ..checks import check_limit
from .kinds import Kinds
from .layout import Layout

# A larger table is divided by its two-way terms.
MAX_SATURATED = 1_024
_MAX_PARAMETERS = 3_000
# Two-way terms get slopes too while that makes no more columns than this.
_SLOPES_OF_PAIRS = 150
# The prior standard deviation of their slopes, beside that of the main effects'.
_PAIR_PRIOR = 0.25
# This only settles the directions that `impossible` cells leave open.
LEAST_RIDGE = 1e-8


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
        gaps = [len(order)] * bool(bins and bins.has_gaps)
        self.widths = [len(order), *[sloped] * len(errors), *gaps]
        remedy = "Use fewer variables, or merge levels."
        check_limit(sum(self.widths), _MAX_PARAMETERS, "The model has {} parameters", remedy)
        self.x = np.hstack([_contrasts(shape, each) for each in effects])  # (cells, columns)
        self.phi = np.ones((1, 1))  # (bins, features)
        if bins is not None:
            known = np.arange(bins.known + 1) < bins.known
            self.phi = np.column_stack([known, bins.features, *[~known] * len(gaps)]).astype(float)
        self.feature = np.repeat(np.arange(len(self.widths)), self.widths)
        self.column = np.concatenate([np.arange(width) for width in self.widths])
        prior = np.outer(errors, np.where(order[:sloped] == 1, 1, _PAIR_PRIOR))
        self.ridge = np.r_[
            np.full(len(order), LEAST_RIDGE), prior.ravel() ** -2, np.full(sum(gaps), LEAST_RIDGE)
        ]
        self.second = self.feature > len(errors)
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


def _contrasts(shape: Sequence[int], effect: Sequence[int]) -> Floats:
    """(cells, columns). They are orthonormal, so the prior favours no level."""
    columns, levels = np.ones((prod(shape), 1)), np.indices(shape).reshape(len(shape), -1)
    for v in effect:
        own = np.linalg.qr(np.eye(shape[v])[:, 1:] - 1 / shape[v])[0][levels[v]]
        columns = (columns[:, :, None] * own[:, None]).reshape(len(own), -1)
    return columns
