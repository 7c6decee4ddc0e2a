"""What to fit and what to report. Variables and levels are given by position."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ..counts import Solver
from ..effects.tables import Tilt


@dataclass(frozen=True)
class Margin:
    """The table of `variables`, within each combination of `given`."""

    variables: Sequence[int]
    given: Sequence[int] = ()


@dataclass(frozen=True, kw_only=True)
class CrosstabOptions:
    method: str = "auto"
    tolerance: float | None = None
    max_iterations: int | None = None
    confidence: float = 0.95
    add: float = 0.0
    prior: float = 0.0
    # For two binary sources: the variable taken as truth, and the level that counts as yes.
    reference: int | None = None
    positive: int | None = None
    margins: Sequence[Margin] = ()
    # None is the saturated model. Every variable has its main effect, named or not.
    terms: Sequence[Sequence[int]] | None = None
    # Each maps variables to levels, and rules out every cell that matches.
    impossible: Sequence[Mapping[int, int]] = ()
    tilt: Tilt | None = None
    trace: bool = False
    covariance: bool = False
    # None computes them wherever they are cheap.
    standard_errors: bool | None = None

    @property
    def solver(self) -> Solver:
        return Solver(self.method, self.tolerance, self.max_iterations, self.trace)
