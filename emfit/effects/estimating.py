"""Every measure of some effects, with its test and, under a tilt, its sensitivity."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from math import erfc
from typing import NamedTuple

import numpy as np

from ..arrays import Bools, Floats, Texts, only_where
from ..counts.fitted import Estimator, Fitted, Linearised, Variance
from ..counts.overall import SummedTables
from ..counts.quantity import positive
from ..results import Estimates
from .completion import FittedCompletion, Tilting
from .layout import Layout
from .regression import Effect, Measure, complete_variance, measures
from .tipping import tipping_odds

TWO_WAY = "the gaps were filled in by a model with all two-way terms"


@dataclass(frozen=True)
class EffectModels:
    """The fits that effects are asked of."""

    layout: Layout
    primary: Fitted[Linearised]
    # Gives the completion, if there is one. It serves the tilts, and the groups in which `primary`
    # leaves an effect undetermined.
    completion: Callable[[], FittedCompletion] | None = None
    tiltings: Sequence[Tilting] = ()


class EffectKey(NamedTuple):
    effect: Effect
    level: int  # of the exposure
    measure: str
    odds: float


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
    two_way: Bools  # (groups,), whether the records were divided by all two-way terms

    def find(self, measure: str, adjusted: bool = False, odds: float = 1) -> Estimates:
        """The columns of one measure, for every effect and level."""
        wanted = [
            (key.measure, bool(key.effect.adjust), key.odds) == (measure, adjusted, odds)
            for key in self.keys
        ]
        return self.estimates[:, wanted]


class _Assessed(NamedTuple):
    """(rows, the levels of every measure) each."""

    value: Floats  # unlike a reported estimate, it may be infinite
    std_error: Floats
    lower: Floats
    upper: Floats
    naive: Floats
    p_value: Floats
    missing_information: Floats


def estimate_effects(
    models: EffectModels,
    effects: Sequence[Effect],
    rows: Callable[[Fitted[Linearised]], Estimator] = lambda fitted: fitted,
) -> Effects:
    """Each effect crude and, if it has adjusters, adjusted. `rows` may add groups together."""
    keys, asked = [], []
    for effect in with_crude(effects):
        for name, measure in measures(models.layout, effect).items():
            asked.append(measure)
            keys += [EffectKey(effect, int(at), name, 1.0) for at in measure.regression.levels]
    found = _assess(rows(models.primary), asked)
    found, two_way = _with_fallback(models, rows, asked, found)

    def tilted(odds: float) -> Estimator:
        assert models.completion is not None
        return rows(models.completion().tilted(models.tiltings[0]._replace(odds=odds)))

    def at(odds: float) -> _Assessed:
        if odds == 1:
            return found
        # The tilt moves an effect that the data determine. It settles no other.
        return _Assessed(
            *only_where(~np.isnan(found.value), np.array(_assess(tilted(odds), asked)))
        )

    odds = list(dict.fromkeys([1.0, *(float(each.odds) for each in models.tiltings)]))
    value, error, lower, upper, naive, p_value, missing = np.concatenate([at(x) for x in odds], 2)
    tipping = np.full(value.shape, np.nan)
    if models.tiltings:
        tipping[:, : len(keys)] = tipping_odds(
            tilted, asked, np.array([found.value, found.lower, found.upper])
        )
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
        two_way,
    )


def with_crude(effects: Sequence[Effect]) -> list[Effect]:
    """Each effect after its crude form, and none twice."""
    both = (replace(each, adjust=x) for each in effects for x in ((), tuple(each.adjust)))
    return list(dict.fromkeys(both))


def _with_fallback(
    models: EffectModels,
    rows: Callable[[Fitted[Linearised]], Estimator],
    asked: Sequence[Measure],
    found: _Assessed,
) -> tuple[_Assessed, Bools]:
    """A group takes all its effects from the two-way terms if they determine more of them."""
    blank = np.isnan(found.value)
    if isinstance(models.primary, FittedCompletion):
        two_way = models.primary.two_way
        return found, np.r_[two_way, np.full(len(blank) - len(two_way), two_way.any())]
    if not (blank.any() and models.completion and models.completion().two_way.any()):
        return found, np.zeros(len(blank), dtype=bool)
    other = _assess(rows(models.completion()), asked)
    better = np.any(blank & ~np.isnan(other.value), axis=1)
    return _Assessed(*np.where(better[:, None], other, found)), better


def _assess(estimator: Estimator, asked: Sequence[Measure]) -> _Assessed:
    by_run = [
        np.concatenate([_assess_one(part, measure) for measure in asked], axis=2)
        for _, part in estimator.runs()
    ]
    return _Assessed(*np.concatenate(by_run, axis=1))


def _assess_one(part: Linearised, measure: Measure) -> _Assessed:
    value, (estimates, variance) = part.value(measure), part.assess(measure)
    lower, upper = estimates.ci_lower, estimates.ci_upper
    upper = np.where(np.isnan(upper) & ~np.isnan(lower), np.inf, upper)
    # The p-value is read off the interval, so that the two always agree.
    centre, null = measure.scale.link(value), measure.scale.link(np.array(measure.null))
    with np.errstate(invalid="ignore"):
        reach = np.abs(measure.scale.link(np.where(centre > null, lower, upper)) - centre)
        deviate = variance.multiple(part.confidence) * np.abs(centre - null) / positive(reach)
    # Under a design there is no variance with complete data, so both are a simple sample's.
    counts = part.counts
    actual = variance.total if counts.design is None else variance.model * counts.linkages
    records = positive(counts.by_group(counts.fitted))[:, None] / counts.linkages
    table = part.table
    if measure.numeric and isinstance(part, SummedTables) and part.borrowing.any():
        table = part.pooled.table  # the sum's own squares lack the borrowing groups' part
    missing = 1 - complete_variance(measure, table) / records / positive(actual)
    # Past 1 it is the rounding error of an outcome that never varies.
    is_known = ~np.isnan(estimates.std_error) & (missing <= 1)
    missing = only_where(is_known, np.where(missing < 1e-9, 0, missing))
    p_value = _two_sided(deviate, variance)
    return _Assessed(value, estimates.std_error, lower, upper, estimates.naive, p_value, missing)


def _two_sided(deviate: Floats, variance: Variance) -> Floats:
    if variance.df is None:
        return np.frompyfunc(erfc, 1, 1)(deviate / np.sqrt(2)).astype(float)
    from scipy.special import stdtr  # slow to import, and simple samples never need it

    return 2 * stdtr(np.minimum(variance.df, 1e9), -deviate)
