"""What a fit hands to the add-on outputs."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from emfit.arrays import Ints
from emfit.crosstab import CrosstabFit

from ...outputs.frames import Keys
from ..comparing.fits import GroupFits
from .observed import Observed


@dataclass(frozen=True)
class Completed:
    observed: Observed  # whose groups are the rows of `fits`, so that `overall` comes last
    levels: Mapping[str, Sequence[str]]  # of each variable of the completed table
    fit: CrosstabFit
    fits: GroupFits  # estimates any further quantity, for the same rows
    # Draws imputed copies of some entries: each one's cell, (copies, entries).
    draw: Callable[[Ints], Ints]

    @property
    def shape(self) -> list[int]:
        return [len(levels) for levels in self.levels.values()]

    def cells(self, kept: Sequence[int] | None = None) -> Ints:
        """Each cell's levels, (variables, cells). A variable not `kept` is summed out, as -1."""
        kept = sorted(range(len(self.levels)) if kept is None else kept)
        shape = [self.shape[at] for at in kept]
        cells = np.full((len(self.levels), math.prod(shape)), -1)
        cells[kept] = np.indices(shape).reshape(len(kept), -1)
        return cells

    def keys(self, cells: Sequence[Ints] | Ints) -> Keys:
        """The variables of `cells` (variables, rows) as text, where -1 is NULL."""
        return {
            name: pd.Categorical.from_codes(level, pd.Index(levels))
            for (name, levels), level in zip(self.levels.items(), cells, strict=True)
        }
