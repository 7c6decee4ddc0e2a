"""The matrix K that turns cell probabilities into pattern probabilities, q = K p."""

from functools import cached_property
from typing import Protocol, Self

import numpy as np

from ..arrays import Bools, Floats, Ints, normalised, ratio


class Coarsening(Protocol):
    """K, however it is stored. Where it differs by group, each row is one of its groups."""

    patterns: int
    cells: int
    width: int  # the numbers that one row occupies while K is applied to it

    def apply(self, p: Floats, /) -> Floats:
        """K p: (rows, cells) to (rows, patterns)."""

    def apply_transpose(self, weights: Floats, /) -> Floats:
        """Kᵀ weights: (rows, patterns) to (rows, cells)."""

    def gram(self, weights: Floats, /) -> Floats:
        """Kᵀ diag(weights) K: (rows, patterns) to (rows, cells, cells)."""

    def cells_allowed(self, cells: Bools, /) -> Floats:
        """How many of `cells` (cells,) each pattern allows: (patterns,)."""

    def take(self, groups: Ints, /) -> Self:
        """K for some of the groups. One that they all share takes any number of rows."""
        return self


class Matrix(Coarsening):
    """K written out, (patterns, cells).

    Results keep the rows adjacent in memory: with many groups and few cells, NumPy's inner loops
    then run over the groups, which is several times faster.
    """

    def __init__(self, matrix: Floats) -> None:
        self.matrix = np.asarray(matrix, dtype=float)
        self.patterns, self.cells = self.matrix.shape
        self.width = self.patterns + self.cells

    def apply(self, p: Floats) -> Floats:
        return (self.matrix @ p.T).T

    def apply_transpose(self, weights: Floats) -> Floats:
        return (self.matrix.T @ weights.T).T

    def gram(self, weights: Floats) -> Floats:
        return (self._products @ weights.T).reshape(self.cells, self.cells, -1).T

    def cells_allowed(self, cells: Bools) -> Floats:
        return (self.matrix > 0) @ cells.astype(float)

    @cached_property
    def _products(self) -> Floats:
        return column_products(self.matrix)


class Matrices(Coarsening):
    """Each group's own K, (groups, patterns, cells)."""

    def __init__(self, matrix: Floats) -> None:
        self.matrix = matrix
        _, self.patterns, self.cells = matrix.shape
        self.width = (self.patterns + 1) * self.cells

    def apply(self, p: Floats) -> Floats:
        return np.einsum("gjc,gc->gj", self.matrix, p)

    def apply_transpose(self, weights: Floats) -> Floats:
        return np.einsum("gjc,gj->gc", self.matrix, weights)

    def gram(self, weights: Floats) -> Floats:
        return (self.matrix.mT * weights[:, None]) @ self.matrix

    def cells_allowed(self, cells: Bools) -> Floats:
        return self.matrix.any(axis=0) @ cells.astype(float)

    def take(self, groups: Ints) -> Self:
        return type(self)(self.matrix[groups])


def plain_codes(levels: int) -> Bools:
    """K for one variable, (codes, levels): a code for each level, and then one for a gap."""
    return np.vstack([np.eye(levels, dtype=bool), np.ones(levels, dtype=bool)])


def column_products(matrix: Floats) -> Floats:
    """The product of every pair of columns: (rows, columns) to (columns², rows)."""
    return (matrix.T[:, None] * matrix.T).reshape(-1, len(matrix))


def log_likelihood(counts: Floats, q: Floats) -> Floats:
    """Σ n log q over the last axis. Patterns that nobody shows add nothing."""
    return (counts * np.log(q + 1e-300)).sum(-1)


def em_step(coarsening: Coarsening, counts: Floats, p: Floats) -> Floats:
    """p · Kᵀ(n / q) / N: divide each pattern's count among its cells in proportion to p."""
    return normalised(divided(coarsening, counts, p))


def divided(coarsening: Coarsening, counts: Floats, p: Floats) -> Floats:
    """p · Kᵀ(n / q), the E-step."""
    return p * coarsening.apply_transpose(ratio(counts, coarsening.apply(p)))


def divided_slopes(
    coarsening: Coarsening, counts: Floats, p: Floats, gradient: Floats
) -> tuple[Floats, Floats]:
    """The derivatives of `divided` · g by n and by p, for each g in `gradient` (groups, cells, Q).

    A record adds e = K(p g) / q, and the sum moves with p by g Kᵀ(n / q) − Kᵀ(n e / q).
    """
    q = coarsening.apply(p)
    y, by_n, by_p = ratio(counts * (q > 0), q), [], []
    for g in np.moveaxis(gradient, 2, 0):
        by_n.append(e := ratio(coarsening.apply(p * g), q))
        by_p.append(g * coarsening.apply_transpose(y) - coarsening.apply_transpose(y * e))
    return np.stack(by_n, axis=2), np.stack(by_p, axis=2)
