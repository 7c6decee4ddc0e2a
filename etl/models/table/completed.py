"""What a fit hands to the add-on outputs."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Generic, Protocol, TypeVar

import numpy as np
import pandas as pd

from emfit.arrays import Bools, Floats, Ints
from emfit.effects.estimating import Effects
from emfit.effects.fitted import FittedChain
from emfit.effects.statistics import outcome_statistics
from emfit.results import Estimates, Outcome

from ...outputs.frames import Keys
from ..fits import Estimated, GroupFits
from .observed import Observed


class TableFit(Protocol):
    """What the add-ons read of a model's own results."""

    @property
    def margins(self) -> Sequence[Estimates]: ...
    @property
    def outcome(self) -> Outcome: ...


F = TypeVar("F", bound=TableFit, covariant=True)


@dataclass(frozen=True)
class Completed(Generic[F]):
    observed: Observed  # whose groups are the rows of `fits`, so that `overall` comes last
    levels: Mapping[str, Sequence[str]]  # of each variable of the completed table
    fit: F
    fits: GroupFits  # estimates any further quantity, for the same rows
    # Draws imputed copies of some entries: each one's cell, (copies, entries).
    draw: Callable[[Ints], Ints] | None = None
    effects: Effects | None = None  # from `effects.fit_effects`
    _statistics: dict[tuple[tuple[int, ...], int | None], list[Estimated]] = field(
        default_factory=dict, init=False
    )

    @property
    def outcome(self) -> Outcome:
        """How the fit ended. A record is complete only if it has every column of the model."""
        columns = self.observed.columns
        has_all = np.all([columns.known(name) for name in columns.modelled], axis=0)
        return replace(self.fit.outcome, n_complete=self.records(has_all))

    def records(self, chosen: Bools) -> Floats:
        """For each row of results, the records of one average linkage in the `chosen` entries."""
        counts, together = self.observed.counts, self.fits.together
        n = counts.by_group(counts.n * chosen) / counts.linkages
        return np.append(n, np.bincount(together.owner, n)) if together else n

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
        cells[kept] = np.indices(shape).reshape(len(kept), -1)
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
            fitted, keys = self.fits.fitted, self.keys(self.cells(kept))
            assert isinstance(fitted, FittedChain)
            named = outcome_statistics(fitted.completion, kept, number)
            if number is not None:
                del named["total"]
            found = zip(named.items(), self.fits.estimate(*named.values()), strict=True)
            self._statistics[kept, number] = [Estimated(*each, x, keys) for each, x in found]
        return self._statistics[kept, number]
