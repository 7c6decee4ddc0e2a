"""Share of voice: a subject's rate over the sum of the rates of all subjects in its market.

The subjects share their respondents, so its variance needs the covariance of every rate with their
sum. The logged calls give that exactly from each respondent's total, with no pairs of subjects. The
rates and the logged calls then differ only by each subject's own error, which is added.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..arrays import Floats, Ints, only_where, positive, ratio
from ..counts.contrasts import Compared
from ..counts.covariances import Errors
from ..counts.fitted import Estimator
from ..counts.overall import Together
from ..counts.pairs import Pairs
from ..counts.quantity import SHARE, Quantity
from ..counts.sampling import Sampling
from ..counts.sums import Counts
from ..counts.variance import Variance, reported
from ..grouping import distinct, totals
from ..results import Estimates


@dataclass(frozen=True)
class Markets:
    """The groups whose subjects compete, and what their callers logged for the others."""

    market: Ints  # (groups,), from 0; −1 for a group that is in none
    callers: Counts  # only the respondents with a call
    # (entries,), Σ w² × a respondent's calls for the other subjects. Not read with sampling units.
    other_calls: Floats

    def regrouped(self, owner: Ints) -> "Markets":
        """With each group counted under its `owner` (groups,), in a market of owners."""
        # The owners of a market's groups have a least one, which names their own market.
        least = np.full(self.market.max() + 2, len(owner))
        np.minimum.at(least, self.market, owner)
        market = np.empty(owner.max() + 1, dtype=np.int64)
        market[owner] = np.where(self.market < 0, -1, least[self.market])
        return replace(self, market=market, callers=self.callers.regrouped(owner))


@dataclass(frozen=True)
class GroupRates:
    """Each group's rate as the model estimates it and as it was logged, (groups, 1)."""

    fitted: Estimates
    logged: Estimates
    df: Floats | None


def share_of_voice(
    markets: Markets, calls: Floats, rates: GroupRates, confidence: float
) -> Estimates:
    """(groups, 1), where `calls` (logs,) is the number of calls in each log.

    A subject whose fit failed has no share, and counts towards the others' by its logged calls.
    """
    market, fitted, logged = markets.market, rates.fitted, rates.logged
    competes = market[:, None] >= 0

    def total(values: Floats) -> Floats:
        return np.bincount(market + 1, np.nan_to_num(values[:, 0])).astype(float)[market + 1, None]

    x, own, with_all = _logged_moments(markets, calls)
    part = x / positive(total(x))
    whole = positive(total(fitted.estimate)) / positive(total(part * ~np.isnan(fitted.estimate)))
    share = only_where(competes, np.minimum(fitted.estimate / whole, 1))
    variance = (own - 2 * part * with_all + part**2 * total(with_all)) / positive(total(x)) ** 2
    variance = np.nan_to_num(variance * ratio(share * (1 - share), part * (1 - part)) ** 2)
    extra = fitted.std_error**2 - ratio(logged.std_error * fitted.estimate, logged.naive) ** 2
    variance += ((1 - 2 * share) * extra + share**2 * total(extra)) / whole**2
    found = Variance(variance, np.maximum(variance, 0), rates.df)

    lower, upper = SHARE.interval(share, found.reach(confidence))
    # With no calls on one side, the limit comes from the upper limits of that side's rates.
    others = total(fitted.ci_upper) - fitted.ci_upper
    lower = np.select([share == 0, share == 1], [0, whole / (whole + others)], lower)
    upper = np.select([share == 0, share == 1], [1 - whole / (whole + fitted.ci_upper), 1], upper)
    naive = only_where(competes, fitted.naive / positive(total(fitted.naive)))
    return reported(share, found.error, (lower, upper), naive)


