"""Estimates in the user's units, with intervals, beside those from the complete rows."""

import numpy as np
from scipy.special import stdtrit

from ..arrays import Bools, Floats
from ..results import Estimates
from .blocks import Sample
from .expectation import moments
from .model import Model
from .parameters import MOST_DF, diagonal, layout, pack, support


def estimates_of(model: Model, sample: Sample, error_df: Floats, confidence: float) -> Estimates:
    """Arrays of (groups, q). Intervals use Student's t with `error_df` degrees of freedom."""
    rows, pairs = support(model.together), layout(sample.variables)
    units, origin = model.columns.units, model.columns.origin
    known = model.fitted[:, None] & (rows > 0)
    estimate = np.where(known, origin + units * model.parameters, np.nan)
    variance = diagonal(model.covariance)
    std_error = np.where(known & (variance > 0), units * np.sqrt(variance), np.nan)
    distinct, place = np.unique(error_df, return_inverse=True)
    margin = stdtrit(distinct, (1 + confidence) / 2)[place] * std_error
    lower, upper = estimate - margin, estimate + margin

    # A variance is nearer normal on the log scale. So is 1/√ν, whose intervals cover best.
    own = (pairs.first == pairs.second) & (pairs.first > 0)
    factor = np.exp(margin[:, own] / estimate[:, own])
    lower[:, own], upper[:, own] = estimate[:, own] / factor, estimate[:, own] * factor
    df, relative = estimate[:, -1], margin[:, -1] / estimate[:, -1]
    lower[:, -1] = np.maximum(df / (1 + relative / 2) ** 2, model.least_df)
    upper[:, -1] = np.minimum(df / np.maximum(1 - relative / 2, 0) ** 2, MOST_DF)
    return Estimates(
        estimate,
        std_error,
        lower,
        upper,
        origin + units * _complete_rows(sample, model.columns.linkages),
    )


def _complete_rows(sample: Sample, linkages: int) -> Floats:
    """The mean and covariance of the rows that lack none of the usable variables."""
    usable: Bools = diagonal(sample.together) > 0
    size = usable.sum(1, keepdims=True)
    blocks = [block for block in sample.blocks if (block.seen == size).any()] or sample.blocks[:1]
    count, mean, squares = moments(
        (np.where(np.isnan(block.values), 0, block.values), (block.seen == size) * 1.0)
        for block in blocks
    )
    covariance = squares / np.where(count > linkages, count - linkages, np.nan)[:, None, None]
    naive = pack(mean, covariance, np.nan)
    return np.where(support(sample.together) > 0, naive, np.nan)
