"""Where the gaps are: together, in which groups, and beside which values of other columns."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from emfit.arrays import Floats
from emfit.mcar import Split, best_split, joint_p_value

from ..counting.groups import find_groups
from ..database.portable import Expression
from .columns import Column, Kind
from .scans import COLUMNS_IN_A_SCAN, Scans

LEVEL = 0.05
MOST_PATTERNS = 8
# Each gap that is tested costs the database a sum for every cell. A large source gets the fewest.
FEWEST_TESTED = 10
_SUMS = 100_000_000


@dataclass(frozen=True)
class Pattern:
    columns: list[str]  # those with a gap
    records: float


@dataclass(frozen=True)
class Groups:
    keys: pd.DataFrame  # (groups, by columns)
    records: Floats  # (groups,)
    gaps: pd.DataFrame  # (groups, columns with gaps)


@dataclass(frozen=True)
class Predictor:
    column: Column
    value: Any  # a level; of a number or a date, the upper end of the lower side
    split: Split
    hides_a_level: bool  # some level of it has nothing but gaps


@dataclass(frozen=True)
class GapTest:
    column: str
    p_value: float
    predictors: list[Predictor]  # those that pass the test by themselves, the strongest first


def patterns_of(scans: Scans, gappy: Sequence[Column]) -> list[Pattern]:
    found = scans.patterns(_flags(scans, gappy), MOST_PATTERNS)
    return [Pattern([gappy[at].name for at in places], records) for places, records in found]


def groups_of(scans: Scans, by: list[str], gappy: Sequence[Column]) -> Groups:
    parts = []
    for keys, records, gaps in scans.by_group(by, _flags(scans, gappy)):
        groups, group = find_groups(keys, {}, records, match_case=False)
        parts.append(pd.DataFrame(gaps).groupby(group).sum())
    table = pd.concat(parts, axis=1).set_axis([column.name for column in gappy], axis=1)
    return Groups(groups.keys, np.bincount(group, records).astype(float), table)


def tests_of(scans: Scans, columns: Sequence[Column], gappy: Sequence[Column]) -> list[GapTest]:
    """Of as many of `gappy` as the source's size allows, against all of `columns`."""
    usable = {c.name: c for c in columns if c.kind in (Kind.CATEGORY, Kind.NUMBER, Kind.DATE)}
    if not usable:
        return []
    affordable = int(_SUMS / (len(usable) * columns[0].records))
    tested = sorted(gappy, key=lambda each: -min(each.gaps, each.records - each.gaps))
    tested = tested[: min(max(affordable, FEWEST_TESTED), COLUMNS_IN_A_SCAN)]
    found: dict[str, list[Predictor]] = {each.name: [] for each in gappy if each in tested}
    for name, entries in scans.values(list(usable), _flags(scans, tested)):
        column = usable[name]
        bins, values = column.bins(entries)
        sums = entries[["records", *(f"gap_{at}" for at in range(len(tested)))]]
        table = sums[bins >= 0].groupby(bins[bins >= 0]).sum().query("records > 0")
        records, *gaps = table.to_numpy().T
        for gap, counts in zip(tested, gaps, strict=True):
            if split := best_split(counts, records, ordered=column.kind is not Kind.CATEGORY):
                value = values[table.index[split.at]]
                found[gap.name].append(Predictor(column, value, split, (counts == records).any()))
    return [_judged(name, candidates) for name, candidates in found.items() if candidates]


def _judged(name: str, candidates: Sequence[Predictor]) -> GapTest:
    passed = [each for each in candidates if each.split.p_value * len(candidates) < LEVEL]
    passed.sort(key=lambda each: -round(each.split.deviance, 6))
    return GapTest(name, joint_p_value([each.split.p_value for each in candidates]), passed)


def _flags(scans: Scans, columns: Sequence[Column]) -> list[Expression]:
    return [scans.cell(column.name).is_gap(column.markers) for column in columns]
