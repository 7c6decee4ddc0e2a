"""BigQuery: a source only, since a transaction there cannot create a table."""

import re
from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa
from google.api_core.exceptions import GoogleAPIError, RetryError
from google.cloud.bigquery.dbapi import Error
from requests import RequestException

from ...errors import EmfitError
from .. import failures
from ..values import Type
from .warehouse import Warehouse

# Only an error from before the query ran has a place in its text.
_PLACE = re.compile(r" at \[\d+:\d+\]")


class BigQuery(Warehouse):
    source_only = "BigQuery"
    errors = (Error, GoogleAPIError, RequestException)
    comment_syntax = rf"#[^\n]*|{Warehouse.comment_syntax}"

    def explain(self, error: BaseException, text: str) -> EmfitError:
        # The driver wraps the service's error, which has an HTTP status.
        cause = next((each for each in error.args if isinstance(each, GoogleAPIError)), error)
        status = getattr(cause, "code", None) or 0
        is_busy = status == 429 or status >= 500 or "rateLimitExceeded" in text
        if is_busy or isinstance(cause, RetryError | RequestException):
            return failures.retry(f"the service failed with {type(cause).__name__}")
        if status in (401, 403, 404) or _PLACE.search(text):
            return failures.refused(text)
        return failures.unclassed(type(cause).__name__, text)

    def portable(self, column: Sequence[Any]) -> Type:
        return sa.DateTime(timezone=True) if column[1] == "TIMESTAMP" else super().portable(column)

    def exact(self, connection: sa.Connection, column: Any, kind: Type) -> sa.ColumnElement[Any]:
        no_collation: Any = sa.literal_column("''")
        return sa.func.collate(column, no_collation) if isinstance(kind, sa.Text) else column

    def tables(self, connection: sa.Connection, schema: str | None) -> list[str]:
        # The dialect puts the dataset before each name, unless the URL has one.
        return [name.rpartition(".")[2] for name in super().tables(connection, schema)]
