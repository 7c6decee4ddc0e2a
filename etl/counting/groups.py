"""The groups that are fitted separately."""

import json
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sqlalchemy.types import NullType, Text, TypeEngine

from emfit.arrays import Bools, Floats, Ints

from ..errors import listed
from ..values.categories import as_number, categorise, combine, fold, spell
from ..values.codes import Code, Codebook, Codes
from ..values.markers import likely_markers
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


def group_books(
    by: Iterable[str], codes: Mapping[str, Codes], match_case: bool, unknown: Sequence[Code]
) -> list[Codebook]:
    """Of each `by` column. `unknown` is the analysis's own list."""
    given = {name.strip().casefold(): each for name, each in codes.items()}
    books = []
    for name in by:
        own = given.get(name.casefold(), Codes())
        real = {fold(code, match_case) for code in own.real}
        shared = [code for code in unknown if fold(code, match_case) not in real]
        if own.ranges:  # where 9 and 99 may be ages
            shared = [code for code in shared if math.isnan(as_number(code))]
        books.append(Codebook(name, own, shared, match_case))
    return books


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
    markers, notes = _markers(book, column), []
    if markers:
        notes.append(
            f"{listed(markers)} in {book.name!r} counted as unknown, as `unknown` says. If it is "
            f"a real group, list it in {book.setting('real')}."
        )
    if markers or book.codes.has_meanings:
        is_unknown = book.holds(column, [*book.codes.unknown, *markers])
        column = book.ranged(column).convert_dtypes().mask(is_unknown)
    if book.codes.labels:
        notes += book.idle_labels(column.dropna().unique().tolist())
    return column, notes


def _markers(book: Codebook, column: pd.Series) -> list[Code]:
    """Those of the analysis's `unknown` that a `by` column holds, and says nothing else about.

    A number must stand apart from the column's others: 9 is a month, and is no sex.
    """
    if not book.unknown:
        return []
    values = column.dropna().unique().tolist()
    unexplained = book.keys(values) - book.keys(["", *book.codes.named()])
    held = [code for code in book.unknown if book.keys([code]) & unexplained]
    apart = likely_markers([*map(spell, values)]) if held else []
    return [code for code in held if math.isnan(as_number(code)) or spell(code) in apart]


def _with_nulls(values: pd.Index, index: Ints) -> Any:
    # NumPy's integers and booleans would turn to floats beside a NULL.
    array = pd.array(values.to_numpy()) if values.dtype.kind in "biu" else values.array
    return array.take(index, allow_fill=True)
