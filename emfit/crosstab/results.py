"""What a crosstab fit returns. Cells are flat, with the last variable changing fastest."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from ..arrays import Floats
from ..counts.linearised import Linearised
from ..counts.overall import Together
from ..counts.quantity import Cells
from ..effects.estimating import Effects, estimate_effects
from ..effects.regression import Effect
from ..effects.statistics import outcome_statistics
from ..effects.tables import FittedTable
from ..errors import InputError
from ..results import Estimates, Outcome, Trace, stacked
from .deviance import ModelTest
from .quantities import margin_shares, statistics
from .table import PatternTable


@dataclass(frozen=True)
class TableEstimates:
    """All that the options ask of a completed table, whichever model completed it."""

    cells: Estimates  # (groups, cells)
    # One for each margin asked for: (groups, its cells), over its variables and those it is
    # given, in the table's order.
    margins: tuple[Estimates, ...]
    statistics: dict[str, Estimates]  # (groups,) each
    covariance: Floats | None  # (groups, cells, cells)

    @staticmethod
    def of(part: Linearised, table: PatternTable) -> "TableEstimates":
        options, cells = table.options, part.estimate(Cells())
        named = statistics(table.variables, options)
        return TableEstimates(
            cells,
            tuple(part.estimate(margin_shares(table.shape, each)) for each in options.margins),
            {name: part.estimate(each)[:, 0] for name, each in named.items()},
            part.covariance(Cells(), ~np.isnan(cells.std_error)) if options.covariance else None,
        )

    @property
    def side_by_side(self) -> Estimates:
        """(groups, every estimate)."""
        named = (each[:, None] for each in self.statistics.values())
        return Estimates.joined([self.cells, *self.margins, *named], axis=1)


@dataclass(frozen=True)
class CrosstabFit(TableEstimates):
    outcome: Outcome
    model_test: ModelTest | None  # with `terms` or `impossible`
    sensitivity: Floats | None  # (groups, odds, cells), with `tilt`
    trace: Trace | None
    bound_lower: Floats  # (groups, cells), the share known to be in the cell
    bound_upper: Floats  # (groups, cells), the share that could be
    complete_cases: Floats  # (groups, cells), real records seen in the cell, per linkage
    patterns: PatternTable = field(repr=False)
    # The model, from which more can be asked, and the one that some effects are to be asked of.
    fitted: FittedTable[Linearised] = field(repr=False)
    fitted_for: Callable[[Sequence[Effect]], FittedTable[Linearised]] = field(repr=False)

    @property
    def shape(self) -> tuple[int, ...]:
        """The number of levels of each variable."""
        return self.patterns.shape

    @property
    def table(self) -> Floats:
        """The estimates as (groups, *shape)."""
        return self.cells.estimate.reshape(-1, *self.shape)

    def effects(self, *effects: Effect) -> Effects:
        """Every measure of each effect, crude and adjusted, at each of the tilt's odds."""
        return estimate_effects(self.fitted_for(effects), effects)

    def outcome_statistics(self, *variables: int) -> dict[str, Estimates]:
        """The numeric outcome's mean, median and total in the cells of some `variables`."""
        if self.fitted.outcome is None:
            raise InputError("This fit has no numeric outcome. Use `fit_outcome`.")
        if not variables or not set(variables) <= set(range(len(self.shape))):
            raise InputError(f"Name one variable or more, from 0 to {len(self.shape) - 1}.")
        named = outcome_statistics(self.fitted, sorted(set(variables)))
        return dict(zip(named, self.fitted.estimate(*named.values()), strict=True))

    def with_overall(self, together: Together) -> "CrosstabFit":
        """With one more group, last, for all of them `together`."""
        summed = together.summed
        assert summed is not None
        found, sensitivity = TableEstimates.of(summed, self.patterns), None
        cells = found.cells.estimate
        if self.sensitivity is not None:
            moves = summed.average(self.sensitivity - self.cells.estimate[:, None])
            sensitivity = np.clip(cells[:, None] + moves, 0, 1)
        overall = replace(
            self,
            **vars(found),
            outcome=summed.ending(self.outcome, cells, (cells == 0) & self.patterns.possible),
            model_test=self.model_test and ModelTest(*np.full((4, 1), np.nan)),
            sensitivity=sensitivity,
            trace=None,
            bound_lower=summed.average(self.bound_lower),
            bound_upper=np.minimum(summed.average(self.bound_upper), 1),
            complete_cases=self.complete_cases.sum(0, keepdims=True),
        )
        return stacked([self, overall])
