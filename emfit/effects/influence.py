"""How each record moves the estimates of some rows: groups, or sets of groups.

A record moves its row's table directly, and by way of the chain's coefficients. With g the
gradient of an estimate by the table, d its derivative by the coefficients and H their information,
in one group of n records

    z = (g · what the record adds to the table − g · the table) / n + the record's score · H⁻¹ d

The variance is Σ z², plus (H⁻¹ d)ᵀ P (H⁻¹ d) for the priors' precision P.

With several groups, what acts through the shared coefficients reaches every row. So it is kept
apart, as a `loading` on each record's `shared_scores`, unless the `whole` influence is asked for.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..arrays import Floats, Ints, chunks, positive, ratio
from ..checks import check_limit
from ..grouping import distinct, sparse, totals
from .chain import Coefficients
from .completion import Completion, Derivatives
from .layout import Layout

MAX_TABLES = 50_000_000
# The most numbers that one working array holds; estimates are taken in batches to keep to it.
_BATCH = 4_000_000


class Influence(NamedTuple):
    """Of Q estimates in each row."""

    z: Floats  # (rows, terms, Q), of the row's own records, as `Sampling` takes it
    loading: Floats | None  # (rows, parameters, Q); None if `z` includes that part
    prior: Floats  # (rows, Q), the variance that the priors leave, in the stacked counts


class ResultRows:
    """The groups that share an `owner` (groups,) make a row.

    A term is a pattern, split further by the bands of the numbers besides the outcome. So within a
    term only the outcome varies, and a record's influence is a + b y.
    """

    def __init__(self, completion: Completion, owner: Ints) -> None:
        self.completion, self.owner = completion, owner
        model, groups = completion.model, completion.counts
        counts = groups.regrouped(owner)
        others = [x.sums for at, x in enumerate(model.columns) if x.sums and at != model.outcome]
        bands = (np.unique(each.band, return_inverse=True)[1] for each in others)
        example, self._term = distinct(counts.group, completion.pattern, *bands)
        self.pattern, self.row = completion.pattern[example], counts.group[example]
        self.group = groups.group[example]
        self.place = np.arange(len(example)) - np.searchsorted(self.row, self.row)
        self.counts = replace(counts, pattern=self.place[self._term])
        self.moments, self.width = 2 if counts.outcome else 1, int(self.place.max()) + 1
        self._check_size(self.width)
        self.records = counts.by_group(counts.fitted)
        # Weights are scaled to sum to the records, in each group for the fit and in each row here.
        self._lift = ratio(
            groups.weight_scale * (self.records > 0)[owner], counts.weight_scale[owner]
        )
        # (groups,), what one fitted record adds to its row's table.
        self._unit = ratio(self._lift > 0, self._lift * self.records[owner])

    def table(self, layout: Layout, sums: Floats) -> Floats:
        """(rows, size), from the cells' `sums`. It is NaN for a row without any."""
        parts = self.parts(layout, sums)
        return parts / positive(parts[:, layout.shares].sum(1, keepdims=True))

    def parts(self, layout: Layout, sums: Floats) -> Floats:
        """`table`, but for one of all the row's records, where the `sums` are of only some."""
        self._check_size(layout.size)
        group, rows = self.completion.tree.group, self.counts.groups
        place, unit = self.owner[group] * layout.slots + layout.slot, self._unit[group]
        blocks = [np.bincount(place, x * unit, rows * layout.slots).reshape(rows, -1) for x in sums]
        return np.hstack(blocks)

    def influences(
        self, layout: Layout, table: Floats, gradient: Floats, whole: bool = False
    ) -> Iterator[tuple[slice, Influence]]:
        """For a batch at a time of the estimates with this `gradient` (rows or 1, size, Q)."""
        for batch in self.batches(gradient.shape[2]):
            own = np.nan_to_num(gradient[:, :, batch], posinf=0, neginf=0)
            own = np.broadcast_to(own, (len(table), *own.shape[1:]))
            yield batch, self._influence(layout, table, own, whole or len(table) == 1)

    def shared_scores(self) -> Iterator[Floats]:
        """(rows, terms, some parameters): the scores, less what own coefficients absorb."""
        chain, follows = self.completion.maximum.chain, self.completion.information.follows
        each = np.eye(follows.shape[2])
        for batch in self.batches(len(each)):
            directions = chain.by_group(Coefficients(each[:, batch], -follows[:, :, batch]))
            yield self.laid_out(self._through_fit(directions))

    def batches(self, count: int) -> Iterator[slice]:
        padded = self.counts.groups * self.moments * self.width
        return chunks(count, padded + len(self.completion.tree.group), _BATCH)

    def laid_out(self, a: Floats, b: Floats | None = None) -> Floats:
        """From (terms, Q) to (rows, the terms of `Sampling`, Q)."""
        z = np.zeros((self.counts.groups * self.moments * self.width, a.shape[1]))
        z[self._position] = a
        if b is not None:
            z[self._position + self.width] = b
        return z.reshape(self.counts.groups, -1, a.shape[1])

    def mean_of(self, number: int) -> Floats:
        """(terms,)."""
        sums = self.completion.model.columns[number].sums
        assert sums is not None
        total, weight = (np.bincount(self._term, x) for x in (sums.total, self.counts.weight))
        return np.divide(total, weight, out=np.zeros(len(total)), where=weight != 0)

    def _influence(self, layout: Layout, table: Floats, gradient: Floats, whole: bool) -> Influence:
        completion, number = self.completion, layout.number
        row = self.owner[completion.tree.group]
        by_total = None if number is None else gradient[row, layout.slots + layout.slot]
        found = completion.derivatives(number, gradient[row, layout.slot], by_total)
        directions, loading, prior = self._response(
            found.by_theta * self._unit[:, None, None], whole
        )
        each = ratio(self.records > 0, self.records)[self.row, None]
        average = (np.nan_to_num(table)[:, None] @ gradient)[:, 0]
        a = (found.a[self.pattern] - average[self.row]) * each + self._through_fit(directions)
        if number is None or found.b is None:
            return Influence(self.laid_out(a), loading, prior)
        b = found.b[self.pattern] * each
        if found.by_fill is not None:
            on_fills, fills = self._on_fills(number, found)
            a, b = a - on_fills * fills, b + on_fills
        if number == completion.model.outcome:
            return Influence(self.laid_out(a, b), loading, prior)
        return Influence(self.laid_out(a + b * self.mean_of(number)[:, None]), loading, prior)

    def _response(self, by_theta: Floats, whole: bool) -> tuple[Floats, Floats | None, Floats]:
        """H⁻¹ d for each group of the row, the loading, and the priors' variance."""
        chain, information = self.completion.maximum.chain, self.completion.information
        by_own = by_theta[:, chain.own]
        local = information.own_inverse @ by_own
        loading = information.shared_inverse @ totals(
            self.owner, by_theta - information.follows.mT @ by_own
        )
        own = local - information.follows @ loading[self.owner]
        prior = chain.precision.shared @ loading**2 + totals(
            self.owner, chain.precision.own @ own**2
        )
        if whole or not loading.size:
            return chain.by_group(Coefficients(loading[self.owner], own)), None, prior
        return chain.by_group(Coefficients(np.zeros(1), local)), loading, prior

    def _through_fit(self, directions: Floats) -> Floats:
        """(terms, Q). A group's weights have a fixed sum, so its mean influence is taken off."""
        completion = self.completion
        z = completion.scores_times(directions)
        if self.counts.design is not None:
            n, group = completion.pattern_sums(None)[0], completion.tree.pattern_group
            sums = sparse(n, group, np.arange(len(n)), (len(self.owner), len(n)))
            z = (z - ratio(sums @ z, sums.sum(1)[:, None])[group]) * self._lift[group, None]
        return z[self.pattern]

    def _on_fills(self, number: int, found: Derivatives) -> tuple[Floats, Floats]:
        """A known value moves its bin's mean m, and so the estimates by c (y − m): c, and m."""
        completion, rows = self.completion, self.counts.groups
        tree, bins = completion.tree, completion.model.columns[number].bins
        assert bins is not None
        place, cells = self.owner[tree.group] * bins.count + tree.levels[:, number], len(tree.group)
        sums = sparse(self._unit[tree.group], place, np.arange(cells), (rows * bins.count, cells))
        by_mean = (sums @ found.by_fill).reshape(rows, bins.count, -1)
        known = completion.known[self.pattern, number]
        bin_ = completion.codes[self.pattern, number] * known
        scale = self.counts.weight_scale[self.row]
        share = ratio(known & (scale > 0), bins.weights[bin_] * scale)
        return by_mean[self.row, bin_] * share[:, None], bins.means[bin_, None]

    @cached_property
    def _position(self) -> Ints:
        return self.row * self.moments * self.width + self.place

    def _check_size(self, each: int) -> None:
        what = "The groups times their patterns or strata come to {}"
        check_limit(self.counts.groups * each, MAX_TABLES, what, "Use fewer groups or columns.")
