"""The crosstab's fit to a run of groups, and its real records divided by that fit."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..arrays import Floats, only_where, positive, ratio, rows
from ..counts import Maximum, tuning
from ..counts.coarsening import divided_slopes
from ..counts.information import is_level
from ..counts.linearised import AtMaximum, Linearised
from ..counts.quantity import Quantity
from ..counts.variance import Variance, score_limits
from .checks import wants_errors
from .models import Model
from .sample import Sample
from .sparse import SparseFit


class Maxima(NamedTuple):
    smoothed: Maximum  # of the records and the pseudo-counts
    observed: Maximum  # of the records alone; the same object where there are no pseudo-counts


class CrosstabRun(AtMaximum):
    """The fit to a run of groups. It blanks what the data do not determine."""

    def __init__(self, model: Model, sample: Sample, maxima: Maxima) -> None:
        self.model, self.sample, self.maxima = model, sample, maxima
        options, (smoothed, observed) = sample.table.options, maxima
        self.counts, self.confidence = sample.counts, options.confidence
        self.coarsening, self.terms = sample.table.coarsening, len(sample.table.patterns)
        self.pseudo = sample.pseudo if sample.pseudo.any() else None
        self.with_errors = wants_errors(sample.table.cells, options)
        # A prior is a request for estimates whatever the data; `add` only smooths them.
        self._judge = smoothed if options.prior else observed
        usable = smoothed.converged & observed.converged
        usable &= bool(options.prior) | ~sample.outweighed
        self.table = only_where(usable[:, None], smoothed.p)
        self._is_determined = self._judge is smoothed and not smoothed.unidentified.any()

    @cached_property
    def directions(self) -> Floats:
        return self.model.covariance_root(self.sample.smoothed, self.table)

    def value(self, quantity: Quantity) -> Floats:
        value = quantity.value(self.table)
        if self._is_determined:
            return value
        p, flat = self._judge.p, self._judge.flat
        judged = quantity.value(p)
        level = is_level(quantity.slopes(p, flat), np.maximum(np.abs(judged), 1))
        return only_where(level & ~np.isnan(judged), value)

    def naive(self, quantity: Quantity) -> Floats:
        return quantity.value(self.sample.naive(quantity.variables))

    def limits(
        self, quantity: Quantity, value: Floats, variance: Variance
    ) -> tuple[Floats, Floats]:
        """Symmetric on the quantity's scale, but for a sparse group. They hold the estimate.

        Under a design, a few records that happen to be light give both a small estimate and a small
        variance. There the interval also takes in Wilson's at the mean design effect of the cells.
        """
        scale, multiple = quantity.scale, variance.multiple(self.confidence)
        lower, upper = scale.interval(value, multiple * variance.error)
        if (fixed := variance.total == 0).any():
            lower, upper = np.where(fixed, value, lower), np.where(fixed, value, upper)
        effect: Floats | float = 1.0
        doubt = 0.0 if self.counts.design is None else self._doubt(quantity)
        if not self.counts.is_simple:
            effect = variance.design_effect(self.mean_design_effect, doubt)
        if self.counts.design is not None:
            cautious = doubt * variance.model * effect
            low, high = score_limits(scale, value, value, cautious, multiple)
            lower, upper = np.where(low < lower, low, lower), np.where(high > upper, high, upper)
        if sparse := self._sparse:
            at = sparse.groups
            given = (rows(np.broadcast_to(x, value.shape), at) for x in (effect, multiple))
            lower[at], upper[at] = sparse.limits(quantity, *given)
        return np.minimum(lower, value), np.maximum(upper, value)

    @cached_property
    def _sparse(self) -> SparseFit | None:
        sample = self.sample
        few = ((sample.cases() < tuning.WELL_FILLED) & sample.table.possible).any(1)
        groups = np.flatnonzero((few | sample.pseudo.any()) & ~np.isnan(self.table[:, 0]))
        return (
            SparseFit(self.model, sample, groups, self.maxima.observed.p) if len(groups) else None
        )

    def _doubt(self, quantity: Quantity) -> Floats:
        """From 1 to 0, as the records behind each estimate go from few to many: (groups, Q).

        They are as many as would make its variance if they contributed equally.
        """
        counts = self.sample.counted[:, None] / self.sample.linkages
        squares = (z**2 for _, z in self.influences(self.slopes(quantity)))
        records = np.hstack([ratio((counts @ s) ** 2, counts @ s**2)[:, 0] for s in squares])
        few, many = tuning.FEW_RECORDS, tuning.MANY_RECORDS
        return np.clip((many - records) / (many - few), 0, 1)


class Redivision(Linearised):
    """One E-step of the real records, with any tilt at these `odds`.

    Effects are asked of this table where it is not the model's own, as under `terms` or a tilt.
    """

    def __init__(self, fit: CrosstabRun, odds: float) -> None:
        self.fit, self.odds, sample = fit, odds, fit.sample
        self.counts, self.terms, self.confidence = fit.counts, fit.terms, fit.confidence
        self._records = positive(sample.real.sum(1, keepdims=True))
        self.table = sample.table.divided(sample.real, fit.table, odds) / self._records

    @property
    def directions(self) -> Floats:
        return np.eye(self.table.shape[1])[None]

    def slopes(self, quantity: Quantity) -> Floats:
        gradient = quantity.gradient(self.table).mT
        return np.broadcast_to(gradient, (len(self.table), *gradient.shape[1:]))

    def influence(self, slopes: Floats) -> Floats:
        fit, p, n = self.fit, np.nan_to_num(self.fit.table), self.fit.sample.real
        z, by_p = -np.nan_to_num(self.table)[:, None] @ slopes, np.zeros(slopes.shape)
        for among, factors in fit.sample.table.tilted(self.odds):
            direct, moves = divided_slopes(fit.coarsening, n * among, p * factors, slopes)
            z, by_p = z + among[:, None] * direct, by_p + factors[:, None] * moves
        z += fit.influence(np.nan_to_num(fit.directions) @ by_p)
        return np.nan_to_num(z / self._records[:, None])

    def value(self, quantity: Quantity) -> Floats:
        return only_where(~np.isnan(self.fit.value(quantity)), quantity.value(self.table))

    def naive(self, quantity: Quantity) -> Floats:
        return self.fit.naive(quantity)

    def limits(
        self, quantity: Quantity, value: Floats, variance: Variance
    ) -> tuple[Floats, Floats]:
        return self.fit.moved_limits(quantity, value, variance)
