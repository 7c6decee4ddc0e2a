"""A caller's own Engine or DuckDB connection, in place of a URL.

emfit opens connections of its own through it, and so never ends the caller's transaction, changes
the settings of its session or closes it.
"""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import sqlalchemy as sa
from pydantic import SecretStr

from ..errors import JobError

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

# What `db=` takes.
Db: TypeAlias = "str | Path | sa.URL | sa.Engine | DuckDBPyConnection"

_CURRENT = """
    SELECT database_name, current_schema(), path FROM duckdb_databases()
    WHERE database_name = current_database()
"""


class DuckDBHandle:
    """Makes connections to the database and schema that `connection` is using now."""

    def __init__(self, connection: "DuckDBPyConnection") -> None:
        self._connection = connection
        ((*self._place, self.path),) = connection.execute(_CURRENT).fetchall()

    def connect(self) -> "DuckDBPyConnection":
        quoted = ('"{}"'.format(name.replace('"', '""')) for name in self._place)
        return self._connection.cursor().execute(f"USE {'.'.join(quoted)}")


class Borrowed(SecretStr):
    """Stands in the settings for a URL. `handle` connects; without one, `url` does."""

    def __init__(self, url: sa.URL, handle: sa.Engine | DuckDBHandle | None = None) -> None:
        super().__init__(url.render_as_string())
        self.url, self.handle = url, handle


def borrowed(db: object) -> Borrowed:
    duckdb = sys.modules.get("duckdb")
    if duckdb and isinstance(db, duckdb.DuckDBPyConnection):
        try:
            handle = DuckDBHandle(db)
        except duckdb.Error:
            raise JobError(
                "The DuckDB connection is closed, or its transaction has failed. Open it again, or "
                "roll back."
            ) from None
        return Borrowed(sa.URL.create("duckdb", database=handle.path), handle)
    if not isinstance(db, sa.Engine):
        raise JobError(
            "db should be a URL, a SQLAlchemy Engine or a DuckDB connection, not a "
            f"{type(db).__name__}. For a SQLAlchemy Connection, pass its .engine."
        )
    if (scheme := db.url.get_backend_name()) in ("duckdb", "sqlite"):
        return _by_file(scheme, db.url)
    _refuse_one_connection(db)
    return Borrowed(db.url, db)


def unpooled(engine: sa.Engine) -> sa.Connection:
    """A new connection, with the caller's options and hooks, that never enters its pool."""
    own = sa.Engine(engine.pool.recreate(), engine.dialect, engine.url, hide_parameters=True)
    connection = own.connect()
    connection.detach()
    return connection


def _by_file(scheme: str, url: sa.URL) -> Borrowed:
    """emfit opens a file in its own way, for the sake of its locks."""
    if not url.database or url.database.startswith((":memory:", "file:")):
        raise JobError(
            "The Engine names no database file, so a second connection would not find its tables. "
            "Use a file, or pass a DuckDB connection or a DataFrame."
        )
    return Borrowed(sa.URL.create(scheme, database=str(Path(url.database).resolve())))


def _refuse_one_connection(engine: sa.Engine) -> None:
    """With `creator=lambda: connection`, the connection that emfit closes would be the caller's."""
    pool: Any = engine.pool
    if getattr(pool._creator, "__module__", "").startswith("sqlalchemy."):
        return
    first, second = pool._invoke_creator(None), pool._invoke_creator(None)
    if first is second:
        raise JobError(
            "The Engine's creator always returns the same connection, and emfit needs its own. "
            "Make the creator open a new one each time."
        )
    first.close()
    second.close()
