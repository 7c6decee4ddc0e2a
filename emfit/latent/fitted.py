"""The fitted latent model, kept. Its table is that of the truth and the variables."""

from dataclasses import replace
from functools import cached_property
from typing import Self

import numpy as np

from ..arrays import Bools, Floats, Ints, normalised, only_where, ratio
from ..counts.fitted import Fitted
from ..counts.information import is_level
from ..counts.linearised import Linearised
from ..counts.quantity import Cells, Quantity, Quotient
from ..counts.sums import Counts
from ..counts.variance import Variance, score_limits, sum_of_squares
from ..effects.tables import FittedTable
from ..results import stacked
from .climbing import HighestClimb, highest
from .identity import is_identified, stand_apart
from .likelihood import FLOOR
from .model import Model
from .naming import named
from .solution import Point, Solution, seen

# Solutions are kept between passes over the groups while they hold fewer numbers than this.
_KEPT = 10_000_000
# A flat direction comes from a stiff matrix, and has this many times the usual rounding error.
_LEEWAY = 1e3


class LatentRun(Linearised):
    """The fit to a run of groups. It blanks what the data do not determine."""

    def __init__(self, solution: Solution, counts: Counts, identified: Bools) -> None:
        self.solution, self.model, self.counts = solution, solution.model, counts
        self.terms, self.confidence = len(self.model.patterns), self.model.options.confidence
        self.usable = solution.usable & identified
        self.table = only_where(self.usable[:, None], self.table_at(solution.best))

    def table_at(self, point: Point) -> Floats:
        return self.model.table(point.theta)

    def along(self, point: Point, directions: Floats) -> Floats:
        """How the table moves along `directions` (groups, rows, parameters)."""
        return self.model.table(directions)

    @cached_property
    def directions(self) -> Floats:
        return self.along(self.solution.best, self.solution.best.root)

    @property
    def least_records(self) -> Floats:
        return self.solution.least_records

    @property
    def settles_reports(self) -> Bools:
        """(groups,), whether the accuracy of every report that occurs is determined."""
        model, solution = self.model, self.solution
        heard = solution.heard[:, None, None, :, model.report]
        moves = model.by_class(model.accuracies(solution.best.flat)) * heard
        return is_level(moves.reshape(len(moves), -1, 1), _LEEWAY)[:, 0] & ~np.isnan(
            self.table[:, 0]
        )

    def influence(self, slopes: Floats) -> Floats:
        return self.solution.best.influence(slopes)

    def model_variance(self, slopes: Floats) -> Floats:
        return sum_of_squares(slopes)

    def model_covariance(self, slopes: Floats) -> Floats:
        return slopes.mT @ slopes

    def divide(self, n: Floats) -> Floats:
        return np.maximum(super().divide(n), 0)

    def divided_influence(self, n: Floats, gradient: Floats) -> tuple[Floats, Floats]:
        """Records with other gaps than the fit's, as when they lack a report, move with it.

        They pull the table back by their own information, which is then not their share of all.
        """
        direct, slopes = super().divided_influence(n, gradient)
        fitted = self.solution.n
        records = fitted.sum(1, keepdims=True)
        lacking = fitted * ratio(n.sum(1, keepdims=True), records) - n
        groups, size, _ = slopes.shape
        scores = self.influence(np.broadcast_to(np.eye(size), (groups, size, size)))
        information = (scores.mT * (records * lacking)[:, None]) @ scores
        return direct, information @ np.nan_to_num(self.directions @ gradient)

    def value(self, quantity: Quantity) -> Floats:
        value, best = quantity.value(self.table), self.solution.best
        if not best.flat.any():
            return value
        slopes = quantity.slopes(self.table, self.along(best, best.flat))
        return only_where(is_level(slopes, _LEEWAY * np.maximum(np.abs(value), 1)), value)

    def naive(self, quantity: Quantity) -> Floats:
        model = self.model
        classes = model.naive_pairs(quantity.variables or range(len(model.shape)))
        n = self.solution.n[:, None] * normalised(classes).T
        table = (n @ normalised(model.allowed)).reshape(len(n), -1)
        return quantity.value(only_where(np.any(table, axis=1, keepdims=True), normalised(table)))

    def limits(
        self, quantity: Quantity, value: Floats, variance: Variance
    ) -> tuple[Floats, Floats]:
        """From the curvature of the nearby fit, which the maximum lacks at a boundary."""
        nearby, scale = self.solution.nearby, quantity.scale
        table, multiple = self.table_at(nearby), variance.multiple(self.confidence)
        centre = quantity.value(table)
        slopes = quantity.slopes(table, self.along(nearby, nearby.root))
        squared = sum_of_squares(slopes)
        if not self.counts.is_simple:
            squared *= variance.design_effect(self.mean_design_effect)
        if scale.high == np.inf:
            reach = multiple * np.sqrt(squared) * scale.derivative(centre)
            links = scale.link(value), scale.link(centre)
            return scale.inverse(np.minimum(*links) - reach), scale.inverse(
                np.maximum(*links) + reach
            )
        # Wilson's limits take the variance to fade towards the ends of the range. Doubt about the
        # classes does not, so each limit goes at least half way to the symmetric one.
        lower, upper = score_limits(scale, value, centre, squared, multiple)
        reach = multiple * np.sqrt(np.fmax(variance.total, 0))
        lower, upper = (
            np.minimum(lower, (lower + value - reach) / 2),
            np.maximum(upper, (upper + value + reach) / 2),
        )
        return np.clip(lower, scale.low, value), np.clip(upper, value, scale.high)


