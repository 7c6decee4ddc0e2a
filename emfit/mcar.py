"""A test of "missing completely at random", from counts of gaps by the values of other columns.

If gaps are completely at random, then among the records where some other column is known, the gaps
of any set of its values are hypergeometric. So Fisher's exact test holds however sparse the counts
are. A G-test adds power where they are large, and Bonferroni's bound joins the tests however
they depend on each other.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import chdtrc, gammaln, xlogy

from .arrays import Floats

_LEAST_EXPECTED = 5


@dataclass(frozen=True)
class Split:
    """The division of a column's values that best separates the gaps of another."""

    at: int  # this level against the rest; where they are ordered, it and those before it
    gaps: Floats  # (2,), on that side and on the other
    records: Floats  # (2,)
    deviance: float
    p_value: float  # allows for the search among the splits


def best_split(gaps: Floats, records: Floats, ordered: bool) -> Split | None:
    """`gaps` and `records` are (levels,). None where the counts can show nothing."""
    counts = np.array([gaps, records - gaps])
    totals = counts.sum(1, keepdims=True)
    if len(records) < 2 or not totals.all():
        return None
    inside = counts.cumsum(1)[:, :-1] if ordered or len(records) == 2 else counts
    tables = np.array([inside, totals - inside])  # (side, gap or known, splits)
    sides = tables.sum(1)
    expected = sides[:, None] * totals / totals.sum()
    deviance = 2 * xlogy(tables, tables / expected).sum((0, 1))
    at = int(deviance.argmax())
    p_value = len(deviance) * fisher(tables[..., at])
    if not ordered and (spread := _all_levels(counts)) is not None:
        p_value = 2 * min(p_value, spread)
    return Split(at, tables[:, 0, at], sides[:, at], float(deviance[at]), min(p_value, 1))


def _all_levels(counts: Floats) -> float | None:
    """The G-test with Williams's correction, which sees many levels that each differ a little.

    It takes only the levels that are large enough for it, and is None with fewer than three.
    """
    counts = counts[:, counts.sum(0) * counts.sum(1).min() >= _LEAST_EXPECTED * counts.sum()]
    levels, sides, total = counts.sum(0), counts.sum(1), counts.sum()
    if len(levels) < 3 or not sides.all():
        return None
    df = len(levels) - 1
    williams = ((total / sides).sum() - 1) * ((total / levels).sum() - 1) / (6 * total * df)
    deviance = 2 * xlogy(counts, counts * total / np.outer(sides, levels)).sum()
    return float(chdtrc(df, max(deviance, 0) / (1 + williams)))


def fisher(table: Floats) -> float:
    """Twice the smaller tail of Fisher's exact test on a (2, 2) `table`.

    Importing `scipy.stats` for this would take longer than most profiles do.
    """
    (a, b), (c, d) = table
    if a * d < b * c:
        a, b, c, d = b, a, d, c
    # The variance is below the smaller of b and c plus one, so later terms are negligible.
    steps = np.arange(min(b, c, 40 + 10 * np.sqrt(min(b, c))) + 1)
    margins = gammaln(np.array([a + b, c + d, a + c, b + d]) + 1).sum() - gammaln(table.sum() + 1)
    cells = gammaln(np.array([a + steps, b - steps, c - steps, d + steps]) + 1).sum(0)
    return min(2 * float(np.exp(margins - cells).sum()), 1)


def joint_p_value(p_values: Sequence[float]) -> float:
    """Bonferroni's, for the hypothesis that none of the tests shows anything. NaN for no test."""
    return min(min(p_values) * len(p_values), 1) if p_values else np.nan
