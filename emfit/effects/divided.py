"""Records divided among their cells: the completed table, and its derivatives.

Each kind's count and its sums of y and y² go to its cells in proportion to their chances. So the
cells' totals add up to the observed total. A record that lacks y takes after its cell's donors: the
records that have one, and with the weight `borrowing`, what the model expects of the cell.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..arrays import Floats
from ..counts.coarsening import ratio
from ..counts.quantity import positive
from .kinds import Kinds
from .layout import Layout
from .log_odds import Design


class Derivatives(NamedTuple):
    """Of some quantities. With the chances held still, a record moves them by a + b y."""

    a: Floats  # (groups, kinds, Q)
    b: Floats | None
    by_theta: Floats  # (groups, parameters, Q)
    by_log_chance: Floats | None  # (groups, real pairs, Q)


class Moves(NamedTuple):
    """A record's whole influence on some quantities, a + b y."""

    a: Floats  # (groups, kinds, Q)
    b: Floats | None
    through_fit: Floats  # the part of `a` that acts by moving θ
    response: Floats  # (groups, parameters, Q), the way in which θ moves each quantity most
    # (groups, Q) each: the variance of θ's effect that is due to the slopes' prior, and all of it.
    prior: Floats
    of_fit: Floats

    def at(self, y: Floats) -> Floats:
        """For each kind's outcome `y` (groups, kinds)."""
        return self.a if self.b is None else self.a + self.b * y[:, :, None]

    def times(self, factor: Floats) -> "Moves":
        """Of the quantities times `factor` (groups, Q)."""
        a, through_fit, response = (
            each * factor[:, None] for each in (self.a, self.through_fit, self.response)
        )
        b = None if self.b is None else self.b * factor[:, None]
        return Moves(a, b, through_fit, response, self.prior * factor**2, self.of_fit * factor**2)

    def variance(self, sums: Floats) -> Floats:
        """Σ (a + b y)² over the records, (groups, Q)."""
        if self.b is None:
            return over_records(sums[0], self.a**2)
        mean = ratio(sums[1], sums[0])
        scatter = np.maximum(sums[2] - sums[1] * mean, 0)
        return over_records(sums[0], self.at(mean) ** 2) + over_records(scatter, self.b**2)


def over_records(records: Floats, values: Floats) -> Floats:
    """(groups, kinds) and (groups, kinds, Q) to (groups, Q)."""
    return (records[:, None] @ values)[:, 0]


