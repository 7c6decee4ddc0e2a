"""Groups together: the sum of their completed tables.

Gaps differ between groups, which one fit to their pooled counts would ignore. That fit only divides
the records of groups that cannot be estimated alone. With N the records of all groups together and
θ their table, a record of group g moves θ by `(N_g z + θ_g − θ) / N`, where z is its influence on
its own group's θ_g. A model whose gaps are known, as a diary's are, uses the pooled fit itself.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np

from ..arrays import Floats, Ints, only_where, positive, ratio
from ..checks import check_limit
from ..grouping import distinct
from .fitted import Estimator, Fitted
from .linearised import Linearised, Summed
from .quantity import Cells, Quantity
from .variance import Variance

MAX_SQUARES = 70_000_000


class Together(Estimator):
    """A row for each set of groups that share an `owner` (groups,), numbered from 0."""

    def __init__(self, fitted: Fitted[Linearised], owner: Ints) -> None:
        self.owner, self._fitted = owner, fitted
        self.summed = fitted.summed(owner)
        # Whether the `pooled` fit divides the records of a group that has no estimates.
        self.borrows = self.summed is None
        if self.borrows and not fitted.pools_groups:
            self.summed = SummedTables(fitted, owner, self.pooled)

    @cached_property
    def pooled(self) -> Fitted[Linearised]:
        """The model fitted to each set's pooled counts."""
        return self._fitted.refit(self._fitted.counts.regrouped(self.owner))

    def runs(self) -> Iterator[tuple[slice, Linearised]]:
        if self.summed:
            yield slice(0, self.summed.counts.groups), self.summed
        else:
            yield from self.pooled.runs()

    def influence_on(self, quantity: Quantity) -> Callable[[slice, Linearised], Floats]:
        """For a run of the groups, their records' influence on the estimate of their own set."""
        z = np.concatenate([part.record_influence(quantity) for _, part in self.runs()])
        z *= (self.summed or self.pooled).counts.weight_scale[:, None, None]

        def of(run: slice, part: Linearised) -> Floats:
            own = self.summed.by_group(z, run) if self.summed else z[self.owner[run]]
            scale = part.counts.weight_scale[:, None, None]
            return own * ratio(scale > 0, scale)

        return of


class SummedTables(Summed):
    """Its patterns are the pairs of a group and a pattern that occur in each set."""

    def __init__(
        self, fitted: Fitted[Linearised], owner: Ints, pooled_fit: Fitted[Linearised]
    ) -> None:
        self._members = fitted.unsmoothed()
        own, pooled, tables = fitted.counts, pooled_fit.counts, self._members.value(Cells())
        if next(fitted.runs())[1].with_errors:
            what = "The errors of groups together would take {} numbers"
            remedy = "Use fewer variables or levels, or fewer `by` columns."
            check_limit(pooled.groups * tables.shape[1] ** 2, MAX_SQUARES, what, remedy)
        self.pooled = pooled_fit.whole
        self.confidence, self.with_errors = self.pooled.confidence, self.pooled.with_errors

        example, pair = distinct(pooled.group, own.group, own.pattern)
        self._group, self._pattern = own.group[example], own.pattern[example]
        self._set = owner[self._group]
        self._place = np.arange(len(example)) - np.searchsorted(self._set, self._set)
        self._moments = 2 if own.outcome else 1
        self.terms = self._moments * (int(self._place.max()) + 1)
        super().__init__(owner, own, replace(pooled, pattern=self._place[pair]))

        is_small = own.by_group(own.fitted) < self.pooled.least_records[owner]
        self.borrowing = (np.isnan(tables.sum(1)) | is_small) & (own.size > 0)
        self._tables = np.where(self.borrowing[:, None], 0, np.nan_to_num(tables))
        self._divided = pooled.term_sums(self.pooled.terms, self.borrowing[own.group])
        self._records = positive(pooled.by_group(pooled.fitted))
        self.table = only_where(pooled.size[:, None] > 0, self.average(self._tables))
        self._borrows = np.bincount(owner, self.borrowing) > 0
        if (sets := self._borrows).any():
            self.table[sets] += (self.pooled.divide(self._divided) / self._records[:, None])[sets]

    @cached_property
    def directions(self) -> Floats:
        sets, size = self.table.shape
        return np.broadcast_to(np.eye(size), (sets, size, size))

    def influence(self, slopes: Floats) -> Floats:
        moves = np.zeros((self._moments, len(self._group), slopes.shape[2]))
        for run, part in self._members.runs():
            gradient = slopes[self.owner[run]] * ~self.borrowing[run, None, None]
            z = part.sampling.centred(part.influence(np.nan_to_num(part.directions) @ gradient))
            z *= part.counts.by_group(part.counts.fitted)[:, None, None]
            z += part.sampling.constant[:, None] * (self._tables[run, None] @ gradient)
            pairs = self._pairs_in(run)
            moves[:, pairs] = self._picked(z, self._group[pairs] - run.start, pairs)
        if self._borrows.any():
            direct, through_fit = self.pooled.divided_influence(self._divided, slopes)
            indirect = self.pooled.sampling.centred(self.pooled.influence(through_fit))
            moves += self._picked(indirect, self._set, slice(None))
            pairs = np.flatnonzero(self.borrowing[self._group])
            moves[:, pairs] += self._picked(direct, self._set[pairs], pairs)
        moves[0] -= (self.table[:, None] @ slopes)[self._set, 0]
        z = np.zeros((len(slopes), self._moments, self.terms // self._moments, slopes.shape[2]))
        z[self._set, :, self._place] = np.moveaxis(moves / self._records[self._set, None], 0, 1)
        return np.nan_to_num(z.reshape(len(slopes), self.terms, -1))

    def value(self, quantity: Quantity) -> Floats:
        value = quantity.value(self.table)
        if not self._borrows.any():
            return value
        return only_where(~(self._borrows[:, None] & np.isnan(self.pooled.value(quantity))), value)

    def naive(self, quantity: Quantity) -> Floats:
        return self.pooled.naive(quantity)

    def limits(
        self, quantity: Quantity, value: Floats, variance: Variance
    ) -> tuple[Floats, Floats]:
        return self.pooled.moved_limits(quantity, value, variance)

    def by_group(self, z: Floats, run: slice) -> Floats:
        groups, estimates, pairs = run.stop - run.start, z.shape[2], self._pairs_in(run)
        own = np.zeros((groups, self._moments, self.pooled.terms // self._moments, estimates))
        by_moment = z.reshape(len(z), self._moments, -1, estimates)
        found = by_moment[self._set[pairs], :, self._place[pairs]]
        own[self._group[pairs] - run.start, :, self._pattern[pairs]] = found
        return own.reshape(groups, -1, estimates)

    def _pairs_in(self, run: slice) -> Ints:
        return np.flatnonzero((self._group >= run.start) & (self._group < run.stop))

    def _picked(self, z: Floats, group: Ints, pairs: Ints | slice) -> Floats:
        """(moments, pairs, Q), from an influence by the model's own patterns."""
        by_moment = z.reshape(len(z), self._moments, -1, z.shape[2])
        return np.moveaxis(by_moment[group, :, self._pattern[pairs]], 1, 0)
