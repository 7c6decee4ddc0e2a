"""What a fit hands to the parts that build its result tables."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Generic, Protocol, Self, TypeVar

import numpy as np
import pandas as pd

from emfit.arrays import Floats, Ints
from emfit.counts.linearised import Linearised
from emfit.counts.overall import Together
from emfit.effects import Effect
from emfit.effects.estimating import Effects
from emfit.effects.statistics import outcome_statistics
from emfit.effects.tables import FittedTable
from emfit.results import Estimates, Outcome

from ...counting.groups import Groups
from ...outputs.frames import Keys
from ..fits import Estimated, GroupFits
from .observed import Observed


class TableFit(Protocol):
    """What the add-ons read of a model's own results."""

    @property
    def outcome(self) -> Outcome: ...
    @property
    def cells(self) -> Estimates: ...
    @property
    def margins(self) -> Sequence[Estimates]: ...
    @property
    def covariance(self) -> Floats | None: ...
    @property
    def fitted(self) -> FittedTable[Linearised]: ...
    @property
    def fitted_for(self) -> Callable[[Sequence[Effect]], FittedTable[Linearised]]: ...
    def with_overall(self, together: Together) -> Self: ...


F = TypeVar("F", bound=TableFit, covariant=True)


@dataclass(frozen=True)
class CompletedTable(Generic[F]):
    observed: Observed
    levels: Mapping[str, Sequence[str]]  # of each variable of the table
    fit: F  # with a group for each row of results, so that `overall` comes last
    fits: GroupFits  # estimates any further quantity, for the same rows
    any_effects: Effects | None
    _statistics: dict[tuple[tuple[int, ...], int | None], list[Estimated]] = field(
        default_factory=dict, init=False
    )

    @property
    def groups(self) -> Groups:
        """A key for each row of results."""
        return self.fits.groups

    @property
    def effects(self) -> Effects:
        assert self.any_effects is not None
        return self.any_effects

    def records(self, n: Floats) -> Floats:
        """For each row of results, the sum of its entries' `n` in one average linkage."""
        counts = self.observed.counts
        return self.fits.with_overall(counts.by_group(n) / counts.linkages)

    @property
    def all_levels(self) -> Mapping[str, Sequence[str]]:
        """Of the table's variables, and of every other category."""
        return {name: x.levels for name, x in self.observed.columns.seen.items()} | {**self.levels}

    @property
    def shape(self) -> list[int]:
        return [len(levels) for levels in self.levels.values()]

    def cells(self, kept: Sequence[int] | None = None) -> Ints:
        """Each cell's levels, (variables, cells). A variable not `kept` is summed out, as -1."""
        kept = sorted(range(len(self.levels)) if kept is None else kept)
        shape = [self.shape[at] for at in kept]
        cells = np.full((len(self.levels), math.prod(shape)), -1)
        cells[kept] = np.indices(shape).reshape(len(kept), math.prod(shape))
        return cells

    def keys(self, cells: Sequence[Ints] | Ints) -> Keys:
        """The variables of `cells` (variables, rows) as text, where -1 is NULL."""
        return {
            name: pd.Categorical.from_codes(level, pd.Index(levels))
            for (name, levels), level in zip(self.levels.items(), cells, strict=True)
        }

    def statistics(self, kept: tuple[int, ...], number: int | None = None) -> list[Estimated]:
        """Of a number, by default the outcome, in the cells of the variables that are `kept`."""
        if (kept, number) not in self._statistics:
            keys = self.keys(self.cells(kept))
            named = outcome_statistics(self.fit.fitted, kept, number)
            if number is not None:
                del named["total"]
            found = zip(named.items(), self.fits.estimate(*named.values()), strict=True)
            self._statistics[kept, number] = [Estimated(*each, x, keys) for each, x in found]
        return self._statistics[kept, number]
