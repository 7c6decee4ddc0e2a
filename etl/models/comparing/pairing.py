"""Which group is set against which."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from emfit.arrays import Bools, Floats, Ints

from ...counting.groups import Groups
from ...values.categories import spell
from ..counted import OVERALL, CountAnalysis
from .fits import families
from .ordering import baseline_index, positions, ranks


@dataclass(frozen=True)
class Pairing:
    """One comparison. Groups that differ only in `over` are a family, and are compared."""

    over: str
    to: str | None
    family: Ints  # (groups,)
    partner: Ints  # (groups,), the other group of a pair, or −1
    x: Floats  # (groups,), for a trend; NaN where `over` is NULL
    rows: Ints  # for each row of results, a group that gives it its keys
    versus: "pd.Categorical[Any]"  # (rows,)


def pairings(settings: CountAnalysis, groups: Groups) -> list[Pairing]:
    """Raises a DataError where the groups' values cannot be compared as the job asks."""
    found, paired = [], np.empty(0, dtype=np.int64)
    for comparison in settings.compare:
        over = settings.compared_column(comparison)
        # The rows for all groups together, which come last, have no values of `by`.
        keys = groups.keys
        if over in settings.by and settings.overall and OVERALL in keys:
            keys = keys[~keys[OVERALL]]
        family, example = families(keys, [over])
        value, values = pd.factorize(keys[over])
        partner, x = np.full(len(keys), -1), np.full(len(keys), np.nan)
        versus: pd.Categorical[Any]
        if comparison.to == "trend":
            x = np.append(positions(over, values), np.nan)[value]
            rows, versus = example, pd.Categorical([None] * len(example), pd.Index([], dtype=str))
        elif comparison.to == OVERALL:
            # A group that is the whole of its family has nothing to differ from.
            rows = np.flatnonzero(np.bincount(family)[family] > 1)
            versus = pd.Categorical([OVERALL]).repeat(len(rows))
        else:
            if comparison.baseline is None:
                partner = _previous(family, np.append(ranks(over, values), -1)[value])
            else:
                index = baseline_index(over, values, comparison.baseline, settings.match_case)
                partner = _baseline(family, value == index)
            # The baseline can also be the value before, and one pair gets one row.
            pair = np.arange(len(keys)) * len(groups) + partner
            partner[np.isin(pair, paired)] = -1
            rows = np.flatnonzero(partner >= 0)
            paired = np.concatenate([paired, pair[rows]])
            versus = pd.Categorical([spell(each) for each in values])[value[partner[rows]]]
        found.append(Pairing(over, comparison.to, family, partner, x, rows, versus))
    return found


def _previous(family: Ints, rank: Ints) -> Ints:
    """The group with the next lower `rank` in each one's family. A rank of −1 takes no part."""
    order = np.lexsort([rank, family])
    order = order[rank[order] >= 0]
    partner, follows = np.full(len(family), -1), np.diff(family[order]) == 0
    partner[order[1:][follows]] = order[:-1][follows]
    return partner


def _baseline(family: Ints, is_baseline: Bools) -> Ints:
    of_family = np.full(len(family), -1)
    of_family[family[is_baseline]] = np.flatnonzero(is_baseline)
    return np.where(is_baseline, -1, of_family[family])
