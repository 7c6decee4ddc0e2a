"""Matching: a gap takes after the rows that hold its variable and whose predictions are nearest.

A row's prediction is the centre of the variable given all the others, with the row's other gaps
drawn at random, so that rows with different gaps can be compared. Each gap has a window of
neighbouring donors, whose values are carried along a trend to the gap's own prediction. That
removes the bias of matching where donors are few, and lets gaps lie beyond all of them.

Where values pile up at a bound there are two questions, each with its own window and trend:
whether a value is off the bound, and if so how far.
"""

from collections.abc import Iterable

import numpy as np
from scipy.special import expit, ndtri

from ..arrays import Bools, Floats, Ints
from .blocks import Block
from .bounds import PILED
from .expectation import condition, each_row
from .model import Model
from .parameters import Distribution, diagonal
from .streams import Streams
from .trends import Scale, log_mean, log_odds
from .windows import SortedRows, Window, Windows, running_sums, window_means

# The largest of fewer values than this is too low a cap for a skewed total.
_FEW_DONORS = 200
# A few skewed values seldom show how far their mean may be off. So a copy's level varies more than
# a bootstrap's, by this over the number of donors. Simulations at 50 rows set it.
_SKEW_ALLOWANCE = 400
SPARE_LOTS = 3


def completed_rows(block: Block, at: Distribution, streams: Streams) -> Floats:
    """The block's values with normal draws in their gaps. One stream may serve all its groups."""
    given, (_, p, n) = condition(block, at), block.values.shape
    noise = streams.normal(np.arange(len(streams.generators)), n, p).T
    normal = noise * np.sqrt(at.variance_ratio)[:, None, None]
    for gaps, root in zip(block.gaps, given.roots, strict=True):
        given.residual.reshape(-1)[gaps.cells] += each_row(root, gaps, normal.take(gaps.cells))
    return given.residual + at.location[:, :, None]


def regressions(at: Distribution) -> tuple[Floats, Floats]:
    """Of each variable on the rest: intercepts (groups, p, 1) and slopes (groups, p, p)."""
    slopes = np.eye(at.location.shape[1]) - at.precision / diagonal(at.precision)[:, :, None]
    return at.location[:, :, None] - slopes @ at.location[:, :, None], slopes


def predictions(
    blocks: Iterable[Block], at: Distribution, keys: Iterable[str]
) -> tuple[list[Floats], Ints]:
    """Each block's predictions (groups, p, n), and the `source` (groups, n) of all their rows.

    `keys` name each group's noise, or one for all. Shared noise errs the same way in every group,
    which would bias a total over them.
    """
    # A seed of its own makes the filled values the same for every `seed`.
    streams, (intercepts, slopes) = Streams.of(0, keys, "predictions"), regressions(at)
    predicted, sources = [], []
    for block in blocks:
        predicted.append(intercepts + slopes @ completed_rows(block, at, streams))
        sources.append(block.source)
    return predicted, np.concatenate(sources, axis=1)


