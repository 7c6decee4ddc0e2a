"""The least ν at which tied values, such as a 0/1 column's, leave the likelihood a maximum.

A t can gain without limit by shrinking d columns onto their commonest values and calling every
other row an outlier. As their scale ε falls, each value seen in those columns gains log 1/ε, and
each row that is off the commonest values loses (ν + k) log 1/ε.
"""

import numpy as np

from ..arrays import Floats
from .blocks import Block
from .parameters import LEAST_DF

# Where the gain just equals the loss, the scatter has shrunk to nothing. So the tied rows' gain is
# counted more than once: four times for an estimate, and barely so for a ν that was chosen.
_MARGIN_IF_ESTIMATED, _MARGIN_IF_FIXED = 4.0, 1.2


def least_df(blocks: tuple[Block, ...], mode: Floats, tied: Floats, df: float | None) -> Floats:
    """(groups,), at least a fixed `df`.

    `mode` (groups, p) is each column's commonest value, and `tied` its share: 0 if it is small.
    """
    least = np.full(len(mode), df or LEAST_DF)
    if not tied.any() or df == np.inf:
        return least
    margin = _MARGIN_IF_FIXED if df else _MARGIN_IF_ESTIMATED
    # The sets of columns tried are the most tied one, the two most tied, and so on.
    order = np.argsort(-tied, axis=1, kind="stable")[:, : (tied > 0).sum(1).max(), None]
    modes = np.take_along_axis(mode[:, :, None], order, 1)
    net_gain = rows_off = np.zeros(1)
    for block in blocks:
        columns = np.take_along_axis(block.values, order, 1)
        seen = np.take_along_axis(block.observed(), order, 1)
        off = np.logical_or.accumulate(seen & (columns != modes), axis=1)
        d, k = seen.cumsum(1), block.seen[:, None]
        net_gain = net_gain + np.where(off, d - k, margin * d).sum(2)
        rows_off = rows_off + off.sum(2)
    tried = np.take_along_axis(tied, order[:, :, 0], 1) > 0
    return np.maximum(least, np.where(tried, net_gain / rows_off, 0).max(1))
