"""The candidate pairs of two files, A and B, and what their matching fields say of each.

A field puts a pair at a level of agreement, whose chance is m in a true pair and u in any other.
The sampler learns m. u depends on A's value, since agreeing on a rare one says more:

    u = (n − 1 + κ u₀) / (N − 1 + κ)

Here n of B's N known values are at that level, one of them the pair's own. u₀ is the share of A's
values that are, and its weight κ is the greater the better it foretells n. A gap says nothing.

Take care with u. Where the fields are weak, each per cent of error in it is two in the number of
links, and no interval allows for that.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from ..arrays import Bools, Floats, Ints
from ..checks import check_limit
from ..grouping import distinct
from . import tuning

Range = tuple[float, float]  # the least and greatest difference, B's value less A's
EXACT: Range = (0, 0)
MAX_PAIRS = 30_000_000

_FIRST_LEVEL = 0.75  # its m to start from
_DECIMALS = 9  # of a difference, so that 0.3 − 0.1 is 0.2
_BATCH = 1_000_000


@dataclass(frozen=True)
class Field:
    """A column of both files, as numbers with NaN for a gap."""

    a: Floats
    b: Floats
    # A pair is at the first of these that holds, or else at one level more. A gap comes after that.
    levels: Sequence[Range] = (EXACT,)

    @property
    def gap(self) -> int:
        return len(self.levels) + 1

    def level(self, a: Ints, b: Ints) -> Ints:
        """Of the pairs of these records."""
        difference = np.round(self.b[b] - self.a[a], _DECIMALS)
        return np.where(np.isnan(difference), self.gap, self._first_holding(difference))

    @property
    def starting_m(self) -> Floats:
        """(levels,)."""
        others = len(self.levels)
        return np.r_[_FIRST_LEVEL, np.full(others, (1 - _FIRST_LEVEL) / others)]

    @property
    def ever_agrees(self) -> bool:
        return bool(self._at_level[:, :-1].any())

    @cached_property
    def mean_u(self) -> Floats:
        """Each level's share of all pairs."""
        pairs = self._at_level.sum(0) + 1.0
        return pairs / pairs.sum()

    @cached_property
    def u(self) -> Floats:
        """(A's records, levels and the gap)."""
        n, known, has = self._at_level, np.count_nonzero(~np.isnan(self.b)), ~np.isnan(self.a)
        in_a = np.maximum(self._counted(self.a), 1)
        shared = has[:, None] & (in_a > 1)
        # Good and Turing: the more values are unique, the less one says of its coming again.
        unique = (has.sum() - shared.sum(0)) / (has.sum() + 1)
        expected = (in_a - unique) / has.sum()
        mean = known * expected[has]
        beyond_poisson = ((n[has] - mean) ** 2 - mean).sum(0) / (mean**2).sum(0)
        kappa = 1 / (self.mean_u * np.clip(beyond_poisson, 1e-4, 1))
        u = (np.maximum(n - 1, 0) + kappa * expected) / (known - 1 + kappa)
        # Over wrong pairs, 1 / u must average 1. Unique values are left out: they meet true pairs.
        u *= (np.sum(n / (known * u), 0, where=shared) + 1) / (shared.sum(0) + 1)
        return np.c_[u, np.ones(len(u))]

    @cached_property
    def _at_level(self) -> Ints:
        """n, (A's records, levels)."""
        return self._counted(self.b)

    def _counted(self, others: Floats) -> Ints:
        """How many `others` are at each level. Its ends cut the differences into pieces."""
        ends, known = np.unique(self.levels), np.sort(others[~np.isnan(others)])
        values, record = np.unique(self.a, return_inverse=True)
        reached = np.round(values[:, None] + ends, _DECIMALS)
        known = np.round(known, _DECIMALS)
        below = np.stack([known.searchsorted(reached), known.searchsorted(reached, "right")], 2)
        in_piece = np.diff(below.reshape(len(values), -1), prepend=0, append=len(known))
        between = [(low + high) / 2 for low, high in pairwise([-np.inf, *ends, np.inf])]
        examples = np.insert(between, np.arange(1, len(between)), ends)
        level = np.eye(self.gap, dtype=np.int64)[self._first_holding(examples)]
        return (in_piece @ level * ~np.isnan(values)[:, None])[record]

    def _first_holding(self, difference: Floats) -> Ints:
        holds = [(difference >= low) & (difference <= high) for low, high in self.levels]
        return np.select(holds, list(range(len(holds))), len(holds))


