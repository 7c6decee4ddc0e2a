"""Names for the array types used throughout, and the way to say "not computable"."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]
Texts = NDArray[np.object_]


def only_where(known: Bools, values: Floats) -> Floats:
    """`values`, with NaN wherever they are not `known`. The two broadcast to `values`' shape."""
    return values if known.all() else values + np.where(known, 0, np.nan)


def whole_rows(values: Floats) -> Floats:
    """`values` (rows, columns), with NaN throughout each row that has any."""
    return only_where(~np.isnan(values.sum(1, keepdims=True)), values)
