"""Parquet files, which carry their own types."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import duckdb

from ...errors import DataError
from .names import Wanted, choose_in_each, column_names, identifier, path_list


def parquet_query(
    connection: duckdb.DuckDBPyConnection,
    paths: Sequence[Path],
    wanted: Wanted,
    *,
    partitioned: bool,
) -> str:
    """With `partitioned`, folders named like `year=2024` are columns."""

    def scan(files: Sequence[Path]) -> str:
        return f"read_parquet({path_list(files)}, hive_partitioning = {partitioned})"

    alike = defaultdict(list)
    for path in paths:
        try:
            described = connection.execute(f"DESCRIBE FROM {scan([path])}").fetchall()
        except duckdb.Error:
            raise DataError(f"{path.name} is damaged or is not Parquet. Copy it again.") from None
        alike[tuple(row[:2] for row in described)].append(path)

    # Totals may be labelled in any column. Unlike files could fail at one that is not needed.
    wanted = replace(wanted, rest=wanted.rest or len(alike) == 1)
    headers = [(files[0].name, column_names(n for n, _ in form)) for form, files in alike.items()]
    selects = []
    for (form, files), chosen in zip(alike.items(), choose_in_each(headers, wanted), strict=True):
        values = (f"{_value(*form[place])} AS {identifier(name)}" for name, place in chosen.items())
        selects.append(f"SELECT {', '.join(values)} FROM {scan(files)}")
    return " UNION ALL ".join(selects)


def _value(name: str, sql_type: str) -> str:
    column = identifier(name)
    if sql_type in ("FLOAT", "DOUBLE"):
        return f"CASE WHEN NOT isnan({column}) THEN {column} END"
    return column
