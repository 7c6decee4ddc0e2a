"""The kernel for a multinomial seen through a coarsening, shared by crosstab and diary."""

from .coarsening import Coarsening, Matrix
from .fitting import Maximum, Solver, maximise
from .information import covariance_root, influence
from .profile import profile_intervals

__all__ = [
    "Coarsening",
    "Matrix",
    "Maximum",
    "Solver",
    "covariance_root",
    "influence",
    "maximise",
    "profile_intervals",
]
