"""DuckDB: one writing process at a time, and columns in and out as arrays."""

import os
import re
import threading
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from decimal import Decimal
from functools import cache
from pathlib import Path
from typing import Any

import duckdb
import numpy as np
import pandas as pd
import sqlalchemy as sa
from sqlalchemy.schema import CreateSchema

from ...errors import EmfitError, JobError, RetryError
from ...system import draft_folder
from ...termination import cancelling_on_signals
from .. import failures
from ..borrowed import DuckDBHandle
from ..duckdb_dialect import DuckDBConnection, engine_for
from ..lingering import LINGERING
from ..portable import ZERO
from ..values import CollatableText, Type, column_of, named_type, python_values
from .generic import Backend, Cases
from .statements import column_list

# New files use the oldest 1.x format, which the drivers of BI tools can all read.
STORAGE_VERSION = "v1.0.0"

# Up to here, binding the values is quicker than scanning a frame.
_FEW_CELLS = 500

# These travel as text: NumPy would round the numbers, and nested values cannot be group keys.
_AS_TEXT: dict[str, type] = {
    "decimal": Decimal,
    **dict.fromkeys(("hugeint", "uhugeint", "ubigint", "bignum"), int),
    **dict.fromkeys(("list", "array", "struct", "map", "union", "interval", "bit"), str),
}
_LOCKED = re.compile(r"Could not set lock|used by another process|already open", re.I)
_OTHER_NAME = "Unique file handle conflict"
_OPEN_HERE = re.compile(f"different configuration|{_OTHER_NAME}")
_DATA_FILE = re.compile(r"\.(csv|tsv|jsonl?|ndjson|parquet)(\.gz|\.zst)?$", re.I)
_REFUSED = (
    duckdb.BinderException,
    duckdb.CatalogException,
    duckdb.DependencyException,
    duckdb.ParserException,
    duckdb.PermissionException,
)
_REFUSED_TEXT = re.compile(
    r"IO Error: No files found|.*?: Cannot (execute|write).*read-only mode|"
    r"Invalid Input Error: (Values were not provided|Parameter argument/count mismatch)"
)
_HERE = (
    "database_name = current_database() "
    "AND lower(schema_name) = lower(coalesce(:schema, current_schema()))"
)
_COMMENTS = sa.text(f"""
    SELECT column_name, comment
    FROM (FROM duckdb_columns() UNION ALL BY NAME SELECT '' AS column_name, * FROM duckdb_tables())
    WHERE {_HERE} AND lower(table_name) = lower(:name)
""")
_FOREIGN_KEYS = sa.text(f"""
    SELECT DISTINCT 'the foreign key from ' || table_name || ' to ' || referenced_table
    FROM duckdb_constraints()
    WHERE {_HERE} AND constraint_type = 'FOREIGN KEY'
      AND lower(:name) IN (lower(table_name), lower(referenced_table))
""")
# The file lock keeps out other processes, and these keep out other threads.
_WRITERS: dict[Path | None, threading.Lock] = {}
# The file of each connection that emfit has open in this process.
_IN_USE: list[Path | None] = []
_CLOSING_SECONDS = 1.0


class _Reader(DuckDBConnection):
    def __init__(self, native: duckdb.DuckDBPyConnection, file: Path | None) -> None:
        super().__init__(native)
        self._file = file
        _IN_USE.append(file)

    def close(self) -> None:
        try:
            self._let_go()
        finally:
            _IN_USE.remove(self._file)

    def _let_go(self) -> None:
        super().close()


class _Writer(_Reader):
    def _let_go(self) -> None:
        try:
            if lingering := LINGERING.get(self._file):
                self.rollback()
                lingering.keep(self.native)
            else:
                super()._let_go()
        finally:
            _WRITERS[self._file].release()