class ComparedVoices(Compared):
    """Shares of voice. To first order, the error of v = r / Σ r is (e − v Σ e) / Σ r, where e is
    that of a rate and the sums run over the market.
    """

    def __init__(
        self,
        market: Ints,
        rates: Floats,
        of_sets: Callable[[Ints], Estimates],
        fitted: Estimator,
        rate: Quantity,
        estimates: Estimates,
    ) -> None:
        """`market` and `rates` are for each row. `of_sets` gives the shares of groups together."""
        super().__init__(fitted, rate, estimates)
        rows, self._of_sets = len(estimates.estimate), of_sets
        self._market, self._rates = market[:rows], rates[:rows, None]

    @cached_property
    def errors(self) -> Errors:
        of_rates = Errors.of_estimates(self.fitted, self.quantity)
        return _of_shares(of_rates, self._market, self._rates, self.estimates.estimate)

    def against(self, overall: Together, estimates: Estimates) -> Pairs:
        """`estimates` are the rates of the groups together.

        Apart from the units that they share, a group moves their share by its part of the calls.
        """
        owner, each, whole = overall.owner, self.estimates, self._of_sets(overall.owner)
        sizes = np.concatenate([part.counts.size for _, part in self.fitted.runs()])
        calls = sizes[:, None] * _market_rates(self._market, self._rates, each.estimate)
        weight = ratio(calls, totals(owner, calls)[owner])
        covariance = weight * each.std_error**2
        if not self._independent:
            market = np.full(len(whole.estimate), len(owner))
            np.minimum.at(market, owner, self._market)
            of_rates = Errors.of_estimates(overall, self.quantity)
            errors = _of_shares(of_rates, market, estimates.estimate, whole.estimate)
            covariance += self.errors.covariance(errors, owner) - weight * self.errors.variance
        correlation = covariance / positive(each.std_error * whole.std_error[owner])
        correlation = np.clip(np.nan_to_num(correlation), -1, 1)
        return Pairs(each, whole[owner], correlation, self._df, self._confidence, True)


def _market_rates(market: Ints, rates: Floats, shares: Floats) -> Floats:
    """(rows, 1), Σ r over the subjects in each row's market that have a share."""
    return totals(market, np.where(np.isnan(shares), 0, rates))[market]


def _of_shares(of_rates: Errors, market: Ints, rates: Floats, shares: Floats) -> Errors:
    """Only the totals in sampling units, which are all that covariances need."""
    whole, shared = positive(_market_rates(market, rates, shares)), []
    for each in of_rates.shared:
        row, own = each.row, each.values * ~np.isnan(shares[each.row])
        _, unit = distinct(market[row], each.key)
        moves = (own - shares[row] * totals(unit, own)[unit]) / whole[row]
        shared.append(replace(each, values=np.nan_to_num(moves)))
    return Errors(np.zeros_like(of_rates.own), shared)


def _logged_moments(markets: Markets, calls: Floats) -> tuple[Floats, Floats, Floats]:
    """Each group's weighted calls, their variance, and their covariance with its market's."""
    callers, logs = markets.callers, len(calls)
    each, design = calls[callers.pattern], callers.design
    total = callers.by_group(callers.weight * each)[:, None]
    if design is None:
        own = callers.by_group(callers.n * each**2)[:, None]
        return total, own, own + callers.by_group(each * markets.other_calls)[:, None]
    sampling = Sampling(callers, logs)
    unscaled = ratio(callers.weight_scale > 0, callers.weight_scale)[:, None, None]
    z = calls[:, None] * unscaled
    own = with_all = sampling.own_covariance(z, z)
    if design.unit is None and design.weight_squares is not None:
        sums = (callers.table(x, logs) for x in (markets.other_calls, design.weight_squares))
        with_all = own + sampling.own_covariance(z, ratio(*sums)[:, :, None] * unscaled)
    for part in sampling.shared:
        assert part.key is not None
        in_units, by_group = part.totals(z), part.by_group(callers.groups)
        _, shared = distinct(markets.market[part.group] + 1, part.key)
        own = own + by_group @ in_units**2
        with_all = with_all + by_group @ (
            in_units * np.bincount(shared, in_units[:, 0])[shared, None]
        )
    return total, own, with_all
