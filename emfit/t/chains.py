"""Stochastic and Monte Carlo EM: the average of a chain's parameters after its burn-in."""

from collections.abc import Callable

import numpy as np

from ..arrays import Floats
from ..loop import Run
from ..results import Trace
from .blocks import Sample
from .em import update
from .options import Options
from .parameters import Distribution
from .simulation import Simulation, Streams


def run_chain(
    sample: Sample,
    start: Floats,
    options: Options,
    streams: Streams,
    advance: Callable[[float], None],
) -> Run:
    """`advance` hears the share of the work that is done. Convergence is the caller's to judge."""
    burn_in, kept = int(options.setting("burn_in")), int(options.setting("iterations"))
    samples = int(options.setting("samples")) if options.method == "mcem" else 1
    last, groups = burn_in + kept, len(start)
    parameters, total, visited = start, np.zeros_like(start), []
    for iteration in range(last + 1):
        at = Distribution.at(parameters)
        simulation = Simulation.start(sample, at, streams, samples)
        if options.trace:
            visited.append((simulation.loglik, parameters))
        if iteration > burn_in:
            total += with_inverse_df(parameters)
        df = simulation.tails.best_df() if options.estimates_df else at.df
        weight, shift, squares = simulation.complete(simulation.weights(df, streams))
        parameters = sample.pack(at.location + shift, squares / weight[:, None, None], df)
        advance(iteration / last)

    average = with_inverse_df(total / kept)
    if not options.estimates_df:
        average[:, -1] = start[:, -1]
    loglik, _ = update(sample, Distribution.at(average), None)
    trace = None
    if visited:
        logliks, path = (np.stack(part, axis=1) for part in zip(*visited, strict=True))
        group, step = np.divmod(np.arange(logliks.size), last + 1)
        trace = Trace(group, step, logliks.ravel(), path.reshape(logliks.size, -1))
    return Run(average, loglik, np.full(groups, last), np.isfinite(loglik), trace)


def with_inverse_df(parameters: Floats) -> Floats:
    """ν is averaged and compared as 1/ν, where one visit to the upper limit weighs little."""
    return np.column_stack([parameters[:, :-1], 1 / parameters[:, -1]])
