"""The latent model as the basis of a completion, which a numeric outcome joins."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Self

import numpy as np

from ..arrays import Bools, Floats
from ..counts.quantity import Cells
from ..counts.skewness import pseudo_records
from ..counts.sums import Counts
from ..crosstab.quantities import MarginShares
from ..effects.kinds import Start
from .fitted import FittedLatent, chances, pairs
from .solution import Point


class LatentBasis:
    """The accuracies are those of the fit without the outcome, and bring their errors along."""

    terms: Sequence[Sequence[int]] | None = None

    def __init__(self, fitted: FittedLatent) -> None:
        self.fitted, self.model = fitted, fitted.model
        self.pattern, self.cell = pairs(self.model, np.arange(len(self.model.patterns)))
        self._truth, self._table = self.cell // self.model.cells, fitted.value(Cells())
        self._failed = np.isnan(fitted.value(MarginShares(self.model.shape, [0])).sum(1))
        self.undetermined = np.isnan(self._table.sum(1)) & ~self._failed
        self.possible = np.ones(self._table.shape[1], dtype=bool)
        self.confidence = self.model.options.confidence

    def start(self, run: slice) -> Start:
        model, solution = self.model, self.fitted.solution_of(run)
        point = solution.best
        groups, records = len(point.theta), self._table[run] * self._records[run, None]
        group, pattern = np.indices((groups, len(model.patterns))).reshape(2, -1)
        chance = chances(model, point.theta, group, pattern).reshape(groups, -1, model.classes)
        return Start(
            pseudo_records(~(records >= 0.5)),
            np.broadcast_to(self._failed[run, None], records.shape),
            chance[:, self.pattern, self._truth],
            partial(self._influence, point),
            solution.least_records,
        )

    def naive_pairs(self, variables: Sequence[int]) -> Bools:
        return self.model.naive_pairs(variables)[self.pattern, self._truth]

    def refit(self, counts: Counts) -> Self:
        return type(self)(self.fitted.refit(replace(counts, outcome=None)))

    def unsmoothed(self) -> Self:
        return self

    @property
    def _records(self) -> Floats:
        counts = self.fitted.counts
        return counts.by_group(counts.fitted) / counts.linkages

    def _influence(self, point: Point, by_log_chance: Floats) -> Floats:
        model, likelihood = self.model, point.likelihood
        # The pairs stand by pattern, and within a pattern by class.
        firsts = np.flatnonzero(np.diff(self.pattern * model.classes + self._truth, prepend=-1))
        by_class = np.add.reduceat(by_log_chance, firsts, axis=1)
        by_class = by_class.reshape(len(by_class), len(model.patterns), model.classes, -1)
        weights = by_class[:, likelihood.used].transpose(3, 0, 2, 1)
        gradient = likelihood.by_parameter(point.at, weights) * (model.simplex > 0)
        return point.influence(point.root @ gradient.transpose(1, 2, 0))
