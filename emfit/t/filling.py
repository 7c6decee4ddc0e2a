"""Filled values: means on the variables' own scales, with medians and limits inside the bounds."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from ..arrays import Bools, Floats, Ints
from .blocks import BLOCK_CELLS, Block
from .donors import Column, Donors, completed_rows, predictions
from .expectation import condition, robust_weight
from .model import Model
from .prediction import margins

# Gauss and Hermite's rule for a normal's mean, with its weights in sixths.
_NODES = ((-(3**0.5), 1), (0.0, 4), (3**0.5, 1))
# A window needs 39 donors for 95% limits. Quantiles are read from 6 times this many.
_QUANTILE_WINDOW, _PICKS = 40, 20


@dataclass(frozen=True)
class Filled:
    """On the variables' own scales. A gap that the data do not determine stays NaN."""

    values: Floats  # (rows, variables); observed values are unchanged, and gaps hold their means
    median: Floats  # (rows, variables); NaN where the value was observed
    ci_lower: Floats
    ci_upper: Floats
    robust_weight: Floats  # (rows,); near 1 for a typical row and near 0 for an outlier

    @classmethod
    def blank(cls, values: Floats) -> "Filled":
        median, lower, upper = (np.full(values.shape, np.nan) for _ in range(3))
        return cls(values.copy(), median, lower, upper, np.full(len(values), np.nan))


@dataclass(frozen=True)
class _Gaps:
    """Some gaps of one variable. Arrays are (gaps,), in standardised units."""

    group: Ints
    source: Ints
    centre: Floats
    unsure: Floats  # the standard deviation of the prediction, owing to the row's other gaps

    def take(self, some: Ints | Bools) -> "_Gaps":
        return _Gaps(self.group[some], self.source[some], self.centre[some], self.unsure[some])


@np.errstate(all="ignore")
def fill(
    filled: Filled,
    blocks: Iterable[Block],
    donor_blocks: Iterable[Block],
    model: Model,
    confidence: float,
) -> None:
    """Write the rows of `blocks` in `filled`. `donor_blocks` hold rows that were fitted."""
    asymmetric = _asymmetric(model)
    waiting: dict[int, list[_Gaps]] = {}
    for block in blocks:
        for j, gaps in _fill_from_model(filled, block, model, confidence, asymmetric):
            waiting.setdefault(j, []).append(gaps)
    if not waiting:
        return
    # Noise of its own makes the filled values the same for every seed.
    noise = np.random.default_rng(0).standard_normal
    completed, source = completed_rows(
        donor_blocks, model.distribution, lambda block: noise(block.values.shape[:0:-1]).T
    )
    for j, parts in waiting.items():
        column = Column.of(model, j, source)
        donors = Donors(column, predictions(completed, model.distribution, j))
        for gaps in parts:
            _fill_from_donors(filled, gaps, donors, confidence)


def _asymmetric(model: Model) -> Bools:
    """(groups, p): where the t's centre is no mean, for a transform, a skew or a bound close by."""
    columns, bounds = model.columns, model.observed.bounds
    room = np.minimum(columns.centre - bounds.lower, bounds.upper - columns.centre)
    asymmetric = columns.skewed | (room < 3 * columns.scale)
    asymmetric[:, columns.variables.transformed] = True
    return asymmetric


def _fill_from_model(
    filled: Filled, block: Block, model: Model, confidence: float, asymmetric: Bools
) -> list[tuple[int, _Gaps]]:
    """Give each gap the centre and limits of its t, and return those that need donors."""
    at = model.distribution
    given = condition(block, at)
    weight = robust_weight(at.df, block.seen, given.distance)
    margin = margins(block, given, weight, model, confidence)
    scatter = np.zeros(block.values.shape)
    for gaps, residual_scatter in zip(block.gaps, given.scatters, strict=True):
        scatter.reshape(-1)[gaps.cells] = np.diagonal(residual_scatter).T.take(gaps.pattern, 1)
    rows_known, gaps_known = _determined(block, model)
    filled.robust_weight[block.source[rows_known]] = weight[rows_known]
    waiting = []
    for j, (group, row), source in model.gaps_to_fill(block, gaps_known):
        centre = at.location[group, j] + given.residual[group, j, row]
        half = margin[group, j, row]
        quantiles = model.restore(j, group, centre + [[0], [-1], [1]] * half)
        filled.values[source, j] = quantiles[0]
        filled.median[source, j], filled.ci_lower[source, j], filled.ci_upper[source, j] = quantiles
        if (some := asymmetric[group, j]).any():
            extra = np.maximum(scatter[group, j, row] - 1 / at.precision[group, j, j], 0)
            unsure = np.sqrt(extra * at.variance_ratio[group])
            waiting.append((j, _Gaps(group, source, centre, unsure).take(some)))
    return waiting


