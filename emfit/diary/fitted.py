"""The fitted diary, kept. Its table is the share in each class, then `never`."""

from functools import cached_property
from typing import Self

import numpy as np
from scipy.special import ndtri

from ..arrays import Bools, Floats, only_where
from ..counts import Coarsening, Matrix, covariance_root, maximise, profile_intervals
from ..counts.coarsening import ratio
from ..counts.fitted import AtMaximum, Fitted, Variance
from ..counts.flatness import is_level
from ..counts.quantity import Quantity
from ..counts.sums import Counts
from ..loop import Progress
from ..results import Status
from .misfit import MISFIT_LEVEL, misfit_test
from .model import Diary
from .naive import naive_shares, textbook_start
from .options import DiaryOptions

# With this many respondents behind an estimate, its own design effect starts to be trusted.
_FEW = 20


class DiaryRun(AtMaximum):
    """The fit to a run of groups, with profile-likelihood intervals for linear quantities."""

    def __init__(self, fitted: "FittedDiary", run: slice, counts: Counts) -> None:
        self.diary, self.counts = fitted.diary, counts
        self.confidence, self.terms = fitted.options.confidence, fitted.diary.patterns
        self.coarsening = fitted.coarsening
        self.n, self.table, self._flat = fitted.n[run], fitted.p[run], fitted.maximum.flat[run]

    @cached_property
    def directions(self) -> Floats:
        return _root_with_never_free(self.coarsening, self.n, self.table)

    def value(self, quantity: Quantity) -> Floats:
        size = np.abs(self._coefficients(quantity)).max(1)
        determined = is_level(quantity.slopes(self.table, self._flat), size)
        return only_where(determined, quantity.value(self.table))

    def naive(self, quantity: Quantity) -> Floats:
        return quantity.value(naive_shares(self.diary, self.n))

    def limits(
        self, quantity: Quantity, value: Floats, variance: Variance
    ) -> tuple[Floats, Floats]:
        coefficients = self._coefficients(quantity)
        critical = _critical(variance, variance.model == 0, self.confidence)
        if not self.counts.is_simple:
            critical *= self._design_effect(coefficients, variance.total, variance.model)
        return profile_intervals(self.coarsening, self.n, self.table, coefficients, critical)

    def _coefficients(self, quantity: Quantity) -> Floats:
        """(Q, cells): a linear quantity's value where everyone is in one class."""
        return quantity.value(np.eye(self.coarsening.cells)).T

    def _design_effect(self, coefficients: Floats, variance: Floats, plain: Floats) -> Floats:
        """The factor by which each profile is scaled, (groups, Q).

        A class at zero shows no effect of its own, and one with few respondents shows too small a
        one when they happen to be light. There it is drawn up to that of the weights alone.
        """
        called = self.diary.by_window(self.counts.table(self.counts.counted, self.terms))
        bears_on = self.diary.notes @ (coefficients[:, :-1] != coefficients[:, -1:]).T
        behind = (called.sum(axis=1)[:, :-1] @ bears_on) * (plain > 0)
        own = ratio(variance * (plain > 0), plain)
        shortfall = np.maximum(_kish_effect(self.counts)[:, None] - own, 0)
        return own + shortfall * _FEW / np.maximum(behind, _FEW)


class FittedDiary(Fitted[DiaryRun]):
    def __init__(
        self, diary: Diary, counts: Counts, options: DiaryOptions, progress: Progress | None = None
    ) -> None:
        cells = diary.classes + 1
        super().__init__(counts, cells * (diary.patterns + cells))
        self.diary, self.options = diary, options
        self.coarsening = Matrix(diary.kernel())
        self.n = counts.table(counts.fitted, diary.patterns)  # (groups, patterns)
        start = textbook_start(diary, self.n) if options.solver.method == "em" else None
        self.maximum = maximise(self.coarsening, self.n, options.solver, start, progress)
        self.status = self.maximum.status
        converged = (self.status != Status.EMPTY) & (self.status != Status.NOT_CONVERGED)
        self.misfit = misfit_test(diary, counts, self.n, self.maximum.p, converged)
        rejected = self.misfit.p_value < MISFIT_LEVEL
        self.status[rejected] = Status.MISFIT
        self.p = only_where((converged & ~rejected)[:, None], self.maximum.p)  # (groups, cells)

    def linearise(self, run: slice, counts: Counts) -> DiaryRun:
        return DiaryRun(self, run, counts)

    def refit(self, counts: Counts) -> Self:
        return type(self)(self.diary, counts, self.options)


def _critical(variance: Variance, unseen: Bools, confidence: float) -> Floats:
    """Twice the fall in log-likelihood at which an interval ends.

    For a class that nobody was seen in, chi-square's limit is 1.92 expected respondents, and a
    truth just past it is missed 15% of the time. The exact limit is `−log α`: the rule of three.
    """
    exact = -2 * np.log1p(-confidence) / ndtri((1 + confidence) / 2) ** 2
    return variance.multiple(confidence) ** 2 * np.where(unseen, exact, 1)


def _kish_effect(counts: Counts) -> Floats:
    """(groups,), the design effect of unequal weights alone: `n Σ w² / (Σ w)²`."""
    if counts.design is None or counts.design.weight_squares is None:
        return np.ones(counts.groups)
    records, weight = counts.by_group(counts.counted), counts.by_group(counts.weight)
    return ratio(records * counts.by_group(counts.design.weight_squares), weight**2)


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
