"""The settings of a diary fit."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from ..checks import check_confidence, is_between
from ..counts import Solver
from ..errors import InputError


@dataclass(frozen=True)
class DiaryOptions:
    solver: Solver = field(default_factory=Solver)
    confidence: float = 0.95
    rate_days: float = 28  # the period that rates are stated for
    universe: ArrayLike | None = None  # the population to project to: one number, or (groups,)
    covariance: bool = False

    def __post_init__(self) -> None:
        check_confidence(self.confidence)
        if not is_between(self.rate_days, 0, np.inf):
            raise InputError("rate_days must be a number of days above 0.")
        universe = np.asarray(1 if self.universe is None else self.universe, dtype=float)
        if not (np.isfinite(universe) & (universe > 0)).all():
            raise InputError("universe must be a number of people above 0.")
