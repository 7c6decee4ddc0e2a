"""The fit to a run of groups, and how their records move it.

A model supplies its table and each record's influence on it. Standard errors under linkages and
designs, totals and comparisons between groups all follow from those two.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from functools import cached_property

import numpy as np

from ..arrays import Bools, Floats, Ints, chunks, only_where, positive, ratio
from ..grouping import totals
from ..results import Estimates, Outcome, statuses
from .coarsening import Coarsening, divided, divided_slopes
from .information import influence
from .quantity import Cells, Quantity, Total
from .sampling import Sampling
from .shared import SharedScores
from .sums import Counts
from .variance import NIL, Variance, reported, sum_of_squares

_INFLUENCES = 4_000_000


class Linearised(ABC):
    """The fit to a run of groups, and how their records move it."""

    counts: Counts
    table: Floats  # (groups, size), averages for one record; NaN where a group has no fit
    terms: int  # of an influence: see `sampling`
    confidence: float
    # (terms,), pseudo-counts fitted beside the records of the whole stack.
    pseudo: Floats | None = None
    with_errors = True  # False where standard errors cost too much

    @property
    @abstractmethod
    def directions(self) -> Floats:
        """(groups, rows, size), spanning the ways in which the table can move."""

    @abstractmethod
    def influence(self, slopes: Floats) -> Floats:
        """(groups, terms, Q), of estimates with these `slopes` along the `directions`."""

    @abstractmethod
    def naive(self, quantity: Quantity) -> Floats:
        """(groups, Q), the answer without the model."""

    @abstractmethod
    def limits(
        self, quantity: Quantity, value: Floats, variance: Variance
    ) -> tuple[Floats, Floats]:
        """The interval, (groups, Q) each. Only the model knows what its thin cells could hide."""

    def value(self, quantity: Quantity) -> Floats:
        """(groups, Q). A model overrides this to blank what the data do not determine."""
        return quantity.value(self.table)

    def table_for(self, quantity: Quantity) -> Floats:
        """The table that the quantity reads. Most models have only one."""
        return self.table

    def has_errors(self, quantity: Quantity) -> bool:
        return self.with_errors

    @property
    def least_records(self) -> Floats:
        """(groups,), of pooled groups: a member with fewer would bias the sum of their tables."""
        return np.zeros(self.counts.groups)

    def model_variance(self, slopes: Floats) -> Floats:
        """(groups, Q), if the stacked counts were a simple random sample."""
        parts = [self.sampling.independent.variance(z) for _, z in self.influences(slopes)]
        return np.hstack(parts)

    def moved_limits(
        self, quantity: Quantity, value: Floats, variance: Variance
    ) -> tuple[Floats, Floats]:
        """For a table derived from this fit: this interval, moved to its `value`, and stretched if
        its `variance` is larger.

        This interval knows about thin cells. It is never shrunk, as small groups understate their
        own errors. Where either value lies at an end of the range, it is joined to the plain one.
        """
        scale, own_value, own = quantity.scale, self.value(quantity), self.variance(quantity)
        reach, own_reach = variance.reach(self.confidence), own.reach(self.confidence)
        lower, upper = self.limits(quantity, own_value, own)
        upper = np.where(np.isnan(upper), scale.high, upper)
        with np.errstate(divide="ignore", invalid="ignore"):
            stretch = reach * scale.derivative(value)
            stretch = np.maximum(stretch / (own_reach * scale.derivative(own_value)), 1)
            moved = [
                scale.link(value) + stretch * (scale.link(limit) - scale.link(own_value))
                for limit in (lower, upper)
            ]
            inside = np.isfinite(stretch) & np.isfinite(scale.link(value))
            lower = np.where(inside, scale.inverse(moved[0]), np.fmin(lower, value - reach))
            upper = np.where(inside, scale.inverse(moved[1]), np.fmax(upper, value + reach))
        known = ~np.isnan(reach) | np.isinf(value)
        return (
            only_where(known, np.clip(lower, scale.low, value)),
            only_where(known, np.clip(upper, value, scale.high)),
        )

    def estimate(self, quantity: Quantity) -> Estimates:
        return self.assess(quantity)[0]

    def assess(self, quantity: Quantity) -> tuple[Estimates, Variance]:
        """The estimates, with the variance behind their intervals."""
        if isinstance(quantity, Total):
            return self._total(quantity)
        value = self.value(quantity)
        if not self.has_errors(quantity):
            blank = np.full(value.shape, np.nan)
            variance, limits = Variance(blank, blank, None), (blank, blank)
        else:
            variance = self.variance(quantity)
            limits = self.limits(quantity, value, variance)
        return reported(value, variance.error, limits, self.naive(quantity)), variance

    def slopes(self, quantity: Quantity) -> Floats:
        return quantity.slopes(self.table, self.directions)

    def variance(self, quantity: Quantity) -> Variance:
        slopes = self.slopes(quantity)
        model = self.model_variance(slopes)
        size = self._size(quantity)
        if self.counts.is_simple:
            model *= size**2
            return Variance(model, model, None)
        # What the model fixes has slopes of rounding error, which must not set its df.
        varies = ~(model < NIL)
        model, total, df = model * varies * size**2, np.empty_like(model), np.empty_like(model)
        for batch, z in self.influences(slopes * varies[:, None]):
            moves = self._on_records(quantity, z, batch)
            total[:, batch], df[:, batch] = self.sampling.variance(moves, model[:, batch])
            if (pseudo := self._pseudo_variance) is not None:
                total[:, batch] += size**2 * (pseudo @ z**2)
        return Variance(model, total, df)

    def covariance(self, quantity: Quantity, known: Bools) -> Floats:
        """(groups, Q, Q), among the estimates that are `known` (groups, Q)."""
        slopes = self.slopes(quantity)
        total = self.model_covariance(slopes)
        if not self.counts.is_simple:
            z = self.influence(np.nan_to_num(slopes))
            total = self.sampling.covariance(self.sampling.centred(z), total)
            if (pseudo := self._pseudo_variance) is not None:
                total += (z.mT * pseudo) @ z
        return only_where(known[:, :, None] & known[:, None], total)

    def model_covariance(self, slopes: Floats) -> Floats:
        return self.sampling.independent.covariance(self.influence(np.nan_to_num(slopes)))

    def record_influence(self, quantity: Quantity) -> Floats:
        """(groups, terms, Q), as `Sampling` takes it."""
        z = self.influence(np.nan_to_num(self.slopes(quantity)))
        return self._on_records(quantity, z, slice(None))

    def influence_apart(self, quantity: Quantity) -> tuple[Floats, Floats | None]:
        """`record_influence` less what acts through parameters that groups share, and the loading
        (groups, parameters, Q) of that part on the `shared_scores`, if there are any.
        """
        return self.record_influence(quantity), None

    @property
    def shared_scores(self) -> SharedScores | None:
        """Where its groups share parameters. They are then all in one run."""
        return None

    def divide(self, n: Floats) -> Floats:
        """The sum (groups, size) of what other records, `n` (groups, terms), add to the table."""
        size = self.table.shape[1]
        runs = chunks(size, self.counts.groups * self.terms, _INFLUENCES)
        parts = (self.divided_influence(n, np.eye(size)[None, :, run])[0] for run in runs)
        return np.hstack([np.einsum("gt,gtq->gq", n, part) for part in parts])

    def divided_influence(self, n: Floats, gradient: Floats) -> tuple[Floats, Floats]:
        """How `divide(n) @ gradient` moves with `n` itself, and along the `directions`.

        `gradient` is (groups, size, Q). By default a record is divided to first order: it adds the
        table and its own influence, whose sum does not move with the fit.
        """
        slopes = np.nan_to_num(self.directions @ gradient)
        records = self.counts.by_group(self.counts.fitted)[:, None, None]
        average = self.sampling.constant[:, None] * (self.table[:, None] @ gradient)
        z = self.sampling.centred(self.influence(slopes))
        return average + records * z, np.zeros_like(slopes)

    def influences(self, slopes: Floats) -> Iterator[tuple[slice, Floats]]:
        """`influence` for a batch of the estimates at a time. What has no slope gets zeros."""
        for batch in chunks(slopes.shape[2], self.counts.groups * self.terms, _INFLUENCES):
            yield batch, self.influence(np.nan_to_num(slopes[:, :, batch]))

    @cached_property
    def sampling(self) -> Sampling:
        return Sampling(self.counts, self.terms)

    @cached_property
    def mean_design_effect(self) -> Floats:
        """That of the table's cells, (groups, 1). It is NaN for a group in one sampling unit."""
        model, total, _ = self.variance(Cells())
        # A variance past 1 belongs to a cell that the data do not determine.
        usable = (model < 1) & ~np.isnan(total)
        model, total = (each.sum(1, keepdims=True, where=usable) for each in (model, total))
        effect = Variance(model, total, None).design_effect(self.counts.linkages, doubt=1)
        if self.counts.design is None:
            return effect
        return only_where(self.sampling.df[:, None] > 0, effect)

    def _size(self, quantity: Quantity) -> Floats:
        """(groups or 1, 1), by which the quantity's value for one record is multiplied."""
        return self.counts.size[:, None] if isinstance(quantity, Total) else np.ones((1, 1))

    def _on_records(self, quantity: Quantity, z: Floats, batch: slice) -> Floats:
        """The influence `z` on a `batch` of the estimates, with that of the group's size."""
        z = self.sampling.centred(z)
        if not isinstance(quantity, Total):
            return z
        records = self.counts.by_group(self.counts.fitted)[:, None]
        value = quantity.value(self.table_for(quantity))
        each = ratio(np.nan_to_num(value[:, batch], posinf=0), records)
        z = z + each[:, None] * self.sampling.constant[:, None]
        return z * self.counts.size[:, None, None]

    def _total(self, quantity: Total) -> tuple[Estimates, Variance]:
        """The average's interval times the size, adjusted for the size's own error."""
        average, variance = self.assess(quantity.average)
        size = positive(self.counts.size)[:, None]
        total = average.times(size)
        known_size = variance.times(size)
        if self.counts.is_simple or not self.has_errors(quantity):
            return total, known_size
        variance, value, scale = self.variance(quantity), total.estimate, quantity.scale
        with np.errstate(divide="ignore", invalid="ignore"):
            kept = np.fmin(variance.total / known_size.total, 1)
            more = np.maximum(variance.total - known_size.total, 0) * scale.derivative(value) ** 2
            more *= variance.multiple(self.confidence) ** 2
            centre, limits = scale.link(value), []
            for sign, limit in ((-1, total.ci_lower), (1, total.ci_upper)):
                reach = np.sqrt(kept * (scale.link(limit) - centre) ** 2 + more)
                limits.append(
                    np.where(value > scale.low, scale.inverse(centre + sign * reach), limit)
                )
        return reported(value, variance.error, (limits[0], limits[1]), total.naive), variance

    @property
    def _pseudo_variance(self) -> Floats | None:
        """A design's variance comes from its records alone, so the pseudo-counts' is added."""
        if self.pseudo is None or self.counts.design is None:
            return None
        return self.pseudo * self.counts.linkages


