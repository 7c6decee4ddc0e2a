"""What every model returns. Arrays carry a leading group axis, and NaN means "not computable"."""

from dataclasses import dataclass
from enum import StrEnum

from .arrays import Floats, Ints, Texts


class Status(StrEnum):
    OK = "ok"
    BOUNDARY = "boundary"
    UNIDENTIFIED = "unidentified"
    NOT_CONVERGED = "not_converged"
    MISFIT = "misfit"
    EMPTY = "empty"


@dataclass(frozen=True)
class Outcome:
    """How each group's fit ended. Every array has shape (groups,)."""

    status: Texts
    reason: Texts  # a sentence on what happened and what to try; None where there is nothing to say
    n: Floats
    n_complete: Floats
    iterations: Ints
    loglik: Floats
    method: str


@dataclass(frozen=True)
class Estimates:
    """Estimates beside the answer without EM. All arrays share one shape, (groups, ...)."""

    estimate: Floats
    std_error: Floats
    ci_lower: Floats
    ci_upper: Floats
    naive: Floats


@dataclass(frozen=True)
class Trace:
    """One row for each group and iteration, in that order. Iteration 0 is the start."""

    group: Ints  # (rows,)
    iteration: Ints  # (rows,)
    loglik: Floats  # (rows,), at that row's parameters
    parameters: Floats  # (rows, parameters)
