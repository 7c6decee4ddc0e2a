"""Rubin's rules: one estimate and interval from the analyses of multiply imputed copies."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import stdtrit

from .arrays import Floats
from .checks import check_confidence
from .errors import InputError


@dataclass(frozen=True)
class Pooled:
    """Every field has the shape of one copy's estimates."""

    estimate: Floats
    std_error: Floats
    ci_lower: Floats
    ci_upper: Floats
    df: Floats
    missing_share: Floats  # of the variance: the part that is due to the missing values


def pool(
    estimates: ArrayLike,
    *,
    std_errors: ArrayLike,
    complete_df: float = np.inf,
    confidence: float = 0.95,
) -> Pooled:
    """Combine `estimates` and their `std_errors`, both (copies, ...), by Rubin's rules.

    `complete_df` is the degrees of freedom that the analysis would have if nothing were missing,
    such as n − 1 for a mean. It matters in small samples.
    """
    each, errors = np.asarray(estimates, dtype=float), np.asarray(std_errors, dtype=float)
    if each.shape != errors.shape:
        raise InputError(
            f"The estimates have shape {each.shape} and the standard errors {errors.shape}. "
            "Give one standard error for each estimate."
        )
    if each.ndim == 0 or len(each) < 2:
        raise InputError("Pooling needs the estimates of at least two copies, on the first axis.")
    if (errors < 0).any():
        raise InputError("A standard error is negative. Check the order of the arguments.")
    if not complete_df > 0:
        raise InputError("complete_df must be above 0.")
    check_confidence(confidence)
    copies = len(each)
    estimate, within, between = each.mean(0), (errors**2).mean(0), each.var(0, ddof=1)
    std_error = np.sqrt(total_variance(within, between, copies))
    df = barnard_rubin_df(within, between, copies, complete_df)
    margin = stdtrit(df, (1 + confidence) / 2) * std_error
    share = _missing_share(within, between, copies)
    return Pooled(estimate, std_error, estimate - margin, estimate + margin, df, share)


def total_variance(within: Floats, between: Floats, copies: int) -> Floats:
    """`within` is the mean of the copies' variances; `between` the variance of their estimates."""
    return within + (1 + 1 / copies) * between


def barnard_rubin_df(
    within: Floats, between: Floats, copies: int, complete_df: Floats | float = np.inf
) -> Floats:
    """Degrees of freedom of the pooled estimate (Barnard and Rubin, 1999). Arguments broadcast."""
    share = _missing_share(within, between, copies)
    with np.errstate(divide="ignore", invalid="ignore"):
        observed = (1 - 2 / np.add(complete_df, 3)) * complete_df * (1 - share)
        # With no variance within copies the formula gives 0, yet the copies alone are a sample.
        inverse = np.where(share < 1, 1 / observed, 0)
        return 1 / (share**2 / (copies - 1) + inverse)


def _missing_share(within: Floats, between: Floats, copies: int) -> Floats:
    total = total_variance(within, between, copies)
    return (1 + 1 / copies) * between / np.where(total == 0, 1, total)
