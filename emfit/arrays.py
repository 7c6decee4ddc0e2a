"""The array types used throughout, and arithmetic in which NaN means "not computable"."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]
Texts = NDArray[np.object_]

# Numbers in a working array. Small enough for the cache, large enough to hide Python's overhead.
_CHUNK = 500_000


def only_where(known: Bools, values: Floats) -> Floats:
    """`values`, with NaN wherever they are not `known`. The two broadcast to `values`' shape."""
    return values if known.all() else values + np.where(known, 0, np.nan)


def whole_rows(values: Floats) -> Floats:
    """`values` (rows, columns), with NaN throughout each row that has any."""
    return only_where(~np.isnan(values.sum(1, keepdims=True)), values)


def ratio(top: Floats | Bools, bottom: Floats) -> Floats:
    """top / bottom for a `top` that is zero wherever the non-negative `bottom` is: 0 / 0 = 0."""
    floored = bottom + 1e-300
    return np.divide(top, floored, out=floored if floored.shape == top.shape else None)


def normalised(p: Floats | Bools) -> Floats:
    """Scaled to sum to one over the last axis. Zeros stay zeros."""
    return ratio(p, p.sum(-1, keepdims=True, dtype=float))


def positive(x: Floats) -> Floats:
    """`x` as a divisor: NaN where it is not above zero."""
    return np.where(x > 0, x, np.nan)


def chunks(items: int, width: int, most: int | None = None) -> Iterator[slice]:
    """Runs of items, such as groups, that hold at most `most` numbers when each needs `width`."""
    size = max(1, (most or _CHUNK) // width)
    for first in range(0, items, size):
        yield slice(first, min(first + size, items))


def rows(array: np.ndarray, chosen: Ints) -> np.ndarray:
    """array[chosen] for increasing `chosen`, keeping the groups adjacent in memory."""
    return array if len(chosen) == len(array) else array.T.take(chosen, axis=-1, mode="clip").T


def largest_remainders(p: Floats, total: int) -> Ints:
    """Share `total` among the cells of p (groups, cells). A group with a NaN gets zeros."""
    usable = ~np.isnan(p).any(1, keepdims=True)
    exact = np.where(usable, p, 0) * total
    whole = np.floor(exact).astype(np.int64)
    spare = (total - whole.sum(1, keepdims=True)) * usable
    # Rounding first sends a tie to the earlier cell, whatever the last bits of the fit.
    order = np.argsort(np.round(whole - exact, 7), axis=1, kind="stable")
    return whole + (np.argsort(order, axis=1) < spare)
