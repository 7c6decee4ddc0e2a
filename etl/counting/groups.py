"""The groups that are fitted separately."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sqlalchemy.types import TypeEngine

from emfit.arrays import Floats, Ints

from ..values.categories import categorise, combine, fold

Types = Mapping[str, TypeEngine[Any]]


@dataclass(frozen=True)
class Groups:
    """Sorted by key, NULL last. Without group columns there is one group."""

    keys: pd.DataFrame  # (groups, columns), under the job's names
    types: Types
    match_case: bool = False
    notes: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.keys)

    def stream_keys(self) -> list[str]:
        """Each group's key as text, for `emfit.streams.stream`. The same on every backend."""
        return [
            json.dumps([self._text(value) for value in key]) for key in self.keys.to_numpy(object)
        ]

    def columns(self, group: Ints) -> dict[str, Any]:
        """The key columns for rows that belong to `group` (rows,)."""
        return {str(name): column.array.take(group) for name, column in self.keys.items()}

    def _text(self, value: Any) -> str | None:
        if pd.isna(value):
            return None
        # Some backends store a boolean as 0 or 1.
        return fold(int(value) if isinstance(value, bool | np.bool_) else value, self.match_case)


def find_groups(
    columns: Mapping[str, pd.Series], types: Types, rows: Floats, match_case: bool
) -> tuple[Groups, Ints]:
    """The groups in the raw key `columns`, and the group of each entry, which is `rows` rows."""
    found = {name: categorise(name, column, rows, match_case) for name, column in columns.items()}
    nulls_last = (each.index % (len(each.values) + 1) for each in found.values())
    group, example = combine(nulls_last, len(rows))
    keys = pd.DataFrame(
        {name: _with_nulls(each.values, each.index[example]) for name, each in found.items()},
        index=pd.RangeIndex(len(example)),
    )
    notes = tuple(note for each in found.values() for note in each.notes)
    return Groups(keys, types, match_case, notes), group


def _with_nulls(values: pd.Index, index: Ints) -> Any:
    # NumPy's integers and booleans would turn to floats beside a NULL.
    array = pd.array(values.to_numpy()) if values.dtype.kind in "biu" else values.array
    return array.take(index, allow_fill=True)
