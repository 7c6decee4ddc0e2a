"""Effects: what the usual regressions give on a completed table, and their gradients.

A stratum s is a level of the exposure with one of each adjuster. With N its share of the records,
and T its events or its outcome's total, the coefficients solve `Σ x (T − N μ(x β)) = 0`. So with
`H = Σ N μ′ x xᵀ`, a function of β whose gradient is d moves by `(x H⁻¹ d) · (dT − μ dN)`.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from math import prod
from typing import NamedTuple

import numpy as np

from ..arrays import Bools, Floats, only_where
from ..counts.linear import solve
from ..counts.quantity import CORRELATION, RATIO, REAL, positive
from ..errors import InputError
from ..loop import Step, iterate
from .layout import Layout, TableQuantity

# This ridge stops a separated coefficient near ±25, and moves no other by as much as 1e-6.
_RIDGE = 1e-13
_SEPARATED = 8
_LONGEST_STEP = 2
_MAX_WORK = 50_000_000


@dataclass(frozen=True)
class Effect:
    """Variables and levels are given by position."""

    exposure: int
    baseline: int
    # A variable and its level that is the event. None is the numeric outcome.
    outcome: tuple[int, int] | None = None
    adjust: Sequence[int] = ()

    @property
    def variables(self) -> list[int]:
        return [self.exposure, *self.adjust, *(self.outcome or ())[:1]]


class Link(NamedTuple):
    mean: Callable[[Floats], Floats]  # μ, from x β
    slope: Callable[[Floats], Floats]  # μ′, from μ
    inverse: Callable[[Floats], Floats]


LOGIT = Link(lambda x: 1 / (1 + np.exp(-x)), lambda m: m * (1 - m), lambda m: np.log(m / (1 - m)))
LOG = Link(np.exp, lambda m: m, np.log)
IDENTITY = Link(lambda x: x, np.ones_like, lambda m: m)


def measures(layout: Layout, effect: Effect) -> "dict[str, Measure]":
    """The effect's measures by name. Each has a value for every level but the baseline."""
    _check(layout, effect)
    if effect.outcome is not None:
        logistic = Regression(layout, effect, LOGIT)
        return {
            "risk_ratio": Ratio(Regression(layout, effect, LOG)),
            "risk_difference": Difference(logistic),
            "odds_ratio": Ratio(logistic),
        }
    assert layout.bins is not None
    regression = Regression(layout, effect, IDENTITY if layout.bins.signed else LOG)
    return {"mean_ratio": Ratio(regression), "mean_difference": Difference(regression)}


class Regression:
    """Main effects for the exposure and each adjuster."""

    def __init__(self, layout: Layout, effect: Effect, link: Link) -> None:
        self.layout, self.effect, self.link = layout, effect, link
        self._kept = [effect.exposure, *effect.adjust]
        sizes = [layout.shape[v] for v in self._kept]
        self.levels = np.delete(np.arange(sizes[0]), effect.baseline)
        exposure, *adjusters = np.indices(sizes).reshape(len(sizes), -1, 1)
        others = (level == np.arange(1, level.max() + 1) for level in adjusters)
        # (strata, parameters), with the exposure's coefficients first and the intercept last.
        self.x = np.hstack([exposure == self.levels, *others, np.ones(exposure.shape)])
        self.stratum = layout.cell_in(self._kept)
        if effect.outcome is not None:
            self.event = layout.cell_in(effect.outcome[:1]) == effect.outcome[1]
        # Two measures, and their values and gradients, share each solution.
        self._solved = lru_cache(8)(self._solve)

    def solved(self, table: Floats) -> "Solution":
        return self._solved(np.hstack(self._sums(table)).tobytes(order="F"), len(table))

    def by_exposure(self, cells: Floats) -> Floats:
        """(groups, cells) to the smaller of each level's sum and the baseline's."""
        sums = self.layout.collapse(cells, self._kept[:1])
        return np.minimum(sums[:, self.levels], sums[:, [self.effect.baseline]])

    def gradient(self, by_records: Floats, by_total: Floats) -> Floats:
        """From the derivatives by N and T, (groups, Q, strata) each, to those by the table."""
        layout = self.layout
        gradient = np.zeros((*by_records.shape[:2], layout.size))
        gradient[..., layout.shares] = by_records[..., self.stratum]
        if self.effect.outcome is None:
            gradient[..., layout.totals] = by_total[..., self.stratum]
        else:
            gradient[..., layout.shares] += by_total[..., self.stratum] * self.event
        return gradient

    def _sums(self, table: Floats) -> tuple[Floats, Floats]:
        layout, shares = self.layout, table[:, self.layout.shares]
        total = table[:, layout.totals] if self.effect.outcome is None else shares * self.event
        return layout.collapse(shares, self._kept), layout.collapse(total, self._kept)

    def _solve(self, sums: bytes, groups: int) -> "Solution":
        records, total = np.split(np.frombuffer(sums).reshape(-1, groups).T, 2, axis=1)
        return Solution(self, records, total)