class Divided:
    def __init__(
        self,
        layout: Layout,
        kinds: Kinds,
        design: Design,
        weights: Floats,
        sums: Floats,
        borrowing: Floats,
    ) -> None:
        """`sums` is (1 or 3, groups, kinds): the records, and with an outcome Σ y and Σ y²."""
        self.layout, self.kinds, self.design, self.borrowing = layout, kinds, design, borrowing
        self.posterior = kinds.posterior(weights)
        self.records = positive(sums[0].sum(1, keepdims=True))
        self.sums = np.nan_to_num(sums / self.records)
        if layout.bins is not None:
            self.sums[:, :, kinds.blank] = borrowing * kinds.by_bin(self.sums * kinds.has_outcome)
        # What the blank kinds hold is kept apart, in a second layer of bins.
        self._layer = (kinds.kind >= kinds.real) & (kinds.kind < kinds.blank.stop)
        self._shape = len(weights), 2, kinds.bins, kinds.cells
        self._column = kinds.joint + self._layer * kinds.bins * kinds.cells
        self._matrix = kinds.matrix(self.posterior, self._column, 2 * kinds.bins * kinds.cells)
        self._cells = [(self._matrix.T @ each.ravel()).reshape(self._shape) for each in self.sums]

    @cached_property
    def table(self) -> Floats:
        """(groups, size), as `Layout` describes it."""
        n, *moments = self._cells
        blocks = [n[:, 0].sum(1)]
        if moments:
            fill = self._fill
            blocks += [each[:, 0].sum(1) + fill * each.sum((1, 2)) for each in moments]
            in_bins = n[:, 0, :-1] + fill[:, None] * n[:, :, :-1].sum(1)
            histograms = self.layout.membership @ in_bins.mT
            blocks += [n[:, 0, :-1].sum(1), histograms.reshape(len(n), -1)]
        return np.hstack(blocks) + np.where(np.isnan(self.records), np.nan, 0)

    def derivatives(self, slopes: Floats, by_chance: bool = False) -> Derivatives:
        """Of quantities with the gradient `slopes` (groups, size, Q)."""
        kinds, count = self.kinds, slopes.shape[2]
        by_sums = self._by_sums(slopes)
        # What one record of each kind, and one unit of its y, adds to the quantities.
        added = [
            (self._matrix @ each.reshape(-1, count)).reshape(len(slopes), -1, count)
            for each in by_sums
        ]
        # By θ it is the covariance, within each kind, of what a record adds and its φ x.
        held = sum(
            np.einsum("glbcq,glbc->gqbc", *two) for two in zip(by_sums, self._cells, strict=False)
        )
        by_kind = sum(each * sums[:, :, None] for each, sums in zip(added, self.sums, strict=False))
        by_theta = self.design.totals(np.asarray(held)).mT - self.means.mT @ by_kind
        by_log_chance = self._by_log_chance(by_sums, added) if by_chance else None
        if self.layout.bins is not None:
            # A record with a y also counts in its bin's blank kind.
            share = self.borrowing * kinds.has_outcome
            for each in added:
                each += share[:, :, None] * each[:, kinds.blank].take(kinds.bin, axis=1)
        added[0] -= np.nan_to_num(self.table)[:, None] @ slopes
        a, *b = (np.nan_to_num(each / self.records[:, None]) for each in added)
        return Derivatives(a, b[0] if b else None, by_theta, by_log_chance)

    @cached_property
    def means(self) -> Floats:
        return self.design.means(self.kinds, self.posterior)

    @cached_property
    def _donors(self) -> Floats:
        """(groups, cells)."""
        return self._cells[0][:, :, :-1].sum((1, 2))

    @cached_property
    def _fill(self) -> Floats:
        """How many records without y each donor stands for, (groups, cells)."""
        return ratio(self._cells[0][:, 0, -1] * (self._donors > 0), self._donors)

    def _by_sums(self, slopes: Floats) -> list[Floats]:
        """The derivatives by the divided counts and totals, (groups, 2, bins, cells, Q) each."""
        layout, shape = self.layout, (*self._shape, slopes.shape[2])
        by_count = np.zeros(shape)
        by_count[:, 0] = slopes[:, None, layout.shares]
        if layout.bins is None:
            return [by_count]
        n, total, _ = self._cells
        fill, by_total = self._fill[:, None, None, :, None], slopes[:, layout.totals]
        # A donor counts for itself, in the first layer, and for those that it stands for.
        counts_for = fill + np.array([1, 0])[:, None, None, None]
        by_fill = by_total * total.sum((1, 2))[:, :, None]
        if (by_histogram := slopes[:, layout.histograms]).any():
            by_histogram = by_histogram.reshape(len(n), -1, layout.bins.known, shape[-1])
            by_bin = layout.membership.T @ by_histogram.swapaxes(1, 2)
            by_count[:, :, :-1] += counts_for * by_bin[:, None]
            by_fill += np.einsum("gbcq,gbc->gcq", by_bin, n[:, :, :-1].sum(1))
        by_missing = ratio(by_fill, self._donors[:, :, None])
        by_count[:, 0, -1] += by_missing
        by_count[:, :, :-1] -= fill * by_missing[:, None, None]
        return [by_count, np.broadcast_to(counts_for * by_total[:, None, None], shape)]

    def _by_log_chance(self, by_sums: list[Floats], added: list[Floats]) -> Floats:
        real = slice(len(self.kinds.origin))
        kind, column = self.kinds.kind[real], self._column[real]
        gaps = (
            sums[:, kind, None] * (by.reshape(len(by), -1, by.shape[-1])[:, column] - mean[:, kind])
            for sums, by, mean in zip(self.sums, by_sums, added, strict=False)
        )
        return self.posterior[:, real, None] * sum(gaps)
