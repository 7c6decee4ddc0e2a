"""Variances where records are not one simple random sample: imputed linkages and survey designs.

Both are linearised around the fit to the stacked counts. With `z` the derivative of an estimate
by the count of a record's pattern, linkage `l` of `m` alone would move it by `m Σ z` over that
linkage's records, and a sampling unit by `Σ w z` over its own.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..arrays import Bools, Floats, Ints
from ..pooling import barnard_rubin_df
from .linear import chunks
from .sums import Counts, Design

# The most numbers that one working array holds; estimates are taken in batches to keep to it.
_BATCH = 2_000_000
# A variance below this share of the model's is what rounding left of zero.
_ROUNDING = 1e-10

NO_SPREAD = (
    "Some estimates have no standard error or interval: they rest on one sampling unit, or on "
    "units that agree exactly."
)


def needs_correction(tally: Counts) -> bool:
    """Whether the inverse information of the stacked fit is the wrong variance."""
    return tally.linkages > 1 or tally.design is not None


def fitted_counts(tally: Counts) -> Floats:
    """The counts to fit, (entries,): `n`, or weights that sum to a group's `counted`."""
    if tally.design is None:
        return tally.n
    return tally.design.weight * _weight_scale(tally, tally.design)[tally.group]


def corrected_variance(
    tally: Counts, influence: Floats, model_variance: Floats
) -> tuple[Floats, Floats]:
    """Each estimate's variance and degrees of freedom, both (groups, Q).

    `influence` (groups, patterns, Q) is the derivative of each estimate by the stacked fitted
    count of each pattern, and `model_variance` (groups, Q) the inverse information of that fit.
    A group or an estimate that lies within one sampling unit has no design variance: it gets NaN.
    """
    if not needs_correction(tally):
        return model_variance, np.full(model_variance.shape, np.inf)
    within, between = _within_and_between(tally, influence, model_variance, _Squares.variance)
    nil = within < _ROUNDING * model_variance
    within[nil], between[between < _ROUNDING * model_variance] = 0, 0
    if nil.any():
        within[nil & _cancels_in_units(tally, influence, model_variance)] = np.nan
    total = within + between
    df = np.broadcast_to(np.maximum(sampling_df(tally), 1)[:, None], total.shape)
    if tally.linkages == 1:
        return total, df.copy()
    m = tally.linkages
    return total, np.fmax(barnard_rubin_df(within, between / (1 + 1 / m), m, df), 1)


def corrected_covariance(tally: Counts, influence: Floats, model_covariance: Floats) -> Floats:
    """As `corrected_variance`, for the whole matrix. Under a design the model's is not read."""
    within, between = _within_and_between(tally, influence, model_covariance, _Squares.covariance)
    return within + between


def sampling_df(tally: Counts) -> Floats:
    """The degrees of freedom of one linkage's variance, (groups,): units less strata.

    A group counts the units that hold some of its weight, and loses one for each stratum that it
    fills, since only there does the stratum's mean use one up.
    """
    design = tally.design
    if design is None:
        return np.bincount(tally.group, tally.n, tally.groups) / tally.linkages - 1
    used = design.weight > 0
    group, stratum = tally.group[used], design.stratum[used]
    units = tally.counted[used] / tally.linkages
    if design.unit is not None:
        first, _ = _number(group, design.unit[used])
        group, stratum, units = group[first], stratum[first], np.ones(len(first))
    first, row = _number(group, stratum)
    filled = np.bincount(row, units) > design.units_in_stratum[stratum[first]] - 1e-6
    strata = np.bincount(group[first], filled, tally.groups)
    return np.bincount(group, units, tally.groups) - np.maximum(strata, 1).astype(float)


@dataclass(frozen=True)
class _Squares:
    """A variance of the form `Σ factor · (totals @ z)²`, summed over each group's rows."""

    totals: Any  # sparse (rows, groups × patterns)
    group: Ints  # (rows,), ascending
    factor: Floats  # (rows,)

    def variance(self, influence: Floats) -> Floats:
        groups, _, estimates = influence.shape
        by_group = self._by_group(groups)
        result = np.empty((groups, estimates))
        for batch in chunks(estimates, max(1, *self.totals.shape), _BATCH):
            result[:, batch] = by_group @ self._totals(influence[:, :, batch]) ** 2
        return result

    def covariance(self, influence: Floats) -> Floats:
        groups, _, estimates = influence.shape
        totals = self._totals(influence)
        if groups == 1:
            return ((totals.T * self.factor) @ totals)[None]
        by_group = self._by_group(groups)
        return np.stack([by_group @ (totals * totals[:, [q]]) for q in range(estimates)], axis=1)

    def _totals(self, influence: Floats) -> Floats:
        return self.totals @ influence.reshape(-1, influence.shape[2])

    def _by_group(self, groups: int) -> Any:
        rows = len(self.group)
        return _sparse(self.factor, self.group, np.arange(rows), (groups, rows))


