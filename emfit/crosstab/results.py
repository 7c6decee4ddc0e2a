"""What a crosstab fit returns. Cells are flat, with the last variable changing fastest."""

from dataclasses import dataclass, field

from ..arrays import Floats
from ..results import Estimates, Outcome, Trace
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
    fitted: FittedCrosstab = field(repr=False)  # the model, from which more can be asked

    @property
    def table(self) -> Floats:
        """The estimates as (groups, *shape)."""
        return self.cells.estimate.reshape(-1, *self.shape)
