"""MariaDB and MySQL: a named lock, binary comparisons, and types of their own."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from math import ceil
from typing import Any

import pandas as pd
import pymysql
import sqlalchemy as sa
from pymysql.constants import FIELD_TYPE, FLAG
from sqlalchemy.dialects import mysql
from sqlalchemy.exc import DBAPIError
from sqlalchemy.types import NullType

from ...errors import EmfitError, JobError
from .. import failures
from ..values import NumericBoolean, Single, Type, driver_rows, named_type
from .generic import UNFINISHED, Backend, Changes
from .mariadb_ddl import STORAGE, Change, engines
from .statements import column_list, no_rows, run_ddl

# Too many connections, shutdown, full disk, lock wait, deadlock, killed; 2000-2999 is the client.
_RETRY = {1040, 1203, 1226, 1053, 1021, 1114, 1180, 1205, 1213, 1317, 1412, 1927, 1969}
_RETRY |= {3024, 4031, *range(2000, 3000)}  # and time-outs
# Rights, logins, unknown or ambiguous names, syntax, collations, read-only, broken views.
_REFUSED = {1044, 1045, 1046, 1049, 1050, 1052, 1054, 1055, 1056, 1060, 1064, 1111, 1117, 1118}
_REFUSED |= {1130, 1142, 1143, 1146, 1166, 1222, 1227, 1248, 1267, 1290, 1305, 1356, 1370}
_REFUSED |= {1066, 1103, 1241, 1271, 1449, 1582, 1630, 1698, 1792, 1820, 1862, 4151, 4161}
_REFUSED |= {1173, 1175, 3118, 3159, 3750, 3955}  # servers' policies, and locked accounts
_ABOUT_A_VALUE = {1242, 1292, 1366, 1690}  # several rows for one, wrong values, out of range
_BINARY_CHARSET = 63
_TYPE_NAMES = {
    FIELD_TYPE.DATE: "date",
    FIELD_TYPE.TIME: "time",
    **dict.fromkeys((FIELD_TYPE.DATETIME, FIELD_TYPE.TIMESTAMP), "timestamp"),
    FIELD_TYPE.DOUBLE: "double",
    **dict.fromkeys((FIELD_TYPE.TINY, FIELD_TYPE.SHORT, FIELD_TYPE.INT24), "integer"),
    **dict.fromkeys((FIELD_TYPE.LONG, FIELD_TYPE.LONGLONG, FIELD_TYPE.YEAR), "integer"),
}
_SETTINGS = (
    "SHOW VARIABLES WHERE variable_name IN ('sql_mode', 'lower_case_table_names', "
    "'sql_require_primary_key', 'innodb_force_primary_key')"
)
_WRITTEN_OUT = {"literal_binds": True}
_COLUMNS = sa.text("""
    SELECT column_name AS name, column_comment AS text, column_type AS kind,
           collation_name AS collated,
           is_nullable = 'YES' AND column_key = '' AND extra = ''
               AND COALESCE(column_default, 'NULL') = 'NULL' AS is_plain
    FROM information_schema.columns WHERE table_schema = :schema AND table_name = :name
