"""The fitted diary, kept. Its table is the share in each class, then `never`."""

from copy import copy
from functools import cached_property
from typing import Self

import numpy as np
from scipy.special import ndtri

from ..arrays import Bools, Floats, Ints, only_where
from ..counts import Coarsening, Matrix, covariance_root, influence, maximise, profile_intervals
from ..counts.coarsening import Matrices, normalised, ratio
from ..counts.fitted import NIL, AtMaximum, Fitted, Variance, sum_of_squares
from ..counts.flatness import is_level
from ..counts.quantity import Cells, Quantity, positive
from ..counts.sums import Counts
from ..loop import Progress
from ..results import Status
from .misfit import MISFIT_LEVEL, misfit_test
from .model import Diary
from .naive import divided, naive_shares, textbook_start
from .options import DiaryOptions
from .repeats import Repeats

# With this many respondents behind an estimate, its own design effect starts to be trusted.
_FEW = 20


class DiaryRun(AtMaximum):
    """The fit to a run of groups, with profile-likelihood intervals for linear quantities.

    Its `directions` are a root of the covariance were `γ` known, and then, where `γ` comes from
    repeat calls, the derivative of the shares by each `log γ`.
    """

    def __init__(self, fitted: "FittedDiary", groups: Ints, counts: Counts) -> None:
        self.diary, self.counts = fitted.diary, counts
        self.confidence, self.terms = fitted.options.confidence, len(fitted.diary.logs.pattern)
        self.coarsening = fitted.coarsening.take(groups)
        self.logged, self.n = fitted.logged[groups], fitted.n[groups]
        self.table, self._flat = fitted.p[groups], fitted.maximum.flat[groups]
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
        size = np.abs(self._coefficients(quantity)).max(1)
        determined = is_level(quantity.slopes(self.table, self._flat), size)
        return only_where(determined, quantity.value(self.table))

    def naive(self, quantity: Quantity) -> Floats:
        return quantity.value(naive_shares(self.diary, self.n))

    def limits(
        self, quantity: Quantity, value: Floats, variance: Variance
    ) -> tuple[Floats, Floats]:
        effect, unseen = self.inflation(quantity, variance)
        critical = effect * _critical(variance, unseen, self.confidence)
        coefficients = self._coefficients(quantity)
        return profile_intervals(self.coarsening, self.n, self.table, coefficients, critical)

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
        own = ratio(variance.total * ~unseen, plain)
        least = self.kish_effect[:, None]
        if self._repeats is not None:
            least = least * self._repeats.usual_effect(bears_on)
        return own + np.maximum(least - own, 0) * _FEW / np.maximum(behind, _FEW), unseen

    @cached_property
    def kish_effect(self) -> Floats:
        """(groups,), the design effect of unequal weights alone: `n Σ w² / (Σ w)²`."""
        counts = self.counts
        if counts.design is None or counts.design.weight_squares is None:
            return np.ones(counts.groups)
        records, weight = counts.by_group(counts.counted), counts.by_group(counts.weight)
        return ratio(records * counts.by_group(counts.design.weight_squares), weight**2)

    def _influences(self, slopes: Floats) -> tuple[Floats, Floats]:
        """(groups, logs, Q) each: a respondent's influence with `γ` held, and through `γ`."""
        cells = self.coarsening.cells
        p, root = np.nan_to_num(self.table), np.nan_to_num(self.directions[:, :cells])
        z = influence(self.coarsening, p, root, slopes[:, :cells])[:, self.diary.logs.pattern]
        return z, self._repeats.influence(slopes[:, cells:]) if self._repeats else np.zeros(())

    def _coefficients(self, quantity: Quantity) -> Floats:
        """(Q, cells): a linear quantity's value where everyone is in one class."""
        return quantity.value(np.eye(self.coarsening.cells)).T


class FittedDiary(Fitted[DiaryRun]):
    pools_groups = True

    def __init__(
        self, diary: Diary, counts: Counts, options: DiaryOptions, progress: Progress | None = None
    ) -> None:
        cells, logs = diary.classes + 1, len(diary.logs.pattern)
        self._width = cells * (max(diary.patterns, logs) + cells)
        super().__init__(counts, self._width)
        self.diary, self.options = diary, options
        self.logged = counts.table(counts.fitted, logs)  # (groups, logs)
        self.n = diary.by_pattern(self.logged)  # (groups, patterns)
        self.coarsening: Coarsening
        if diary.detection is None:
            self.detection = Repeats(diary, self.logged).detection
            self.coarsening = Matrices(diary.kernel(self.detection[:, None]))
        else:
            # (groups, classes), over each group's mix of windows.
            self.detection = normalised(diary.by_window(self.n).sum(axis=2)) @ diary.detection
            self.coarsening = Matrix(diary.kernel())
        start = textbook_start(diary, self.n) if options.solver.method == "em" else None
        self.maximum = maximise(self.coarsening, self.n, options.solver, start, progress)
        self.p = only_where(self.maximum.converged[:, None], self.maximum.p)  # (groups, cells)
        self.misfit = misfit_test(self)
        rejected = self.misfit.p_value < MISFIT_LEVEL
        self.p = only_where(~rejected[:, None], self.p)
        self.status = self.maximum.status
        self.status[rejected] = Status.MISFIT

    def linearise(self, run: slice, counts: Counts) -> DiaryRun:
        return self.part(np.arange(run.start, run.stop), counts)

    def part(self, groups: Ints, counts: Counts) -> DiaryRun:
        return DiaryRun(self, groups, counts)

    def refit(self, counts: Counts) -> Self:
        return type(self)(self.diary, counts, self.options)

    def with_counts(self, counts: Counts) -> Self:
        """The same fit, with its errors taken from the same records in other sampling units."""
        other = copy(self)
        vars(other).pop("whole", None)
        Fitted.__init__(other, counts, self._width)
        return other

    def cell_probabilities(self, group: Ints, log: Ints) -> tuple[Ints, Ints, Floats]:
        """For rows with this `group` and `log`: each row, class that it allows, and its chance.

        A row that allows several classes gets NaN unless they all have estimates.
        """
        own = self.detection[group, None] if self.diary.detection is None else None
        pattern, kernel = self.diary.logs.pattern[log], self.diary.kernel(own)
        likelihood = kernel[pattern] if own is None else kernel[np.arange(len(log)), pattern]
        row, cell = np.nonzero(likelihood)
        joint = likelihood[row, cell] * self.value(Cells())[group[row], cell]
        chance = joint / positive(np.bincount(row, joint).astype(float)[row])
        return row, cell, np.where(np.bincount(row)[row] == 1, 1, chance)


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
