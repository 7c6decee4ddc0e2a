"""The completed table of the real records, as a fit from which any quantity can be asked.

It is the limit of multiple imputation with endless copies: each record is divided among its cells
by the model of `log_odds`. It serves a numeric outcome, a tilt, and effects under `terms`.
"""

from collections import deque
from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple, Self
from weakref import proxy

import numpy as np

from ..arrays import Bools, Floats, Ints, only_where
from ..checks import check_limit
from ..counts.fitted import Fitted, Linearised, Variance
from ..counts.flatness import probes
from ..counts.linear import chunks, distinct
from ..counts.quantity import Cells, Linear, Quantity, Total
from ..counts.skewness import pseudo_records
from ..counts.sums import Counts
from .divided import Divided, Moves, over_records
from .division import Division, Linearisation
from .kinds import Basis, Kinds, pairs_of
from .layout import Layout, TableQuantity, known_share
from .limits import Limits
from .log_odds import MAX_SATURATED, Design
from .statistics import Median

# The slopes' prior is weak, so only a variance this many times the data's shows that it decides.
_MOSTLY = 30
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
        self.kinds = Kinds(basis, counts.pattern[example], bin_[example], bins)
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
        return can & (self.basis.undetermined | (self.layout.cells > MAX_SATURATED))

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
        what = "Dividing the incomplete records would take {} numbers"
        check_limit(width, _MAX_WORK, what, "Use fewer variables, or merge levels.")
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
        two_way, self._undetermined = fitted.two_way[run, None], self.basis.undetermined[run]
        self.smooth = two_way | (self.basis.terms is not None)
        self._borrowing = np.where(self.smooth, _MODEL_FIRST, _DONORS_FIRST)
        self.pseudo_records = np.zeros_like(self.sums[0])
        self.pseudo_records[:, self.kinds.pseudo] = self._pseudo_records() * counts.linkages
        self.division = Division(
            self.kinds,
            fitted.design,
            self.sums[0] + self.pseudo_records,
            ~(two_way & fitted.design.beyond_pairs),
            self.basis.possible,
            fitted.design.ridge * counts.linkages,
            self.start.chance,
        )
        if run.start not in fitted.maxima:
            fitted.maxima[run.start] = self.division.maximise()
        self.converged = ~np.isnan(fitted.maxima[run.start][:, 0])
        self.theta = np.nan_to_num(fitted.maxima[run.start])
        self._tilting = fitted.tilting
        self._recent: deque[tuple[Divided, Floats, Moves]] = deque(maxlen=2)
        self.weights = self.weights_at(self.theta)
        alive = ~self.start.vanished[:, self.kinds.cell]
        self.divided = self.divide_by(self.weights * alive, self.sums)
        usable = self.converged & ~self.start.vanished.all(1)
        self.table = only_where(usable[:, None], self.divided.table)

    @property
    def directions(self) -> Floats:
        return np.eye(self.layout.size)[None]

    @property
    def least_records(self) -> Floats:
        return super().least_records + self.start.least_records

    def slopes(self, quantity: Quantity) -> Floats:
        return self.gradient(quantity, self.table)

    def influence(self, slopes: Floats) -> Floats:
        moves = self.moves(self.divided, slopes)
        parts = [moves.a] if moves.b is None else [moves.a, moves.b]
        return np.concatenate([each[:, : self.kinds.real] for each in parts], axis=1)

    def value(self, quantity: Quantity) -> Floats:
        """Without what rests more on the pseudo-records and the prior than on the data."""
        if isinstance(quantity, Cells):
            known = self.table[:, self.layout.known].any(1) if self.layout.bins else True
            return only_where((self.determined & known)[:, None], self.table)
        value = quantity.value(self.table)
        doubtful, share = self._undetermined[:, None], known_share(quantity, self.table)
        if share is not None:
            # A sliver of an incomplete record is too little to stand for a level's outcomes.
            records = share * self.sums[0].sum(1, keepdims=True) / self.counts.linkages
            value = only_where((records >= 0.5) | (value == 0), value)
        elif not doubtful.any():
            return value
        if isinstance(quantity, Median):
            quantity = quantity.below
        slopes = np.nan_to_num(self.slopes(quantity))
        for batch in self.batches(slopes):
            moves = self.moves(self.divided, slopes[:, :, batch])
            assumed = doubtful * over_records(self.pseudo_records, moves.through_fit**2)
            assumed += moves.prior / _MOSTLY
            seen = moves.variance(self.sums)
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
        moves = (self.moves(self.divided, slopes[:, :, at]) for at in self.batches(slopes))
        variance = np.hstack([each.variance(self.sums) for each in moves])
        return only_where(~np.isnan(known.sum(1)), variance)

    def naive(self, quantity: Quantity) -> Floats:
        """Of the records that have everything that the quantity uses."""
        kinds, variables = self.kinds, quantity.variables or range(len(self.layout.shape))
        weights = np.zeros_like(self.weights)
        weights[:, : len(kinds.origin)] = self.basis.naive_pairs(variables)[kinds.origin]
        used = kinds.summed(weights[:1]) > 0
        if known_share(quantity, self.table) is not None:
            used &= kinds.has_outcome
        return quantity.value(self.divide_by(weights, self.sums * used).table)

    def limits(
        self, quantity: Quantity, value: Floats, variance: Variance
    ) -> tuple[Floats, Floats]:
        return self._limits.of(quantity, value, variance)

    @cached_property
    def _limits(self) -> Limits:
        return Limits(proxy(self))  # a cycle would keep every run's arrays in memory

    def _pseudo_records(self) -> Floats:
        """The basis's, and more for the cells whose complete records all lack the outcome."""
        kinds, n = self.kinds, self.sums[0] / self.counts.linkages
        if not kinds.has_gaps:
            return self.start.pseudo
        bare = (kinds.pinned(n * kinds.has_outcome) < 0.5) & (kinds.pinned(n) >= 0.5)
        return np.maximum(self.start.pseudo, pseudo_records(bare))

    def _sums(self) -> Floats:
        """(1 or 3, groups, kinds)."""
        counts, y = self.counts, self.counts.outcome
        sums = [counts.weight, *((y.total, y.squares) if y else ())]
        tables = np.array([counts.table(each, self.kinds.count) for each in sums])
        return tables * counts.weight_scale[:, None]

    def weights_at(self, theta: Floats) -> Floats:
        """Each pair's chance, with any tilt."""
        kinds = self.kinds
        weights = kinds.weights(self.division.probabilities(theta), self.start.chance)
        if tilting := self._tilting:
            tilted = tilting.patterns[self.basis.pattern] & tilting.cells[self.basis.cell]
            weights[:, : len(kinds.origin)] *= np.where(tilted, tilting.odds, 1)[kinds.origin]
        return weights

    def divide_by(self, weights: Floats, sums: Floats) -> Divided:
        design = self.division.design
        return Divided(self.layout, self.kinds, design, weights, sums, self._borrowing)

    @cached_property
    def linearised(self) -> Linearisation:
        return Linearisation(self.division, self.theta)

    def moves(self, divided: Divided, slopes: Floats) -> Moves:
        """How each kind of record moves the quantities whose gradient is `slopes`.

        A quantity's value, variance and limits all ask for this in turn, so the last two are kept.
        """
        for kept_for, kept_slopes, moves in self._recent:
            if kept_for is divided and np.array_equal(kept_slopes, slopes):
                return moves
        self._recent.append((divided, slopes, moves := self._moves(divided, slopes)))
        return moves

    def _moves(self, divided: Divided, slopes: Floats) -> Moves:
        a, b, by_theta, by_chance = divided.derivatives(slopes, self.start.influence is not None)
        response = self.linearised.response(by_theta)
        a += response.by_score + response.as_other
        if self.start.influence and by_chance is not None:
            by_chance += self.linearised.by_log_chance(response)
            summed = np.zeros((len(a), len(self.basis.pattern), a.shape[2]))
            np.add.at(summed.swapaxes(0, 1), self.kinds.origin, by_chance.swapaxes(0, 1))
            a[:, : self.kinds.real] += self.start.influence(summed)[:, self.kinds.pattern]
        prior = self.division.ridge @ response.theta**2
        return Moves(a, b, response.by_score, response.theta, prior, response.variance)

    def gradient(self, quantity: Quantity, table: Floats) -> Floats:
        """(groups, size, Q). A quantity of the cells alone has no slope in the rest."""
        inner = quantity.average if isinstance(quantity, Total) else quantity
        if isinstance(inner, TableQuantity):
            return inner.gradient(table).mT
        slopes = inner.slopes(table, np.eye(self.layout.cells)[None])
        gradient = np.zeros((len(table), self.layout.size, slopes.shape[2]))
        gradient[:, self.layout.shares] = slopes
        return gradient

    def batches(self, slopes: Floats) -> Sequence[slice]:
        width = self.kinds.count + 2 * self.kinds.bins * self.kinds.cells
        return list(chunks(slopes.shape[2], len(slopes) * width, 4_000_000))


class _Mixtures(Linear, TableQuantity):
    def __init__(self, layout: Layout, matrix: Floats) -> None:
        super().__init__(matrix)
        self.layout = layout

    def gradient(self, table: Floats) -> Floats:
        return np.broadcast_to(self.matrix, (len(table), *self.matrix.shape))
