"""The records, divided among their completions by the fitted chain.

It is the limit of multiple imputation with endless copies. A pattern's count and its sums of a
number go to its cells in proportion to their chances, so the cells' totals add up to the observed
total. A record that lacks the number takes the mean of each bin that it could be in.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from ..arrays import Bools, Floats, Ints
from ..counts.sums import Counts
from ..grouping import distinct, totals
from ..loop import Progress
from .chain import MAX_ITERATIONS, ChainPoint, Information, LogitChain
from .layout import Layout
from .specification import Specification
from .tables import Tilt
from .tree import Tree


class Truth(NamedTuple):
    """For a first column that is never seen, what its reports say of each entry."""

    chances: Floats  # (entries, levels), from which the fit starts
    majority: Ints  # (entries,), the level for `naive`, or −1


class Derivatives(NamedTuple):
    """Of some sums over the completed table. With the chances held still, a record adds a + b y."""

    a: Floats  # (patterns, Q)
    b: Floats | None
    by_theta: Floats  # (groups, parameters, Q)
    by_fill: Floats | None  # (cells, Q), by the value that a cell's records without y are given


@dataclass(frozen=True)
class Completion:
    model: Specification
    counts: Counts
    pattern: Ints  # (entries,): a group with a code for each column, and with bins for bands
    codes: Ints  # (patterns, columns)
    maximum: ChainPoint
    information: Information
    iterations: int
    converged: bool
    pseudo: Floats | None
    truth: Truth | None
    tilt: Tilt | None = None
    odds: float = 1.0  # of the tilt
    _sums: dict[int | None, Floats] = field(default_factory=dict, init=False)

    @classmethod
    def fit(
        cls,
        model: Specification,
        counts: Counts,
        pseudo: Floats | None = None,
        truth: Truth | None = None,
        steps: int | None = None,
        progress: Progress | None = None,
    ) -> Self:
        """`pseudo` (cells of the table,) are added to each group's fit, but not to its table."""
        group, n = counts.group, counts.fitted
        codes = np.column_stack([each.code for each in model.columns])
        if pseudo is not None and pseudo.any():
            group, codes, n = _with_pseudo_counts(model, group, codes, n, pseudo)
        example, pattern = distinct(group, *codes.T)
        tree = Tree(model, counts.groups, group[example], codes[example])
        chain = LogitChain(model, tree, totals(pattern, n), counts.linkages)
        start = chain.start()
        if truth:
            chances = truth.chances[example[tree.pattern], tree.levels[tree.cell, 0]]
            start = chain.maximise(start, chances, steps=8)[0].coefficients
        point, iterations, converged = chain.maximise(start, 1.0, steps or MAX_ITERATIONS, progress)
        if progress:
            progress(counts.groups, counts.groups)
        return cls(
            model,
            counts,
            pattern[: len(counts.n)],
            codes[example],
            point,
            Information.of(point),
            iterations,
            converged,
            pseudo,
            truth,
        )

    def refit(self, counts: Counts) -> Self:
        return self.fit(self.model, counts, self.pseudo, self.truth)

    @property
    def tree(self) -> Tree:
        return self.maximum.chain.tree

    @cached_property
    def chances(self) -> Floats:
        """Of each completion within its pattern, with any tilt."""
        if (tilt := self.tilt) is None:
            return self.maximum.posterior
        applies = ~self.known[:, tilt.variable]
        for column, level in tilt.where.items():
            applies &= (
                self.known[:, column]
                & self.model.columns[column].covers[self.codes[:, column], level]
            )
        tree = self.tree
        favoured = applies[tree.pattern] & (tree.levels[tree.cell, tilt.variable] == tilt.level)
        return tree.normalised(self.maximum.posterior * np.where(favoured, self.odds, 1))

    @cached_property
    def known(self) -> Bools:
        """(patterns, columns), where the code allows one level alone."""
        columns = zip(self.model.columns, self.codes.T, strict=True)
        return np.column_stack([(each.covers.sum(1) == 1)[code] for each, code in columns])

    @cached_property
    def table(self) -> Layout:
        """That of the table's variables."""
        return self.layout(range(self.model.variables))

    def layout(
        self, columns: Sequence[int], number: int | None = None, occurring: Sequence[int] = ()
    ) -> Layout:
        """Every combination of `columns`, within each of `occurring` that some cell has."""
        model, cells = self.model, self.tree.levels
        shape = [model.columns[at].levels for at in columns]
        example, outer = distinct(np.zeros(len(cells), np.int64), *cells.T[list(occurring)])
        first, *inner = np.indices([len(example), *shape]).reshape(len(shape) + 1, -1)
        levels = np.column_stack([*inner, cells[example[first]][:, list(occurring)]])
        named, possible = [*columns, *occurring], np.ones(len(levels), dtype=bool)
        for rule in model.rules:
            if set(rule) <= set(named):
                possible &= ~np.all([x[levels[:, named.index(at)]] for at, x in rule.items()], 0)
        slot = np.ravel_multi_index((outer, *cells.T[list(columns)]), [len(example), *shape])
        bins = {at: each.bins for at, each in enumerate(model.columns) if each.bins}
        return Layout(named, levels, possible, number, bins, slot, occurring, len(example))

    def cell_sums(self, number: int | None) -> Floats:
        """(1 or 4, cells): the records and, for a `number`, the other blocks of a `Layout`."""
        if number not in self._sums:
            self._sums[number] = self._divided(self.matrix, number, self.pattern_sums(number))
        return self._sums[number]

    def naive_sums(self, number: int | None, columns: Sequence[int]) -> Floats:
        """`cell_sums` of the records that have the `columns` and the `number`."""
        known, matrix, tree = self.known, self.matrix, self.tree
        if self.truth and 0 in columns:
            majority = np.empty(len(known), dtype=np.int64)
            majority[self.pattern] = self.truth.majority
            known = np.column_stack([majority >= 0, known[:, 1:]])
            agrees = tree.levels[tree.cell, 0] == majority[tree.pattern]
            matrix = tree.matrix(tree.normalised(self.chances * agrees))
        used = known[:, [*columns, *([] if number is None else [number])]].all(1)
        return self._divided(matrix, number, self.pattern_sums(number) * used)

    def pattern_sums(self, number: int | None) -> Floats:
        """(1 or 3, patterns): the fitted counts and, for a `number`, its Σ y and Σ y²."""
        return self._pattern_sums[number]

    def derivatives(
        self, number: int | None, by_count: Floats, by_total: Floats | None
    ) -> Derivatives:
        """From those by each cell's count and by its total of the `number`, (cells, Q) each."""
        matrix, sums, own = self.matrix, self.pattern_sums(number), self.cell_sums(number)
        a, b, by_fill = matrix @ by_count, None, None
        # By θ it is the covariance, within each pattern, of what a record adds and its score.
        held = own[0, :, None] * by_count
        if number is not None and by_total is not None:
            has = self.known[:, number, None]
            b = (matrix @ by_total) * has
            if not has.all():
                a += (matrix @ (self._fills(number)[0, :, None] * by_total)) * ~has
                by_fill = (own[0] - own[3])[:, None] * by_total
            held += own[1, :, None] * by_total
        added = sums[0, :, None] * a if b is None else sums[0, :, None] * a + sums[1, :, None] * b
        return Derivatives(a, b, self.maximum.score_totals(held - matrix.T @ added), by_fill)

    def scores_times(self, directions: Floats) -> Floats:
        """Each pattern's score times its group's `directions` (groups, parameters, Q)."""
        return self._untilted @ self.maximum.scores_times(directions)

    @cached_property
    def matrix(self) -> Any:
        """The `chances` as (patterns, cells)."""
        return self._untilted if self.tilt is None else self.tree.matrix(self.chances)

    @cached_property
    def _untilted(self) -> Any:
        return self.tree.matrix(self.maximum.posterior)

    @cached_property
    def _pattern_sums(self) -> dict[int | None, Floats]:
        counts, scale = self.counts, self.counts.weight_scale[self.counts.group]

        def summed(*values: Floats) -> Floats:
            return np.array([np.bincount(self.pattern, x * scale, len(self.codes)) for x in values])

        numbers = ((at, each.sums) for at, each in enumerate(self.model.columns) if each.sums)
        return {None: summed(counts.weight)} | {
            at: summed(counts.weight, y.total, y.squares) for at, y in numbers
        }

    def _divided(self, matrix: Any, number: int | None, sums: Floats) -> Floats:
        if number is None:
            return (matrix.T @ sums.T).T
        divided = (matrix.T @ np.column_stack([*sums, sums[0] * self.known[:, number]])).T
        divided[1:3] += (divided[0] - divided[3]) * self._fills(number)
        return divided

    def _fills(self, number: int) -> Floats:
        """(2, cells): the mean, and the mean square, of each cell's bin."""
        bins = self.model.columns[number].bins
        assert bins is not None
        return np.array([bins.means, bins.squares])[:, self.tree.levels[:, number]]


def _with_pseudo_counts(
    model: Specification, group: Ints, codes: Ints, n: Floats, pseudo: Floats
) -> tuple[Ints, Ints, Floats]:
    """A pseudo-record shows its cell of the table, and nothing else."""
    cells, groups = np.flatnonzero(pseudo), np.flatnonzero(np.bincount(group, n) > 0)
    added = np.tile([len(each.covers) - 1 for each in model.columns], (len(cells), 1))
    added[:, : model.variables] += (
        np.column_stack(np.unravel_index(cells, model.shape)) - model.shape
    )
    return (
        np.r_[group, groups.repeat(len(cells))],
        np.vstack([codes, np.tile(added, (len(groups), 1))]),
        np.r_[n, np.tile(pseudo[cells], len(groups))],
    )
