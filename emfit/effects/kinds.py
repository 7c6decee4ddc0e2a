"""The kinds of record that a completion divides, and what it needs of the model beneath it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, Self

import numpy as np

from ..arrays import Bools, Floats, Ints
from ..counts.coarsening import ratio
from ..counts.sums import Counts
from .bins import Bins


@dataclass(frozen=True)
class Start:
    """What the fit without the outcome says about a run of groups."""

    pseudo: Floats  # (groups, cells), pseudo-records, enough to give every possible cell a share
    vanished: Bools  # (groups, cells), those that no record is divided into
    # Where a cell can show as several patterns: the chance (groups, pairs) of each pair's pattern
    # given its cell. None is 1.
    chance: Floats | None = None
    # If those chances are estimates: from the derivatives (groups, pairs, Q) of some quantities by
    # their logs, each pattern's influence (groups, patterns, Q) through them.
    influence: Callable[[Floats], Floats] | None = None
    least_records: Floats | float = 0.0  # (groups,), as `Linearised` has it


class Basis(Protocol):
    """A model of categories alone, such as a crosstab, on which a completion is built."""

    # Each pair of a pattern and a possible cell that could show as it, ordered by pattern.
    pattern: Ints
    cell: Ints
    possible: Bools  # (cells,)
    terms: Sequence[Sequence[int]] | None
    confidence: float

    @property
    def undetermined(self) -> Bools:
        """(groups,), where the records do not determine the whole table.

        If the job names no terms, such a group is divided by all two-way terms.
        """

    def start(self, run: slice) -> Start: ...

    def naive_pairs(self, variables: Sequence[int]) -> Bools:
        """(pairs,), where the answer without a model puts a pattern's records, if anywhere."""

    def refit(self, counts: Counts) -> Self:
        """Fitted to other `counts` of its own patterns."""

    def unsmoothed(self) -> Self:
        """Without the job's pseudo-counts."""


class Kinds:
    """A kind is a pattern in a bin. The `real` ones, which occur in the data, come first.

    Then each bin has a kind that allows every cell. Dividing the bin's records as that kind gives
    what the model alone expects of each cell. Then each cell has a kind for its pseudo-records.
    Last, if the outcome has gaps, each cell has a kind in the bin of those gaps, for the `others`:
    the records that have the outcome, as they are completed.
    """

    def __init__(self, basis: Basis, pattern: Ints, bin_: Ints, bins: Bins | None) -> None:
        self.pattern, self.real, self.bins = pattern, len(pattern), bins.known + 1 if bins else 1
        self.cells, possible = len(basis.possible), np.flatnonzero(basis.possible)
        self.has_gaps = bool(bins and bins.has_gaps)
        # The bins of the kinds that stand for one cell each.
        singles = np.array([bins.middle if bins else 0, *[self.bins - 1] * self.has_gaps])
        self.bin = np.r_[bin_, np.arange(self.bins), singles.repeat(self.cells)]
        self.count = len(self.bin)
        self.blank = slice(self.real, self.real + self.bins)
        self.pseudo = slice(self.blank.stop, self.blank.stop + self.cells)
        self.others = slice(self.pseudo.stop, self.count)
        self.has_outcome = self.bin < self.bins - bool(bins)
        # The pairs of a kind and a cell. Those of real kinds are the basis's pairs `origin`.
        kind, self.origin = pairs_of(basis, pattern)
        blanks = np.repeat(np.arange(self.real, self.blank.stop), len(possible))
        single = self.pseudo.start + self.cells * np.arange(len(singles))[:, None] + possible
        self.kind = np.r_[kind, blanks, single.ravel()]
        self.cell = np.r_[basis.cell[self.origin], np.tile(possible, self.bins + len(singles))]
        self.joint = self.bin[self.kind] * self.cells + self.cell
        self._starts = np.searchsorted(self.kind, np.arange(self.count))

    def weights(self, p: Floats, chance: Floats | None) -> Floats:
        """Each pair's chance (groups, pairs), from the cells' `p` (groups, bins, cells)."""
        weights = p.reshape(len(p), -1).take(self.joint, axis=1)
        if chance is not None:
            weights[:, : len(self.origin)] *= chance[:, self.origin]
        return weights

    def summed(self, values: Floats) -> Floats:
        """(groups, pairs) to (groups, kinds)."""
        sums = self.matrix(values, np.zeros_like(self.cell), 1, shared=True) @ np.ones(1)
        return sums.reshape(len(values), self.count)

    def posterior(self, weights: Floats) -> Floats:
        """The `weights` (groups, pairs), scaled to sum to one in each kind."""
        return ratio(weights, np.take(self.summed(weights), self.kind, axis=1))

    def matrix(self, values: Floats, column: Ints, width: int, shared: bool = False) -> Any:
        """A sparse row for each group and kind, which has its pairs' `values` at their `column`.

        Each group has `width` columns of its own, unless they are `shared`.
        """
        from scipy.sparse import csr_array  # slow to import, and plain crosstabs never need it

        group = np.arange(len(values), dtype=np.int32)[:, None]
        columns = column.astype(np.int32) + group * np.int32(0 if shared else width)
        starts = np.r_[(self._starts + group * len(column)).ravel(), values.size].astype(np.int32)
        shape = len(values) * self.count, width * (1 if shared else len(values))
        return csr_array((values.ravel(), columns.ravel(), starts), shape=shape)

    def pinned(self, n: Floats) -> Floats:
        """The counts `n` (groups, kinds) of the kinds that allow one cell, summed by that cell."""
        alone = np.bincount(self.kind)[self.kind] == 1
        return self.by_cell(np.broadcast_to(alone, (len(n), len(alone))).astype(float), n)

    def by_cell(self, posterior: Floats, n: Floats) -> Floats:
        """The counts `n` (groups, kinds) divided by `posterior`: (groups, cells)."""
        return (self.matrix(posterior, self.cell, self.cells).T @ n.ravel()).reshape(len(n), -1)

    def by_bin(self, values: Floats) -> Floats:
        """(groups, kinds) to (groups, bins)."""
        return values @ (self.bin[:, None] == np.arange(self.bins)).astype(float)


def pairs_of(basis: Basis, pattern: Ints) -> tuple[Ints, Ints]:
    """For rows with these patterns: a row, and one of the basis's pairs, for each that it has."""
    first, last = (np.searchsorted(basis.pattern, each) for each in (pattern, pattern + 1))
    row = np.repeat(np.arange(len(pattern)), last - first)
    return row, np.arange(len(row)) + (last - np.cumsum(last - first))[row]
