"""The diary model fitted to counts: shares, reach and rate for every group at once."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from ..arrays import Bools, Floats, Ints, Texts, positive
from ..counts.covariances import Errors
from ..counts.overall import Together
from ..counts.quantity import Cells, Linear, Quantity
from ..counts.sampling import NO_SPREAD, sampling_df
from ..counts.sums import Counts
from ..errors import InputError
from ..grouping import totals
from ..loop import Progress
from ..results import Estimates, Outcome, Status, Trace, stacked
from .fitted import DiaryOptions, FittedDiary
from .misfit import MISFIT_LEVEL, MisfitTest
from .model import Diary
from .run import DiaryRun, Frequency, Reach, observed_rate, rate_of, reach_by_class
from .voice import GroupRates, Markets, share_of_voice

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
    # (groups,): reach, rate and frequency; with a universe, reached and events; with `detail`,
    # observed_rate; with markets, share_of_voice.
    statistics: Mapping[str, Estimates]
    reach_by_class: Estimates  # (groups, classes), the share called on at least that often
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
    runs = [_estimated(part, options) for _, part in fitted.runs()]
    shares, at_least, frequency, rates, covariance = stacked(runs)
    statistics = {"reach": _reach(shares)[:, 0], "rate": rates.fitted[:, 0]}
    if universe is not None:
        statistics |= _projected(statistics["reach"], statistics["rate"], universe)
    statistics["frequency"] = frequency[:, 0]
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
        at_least,
        fitted.misfit,
        n_called=noted[:, :-1].sum(axis=1),
        crosstab=_crosstab(fitted.detection, shares.estimate),
        covariance=covariance,
        trace=fitted.maximum.trace,
        fitted=fitted,
    )


def with_overall(fit: DiaryFit, together: Together, markets: Markets | None) -> DiaryFit:
    """`fit` with more groups, last, for each set of its groups `together`.

    Each group has its own `universe`, if any. `reached` and `events` are the sums of the groups',
    as the roster need not hold the groups in those proportions.
    """
    pooled, owner, options = together.pooled, together.owner, fit.fitted.options
    assert isinstance(pooled, FittedDiary)
    overall = results_of(pooled, None, markets and markets.regrouped(owner))
    statistics = dict(overall.statistics)
    if options.universe is not None:
        sizes = np.asarray(options.universe, dtype=float)[:, None]
        quantities = {"reached": Reach(), "events": rate_of(pooled.diary, options.rate_days)}
        for name, quantity in quantities.items():
            each = fit.statistics[name][:, None]
            statistics[name] = _summed(fit.fitted, quantity, sizes, each, owner)[:, 0]
    trace = overall.trace and replace(overall.trace, group=overall.trace.group + len(owner))
    return stacked([fit, replace(overall, statistics=statistics, trace=trace)])


def _summed(
    fitted: FittedDiary, quantity: Quantity, sizes: Floats, each: Estimates, owner: Ints
) -> Estimates:
    """The sums of `each`, which is `quantity` times `sizes`, with limits from the groups' own."""
    value = totals(owner, each.estimate)
    variance = apart = totals(owner, each.std_error**2)
    if not fitted.counts.is_simple:
        errors = Errors.of(fitted, lambda _, part: part.record_influence(quantity))
        shared = errors.combined(owner, sizes).variance
        variance = np.maximum(apart + shared - totals(owner, sizes**2 * errors.variance), 0)
    effect = np.where(apart == 0, 1, variance / positive(apart))
    below, above = (
        np.sqrt(effect * totals(owner, (limit - each.estimate) ** 2))
        for limit in (each.ci_lower, each.ci_upper)
    )
    naive = totals(owner, each.naive)
    return Estimates(value, np.sqrt(variance), np.maximum(value - below, 0), value + above, naive)


def _estimated(
    part: DiaryRun, options: DiaryOptions
) -> tuple[Estimates, Estimates, Estimates, GroupRates, Floats | None]:
    """The shares, the reach by class, the frequency, the rates, and the shares' covariance."""
    shares = part.estimate(Cells())
    frequency = part.estimate(Frequency(part.diary, options.rate_days))
    rate, variance = part.assess(rate_of(part.diary, options.rate_days))
    rates = GroupRates(rate, observed_rate(part, options.rate_days), variance.df)
    known = ~np.isnan(shares.std_error)
    covariance = part.covariance(Cells(), known) if options.covariance else None
    return shares, _reach_by_class(part, shares), frequency, rates, covariance


def _reach(shares: Estimates) -> Estimates:
    never = shares[:, -1:]
    return Estimates(
        1 - never.estimate, never.std_error, 1 - never.ci_upper, 1 - never.ci_lower, 1 - never.naive
    )


def _reach_by_class(part: DiaryRun, shares: Estimates) -> Estimates:
    """The most frequent class has its own share, and the rarest has the reach."""
    found = []
    for at, row in enumerate(reach_by_class(part.diary).matrix):
        if row[:-1].all():
            found.append(_reach(shares))
        else:
            found.append(shares[:, [at]] if row.sum() == 1 else part.estimate(Linear(row[None])))
    return Estimates.joined(found, axis=1)


def _projected(reach: Estimates, rate: Estimates, universe: ArrayLike) -> dict[str, Estimates]:
    people = np.asarray(universe, dtype=float)
    if people.shape not in ((), reach.estimate.shape):
        raise InputError("universe must be one number, or one for each group.")
    return {"reached": reach.times(people), "events": rate.times(people)}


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
