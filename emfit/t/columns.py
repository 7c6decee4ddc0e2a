"""Each variable's centre and scale within each group, and whether it can be fitted there."""

from dataclasses import dataclass

import numpy as np

from ..arrays import Bools, Floats, Ints
from .batches import Batch
from .blocks import Block, Sample
from .parameters import pack, unpack
from .ties import least_df
from .variables import Variables

_SHARES = np.array([0, 0.05, 0.25, 0.5, 0.75, 0.95, 1])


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
    skewed: Bools  # beyond doubt
    mode: Floats
    tied: Floats  # the share of the values at the mode, or 0 if that is under a quarter
    linkages: int

    @classmethod
    def of(cls, pieces: list[Floats], variables: Variables, linkages: int) -> "Columns":
        shape = pieces[0].shape[:2]
        centre, scale = np.zeros(shape), np.ones(shape)
        count, varies = np.zeros(shape, dtype=np.int64), np.zeros(shape, dtype=bool)
        skewed, mode, tied = np.zeros(shape, dtype=bool), np.zeros(shape), np.zeros(shape)
        for j in range(shape[1]):
            ordered = np.concatenate([piece[:, j] for piece in pieces], axis=1)
            # NumPy's fast sort takes no NaN, so infinity stands in for it.
            np.fmin(ordered, np.inf, out=ordered).sort(axis=1)
            count[:, j] = np.count_nonzero(ordered < np.inf, axis=1)
            places = np.rint((count[:, j, None] - 1) * _SHARES).astype(np.int64)
            quantiles = np.take_along_axis(ordered, places, 1)
            low, left, lower, median, upper, right, high = quantiles.T
            # Among symmetric samples with heavy tails, about one in a thousand leans this far.
            leaning = np.abs(np.log((right - median) / (median - left)))
            skewed[:, j] = leaning > 12 / np.sqrt(count[:, j] / linkages)
            mode[:, j], repeats = _commonest(ordered, quantiles[:, 2:5])
            share = (repeats - linkages) / count[:, j]
            tied[:, j] = np.where(share >= 0.25, share, 0)
            # A range that is mere rounding, as between 0.3 and 0.1 + 0.2, is no variation.
            rounding = 1e-14 * np.abs(median)
            varies[:, j] = high - low > rounding
            width = (upper - lower) / 1.349
            if (narrow := varies[:, j] & (width <= rounding)).any():
                deviations = np.abs(ordered[narrow] - median[narrow, None])
                width[narrow] = np.nan_to_num(deviations, posinf=0).sum(1) / count[narrow, j]
            centre[:, j] = np.where(count[:, j], median, 0)
            scale[:, j] = np.where(varies[:, j], width, 1)
        return cls(variables, centre, scale, count, varies, skewed, mode, tied, linkages)

    @property
    def needed(self) -> Ints:
        """(groups,): the fewest values from which a variable's regression on the rest follows."""
        return self.varies.sum(1) + 2

    @property
    def usable(self) -> Bools:
        return self.varies & (self.count >= self.linkages * self.needed[:, None])

    def block(self, piece: Floats, source: Ints) -> Block:
        """Standardise one of `Batch.pieces` in place. Unusable variables count as missing."""
        piece -= self.centre[:, :, None]
        piece /= np.where(self.usable, self.scale, np.nan)[:, :, None]
        piece.mT[source < 0] = 0
        return Block.of(piece, source)

    @property
    def units(self) -> Floats:
        """(groups, parameters): the size of one standardised unit of each parameter."""
        return pack(self.scale, self.scale[:, None] * self.scale[:, :, None], 1)

    @property
    def origin(self) -> Floats:
        """(groups, parameters): what a standardised 0 stands for."""
        return pack(self.centre, np.zeros_like(unpack(self.units)[1]), 0)


def _commonest(ordered: Floats, quartiles: Floats) -> tuple[Floats, Ints]:
    """The commonest of each group's `quartiles` (groups, 3) in `ordered`, and how often it is."""
    repeats = np.column_stack([(ordered == each[:, None]).sum(1) for each in quartiles.T])
    return quartiles[np.arange(len(ordered)), repeats.argmax(1)], repeats.max(1)


def standardise(
    values: Floats, batch: Batch, variables: Variables, df: float | None, linkages: int
) -> tuple[Columns, Sample]:
    """`df` is None where it is to be estimated."""
    pieces = list(batch.pieces(values, variables))
    columns = Columns.of([piece for piece, _ in pieces], variables, linkages)
    blocks = tuple(columns.block(*piece) for piece in pieces)
    mode = (columns.mode - columns.centre) / columns.scale
    return columns, Sample(
        blocks, least_df(blocks, mode, np.where(columns.usable, columns.tied, 0), df)
    )
