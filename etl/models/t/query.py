"""The queries of a t analysis. Unlike the count models, it reads every row."""

from typing import Any

from sqlalchemy import Select, func, literal_column, select

from ...database.portable import as_double
from ...sources.reader import Reader, Source
from .settings import TSettings

# Rows × variables. The whole run takes about 60 bytes for each.
MAX_VALUES = 100_000_000


def open_source(settings: TSettings, reader: Reader) -> Source:
    return reader.source(
        settings.source,
        [*settings.by, *settings.linkage_columns, *settings.id, *settings.variables],
    )


def max_rows(settings: TSettings) -> int:
    # Each row has costs of its own, whatever its width.
    return MAX_VALUES // max(len(settings.variables), 4)


def size_query(settings: TSettings, source: Source) -> Select[Any]:
    """Count the rows, stopping just past the limit."""
    one: Any = literal_column("1").label("one")
    rows = select(one).select_from(source.relation).limit(max_rows(settings) + 1).subquery("rows_1")
    return select(func.count().label("row_count")).select_from(rows)


def rows_query(settings: TSettings, source: Source) -> Select[Any]:
    """The group columns, the linkage, the id and the variables, in that order."""
    names = (*settings.by, *settings.linkage_columns, *settings.own_id_columns)
    keys = [source.column(name) for name in names]
    # Text is parsed in Python, because SQLite and MariaDB would cast any word to 0.
    variables = [
        as_double(source.column(name)) if source.is_numeric(name) else source.column(name)
        for name in settings.variables
    ]
    labelled = (column.label(f"c{at}") for at, column in enumerate([*keys, *variables]))
    return select(*labelled).select_from(source.relation)