@dataclass(frozen=True)
class Candidates:
    """The pairs that could be links, ordered by A's record and then by B's."""

    a: Ints
    b: Ints
    factor: Floats  # F: 1 / Π u, times any evidence from elsewhere
    pattern: Ints  # (pairs,), a row of `patterns`
    patterns: Ints  # (patterns, fields), levels
    fields: Sequence[Field]


def block(passes: Sequence[Sequence[Field]]) -> tuple[Ints, Ints]:
    """The pairs that are at the first level of every field of some pass, in order."""
    windows = [_Windows(fields) for fields in passes]
    check_limit(
        sum(each.pairs for each in windows),
        MAX_PAIRS,
        "The blocks would make {} pairs",
        "Add a column to `block`, narrow a range, or link a part of the files at a time.",
    )
    others = len(passes[0][0].b)
    keys = np.sort(np.concatenate([batch for each in windows for batch in each.batches()]))
    return np.divmod(keys[np.diff(keys, prepend=-1) > 0], others)


def compared(
    a: Ints, b: Ints, records: int, fields: Sequence[Field], evidence: Floats | None = None
) -> Candidates:
    """The pairs, in order, that have any chance. A has so many `records`."""
    factor = np.ones(len(a)) if evidence is None else evidence.copy()
    m, key = np.ones(len(a)), np.zeros(len(a), dtype=np.int64)
    for field in fields:
        level = field.level(a, b)
        factor /= field.u[a, level]
        m *= np.r_[field.starting_m, 1][level]
        key = key * (field.gap + 1) + level
    kept = factor * m / records >= tuning.NEGLIGIBLE
    a, b = a[kept], b[kept]
    example, pattern = distinct(key[kept])
    levels = np.array([field.level(a[example], b[example]) for field in fields], dtype=np.int64)
    patterns = levels.reshape(len(fields), len(example)).T
    return Candidates(a, b, factor[kept], pattern, patterns, fields)


class _Windows:
    """With B sorted by one pass's exact fields and its narrowest range, each A's run of B."""

    def __init__(self, fields: Sequence[Field]) -> None:
        exact = [field for field in fields if field.levels[0] == EXACT]
        self._ranged = sorted(
            (field for field in fields if field.levels[0] != EXACT), key=lambda x: x.mean_u[0]
        )
        records, self._others = len(fields[0].a), len(fields[0].b)
        group = np.zeros(records + self._others, dtype=np.int64)
        for field in exact:
            _, value = np.unique(np.r_[field.a, field.b], return_inverse=True)
            _, group = np.unique(group * len(group) + value, return_inverse=True)
        lead = self._ranged[0] if self._ranged else Field(np.zeros(records), np.zeros(self._others))
        values, rank = np.unique(np.round(lead.b, _DECIMALS), return_inverse=True)
        low, high = (np.round(lead.a + end, _DECIMALS) for end in lead.levels[0])
        width = len(values) + 1
        place = group[records:] * width + rank
        known = np.flatnonzero(_known(field.b for field in fields))
        self._order = known[np.argsort(place[known], kind="stable")]
        self._start, stop = (
            place[self._order].searchsorted(group[:records] * width + ranks)
            for ranks in (values.searchsorted(low), values.searchsorted(high, "right"))
        )
        self._size = (stop - self._start) * _known(field.a for field in fields)
        self.pairs = int(self._size.sum())

    def batches(self) -> Iterator[Ints]:
        """a × B's records + b, for each pair."""
        for records in np.array_split(np.arange(len(self._size)), self.pairs // _BATCH + 1):
            size = self._size[records]
            a = records.repeat(size)
            skipped = (self._start[records] - (size.cumsum() - size)).repeat(size)
            b = self._order[np.arange(len(a)) + skipped]
            within = np.ones(len(a), dtype=bool)
            for field in self._ranged[1:]:
                within &= field.level(a, b) == 0
            yield (a * self._others + b)[within]


def _known(columns: Iterable[Floats]) -> Bools:
    return ~np.isnan(sum(columns))
