"""Columns held in memory, made ready for DuckDB without leaving any type to its guesses."""

import datetime as dt
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from decimal import Decimal
from numbers import Real
from typing import Any, Protocol

import duckdb
import numpy as np
import pandas as pd
from pandas.api import types

from ...errors import DataError, private
from ...values.columns import positions
from .layout import Row, Window, window_end
from .names import Wanted, choose, column_names

# By column, what a statistical file says that its numbers mean.
ValueLabels = Mapping[str, Mapping[float, str]]


@dataclass(frozen=True)
class HeldColumn:
    values: pd.Series
    sql_type: str | None = None  # what to cast the values to
    # For cells whose type is still to be found: true where one was stored as a number.
    stored_numbers: pd.Series | None = None

    def expression(self, column: str) -> str:
        return f"{column}::{self.sql_type}" if self.sql_type else column


@dataclass(frozen=True)
class Held:
    columns: Mapping[str, HeldColumn]
    windows: Sequence[Window]  # one for each file
    left_out: int = 0
    value_labels: ValueLabels = field(default_factory=dict)


def cell_text(value: object) -> str:
    """A cell as text: 5.0 is "5", and a date is in ISO form."""
    if isinstance(value, bool | np.bool_):
        return "TRUE" if value else "FALSE"
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e15:
        return str(int(value))
    if isinstance(value, dt.datetime) and value.time() == dt.time() and not value.tzinfo:
        return value.date().isoformat()
    return str(value)


def frame_columns(frame: pd.DataFrame, wanted: Wanted) -> Held:
    """The wanted columns of a DataFrame. The named levels of its index count as columns."""
    headers = [" ".join(map(str, c)) if isinstance(c, tuple) else c for c in frame.columns]
    levels = [
        level
        for level, name in enumerate(frame.index.names)
        if name is not None and name not in headers
    ]
    names = column_names([*(frame.index.names[level] for level in levels), *headers])
    if not names:
        raise DataError("The DataFrame has no columns.")

    def series(place: int) -> pd.Series:
        if place < len(levels):
            return pd.Series(frame.index.get_level_values(levels[place]))
        return frame.iloc[:, place - len(levels)].reset_index(drop=True)

    chosen = choose(names, wanted, "The DataFrame")
    columns = {name: typed_column(_decoded(series(at), name)) for name, at in chosen.items()}
    return Held(columns, [frame_window(frame.reset_index(levels) if levels else frame, names)])


class ArrowStream(Protocol):
    """A Polars or Arrow frame, or a DuckDB relation."""

    def __arrow_c_stream__(self, requested_schema: Any = None, /) -> Any: ...


def is_foreign(value: object) -> bool:
    return hasattr(value, "__arrow_c_stream__") and not isinstance(value, pd.DataFrame)


@contextmanager
def as_tables(frames: Mapping[str, ArrowStream]) -> Iterator[duckdb.DuckDBPyConnection]:
    """A database in memory with a table for each frame, since a stream can be read only once."""
    with duckdb.connect() as connection:
        for name, frame in frames.items():
            try:
                # Given the frame itself, DuckDB would ask for pyarrow.
                connection.from_arrow(frame.__arrow_c_stream__()).create(name)
            except duckdb.Error as error:
                raise DataError(
                    f"The {name} cannot be read as a table{private(f': {error}', '')}. Select "
                    "just the columns that the analysis needs."
                ) from None
        yield connection


def category_orders(frame: pd.DataFrame, wanted: Sequence[str]) -> dict[str, pd.CategoricalDtype]:
    """The Categoricals of text among `wanted`, but for those that pandas merely sorted."""
    return {
        name: dtype
        for column, dtype in frame.dtypes.items()
        if isinstance(dtype, pd.CategoricalDtype)
        and dtype.categories.inferred_type == "string"
        and (dtype.ordered or not dtype.categories.is_monotonic_increasing)
        for name in wanted
        if positions([str(column)], name)
    }


