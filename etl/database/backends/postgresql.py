"""PostgreSQL: an advisory lock, COPY, and tables that change shape in place."""

from collections import Counter
from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any

import pandas as pd
import psycopg
import sqlalchemy as sa
from sqlalchemy.schema import CreateColumn

from ...errors import EmfitError, JobError, listed
from .. import failures
from ..values import CollatableText, Single, Type, driver_rows, named_type
from .generic import Backend
from .statements import column_list, no_rows, run_ddl

LOCK_KEY = int.from_bytes(b"emfit")

# Each column, with what users have built on it.
_COLUMNS = sa.text("""
    SELECT a.attname AS name, format_type(a.atttypid, a.atttypmod) AS type,
           ARRAY(SELECT DISTINCT r.ev_class::regclass::text
                 FROM pg_depend d JOIN pg_rewrite r ON r.oid = d.objid
                 WHERE d.classid = 'pg_rewrite'::regclass
                   AND d.refobjid = a.attrelid AND d.refobjsubid = a.attnum) AS views,
           ARRAY(SELECT DISTINCT 'the ' || pg_describe_object(d.classid, d.objid, 0)
                 FROM pg_depend d
                 WHERE d.classid IN ('pg_constraint'::regclass, 'pg_trigger'::regclass,
                                     'pg_policy'::regclass)
                   AND d.refobjid = a.attrelid AND d.refobjsubid = a.attnum) AS ties,
           coalesce(cardinality(a.attacl), 0) > 0 AS has_grants,
           EXISTS (SELECT FROM pg_depend d
                   WHERE d.refobjid = a.attrelid AND d.refobjsubid = a.attnum) AS is_used
    FROM pg_attribute a
    JOIN pg_class c ON c.oid = a.attrelid JOIN pg_namespace n ON n.oid = c.relnamespace
    WHERE n.nspname = :schema AND c.relname = :name AND a.attnum > 0 AND NOT a.attisdropped
    ORDER BY a.attnum
""")


