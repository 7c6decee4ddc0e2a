"""The schema that results go to: emfit's own tables there, and their format version."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from typing import Any

import pandas as pd
import sqlalchemy as sa
from pandas.api.types import infer_dtype
from sqlalchemy.schema import CreateTable, DropTable

from ..database.address import Address
from ..database.backends.generic import NOT_ATOMIC, Changes, no_rows
from ..database.conform import conform
from ..database.connection import Database, connect
from ..database.values import Type, type_from_name
from ..errors import JobError

# A table's columns in order, each with the name of its portable type.
Shape = dict[str, str]

FORMAT_VERSION = 1

FORMAT, REGISTRY, LEDGER = "emfit_format", "emfit_tables", "emfit_runs"
OWN_SHAPES: dict[str, Shape] = {
    FORMAT: {"version": "bigint"},
    REGISTRY: dict.fromkeys(("table_name", "job", "analysis", "suffix", "shape", "run_id"), "text"),
    LEDGER: {
        **dict.fromkeys(("run_id", "job", "analysis", "model", "status"), "text"),
        "exit_code": "bigint",
        **dict.fromkeys(("started_at", "extracted_at", "finished_at"), "timestamp"),
        **dict.fromkeys(("rows_read", "rows_excluded", "rows_used"), "bigint"),
        **dict.fromkeys(("message", "notes"), "text"),
        "seed": "bigint",
        **dict.fromkeys(("params", "settings_hash", "input_hash"), "text"),
        **dict.fromkeys(("emfit_version", "versions", "host"), "text"),
        "pid": "bigint",
    },
}


class Store:
    def __init__(self, database: Database) -> None:
        self.label = database.address.label
        self.backend = database.backend
        self.connection = database.connection
        self.schema = self.backend.result_schema(self.connection)
        self._names_schema = database.address.schema is not None
        self._present = {
            self.key(name) for name in self.backend.tables(self.connection, self.schema)
        }

    def key(self, name: str) -> str:
        """What is equal for two spellings of one table."""
        return name.lower() if self.backend.names_ignore_case else name

    def has(self, name: str) -> bool:
        return self.key(name) in self._present

    def is_taken(self, name: str) -> bool:
        """Whether a table or a view has this name."""
        return self.has(name) or self.key(name) in self._tables_and_views

    @cached_property
    def _tables_and_views(self) -> set[str]:
        # Listing views is slow, and is needed only before a table is created.
        return {self.key(name) for name in self.backend.sources(self.connection, self.schema)}

    def table(self, name: str, shape: Shape) -> sa.Table:
        for each in (name, *shape):
            self.backend.check_name(each)
        columns = [
            sa.Column(column, self.backend.stored(type_from_name(kind)), quote=True)
            for column, kind in shape.items()
        ]
        options = self.backend.table_options
        return sa.Table(name, sa.MetaData(), *columns, schema=self.schema, quote=True, **options)

    def own(self, name: str) -> sa.Table:
        return self.table(name, OWN_SHAPES[name])

    def own_rows(self, name: str, **equal: object) -> list[dict[str, Any]]:
        """The rows of one of emfit's own tables that have the given values."""
        if not self.has(name):
            return []
        table = self.own(name)
        query = table.select().filter_by(**equal)
        return [dict(row) for row in self.connection.execute(query).mappings()]

    def column_names(self, name: str) -> list[str]:
        with self.connection.execute(no_rows(self.table(name, {}))) as result:
            return list(result.keys())

    def insert(self, table: sa.Table, rows: pd.DataFrame) -> None:
        if len(rows):
            self.backend.insert(self.connection, table, self.conformed(table, rows))

    def conformed(self, table: sa.Table, rows: pd.DataFrame) -> pd.DataFrame:
        """`rows` as `table` will hold them. Refuses a value that it cannot hold exactly."""
        columns = {
            name: conform(column, self._held_as(column, table.c[str(name)].type))
            for name, column in rows.items()
        }
        return pd.DataFrame(columns, copy=False)

    def _held_as(self, column: pd.Series, kind: Type) -> Type:
        """SQLite takes anything in any column, and a key must keep its form to join back."""
        if self.backend.enforces_types:
            return kind
        found = infer_dtype(column)
        if found == "integer" and isinstance(kind, sa.Boolean | sa.Date | sa.DateTime | sa.Time):
            return sa.BigInteger()
        return sa.Text() if found in ("string", "mixed-integer") else kind

    def check_format(self) -> None:
        """Refuse own tables that a newer emfit wrote, or that emfit did not write at all."""
        taken = [name for name in OWN_SHAPES if self.has(name)]
        if not taken:
            return
        versions = self.own_rows(FORMAT) if FORMAT in taken else []
        if not versions:
            raise JobError(
                f"{self.label} has a table {taken[0]} that emfit did not create. Rename it, or "
                "set target_schema."
            )
        if (version := max(row["version"] for row in versions)) > FORMAT_VERSION:
            raise JobError(
                f"A newer emfit wrote the results in {self.label} (format {version}; this one "
                f"knows format {FORMAT_VERSION}). Upgrade emfit, or set another target_schema."
            )

    @contextmanager
    def changing(self, changes: Changes) -> Iterator[Mapping[str, sa.Table]]:
        """One atomic change, as in `Backend.changing`. It commits, so it is the store's last."""
        if self.schema is not None and self._names_schema and not self._present:
            self.backend.create_schema(self.connection, self.schema)
        with self.backend.changing(self.connection, changes) as tables:
            yield tables

    @contextmanager
    def recording(self, changes: Changes) -> Iterator[Mapping[str, sa.Table]]:
        """`changing`, with the ledger and the registry too. They are created where absent."""
        absent = [self.own(name) for name in OWN_SHAPES if not self.has(name)]
        kept = [self.own(name) for name in (LEDGER, REGISTRY) if self.has(name)]
        changes = replace(
            changes, created=[*absent, *changes.created], edited=[*kept, *changes.edited]
        )
        with self.changing(changes) as tables:
            if FORMAT in tables:
                self.connection.execute(tables[FORMAT].insert().values(version=FORMAT_VERSION))
            yield tables

    def lock_unknown_backend(self) -> None:
        """Take a row lock; or, before the first run, make sure that DDL can be rolled back."""
        if self.has(FORMAT):
            table = self.own(FORMAT)
            self.connection.execute(table.update().values(version=table.c.version))
            return
        probe = self.table("emfit_rollback_probe", OWN_SHAPES[FORMAT])
        if self.schema is not None:
            self.backend.create_schema(self.connection, self.schema)
        self.connection.execute(CreateTable(probe))
        self.connection.rollback()
        if probe.name in self.backend.tables(self.connection, self.schema):
            self.connection.execute(DropTable(probe))
            self.connection.commit()
            raise JobError(f"{self.label} {NOT_ATOMIC}")


@contextmanager
def open_store(target: Address, *, write: bool = False, create: bool = False) -> Iterator[Store]:
    """The target, as one snapshot or under emfit's lock."""
    with connect(target, write=write, create=create) as database:
        store = Store(database)
        if write and not store.backend.is_known:
            store.lock_unknown_backend()
        store.check_format()
        yield store
