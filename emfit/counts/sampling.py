"""Variances from each record's influence, under imputed linkages and survey designs.

Both are linearised around the fit to the stacked counts. With `z` the derivative of an estimate
by a record's fitted count, linkage `l` of `m` alone would move it by `m Σ z` over that linkage's
records, and a sampling unit by `Σ w z` over its own.

An influence has shape (groups, terms, Q), with one term for each pattern. With an outcome y,
`z = a + b y`: the terms are then each pattern's `a`, followed by each pattern's `b`.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ..arrays import Bools, Floats, Ints, chunks, positive, ratio
from ..grouping import distinct, sparse
from ..pooling import barnard_rubin_df
from .sums import Counts, Replicates

# The most numbers that one working array holds; estimates are taken in batches to keep to it.
_BATCH = 2_000_000
# A variance below this share of the model's is what rounding left of zero.
_ROUNDING = 1e-10

NO_SPREAD = (
    "Some estimates have no standard error or interval: they rest on one sampling unit, or on "
    "units that agree exactly."
)


@dataclass(frozen=True)
class Squares:
    """A variance of the form `Σ factor · (matrix @ z)²`, summed over each group's rows."""

    matrix: Any  # sparse (rows, groups × terms)
    group: Ints  # (rows,)
    factor: Floats  # (rows,)
    # (rows,), what the row totals, such as a sampling unit, which other groups may share.
    # None where no two groups share anything.
    key: Ints | None = None

    def totals(self, influence: Floats) -> Floats:
        """(rows, Q)."""
        return self.matrix @ influence.reshape(-1, influence.shape[2])

    def by_group(self, groups: int) -> Any:
        """The matrix (groups, rows) that weighs each group's rows by their factors."""
        rows = len(self.group)
        return sparse(self.factor, self.group, np.arange(rows), (groups, rows))

    def variance(self, influence: Floats) -> Floats:
        groups, _, estimates = influence.shape
        by_group, result = self.by_group(groups), np.empty((groups, estimates))
        for batch in chunks(estimates, max(1, *self.matrix.shape), _BATCH):
            result[:, batch] = by_group @ self.totals(influence[:, :, batch]) ** 2
        return result

    def products(self, first: Floats, second: Floats) -> Floats:
        """(groups, Q), the covariance of each estimate of one influence with that of another."""
        return self.by_group(len(first)) @ (self.totals(first) * self.totals(second))

    def covariance(self, influence: Floats) -> Floats:
        groups, _, estimates = influence.shape
        totals = self.totals(influence)
        if groups == 1:
            return ((totals.T * self.factor) @ totals)[None]
        by_group = self.by_group(groups)
        return np.stack([by_group @ (totals * totals[:, [q]]) for q in range(estimates)], axis=1)