class DuckDB(Backend):
    errors = (duckdb.Error,)
    quoted = rf"\$(?P<tag>\w*)\$.*?\$(?P=tag)\$|\b[eE]'(?:\\.|[^'\\])*'|{Backend.quoted}"
    is_known = True
    names_ignore_case = True
    rescans_joins = False
    _shared = False  # whether this process already had the file open for writing

    def engine(self, write: bool) -> sa.Engine:
        return engine_for(self._writer if write else self._reader)

    def _reader(self) -> DuckDBConnection:
        file = self.address.file
        return _Reader(self._wait_for_file(read_only=file is not None), file)

    def _writer(self) -> DuckDBConnection:
        turn = _WRITERS.setdefault(self.address.file, threading.Lock())
        if not turn.acquire(timeout=self.address.lock_timeout):
            raise self._locked("another thread")
        try:
            if self.address.file and not self.address.file.exists():
                _create(self.address.file)
            return _Writer(self._wait_for_file(read_only=False), self.address.file)
        except BaseException:
            turn.release()
            raise

    def _wait_for_file(self, read_only: bool) -> duckdb.DuckDBPyConnection:
        deadline = time.monotonic() + self.address.lock_timeout
        file, config = self.address.file, dict[str, Any](self.address.url.query)
        if isinstance(self.address.handle, DuckDBHandle):
            self._shared = True
            return self.address.handle.connect()
        if lingering := LINGERING.get(file):
            with lingering.opening(read_only) as self._shared:
                if self._shared:
                    # This fails where `url` and `target_url` give one file different settings.
                    with suppress(duckdb.Error):
                        return _open(file, False, config)
                    lingering.release()
        self._shared, last_ours = False, time.monotonic()
        while True:
            try:
                return _open(file, read_only and not self._shared, config)
            except duckdb.Error as error:
                open_here = _OPEN_HERE.search(str(error))
                if not (open_here or _LOCKED.search(str(error))):
                    path = file or ":memory:"
                    raise failures.refused(f"{path} cannot be opened: {error}") from None
                if not open_here or file in _IN_USE:
                    last_ours = time.monotonic()
                # The caller holds it, and cannot let go while it waits for us.
                if time.monotonic() > last_ours + _CLOSING_SECONDS:
                    raise JobError(
                        f"This program has {file} open with other settings, or read-only. Close "
                        "that connection, or pass it as db= in place of the URL."
                    ) from None
                if time.monotonic() > deadline:
                    process = re.search(r"PID (\d+)", str(error))
                    holder = f"process {process[1]}" if process else "another connection"
                    raise self._locked(holder) from None
                # A notebook that has the file open can only share it with the same settings.
                self._shared = bool(open_here) and not self._shared
            time.sleep(0.02)

    def _locked(self, holder: str) -> EmfitError:
        return RetryError(
            f"{self.address.label} is still locked by {holder} after {self.address.lock_timeout:g} "
            "seconds. Close the program that has it open, or raise lock_timeout under [database]."
        )

    def begin(self, connection: sa.Connection, write: bool) -> None:
        connection.begin()
        driver: Any = connection.connection.dbapi_connection
        if not write:
            driver.native.execute("SET file_search_path = ?", [str(self.address.folder)])
        driver.native.execute("SET enable_progress_bar = false")
        # Nothing can change a file that is open read-only, so that needs no transaction.
        if write or self._shared:
            driver.begin(read_only=not write)

    def explain(self, error: BaseException, text: str) -> EmfitError:
        if isinstance(error, _REFUSED) or _REFUSED_TEXT.match(text):
            return failures.refused(text)
        if isinstance(error, duckdb.OperationalError | duckdb.FatalException):
            return failures.retry(text)
        if isinstance(error, duckdb.InternalError | duckdb.NotSupportedError):
            return failures.unclassed(type(error).__name__, text)
        return failures.bad_value(type(error).__name__, text)

    def was_interrupted(self, error: BaseException) -> bool:
        return isinstance(error, duckdb.InterruptException) or str(error) == "Query interrupted"

    @contextmanager
    def attempt(self, connection: sa.Connection) -> Iterator[None]:
        try:
            yield
        except Exception:
            # There are no savepoints, but names ignore case, so a failed name ends the reading.
            connection.rollback()
            raise

    def portable(self, column: Sequence[Any]) -> Type:
        name = str(column[1])
        return CollatableText() if name == "VARCHAR" else named_type(name)

    def repeated(
        self, connection: sa.Connection, query: sa.TextClause, described: Sequence[str]
    ) -> list[str]:
        # As a subquery, it calls the second one NAME_1, which a real column may be called too.
        compiled = query.compile(connection)
        rows = connection.exec_driver_sql(f"DESCRIBE {compiled}", _parameters(compiled))
        names = Counter(name.lower() for name in rows.scalars())
        return [name for name, count in names.items() if count > 1]

    def exact(self, connection: sa.Connection, column: Any, kind: Type) -> sa.ColumnElement[Any]:
        return column.collate("C") if isinstance(kind, CollatableText) else column

    def bits_seen(self, cases: Cases) -> sa.ColumnElement[int]:
        # One aggregate in place of one for each bit, which makes the hash table much smaller.
        return sa.func.bit_or(sa.case(*cases, else_=ZERO))

    def fetch(self, connection: sa.Connection, query: sa.Select[Any]) -> pd.DataFrame:
        compiled = query.compile(connection, compile_kwargs={"render_postcompile": True})
        native = self.staging_connection(connection)
        # Left to itself, DuckDB 2 lets its threads finish a runaway join before it stops.
        with cancelling_on_signals(native.interrupt):
            return _frame(native.sql(compiled.string, params=_parameters(compiled) or None))

    def can_seek(self, connection: sa.Connection, source: str) -> bool:
        views = connection.exec_driver_sql(
            "SELECT view_name FROM duckdb_views() WHERE NOT internal"
        )
        name = source.rpartition(".")[2].strip('" ').casefold()
        return name not in {view.casefold() for view in views.scalars()}

    def staging_connection(self, connection: sa.Connection) -> duckdb.DuckDBPyConnection:
        driver: Any = connection.connection.dbapi_connection
        return driver.native

    def check_target(self) -> None:
        if self.address.handle:
            return
        if self.address.file is None:
            raise failures.in_memory()
        # Other programs would take such a file for data, and never find the results in it.
        if _DATA_FILE.search(self.address.file.name):
            raise JobError(
                f"{self.address.label} is named like a data file, and cannot hold results. Name a "
                "database file, as in duckdb:///results.duckdb."
            )

    def result_schema(self, connection: sa.Connection) -> str | None:
        if self.address.schema is None:
            return None
        catalog = connection.exec_driver_sql("SELECT current_database()").scalar_one()
        # A schema that is named like the file would be ambiguous without its catalog.
        quote = connection.dialect.identifier_preparer.quote_identifier
        return sa.quoted_name(f"{quote(catalog)}.{quote(self.address.schema)}", quote=False)

    def create_schema(self, connection: sa.Connection, schema: str) -> None:
        connection.execute(CreateSchema(schema, if_not_exists=True))

    def column_names(self, connection: sa.Connection, table: sa.Table) -> list[str]:
        # A relation is only bound, which is several times as quick as running a query.
        name = connection.dialect.identifier_preparer.format_table(table)
        return self.staging_connection(connection).sql(f"FROM {name}").columns

    def comments(self, connection: sa.Connection, table: sa.Table) -> dict[str, str]:
        rows = connection.execute(_COMMENTS, self._located(table))
        return {name: text for name, text in rows if text}

    def lost_in_reshaping(self, connection: sa.Connection, table: sa.Table) -> list[str]:
        return list(connection.execute(_FOREIGN_KEYS, self._located(table)).scalars())

    def _located(self, table: sa.Table) -> dict[str, str | None]:
        return {"schema": self.address.schema, "name": table.name}

    def insert(self, connection: sa.Connection, table: sa.Table, rows: pd.DataFrame) -> None:
        arrays = {
            f"c{place}": _scannable(column, table.c[str(name)].type)
            for place, (name, column) in enumerate(rows.items())
        }
        insert = f"INSERT INTO {column_list(connection, table, rows)}"
        if rows.size <= _FEW_CELLS:
            lists = tuple(map(python_values, arrays.values()))
            unnested = ", ".join(["unnest(?)"] * len(lists))
            connection.exec_driver_sql(f"{insert} SELECT {unnested}", lists)
            return
        native = self.staging_connection(connection)
        native.register("emfit_rows", pd.DataFrame(arrays, copy=False))
        connection.exec_driver_sql(f"{insert} SELECT * FROM temp.main.emfit_rows")
        native.unregister("emfit_rows")


