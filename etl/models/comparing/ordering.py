"""The values of a column that groups are compared over: their order, distances and baseline."""

import re
from datetime import date

import numpy as np
import pandas as pd

from emfit.arrays import Floats, Ints

from ...errors import DataError, private
from ...values.categories import fold, spell
from ...values.codes import Code

_DIGITS = re.compile("[0-9]+")
_ISO_DATE = re.compile("[0-9]{4}-[0-9]{2}-[0-9]{2}.*")


def positions(name: str, values: pd.Index) -> Floats:
    """Where each of the distinct `values` lies on a line: a number, or a date in days."""
    if (found := _on_a_line(values)) is None:
        raise DataError(
            f"compare: a trend needs numbers or dates, and {name!r} holds text such as "
            f"{private(repr(spell(values[0])))}. Number its values in the source, or name a "
            "`baseline`."
        )
    return found


def ranks(name: str, values: pd.Index) -> Ints:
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


def baseline_index(name: str, values: pd.Index, baseline: Code, match_case: bool) -> int:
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
