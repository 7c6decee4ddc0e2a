"""Whether an effect differs between the levels of a modifier: Wald's test, in logs for a ratio.

With D the variances of the differences between every two levels, and J the matrix that centres,
the centred estimates have the covariance `−J D J / 2`. So the test needs only variances, and allows
for whatever they do: designs, linkages, and the parameters that groups share.
"""

from collections.abc import Sequence

import numpy as np

from ..arrays import Floats, only_where, positive
from ..counts.linearised import Linearised
from ..counts.quantity import REAL
from ..counts.variance import ENDLESS_DF, NIL
from .layout import TableQuantity
from .measures import Logged, Measure, Ratio


class _Differences(TableQuantity):
    """Between every two of the `measures`: (pairs, levels of the exposure), flat."""

    scale = REAL

    def __init__(self, measures: Sequence[TableQuantity]) -> None:
        self.measures, self.layout = measures, measures[0].layout
        self.first, self.second = np.triu_indices(len(measures), 1)

    def value(self, table: Floats) -> Floats:
        return self._paired([each.value(table) for each in self.measures])

    def gradient(self, table: Floats) -> Floats:
        return self._paired([each.gradient(table) for each in self.measures])

    def _paired(self, values: Sequence[Floats]) -> Floats:
        pairs = zip(self.first.tolist(), self.second.tolist(), strict=True)
        return np.concatenate([values[i] - values[j] for i, j in pairs], axis=1)


def p_modification(part: Linearised, measures: Sequence[Measure], values: Floats) -> Floats:
    """(rows, Q), for one measure in each level, whose estimates are `values` (rows, Q, levels).

    A level without an estimate takes no part. One with a ratio of zero or infinity leaves no test.
    """
    from scipy.special import fdtrc  # slow to import, and most jobs never need it

    is_ratio, (rows, size, levels) = isinstance(measures[0], Ratio), values.shape
    with np.errstate(divide="ignore"):
        values = np.log(values) if is_ratio else values
    used = np.isfinite(values)
    pairs = _Differences([Logged(each) if is_ratio else each for each in measures])
    variance, both = part.variance(pairs), used[..., pairs.first] & used[..., pairs.second]

    def of_pairs(flat: Floats, others: float) -> Floats:
        return np.where(both, flat.reshape(rows, -1, size).mT, others)

    apart = np.zeros((rows, size, levels, levels))
    apart[..., pairs.first, pairs.second] = np.nan_to_num(of_pairs(variance.total, 0))
    count = used.sum(2)
    centring = (np.eye(levels) - 1 / np.maximum(count, 1)[..., None, None]) * used[..., None]
    centring *= used[:, :, None]
    spreads, axes = np.linalg.eigh(-centring @ (apart + apart.mT) @ centring / 2)
    varies = spreads > 1e-10 * spreads[..., -1:] + NIL
    along = (np.where(used, values, 0)[:, :, None] @ axes)[:, :, 0]
    wald = (along**2 / np.where(varies, spreads, np.inf)).sum(2)
    # Korn and Graubard's F, which with endless degrees of freedom is the chi-squared test.
    df = np.fmin(
        np.inf if variance.df is None else of_pairs(variance.df, np.inf).min(2), ENDLESS_DF
    )
    top = positive(count - 1.0)
    bottom = positive(df - top + 1)
    p_value = fdtrc(top, bottom, wald * bottom / (top * df))
    return only_where((varies.sum(2) == top) & ~np.isinf(values).any(2), p_value)
