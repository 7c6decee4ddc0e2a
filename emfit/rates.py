"""Rates: a weighted sum of estimated numbers of records, y = Σ w x, over the strata of a cell.

For a crude rate w is one over the people. For a directly standardised one it is each stratum's
share of the standard, over its people. The fit holds the group's n records fixed, so

    v = var(y | n) + y² / n,

which is Poisson's Σ w² x where nothing is missing. The limits are Fay and Feuer's (1997) gamma
limits for that mean and variance. With one w and no gaps they are the exact ones.
"""

from collections.abc import Sequence
from math import prod

import numpy as np
from scipy.special import gammaincinv

from .arrays import Floats, only_where, positive, ratio
from .counts.fitted import Estimator
from .counts.linearised import Linearised
from .counts.quantity import RATIO, Total
from .counts.variance import Variance, critical_value, reported
from .effects.layout import Layout, TableQuantity
from .effects.tables import FittedTable
from .grouping import sparse
from .results import Estimates


class WeightedShares(TableQuantity):
    """For each cell of the `columns`, the sum of its slots' shares times their `weights`."""

    scale = RATIO

    def __init__(
        self, layout: Layout, columns: Sequence[int], strata: Sequence[int], weights: Floats
    ) -> None:
        """`weights` (groups or 1, slots) differ by the columns `strata`."""
        self.layout, self.weights, self.variables = layout, weights, [*columns, *strata]
        cell, cells = np.zeros(layout.slots, np.int64), 1
        for level in map(layout.level, columns):
            cell, cells = cell * (level.max() + 1) + level, cells * (int(level.max()) + 1)
        self._summing = sparse(np.ones(len(cell)), np.arange(len(cell)), cell, (len(cell), cells))

    def value(self, table: Floats) -> Floats:
        return np.maximum(self.slopes(table, table[:, None])[:, 0], 0)

    def gradient(self, table: Floats) -> Floats:
        return self._summing.T.toarray() * self.weights[:, None]

    def slopes(self, table: Floats, directions: Floats) -> Floats:
        weighted = directions[..., : self.layout.slots] * self.weights[:, None]
        sums = weighted.reshape(-1, self.layout.slots) @ self._summing
        return sums.reshape(*weighted.shape[:2], -1)


def stratum_weights(people: Floats, standard: Floats | None, over: Sequence[int]) -> Floats:
    """w, for `people` (groups, levels of each adjuster...) and a rate `over` some of those axes.

    It is crude without a `standard` (1, levels...), and NaN where there are no people. A stratum
    with no people adds nothing to a standardised rate.
    """
    everyone = positive(people.sum(tuple(over), keepdims=True))
    if standard is None:
        return 1 / everyone
    share = standard / positive(standard.sum(tuple(over), keepdims=True))
    return only_where(everyone > 0, share / np.where(people > 0, people, np.inf))


def rates(
    fitted: FittedTable[Linearised],
    rows: Estimator,
    columns: Sequence[int],
    adjusters: Sequence[int],
    weights: Floats,
    known: Floats,
) -> Estimates:
    """(rows, Q), of each cell of the `columns`, or of all records if there are none.

    `weights` are `stratum_weights` for the `rows` of `fitted`, and then for any groups that have
    no records. `known` (rows,) is how many records show all that the rate needs.
    """
    varying = [at for at, size in zip(adjusters, weights.shape[1:], strict=True) if size > 1]
    strata = [at for at in varying if at not in columns]
    layout = fitted.layout([*columns, *strata])
    largest = _largest(weights, adjusters, columns, fitted.levels)
    has_people = ~np.isnan(largest)
    # The fit judges what is determined on a scale of shares, so its weights are at most 1.
    unit = np.nan_to_num(weights).reshape(len(weights), -1).max(1)[:, None]
    levels = (layout.level(at) if at in varying else [0] * layout.slots for at in adjusters)
    by_slot = np.nan_to_num(weights)[:, *levels].reshape(len(weights), -1) / positive(unit)
    parts, end, usual = [], 0, fitted.counts.weight.sum() / fitted.counts.counted.sum()
    for run, part in rows.runs():
        quantity = WeightedShares(layout, columns, strata, np.nan_to_num(by_slot[run]))
        records = part.counts.by_group(part.counts.counted) / part.counts.linkages
        weight = np.where(records > 0, ratio(part.counts.size, records), usual)
        value, variance, naive = _counted(part, quantity, records[:, None], weight[:, None])
        value, naive = (only_where(has_people[run], x * unit[run]) for x in (value, naive))
        variance = variance._replace(total=variance.total * unit[run] ** 2)
        # One more record with these levels stands for its share of those with gaps, too.
        stands_for = weight * (records + 1) / (np.minimum(known[run], records) + 1)
        more = largest[run] * stands_for[:, None]
        parts.append(_with_limits(value, variance, naive, more, part.confidence))
        end = run.stop
    # A sample of clusters says nothing about a group that it did not reach.
    design, nothing = fitted.counts.design, np.where(has_people[end:], 0.0, np.nan)
    is_clustered = design is not None and (design.unit is not None or bool(design.replicates))
    variance = Variance(nothing, nothing + (np.nan if is_clustered else 0), None)
    more = largest[end:] * usual
    return Estimates.joined(
        [*parts, _with_limits(nothing, variance, nothing, more, part.confidence)]
    )


