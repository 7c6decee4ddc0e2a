"""Which estimates are too imprecise to report, and which stand clear of chance."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import betaincinv, logit, ndtri, stdtrit

from emfit.arrays import Bools, Ints

from ...outputs.blocks import Unit
from ..results import DESIGN_DF

MARK = "†"
LEGEND = f"{MARK} Too imprecise to report without review, by NCHS's standards for proportions."
# EM approaches a share of none or all without ever reaching it.
_NEAR_END = 1e-8
_WIDEST = 1.6  # for what is no share: the interval's width, over the estimate


def imprecise(rows: Any) -> Bools:
    """Which shares NCHS would suppress or review (Parker et al., 2017), of one row or a table."""
    p, error, low, high = (
        np.asarray(rows[name], float) for name in ("estimate", "std_error", "ci_lower", "ci_upper")
    )
    df = np.asarray(rows.get(DESIGN_DF, np.nan), float)
    with np.errstate(all="ignore"):
        effective = p * (1 - p) / error**2
        # Korn and Graubard's interval is Clopper and Pearson's, on an effective sample size that
        # is smaller where the design has few degrees of freedom.
        size = effective * np.fmin((ndtri(0.975) / stdtrit(df, 0.975)) ** 2, 1)
        events, others = size * p, size * (1 - p)
        width = betaincinv(events + 1, others, 0.975) - betaincinv(events, others + 1, 0.025)
    # A share without a standard error is judged by its own interval.
    width = np.where(error > 0, width, high - low)
    is_wide = (width >= 0.3) | ((width > 0.05) & (width > 1.3 * p))
    is_fixed = low == high  # by the job, as an impossible cell is
    needs_review = ((np.minimum(p, 1 - p) < _NEAR_END) | (df < 8)) & ~is_fixed & ~np.isnan(p)
    return (effective < 30) | is_wide | needs_review


def stands_out(rows: pd.DataFrame, unit: Unit, confidence: float, overall: float | None) -> Ints:
    """1 for each group that is clearly above `overall`, or else the median, and −1 if below."""
    values = rows[["estimate", "ci_lower", "ci_upper"]].to_numpy(float).T
    centre = float(rows["estimate"].median()) if overall is None else overall
    distances = []
    # The limits are stretched to a stricter level, on whichever scale stretches them further.
    for scale in (np.positive, logit if unit is Unit.SHARE else np.log):
        with np.errstate(all="ignore"):
            (estimate, low, high), middle = scale(values), scale(centre)
            reach = np.where(estimate > middle, estimate - low, high - estimate)
            variance = (reach / ndtri((1 + confidence) / 2)) ** 2
            # A median has its own error. An overall estimate's is offset by holding the group.
            if overall is None and len(finite := variance[np.isfinite(variance)]):
                variance += np.pi / 2 * np.median(finite) / len(rows)
            distances.append(np.abs(estimate - middle) / np.sqrt(variance))
    # Bonferroni's limit, as the ends of a long list were picked for being there.
    is_clear = np.fmin(*distances) > ndtri(1 - (1 - confidence) / 2 / len(rows))
    is_vague = ~(values[2] - values[1] <= _WIDEST * np.abs(values[0]))
    is_vague = imprecise(rows) if unit is Unit.SHARE else is_vague
    return np.where(is_clear & ~is_vague, np.where(values[0] > centre, 1, -1), 0)