def frame_window(frame: pd.DataFrame, names: Sequence[str]) -> Window:
    end = window_end(len(names))
    is_whole = len(frame) <= 2 * end
    ends = frame if is_whole else frame.take(np.r_[:end, len(frame) - end : len(frame)])
    return Window(names, cells_of(ends), is_whole)


def cells_of(frame: pd.DataFrame) -> list[Row]:
    cells = frame.to_numpy(object)
    return [
        [cell_text(cell).strip() for cell in row] for row in np.where(pd.isna(cells), "", cells)
    ]


def _decoded(values: pd.Series, name: str) -> pd.Series:
    """pandas.read_sas gives text as bytes, and b"U" must match the code U."""
    if types.infer_dtype(values, skipna=True) != "bytes":
        return values
    try:
        return values.str.decode("utf-8")
    except UnicodeError:
        raise DataError(
            f"The DataFrame's column {name!r} holds bytes that are not UTF-8. Turn them into "
            'text first, as with .str.decode("cp1252").'
        ) from None


def typed_column(values: pd.Series) -> HeldColumn:
    """Keep the type that the values have. Only a mix of types is read as a file's cells are."""
    if isinstance(values.dtype, pd.SparseDtype):
        values = pd.Series(values.to_numpy())
    if isinstance(values.dtype, pd.CategoricalDtype):
        if values.cat.categories.inferred_type == "string":
            return HeldColumn(values, "VARCHAR")
        levels = typed_column(pd.Series(values.cat.categories))
        if levels.stored_numbers is not None:
            return cell_column(values.astype(object))
        codes = values.cat.codes.to_numpy()
        taken = levels.values.array.take(codes, allow_fill=True)
        return HeldColumn(pd.Series(taken, dtype=levels.values.dtype), levels.sql_type)
    kind = types.infer_dtype(values, skipna=True)
    if kind == "boolean":
        return HeldColumn(values.astype("boolean"))
    if kind == "floating":
        return HeldColumn(pd.Series(values.to_numpy(float, na_value=np.nan)))
    if kind == "integer" and values.dtype != object:
        return HeldColumn(values.astype("UInt64" if values.dtype.kind == "u" else "Int64"))
    if types.is_datetime64_any_dtype(values.dtype):
        return HeldColumn(values)
    if kind == "date" and not any(isinstance(value, dt.datetime) for value in values.dropna()):
        return HeldColumn(_spelt(values), "DATE")
    if kind == "interval":
        return HeldColumn(_spelt(values), "VARCHAR")
    if kind == "string" and values.dtype in (object, "str"):
        return HeldColumn(values, "VARCHAR")  # DuckDB reads these in place
    if kind in ("string", "empty"):
        return HeldColumn(values.astype(object).where(values.notna(), None), "VARCHAR")
    if kind == "decimal" and (sql_type := _decimal_type(values.dropna().tolist())):
        return HeldColumn(_spelt(values), sql_type)
    return cell_column(values)


def cell_column(values: pd.Series) -> HeldColumn:
    """Values of any kinds, whose common type is to be found from their spellings."""
    stored = [isinstance(value, Real | Decimal) for value in values]
    return HeldColumn(_spelt(values), "VARCHAR", pd.Series(stored, dtype=bool))


def _spelt(values: pd.Series) -> pd.Series:
    cells = zip(values.tolist(), values.isna().tolist(), strict=True)
    return pd.Series([None if gap else cell_text(value) for value, gap in cells], dtype=object)


def _decimal_type(values: list[Decimal]) -> str | None:
    if not all(value.is_finite() for value in values):
        return None
    scale = max(0, *(-int(value.as_tuple().exponent) for value in values))
    whole = max(1, *(value.adjusted() + 1 for value in values))
    return f"DECIMAL(38, {scale})" if whole + scale <= 38 else None
