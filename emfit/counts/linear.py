"""Linear algebra on stacks of positive semi-definite systems, one for each group."""

from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import Any

import numpy as np

from ..arrays import Bools, Floats, Ints

# Up to this size, elimination across all groups at once beats a LAPACK call for each. With NumPy's
# solver alone, `emfit study diary` takes half as long again.
_SMALL = 10
# Numbers in a working array. Small enough for the cache, large enough to hide Python's overhead.
_CHUNK = 500_000


def chunks(items: int, width: int, most: int | None = None) -> Iterator[slice]:
    """Runs of items, such as groups, that hold at most `most` numbers when each needs `width`."""
    size = max(1, (most or _CHUNK) // width)
    for first in range(0, items, size):
        yield slice(first, min(first + size, items))


def rows(array: np.ndarray, chosen: Ints) -> np.ndarray:
    """array[chosen] for increasing `chosen`, keeping the groups adjacent in memory."""
    return array if len(chosen) == len(array) else array.T.take(chosen, axis=-1, mode="clip").T


def distinct(*keys: Ints) -> tuple[Ints, Ints]:
    """Number the combinations of `keys` in order: an entry of each, and each entry's number.

    No key is negative.
    """
    combined, size = np.zeros(len(keys[0]), dtype=np.int64), 1
    for key in keys:
        values = int(key.max(initial=0)) + 1
        if size * values > 2**62:
            example, combined = distinct(combined)
            size = len(example)
        combined, size = combined * values + key, size * values
    if size > 4 * len(combined):
        _, example, number = np.unique(combined, return_index=True, return_inverse=True)
        return example, number
    # Where most combinations occur, a table of them all saves the sort.
    entry = np.full(size, -1)
    entry[combined] = np.arange(len(combined))
    return entry[entry >= 0], (np.cumsum(entry >= 0) - 1)[combined]


def totals(index: Ints, values: Floats, size: int = 0) -> Floats:
    """The `values` summed by their `index`, into at least `size` places."""
    return np.bincount(index, values, size).astype(float, copy=False)


def sparse(values: Floats, rows: Ints, columns: Ints, shape: tuple[int, int]) -> Any:
    """The matrix with these entries. Those in the same place add up."""
    from scipy.sparse import csr_array  # slow to import, and small simple samples never need it

    return csr_array((values, (rows, columns)), shape=shape)


class ByGroup:
    """Matrix products over rows that stand in order of their `group`, with any number in each."""

    def __init__(self, group: Ints, groups: int) -> None:
        ends = np.searchsorted(group, np.arange(groups + 1)).tolist()
        self._rows = [slice(*each) for each in pairwise(ends)]

    def products(self, a: Floats, b: Floats) -> Floats:
        """aᵀ b within each group: (rows, p) and (rows, q) to (groups, p, q)."""
        result, a = np.empty((len(self._rows), a.shape[1], b.shape[1])), a.T
        for own, out in zip(self._rows, result, strict=True):
            a[:, own].dot(b[own], out)
        return result

    def times(self, a: Floats, matrices: Floats) -> Floats:
        """Each row times its group's matrix: (rows, p) and (groups, p, q) to (rows, q)."""
        result = np.empty((len(a), matrices.shape[2]))
        for own, matrix in zip(self._rows, matrices, strict=True):
            a[own].dot(matrix, result[own])
        return result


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
