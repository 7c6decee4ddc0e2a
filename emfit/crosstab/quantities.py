"""What is reported of a table. Each quantity is a share, top / bottom, or a function of one.

Kappa is 2u − 1 and the odds ratio u / (1 − u) for a share u, so one kind of interval serves all:
the logit scale is Fisher's z for kappa, and the log scale for the odds ratio.
"""

from collections.abc import Sequence

import numpy as np

from ..arrays import Floats
from .checks import is_square
from .options import CrosstabOptions, Margin
from .table import Variable, summed


class Quantity:
    """The cells themselves, and the base of everything else."""

    def shares(self, p: Floats) -> Floats:
        """(groups, cells) to (groups, Q)."""
        return p

    def slopes(self, p: Floats, directions: Floats) -> Floats:
        """The shares' derivatives along `directions` (groups, rows, cells): (groups, rows, Q)."""
        return directions

    def reported(self, share: Floats) -> Floats:
        return share

    def stretch(self, share: Floats) -> Floats | float:
        """The derivative of `reported`."""
        return 1.0


class _Ratio(Quantity):
    def parts(self, x: Floats) -> tuple[Floats, Floats]:
        """Top and bottom, (..., Q) each."""
        raise NotImplementedError

    def part_slopes(self, p: Floats, directions: Floats) -> tuple[Floats, Floats]:
        """Their derivatives. Linear parts are their own."""
        return self.parts(directions)

    def shares(self, p: Floats) -> Floats:
        top, bottom = self.parts(p)
        return np.clip(top / _positive(bottom), 0, 1)

    def slopes(self, p: Floats, directions: Floats) -> Floats:
        top, bottom = self.parts(p[:, None])
        top_slope, bottom_slope = self.part_slopes(p[:, None], directions)
        bottom = _positive(bottom)
        return (top_slope - top / bottom * bottom_slope) / bottom


class MarginShares(Quantity):
    def __init__(self, shape: Sequence[int], variables: Sequence[int]) -> None:
        self.shape, self.variables = shape, variables

    def shares(self, p: Floats) -> Floats:
        return np.minimum(self.slopes(p, p), 1)

    def slopes(self, p: Floats, directions: Floats) -> Floats:
        return summed(directions, self.shape, self.variables).reshape(*directions.shape[:-1], -1)


class ConditionalShares(_Ratio):
    def __init__(self, shape: Sequence[int], margin: Margin) -> None:
        self.shape, self.margin = shape, margin

    def parts(self, x: Floats) -> tuple[Floats, Floats]:
        top = summed(x, self.shape, [*self.margin.variables, *self.margin.given])
        bottom = np.broadcast_to(summed(x, self.shape, self.margin.given), top.shape)
        return top.reshape(*x.shape[:-1], -1), bottom.reshape(*x.shape[:-1], -1)


class _OneOfTwo(_Ratio):
    """One cell's share of itself and another."""

    def __init__(self, cell: int, other: int) -> None:
        self.cell, self.other = cell, other

    def parts(self, x: Floats) -> tuple[Floats, Floats]:
        return x[..., self.cell, None], x[..., self.cell, None] + x[..., self.other, None]


class _Agreement(Quantity):
    def __init__(self, levels: int) -> None:
        self.levels = levels

    def shares(self, p: Floats) -> Floats:
        return np.minimum(self.slopes(p, p), 1)

    def slopes(self, p: Floats, directions: Floats) -> Floats:
        return directions[..., :: self.levels + 1].sum(-1, keepdims=True)


class _Kappa(_Ratio):
    """(kappa + 1) / 2 = 1 − (observed disagreement) / (2 × disagreement by chance)."""

    def __init__(self, levels: int) -> None:
        self.levels = levels

    def parts(self, x: Floats) -> tuple[Floats, Floats]:
        twice_chance = self._twice_chance(x, x)
        return twice_chance - self._disagreement(x), twice_chance

    def part_slopes(self, p: Floats, directions: Floats) -> tuple[Floats, Floats]:
        twice_chance = 2 * self._twice_chance(p, directions)
        return twice_chance - self._disagreement(directions), twice_chance

    def reported(self, share: Floats) -> Floats:
        return 2 * share - 1

    def stretch(self, share: Floats) -> float:
        return 2.0

    def _disagreement(self, x: Floats) -> Floats:
        return x.sum(-1, keepdims=True) - x[..., :: self.levels + 1].sum(-1, keepdims=True)

    def _twice_chance(self, p: Floats, x: Floats) -> Floats:
        """The symmetric form whose value at (p, p) is twice the disagreement by chance."""
        # Reversed axes keep the groups adjacent in memory, where a plain reshape would copy.
        table = p.T.reshape(self.levels, self.levels, *p.T.shape[1:])
        rows, columns = table.sum(1), table.sum(0)
        weights = (columns.sum(0) - columns)[:, None] + (rows.sum(0) - rows)[None]
        return np.einsum("...c,...c->...", weights.reshape(p.T.shape).T, x)[..., None]


class _OddsRatio(_Ratio):
    """a d / (a d + b c)."""

    def parts(self, x: Floats) -> tuple[Floats, Floats]:
        top = x[..., :1] * x[..., 3:]
        return top, top + x[..., 1:2] * x[..., 2:3]

    def part_slopes(self, p: Floats, directions: Floats) -> tuple[Floats, Floats]:
        products = directions * p[..., ::-1]
        return products[..., :1] + products[..., 3:], products.sum(-1, keepdims=True)

    def reported(self, share: Floats) -> Floats:
        return share / _positive(1 - share)

    def stretch(self, share: Floats) -> Floats:
        return _positive(1 - share) ** -2


def margin_shares(shape: Sequence[int], margin: Margin) -> Quantity:
    return (
        ConditionalShares(shape, margin) if margin.given else MarginShares(shape, margin.variables)
    )


def statistics(variables: Sequence[Variable], options: CrosstabOptions) -> dict[str, Quantity]:
    """The statistics that this table has, by name."""
    shape = [len(each.levels) for each in variables]
    found: dict[str, Quantity] = {}
    if is_square(variables):
        found |= {"agreement": _Agreement(shape[0]), "kappa": _Kappa(shape[0])}
    if shape == [2, 2]:
        found["odds_ratio"] = _OddsRatio()
    if options.reference is not None and options.positive is not None:
        cell = np.arange(4).reshape(2, 2)
        by_truth = cell.T if options.reference else cell
        (true_no, false_yes), (false_no, true_yes) = (
            by_truth if options.positive else np.flip(by_truth)
        )
        found |= {
            "sensitivity": _OneOfTwo(true_yes, false_no),
            "specificity": _OneOfTwo(true_no, false_yes),
            "ppv": _OneOfTwo(true_yes, false_yes),
            "npv": _OneOfTwo(true_no, false_no),
        }
    return found


def _positive(x: Floats) -> Floats:
    return np.where(x > 0, x, np.nan)
