"""Plain tables that users load for themselves, which the registry does not own."""

from collections.abc import Iterable, Mapping
from itertools import chain
from pathlib import Path

from ..database.address import target_address
from ..database.backends.generic import Changes
from ..database.config import DatabaseSettings
from ..errors import JobError
from ..outputs.result_table import ResultTable
from ..termination import cancelling_on_signals
from .format import OWN_SHAPES
from .registry import Owner, Registry
from .shapes import shape_of
from .store import Store, open_store

# A whole table, or its chunks. The first chunk, which may have no rows, gives the shape.
Rows = ResultTable | Iterable[ResultTable]


def write_tables(
    database: DatabaseSettings,
    folder: Path,
    tables: Mapping[str, Rows],
    *,
    replace: bool = False,
    queries: Mapping[str, str] | None = None,
) -> dict[str, int]:
    """Write several tables to the target, all or none. Returns each one's number of rows.

    A DuckDB target runs a table's query, if `queries` has one, in place of taking its rows.
    """
    with open_store(target_address(database, folder), write=True, create=True) as store:
        registry = Registry(store, Owner(""))
        for name in tables:
            _refuse_taken(store, registry, name, replace)
        chunks, defined = {}, []
        for name, rows in tables.items():
            rest = iter([rows] if isinstance(rows, ResultTable) else rows)
            first = next(rest)
            chunks[name] = chain([first], rest)
            defined.append(store.table(name, shape_of(name, first)))
        counts = dict.fromkeys(tables, 0)
        changes = Changes(
            created=[table for table in defined if not store.has(table.name)],
            reshaped=[table for table in defined if store.has(table.name)],
        )
        with store.changing(changes) as writable:
            native = store.backend.staging_connection(store.connection)
            for name in tables:
                if native is not None and queries and name in queries:
                    into = store.connection.dialect.identifier_preparer.format_table(writable[name])
                    with cancelling_on_signals(native.interrupt):
                        native.execute(f"INSERT INTO {into} {queries[name]}")
                    (counts[name],) = native.fetchone()
                    continue
                for chunk in chunks[name]:
                    store.insert(writable[name], chunk.frame)
                    counts[name] += len(chunk.frame)
        return counts


def existing_tables(database: DatabaseSettings, folder: Path, names: Iterable[str]) -> list[str]:
    """Those of `names` that are tables or views in the target."""
    target = target_address(database, folder)
    if target.file and not target.file.exists():
        return []
    with open_store(target) as store:
        return [name for name in names if store.is_taken(name)]


def _refuse_taken(store: Store, registry: Registry, name: str, replace: bool) -> None:
    if name.lower() in OWN_SHAPES or registry.find(name):
        raise JobError(f"The table {name} is where emfit keeps results. Choose another name.")
    if store.is_taken(name) and not store.has(name):
        raise JobError(f"{name} is a view in {store.label}. Choose another name.")
    if store.has(name) and not replace:
        raise JobError(
            f"The table {name} already exists in {store.label}. Pass --replace to replace it, or "
            "choose another name."
        )
