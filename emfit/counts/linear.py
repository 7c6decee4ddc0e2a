"""Linear algebra on stacks of positive semi-definite systems, one for each group."""

from collections.abc import Callable

import numpy as np

from ..arrays import Bools, Floats

# Up to this size, elimination across all groups at once beats a LAPACK call for each. With NumPy's
# solver alone, `emfit study diary` takes half as long again.
_SMALL = 10


def regularise(matrix: Floats, free: Bools, diagonal: Floats | float = 0.0) -> Floats:
    """In place: add `diagonal`, decouple what is not `free`, and lift flat directions slightly."""
    if not free.all():
        matrix *= free[:, :, None]
        matrix *= free[:, None, :]
    entries = np.einsum("gii->gi", matrix)
    entries *= 1 + max(1e-13, 2e-15 * matrix.shape[1])
    entries += diagonal + ~free
    return matrix


def solve(matrix: Floats, right: Floats) -> Floats:
    """Solve (groups, size, size) for `right` (groups, size, sides). Overwrites both."""
    size = matrix.shape[1]
    if size > _SMALL:
        scale = np.einsum("gii->gi", matrix)[:, :, None] ** -0.5
        matrix *= scale
        matrix *= scale.mT
        return scale * np.linalg.solve(matrix, scale * right)
    lower = _cholesky(matrix)
    _forward(lower, right)
    for i in reversed(range(size)):
        right[:, i] /= lower[:, i, i, None]
        right[:, :i] -= lower[:, i, :i, None] * right[:, i, None]
    return right


def inverse_root(matrix: Floats) -> Floats:
    """R with RᵀR the inverse of `matrix` (groups, size, size), which is overwritten."""
    if matrix.shape[1] > _SMALL:
        return invert_lower(np.linalg.cholesky(matrix).astype(float, copy=False))
    root = np.zeros_like(matrix)
    np.einsum("gii->gi", root)[...] = 1
    _forward(_cholesky(matrix), root)
    return root


def conjugate_gradients(
    times: Callable[[Floats], Floats],
    right: Floats,
    diagonal: Floats,
    accuracy: Floats | float,
    steps: int,
) -> Floats:
    """Solve times(x) = right (groups, size), with the matrix's `diagonal` as preconditioner."""
    x = np.zeros_like(right)
    residual = right.copy()
    direction = residual / diagonal
    size = np.vecdot(residual, direction)
    goal = accuracy**2 * size
    for _ in range(steps):
        going = size > goal
        if not going.any():
            break
        image = times(direction)
        curvature = np.vecdot(direction, image)
        going &= curvature > 0
        length = np.divide(size, curvature, out=np.zeros_like(size), where=going)[:, None]
        x += length * direction
        residual -= length * image
        scaled = residual / diagonal
        previous, size = size, np.vecdot(residual, scaled) * going
        turn = np.divide(size, previous, out=np.zeros_like(size), where=going)
        direction = scaled + turn[:, None] * direction
    return x


def _cholesky(matrix: Floats) -> Floats:
    """Write the factor over the lower triangle. What lies above it is left as it was."""
    for i in range(matrix.shape[1]):
        floor = 1e-15 * matrix[:, i, i]
        if i:
            matrix[:, i:, i] -= np.einsum("gjk,gk->gj", matrix[:, i:, :i], matrix[:, i, :i])
        matrix[:, i, i] = np.sqrt(np.maximum(matrix[:, i, i], floor))
        matrix[:, i + 1 :, i] /= matrix[:, i, i, None]
    return matrix


def _forward(lower: Floats, right: Floats) -> None:
    for i in range(lower.shape[1]):
        if i:
            right[:, i] -= np.einsum("gk,gks->gs", lower[:, i, :i], right[:, :i])
        right[:, i] /= lower[:, i, i, None]


def invert_lower(lower: Floats) -> Floats:
    """In place and by halves, which takes a quarter of the work of a general inverse."""
    half = lower.shape[1] // 2
    if half < 32:
        lower[...] = np.linalg.inv(lower)
    else:
        first, second = invert_lower(lower[:, :half, :half]), invert_lower(lower[:, half:, half:])
        lower[:, half:, :half] = -second @ lower[:, half:, :half] @ first
    return lower
