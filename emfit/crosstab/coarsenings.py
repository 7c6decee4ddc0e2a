"""K for a k-way table: the Kronecker product of one (codes, levels) matrix for each variable."""

from collections.abc import Sequence
from math import prod

import numpy as np

from ..arrays import Bools, Floats, Ints, chunks
from ..checks import check_limit
from ..counts.coarsening import Coarsening, Matrix, column_products

MAX_PATTERN_SPACE = 4_000_000
_MAX_LISTED = 30_000_000
_WRITTEN_OUT_CELLS = 16
_ALWAYS_BY_AXIS_CELLS = 1_024


def choose_coarsening(codes: Sequence[Bools], patterns: Ints) -> Coarsening:
    """The fastest form of K for `patterns` (patterns, variables), rows of each of `codes`."""
    cells = prod(each.shape[1] for each in codes)
    if cells <= _WRITTEN_OUT_CELLS:
        matrix = np.zeros((len(patterns), cells))
        matrix[members(codes, patterns)] = 1
        return Matrix(matrix)
    space = prod(len(each) for each in codes)
    entries = np.prod([each.sum(1)[patterns[:, v]] for v, each in enumerate(codes)], axis=0).sum()
    if space <= MAX_PATTERN_SPACE and (cells <= _ALWAYS_BY_AXIS_CELLS or space < entries):
        return Kronecker(codes, patterns)
    what = "The patterns of gaps reach {} cells between them"
    check_limit(entries, _MAX_LISTED, what, "Use fewer variables, or merge levels.")
    return Listed(codes, patterns)


def members(codes: Sequence[Bools], patterns: Ints) -> tuple[Ints, Ints]:
    """Every pair of a pattern and a cell that it allows, ordered by pattern and then cell."""
    pattern, cell = np.arange(len(patterns)), np.zeros(len(patterns), dtype=np.int64)
    for variable, allowed in enumerate(codes):
        sizes, code = allowed.sum(1), patterns[pattern, variable]
        repeats = sizes[code]
        offset = np.repeat(sizes.cumsum()[code] - repeats.cumsum(), repeats)
        level = np.nonzero(allowed)[1][offset + np.arange(len(offset))]
        pattern, cell = np.repeat(pattern, repeats), np.repeat(cell, repeats) * allowed.shape[1]
        cell += level
    return pattern, cell


class Kronecker(Coarsening):
    """K applied an axis at a time over all combinations of codes."""

    def __init__(self, codes: Sequence[Bools], patterns: Ints) -> None:
        self.codes = [each.astype(float) for each in codes]
        self.index = np.ravel_multi_index(tuple(patterns.T), [len(each) for each in codes])
        self.patterns, self.cells = len(patterns), prod(each.shape[1] for each in codes)
        self.width = prod(len(each) for each in codes)
        # Matrix products are inefficient below about this size, so short axes go together.
        self.factors = self.codes[:1]
        for each in self.codes[1:]:
            if len(self.factors[-1]) * len(each) <= 27:
                self.factors[-1] = np.kron(self.factors[-1], each)
            else:
                self.factors.append(each)

    def apply(self, p: Floats) -> Floats:
        q = np.empty((len(p), self.patterns))
        for run in chunks(len(p), self.width):
            x = p[run].T
            # Each product consumes the leading axis and appends its image.
            for factor in self.factors:
                x = x.reshape(factor.shape[1], -1).T @ factor.T
            x.reshape(-1, self.width).take(self.index, axis=1, out=q[run], mode="clip")
        return q

    def apply_transpose(self, weights: Floats) -> Floats:
        x = self._in_full(weights)
        for factor in self.factors:
            x = x.reshape(len(factor), -1).T @ factor
        return x.reshape(len(weights), self.cells)

    def gram(self, weights: Floats) -> Floats:
        x = self._in_full(weights)
        for each in self.codes:
            x = x.reshape(len(each), -1).T
            few = each.shape[1] <= 32
            x = x @ column_products(each).T if few else (x[:, None, :] * each.T) @ each
        x = x.reshape(len(weights), *np.repeat([each.shape[1] for each in self.codes], 2))
        order = [0, *range(1, x.ndim, 2), *range(2, x.ndim, 2)]
        return x.transpose(order).reshape(len(weights), self.cells, self.cells)

    def cells_allowed(self, cells: Bools) -> Floats:
        return self.apply(cells[None].astype(float))[0]

    def _in_full(self, weights: Floats) -> Floats:
        """(rows, patterns) as (all combinations, rows)."""
        if len(weights) == 1:
            return np.bincount(self.index, weights[0], self.width).astype(float, copy=False)
        full = np.zeros((self.width, len(weights)))
        full[self.index] = weights.T
        return full


class Listed(Coarsening):
    """K as a sparse matrix, where few of the possible patterns occur."""

    def __init__(self, codes: Sequence[Bools], patterns: Ints) -> None:
        from scipy.sparse import csr_array  # slow to import, and small tables never need it

        self.patterns, self.cells = len(patterns), prod(each.shape[1] for each in codes)
        self.width = self.patterns + self.cells
        pairs = members(codes, patterns)
        self.matrix = csr_array((np.ones(len(pairs[0])), pairs), (self.patterns, self.cells))

    def apply(self, p: Floats) -> Floats:
        return (self.matrix @ p.T).T

    def apply_transpose(self, weights: Floats) -> Floats:
        return (self.matrix.T @ weights.T).T

    def gram(self, weights: Floats) -> Floats:
        return np.stack([((self.matrix.T * row) @ self.matrix).toarray() for row in weights])

    def cells_allowed(self, cells: Bools) -> Floats:
        return self.matrix @ cells.astype(float)
