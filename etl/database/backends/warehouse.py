"""What Spark, ClickHouse and BigQuery share."""

import re
from collections.abc import Sequence
from datetime import date
from typing import Any

import sqlalchemy as sa

from .generic import Backend
from .statements import run_ddl


class Warehouse(Backend):
    """A cluster that has no transactions, plans its own joins and takes long over a statement."""

    quoted = r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|`[^`]*`"""
    rescans_joins = False

    def fill_source(
        self, connection: sa.Connection, table: sa.Table, rows: Sequence[Sequence[Any]]
    ) -> None:
        name = connection.dialect.identifier_preparer.format_table(table)
        values = ", ".join(f"({', '.join(map(_constant, row))})" for row in rows)
        run_ddl(connection, f"INSERT INTO {name} VALUES {values}")


def _constant(value: Any) -> str:
    if isinstance(value, date):
        return f"DATE '{value}'"
    if isinstance(value, str):
        return "'" + re.sub(r"['\\]", r"\\\g<0>", value) + "'"
    return "NULL" if value is None else str(value)


def plain_columns(connection: sa.Connection, table: sa.Table, suffix: str = "") -> str:
    """`table (column type, ...)` in standard types, with no key."""
    preparer = connection.dialect.identifier_preparer
    columns = (f"{preparer.quote_identifier(c.name)} {c.type}{suffix}" for c in table.columns)
    return f"{preparer.format_table(table)} ({', '.join(columns)})"
