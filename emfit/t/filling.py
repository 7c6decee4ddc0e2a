"""Filled values: means on the variables' own scales, with medians and limits inside the bounds."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ..arrays import Bools, Floats, Ints
from . import tuning
from .blocks import BLOCK_CELLS, Block
from .classes import DonorClass, DonorClasses
from .donors import Donors
from .expectation import Conditional, condition, robust_weight
from .model import TModel
from .parameters import Distribution, diagonal
from .prediction import margins
from .target import Target
from .trends import Points, by_group

# Gauss and Hermite's rule for a normal's mean: three scores that a gap might have, were the rest of
# its row known, and their weights in sixths.
_NODES, _SIXTHS = np.array([-(3**0.5), 0, 3**0.5]), np.array([1, 4, 1])
# A window needs 39 donors for 95% limits.
_QUANTILE_WINDOW = 40
# Quantiles are read from 120 picks, each at one of those scores and some way through its window.
_PICK_NODE = np.repeat(np.arange(3), 20 * _SIXTHS)
_PICK_PLACE = np.concatenate([(np.arange(picks) + 0.5) / picks for picks in 20 * _SIXTHS])


@dataclass(frozen=True)
class Filled:
    """On the variables' own scales. A gap that the data do not determine stays NaN."""

    values: Floats  # (rows, variables); observed values are unchanged, and gaps hold their means
    robust_weight: Floats  # (rows,); near 1 for a typical row and near 0 for an outlier
    gaps: Ints  # (gaps,), rising places in the flattened `values`
    quantiles: Floats  # (3, gaps): the median and the two limits

    @classmethod
    def blank(cls, values: Floats) -> "Filled":
        gaps = np.flatnonzero(np.isnan(values))
        weight, quantiles = np.full(len(values), np.nan), np.full((3, len(gaps)), np.nan)
        return cls(values.copy(), weight, gaps, quantiles)

    @cached_property
    def median(self) -> Floats:
        """(rows, variables), like the limits; NaN where the value was observed."""
        return self._as_table(0)

    @cached_property
    def ci_lower(self) -> Floats:
        return self._as_table(1)

    @cached_property
    def ci_upper(self) -> Floats:
        return self._as_table(2)

    def place(self, rows: Ints, variable: int) -> Ints:
        """That of some gaps in `gaps` and `quantiles`."""
        return self.gaps.searchsorted(rows * self.values.shape[1] + variable)

    def _as_table(self, quantile: int) -> Floats:
        table = np.full(self.values.shape, np.nan)
        table.put(self.gaps, self.quantiles[quantile])
        return table


class _Waiting(NamedTuple):
    """The rows with a gap that needs donors, in standardised units."""

    group: Ints  # (rows,)
    source: Ints  # (rows,)
    centre: Floats  # (rows, p), the row with each gap at the centre of its t
    missing: Bools  # (rows, p)
    waits: Bools  # (rows, p), the gaps that need donors
    unsure: Floats  # (rows, p), the standard deviation of a prediction, owing to the other gaps

    def take(self, rows: Ints) -> "_Waiting":
        arrays: list[Any] = [each[rows] for each in self]
        return _Waiting(*arrays)


@np.errstate(all="ignore")
def fill(filled: Filled, blocks: Iterable[Block], classes: DonorClasses, confidence: float) -> None:
    """Write the rows of `blocks` in `filled`."""
    model = classes.model
    asymmetric = _asymmetric(model)
    parts = (_fill_from_model(filled, block, model, confidence, asymmetric) for block in blocks)
    waiting = _Waiting(*map(np.concatenate, zip(*parts, strict=True)))
    for j in np.flatnonzero(waiting.waits.any(0)).tolist():
        rows = waiting.take(np.flatnonzero(waiting.waits[:, j]))
        _fill_from_donors(filled, rows, classes.of(j), model, confidence)


def _asymmetric(model: TModel) -> Bools:
    """(groups, p): where the t's centre is no mean, for a transform, a skew or a bound close by."""
    columns, bounds = model.columns, model.table.bounds
    room = np.minimum(columns.centre - bounds.lower, bounds.upper - columns.centre)
    asymmetric = columns.skewed | (room < tuning.NEAR_BOUND * columns.scale)
    # A skewed predictor seldom acts along a straight line. A 0/1 predictor always does.
    asymmetric |= (columns.skewed & (columns.tied == 0)).any(1, keepdims=True)
    asymmetric[:, columns.variables.transformed] = True
    return asymmetric


def _fill_from_model(
    filled: Filled, block: Block, model: TModel, confidence: float, asymmetric: Bools
) -> _Waiting:
    """Give each gap the centre and limits of its t, and return those that need donors."""
    at = model.distribution
    given = condition(block, at)
    weight = robust_weight(at.df, block.seen, given.distance)
    margin = margins(block, given, weight, model, confidence)
    rows_known, gaps_known = _determined(block, model)
    filled.robust_weight[block.source[rows_known]] = weight[rows_known]
    for j, (group, row), source in model.gaps_to_fill(block, gaps_known):
        centre = at.location[group, j] + given.residual[group, j, row]
        quantiles = model.restore(j, group, centre + [[0], [-1], [1]] * margin[group, j, row])
        filled.values[source, j] = quantiles[0]
        filled.quantiles[:, filled.place(source, j)] = quantiles
    to_match = asymmetric & model.columns.usable
    return _waiting(block, given, at, gaps_known & to_match[:, :, None])


