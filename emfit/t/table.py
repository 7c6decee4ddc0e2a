"""The caller's table of numbers, checked, with the bounds that its filled values keep to."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from ..arrays import Bools, Floats
from . import tuning
from .linkages import StackedLinkages
from .variables import Variables


@dataclass(frozen=True)
class Bounds:
    """Arrays are (p,), on the variables' own scales. A scale belongs to a column, not a group."""

    lower: Floats
    upper: Floats
    whole: Bools  # whether every known value is a whole number

    @classmethod
    def of(cls, values: Floats, variables: Variables, linkages: int = 1) -> "Bounds":
        """As declared, or else as `values` (rows, p) suggest."""
        ends, whole = [], []
        for j, declared in enumerate(variables.bounds):
            column = values[:, j].copy()
            known = column[~np.isnan(column)]
            ends.append(declared or _apparent_ends(known, linkages))
            whole.append(np.array_equal(known, np.rint(known)))
        lower, upper = np.array(ends).T
        lower[variables.transformed] = np.maximum(lower[variables.transformed], 0)
        return cls(lower, upper, np.array(whole))

    def clip(self, variable: int, values: Floats) -> Floats:
        return np.clip(values, self.lower[variable], self.upper[variable])


def _apparent_ends(known: Floats, linkages: int) -> tuple[float, float]:
    """Each end at which values pile up, and otherwise 0 below values that are never negative."""
    if not known.size:
        return -np.inf, np.inf
    least, most = known.min(), known.max()
    pile = linkages * np.clip(len(known) / linkages / 100, *tuning.ROWS_AT_BOUND)
    at_least, at_most = (np.count_nonzero(known == end) for end in (least, most))
    # A score that often reaches its ceiling may well have a floor too.
    floored = at_least >= pile or at_most >= max(pile, tuning.PILED * len(known))
    lower = least if floored else 0 if least >= 0 else -np.inf
    return lower, most if at_most >= pile else np.inf


@dataclass(frozen=True)
class NumericTable:
    values: Floats  # (rows, p), on the variables' own scales; NaN in gaps
    variables: Variables
    linkages: StackedLinkages

    @classmethod
    def of(
        cls, values: Floats, variables: Variables, imputation: ArrayLike | None
    ) -> "NumericTable":
        variables.check(values)
        return cls(values, variables, StackedLinkages.of(imputation, len(values)))

    @cached_property
    def bounds(self) -> Bounds:
        return Bounds.of(self.values, self.variables, self.linkages.count)
