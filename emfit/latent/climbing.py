"""The highest maximum of each group: EM from many starts, finished by Newton's method."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from ..arrays import Bools, Floats, Ints, chunks
from ..loop import Run, Step, iterate
from ..results import stacked
from . import tuning
from .likelihood import FLOOR, Curvature, Likelihood, em_step
from .model import Model

# Starts whose log-likelihoods are this close have reached the same maximum.
SAME = 0.001
# A start that EM has left this far below the best is given up, if EM had ended or is far cheaper.
_HOPELESS, _COSTLY_SIZE = 20, 100
_LEAST_DAMPING = 1e-10


@dataclass(frozen=True)
class HighestClimb:
    theta: Floats  # (groups, size)
    loglik: Floats  # (groups,)
    iterations: Ints  # (groups,), from the start that won
    converged: Bools
    starts: Ints  # (groups,), how many were tried
    reached: Ints  # (groups,), how many of them ended here


def highest(likelihood: Likelihood, n: Floats) -> HighestClimb:
    """For `n` (groups, patterns). Every group has the same starts, so none depends on another."""
    model = likelihood.model
    first = model.options.starts or min(4 * (model.classes - 1) ** 2, 24) or 1
    starts = _starts(model, model.options.starts or tuning.MORE_STARTS * first)
    best, enough = _best_of(likelihood, n, starts[:first]), max(first // 2, min(first, 4))
    if len(starts) > first and (unsure := np.flatnonzero(best.reached < enough)).size:
        more = _best_of(likelihood, n[unsure], starts[first:], best.loglik[unsure])
        gain = more.loglik - best.loglik[unsure]
        best.starts[unsure] = len(starts)
        best.reached[unsure] = best.reached[unsure] * (gain < SAME) + more.reached * (gain > -SAME)
        for name in ("theta", "loglik", "iterations", "converged"):
            getattr(best, name)[unsure[gain >= SAME]] = getattr(more, name)[gain >= SAME]
    return best


def newton(
    likelihood: Likelihood,
    n: Floats,
    start: Floats,
    pseudo: Floats | None = None,
    known: Floats | None = None,
) -> Run:
    """Climb each row. One that arrives at the log-likelihood of a `known` maximum stops there."""
    model, solver = likelihood.model, likelihood.model.options.solver
    damping, records = np.full(len(n), 0.01), n.sum(1)

    def step(theta: Floats, rows: Ints) -> Step:
        own = n[rows]
        at = likelihood.expect(theta, own, pseudo)
        matrix, slope, scale = Curvature.of(likelihood, theta, at, own, pseudo)
        np.einsum("rii->ri", matrix)[...] += damping[rows, None]
        move = scale * np.linalg.solve(matrix, slope[:, :, None])[:, :, 0]
        # A parameter may fall far only once it is small, so that a poor step strands none.
        trial = np.maximum(theta + move, theta * np.minimum(0.1, 10 * theta))
        trial = np.maximum(model.normalised(trial), FLOOR)
        loglik = likelihood.expect(trial, own, pseudo).loglik
        gained = loglik >= at.loglik - 1e-13 * (records[rows] - at.loglik)
        # The slope's size is the distance left where data are complete, and the move's elsewhere.
        left = np.abs((trial - theta) * slope / scale * (trial > 2 * FLOOR)).sum(1)
        done = (left < solver.distance**2 * records[rows]) & (damping[rows] < 0.01)
        done &= np.abs(trial - theta).max(1) < 1e3 * solver.distance
        if known is not None:
            done |= np.abs(np.fmax(loglik, at.loglik) - known[rows]) < SAME / 2
        damping[rows] = np.clip(damping[rows] * np.where(gained, 0.1, 8), _LEAST_DAMPING, 100)
        by_em = np.maximum(model.normalised(np.abs(theta + slope * scale)), FLOOR)
        reached = np.where(done, np.fmax(loglik, at.loglik), at.loglik)
        return Step(reached, done, np.where(gained[:, None], trial, by_em))

    return iterate(step, start, solver.limit)


def em(likelihood: Likelihood, n: Floats, start: Floats) -> Run:
    """Until Newton's method would be the quicker, which is later the more parameters there are."""
    model, last = likelihood.model, np.full(len(n), -np.inf)

    def step(theta: Floats, rows: Ints) -> Step:
        own = n[rows]
        at = likelihood.expect(theta, own)
        slow, last[rows] = at.loglik - last[rows] < 3 / model.size**2, at.loglik
        return Step(at.loglik, slow, em_step(model, theta, likelihood.gradient(at, own)))

    return iterate(step, start, 10 + model.size)


def _best_of(
    likelihood: Likelihood, n: Floats, starts: Floats, known: Floats | None = None
) -> HighestClimb:
    """Each group's leader after EM is finished first, and the other starts then run up to it."""
    model, groups = likelihood.model, np.arange(len(n))
    group, theta = groups.repeat(len(starts)), np.tile(starts, (len(n), 1))
    width = model.states * n.shape[1]
    batches = chunks(len(group), width, 100_000)
    run: Run = stacked([em(likelihood, n[group[at]], theta[at]) for at in batches])
    settled = run.converged | (model.size > _COSTLY_SIZE)
    run.converged[:] = False

    def finish(rows: Ints, known: Floats | None) -> None:
        for batch in chunks(len(rows), width * model.states + model.size**2):
            at = rows[batch]
            climb = partial(newton, likelihood, n[group[at]], run.parameters[at])
            found = climb(known=None if known is None else known[group[at]])
            run.parameters[at], run.loglik[at] = found.parameters, found.loglik
            run.iterations[at] += found.iterations
            run.converged[at] = found.converged

    loglik = run.loglik.reshape(len(n), -1)
    leader = groups * len(starts) + loglik.argmax(1)
    finish(leader, known)
    top = run.loglik[leader] if known is None else np.maximum(run.loglik[leader], known)
    behind = top[group] - run.loglik
    behind[leader] = 0
    finish(np.flatnonzero((behind > SAME) & ~(settled & (behind > _HOPELESS))), top)
    # A start that was stopped on arrival is no better than the leader, which went all the way.
    rival = groups * len(starts) + loglik.argmax(1)
    best = np.where(run.loglik[rival] >= run.loglik[leader] + SAME, rival, leader)
    reached = (loglik > run.loglik[best, None] - SAME).sum(1)
    theta, tried = run.parameters[best], np.full(len(n), len(starts))
    return HighestClimb(
        theta, run.loglik[best], run.iterations[best], run.converged[best], tried, reached
    )


def _starts(model: Model, count: int) -> Floats:
    """(count, size). The first trusts the reports, if their levels name the classes."""
    shape = count, model.classes, len(model.block)
    theta = np.random.default_rng(model.options.seed).exponential(size=shape) + 0.05
    theta[:, :, : model.first] = theta[:, :, :1] + 0.5
    if model.named:
        theta[0] = (4.0 * (model.classes - 1)) ** (model.correct @ model.margins.T)
    return model.normalised(theta.repeat(model.circumstances, axis=1).reshape(count, -1))
