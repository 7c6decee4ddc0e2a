"""Reach and rate as the model estimates them, and the rate as it was logged."""

from typing import TYPE_CHECKING

import numpy as np

from ..arrays import Floats, only_where
from ..counts.fitted import Variance, reported
from ..counts.quantity import RATIO, Cells, Linear, Quantity, positive
from ..results import Estimates
from .model import Diary

if TYPE_CHECKING:
    from .fitted import DiaryRun


class Reach(Quantity):
    """`1 − p_never`, which may be known where the other shares are not."""

    def value(self, table: Floats) -> Floats:
        return 1 - table[:, -1:]

    def slopes(self, table: Floats, directions: Floats) -> Floats:
        return -directions[:, :, -1:]


def rate_of(diary: Diary, rate_days: float) -> Linear:
    """`Σ p · rate_days / period`: the calls on each respondent in `rate_days`."""
    return Linear(np.append(rate_days / diary.periods, 0)[None], RATIO)


def observed_rate(part: "DiaryRun", rate_days: float) -> Estimates:
    """`rate_days · Σ calls / Σ days`, (groups, 1). A failed fit has it only as `naive`."""
    logs = part.diary.logs
    days = np.nan_to_num(logs.days, nan=rate_days)  # of unknown length: the calls in each diary
    per_call = rate_days / positive(part.logged @ days)[:, None]
    rate = per_call * (part.logged @ logs.calls)[:, None]
    z = np.nan_to_num(per_call * (logs.calls - rate * days / rate_days))
    plain = (part.logged * z**2).sum(axis=1, keepdims=True)
    variance = Variance(plain, plain, None)
    if not part.counts.is_simple:
        variance = Variance(plain, *part.sampling.variance(z[:, :, None], plain))
    margin = variance.multiple(part.confidence) * np.sqrt(variance.total)
    lower, upper = RATIO.interval(rate, margin)
    # Where everyone logged alike, as with no calls at all, the rule of three gives the width.
    alike = (plain <= 1e-20 * per_call**2) & ~np.isnan(variance.total)
    width = -np.log1p(-part.confidence) * per_call * part.kish_effect[:, None]
    lower = np.where(alike, np.maximum(rate - width, 0), lower)
    upper = np.where(alike, rate + width, upper)
    has_fit = np.isfinite(part.value(Cells())).sum(axis=1, keepdims=True) > 0
    return reported(only_where(has_fit, rate), variance, (lower, upper), rate)
