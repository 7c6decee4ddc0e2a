"""The kernel for a multinomial seen through a coarsening, shared by crosstab and diary."""

from .coarsening import Coarsening, Matrix
from .fitting import CountsFit, fit_counts
from .information import covariance_root, influence
from .profile import profile_intervals
from .rounding import largest_remainders
from .solver import Solver

__all__ = [
    "Coarsening",
    "CountsFit",
    "Matrix",
    "Solver",
    "covariance_root",
    "fit_counts",
    "influence",
    "largest_remainders",
    "profile_intervals",
]
