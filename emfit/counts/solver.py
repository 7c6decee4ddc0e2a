"""How a maximum is to be found."""

from dataclasses import dataclass

from ..checks import check_stopping
from ..errors import InputError

_DEFAULT_ITERATIONS = {"auto": 300, "em": 50_000}


@dataclass(frozen=True)
class Solver:
    method: str = "auto"
    tolerance: float | None = None  # how far a probability may be from the maximum
    max_iterations: int | None = None
    trace: bool = False

    def __post_init__(self) -> None:
        if self.method not in _DEFAULT_ITERATIONS:
            raise InputError(f"method {self.method!r} does not apply to counts: use auto or em.")
        check_stopping(self.tolerance, self.max_iterations)

    @property
    def distance(self) -> float:
        # Nothing finer can be told from rounding error.
        return max(self.tolerance or 1e-8, 1e-12)

    @property
    def reference(self) -> "Solver":
        """What finds the maximum that `em` is measured against."""
        return Solver(tolerance=min(self.distance, 1e-8) / 10)

    @property
    def limit(self) -> int:
        return self.max_iterations or _DEFAULT_ITERATIONS[self.method]