class AtMaximum(Linearised):
    """A maximum of Σ n log q, whose `directions` are a root of the covariance: RᵀR.

    The table is the cells' probabilities, and a pattern's influence follows from its row of K.
    """

    coarsening: Coarsening

    def influence(self, slopes: Floats) -> Floats:
        p, root = np.nan_to_num(self.table), np.nan_to_num(self.directions)
        return influence(self.coarsening, p, root, slopes)

    def model_variance(self, slopes: Floats) -> Floats:
        return sum_of_squares(slopes)

    def model_covariance(self, slopes: Floats) -> Floats:
        return slopes.mT @ slopes

    def divide(self, n: Floats) -> Floats:
        return divided(self.coarsening, n, self.table)

    def divided_influence(self, n: Floats, gradient: Floats) -> tuple[Floats, Floats]:
        by_n, by_p = divided_slopes(self.coarsening, n, np.nan_to_num(self.table), gradient)
        return by_n, np.nan_to_num(self.directions) @ by_p


class Summed(Linearised):
    """A row for each set of the `groups` that share an `owner`, with the `counts` of those sets."""

    def __init__(self, owner: Ints, groups: Counts, counts: Counts) -> None:
        self.owner, self.counts = owner, counts
        self.shares = ratio(groups.size, counts.size[owner])  # (groups,), of their sets
        # The groups that cannot be estimated alone.
        self.borrowing = np.zeros(len(owner), dtype=bool)

    @abstractmethod
    def by_group(self, z: Floats, run: slice) -> Floats:
        """An influence on the sets, laid out by the groups in `run` and their own terms."""

    def average(self, values: Floats) -> Floats:
        """`values` (groups, ...) averaged over each set, by the groups' sizes."""
        used = self.shares > 0
        return totals(self.owner[used], (values[used].T * self.shares[used]).T, self.counts.groups)

    def ending(self, groups: Outcome, cells: Floats, at_zero: Bools) -> Outcome:
        """How the fit ended for one set of all the `groups`, whose estimates are `cells`."""
        unknown, sentences = np.isnan(cells), []
        empty, never = np.array([np.isnan(groups.loglik).all()]), np.zeros(1, dtype=bool)
        if (borrowing := self.borrowing).any():
            sentences.append(
                f"{groups.n[borrowing].sum():,.0f} records, in {borrowing.sum():,} of the "
                f"{len(borrowing):,} groups, were divided by the fit to all groups pooled, because "
                "their own group does not determine every cell well enough."
            )
        if unknown.any():
            sentences.append("What the pooled groups do not determine either is left empty.")
        elif at_zero.any():
            sentences.append("A cell is estimated at zero: read its interval.")
        status = statuses(empty, never, np.any(unknown, axis=1), np.any(at_zero, axis=1))
        reason = np.array([" ".join(sentences) or None], dtype=object)
        n, complete = (each.sum(keepdims=True) for each in (groups.n, groups.n_complete))
        steps, loglik = np.zeros(1, dtype=np.int64), np.full(1, np.nan)
        return Outcome(status, reason, n, complete, steps, loglik, groups.method)
