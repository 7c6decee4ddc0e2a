"""What every model returns. Arrays carry a leading group axis, and NaN means "not computable"."""

from collections.abc import Sequence
from dataclasses import dataclass, is_dataclass
from enum import StrEnum
from typing import Any, Self

import numpy as np

from .arrays import Bools, Floats, Ints, Texts, only_where


class Status(StrEnum):
    OK = "ok"
    BOUNDARY = "boundary"
    UNIDENTIFIED = "unidentified"
    NOT_CONVERGED = "not_converged"
    MISFIT = "misfit"
    EMPTY = "empty"


def statuses(empty: Bools, unconverged: Bools, unidentified: Bools, boundary: Bools) -> Texts:
    """For each group, the first of these that holds."""
    named = [Status.EMPTY, Status.NOT_CONVERGED, Status.UNIDENTIFIED, Status.BOUNDARY, Status.OK]
    first = np.select([empty, unconverged, unidentified, boundary], range(4), 4)
    return np.array(named, dtype=object)[first]


# Sentences, each with the groups that it applies to.
Notes = list[tuple[Bools, str]]


def reasons(notes: Notes) -> Texts:
    """The sentences that apply to each group, put together once for each distinct set."""
    key = sum(applies.astype(np.int64) << bit for bit, (applies, _) in enumerate(notes))
    _, examples, kind = np.unique(key, return_index=True, return_inverse=True)
    texts = [" ".join(text for applies, text in notes if applies[at]) or None for at in examples]
    return np.array(texts, dtype=object)[kind]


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
    def joined(cls, parts: Sequence[Self], axis: int = 0) -> Self:
        """End to end: by default those of consecutive groups."""
        if len(parts) == 1:
            return parts[0]
        columns = zip(*(vars(each).values() for each in parts), strict=True)
        return cls(*(np.concatenate(column, axis) for column in columns))

    @property
    def below(self) -> Floats:
        """How far the interval reaches below the estimate."""
        return self.estimate - self.ci_lower

    @property
    def above(self) -> Floats:
        """An interval with only a lower limit is open above."""
        is_open = np.isnan(self.ci_upper) & ~np.isnan(self.ci_lower)
        return np.where(is_open, np.inf, self.ci_upper) - self.estimate

    def times(self, factor: Floats) -> "Estimates":
        """Of the same quantities in other units. `factor` is positive, and known."""
        return Estimates(*(factor * column for column in vars(self).values()))

    def only_where(self, known: Bools) -> Self:
        return type(self)(*(only_where(known, column) for column in vars(self).values()))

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
    if all(part is first for part in parts):  # such as the model that they share
        return first
    if any(isinstance(part, Trace) for part in parts):
        return Trace.joined([part for part in parts if part])
    if is_dataclass(first):
        return type(parts[0])(**stacked([vars(part) for part in parts]))
    if isinstance(first, dict):
        return {key: stacked([part[key] for part in parts]) for key in first}
    if isinstance(first, tuple):
        return tuple(stacked(each) for each in zip(*parts, strict=True))
    return first
