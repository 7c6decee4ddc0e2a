"""The fitted diary, kept, with the settings of its fit."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from ..arrays import Floats, Ints, normalised, only_where
from ..checks import check_confidence, is_between
from ..counts import Coarsening, Matrix, Solver, maximise
from ..counts.coarsening import Matrices
from ..counts.fitted import Fitted
from ..counts.quantity import Cells
from ..counts.sums import Counts
from ..errors import InputError
from ..loop import Progress
from ..results import Status
from .misfit import MISFIT_LEVEL, misfit_test
from .model import Diary, textbook_start
from .repeats import Repeats
from .run import DiaryRun


@dataclass(frozen=True)
class DiaryOptions:
    solver: Solver = field(default_factory=Solver)
    confidence: float = 0.95
    rate_days: float = 28  # the period that rates are stated for
    universe: ArrayLike | None = None  # the population to project to: one number, or (groups,)
    covariance: bool = False

    def __post_init__(self) -> None:
        check_confidence(self.confidence)
        if not is_between(self.rate_days, 0, np.inf):
            raise InputError("rate_days must be a number of days above 0.")
        universe = np.asarray(1 if self.universe is None else self.universe, dtype=float)
        if not (np.isfinite(universe) & (universe > 0)).all():
            raise InputError("universe must be a number of people above 0.")


class FittedDiary(Fitted[DiaryRun]):
    pools_groups = True

    def __init__(
        self, diary: Diary, counts: Counts, options: DiaryOptions, progress: Progress | None = None
    ) -> None:
        cells, logs = diary.classes + 1, len(diary.logs.pattern)
        super().__init__(counts, cells * (max(diary.patterns, logs) + cells))
        self.diary, self.options = diary, options
        logged = counts.table(counts.fitted, logs)
        self.n = diary.by_pattern(logged)  # (groups, patterns)
        self.coarsening: Coarsening
        if diary.detection is None:
            self.detection = Repeats(diary, logged).detection
            self.coarsening = Matrices(diary.kernel(self.detection[:, None]))
        else:
            # (groups, classes), over each group's mix of windows.
            self.detection = normalised(diary.by_window(self.n).sum(axis=2)) @ diary.detection
            self.coarsening = Matrix(diary.kernel())
        start = textbook_start(diary, self.n) if options.solver.method == "em" else None
        self.maximum = maximise(self.coarsening, self.n, options.solver, start, progress)
        self.p = only_where(self.maximum.converged[:, None], self.maximum.p)  # (groups, cells)
        self.misfit = misfit_test(diary, counts, self.coarsening, self.n, self.p, self.part)
        rejected = self.misfit.p_value < MISFIT_LEVEL
        self.p = only_where(~rejected[:, None], self.p)
        self.status = self.maximum.status
        self.status[rejected] = Status.MISFIT

    def linearise(self, run: slice, counts: Counts) -> DiaryRun:
        return self.part(np.arange(run.start, run.stop), counts)

    def part(self, groups: Ints, counts: Counts) -> DiaryRun:
        fit = self.coarsening.take(groups), self.p[groups], self.maximum.flat[groups]
        return DiaryRun(self.diary, counts, *fit, self.options.confidence)

    def refit(self, counts: Counts) -> Self:
        return type(self)(self.diary, counts, self.options)

    def cell_weights(self, entries: Ints) -> tuple[Ints, Ints, Floats]:
        group, log = self.counts.group[entries], self.counts.pattern[entries]
        own = self.detection[group, None] if self.diary.detection is None else None
        pattern, kernel = self.diary.logs.pattern[log], self.diary.kernel(own)
        likelihood = kernel[pattern] if own is None else kernel[np.arange(len(log)), pattern]
        row, cell = np.nonzero(likelihood)
        return row, cell, likelihood[row, cell] * self.value(Cells())[group[row], cell]


class InOtherUnits(Fitted[DiaryRun]):
    """The same fit, with its errors taken from the same records in other sampling units."""

    pools_groups = True

    def __init__(self, fitted: FittedDiary, counts: Counts) -> None:
        super().__init__(counts, fitted.width)
        self._fitted = fitted

    def linearise(self, run: slice, counts: Counts) -> DiaryRun:
        return self._fitted.linearise(run, counts)

    def refit(self, counts: Counts) -> Self:
        return type(self)(self._fitted.refit(counts), counts)
