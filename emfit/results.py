"""What every model returns. Arrays carry a leading group axis, and NaN means "not computable"."""

from collections.abc import Sequence
from dataclasses import dataclass, is_dataclass
from enum import StrEnum
from typing import Any

import numpy as np

from .arrays import Bools, Floats, Ints, Texts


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

    @classmethod
    def joined(cls, parts: Sequence["Estimates"], axis: int = 0) -> "Estimates":
        """End to end: by default those of consecutive groups."""
        if len(parts) == 1:
            return parts[0]
        columns = zip(*(vars(each).values() for each in parts), strict=True)
        return cls(*(np.concatenate(column, axis) for column in columns))

    def __getitem__(self, index: Any) -> "Estimates":
        return Estimates(*(column[index] for column in vars(self).values()))


@dataclass(frozen=True)
class Trace:
    """One row for each group and iteration, in that order. Iteration 0 is the start."""

    group: Ints  # (rows,)
    iteration: Ints  # (rows,)
    loglik: Floats  # (rows,), at that row's parameters
    parameters: Floats  # (rows, parameters)

    @classmethod
    def joined(cls, traces: Sequence["Trace"]) -> "Trace":
        """One or more traces, end to end."""
        columns = zip(*(vars(each).values() for each in traces), strict=True)
        return cls(*map(np.concatenate, columns))

    def take(self, rows: Ints | Bools) -> "Trace":
        return Trace(*(column[rows] for column in vars(self).values()))

    def by_group(self) -> "Trace":
        """Sorted by group, with each group's rows in the order in which they stand."""
        return self.take(np.argsort(self.group, kind="stable"))


def stacked(parts: Sequence[Any]) -> Any:
    """The results of consecutive runs of groups as one."""
    first = parts[0]
    if isinstance(first, np.ndarray):
        return np.concatenate(parts)
    if any(isinstance(part, Trace) for part in parts):
        return Trace.joined([part for part in parts if part])
    if is_dataclass(first):
        return type(parts[0])(**stacked([vars(part) for part in parts]))
    if isinstance(first, dict):
        return {key: stacked([part[key] for part in parts]) for key in first}
    if isinstance(first, tuple):
        return tuple(stacked(each) for each in zip(*parts, strict=True))
    return first
