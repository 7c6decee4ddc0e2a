"""Table 1: a column's shares, or its mean, in all records and at each level of an exposure."""

import numpy as np

from ..arrays import Floats, only_where, positive
from ..counts.fitted import Estimator
from ..counts.linearised import Linearised
from ..results import Estimates
from .layout import Layout, TableQuantity
from .statistics import Mean
from .tables import FittedTable


class Shares(TableQuantity):
    """Of a `column`'s levels, at each level of the one `given` or else in all records."""

    def __init__(self, layout: Layout, column: int, given: int | None = None) -> None:
        self.layout, self.variables = layout, [column] if given is None else [given, column]
        own = layout.level(column)
        outer, levels = 0 * own if given is None else layout.level(given), own.max() + 1
        cells = np.arange((outer.max() + 1) * levels)[:, None]
        # (Q, slots): the slots of each cell, and those that it is a share of.
        self.top, self.bottom = (
            1.0 * (outer * levels + own == cells),
            1.0 * (outer == cells // levels),
        )

    def value(self, table: Floats) -> Floats:
        shares = table[:, self.layout.shares]
        return np.minimum(shares @ self.top.T / positive(shares @ self.bottom.T), 1)

    def gradient(self, table: Floats) -> Floats:
        whole = positive(table[:, self.layout.shares] @ self.bottom.T)[:, :, None]
        gradient = np.zeros((len(table), len(self.top), self.layout.size))
        gradient[..., self.layout.shares] = self.top - self.value(table)[:, :, None] * self.bottom
        return gradient / whole


def shares_by(fitted: FittedTable[Linearised], exposure: int, column: int) -> list[Shares]:
    """In all records, and then by the exposure."""
    layout = fitted.layout([exposure, column])
    return [Shares(layout, column), Shares(layout, column, exposure)]


def means_by(fitted: FittedTable[Linearised], exposure: int, number: int) -> list[Mean]:
    whole, apart = (Mean(fitted.layout(x, number)) for x in ([], [exposure]))
    whole.variables = [number]
    return [whole, apart]


def with_numbers(rows: Estimator, quantities: list[Shares | Mean]) -> tuple[Estimates, Floats]:
    """The estimates side by side, (rows, Q), and the completed number of records in each cell."""
    estimates, numbers = [], []
    for _, part in rows.runs():
        estimates.append(Estimates.joined([part.estimate(x) for x in quantities], axis=1))
        cells = []
        for each in quantities:
            shares = part.table_for(each)[:, each.layout.shares]
            cells.append(shares @ each.top.T if isinstance(each, Shares) else shares)
        numbers.append(np.hstack(cells) * part.counts.size[:, None])
    found = Estimates.joined(estimates)
    return found, only_where(~np.isnan(found.estimate), np.concatenate(numbers))
