"""The missing values given the observed ones, and the M-step's sums.

With P = Σ⁻¹, a pattern's conditional scatter is C = (P_mm)⁻¹, its centre is −C P_mo (y_o − μ_o),
and det Σ_oo = det Σ · det P_mm. So Σ is inverted once, and each pattern costs only its gaps.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from ..arrays import Floats
from .blocks import Block, Gaps
from .matrices import gram, inverse_root
from .parameters import Distribution


@dataclass(frozen=True)
class Conditional:
    residual: Floats  # (groups, p, n), y − μ, with each gap at its conditional centre
    distance: Floats  # (groups, n), δ
    logdet: Floats  # (groups,), the sum over rows of log det P_mm
    roots: list[Floats]  # (m, m, patterns) for each of the block's gaps: R with RᵀR = C
    spreads: list[Floats]  # likewise, C


def condition(block: Block, distribution: Distribution) -> Conditional:
    groups, p, _ = block.values.shape
    residual = block.values - distribution.location[:, :, None]
    flat = residual.reshape(-1)
    for gaps in block.gaps:
        flat[gaps.cells] = 0
    pull = distribution.precision @ residual if block.gaps else residual
    logdet, roots, spreads = np.zeros(groups), [], []
    for gaps in block.gaps:
        root, logdets = inverse_root(distribution.precision.take(gaps.entries(p)))
        spread = gram(root)
        flat[gaps.cells] = -each_row(spread, gaps, pull.take(gaps.cells))
        logdet += np.bincount(gaps.group, gaps.count * logdets, groups)
        roots.append(root)
        spreads.append(spread)
    # The completed row is as far out as its observed part, and a sum of squares cannot cancel.
    white = distribution.root @ residual
    distance = np.einsum("gpn,gpn->gn", white, white)
    distance[block.seen == 0] = 0
    return Conditional(residual, distance, logdet, roots, spreads)


def each_row(matrices: Floats, gaps: Gaps, vectors: Floats) -> Floats:
    """Aᵀv (m, rows), for each row's v of `vectors` and its pattern's A of (m, m, patterns)."""
    product = np.zeros_like(vectors)
    for row, entry in zip(matrices, vectors, strict=True):
        product += row.take(gaps.pattern, 1) * entry
    return product


def total_spread(block: Block, spreads: Iterable[Floats]) -> Floats:
    """(groups, p, p): the sum of one matrix (m, m, patterns) over each pattern's missing block."""
    groups, p, _ = block.values.shape
    total = np.zeros(groups * p * p)
    for gaps, spread in zip(block.gaps, spreads, strict=True):
        total += np.bincount(gaps.entries(p).ravel(), spread.ravel(), len(total))
    return total.reshape(groups, p, p)


def robust_weight(df: Floats, seen: Floats, distance: Floats) -> Floats:
    """w = E(τ | y_o) = (ν + k) / (ν + δ), as (groups, n), in a form that holds for ν = ∞."""
    inverse = 1 / df[:, None]
    return (1 + seen * inverse) / (1 + distance * inverse)


def moments(weighted: Iterable[tuple[Floats, Floats]]) -> tuple[Floats, Floats, Floats]:
    """Σw, the weighted mean, and the weighted sum of squares and products about that mean.

    Each item is a block's residuals (groups, p, n), which are overwritten, and weights (groups, n).
    """
    total = first = second = np.zeros(1)
    for residual, weight in weighted:
        root = np.sqrt(weight)
        residual *= root[:, None]
        total = total + weight.sum(1)
        first = first + residual @ root[:, :, None]
        second = second + residual @ residual.mT
    mean = first / total[:, None, None]
    return total, mean[:, :, 0], second - first * mean.mT