class Donors:
    """Variable j in the rows `source` (groups, n), by their `predicted` from `predictions`.

    A value is `origin` + `sign` × its size. The methods take each gap's `group` and its score, in
    arrays that broadcast.
    """

    def __init__(self, model: Model, j: int, predicted: list[Floats], source: Ints) -> None:
        self.j, self.bounds = j, model.observed.bounds
        self.logged = j in model.columns.variables.transformed
        values = np.where(source < 0, np.nan, model.observed.values[source, j])
        self.known, each = ~np.isnan(values), np.arange(len(source))[:, None]
        self.count, self.largest = self.known.sum(1), np.fmax.reduce(values, axis=1)

        lower, upper = self.bounds.lower[j], self.bounds.upper[j]
        at_lower, at_upper = ((values == end).sum(1) for end in (lower, upper))
        ceiling = (at_upper > at_lower) & (not self.logged)
        pile = np.where(ceiling, at_upper, at_lower)
        self.piled = (pile > PILED * self.count) & (pile < self.count)
        self.origin = np.where(self.piled, np.where(ceiling, upper, lower), 0)
        self.sign = np.where(self.piled & ceiling, -1, 1)
        sizes = np.where(self.known, self.sign[:, None] * (values - self.origin[:, None]), 0)
        off = self.known & ~(self.piled[:, None] & (sizes == 0))
        self._seen = SortedRows(np.sort(np.where(off, values, np.inf), axis=1))
        # These sizes are carried by a factor, which keeps them positive. The others are shifted.
        self.scaled = self.piled | self.logged

        at = model.distribution
        explained = at.variance_ratio * (at.scatter[:, j, j] - 1 / at.precision[:, j, j])
        score = np.where(source < 0, np.nan, np.concatenate([part[:, j] for part in predicted], 1))
        self.scale = Scale.of(score, np.sqrt(explained), self.scaled)
        score = np.nan_to_num(self.scale.score(each, score))

        self._slope, self._line = model.columns.scale[:, j] * self.scale.unit, None
        # A wild predictor must give no wild value, even along the model's own line.
        self._reach = 3 * np.abs(score * off).max(1)
        if self.scaled.any():
            self._line, squares = log_mean(score, sizes, off)
            self._doubt = np.sqrt(_SKEW_ALLOWANCE * (squares + 1) / off.sum(1) ** 3.0)
            # A slope from a handful of donors may be wild, and an exponential makes it wilder.
            self._most = sizes.max(1) * np.sqrt(off.sum(1))
        self._pile = _Pile(score, off, self.known, self.piled) if self.piled.any() else None
        self.windows = Windows(score, off, self.piled)
        trend = self._trend(each, score)
        residuals = np.where(self.scaled[:, None], sizes * np.exp(-trend), sizes - trend)
        self._residuals = self.windows.in_order(residuals)
        self._sums = running_sums(np.stack([self._residuals, self.windows.scores.ordered]))

    def chance(self, group: Ints, score: Floats, least: int = 0) -> Floats:
        """That each gap is off the bound, from a window of at `least` so many donors."""
        return self._pile.chance(group, score, least) if self._pile else np.ones(score.shape)

    def size(
        self,
        group: Ints,
        score: Floats,
        window: Window,
        donor: Ints | None = None,
        error: Floats | float = 0,
    ) -> Floats:
        """The trend, off by an `error`, with a `donor`'s residual or else the window's mean one."""
        residual, middle = window_means(self._sums, group, window)
        if donor is not None:
            residual = self._residuals[group, donor]
        trend = self._trend(group, score)
        if not (line := self._line):
            return trend + error + residual
        # An estimate is too high under an exponential, by half its variance.
        variance = (
            line.variance[group] * (line.offset(group, score) - line.offset(group, middle)) ** 2
        )
        mean = np.minimum(np.exp(trend - variance / 2), self._most[group])
        # 1 + tanh is near the exponential, but averages 1 however large the errors.
        scaled = mean * (1 + np.tanh(error)) * residual
        return np.where(self.scaled[group], scaled, trend + error + residual)

    def mean(self, group: Ints, score: Floats) -> Floats:
        size = self.size(group, score, self.windows.around(group, score))
        return self._value(group, self.chance(group, score) * size)

    def draw(
        self, group: Ints, row: Ints, predicted: Floats, error: Floats, lots: Floats
    ) -> Floats:
        """A value for each gap, given a draw of the `error` in its prediction.

        The donors' bootstrap carries the error of the level. `lots` (groups, n + `SPARE_LOTS`) are
        uniform: one for each donor's weight or gap's choice, and the rest for the trends.
        """
        score, up, down = self.scale.score(group, predicted + np.outer([0, 1, -1], error))
        lot, normal, lots = lots[group, row], ndtri(lots[:, -SPARE_LOTS:]).T, lots[:, :-SPARE_LOTS]
        error = (self._trend(group, up) - self._trend(group, down)) / 2
        if self._line:
            # Beside a pile, the model's own error says little about this slope's.
            own = self._line.error(group, score, normal[0] * self.piled)
            error += np.where(self.scaled[group], own + (self._doubt * normal[1])[group], 0)
        if self._pile:
            # What is left of a lot that falls off the bound is uniform again.
            lot = lot / self._pile.redrawn(group, score, (up - down) / 2, lots, normal[2])
        window = self.windows.around(group, score)
        size = self.size(group, score, window, self.windows.pick(group, window, lots, lot), error)
        return np.where(lot < 1, self.nearest_seen(group, score, size), self.origin[group])

    def nearest_seen(self, group: Ints, score: Floats, size: Floats) -> Floats:
        """The nearest value to this size that a donor holds, unless it may lie beyond them all."""
        values, last = self._value(group, size), self.windows.count[group] - 1
        place = self._seen.count_below(group, values)
        below = self._seen.ordered[group, np.maximum(place - 1, 0)]
        above = self._seen.ordered[group, np.minimum(place, last)]
        nearest = np.where(values - below < above - values, below, above)
        outside = (place == 0) | (place > last)
        # A value that is off a bound stays off it.
        outside &= ~self.piled[group] | ((place == 0) == (self.sign[group] < 0))
        few = self.scaled[group] & (last < _FEW_DONORS)
        outside &= few | (self.windows.beyond(group, score) > 1e-6)
        free = self.bounds.clip(self.j, np.rint(values)) if self.bounds.whole[self.j] else values
        return np.where(outside, free, nearest)

    def _trend(self, group: Ints, score: Floats) -> Floats:
        """The log of the mean size where sizes are scaled, and otherwise the model's own line."""
        straight = self._slope[group] * np.clip(score, -self._reach[group], self._reach[group])
        if not self._line:
            return straight
        return np.where(self.scaled[group], self._line.at(group, score), straight)

    def _value(self, group: Ints, size: Floats) -> Floats:
        return self.bounds.clip(self.j, self.origin[group] + self.sign[group] * size)


class _Pile:
    """The chance that a value is `off` its bound: 1 in the groups that are not `piled`."""

    def __init__(self, score: Floats, off: Bools, known: Bools, piled: Bools) -> None:
        self.windows, self.piled = Windows(score, known, piled), piled
        self.line = log_odds(score, off, known)
        fitted = expit(self.line.at(np.arange(len(score))[:, None], score))
        self.terms = np.stack(list(map(self.windows.in_order, np.stack([known, off, fitted]))))
        self.sums = running_sums(self.terms)

    def chance(self, group: Ints, score: Floats, least: int = 0) -> Floats:
        return self._carried(
            group, self.windows.around(group, score, least), self.sums, self.line.at(group, score)
        )

    def redrawn(
        self, group: Ints, score: Floats, error: Floats, lots: Floats, normal: Floats
    ) -> Floats:
        odds = self.line.at(group, score + error) + self.line.error(group, score, normal)
        sums = running_sums(self.terms * self.windows.bootstrap(lots))
        return self._carried(group, self.windows.around(group, score), sums, odds)

    def _carried(self, group: Ints, window: Window, sums: Floats, odds: Floats) -> Floats:
        """The window's share, less a part of whichever outcome the trend makes rarer at the gap."""
        weight, off, fitted = window_means(sums, group, window)
        share, fitted, own = off / weight, fitted / weight, expit(odds)
        rising = 1 - (1 - share) * np.fmin((1 - own) / (1 - fitted), 1)
        return np.where(self.piled[group], np.where(own < fitted, share * own / fitted, rising), 1)
