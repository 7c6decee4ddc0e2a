"""A thin SQLAlchemy dialect for DuckDB, since no published one serves both 1.x and 2.x."""

from collections.abc import Callable, Sequence
from typing import Any

import duckdb
from sqlalchemy import URL, Connection, Engine, NullPool
from sqlalchemy.engine.default import DefaultDialect
from sqlalchemy.sql.compiler import GenericTypeCompiler, IdentifierPreparer
from sqlalchemy.util import LRUCache


class _Cursor:
    """Runs on the connection itself: DuckDB's own cursors are separate transactions."""

    rowcount = -1

    def __init__(self, native: duckdb.DuckDBPyConnection) -> None:
        self._native = native

    def __getattr__(self, name: str) -> Any:
        return getattr(self._native, name)

    def close(self) -> None:
        pass


class DuckDBConnection:
    """A DB-API connection whose statements commit at once until `begin` is called."""

    def __init__(self, native: duckdb.DuckDBPyConnection) -> None:
        self.native = native
        self._in_transaction = False

    def cursor(self) -> _Cursor:
        return _Cursor(self.native)

    def begin(self, read_only: bool) -> None:
        self.native.execute("BEGIN TRANSACTION READ ONLY" if read_only else "BEGIN TRANSACTION")
        self._in_transaction = True

    def commit(self) -> None:
        self._end("COMMIT")

    def rollback(self) -> None:
        self._end("ROLLBACK")

    def close(self) -> None:
        self.native.close()

    def _end(self, statement: str) -> None:
        if self._in_transaction:
            self._in_transaction = False
            self.native.execute(statement)


class _Preparer(IdentifierPreparer):
    def _requires_quotes(self, value: str) -> bool:
        # DuckDB reserves new words in most releases, and quoting changes no meaning there.
        return True


class _TypeCompiler(GenericTypeCompiler):
    def visit_datetime(self, type_: Any, **kw: Any) -> str:
        return "TIMESTAMPTZ" if type_.timezone else "TIMESTAMP"

    def visit_float(self, type_: Any, **kw: Any) -> str:
        return "DOUBLE"


class DuckDBDialect(DefaultDialect):
    name = "duckdb"
    driver = "emfit"
    default_paramstyle = "qmark"
    preparer = _Preparer
    type_compiler_cls = _TypeCompiler
    supports_statement_cache = True
    supports_comments = True
    supports_native_boolean = True
    supports_native_decimal = True
    supports_native_uuid = True
    supports_sane_rowcount = False
    supports_sane_multi_rowcount = False
    div_is_floordiv = False

    def get_table_names(
        self, connection: Connection, schema: str | None = None, **kw: Any
    ) -> list[str]:
        return self._names(connection, "table", schema)

    def get_view_names(
        self, connection: Connection, schema: str | None = None, **kw: Any
    ) -> list[str]:
        return self._names(connection, "view", schema)

    def _names(self, connection: Connection, kind: str, schema: str | None) -> list[str]:
        parts = self.identifier_preparer.unformat_identifiers(schema) if schema else [None]
        names: Sequence[str] = (
            connection.exec_driver_sql(
                f"SELECT {kind}_name FROM duckdb_{kind}s() WHERE NOT internal "
                "AND database_name = current_database() "
                "AND lower(schema_name) = lower(coalesce(?, current_schema()))",
                (parts[-1],),
            )
            .scalars()
            .all()
        )
        return list(names)


# Every connection has an engine of its own. They share these, so a statement is compiled once.
_DIALECT = DuckDBDialect(dbapi=duckdb)  # type: ignore[arg-type]
_COMPILED = LRUCache[Any, Any](500)


def engine_for(connect: Callable[[], Any]) -> Engine:
    """The dialect is not registered, which leaves `duckdb://` to any that the user has."""
    pool = NullPool(connect, reset_on_return=None)
    options = {"compiled_cache": _COMPILED}
    return Engine(
        pool, _DIALECT, URL.create("duckdb"), execution_options=options, hide_parameters=True
    )
