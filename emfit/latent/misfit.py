"""Two tests of the model: each pair of reports, and the whole table.

A pair's statistic is the covariance of its two reports given the truth, summed over the records.
That is the score for their errors going together. Less what the fitted parameters take up, it
has the variance of any other total, under linkages and designs too. That test is cheap, but too
eager in a sparse table. So a pair that it suspects must also fail the likelihood-ratio test.
"""

from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np
from scipy.special import chdtrc, ndtr

from ..arrays import Floats, Ints, only_where
from ..counts import maximise
from ..counts.linear import chunks
from ..counts.quantity import positive
from ..crosstab.coarsenings import choose_coarsening
from ..errors import InputError
from .climbing import em, newton
from .fitted import LatentRun
from .identity import full_cells
from .likelihood import FLOOR
from .model import Model
from .solution import seen

MISFIT_LEVEL = 0.001
SUSPECT_LEVEL = 0.01
# So many of a group's suspect pairs are each put to the likelihood-ratio test.
_REFITS = 3
# The data do not choose between pairs whose likelihood-ratio statistics are this close.
_AS_GOOD = 6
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
    rival: Ints  # (groups, 2), another pair that would explain as much; −1 if there is none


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


def _worst_pair(run: LatentRun) -> tuple[Ints, Floats, Ints]:
    model, groups = run.model, np.arange(run.counts.groups)
    block = {report: at for at, each in enumerate(model.blocks) for report in each}
    pairs = [(a, b) for a, b in combinations(range(len(model.reports)), 2) if block[a] != block[b]]
    if not pairs:
        none = np.full((len(groups), 2), -1)
        return none, np.full(len(groups), np.nan), none
    deviates, effects = only_where(~np.isnan(run.table[:, :1]), _deviates(run, pairs, block))
    tested, p_values = np.isfinite(deviates).sum(1), np.nan_to_num(ndtr(-deviates), nan=1)
    rank = np.argsort(np.argsort(np.nan_to_num(-deviates, nan=np.inf), kind="stable"))
    doubtful = tested[:, None] * p_values < SUSPECT_LEVEL
    p_values[doubtful & (rank >= _REFITS)] = np.inf
    # Suspects are ranked by their gain, since p-values run out of digits.
    gains = np.full((len(groups), len(pairs) + 1), -np.inf)
    for at in np.flatnonzero((doubtful & (rank < _REFITS)).any(0)).tolist():
        rows = np.flatnonzero(doubtful[:, at] & (rank[:, at] < _REFITS))
        statistic, df = _likelihood_ratio(run, rows, pairs[at])
        gains[rows, at] = statistic / effects[rows, at] - df
        p_values[rows, at] = np.fmax(p_values[rows, at], chdtrc(df, statistic / effects[rows, at]))
    worst, second = np.argsort(-np.nan_to_num(gains, nan=-np.inf), kind="stable")[:, :2].T
    top = gains[groups, worst]
    worst = np.where(top > -np.inf, worst, p_values.argmin(1))
    p_value = only_where(tested > 0, np.minimum(tested * p_values[groups, worst], 1))
    named, is_close = np.array([*pairs, (-1, -1)]), gains[groups, second] > top - _AS_GOOD
    return named[np.where(tested > 0, worst, -1)], p_value, named[np.where(is_close, second, -1)]


def _likelihood_ratio(run: LatentRun, rows: Ints, pair: tuple[int, int]) -> tuple[Floats, int]:
    """Twice what some groups gain if the `pair` is `dependent`, and the parameters that it adds."""
    model, maximum = run.model, run.solution.maximum
    options = replace(model.options, dependent=[*model.options.dependent, pair])
    try:
        wider = Model(model.reports, model.variables, model.patterns, options)
    except InputError:  # past the limit of size
        return np.full(len(rows), np.nan), 1
    theta = run.solution.nearby.theta[rows]
    start = np.exp(np.log(model.accuracies(theta) + FLOOR) @ wider.margins.T)
    start[:, :, : model.cells] = model.rows(theta)[:, :, : model.cells] + FLOOR
    likelihood, n = seen(wider, run.solution.n[rows])
    found = newton(likelihood, n, em(likelihood, n, start.reshape(len(n), -1)).parameters)
    return np.maximum(2 * (found.loglik - maximum.loglik[rows]), 0), wider.free - model.free


def _deviates(run: LatentRun, pairs: list[tuple[int, int]], block: dict[int, int]) -> Floats:
    """(2, groups, pairs): normal deviates, high where a pair agrees too much; and design effects."""
    model, solution, found = run.model, run.solution, []
    likelihood, n, theta = solution.likelihood, solution.seen, solution.maximum.theta
    point = solution.best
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
        z = scores.swapaxes(0, 1) - likelihood.scores(point.at, taken.mT @ point.root)
        total, variance = np.vecdot(scores, n).T, np.vecdot(z**2, n[:, None])
        # A model that is free to fit the pair's table leaves nothing but rounding error.
        is_left = total**2 > 1e-9 * variance + 1e-12
        actual = variance
        if not run.counts.is_simple:
            actual = run.sampling.variance(run.sampling.centred(likelihood.in_full(z)), variance)[0]
        deviate = only_where(is_left, total / np.sqrt(positive(actual)))
        found.append([deviate, positive(actual) / positive(variance)])
    return np.concatenate(found, axis=2)


def _alike(model: Model, a: int, b: int) -> Floats:
    """How far each level of one report agrees with each of another: by name, or else by order."""
    first, second = (np.array([*model.reports[each].levels]) for each in (a, b))
    if (same := np.equal.outer(first, second)).sum() > 1:
        return same.astype(float)
    return np.outer(np.arange(len(first)), np.arange(len(second))).astype(float)
