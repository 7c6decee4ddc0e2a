"""Effects: what the usual regressions give on a completed table, and their gradients.

A stratum s is a level of the exposure with one of each adjuster. With N its share of the records,
and T its events or its outcome's total, the coefficients solve `Σ x (T − N μ(x β)) = 0`. So with
`H = Σ N μ′ x xᵀ`, a function of β whose gradient is d moves by `(x H⁻¹ d) · (dT − μ dN)`.
"""

from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import prod
from typing import NamedTuple

import numpy as np

from ..arrays import Bools, Floats
from ..checks import check_limit
from ..counts.coarsening import column_products
from ..counts.linear import solve
from ..errors import InputError
from ..grouping import distinct, totals
from ..loop import Step, iterate
from .layout import Layout

# This ridge stops a separated coefficient near ±25, and moves no other by as much as 1e-6.
_RIDGE = 1e-13
_LONGEST_STEP = 2
MAX_WORK = 50_000_000
MAX_MODIFIER = 20  # levels; the test of modification takes every pair of them


@dataclass(frozen=True)
class Effect:
    """Variables and levels are given by position."""

    exposure: int
    baseline: int
    # A variable and its level that is the event. None is the numeric outcome.
    outcome: tuple[int, int] | None = None
    adjust: Sequence[int] = ()
    # A modifier: the regression is also fitted to the records at each of its levels.
    within: int | None = None

    @property
    def adjusters(self) -> list[int]:
        """But for the modifier, which does not vary within its levels."""
        return [at for at in self.adjust if at != self.within]

    @property
    def categories(self) -> list[int]:
        """The exposure, and any event and modifier."""
        modifier = () if self.within is None else (self.within,)
        return [self.exposure, *(self.outcome or ())[:1], *modifier]

    @property
    def variables(self) -> list[int]:
        return [*self.categories, *self.adjusters]


class Link(NamedTuple):
    mean: Callable[[Floats], Floats]  # μ, from x β
    slope: Callable[[Floats], Floats]  # μ′, from μ
    inverse: Callable[[Floats], Floats]
    integral: Callable[[Floats], Floats]  # of μ
    range: tuple[float, float]  # of the means that Newton's steps start from


def _exp(x: Floats) -> Floats:
    """A stratum without records may lie far out along a spline."""
    return np.exp(np.minimum(x, 300))


LOGIT = Link(
    lambda x: 1 / (1 + _exp(-x)),
    lambda m: m * (1 - m),
    lambda m: np.log(m / (1 - m)),
    lambda x: np.logaddexp(0, x),
    (1e-6, 1 - 1e-6),
)
LOG = Link(_exp, lambda m: m, np.log, _exp, (1e-6, 1e6))
IDENTITY = Link(lambda x: x, np.ones_like, lambda m: m, lambda x: x**2 / 2, (-np.inf, np.inf))


