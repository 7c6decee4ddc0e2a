"""The fit to a diary's counts, as its result tables take it."""

from dataclasses import dataclass

import numpy as np

from emfit.arrays import Floats
from emfit.counts import Solver
from emfit.counts.covariances import summed_by
from emfit.diary import DiaryFit, DiaryOptions, fit_counts
from emfit.diary.overall import with_overall
from emfit.loop import Progress

from ..comparing.fits import GroupFits
from .observed import Observed
from .settings import DiarySettings


@dataclass(frozen=True)
class Completed:
    observed: Observed
    fits: GroupFits
    fit: DiaryFit  # with a group for each row of `fits.groups`

    def with_overall(self, sums: Floats) -> Floats:
        """`sums` (groups, columns), followed by their sums for the groups together."""
        together = self.fits.together
        return sums if together is None else np.vstack([sums, summed_by(together.owner, sums)])


def complete(settings: DiarySettings, observed: Observed, progress: Progress | None) -> Completed:
    solver = Solver(settings.method, settings.tolerance, settings.max_iterations, settings.trace)
    options = DiaryOptions(
        solver, settings.confidence, settings.rate_days, observed.universe, settings.covariance
    )
    fit = fit_counts(observed.diary, observed.counts, options, progress, observed.markets)
    sharing = fit.fitted.with_counts(observed.by_respondent) if observed.by_respondent else None
    fits = GroupFits.of(settings, observed.groups, fit.fitted, sharing)
    if fits.together:
        fit = with_overall(fit, fits.together, observed.markets)
    return Completed(observed, fits, fit)
