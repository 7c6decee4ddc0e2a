"""The one loop behind deterministic EM. A model supplies a step; each group stops on its own."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from .arrays import Bools, Floats, Ints
from .results import Trace

# Called with the work done so far and the work in all.
Progress = Callable[[int, int], None]


class Step(NamedTuple):
    """What a model learns from one pass over its data at some parameters."""

    loglik: Floats  # (groups,), at those parameters
    converged: Bools  # (groups,), whether those parameters are close enough to the maximum
    following: Floats  # (groups, parameters), where to go next


class Stepper(Protocol):
    def __call__(self, parameters: Floats, groups: Ints, /) -> Step:
        """Step the still active `groups` (active,) from `parameters` (active, parameters)."""


@dataclass(frozen=True)
class Run:
    parameters: Floats  # (groups, parameters)
    loglik: Floats  # (groups,)
    iterations: Ints  # (groups,)
    converged: Bools  # (groups,)
    trace: Trace | None


def iterate(step: Stepper, start: Floats, max_iterations: int, trace: bool = False) -> Run:
    """Step from `start` (groups, parameters) until each group converges, fails or runs out.

    A step reports failure with a log-likelihood of NaN; that group stops unconverged.
    """
    groups = len(start)
    parameters = np.empty_like(start)
    loglik = np.full(groups, np.nan)
    iterations = np.zeros(groups, dtype=np.int64)
    converged = np.zeros(groups, dtype=bool)
    active, current = np.arange(groups), start.copy(order="K")
    visited: list[Trace] = []
    for iteration in range(max_iterations + 1):
        if not active.size:
            break
        result = step(current, active)
        failed = np.isnan(result.loglik)
        loglik[active], iterations[active] = result.loglik, iteration
        converged[active] = result.converged & ~failed
        if trace:
            visited.append(Trace(active, iterations[active], loglik[active], current.copy()))
        going = ~result.converged & ~failed & (iteration < max_iterations)
        if going.all():
            current = result.following
        else:
            parameters[active[~going]] = current.compress(~going, axis=0)
            active, current = active[going], result.following.compress(going, axis=0)
    path = Trace.joined(visited).by_group() if visited else None
    return Run(parameters, loglik, iterations, converged, path)
