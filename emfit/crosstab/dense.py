"""A crosstab from an array of counts."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..counts.sums import Counts
from ..errors import InputError
from .fitting import fit_tally
from .options import CrosstabOptions
from .results import CrosstabFit
from .table import Variable


def fit_crosstab(
    counts: ArrayLike, *, grouped: bool = False, linked: bool = False, **options: Any
) -> CrosstabFit:
    """Complete a table of counts with an axis for each variable, whose last index is "unknown".

    With `grouped` a first axis holds groups, each fitted alone. With `linked` the next one holds
    multiply imputed linkages. `options` are those of `CrosstabOptions`. Results always have a
    leading axis of groups.

    >>> fit_crosstab([[392, 55, 33], [76, 38, 9], [31, 7, 115]]).table[0].round(3)
    array([[0.697, 0.099],
           [0.136, 0.068]])
    """
    try:
        stack = np.asarray(counts, dtype=float)
    except (TypeError, ValueError) as error:
        raise InputError("Counts must be a rectangular array of numbers.") from error
    if stack.ndim <= grouped + linked or not stack.size:
        raise InputError("Counts need an axis for each variable: its levels, then unknown.")
    stack = stack if grouped else stack[None]
    stack = stack if linked else stack[:, None]
    groups, linkages, *sizes = stack.shape
    patterns = np.indices(sizes).reshape(len(sizes), -1).T
    group = np.repeat(np.arange(groups), linkages * len(patterns))
    pattern = np.tile(np.arange(len(patterns)), groups * linkages)
    linkage = np.arange(stack.size) // len(patterns) % linkages if linked else None
    entries = Counts(group, pattern, stack.ravel(), groups, linkage, linkages)
    variables = [
        Variable(f"variable {axis}", [str(level) for level in range(size - 1)])
        for axis, size in enumerate(sizes)
    ]
    return fit_tally(entries, variables, patterns, CrosstabOptions(**options))