def _waiting(block: Block, given: Conditional, at: Distribution, to_match: Bools) -> _Waiting:
    """The block's rows that have a gap `to_match` (groups, p, n)."""
    missing = np.isnan(block.values)
    waits = missing & to_match
    group, row = np.nonzero(waits.any(1))
    scatter = np.zeros(block.values.shape)
    for gaps, of_pattern in zip(block.gaps, given.scatters, strict=True):
        scatter.reshape(-1)[gaps.cells] = np.diagonal(of_pattern).T.take(gaps.pattern, 1)
    # What is left of a gap's scatter once all the others are known is no error of its prediction.
    extra = np.maximum(scatter[group, :, row] - 1 / diagonal(at.precision)[group], 0)
    return _Waiting(
        group,
        block.source[group, row],
        at.location[group] + given.residual[group, :, row],
        missing[group, :, row],
        waits[group, :, row],
        np.sqrt(extra * at.variance_ratio[group, None]),
    )


def _determined(block: Block, model: TModel) -> tuple[Bools, Bools]:
    """The rows (groups, n) and gaps (groups, p, n) that rest on no pair never seen together."""
    rows = model.fitted[:, None] & (block.source >= 0)
    if model.together.all():
        return rows, rows[:, None]
    observed = block.observed()
    clashes = (model.together == 0).astype(float) @ observed > 0
    rows &= ~(clashes & observed).any(1)
    return rows, rows[:, None] & ~clashes


def _fill_from_donors(
    filled: Filled, rows: _Waiting, whole: DonorClass, model: TModel, confidence: float
) -> None:
    """Replace each gap's value by its donors' mean, and its quantiles where the t's are far off."""
    target, group, j = whole.target, rows.group, whole.target.j
    score, predictors = _likely_rows(rows, target, model)
    place = filled.place(rows.source, j)
    quantiles, means = filled.quantiles[:, place], filled.values[rows.source, j]
    far_out = target.logged & (quantiles[0] > np.fmax.reduce(target.values, axis=1)[group])
    lopsided = model.columns.skewed[group, j] | far_out
    step = BLOCK_CELLS // len(_PICK_NODE)
    for donors, some, own in whole.sort(group, rows.centre):
        # One linkage may hold no value of a variable that the others hold.
        some, own = (each[donors.count[own] > 0] for each in (some, own))
        at = Points(j, own[:, None], score[some], predictors[some])
        mean = target.value(group[some, None], donors.mean_size(at))
        means[some] = target.bounds.clip(j, (mean * _SIXTHS).sum(1) / 6)
        uneven = np.flatnonzero(lopsided[some] | donors.pool.piled[own])
        for start in range(0, len(uneven), step):
            part = uneven[start : start + step]
            quantiles[:, some[part]] = _donors_quantiles(
                donors, at.take(part), quantiles[:, some[part]], confidence
            )
    filled.values[rows.source, j] = means
    median, lower, upper = quantiles
    filled.quantiles[:, place] = median, np.minimum(lower, means), np.maximum(upper, means)


def _likely_rows(rows: _Waiting, target: Target, model: TModel) -> tuple[Floats, Floats]:
    """The score (rows, 3) and predictors (rows, 3, p) at each of the `_NODES`.

    The row's other gaps move together, each as it covaries with their part of the prediction.
    """
    at, j, group = model.distribution, target.j, rows.group
    slopes = at.slopes[group, j] * rows.missing
    direction = by_group(slopes[:, None], at.scatter, group)[:, 0] * rows.missing
    direction = np.nan_to_num(direction / np.vecdot(direction, slopes)[:, None], posinf=0, neginf=0)
    change = rows.unsure[:, j, None] * _NODES
    score = target.scoring.score(group[:, None], rows.centre[:, j, None] + change)
    return score, rows.centre[:, None] + change[:, :, None] * direction[:, None]


def _donors_quantiles(donors: Donors, at: Points, of_model: Floats, confidence: float) -> Floats:
    """(3, gaps): the median and limits of each gap's donors, to replace those `of_model`."""
    pool, picks = donors.pool, len(_PICK_NODE)
    start, stop = donors.windows.around(at.group, at.score, _QUANTILE_WINDOW)
    donor = start[:, _PICK_NODE] + (_PICK_PLACE * (stop - start)[:, _PICK_NODE]).astype(np.int64)
    sizes = np.sort(donors.size_of(donor, at.group, pool.trends.at(at)[:, _PICK_NODE]), axis=1)
    chance = (donors.chance(at, _QUANTILE_WINDOW) * _SIXTHS).sum(1, keepdims=True) / 6
    # Each quantile's level among the sizes that are off the bound.
    tail = (1 - confidence) / 2
    level = 1 - np.array([0.5, 1 - tail, tail]) / chance
    # A new value falls below the rth of m donors with a chance of r / (m + 1).
    count = np.minimum(stop - start, picks)[:, 1]
    rank = level * (count[:, None] + 1)
    rank[:, 1], rank[:, 2] = np.floor(rank[:, 1]), np.ceil(rank[:, 2])
    places = np.clip((rank - 0.5) / count[:, None] * picks, 0, picks - 1).astype(np.int64)
    size = np.where(level > 0, np.take_along_axis(sizes, places, 1), 0)
    found = pool.target.nearest_seen(pool.groups[at.group], size).T
    found[1:].sort(0)
    # Too few donors reach no such limit, so the t's stands if it is wider.
    few = (rank[:, 2] > count) | (tail * (donors.count[at.group[:, 0]] + 1) < 1)
    found[1, few] = np.minimum(found[1], of_model[1])[few]
    found[2, few] = np.maximum(found[2], of_model[2])[few]
    return found
