"""Incomplete contingency tables."""

from ..effects.tables import Tilt
from .checks import check_options, check_size
from .dense import fit_crosstab, fit_outcome
from .deviance import ModelTest
from .fitting import fit_counts
from .options import CrosstabOptions, Margin
from .results import CrosstabFit
from .table import Variable

__all__ = [
    "CrosstabFit",
    "CrosstabOptions",
    "Margin",
    "ModelTest",
    "Tilt",
    "Variable",
    "check_options",
    "check_size",
    "fit_counts",
    "fit_crosstab",
    "fit_outcome",
]
