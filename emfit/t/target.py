"""What matching knows of all the rows: their predictors, and one variable's values and scores."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..arrays import Bools, Floats, Ints
from . import tuning
from .blocks import Block
from .model import TModel
from .prediction import completed_rows, predicted
from .streams import Streams
from .windows import SortedRows

# More rows than this would only make a cut or a trend slower to find.
ENOUGH_ROWS = 20_000


class Predictors:
    """Each row's standardised `values` (groups, n, p).

    Its gaps are drawn at random, so that rows with different gaps can be compared.
    """

    def __init__(self, blocks: Iterable[Block], model: TModel) -> None:
        # A seed of its own makes the filled values the same for every `seed`. Each group has its
        # own noise, since shared noise would bias a total over them.
        streams = Streams.of(0, model.keys, "predictions")
        parts = [
            (completed_rows(block, model.distribution, streams).mT, block.source, block.observed())
            for block in blocks
        ]
        values, source, observed = zip(*parts, strict=True)
        self.values = np.ascontiguousarray(np.concatenate(values, axis=1))
        self.source = np.concatenate(source, axis=1)  # (groups, n)
        self.observed = np.concatenate(observed, axis=2)  # (groups, p, n)

    @cached_property
    def cuts(self) -> "Cuts":
        return Cuts.of(self)


@dataclass(frozen=True)
class Cuts:
    """Where each predictor may be cut: halfway between two values that rows hold."""

    places: Floats  # (groups, p, cuts), infinite for one that repeats another or has nothing above
    count: Ints  # (groups, p), of the finite ones
    gulf: Floats  # (groups, p), between the levels of a 0/1 predictor; 0 for any other

    @classmethod
    def of(cls, predictors: Predictors) -> "Cuts":
        step = max(predictors.source.shape[1] // ENOUGH_ROWS, 1)
        values, observed = predictors.values[:, ::step].mT, predictors.observed[:, :, ::step]
        ordered = np.sort(np.where(observed, values, np.inf), axis=2)
        last = np.maximum(observed.sum(2, keepdims=True) - 1, 0)
        low = np.take_along_axis(ordered, (last * tuning.CUT_SHARES).astype(np.int64), 2)
        following = np.minimum((ordered[:, :, None] <= low[..., None]).sum(3), last)
        high = np.take_along_axis(ordered, following, 2)
        fresh = (high > low) & (np.diff(low, prepend=-np.inf) > 0)
        count = fresh.sum(2)
        gulf = np.where(count == 1, (high - low)[:, :, 0], 0)
        return cls(np.where(fresh, (low + high) / 2, np.inf), count, gulf)


@dataclass(frozen=True)
class Scoring:
    """Turns predictions into scores, which are near a standard normal. Arrays are (groups,)."""

    centre: Floats
    unit: Floats
    bend: Floats  # 0 for a straight line
    short_end: Floats  # of 1 + bend × x

    @classmethod
    def of(cls, predictions: Floats, deviation: Floats, straighten: Bools) -> "Scoring":
        """`predictions` is (groups, n), with NaN for padding, and has this standard `deviation`.

        A trend in a skewed prediction would explode under an exponential. So where asked to
        `straighten` them, the predictions are taken for a shifted lognormal, and logged.
        """
        ordered = np.sort(np.fmin(predictions, np.inf), axis=1)
        last = np.isfinite(ordered).sum(1, keepdims=True) - 1
        places = np.rint(last * [0.05, 0.5, 0.95]).astype(np.int64)
        low, median, high = np.take_along_axis(ordered, places, 1).T
        lean = np.clip(np.log((high - median) / (median - low)), -3, 3)
        # Chance alone gives the lean a variance of about 5 / n.
        lean = np.where(straighten, lean * np.maximum(1 - 5 / (last[:, 0] * lean**2), 0), 0)
        bent = np.abs(lean) > 0
        bend = np.where(bent, 2 * np.sinh(lean) / (high - low), 0)
        unit = np.where(bent, lean / bend / 1.645, np.fmax(deviation, 1e-9))
        return cls(median, unit, bend, np.exp(-np.abs(lean)))

    def score(self, group: Ints, predictions: Floats) -> Floats:
        """log(1 + bend × x) / bend, continued as a straight line past the short tail."""
        x, bend = predictions - self.centre[group], self.bend[group]
        if bend.any():
            stretched = 1 + bend * x
            inner = np.maximum(stretched, self.short_end[group])
            x = np.where(bend == 0, x, (np.log(inner) + stretched / inner - 1) / bend)
        return x / self.unit[group]


class Target:
    """Variable j, whose gaps are to be matched. Arrays are (groups,), or by row (groups, n).

    A value is `origin` + `sign` × its size. Where values are `piled` at a bound, that bound is the
    origin. Sizes are `scaled`, or carried by a factor, where they have to stay positive.
    """

    def __init__(self, model: TModel, j: int, predictors: Predictors) -> None:
        self.j, self.predictors, self.bounds = j, predictors, model.table.bounds
        self.logged = j in model.table.variables.transformed
        self.known = predictors.observed[:, j]
        self.values = np.where(self.known, model.table.values[predictors.source, j], np.nan)

        lower, upper = self.bounds.lower[j], self.bounds.upper[j]
        at_lower, at_upper = (self.values == lower).sum(1), (self.values == upper).sum(1)
        ceiling = (at_upper > at_lower) & (not self.logged)
        pile, count = np.where(ceiling, at_upper, at_lower), self.known.sum(1)
        self.piled = (pile > tuning.PILED * count) & (pile < count)
        self.origin = np.where(self.piled, np.where(ceiling, upper, lower), 0)
        self.sign = np.where(self.piled & ceiling, -1, 1)
        self.scaled = self.piled | self.logged

        at = model.distribution
        predictions = np.where(predictors.source < 0, np.nan, predicted(at, j, predictors.values))
        explained = at.variance_ratio * (at.scatter[:, j, j] - 1 / at.precision[:, j, j])
        self.scoring = Scoring.of(predictions, np.sqrt(explained), self.scaled)
        self.score = np.nan_to_num(self.scoring.score(np.arange(len(pile))[:, None], predictions))
        # Of the model's own line, in the variable's units for each unit of the score.
        self.slope = model.columns.scale[:, j] * self.scoring.unit
        # (groups, p): of the score on each predictor, near the median.
        self.score_slopes = at.slopes[:, j] / self.scoring.unit[:, None]

    def value(self, group: Ints, size: Floats) -> Floats:
        return self.bounds.clip(self.j, self.origin[group] + self.sign[group] * size)

    def nearest_seen(self, group: Ints, size: Floats) -> Floats:
        """The value of this size, rounded to one that its group holds unless it is beyond them all.

        Beside a pile, only a size of 0 gives the bound itself.
        """
        value, (seen, count) = self.value(group, size), self._seen
        place, last = seen.count_below(group, value), count[group] - 1
        below = seen.ordered[group, np.maximum(place - 1, 0)]
        above = seen.ordered[group, np.minimum(place, last)]
        nearest = np.where(value - below < above - value, below, above)
        next_to_pile = self.piled[group] & np.where(self.sign[group] > 0, place == 0, place > last)
        free = np.where(next_to_pile, size == 0, (place == 0) | (place > last))
        if self.bounds.whole[self.j]:
            value = self.bounds.clip(self.j, np.rint(value))
        return np.where(free, value, nearest)

    @cached_property
    def _seen(self) -> tuple[SortedRows, Ints]:
        """The values outside a pile, and their number."""
        off = self.known & ~(self.piled[:, None] & (self.values == self.origin[:, None]))
        return SortedRows(np.sort(np.where(off, self.values, np.inf), axis=1)), off.sum(1)