@cache
def _memory(process: int) -> duckdb.DuckDBPyConnection:
    """Starting DuckDB takes longer than a small fit, so each process keeps one empty database.

    A connection's views are its own, and go when it closes.
    """
    return duckdb.connect(":memory:", config={"enable_external_file_cache": False})


def _open(file: Path | None, read_only: bool, config: dict[str, Any]) -> duckdb.DuckDBPyConnection:
    if file is None:
        return (
            duckdb.connect(":memory:", config=config) if config else _memory(os.getpid()).cursor()
        )
    try:
        # To guess a file's type, DuckDB 2.0 reads the header before it takes the lock, and then
        # trusts that copy: what another process commits in between is lost. So name the type.
        return duckdb.connect(f"duckdb:{file}", read_only, config)
    except duckdb.Error as error:
        if _OTHER_NAME not in str(error):
            raise
    # A notebook in this process holds the lock already, and shares the file under its plain name.
    return duckdb.connect(file, read_only, config)


def _create(file: Path) -> None:
    """Make an empty database appear whole: a racing or killed run must not leave half a header."""
    try:
        with draft_folder(file.parent) as folder:
            draft = folder / "new.duckdb"
            duckdb.connect(draft, config={"storage_compatibility_version": STORAGE_VERSION}).close()
            # Unlike a rename, a link never replaces a file that another run has just made.
            with suppress(OSError):
                os.link(draft, file)
            if not file.exists():  # a file system without links
                draft.rename(file)
    except OSError as error:
        raise failures.refused(f"{file} cannot be created: {error.strerror}") from None


