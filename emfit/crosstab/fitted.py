"""The fitted crosstab, kept: it estimates any quantity, divides patterns and draws copies."""

from typing import Self

from ..arrays import Floats, Ints
from ..counts import Solver
from ..counts.quantity import Cells
from ..counts.sums import Counts
from ..effects.tables import FittedTable
from ..streams import Streams
from .coarsenings import members
from .copies import redrawn_cells
from .models import Model, model_of
from .run import CrosstabRun, Maxima, Redivision
from .sample import Sample


class FittedCrosstab(FittedTable[CrosstabRun]):
    """Each run of groups is fitted when it is first asked for, and only then.

    `counts` number their patterns as the model's table does.
    """

    def __init__(self, model: Model, counts: Counts) -> None:
        super().__init__(counts, model.width)
        self.model, self.tilt = model, model.table.options.tilt
        self.levels, self.possible = model.table.shape, model.table.possible
        self._maxima: dict[int, Maxima] = {}

    def linearise(self, run: slice, counts: Counts) -> CrosstabRun:
        model, sample = self.model, Sample(self.model.table, counts)
        if run.start not in self._maxima:
            smoothed = model.fit(sample.smoothed, model.table.options.solver)
            observed = model.fit(sample.observed, Solver()) if sample.pseudo.any() else smoothed
            self._maxima[run.start] = Maxima(smoothed, observed)
        return CrosstabRun(model, sample, self._maxima[run.start])

    def refit(self, counts: Counts) -> Self:
        return type(self)(self.model, counts)

    def unsmoothed(self) -> Self:
        table = self.model.table
        if not (table.options.add or table.options.prior):
            return self
        return type(self)(model_of(table.without_pseudo_counts()), self.counts)

    def tilted(self, odds: float) -> "FittedRedivision":
        return FittedRedivision(self, odds)

    def cell_weights(self, entries: Ints) -> tuple[Ints, Ints, Floats]:
        table, group = self.model.table, self.counts.group[entries]
        row, cell = members(table.codes, table.patterns[self.counts.pattern[entries]])
        row, cell = row[table.possible[cell]], cell[table.possible[cell]]
        return row, cell, self.value(Cells())[group[row], cell]

    def redrawn_cells(self, entries: Ints, copies: int, streams: Streams) -> Ints:
        return redrawn_cells(self.model, self.counts, self.value(Cells()), entries, copies, streams)


class FittedRedivision(FittedTable[Redivision]):
    def __init__(self, fitted: FittedCrosstab, odds: float = 1.0) -> None:
        super().__init__(fitted.counts, fitted.model.width)
        self.fitted, self.odds = fitted, odds
        self.levels, self.possible, self.tilt = fitted.levels, fitted.possible, fitted.tilt

    def linearise(self, run: slice, counts: Counts) -> Redivision:
        is_whole = run == slice(0, self.counts.groups)
        fit = self.fitted.whole if is_whole else self.fitted.linearise(run, counts)
        return Redivision(fit, self.odds)

    def refit(self, counts: Counts) -> Self:
        return type(self)(self.fitted.refit(counts), self.odds)

    def unsmoothed(self) -> Self:
        return type(self)(self.fitted.unsmoothed(), self.odds)

    def tilted(self, odds: float) -> Self:
        return type(self)(self.fitted, odds)
