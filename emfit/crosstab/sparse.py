"""Intervals for the groups that have a thin cell, or pseudo-counts.

They are those of `counts.skewness`, from the real records alone, so that `add` and `prior` cannot
narrow them.
"""

import numpy as np

from ..arrays import Floats, Ints, chunks, normalised, ratio, rows
from ..counts import Solver
from ..counts.coarsening import em_step
from ..counts.information import influence
from ..counts.quantity import Quantity
from ..counts.skewness import RecordKinds, lasting_share, pseudo_records, skewed_limits
from ..counts.variance import score_limits, sum_of_squares
from .models import Model
from .quantities import Kappa
from .sample import Sample

# Past this many patterns times estimates, Wilson's limits stand in for the skewed ones.
_MOST_INFLUENCES = 20_000_000


class SparseFit:
    """The real records of some `groups`, fitted with pseudo-records in their empty cells."""

    def __init__(self, model: Model, sample: Sample, groups: Ints, observed: Floats) -> None:
        """`observed` is every group's maximum for its records alone."""
        self.groups, self.table, self.observed = groups, sample.table, rows(observed, groups)
        self.records = np.asfortranarray(rows(sample.observed, groups))
        empty = model.thin_cells(rows(sample.cases(), groups), self.observed)
        self.pseudo = np.zeros_like(self.records)
        each = pseudo_records(empty.sum(1, keepdims=True), in_all=1)
        self.pseudo[:, self.table.complete] = sample.linkages * empty * each
        counts, self.p = self.records + self.pseudo, self.observed.copy(order="F")
        if (again := np.flatnonzero(empty.any(1))).size:
            self.p[again] = model.fit(rows(counts, again), Solver()).p
        self.root = model.covariance_root(counts, self.p)
        self.lasting, pseudo = np.zeros_like(counts), self.pseudo[:, self.table.complete]
        leverage = ratio(pseudo * sum_of_squares(self.root), self.p**2)
        self.lasting[:, self.table.complete] = lasting_share(pseudo / sample.linkages, leverage)
        # A model with `terms` expects records in cells that happen to have none.
        self.typical = self.records
        if self.table.options.terms is not None:
            self.typical, complete = self.records.copy(order="F"), self.table.complete
            self.typical[:, complete] = self.observed * self.records[:, complete].sum(1)[:, None]

    def limits(self, quantity: Quantity, effect: Floats, multiple: Floats) -> tuple[Floats, Floats]:
        """(groups, Q) each, where variances are `effect` times the model's."""
        scale, value = quantity.scale, quantity.value(self.p)
        slopes = quantity.slopes(self.p, self.root)
        variance = effect * sum_of_squares(slopes)
        if value.shape[1] * len(self.table.patterns) > _MOST_INFLUENCES:
            return score_limits(scale, quantity.value(self.observed), value, variance, multiple)
        lower, upper = np.empty((2, *value.T.shape)).mT
        for batch in chunks(value.shape[1], self.records.size, 2_000_000):
            moves = influence(self.table.coarsening, self.p, self.root, slopes[:, :, batch])
            lower[:, batch], upper[:, batch] = skewed_limits(
                RecordKinds(np.asfortranarray(moves), self.typical, self.pseudo, self.lasting),
                scale,
                *(each[:, batch] for each in (value, variance, effect, multiple)),
            )
        if isinstance(quantity, Kappa) and self.table.options.terms is None:
            for far in map(
                quantity.value, self._far_tables(quantity.levels, effect * multiple**2 / 2)
            ):
                lower, upper = np.where(far < lower, far, lower), np.where(far > upper, far, upper)
        return lower, upper

    def _far_tables(self, levels: int, drop: Floats) -> list[Floats]:
        """Tables of high and of low kappa whose log-likelihood is within `drop` of the top.

        Kappa has no slope where one variable is constant, and changes fast near there. So its
        interval also takes in these, which a likelihood-ratio test would accept.
        """
        agreeing, disagreeing = _agreeing_and_disagreeing(self.p, levels)
        tables = [self._towards(self.observed, each, drop) for each in (agreeing, disagreeing)]
        if levels > 2:
            # Gaps also fill cells that no complete case shows, which costs little to undo first.
            undone = self.observed * (agreeing + self.records[:, self.table.complete] > 0)
            for _ in range(3):
                start = undone + 1e-3 * agreeing + 1e-9 * self.p
                undone = em_step(self.table.coarsening, self.records, start)
            tables.append(self._towards(self._towards(self.observed, undone, drop), agreeing, drop))
        return tables

    def _towards(self, start: Floats, target: Floats, drop: Floats) -> Floats:
        """As far on the way to `target` as the log-likelihood stays within `drop` of the top."""
        target, apply = normalised(target * self.table.possible), self.table.coarsening.apply
        seen, best = self.records > 0, apply(self.observed)
        here, there = (ratio(apply(each) * seen, best) + ~seen for each in (start, target))
        way = np.zeros_like(drop)
        for step in 0.5 ** np.arange(1, 9):
            loglik = self.records * np.log(here + (way + step) * (there - here))
            way += step * (loglik.sum(1, keepdims=True) > -drop)
        return start + way * (target - start)


def _agreeing_and_disagreeing(p: Floats, levels: int) -> tuple[Floats, Floats]:
    """Tables with about the margins of `p`, on and off the diagonal."""
    table = p.T.reshape(levels, levels, -1)
    margin, diagonal = (table.sum(0) + table.sum(1)) / 2, np.eye(levels)[:, :, None]
    agreeing, disagreeing = (
        each.reshape(p.T.shape).T
        for each in (margin * diagonal, margin * margin[:, None] * (1 - diagonal))
    )
    return agreeing, disagreeing
