"""Groups of like size, padded to one length so that they are fitted at once.

A group's padded length and the order of its rows follow from its own values alone. So neither
rounding nor random draws depend on the caller's row order or on the other groups.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ..arrays import Bools, Floats, Ints
from .blocks import BLOCK_CELLS, Block
from .parameters import layout, pack, unpack
from .variables import Variables

# The most entries that the information matrices of one batch may have in all.
_INFORMATION_CELLS = 2**22
_ODD_MIXER = np.uint64(0x9E3779B97F4A7C15)


@dataclass(frozen=True)
class Batch:
    groups: Ints  # (groups,)
    source: Ints  # (groups, n), rows of the caller's array; −1 for padding
    n_complete: Floats  # (groups,)


def batches(values: Floats, group: Ints, groups: int, rank: Ints | None = None) -> Iterator[Batch]:
    """Split `values` (rows, p), whose rows belong to `group` (rows,), numbered below `groups`.

    Identical rows go in the order of their `rank` (rows,), or else as they stand.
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
    for length in np.unique(lengths).tolist():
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


@dataclass(frozen=True)
class Columns:
    """Each variable in each group, after its transform. Arrays are (groups, p).

    The fit works on (value − centre) / scale, so that no variable's units matter.
    """

    variables: Variables
    centre: Floats
    scale: Floats
    count: Ints  # of observed values
    varies: Bools

    @classmethod
    def of(cls, values: Floats, batch: Batch, variables: Variables) -> "Columns":
        shape = (len(batch.groups), values.shape[1])
        centre, scale = np.zeros(shape), np.ones(shape)
        count, varies = np.zeros(shape, dtype=np.int64), np.zeros(shape, dtype=bool)
        for j in range(shape[1] if len(values) else 0):
            column = np.where(batch.source < 0, np.nan, values[:, j][batch.source])
            ordered = np.sort(variables.forward(j, column), axis=1)
            count[:, j] = np.count_nonzero(~np.isnan(ordered), axis=1)
            places = np.rint((count[:, j, None] - 1) * np.linspace(0, 1, 5)).astype(np.int64)
            low, lower, median, upper, high = np.take_along_axis(ordered, places, 1).T
            # A range that is mere rounding, as between 0.3 and 0.1 + 0.2, is no variation.
            rounding = 1e-14 * np.abs(median)
            varies[:, j] = high - low > rounding
            spread = (upper - lower) / 1.349
            if (tied := varies[:, j] & (spread <= rounding)).any():
                spread[tied] = np.nanmean(np.abs(ordered[tied] - median[tied, None]), axis=1)
            centre[:, j], scale[:, j] = np.nan_to_num(median), np.where(varies[:, j], spread, 1)
        return cls(variables, centre, scale, count, varies)

    def take(self, groups: Ints) -> "Columns":
        centre, scale = self.centre[groups], self.scale[groups]
        return Columns(self.variables, centre, scale, self.count[groups], self.varies[groups])

    @property
    def needed(self) -> Ints:
        """(groups,): the fewest values from which a variable's regression on the rest follows."""
        return self.varies.sum(1) + 2

    @property
    def usable(self) -> Bools:
        return self.varies & (self.count >= self.needed[:, None])

    def blocks(self, values: Floats, source: Ints) -> Iterator[Block]:
        """The standardised rows `source` (groups, n). Unusable variables count as missing."""
        p = values.shape[1]
        scale = np.where(self.usable, self.scale, np.nan)
        for start in range(0, source.shape[1], BLOCK_CELLS // p):
            part = source[:, start : start + BLOCK_CELLS // p]
            rows = values.take(part, 0) if len(values) else np.ones((*part.shape, p))
            standard = np.empty((len(part), p, part.shape[1]))
            for j in range(p):
                column = self.variables.forward(j, rows[:, :, j])
                standard[:, j] = (column - self.centre[:, j, None]) / scale[:, j, None]
            standard.mT[part < 0] = 0
            yield Block.of(standard, part)

    @property
    def units(self) -> Floats:
        """(groups, parameters): the size of one standardised unit of each parameter."""
        return pack(self.scale, self.scale[:, None] * self.scale[:, :, None], 1)

    @property
    def origin(self) -> Floats:
        """(groups, parameters): what a standardised 0 stands for."""
        return pack(self.centre, np.zeros_like(unpack(self.units)[1]), 0)
