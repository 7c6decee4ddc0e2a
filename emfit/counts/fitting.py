"""The maximum of Σ n log q for every group."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..arrays import Bools, Floats, Ints, Texts, chunks, normalised, rows
from ..checks import check_counts, check_stopping
from ..errors import InputError
from ..loop import Progress, Run, Step, iterate
from ..results import Trace, statuses
from .coarsening import Coarsening, em_step, log_likelihood
from .information import flat_directions, is_level
from .newton import DENSE_CELLS, InteriorPoint

_DEFAULT_ITERATIONS = {"auto": 300, "em": 50_000}
_MAX_TRACED = 20_000_000


@dataclass(frozen=True)
class Solver:
    """How a maximum is to be found."""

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


@dataclass(frozen=True)
class Maximum:
    p: Floats  # (groups, cells); NaN for an empty group, one maximum where there are many
    loglik: Floats  # (groups,)
    iterations: Ints  # (groups,)
    converged: Bools  # (groups,)
    flat: Floats  # (groups, directions, cells), leading to other maxima; zero where there are none
    on_boundary: Bools  # (groups,)
    trace: Trace | None

    @property
    def unidentified(self) -> Bools:
        return np.logical_not(is_level(self.flat).all(1))

    @property
    def status(self) -> Texts:
        return statuses(np.isnan(self.loglik), ~self.converged, self.unidentified, self.on_boundary)


def maximise(
    coarsening: Coarsening,
    counts: Floats,
    solver: Solver = Solver(),
    start: Floats | None = None,
    progress: Progress | None = None,
    possible: Bools | None = None,
) -> Maximum:
    """Fit `counts` (groups, patterns), with the cells that are not `possible` held at zero.

    `start` (groups, cells) is where `em` begins; uniform by default.
    """
    counts = np.asarray(counts, dtype=float)
    allowed = np.ones(coarsening.cells, dtype=bool) if possible is None else possible
    check_counts(counts)
    if counts[:, coarsening.cells_allowed(allowed) == 0].any():
        raise InputError("A pattern that the model cannot produce has a count above zero.")
    begin = np.broadcast_to(
        normalised(allowed) if start is None else start, (len(counts), coarsening.cells)
    )

    def fit(n: Floats, groups: Ints) -> Maximum:
        own = coarsening.take(groups)
        if solver.method == "auto":
            return _maximise(own, n, allowed, solver)
        best = _maximise(own, n, allowed, solver.reference)
        return textbook_em(own, n, begin[groups], best, solver)

    return fit_in_chunks(fit, coarsening, counts, working_width(coarsening), progress)


def working_width(coarsening: Coarsening) -> int:
    """The numbers that one group needs while it is fitted."""
    return coarsening.width + (coarsening.cells**2 if coarsening.cells <= DENSE_CELLS else 0)


def fit_in_chunks(
    fit: Callable[[Floats, Ints], Maximum],
    coarsening: Coarsening,
    counts: Floats,
    width: int,
    progress: Progress | None = None,
) -> Maximum:
    """Call fit(counts, groups) on runs of the groups that hold data, and gather the results."""
    groups, cells = len(counts), coarsening.cells
    filled = np.flatnonzero(counts.any(1))
    fits, traces = [], []
    for run in chunks(len(filled), width):
        fits.append(fit(np.asfortranarray(rows(counts, filled[run])), filled[run]))
        if trace := fits[-1].trace:
            traces.append(replace(trace, group=filled[run][trace.group]))
        if progress:
            progress(run.stop, len(filled))
    if len(fits) == 1 and len(filled) == groups:
        return fits[0]

    def gather(name: str, blank: Any, *shape: int) -> Any:
        whole = np.full((groups, *shape), blank, order="F")
        if fits:
            whole[filled] = np.concatenate([getattr(each, name) for each in fits])
        return whole

    return Maximum(
        gather("p", np.nan, cells),
        gather("loglik", np.nan),
        gather("iterations", 0),
        gather("converged", False),
        gather("flat", 0.0, fits[0].flat.shape[1] if fits else 1, cells),
        gather("on_boundary", False),
        Trace.joined(traces) if traces else None,
    )


def scored(coarsening: Coarsening, counts: Floats, trace: Trace | None) -> Trace | None:
    """The trace with the log-likelihood of `counts` at each of its rows."""
    if trace is None:
        return None
    p, loglik = normalised(trace.parameters), np.empty(len(trace.group))
    for run in chunks(len(p), coarsening.width):
        groups = trace.group[run]
        loglik[run] = log_likelihood(counts[groups], coarsening.take(groups).apply(p[run]))
    return replace(trace, loglik=loglik, parameters=p)


def textbook_em(
    coarsening: Coarsening,
    counts: Floats,
    start: Floats,
    best: Maximum,
    solver: Solver,
    constrain: Callable[[Floats, Floats], Floats] | None = None,
) -> Maximum:
    """Plain EM, stopped by its distance from the maximum `best`, since a crawl has small steps.

    `constrain(completed, p)` is the M-step of a model that is not saturated.
    """
    unique = is_level(best.flat)
    target = coarsening.apply(best.p)
    traced = 0

    def step(p: Floats, groups: Ints) -> Step:
        nonlocal traced
        traced += p.size * solver.trace
        if traced > _MAX_TRACED:
            raise InputError(
                f"The `trace` of `em` has passed {_MAX_TRACED:,} numbers. Switch it off, lower "
                '`max_iterations`, or use method = "auto".'
            )
        n, own = rows(counts, groups), coarsening.take(groups)
        near = (np.abs(p - rows(best.p, groups)) * rows(unique, groups)).max(1) <= solver.distance
        if near.any():
            gap = np.abs(own.apply(p) - rows(target, groups)) * (n > 0)
            near &= gap.max(1) <= solver.distance
        completed = em_step(own, n, p)
        return Step(np.zeros(len(p)), near, constrain(completed, p) if constrain else completed)

    # EM never leaves a zero.
    stuck = (start == 0) & (best.p > 0)
    run = iterate(step, normalised(start + 0.01 * stuck), solver.limit, solver.trace)
    converged = run.converged & best.converged
    p = normalised(run.parameters * ((best.p > 0) | ~converged[:, None]))
    return conclude(
        coarsening, counts, replace(run, converged=converged), p, best.flat, best.on_boundary
    )


def conclude(
    coarsening: Coarsening, counts: Floats, run: Run, p: Floats, flat: Floats, on_boundary: Bools
) -> Maximum:
    loglik = log_likelihood(counts, coarsening.apply(p))
    trace = scored(coarsening, counts, run.trace)
    return Maximum(p, loglik, run.iterations, run.converged, flat, on_boundary, trace)


def _maximise(coarsening: Coarsening, counts: Floats, possible: Bools, solver: Solver) -> Maximum:
    step = InteriorPoint(coarsening, normalised(counts), possible, solver.distance)
    run = iterate(step, step.start, solver.limit, solver.trace)
    p = np.asfortranarray(
        np.where(run.converged[:, None], step.reached, normalised(run.parameters))
    )
    flat = flat_directions(coarsening, counts, p * run.converged[:, None], possible)
    return conclude(coarsening, counts, run, p, flat, ((p == 0) & possible).any(1))