class ReportsRun(LatentRun):
    """The same fit, with a table of p(state, reported level) for every report."""

    def table_at(self, point: Point) -> Floats:
        joint = self.model.shares(point.theta)[..., None] * self.model.accuracies(point.theta)
        return joint.reshape(len(joint), -1)

    def along(self, point: Point, directions: Floats) -> Floats:
        shares, accuracies, theta = self.model.shares, self.model.accuracies, point.theta[:, None]
        moves = shares(directions)[..., None] * accuracies(theta)
        moves += shares(theta)[..., None] * accuracies(directions)
        return moves.reshape(*directions.shape[:2], -1)

    def naive(self, quantity: Quantity) -> Floats:
        """Each report against the majority."""
        model = self.model
        said = np.hstack([model.said(at) for at in range(len(model.reports))])
        states = model.majority[:, :, None] & model.open[:, None]
        states &= (model.open.sum(1) == 1)[:, None, None]
        table = (self.solution.n[:, None] * states.reshape(len(states), -1).T) @ said
        return quantity.value(table.reshape(len(table), -1))


class Accuracy(Quotient):
    """p(reported level | truth), of a `ReportsRun`: by true level, then report, then level.

    It is over all circumstances together, or else for each state `apart`.
    """

    def __init__(self, model: Model, apart: bool = False) -> None:
        self._pooled = 1 if apart else model.circumstances
        self._same = np.equal.outer(model.report, model.report).astype(float)

    def parts(self, x: Floats) -> tuple[Floats, Floats]:
        joint = x.reshape(-1, self._pooled, len(self._same)).sum(1)
        return joint.reshape(*x.shape[:-1], -1), (joint @ self._same).reshape(*x.shape[:-1], -1)


class FittedLatent(FittedTable[LatentRun]):
    """Each run of groups is fitted when it is first asked for, and only then."""

    def __init__(self, model: Model, counts: Counts, like: Floats | None = None) -> None:
        """Unnamed classes are numbered `like` that θ, or else like those of all groups pooled."""
        # A run works on the patterns of all its groups, so runs are short where those are many.
        work = model.states * len(model.patterns) * max(len(model.cover), 8)
        super().__init__(counts, work // 16 + model.size**2 // 2 + 1)
        self.model, self.identified, self._like = model, is_identified(model), like
        self.levels = model.shape
        # Of pooled groups: those that pooling would bias, which get no estimates.
        self.apart = np.zeros(counts.groups, dtype=bool)
        self._maxima: dict[int, HighestClimb] = {}
        self._solutions: dict[int, Solution] = {}
        self._refits: dict[bytes, Self] = {}
        if like is None and not model.named and counts.groups > 1:
            pooled = np.bincount(counts.pattern, counts.fitted, len(model.patterns))[None].astype(
                float
            )
            self._like = self._maximum(pooled).theta[0]

    def linearise(self, run: slice, counts: Counts) -> LatentRun:
        model = self.model
        if (solution := self._solutions.get(run.start)) is None:
            n = counts.table(counts.fitted, len(model.patterns))
            if run.start not in self._maxima:
                self._maxima[run.start] = self._maximum(n)
            solution = Solution(model, n, counts, self._maxima[run.start])
            if self.counts.groups * (model.states * n.shape[1] + model.size**2) < _KEPT:
                self._solutions[run.start] = solution
        return LatentRun(solution, counts, self.identified & ~self.apart[run])

    @cached_property
    def maximum(self) -> HighestClimb:
        """Of every group."""
        return stacked([part.solution.maximum for _, part in self.runs()])

    def refit(self, counts: Counts) -> Self:
        if (key := counts.group.tobytes()) not in self._refits:
            pooled = self._refits[key] = type(self)(self.model, counts, self._like)
            unfitted = np.any(np.isnan(self.value(Cells())), axis=1)
            pooled.apart = stand_apart(self.model, self.counts, unfitted, counts)
        return self._refits[key]

    @property
    def reports(self) -> "FittedReports":
        return FittedReports(self)

    def cell_weights(self, entries: Ints) -> tuple[Ints, Ints, Floats]:
        group, pattern = self.counts.group[entries], self.counts.pattern[entries]
        row, cell = np.nonzero(np.tile(self.model.allowed[pattern], self.model.classes))
        weights = self.value(Cells())[group[row], cell]
        chance = chances(self.model, self.maximum.theta, group, pattern)
        return row, cell, weights * chance[row, self.model.state[cell]]

    def _maximum(self, n: Floats) -> HighestClimb:
        found = highest(*seen(self.model, n))
        return replace(found, theta=named(self.model, found.theta, n, self._like))


class FittedReports(Fitted[ReportsRun]):
    """The `latent` fit, of which `Accuracy` can be asked."""

    def __init__(self, latent: FittedLatent) -> None:
        super().__init__(latent.counts, latent.width)
        self.latent = latent

    def linearise(self, run: slice, counts: Counts) -> ReportsRun:
        part = self.latent.linearise(run, counts)
        return ReportsRun(part.solution, counts, part.usable)

    def refit(self, counts: Counts) -> Self:
        return type(self)(self.latent.refit(counts))


def chances(model: Model, theta: Floats, group: Ints, pattern: Ints) -> Floats:
    """p(a row's reports | t), but for a factor: (rows, states)."""
    logs = np.log(model.rows(theta) @ model.cover.T + FLOOR)
    logs = np.concatenate([logs, np.zeros((*logs.shape[:2], 1))], axis=2)
    total = sum(logs[group, :, code] for code in model.code[pattern, 1:].T)
    return np.exp(total - np.max(total, axis=1, keepdims=True))
