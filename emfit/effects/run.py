"""Any quantity of the completed records, with its variance and limits, for some rows of results."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..arrays import Bools, Floats, only_where, positive, ratio
from ..counts.linearised import Summed
from ..counts.quantity import Cells, Quantity
from ..counts.shared import SharedScores
from ..counts.variance import NIL, Variance
from . import tuning
from .influence import Influence, ResultRows
from .layout import Layout, TableQuantity, complete_variance
from .limits import amount_limits, share_limits
from .statistics import Median


class Spread(NamedTuple):
    """What the influences say about some estimates, (rows, Q) each."""

    variance: Variance
    prior: Floats  # the part of the model's variance that the priors leave
    third: Floats  # Σ z³ and Σ z⁴ over the records, for a quantity of a number
    fourth: Floats


class ChainRun(Summed):
    """The completed tables of some `rows`. Each quantity reads that of its own layout."""

    def __init__(
        self, rows: ResultRows, confidence: float, with_errors: bool, any_estimate: bool
    ) -> None:
        super().__init__(rows.owner, rows.completion.counts, rows.counts)
        self.rows, self.completion, self.terms = rows, rows.completion, rows.moments * rows.width
        self.confidence, self.with_errors, self.any_estimate = confidence, with_errors, any_estimate
        self._tables: dict[Layout, Floats] = {}
        self._spreads: dict[Quantity, Spread] = {}
        self.table = self.table_for(Cells())

    @property
    def directions(self) -> Floats:
        return np.eye(self.table.shape[1])[None]

    def table_for(self, quantity: Quantity) -> Floats:
        if (layout := self._layout(quantity)) not in self._tables:
            table = self.rows.table(layout, self.completion.cell_sums(layout.number))
            self._tables[layout] = only_where(np.array(self.completion.converged), table)
        return self._tables[layout]

    def has_errors(self, quantity: Quantity) -> bool:
        return self.with_errors or self._layout(quantity) is not self.completion.table

    def slopes(self, quantity: Quantity) -> Floats:
        """(rows or 1, size, Q), the gradient."""
        return quantity.gradient(self.table_for(quantity)).mT

    def influence(self, slopes: Floats) -> Floats:
        parts = self.rows.influences(self.completion.table, self.table, slopes, whole=True)
        return np.concatenate([each.z for _, each in parts], axis=2)

    def value(self, quantity: Quantity) -> Floats:
        """Without what rests on the priors, or on a sliver of one record's value of a number."""
        table = self.table_for(quantity)
        value = quantity.value(table)
        if (records := self._known_records(quantity)) is not None:
            value = only_where((records >= 0.5) | (value == 0), value)
        if self.any_estimate or not self.has_errors(quantity):
            return value
        judged = quantity.below if isinstance(quantity, Median) else quantity
        variance, prior, *_ = self.spread(judged)
        doubtful = prior > tuning.PRIORS_SHARE * variance.model + NIL
        if doubtful.any():
            layout, records = self._layout(judged), self.rows.records[:, None]
            nearby, _ = layout.smoothed(table, records / self.counts.linkages)
            complete = complete_variance(layout, nearby, judged.gradient(nearby))
            doubtful &= prior * records > tuning.PRIORS_MULTIPLE * complete
        return only_where(~doubtful, value)

    def naive(self, quantity: Quantity) -> Floats:
        layout, model = self._layout(quantity), self.completion.model
        sums = self.completion.naive_sums(
            layout.number, quantity.variables or range(model.variables)
        )
        return quantity.value(self.rows.table(layout, sums))

    def variance(self, quantity: Quantity) -> Variance:
        if isinstance(quantity, Median):
            return self.variance(quantity.below).times(quantity.sparsity(self.table_for(quantity)))
        return self.spread(quantity).variance

    def covariance(self, quantity: Quantity, known: Bools) -> Floats:
        """Among a row's estimates. Its correlations are those that the row's own records give."""
        own = super().covariance(quantity, known)
        scale = np.sqrt(ratio(self.variance(quantity).total, np.einsum("gii->gi", own) + NIL))
        return own * scale[:, :, None] * scale[:, None]

    def limits(
        self, quantity: Quantity, value: Floats, variance: Variance
    ) -> tuple[Floats, Floats]:
        if (records := self._known_records(quantity)) is None:
            layout = self._layout(quantity)
            return share_limits(self, layout, self._seen(quantity), quantity, value, variance)
        # One value gives no interval, and a few give Student's.
        design_df = np.inf if variance.df is None else variance.df
        df = np.minimum(only_where(records > 1.5, records - 1), design_df)
        if isinstance(quantity, Median):
            reach = self.variance(quantity.below)._replace(df=df).reach(self.confidence)
            return quantity.limits(self.table_for(quantity), reach)
        skewness, doubt = self._shape(quantity, value, variance)
        df = np.minimum(df, np.maximum(1 / (doubt + 1 / design_df), 2))
        return amount_limits(quantity.scale, value, variance.error, skewness, df, self.confidence)

    def _shape(
        self, quantity: Quantity, value: Floats, variance: Variance
    ) -> tuple[Floats, Floats]:
        """An amount's skewness, and one over Satterthwaite's degrees of freedom for its variance.

        A few large values can make most of that variance, which is then itself uncertain.
        """
        _, _, third, fourth = self.spread(quantity)
        # Values that are all alike say nothing of how far the next could differ.
        model = only_where(variance.model > 1e-20 * value**2, positive(variance.model))
        # Where the variance is more than a simple sample's, records count as fewer and heavier.
        effect = variance.design_effect(self.counts.linkages, doubt=1)
        return third / model**1.5 * np.sqrt(effect), fourth * effect / (2 * model**2)

    def record_influence(self, quantity: Quantity) -> Floats:
        return self._joined(quantity, whole=True)[0]

    def influence_apart(self, quantity: Quantity) -> tuple[Floats, Floats | None]:
        return self._joined(quantity, whole=False)

    @cached_property
    def shared_scores(self) -> SharedScores | None:
        if self.counts.is_simple or self._independent_scores is None:
            return self._independent_scores
        sampling, records = self.sampling, self.sampling.independent
        within = sampling.within or [replace(records, factor=self.counts.linkages * records.factor)]
        parts = [*within, *sampling.between]
        return SharedScores(parts, self.rows.shared_scores(), self.counts.groups)

    def by_group(self, z: Floats, run: slice) -> Floats:
        rows = self.rows
        # Within a group, terms stand in the same order whichever rows they are in.
        order = np.argsort(rows.group, kind="stable")
        found = z.reshape(len(z), rows.moments, rows.width, -1)[
            rows.row[order], :, rows.place[order]
        ]
        return self._groups.laid_out(*found.swapaxes(0, 1))

    @cached_property
    def _groups(self) -> ResultRows:
        return ResultRows(self.completion, np.arange(len(self.owner)))

    @cached_property
    def _independent_scores(self) -> SharedScores | None:
        """If the stacked counts were a simple random sample."""
        if (rows := self.counts.groups) == 1 or not self.completion.maximum.chain.links:
            return None
        return SharedScores([self.sampling.independent], self.rows.shared_scores(), rows)

    def _layout(self, quantity: Quantity) -> Layout:
        inner = quantity.average
        return inner.layout if isinstance(inner, TableQuantity) else self.completion.table

    def _seen(self, quantity: Quantity) -> Floats:
        """(rows, slots), the share of records that show the quantity's columns, adjusters aside."""
        layout, model = self._layout(quantity), self.completion.model
        columns = set(quantity.variables or range(model.variables)) - set(layout.adjusters)
        sums = self.completion.naive_sums(None, list(columns))
        return self.rows.parts(layout, sums)

    def _known_records(self, quantity: Quantity) -> Floats | None:
        """For a quantity of a number, the records in one linkage whose values it averages."""
        inner = quantity.mean if isinstance(quantity, Median) else quantity
        if not isinstance(inner, TableQuantity):
            return None
        share = inner.known_share(self.table_for(inner))
        return None if share is None else share * self.rows.records[:, None] / self.counts.linkages

    def _influences(self, quantity: Quantity, whole: bool) -> Iterator[tuple[slice, Influence]]:
        table, layout = self.table_for(quantity), self._layout(quantity)
        return self.rows.influences(layout, table, self.slopes(quantity), whole)

    def _joined(self, quantity: Quantity, whole: bool) -> tuple[Floats, Floats | None]:
        parts = [each for _, each in self._influences(quantity, whole)]
        z = self._on_records(quantity, np.concatenate([x.z for x in parts], axis=2), slice(None))
        if not (loadings := [each.loading for each in parts if each.loading is not None]):
            return z, None
        return z, np.concatenate(loadings, axis=2) * self._size(quantity)[:, None]

    def spread(self, quantity: Quantity) -> Spread:
        if quantity not in self._spreads:
            parts = [self._spread_of(quantity, *each) for each in self._influences(quantity, False)]
            model, total, df, *rest = np.concatenate(parts, axis=2)
            variance = Variance(model, total, None if self.counts.is_simple else df)
            self._spreads[quantity] = Spread(variance, *rest)
        return self._spreads[quantity]

    def _spread_of(self, quantity: Quantity, batch: slice, influence: Influence) -> Floats:
        """The fields of `Spread`, stacked. The variance is the records' plus the priors'."""
        (z, loading, prior), size = influence, self._size(quantity)
        own = self.sampling.independent.variance(z)
        model = own + prior
        if self._independent_scores and loading is not None:
            model += self._independent_scores.added_variance(z, loading)
        total, df = model * size**2, np.zeros_like(model)
        if not self.counts.is_simple:
            # What the model fixes has influences of rounding error, which must not set its df.
            varies = ~(own < NIL)
            moves = self._on_records(quantity, z * varies[:, None], batch)
            total, df = self.sampling.variance(moves, own * varies * size**2)
            total += self.counts.linkages * prior * size**2
            if self.shared_scores and loading is not None:
                total += self.shared_scores.added_variance(moves, loading * size[:, None])
        third, fourth = np.zeros((2, *model.shape))
        if self._layout(quantity).number is not None:
            third, fourth = self._higher_moments(z)
        return np.array(
            [np.maximum(model, 0) * size**2, np.maximum(total, 0), df, prior, third, fourth]
        )

    def _higher_moments(self, z: Floats) -> tuple[Floats, Floats]:
        """Σ z³ and Σ z⁴, with each term's records at its mean outcome."""
        n, y = self._term_means
        z = z if y is None else z[:, : self.rows.width] + z[:, self.rows.width :] * y
        squares = z * z
        return (n @ (squares * z))[:, 0], (n @ (squares * squares))[:, 0]

    @cached_property
    def _term_means(self) -> tuple[Floats, Floats | None]:
        """The records (rows, 1, width), and their mean outcome (rows, width, 1)."""
        n, *totals = np.split(self.counts.term_sums(self.terms), self.rows.moments, axis=1)
        y = (
            np.divide(totals[0], n, out=np.zeros_like(n), where=n != 0)[..., None]
            if totals
            else None
        )
        return n[:, None], y
