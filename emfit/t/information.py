"""The covariance of the estimates: the inverse of the observed information.

For a row let Q be Σ_oo⁻¹ padded with zeros and u = Q (y − μ). In the direction (b, A) of (μ, Σ),
minus the second derivative of its log-likelihood is

    w (b + Au)ᵀ Q (b + Au) − ½ tr(QAQA) − w² (2 bᵀu + uᵀAu)² / (2 (ν + k)).

The expected information would be cheaper, but it is wrong when gaps depend on observed values.
"""

import numpy as np

from ..arrays import Bools, Floats
from .blocks import Block, Sample, spans
from .expectation import Conditional, Expectation, condition, robust_weight
from .parameters import MOST_DF, Distribution, diagonal, layout, pack, support
from .tails import Tails

# The least share of a parameter's information that the other parameters may leave unexplained.
_DETERMINED = 1e-15
# Up to this many parameters, importing scipy.linalg would take longer than it saves.
_SMALL = 250


def free_parameters(sample: Sample, df: Floats, estimate_df: bool) -> Bools:
    """(groups, q): those that some row bears on, but for a ν that is fixed or at a limit."""
    free = support(sample.together) > 0
    free[:, -1] &= estimate_df & (df > sample.least_df) & (df < MOST_DF)
    return free


def covariance_of(sample: Sample, at: Distribution, free: Bools) -> Floats:
    """(groups, q, q), with 0 for what is not `free` (groups, q); all NaN where it is singular."""
    if not free.any():
        return np.zeros((*free.shape, free.shape[1]))
    return _inverse(information(sample, at), free)


def newton_step(sample: Sample, at: Distribution, free: Bools) -> Floats:
    """(groups, q), NaN where the log-likelihood is not concave."""
    gradient = np.where(free, score(sample, at), 0)
    return (covariance_of(sample, at, free) @ gradient[:, :, None])[:, :, 0]


def score(sample: Sample, at: Distribution) -> Floats:
    """(groups, q): P Σ w r for μ, and ½ P (Σ w r rᵀ + Σ C − n Σ) P for Σ, with r = y − μ."""
    given = Expectation.of(sample, at)
    total, mean, squares = given.moments(at.df)
    first = (total[:, None] * mean)[:, :, None]
    second = (
        squares + first * mean[:, None] + given.gap_scatter() - sample.n[:, None, None] * at.scatter
    )
    packed = pack((at.precision @ first)[:, :, 0], at.precision @ second @ at.precision, 0)
    packed *= layout(sample.variables).half
    packed[:, -1] = given.tails.derivatives()[0]
    return packed


def _inverse(matrices: Floats, free: Bools) -> Floats:
    """Works in place, since at 100 variables one matrix takes 200 MB."""
    units = np.where(free, diagonal(matrices) ** -0.5, 0)
    matrices[~free] = 0
    matrices.mT[~free] = 0
    matrices *= units[:, None]
    matrices *= units[:, :, None]
    each = np.arange(free.shape[1])
    matrices[:, each, each] = 1
    invert = _invert_small if len(each) <= _SMALL else _invert_large
    for matrix in matrices:
        invert(matrix)
    matrices[~(diagonal(matrices).max(1) < 1 / _DETERMINED)] = np.nan
    matrices *= units[:, None]
    matrices *= units[:, :, None]
    return matrices


def _invert_small(matrix: Floats) -> None:
    try:
        root = np.linalg.inv(np.linalg.cholesky(matrix))
        matrix[:] = root.T @ root
    except np.linalg.LinAlgError:
        matrix[:] = np.nan


def _invert_large(matrix: Floats) -> None:
    from scipy.linalg.lapack import dpotrf, dpotri

    # The transpose is in Fortran's order, so both calls work in place, on one triangle.
    _, failed = dpotrf(matrix.T, overwrite_a=True)
    if failed or dpotri(matrix.T, overwrite_c=True)[1]:
        matrix[:] = np.nan
    matrix += matrix.T
    matrix[np.diag_indices_from(matrix)] /= 2


