"""The counts of a run of groups, in the forms that fitting and reporting need."""

from collections.abc import Sequence
from dataclasses import replace
from math import prod

import numpy as np

from ..arrays import Floats
from ..counts.sums import Counts
from .table import PatternTable


class Sample:
    """Its arrays of counts are (groups, patterns), stacked over the linkages."""

    def __init__(self, table: PatternTable, counts: Counts) -> None:
        self.table, self.counts, self.linkages = table, counts, counts.linkages
        patterns, weighted = len(table.patterns), counts.design is not None
        self.real = np.asfortranarray(counts.table(counts.fitted, patterns))
        records = counts.table(counts.n, patterns) if weighted else self.real
        self.counted = counts.table(counts.counted, patterns) if weighted else records
        self.n = records.sum(1) / counts.linkages
        self.complete_cases = records[:, table.complete] / counts.linkages
        self.pseudo = table.pseudo_counts(counts.linkages)
        # What is fitted: the records alone, and with the pseudo-counts.
        self.observed = self.smoothed = self.real * table.informative
        self.empty = ~self.observed.any(1)
        if self.pseudo.any():
            self.smoothed = (self.observed + self.pseudo * table.informative) * ~self.empty[:, None]
        self.outweighed = ~self.empty & (self.pseudo.sum() > self.counted.sum(1))

    def naive(self, variables: Sequence[int] | None = None) -> Floats:
        """The shares (groups, cells) among the records that have all of `variables`.

        Only their table means anything: it is spread evenly over the other variables' levels.
        """
        table = self.table
        if variables is None or len(variables) == len(table.shape):
            complete = np.asfortranarray(self.real[:, table.complete])
            return _shares_of(complete, complete)
        sizes = [size if v in variables else 1 for v, size in enumerate(table.shape)]
        levels = table.patterns * np.isin(range(len(sizes)), variables)
        known = np.all(levels < np.array(sizes), axis=1)
        cell = np.ravel_multi_index(tuple(levels.T), sizes, mode="clip")
        entries = self.counts.take(known[self.counts.pattern])
        margin = replace(entries, pattern=cell[entries.pattern]).table(entries.weight, prod(sizes))
        cells = np.broadcast_to(margin.reshape(-1, *sizes), (len(margin), *table.shape))
        cells = cells.reshape(len(margin), table.cells)
        return _shares_of(cells, cells)

    def bounds(self) -> tuple[Floats, Floats]:
        """The share of records known to be in each cell, and the share that could be."""
        table = self.table
        known = table.coarsening.apply_transpose(self.real * (table.cells_allowed == 1))
        could = table.coarsening.apply_transpose(self.real)
        lower, upper = (_shares_of(each * table.possible, self.real) for each in (known, could))
        return lower, np.minimum(upper, 1)

    def cases(self) -> Floats:
        """The complete cases of each cell in one linkage, (groups, cells).

        Records count for no more than their weight, since those without any support nothing.
        """
        complete = self.table.complete
        return np.minimum(self.counted[:, complete], self.real[:, complete]) / self.linkages

    def support(self) -> Floats:
        """`cases`, with the pseudo-counts."""
        return self.cases() + self.pseudo[self.table.complete] / self.linkages


def _shares_of(counts: Floats, whole: Floats) -> Floats:
    total = whole.sum(1, keepdims=True)
    return counts / np.where(total > 0, total, np.nan)
