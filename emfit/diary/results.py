"""What a diary fit takes and returns."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from ..arrays import Floats
from ..checks import check_confidence
from ..counts import Solver
from ..errors import InputError
from ..results import Estimates, Outcome, Trace


@dataclass(frozen=True)
class DiaryOptions:
    solver: Solver = field(default_factory=Solver)
    confidence: float = 0.95
    rate_days: float = 28  # the period that rates are stated for
    universe: ArrayLike | None = None  # the population to project to: one number, or (groups,)
    covariance: bool = False

    def __post_init__(self) -> None:
        check_confidence(self.confidence)
        if not 0 < self.rate_days < np.inf:
            raise InputError("rate_days must be a number of days above 0.")
        universe = np.asarray(1 if self.universe is None else self.universe, dtype=float)
        if not (np.isfinite(universe) & (universe > 0)).all():
            raise InputError("universe must be a number of people above 0.")


@dataclass(frozen=True)
class MisfitTest:
    """The fit against a free multinomial for each window. Every array has shape (groups,)."""

    deviance: Floats  # the likelihood-ratio statistic, before any correction
    df: Floats
    p_value: Floats  # NaN where the model is saturated, which leaves nothing to test


@dataclass(frozen=True)
class DiaryFit:
    outcome: Outcome  # `n_complete` counts respondents with a call and one class noted
    shares: Estimates  # (groups, classes + 1), `never` last
    statistics: Mapping[str, Estimates]  # (groups,): reach, rate; with a universe reached, events
    misfit: MisfitTest
    n_called: Floats  # (groups,), respondents with a call
    # (groups, classes + 1, 2): the complete data, as shares of each class without and with a call.
    crosstab: Floats
    covariance: Floats | None  # (groups, classes + 1, classes + 1), of the shares
    trace: Trace | None
