"""What the data say about a maximum p: its covariance, and which estimates they determine at all.

The covariance comes from the observed information, Kᵀ diag(n / q²) K on Σ p = 1.

Every maximum gives the observed patterns the same probabilities, and the one that `auto` reports
has as few zeros as any. So the others lie along the directions v with K v = 0 for the observed
patterns, Σ v = 0, and v = 0 in the cells at zero. A quantity is determined if it is level along all
of them, and two arbitrary mixtures of those directions are enough to tell.
"""

import numpy as np

from ..arrays import Bools, Floats, ratio, rows
from .coarsening import Coarsening
from .linear import conjugate_gradients, inverse_root, regularise
from .newton import anchored

PROBES = 2
_LEVEL = 1e-7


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


def probes(count: int, size: int) -> Floats:
    """Arbitrary numbers, (count, size), the same on every call."""
    return np.random.default_rng(size).standard_normal((count, size))


def flat_directions(coarsening: Coarsening, counts: Floats, p: Floats, possible: Bools) -> Floats:
    """Directions along which the maximum `p` is not unique, (groups, PROBES, cells); else zero."""
    flat = np.zeros((len(p), PROBES, coarsening.cells), order="F")
    loose = (p > 0) & ~anchored(coarsening, counts, possible)
    doubtful = np.flatnonzero(loose.sum(1) > 1)
    if not doubtful.size:
        return flat
    loose, coarsening = rows(loose, doubtful), coarsening.take(doubtful)
    # Only which patterns were seen matters, so weigh them to make the system easy.
    reach = coarsening.apply(loose.astype(float))
    weights = ratio((rows(counts, doubtful) > 0) & (reach > 1e-100), reach)
    diagonal = coarsening.apply_transpose(weights) + ~loose

    def times(v: Floats) -> Floats:
        return coarsening.apply_transpose(weights * coarsening.apply(v)) * loose

    for index, probe in enumerate(probes(PROBES, coarsening.cells)):
        v = probe * loose
        # The second pass removes what the first one's rounding left behind.
        for accuracy in (1e-11, 1e-3):
            image = times(v)
            image *= np.abs(image).max(1, keepdims=True) > 1e-13 * np.abs(v).max(1, keepdims=True)
            v = v - conjugate_gradients(times, image, diagonal, accuracy, steps=2000)
        flat[doubtful, index] = v * (np.abs(v) > _LEVEL / 100)
    return flat


def is_level(slopes: Floats, scale: Floats | float = 1.0) -> Bools:
    """Whether slopes (groups, directions, quantities) along the flat directions are all nil."""
    return ~(np.abs(slopes).max(1) > _LEVEL * scale)
