"""Entries that share a key: numbering them, finding them and adding them up."""

from itertools import pairwise
from math import prod
from typing import Any

import numpy as np

from .arrays import Floats, Ints


def distinct(*keys: Ints) -> tuple[Ints, Ints]:
    """Number the combinations of `keys` in order: an entry of each, and each entry's number.

    No key is negative.
    """
    combined, size = np.zeros(len(keys[0]), dtype=np.int64), 1
    for key in keys:
        values = int(key.max(initial=0)) + 1
        if size * values > 2**62:
            example, combined = distinct(combined)
            size = len(example)
        combined, size = combined * values + key, size * values
    if size > 4 * len(combined):
        _, example, number = np.unique(combined, return_index=True, return_inverse=True)
        return example, number
    # Where most combinations occur, a table of them all saves the sort.
    entry = np.full(size, -1)
    entry[combined] = np.arange(len(combined))
    return entry[entry >= 0], (np.cumsum(entry >= 0) - 1)[combined]


def positions_of(keys: Ints, wanted: Ints) -> tuple[Ints, Ints]:
    """Every position that one of the `wanted` has among the rising `keys`: whose, and where."""
    ends = np.r_[0, np.bincount(keys, minlength=wanted.max(initial=0) + 1).cumsum()]
    lengths = np.diff(ends)[wanted]
    whose = np.repeat(np.arange(len(wanted)), lengths)
    return whose, np.arange(len(whose)) + (ends[wanted + 1] - lengths.cumsum())[whose]


def totals(index: Ints, values: Floats, size: int = 0) -> Floats:
    """The `values` (entries, ...) summed by their `index`, into at least `size` places."""
    if values.ndim == 1:
        return np.bincount(index, values, size).astype(float, copy=False)
    size, width = max(size, int(index.max(initial=-1)) + 1), prod(values.shape[1:])
    places = index[:, None] * width + np.arange(width)
    return totals(places.ravel(), values.ravel(), size * width).reshape(size, *values.shape[1:])


def sparse(values: Floats, rows: Ints, columns: Ints, shape: tuple[int, int]) -> Any:
    """The matrix with these entries. Those in the same place add up."""
    from scipy.sparse import csr_array  # slow to import, and small simple samples never need it

    return csr_array((values, (rows, columns)), shape=shape)


class ByGroup:
    """Matrix products over rows that stand in order of their `group`, with any number in each."""

    def __init__(self, group: Ints, groups: int) -> None:
        ends = np.searchsorted(group, np.arange(groups + 1)).tolist()
        self._rows = [slice(*each) for each in pairwise(ends)]

    def products(self, a: Floats, b: Floats) -> Floats:
        """aᵀ b within each group: (rows, p) and (rows, q) to (groups, p, q)."""
        result, a = np.empty((len(self._rows), a.shape[1], b.shape[1])), a.T
        for own, out in zip(self._rows, result, strict=True):
            a[:, own].dot(b[own], out)
        return result

    def times(self, a: Floats, matrices: Floats) -> Floats:
        """Each row times its group's matrix: (rows, p) and (groups, p, q) to (rows, q)."""
        result = np.empty((len(a), matrices.shape[2]))
        for own, matrix in zip(self._rows, matrices, strict=True):
            a[own].dot(matrix, result[own])
        return result
