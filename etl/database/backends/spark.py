"""Spark SQL, through its Thrift server and PyHive, or on Databricks. Both are sources only."""

import re
from collections.abc import Sequence
from datetime import date
from typing import Any

import pandas as pd
import sqlalchemy as sa

from ...errors import EmfitError
from .. import failures
from ..values import CHUNK_ROWS, Single, Type, frame_of
from .statements import run_ddl
from .warehouse import Warehouse, plain_columns

# The Java classes that stand before Spark's own words.
_PREAMBLE = re.compile(r"^.*?(?=\[[A-Z_.]+\] (?!org\.))", re.S)


class _SparkSQL(Warehouse):
    names_ignore_case = True

    def portable(self, column: Sequence[Any]) -> Type:
        return Single() if column[1] in ("FLOAT_TYPE", "float") else super().portable(column)

    def exact(self, connection: sa.Connection, column: Any, kind: Type) -> sa.ColumnElement[Any]:
        # This drops a collation, and also runs on the versions that have no COLLATE.
        is_text = isinstance(kind, sa.Text)
        return sa.func.string(sa.func.binary(column)) if is_text else column

    def create_source(self, connection: sa.Connection, table: sa.Table) -> None:
        run_ddl(connection, f"CREATE TABLE {plain_columns(connection, table)}")


class Databricks(_SparkSQL):
    source_only = "Databricks"

    def explain(self, error: BaseException, text: str) -> EmfitError:
        if type(error).__name__ == "RequestError":  # no statement ran
            return failures.not_connected(text)
        return super().explain(error, text)


class Spark(_SparkSQL):
    source_only = "Spark"

    def connect(self, write: bool) -> sa.Connection:
        from pyhive.exc import Error
        from thrift.transport.TTransport import TTransportException

        self.errors = (Error, TTransportException, ConnectionError)
        return super().connect(write)

    def explain(self, error: BaseException, text: str) -> EmfitError:
        if type(error).__name__ == "TTransportException":
            return failures.not_connected(text)
        # PyHive raises the server's whole reply.
        if status := getattr(next(iter(error.args), None), "status", None):
            text = _PREAMBLE.sub("", self.address.scrub(status.errorMessage or ""), count=1)
            text = text.partition(";\n")[0]  # the plan follows
        return super().explain(error, text)

    def sources(self, connection: sa.Connection, schema: str | None) -> list[str]:
        # PyHive reads the first column, where Spark puts the schema.
        quote = connection.dialect.identifier_preparer.quote_identifier
        rows = connection.exec_driver_sql(f"SHOW TABLES{f' IN {quote(schema)}' if schema else ''}")
        return [row._mapping.get("tableName", row[0]) for row in rows]

    def tables(self, connection: sa.Connection, schema: str | None) -> list[str]:
        return self.sources(connection, schema)

    def fetch(self, connection: sa.Connection, query: sa.Select[Any]) -> pd.DataFrame:
        # The driver takes any number of parameters. The dialect would write O'Hare in as OHare.
        with connection.execute(query) as result:
            kinds = [column[1] for column in result.cursor.description]
            rows = frame_of(list(result.keys()), result.partitions(CHUNK_ROWS))
        for name, kind in zip(rows.columns, kinds, strict=True):
            if kind == "DATE_TYPE":  # it arrives as text
                days = [text and date.fromisoformat(text) for text in rows[name]]
                rows[name] = pd.Series(days, dtype=object)
        return rows
