"""The diary model fitted to counts: shares, reach and rate for every group at once."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from ..arrays import Bools, Floats, Texts
from ..counts.quantity import Cells
from ..counts.sampling import NO_SPREAD, sampling_df
from ..counts.sums import Counts
from ..errors import InputError
from ..loop import Progress
from ..results import Estimates, Outcome, Status, Trace, stacked
from .fitted import DiaryRun, FittedDiary
from .misfit import MISFIT_LEVEL, MisfitTest
from .model import Diary
from .options import DiaryOptions
from .quantities import observed_rate, rate_of
from .voice import Markets, Rates, share_of_voice

MAX_COUNTS = 50_000_000
# Under a design, the misfit test needs the covariance of every window's outcomes.
MAX_DESIGN_CELLS = 2_000

_NEVER_AT_ZERO = (
    "The share never called on is estimated at zero, as often happens by chance with few "
    "respondents or a short diary. Rely on the intervals."
)
_ONE_UNIT = "The group lies within one sampling unit, so it has no standard errors or intervals."
_REASONS = {
    Status.BOUNDARY: "A class that nobody was seen in is estimated at zero. Rely on its interval.",
    Status.UNIDENTIFIED: (
        "Some classes appear only in blank or conflicting frequencies, so the data cannot divide "
        "respondents among them. Merge those classes, or fit larger groups."
    ),
    Status.NOT_CONVERGED: (
        'The fit stopped short of the maximum. Raise max_iterations, or use method = "auto".'
    ),
    Status.EMPTY: "The group has no respondent with any weight.",
}


@dataclass(frozen=True)
class DiaryFit:
    outcome: Outcome  # `n_complete` counts respondents with a call and one class noted
    shares: Estimates  # (groups, classes + 1), `never` last
    # (groups,): reach and rate; with a universe, reached and events; with `detail`, observed_rate;
    # with markets, share_of_voice.
    statistics: Mapping[str, Estimates]
    misfit: MisfitTest
    n_called: Floats  # (groups,), respondents with a call
    # (groups, classes + 1, 2): the complete data, as shares of each class without and with a call.
    crosstab: Floats
    covariance: Floats | None  # (groups, classes + 1, classes + 1), of the shares
    trace: Trace | None
    fitted: FittedDiary


def check_size(diary: Diary, groups: int, has_design: bool) -> None:
    """Refuse what is too large to fit, before anything is allocated."""
    patterns = max(diary.patterns, len(diary.logs.pattern))
    most_windows = MAX_DESIGN_CELLS // (diary.classes + 1)
    if has_design and diary.windows > most_windows:
        raise InputError(
            f"The diaries have {diary.windows:,} different lengths. With a survey design and "
            f"{diary.classes} classes the limit is {most_windows:,}. Round the lengths."
        )
    if groups * patterns > MAX_COUNTS:
        raise InputError(
            f"{groups:,} groups with {patterns:,} patterns each are past the limit of "
            f"{MAX_COUNTS:,} counts. Fit fewer groups or subjects, or round the window lengths."
        )


def fit_counts(
    diary: Diary,
    counts: Counts,
    options: DiaryOptions | None = None,
    progress: Progress | None = None,
    markets: Markets | None = None,
) -> DiaryFit:
    """Fit each group of `counts`, whose patterns are `diary.logs`, "no call" included."""
    options = options or DiaryOptions()
    check_size(diary, counts.groups, counts.design is not None)
    if counts.linkages > 1:
        raise InputError("The diary model does not take imputed linkages.")
    return results_of(FittedDiary(diary, counts, options, progress), options.universe, markets)


def results_of(
    fitted: FittedDiary, universe: ArrayLike | None, markets: Markets | None
) -> DiaryFit:
    diary, counts, options = fitted.diary, fitted.counts, fitted.options
    shares, rates, covariance = stacked([_estimated(part, options) for _, part in fitted.runs()])
    statistics = _statistics(shares[:, -1], rates.fitted[:, 0], universe)
    if not np.isnan(diary.logs.days).any():
        statistics["observed_rate"] = rates.logged[:, 0]
    if markets is not None:
        voice = share_of_voice(markets, diary.logs.calls, rates, options.confidence)
        statistics["share_of_voice"] = voice[:, 0]
    lacks_error = ~np.isnan(shares.estimate) & np.isnan(shares.std_error)
    noted = diary.by_pattern(counts.table(counts.n, len(diary.logs.pattern)))
    noted = diary.by_window(noted).sum(axis=1)
    outcome = Outcome(
        fitted.status,
        _reasons(fitted, lacks_error.sum(axis=1) > 0),
        n=noted.sum(axis=1),
        n_complete=noted[:, :-1] @ (diary.notes.sum(axis=1) == 1),
        iterations=fitted.maximum.iterations,
        loglik=fitted.maximum.loglik,
        method=options.solver.method,
    )
    return DiaryFit(
        outcome,
        shares,
        statistics,
        fitted.misfit,
        n_called=noted[:, :-1].sum(axis=1),
        crosstab=_crosstab(fitted.detection, shares.estimate),
        covariance=covariance,
        trace=fitted.maximum.trace,
        fitted=fitted,
    )


def _estimated(part: DiaryRun, options: DiaryOptions) -> tuple[Estimates, Rates, Floats | None]:
    shares = part.estimate(Cells())
    rate, variance = part.assess(rate_of(part.diary, options.rate_days))
    rates = Rates(rate, observed_rate(part, options.rate_days), variance.df)
    known = ~np.isnan(shares.std_error)
    return shares, rates, part.covariance(Cells(), known) if options.covariance else None


def _statistics(
    never: Estimates, rate: Estimates, universe: ArrayLike | None
) -> dict[str, Estimates]:
    reach = replace(
        never,
        estimate=1 - never.estimate,
        ci_lower=1 - never.ci_upper,
        ci_upper=1 - never.ci_lower,
        naive=1 - never.naive,
    )
    statistics = {"reach": reach, "rate": rate}
    if universe is not None:
        universe = np.asarray(universe, dtype=float)
        if universe.shape not in ((), reach.estimate.shape):
            raise InputError("universe must be one number, or one for each group.")
        for name, each in (("reached", reach), ("events", rate)):
            statistics[name] = Estimates(*(array * universe for array in vars(each).values()))
    return statistics


def _crosstab(detection: Floats, p: Floats) -> Floats:
    """Each class divided into those without and with a call."""
    seen = np.pad(np.minimum(detection, 1), ((0, 0), (0, 1)))
    return np.stack([p * (1 - seen), p * seen], axis=2)


def _reasons(fitted: FittedDiary, lacks_error: Bools) -> Texts:
    status, test = fitted.status, fitted.misfit
    reasons = np.full(len(status), None, dtype=object)
    for each, reason in _REASONS.items():
        reasons[status == each] = reason
    reasons[(status == Status.BOUNDARY) & (fitted.p[:, -1] == 0)] = _NEVER_AT_ZERO
    if lacks_error.any():
        one_unit = sampling_df(fitted.counts) <= 0
        for group in np.flatnonzero(lacks_error):
            cause = _ONE_UNIT if one_unit[group] else NO_SPREAD
            reasons[group] = " ".join(filter(None, [reasons[group], cause]))
    for group in np.flatnonzero(status == Status.MISFIT):
        reasons[group] = (
            f"The calls contradict the model (likelihood ratio {test.deviance[group]:.1f} on "
            f"{test.df[group]:.0f} df, p < {MISFIT_LEVEL}): they do not arrive as often as the "
            "noted frequencies imply. Check the periods and window_days, and that the roster "
            "includes those with no calls."
        )
    return reasons
