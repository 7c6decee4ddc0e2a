"""Data files as tables of a database."""

from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from itertools import chain
from pathlib import Path

import duckdb
import pandas as pd
import sqlalchemy as sa

from ..database.config import DatabaseSettings
from ..database.values import named_type
from ..errors import DataError, JobError
from ..outputs.result_table import ResultTable
from ..sources.files.file_source import FileSource
from ..sources.files.formats import matching_files
from ..sources.files.names import Wanted, identifier, table_name
from ..sources.files.staging import Stage
from ..sources.roles import Roles
from ..sources.totals.records import check_window
from .plain import write_tables

_VECTORS_PER_CHUNK = 100  # of 2,048 rows


def load_files(
    sources: Sequence[FileSource],
    database: DatabaseSettings,
    *,
    table: str | None = None,
    replace: bool = False,
    check_totals: bool = True,
    unknown: Sequence[str] = (),
) -> dict[str, int]:
    """Load each source as a table named after it, or all of them as `table`.

    Either every table is loaded or none is touched. Returns the number of rows in each.
    `unknown` are the special missing values of SAS or Stata that become NULL.
    """
    folder = Path.cwd()
    plan = _plan(sources, table, folder)

    def load(roles: Roles) -> dict[str, int]:
        with ExitStack() as cleanup, duckdb.connect() as connection:
            connection.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
            queries: dict[str, str] = {}
            tables, is_trusted = {}, False
            for number, (name, (paths, source)) in enumerate(plan.items()):
                view = f"staged_{number}"
                staged = Stage(connection, cleanup, roles).files(paths, source, view, Wanted())
                for window in staged.windows if check_totals else ():
                    check_window(window, roles, source.path, is_loaded=True)
                tables[name] = _chunks(connection, view, source.path)
                queries |= {name: staged.query} if staged.query else {}
                is_trusted |= staged.is_trusted
            try:
                return write_tables(database, folder, tables, replace=replace, queries=queries)
            except DataError:
                if not is_trusted:
                    # The target cannot say which file is at fault, and reading them in turn can.
                    deque(chain.from_iterable(tables[name] for name in queries), maxlen=0)
                    raise
        return load(Roles(unknown=roles.unknown))

    return load(Roles(unknown={"": unknown}, trusting=True))


def _plan(
    sources: Sequence[FileSource], table: str | None, folder: Path
) -> dict[str, tuple[list[Path], FileSource]]:
    found = [(matching_files(source.path, folder), source) for source in sources]
    if table is not None:
        if not table.strip() or "." in table:
            raise JobError(f"{table!r} cannot name a table. Give a schema apart, with --schema.")
        return {table: (list(dict.fromkeys(p for paths, _ in found for p in paths)), sources[0])}
    plan: dict[str, tuple[list[Path], FileSource]] = {}
    for paths, source in found:
        name = table_name(paths[0].name)
        if len(paths) > 1 or name in plan:
            raise JobError(
                f"{source.path} would share a table with another file. If they belong together, "
                "name that table with --table; otherwise load them one at a time."
            )
        plan[name] = paths, source
    return plan


def _chunks(
    connection: duckdb.DuckDBPyConnection, staged: str, label: str
) -> Iterator[ResultTable]:
    query = "SELECT column_name, data_type FROM duckdb_columns() WHERE table_name = ?"
    described = connection.execute(f"{query} ORDER BY column_index", [staged]).fetchall()
    types = {name: named_type(sql_type) for name, sql_type in described}
    # The writer takes every table's shape before any rows, and a connection streams one query.
    yield ResultTable(pd.DataFrame(columns=list(types)), types)
    # A frame would round decimals and turn dates into times, so these travel as text.
    exact = sa.Integer | sa.Float | sa.Boolean | sa.LargeBinary
    columns = (
        f"{identifier(name)}{'' if isinstance(kind, exact) else '::VARCHAR'} AS {identifier(name)}"
        for name, kind in types.items()
    )
    binary = [name for name, kind in types.items() if isinstance(kind, sa.LargeBinary)]
    try:
        connection.execute(f"SELECT {', '.join(columns)} FROM {staged}")
        while len(frame := connection.fetch_df_chunk(_VECTORS_PER_CHUNK)):
            for name in binary:
                frame[name] = frame[name].map(bytes, na_action="ignore")
            yield ResultTable(frame, types)
    except duckdb.Error:
        raise DataError(f"{label} is damaged, or changed while it was read.") from None
