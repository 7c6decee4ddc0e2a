"""Which figures can be shown without giving away a small count.

Every figure comes from a margin: the records crossed by some of the variables. A margin is shown
whole, with its rare levels merged, or not at all. Two rules keep subtraction from undoing that:

- What a total has beyond its shown parts must itself be fit to show.
- A margin is shown only where each margin inside it is, with at least the same levels merged.
"""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import cache, reduce

import numpy as np
import pandas as pd
from scipy.sparse import csr_array, diags_array

from emfit.arrays import Bools, Floats, Ints

from ...outputs.declaration import Needs
from ...outputs.seen import Seen
from ...values.categories import combine

Margin = frozenset[str]
Merged = dict[str, frozenset[int]]  # each variable's levels that are shown only as their sum
# Which rows of a matrix of counts (units, patterns) are fit to show.
Test = Callable[[csr_array], Bools]

# From this many records, a share of three decimals no longer tells what its denominator was.
_BLURRED = 2000
# Reach and rate are two equations, which would be solved for the counts of two classes.
_LEAST_BLENDED = 3


class Audit:
    """Of one set of counts, in each of the units that `units.py` numbers."""

    def __init__(
        self,
        seen: Seen,
        group: Ints,
        owners: Sequence[Ints],
        margins: Iterable[Margin],
        min_cell: int,
    ) -> None:
        """`group` goes with `seen.rows`. `owners` give each tier's units in the next."""
        self._seen, self._owners, self._min_cell = seen, owners, min_cell
        self._everything = frozenset(seen.levels)
        self._margins = {*margins, *(frozenset([name]) for name in seen.levels)}
        n, codes, self._levels = seen.n, {}, {}
        for name, levels in seen.levels.items():
            codes[name], self._levels[name] = _coded(seen.rows[name], levels, n)
        finer = [pd.factorize(seen.rows[name], use_na_sentinel=False)[0] for name in seen.finer]
        pattern, example = combine([*codes.values(), *finer], len(n))
        self._codes = {name: code[example] for name, code in codes.items()}
        self._tiers = [csr_array((n, (group, pattern)), (len(owners[0]), len(example)))]
        for owner in owners:
            self._tiers.append(_summing(owner) @ self._tiers[-1])
        self._pooled = self._tiers[-1].sum(axis=0)
        self._sizes = np.concatenate([tier.sum(axis=1) for tier in self._tiers]) / seen.linkages
        self.shown, self._merged = cache(self._shown), cache(self._merge)
        self.shown_among, self.shown_blend = cache(self._shown_among), cache(self._shown_blend)
        tests = (self._rows_test, self._patterns_test(self._everything, {}))
        self.is_open = all(test(self._tiers[0]).all() for test in tests)
        self.has_name: Bools = self.is_open | (self._sizes >= min_cell)

    def rare(self, name: str) -> set[str]:
        """The levels that too few records have for even their names to be shown."""
        levels = self._levels[name]
        sums = np.bincount(self._codes[name], self._pooled, len(levels)) / self._seen.linkages
        return {level for level, n in zip(levels, sums, strict=False) if n < self._min_cell}

    def merged(self, margin: Margin) -> dict[str, set[str]]:
        """Each variable's levels whose own cells in `margin` are withheld."""
        found = self._merged(margin).items()
        return {name: {self._levels[name][at] for at in levels} for name, levels in found}

    def hides(self, margin: Margin, strays: Mapping[str, Collection[str]]) -> Bools:
        """The units in which a rounded ratio of `margin`'s other cells tells nothing of `strays`.

        Those are rare levels. A unit has none of them, or so many records that it blurs them.
        """
        is_stray = np.zeros(len(self._pooled), bool)
        for name, levels in strays.items():
            is_stray |= np.isin(self._codes[name], [*map(self._levels[name].index, levels)])
        test = self._cells_test(margin, self._merged(margin))
        others = diags_array((~is_stray).astype(float))
        is_fit = np.concatenate([test(tier @ others) for tier in self._tiers])
        has_none = np.concatenate([tier @ is_stray == 0 for tier in self._tiers])
        return is_fit & (has_none | (self._sizes >= _BLURRED))

    def _shown_blend(self) -> Bools:
        """For a weighted sum over the levels, which rests on the records with any and with none."""
        ((name, code),) = self._codes.items()
        is_present = code != [*self._levels[name], self._seen.absent].index(self._seen.absent)
        is_present |= code >= len(self._levels[name])
        sides = _summing(is_present.astype(np.int64)).T
        classes = _summing(code, is_present & (code < len(self._levels[name]))).T
        cells = self._cells_test(self._everything, self._merged(self._everything))

        def test(counts: csr_array) -> Bools:
            is_mixed = ((counts @ classes) > 0).sum(axis=1) >= _LEAST_BLENDED
            return cells(counts) | (self._none_small(counts @ sides) & is_mixed)

        anyway = self.shown(Needs.CELLS, self._everything)
        return self._settled(test, [self.shown(Needs.NOTHING, self._everything)], anyway)

    def _shown_among(self, margin: Margin, known: Margin) -> Bools:
        """As for a margin's patterns, each split by whether the variables `known` are all there."""
        if not known:
            return self.shown(Needs.PATTERNS, margin)
        has_all = np.all([self._codes[name] < len(self._levels[name]) for name in known], axis=0)
        test = self._patterns_test(margin, self._merged(margin), has_all.astype(np.int64))
        return self._settled(test, [self.shown(Needs.PATTERNS, margin)])

    def _shown(self, need: Needs, margin: Margin) -> Bools:
        """The units in which a figure of `margin` with this one need can be shown."""
        if self.is_open:
            return self.has_name
        if self._seen.tied:
            margin = self._everything
        inner = self._inside(margin)
        match need:
            case Needs.NOTHING:
                return self._settled(self._enough, [self.has_name])
            case Needs.SIZE:
                return self._settled(self._size_test, [self.shown(Needs.NOTHING, margin)])
            case Needs.CELLS:
                test = self._cells_test(margin, self._merged(margin))
                first = [self.shown(Needs.NOTHING, self._everything)]
            case Needs.PATTERNS:
                test = self._patterns_test(margin, self._merged(margin))
                first = [self.shown(Needs.CELLS, margin), self.shown(Needs.SIZE, self._everything)]
                first.append(self._whole_or_top())
            case _:
                return self._settled(self._rows_test, [self.shown(Needs.PATTERNS, margin)])
        return self._settled(test, [*first, *(self.shown(need, each) for each in inner)])

    def _whole_or_top(self) -> Bools:
        """Gaps are often zero, and zeros let the margins of parts and of their sum pin a cell."""
        test = self._patterns_test(self._everything, {})
        top = self._tiers[-1].sum(axis=1)[self._owners[-1]]
        sizes = [top[self._owners[0]], top]
        parts = zip(self._tiers, sizes, strict=False)
        found = [test(tier) | (tier.sum(axis=1) == size) for tier, size in parts]
        return np.concatenate([*found, np.ones(self._tiers[-1].shape[0], bool)])

    def _settled(self, test: Test, required: Iterable[Bools], known: Bools | None = None) -> Bools:
        """The units that pass, less the smallest ones that it takes for each remainder to pass.

        Withholding one that is `known` from other figures would protect nothing.
        """
        ends = np.cumsum([tier.shape[0] for tier in self._tiers])[:-1]
        allowed = np.split(reduce(np.logical_and, required), ends)
        found = [allowed[-1] & test(self._tiers[-1])]
        free = np.split(np.ones(len(self._sizes), bool) if known is None else ~known, ends)
        by_tier = (self._tiers, self._owners, allowed, free, np.split(self._sizes, ends))
        for tier, owner, wanted, is_free, sizes in reversed(list(zip(*by_tier, strict=False))):
            shown = wanted & found[0][owner]
            if shown.any():
                shown &= test(tier)
            by_size = np.argsort(sizes, kind="stable")
            while shown.any() and not shown.all():
                rest = _summing(owner, ~shown) @ tier
                exposed = (rest.sum(axis=1) > 0) & ~test(rest)
                able = by_size[(shown & is_free & exposed[owner])[by_size]]
                if not len(able):
                    break
                shown[able[np.unique(owner[able], return_index=True)[1]]] = False
            found.insert(0, shown)
        return np.concatenate(found)

    def _inside(self, margin: Margin) -> set[Margin]:
        if self._seen.tied:
            return set()
        return {margin & other for other in self._margins} - {margin, frozenset()}

    def _merge(self, margin: Margin) -> Merged:
        """Merge levels until no cell of all records together is small, losing few records."""
        merged: Merged = {name: frozenset() for name in sorted(margin)}
        if self.is_open or self._seen.tied:
            return merged
        for inner in self._inside(margin):
            for name, levels in self._merged(inner).items():
                merged[name] |= levels
        sizes = {
            name: np.bincount(self._codes[name], self._pooled, len(self._levels[name]))
            for name in margin
        }
        while True:
            cell, kept = self._cells(margin, merged)
            shape = [len(each) for each in kept.values()]
            table = np.bincount(cell + 1, self._pooled, np.prod(shape) + 1)[1:]
            small = np.flatnonzero(table < self._min_cell * self._seen.linkages)
            if not len(small):
                return merged
            at = np.unravel_index(small[table[small].argmin()], shape)
            options = []
            for (name, codes), place in zip(kept.items(), at, strict=True):
                others = [code for code in codes if code != codes[place]]
                more = merged[name] | {codes[place]}
                if others and (len(more) == 1 or more == merged[name]):
                    more |= {min(others, key=sizes[name].__getitem__)}
                if more != merged[name]:
                    options.append((sizes[name][list(more - merged[name])].sum(), name, more))
            if not options:
                return merged
            _, name, merged[name] = min(options, key=lambda option: option[:2])

    def _recoded(self, name: str, merged: Merged) -> Ints:
        """Each pattern's code, where the first of the merged levels stands for them all."""
        code, levels = self._codes[name], sorted(merged.get(name, ()))
        return np.where(np.isin(code, levels), levels[0], code) if levels else code

    def _cells(self, margin: Margin, merged: Merged) -> tuple[Ints, dict[str, list[int]]]:
        """Each pattern's cell, or -1 where it has a gap; and each variable's codes in the cells."""
        cell, kept = np.zeros(len(self._pooled), np.int64), {}
        for name in sorted(margin):
            code, known = self._recoded(name, merged), len(self._levels[name])
            kept[name] = sorted(set(range(known)) - set(sorted(merged[name])[1:]))
            place = cell * len(kept[name]) + np.searchsorted(kept[name], code)
            cell = np.where((code < known) & (cell >= 0), place, -1)
        return cell, kept

    def _cells_test(self, margin: Margin, merged: Merged) -> Test:
        cell, kept = self._cells(margin, merged)
        # A zero is no secret, but beside other margins it can pin the cells around it.
        zeros_pin = len(self._everything) > 1 and not self._seen.tied
        least = np.prod([len(each) for each in kept.values()], dtype=float) if zeros_pin else 0
        summing = _summing(np.maximum(cell, 0), cell >= 0).T

        def test(counts: csr_array) -> Bools:
            cells = counts @ summing
            return self._none_small(cells) & ((cells > 0).sum(axis=1) >= least)

        return test

    def _patterns_test(self, margin: Margin, merged: Merged, *more: Ints) -> Test:
        codes = [*(self._recoded(name, merged) for name in margin), *more]
        summing = _summing(combine(codes, len(self._pooled))[0]).T
        return lambda counts: self._none_small(counts @ summing)

    def _rows_test(self, counts: csr_array) -> Bools:
        return self._none_small(counts * self._seen.linkages)

    def _enough(self, counts: csr_array) -> Bools:
        return counts.sum(axis=1) >= self._min_cell * self._seen.linkages

    def _size_test(self, counts: csr_array) -> Bools:
        """Beside a group's size, a rounded share and its error can tell how many had a gap."""
        gaps = [self._codes[name] >= len(levels) for name, levels in self._levels.items()]
        lacking = csr_array(np.column_stack([*gaps, np.all(gaps, axis=0)]).astype(float))
        is_safe = self._sizes.min() >= _BLURRED or not self._seen.shares_show_gaps
        return self._none_small(counts @ lacking) | is_safe

    def _none_small(self, counts: csr_array) -> Bools:
        large = counts >= self._min_cell * self._seen.linkages
        return (counts > 0).sum(axis=1) == large.sum(axis=1)


def _coded(column: pd.Series, levels: Sequence[str], n: Floats) -> tuple[Ints, list[str]]:
    """The levels that some record has, and codes in which those come before the kinds of gap."""
    index, values = pd.factorize(column, use_na_sentinel=False)
    is_level = pd.Index(values).isin(levels) & (np.bincount(index, n, len(values)) > 0)
    # In the order of `levels`, so that ties are broken alike whatever the order of the rows.
    place = np.where(is_level, pd.Index(levels).get_indexer(pd.Index(values)), len(levels))
    order = np.argsort(place, kind="stable")
    return np.argsort(order)[index], [values[at] for at in order[: is_level.sum()]]


def _summing(owner: Ints, chosen: Bools | None = None) -> csr_array:
    """The matrix (owners, parts) that adds up each owner's chosen parts."""
    parts = np.arange(len(owner)) if chosen is None else np.flatnonzero(chosen)
    shape = (owner.max(initial=0) + 1, len(owner))
    return csr_array((np.ones(len(parts)), (owner[parts], parts)), shape)
