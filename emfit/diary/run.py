"""The fit to a run of groups, and what is asked of it. Its table is each class, then `never`."""

from functools import cached_property

import numpy as np
from scipy.special import ndtri

from ..arrays import Bools, Floats, only_where, positive, ratio
from ..counts import Coarsening, covariance_root, influence, profile_intervals, tuning
from ..counts.information import is_level
from ..counts.linearised import AtMaximum
from ..counts.profile import quotient_intervals
from ..counts.quantity import RATIO, Cells, Linear, Quantity, Quotient
from ..counts.sums import Counts
from ..counts.variance import NIL, Variance, reported, sum_of_squares
from ..results import Estimates
from .model import Diary, divided, naive_shares
from .repeats import Repeats


class Reach(Quantity):
    """`1 − p_never`, which may be known where the other shares are not."""

    def value(self, table: Floats) -> Floats:
        return 1 - table[:, -1:]

    def slopes(self, table: Floats, directions: Floats) -> Floats:
        return -directions[:, :, -1:]


def rate_of(diary: Diary, rate_days: float) -> Linear:
    """`Σ p · rate_days / period`: the calls on each respondent in `rate_days`."""
    return Linear(np.append(rate_days / diary.periods, 0)[None], RATIO)


class Frequency(Quotient):
    """The rate over the reach: the calls in `rate_days` on each respondent who is reached."""

    scale = RATIO

    def __init__(self, diary: Diary, rate_days: float) -> None:
        self._calls = rate_days / diary.periods

    def parts(self, x: Floats) -> tuple[Floats, Floats]:
        return x[..., :-1] @ self._calls[:, None], x[..., :-1].sum(-1, keepdims=True)


def reach_by_class(diary: Diary) -> Linear:
    """For each class, the share who are called on at least that often."""
    return Linear(np.pad(1.0 * (diary.periods <= diary.periods[:, None]), ((0, 0), (0, 1))))


class DiaryRun(AtMaximum):
    """The fit to a run of groups, with profile-likelihood intervals.

    Its `directions` are a root of the covariance were `γ` known, and then, where `γ` comes from
    repeat calls, the derivative of the shares by each `log γ`.
    """

    def __init__(
        self,
        diary: Diary,
        counts: Counts,
        coarsening: Coarsening,
        table: Floats,
        flat: Floats,
        confidence: float,
    ) -> None:
        """The likelihood is level along `flat` (groups, directions, cells)."""
        self.diary, self.counts, self.coarsening = diary, counts, coarsening
        self.table, self._flat = table, flat
        self.confidence, self.terms = confidence, len(diary.logs.pattern)
        self.logged = counts.table(counts.fitted, self.terms)  # (groups, logs)
        self.n = diary.by_pattern(self.logged)  # (groups, patterns)
        self._repeats = Repeats(self.diary, self.logged) if self.diary.detection is None else None

    @cached_property
    def directions(self) -> Floats:
        root = _root_with_never_free(self.coarsening, self.n, self.table)
        if self._repeats is None:
            return root
        # The data fix γ p, so a class loses to `never` what its γ gains.
        cells = np.eye(self.coarsening.cells)
        return np.hstack([root, self.table[:, :-1, None] * (cells[-1] - cells[:-1])])

    def influence(self, slopes: Floats) -> Floats:
        through_fit, through_repeats = self._influences(slopes)
        return through_fit + through_repeats

    def model_variance(self, slopes: Floats) -> Floats:
        variance = sum_of_squares(slopes[:, : self.coarsening.cells])
        if self._repeats is None:
            return variance
        z, more = self._influences(np.nan_to_num(slopes))
        added = np.einsum("gj,gjq->gq", self.logged, more * (more + 2 * z))
        return np.maximum(variance + added, 0)

    def model_covariance(self, slopes: Floats) -> Floats:
        root = slopes[:, : self.coarsening.cells]
        if self._repeats is None:
            return root.mT @ root
        z, more = self._influences(np.nan_to_num(slopes))
        half = (more.mT * self.logged[:, None]) @ (more / 2 + z)
        return root.mT @ root + half + half.mT

    def value(self, quantity: Quantity) -> Floats:
        size = np.nanmax(np.abs(self._coefficients(quantity)), axis=1)
        determined = is_level(quantity.slopes(self.table, self._flat), size)
        return only_where(determined, quantity.value(self.table))

    def naive(self, quantity: Quantity) -> Floats:
        return quantity.value(naive_shares(self.diary, self.n))

    def limits(
        self, quantity: Quantity, value: Floats, variance: Variance
    ) -> tuple[Floats, Floats]:
        effect, unseen = self.inflation(quantity, variance)
        critical = effect * _critical(variance, unseen, self.confidence)
        fit = self.coarsening, self.n, self.table
        if isinstance(quantity, Quotient):
            top, bottom = quantity.parts(np.eye(self.coarsening.cells))
            return quotient_intervals(*fit, top.T, bottom.T, critical)
        return profile_intervals(*fit, self._coefficients(quantity), critical)

    def inflation(self, quantity: Quantity, variance: Variance) -> tuple[Floats, Bools]:
        """By what factor the design and repeat calls raise the likelihood's own variance, and
        where that is zero: (groups, Q) each.

        A class at zero shows no factor of its own, and one with few respondents shows too small a
        one when they happen to be light or to lack repeats. There it is drawn up to the group's.
        """
        plain = sum_of_squares(self.slopes(quantity)[:, : self.coarsening.cells])
        unseen = plain < NIL
        if self.counts.is_simple and self._repeats is None:
            return np.ones_like(plain), unseen
        coefficients = self._coefficients(quantity)
        bears_on = (coefficients[:, :-1] != coefficients[:, -1:]).T
        counted = self.diary.by_pattern(self.counts.table(self.counts.counted, self.terms))
        callers = divided(self.diary, self.diary.by_window(counted).sum(axis=1)[:, :-1])
        behind = (callers @ bears_on) * ~unseen
        usual = only_where(~np.isnan(variance.total), self.counts.kish_effect[:, None])
        if self._repeats is not None:
            usual = usual * self._repeats.usual_effect(bears_on)
        doubt = tuning.FEW_RECORDS / np.maximum(behind, tuning.FEW_RECORDS)
        return variance._replace(model=plain).design_effect(usual, doubt), unseen

    def _influences(self, slopes: Floats) -> tuple[Floats, Floats]:
        """(groups, logs, Q) each: a respondent's influence with `γ` held, and through `γ`."""
        cells = self.coarsening.cells
        p, root = np.nan_to_num(self.table), np.nan_to_num(self.directions[:, :cells])
        z = influence(self.coarsening, p, root, slopes[:, :cells])[:, self.diary.logs.pattern]
        return z, self._repeats.influence(slopes[:, cells:]) if self._repeats else np.zeros(())

    def _coefficients(self, quantity: Quantity) -> Floats:
        """(Q, cells): the value where everyone is in one class, or NaN if it has none."""
        return quantity.value(np.eye(self.coarsening.cells)).T


