"""The variance of some estimates, and the intervals that need nothing else."""

from math import erfc
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from ..arrays import Floats, only_where, ratio
from ..results import Estimates
from .quantity import Scale

# A variance below this is the rounding error of something that the model fixes.
NIL = 1e-24
# SciPy's Student's t takes no infinite degrees of freedom, and is normal by this many.
ENDLESS_DF = 1e9


class Variance(NamedTuple):
    """Of some estimates, (groups, Q) each."""

    model: Floats  # if the stacked counts were a simple random sample
    total: Floats
    df: Floats | None  # None in a simple random sample

    @property
    def error(self) -> Floats:
        return np.sqrt(self.total)

    def multiple(self, confidence: float) -> Floats | float:
        return critical_value(confidence, self.df)

    def reach(self, confidence: float) -> Floats:
        """How far a symmetric interval goes to each side."""
        return self.multiple(confidence) * self.error

    def times(self, factor: Floats) -> "Variance":
        """Of the estimates multiplied by a known `factor`."""
        return Variance(factor**2 * self.model, factor**2 * self.total, self.df)

    def design_effect(self, usual: Floats | float, doubt: Floats | float = 0.0) -> Floats:
        """`total / model`, or the `usual` effect for an estimate with no variance of its own.

        A few records that happen to be light show too small an effect. So one below the `usual` is
        drawn towards it, by a share `doubt` of the way.
        """
        measurable = self.model > NIL
        own = np.where(measurable, self.total / np.where(measurable, self.model, 1), usual)
        return own + doubt * np.maximum(usual - own, 0)


def critical_value(confidence: float, df: Floats | None = None) -> Floats | float:
    """How many standard errors an interval reaches: Student's quantile, or the normal one."""
    if df is None:
        return NormalDist().inv_cdf((1 + confidence) / 2)
    from scipy.special import stdtrit  # slow to import, and simple samples never need it

    return stdtrit(np.minimum(df, ENDLESS_DF), (1 + confidence) / 2)


def two_sided_p_value(deviate: Floats, df: Floats | None) -> Floats:
    if df is None:
        return np.frompyfunc(erfc, 1, 1)(deviate / np.sqrt(2)).astype(float)
    from scipy.special import stdtr

    return 2 * stdtr(np.minimum(df, ENDLESS_DF), -deviate)


def score_limits(
    scale: Scale, value: Floats, nearby: Floats, variance: Floats, multiple: Floats | float
) -> tuple[Floats, Floats]:
    """On a closed scale, Wilson's for `value`, at the sample size where `nearby` has `variance`.

    On an open scale, such as a ratio's, they are symmetric on that scale.
    """
    if scale.high == np.inf:
        return scale.interval(value, multiple * np.sqrt(variance))
    span = scale.high - scale.low
    share, nearby = (value - scale.low) / span, (nearby - scale.low) / span
    binomial = nearby * (1 - nearby)
    k = multiple**2 * ratio(variance / span**2 * (binomial > 1e-14), binomial)
    centre, half = share + k / 2, np.sqrt(k * share * (1 - share) + k**2 / 4)
    lower, upper = (np.clip((centre + side) / (1 + k), 0, 1) for side in (-half, half))
    return scale.low + span * lower, scale.low + span * upper


def reported(
    value: Floats, error: Floats, limits: tuple[Floats, Floats], naive: Floats
) -> Estimates:
    """Without infinities, and without an error or limits for what has no value."""
    lower, upper = limits
    if not (finite := np.isfinite(value)).all():
        error = only_where(finite, error)
        lower, upper = (only_where(~np.isnan(value), limit) for limit in limits)
    value, lower, upper, naive = (
        np.where(endless, np.nan, each) if (endless := np.isinf(each)).any() else each
        for each in (value, lower, upper, naive)
    )
    return Estimates(value, error, lower, upper, naive)


def sum_of_squares(slopes: Floats) -> Floats:
    """(groups, rows, Q) to (groups, Q)."""
    return np.einsum("grq,grq->gq", slopes, slopes)
