"""Matching: a gap takes after the rows that hold its variable and whose scores are nearest.

Each gap has a window of such donors, whose sizes are carried along a trend to the gap:

    size of the donor × exp(trend at the gap − trend at the donor)    where sizes are scaled,
    size of the donor + trend at the gap − trend at the donor         elsewhere.

That removes the bias of matching where donors are few, and lets gaps lie beyond all of them. Where
values pile up at a bound there are two questions, each with its own window and trend: whether a
value is off the bound, and if so how far.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import expit, ndtri

from ..arrays import Bools, Floats, Ints
from . import tuning
from .target import ENOUGH_ROWS, Target
from .trends import Points, Trend, log_mean, log_odds
from .windows import Window, Windows, running_sums, window_means


@dataclass(frozen=True)
class DonorPool:
    """Some donors of some of the batch's groups. Other arrays number the groups as it does."""

    target: Target
    groups: Ints  # (groups,), of the batch
    rows: Ints  # (groups, n), of the batch
    known: Bools  # (groups, n), False for gaps and padding
    piled: Bools  # (groups,): some of its donors are at the bound, and some are off it

    @classmethod
    def of(cls, target: Target) -> "DonorPool":
        groups, n = target.known.shape
        rows = np.broadcast_to(np.arange(n), (groups, n))
        return cls(target, np.arange(groups), rows, target.known, target.piled)

    def part(self, groups: Ints, kept: Bools) -> "DonorPool":
        """The donors of some of its `groups` that are `kept` (those groups, n), padded anew."""
        kept, off = kept & self.known[groups], self.off[groups]
        places = np.argsort(~kept, axis=1, kind="stable")[:, : kept.sum(1).max()]
        rows = np.take_along_axis(self.rows[groups], places, 1)
        piled = np.logical_and((kept & off).any(1), (kept & ~off).any(1))
        return DonorPool(
            self.target, self.groups[groups], rows, np.take_along_axis(kept, places, 1), piled
        )

    def thinned(self, step: int) -> "DonorPool":
        """Every `step`th row."""
        if step <= 1:
            return self
        return replace(self, rows=self.rows[:, ::step], known=self.known[:, ::step])

    def own(self, by_row: Floats) -> Floats:
        """Its entries (groups, n, ...) of an array that has all the batch's groups and rows."""
        groups, n, *rest = by_row.shape
        return by_row.reshape(groups * n, *rest).take(self.groups[:, None] * n + self.rows, 0)

    @cached_property
    def scaled(self) -> Bools:
        return self.target.scaled[self.groups]

    @cached_property
    def score(self) -> Floats:
        return self.own(self.target.score)

    @cached_property
    def sizes(self) -> Floats:
        target, groups = self.target, self.groups[:, None]
        sizes = target.sign[groups] * (self.own(target.values) - target.origin[groups])
        return np.where(self.known, sizes, 0)

    @cached_property
    def off(self) -> Bools:
        """The donors that are not in a pile."""
        return self.known & ~(self.piled[:, None] & (self.sizes == 0))

    def points(self) -> Points:
        """Made anew each time: kept for every variable, they would be p copies of the table."""
        group = np.arange(len(self.groups))[:, None]
        return Points(self.target.j, group, self.score, self.own(self.target.predictors.values))

    @cached_property
    def trends(self) -> "Trends":
        return Trends(self)


