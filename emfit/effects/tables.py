"""What effects are asked of: any model that completes a table of categories."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from ..arrays import Bools
from ..counts.fitted import Fitted, Run
from ..counts.linearised import Linearised
from .layout import Layout
from .regression import Effect, check_effect


@dataclass(frozen=True)
class Tilt:
    """Where `variable` is missing, multiply the fitted odds of `level` by each of `odds`."""

    variable: int
    level: int
    odds: Sequence[float]
    # Only for records known to have these levels of other variables.
    where: Mapping[int, int] = field(default_factory=dict)


class FittedTable(Fitted[Run]):
    """By default it holds every cell of its categories, and has no numbers."""

    levels: Sequence[int]  # how many each column has. A number has none.
    possible: Bools | None = None  # (cells,)
    outcome: int | None = None  # the column of the numeric outcome
    tilt: Tilt | None = None

    def layout(
        self, columns: Sequence[int], number: int | None = None, occurring: Sequence[int] = ()
    ) -> Layout:
        """That of a table which shows the `columns` and `occurring`, and the sums of a `number`."""
        return Layout.whole(self.levels, self.possible)

    def layout_of(self, effect: Effect) -> Layout:
        check_effect(effect, self.levels[: self.outcome], self.outcome is not None)
        number = self.outcome if effect.outcome is None else None
        return self.layout(effect.categories, number, effect.adjusters)

    def tilted(self, odds: float) -> Fitted[Linearised]:
        """The same fit, with the records divided under its `tilt` at these `odds`."""
        raise NotImplementedError
