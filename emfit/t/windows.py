"""The donors nearest to each gap, found for all the groups of a batch at once."""

import numpy as np

from ..arrays import Bools, Floats, Ints

# Values at a bound cannot be shifted, so where they pile up the donors must be nearer.
_LEAST_SIZE, _LEAST_IF_PILED = 10, 4
# Predictions that agree to this are tied.
_UNIT = 1e-7
_GOLDEN_RATIO = (5**0.5 - 1) / 2


class SortedRows:
    """Each group's numbers (groups, n) in rising order, to be searched for all groups at once."""

    def __init__(self, ordered: Floats) -> None:
        # NumPy orders complex numbers by their real part first.
        keys = np.empty(ordered.shape, dtype=complex)
        keys.real, keys.imag = np.arange(len(ordered))[:, None], ordered
        self.ordered, self._keys = ordered, keys.ravel()

    def count_below(self, group: Ints, numbers: Floats) -> Ints:
        return self._keys.searchsorted(group + 1j * numbers) - group * self.ordered.shape[1]


class Windows:
    """The donors in the order of `predicted`. `piled` is (groups,), the rest (groups, n).

    The methods take each gap's `group` and its prediction, in arrays that broadcast.
    """

    def __init__(self, predicted: Floats, donors: Bools, gaps: Bools, piled: Bools) -> None:
        self.least = np.where(piled, _LEAST_IF_PILED, _LEAST_SIZE)
        # Tied donors are shuffled, so that a part of them is a fair sample.
        shuffle = np.arange(predicted.shape[1]) * _GOLDEN_RATIO % 1 * 0.4 * _UNIT
        keys = np.where(donors, _rounded(predicted) + shuffle, np.inf)
        self.each, self.count = np.arange(len(keys))[:, None], donors.sum(1)
        self.order = np.argsort(keys, axis=1) + self.each * keys.shape[1]
        self.keys = SortedRows(self.in_order(keys))
        last = self.count[:, None] - 1
        few = np.minimum(self.least[:, None] // 2, last)
        self.gaps_below = (gaps & (predicted < self.keys.ordered[self.each, few])).sum(1)
        self.gaps_above = (gaps & (predicted > self.keys.ordered[self.each, last - few])).sum(1)

    def in_order(self, by_row: Floats) -> Floats:
        """(groups, n), with each group's donors first."""
        return by_row.take(self.order)

    def around(self, group: Ints, predicted: Floats, least: int = 0) -> tuple[Ints, Ints]:
        """The first donor of each gap's window, and the one after its last.

        If enough donors tie with the gap, as with a 0/1 predictor, it holds just those.
        """
        key = _rounded(predicted)
        first, after = (self.keys.count_below(group, key + side * _UNIT / 2) for side in (-1, 1))
        middle = (first + after) // 2
        size = np.minimum(np.maximum(self._size(group, middle), least), self.count[group])
        start = np.clip(middle - size // 2, 0, self.count[group] - size)
        tied = after - first >= np.maximum(least, self.least[group])
        return np.where(tied, first, start), np.where(tied, after, start + size)

    def beyond(self, group: Ints, predicted: Floats) -> Bools:
        """Whether each gap lies beyond all the donors."""
        first, last = self.keys.ordered[group, 0], self.keys.ordered[group, self.count[group] - 1]
        return (predicted < first - _UNIT) | (predicted > last + _UNIT)

    def pick(self, group: Ints, predicted: Floats, lots: Floats, uniform: Floats) -> Ints:
        """One donor from each gap's window, after a Bayesian bootstrap of all the donors.

        `lots` (groups, n) and `uniform` (gaps,) are uniform random numbers.
        """
        # A bootstrap of few values varies too little. The power makes up for that.
        power = 1 + 1.5 / self._size(self.each, np.arange(lots.shape[1]))
        sums = SortedRows(running_sums((-np.log(1 - self.in_order(lots))) ** power))
        start, stop = self.around(group, predicted)
        low, high = sums.ordered[group, start], sums.ordered[group, stop]
        return np.clip(sums.count_below(group, low + uniform * (high - low)) - 1, start, stop - 1)

    def _size(self, group: Ints, middle: Ints) -> Ints:
        """n^⅔ of n donors. To stay centred on its gap, a window narrows towards either end.

        But where gaps crowd past the last few donors, as many donors share the work.
        """
        count, usual = self.count[group], (self.count ** (2 / 3)).astype(np.int64)[group]
        crowd = np.where(2 * middle < count, self.gaps_below[group], self.gaps_above[group])
        centred = np.maximum(2 * np.minimum(middle, count - middle), crowd)
        return np.minimum(np.maximum(np.minimum(centred, usual), self.least[group]), count)


def running_sums(terms: Floats) -> Floats:
    """(..., n + 1): the sums of the first 0, 1 … n of `terms` (..., n)."""
    sums = np.zeros((*terms.shape[:-1], terms.shape[-1] + 1))
    np.cumsum(terms, axis=-1, out=sums[..., 1:])
    return sums


def _rounded(predicted: Floats) -> Floats:
    return np.rint(predicted / _UNIT) * _UNIT
