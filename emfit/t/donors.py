"""Matching: a gap takes after the rows that hold its variable and whose predictions are nearest.

A row's prediction is the centre of the variable given all the others, with the row's other gaps
drawn at random, so that rows with different gaps can be compared. Each gap has a window of
neighbouring donors. A donor's value is shifted by the difference between the gap's prediction and
its own, on the scale of the model. That removes the bias of matching where donors are few, and
lets gaps lie beyond all of them.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..arrays import Bools, Floats, Ints
from .blocks import Block
from .bounds import Bounds
from .expectation import condition, each_row
from .model import Model
from .parameters import Distribution
from .windows import SortedRows, Windows, running_sums

# Linearity is trusted for predictions within this many of their standard deviations.
_TRUSTED = 3.5
# With this share of the values at a bound, the model's symmetric errors say little.
_PILED = 0.05
# The largest of fewer values than this is too low a cap for a skewed total.
_FEW_DONORS = 200


def completed_rows(
    blocks: Iterable[Block], at: Distribution, noise: Callable[[Block], Floats]
) -> tuple[Floats, Ints]:
    """The rows (groups, p, n) with normal draws in their gaps, and their `source` (groups, n).

    `noise` gives standard normal numbers that broadcast to a block's values.
    """
    rows, sources = [], []
    for block in blocks:
        given = condition(block, at)
        normal = noise(block) * np.sqrt(at.variance_ratio)[:, None, None]
        for gaps, root in zip(block.gaps, given.roots, strict=True):
            given.residual.reshape(-1)[gaps.cells] += each_row(root, gaps, normal.take(gaps.cells))
        rows.append(given.residual + at.location[:, :, None])
        sources.append(block.source)
    return np.concatenate(rows, axis=2), np.concatenate(sources, axis=1)


def predictions(completed: Floats, at: Distribution, j: int) -> Floats:
    """(groups, n): μ_j − Σ_{i≠j} P_ji (y_i − μ_i) / P_jj, for `completed` (groups, p, n)."""
    slopes = -at.precision[:, j] / at.precision[:, j, j, None]
    slopes[:, j] = 0
    intercept = at.location[:, j] - np.vecdot(slopes, at.location)
    return intercept[:, None] + (slopes[:, None] @ completed)[:, 0]


@dataclass(frozen=True)
class Column:
    """Variable j in the rows of a batch: all about its donors that no random draw changes."""

    model: Model
    j: int
    values: Floats  # (groups, n), on its own scale; NaN in gaps and padding
    known: Bools  # (groups, n)
    gaps: Bools  # (groups, n)
    count: Ints  # (groups,), of the known values

    @classmethod
    def of(cls, model: Model, j: int, source: Ints) -> "Column":
        """`source` (groups, n) holds rows of the observed values, or −1 for padding."""
        own = np.where(source < 0, np.nan, model.observed.values[source, j])
        known = ~np.isnan(own)
        return cls(model, j, own, known, ~known & (source >= 0), known.sum(1))

    @property
    def bounds(self) -> Bounds:
        return self.model.observed.bounds

    @property
    def logged(self) -> bool:
        return self.j in self.model.columns.variables.transformed

    @cached_property
    def share_at_bounds(self) -> Floats:
        """(groups,), or 0 where it is too small to matter."""
        share = self.at_bound(self.values).sum(1) / self.count
        return np.where(share > _PILED, share, 0)

    @cached_property
    def largest(self) -> Floats:
        """(groups,)"""
        return np.fmax.reduce(self.values, axis=1)

    def at_bound(self, values: Floats) -> Bools:
        return (values == self.bounds.lower[self.j]) | (values == self.bounds.upper[self.j])

    def shifted(self, group: Ints, values: Floats, shift: Floats) -> Floats:
        """`values` on their own scale, after a shift on the scale of the model."""
        variables = self.model.columns.variables
        moved = variables.back(self.j, variables.forward(self.j, values) + shift)
        if self.logged:
            # A slope from a handful of donors may be wild, and an exponential makes it wilder.
            moved = np.minimum(moved, (self.largest * np.sqrt(self.count))[group])
        return self.bounds.clip(self.j, moved)

    def centred(self, terms: Floats) -> Floats:
        """`terms` (groups, n) less their mean among the donors."""
        return terms - (np.vecdot(terms, self.known) / self.count)[:, None]

    def nearest_known(self, group: Ints, values: Floats, beyond: Bools) -> Floats:
        """The nearest value that a donor holds. Those allowed `beyond` all of them may stay so."""
        ordered, last = self._sorted.ordered, self.count[group] - 1
        place = self._sorted.count_below(group, values)
        below = ordered[group, np.maximum(place - 1, 0)]
        above = ordered[group, np.minimum(place, last)]
        nearest = np.where(values - below < above - values, below, above)
        outside = (place == 0) | (place > last)
        if self.logged:
            outside &= beyond | (last < _FEW_DONORS)
        else:
            # A score with values piled up at one end may well stop at the other.
            outside &= beyond & (self.share_at_bounds[group] == 0)
        free = np.rint(values) if self.bounds.whole[self.j] else values
        return np.where(outside, self.bounds.clip(self.j, free), nearest)

    @cached_property
    def _sorted(self) -> SortedRows:
        return SortedRows(np.sort(np.fmin(self.values, np.inf), axis=1))


class Donors:
    """A column's donors, by their `predicted` (groups, n) in standardised units.

    The methods take each gap's `group` and its prediction, in arrays that broadcast.
    """

    def __init__(self, column: Column, predicted: Floats) -> None:
        self.column = column
        self.windows = Windows(predicted, column.known, column.gaps, column.share_at_bounds > 0)
        at, j = column.model.distribution, column.j
        residual = at.variance_ratio / at.precision[:, j, j]
        reach = _TRUSTED * np.sqrt(np.fmax(at.variance_ratio * at.scatter[:, j, j] - residual, 0))
        self.trusted = at.location[:, j] - reach, at.location[:, j] + reach
        trusted = np.clip(predicted, *(end[:, None] for end in self.trusted))
        x = column.centred(trusted) * column.known
        squares = np.vecdot(x, x)
        self.slope = _slope(column, x)
        # The slope's variance, relative to its square. It matters only under an exponential.
        self.slope_variance = np.where(column.logged & (squares > 0), residual / squares, 0)
        self.values = self.windows.in_order(column.values)
        self.trends = self.windows.in_order(self.slope[:, None] * trusted)

    def trend(self, group: Ints, predicted: Floats) -> Floats:
        """Predictions on the scale of the model, up to a constant that differences cancel."""
        least, most = self.trusted
        return self.slope[group] * np.clip(predicted, least[group], most[group])

    def value(self, group: Ints, predicted: Floats, donor: Ints, error: Floats | float) -> Floats:
        """What each `donor` would hold at the gap's prediction. One at a bound stays there."""
        value = self.values[group, donor]
        shift = self._unbiased(group, self.trend(group, predicted) - self.trends[group, donor])
        shifted = self.column.shifted(group, value, shift + error)
        return np.where(self.column.at_bound(value), value, shifted)

    def mean(self, group: Ints, predicted: Floats) -> Floats:
        """The mean of the window's values on their own scale, shifted to the gap's prediction.

        This is a survey's difference estimator, or after a logarithm its ratio estimator.
        """
        start, stop = self.windows.around(group, predicted)
        value, trend, movable = (self._sums[:, group, stop] - self._sums[:, group, start]) / (
            stop - start
        )
        if self.column.logged:
            shift = self._unbiased(group, self.trend(group, predicted) - np.log(trend))
        else:
            shift = (self.trend(group, predicted) - trend) * movable
        return self.column.shifted(group, value, shift)

    @cached_property
    def _sums(self) -> Floats:
        trends = np.exp(self.trends) if self.column.logged else self.trends
        return running_sums(np.stack([self.values, trends, ~self.column.at_bound(self.values)]))

    def _unbiased(self, group: Ints, shift: Floats) -> Floats:
        """A shift less half its variance, by which the mean of its exponential would be high."""
        return shift - shift**2 * self.slope_variance[group] / 2


def _slope(column: Column, x: Floats) -> Floats:
    """(groups,): the shift for one unit of prediction. `x` holds the donors' own, centred.

    It is the model's unit, unless values pile up at a bound. Those do not move, which flattens
    the fitted line by their share. Under a logarithm the opposite holds: the logs of mostly zero
    charges rise far faster than the log of their mean, which a Poisson regression follows.
    """
    columns, share = column.model.columns, column.share_at_bounds
    unit = columns.scale[:, column.j]
    if not column.logged:
        return unit / np.maximum(1 - share, 0.25)
    if not share.any():
        return unit
    y = np.where(column.known, np.exp(columns.variables.forward(column.j, column.values)), 0)
    target, slope = np.vecdot(x, y) / y.sum(1), np.zeros(len(x))
    for _ in range(5):
        # Newton's method, on Σ x y / Σ y = Σ x exp(b x) / Σ exp(b x).
        weight = np.exp(slope[:, None] * x) * column.known
        first, second = (np.vecdot(power, weight) / weight.sum(1) for power in (x, x * x))
        slope = np.fmin(np.fmax(slope + (target - first) / (second - first**2), 0), 1.5 * unit)
    return np.where(share > 0, slope, unit)