class Solution:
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
        start = np.zeros((len(total), self.x.shape[1]))
        start[:, -1] = self.link.inverse(np.clip(self.total.sum(1), 1e-9, 1 - 1e-9))
        run = iterate(self._newton_step, start, 100)
        self.beta, self.usable = run.parameters, (usable & run.converged)[:, None]
        self.mean = self.link.mean(self.beta @ self.x.T)

    def response(self, gradient: Floats) -> tuple[Floats, Bools]:
        """For functions of β with `gradient` (groups, Q, parameters): their derivatives by T, and
        whether the data and not the ridge set them, (groups, Q).
        """
        moves = solve(self._information(self.records, self.mean), gradient.mT.copy(order="F"))
        return moves.mT @ self.x.T, _RIDGE * np.abs(moves).max(1) < 1e-4

    def _newton_step(self, beta: Floats, groups: np.ndarray) -> Step:
        records, mean = self.records[groups], self.link.mean(beta @ self.x.T)
        score = (self.total[groups] - records * mean) @ self.x - _RIDGE * beta
        change = solve(self._information(records, mean), score[:, :, None].copy(order="F"))[..., 0]
        converged = np.vecdot(score, change) < 1e-20
        if self.link is not IDENTITY:
            change /= np.maximum(np.abs(change).max(1, keepdims=True) / _LONGEST_STEP, 1)
        # A level whose total is negative has no log mean, and would fall for ever.
        failed = np.where(
            np.abs(beta).max(1) < (np.inf if self.link is IDENTITY else 60), 0, np.nan
        )
        return Step(failed, converged, beta + change)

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
        return (self.x.T[:, None] * self.x.T).reshape(-1, len(self.x))


class Measure(TableQuantity):
    """One measure of an effect, for each level of the exposure against the baseline."""

    null: float  # its value where there is no effect

    def __init__(self, regression: Regression) -> None:
        self.regression, self.layout = regression, regression.layout
        self.variables, self.numeric = regression.effect.variables, not regression.effect.outcome

    def evaluate(self, solution: Solution) -> tuple[Floats, Floats, Floats]:
        """The value (groups, Q), and its derivatives by N and by T, (groups, Q, strata) each."""
        raise NotImplementedError

    def value(self, table: Floats) -> Floats:
        return only_where(self._present(table), self.evaluate(self.regression.solved(table))[0])

    def gradient(self, table: Floats) -> Floats:
        return self.regression.gradient(*self.evaluate(self.regression.solved(table))[1:])

    def known_share(self, table: Floats) -> Floats | None:
        return self.regression.by_exposure(table[:, self.layout.known]) if self.numeric else None

    def _present(self, table: Floats) -> Bools:
        block = self.layout.known if self.numeric else self.layout.shares
        return self.regression.by_exposure(table[:, block]) > 0


