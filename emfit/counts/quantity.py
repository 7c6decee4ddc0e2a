"""What can be asked of a fitted table: a value, its slopes, and the scale of its interval."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..arrays import Floats, positive


@dataclass(frozen=True)
class Scale:
    """The range of a quantity. Its link stretches that range over the whole line."""

    low: float = -np.inf
    high: float = np.inf  # finite only where `low` is

    def link(self, value: Floats) -> Floats:
        """The identity, the log, or the logit of the position within the range."""
        if self.low == -np.inf:
            return value
        with np.errstate(divide="ignore", invalid="ignore"):
            above = value - self.low
            return np.log(above if self.high == np.inf else above / (self.high - value))

    def inverse(self, x: Floats) -> Floats:
        if self.low == -np.inf:
            return x
        with np.errstate(over="ignore"):
            if self.high == np.inf:
                return self.low + np.exp(x)
            return self.low + (self.high - self.low) / (1 + np.exp(-x))

    def derivative(self, value: Floats) -> Floats:
        """Of the link. It is infinite at an end of the range."""
        if self.low == -np.inf:
            return np.ones_like(value)
        with np.errstate(divide="ignore", invalid="ignore"):
            slope = 1 / (value - self.low)
            return slope if self.high == np.inf else slope + 1 / (self.high - value)

    def interval(self, value: Floats, reach: Floats) -> tuple[Floats, Floats]:
        """`value` ± `reach`, taken on the link's scale to first order."""
        if self.low == -np.inf:
            return value - reach, value + reach
        # One exponential serves both limits, where the link and its inverse would take three.
        with np.errstate(all="ignore"):
            above, factor = value - self.low, np.exp(reach * self.derivative(value))
            if self.high == np.inf:
                return self.low + above / factor, self.low + above * factor
            below, scaled = self.high - value, (self.high - self.low) * above
            lower, upper = scaled / (above + below * factor), scaled / (above + below / factor)
        return self.low + lower, self.low + upper


SHARE = Scale(0, 1)  # logit
CORRELATION = Scale(-1, 1)  # Fisher's z
RATIO = Scale(0)  # log
REAL = Scale()


class Quantity:
    """Q functions of a model's table. A subclass gives `value`, and `slopes` or `gradient`.

    The table (groups, size) holds averages for one record, such as the cells' shares.
    """

    scale: Scale = SHARE
    # The variables that a record must have to count towards `naive`. None is all of them.
    variables: Sequence[int] | None = None
    # Whether a difference between two of its values means something. Not so for an odds ratio.
    additive = True

    @property
    def average(self) -> "Quantity":
        """Itself, unless it is a `Total`."""
        return self

    def value(self, table: Floats) -> Floats:
        """(groups, Q). NaN where it is undefined."""
        raise NotImplementedError

    def gradient(self, table: Floats) -> Floats:
        """(groups or 1, Q, size)."""
        return self.slopes(table, np.eye(table.shape[1])[None]).mT

    def slopes(self, table: Floats, directions: Floats) -> Floats:
        """The derivatives along `directions` (groups, rows, size): (groups, rows, Q)."""
        return directions @ self.gradient(table).mT


class Cells(Quantity):
    """The table itself."""

    def value(self, table: Floats) -> Floats:
        return table

    def slopes(self, table: Floats, directions: Floats) -> Floats:
        return directions


class Linear(Quantity):
    """Each row of `matrix` (Q, size) times the table."""

    def __init__(self, matrix: Floats, scale: Scale = SHARE) -> None:
        self.matrix, self.scale = matrix, scale

    def value(self, table: Floats) -> Floats:
        return np.clip(table @ self.matrix.T, self.scale.low, self.scale.high)

    def gradient(self, table: Floats) -> Floats:
        return self.matrix[None]


class Quotient(Quantity):
    """top / bottom, where a subclass gives the two `parts`."""

    def parts(self, x: Floats) -> tuple[Floats, Floats]:
        """Top and bottom, (..., size) to (..., Q) each."""
        raise NotImplementedError

    def part_slopes(self, table: Floats, directions: Floats) -> tuple[Floats, Floats]:
        """Their derivatives. Linear parts are their own."""
        return self.parts(directions)

    def value(self, table: Floats) -> Floats:
        top, bottom = self.parts(table)
        return np.clip(top / positive(bottom), self.scale.low, self.scale.high)

    def slopes(self, table: Floats, directions: Floats) -> Floats:
        top, bottom = self.parts(table[:, None])
        top_slope, bottom_slope = self.part_slopes(table[:, None], directions)
        bottom = positive(bottom)
        return (top_slope - top / bottom * bottom_slope) / bottom


class Total(Quantity):
    """An average for one record, times the group's records or their weights.

    `value` and `slopes` stay those of the average: the fit supplies each group's size.
    """

    def __init__(self, average: Quantity) -> None:
        self._average, self.variables = average, average.variables
        self.scale = RATIO if average.scale.low == 0 else REAL

    @property
    def average(self) -> Quantity:
        return self._average

    def value(self, table: Floats) -> Floats:
        return self.average.value(table)

    def gradient(self, table: Floats) -> Floats:
        return self.average.gradient(table)

    def slopes(self, table: Floats, directions: Floats) -> Floats:
        return self.average.slopes(table, directions)