def information(sample: Sample, at: Distribution) -> Floats:
    """(groups, q, q). Ignore ν's part if infinite."""
    pairs = layout(sample.variables)
    groups, q = len(at.df), len(pairs.first)
    total, by_pattern = np.zeros((groups, q, q)), np.zeros((groups, q, q))
    with_df, distances = np.zeros((groups, q)), []
    heavy_tailed = np.isfinite(at.df).all()
    for block in sample.blocks:
        given = condition(block, at)
        distances.append(given.distance)
        n, nu = block.seen.shape[1], at.df[:, None]
        weight = robust_weight(at.df, block.seen, given.distance) * (block.seen > 0)
        # The last term's factor is the same all along a run, so one set of products serves all.
        factor = np.sqrt(2 / (nu + block.seen)) if heavy_tailed else np.ones_like(weight)
        u = augmented(at.precision @ given.residual)
        u *= np.sqrt(weight * factor).ravel()
        products = pair_products(u, u)

        inverses = _inverses(block, given, at)
        rows = np.add.reduceat(block.seen.ravel() > 0, block.starts, dtype=float)
        sums = np.add.reduceat(products, block.starts, axis=1) / factor.take(block.starts)
        sums = np.ascontiguousarray(sums.T - rows[:, None] * inverses / 2)
        for group, runs in spans(block.starts // n):
            by_pattern[group] += inverses[runs].T @ sums[runs]

        if heavy_tailed:
            stacked = products.reshape(q, groups, n).transpose(1, 0, 2)
            slope = (given.distance - block.seen) / (nu + given.distance) * factor / 2
            with_df -= (stacked @ slope[:, :, None])[:, :, 0]
            total -= stacked @ stacked.mT

    position = pairs.position
    for c in range(sample.variables + 1):
        block_rows = np.flatnonzero(pairs.first == c)
        d = pairs.second[block_rows, None]
        for e, f in ((pairs.first, pairs.second), (pairs.second, pairs.first)):
            left, right = position[c, e], position[d, f]
            total[:, block_rows] += by_pattern[:, left, right] + by_pattern[:, right, left]
    total *= pairs.half
    total *= pairs.half[:, None]
    total[:, -1] = total[:, :, -1] = with_df * pairs.half
    _, curvature = Tails(sample, np.concatenate(distances, axis=1), at.df).derivatives()
    total[:, -1, -1] = -curvature
    return total


def augmented(vectors: Floats) -> Floats:
    """(1, u) for each row's u of (groups, p, n), as (p + 1, groups × n)."""
    groups, p, n = vectors.shape
    result = np.ones((p + 1, groups, n))
    result[1:] = vectors.transpose(1, 0, 2)
    return result.reshape(p + 1, -1)


def pair_products(left: Floats, right: Floats) -> Floats:
    """left_c × right_d for each parameter's pair (c, d): (q, rows) from two of (p + 1, rows)."""
    size = len(left)
    position = layout(size - 1).position
    products = np.empty((position[0, 0] + 1, left.shape[1]))
    products[-1] = left[0] * right[0]
    for c in range(size):
        d = max(c, 1)
        np.multiply(left[c], right[d:], out=products[position[c, d] : position[c, -1] + 1])
    return products


def _inverses(block: Block, given: Conditional, at: Distribution) -> Floats:
    """Q = P − PCP for each run of rows, packed like parameters: (runs, q)."""
    precision = at.precision[block.starts // block.seen.shape[1]]
    for gaps, root in zip(block.gaps, given.roots, strict=True):
        rows = at.precision[gaps.group[:, None], gaps.columns.T]
        half = np.ascontiguousarray(root.transpose(2, 0, 1)) @ rows
        precision[gaps.run] -= half.mT @ half
    return pack(np.zeros(precision.shape[:2]), precision, 0)
