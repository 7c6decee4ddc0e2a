"""Shares that are too imprecise to report, by NCHS's standards (Parker et al., 2017)."""

from typing import Any

import numpy as np
from scipy.special import betaincinv

from emfit.arrays import Bools

MARK = "†"
LEGEND = f"{MARK} Too imprecise to report, by NCHS's standards for proportions."


def imprecise(rows: Any) -> Bools:
    """For one row or a table of shares, with the estimate's columns."""
    p, error, low, high = (
        np.asarray(rows[name], float) for name in ("estimate", "std_error", "ci_lower", "ci_upper")
    )
    with np.errstate(all="ignore"):
        effective = p * (1 - p) / error**2
        events, others = effective * p, effective * (1 - p)
        # Korn and Graubard's interval is Clopper and Pearson's, on the effective sample size.
        width = betaincinv(events + 1, others, 0.975) - betaincinv(events, others + 1, 0.025)
    # A share of none or all has no effective size, and is judged by its own interval.
    is_inside = (p > 0) & (p < 1) & (error > 0)
    width = np.where(is_inside, width, high - low)
    return (is_inside & (effective < 30)) | (width >= 0.3) | ((width > 0.05) & (width > 1.3 * p))
