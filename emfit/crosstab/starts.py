"""The highest of a log-linear model's maxima, from climbs that start far apart."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from ..arrays import Bools, Floats, Ints, normalised
from ..counts import tuning
from ..counts.information import probes
from ..loop import Run
from ..results import Trace

_FEW_PARAMETERS = 50
_TIE = 1e-11  # log-likelihoods per record closer than this are equal


def highest_climb(
    climb: Callable[[Ints, Floats], Run], groups: int, design: Floats, possible: Bools
) -> tuple[Run, Floats]:
    """Each group's best run of `climb(groups, start)`, and the ways from it to any that tie.

    Those are (groups, starts, cells). Groups where other maxima are likely get more starts: the
    ones whose first climbs end apart and, where it is cheap, those on a boundary.
    """
    starts, every = _starts(design, possible), np.arange(groups)
    runs = [climb(every, start) for start in starts[: tuning.STARTS]]
    apart = np.ptp([run.loglik for run in runs], axis=0) > 100 * _TIE
    on_boundary = ((runs[0].parameters == 0) & possible).any(1)
    multimodal = np.flatnonzero(apart | (on_boundary & (len(design) <= _FEW_PARAMETERS)))
    for start in starts[tuning.STARTS :] if multimodal.size else ():
        runs.append(_widened(climb(multimodal, start), multimodal, groups))

    ends = np.stack([run.parameters for run in runs], axis=1)
    loglik = np.column_stack([run.loglik for run in runs])
    iterations = np.column_stack([run.iterations for run in runs])
    converged = np.column_stack([run.converged for run in runs])
    highest = loglik >= loglik.max(1, keepdims=True) - _TIE
    best = (highest * (1 + converged)).argmax(1)
    rivals = ends - ends[every, best][:, None]
    rivals *= (highest & converged & (np.abs(rivals).max(2) > 1e-5))[:, :, None]
    at = every, best
    winner = Run(ends[at], loglik[at], iterations[at], converged[at], _winning_trace(runs, best))
    return winner, rivals


def _starts(design: Floats, possible: Bools) -> Floats:
    """Tables of the model, (starts, cells). The first is uniform."""
    tilts = probes(tuning.STARTS + tuning.MORE_STARTS, len(possible)) @ design.T @ design
    sizes = np.r_[np.linspace(0, 2, tuning.STARTS), np.linspace(1, 3, tuning.MORE_STARTS)]
    tilts *= sizes[:, None] / tilts.std(1, keepdims=True)
    # No start may be so extreme that a cell passes for one that has vanished.
    tilts /= np.maximum(np.ptp(tilts, axis=1, keepdims=True) / 10, 1)
    return normalised(np.exp(tilts) * possible)


def _widened(run: Run, chosen: Ints, groups: int) -> Run:
    """A run of the `chosen` groups as one of all `groups`, in which the others lose."""
    position = np.zeros(groups, dtype=np.int64)
    position[chosen] = np.arange(len(chosen))
    loglik = np.full(groups, -np.inf)
    loglik[chosen] = run.loglik
    trace = run.trace and replace(run.trace, group=chosen[run.trace.group])
    return Run(
        run.parameters[position], loglik, run.iterations[position], run.converged[position], trace
    )


def _winning_trace(runs: Sequence[Run], best: Ints) -> Trace | None:
    traces = [
        run.trace.take(best[run.trace.group] == index)
        for index, run in enumerate(runs)
        if run.trace
    ]
    return Trace.joined(traces).by_group() if traces else None
