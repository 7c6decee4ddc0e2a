"""SQLite: transactions begun by hand, and columns whose declared type is only a hint."""

import re
import sqlite3
from collections.abc import Sequence
from datetime import date, datetime, time
from decimal import Decimal
from functools import partial
from pathlib import PurePath
from typing import Any
from uuid import UUID
from weakref import WeakSet

import pandas as pd
import sqlalchemy as sa
from sqlalchemy.exc import DBAPIError
from sqlalchemy.types import NullType

from ...errors import DataError, EmfitError, JobError
from .. import failures
from ..values import Type, driver_rows, named_type
from .generic import Backend
from .statements import column_list, no_rows

_RETRY = ("SQLITE_BUSY", "SQLITE_LOCKED", "SQLITE_IOERR", "SQLITE_FULL", "SQLITE_NOMEM")
_REFUSED = ("SQLITE_CANTOPEN", "SQLITE_NOTADB", "SQLITE_READONLY", "SQLITE_CORRUPT", "SQLITE_PERM")
# SQLITE_ERROR covers both faults in a row and these, which `describe` cannot find in advance.
_BAD_SQL = re.compile(
    r"no such |there is already|(table|view) .* already exists|error in view|duplicate column|"
    r"too many columns|object name reserved"
)
_ATTACHED = sa.text("""
    SELECT 'the trigger ' || name FROM sqlite_master
    WHERE type = 'trigger' AND tbl_name = :name COLLATE NOCASE
    UNION
    SELECT 'the foreign key from ' || t.name || ' to ' || k."table"
    FROM sqlite_master t JOIN pragma_foreign_key_list(t.name) k
    WHERE t.type = 'table' AND :name COLLATE NOCASE IN (t.name, k."table")
""")


class _Unprepared(sqlite3.Error):
    """A fault found before any row was read: it is in the SQL, and its text is safe to show."""


class _Connection(sqlite3.Connection):
    """Closes its cursors too: one that an error left half read would keep the file locked."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._cursors: WeakSet[sqlite3.Cursor] = WeakSet()

    def cursor(self, *arguments: Any) -> Any:
        self._cursors.add(cursor := super().cursor(*arguments))
        return cursor

    def close(self) -> None:
        while self._cursors:
            self._cursors.pop().close()
        super().close()


class SQLite(Backend):
    errors = (sqlite3.Error,)
    quoted = rf"`[^`]*`|\[[^\]]*\]|{Backend.quoted}"
    is_known = True
    repeats_subqueries = True
    enforces_types = False
    max_digits = None
    names_ignore_case = True

    def engine(self, write: bool) -> sa.Engine:
        if self.address.url.query:
            raise JobError("A SQLite URL takes no options. Remove the ? and what follows it.")
        return self._engine("sqlite://", creator=partial(self._connect, write))

    def _connect(self, write: bool) -> sqlite3.Connection:
        file = self.address.file
        # With mode=ro, a reader could not undo the journal that a killed writer leaves.
        uri = f"{file_uri(file)}?mode={'rwc' if write else 'rw'}" if file else ":memory:"
        wait = self.address.lock_timeout
        connection = _Connection(uri, timeout=wait, isolation_level=None, uri=True)
        # Python handles a signal only while it runs code of its own.
        connection.set_progress_handler(lambda: 0, 1_000_000)
        return connection

    def begin(self, connection: sa.Connection, write: bool) -> None:
        # Otherwise renaming a column fails on any broken view in the file.
        pragma = "legacy_alter_table" if write else "query_only"
        connection.exec_driver_sql(f"PRAGMA {pragma} = ON")
        connection.exec_driver_sql("BEGIN IMMEDIATE" if write else "BEGIN")

    def explain(self, error: BaseException, text: str) -> EmfitError:
        name = getattr(error, "sqlite_errorname", type(error).__name__)
        if name.startswith(_RETRY):
            return failures.retry(text)
        if text.startswith("parameters are not allowed"):
            return failures.refused("write each parameter as :name, and declare it under [params]")
        if isinstance(error, _Unprepared) or name.startswith(_REFUSED) or _BAD_SQL.match(text):
            return failures.refused(text)
        return failures.bad_value(name, text)

    def was_interrupted(self, error: BaseException) -> bool:
        return getattr(error, "sqlite_errorname", None) == "SQLITE_INTERRUPT"

    def describe(self, connection: sa.Connection, relation: sa.FromClause) -> dict[str, Type]:
        # A cursor tells nothing of types, but a view knows those that its columns were declared in.
        query = no_rows(relation).compile(connection, compile_kwargs={"literal_binds": True})
        run = connection.exec_driver_sql
        run("PRAGMA query_only = OFF")
        try:
            run(f"CREATE TEMP VIEW emfit_probe AS {query}")
            run("EXPLAIN SELECT * FROM temp.emfit_probe").close()
            columns = run("PRAGMA temp.table_info(emfit_probe)").all()
        except DBAPIError as error:
            if getattr(error.orig, "sqlite_errorname", "").startswith("SQLITE_ERROR"):
                raise _Unprepared(error.orig) from None
            raise
        finally:
            run("DROP VIEW IF EXISTS temp.emfit_probe")
            run("PRAGMA query_only = ON")
        return {column.name: _declared(column.type) for column in columns}

    def repeated(
        self, connection: sa.Connection, query: sa.TextClause, described: Sequence[str]
    ) -> list[str]:
        return [found[1] for name in described if (found := re.fullmatch(r"(.*):\d+", name))]

    def exact(self, connection: sa.Connection, column: Any, kind: Type) -> sa.ColumnElement[Any]:
        return column.collate("binary")

    def check_target(self) -> None:
        if self.address.file is None:
            raise failures.in_memory()
        if self.address.schema is not None:
            raise JobError("SQLite has no schemas. Remove target_schema.")

    def lost_in_reshaping(self, connection: sa.Connection, table: sa.Table) -> list[str]:
        return list(connection.execute(_ATTACHED, {"name": table.name}).scalars())

    def insert(self, connection: sa.Connection, table: sa.Table, rows: pd.DataFrame) -> None:
        marks = ", ".join("?" * len(rows.columns))
        statement = f"INSERT INTO {column_list(connection, table, rows)} VALUES ({marks})"
        converted = [
            name
            for name, column in rows.items()
            if column.dtype == object and not isinstance(table.c[str(name)].type, sa.String)
        ]
        for chunk in driver_rows(rows, dict.fromkeys(converted, _storable)):
            connection.exec_driver_sql(statement, chunk)


def file_uri(file: PurePath) -> str:
    """SQLite takes no host, so a Windows share is spelt as a path: file:////server/share."""
    uri = file.as_uri()
    return uri if uri.startswith("file:///") else uri.replace("file://", "file:////", 1)


def _declared(name: str) -> Type:
    kind = named_type(name, NullType())
    if isinstance(kind, NullType) and re.search("CHAR|CLOB", name, re.I):
        return sa.Text()
    # SQLite ignores a decimal's precision, and keeps a UUID in whatever form it was given.
    return NullType() if isinstance(kind, sa.Numeric | sa.Uuid | sa.LargeBinary) else kind


def _storable(value: object) -> object:
    if isinstance(value, datetime):
        return value.replace(tzinfo=None).isoformat(" ")
    if isinstance(value, date | time | UUID):
        return str(value)
    if isinstance(value, Decimal):
        number = int(value) if value % 1 == 0 and abs(value) < 2**63 else float(value)
        if Decimal(str(number)) != value:
            raise DataError(
                "A decimal has more digits than SQLite keeps. CAST it to text in the source."
            )
        return number
    return value
