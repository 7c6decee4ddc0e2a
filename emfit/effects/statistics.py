"""The mean, median and total of a number in each cell of a margin."""

from collections.abc import Sequence

import numpy as np

from ..arrays import Floats, only_where, positive
from ..counts.linearised import Linearised
from ..counts.quantity import RATIO, REAL, Quantity, Total
from . import tuning
from .layout import Layout, TableQuantity
from .tables import FittedTable


def outcome_statistics(
    fitted: FittedTable[Linearised], variables: Sequence[int], number: int | None = None
) -> dict[str, Quantity]:
    """By name, for the cells of the `variables`. The `number` is by default the outcome."""
    number = fitted.outcome if number is None else number
    assert number is not None
    sums = fitted.layout(variables, number)
    mean = Mean(sums)
    median = Median(fitted.layout([*variables, number]), mean)
    return {"mean": mean, "median": median, "total": Total(CellTotal(sums))}


class _OfSums(TableQuantity):
    def __init__(self, layout: Layout) -> None:
        assert layout.number is not None
        self.layout, self.variables, self.bins = layout, layout.columns, layout.bins[layout.number]
        self.scale = REAL if self.bins.has_negatives else RATIO

    def known_share(self, table: Floats) -> Floats:
        return table[:, self.layout.known]


class CellTotal(_OfSums):
    """The cell's total, for one record of the whole group."""

    def value(self, table: Floats) -> Floats:
        empty = table[:, self.layout.shares] == 0
        return only_where((self.known_share(table) > 0) | empty, table[:, self.layout.totals])

    def gradient(self, table: Floats) -> Floats:
        return np.eye(self.layout.slots, self.layout.size, self.layout.totals.start)[None]


class Mean(_OfSums):
    def value(self, table: Floats) -> Floats:
        mean = table[:, self.layout.totals] / positive(table[:, self.layout.shares])
        return only_where(self.known_share(table) > 0, mean)

    def gradient(self, table: Floats) -> Floats:
        layout, each = self.layout, np.arange(self.layout.slots)
        gradient = np.zeros((len(table), layout.slots, layout.size))
        by_total = 1 / positive(table[:, layout.shares])
        gradient[:, each, layout.totals.start + each] = by_total
        gradient[:, each, each] = -self.value(table) * by_total
        return gradient


class Median(TableQuantity):
    """Its table has each cell's histogram. Its interval is Woodruff's, from the share below it."""

    def __init__(self, layout: Layout, mean: Mean) -> None:
        self.layout, self.variables, self.scale = layout, layout.columns, mean.scale
        self.mean, self.below = mean, BelowMedian(layout, mean)

    def value(self, table: Floats) -> Floats:
        return self.quantile(table, 0.5)

    def quantile(self, table: Floats, share: Floats | float) -> Floats:
        histogram = self.below.histogram(table)
        return only_where(np.any(histogram, axis=2), self.mean.bins.quantile(histogram, share))

    def limits(self, table: Floats, reach: Floats) -> tuple[Floats, Floats]:
        """Where the interval of the share below it goes `reach` to each side."""
        lower, upper = (self.quantile(table, 0.5 + each) for each in (-reach, reach))
        return only_where(~np.isnan(reach), lower), only_where(~np.isnan(reach), upper)

    def sparsity(self, table: Floats) -> Floats:
        """One over the density at the median, (groups, Q)."""
        span = tuning.MEDIAN_SPAN
        return (self.quantile(table, 0.5 + span) - self.quantile(table, 0.5 - span)) / (2 * span)

    def gradient(self, table: Floats) -> Floats:
        return -self.sparsity(table)[:, :, None] * self.below.gradient(table)


class BelowMedian(TableQuantity):
    """The share of records below the estimated median, which is held still."""

    def __init__(self, layout: Layout, mean: Mean) -> None:
        self.layout, self.bins = layout, mean.bins

    def histogram(self, table: Floats) -> Floats:
        """(groups, Q, bins)."""
        return np.fmax(table, 0).reshape(len(table), -1, self.bins.count)

    def value(self, table: Floats) -> Floats:
        return np.where(self.histogram(table).any(2), 0.5, np.nan)

    def gradient(self, table: Floats) -> Floats:
        histogram = self.histogram(table)
        groups, cells, bins = histogram.shape
        below = np.clip(self.bins.position(histogram, 0.5)[:, :, None] - np.arange(bins), 0, 1)
        gradient, each = np.zeros((groups, cells, cells, bins)), np.arange(cells)
        gradient[:, each, each] = (below - 0.5) / positive(histogram.sum(2, keepdims=True))
        return gradient.reshape(groups, cells, -1)
