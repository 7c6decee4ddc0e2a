"""A fitted batch: all that filling in rows and drawing copies need."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ..arrays import Bools, Floats, Ints
from .blocks import Block
from .columns import Columns
from .parameters import diagonal


@dataclass(frozen=True)
class Model:
    """In standardised units. A group that was not `fitted` holds harmless stand-ins."""

    columns: Columns
    estimates_df: bool
    fitted: Bools  # (groups,)
    parameters: Floats  # (groups, q)
    covariance: Floats  # (groups, q, q), 0 for what is fixed or undetermined
    together: Floats  # (groups, p, p), the number of rows that observe both variables

    def take(self, groups: Ints) -> "Model":
        if len(groups) == len(self.fitted):
            return self
        arrays = (array[groups] for array in (self.parameters, self.covariance, self.together))
        return Model(self.columns.take(groups), self.estimates_df, self.fitted[groups], *arrays)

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

    def restore(self, variable: int, group: Ints, standard: Floats) -> Floats:
        """Standardised values of one variable, back on its own scale."""
        columns = self.columns
        modelled = columns.centre[group, variable] + columns.scale[group, variable] * standard
        return columns.variables.back(variable, modelled)
