"""The groups that are fitted separately."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sqlalchemy.types import NullType, Text, TypeEngine

from emfit.arrays import Bools, Floats, Ints

from ..values.categories import categorise, combine, fold
from ..values.codes import Codebook, Codes
from .fetching import all_excluded

Types = Mapping[str, TypeEngine[Any]]
GROUP_CODES = ("levels", "ranges", "unknown", "real", "recode")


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


def group_books(by: Iterable[str], codes: Mapping[str, Codes], match_case: bool) -> list[Codebook]:
    """Of the `by` columns that have codes.

    The analysis's own `unknown` is for its variables: U may be an unknown belt, and an urban area.
    """
    own = {name.strip().casefold(): each for name, each in codes.items()}
    found = ((name, own.get(name.casefold())) for name in by)
    return [Codebook(name, each, (), match_case) for name, each in found if each]


def left_out(columns: Mapping[str, pd.Series], books: Iterable[Codebook], entries: int) -> Bools:
    """The entries that the `books` of some of the key `columns` exclude."""
    excluded = [book.excluded(columns[book.name]) for book in books]
    return np.any([np.zeros(entries, dtype=bool), *excluded], axis=0)


def find_groups(
    columns: Mapping[str, pd.Series],
    types: Types,
    rows: Floats,
    match_case: bool,
    books: Sequence[Codebook] = (),
) -> tuple[Groups, Ints]:
    """The groups in the raw key `columns`, and the group of each entry, which is `rows` rows.

    An entry that `books` leave out makes no group, and is given the first.
    """
    kept = ~left_out(columns, books, len(rows))
    columns, types, notes = dict(columns), dict(types), list[str]()
    if not kept.all():
        if not kept.any():
            raise all_excluded("the source")
        columns, rows = {name: column[kept] for name, column in columns.items()}, rows[kept]
    for book in books:
        columns[book.name], merged = _decoded(book, columns[book.name], rows)
        notes += merged
        if book.codes.level_codes() or book.codes.recode:
            types[book.name] = Text() if book.codes.level_codes() else NullType()
    found = {name: categorise(name, column, rows, match_case) for name, column in columns.items()}
    nulls_last = (each.index % (len(each.values) + 1) for each in found.values())
    group = np.zeros(len(kept), dtype=np.int64)
    group[kept], example = combine(nulls_last, len(rows))
    keys = pd.DataFrame(
        {name: _with_nulls(each.values, each.index[example]) for name, each in found.items()},
        index=pd.RangeIndex(len(example)),
    )
    notes += [note for each in found.values() for note in each.notes]
    return Groups(keys, types, match_case, tuple(notes)), group


def _decoded(book: Codebook, column: pd.Series, rows: Floats) -> tuple[pd.Series, list[str]]:
    """Its levels, in their declared order, with NULL for the unknown codes. And any notes."""
    if book.codes.level_codes():
        coding = book.decode(column, rows)
        return pd.Series(coding.labels(coding.code).as_ordered()), [*coding.notes]
    if book.codes.has_meanings:
        is_unknown = book.holds(column, book.codes.unknown)
        column = book.ranged(column).convert_dtypes().mask(is_unknown)
    return column, [*book.idle_labels(column.dropna().unique().tolist())]


def _with_nulls(values: pd.Index, index: Ints) -> Any:
    # NumPy's integers and booleans would turn to floats beside a NULL.
    array = pd.array(values.to_numpy()) if values.dtype.kind in "biu" else values.array
    return array.take(index, allow_fill=True)