@dataclass(frozen=True, kw_only=True)
class ReplicateSquares(Squares):
    """A row for each replicate, whose total is `θᵣ − θ`. The `matrix` holds its weights `wᵣ`.

    A total moves by `Σ (wᵣ − w) z`. An average, whose influence sums to zero, is a ratio to the
    weight of the records that bear on it, so `wᵣ` is first scaled by their `Σ w / Σ wᵣ`. Without
    gaps, both are what a new fit would give. A replicate that has none of them adds nothing.
    """

    full: Any  # as `matrix`, for the full weights: one row for each run of replicates
    term_sums: Floats  # (groups, terms)
    patterns: int

    def totals(self, influence: Floats) -> Floats:
        groups, _, estimates = influence.shape
        moves = self.term_sums[:, :, None] * influence
        whole = abs(moves).sum(axis=1, keepdims=True)
        is_average = (moves.sum(axis=1, keepdims=True) ** 2 <= _ROUNDING * whole**2)[self.group, 0]
        bears = np.zeros_like(influence)
        by_pattern = abs(moves).reshape(groups, -1, self.patterns, estimates).sum(axis=1)
        bears[:, : self.patterns] = by_pattern > _ROUNDING * whole
        (own, full), (own_weight, full_weight) = self._sums(influence), self._sums(bears)
        rescaled = np.nan_to_num(own * full_weight / positive(own_weight) - full)
        return np.where(is_average, rescaled, own - full)

    def _sums(self, values: Floats) -> tuple[Floats, Floats]:
        """`Σ wᵣ x` and `Σ w x`, (rows, Q) each."""
        full = self.full @ values.reshape(-1, values.shape[2])
        return super().totals(values), full.repeat(len(self.group) // max(len(full), 1), axis=0)


class Sampling:
    """How the records of `counts` were drawn, for influences with `terms` terms."""

    def __init__(self, counts: Counts, terms: int) -> None:
        assert counts.detail is None
        self.counts, self.terms = counts, terms
        used = counts.fitted != 0
        if counts.design and counts.design.replicates:
            used |= counts.design.replicates.weights.any(axis=1)
        self._entries = entries = counts if used.all() else counts.take(used)
        self._scale = counts.weight_scale[entries.group]
        self._linkage = np.zeros_like(entries.group) if entries.linkage is None else entries.linkage
        self._column = entries.group * terms + entries.pattern

    def centred(self, influence: Floats) -> Floats:
        """Weights are rescaled to a fixed total, so only a departure from the mean counts."""
        if self.counts.design is None:
            return influence
        total = self._term_sums[:, None] @ influence
        records = (self._term_sums @ self.constant)[:, None, None]
        return influence - ratio(total, records) * self.constant[:, None]

    @cached_property
    def constant(self) -> Floats:
        """(terms,), the influence that is 1 for every record."""
        patterns = self.terms // (2 if self.counts.outcome else 1)
        return (np.arange(self.terms) < patterns).astype(float)

    def variance(self, influence: Floats, model: Floats) -> tuple[Floats, Floats]:
        """Each estimate's variance and degrees of freedom, both (groups, Q).

        `model` is the variance if the stacked counts were a simple random sample. A group or an
        estimate that lies within one sampling unit has no design variance: it gets NaN.
        """
        within = self.counts.linkages * model
        if self.counts.design is not None:
            within = np.maximum(sum(part.variance(influence) for part in self.within), 0)
            within[self.df <= 0] = np.nan
            if (nil := within < _ROUNDING * model).any():
                within[nil] = 0
                within[nil & self._cancels_in_units(influence, model)] = np.nan
        between = sum((part.variance(influence) for part in self.between), np.zeros_like(within))
        return rubin(within, between, model, self.df, self.counts.linkages)

    def covariance(self, influence: Floats, model: Floats) -> Floats:
        """As `variance`, for the whole matrix. Under a design the model's is not read."""
        total = self.counts.linkages * model
        if self.counts.design is not None:
            total = np.sum([part.covariance(influence) for part in self.within], axis=0)
            total[self.df <= 0] = np.nan
        total = sum((part.covariance(influence) for part in self.between), total)
        # A difference of squares can round to just below zero.
        diagonal = np.einsum("gii->gi", total)
        np.maximum(diagonal, 0, out=diagonal)
        return total

    @property
    def shared(self) -> list[Squares]:
        """The parts of the variance whose totals other groups may share."""
        return [part for part in (*self.within, *self.between) if part.key is not None]

    def own_covariance(self, first: Floats, second: Floats) -> Floats:
        """(groups, Q), between two influences, from the parts that are not `shared`."""
        if self.counts.design is None:
            return self.counts.linkages * self.independent.products(first, second)
        parts = (part.products(first, second) for part in self.within if part.key is None)
        return sum(parts, np.zeros((len(first), first.shape[2])))

    @cached_property
    def df(self) -> Floats:
        return sampling_df(self.counts)

    @cached_property
    def independent(self) -> Squares:
        """`Σ z²`: the variance if the stacked counts were a simple random sample."""
        entries, y = self._entries, self._entries.outcome
        sums = [entries.weight, *((y.total, y.squares) if y else ())]
        return self._record_squares([each * self._scale for each in sums])

    @cached_property
    def within(self) -> list[Squares]:
        """Under a design, the variance of one average linkage.

        It is `Σ (1 − f) · n/(n−1) · (Σ t² − (Σ t)²/n)` over strata, where `n` units with totals `t`
        are the share `f` of all. A unit alone in its stratum is centred on the mean of all units.
        """
        design, y = self._entries.design, self._entries.outcome
        if design is None:
            return []
        if design.replicates:
            return [self._replicate_squares(design.replicates)]
        units, alone = design.units_in_stratum, design.units_in_stratum <= 1
        unsampled = np.ones(len(units)) if design.sampled is None else 1 - design.sampled
        each = self.counts.linkages * unsampled * np.where(alone, 1, units / positive(units - 1))
        means = np.where(alone, 0, -each / positive(units))[design.stratum]
        centring = [self._squares(means, self._key(design.stratum))]
        if (lone := each * alone * (units > 0)).any():
            # With c their factors, Σ c (t − t̄)² = Σ c t² + Σ c · (t̄ − t̄ₗ)² − Σ c · t̄ₗ².
            mean = (lone / lone.sum())[design.stratum]
            centring.append(self._squares(lone.sum(), self._linkage, 1 / units.sum() - mean))
            centring.append(self._squares(-lone.sum(), self._linkage, mean))
        factor = each[design.stratum]
        if design.unit is not None:
            return [*centring, self._squares(factor, self._key(design.unit))]
        given = [design.weight_squares, *((y.reweighted_total, y.reweighted_squares) if y else ())]
        sums = [each * self._scale**2 * factor for each in given if each is not None]
        assert len(sums) == len(given)
        return [*centring, self._record_squares(sums)]

    @cached_property
    def between(self) -> list[Squares]:
        """`(1 + 1/m)` times the variance between the `m` linkages."""
        if (m := self.counts.linkages) == 1:
            return []
        factor = (1 + 1 / m) * m**2 / (m - 1)
        return [self._squares(factor, self._linkage), self._squares(-factor / m, 0)]

    @cached_property
    def _term_sums(self) -> Floats:
        return self.counts.term_sums(self.terms)

    def _key(self, number: Ints) -> Ints:
        """A stratum or a unit in one linkage."""
        return number * self.counts.linkages + self._linkage

    def _squares(
        self, factor: Floats | float, key: Ints | int, times: Floats | float = 1.0
    ) -> Squares:
        """One square for each group and `key`, of the total over its entries, each `times` over."""
        entries, y = self._entries, self._entries.outcome
        keys, scale = np.broadcast_to(key, entries.group.shape), self._scale * times
        first, row = distinct(entries.group, keys)
        shape = len(first), entries.groups * self.terms
        matrix = sparse(entries.weight * scale, row, self._column, shape)
        if y:
            matrix += sparse(y.total * scale, row, self._column + self.terms // 2, shape)
        factors = np.broadcast_to(factor, row.shape)
        return Squares(matrix, entries.group[first], factors[first], keys[first])

    def _replicate_squares(self, replicates: Replicates) -> Squares:
        """One square for each group, linkage and replicate."""
        entries, y, m = self._entries, self._entries.outcome, self.counts.linkages
        size, full = len(replicates.scales), self._squares(1.0, self._linkage)
        assert full.key is not None
        _, run = distinct(entries.group, self._linkage)
        row = (run[:, None] * size + np.arange(size)).ravel()
        shape = len(full.group) * size, entries.groups * self.terms

        def placed(sums: Floats, column: Ints) -> Any:
            return sparse((sums * self._scale[:, None]).ravel(), row, column.repeat(size), shape)

        matrix = placed(replicates.weights, self._column)
        if y:
            assert y.replicate_totals is not None
            matrix += placed(y.replicate_totals, self._column + self.terms // 2)
        return ReplicateSquares(
            matrix,
            full.group.repeat(size),
            np.tile(m * replicates.scales, len(full.group)),
            (full.key[:, None] * size + np.arange(size)).ravel(),
            full=full.matrix,
            term_sums=self._term_sums,
            patterns=int(self.constant.sum()),
        )

    def _record_squares(self, sums: list[Floats]) -> Squares:
        """`Σ c z²` over records, from each entry's `Σ c` and, with an outcome, `Σ c y`, `Σ c y²`.

        For a pattern that is `Σ c · (a + b ȳ)² + Σ c (y − ȳ)² · b²`.
        """
        first, row = distinct(self._column)
        factor, *moments = (np.bincount(row, each, len(first)).astype(float) for each in sums)
        a, group, rows = self._column[first], self._entries.group[first], np.arange(len(first))
        columns, ones = self.counts.groups * self.terms, np.ones(len(first))
        if not moments:
            return Squares(sparse(ones, rows, a, (len(rows), columns)), group, factor)
        mean, b = ratio(moments[0], factor), a + self.terms // 2
        places = np.r_[rows, rows, rows + len(rows)], np.r_[a, b, b]
        matrix = sparse(np.r_[ones, mean, ones], *places, (2 * len(rows), columns))
        scatter = np.maximum(moments[1] - mean * moments[0], 0)
        return Squares(matrix, np.r_[group, group], np.r_[factor, scatter])

    def _cancels_in_units(self, influence: Floats, model: Floats) -> Bools:
        """Whether records move an estimate but no unit does, as when they all lie in one.

        The zero that linearisation gives then is no measurement, unlike that of a stratum's share.
        """
        design = self._entries.design
        if design and design.replicates:
            return self.within[0].variance(abs(influence)) > _ROUNDING * model
        if design is None or design.unit is None:
            return np.zeros(model.shape, dtype=bool)
        by_pattern, by_unit = (
            self._squares(1.0, key).variance(influence)
            for key in (self._entries.pattern, design.unit)
        )
        return (by_unit < _ROUNDING * by_pattern) & (by_pattern > _ROUNDING * model)


def rubin(
    within: Floats, between: Floats, model: Floats, df: Floats, m: int
) -> tuple[Floats, Floats]:
    """The total variance and its degrees of freedom, from the `df` (groups,) of `within`."""
    between = np.where(between < _ROUNDING * model, 0, between)
    df = np.repeat(np.maximum(df, 1)[:, None], within.shape[1], axis=1)
    if m > 1:
        df = np.fmax(barnard_rubin_df(within, between / (1 + 1 / m), m, df), 1)
    return within + between, df


def sampling_df(counts: Counts) -> Floats:
    """The degrees of freedom of one linkage's variance, (groups,): units less strata.

    A group counts the units that hold some of its weight, and loses one for each stratum that it
    fills, since only there does the stratum's mean use one up.
    """
    if counts.detail:
        parts = counts.split(chunks(counts.groups, 4 * counts.detail.width))
        return np.concatenate([sampling_df(part) for _, part in parts])
    design = counts.design
    if design is None:
        return counts.by_group(counts.n) / counts.linkages - 1
    if design.replicates:
        return _replicate_df(counts, design.replicates)
    used = design.weight != 0
    group, stratum = counts.group[used], design.stratum[used]
    units = counts.counted[used] / counts.linkages
    if design.unit is not None:
        first, _ = distinct(group, design.unit[used])
        group, stratum, units = group[first], stratum[first], np.ones(len(first))
    first, row = distinct(group, stratum)
    filled = np.bincount(row, units) > design.units_in_stratum[stratum[first]] - 1e-6
    strata = np.bincount(group[first], filled, counts.groups)
    return np.bincount(group, units, counts.groups) - np.maximum(strata, 1).astype(float)


def _replicate_df(counts: Counts, replicates: Replicates) -> Floats:
    """A group has the share of the design's that belongs to the replicates which change it.

    In a jackknife those are the replicates of its strata. Other methods hide the strata.
    """
    entries = len(counts.n)
    by_group = sparse(np.ones(entries), counts.group, np.arange(entries), (counts.groups, entries))
    changes = by_group @ ~np.isclose(replicates.weights, counts.weight[:, None], 1e-6, 0) > 0
    df = replicates.df * (changes @ replicates.scales) / replicates.scales.sum()
    return np.minimum(counts.by_group(counts.counted) / counts.linkages - 1, np.maximum(df, 1))
