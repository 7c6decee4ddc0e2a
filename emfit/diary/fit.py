"""The diary model fitted to a tally: shares, reach and rate for every group at once."""

from dataclasses import replace

import numpy as np

from ..arrays import Bools, Floats, Texts
from ..counts import Matrix, maximise
from ..counts.coarsening import normalised
from ..counts.sampling import NO_SPREAD, fitted_counts, sampling_df
from ..counts.sums import Counts
from ..errors import InputError
from ..loop import Progress
from ..results import Estimates, Outcome, Status
from .misfit import MISFIT_LEVEL, misfit_test
from .model import Diary
from .naive import naive_shares, textbook_start
from .results import DiaryFit, DiaryOptions, MisfitTest
from .uncertainty import uncertainty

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


def check_size(diary: Diary, groups: int, has_design: bool) -> None:
    """Refuse what is too large to fit, before anything is allocated."""
    patterns, most_windows = diary.patterns, MAX_DESIGN_CELLS // (diary.classes + 1)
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


def fit_tally(
    diary: Diary,
    tally: Counts,
    options: DiaryOptions | None = None,
    progress: Progress | None = None,
) -> DiaryFit:
    """Fit each group of `tally`, whose patterns are those of `diary`, "no call" included."""
    options = options or DiaryOptions()
    check_size(diary, tally.groups, tally.design is not None)
    if tally.linkages > 1:
        raise InputError("The diary model does not take imputed linkages.")
    counts = tally.table(fitted_counts(tally), diary.patterns)
    start = textbook_start(diary, counts) if options.solver.method == "em" else None
    fit = maximise(Matrix(diary.kernel()), counts, options.solver, start, progress)

    fitted = (fit.status != Status.EMPTY) & (fit.status != Status.NOT_CONVERGED)
    test = misfit_test(diary, tally, counts, fit.p, fitted)
    rejected = test.p_value < MISFIT_LEVEL
    status = fit.status.copy()
    status[rejected] = Status.MISFIT
    p = np.where((fitted & ~rejected)[:, None], fit.p, np.nan)

    # Each share, then the rate.
    cells = diary.classes + 1
    functions = np.vstack([np.eye(cells), np.append(options.rate_days / diary.periods, 0)])
    known = fit.determines(functions) & ~np.isnan(p[:, :1])
    spread = uncertainty(diary, tally, counts, p, functions, options)
    naive = naive_shares(diary, counts)
    columns = [p @ functions.T, spread.std_error, spread.lower, spread.upper]
    columns = [np.where(known, column, np.nan) for column in columns]
    every = Estimates(*[*columns, np.column_stack([naive, naive @ functions[-1]])])
    shares = _columns(every, slice(cells))
    covariance = spread.covariance
    if covariance is not None:
        covariance = np.where(known[:, :, None] & known[:, None], covariance, np.nan)
        covariance = covariance[:, :cells, :cells]

    noted = diary.by_window(tally.table(tally.n, diary.patterns)).sum(axis=1)
    called, breadth = noted[:, :-1], diary.notes.sum(axis=1)
    outcome = Outcome(
        status,
        _reasons(tally, status, p[:, -1] == 0, known & np.isnan(every.std_error), test),
        n=noted.sum(axis=1),
        n_complete=called @ (breadth == 1),
        iterations=fit.iterations,
        loglik=fit.loglik,
        method=options.solver.method,
    )
    return DiaryFit(
        outcome,
        shares,
        _statistics(_columns(every, -2), _columns(every, -1), options),
        test,
        n_called=called.sum(axis=1),
        crosstab=_crosstab(diary, counts, shares.estimate),
        covariance=covariance,
        trace=fit.trace,
    )


def _columns(estimates: Estimates, which: int | slice) -> Estimates:
    return Estimates(**{name: array[:, which] for name, array in vars(estimates).items()})


def _statistics(never: Estimates, rate: Estimates, options: DiaryOptions) -> dict[str, Estimates]:
    reach = replace(
        never,
        estimate=1 - never.estimate,
        ci_lower=1 - never.ci_upper,
        ci_upper=1 - never.ci_lower,
        naive=1 - never.naive,
    )
    statistics = {"reach": reach, "rate": rate}
    if options.universe is not None:
        universe = np.asarray(options.universe, dtype=float)
        if universe.shape not in ((), reach.estimate.shape):
            raise InputError("universe must be one number, or one for each group.")
        for name, each in (("reached", reach), ("events", rate)):
            statistics[name] = Estimates(*(array * universe for array in vars(each).values()))
    return statistics


def _crosstab(diary: Diary, counts: Floats, p: Floats) -> Floats:
    """Each class divided into those without and with a call, over the group's mix of windows."""
    mix = normalised(diary.by_window(counts).sum(axis=2))
    seen = np.pad(np.minimum(mix @ diary.detection, 1), ((0, 0), (0, 1)))
    return np.stack([p * (1 - seen), p * seen], axis=2)


def _reasons(
    tally: Counts, status: Texts, never_at_zero: Bools, lacks_error: Bools, test: MisfitTest
) -> Texts:
    reasons = np.full(len(status), None, dtype=object)
    for each, reason in _REASONS.items():
        reasons[status == each] = reason
    reasons[(status == Status.BOUNDARY) & never_at_zero] = _NEVER_AT_ZERO
    if tally.design is not None:
        one_unit = sampling_df(tally) <= 0
        for group in np.flatnonzero(lacks_error.any(1)):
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