""")
_COMMENT = sa.text(
    "SELECT table_comment FROM information_schema.tables "
    "WHERE table_schema = :schema AND table_name = :name"
)


class _Bits(sa.BigInteger):
    """BIT, which the driver would give as bytes."""


class _Bit(_Bits, NumericBoolean):
    """BIT(1)."""


class MariaDB(Backend):
    errors = (pymysql.Error,)
    quoted = r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|`[^`]*`"""
    # An executable comment, /*! ... */, is SQL.
    comment_syntax = r"(?:--\s|#)[^\n]*|/\*(?!M?!).*?\*/"
    is_known = True
    streams_results = True
    table_options: Mapping[str, Any] = {
        f"{dialect}_{option}": value
        for dialect in ("mysql", "mariadb")
        for option, value in STORAGE.items()
    }
    _needs_keys = False  # whether the server refuses a table that has no primary key

    def engine(self, write: bool) -> sa.Engine:
        url = self.address.url.set(drivername="mysql+pymysql")
        # As text, PyMySQL would send the password in Latin-1.
        secret = {"password": url.password.encode()} if url.password else {}
        return self._engine(url, connect_args=secret)

    def begin(self, connection: sa.Connection, write: bool) -> None:
        # Any other character set turns what it lacks into "?", which would merge groups.
        driver: Any = connection.connection.dbapi_connection
        driver.set_character_set("utf8mb4")
        run, wait = connection.exec_driver_sql, ceil(self.address.lock_timeout)
        run(f"SET SESSION lock_wait_timeout = {wait}, innodb_lock_wait_timeout = {wait}")
        # A server may guard people at a prompt, by cutting answers short and refusing deletes.
        run(f"SET SESSION sql_select_limit = {2**64 - 1}, sql_safe_updates = 0")
        settings: dict[str, str] = {row[0]: row[1] for row in run(_SETTINGS)}
        self.names_ignore_case = settings["lower_case_table_names"] != "0"
        self._needs_keys = "ON" in settings.values()
        if not write:
            run("SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY")
            run("START TRANSACTION WITH CONSISTENT SNAPSHOT")
            return
        # SQLAlchemy has already chosen how to quote, by these two.
        quoting = {"ANSI_QUOTES", "NO_BACKSLASH_ESCAPES"} & set(settings["sql_mode"].split(","))
        modes = ",".join(["STRICT_ALL_TABLES", "NO_ENGINE_SUBSTITUTION", *quoting])
        run(f"SET SESSION sql_mode = '{modes}', autocommit = 0")
        # This lock lasts as long as the connection, so it outlives the commits that DDL makes.
        lock = "SELECT GET_LOCK(LEFT(CONCAT('emfit:', COALESCE(%s, DATABASE(), '')), 64), %s)"
        if not run(lock, (self.address.schema, wait)).scalar():
            raise failures.retry(f"Another run is still writing to {self.address.label}")

    def explain(self, error: BaseException, text: str) -> EmfitError:
        code = error.args[0] if error.args and isinstance(error.args[0], int) else None
        message = self.address.scrub(str(error.args[-1])) if error.args else text
        if code in _RETRY or isinstance(error, pymysql.InterfaceError):
            return failures.retry(message or "the connection was lost")
        # That class is for faults of syntax and rights. Older drivers do not pass it on.
        if code in _REFUSED or str(getattr(error, "sqlstate", "")).startswith("42"):
            return failures.refused(message)
        kind = f"error {code}" if code else type(error).__name__
        if code in _ABOUT_A_VALUE or isinstance(error, pymysql.DataError | pymysql.IntegrityError):
            return failures.bad_value(kind, message)
        return failures.unclassed(kind, message)

    def describe(self, connection: sa.Connection, relation: sa.FromClause) -> dict[str, Type]:
        with connection.execute(no_rows(relation)) as result:
            # The cursor's description does not tell text from bytes.
            return {field.name: _portable(field) for field in result.cursor._result.fields}

    def readable(self, column: Any, kind: Type) -> sa.ColumnElement[Any]:
        if isinstance(kind, _Bits):
            return sa.cast(column, mysql.BIGINT(unsigned=True))
        return super().readable(column, kind)

    def exact(self, connection: sa.Connection, column: Any, kind: Type) -> sa.ColumnElement[Any]:
        if not isinstance(kind, sa.Text):
            return column
        is_mariadb = getattr(connection.dialect, "is_mariadb", False)
        collation = "utf8mb4_nopad_bin" if is_mariadb else "utf8mb4_0900_bin"
        return sa.cast(column, mysql.CHAR(charset="utf8mb4")).collate(collation)

    def index_key(self, expression: Any, kind: Type) -> sa.ColumnElement[Any] | None:
        # A subquery gets no index on a TEXT column, and the join is then quadratic.
        if not isinstance(kind, sa.Text):
            return None
        return sa.func.substr(expression, sa.literal_column("1"), sa.literal_column("64"))

    def index_hash(self, texts: Sequence[Any]) -> sa.ColumnElement[Any] | None:
        # More than three keys of text would be too long for an index.
        return sa.func.crc32(sa.func.concat_ws(sa.literal_column("','"), *texts)) if texts else None

    def fetch(self, connection: sa.Connection, query: sa.Select[Any]) -> pd.DataFrame:
        driver: Any = connection.connection.dbapi_connection
        try:
            return super().fetch(connection, query)
        except KeyboardInterrupt:
            # The server would finish the scan for a client that has gone.
            with suppress(DBAPIError), self.connect(write=False) as other:
                other.exec_driver_sql(f"KILL {driver.thread_id():d}")
            raise

    def check_name(self, name: str) -> None:
        if len(name) > 64:
            raise failures.too_long(name, "64 characters in MariaDB")

    def result_schema(self, connection: sa.Connection) -> str | None:
        if schema := self.address.schema or connection.scalar(sa.text("SELECT DATABASE()")):
            return schema
        raise JobError("The URL names no database for the results. Add one, or set target_schema.")

    def sources(self, connection: sa.Connection, schema: str | None) -> list[str]:
        # Unlike the inspector's SHOW TABLES, this does not fail on a database that is not there.
        names = connection.exec_driver_sql(
            "SELECT table_name FROM information_schema.tables "
            "WHERE table_schema = COALESCE(%s, DATABASE())",
            (schema,),
        )
        return list(names.scalars())

    def tables(self, connection: sa.Connection, schema: str | None) -> list[str]:
        return list(engines(connection, schema))

    def comments(self, connection: sa.Connection, table: sa.Table) -> dict[str, str]:
        place = {"schema": table.schema, "name": table.name}
        found = {column.name: column.text for column in connection.execute(_COLUMNS, place)}
        found[""] = connection.scalar(_COMMENT, place)
        return {name: text for name, text in found.items() if text}

    def comment(self, connection: sa.Connection, table: sa.Table) -> None:
        def commented(text: str | None) -> str:
            return (
                f"COMMENT {sa.literal(text or '').compile(connection, compile_kwargs=_WRITTEN_OUT)}"
            )

        preparer = connection.dialect.identifier_preparer
        # Each ALTER is slow, so send just one.
        steps = [commented(table.comment)] if table.comment else []
        for column in connection.execute(_COLUMNS, {"schema": table.schema, "name": table.name}):
            wanted = table.c[column.name].comment if column.name in table.c else column.text
            # MODIFY restates the whole definition, so a column that a user has refined is left.
            if column.is_plain and column.text != wanted and (wanted or column.text == UNFINISHED):
                kind = column.kind + (f" COLLATE {column.collated}" if column.collated else "")
                name = preparer.quote_identifier(column.name)
                steps.append(f"MODIFY {name} {kind} {commented(wanted)}")
        if steps:
            run_ddl(connection, f"ALTER TABLE {preparer.format_table(table)} {', '.join(steps)}")

    def stored(self, kind: Type) -> Type:
        if isinstance(kind, sa.Numeric) and not 0 < (kind.precision or 0) <= 65:
            return sa.Numeric(65, 30)
        if isinstance(kind, sa.DateTime):
            return mysql.DATETIME(fsp=6)
        if isinstance(kind, sa.Time):
            return mysql.TIME(fsp=6)
        if isinstance(kind, sa.Uuid):
            return sa.CHAR(36)
        return mysql.MEDIUMTEXT() if isinstance(kind, sa.Text) else kind

    def insert(self, connection: sa.Connection, table: sa.Table, rows: pd.DataFrame) -> None:
        # PyMySQL joins the rows of such a statement into few long ones.
        marks = ", ".join(["%s"] * len(rows.columns))
        statement = f"INSERT INTO {column_list(connection, table, rows)} VALUES ({marks})"
        for chunk in driver_rows(rows):
            connection.exec_driver_sql(statement, chunk)

    def refuse_losses(self, connection: sa.Connection, changes: Changes) -> None:
        Change(self, connection, changes, self._needs_keys).refuse_losses()

    @contextmanager
    def changing(
        self, connection: sa.Connection, changes: Changes
    ) -> Iterator[dict[str, sa.Table]]:
        with Change(self, connection, changes, self._needs_keys).applying() as tables:
            yield tables


def _portable(field: Any) -> Type:
    if field.type_code == FIELD_TYPE.NULL:
        return NullType()
    if field.type_code in (FIELD_TYPE.DECIMAL, FIELD_TYPE.NEWDECIMAL):
        # The length counts the point and, unless the column is unsigned, the sign.
        unsigned = bool(field.flags & FLAG.UNSIGNED)
        return sa.Numeric(field.length - bool(field.scale) - (not unsigned), field.scale)
    if field.type_code == FIELD_TYPE.FLOAT:
        return Single()
    if field.type_code == FIELD_TYPE.BIT:
        return _Bit() if field.length == 1 else _Bits()
    if field.type_code == FIELD_TYPE.TINY and field.length == 1:
        return NumericBoolean()
    if field.type_code in _TYPE_NAMES:
        return named_type(_TYPE_NAMES[field.type_code])
    return sa.LargeBinary() if field.charsetnr == _BINARY_CHARSET else sa.Text()