def _determined(block: Block, model: Model) -> tuple[Bools, Bools]:
    """The rows (groups, n) and gaps (groups, p, n) that rest on no pair never seen together."""
    rows = model.fitted[:, None] & (block.source >= 0)
    if model.together.all():
        return rows, rows[:, None]
    observed = block.observed()
    clashes = (model.together == 0).astype(float) @ observed > 0
    rows &= ~(clashes & observed).any(1)
    return rows, rows[:, None] & ~clashes


def _fill_from_donors(filled: Filled, gaps: _Gaps, donors: Donors, confidence: float) -> None:
    j, gaps = donors.column.j, gaps.take(donors.column.count[gaps.group] > 0)
    lopsided = (donors.column.share_at_bounds > 0) | donors.column.model.columns.skewed[:, j]
    far_out = donors.column.logged & (
        filled.median[gaps.source, j] > donors.column.largest[gaps.group]
    )
    uneven = np.flatnonzero(lopsided[gaps.group] | far_out)
    step = BLOCK_CELLS // (6 * _PICKS)
    for start in range(0, len(uneven), step):
        _quantiles_from_donors(filled, gaps.take(uneven[start : start + step]), donors, confidence)
    means = (
        sixths / 6 * donors.mean(gaps.group, gaps.centre + node * gaps.unsure)
        for node, sixths in _NODES
    )
    cells = gaps.source, j
    filled.values[cells] = mean = donors.column.bounds.clip(j, sum(means, np.zeros(1)))
    filled.ci_lower[cells] = np.minimum(filled.ci_lower[cells], mean)
    filled.ci_upper[cells] = np.maximum(filled.ci_upper[cells], mean)


def _quantiles_from_donors(filled: Filled, gaps: _Gaps, donors: Donors, confidence: float) -> None:
    """The median and limits of a gap's donors, for where those of the t would be far off."""
    group, j, picks = gaps.group[:, None], donors.column.j, []
    for node, sixths in _NODES:
        predicted = (gaps.centre + node * gaps.unsure)[:, None]
        start, stop = donors.windows.around(group, predicted, _QUANTILE_WINDOW)
        evenly = (np.arange(sixths * _PICKS) + 0.5) / (sixths * _PICKS)
        donor = start + (evenly * (stop - start)).astype(np.int64)
        picks.append(donors.value(group, predicted, donor, 0))
        if node == 0:
            size = np.minimum(stop - start, 6 * _PICKS)
    ordered = np.sort(np.concatenate(picks, axis=1), axis=1)
    # A new value falls below the rth of m donors with a chance of r / (m + 1).
    rank = np.floor((1 - confidence) / 2 * (size + 1))
    low = (np.maximum(rank - 0.5, 0) / size * 6 * _PICKS).astype(np.int64)
    places = np.hstack([np.full_like(low, 3 * _PICKS), low, -1 - low])
    quantiles = np.take_along_axis(ordered, places, 1)
    beyond = donors.windows.beyond(group, gaps.centre[:, None])
    median, lower, upper = donors.column.nearest_known(group, quantiles, beyond).T
    cells, few = (gaps.source, j), rank[:, 0] < 1
    filled.median[cells] = median
    filled.ci_lower[cells] = np.where(few, np.minimum(lower, filled.ci_lower[cells]), lower)
    filled.ci_upper[cells] = np.where(few, np.maximum(upper, filled.ci_upper[cells]), upper)