def observed_rate(part: DiaryRun, rate_days: float) -> Estimates:
    """`rate_days · Σ calls / Σ days`, (groups, 1). A failed fit has it only as `naive`."""
    logs = part.diary.logs
    days = np.nan_to_num(logs.days, nan=rate_days)  # of unknown length: the calls in each diary
    per_call = rate_days / positive(part.logged @ days)[:, None]
    rate = per_call * (part.logged @ logs.calls)[:, None]
    z = np.nan_to_num(per_call * (logs.calls - rate * days / rate_days))
    plain = (part.logged * z**2).sum(axis=1, keepdims=True)
    variance = Variance(plain, plain, None)
    if not part.counts.is_simple:
        variance = Variance(plain, *part.sampling.variance(z[:, :, None], plain))
    lower, upper = RATIO.interval(rate, variance.reach(part.confidence))
    # Where everyone logged alike, as with no calls at all, the rule of three gives the width.
    alike = (plain <= 1e-20 * per_call**2) & ~np.isnan(variance.total)
    width = -np.log1p(-part.confidence) * per_call * part.counts.kish_effect[:, None]
    lower = np.where(alike, np.maximum(rate - width, 0), lower)
    upper = np.where(alike, rate + width, upper)
    has_fit = np.isfinite(part.value(Cells())).sum(axis=1, keepdims=True) > 0
    return reported(only_where(has_fit, rate), variance.error, (lower, upper), rate)


def _critical(variance: Variance, unseen: Bools, confidence: float) -> Floats:
    """Twice the fall in log-likelihood at which an interval ends.

    For a class that nobody was seen in, chi-square's limit is 1.92 expected respondents, and a
    truth just past it is missed 15% of the time. The exact limit is `−log α`: the rule of three.
    """
    exact = -2 * np.log1p(-confidence) / ndtri((1 + confidence) / 2) ** 2
    return variance.multiple(confidence) ** 2 * np.where(unseen, exact, 1)


def _root_with_never_free(kernel: Coarsening, n: Floats, p: Floats) -> Floats:
    """`covariance_root`, but with `never` free to move even where it is estimated at zero.

    It often lands there by chance. Holding it would give reach no standard error at all, and the
    other classes too small a one.
    """
    lifted = np.flatnonzero((p[:, -1] == 0) & (kernel.apply_transpose(n)[:, -1] > 0))
    p = p.copy()
    p[lifted, -1] = 1e-12
    root = covariance_root(kernel, n, p)
    # The kernel imposes Σ p = 1 through a score that vanishes. Here one score `s` does not, and
    # the information lacks `s sᵀ / N`: add it by a rank-one update of the root.
    kernel, n, rows = kernel.take(lifted), n[lifted], root[lifted]
    total = n.sum(axis=1)
    score = kernel.apply_transpose(ratio(n, kernel.apply(p[lifted])))[:, -1] - total
    along = rows[:, :, -1:] * (score / np.sqrt(total))[:, None, None]
    length = np.sqrt(1 + along.mT @ along)
    root[lifted] = rows - along @ (along.mT @ rows) / (length * (1 + length))
    return root
