"""Synthetic multivariate t samples, and a likelihood written without emfit's code."""

import numpy as np
from scipy import stats

from emfit.t import Options, Variables, fit_t_groups


def scatter_of(p, correlation=0.5):
    return correlation + (1 - correlation) * np.eye(p)


FILLED = ["values", "median", "ci_lower", "ci_upper", "robust_weight"]


def sample(n, p, df=4, missing=0.2, seed=0, correlation=0.5):
    """The whole rows, and the same with gaps. Every location is 0."""
    random = np.random.default_rng(seed)
    truth = stats.multivariate_t(np.zeros(p), scatter_of(p, correlation), df, seed=random)
    whole = truth.rvs(n).reshape(n, p)
    return whole, np.where(random.random((n, p)) < missing, np.nan, whole)


def fit_groups(values, group, copies=0, **options):
    """Fit by `group`, which is each row's key or the number of rows in every group."""
    if np.ndim(group) == 0:
        group = np.arange(len(values)) // group
    keys, index = np.unique(group, return_inverse=True)
    variables = Variables.of([f"v{j}" for j in range(values.shape[1])])
    keys = [str(key) for key in keys]
    return fit_t_groups(values, index, keys, variables, Options(**options), copies=copies)


def loglik(values, location, scatter, df):
    patterns, pattern = np.unique(~np.isnan(values), axis=0, return_inverse=True)
    return sum(
        np.sum(
            stats.multivariate_t.logpdf(
                values[pattern == at][:, seen], location[seen], scatter[np.ix_(seen, seen)], df
            )
        )
        for at, seen in enumerate(patterns)
        if seen.any()
    )


def coverage(filled, whole, rows=slice(None)):
    """The share of the filled gaps whose interval holds the true value."""
    inside = (filled.ci_lower <= whole) & (whole <= filled.ci_upper)
    return inside[rows].sum() / np.isfinite(filled.ci_lower[rows]).sum()