def _parameters(compiled: Any) -> tuple[Any, ...]:
    given = compiled.params
    return tuple(given[name] for name in compiled.positiontup or ())


def _frame(relation: duckdb.DuckDBPyRelation) -> pd.DataFrame:
    names, kinds = relation.columns, [kind.id for kind in relation.types]
    picked = (
        f"#{place}{'::VARCHAR' if kind in _AS_TEXT else ''} AS c{place}"
        for place, kind in enumerate(kinds, 1)
    )
    arrays = relation.project(", ".join(picked)).fetchnumpy().values()
    columns = [_column(array, kind) for array, kind in zip(arrays, kinds, strict=True)]
    return pd.DataFrame(dict(zip(names, columns, strict=True)), copy=False)


def _column(array: Any, kind: str) -> pd.Series:
    """One column of `fetchnumpy`, in the dtypes that `values.column_of` gives."""
    values, missing = np.asarray(np.ma.getdata(array)), np.ma.getmaskarray(array)
    if values.dtype.kind == "f":
        values = values.astype(float, copy=False)
        return pd.Series(np.where(missing, np.nan, values) if missing.any() else values, copy=False)
    if values.dtype.kind in "iu":
        values = values.astype(np.int64, copy=False)
        return pd.Series(pd.arrays.IntegerArray(values, missing) if missing.any() else values)
    if values.dtype.kind == "b":
        return pd.Series(pd.arrays.BooleanArray(values, missing) if missing.any() else values)
    if values.dtype.kind == "M" and kind != "date":
        moments = pd.Series(values).mask(missing)
        return moments.dt.tz_localize("UTC") if "zone" in kind else moments
    values = (values.astype("datetime64[D]") if kind == "date" else values).astype(object)
    values[missing | pd.isna(values) if kind == "enum" else missing] = None
    if convert := bytes if kind == "blob" else _AS_TEXT.get(kind):
        return column_of([None if value is None else convert(value) for value in values])
    return pd.Series(values, dtype=object, copy=False)


def _scannable(column: pd.Series, kind: Type) -> pd.Series:
    """DuckDB guesses an object column's type from a sample, so it is given text to cast."""
    if column.dtype != object or isinstance(kind, sa.String | sa.LargeBinary):
        return column
    return pd.Series(column.map(str, na_action="ignore"), dtype=object)
