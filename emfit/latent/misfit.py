"""Two tests of the model: each pair of reports, and the whole table.

A pair's statistic is the covariance of its two reports given the truth, summed over the records.
That is the score for their errors going together. Less what the fitted parameters take up, it
has the variance of any other total, under linkages and designs too. That test is cheap, but too
eager in a sparse table. So a pair that it suspects must also fail the likelihood-ratio test.
"""

from dataclasses import dataclass, replace
from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc, ndtr

from ..arrays import Floats, Ints, chunks, only_where, positive
from ..counts import maximise
from ..crosstab.coarsenings import choose_coarsening
from ..errors import InputError
from . import tuning
from .climbing import em, newton
from .fitted import LatentRun
from .identity import full_cells
from .model import Model
from .solution import seen

MISFIT_LEVEL = 0.001
SUSPECT_LEVEL = 0.01
_MAX_SATURATED = 1_024


@dataclass(frozen=True)
class LatentTests:
    """Arrays have a first axis of groups. NaN is a test that could not be made."""

    deviance: Floats  # against a free table of all reports and variables
    df: Floats
    p_value: Floats
    aic: Floats
    bic: Floats
    pair: Ints  # (groups, 2), the reports that agree most beyond the model; −1 if none was tested
    pair_p_value: Floats  # allowing for the number of pairs
    rival: Ints  # (groups, 2), another pair that would explain as much; −1 if there is none
    rest_p_value: Floats  # of the deviance that would be left if the pair were `dependent`


def model_test(run: LatentRun) -> LatentTests:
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
        filled = solution.n @ model.known.all(1) >= tuning.WELL_FILLED * cells
        p_value = only_where(filled & (df > 0), chdtrc(df, deviance))
    aic, bic = (each * model.free - 2 * loglik for each in (2, np.log(records + 1e-300)))
    pair = _worst_pair(run)
    rest = chdtrc(positive(df - pair.df), deviance - pair.statistic)
    return LatentTests(
        deviance, df, p_value, aic, bic, *pair[:3], only_where(~np.isnan(p_value), rest)
    )


class _Pair(NamedTuple):
    """Each group's worst."""

    reports: Ints
    p_value: Floats
    rival: Ints
    statistic: Floats  # of the likelihood-ratio test, where it was made; else zero
    df: Floats


def _worst_pair(run: LatentRun) -> _Pair:
    model, groups = run.model, np.arange(run.counts.groups)
    block = {report: at for at, each in enumerate(model.blocks) for report in each}
    pairs = [(a, b) for a, b in combinations(range(len(model.reports)), 2) if block[a] != block[b]]
    # The first column stands for no pair.
    deviates, effects = np.full((2, len(groups), 1 + len(pairs)), np.nan)
    if pairs:
        deviates[:, 1:], effects[:, 1:] = _deviates(run, pairs, block)
    deviates = np.nan_to_num(only_where(~np.isnan(run.table[:, :1]), deviates), nan=-np.inf)
    tested, p_value = np.isfinite(deviates).sum(1), ndtr(-deviates.max(1))
    named, suspect = np.array([(-1, -1), *pairs]), (tested > 0) & (tested * p_value < SUSPECT_LEVEL)

    rank = np.argsort(np.argsort(-deviates, kind="stable"))
    likely = rank < tuning.REFITS
    # Two reports can agree so well that they pass for the truth, and others are blamed. So the
    # pair that looks surest is tried too.
    accuracies = model.accuracies(run.solution.best.theta)
    of_report = np.eye(len(model.reports))[model.report]
    sureness = ((accuracies**2).mean(1) @ of_report)[:, named].sum(2) * (named[:, 0] >= 0)
    likely[groups, sureness.argmax(1)] = True
    refit = suspect[:, None] & likely & (named[:, 0] >= 0)
    effect = effects[groups, deviates.argmax(1)]
    statistic, df = np.zeros((2, *deviates.shape))
    for at in np.flatnonzero(refit.any(0)):
        rows = np.flatnonzero(refit[:, at])
        statistic[rows, at], df[rows, at] = _likelihood_ratio(run, rows, pairs[at - 1])
        statistic[rows, at] /= effect[rows]
    # A tie goes to a pair that never disagrees, as a column and its copy, and else to the score.
    sure = np.isin(accuracies.round(9), (0, 1)).all(1)
    perfect = (~sure @ of_report == 0)[:, named].all(2)
    gains = np.where(df > 0, statistic - df + 0.1 * perfect - 0.005 * rank, -np.inf)
    worst, top = np.where(df.any(1), gains.argmax(1), deviates.argmax(1)), gains.max(1)
    gains[groups, worst] = -np.inf
    rival = named[np.where(gains.max(1) > top - tuning.AS_GOOD, gains.argmax(1), 0)]
    statistic, df = statistic[groups, worst], df[groups, worst]
    p_value = np.minimum(tested * np.fmax(p_value, chdtrc(positive(df), statistic)), 1)
    return _Pair(named[worst], only_where(tested > 0, p_value), rival, statistic, df)


def _likelihood_ratio(run: LatentRun, rows: Ints, pair: tuple[int, int]) -> tuple[Floats, int]:
    """Twice what some groups gain if the `pair` is `dependent`, and the parameters that it adds."""
    model, maximum = run.model, run.solution.maximum
    options = replace(model.options, dependent=[*model.options.dependent, pair])
    try:
        wider = Model(model.reports, model.variables, model.patterns, options)
    except InputError:  # past the limit of size
        return np.zeros(len(rows)), 0
    # Some way in from the maximum, which may be a local one of the wider model too.
    theta = 0.7 * maximum.theta[rows] + 0.3 * model.normalised(np.ones(model.size))
    start = np.exp(np.log(model.accuracies(theta)) @ wider.margins.T)
    start[:, :, : model.first] = model.rows(theta)[:, :, : model.first]
    likelihood, n = seen(wider, run.solution.n[rows])
    found = newton(likelihood, n, em(likelihood, n, start.reshape(len(n), -1)).parameters)
    return np.maximum(2 * (found.loglik - maximum.loglik[rows]), 0), wider.free - model.free


def _deviates(run: LatentRun, pairs: list[tuple[int, int]], block: dict[int, int]) -> Floats:
    """(2, groups, pairs): deviates, high where a pair agrees too much; and design effects."""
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
