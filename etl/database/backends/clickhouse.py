"""ClickHouse, through clickhouse-connect: a source only, since it has no transactions."""

import re
from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa

from ...errors import EmfitError
from .. import failures
from ..values import Type
from .statements import run_ddl
from .warehouse import Warehouse, plain_columns

# Each departure from the standard that these undo would give a wrong answer, or none. They go with
# every query, since behind a load balancer a session may not last.
_SETTINGS = {
    "cast_keep_nullable": 1,
    "join_use_nulls": 1,  # or a row with no partner would get zeros
    "prefer_column_name_to_alias": 1,
    "transform_null_in": 0,
    "join_default_strictness": "ALL",
}
# By the server's names for its errors.
_REFUSED = re.compile(
    r"UNKNOWN_(TABLE|DATABASE|IDENTIFIER|FUNCTION|SETTING|USER)|SYNTAX_ERROR|ACCESS_DENIED|"
    r"AUTHENTICATION_FAILED|REQUIRED_PASSWORD|AMBIGUOUS_\w+|NOT_AN_AGGREGATE|ILLEGAL_TYPE_\w+"
)
_ABOUT_A_VALUE = re.compile(r"CANNOT_(PARSE|CONVERT)_\w+|\w+_OVERFLOW|ILLEGAL_DIVISION")
_RETRY = re.compile(r"\w*TIMEOUT\w*|NETWORK_ERROR|TOO_MANY_SIMULTANEOUS_QUERIES")


class ClickHouse(Warehouse):
    source_only = "ClickHouse"

    def engine(self, write: bool) -> sa.Engine:
        # The dialect hides its joins from SQLAlchemy's check, which would warn of each.
        return self._engine(self.address.url, enable_from_linting=False)

    def begin(self, connection: sa.Connection, write: bool) -> None:
        connection.execution_options(settings=_SETTINGS)
        # If the account may not change them, that should not pass for a missing table.
        connection.exec_driver_sql("SELECT 1")

    def explain(self, error: BaseException, text: str) -> EmfitError:
        name = getattr(error, "name", None) or ""
        if name == "READONLY" or "is readonly" in text:
            return failures.refused(
                "emfit has to change settings for its queries. Give the account readonly = 2 in "
                "place of 1"
            )
        if _REFUSED.fullmatch(name):
            return failures.refused(text.partition("DB::Exception: ")[2] or text)
        if _ABOUT_A_VALUE.fullmatch(name):
            return failures.bad_value(name, text)
        if _RETRY.fullmatch(name):
            return failures.retry(f"the query failed on the server with {name}")
        return failures.unclassed(name, text) if name else super().explain(error, text)

    def portable(self, column: Sequence[Any]) -> Type:
        if re.search(r"DateTime(64)?\([^)]*'", column[1]):  # it names a zone
            return sa.DateTime(timezone=True)
        return super().portable(column)

    def create_source(self, connection: sa.Connection, table: sa.Table) -> None:
        columns = plain_columns(connection, table, " NULL")
        run_ddl(connection, f"CREATE TABLE {columns} ENGINE = MergeTree ORDER BY ()")
