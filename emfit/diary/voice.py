"""Share of voice: a subject's rate over the sum of the rates of all subjects in its market.

The subjects share their respondents, so its variance needs the covariance of every rate with their
sum. The logged calls give that exactly from each respondent's total, with no pairs of subjects. The
rates and the logged calls then differ only by each subject's own error, which is added.
"""

from dataclasses import dataclass, replace

import numpy as np

from ..arrays import Floats, Ints, only_where
from ..counts.coarsening import ratio
from ..counts.fitted import Variance, reported
from ..counts.linear import distinct
from ..counts.quantity import SHARE, positive
from ..counts.sampling import Sampling
from ..counts.sums import Counts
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
class Rates:
    """Each group's rate as the model estimates it and as it was logged, (groups, 1)."""

    fitted: Estimates
    logged: Estimates
    df: Floats | None


def share_of_voice(markets: Markets, calls: Floats, rates: Rates, confidence: float) -> Estimates:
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

    lower, upper = SHARE.interval(share, found.multiple(confidence) * np.sqrt(found.total))
    # With no calls on one side, the limit comes from the upper limits of that side's rates.
    others = total(fitted.ci_upper) - fitted.ci_upper
    lower = np.select([share == 0, share == 1], [0, whole / (whole + others)], lower)
    upper = np.select([share == 0, share == 1], [1 - whole / (whole + fitted.ci_upper), 1], upper)
    naive = only_where(competes, fitted.naive / positive(total(fitted.naive)))
    return reported(share, found, (lower, upper), naive)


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
        totals, by_group = part.totals(z), part.by_group(callers.groups)
        _, shared = distinct(markets.market[part.group] + 1, part.key)
        own = own + by_group @ totals**2
        with_all = with_all + by_group @ (totals * np.bincount(shared, totals[:, 0])[shared, None])
    return total, own, with_all
