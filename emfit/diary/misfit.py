"""The test of the model: a likelihood ratio against a free multinomial for each window.

The free model gives each window its own chances of "called in class i" and "no call", and is
fitted through the same blank and conflict rows.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import chdtrc, fdtrc

from ..arrays import Floats, Ints, chunks, ratio
from ..counts import Coarsening, Matrix, covariance_root, maximise
from ..counts.coarsening import log_likelihood
from ..counts.sums import Counts
from .model import Diary
from .run import DiaryRun, Reach

MISFIT_LEVEL = 0.001


@dataclass(frozen=True)
class MisfitTest:
    """The fit against a free multinomial for each window. Every array has shape (groups,)."""

    deviance: Floats  # the likelihood-ratio statistic, before any correction
    df: Floats
    p_value: Floats  # NaN where the model is saturated, which leaves nothing to test


def misfit_test(
    diary: Diary,
    counts: Counts,
    coarsening: Coarsening,
    n: Floats,
    p: Floats,
    run_of: Callable[[Ints, Counts], DiaryRun],
) -> MisfitTest:
    """Test the groups whose fit `p` to `n` converged. `run_of` gives the fit to some of them."""
    sizes = diary.by_window(n).sum(axis=2)
    windows, converged = (sizes > 0).sum(axis=1), ~np.isnan(p[:, 0])
    df = np.where(converged, (windows - 1) * diary.classes + (p[:, -1] == 0), np.nan)
    deviance, p_value = np.where(converged, 0.0, np.nan), np.full(len(p), np.nan)
    if not (tested := np.flatnonzero(df > 0)).size:
        return MisfitTest(deviance, df, p_value)

    outcomes = Matrix(diary.outcome_kernel())
    rows = n[tested].reshape(-1, outcomes.patterns)
    free = np.zeros((*sizes.shape, outcomes.cells))
    free[tested] = np.nan_to_num(maximise(outcomes, rows).p).reshape(-1, *free.shape[1:])
    free_chances = (free[tested] @ outcomes.matrix.T).reshape(-1, diary.patterns)
    chances = coarsening.take(tested).apply(p[tested])
    deviance[tested] = np.maximum(2 * log_likelihood(n[tested], ratio(free_chances, chances)), 0)

    statistic = deviance[tested]
    if diary.windows > 1:
        statistic /= _sparse_excess(diary, sizes[tested], p[tested])
    effect, evenness, design_df = np.ones((3, len(tested)))
    if diary.detection is None or counts.design is not None:
        width = len(diary.logs.pattern) * free[0].size
        width += 4 * counts.detail.width if counts.detail else 0
        for run in chunks(len(tested), width):
            part = run_of(tested[run], counts.of_groups(tested[run]))
            effect[run], evenness[run] = _design_effects(part, free[tested[run]])
            design_df[run] = np.maximum(part.sampling.df, 1)
    # A few light records can suggest an effect far below 1, and a false misfit costs the estimates.
    statistic /= np.fmax(effect, 1)
    if counts.design is None:
        p_value[tested] = chdtrc(df[tested], statistic)
    else:
        shrunk_df = df[tested] * evenness
        p_value[tested] = fdtrc(shrunk_df, shrunk_df * design_df, statistic / df[tested])
    return MisfitTest(deviance, df, p_value)


def _sparse_excess(diary: Diary, sizes: Floats, p: Floats) -> Floats:
    """By what factor thinly filled windows inflate the deviance's mean, (groups,).

    A cell that expects `μ` people adds about `1 + 1/(6μ)` to it, and at most 1.16 (Williams's
    correction). Over hundreds of windows that alone would reject a true model.
    """
    expected = sizes[:, :, None] * np.einsum("woi,gi->gwo", diary.outcomes(), p)
    thin = (expected > 0.5) & (expected < 20)
    excess = thin * np.minimum(0.16, 1 / (5 * np.maximum(expected, 0.5)))
    windows = (sizes > 0).sum(axis=1)
    return 1 + (windows > 1) * excess.sum(axis=(1, 2)) / (windows * diary.classes)


def _design_effects(part: DiaryRun, free: Floats) -> tuple[Floats, Floats]:
    """Rao and Scott's second-order correction, from the design effects `δ` of the tested contrasts.

    Returns their mean, and `mean(δ)² / mean(δ²)`, by which the degrees of freedom shrink.
    """
    diary, sampling = part.diary, part.sampling
    effect, evenness = np.ones((2, len(free)))
    if diary.detection is None:
        # With one window the only contrast is `never` against zero. Its error includes that of γ.
        return part.inflation(Reach(), part.variance(Reach()))[0][:, 0], evenness
    scores = _contrasts(diary, part.n, np.nan_to_num(part.table), free)
    contrasts = np.einsum("gj,gjq,gjq->g", part.n, scores, scores)
    centred = sampling.centred(scores[:, diary.logs.pattern])
    covariance = np.nan_to_num(sampling.covariance(centred, np.empty(0)))
    total = np.einsum("gii->g", covariance)
    known = (contrasts > 0.5) & (total > 1e-9)
    np.divide(total, contrasts, out=effect, where=known)
    np.divide(total**2, contrasts * (covariance**2).sum((1, 2)), out=evenness, where=known)
    return effect, evenness


def _contrasts(diary: Diary, n: Floats, p: Floats, free: Floats) -> Floats:
    """The free model's scores, whitened, less the directions in which the diary model can move.

    They have shape (groups, patterns, Q), and their squared total approximates the deviance. In a
    simple random sample their covariance is a projector onto the tested contrasts.
    """
    groups, outcomes = len(n), Matrix(diary.outcome_kernel())
    rows, chances = n.reshape(-1, outcomes.patterns), free.reshape(-1, outcomes.cells)
    rows = rows * chances.any(axis=1, keepdims=True)
    inverse = np.divide(1, outcomes.apply(chances), out=np.zeros_like(rows), where=rows > 0)
    blocks = inverse[:, :, None] * (outcomes.matrix @ covariance_root(outcomes, rows, chances).mT)
    blocks = np.nan_to_num(blocks).reshape(groups, diary.windows, outcomes.patterns, -1)
    scores = np.einsum("gwjr,wv->gwjvr", blocks, np.eye(diary.windows))
    scores = scores.reshape(groups, diary.patterns, -1)

    present = (p > 0)[:, None, :]
    moves = present * (np.eye(p.shape[1]) - ratio(present.mT, present.sum(2, keepdims=True)))
    model = scores.mT @ ((rows * inverse).reshape(groups, -1, 1) * (diary.kernel() @ moves))
    return scores - (scores @ model) @ np.linalg.pinv(model, rtol=1e-8)
