"""The mean, median and total of a numeric outcome in each cell of a margin."""

from typing import TYPE_CHECKING

import numpy as np

from ..arrays import Floats, only_where
from ..counts.quantity import RATIO, REAL, Quantity, Total, positive
from .layout import Layout, TableQuantity

if TYPE_CHECKING:
    from .bins import Bins

# The outcome's density at its median is measured between the quantiles this far to either side.
_SPAN = 0.1


def outcome_statistics(layout: Layout, margin: int) -> dict[str, Quantity]:
    """By name, for the cells of one of the layout's margins, in the table's order."""
    part = Part(layout, margin)
    return {"mean": Mean(layout, margin), "median": Median(layout, margin), "total": Total(part)}


class _Statistic(TableQuantity):
    bins: "Bins"
    variables: list[int]

    def __init__(self, layout: Layout, margin: int) -> None:
        assert layout.bins is not None
        self.layout, self.bins, self.margin = layout, layout.bins, margin
        self.variables = sorted(layout.margins[margin])
        self.scale = REAL if self.bins.has_negatives else RATIO
        self.rows = slice(layout.margin_start(margin), layout.margin_start(margin + 1))
        self.members = layout.membership[self.rows]

    def known_share(self, table: Floats) -> Floats:
        return table[:, self.layout.known] @ self.members.T

    def _summed(self, table: Floats) -> tuple[Floats, Floats]:
        """Each cell's share of the records and its part of the outcome, (groups, Q) each."""
        shares, totals = (table[:, block] for block in (self.layout.shares, self.layout.totals))
        return shares @ self.members.T, totals @ self.members.T

    def _blank_gradient(self, table: Floats) -> Floats:
        return np.zeros((len(table), len(self.members), self.layout.size))


class Part(_Statistic):
    """The cell's total, for one record of the whole group."""

    def value(self, table: Floats) -> Floats:
        share, total = self._summed(table)
        return only_where((self.known_share(table) > 0) | (share == 0), total)

    def gradient(self, table: Floats) -> Floats:
        gradient = self._blank_gradient(table)
        gradient[..., self.layout.totals] = self.members
        return gradient


class Mean(_Statistic):
    def value(self, table: Floats) -> Floats:
        share, total = self._summed(table)
        return only_where(self.known_share(table) > 0, total / positive(share))

    def gradient(self, table: Floats) -> Floats:
        gradient, by_total = self._blank_gradient(table), 1 / positive(self._summed(table)[0])
        gradient[..., self.layout.totals] = by_total[:, :, None] * self.members
        gradient[..., self.layout.shares] = (
            -self.value(table)[:, :, None] * gradient[..., self.layout.totals]
        )
        return gradient


class _OfHistogram(_Statistic):
    def histogram(self, table: Floats) -> Floats:
        """(groups, Q, bins)."""
        flat = np.maximum(table[:, self.layout.histograms], 0)
        return flat.reshape(len(table), -1, self.bins.known)[:, self.rows]

    def quantile(self, table: Floats, share: Floats | float) -> Floats:
        found = self.bins.quantile(self.histogram(table), share)
        return only_where(self.known_share(table) > 0, found)


class BelowMedian(_OfHistogram):
    """The share of records below the estimated median, which is held still."""

    def value(self, table: Floats) -> Floats:
        return only_where(self.known_share(table) > 0, np.full(self.known_share(table).shape, 0.5))

    def gradient(self, table: Floats) -> Floats:
        histogram, bins = self.histogram(table), self.bins.known
        below = np.clip(self.bins.position(histogram, 0.5)[:, :, None] - np.arange(bins), 0, 1)
        gradient, row = self._blank_gradient(table), np.arange(len(self.members))[:, None]
        column = self.layout.histograms.start + (self.rows.start + row) * bins + np.arange(bins)
        gradient[:, row, column] = (below - 0.5) / positive(histogram.sum(2, keepdims=True))
        return gradient


class Median(_OfHistogram):
    """Its interval is Woodruff's: the quantiles at the limits of `below`."""

    def __init__(self, layout: Layout, margin: int) -> None:
        super().__init__(layout, margin)
        self.below = BelowMedian(layout, margin)

    def value(self, table: Floats) -> Floats:
        return self.quantile(table, 0.5)

    def gradient(self, table: Floats) -> Floats:
        rise = self.quantile(table, 0.5 + _SPAN) - self.quantile(table, 0.5 - _SPAN)
        return -(rise / (2 * _SPAN))[:, :, None] * self.below.gradient(table)
