"""A diary's results for its groups together: the fit to their whole roster."""

from dataclasses import replace

import numpy as np

from ..arrays import Floats, Ints
from ..counts.covariances import Errors, summed_by
from ..counts.overall import Together
from ..counts.quantity import Quantity, positive
from ..results import Estimates, stacked
from .fit import DiaryFit, results_of
from .fitted import FittedDiary
from .quantities import Reach, rate_of
from .voice import Markets


def with_overall(fit: DiaryFit, together: Together, markets: Markets | None) -> DiaryFit:
    """`fit` with more groups, last, for each set of its groups `together`.

    Each group has its own `universe`, if any. `reached` and `events` are the sums of the groups',
    as the roster need not hold the groups in those proportions.
    """
    pooled, owner, options = together.pooled, together.owner, fit.fitted.options
    assert isinstance(pooled, FittedDiary)
    overall = results_of(pooled, None, markets and markets.regrouped(owner))
    statistics = dict(overall.statistics)
    if options.universe is not None:
        sizes = np.asarray(options.universe, dtype=float)[:, None]
        quantities = {"reached": Reach(), "events": rate_of(pooled.diary, options.rate_days)}
        for name, quantity in quantities.items():
            each = fit.statistics[name][:, None]
            statistics[name] = _summed(fit.fitted, quantity, sizes, each, owner)[:, 0]
    trace = overall.trace and replace(overall.trace, group=overall.trace.group + len(owner))
    return stacked([fit, replace(overall, statistics=statistics, trace=trace)])


def _summed(
    fitted: FittedDiary, quantity: Quantity, sizes: Floats, each: Estimates, owner: Ints
) -> Estimates:
    """The sums of `each`, which is `quantity` times `sizes`, with limits from the groups' own."""
    value = summed_by(owner, each.estimate)
    variance = apart = summed_by(owner, each.std_error**2)
    if not fitted.counts.is_simple:
        errors = Errors.of(fitted, lambda _, part: part.record_influence(quantity))
        shared = errors.combined(owner, sizes).variance
        variance = np.maximum(apart + shared - summed_by(owner, sizes**2 * errors.variance), 0)
    effect = np.where(apart == 0, 1, variance / positive(apart))
    below, above = (
        np.sqrt(effect * summed_by(owner, (limit - each.estimate) ** 2))
        for limit in (each.ci_lower, each.ci_upper)
    )
    naive = summed_by(owner, each.naive)
    return Estimates(value, np.sqrt(variance), np.maximum(value - below, 0), value + above, naive)
