"""Reading back what was written to a database whose types emfit does not know."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
import sqlalchemy as sa

from ..errors import DataError
from .conform import conform
from .values import python_values

# A driver that sends a double as text may change its last digit, or flush a tiny one to zero.
_RELATIVE, _TINY = 1e-14, 1e-300


class Written:
    """The distinct values that each column of each table has been given."""

    def __init__(self) -> None:
        self._values: dict[sa.Table, dict[str, set[Any]]] = {}

    def add(self, table: sa.Table, rows: pd.DataFrame) -> None:
        columns = self._values.setdefault(table, {})
        for name, column in rows.items():
            columns.setdefault(str(name), set()).update(python_values(column.dropna()))

    def verify(self, fetch: Callable[[sa.Select[Any]], pd.DataFrame]) -> None:
        """Refuse a value that the database rounded, cut or replaced without an error."""
        for table, columns in self._values.items():
            query = sa.select(*(table.c[name] for name in columns))
            # A history holds the rows of other runs too.
            if len(runs := columns.get("run_id", ())) == 1:
                query = query.where(table.c.run_id == next(iter(runs)))
            stored = fetch(query).set_axis(list(columns), axis=1)
            for name, written in columns.items():
                if not _all_found(written, conform(stored[name], table.c[name].type).dropna()):
                    raise DataError(
                        f"The database changed a value of the column {name!r} of {table.name} "
                        "when it stored it, so nothing was published. CAST the column to text in "
                        "the source, or send the results elsewhere with target_url."
                    )


def _all_found(written: set[Any], stored: pd.Series) -> bool:
    lost = written.difference(python_values(stored))
    if not lost or stored.dtype.kind != "f":
        return not lost
    wanted, held = np.array(list(lost)), np.sort(stored.to_numpy())
    margin = _RELATIVE * np.abs(wanted) + _TINY
    return bool((held.searchsorted(wanted + margin) > held.searchsorted(wanted - margin)).all())
