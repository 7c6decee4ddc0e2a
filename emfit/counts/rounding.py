"""Whole numbers in proportion to probabilities."""

import numpy as np

from ..arrays import Floats, Ints


def largest_remainders(p: Floats, total: int) -> Ints:
    """Share `total` among the cells of p (groups, cells). A group with a NaN gets zeros."""
    usable = ~np.isnan(p).any(1, keepdims=True)
    exact = np.where(usable, p, 0) * total
    whole = np.floor(exact).astype(np.int64)
    spare = (total - whole.sum(1, keepdims=True)) * usable
    # Rounding first sends a tie to the earlier cell, whatever the last bits of the fit.
    order = np.argsort(np.round(whole - exact, 7), axis=1, kind="stable")
    return whole + (np.argsort(order, axis=1) < spare)
