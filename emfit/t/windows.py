"""The donors nearest to each gap, found for all the groups of a batch at once."""

import numpy as np

from ..arrays import Bools, Floats, Ints
from . import tuning

Window = tuple[Ints, Ints]


class SortedRows:
    """Each group's numbers (groups, n) in rising order, to be searched for all groups at once."""

    def __init__(self, ordered: Floats) -> None:
        self.ordered = ordered

    def count_below(self, group: Ints, numbers: Floats) -> Ints:
        if len(self.ordered) == 1:
            return self.ordered[0].searchsorted(numbers)
        # A binary search of every row in step.
        size = self.ordered.shape[1]
        place = first = group * size
        while size > 1:
            half = size // 2
            place = place + half * (self.ordered.take(place + half) < numbers)
            size -= half
        return place - first + (self.ordered.take(place) < numbers)


class Windows:
    """The `donors` in the order of their `score`. Both are (groups, n), and `piled` is (groups,).

    The methods take each gap's `group` and its score, in arrays that broadcast.
    """

    def __init__(self, score: Floats, donors: Bools, piled: Bools) -> None:
        keys = np.where(donors, score, np.inf)
        self.count = donors.sum(1)
        self.least = np.where(piled, tuning.FEWEST_DONORS_IF_PILED, tuning.FEWEST_DONORS)
        self.order = np.argsort(keys, axis=1) + np.arange(0, keys.size, keys.shape[1])[:, None]
        self.scores = SortedRows(self.in_order(keys))
        self.first = self.scores.ordered[:, 0]
        self.last = self.scores.ordered[np.arange(len(keys)), self.count - 1]

    def in_order(self, by_row: Floats) -> Floats:
        """(groups, n), with each group's donors first."""
        return by_row.take(self.order)

    def around(self, group: Ints, score: Floats, least: int = 0) -> Window:
        """The first donor of each gap's window, and the one after its last.

        It narrows as donors grow in number, and widens as its gap lies beyond them all.
        """
        count = self.count[group]
        beyond = np.abs(score - np.clip(score, self.first[group], self.last[group]))
        radius = tuning.WINDOW_RADIUS * (self.count**-0.2)[group] + tuning.WIDENING * beyond
        start, stop = (self.scores.count_below(group, score + side * radius) for side in (-1, 1))
        size = np.maximum(stop - start, np.minimum(np.maximum(least, self.least[group]), count))
        start = np.clip((start + stop - size) // 2, 0, count - size)
        return start, start + size

    def pick(self, group: Ints, window: Window, weights: Floats, uniform: Floats) -> Ints:
        """One donor from each gap's window, by the rows' `weights` (groups, n)."""
        sums, (start, stop) = SortedRows(running_sums(self.in_order(weights))), window
        low, high = sums.ordered[group, start], sums.ordered[group, stop]
        return np.clip(sums.count_below(group, low + uniform * (high - low)) - 1, start, stop - 1)


def running_sums(terms: Floats) -> Floats:
    """(..., n + 1): the sums of the first 0, 1 … n of `terms` (..., n)."""
    sums = np.zeros((*terms.shape[:-1], terms.shape[-1] + 1))
    np.cumsum(terms, axis=-1, out=sums[..., 1:])
    return sums


def window_means(sums: Floats, group: Ints, window: Window) -> Floats:
    """From `running_sums` (..., groups, n + 1)."""
    start, stop = window
    return (sums[..., group, stop] - sums[..., group, start]) / (stop - start)
