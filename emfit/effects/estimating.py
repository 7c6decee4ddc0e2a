"""Every measure of some effects, with its test and, under a tilt, its sensitivity."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from ..arrays import Floats, Ints, Texts, only_where, positive
from ..counts.fitted import Estimator, Fitted
from ..counts.linearised import Linearised
from ..counts.pairs import Pairs
from ..counts.variance import NIL, Variance
from ..results import Estimates
from .layout import complete_variance
from .measures import Attributable, Measure, Reported, TwoMeans, measures
from .modification import p_modification
from .regression import Effect
from .tables import FittedTable
from .tipping import tipping_odds


class EffectKey(NamedTuple):
    effect: Effect
    level: int  # of the exposure
    measure: str
    odds: float
    within_level: int | None = None


class Asked(NamedTuple):
    """One measure of one effect, with its `columns` among the keys: one for each level."""

    reported: Reported
    columns: Ints


@dataclass(frozen=True)
class Effects:
    """Arrays have a row for each group, and a column for each of the `keys`."""

    keys: Sequence[EffectKey]
    estimates: Estimates
    p_value: Floats
    missing_information: Floats
    status: Texts  # ok, separated or unidentified
    # At odds of 1, the odds nearest to 1 at which a limit of the interval crosses no effect.
    tipping_odds: Floats
    # Within a modifier's levels, the test that the measure is the same in all of them.
    p_modification: Floats
    fitted: FittedTable[Linearised] = field(repr=False)
    asked: Sequence[Asked] = field(repr=False)  # at odds of 1

    def find(
        self, measure: str, adjusted: bool = False, odds: float = 1, within: bool = False
    ) -> Estimates:
        """The columns of one measure, for every effect and level."""
        wanted = [
            (key.measure, bool(key.effect.adjust), key.odds) == (measure, adjusted, odds)
            and (key.within_level is not None) == within
            for key in self.keys
        ]
        return self.estimates[:, wanted]


@dataclass(frozen=True)
class _Tested(Estimates):
    """Estimates that may be infinite, with what else stands in their rows."""

    p_value: Floats
    missing_information: Floats

    @property
    def finite(self) -> Estimates:
        columns = self.estimate, self.std_error, self.ci_lower, self.ci_upper, self.naive
        return Estimates(*(only_where(np.isfinite(each), each) for each in columns))


def estimate_effects(
    fitted: FittedTable[Linearised],
    effects: Sequence[Effect],
    rows: Callable[[Fitted[Linearised]], Estimator] = lambda fitted: fitted,
) -> Effects:
    """Each effect crude and, if it has adjusters, adjusted. `rows` may add groups together."""
    keys, asked = _wanted(fitted, effects)
    reported, estimator = [each.reported for each in asked], rows(fitted)
    found = [_tested(estimator, reported)]
    modified = [_modification(estimator, keys, asked, found[0].estimate)]

    odds = list(dict.fromkeys([1.0, *map(float, fitted.tilt.odds if fitted.tilt else ())]))
    # A tilt moves an effect that the data determine. It settles no other.
    known = ~np.isnan(found[0].estimate)
    for estimator in (rows(fitted.tilted(each)) for each in odds[1:]):
        found.append(_tested(estimator, reported).only_where(known))
        modified.append(_modification(estimator, keys, asked, found[-1].estimate))
    tipping = np.full((len(known), len(odds) * len(keys)), np.nan)
    if fitted.tilt:
        crossings = tipping_odds(lambda at: _difference_limits(rows(fitted.tilted(at)), reported))
        tipping[:, : len(keys)] = only_where(known, crossings)

    keys, every = (
        [key._replace(odds=x) for x in odds for key in keys],
        _Tested.joined(found, axis=1),
    )
    return Effects(
        keys,
        every.finite,
        every.p_value,
        every.missing_information,
        _statuses(keys, every.estimate),
        tipping,
        np.hstack(modified),
        fitted,
        asked,
    )


def estimates_of(rows: Estimator, reported: Reported) -> Estimates:
    """One measure for other rows, with the intervals that `estimate_effects` would give."""
    return _tested(rows, [reported]).finite


def _statuses(keys: Sequence[EffectKey], values: Floats) -> Texts:
    is_ratio = np.array([key.measure.endswith("ratio") for key in keys])
    separated = is_ratio & ((values == 0) | np.isinf(values))
    names = np.array(["unidentified", "separated", "ok"], dtype=object)
    return names[np.select([np.isnan(values), separated], [0, 1], 2)]


def _wanted(
    fitted: FittedTable[Linearised], effects: Sequence[Effect]
) -> tuple[list[EffectKey], list[Asked]]:
    """Each effect crude and adjusted, then the same within its modifier. None comes twice."""
    forms = (
        replace(each, adjust=adjust, within=within)
        for each in effects
        for within in (None, each.within)
        for adjust in ((), tuple(each.adjust))
    )
    keys: list[EffectKey] = []
    asked = []
    for effect in dict.fromkeys(forms):
        layout = fitted.layout_of(effect)
        modifier = [] if effect.within is None else np.unique(layout.level(effect.within)).tolist()
        for among in modifier or [None]:
            for name, each in measures(layout, effect, among).items():
                levels = each.measure.regression.levels
                asked.append(Asked(each, len(keys) + np.arange(len(levels))))
                keys += [EffectKey(effect, int(at), name, 1.0, among) for at in levels]
    return keys, asked


def _modification(
    estimator: Estimator, keys: Sequence[EffectKey], asked: Sequence[Asked], values: Floats
) -> Floats:
    """(rows, keys). What is attributable differs with the number exposed, so it has no test."""
    families: dict[tuple[Effect, str], list[Asked]] = {}
    for each in asked:
        key = keys[each.columns[0]]
        if key.within_level is not None and not isinstance(each.reported.measure, Attributable):
            families.setdefault((key.effect, key.measure), []).append(each)
    found = np.full(values.shape, np.nan)
    tested = [family for family in families.values() if len(family) > 1]
    for run, part in estimator.runs() if tested else ():
        for family in tested:
            columns = np.column_stack([each.columns for each in family])
            own = [each.reported.measure for each in family]
            found[run, columns] = p_modification(part, own, values[run, columns])[:, :, None]
    return found


class _Test:
    """Each level's mean against the baseline's, (rows, levels), in one `part`."""

    def __init__(self, part: Linearised, two: TwoMeans) -> None:
        self.part, self.difference, regression = part, two.difference, two.means.regression
        value, variance = part.value(two.means), part.variance(two.means)
        means = Estimates(value, variance.error, *part.limits(two.means, value, variance), value)
        baseline = np.full(len(regression.levels), regression.effect.baseline)
        x, y = means[:, regression.levels], means[:, baseline]
        self.variance = part.variance(two.difference)
        first, second = x.std_error, y.std_error
        covariance = (first**2 + second**2 - self.variance.total) / 2
        both_vary = np.minimum(first, second) > 1e-6 * np.maximum(first, second) + NIL
        correlation = np.clip(covariance * both_vary / (first * second + NIL), -1, 1)
        self.means = Pairs(x, y, correlation, self.variance.df, part.confidence)

    def of(self, measure: Measure) -> _Tested:
        part, value = self.part, self.part.value(measure)
        variance = self.variance if measure is self.difference else part.variance(measure)
        error = only_where(np.isfinite(value), variance.error)
        missing = only_where(~np.isnan(error), _missing_information(part, measure, variance))
        size = np.ones(1)
        if measure.is_total:  # its error includes that of the group's size
            size = positive(part.counts.size)[:, None]
            error = only_where(~np.isnan(error), part.variance(measure.quantity).error / size)
        known = ~np.isnan(value)
        limits = measure.limits(self.means, part.table_for(measure), value, error)
        lower, upper = only_where(known, limits)
        estimates = Estimates(value, error, lower, upper, part.naive(measure)).times(size)
        p_value = only_where(known, self.means.p_value)
        return _Tested(**vars(estimates), p_value=p_value, missing_information=missing)


def _tests(part: Linearised, reported: Sequence[Reported]) -> list[_Test]:
    """One for each measure. Those that compare the same two means share theirs."""
    tests = {two: _Test(part, two) for two in dict.fromkeys(each.two for each in reported)}
    return [tests[each.two] for each in reported]


def _tested(estimator: Estimator, reported: Sequence[Reported]) -> _Tested:
    """(rows, the levels of every measure)."""
    runs = []
    for _, part in estimator.runs():
        tests = zip(_tests(part, reported), reported, strict=True)
        runs.append(_Tested.joined([test.of(each.measure) for test, each in tests], axis=1))
    return _Tested.joined(runs)


def _difference_limits(estimator: Estimator, reported: Sequence[Reported]) -> Floats:
    """(2, rows, the levels of every measure). At zero, the measure's limit is no effect."""
    runs = [
        np.concatenate([test.means.difference_limits() for test in _tests(part, reported)], axis=2)
        for _, part in estimator.runs()
    ]
    return np.concatenate(runs, axis=1)


def _missing_information(part: Linearised, measure: Measure, variance: Variance) -> Floats:
    """Under a design there is no variance with complete data, so both are a simple sample's."""
    counts, table = part.counts, part.table_for(measure)
    actual = variance.total if counts.design is None else variance.model * counts.linkages
    records = positive(counts.by_group(counts.fitted))[:, None] / counts.linkages
    complete = complete_variance(measure.layout, table, measure.gradient(table))
    missing = 1 - complete / records / positive(actual)
    # Past 1 it is the rounding error of an outcome that never varies.
    return only_where(missing <= 1, np.where(missing < 1e-9, 0, missing))
