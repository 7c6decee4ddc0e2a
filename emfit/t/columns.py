"""Each variable's centre and scale within each group, and whether it can be fitted there."""

from dataclasses import dataclass

import numpy as np

from ..arrays import Bools, Floats, Ints
from .batches import Batch
from .blocks import Block, Sample
from .parameters import pack, unpack
from .variables import Variables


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
    def of(cls, pieces: list[Floats], variables: Variables) -> "Columns":
        shape = pieces[0].shape[:2]
        centre, scale = np.zeros(shape), np.ones(shape)
        count, varies = np.zeros(shape, dtype=np.int64), np.zeros(shape, dtype=bool)
        for j in range(shape[1]):
            ordered = np.concatenate([piece[:, j] for piece in pieces], axis=1)
            # NumPy's fast sort takes no NaN, so infinity stands in for it.
            np.fmin(ordered, np.inf, out=ordered).sort(axis=1)
            count[:, j] = np.count_nonzero(ordered < np.inf, axis=1)
            places = np.rint((count[:, j, None] - 1) * np.linspace(0, 1, 5)).astype(np.int64)
            low, lower, median, upper, high = np.take_along_axis(ordered, places, 1).T
            # A range that is mere rounding, as between 0.3 and 0.1 + 0.2, is no variation.
            rounding = 1e-14 * np.abs(median)
            varies[:, j] = high - low > rounding
            spread = (upper - lower) / 1.349
            if (tied := varies[:, j] & (spread <= rounding)).any():
                deviations = np.abs(ordered[tied] - median[tied, None])
                spread[tied] = np.nan_to_num(deviations, posinf=0).sum(1) / count[tied, j]
            centre[:, j] = np.where(count[:, j], median, 0)
            scale[:, j] = np.where(varies[:, j], spread, 1)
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


def standardise(values: Floats, batch: Batch, variables: Variables) -> tuple[Columns, Sample]:
    pieces = list(batch.pieces(values, variables))
    columns = Columns.of([piece for piece, _ in pieces], variables)
    return columns, Sample(tuple(columns.block(*piece) for piece in pieces))
