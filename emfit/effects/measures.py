"""The measures of an effect, as quantities. Each compares a level with the baseline.

A regression's standardised mean at a level is its mean prediction with everyone at that level.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..arrays import Floats, only_where, positive
from ..counts.pairs import Pairs, odds_ratio
from ..counts.quantity import CORRELATION, RATIO, REAL, SHARE, Quantity, Total
from .layout import Layout, TableQuantity
from .limits import attributable_limits, conditional_limits, fraction_limits
from .regression import IDENTITY, LOG, LOGIT, Effect, Regression, RegressionFit

# A coefficient that only the ridge holds, and that lies beyond this, is infinite.
_SEPARATED = 8
# What the ridge leaves of a mean of zero, in units of the outcome's own size.
_NEGLIGIBLE = 1e-9


class Measure(TableQuantity):
    """Some functions of a regression's solution."""

    is_total = False  # whether its value, an average for one record, is reported times the records

    def __init__(self, regression: Regression) -> None:
        self.regression, self.layout = regression, regression.layout
        self.variables, self.numeric = regression.effect.variables, not regression.effect.outcome

    @cached_property
    def quantity(self) -> Quantity:
        """What is reported of it."""
        return Total(self) if self.is_total else self

    def evaluate(self, solution: RegressionFit) -> tuple[Floats, Floats, Floats]:
        """The value (groups, Q), and its derivatives by N and by T, (groups, Q, strata) each."""
        raise NotImplementedError

    def limits(self, means: Pairs, table: Floats, value: Floats, error: Floats) -> Floats:
        """(2, groups, Q), recovered from those of the `means` at each level and at the baseline."""
        raise NotImplementedError

    def value(self, table: Floats) -> Floats:
        block = self.layout.known if self.numeric else self.layout.shares
        present = self._least(self.regression.by_exposure(table[:, block])) > 0
        return only_where(present, self.evaluate(self.regression.solved(table))[0])

    def gradient(self, table: Floats) -> Floats:
        return self.regression.gradient(*self.evaluate(self.regression.solved(table))[1:])

    def known_share(self, table: Floats) -> Floats | None:
        if not self.numeric:
            return None
        return self._least(self.regression.by_exposure(table[:, self.layout.known]))

    def _least(self, by_level: Floats) -> Floats:
        """(groups, levels) to (groups, Q): the least of the levels that each value rests on."""
        regression = self.regression
        return np.minimum(by_level[:, regression.levels], by_level[:, [regression.effect.baseline]])


class Ratio(Measure):
    """exp(β). Where the outcome separates the two levels it is zero or infinite."""

    scale, additive = RATIO, False

    def evaluate(self, solution: RegressionFit) -> tuple[Floats, Floats, Floats]:
        (groups, size), levels = solution.beta.shape, len(self.regression.levels)
        moves, fixed = solution.response(np.tile(np.eye(levels, size), (groups, 1, 1)))
        beta, usable = solution.beta[:, :levels], solution.usable & (solution.link is not IDENTITY)
        finite = np.exp(np.where(fixed & usable, beta, np.nan))
        endless = np.select([beta > _SEPARATED, beta < -_SEPARATED], [np.inf, 0], np.nan)
        by_total = finite[:, :, None] * moves
        value = only_where(usable, np.where(fixed, finite, endless))
        return value, -by_total * solution.mean[:, None], by_total / solution.unit[:, None]

    def limits(self, means: Pairs, table: Floats, value: Floats, error: Floats) -> Floats:
        if self.regression.link is not LOGIT:
            return means.ratio_limits()
        if self.regression.effect.adjusters:
            return conditional_limits(means, value, error)
        return means.ratio_limits(odds_ratio)


class Logged(TableQuantity):
    """The log of a ratio, where that is finite."""

    scale = REAL

    def __init__(self, ratio: TableQuantity) -> None:
        self.ratio, self.layout, self.variables = ratio, ratio.layout, ratio.variables

    def value(self, table: Floats) -> Floats:
        return np.log(self._finite(table))

    def gradient(self, table: Floats) -> Floats:
        return self.ratio.gradient(table) / self._finite(table)[:, :, None]

    def _finite(self, table: Floats) -> Floats:
        value = self.ratio.value(table)
        return only_where(np.isfinite(value), positive(value))


class Standardised(Measure):
    """Sums of the standardised means, with the `coefficients` (Q, levels of the exposure)."""

    coefficients: Floats

    def evaluate(self, solution: RegressionFit) -> tuple[Floats, Floats, Floats]:
        levels = self.regression.shape[0]
        # Axes: groups, levels of the exposure, combinations of the adjusters.
        shape = len(solution.beta), levels, -1
        records, mean = solution.records.reshape(shape).sum(1), solution.mean.reshape(shape)
        whole = positive(records.sum(1, keepdims=True))
        weights, sums = (records / whole)[:, None], self.coefficients @ mean
        value = (weights * sums).sum(2)
        pull = (weights * solution.link.slope(mean)).swapaxes(0, 1)
        pull = (pull @ solution.x.reshape(levels, -1, solution.x.shape[1])).swapaxes(0, 1)
        by_total, fixed = solution.response(np.nan_to_num(self.coefficients @ pull))
        direct = np.tile((sums - value[:, :, None]) / whole[:, None], levels)
        by_records = (direct - by_total * solution.mean[:, None]) * solution.unit[:, None]
        value = np.where(np.abs(value - value.round()) < _NEGLIGIBLE, value.round(), value)
        return only_where(fixed & solution.usable, value * solution.unit), by_records, by_total


