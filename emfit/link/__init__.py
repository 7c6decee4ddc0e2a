"""Record linkage: one-to-one links between two files, drawn jointly with the analysis variables."""

from .classes import Classes
from .comparing import Candidates, Field, block, compared
from .sampler import LinkFit, draw_linkages

__all__ = ["Candidates", "Classes", "Field", "LinkFit", "block", "compared", "draw_linkages"]