class PostgreSQL(Backend):
    errors = (psycopg.Error,)
    quoted = rf"\$(?P<tag>\w*)\$.*?\$(?P=tag)\$|\b[eE]'(?:\\.|[^'\\])*'|{Backend.quoted}"
    is_known = True
    repeats_subqueries = True
    max_digits = None

    def engine(self, write: bool) -> sa.Engine:
        url = self.address.url.set(drivername="postgresql+psycopg")
        defaults = {"application_name": "emfit", "connect_timeout": "30", "client_encoding": "utf8"}
        return self._engine(
            url.update_query_dict({**defaults, **url.query}),
            # A prepared statement would not survive a transaction pooler.
            connect_args={"prepare_threshold": None},
            use_native_hstore=False,
        )

    def begin(self, connection: sa.Connection, write: bool) -> None:
        run = connection.exec_driver_sql
        # A writer must see what the run before it committed while it waited for the lock.
        level = "READ COMMITTED" if write else "REPEATABLE READ, READ ONLY"
        run(f"SET TRANSACTION ISOLATION LEVEL {level}")
        run(f"SET LOCAL lock_timeout = {max(1, round(self.address.lock_timeout * 1000))}")
        if write:
            run(f"SELECT pg_advisory_xact_lock({LOCK_KEY})")

    def explain(self, error: BaseException, text: str) -> EmfitError:
        state = getattr(error, "sqlstate", None)
        # An error in connecting has no SQLSTATE.
        if state is None and isinstance(error, psycopg.OperationalError):
            return failures.not_connected(text)
        if state is None and text.startswith(("invalid connection option", "bad value for")):
            return failures.refused(text)
        meaning = failures.by_state(state or "", text)
        return meaning or failures.unclassed(type(error).__name__, text)

    def attempt(self, connection: sa.Connection) -> AbstractContextManager[Any]:
        return connection.begin_nested()

    def fetch(self, connection: sa.Connection, query: sa.Select[Any]) -> pd.DataFrame:
        if query.get_execution_options().get("is_wide"):
            # Compiling the expressions for hundreds of columns would take a minute.
            connection.exec_driver_sql("SET LOCAL jit = off")
        return super().fetch(connection, query)

    def sources(self, connection: sa.Connection, schema: str | None) -> list[str]:
        materialized = sa.inspect(connection).get_materialized_view_names(schema)
        return [*super().sources(connection, schema), *materialized]

    def repeated(
        self, connection: sa.Connection, query: sa.TextClause, described: Sequence[str]
    ) -> list[str]:
        with connection.execute(no_rows(query.columns().subquery("q"))) as result:
            names = Counter(column[0] for column in result.cursor.description)
        return [name for name, count in names.items() if count > 1]

    def portable(self, column: Sequence[Any]) -> Type:
        known = psycopg.postgres.types.get(column[1])
        name = known.name if known and known.oid == column[1] else ""
        if name in ("text", "varchar"):
            return CollatableText()
        if name == "float4":
            return Single()
        return sa.Numeric(column[4], column[5]) if name == "numeric" else named_type(name)

    def exact(self, connection: sa.Connection, column: Any, kind: Type) -> sa.ColumnElement[Any]:
        if not isinstance(kind, sa.Text):
            return column
        return (column if isinstance(kind, CollatableText) else sa.cast(column, sa.Text)).collate(
            "C"
        )

    def check_name(self, name: str) -> None:
        if len(name.encode()) > 63:
            raise failures.too_long(name, "63 bytes in PostgreSQL")

    def result_schema(self, connection: sa.Connection) -> str | None:
        return self.address.schema or connection.scalar(sa.text("SELECT current_schema()"))

    def insert(self, connection: sa.Connection, table: sa.Table, rows: pd.DataFrame) -> None:
        driver: Any = connection.connection.dbapi_connection
        # COPY has no parameters, so the percent signs that quoting doubled are not undone for us.
        columns = column_list(connection, table, rows).replace("%%", "%")
        with driver.cursor() as cursor, cursor.copy(f"COPY {columns} FROM STDIN") as copy:
            for chunk in driver_rows(rows):
                for row in chunk:
                    copy.write_row(row)

    def lost_in_reshaping(self, connection: sa.Connection, table: sa.Table) -> list[str]:
        wanted, lost = _types(connection, table), []
        for column in _stored_columns(connection, table):
            if wanted.get(column.name) == column.type:
                continue
            if column.views:
                raise JobError(
                    f"The column {column.name!r} of {table.name} has to change, but is used by the "
                    f"view {listed(column.views)}, which emfit will not drop. Take the column out "
                    "of the view, or drop the view and create it again afterwards."
                )
            lost += column.ties
            if column.has_grants and column.name in wanted:
                lost.append(f"the grants on its column {column.name!r}")
        return list(dict.fromkeys(lost))

    def reshape(self, connection: sa.Connection, table: sa.Table) -> None:
        """Alter the table in place, which keeps all that users have built on unchanged columns."""
        wanted, present = _types(connection, table), _stored_columns(connection, table)
        kept, in_order = set(), True
        for column, place in zip(present, [*wanted, *[None] * len(present)], strict=False):
            fits = wanted.get(column.name) == column.type
            # Columns can only be added at the end, so those after the first change are made anew.
            in_order = in_order and fits and column.name == place
            if in_order or (fits and (column.is_used or column.has_grants)):
                kept.add(column.name)
        quote = connection.dialect.identifier_preparer
        steps = [f"DROP COLUMN {quote.quote(old.name)}" for old in present if old.name not in kept]
        steps += [
            f"ADD COLUMN {CreateColumn(new).compile(connection)}"
            for new in table.columns
            if new.name not in kept
        ]
        connection.execute(table.delete())
        if steps:
            run_ddl(connection, f"ALTER TABLE {quote.format_table(table)} {', '.join(steps)}")


def _types(connection: sa.Connection, table: sa.Table) -> dict[str, str]:
    """As the catalog spells them."""
    return {
        column.name: column.type.compile(connection.dialect).lower().replace(", ", ",")
        for column in table.columns
    }


def _stored_columns(connection: sa.Connection, table: sa.Table) -> Sequence[Any]:
    return connection.execute(_COLUMNS, {"schema": table.schema, "name": table.name}).all()
