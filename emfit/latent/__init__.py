"""A hidden fact that several sources report, each with errors and gaps."""

from .dense import fit_latent
from .fitting import LatentFit, fit_counts
from .model import Model
from .options import LatentOptions

__all__ = ["LatentFit", "LatentOptions", "Model", "fit_counts", "fit_latent"]
