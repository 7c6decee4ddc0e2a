"""Data files and DataFrames as temporary relations of a DuckDB connection."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb
import pandas as pd

from ...errors import DataError, JobError
from ...values.columns import positions
from .cells import Cells, typed_columns
from .file_source import FileSource
from .formats import DELIMITED, PARQUET, WORKBOOK, format_of, is_data_file, matching_files
from .frames import Column, frame_columns
from .names import choose, column_names, identifier
from .parquet import parquet_query

__all__ = ["is_data_file", "stage", "stage_files"]


def stage(
    connection: duckdb.DuckDBPyConnection,
    source: FileSource | pd.DataFrame,
    folder: Path,
    name: str,
    columns: Sequence[str] | None,
) -> None:
    """Create the temporary view or table `name`, typed without loss.

    It has `columns` (None: all) under the spellings given. `connection` must not be in a
    transaction, which a first attempt at an untidy file would abort.
    """
    if isinstance(source, pd.DataFrame):
        held = frame_columns(source, None if columns is None else list(columns))
        _stage_columns(connection, held, FileSource(path="The DataFrame"), name)
    else:
        stage_files(connection, matching_files(source.path, folder), source, name, columns)
        # Columns with no values have no type, and a complaint about that would mislead.
        if not connection.execute(f"FROM {identifier(name)} LIMIT 1").fetchall():
            raise DataError(f"{source.path!r} is empty: it has column names but no records.")


def stage_files(
    connection: duckdb.DuckDBPyConnection,
    paths: Sequence[Path],
    source: FileSource,
    name: str,
    columns: Sequence[str] | None,
) -> None:
    """`stage` for files that are already found, all in the format of `source`."""
    form = format_of(source)
    try:
        if form is DELIMITED:
            _stage_text(connection, paths, source, name, columns)
        elif form is PARQUET:
            is_glob = len(paths) > 1 or "*" in source.path
            query = parquet_query(connection, paths, columns, partitioned=is_glob)
            connection.execute(f"CREATE TEMP VIEW {identifier(name)} AS {query}")
        elif len(paths) > 1:
            raise JobError(
                f"{source.path} matches {len(paths)} files, but only text and Parquet files can "
                "be read as one table. Name one file."
            )
        elif form is WORKBOOK:
            from .sheets import sheet_columns

            _stage_columns(connection, sheet_columns(paths[0], source, columns), source, name)
        else:
            from .statistical import statistical_columns

            _stage_columns(connection, statistical_columns(paths[0], source, columns), source, name)
    except OSError as error:
        raise JobError(f"Cannot read {source.path}: {error.strerror or error}.") from None


def _stage_text(
    connection: duckdb.DuckDBPyConnection,
    paths: Sequence[Path],
    source: FileSource,
    name: str,
    columns: Sequence[str] | None,
) -> None:
    from .delimited import text_cells
    from .text_file import inspect

    files = [inspect(path, source, columns) for path in paths]
    header = column_names(files[0].header)
    choose(header, source.text, paths[0].name)  # reports a misspelt name
    unnamed = [n for n, cell in zip(header, files[0].header, strict=True) if not cell.strip()]
    with TemporaryDirectory(prefix="emfit-") as folder:
        scratch = Path(folder)
        for tidy in (True,) if source.ragged or source.footer_rows else (False, True):
            try:
                cells = text_cells(connection, files, source, columns, scratch, tidy=tidy)
                if columns is None and unnamed:
                    cells = _without_empty(connection, cells, unnamed)
                expressions = _typed(connection, cells, source)
                break
            except duckdb.InvalidInputException:
                continue  # DuckDB's own message quotes the row
        else:
            raise DataError(f"{source.path} cannot be read as delimited text. Save it again.")
        # A view streams the files for every query, but cannot outlive a copy of them.
        kind = "TABLE" if any(scratch.iterdir()) else "VIEW"
        _create(connection, kind, name, expressions, cells.relation)


def _without_empty(
    connection: duckdb.DuckDBPyConnection, cells: Cells, names: Sequence[str]
) -> Cells:
    """Leave out those of `names` that hold nothing: margins, saved as extra separators."""
    counts = ", ".join(f"count({cells.columns[name]})" for name in names)
    (found,) = connection.execute(f"SELECT {counts} FROM {cells.relation}").fetchall()
    empty = {name for name, count in zip(names, found, strict=True) if not count}
    return replace(cells, columns={n: c for n, c in cells.columns.items() if n not in empty})


def _stage_columns(
    connection: duckdb.DuckDBPyConnection, held: Mapping[str, Column], source: FileSource, name: str
) -> None:
    data, expressions, untyped, stored = {}, {}, {}, {}
    for index, (column_name, column) in enumerate(held.items()):
        data[f"v{index}"] = column.values
        expressions[column_name] = value = column.expression(f"v{index}")
        if column.stored_numbers is not None:
            data[f"s{index}"] = column.stored_numbers
            untyped[column_name], stored[column_name] = f"nullif(trim({value}), '')", f"s{index}"
    registered = f"{name}_frame"
    connection.register(registered, pd.DataFrame(data, copy=False))
    try:
        if untyped:
            cells = Cells(Path(source.path).name, identifier(registered), untyped, stored)
            expressions |= _typed(connection, cells, source)
        _create(connection, "TABLE", name, expressions, identifier(registered))
    finally:
        connection.unregister(registered)


def _typed(
    connection: duckdb.DuckDBPyConnection, cells: Cells, source: FileSource
) -> dict[str, str]:
    names = list(cells.columns)
    as_text = {names[place] for wanted in source.text for place in positions(names, wanted)}
    return typed_columns(connection, cells, source, as_text)


def _create(
    connection: duckdb.DuckDBPyConnection,
    kind: str,
    name: str,
    expressions: Mapping[str, str],
    relation: str,
) -> None:
    # Aliases come after the query, so that a column named c0 cannot shadow one inside it.
    aliases = ", ".join(map(identifier, expressions))
    connection.execute(
        f"CREATE TEMP {kind} {identifier(name)} AS SELECT * "
        f"FROM (SELECT {', '.join(expressions.values())} FROM {relation}) AS typed({aliases})"
    )
