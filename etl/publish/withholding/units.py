"""The sets of records that a figure may be about, and which of them each row of results is.

Units are numbered tier by tier. First come the groups. Then their families, which an overall row
sums over `by`. Then the tops, which the page's totals sum over the partitions too.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from emfit.arrays import Bools, Ints

from ...models.base import Analysis
from ...models.results import Results
from ...outputs.declaration import OVERALL, Basis, Output
from ...values.categories import combine, spell

_PLACE = "\0place"


@dataclass(frozen=True)
class RowUnits:
    """Each row's own unit, and the one that it is set against. −1 is for a row of no group.

    The numbers after the last unit stand for sets of peers: fits that differ only in one column.
    """

    own: Ints
    other: Ints
    peers: list[Ints]  # for each such column, each fit's set
    of_fit: Ints

    def passing(self, by_unit: Bools, rows: Ints | slice = slice(None)) -> Bools:
        """Whether both units of each of `rows` pass. A set of peers does if all its fits do."""
        of_peers = [np.bincount(each, ~by_unit[self.of_fit]) == 0 for each in self.peers]
        passes = np.concatenate([by_unit, *of_peers, [True]])
        return passes[self.own[rows]] & passes[self.other[rows]]


class Units:
    def __init__(self, results: Results[Analysis]) -> None:
        self._results, settings = results, results.settings
        partition = {name.casefold() for name in settings.partition}
        self._summed = [name for name in settings.by if name.casefold() not in partition]
        family_keys = [key for key in results.keys if key not in self._summed]
        self._top_keys = [key for key in settings.group_columns if key not in settings.by]
        self._groups = groups = results.in_order(results.fit)
        families = _distinct(groups, family_keys)
        self._tops = _distinct(families, self._top_keys)
        # Each tier's units in the next.
        self.owners = [
            find(groups, families, family_keys),
            find(families, self._tops, self._top_keys),
        ]
        self.tops = len(groups) + len(families) + np.arange(len(self._tops))
        self.fit = results.tables["fit"]
        self._family = len(groups) + find(self.fit, families, family_keys)
        self.of_fit = np.where(results.is_overall(self.fit), self._family, self.group_of(self.fit))

    def group_of(self, rows: pd.DataFrame) -> Ints:
        return find(rows, self._groups, self._results.keys)

    def top_sums(self, rows: pd.DataFrame, n: np.ndarray) -> np.ndarray:
        """For each unit, the sum of `n` over all the `rows` of its top."""
        sums = np.bincount(find(rows, self._tops, self._top_keys), n, len(self._tops))
        family, top = self.owners
        return np.concatenate([sums[top[family]], sums[top], sums])

    def of_rows(
        self, output: Output, frame: pd.DataFrame, bases: list[Basis], which: Ints
    ) -> RowUnits:
        fit, identity = self.fit, self._results.identity
        if not output.grouped:  # then a row belongs to its partition, if it has one
            keys = [key for key in self._results.keys if key in frame]
            own = self._family[find(frame, fit, keys)] if keys else np.full(len(frame), -1)
            return RowUnits(own, own, [], self.of_fit)
        at = find(frame, fit, identity)
        own = np.where(at < 0, -1, self.of_fit[at])
        other, peers = own.copy(), []
        start = len(self._groups) + len(self.owners[1]) + len(self.tops)
        along = np.array([basis.along for basis in bases], object)[which]
        versus = np.array([basis.versus for basis in bases], object)[which]
        for column in dict.fromkeys(basis.along for basis in bases if basis.along):
            rest, rows = [name for name in identity if name != column], along == column
            peers.append(find(fit, _distinct(fit, rest), rest))
            some = frame[rows][rest].assign(**{_PLACE: versus[rows]})
            texts = np.array([None if pd.isna(x) else spell(x) for x in fit[column]], object)
            partner = find(some, fit.assign(**{_PLACE: texts}), [*rest, _PLACE])
            is_trend, is_overall = pd.isna(versus[rows]), versus[rows] == OVERALL
            together = start + peers[-1][find(some, fit, rest)]
            found = np.where(is_trend | is_overall | (partner < 0), together, self.of_fit[partner])
            if self._summed == [column]:
                found = np.where(is_overall & (partner < 0), self._family[at[rows]], found)
            other[rows], own[rows] = found, np.where(is_trend, together, own[rows])
            start += peers[-1].max() + 1
        return RowUnits(own, other, peers, self.of_fit)


def _distinct(rows: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    return rows.drop_duplicates(keys) if keys else rows.head(1)


def codes(column: pd.Series) -> Ints:
    return pd.factorize(column, use_na_sentinel=False)[0]


def find(rows: pd.DataFrame, among: pd.DataFrame, keys: Sequence[str]) -> Ints:
    """The place in `among` of the first row with each row's `keys`, or -1."""
    both = pd.concat([among[list(keys)], rows[list(keys)]]).astype(object)
    index, _ = combine((codes(both[key]) for key in keys), len(among) + len(rows))
    place = np.full(index.max(initial=0) + 1, -1)
    place[index[: len(among)][::-1]] = np.arange(len(among))[::-1]
    return place[index[len(among) :]]
