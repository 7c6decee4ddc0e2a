"""The odds of a tilt at which a limit of an effect's interval crosses no effect.

The limits are smooth in the log of the odds. So they are worked out at Chebyshev's points, for all
rows and measures at once, and the roots are those of the polynomial through these.
"""

from collections.abc import Callable

import numpy as np
from numpy.polynomial import chebyshev

from ..arrays import Floats, only_where

MOST_ODDS = 100
# These place a root to about three digits.
_POINTS, _STEPS = 13, 100


def tipping_odds(limits_at: Callable[[float], Floats]) -> Floats:
    """Nearest to 1, (rows, Q). `limits_at(odds)` (2, rows, Q) are zero at no effect."""
    points = chebyshev.chebpts1(_POINTS)
    limits = np.array([limits_at(float(MOST_ODDS**each)) for each in points])
    # A tiny group's limit may be vast at some odds. The polynomial would then swing through zero.
    changes_sign = (limits > 0).any(0) & (limits <= 0).any(0)
    limits = only_where(changes_sign & np.isfinite(limits), limits)
    to_coefficients = np.linalg.inv(chebyshev.chebvander(points, _POINTS - 1))
    nearest = np.full(limits.shape[2:], np.inf)
    for side in (-1, 1):
        weights = chebyshev.chebvander(np.linspace(0, side, _STEPS + 1), _POINTS - 1)
        weights = weights @ to_coefficients
        before = np.tensordot(weights[0], limits, 1)
        for step, each in enumerate(weights[1:]):
            after = np.tensordot(each, limits, 1)
            crosses = (before * after <= 0) & (before != after)
            way = np.divide(before, before - after, out=np.full(after.shape, np.inf), where=crosses)
            root = (step + way.min(0)) / _STEPS
            nearest, before = np.where(root < np.abs(nearest), side * root, nearest), after
    return only_where(np.isfinite(nearest), MOST_ODDS**nearest)