class Trends:
    """The `size` and `odds` trends of a pool, if any group needs them, and how its rows fit."""

    def __init__(self, pool: DonorPool) -> None:
        self._scaled, self._slope = pool.scaled, pool.target.slope[pool.groups]
        self._reach = tuning.LINE_REACH * np.abs(pool.score * pool.off).max(1)
        self._count = pool.off.sum(1)
        some, rows = pool.thinned(self._count.min() // ENOUGH_ROWS), pool.points()
        at = rows if some is pool else some.points()
        self.size = log_mean(at, some.sizes, some.off) if pool.scaled.any() else None
        self.odds = log_odds(at, some.off, some.known) if pool.piled.any() else None
        trend = self.at(rows)
        self.residuals = np.where(
            pool.scaled[:, None], pool.sizes * np.exp(-trend), pool.sizes - trend
        )
        self.chances = expit(self.odds.at(rows)) if self.odds else np.ones(1)

    def at(self, points: Points) -> Floats:
        """The log of the mean size where sizes are scaled, and otherwise the model's own line."""
        reach = self._reach[points.group]
        line = self._slope[points.group] * np.clip(points.score, -reach, reach)
        if not self.size:
            return line
        # An estimate is too high under an exponential, by half its variance.
        log_size = self.size.at(points) - self.size.variance(points) / 2
        return np.where(self._scaled[points.group], log_size, line)

    def error(self, points: Points, shift: Floats, normal: Floats) -> Floats:
        """A draw of the error of `at`, from the scores' `shift` and `normal` (groups, p + 1)."""
        group = points.group
        line = self._slope[group] * shift
        if not (size := self.size):
            return line
        # This is the error in the log of the level that a bootstrap of few skewed sizes misses.
        squares = size.dispersion * (self._count - 1) + 1
        level = np.sqrt(tuning.SKEW_ALLOWANCE * squares / self._count**3.0) * normal[:, 0]
        slopes = size.error(points, shift, normal[:, 1:])
        # 1 + tanh is near the exponential, but averages 1 however large the errors.
        return np.where(self._scaled[group], np.log1p(np.tanh(level[group] + slopes)), line)


class Donors:
    """A `pool` in the order of its scores. The methods take the points that gaps are `at`."""

    def __init__(self, pool: DonorPool) -> None:
        self.pool, self.count = pool, pool.known.sum(1)
        self.windows = Windows(pool.score, pool.off, pool.piled)
        self._residuals = self.windows.in_order(pool.trends.residuals)
        self._sums = running_sums(self._residuals)
        # A slope from a handful of donors may be wild, and an exponential makes it wilder.
        self._most = pool.sizes.max(1) * np.sqrt(self.windows.count)
        self._pile = _Pile(pool, pool.trends.odds) if pool.trends.odds else None

    def chance(self, at: Points, least: int = 0) -> Floats:
        """That each gap is off the bound, from a window of at `least` so many donors."""
        return self._pile.chance(at, least) if self._pile else np.ones(at.score.shape)

    def mean_size(self, at: Points) -> Floats:
        residual = window_means(self._sums, at.group, self.windows.around(at.group, at.score))
        return self.chance(at) * self._carry(at.group, self.pool.trends.at(at), residual)

    def size_of(self, donor: Ints, group: Ints, trend: Floats) -> Floats:
        """A `donor`'s size, carried to where the trend has this value."""
        return self._carry(group, trend, self._residuals[group, donor])

    def drawn_size(self, at: Points, row: Ints, shift: Floats, lots: Floats) -> Floats:
        """One size for each gap, which is in this `row` (gaps, 1) of the batch.

        `shift` (groups, n) is a draw of the error in the scores. `lots` (groups, n + 2p + 1) are
        uniform: one for each gap's choice or donor's weight, and the rest for the trends' errors.
        Both have all the batch's groups and rows.
        """
        pool, group, n = self.pool, at.group, shift.shape[1]
        # The donors' bootstrap carries the error of the level, so that is taken out of the shift.
        # A running sum rounds alike however far other groups pad this one.
        level = running_sums(pool.own(shift) * pool.known)[:, -1] / self.count
        shift = shift[pool.groups[group], row] - level[group]
        lot, of_donors, spare = lots[pool.groups[group], row], pool.own(lots), lots[pool.groups, n:]
        # A group's classes share the spare lots. Each turns them, so that it errs on its own.
        spare = (spare + of_donors[:, :1] * np.arange(1, spare.shape[1] + 1)) % 1
        of_odds, of_size = np.split(ndtri(spare), [at.predictors.shape[2]], axis=1)
        weights = -np.log(1 - of_donors)
        if self._pile:
            # What is left of a lot that falls off the bound is uniform again.
            lot = lot / self._pile.drawn_chance(at, shift, of_odds, weights)
        donor = self.windows.pick(group, self.windows.around(group, at.score), weights, lot)
        trend = pool.trends.at(at) + pool.trends.error(at, shift, of_size)
        return np.where(lot < 1, self.size_of(donor, group, trend), 0)

    def _carry(self, group: Ints, trend: Floats, residual: Floats) -> Floats:
        factor = np.minimum(np.exp(trend), self._most[group])
        return np.where(self.pool.scaled[group], factor * residual, trend + residual)


class _Pile:
    """The chance that a value is off its bound: 1 in the groups that are not piled."""

    def __init__(self, pool: DonorPool, odds: Trend) -> None:
        self.piled, self.odds = pool.piled, odds
        self.windows = Windows(pool.score, pool.known, pool.piled)
        by_row = np.stack([pool.known, pool.off, pool.trends.chances])
        self.terms = np.stack([self.windows.in_order(each) for each in by_row])
        self.sums = running_sums(self.terms)

    def chance(self, at: Points, least: int) -> Floats:
        window = self.windows.around(at.group, at.score, least)
        return self._carry(at.group, window, self.sums, self.odds.at(at))

    def drawn_chance(self, at: Points, shift: Floats, normal: Floats, weights: Floats) -> Floats:
        """The chance with a draw of the trend's error, and with the donors' bootstrap `weights`."""
        odds = self.odds.at(at) + self.odds.error(at, shift, normal)
        sums = running_sums(self.terms * self.windows.in_order(weights))
        return self._carry(at.group, self.windows.around(at.group, at.score), sums, odds)

    def _carry(self, group: Ints, window: Window, sums: Floats, odds: Floats) -> Floats:
        """The window's share, less a part of whichever outcome the trend makes rarer at the gap."""
        weight, off, fitted = window_means(sums, group, window)
        share, fitted, own = off / weight, fitted / weight, expit(odds)
        falling = share * own / fitted
        rising = 1 - (1 - share) * np.fmin((1 - own) / (1 - fitted), 1)
        return np.where(self.piled[group], np.where(own < fitted, falling, rising), 1)