def gamma_limits(
    value: Floats, variance: Floats, more: Floats, confidence: float
) -> tuple[Floats, Floats]:
    """Quantiles of gammas with this mean and variance, the upper after adding a record's `more`."""

    def quantile(mean: Floats, variance: Floats, chance: float) -> Floats:
        return gammaincinv(mean**2 / positive(variance), chance) * variance / positive(mean)

    lower = np.where(value == 0, 0 * variance, quantile(value, variance, (1 - confidence) / 2))
    return lower, quantile(value + more, variance + more**2, (1 + confidence) / 2)


def _counted(
    part: Linearised, quantity: WeightedShares, records: Floats, weight: Floats
) -> tuple[Floats, Variance, Floats]:
    """Σ w x, its variance v, and its naive value. A group has `records` of this mean `weight`."""
    counts, size = part.counts, part.counts.size[:, None]
    if quantity.variables:
        value, naive = part.value(quantity) * size, part.naive(quantity) * size
        model, total, df = part.variance(Total(quantity))
    else:  # the number of records needs no fit
        value = naive = size
        model = total = np.zeros_like(size)
        each, df = ratio(size, counts.by_group(counts.fitted)[:, None]), None
        if not counts.is_simple:
            z = each[:, None] * part.sampling.constant[:, None]
            total, df = part.sampling.variance(z, model)
    value, naive, model, total = (np.where(size > 0, x, 0) for x in (value, naive, model, total))
    m = counts.linkages
    poisson = m * model + ratio(np.nan_to_num(value) ** 2, records)
    if counts.design is not None:
        # The design's variance has the group's size in it, but is nil for a census.
        return value, Variance(model, np.maximum(total, poisson / weight), df), naive
    between = np.maximum(total - m * model, 0)
    df = (m - 1) * ((poisson + between) / positive(between)) ** 2
    return value, Variance(model, poisson + between, np.nan_to_num(df, nan=np.inf)), naive


def _with_limits(
    value: Floats, variance: Variance, naive: Floats, more: Floats, confidence: float
) -> Estimates:
    """Few degrees of freedom count as a larger variance, by Student's quantile over the normal."""
    widening = variance.multiple(confidence) / critical_value(confidence)
    limits = gamma_limits(value, variance.total * widening**2, more, confidence)
    return reported(value, variance.error, limits, naive)


def _largest(
    weights: Floats, adjusters: Sequence[int], columns: Sequence[int], shape: Sequence[int]
) -> Floats:
    """(rows, Q), the largest w among each cell's strata."""
    summed = tuple(axis for axis, at in enumerate(adjusters, 1) if at not in columns)
    cells = prod(sizes := [shape[at] for at in columns])
    level = dict(zip(columns, np.indices(sizes).reshape(len(sizes), cells), strict=True))
    places = (level.get(at, np.zeros(cells, np.int64)) for at in adjusters)
    largest = weights.max(summed, keepdims=True)[:, *places].reshape(len(weights), -1)
    return np.broadcast_to(largest, (len(weights), cells))
