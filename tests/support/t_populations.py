"""Synthetic populations that a t fits badly, and how the filled values and copies fare on them."""

from typing import NamedTuple

import numpy as np
from scipy.special import expit

from emfit.pooling import pool
from emfit.t import Options, Variables, fit_t_groups


def lognormal(random, x):
    return np.exp(9 + 0.6 * x + random.normal(0, 0.55, x.shape))


def exponential(random, x):
    return np.exp(9 + 0.6 * x) * random.exponential(size=x.shape)


def explosive(random, x):
    """Exponential in the `skewed` predictor, which a trend takes for its log."""
    return np.exp(8 + 0.15 * np.minimum(np.exp(x), 15) + random.normal(0, 0.5, x.shape))


def with_tokens(random, x):
    return np.where(random.random(x.shape) < 0.02, 1, lognormal(random, x))


def coma_score(random, x):
    return np.clip(np.rint(14.5 - 3 * x + random.normal(0, 2.5, x.shape)), 3, 15)


def mostly_zero_stay(random, x):
    return (random.random(x.shape) < expit(x - 1.5)) * random.geometric(expit(-1 - x / 3))


def mostly_zero_charges(random, x):
    return (random.random(x.shape) < expit(x - 1)) * lognormal(random, x / 3)


def zero_or_one(random, x):
    return 1.0 * (random.random(x.shape) < expit(x - 2))


def linear(random, x):
    return 100 + 10 * x + random.normal(0, 10, x.shape)


def skewed(random, x):
    return np.exp(x)


def at_random(random, x):
    """About 30% of gaps, mostly where x is high."""
    return random.random(x.shape) < expit(x - 1)


def beyond_the_donors(random, x):
    """The same share, but every gap has a higher x than every donor."""
    return x > 0.5


class Scores(NamedTuple):
    fitted: float  # the share of the samples
    filled_total: float  # its relative bias, against the total before any value was lost
    drawn_total: float
    pooled_coverage: float  # of the population's mean
    full_coverage: float  # the same before any value was lost
    gap_coverage: float


def trial(outcome, transform, rows, samples, lose=at_random, predictor=None, copies=5, **options):
    """Fill in `outcome` from x, and from a noisy second predictor that has gaps of its own."""
    random = np.random.default_rng(0)
    x = random.normal(size=(samples, rows))
    y = outcome(random, x)
    other = np.where(random.random(x.shape) < 0.15, np.nan, x + random.normal(0, 1.5, x.shape))
    columns = predictor(random, x) if predictor else x, other, np.where(lose(random, x), np.nan, y)
    fits = fit_t_groups(
        np.stack(columns, axis=2).reshape(-1, 3),
        np.arange(samples).repeat(rows),
        [str(key) for key in range(samples)],
        Variables.of(["x", "other", "y"], {"y": transform}),
        Options(**options),
        copies=copies,
    )
    draws = fits.draws[:, :, 2].reshape(copies, samples, rows)
    kept = ~np.isnan(draws).any((0, 2))
    filled, lower, upper = (
        each[:, 2].reshape(x.shape)[kept]
        for each in (fits.filled.values, fits.filled.ci_lower, fits.filled.ci_upper)
    )
    y, draws, mean = y[kept], draws[:, kept], outcome(random, random.normal(size=10**6)).mean()

    def coverage(copies):
        errors = copies.std(2, ddof=1) / np.sqrt(rows)
        pooled = pool(copies.mean(2), std_errors=errors, complete_df=rows - 1)
        return np.mean((pooled.ci_lower <= mean) & (mean <= pooled.ci_upper))

    return Scores(
        kept.mean(),
        filled.mean() / y.mean() - 1,
        draws.mean() / y.mean() - 1,
        coverage(draws),
        coverage(np.stack([y, y])),
        ((lower <= y) & (y <= upper)).sum() / np.isfinite(lower).sum(),
    )