class Regression:
    """Main effects for the exposure and each adjuster. A number enters as a natural spline."""

    def __init__(
        self, layout: Layout, effect: Effect, link: Link, among: int | None = None
    ) -> None:
        """With a modifier, it takes only the slots `among` one of its levels."""
        self.layout, self.effect, self.link = layout, effect, link
        self._taken = np.ones(layout.slots, dtype=bool)
        if effect.within is not None:
            self._taken = layout.level(effect.within) == among
        exposure = layout.level(effect.exposure)
        self.levels = np.delete(np.arange(exposure.max() + 1), effect.baseline)
        example, alike = distinct(0 * exposure, *map(layout.level, effect.adjusters))
        # Strata stand by level of the exposure, and then by combination of the adjusters.
        self.shape = len(self.levels) + 1, len(example)
        self.stratum = exposure * len(example) + alike
        adjusters = [np.empty((len(example), 0))]
        for at in effect.adjusters:
            level = layout.level(at)[example]
            columns = (
                layout.bins[at].spline if at in layout.bins else np.eye(level.max() + 1)[:, 1:]
            )
            adjusters.append(columns[level])
        size = prod(self.shape) * (self.shape[0] + sum(each.shape[1] for each in adjusters))
        what = "An effect's strata times its coefficients come to {}"
        check_limit(size, MAX_WORK, what, "Use fewer adjusters, or merge levels.")
        dummies = np.eye(self.shape[0])[:, self.levels].repeat(len(example), axis=0)
        # (strata, parameters), with the exposure's coefficients first and the intercept last.
        others = np.tile(np.hstack(adjusters), (self.shape[0], 1))
        self.x = np.hstack([dummies, others, np.ones((len(others), 1))])
        if effect.outcome is not None:
            self.event = layout.level(effect.outcome[0]) == effect.outcome[1]
        self._recent: deque[tuple[Floats, RegressionFit]] = deque(maxlen=8)

    def solved(self, table: Floats) -> "RegressionFit":
        """Several measures, and their values and gradients, share the solution for a table."""
        for seen, solution in self._recent:
            if seen is table:
                return solution
        layout, shares = self.layout, table[:, self.layout.shares]
        total = table[:, layout.totals] if self.effect.outcome is None else shares * self.event
        solution = RegressionFit(self, self._by_stratum(shares), self._by_stratum(total))
        self._recent.append((table, solution))
        return solution

    def by_exposure(self, values: Floats) -> Floats:
        """(groups, slots) to (groups, levels of the exposure)."""
        return (values * self._taken) @ np.eye(self.shape[0])[self.stratum // self.shape[1]]

    def gradient(self, by_records: Floats, by_total: Floats) -> Floats:
        """From the derivatives by N and T, (groups, Q, strata) each, to those by the table."""
        layout = self.layout
        gradient = np.zeros((*by_records.shape[:2], layout.size))
        gradient[..., layout.shares] = by_records[..., self.stratum]
        if self.effect.outcome is None:
            gradient[..., layout.totals] = by_total[..., self.stratum]
        else:
            gradient[..., layout.shares] += by_total[..., self.stratum] * self.event
        if self.effect.within is not None:
            gradient *= np.resize(self._taken, layout.size)
        return gradient

    def _by_stratum(self, values: Floats) -> Floats:
        """(groups, slots) to (groups, strata)."""
        return totals(self.stratum, (values * self._taken).T, len(self.x)).T


class RegressionFit:
    """The regression fitted to each group's `records` and `total`, (groups, strata)."""

    def __init__(self, regression: Regression, records: Floats, total: Floats) -> None:
        self.x, self.link = regression.x, regression.link
        usable = ~np.isnan(records.sum(1) + total.sum(1))
        self.records, total = (np.where(usable[:, None], each, 0) for each in (records, total))
        # An amount is taken in units of its own size, which the ridge is then small beside.
        self.unit = np.ones((len(total), 1))
        if regression.effect.outcome is None:
            self.unit = np.abs(total).sum(1, keepdims=True) + 1e-300
        self.total = total / self.unit
        run = iterate(self._newton_step, self._crude(regression), 100)
        self.beta, self.usable = run.parameters, (usable & run.converged)[:, None]
        self.mean = self.link.mean(self.beta @ self.x.T)

    def response(self, gradient: Floats) -> tuple[Floats, Bools]:
        """For functions of β with `gradient` (groups, Q, parameters): their derivatives by T, and
        whether the data and not the ridge set them, (groups, Q).
        """
        moves = solve(self._information(self.records, self.mean), gradient.mT.copy(order="F"))
        return moves.mT @ self.x.T, _RIDGE * np.abs(moves).max(1) < 1e-4

    def _crude(self, regression: Regression) -> Floats:
        """The coefficients without the adjusters."""
        records, total = (
            each.reshape(-1, *regression.shape).sum(2) for each in (self.records, self.total)
        )
        means = np.divide(total, records, out=np.full(total.shape, 0.5), where=records > 0)
        links = self.link.inverse(np.clip(means, *self.link.range))
        beta = np.zeros((len(total), self.x.shape[1]))
        beta[:, -1] = links[:, regression.effect.baseline]
        beta[:, : len(regression.levels)] = links[:, regression.levels] - beta[:, -1:]
        return beta

    def _newton_step(self, beta: Floats, groups: np.ndarray) -> Step:
        records, mean = self.records[groups], self.link.mean(beta @ self.x.T)
        score = (self.total[groups] - records * mean) @ self.x - _RIDGE * beta
        change = solve(self._information(records, mean), score[:, :, None].copy(order="F"))[..., 0]
        converged = np.vecdot(score, change) < 1e-20
        if self.link is not IDENTITY:
            change /= np.maximum(np.abs(change).max(1, keepdims=True) / _LONGEST_STEP, 1)
            self._shorten(change, beta, groups)
        # A level whose total is negative has no log mean, and would fall for ever.
        failed = np.where(
            np.abs(beta).max(1) < (np.inf if self.link is IDENTITY else 60), 0, np.nan
        )
        return Step(failed, converged, beta + change)

    def _shorten(self, change: Floats, beta: Floats, groups: np.ndarray) -> None:
        """Halves each step until the quasi-likelihood gains. A short one cannot overshoot."""

        def height(beta: Floats, at: np.ndarray) -> Floats:
            eta = beta @ self.x.T
            return (self.total[at] * eta - self.records[at] * self.link.integral(eta)).sum(1)

        long = np.arange(len(beta))
        while (long := long[np.abs(change[long] @ self.x.T).max(1, initial=0) > 1]).size:
            own, at = beta[long], groups[long]
            long = long[~(height(own + change[long], at) >= height(own, at) - _RIDGE)]
            change[long] /= 2

    def _information(self, records: Floats, mean: Floats) -> Floats:
        weights, size = records * self.link.slope(mean), self.x.shape[1]
        if len(weights) > size:
            matrix = (self._products @ weights.T).reshape(size, size, -1).T
        else:
            matrix = (self.x.T * weights[:, None]) @ self.x
        diagonal = np.einsum("gii->gi", matrix)
        diagonal += _RIDGE * np.maximum(diagonal, 1)
        return matrix

    @cached_property
    def _products(self) -> Floats:
        return column_products(self.x)


def check_effect(effect: Effect, levels: Sequence[int], has_outcome: bool) -> None:
    """`levels` counts each column's. A number has none."""
    named = effect.variables
    if any(v not in range(len(levels)) for v in named) or len(set(named)) < len(named):
        raise InputError(
            "An effect's exposure, outcome, adjusters and modifier must be different variables, "
            f"from 0 to {len(levels) - 1}."
        )
    if effect.within is not None:
        if not levels[effect.within]:
            raise InputError("`within` needs a category. Cut a number into `ranges`.")
        what = "The column in `within` has {} levels"
        check_limit(levels[effect.within], MAX_MODIFIER, what, "Merge some, or put it in `by`.")
    for variable, level in filter(None, [(effect.exposure, effect.baseline), effect.outcome]):
        if level not in range(levels[variable]):
            raise InputError(f"Variable {variable} has no level {level!r}.")
    if effect.outcome is None and not has_outcome:
        raise InputError("The effect needs an outcome: a variable with its level, or a number.")
