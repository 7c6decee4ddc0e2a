"""The caller's table of numbers, checked, with what all its groups share."""

from dataclasses import dataclass
from functools import cached_property

from numpy.typing import ArrayLike

from ..arrays import Floats
from .bounds import Bounds
from .linkages import Linkages
from .variables import Variables


@dataclass(frozen=True)
class Observed:
    values: Floats  # (rows, p), on the variables' own scales; NaN in gaps
    variables: Variables
    linkages: Linkages

    @classmethod
    def of(cls, values: Floats, variables: Variables, imputation: ArrayLike | None) -> "Observed":
        variables.check(values)
        return cls(values, variables, Linkages.of(imputation, len(values)))

    @cached_property
    def bounds(self) -> Bounds:
        return Bounds.of(self.values, self.variables, self.linkages.count)
