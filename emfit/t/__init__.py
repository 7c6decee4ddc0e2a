"""The multivariate t with missing values. docs/methods/t.md has the formulas.

`fit_t` (single) and `fit_t_groups` (groups) both take these steps, for a batch of groups at once:

1. Lay the rows out: table, variables, batches, columns, blocks.
2. Fit them (fitting): the E-step is in expectation, ν in tails, the M-step in em or chains, and the
   standard errors in information and linkages. Statuses come from diagnosis.
3. Fill the gaps (filling) or draw copies (imputation), from the t itself (prediction) or by
   matching: target, classes, donors, trends, windows.
"""

from .filling import Filled
from .groups import TGroupFits, fit_t_groups
from .options import Options
from .parameters import parameter_labels
from .single import TFit, fit_t
from .variables import Variables

__all__ = [
    "Filled",
    "Options",
    "TFit",
    "TGroupFits",
    "Variables",
    "fit_t",
    "fit_t_groups",
    "parameter_labels",
]
