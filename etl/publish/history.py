"""`NAME_history`: every run's estimates, in a table that only ever gains rows and columns."""

from itertools import count

import sqlalchemy as sa
from sqlalchemy.schema import CreateColumn

from ..database.backends.generic import run_ddl
from .store import Shape, Store

SUFFIX = "history"


def extended(old: Shape, needed: Shape) -> tuple[Shape, dict[str, str]]:
    """The shape that holds both old and new rows, and the columns to rename on the way there.

    An old column whose type or spelling has changed keeps its values under a numbered name.
    """
    wanted = {column.casefold() for column in needed}
    taken = wanted | {column.casefold() for column in old}
    renamed = {}
    for column, kind in old.items():
        if column.casefold() in wanted and needed.get(column) != kind:
            names = (f"{column}_{number}" for number in count(1))
            renamed[column] = next(name for name in names if name.casefold() not in taken)
    return {**{renamed.get(name, name): kind for name, kind in old.items()}, **needed}, renamed


def alter(store: Store, table: sa.Table, old: Shape, renamed: dict[str, str]) -> None:
    """Bring the stored table from the shape `old` to that of `table`."""
    preparer = store.connection.dialect.identifier_preparer
    quote = preparer.quote_identifier
    present = {renamed.get(name, name) for name in old}
    steps = [
        f"RENAME COLUMN {quote(before)} TO {quote(after)}" for before, after in renamed.items()
    ]
    steps += [
        f"ADD {CreateColumn(column).compile(store.connection)}"
        for column in table.columns
        if column.name not in present
    ]
    for step in steps:
        run_ddl(store.connection, f"ALTER TABLE {preparer.format_table(table)} {step}")
