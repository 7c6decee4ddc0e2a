"""Polars and Arrow frames and DuckDB relations, read through Arrow's stream interface."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Protocol

import duckdb
import pandas as pd

from ..errors import DataError, private


class ArrowStream(Protocol):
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
