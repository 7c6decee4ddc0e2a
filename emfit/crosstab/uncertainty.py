"""Standard errors, intervals and covariances of a fitted crosstab."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from ..arrays import Floats
from ..counts import Solver, influence
from ..counts.sampling import corrected_covariance, corrected_variance, needs_correction
from .intervals import logit_interval, quantile, score_interval
from .loglinear import LogLinear
from .quantities import Quantity
from .sample import Sample, smoothing
from .saturated import Saturated

Model = Saturated | LogLinear
_INFLUENCES = 4_000_000


class Uncertainty:
    """For the estimates `p` (groups, cells), which are NaN where a group has none.

    Curvature at a zero says nothing about how large the cell could be. So a group with thin cells
    is also fitted with half a record in each, and its intervals are widened to take in Wilson's at
    the effective sample size of that fit. Estimates and standard errors never come from it.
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
        model_variance, variance, df = (
            self._of_cells if slopes is self.root else self._variances(slopes)
        )
        error = np.sqrt(variance)
        multiple = quantile(self.table.options.confidence, df)
        lower, upper = logit_interval(share, error, multiple)
        if (thin := self.thin).size:
            smooth = _squares(quantity.slopes(self.smooth_p, self.smooth_root))
            if self.corrected:
                smooth *= _effect(variance, model_variance, self._mean_effect)[thin]
            multiple = np.broadcast_to(multiple, share.shape)[thin]
            low, high = score_interval(
                share[thin], quantity.shares(self.smooth_p), smooth, multiple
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
    def _of_cells(self) -> tuple[Floats, Floats, Floats | None]:
        return self._variances(self.root)

    @cached_property
    def _mean_effect(self) -> Floats:
        """The cells' mean design effect, (groups, 1), for what has no variance of its own."""
        model, variance, _ = self._of_cells
        # A variance past 1 belongs to a cell that the data do not determine.
        model, variance = ((each * (model < 1)).sum(1, keepdims=True) for each in (model, variance))
        least = float(self.sample.linkages)
        return np.maximum(_effect(variance, model, least), least)

    @cached_property
    def _pseudo_variance(self) -> Floats:
        """A design's variance comes from its records alone, so the prior's part is added."""
        sample = self.sample
        return sample.pseudo * sample.linkages * (sample.tally.design is not None)

    def _variances(self, slopes: Floats) -> tuple[Floats, Floats, Floats | None]:
        """The stacked fit's variance, the right one, and the latter's degrees of freedom."""
        model = _squares(slopes)
        if not self.corrected:
            return model, model, None
        variance, df = np.empty_like(model), np.empty_like(model)
        for batch in self._batches(slopes):
            moves = self._influence(slopes[:, :, batch])
            variance[:, batch], df[:, batch] = corrected_variance(
                self.sample.tally, moves, model[:, batch]
            )
            variance[:, batch] += self._pseudo_variance @ moves**2
        return model, variance, df

    def _batches(self, slopes: Floats) -> Iterator[slice]:
        size = max(1, _INFLUENCES // self.sample.counts.size)
        return (slice(first, first + size) for first in range(0, slopes.shape[2], size))

    def _influence(self, slopes: Floats) -> Floats:
        known = (np.nan_to_num(each) for each in (self.p, self.root, slopes))
        return influence(self.table.coarsening, *known)


def _squares(slopes: Floats) -> Floats:
    return np.einsum("grq,grq->gq", slopes, slopes)


def _effect(variance: Floats, model: Floats, otherwise: Floats | float) -> Floats:
    measurable = model > 1e-24
    return np.where(measurable, variance / np.where(measurable, model, 1), otherwise)
