"""The latent model from arrays of records."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..counts.sums import Counts
from ..crosstab.checks import MAX_LEVELS
from ..crosstab.table import Variable
from ..effects.bins import outcome_sums
from ..errors import InputError
from .fitting import LatentFit, fit_counts
from .model import Model
from .options import LatentOptions


def fit_latent(
    reports: ArrayLike,
    variables: ArrayLike | None = None,
    *,
    count: ArrayLike = 1,
    group: ArrayLike = 0,
    outcome: ArrayLike | None = None,
    **options: Any,
) -> LatentFit:
    """Estimate the truth behind `reports` (records, reports), crossed with any `variables`.

    Levels and groups are numbered from 0, and a level of −1 or NaN is unknown. `count` says how many
    records a row stands for. `options` are those of `LatentOptions`.

    >>> rows = [[0, 0, 0], [1, 1, 1], [1, 0, 0], [0, 1, 0], [0, 0, 1], [0, 1, 1], [1, 0, 1], [1, 1, 0]]
    >>> fit_latent(rows, count=[511, 220, 59, 59, 59, 31, 31, 31]).cells.estimate.round(2)
    array([[0.7, 0.3]])
    """  # noqa: E501
    try:
        sides = [np.asarray(each, dtype=float) for each in (reports, variables) if each is not None]
        codes = np.nan_to_num(np.column_stack(sides), nan=-1, posinf=0.5)
        n, owner, y = (
            np.broadcast_to(np.asarray(each, dtype=float), len(codes))
            for each in (count, group, 0 if outcome is None else outcome)
        )
    except (TypeError, ValueError) as error:
        raise InputError("Give arrays of numbers, with one row for each record.") from error
    levels = codes.size and ((codes >= -1) & (codes < MAX_LEVELS) & (codes % 1 == 0)).all()
    if (
        not (levels and ((owner >= 0) & (owner < 1e6) & (owner % 1 == 0)).all())
        or np.isinf(y).any()
    ):
        raise InputError("Number the levels and the groups from 0, and keep the outcome finite.")
    sizes = np.maximum(codes.max(0).astype(int) + 1, 2)
    whole = np.ascontiguousarray(codes % (sizes + 1), dtype=np.int16)
    as_bytes = whole.view(f"V{whole[0].nbytes}").ravel()
    _, example, pattern = np.unique(as_bytes, return_index=True, return_inverse=True)
    reported = sides[0].size // len(codes)
    columns = [
        Variable(f"{'report' if at < reported else 'variable'} {at}", list(map(str, range(size))))
        for at, size in enumerate(sizes)
    ]
    patterns = whole[example].astype(np.int64)
    model = Model(columns[:reported], columns[reported:], patterns, LatentOptions(**options))
    sums = None if outcome is None else outcome_sums(y, n)
    counts = Counts(owner.astype(np.int64), pattern, n, int(owner.max()) + 1, outcome=sums)
    return fit_counts(counts, model)
