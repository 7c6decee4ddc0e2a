"""The crosstab as the basis of a completion, for a numeric outcome and for effects."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache, cached_property
from itertools import combinations
from typing import Self

import numpy as np

from ..arrays import Bools, Floats, Ints
from ..checks import check_limit
from ..counts.skewness import pseudo_records
from ..counts.sums import Counts
from ..effects.completion import FittedCompletion, Tilting
from ..effects.estimating import EffectModels
from ..effects.kinds import Start
from ..effects.layout import Layout
from ..effects.log_odds import MAX_SATURATED
from .coarsenings import members
from .fitted import FittedCrosstab
from .table import Table, summed

_MAX_PAIRS = 30_000_000
# A table is sparse if cells with fewer complete cases than this hold more than this share.
_FEW_CASES, _MOST_IN_THIN_CELLS = 2.5, 0.05


class CrosstabBasis:
    """Its patterns are those of the fitted table that `given` lists.

    An outcome asks more of the records, so `for_outcome` a sparse table counts as undetermined.
    """

    def __init__(self, fitted: FittedCrosstab, given: Ints, for_outcome: bool = False) -> None:
        self.fitted, self.given, self.table = fitted, given, fitted.model.table
        self.for_outcome = for_outcome
        table = self.table
        pairs = int(table.cells_allowed[given].sum())
        what = "The patterns of gaps reach {} cells between them"
        check_limit(pairs, _MAX_PAIRS, what, "Use fewer variables, or merge levels.")
        pattern, cell = members(table.codes, table.patterns[given])
        self.possible, self.terms = table.possible, table.options.terms
        self.pattern, self.cell = pattern[table.possible[cell]], cell[table.possible[cell]]
        self.confidence = table.options.confidence

    def start(self, run: slice) -> Start:
        return Start(self._starts[0][run], self._starts[1][run])

    @property
    def undetermined(self) -> Bools:
        return self._starts[2]

    def naive_pairs(self, variables: Sequence[int]) -> Bools:
        known = self.table.patterns[self.given] < self.table.shape
        return np.all(known[:, list(variables)], axis=1)[self.pattern]

    def refit(self, counts: Counts) -> Self:
        own = replace(counts, pattern=self.given[counts.pattern], outcome=None)
        return type(self)(self.fitted.refit(own), self.given, self.for_outcome)

    def unsmoothed(self) -> Self:
        fitted = self.fitted.unsmoothed()
        return self if fitted is self.fitted else type(self)(fitted, self.given, self.for_outcome)

    def tiltings(self) -> list[Tilting]:
        if (tilt := self.table.options.tilt) is None:
            return []
        patterns, cells = self.table.tilted(tilt)
        return [Tilting(patterns[self.given], cells, odds) for odds in tilt.odds]

    @cached_property
    def _starts(self) -> list[np.ndarray]:
        table, parts = self.table, []
        for _, run in self.fitted.runs():
            given = run.sample.pseudo[table.complete] / run.counts.linkages
            pseudo = given + pseudo_records(
                (run.sample.cases() < 0.5) & table.possible & (given == 0)
            )
            undetermined = run.maxima.observed.unidentified & (not table.options.prior)
            vanished = ~(run.table > 0)
            # The saturated zeros of a sparse table say little. Those of its two-way margins stand.
            if self.terms is None and len(table.shape) > 2:
                if self.for_outcome and not table.options.prior:
                    thin = run.sample.support() < _FEW_CASES
                    undetermined |= (run.table * thin).sum(1) > _MOST_IN_THIN_CELLS
                sparse = undetermined | (table.cells > MAX_SATURATED)
                vanished[sparse] = _in_empty_margin(table, run.table[sparse])
            parts.append((pseudo, vanished, undetermined))
        return [np.concatenate(each) for each in zip(*parts, strict=True)]


def table_of(fitted: FittedCrosstab | FittedCompletion) -> Table:
    if isinstance(fitted, FittedCrosstab):
        return fitted.model.table
    assert isinstance(fitted.basis, CrosstabBasis)
    return fitted.basis.table


def effect_models(fitted: FittedCrosstab | FittedCompletion) -> EffectModels:
    """The saturated fit is its own completed table, and so needs no other for an effect."""
    if isinstance(fitted, FittedCompletion):
        assert isinstance(fitted.basis, CrosstabBasis)
        return EffectModels(fitted.layout, fitted, lambda: fitted, fitted.basis.tiltings())
    table = fitted.model.table
    layout, options = Layout(table.shape), table.options

    @cache
    def basis() -> CrosstabBasis:
        return CrosstabBasis(fitted, np.arange(len(table.patterns)))

    @cache
    def completion() -> FittedCompletion:
        return FittedCompletion(layout, basis(), fitted.counts)

    smoothed_tilt = options.tilt and (options.add or options.prior)
    serves = options.terms is None and table.cells <= MAX_SATURATED and not smoothed_tilt
    tiltings = basis().tiltings() if options.tilt else []
    return EffectModels(layout, fitted if serves else completion(), completion, tiltings)


def _in_empty_margin(table: Table, p: Floats) -> Bools:
    empty = np.zeros((len(p), *table.shape), dtype=bool)
    for pair in combinations(range(len(table.shape)), 2):
        empty |= ~(summed(p, table.shape, pair) > 0)
    return empty.reshape(p.shape)
