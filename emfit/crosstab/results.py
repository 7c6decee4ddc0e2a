"""What a crosstab fit returns. Cells are flat, with the last variable changing fastest."""

from dataclasses import dataclass, field

from ..arrays import Floats
from ..effects.completion import FittedCompletion
from ..effects.estimating import Effects, estimate_effects
from ..effects.regression import Effect
from ..effects.statistics import outcome_statistics
from ..errors import InputError
from ..results import Estimates, Outcome, Trace
from .completing import effect_models
from .fitted import FittedCrosstab


@dataclass(frozen=True)
class ModelTest:
    """The model against the saturated one, each at its maximum. Arrays have shape (groups,)."""

    deviance: Floats
    df: Floats
    p_value: Floats
    aic: Floats


@dataclass(frozen=True)
class CrosstabFit:
    shape: tuple[int, ...]  # the number of levels of each variable
    outcome: Outcome
    cells: Estimates  # (groups, cells)
    bound_lower: Floats  # (groups, cells), the share known to be in the cell
    bound_upper: Floats  # (groups, cells), the share that could be
    complete_cases: Floats  # (groups, cells), real records seen in the cell, per linkage
    statistics: dict[str, Estimates]  # (groups,) each
    # One for each margin asked for: (groups, its cells), over its variables and those it is
    # given, in the table's order.
    margins: tuple[Estimates, ...]
    model_test: ModelTest | None  # with `terms` or `impossible`
    sensitivity: Floats | None  # (groups, odds, cells), with `tilt`
    covariance: Floats | None  # (groups, cells, cells)
    trace: Trace | None
    # The model, from which more can be asked. With a numeric outcome it is a completion.
    fitted: FittedCrosstab | FittedCompletion = field(repr=False)

    @property
    def table(self) -> Floats:
        """The estimates as (groups, *shape)."""
        return self.cells.estimate.reshape(-1, *self.shape)

    def effects(self, *effects: Effect) -> Effects:
        """Every measure of each effect, crude and adjusted, at each of the tilt's odds."""
        return estimate_effects(effect_models(self.fitted), effects)

    def outcome_statistics(self, *variables: int) -> dict[str, Estimates]:
        """The numeric outcome's mean, median and total, (groups, cells) each.

        `variables` is one variable, or those of one of the `margins` that were fitted.
        """
        if not isinstance(self.fitted, FittedCompletion):
            raise InputError("This fit has no numeric outcome. Use `fit_outcome`.")
        layout, wanted = self.fitted.layout, tuple(sorted(variables))
        if wanted not in layout.margins:
            raise InputError(f"Name one variable, or add {list(variables)} to `margins`.")
        named = outcome_statistics(layout, layout.margins.index(wanted))
        return dict(zip(named, self.fitted.estimate(*named.values()), strict=True))
