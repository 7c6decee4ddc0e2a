"""Finding the keys of one query's answer in another's."""

import unicodedata
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from emfit.arrays import Ints

from ...database.values import python_values
from ...values.categories import combine, fold


def find_rows(known: pd.DataFrame, sought: pd.DataFrame) -> Ints:
    """For each row of `sought`, the row of `known` with the same values in its columns, or -1.

    Where a collation ignores case or accents, each query may return another of the spellings that
    it takes for one. So a row with no exact match is sought again without them.
    """
    found = _rows(known, sought, lambda value: value)
    if (lost := found < 0).any():
        found[lost] = _rows(known, sought[lost], _as_collated)
    return found


def _rows(known: pd.DataFrame, sought: pd.DataFrame, key: Callable[[Any], Any]) -> Ints:
    def numbered(label: str) -> Ints:
        numbers: dict[Any, int] = {None: 0}
        parts = []
        for frame in (known, sought):
            index, values = pd.factorize(frame[label])
            keys = map(key, python_values(pd.Series(values)))
            lookup = [numbers.setdefault(each, len(numbers)) for each in keys]
            parts.append(np.array([*lookup, 0])[index])
        return np.concatenate(parts)

    combination, examples = combine(map(numbered, known.columns), len(known) + len(sought))
    row = np.full(len(examples), -1)
    row[combination[: len(known)]] = np.arange(len(known))
    return row[combination[len(known) :]]


def _as_collated(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    letters = unicodedata.normalize("NFKD", fold(value, match_case=False))
    return "".join(letter for letter in letters if not unicodedata.combining(letter))
