"""Intervals for shares. They stay inside [0, 1] and hold the estimate."""

from statistics import NormalDist

import numpy as np

from ..arrays import Floats
from ..counts.coarsening import ratio

# The standard error of the logit of one record's share is about 1. Far past it the scale fails:
# a share that is small beside its standard error would get nearly all of [0, 1].
_WIDEST_LOGIT = 1.5


def quantile(confidence: float, df: Floats | None) -> Floats | float:
    """The multiple of the standard error: Student's for `df`, else the normal one."""
    if df is None:
        return NormalDist().inv_cdf((1 + confidence) / 2)
    from scipy.special import stdtrit  # slow to import, and plain samples never need it

    return stdtrit(np.minimum(df, 1e9), (1 + confidence) / 2)


def logit_interval(share: Floats, error: Floats, multiple: Floats | float) -> tuple[Floats, Floats]:
    rest = 1 - share
    logit_error = error / (share * rest + 1e-100)
    factor = np.exp(np.minimum(multiple * logit_error, 200))
    lower = share / (share + rest * factor)
    upper = share / (share + rest / factor)
    if (wide := logit_error > _WIDEST_LOGIT).any():
        lower = np.where(wide, np.maximum(share - multiple * error, 0), lower)
        upper = np.where(wide, np.minimum(share + multiple * error, 1), upper)
    return np.minimum(lower, share), np.maximum(upper, share)


def score_interval(
    share: Floats, nearby: Floats, variance: Floats, multiple: Floats | float
) -> tuple[Floats, Floats]:
    """Wilson's interval for `share`, at the sample size where `nearby` has `variance`."""
    spread = nearby * (1 - nearby)
    k = multiple**2 * ratio(variance * (spread > 1e-14), spread)
    centre, half = share + k / 2, np.sqrt(k * share * (1 - share) + k**2 / 4)
    return np.maximum((centre - half) / (1 + k), 0), np.minimum((centre + half) / (1 + k), 1)