class Ratio(Measure):
    """exp(β). Where the outcome separates the two levels it is zero or infinite."""

    scale, null, additive = RATIO, 1.0, False

    def evaluate(self, solution: Solution) -> tuple[Floats, Floats, Floats]:
        (groups, size), levels = solution.beta.shape, len(self.regression.levels)
        moves, fixed = solution.response(np.tile(np.eye(levels, size), (groups, 1, 1)))
        beta, usable = solution.beta[:, :levels], solution.usable & (solution.link is not IDENTITY)
        finite = np.exp(np.where(fixed & usable, beta, np.nan))
        endless = np.select([beta > _SEPARATED, beta < -_SEPARATED], [np.inf, 0], np.nan)
        by_total = finite[:, :, None] * moves
        value = only_where(usable, np.where(fixed, finite, endless))
        return value, -by_total * solution.mean[:, None], by_total / solution.unit[:, None]


class Difference(Measure):
    """The mean prediction with everyone at a level, less that with everyone at the baseline."""

    null = 0.0

    def __init__(self, regression: Regression) -> None:
        super().__init__(regression)
        self.scale = REAL if self.numeric else CORRELATION

    def evaluate(self, solution: Solution) -> tuple[Floats, Floats, Floats]:
        levels, baseline = self.regression.levels, [self.regression.effect.baseline]
        # Axes: groups, levels of the exposure, combinations of the adjusters.
        shape = len(solution.beta), len(levels) + 1, -1
        records, mean = solution.records.reshape(shape).sum(1), solution.mean.reshape(shape)
        whole = positive(records.sum(1, keepdims=True))
        weights, gaps = (records / whole)[:, None], mean[:, levels] - mean[:, baseline]
        value = (weights * gaps).sum(2)
        pull = (weights * solution.link.slope(mean)).swapaxes(0, 1)
        pull = (pull @ solution.x.reshape(shape[1], -1, solution.x.shape[1])).swapaxes(0, 1)
        by_total, fixed = solution.response(np.nan_to_num(pull[:, levels] - pull[:, baseline]))
        direct = np.tile((gaps - value[:, :, None]) / whole[:, None], shape[1])
        by_records = (direct - by_total * solution.mean[:, None]) * solution.unit[:, None]
        value = np.where(np.abs(value) < 1e-10, 0, value) * solution.unit
        return only_where(fixed & solution.usable, value), by_records, by_total


def complete_variance(measure: Measure, table: Floats) -> Floats:
    """The variance (groups, Q) from one record with nothing missing."""
    layout, gradient = measure.layout, measure.gradient(table)
    a, shares = gradient[..., layout.shares], table[:, None, layout.shares]
    second = a**2 * shares
    if measure.numeric:
        b = gradient[..., layout.totals]
        second += b * (2 * a * table[:, None, layout.totals] + b * table[:, None, layout.squares])
    return second.sum(2)


def _check(layout: Layout, effect: Effect) -> None:
    shape, named = layout.shape, effect.variables
    if any(v not in range(len(shape)) for v in named) or len(set(named)) < len(named):
        raise InputError(
            f"An effect's exposure, outcome and adjusters must be different variables, from 0 to "
            f"{len(shape) - 1}."
        )
    for variable, level in filter(None, [(effect.exposure, effect.baseline), effect.outcome]):
        if level not in range(shape[variable]):
            raise InputError(f"Variable {variable} has no level {level!r}.")
    if effect.outcome is None and layout.bins is None:
        raise InputError("The effect needs an outcome: a variable with its level, or a number.")
    sizes = [shape[v] for v in (effect.exposure, *effect.adjust)]
    if prod(sizes) * sum(sizes) > _MAX_WORK or sizes[0] * layout.size > _MAX_WORK:
        raise InputError("The effect has too many levels. Use fewer adjusters, or merge levels.")