class Means(Standardised):
    """At every level of the exposure."""

    def __init__(self, regression: Regression) -> None:
        super().__init__(regression)
        self.coefficients, number = np.eye(regression.shape[0]), self.layout.number
        self.scale = SHARE if regression.link is LOGIT else RATIO
        if number is not None and self.layout.bins[number].has_negatives:
            self.scale = REAL

    def _least(self, by_level: Floats) -> Floats:
        return by_level


class Difference(Standardised):
    def __init__(self, regression: Regression) -> None:
        super().__init__(regression)
        each = np.eye(regression.shape[0])
        self.coefficients = each[regression.levels] - each[regression.effect.baseline]
        self.scale = REAL if self.numeric else CORRELATION

    def limits(self, means: Pairs, table: Floats, value: Floats, error: Floats) -> Floats:
        return means.difference_limits()


class Attributable(Measure):
    """`Σ (T − N μ₀)` over a level's strata, where μ₀ is their mean at the baseline.

    The levels' values add up to the whole total less the prediction with everyone at the baseline.
    """

    scale = REAL

    def evaluate(self, solution: RegressionFit) -> tuple[Floats, Floats, Floats]:
        regression, groups = self.regression, len(solution.beta)
        (levels, size), baseline = regression.shape, regression.effect.baseline
        rows = slice(baseline * size, (baseline + 1) * size)
        own = np.eye(levels)[regression.levels].repeat(size, axis=1)
        records = solution.records.reshape(groups, levels, size)[:, regression.levels]
        spared = solution.mean[:, None, rows]
        pull = (records * solution.link.slope(spared)) @ solution.x[rows]
        moves, fixed = solution.response(np.nan_to_num(pull))
        value = solution.total @ own.T - (records * spared).sum(2)
        value = np.where(np.abs(value) < _NEGLIGIBLE, 0, value) * solution.unit
        by_records = moves * solution.mean[:, None] - own * np.tile(spared, levels)
        by_records *= solution.unit[:, None]
        return only_where(fixed & solution.usable, value), by_records, own - moves

    def _for_difference(self, table: Floats) -> Floats:
        """(groups, Q), what a difference of one in the level's mean would make it."""
        regression = self.regression
        return regression.by_exposure(table[:, self.layout.shares])[:, regression.levels]


class AttributableTotal(Attributable):
    is_total = True

    def limits(self, means: Pairs, table: Floats, value: Floats, error: Floats) -> Floats:
        return attributable_limits(means, value, error, self._for_difference(table))


class AttributableFraction(Attributable):
    """Of the whole total. An amount of either sign has none."""

    def evaluate(self, solution: RegressionFit) -> tuple[Floats, Floats, Floats]:
        value, by_records, by_total = super().evaluate(solution)
        whole = self._whole(solution)
        value = value / whole
        value = np.where(np.abs(value - 1) < _NEGLIGIBLE, 1, value)
        return value, by_records / whole[:, None], (by_total - value[:, :, None]) / whole[:, None]

    def limits(self, means: Pairs, table: Floats, value: Floats, error: Floats) -> Floats:
        factor = self._for_difference(table) / self._whole(self.regression.solved(table))
        return fraction_limits(means, value, error, factor)

    def _whole(self, solution: RegressionFit) -> Floats:
        whole = solution.total.sum(1, keepdims=True) * solution.unit
        return positive(whole * (solution.link is not IDENTITY))


class TwoMeans(NamedTuple):
    """A regression's means and their differences. Measures that share these share a test."""

    means: Means
    difference: Difference


class Reported(NamedTuple):
    """A measure, and the `two` means that give its interval and its test."""

    measure: Measure
    two: TwoMeans


def measures(layout: Layout, effect: Effect, among: int | None = None) -> dict[str, Reported]:
    """The effect's measures by name, `among` the records at one level of its modifier."""

    def means_of(regression: Regression) -> TwoMeans:
        return TwoMeans(Means(regression), Difference(regression))

    def attributable(two: TwoMeans) -> dict[str, Reported]:
        kinds = {
            "attributable_total": AttributableTotal,
            "attributable_fraction": AttributableFraction,
        }
        regression = two.means.regression
        return {name: Reported(kind(regression), two) for name, kind in kinds.items()}

    if layout.number is not None:
        link = IDENTITY if layout.bins[layout.number].signed else LOG
        regression = Regression(layout, effect, link, among)
        amounts = means_of(regression)
        return {
            "mean_ratio": Reported(Ratio(regression), amounts),
            "mean_difference": Reported(amounts.difference, amounts),
            **attributable(amounts),
        }
    logistic, poisson = (Regression(layout, effect, link, among) for link in (LOGIT, LOG))
    risks = means_of(logistic)
    return {
        "risk_ratio": Reported(Ratio(poisson), means_of(poisson) if effect.adjusters else risks),
        "risk_difference": Reported(risks.difference, risks),
        "odds_ratio": Reported(Ratio(logistic), risks),
        **attributable(risks),
    }
