"""Standard errors from the observed information, and profile-likelihood intervals."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri, stdtrit

from ..arrays import Bools, Floats
from ..counts import Matrix, covariance_root, influence, profile_intervals
from ..counts.coarsening import ratio
from ..counts.linear import chunks
from ..counts.sampling import (
    corrected_covariance,
    corrected_variance,
    needs_correction,
)
from ..counts.sums import Counts
from .model import Diary
from .results import DiaryOptions

# With this many respondents behind an estimate, its own design effect starts to be trusted.
_FEW = 20


@dataclass(frozen=True)
class Uncertainty:
    """Of Q linear functions of the shares: (groups, Q), and the covariance (groups, Q, Q)."""

    std_error: Floats
    lower: Floats
    upper: Floats
    covariance: Floats | None


def uncertainty(
    diary: Diary, tally: Counts, counts: Floats, p: Floats, functions: Floats, options: DiaryOptions
) -> Uncertainty:
    """For `functions` (Q, cells) of the maxima `p`, which are NaN for groups to be skipped."""
    kernel, size = Matrix(diary.kernel()), len(functions)
    variance, critical = np.empty((2, len(p), size))
    covariance = np.empty((len(p), size, size)) if options.covariance else None
    for run, part in tally.split(chunks(len(p), size * (diary.patterns + size))):
        root = _root_with_never_free(kernel, counts[run], p[run])
        slopes = root @ functions.T
        model_variance = (slopes**2).sum(axis=1)
        variance[run], df, effect = model_variance, np.array(np.inf), np.array(1.0)
        spread = None if covariance is None else slopes.mT @ slopes
        if needs_correction(tally):
            moved = influence(kernel, p[run], root, slopes)
            variance[run], df = corrected_variance(part, moved, model_variance)
            effect = _design_effect(diary, part, functions, variance[run], model_variance)
            spread = None if spread is None else corrected_covariance(part, moved, spread)
        critical[run] = effect * _critical(df, model_variance == 0, options.confidence)
        if covariance is not None and spread is not None:
            covariance[run] = spread + 0 * (variance[run, None] + variance[run, :, None])
    lower, upper = profile_intervals(kernel, counts, p, functions, critical)
    return Uncertainty(np.sqrt(variance), lower, upper, covariance)


def _critical(df: Floats, unseen: Bools, confidence: float) -> Floats:
    """Twice the fall in log-likelihood at which an interval ends.

    For a class that nobody was seen in, chi-square's limit is 1.92 expected respondents, and a
    truth just past it is missed 15% of the time. The exact limit is `−log α`: the rule of three.
    """
    level = (1 + confidence) / 2
    exact = -2 * np.log1p(-confidence) / ndtri(level) ** 2
    return stdtrit(df, level) ** 2 * np.where(unseen, exact, 1)


def _root_with_never_free(kernel: Matrix, counts: Floats, p: Floats) -> Floats:
    """`covariance_root`, but with `never` free to move even where it is estimated at zero.

    It often lands there by chance. Holding it would give reach no standard error at all, and the
    other classes too small a one.
    """
    lifted = (p[:, -1] == 0) & (counts @ kernel.matrix[:, -1] > 0)
    p = p.copy()
    p[lifted, -1] = 1e-12
    root = covariance_root(kernel, counts, p)
    # The kernel imposes Σ p = 1 through a score that vanishes. Here one score `s` does not, and
    # the information lacks `s sᵀ / N`: add it by a rank-one update of the root.
    counts, rows = counts[lifted], root[lifted]
    n = counts.sum(axis=1)
    score = kernel.apply_transpose(ratio(counts, kernel.apply(p[lifted])))[:, -1] - n
    along = rows[:, :, -1:] * (score / np.sqrt(n))[:, None, None]
    length = np.sqrt(1 + along.mT @ along)
    root[lifted] = rows - along @ (along.mT @ rows) / (length * (1 + length))
    return root


def _design_effect(
    diary: Diary, tally: Counts, functions: Floats, variance: Floats, model_variance: Floats
) -> Floats:
    """The factor by which each profile is scaled, (groups, Q).

    A class at zero shows no effect of its own, and one with few respondents shows too small a one
    when they happen to be light. There it is drawn up to the effect of the weights alone (Kish's).
    """
    design, weights_alone = tally.design, np.ones(tally.groups)
    if design is not None and design.weight_squares is not None:
        records, weight, squares = (
            np.bincount(tally.group, values, tally.groups).astype(float)
            for values in (tally.counted, design.weight, design.weight_squares)
        )
        weights_alone = ratio(records * squares, weight**2)
    called = diary.by_window(tally.table(tally.counted, diary.patterns)).sum(axis=1)[:, :-1]
    bears_on = diary.notes @ (functions[:, :-1] != functions[:, -1:]).T
    behind = (called @ bears_on) * (model_variance > 0)
    own = ratio(variance * (model_variance > 0), model_variance)
    return own + np.maximum(weights_alone[:, None] - own, 0) * _FEW / np.maximum(behind, _FEW)
