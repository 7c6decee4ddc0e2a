"""The odds of a tilt at which a limit of an effect's interval crosses no effect.

An estimate costs a fraction of its interval. So the estimates are followed along a grid of odds,
and an interval is worked out only where one of its limits could be near no effect.
"""

from collections.abc import Callable, Sequence
from itertools import pairwise

import numpy as np

from ..arrays import Bools, Floats, only_where
from ..counts.fitted import Estimator, Linearised
from .regression import Measure

MOST_ODDS = 100
# In the log of the odds, on each side of 1.
_STEPS = np.array([0, 0.2, 0.45, 0.75, 1.1, 1.55, 2.1, 2.8, 3.6, np.log(MOST_ODDS)])
# How far an interval's reach may stray, as a factor, beyond those at the two ends of a side.
_LEEWAY = 1.5


def tipping_odds(
    tilted: Callable[[float], Estimator], asked: Sequence[Measure], untilted: Floats
) -> Floats:
    """Nearest to 1. `untilted` (3, rows, columns) has the estimates and their two limits."""
    ends = np.cumsum([len(measure.regression.levels) for measure in asked])[:-1]
    starts = [_beyond_null(*two) for two in zip(asked, np.split(untilted, ends, 2), strict=True)]
    nearest = [np.where(np.isnan(start).any(0), np.nan, np.inf) for start in starts]
    for side in (-1, 1):
        last, before = tilted(MOST_ODDS**side), None
        walks = [_Walk(*two, last) for two in zip(asked, starts, strict=True)]
        for near, far in pairwise(_STEPS):
            wanted = [np.abs(each) > near for each in nearest]
            if not any(each.any() for each in wanted):
                break
            now = last if far == _STEPS[-1] else tilted(float(np.exp(side * far)))
            for walk, rows, best in zip(walks, wanted, nearest, strict=True):
                if rows.any():
                    crossed = near + walk.step(before, now, rows) * (far - near)
                    np.copyto(best, side * crossed, where=crossed < np.abs(best))
            before = now
    found = np.hstack(nearest)
    return only_where(np.isfinite(found), np.exp(found))


class _Walk:
    """One measure, from odds of 1 to the `last`. Arrays are as `_beyond_null` gives them."""

    def __init__(self, measure: Measure, start: Floats, last: Estimator) -> None:
        self.measure, self.last = measure, last
        self.limits: Floats | None = start[1:]  # at the latest step, if they were worked out
        self.signs = np.sign(start[1:])
        self.end = self._assessed(last)
        with np.errstate(invalid="ignore"):
            reaches = np.array([each[1:] - each[0] for each in (start, self.end)])
        self.reaches = np.concatenate([reaches / _LEEWAY, reaches * _LEEWAY])

    def step(self, before: Estimator | None, now: Estimator, wanted: Bools) -> Floats:
        """How far along the step a limit of the `wanted` rows first crosses, or infinity."""
        earlier, self.limits = self.limits, None
        if now is self.last:
            self.limits = self.end[1:]
        else:
            values = np.concatenate([self.measure.value(part.table) for _, part in now.runs()])
            with np.errstate(invalid="ignore"):
                possible = _beyond_null(self.measure, values) + self.reaches
            if (np.sign(possible) == self.signs).all((0, 1))[wanted].all():
                return np.full(wanted.shape, np.inf)
            self.limits = self._assessed(now)[1:]
        crosses = wanted & (self.signs * self.limits < 0)
        self.signs = np.sign(self.limits)
        if not crosses.any():
            return np.full(wanted.shape, np.inf)
        if earlier is None:
            assert before is not None
            earlier = self._assessed(before)[1:]
        with np.errstate(invalid="ignore", divide="ignore"):
            way = np.nan_to_num(earlier / (earlier - self.limits), nan=0.5).clip(0, 1)
        return np.where(crosses, way, np.inf).min(0)

    def _assessed(self, estimator: Estimator) -> Floats:
        parts = [_with_limits(part, self.measure) for _, part in estimator.runs()]
        return _beyond_null(self.measure, np.concatenate(parts, axis=1))


def _with_limits(part: Linearised, measure: Measure) -> Floats:
    value = part.value(measure)
    lower, upper = part.limits(measure, value, part.variance(measure))
    return only_where(~np.isnan(value + lower), np.array([value, lower, np.fmin(upper, np.inf)]))


def _beyond_null(measure: Measure, values: Floats) -> Floats:
    """How far estimates or limits lie above no effect, on the measure's link."""
    return measure.scale.link(values) - measure.scale.link(np.array(measure.null))
