"""The covariance of p from the observed information, Kᵀ diag(n / q²) K on Σ p = 1."""

import numpy as np

from ..arrays import Floats
from .coarsening import Coarsening, ratio
from .linear import inverse_root, regularise


def covariance_root(coarsening: Coarsening, counts: Floats, p: Floats) -> Floats:
    """R (groups, rows, cells), with RᵀR the covariance of the maximum `p`.

    Cells at zero are held there. The result means something only for what the data determine.
    """
    usable = ~np.isnan(p[:, 0])
    p = np.asfortranarray(np.nan_to_num(p))
    free, q = p > 0, coarsening.apply(p)
    weights = ratio(ratio(counts * (q > 0), q), q)
    root = inverse_root(regularise(coarsening.gram(weights), free))
    root *= free[:, None, :]
    # At the maximum the information takes p to a constant vector, so this imposes Σ p = 1.
    root -= root.sum(2, keepdims=True) * p[:, None, :]
    root[~usable] = np.nan
    return root


def influence(coarsening: Coarsening, p: Floats, root: Floats, slopes: Floats) -> Floats:
    """The derivative of some estimates with respect to each count: (groups, patterns, estimates).

    `slopes` (groups, rows, estimates) are their derivatives along the rows of `root`.
    """
    groups, _, estimates = slopes.shape
    moves = (slopes.mT @ root).reshape(groups * estimates, coarsening.cells)
    q = coarsening.apply(p)
    repeated = coarsening.take(np.arange(groups).repeat(estimates))
    changes = repeated.apply(moves).reshape(groups, estimates, coarsening.patterns)
    return changes.mT * ratio(q > 0, q)[:, :, None]
