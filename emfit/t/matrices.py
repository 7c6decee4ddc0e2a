"""Stacks of small symmetric matrices, with the stack on the last axis.

LAPACK would pay a call for each matrix, and fail the whole stack for one that is singular.
Here such a matrix turns to NaN alone, and no result depends on its neighbours in the stack.
"""

import numpy as np

from ..arrays import Floats


def inverse_root(matrices: Floats) -> tuple[Floats, Floats]:
    """For each A of (m, m, stack), the lower triangle R with RᵀR = A⁻¹, and log det A."""
    work = matrices.copy()
    logdet = np.zeros(work.shape[-1])
    for j in range(len(work)):
        pivot = np.where(work[j, j] > 0, work[j, j], np.nan)
        logdet += np.log(pivot)
        # Gaussian elimination in place: each cleared column makes room for one of R.
        factors = work[j + 1 :, j] / pivot
        work[j:, j] = 0
        work[j, j] = 1
        work[j + 1 :] -= factors[:, None] * work[j]
        work[j, j + 1 :] = 0
        work[j] /= np.sqrt(pivot)
    return work, logdet


def gram(roots: Floats) -> Floats:
    """RᵀR for each lower triangle R of (m, m, stack)."""
    product = np.zeros_like(roots)
    for j, row in enumerate(roots, 1):
        product[:j, :j] += row[:j, None] * row[:j]
    return product