def _within_and_between(
    tally: Counts, influence: Floats, model: Floats, measure: Callable[[_Squares, Floats], Floats]
) -> tuple[Floats, Floats]:
    """Rubin's two parts: one average linkage's variance, and `(1 + 1/m)` times that between."""
    m, patterns = tally.linkages, influence.shape[1]
    entries = _Entries(tally, patterns)
    if tally.design is None:
        within = m * model
    else:
        # Weights are rescaled to a fixed total, so only a record's departure from the mean counts.
        influence = influence - entries.mean(influence)
        parts = entries.design_parts(tally.design)
        within = m * np.sum([measure(part, influence) for part in parts], axis=0)
        within[sampling_df(tally) <= 0] = np.nan
    between = np.zeros_like(within)
    if m > 1:
        factor = (1 + 1 / m) * m**2 / (m - 1)
        between += measure(entries.totals(factor, entries.linkage), influence)
        between -= measure(entries.totals(factor / m), influence)
    return _without_negative_variance(within), _without_negative_variance(between)


def _cancels_in_units(tally: Counts, influence: Floats, model_variance: Floats) -> Bools:
    """Whether records move an estimate but no unit does, as when they all lie in one: (groups, Q).

    The zero that linearisation gives then is no measurement, unlike that of a stratum's own share.
    """
    if tally.design is None or tally.design.unit is None:
        return np.zeros(model_variance.shape, dtype=bool)
    entries = _Entries(tally, influence.shape[1])
    centred = influence - entries.mean(influence)
    by_pattern, by_unit = (
        entries.totals(1.0, key).variance(centred)
        for key in (tally.pattern[entries.used], tally.design.unit[entries.used])
    )
    return (by_unit < _ROUNDING * by_pattern) & (by_pattern > _ROUNDING * model_variance)


class _Entries:
    """The entries of a tally that carry weight, and sums over them."""

    def __init__(self, tally: Counts, patterns: int) -> None:
        counts = fitted_counts(tally)
        self.tally, self.used = tally, counts > 0
        self.counts, self.group = counts[self.used], tally.group[self.used]
        self.cell = self.group * patterns + tally.pattern[self.used]
        self.cells = tally.groups * patterns
        self.linkage = 0 * self.group if tally.linkage is None else tally.linkage[self.used]

    def totals(self, factor: Floats | float, *keys: Ints) -> _Squares:
        """One square for each group and combination of `keys`, of the total over its entries."""
        first, row = _number(self.group, *keys)
        totals = _sparse(self.counts, row, self.cell, (len(first), self.cells))
        return _Squares(totals, self.group[first], np.broadcast_to(factor, row.shape)[first])

    def mean(self, influence: Floats) -> Floats:
        """The weighted mean of each group's influence, (groups, 1, Q)."""
        groups = self.tally.groups
        shares = self.counts / np.bincount(self.group, self.counts, groups)[self.group]
        means = _sparse(shares, self.group, self.cell, (groups, self.cells))
        return (means @ influence.reshape(self.cells, -1))[:, None, :]

    def design_parts(self, design: Design) -> Iterator[_Squares]:
        """`Σ n/(n−1) · (Σ t² − (Σ t)²/n)` over strata of `n` units with totals `t`."""
        stratum = design.stratum[self.used]
        units = design.units_in_stratum[stratum]
        yield self.totals(-1 / (units - 1), self.linkage, stratum)
        if design.unit is not None:
            yield self.totals(units / (units - 1), self.linkage, design.unit[self.used])
            return
        assert design.weight_squares is not None
        scale = _weight_scale(self.tally, design)[self.group]
        squares = design.weight_squares[self.used] * scale**2 * units / (units - 1)
        first, row = _number(self.cell)
        rows = len(first)
        picks = _sparse(np.ones(rows), np.arange(rows), self.cell[first], (rows, self.cells))
        yield _Squares(picks, self.group[first], np.bincount(row, squares).astype(float))


def _without_negative_variance(spread: Floats) -> Floats:
    """A difference of squares can round to just below zero."""
    if spread.ndim == 2:
        return np.maximum(spread, 0)
    diagonal = np.arange(spread.shape[1])
    spread[:, diagonal, diagonal] = np.maximum(spread[:, diagonal, diagonal], 0)
    return spread


def _weight_scale(tally: Counts, design: Design) -> Floats:
    records = np.bincount(tally.group, tally.counted, tally.groups)
    weight = np.bincount(tally.group, design.weight, tally.groups)
    return np.divide(records, weight, out=np.zeros(tally.groups), where=weight > 0)


def _number(*keys: Ints) -> tuple[Ints, Ints]:
    """Number the distinct combinations of `keys` in order: each one's first entry, each entry's."""
    combined = np.ravel_multi_index(keys, [int(key.max(initial=0)) + 1 for key in keys])
    _, first, row = np.unique(combined, return_index=True, return_inverse=True)
    return first, row


def _sparse(values: Floats, rows: Ints, columns: Ints, shape: tuple[int, int]) -> Any:
    from scipy.sparse import csr_array  # slow to import, and plain samples never need it

    return csr_array((values, (rows, columns)), shape=shape)
