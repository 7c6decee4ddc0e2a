"""The fitted chain, kept: it estimates any quantity, for groups or for groups together."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from ..arrays import Bools, Floats, Ints, only_where
from ..counts.quantity import Cells
from ..counts.sums import Counts
from ..grouping import distinct, positions_of, totals
from ..results import Notes, Outcome, reasons, statuses
from ..streams import Streams
from .completion import Completion
from .copies import redrawn_cells
from .influence import ResultRows
from .layout import Layout
from .run import ChainRun
from .tables import FittedTable, Tilt

AT_ZERO = "A cell is estimated at zero: read its interval, as its standard error is nil."
TOO_FEW = "Too few records show the variables together to fix every cell."
LEFT_EMPTY = "What they do not determine is left empty: try `margins`, `terms` or a `prior`."
_NOT_REACHED = "The maximum was not reached. Use fewer columns, or raise `max_iterations`."


@dataclass(eq=False)
class FittedChain(FittedTable[ChainRun]):
    """`counts` number their patterns within each group, as `ResultRows` does."""

    completion: Completion
    confidence: float
    with_errors: bool = True  # for quantities of the table
    any_estimate: bool = False  # whether to keep those that rest on the priors
    tilt: Tilt | None = None

    def __post_init__(self) -> None:
        self.levels, self.outcome = self.completion.model.levels, self.completion.model.outcome
        self.whole = self.summed(np.arange(self.completion.counts.groups))
        super().__init__(self.whole.counts, 1)

    def runs(self) -> Iterator[tuple[slice, ChainRun]]:
        yield slice(0, self.counts.groups), self.whole

    def linearise(self, run: slice, counts: Counts) -> ChainRun:
        return self.whole

    def summed(self, owner: Ints) -> ChainRun:
        rows = ResultRows(self.completion, owner)
        return ChainRun(rows, self.confidence, self.with_errors, self.any_estimate)

    def refit(self, counts: Counts) -> Self:
        """The `counts` have the same entries, in other groups or with other weights."""
        return replace(self, completion=self.completion.refit(counts))

    def layout(
        self, columns: Sequence[int], number: int | None = None, occurring: Sequence[int] = ()
    ) -> Layout:
        return self.completion.layout(columns, number, occurring)

    def tilted(self, odds: float) -> Self:
        return replace(self, completion=replace(self.completion, tilt=self.tilt, odds=odds))

    def cell_weights(self, entries: Ints) -> tuple[Ints, Ints, Floats]:
        """They are NaN unless the entry's group has an estimate for every cell."""
        completion = self.completion
        tree, slot = completion.tree, completion.table.slot
        example, number = distinct(tree.pattern, slot[tree.cell])
        chance = totals(number, completion.chances)
        row, at = positions_of(tree.pattern[example], completion.pattern[entries])
        known = self._determined[completion.counts.group[entries[row]]]
        return row, slot[tree.cell[example[at]]], only_where(known, chance[at])

    def redrawn_cells(self, entries: Ints, copies: int, streams: Streams) -> Ints:
        slot = self.completion.table.slot
        row, _, chance = self.cell_probabilities(entries)
        drawn = slot[redrawn_cells(self.completion, entries, copies, streams)]
        return np.where(np.isnan(np.bincount(row, chance)), -1, drawn)

    def ending(self, cells: Floats, further: Notes | None = None) -> Outcome:
        """How the fit ended for each group, whose estimates are `cells`."""
        completion, counts = self.completion, self.counts
        known, empty = completion.known[completion.pattern], ~(counts.size > 0)
        failed = ~empty & (not completion.converged)
        open_cells = np.isnan(cells.sum(1)) & ~empty & ~failed
        at_zero = np.any((cells == 0) & completion.table.possible, axis=1) & ~open_cells
        notes: Notes = [
            (empty, "No record has any weight."),
            (failed, _NOT_REACHED),
            (open_cells, f"{TOO_FEW} {LEFT_EMPTY}"),
            (at_zero, AT_ZERO),
        ]
        # A latent truth is the first column, and no record shows it.
        is_complete = np.all(known[:, 1:] if completion.truth else known, axis=1)
        n, complete = (counts.by_group(counts.n * x) / counts.linkages for x in (1, is_complete))
        loglik = np.bincount(completion.tree.pattern_group, completion.maximum.loglik, len(n))
        return Outcome(
            statuses(empty, failed, open_cells, at_zero),
            reasons([*notes, *(further or ())]),
            n,
            complete,
            np.full(counts.groups, completion.iterations),
            only_where(~empty, loglik / counts.linkages),
            "auto",
        )

    @cached_property
    def _determined(self) -> Bools:
        return ~np.isnan(self.whole.value(Cells()).sum(1))
