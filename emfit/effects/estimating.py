"""Every measure of some effects, with its test and, under a tilt, its sensitivity."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from ..arrays import Floats, Ints, Texts, only_where
from ..counts.fitted import Estimator, Fitted
from ..counts.linearised import Linearised
from ..counts.pairs import Pairs
from ..counts.quantity import positive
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


def estimate_effects(
    fitted: FittedTable[Linearised],
    effects: Sequence[Effect],
    rows: Callable[[Fitted[Linearised]], Estimator] = lambda fitted: fitted,
) -> Effects:
    """Each effect crude and, if it has adjusters, adjusted. `rows` may add groups together."""
    keys, placed = _wanted(fitted, effects)
    asked = [each.reported for each in placed]

    def columns(fit: Fitted[Linearised]) -> Floats:
        own = _by_run(estimator := rows(fit), asked, _Test.columns)
        return np.array([*own, _modification(estimator, keys, placed, own[0])])

    found = [columns(fitted)]
    odds = list(dict.fromkeys([1.0, *map(float, fitted.tilt.odds if fitted.tilt else ())]))
    tipping = np.full((found[0].shape[1], len(odds) * len(keys)), np.nan)
    if fitted.tilt:
        # The tilt moves an effect that the data determine. It settles no other.
        known, tilted = ~np.isnan(found[0][0]), fitted.tilted
        found += [only_where(known, columns(tilted(x))) for x in odds[1:]]
        crossings = tipping_odds(lambda x: _by_run(rows(tilted(x)), asked, _Test.difference_limits))
        tipping[:, : len(keys)] = only_where(known, crossings)
    value, error, lower, upper, naive, p_value, missing, modified = np.concatenate(found, axis=2)
    keys = [key._replace(odds=each) for each in odds for key in keys]
    is_ratio = np.array([key.measure.endswith("ratio") for key in keys])
    separated = is_ratio & ((value == 0) | np.isinf(value))
    status = np.array(["ok", "separated", "unidentified"], dtype=object)
    estimates = (only_where(np.isfinite(x), x) for x in (value, error, lower, upper, naive))
    return Effects(
        keys,
        Estimates(*estimates),
        p_value,
        missing,
        status[separated + 2 * np.isnan(value)],
        tipping,
        modified,
        fitted,
        placed,
    )


def estimates_of(rows: Estimator, reported: Reported) -> Estimates:
    """One measure for other rows, with the intervals that `estimate_effects` would give."""
    found = _by_run(rows, [reported], _Test.columns)[:5]
    return Estimates(*only_where(np.isfinite(found), found))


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

    def difference_limits(self, _: Measure) -> Floats:
        return self.means.difference_limits()

    def columns(self, measure: Measure) -> Floats:
        """The value, which may be infinite, its error, limits, naive, p-value and missing share."""
        part, value = self.part, self.part.value(measure)
        variance = self.variance if measure is self.difference else part.variance(measure)
        error = only_where(np.isfinite(value), variance.error)
        missing = only_where(~np.isnan(error), _missing_information(part, measure, variance))
        size = np.ones(1)
        if measure.reported is not measure:  # a total, whose error includes that of the size
            size = positive(part.counts.size)[:, None]
            error = only_where(~np.isnan(error), part.variance(measure.reported).error / size)
        limits = measure.limits(self.means, part.table_for(measure), value, error)
        lower, upper, p_value = only_where(
            ~np.isnan(value), np.array([*limits, self.means.p_value])
        )
        estimates = size * np.array([value, error, lower, upper, part.naive(measure)])
        return np.array([*estimates, p_value, missing])


def _by_run(
    estimator: Estimator, asked: Sequence[Reported], read: Callable[[_Test, Measure], Floats]
) -> Floats:
    """What is `read` of each measure: (fields, rows, the levels of every measure)."""
    runs = []
    for _, part in estimator.runs():
        tests = {two: _Test(part, two) for two in dict.fromkeys(each.two for each in asked)}
        runs.append(np.concatenate([read(tests[each.two], each.measure) for each in asked], axis=2))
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
