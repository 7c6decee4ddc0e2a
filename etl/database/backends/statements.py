"""Statements that the backends build or send by hand, where SQLAlchemy's own way falls short."""

from contextlib import closing
from typing import Any

import pandas as pd
import sqlalchemy as sa
from sqlalchemy.sql import visitors


def within_parameter_limit(query: sa.Select[Any], dialect: sa.Dialect) -> sa.Select[Any]:
    """`query`, with its parameters written in if there are more than the database takes."""
    bound = sum(isinstance(part, sa.BindParameter) for part in visitors.iterate(query))
    # A parameter that stands twice in the text may be sent twice.
    if bound <= dialect.insertmanyvalues_max_parameters // 4:
        return query

    def write_in(parameter: sa.BindParameter[Any]) -> None:
        parameter.literal_execute = True

    return visitors.cloned_traverse(query, {}, {"bindparam": write_in})


def run_raw(connection: sa.Connection, ddl: sa.ExecutableDDLElement) -> None:
    """Go round SQLAlchemy, which asks for a count of rows that Firebird's driver cannot give."""
    if not connection.in_transaction():
        connection.begin()
    with closing(connection.connection.cursor()) as cursor:
        cursor.execute(str(ddl.compile(connection)))


def no_rows(relation: sa.FromClause) -> sa.Select[Any]:
    return sa.select(sa.literal_column("*")).select_from(relation).where(sa.text("1 = 0"))


def run_ddl(connection: sa.Connection, statement: str) -> None:
    """Run SQL whose names were quoted by the dialect, which also doubles any percent sign."""
    connection.exec_driver_sql(statement, ())


def column_list(connection: sa.Connection, table: sa.Table, rows: pd.DataFrame) -> str:
    """`table (column, ...)`, for an INSERT or a COPY of `rows`."""
    preparer = connection.dialect.identifier_preparer
    names = ", ".join(preparer.format_column(table.c[name]) for name in rows.columns)
    return f"{preparer.format_table(table)} ({names})"
