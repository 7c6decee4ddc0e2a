"""What the model predicts of gaps: draws, regressions and intervals.

Were the parameters known, a gap would be t with ν + k degrees of freedom and scatter C / w. They
are not, so the interval is widened as a regression's is: C is corrected for the coefficients
fitted, the variance of the centre is added, and the degrees of freedom allow for C's own error.
"""

import numpy as np
from scipy.special import stdtrit

from ..arrays import Floats, Ints
from .blocks import Block, Gaps, spans
from .expectation import Conditional, condition, each_row
from .information import augmented, pair_products
from .model import TModel
from .parameters import Distribution, diagonal, layout
from .streams import Streams

# The exact variance of a centre costs p⁴ / 2 operations for each gap; past this, a leverage does.
_MOST_FOR_DELTA_METHOD = 25


def completed_rows(block: Block, at: Distribution, streams: Streams) -> Floats:
    """The block's values with normal draws in their gaps. One stream may serve all its groups."""
    given, (_, p, n) = condition(block, at), block.values.shape
    noise = streams.normal(np.arange(len(streams.generators)), n, p).T
    normal = noise * np.sqrt(at.variance_ratio)[:, None, None]
    for gaps, root in zip(block.gaps, given.roots, strict=True):
        given.residual.reshape(-1)[gaps.cells] += each_row(root, gaps, normal.take(gaps.cells))
    return given.residual + at.location[:, :, None]


def predicted(at: Distribution, j: int, rows: Floats) -> Floats:
    """(groups, n): the centre of variable j given the others, in complete `rows` (groups, n, p)."""
    slopes = at.slopes[:, j]
    intercept = at.location[:, j] - np.vecdot(slopes, at.location)
    return intercept[:, None] + (rows @ slopes[:, :, None].copy())[:, :, 0]


def margins(
    block: Block, given: Conditional, weight: Floats, model: TModel, confidence: float
) -> Floats:
    """Half the width of each gap's interval, (groups, p, n)."""
    p, at = block.values.shape[1], model.distribution
    margin = np.zeros(block.values.shape)
    u = augmented(at.precision @ given.residual)
    for gaps, scatter in zip(block.gaps, given.scatters, strict=True):
        seen = block.seen.take(block.starts[gaps.run])
        count = diagonal(model.together)[gaps.group, gaps.columns]
        spare = model.spare_rows(gaps.group, gaps.columns, seen)
        quantile = stdtrit(1 / (1 / (at.df[gaps.group] + seen) + 1 / spare), (1 + confidence) / 2)
        own = np.diagonal(scatter).T
        if p <= _MOST_FOR_DELTA_METHOD:
            centre = _centre_variance(gaps, scatter, u.take(gaps.rows, 1), at, model.covariance)
        else:
            centre = (own / count).take(gaps.pattern, 1) * (1 + given.distance.take(gaps.rows))
        variance = own.take(gaps.pattern, 1) / weight.take(gaps.rows) + centre
        factor = quantile * np.sqrt(count / spare)
        margin.reshape(-1)[gaps.cells] = factor.take(gaps.pattern, 1) * np.sqrt(variance)
    return margin


def _centre_variance(
    gaps: Gaps, scatter: Floats, u: Floats, at: Distribution, covariance: Floats
) -> Floats:
    """(m, rows) by the delta method. Gap j's centre moves by aᵀ(dμ + dΣ u), where a = P C e_j."""
    rows = at.precision[gaps.group[:, None], gaps.columns.T]
    slopes = np.zeros((len(scatter), len(u), len(gaps.group)))
    slopes[:, 1:] = (scatter.transpose(2, 0, 1).copy() @ rows).transpose(1, 2, 0)
    half = layout(len(u) - 1).half[:, None]
    owner: Ints = gaps.group[gaps.pattern]
    variance = np.empty(gaps.cells.shape)
    for gap, slope in zip(variance, slopes, strict=True):
        slope = slope.take(gaps.pattern, 1)
        gradient = pair_products(slope, u)
        gradient += pair_products(u, slope)
        gradient *= half
        for group, span in spans(owner):
            own = np.ascontiguousarray(gradient[:, span])
            gap[span] = np.einsum("qn,qn->n", covariance[group] @ own, own)
    return variance
