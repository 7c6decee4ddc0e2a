"""Groups of like size, padded to one length so that they are fitted at once.

A group's padded length and the order of its rows follow from its own values alone. So neither
rounding nor random draws depend on the caller's row order or on the other groups.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ..arrays import Floats, Ints
from .blocks import BLOCK_CELLS
from .parameters import layout
from .variables import Variables

# The most entries that the information matrices of one batch may have in all.
_INFORMATION_CELLS = 2**22
_ODD_MIXER = np.uint64(0x9E3779B97F4A7C15)


@dataclass(frozen=True)
class Batch:
    groups: Ints  # (groups,)
    source: Ints  # (groups, n), rows of the caller's array; −1 for padding
    n_complete: Floats  # (groups,)

    def pieces(self, values: Floats, variables: Variables) -> Iterator[tuple[Floats, Ints]]:
        """Transformed values (groups, p, n) with NaN for padding, and their part of `source`."""
        p = values.shape[1]
        for start in range(0, self.source.shape[1], BLOCK_CELLS // p):
            source = self.source[:, start : start + BLOCK_CELLS // p]
            rows = values.take(source, 0) if len(values) else np.empty((*source.shape, p))
            rows[source < 0] = np.nan
            piece = rows.mT.copy()
            for j in variables.transformed:
                piece[:, j] = variables.forward(j, piece[:, j])
            yield piece, source


def batches(values: Floats, group: Ints, groups: int, rank: Ints | None = None) -> Iterator[Batch]:
    """Split `values` (rows, p), whose rows belong to `group` (rows,), numbered below `groups`.

    Longer batches come first. Identical rows go in the order of their `rank` (rows,), or else as
    they stand.
    """
    p = values.shape[1]
    digest, pattern, lacking = _sort_keys(values)
    # NumPy sorts keys of up to 16 bits by radix, in linear time.
    keys = (
        *([] if rank is None else [rank]),
        *digest.view(np.uint16).reshape(-1, 4).T,
        pattern,
        lacking,
    )
    order = np.append(np.lexsort((*keys, group.astype(np.min_scalar_type(groups)))), -1)
    n_complete = np.bincount(group[lacking == 0], minlength=groups).astype(float)
    sizes = np.bincount(group, minlength=groups)
    firsts = np.cumsum(sizes) - sizes
    # Two padded lengths to an octave. A group that fills much of a block goes alone, unpadded.
    steps = 2 ** (np.log2(np.maximum(sizes, 8)).astype(np.int64) - 1)
    lengths = np.where(
        2 * sizes * p > BLOCK_CELLS, sizes, -(-np.maximum(sizes, 8) // steps) * steps
    )
    for length in np.unique(lengths)[::-1].tolist():
        alike = np.flatnonzero(lengths == length)
        most = min(BLOCK_CELLS // (length * p), _INFORMATION_CELLS // len(layout(p).first) ** 2)
        for members in np.array_split(alike, -(-len(alike) // max(most, 1))):
            place = np.arange(length)
            padding = place >= sizes[members, None]
            source = order[np.where(padding, -1, firsts[members, None] + place)]
            yield Batch(members, source, n_complete[members])


def _sort_keys(values: Floats) -> tuple[np.ndarray, ...]:
    """Each row's hash, pattern of gaps and number of gaps."""
    rows, p = values.shape
    digest = np.zeros(rows, dtype=np.uint64)
    pattern = np.zeros(rows, dtype=np.uint16)
    lacking = np.zeros(rows, dtype=np.uint8)
    for start in range(0, rows, BLOCK_CELLS // p):
        part = slice(start, start + BLOCK_CELLS // p)
        # fmin gives every NaN one bit pattern, and adding 0 does the same for the two zeros.
        for j, column in enumerate(np.fmin(values[part].T, np.inf, order="C") + 0.0):
            missing = column == np.inf
            lacking[part] += missing
            # Past 16 variables two patterns may share a code, which costs only a little speed.
            pattern[part] += missing * np.uint16(2**j if j < 16 else j * 40503 % 2**16)
            mixed = (digest[part] ^ column.view(np.uint64)) * _ODD_MIXER
            digest[part] = mixed ^ (mixed >> np.uint64(29))
    return digest, pattern, lacking
