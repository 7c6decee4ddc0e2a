"""The estimates of groups set against each other: in pairs, against the whole, or as a trend."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from ..arrays import Bools, Floats, Ints, only_where, positive, ratio
from ..grouping import totals
from ..results import Estimates
from .covariances import Errors
from .fitted import Estimator
from .overall import Together
from .pairs import Contrast, Pairs, p_value_from_limits
from .quantity import Quantity
from .variance import reported


class Compared:
    """One quantity in every row of `fitted`, whose `estimates` are at hand."""

    def __init__(self, fitted: Estimator, quantity: Quantity, estimates: Estimates) -> None:
        self.fitted, self.quantity, self.estimates = fitted, quantity, estimates
        first = next(fitted.runs())[1]
        self._confidence, self._with_errors = first.confidence, first.has_errors(quantity)
        is_simple = first.counts.is_simple and first.shared_scores is None
        self._independent = is_simple or not self._with_errors

    def pairs(self, partner: Ints) -> Pairs:
        """Each row with its `partner` (rows,), another row. Those with −1 are left out."""
        rows = np.flatnonzero(partner >= 0)
        correlation = np.zeros(self.estimates.estimate.shape)
        if not self._independent:
            covariance = self.errors.covariance(self.errors, partner)
            correlation = _correlation(covariance, self._variance, self._variance[partner])
        df = np.minimum(self._df[rows], self._df[partner[rows]])
        first, second = self.estimates[rows], self.estimates[partner[rows]]
        return Pairs(first, second, correlation[rows], df, self._confidence)

    def against(self, overall: Together, estimates: Estimates) -> Pairs:
        """Each group with the row of `overall`, and of its `estimates`, that it is part of."""
        owner = overall.owner
        correlation = np.zeros(self.estimates.estimate.shape)
        if self._with_errors:
            quantity, on_whole = self.quantity, overall.influence_on(self.quantity)
            whole, own = Errors.of(overall, lambda _, part: part.record_influence(quantity)), []
            for run, part in self.fitted.runs():
                z = on_whole(run, part)
                own.append(part.sampling.own_covariance(z, part.influence_apart(quantity)[0]))
                if part.shared_scores:
                    counterpart = totals(owner, part.shared_scores.counterpart(z, None))
                    whole = replace(whole, counterpart=counterpart)
            covariance = np.concatenate(own) + self.errors.covariance(whole, owner)
            variance = np.fmax(whole.variance, estimates.std_error**2)
            correlation = _correlation(covariance, self._variance, variance[owner])
        return Pairs(
            self.estimates, estimates[owner], correlation, self._df, self._confidence, True
        )

    def trend(self, family: Ints, x: Floats) -> Contrast:
        """For each `family` (rows,), the least-squares slope on `x`, with records as weights."""
        each = self.estimates
        weight = self._records[:, None] * ~np.isnan(x[:, None])
        x = np.nan_to_num(x)[:, None]
        c, fitted = _slope_coefficients(family, x, weight * ~np.isnan(each.estimate))
        naive_c, naive_fitted = _slope_coefficients(family, x, weight * ~np.isnan(each.naive))

        def total(terms: Floats) -> Floats:
            return totals(family, np.where(c != 0, terms, 0))

        value = only_where(fitted, total(c * each.estimate))
        variance = apart = total((c * each.std_error) ** 2)
        if not self._independent:
            shared = self.errors.combined(family, c).variance - total(c**2 * self.errors.variance)
            variance = np.maximum(apart + shared, 0)
        effect = np.where(apart == 0, 1, variance / positive(apart))
        with np.errstate(invalid="ignore"):
            below, above = (
                np.sqrt(effect * total((c * np.where(c > 0, one, other)) ** 2))
                for one, other in ((each.below, each.above), (each.above, each.below))
            )
        naive = only_where(naive_fitted, totals(family, naive_c * np.nan_to_num(each.naive)))
        df = np.full((len(value), 1), np.inf)
        np.minimum.at(df, family, np.where(weight > 0, self._df, np.inf))
        estimates = reported(value, np.sqrt(variance), (value - below, value + above), naive)
        return Contrast(estimates, p_value_from_limits(value, below, above, df, self._confidence))

    def factor_trend(self, logged: Quantity, family: Ints, x: Floats) -> Contrast:
        """For a ratio, the `trend` of its log as a factor. Ratios of zero take no part."""
        own, value = self.estimates, positive(self.estimates.estimate)
        with np.errstate(divide="ignore"):
            centre, lower, upper = np.log([value, own.ci_lower, own.ci_upper])
        logs = Estimates(centre, own.std_error / value, lower, upper, np.log(positive(own.naive)))
        found, p_value = Compared(self.fitted, logged, logs).trend(family, x)
        with np.errstate(over="ignore"):
            value, _, lower, upper, naive = np.exp([*vars(found).values()])
        return Contrast(reported(value, value * found.std_error, (lower, upper), naive), p_value)

    @cached_property
    def errors(self) -> Errors:
        return Errors.of_estimates(self.fitted, self.quantity)

    @cached_property
    def _variance(self) -> Floats:
        """The larger of the model's and the records' own, which keeps a correlation cautious."""
        return np.fmax(self.errors.variance, self.estimates.std_error**2)

    @cached_property
    def _records(self) -> Floats:
        parts = (part.counts for _, part in self.fitted.runs())
        return np.concatenate([counts.by_group(counts.counted) for counts in parts])

    @cached_property
    def _df(self) -> Floats:
        """(rows, 1). They shape only the tails of a p-value: the groups' limits carry their own."""
        if self._independent or next(self.fitted.runs())[1].counts.is_simple:
            return np.full((len(self.estimates.estimate), 1), np.inf)
        df = np.concatenate([part.sampling.df for _, part in self.fitted.runs()])
        return np.maximum(df, 1)[:, None]


def _slope_coefficients(family: Ints, x: Floats, weight: Floats) -> tuple[Floats, Bools]:
    """w (x − x̄) / Σ w (x − x̄)², and which families have the two points that it takes."""
    fitted = totals(family, (weight > 0).astype(float)) > 1
    centred = x - ratio(totals(family, weight * x), totals(family, weight))[family]
    scatter = totals(family, weight * centred**2)
    return ratio(weight * centred * fitted[family], scatter[family]), fitted


def _correlation(covariance: Floats, first: Floats, second: Floats) -> Floats:
    return np.clip(np.nan_to_num(covariance / np.sqrt(positive(first) * positive(second))), -1, 1)
