"""A crosstab from an array of counts, or from arrays of records."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..counts.sums import Counts
from ..effects.bins import outcome_sums
from ..errors import InputError
from ..grouping import distinct
from .checks import check_size
from .fitting import fit_counts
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
    return fit_counts(entries, _numbered(sizes), patterns, CrosstabOptions(**options))


def fit_outcome(
    categories: ArrayLike, outcome: ArrayLike, *, group: ArrayLike | None = None, **options: Any
) -> CrosstabFit:
    """Complete the table of `categories` (records, variables) together with a numeric `outcome`.

    Levels and groups are numbered from 0. A level of −1 is unknown, and so is NaN anywhere but in
    `group`. `options` are those of `CrosstabOptions`.

    >>> fit = fit_outcome([[0], [0], [1], [1]], [100, 300, 500, 700])
    >>> fit.outcome_statistics(0)["mean"].estimate.round()
    array([[200., 600.]])
    """
    try:
        codes, y = np.asarray(categories, dtype=float), np.asarray(outcome, dtype=float)
        groups = np.zeros(y.shape) if group is None else np.asarray(group, dtype=float)
    except (TypeError, ValueError) as error:
        raise InputError("Categories, outcome and group must be arrays of numbers.") from error
    if codes.ndim != 2 or not codes.size or not y.shape == groups.shape == codes.shape[:1]:
        raise InputError("Give a row of categories, one outcome and one group for each record.")
    numbers = np.column_stack([np.nan_to_num(codes, nan=-1, posinf=0.5) + 1, groups])
    if np.isinf(y).any() or not ((numbers >= 0) & (numbers < 1e6) & (numbers % 1 == 0)).all():
        raise InputError("Number the levels and the groups from 0, and keep the outcome finite.")
    *shifted, owner = numbers.astype(np.int64).T
    sizes = [int(each.max()) + 1 for each in shifted]
    variables, settings = _numbered(sizes), CrosstabOptions(**options)
    check_size({each.name: len(each.levels) for each in variables})
    example, pattern = distinct(*shifted)
    patterns = (np.column_stack(shifted)[example] - 1) % sizes
    sums = outcome_sums(y, np.ones(len(y)))
    entries = Counts(owner, pattern, np.ones(len(y)), int(owner.max()) + 1, outcome=sums)
    return fit_counts(entries, variables, patterns, settings)


def _numbered(sizes: list[int]) -> list[Variable]:
    """`sizes` count each variable's levels and its unknown."""
    return [
        Variable(f"variable {axis}", [str(level) for level in range(size - 1)])
        for axis, size in enumerate(sizes)
    ]
