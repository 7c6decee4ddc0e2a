"""What a completed table holds, and the quantities that read a table of their own."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from ..arrays import Bools, Floats, Ints, positive
from ..counts.quantity import Quantity
from ..counts.skewness import pseudo_records
from .bins import Bins


@dataclass(frozen=True, eq=False)
class Layout:
    """A table holds averages for one record. It starts with the share of each of its slots.

    With a `number` y it goes on with each slot's part of y, of y², and of the records that have a
    y. The last two serve as checks and scales, so no quantity has a slope in them.
    """

    columns: Sequence[int]
    levels: Ints  # (slots, columns)
    possible: Bools  # (slots,)
    number: int | None = None
    bins: Mapping[int, Bins] = field(default_factory=dict)  # of each column that is a number
    slot: Ints = field(default_factory=lambda: np.empty(0, np.int64))  # of each cell of a chain
    adjusters: Sequence[int] = ()
    strata: int = 1  # combinations of the adjusters. Each has a run of the slots.

    @classmethod
    def whole(cls, shape: Sequence[int], possible: Bools | None = None) -> Self:
        """Every cell of a table of categories."""
        levels = np.indices(shape).reshape(len(shape), -1).T
        every = np.ones(len(levels), dtype=bool)
        return cls(range(len(shape)), levels, every if possible is None else possible)

    @property
    def slots(self) -> int:
        return len(self.levels)

    @property
    def size(self) -> int:
        return self.slots * (1 if self.number is None else 4)

    @property
    def shares(self) -> slice:
        return self._block(0)

    @property
    def totals(self) -> slice:
        return self._block(1)

    @property
    def squares(self) -> slice:
        return self._block(2)

    @property
    def known(self) -> slice:
        return self._block(3)

    def level(self, column: int) -> Ints:
        """(slots,)."""
        return self.levels[:, self.columns.index(column)]

    def over_strata(self, values: Floats | Bools) -> Floats:
        """(..., slots), each summed with those that differ from it only in the adjusters."""
        by_stratum = values.reshape(*values.shape[:-1], self.strata, -1)
        return np.tile(by_stratum.sum(-2), self.strata)

    def smoothed(self, table: Floats, records: Floats) -> tuple[Floats, Floats]:
        """The `table` of so many `records` (groups, 1) with pseudo-records in its empty slots, and
        those pseudo-records, (groups, slots).
        """
        sums = table * records
        empty = (sums[:, self.shares] < 0.5) & self.possible
        pseudo = empty * pseudo_records(empty.sum(1, keepdims=True), in_all=1)
        sums[:, self.shares] += pseudo
        return sums / positive(records + pseudo.sum(1, keepdims=True)), pseudo

    def _block(self, number: int) -> slice:
        return slice(number * self.slots, (number + 1) * self.slots)


class TableQuantity(Quantity):
    """A quantity that reads a table with its own `layout`, and gives its `gradient` by that."""

    layout: Layout

    def known_share(self, table: Floats) -> Floats | None:
        """For a quantity of a number, (groups, Q): the least share of records whose values it
        averages. Its variance is estimated from those records, however few they are.
        """
        return None


def complete_variance(layout: Layout, table: Floats, gradient: Floats) -> Floats:
    """(groups, Q), from one record with nothing missing. `gradient` is (groups, Q, size)."""
    shares, a = table[:, None, layout.shares], gradient[..., layout.shares].mT
    mean, square = shares @ a, shares @ a**2
    if layout.number is not None:
        totals, b = table[:, None, layout.totals], gradient[..., layout.totals].mT
        mean = mean + totals @ b
        square = square + 2 * totals @ (a * b) + table[:, None, layout.squares] @ b**2
    return np.maximum(square - mean**2, 0)[:, 0]
