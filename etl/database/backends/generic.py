"""What emfit asks of a database, answered with standard SQL for any SQLAlchemy dialect."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from functools import partial
from typing import Any

import pandas as pd
import sqlalchemy as sa
from sqlalchemy.schema import (
    CreateColumn,
    CreateSchema,
    CreateTable,
    DropTable,
    SetColumnComment,
    SetTableComment,
)
from sqlalchemy.types import NullType

from ...errors import EmfitError, JobError
from .. import failures
from ..address import Address
from ..borrowed import unpooled
from ..portable import ZERO
from ..read_back import Written
from ..values import CHUNK_ROWS, Single, Type, described_type, driver_rows, frame_of
from .statements import no_rows, run_ddl, run_raw, within_parameter_limit

# The comment on a column that a run added ahead of its commit, where DDL cannot be rolled back.
UNFINISHED = "emfit_spare"
# Drivers such as pyodbc describe a column by the class of its values.
_BY_CLASS: dict[type, Type] = {
    str: sa.Text(),
    int: sa.BigInteger(),
    float: sa.Double(),
    Decimal: sa.Numeric(),
    bool: sa.Boolean(),
    date: sa.Date(),
}

# Conditions, each with its value.
Cases = Sequence[tuple[sa.ColumnElement[bool], sa.ColumnElement[int]]]


@dataclass(frozen=True)
class Changes:
    """The tables that one atomic step writes to."""

    created: Sequence[sa.Table] = ()
    reshaped: Sequence[sa.Table] = ()  # emptied, and given these columns
    altered: Sequence[sa.Table] = ()  # given the columns that they lack, with their rows kept
    edited: Sequence[sa.Table] = ()  # the caller changes only their rows
    dropped: Sequence[sa.Table] = ()

    @property
    def tables(self) -> list[sa.Table]:
        return [*self.created, *self.reshaped, *self.altered, *self.edited]


class Backend:
    # The driver's errors, for the calls that go round SQLAlchemy.
    errors: tuple[type[Exception], ...] = ()
    # Strings and quoted names, in which a colon or a semicolon means nothing.
    quoted = r"""'[^']*'|"[^"]*\""""
    comment_syntax = r"--[^\n]*|/\*.*?\*/"
    # The database's name, if it is known to be unable to publish atomically.
    source_only: str | None = None
    # Whether `begin` takes a lock that keeps other runs out, and rollback is known to work.
    is_known = False
    # Whether a column holds only values of its declared type.
    enforces_types = True
    names_ignore_case = False
    # Whether a subquery may start with WITH.
    nests_with = True
    # The most digits that a decimal may have.
    max_digits: int | None = 38
    streams_results = False
    # Whether it may turn an inner join round, and scan a large table for each row of a small one.
    rescans_joins = True
    # Whether it computes a subquery's column anew for each use, unless that has an OFFSET.
    repeats_subqueries = False
    table_options: Mapping[str, Any] = {}

    def __init__(self, address: Address) -> None:
        self.address = address
        self._driver: Any = None  # the DB-API module
        self._written = Written()
        self._is_connecting = False

    # Connecting

    def connect(self, write: bool) -> sa.Connection:
        """A new connection, on which nothing is committed unasked."""
        handle = self.address.handle
        engine = handle if isinstance(handle, sa.Engine) else self.engine(write)
        self._driver = engine.dialect.loaded_dbapi
        self.errors = self.errors or (self._driver.Error,)
        self._is_connecting = True
        connection = unpooled(engine) if engine is handle else engine.connect()
        self._is_connecting = False
        if not self.address.is_embedded:
            _leave_autocommit(connection)
        return connection

    def engine(self, write: bool) -> sa.Engine:
        return self._engine(self.address.url)

    def _engine(self, url: sa.URL | str, **options: Any) -> sa.Engine:
        # A pooled connection would go on holding its locks while the fit runs.
        return sa.create_engine(
            url, poolclass=sa.NullPool, pool_reset_on_return=None, hide_parameters=True, **options
        )

    def begin(self, connection: sa.Connection, write: bool) -> None:
        """Start a read-only snapshot, or a transaction that holds emfit's lock."""
        connection.begin()

    def explain(self, error: BaseException, text: str) -> EmfitError:
        """What a driver's error means. `text` is its message, without secrets."""
        return failures.of_any_driver(error, text, self._is_connecting)

    def was_interrupted(self, error: BaseException) -> bool:
        """Whether the driver turned a signal's exception into this error of its own."""
        return False

    # Reading

    def attempt(self, connection: sa.Connection) -> AbstractContextManager[Any]:
        """A context after which the connection is still usable, though a statement failed."""
        return nullcontext()

    def sources(self, connection: sa.Connection, schema: str | None) -> list[str]:
        inspector = sa.inspect(connection)
        return [*inspector.get_table_names(schema), *inspector.get_view_names(schema)]

    def can_seek(self, connection: sa.Connection, source: str) -> bool:
        """Whether the rows of `source` are counted, and its last ones reached, without a scan."""
        return False

    def describe(self, connection: sa.Connection, relation: sa.FromClause) -> dict[str, Type]:
        """Each column's portable type; NullType where only its values can tell."""
        with connection.execute(no_rows(relation)) as result:
            return {column[0]: self.portable(column) for column in result.cursor.description}

    def portable(self, column: Sequence[Any]) -> Type:
        """The portable type for one entry of a cursor's description."""
        if isinstance(code := column[1], type):
            return _BY_CLASS.get(code, NullType())
        if isinstance(code, str):
            return described_type(code)
        return sa.Text() if code == getattr(self._driver, "STRING", str) else NullType()

    def repeated(
        self, connection: sa.Connection, query: sa.TextClause, described: Sequence[str]
    ) -> list[str]:
        """The names that `query` gives to several columns, where the database would pick one."""
        return []

    def readable(self, column: Any, kind: Type) -> sa.ColumnElement[Any]:
        """`column` such that its values arrive as they are stored."""
        return sa.cast(column, sa.Double()) if isinstance(kind, Single) else column

    def exact(self, connection: sa.Connection, column: Any, kind: Type) -> sa.ColumnElement[Any]:
        """`column` such that two values are equal only if they are the same."""
        return column

    def index_key(self, expression: Any, kind: Type) -> sa.ColumnElement[Any] | None:
        """A short form of a join key, where the database cannot index the key itself."""
        return None

    def index_hash(self, texts: Sequence[Any]) -> sa.ColumnElement[Any] | None:
        """`index_key` for any number of text keys together. It is never NULL."""
        return None

    @property
    def slow_join(self) -> str | None:
        """The kind of join that takes quadratic time between two subqueries, if there is one."""
        return {"sqlite": "inner", "firebird": "outer"}.get(self.address.url.get_backend_name())

    def bits_seen(self, cases: Cases) -> sa.ColumnElement[int]:
        """An aggregate: the sum of the bits whose condition some row meets. No row meets two."""
        first, *others = (sa.func.max(sa.case(case, else_=ZERO)) for case in cases)
        return sum(others, first)

    def fetch(self, connection: sa.Connection, query: sa.Select[Any]) -> pd.DataFrame:
        options = {"stream_results": self.streams_results}
        query = within_parameter_limit(query, connection.dialect)
        with connection.execute(query, execution_options=options) as result:
            return frame_of(list(result.keys()), result.partitions(CHUNK_ROWS))

    def staging_connection(self, connection: sa.Connection) -> Any:
        """The native connection through which data files can be read, or None."""
        return None

    # Writing

    def check_target(self) -> None:
        """Refuse, before connecting, a database that results cannot be published to."""
        if self.source_only:
            raise failures.not_atomic(self.source_only)

    def check_name(self, name: str) -> None:
        """Refuse a table's or column's name that the database would cut or reject."""

    def result_schema(self, connection: sa.Connection) -> str | None:
        """The schema that qualifies every table written."""
        return self.address.schema

    def tables(self, connection: sa.Connection, schema: str | None) -> list[str]:
        return sa.inspect(connection).get_table_names(schema)

    def create_schema(self, connection: sa.Connection, schema: str) -> None:
        if not sa.inspect(connection).has_schema(schema):
            connection.execute(CreateSchema(schema))

    def check_rollback(self, connection: sa.Connection, schema: str | None) -> None:
        """Refuse a database that cannot create and fill a table, and then undo both."""
        probe = self.table("emfit_rollback_probe", {"version": sa.BigInteger()}, schema)
        try:
            if schema is not None:
                self.create_schema(connection, schema)
            run_raw(connection, CreateTable(probe))
            try:
                connection.execute(probe.insert().values(version=1))
            except sa.exc.DBAPIError as error:
                if error.connection_invalidated:
                    raise
                raise failures.not_atomic(self.address.label) from None
        finally:
            connection.rollback()
        if probe.name in self.tables(connection, schema):
            connection.execute(DropTable(probe))
            connection.commit()
            raise failures.not_atomic(self.address.label)

    def table(
        self,
        name: str,
        types: Mapping[str, Type],
        schema: str | None,
        comments: Mapping[str, str] | None = None,
        comment: str | None = None,
    ) -> sa.Table:
        """A table whose columns hold these portable types, under exactly these names."""
        for each in (name, *types):
            self.check_name(each)
        columns = [
            sa.Column(column, self.stored(kind), quote=True, comment=(comments or {}).get(column))
            for column, kind in types.items()
        ]
        options = {"schema": schema, "quote": True, "comment": comment, **self.table_options}
        return sa.Table(name, sa.MetaData(), *columns, **options)

    def stored(self, kind: Type) -> Type:
        """The type in which this database keeps a portable one."""
        # A bare NUMERIC has no decimal places on many databases.
        most = self.max_digits
        if most and isinstance(kind, sa.Numeric) and not 0 < (kind.precision or 0) <= most:
            return sa.Numeric(most, 18 if kind.scale is None else min(kind.scale, 18))
        return kind

    def insert(self, connection: sa.Connection, table: sa.Table, rows: pd.DataFrame) -> None:
        """Add rows from `conform` by the fastest path that can be rolled back."""
        self._written.add(table, rows)
        for chunk in driver_rows(rows):
            named = [dict(zip(rows.columns, row, strict=True)) for row in chunk]
            connection.execute(table.insert(), named)

    def create_source(self, connection: sa.Connection, table: sa.Table) -> None:
        """Make a table to try emfit on. Any column but its key may hold NULL."""
        run_raw(connection, CreateTable(table))

    def fill_source(
        self, connection: sa.Connection, table: sa.Table, rows: Sequence[Sequence[Any]]
    ) -> None:
        """Add a few hundred rows to such a table."""
        named = [dict(zip(table.c.keys(), row, strict=True)) for row in rows]
        connection.execute(table.insert(), named)

    def column_names(self, connection: sa.Connection, table: sa.Table) -> list[str]:
        """Those that the stored table has."""
        with connection.execute(no_rows(table)) as result:
            return list(result.keys())

    def add_columns(self, connection: sa.Connection, table: sa.Table) -> None:
        """Give a stored table the columns of `table` that it lacks, and keep its rows."""
        name = connection.dialect.identifier_preparer.format_table(table)
        present = self.column_names(connection, table)
        for column in (each for each in table.columns if each.name not in present):
            definition = CreateColumn(column).compile(connection)
            run_ddl(connection, f"ALTER TABLE {name} ADD {definition}")

    def comments(self, connection: sa.Connection, table: sa.Table) -> dict[str, str]:
        """The stored comments by column, with the table's own under the empty name."""
        if not (self.is_known and connection.dialect.supports_comments):
            return {}
        inspector = sa.inspect(connection)
        found = {
            c["name"]: c.get("comment") for c in inspector.get_columns(table.name, table.schema)
        }
        found[""] = inspector.get_table_comment(table.name, table.schema)["text"]
        return {name: text for name, text in found.items() if text}

    def comment(self, connection: sa.Connection, table: sa.Table) -> None:
        """Store the comments of `table` and its columns, where the database keeps them."""
        if not (self.is_known and connection.dialect.supports_comments):
            return
        if table.comment:
            connection.execute(SetTableComment(table))
        for column in table.columns:
            if column.comment:
                connection.execute(SetColumnComment(column))

    def lost_in_reshaping(self, connection: sa.Connection, table: sa.Table) -> list[str]:
        """What users have attached to a stored table that `reshape` would remove, in words."""
        keys = sa.inspect(connection).get_foreign_keys(table.name, table.schema)
        return [f"the foreign key to {key['referred_table']}" for key in keys]

    def refuse_losses(self, connection: sa.Connection, changes: Changes) -> None:
        """Refuse `changes` that cannot be made whole. It writes nothing."""
        for table in changes.reshaped:
            if lost := self.lost_in_reshaping(connection, table):
                raise failures.would_lose(table.name, lost)

    def reshape(self, connection: sa.Connection, table: sa.Table) -> None:
        """Leave an existing table empty, with the columns of `table`."""
        connection.execute(DropTable(table))
        connection.execute(CreateTable(table))

    @contextmanager
    def changing(
        self, connection: sa.Connection, changes: Changes
    ) -> Iterator[dict[str, sa.Table]]:
        """Change tables all together or not at all. Yields what to write to, by name."""
        self.refuse_losses(connection, changes)
        for table in changes.created:
            connection.execute(CreateTable(table))
        for table in changes.reshaped:
            self.reshape(connection, table)
        for table in changes.altered:
            self.add_columns(connection, table)
        for table in (*changes.created, *changes.reshaped, *changes.altered):
            self.comment(connection, table)
        yield {table.name: table for table in changes.tables}
        self._written.verify(partial(self.fetch, connection))
        for table in changes.dropped:
            connection.execute(DropTable(table))
        connection.commit()


class OtherDriver(Backend):
    """A caller's Engine for a database that emfit knows, but through another driver."""

    def check_target(self) -> None:
        raise JobError(
            f"emfit cannot publish through {self.address.url.drivername}://. Make the Engine with "
            "postgresql+psycopg:// or mysql+pymysql://, or pass its URL."
        )


def _leave_autocommit(connection: sa.Connection) -> None:
    """A URL or a caller's Engine may ask for it, and then nothing could be rolled back."""
    driver: Any = connection.connection.dbapi_connection
    with suppress(NotImplementedError):  # not every dialect can tell
        if connection.dialect.detect_autocommit_setting(driver):
            level = connection.default_isolation_level
            connection.dialect.set_isolation_level(driver, level or "READ COMMITTED")
