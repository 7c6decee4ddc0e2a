"""What is reported of a table, beside its cells."""

from collections.abc import Sequence

import numpy as np

from ..arrays import Floats, positive
from ..counts.quantity import CORRELATION, RATIO, Quantity, Quotient
from .checks import is_square
from .options import CrosstabOptions, Margin
from .table import Variable, summed


class MarginShares(Quantity):
    """The table of some `variables`. With all of them, it is the cells."""

    variables: Sequence[int]

    def __init__(self, shape: Sequence[int], variables: Sequence[int]) -> None:
        self.shape, self.variables = shape, variables

    def value(self, table: Floats) -> Floats:
        return np.minimum(self.slopes(table, table), 1)

    def slopes(self, table: Floats, directions: Floats) -> Floats:
        if len(self.variables) == len(self.shape):
            return directions
        return summed(directions, self.shape, self.variables).reshape(*directions.shape[:-1], -1)


class ConditionalShares(Quotient):
    variables: Sequence[int]

    def __init__(self, shape: Sequence[int], margin: Margin) -> None:
        self.shape, self.given = shape, margin.given
        self.variables = [*margin.variables, *margin.given]

    def parts(self, x: Floats) -> tuple[Floats, Floats]:
        top = summed(x, self.shape, self.variables)
        bottom = np.broadcast_to(summed(x, self.shape, self.given), top.shape)
        return top.reshape(*x.shape[:-1], -1), bottom.reshape(*x.shape[:-1], -1)


class OneOfTwo(Quotient):
    """One cell's share of itself and another."""

    def __init__(self, cell: int, other: int) -> None:
        self.cell, self.other = cell, other

    def parts(self, x: Floats) -> tuple[Floats, Floats]:
        return x[..., self.cell, None], x[..., self.cell, None] + x[..., self.other, None]


class Agreement(Quantity):
    def __init__(self, levels: int) -> None:
        self.levels = levels

    def value(self, table: Floats) -> Floats:
        return np.minimum(self.slopes(table, table), 1)

    def slopes(self, table: Floats, directions: Floats) -> Floats:
        return directions[..., :: self.levels + 1].sum(-1, keepdims=True)


class Kappa(Quotient):
    """(disagreement by chance − observed disagreement) / disagreement by chance."""

    scale = CORRELATION

    def __init__(self, levels: int) -> None:
        self.levels = levels

    def parts(self, x: Floats) -> tuple[Floats, Floats]:
        chance = self._by_chance(x, x) / 2
        return chance - self._disagreement(x), chance

    def part_slopes(self, table: Floats, directions: Floats) -> tuple[Floats, Floats]:
        chance = self._by_chance(table, directions)
        return chance - self._disagreement(directions), chance

    def _disagreement(self, x: Floats) -> Floats:
        return x.sum(-1, keepdims=True) - x[..., :: self.levels + 1].sum(-1, keepdims=True)

    def _by_chance(self, p: Floats, x: Floats) -> Floats:
        """The symmetric form whose value at (p, p) is twice the disagreement by chance."""
        # Reversed axes keep the groups adjacent in memory, where a plain reshape would copy.
        table = p.T.reshape(self.levels, self.levels, *p.T.shape[1:])
        rows, columns = table.sum(1), table.sum(0)
        weights = (columns.sum(0) - columns)[:, None] + (rows.sum(0) - rows)[None]
        return np.einsum("...c,...c->...", weights.reshape(p.T.shape).T, x)[..., None]


class OddsRatio(Quotient):
    """a d / (b c), which is infinite where only the bottom is zero."""

    scale = RATIO
    additive = False

    def parts(self, x: Floats) -> tuple[Floats, Floats]:
        return x[..., :1] * x[..., 3:4], x[..., 1:2] * x[..., 2:3]

    def part_slopes(self, table: Floats, directions: Floats) -> tuple[Floats, Floats]:
        products = directions[..., :4] * table[..., 3::-1]
        return products[..., :1] + products[..., 3:], products[..., 1:2] + products[..., 2:3]

    def value(self, table: Floats) -> Floats:
        top, bottom = self.parts(table)
        return np.where((top > 0) & (bottom == 0), np.inf, top / positive(bottom))


def margin_shares(shape: Sequence[int], margin: Margin) -> Quantity:
    return (
        ConditionalShares(shape, margin) if margin.given else MarginShares(shape, margin.variables)
    )


def statistics(variables: Sequence[Variable], options: CrosstabOptions) -> dict[str, Quantity]:
    """The statistics that this table has, by name."""
    shape = [len(each.levels) for each in variables]
    found: dict[str, Quantity] = {}
    if is_square(variables):
        found |= {"agreement": Agreement(shape[0]), "kappa": Kappa(shape[0])}
    if shape == [2, 2]:
        found["odds_ratio"] = OddsRatio()
    if options.reference is not None and options.positive is not None:
        cell = np.arange(4).reshape(2, 2)
        by_truth = cell.T if options.reference else cell
        (true_no, false_yes), (false_no, true_yes) = (
            by_truth if options.positive else np.flip(by_truth)
        )
        found |= {
            "sensitivity": OneOfTwo(true_yes, false_no),
            "specificity": OneOfTwo(true_no, false_yes),
            "ppv": OneOfTwo(true_yes, false_yes),
            "npv": OneOfTwo(true_no, false_no),
        }
    return found
