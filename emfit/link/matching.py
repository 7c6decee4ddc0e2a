"""Drawing one-to-one links, where a linkage's chance is proportional to its pairs' odds, Π w."""

from collections.abc import Callable, Iterator

import numpy as np
from numpy.random import Generator

from ..arrays import Floats, Ints

NONE = -1
Odds = Callable[[Ints], Floats]  # w, of some pairs

# A record whose candidates are weaker than this in all makes offers only now and then.
_WORTH_AN_OFFER = 0.25
# A B's other candidates make an offer to it less worth while, up to these odds. They may be taken.
_RIVALS = 10
_DRAWS = 16


class Matching:
    """`a` and `b` are the candidate pairs, in order. Each step keeps that distribution."""

    def __init__(self, a: Ints, b: Ints, records: int, others: int, random: Generator) -> None:
        self._a, self._b, self._records, self._random = a, b, records, random
        self._keys = a * others + b
        self._first = a.searchsorted(np.arange(records + 1))
        self.taken = np.full(others, NONE)  # the pair that links each B

    @property
    def links(self) -> Ints:
        """The pairs that are linked."""
        return self.taken[self.taken != NONE]

    def aim(self, odds: Odds) -> None:
        """Fix q, each pair's chance of being offered. Any q is right, and this one mixes well."""
        w = odds(np.arange(len(self._a)))
        rivals = np.minimum(np.bincount(self._b, w), _RIVALS)[self._b]
        self._strength = np.maximum(w / (1 + np.maximum(w, rivals)), 1e-6)
        total = np.bincount(self._a, self._strength, self._records)
        self._q = self._strength / np.maximum(total, _WORTH_AN_OFFER)[self._a]
        self._offers = self._drawn()

    def offer(self, odds: Odds) -> None:
        """A linked A offers itself to its partner, and a free one to a candidate drawn by q.

        Each B takes one offer with weight w / q, or none with weight 1.
        """
        links, offers = self.links, next(self._offers)
        offers[self._a[links]] = links
        offers = offers[offers != NONE]
        # Of clocks that tick at those rates, the first to tick wins.
        time = self._random.standard_exponential(len(offers)) * self._q[offers] / odds(offers)
        first, b = self._random.standard_exponential(len(self.taken)), self._b[offers]
        np.minimum.at(first, b, time)
        won = time == first[b]
        self.taken[:] = NONE
        self.taken[b[won]] = offers[won]

    def rivals(self) -> Ints:
        """Disjoint couples (2, couples) of Bs that one A could have, whatever the links now are."""
        pairs = np.array([next(self._offers), next(self._offers)])
        pairs = pairs[:, (pairs != NONE).all(0) & (pairs[0] != pairs[1])]
        strong = self._random.random(pairs.shape[1]) < self._strength[pairs].prod(0)
        couples = self._b[pairs[:, strong]]
        turn, first = self._random.random(couples.shape[1]), np.ones(len(self.taken))
        np.minimum.at(first, couples.ravel(), np.tile(turn, 2))
        return couples[:, (first[couples] == turn).all(0)]

    def trade(self, couples: Ints, odds: Odds) -> None:
        """Couples of Bs trade partners with chance w′ / (w + w′). Offers seldom achieve that."""
        now = self.taken[couples]
        is_linked = (now != NONE)[::-1]
        keys = self._a[now[::-1]] * len(self.taken) + couples
        found = np.minimum(self._keys.searchsorted(keys), len(self._keys) - 1)
        after = np.where(is_linked, found, NONE)
        possible = ((self._keys[found] == keys) | ~is_linked).all(0)
        w, traded = (np.where(x == NONE, 1, odds(x)).prod(0) for x in (now, after))
        made = possible & (self._random.random(len(w)) * (w + traded) < traded)
        self.taken[couples[:, made]] = after[:, made]

    def _drawn(self) -> Iterator[Ints]:
        """Time after time, a pair for each A by q, or NONE. Drawing many at once is faster."""
        running = np.r_[0, self._q.cumsum()]
        start, chance = running[self._first[:-1]], np.diff(running[self._first])
        while True:
            uniform = self._random.random((self._records, _DRAWS))
            a, turn = np.nonzero(uniform < chance[:, None])
            found = running.searchsorted(start[a] + uniform[a, turn], "right") - 1
            pairs = np.full((_DRAWS, self._records), NONE)
            pairs[turn, a] = np.minimum(found, self._first[a + 1] - 1)
            yield from pairs
