"""What a completed table holds, and the quantities that read more of it than its cells."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from math import prod

import numpy as np

from ..arrays import Floats, Ints
from ..counts.quantity import Quantity
from .bins import Bins


@dataclass(frozen=True)
class Layout:
    """A table holds averages for one record. It starts with the cells' shares.

    With a numeric outcome y it goes on with each cell's part of y, of y², and of the records that
    have a y. Then comes each margin cell's share of records in each of the `bins`. The squares and
    the known shares serve as checks and scales, so no quantity has a slope in them.
    """

    shape: tuple[int, ...]
    bins: Bins | None = None
    # The sets of variables for whose cells the outcome is summed up.
    margins: Sequence[Sequence[int]] = ()

    @property
    def cells(self) -> int:
        return prod(self.shape)

    @property
    def size(self) -> int:
        if self.bins is None:
            return self.cells
        return 4 * self.cells + self.margin_start(len(self.margins)) * self.bins.known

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

    @property
    def histograms(self) -> slice:
        return slice(4 * self.cells, self.size)

    def margin_start(self, margin: int) -> int:
        """How many cells the margins before this one have."""
        return sum(prod(self.shape[v] for v in each) for each in self.margins[:margin])

    def cell_in(self, variables: Sequence[int]) -> Ints:
        """The flat cell of the table of `variables`, in that order, that each cell lies in."""
        levels = np.indices(self.shape).reshape(len(self.shape), -1)[list(variables)]
        return np.ravel_multi_index(tuple(levels), [self.shape[v] for v in variables])

    def collapse(self, values: Floats, variables: Sequence[int]) -> Floats:
        """(groups, cells) summed to the table of `variables`, in that order."""
        table = np.moveaxis(values.T.reshape(*self.shape, -1), variables, range(len(variables)))
        kept = prod(self.shape[v] for v in variables)
        return table.reshape(kept, self.cells // kept, -1).sum(1).T

    @cached_property
    def membership(self) -> Floats:
        """(margin cells, cells), 1 where the one holds the other."""
        matrix = np.zeros((self.margin_start(len(self.margins)), self.cells))
        for at, margin in enumerate(self.margins):
            matrix[self.margin_start(at) + self.cell_in(sorted(margin)), range(self.cells)] = 1
        return matrix

    def _block(self, number: int) -> slice:
        return slice(number * self.cells, (number + 1) * self.cells)


class TableQuantity(Quantity):
    """A quantity that gives its `gradient` by the whole of a `Layout`."""

    layout: Layout

    def known_share(self, table: Floats) -> Floats | None:
        """For a quantity of the outcome, (groups, Q): the least share of records whose outcomes
        it averages. Its variance is estimated from those records, however few they are.
        """
        return None


def known_share(quantity: Quantity, table: Floats) -> Floats | None:
    return quantity.known_share(table) if isinstance(quantity, TableQuantity) else None
