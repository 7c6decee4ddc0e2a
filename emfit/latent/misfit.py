"""Two tests of the model: each pair of reports, and the whole table.

A pair's statistic is the covariance of its two reports given the truth, summed over the records.
That is the score for their errors going together. What the fitted parameters take up is regressed
out, and the rest has the variance of any other total, under linkages and designs too.
"""

from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy.special import chdtrc, ndtr

from ..arrays import Floats, Ints, only_where
from ..counts import maximise
from ..counts.linear import chunks
from ..crosstab.coarsenings import choose_coarsening
from .fitted import LatentRun
from .identity import full_cells
from .model import Model
from .solution import Point

MISFIT_LEVEL = 0.001
_MAX_SATURATED = 1_024
# The deviance is close to chi-square with this many complete records for each cell.
_WELL_FILLED = 10


@dataclass(frozen=True)
class ModelTest:
    """Arrays have a first axis of groups. NaN is a test that could not be made."""

    deviance: Floats  # against a free table of all reports and variables
    df: Floats
    p_value: Floats
    aic: Floats
    bic: Floats
    pair: Ints  # (groups, 2), the reports that agree most beyond the model; −1 if none was tested
    pair_p_value: Floats  # allowing for the number of pairs


def model_test(run: LatentRun) -> ModelTest:
    model, solution, counts = run.model, run.solution, run.counts
    maximum, records = solution.maximum, solution.n.sum(1)
    loglik = only_where(maximum.converged & ~solution.empty & counts.is_simple, maximum.loglik)
    deviance, df, p_value = np.full((3, len(loglik)), np.nan)
    if counts.is_simple and (cells := full_cells(model)) <= _MAX_SATURATED:
        full = maximise(choose_coarsening(model.codes, model.patterns), solution.n)
        deviance = only_where(full.converged, np.maximum(2 * (full.loglik - loglik), 0))
        df = only_where(
            ~np.isnan(deviance + run.table[:, 0]), 0 * deviance + cells - 1 - model.free
        )
        filled = solution.n @ model.known.all(1) >= _WELL_FILLED * cells
        p_value = only_where(filled & (df > 0), chdtrc(df, deviance))
    aic, bic = (each * model.free - 2 * loglik for each in (2, np.log(records + 1e-300)))
    return ModelTest(deviance, df, p_value, aic, bic, *_worst_pair(run))


def _worst_pair(run: LatentRun) -> tuple[Ints, Floats]:
    model = run.model
    block = {report: at for at, each in enumerate(model.blocks) for report in each}
    pairs = [(a, b) for a, b in combinations(range(len(model.reports)), 2) if block[a] != block[b]]
    deviates = np.full((run.counts.groups, len(pairs) + 1), -np.inf)
    if pairs:
        deviates[:, 1:] = np.nan_to_num(_deviates(run, pairs, block), nan=-np.inf)
    deviates[np.isnan(run.table[:, 0])] = -np.inf
    tested = np.isfinite(deviates).sum(1)
    p_value = only_where(tested > 0, np.minimum(tested * ndtr(-deviates.max(1)), 1))
    return np.array([(-1, -1), *pairs])[deviates.argmax(1)], p_value


def _deviates(run: LatentRun, pairs: list[tuple[int, int]], block: dict[int, int]) -> Floats:
    """(groups, pairs), standard normal under the model, and high where a pair agrees too much."""
    model, solution, found = run.model, run.solution, []
    likelihood, n, theta = solution.likelihood, solution.seen, solution.nearby.theta
    point = Point(likelihood, theta, n, empirical=True)
    # What each code says of each report's levels, less what its class does. Code −1 says nothing.
    given = (model.rows(theta)[:, :, None] * model.cover) @ model.margins / point.at.m[..., None]
    surprise = np.pad(given - model.accuracies(theta)[:, :, None], [(0, 0), (0, 0), (0, 1), (0, 0)])

    def covariance(a: int, b: int) -> Floats:
        first, second = (surprise[..., model.report == each] for each in (a, b))
        table = first @ _alike(model, a, b) @ second.mT
        by_class = table[:, :, likelihood.code[:, block[a]], likelihood.code[:, block[b]]]
        return np.einsum("gtj,gtj->gj", by_class, point.at.posterior)

    for batch in chunks(len(pairs), point.at.posterior.size, 4_000_000):
        scores = np.array([covariance(*pair) for pair in pairs[batch]])
        taken = point.root @ likelihood.gradient(point.at, scores * n).transpose(1, 2, 0)
        z = -point.influence(taken)
        z[:, likelihood.used] += scores.transpose(1, 2, 0)
        total, squares = ((solution.n[:, None] @ each)[:, 0] for each in (z, z * z))
        # A model that already fits the pair's table exactly leaves nothing but rounding error.
        variance = only_where(squares > 1e-6 * np.vecdot(scores**2, n).T + 1e-9, squares)
        if not run.counts.is_simple:
            variance = run.sampling.variance(run.sampling.centred(z), squares)[0] + 0 * variance
        found.append(total / np.sqrt(np.where(variance > 0, variance, np.nan)))
    return np.hstack(found)


def _alike(model: Model, a: int, b: int) -> Floats:
    """How far each level of one report agrees with each of another: by name, or else by order."""
    first, second = (np.array(model.reports[each].levels) for each in (a, b))
    if (same := np.equal.outer(first, second)).sum() > 1:
        return same.astype(float)
    return np.outer(np.arange(len(first)), np.arange(len(second))).astype(float)
