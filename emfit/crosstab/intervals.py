"""Intervals for a crosstab's quantities. They stay inside the range and hold the estimate.

Curvature at a zero says nothing about how large the cell could be. So a group with thin cells is
also fitted with half a record in each, and its intervals are widened to take in Wilson's at the
effective sample size of that fit. Estimates and standard errors never come from it.

Under a design, a few records that happen to be light give both a small estimate and a small
variance. There the interval also takes in Wilson's at the mean design effect of the cells.
"""

from functools import cached_property

import numpy as np

from ..arrays import Floats
from ..counts import Solver
from ..counts.coarsening import ratio
from ..counts.fitted import NIL, Linearised, Variance, sum_of_squares
from ..counts.quantity import Cells, Quantity, Scale
from .models import Model
from .sample import Sample, smoothing

# The standard error of the logit of one record's share is about 1. Far past it the scale fails:
# a share that is small beside its standard error would get nearly all of [0, 1].
_WIDEST_LOGIT = 1.5
# An estimate's own design effect earns trust as the records behind it go from few to many.
_FEW, _MANY = 20, 100


class Intervals:
    def __init__(self, fit: Linearised, model: Model, sample: Sample) -> None:
        self.fit, self.sample = fit, sample
        thin = model.thin_cells(sample.support(), fit.table)
        self.thin = np.flatnonzero(thin.any(1) & ~np.isnan(fit.table[:, 0]))
        if self.thin.size:
            counts = sample.smoothed[self.thin]
            counts[:, sample.table.complete] += sample.linkages * smoothing(thin[self.thin])
            self.smooth_p = model.fit(counts, Solver()).p
            self.smooth_root = model.covariance_root(counts, self.smooth_p)

    def of(self, quantity: Quantity, value: Floats, variance: Variance) -> tuple[Floats, Floats]:
        scale, multiple = quantity.scale, variance.multiple(self.fit.confidence)
        if scale.low == -np.inf:
            return scale.interval(value, multiple * np.sqrt(variance.total))
        share, slope = _as_share(scale, value)
        model, total = (np.where(slope == 0, 0, each * slope**2) for each in variance[:2])
        lower, upper = logit_interval(share, np.sqrt(total), multiple)
        effect = 1 if variance.df is None else _effect(total, model, self._mean_effect)
        if self.fit.counts.design is not None:
            doubt = np.clip((_MANY - self._records(quantity)) / (_MANY - _FEW), 0, 1)
            effect = effect + doubt * np.maximum(self._mean_effect - effect, 0)
            low, high = score_interval(share, share, doubt * model * effect, multiple)
            lower, upper = np.minimum(lower, low), np.maximum(upper, high)
        if (thin := self.thin).size:
            nearby, slope = _as_share(scale, quantity.value(self.smooth_p))
            smooth = sum_of_squares(quantity.slopes(self.smooth_p, self.smooth_root)) * slope**2
            effect, multiple = (np.broadcast_to(x, share.shape)[thin] for x in (effect, multiple))
            low, high = score_interval(share[thin], nearby, smooth * effect, multiple)
            lower[thin], upper[thin] = np.minimum(lower[thin], low), np.maximum(upper[thin], high)
        return _from_share(scale, lower), _from_share(scale, upper)

    def _records(self, quantity: Quantity) -> Floats:
        """How many equal contributions would make each estimate's variance, (groups, Q)."""
        counts = self.sample.counted[:, None] / self.sample.linkages
        squares = (z**2 for _, z in self.fit.influences(self.fit.slopes(quantity)))
        return np.hstack([ratio((counts @ s) ** 2, counts @ s**2)[:, 0] for s in squares])

    @cached_property
    def _mean_effect(self) -> Floats:
        """The cells' mean design effect, (groups, 1), for what has no variance of its own."""
        model, variance, _ = self.fit.variance(Cells())
        # A variance past 1 belongs to a cell that the data do not determine.
        usable = (model < 1) & ~np.isnan(variance)
        model, variance = (x.sum(1, keepdims=True, where=usable) for x in (model, variance))
        least = float(self.sample.linkages)
        return np.maximum(_effect(variance, model, least), least)


def logit_interval(share: Floats, error: Floats, multiple: Floats | float) -> tuple[Floats, Floats]:
    rest = 1 - share
    logit_error = error / (share * rest + 1e-100)
    factor = np.exp(np.minimum(multiple * logit_error, 200))
    lower = share / (share + rest * factor)
    upper = share / (share + rest / factor)
    if (wide := logit_error > _WIDEST_LOGIT).any():
        lower = np.where(wide, np.maximum(share - multiple * error, 0), lower)
        upper = np.where(wide, np.minimum(share + multiple * error, 1), upper)
    return np.minimum(lower, share), np.maximum(upper, share)


def score_interval(
    share: Floats, nearby: Floats, variance: Floats, multiple: Floats | float
) -> tuple[Floats, Floats]:
    """Wilson's interval for `share`, at the sample size where `nearby` has `variance`."""
    binomial = nearby * (1 - nearby)
    k = multiple**2 * ratio(variance * (binomial > 1e-14), binomial)
    centre, half = share + k / 2, np.sqrt(k * share * (1 - share) + k**2 / 4)
    return np.maximum((centre - half) / (1 + k), 0), np.minimum((centre + half) / (1 + k), 1)


def _as_share(scale: Scale, value: Floats) -> tuple[Floats, Floats]:
    """The value's position in its range, from 0 to 1, and the derivative of that."""
    if scale.high == np.inf:
        return 1 - 1 / (1 + value), (1 + value) ** -2
    span = scale.high - scale.low
    return (value - scale.low) / span, np.array(1 / span)


def _from_share(scale: Scale, share: Floats) -> Floats:
    if scale.high == np.inf:
        return share / np.where(share < 1, 1 - share, np.nan)
    return scale.low + share * (scale.high - scale.low)


def _effect(variance: Floats, model: Floats, otherwise: Floats | float) -> Floats:
    measurable = model > NIL
    return np.where(measurable, variance / np.where(measurable, model, 1), otherwise)
