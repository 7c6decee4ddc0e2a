"""A fitted batch: all that filling in rows and drawing copies need."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..arrays import Bools, Floats, Ints, Texts, only_where
from .blocks import Block
from .columns import Columns
from .parameters import Distribution, diagonal
from .table import NumericTable


@dataclass(frozen=True)
class TModel:
    """In standardised units. A group that was not `fitted` holds harmless stand-ins."""

    table: NumericTable
    columns: Columns
    fitted: Bools  # (groups,)
    parameters: Floats  # (groups, q)
    covariance: Floats  # (groups, q, q), 0 for what is fixed or undetermined
    together: Floats  # (groups, p, p), the number of a linkage's rows that observe both variables
    least_df: Floats  # (groups,)
    keys: Texts  # (groups,), which name the random streams

    @cached_property
    def distribution(self) -> Distribution:
        return Distribution.at(self.parameters)

    @cached_property
    def drawable(self) -> Bools:
        """(groups,): fitted, with no pair of variables whose relation is unknown."""
        present = diagonal(self.together) > 0
        unpaired = (self.together == 0) & present[:, None] & present[:, :, None]
        return self.fitted & ~unpaired.any((1, 2))

    def covariance_in_units(self, std_error: Floats) -> Floats:
        """(groups, q, q) in the user's units; NaN where there is no `std_error` (groups, q)."""
        units = only_where(~np.isnan(std_error), self.columns.units)
        return self.covariance * (units[:, None] * units[:, :, None])

    def spare_rows(self, group: Ints, variable: Ints, predictors: Floats | int) -> Floats:
        """The residual degrees of freedom of a variable's regression on some others."""
        return np.maximum(diagonal(self.together)[group, variable] - predictors - 1, 1)

    def gaps_to_fill(
        self, block: Block, allowed: Bools | bool = True
    ) -> Iterator[tuple[int, tuple[Ints, Ints], Ints]]:
        """Each variable with its `allowed` gaps: as the block's (group, row), and source rows."""
        wanted = np.isnan(block.values) & allowed & self.columns.usable[:, :, None]
        for variable in range(wanted.shape[1]):
            group, row = np.divmod(np.flatnonzero(wanted[:, variable]), wanted.shape[2])
            yield variable, (group, row), block.source[group, row]

    def standardise(self, variable: int, group: Ints, values: Floats) -> Floats:
        columns = self.columns
        modelled = columns.variables.forward(variable, values)
        return (modelled - columns.centre[group, variable]) / columns.scale[group, variable]

    def restore(self, variable: int, group: Ints, standard: Floats) -> Floats:
        """Standardised values of one variable, back on its own scale and inside its bounds."""
        columns = self.columns
        modelled = columns.centre[group, variable] + columns.scale[group, variable] * standard
        return self.table.bounds.clip(variable, columns.variables.back(variable, modelled))
