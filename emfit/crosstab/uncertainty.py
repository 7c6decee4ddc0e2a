"""Standard errors, intervals and covariances of a fitted crosstab."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..arrays import Floats
from ..counts import Solver, influence
from ..counts.coarsening import ratio
from ..counts.linear import chunks
from ..counts.sampling import corrected_covariance, corrected_variance, needs_correction
from .intervals import logit_interval, quantile, score_interval
from .loglinear import LogLinear
from .quantities import Quantity
from .sample import Sample, smoothing
from .saturated import Saturated

Model = Saturated | LogLinear
_INFLUENCES = 4_000_000
_NIL = 1e-24
# An estimate's own design effect earns trust as the records behind it go from few to many.
_FEW, _MANY = 20, 100


class _Spread(NamedTuple):
    """Of some estimates, (groups, Q) each."""

    model: Floats  # the variance if the stacked counts were a simple random sample
    variance: Floats
    df: Floats | None
    records: Floats | None  # under a design, how many equal contributions would make the variance


class Uncertainty:
    """For the estimates `p` (groups, cells), which are NaN where a group has none.

    Curvature at a zero says nothing about how large the cell could be. So a group with thin cells
    is also fitted with half a record in each, and its intervals are widened to take in Wilson's at
    the effective sample size of that fit. Estimates and standard errors never come from it.

    Under a design, a few records that happen to be light give both a small estimate and a small
    variance. There the interval also takes in Wilson's at the mean design effect of the cells.
    """

    def __init__(self, model: Model, sample: Sample, p: Floats) -> None:
        self.sample, self.p, self.table = sample, p, sample.table
        self.corrected = needs_correction(sample.tally)
        self.root = model.covariance_root(sample.counts, p)
        thin = model.thin_cells(sample.support(), p)
        self.thin = np.flatnonzero(thin.any(1) & ~np.isnan(p[:, 0]))
        if self.thin.size:
            counts = sample.counts[self.thin]
            counts[:, self.table.complete] += sample.linkages * smoothing(thin[self.thin])
            self.smooth_p = model.fit(counts, Solver()).p
            self.smooth_root = model.covariance_root(counts, self.smooth_p)

    def of(self, quantity: Quantity, share: Floats) -> tuple[Floats, Floats, Floats]:
        """The standard error and limits of the quantity's `share`, (groups, Q) each."""
        slopes = quantity.slopes(self.p, self.root)
        spread = self._of_cells if slopes is self.root else self._variances(slopes)
        error = np.sqrt(spread.variance)
        multiple = quantile(self.table.options.confidence, spread.df)
        lower, upper = logit_interval(share, error, multiple)
        effect = _effect(spread.variance, spread.model, self._mean_effect) if self.corrected else 1
        if spread.records is not None:
            doubt = np.clip((_MANY - spread.records) / (_MANY - _FEW), 0, 1)
            effect = effect + doubt * np.maximum(self._mean_effect - effect, 0)
            low, high = score_interval(share, share, doubt * spread.model * effect, multiple)
            lower, upper = np.minimum(lower, low), np.maximum(upper, high)
        if (thin := self.thin).size:
            smooth = _squares(quantity.slopes(self.smooth_p, self.smooth_root))
            effect, multiple = (np.broadcast_to(x, share.shape)[thin] for x in (effect, multiple))
            low, high = score_interval(
                share[thin], quantity.shares(self.smooth_p), smooth * effect, multiple
            )
            lower[thin], upper[thin] = np.minimum(lower[thin], low), np.maximum(upper[thin], high)
        return error, lower, upper

    def covariance(self) -> Floats:
        """Of the cells, (groups, cells, cells)."""
        model = self.root.mT @ self.root
        if not self.corrected:
            return model
        moves = self._influence(self.root)
        from_pseudo = (moves.mT * self._pseudo_variance) @ moves
        return corrected_covariance(self.sample.tally, moves, model) + from_pseudo

    @cached_property
    def _of_cells(self) -> _Spread:
        return self._variances(self.root)

    @cached_property
    def _mean_effect(self) -> Floats:
        """The cells' mean design effect, (groups, 1), for what has no variance of its own."""
        model, variance, *_ = self._of_cells
        # A variance past 1 belongs to a cell that the data do not determine.
        usable = (model < 1) & ~np.isnan(variance)
        model, variance = (x.sum(1, keepdims=True, where=usable) for x in (model, variance))
        least = float(self.sample.linkages)
        return np.maximum(_effect(variance, model, least), least)

    @cached_property
    def _pseudo_variance(self) -> Floats:
        """A design's variance comes from its records alone, so the prior's part is added."""
        sample = self.sample
        return sample.pseudo * sample.linkages * (sample.tally.design is not None)

    def _variances(self, slopes: Floats) -> _Spread:
        model = _squares(slopes)
        if not self.corrected:
            return _Spread(model, model, None, None)
        # What the model fixes has slopes of rounding error, which must not set its df.
        varies = ~(model < _NIL)
        model, slopes = model * varies, slopes * varies[:, None]
        variance, df = np.empty_like(model), np.empty_like(model)
        records = None if self.sample.tally.design is None else np.empty_like(model)
        for batch in chunks(slopes.shape[2], self.sample.counts.size, _INFLUENCES):
            moves = self._influence(slopes[:, :, batch])
            variance[:, batch], df[:, batch] = corrected_variance(
                self.sample.tally, moves, model[:, batch]
            )
            squares = moves**2
            variance[:, batch] += self._pseudo_variance @ squares
            if records is not None:
                counts = self.sample.counted[:, None] / self.sample.linkages
                records[:, batch] = ratio((counts @ squares) ** 2, counts @ squares**2)[:, 0]
        return _Spread(model, variance, df, records)

    def _influence(self, slopes: Floats) -> Floats:
        known = (np.nan_to_num(each) for each in (self.p, self.root, slopes))
        return influence(self.table.coarsening, *known)


def _squares(slopes: Floats) -> Floats:
    return np.einsum("grq,grq->gq", slopes, slopes)


def _effect(variance: Floats, model: Floats, otherwise: Floats | float) -> Floats:
    measurable = model > _NIL
    return np.where(measurable, variance / np.where(measurable, model, 1), otherwise)
