"""Incomplete contingency tables."""

from typing import Any

from .checks import check_options, check_size
from .dense import fit_crosstab
from .fitting import fit_tally
from .options import CrosstabOptions, Margin, Tilt
from .results import CrosstabFit, ModelTest
from .table import Variable


def draw_copies(*problem: Any) -> Any:
    return problem[4].fitted.draw_copies(*problem[5:])


__all__ = [
    "CrosstabFit",
    "CrosstabOptions",
    "Margin",
    "ModelTest",
    "Tilt",
    "Variable",
    "check_options",
    "check_size",
    "fit_crosstab",
    "fit_tally",
]
