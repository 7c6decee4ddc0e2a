"""The covariance of the estimates: the inverse of the observed information.

For a row let Q be Σ_oo⁻¹ padded with zeros and u = Q (y − μ). In the direction (b, A) of (μ, Σ),
minus the second derivative of its log-likelihood is

    w (b + Au)ᵀ Q (b + Au) − ½ tr(QAQA) − w² (2 bᵀu + uᵀAu)² / (2 (ν + k)).

The expected information would be cheaper, but it is wrong when gaps depend on observed values.
"""

import numpy as np

from ..arrays import Bools, Floats
from .blocks import Block, Sample, spans
from .conditional import Conditional, condition, robust_weight
from .parameters import Distribution, diagonal, layout, pack
from .tails import Tails

# The least share of a parameter's information that the other parameters may leave unexplained.
_DETERMINED = 1e-15


def covariance_of(sample: Sample, parameters: Floats, free: Bools) -> Floats:
    """(groups, q, q), with 0 for what is not `free` (groups, q); all NaN where it is singular."""
    from scipy.linalg.lapack import dpotrf, dpotri

    matrices = information(sample, Distribution.at(parameters))
    units = np.where(free, diagonal(matrices) ** -0.5, 0)
    matrices[~free] = 0
    matrices.mT[~free] = 0
    matrices *= units[:, None]
    matrices *= units[:, :, None]
    each = np.arange(free.shape[1])
    matrices[:, each, each] = 1
    for matrix in matrices:
        # The transpose is in Fortran's order, so both calls work in place.
        _, failed = dpotrf(matrix.T, overwrite_a=True)
        if failed or dpotri(matrix.T, overwrite_c=True)[1]:
            matrix[:] = np.nan
    matrices += matrices.mT
    matrices[:, each, each] /= 2
    matrices[~(diagonal(matrices).max(1) < 1 / _DETERMINED)] = np.nan
    matrices *= units[:, None]
    matrices *= units[:, :, None]
    return matrices


def information(sample: Sample, at: Distribution) -> Floats:
    """(groups, q, q). Where ν is infinite its own row and column mean nothing."""
    pairs = layout(sample.variables)
    groups, q = len(at.df), len(pairs.first)
    total, by_pattern = np.zeros((groups, q, q)), np.zeros((groups, q, q))
    with_df, distances = np.zeros((groups, q)), []
    for block in sample.blocks:
        given = condition(block, at)
        distances.append(given.distance)
        n, nu = block.seen.shape[1], at.df[:, None]
        weight = robust_weight(at.df, block.seen, given.distance) * (block.seen > 0)
        pull = augmented(at.precision @ given.residual) * np.sqrt(weight).ravel()
        weighted = pair_products(pull, pull)

        inverses = _inverses(block, given, at)
        rows = np.add.reduceat(block.seen.ravel() > 0, block.starts, dtype=float)
        sums = np.add.reduceat(weighted, block.starts, axis=1).T - rows[:, None] * inverses / 2
        sums = np.ascontiguousarray(sums)
        for group, runs in spans(block.starts // n):
            by_pattern[group] += inverses[runs].T @ sums[runs]

        if np.isfinite(nu).all():
            stacked = weighted.reshape(q, groups, n).transpose(1, 0, 2)
            slope = (given.distance - block.seen) / (nu + given.distance) / (nu + block.seen)
            with_df -= (stacked @ slope[:, :, None])[:, :, 0]
            stacked *= np.sqrt(2 / (nu + block.seen))[:, None]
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
    total[:, -1, -1] = -Tails(sample, np.concatenate(distances, axis=1)).derivatives(at.df)[1]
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
