"""The completed table of the real records, as a fit from which any quantity can be asked.

It is the limit of multiple imputation with endless copies: each record is divided among its cells
by the model of `log_odds`. It serves a numeric outcome, a tilt, and effects under `terms`.
"""

from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from ..arrays import Bools, Floats, Ints, only_where
from ..counts.coarsening import ratio
from ..counts.fitted import Fitted, Linearised, Variance
from ..counts.flatness import probes
from ..counts.linear import chunks, distinct
from ..counts.quantity import Cells, Linear, Quantity, Total
from ..counts.skewness import Influence, lasting_share, skewed_reach
from ..counts.sums import Counts
from ..errors import InputError
from .divided import Divided
from .kinds import Basis, Kinds, pairs_of
from .layout import Layout, TableQuantity
from .log_odds import MAX_SATURATED, Design, Division
from .statistics import Median

_MAX_WORK = 150_000_000
# The weight of the model's expectation among a cell's donors: all but nil, or all but everything.
_DONORS_FIRST, _MODEL_FIRST = 1e-9, 1e6


class Tilting(NamedTuple):
    """Multiplies the chances of some cells by `odds`, for records of some patterns."""

    patterns: Bools
    cells: Bools
    odds: float


class FittedCompletion(Fitted["CompletionRun"]):
    """`counts` are by the patterns of the `basis`. Here they are renumbered by their kinds."""

    tilting: Tilting | None = None

    def __init__(self, layout: Layout, basis: Basis, counts: Counts) -> None:
        bins, y = layout.bins, counts.outcome
        bin_ = bins.of_bands(y.band) if bins and y else np.zeros_like(counts.pattern)
        example, kind = distinct(counts.pattern, bin_)
        self.layout, self.basis = layout, basis
        count, middle = (bins.known + 1, bins.middle) if bins else (1, 0)
        self.kinds = Kinds(basis, counts.pattern[example], bin_[example], count, middle)
        self._begin(replace(counts, pattern=kind))

    def linearise(self, run: slice, counts: Counts) -> "CompletionRun":
        return CompletionRun(self, run, counts)

    def refit(self, counts: Counts) -> Self:
        by_pattern = replace(counts, pattern=self.kinds.pattern[counts.pattern])
        return self._related(counts.group.tobytes(), lambda: self.basis.refit(by_pattern), counts)

    def unsmoothed(self) -> Self:
        return self._related(None, self.basis.unsmoothed, self.counts)

    def tilted(self, tilting: Tilting | None) -> Self:
        """The same fit, with some records divided otherwise."""
        other = copy(self)
        other.tilting = tilting
        vars(other).pop("whole", None)
        return other

    @property
    def two_way(self) -> Bools:
        """(groups,), those that fell back on the two-way terms."""
        can = self.basis.terms is None and len(self.layout.shape) > 2
        undetermined = self.basis.start(slice(None)).undetermined
        return can & (undetermined | (self.layout.cells > MAX_SATURATED))

    def cell_probabilities(
        self, group: Ints, pattern: Ints, band: Ints | None = None
    ) -> tuple[Ints, Ints, Floats]:
        """For rows with this `group`, basis `pattern` and `band`: each row, cell and its chance."""
        row, pair = pairs_of(self.basis, pattern)
        cell, weights, bins = self.basis.cell[pair], np.empty(len(row)), self.layout.bins
        bin_ = bins.of_bands(band)[row] if bins and band is not None else np.zeros_like(row)
        for run, part in self.runs():
            inside = (group[row] >= run.start) & (group[row] < run.stop)
            own, p = group[row[inside]] - run.start, part.probabilities()
            chance = 1 if part.start.chance is None else part.start.chance[own, pair[inside]]
            weights[inside] = p[own, bin_[inside], cell[inside]] * chance
        whole = np.bincount(row, weights)[row]
        chance = np.divide(weights, whole, out=np.full(len(row), np.nan), where=whole > 0)
        return row, cell, np.where(np.bincount(row)[row] == 1, 1, chance)

    def _related(self, key: bytes | None, basis: Callable[[], Basis], counts: Counts) -> Self:
        """The fit on another basis. It is made once, whatever the tilt."""
        if key not in self._relatives:
            other = self.tilted(None)
            other.basis = basis()
            if other.basis is not self.basis:
                other._begin(counts)
            self._relatives[key] = other
        return self._relatives[key].tilted(self.tilting)

    def _begin(self, counts: Counts) -> None:
        self.design = Design(self.layout, self.basis.terms, not self.two_way.all())
        kinds, parameters = self.kinds, len(self.design.ridge)
        width = kinds.count * parameters + len(kinds.kind) + parameters**2
        if width > _MAX_WORK:
            raise InputError(
                f"Dividing the incomplete records would take {width:,} numbers, and the limit is "
                f"{_MAX_WORK:,}. Use fewer variables, or merge levels."
            )
        super().__init__(counts, width // 4)
        # Each run's θ, shared with every tilt of this fit.
        self.maxima: dict[int, Floats] = {}
        self._relatives: dict[bytes | None, Self] = {}


class CompletionRun(Linearised):
    def __init__(self, fitted: FittedCompletion, run: slice, counts: Counts) -> None:
        self.layout, self.kinds, self.basis = fitted.layout, fitted.kinds, fitted.basis
        self.counts, self.confidence = counts, self.basis.confidence
        self.terms = self.kinds.real * (2 if counts.outcome else 1)
        self.start, self.sums = self.basis.start(run), self._sums()
        two_way = fitted.two_way[run, None]
        self._smooth = two_way | (self.basis.terms is not None)
        self._borrowing = np.where(self._smooth, _MODEL_FIRST, _DONORS_FIRST)
        self._pseudo = np.zeros_like(self.sums[0])
        self._pseudo[:, self.kinds.pseudo] = self.start.pseudo * counts.linkages
        self.division = Division(
            self.kinds,
            fitted.design,
            self.sums[0] + self._pseudo,
            ~(two_way & fitted.design.beyond_pairs),
            self.basis.possible,
            fitted.design.ridge * counts.linkages,
            self.start.chance,
        )
        if run.start not in fitted.maxima:
            fitted.maxima[run.start] = self.division.maximise()
        self.converged = ~np.isnan(fitted.maxima[run.start][:, 0])
        self.theta = np.nan_to_num(fitted.maxima[run.start])
        self._weights = self._tilted_weights(fitted.tilting)
        alive = ~self.start.vanished[:, self.kinds.cell]
        self._divided = self._divide(self._weights * alive, self.sums)
        usable = self.converged & ~self.start.vanished.all(1)
        self.table = only_where(usable[:, None], self._divided.table)

    @property
    def directions(self) -> Floats:
        return np.eye(self.layout.size)[None]

    def slopes(self, quantity: Quantity) -> Floats:
        return self._gradient(quantity, self.table)

    def influence(self, slopes: Floats) -> Floats:
        a, b, _ = self._moves(self._divided, slopes)
        return a[:, : self.kinds.real] if b is None else self._stacked(a, b)

    def value(self, quantity: Quantity) -> Floats:
        """Without what rests more on the pseudo-records and the prior than on the data."""
        if isinstance(quantity, Cells):
            known = self.table[:, self.layout.known].any(1) if self.layout.bins else True
            return only_where((self.determined & known)[:, None], self.table)
        value = quantity.value(self.table)
        doubtful = self.start.undetermined[:, None]
        if not doubtful.any() and _known_share(quantity, self.table) is None:
            return value
        if isinstance(quantity, Median):
            quantity = quantity.below
        slopes = np.nan_to_num(self.slopes(quantity))
        for batch in self._batches(slopes):
            a, b, prior = self._moves(self._divided, slopes[:, :, batch], direct_pseudo=False)
            assumed = prior + doubtful * np.einsum("gk,gkq->gq", self._pseudo, a**2)
            seen = self._squares(self.sums, a, b)
            value[:, batch] = only_where(assumed <= seen + 1e-20, value[:, batch])
        return value

    @cached_property
    def determined(self) -> Bools:
        """(groups,), whether the data settle the table as a whole."""
        mixtures = np.zeros((2, self.layout.size))
        mixtures[:, self.layout.shares] = probes(2, self.layout.cells) ** 2 / self.layout.cells
        return np.isfinite(self.value(_Mixtures(self.layout, mixtures)).sum(1))

    def probabilities(self) -> Floats:
        """The cells' chances in each bin but for a factor, (groups, bins, cells)."""
        p = self.division.probabilities(self.theta) * ~self.start.vanished[:, None]
        return only_where(self.determined[:, None, None], p)

    def model_variance(self, slopes: Floats) -> Floats:
        slopes = np.nan_to_num(known := slopes)
        moves = (self._moves(self._divided, slopes[:, :, at])[:2] for at in self._batches(slopes))
        variance = np.hstack([self._squares(self.sums, *each) for each in moves])
        return only_where(~np.isnan(known.sum(1)), variance)

    def naive(self, quantity: Quantity) -> Floats:
        """Of the records that have everything that the quantity uses."""
        kinds, variables = self.kinds, quantity.variables or range(len(self.layout.shape))
        weights = np.zeros_like(self._weights)
        weights[:, : len(kinds.origin)] = self.basis.naive_pairs(variables)[kinds.origin]
        used = kinds.summed(weights[:1]) > 0
        if _known_share(quantity, self.table) is not None:
            used &= kinds.bin < kinds.bins - 1
        return quantity.value(self._divide(weights, self.sums * used).table)

    def limits(
        self, quantity: Quantity, value: Floats, variance: Variance
    ) -> tuple[Floats, Floats]:
        """Those of `counts.skewness`, from the table with the pseudo-records in it."""
        multiple = np.broadcast_to(variance.multiple(self.confidence), value.shape)
        if (share := _known_share(quantity, self.table)) is not None:
            multiple = np.maximum(multiple, self._few_records_multiple(share))
        if isinstance(quantity, Median):
            reach = multiple * np.sqrt(self.variance(quantity.below).total)
            lower, upper = (quantity.quantile(self.table, 0.5 + each) for each in (-reach, reach))
            return only_where(~np.isnan(reach), lower), only_where(~np.isnan(reach), upper)
        nearby, scale, sums = self._nearby, quantity.scale, self.sums
        centre = quantity.value(nearby.table)
        stretch = scale.derivative(centre)
        slopes = self._gradient(quantity, nearby.table)
        slopes = np.nan_to_num(slopes * np.where(np.isinf(stretch), 0, stretch)[:, None])
        effect = self._design_effect(variance)
        below, above = np.empty((2, *value.shape))
        for batch in self._batches(slopes):
            a, b, prior = self._moves(nearby, slopes[:, :, batch])
            own = self._squares(sums, a, b) + prior
            moves = a if b is None else a + b * self._mean_outcomes[:, :, None]
            own += np.einsum("gk,gkq->gq", self._pseudo, moves**2)
            below[:, batch], above[:, batch] = skewed_reach(
                Influence(moves, sums[0], self._pseudo, self._lasting),
                scale,
                own * effect[:, batch],
                effect[:, batch],
                multiple[:, batch],
            )
        with np.errstate(invalid="ignore"):
            lower, upper = (scale.inverse(scale.link(centre) + each) for each in (-below, above))
        return np.minimum(lower, value), np.maximum(upper, value)

    def _sums(self) -> Floats:
        """(1 or 3, groups, kinds)."""
        counts, y = self.counts, self.counts.outcome
        sums = [counts.weight, *((y.total, y.squares) if y else ())]
        tables = np.array([counts.table(each, self.kinds.count) for each in sums])
        return tables * counts.weight_scale[:, None]

    def _tilted_weights(self, tilting: Tilting | None) -> Floats:
        kinds = self.kinds
        weights = kinds.weights(self.division.probabilities(self.theta), self.start.chance)
        if tilting:
            tilted = tilting.patterns[self.basis.pattern] & tilting.cells[self.basis.cell]
            weights[:, : len(kinds.origin)] *= np.where(tilted, tilting.odds, 1)[kinds.origin]
        return weights

    def _divide(self, weights: Floats, sums: Floats) -> Divided:
        design = self.division.design
        return Divided(self.layout, self.kinds, design, weights, sums, self._borrowing)

    @cached_property
    def _mean_outcomes(self) -> Floats:
        """Of each kind, (groups, kinds). A pseudo-record has the median."""
        assert self.layout.bins is not None
        means = ratio(self.sums[1], self.sums[0])
        means[:, self.kinds.pseudo] = np.interp(
            self.layout.bins.middle + 0.5, *self.layout.bins.knots
        )
        return means

    @cached_property
    def _nearby(self) -> Divided:
        if not self._pseudo.any():
            return self._divided
        y = self._mean_outcomes if self.layout.bins else 1
        added = np.array([self._pseudo * y**power for power in range(len(self.sums))])
        return self._divide(self._weights, self.sums + added)

    @cached_property
    def _linearised(self) -> tuple[Floats, Floats]:
        return self.division.linearised(self.theta)

    @cached_property
    def _lasting(self) -> Floats:
        (scores, inverse), own = self._linearised, self.kinds.pseudo
        leverage = self._pseudo[:, own] * np.vecdot(scores[:, own] @ inverse, scores[:, own])
        lasting = np.zeros_like(self._pseudo)
        # A model with few parameters gives no cell much leverage, and then a record counts once.
        lasting[:, own] = np.where(self._smooth, 1, lasting_share(self.start.pseudo, leverage))
        return lasting

    def _moves(
        self, divided: Divided, slopes: Floats, direct_pseudo: bool = True
    ) -> tuple[Floats, Floats | None, Floats]:
        """Each kind's influence a + b y, and the variance that comes from the slopes' prior."""
        scores, inverse = self._linearised
        a, b, by_theta, by_chance = divided.derivatives(slopes, self.start.influence is not None)
        if not direct_pseudo:
            a[:, self.kinds.pseudo] = 0
        response = inverse @ by_theta
        a += scores @ response
        if self.start.influence and by_chance is not None:
            by_chance += self.division.by_log_chance(self.theta, response)
            summed = np.zeros((len(a), len(self.basis.pattern), a.shape[2]))
            np.add.at(summed.swapaxes(0, 1), self.kinds.origin, by_chance.swapaxes(0, 1))
            a[:, : self.kinds.real] += self.start.influence(summed)[:, self.kinds.pattern]
        return a, b, self.division.ridge @ response**2

    def _stacked(self, a: Floats, b: Floats) -> Floats:
        return np.concatenate([a[:, : self.kinds.real], b[:, : self.kinds.real]], axis=1)

    def _squares(self, sums: Floats, a: Floats, b: Floats | None) -> Floats:
        """Σ (a + b y)² over the records, (groups, Q)."""
        if b is None:
            return np.einsum("gk,gkq->gq", sums[0], a * a)
        at_mean = a + b * self._mean_outcomes[:, :, None]
        scatter = np.maximum(sums[2] - sums[1] * self._mean_outcomes, 0)
        return (sums[0][:, None] @ at_mean**2 + scatter[:, None] @ b**2)[:, 0]

    def _gradient(self, quantity: Quantity, table: Floats) -> Floats:
        """(groups, size, Q). A quantity of the cells alone has no slope in the rest."""
        inner = quantity.average if isinstance(quantity, Total) else quantity
        if isinstance(inner, TableQuantity):
            return inner.gradient(table).mT
        slopes = inner.slopes(table, np.eye(self.layout.cells)[None])
        gradient = np.zeros((len(table), self.layout.size, slopes.shape[2]))
        gradient[:, self.layout.shares] = slopes
        return gradient

    def _batches(self, slopes: Floats) -> Sequence[slice]:
        width = self.kinds.count + 2 * self.kinds.bins * self.kinds.cells
        return list(chunks(slopes.shape[2], len(slopes) * width, 4_000_000))

    def _design_effect(self, variance: Variance) -> Floats:
        """For what has no variance of its own, it is that of copying the records."""
        measured = variance.model > 1e-24
        copies = np.full(measured.shape, float(self.counts.linkages))
        if self.counts.design is not None:
            copies = only_where(self.sampling.df[:, None] > 0, copies)
        return np.divide(variance.total, variance.model, out=copies, where=measured)

    def _few_records_multiple(self, share: Floats) -> Floats:
        """Student's, for a variance from this `share` of the records. One record gives none."""
        records = share * self.sums[0].sum(1, keepdims=True) / self.counts.linkages
        enough = records > 1.5
        df = np.where(enough, records - 1, 1)
        multiple = Variance(df, df, df).multiple(self.confidence) * np.sqrt(1 + 1 / df)
        return only_where(enough, multiple)


class _Mixtures(Linear, TableQuantity):
    def __init__(self, layout: Layout, matrix: Floats) -> None:
        super().__init__(matrix)
        self.layout = layout

    def gradient(self, table: Floats) -> Floats:
        return np.broadcast_to(self.matrix, (len(table), *self.matrix.shape))


def _known_share(quantity: Quantity, table: Floats) -> Floats | None:
    return quantity.known_share(table) if isinstance(quantity, TableQuantity) else None
