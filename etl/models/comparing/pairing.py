"""Which group is set against which. One whose value is unknown takes no part."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from typing import Any

import numpy as np
import pandas as pd

from emfit.arrays import Bools, Floats, Ints

from ...counting.groups import Groups
from ...errors import DataError, private
from ...outputs.declaration import OVERALL
from ...values.categories import fold, spell
from ...values.codes import Code
from ..counted import ComparisonSettings, CountAnalysis
from ..fits import families

_DIGITS = re.compile("[0-9]+")
_ISO_DATE = re.compile("[0-9]{4}-[0-9]{2}-[0-9]{2}.*")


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


def pairings(
    settings: CountAnalysis, groups: Groups, comparisons: Sequence[ComparisonSettings] | None = None
) -> list[Pairing]:
    """Of `comparisons`, or all. Raises a DataError where the values cannot be compared so."""
    found, paired = [], np.empty(0, dtype=np.int64)
    for comparison in settings.compare if comparisons is None else comparisons:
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
            x = np.append(_positions(over, values), np.nan)[value]
            rows, versus = example, pd.Categorical([None] * len(example), pd.Index([], dtype=str))
        elif comparison.to == OVERALL:
            # A group that is the whole of its family has nothing to differ from.
            rows = np.flatnonzero((np.bincount(family)[family] > 1) & (value >= 0))
            versus = pd.Categorical([OVERALL]).repeat(len(rows))
        else:
            if comparison.baseline is None:
                rank = np.append(_ranks(over, values), -1)[value]
                partner = (
                    _previous(family, rank)
                    if comparison.lag == 1
                    else _lagged(family, rank, comparison.lag)
                )
            else:
                index = _baseline_index(over, values, comparison.baseline, settings.match_case)
                partner = np.where(value < 0, -1, _baseline(family, value == index))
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


def _lagged(family: Ints, rank: Ints, lag: int) -> Ints:
    """Ranks count the values of all families, so that a gap in one does not shift its partners."""
    place = pd.MultiIndex.from_arrays([family, rank])
    earlier = pd.MultiIndex.from_arrays([family, rank - min(lag, len(rank))])
    return np.where(rank >= min(lag, len(rank)), place.get_indexer(earlier), -1)


def _baseline(family: Ints, is_baseline: Bools) -> Ints:
    of_family = np.full(len(family), -1)
    of_family[family[is_baseline]] = np.flatnonzero(is_baseline)
    return np.where(is_baseline, -1, of_family[family])


def _positions(name: str, values: pd.Index) -> Floats:
    """Where each of the distinct `values` lies on a line: a number, or a date in days."""
    if (found := _on_a_line(values)) is None:
        raise DataError(
            f"compare: a trend needs numbers or dates, and {name!r} holds text such as "
            f"{private(repr(spell(values[0])))}. Number its values in the source, or name a "
            "`baseline`."
        )
    return found


def _ranks(name: str, values: pd.Index) -> Ints:
    """Each of the distinct `values`' place in time. Text must show its order by its numbers."""
    if isinstance(values, pd.CategoricalIndex) and values.ordered:
        return np.argsort(np.argsort(values.codes))
    if (found := _on_a_line(values)) is not None:
        return np.argsort(np.argsort(found))
    texts = [fold(value, match_case=False) for value in values]
    numbers = [_DIGITS.findall(text) for text in texts]
    alike = len({_DIGITS.sub("0", text) for text in texts}) == 1
    # "W9" and "2024-Q1" sort by their numbers, but "Q1 2024" and "01/2024" would not.
    if not alike or any(len(each) > 1 and len(each[0]) != 4 for each in numbers):
        raise DataError(
            f"compare: the values of {name!r}, such as {private(repr(spell(values[0])))}, do not "
            "show which comes before which. Use numbers, dates or text like 2024-Q1 in the source, "
            "or name a `baseline`."
        )
    return np.argsort(sorted(range(len(texts)), key=lambda at: list(map(int, numbers[at]))))


def _baseline_index(name: str, values: pd.Index, baseline: Code, match_case: bool) -> int:
    texts = [fold(value, match_case) for value in values]
    if (wanted := fold(baseline, match_case)) not in texts:
        some = private(f" Its values include {', '.join(map(spell, values[:8]))}.", instead="")
        raise DataError(f"compare: no group has the baseline {name} = {baseline!r}.{some}")
    return texts.index(wanted)


def _on_a_line(values: pd.Index) -> Floats | None:
    if all(isinstance(each, date) or _ISO_DATE.fullmatch(spell(each)) for each in values):
        times = pd.to_datetime(values, errors="coerce", utc=True, format="ISO8601")
        found = (times - pd.Timestamp(0, tz="UTC")) / pd.Timedelta(days=1)
    else:
        found = pd.to_numeric(pd.Index(values, dtype=object), errors="coerce")
    numbers = np.asarray(found, dtype=float)
    return numbers if np.isfinite(numbers).all() else None
