"""One step of deterministic EM. With r = ŷ − μ for a row whose gaps are at their centres,

    μ ← μ + Σ w r / Σ w,    Σ ← (Σ w (r − r̄)(r − r̄)ᵀ + Σ C) / n,

where r̄ is the change in μ. Each step returns the log-likelihood (groups,) at the parameters that it
was given, and the next parameters (groups, q).
"""

import numpy as np

from ..arrays import Floats
from .blocks import Sample
from .expectation import Expectation
from .parameters import Distribution

# EM's own update of ν needs some ν² steps, so above this ν is found from the likelihood.
_CRAWLING_DF = 50.0


def ecme_step(sample: Sample, at: Distribution, estimate_df: bool) -> tuple[Floats, Floats]:
    """First ν maximises the likelihood. Dividing by Σ w in place of n is parameter expansion."""
    given = Expectation.of(sample, at)
    df = given.tails.best_df() if estimate_df else at.df
    total, shift, squares = given.moments(df)
    scatter = (squares + given.gap_scatter()) / total[:, None, None]
    return given.loglik, sample.pack(at.location + shift, scatter, df)


def em_step(sample: Sample, at: Distribution, estimate_df: bool) -> tuple[Floats, Floats]:
    """The step of Liu and Rubin (1995), in which the weights and the next ν come from this ν."""
    given = Expectation.of(sample, at)
    df = given.tails.em_df() if estimate_df else at.df
    crawling = estimate_df & (at.df > _CRAWLING_DF)
    if crawling.any():
        df = np.where(crawling, given.tails.best_df(), df)
    _, shift, squares = given.moments(np.where(crawling, df, at.df))
    scatter = (squares + given.gap_scatter()) / sample.n[:, None, None]
    return given.loglik, sample.pack(at.location + shift, scatter, df)
