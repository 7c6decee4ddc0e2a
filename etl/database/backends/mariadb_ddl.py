"""Changing several tables as one step in MariaDB and MySQL, whose DDL cannot be rolled back."""

from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import Any

import sqlalchemy as sa
from sqlalchemy.exc import DBAPIError
from sqlalchemy.schema import CreateTable, DropTable
from sqlalchemy.types import UserDefinedType

from ...errors import JobError, listed
from ..failures import would_lose
from .generic import UNFINISHED, Backend, Changes
from .statements import run_ddl

STORAGE = {"engine": "InnoDB", "charset": "utf8mb4", "collate": "utf8mb4_bin"}
_SPARE = "emfit_spare_"  # and eight more characters: a copy of a table that is being swapped
_TRIGGERS = sa.text("""
    SELECT event_object_table, trigger_name
    FROM information_schema.triggers WHERE event_object_schema = :schema
""")
_FOREIGN_KEYS = sa.text("""
    SELECT IF(constraint_schema = :schema, table_name, NULL),
           IF(unique_constraint_schema = :schema, referenced_table_name, NULL),
           constraint_name, table_name
    FROM information_schema.referential_constraints
    WHERE :schema IN (constraint_schema, unique_constraint_schema)
""")


class _HiddenKey(UserDefinedType[int]):
    """A primary key for servers that insist on one. `SELECT *` does not show it."""

    cache_ok = True

    def get_col_spec(self, **options: Any) -> str:
        return "BIGINT UNSIGNED AUTO_INCREMENT INVISIBLE PRIMARY KEY"


def engines(connection: sa.Connection, schema: str | None) -> dict[str, str]:
    """Each table's storage engine."""
    rows = connection.exec_driver_sql(
        "SELECT table_name, engine FROM information_schema.tables "
        "WHERE table_schema = %s AND table_type <> 'VIEW'",
        (schema,),
    )
    return {row[0]: row[1] for row in rows}


class Change:
    def __init__(
        self, backend: Backend, connection: sa.Connection, changes: Changes, needs_keys: bool
    ) -> None:
        self._backend, self._connection, self._changes = backend, connection, changes
        self._needs_keys = needs_keys  # whether the server refuses a table with no primary key
        self._tables = [*changes.tables, *changes.dropped]
        self._schema = self._tables[0].schema
        self._engines = engines(connection, self._schema)
        self._leftovers = list(filter(_is_spare, self._engines))  # of a run that was killed
        self._name = connection.dialect.identifier_preparer.format_table

    def refuse_losses(self) -> None:
        changes, stored = self._changes, self._engines
        for table in (*changes.edited, *changes.altered):
            engine = stored.get(table.name) or stored.get(table.name.lower(), "InnoDB")
            if engine != "InnoDB":
                raise JobError(
                    f"{table.name} uses the engine {engine}, which cannot publish "
                    "atomically. Change it with ALTER TABLE ... ENGINE = InnoDB."
                )
        if self._leftovers and (stranded := self._attached(self._leftovers)):
            raise JobError(
                f"An earlier emfit left {', '.join(stranded)} with an outdated copy of a table "
                f"({listed(self._leftovers)}). Drop what is named, and create it again for the "
                "table itself."
            )
        # New columns in place of old ones need a swap, which takes in every table of the step.
        if changes.reshaped and (lost := self._attached(each.name for each in self._tables)):
            raise would_lose(changes.reshaped[0].name, lost)

    def applying(self) -> AbstractContextManager[dict[str, sa.Table]]:
        """As `Backend.changing`."""
        self.refuse_losses()
        self._drop(self._leftovers)
        needs_ddl = len(self._changes.edited) < len(self._tables)
        if needs_ddl and not self._attached(each.name for each in self._tables):
            return self._swapping()
        return self._in_place()

    @contextmanager
    def _in_place(self) -> Iterator[dict[str, sa.Table]]:
        """Keep the tables themselves, and with them users' triggers and foreign keys.

        All DDL stands outside the transaction, and the next run copes with wherever it stopped.
        """
        connection, changes = self._connection, self._changes
        new = _spares(changes.created, "new")
        for table in changes.dropped:
            connection.execute(DropTable(table))
        for table in new.values():
            self._create(table)
        for table in changes.altered:
            marked = table.to_metadata(sa.MetaData())
            for column in marked.columns:
                column.comment = UNFINISHED
            self._backend.add_columns(connection, marked)
        yield {table.name: table for table in changes.tables} | new
        connection.commit()
        if new:
            self._rename((new[table.name], table) for table in changes.created)
        for table in changes.altered:
            self._backend.comment(connection, table)

    @contextmanager
    def _swapping(self) -> Iterator[dict[str, sa.Table]]:
        """Change copies of the tables, and swap them all in one RENAME.

        Grants and views refer to tables by name here, so they carry over.
        """
        connection, changes = self._connection, self._changes
        new, old = _spares(changes.tables, "new"), _spares(self._tables, "old")
        try:
            for table in (*changes.created, *changes.reshaped):
                self._create(new[table.name])
            for table in (*changes.altered, *changes.edited):
                self._copy(table, new[table.name])
            for table in changes.altered:
                self._backend.add_columns(connection, new[table.name])
                self._backend.comment(connection, new[table.name])
            yield new
            connection.commit()
            if new:  # a renamed table would still count as empty, and a join to it gets no index
                names = ", ".join(map(self._name, new.values()))
                run_ddl(connection, f"ANALYZE LOCAL TABLE {names}")
            away = [(each, old[each.name]) for each in self._tables if each not in changes.created]
            self._rename([*away, *((new[each.name], each) for each in changes.tables)])
        finally:
            # Whatever cannot be dropped now is dropped by the next run.
            with suppress(DBAPIError):
                if not connection.invalidated:
                    connection.rollback()
                    self._drop(spare.name for spare in (*new.values(), *old.values()))

    def _attached(self, names: Iterable[str]) -> list[str]:
        """The triggers on these tables and the foreign keys from or to them, in words."""
        key = str.lower if self._backend.names_ignore_case else str
        wanted, place = set(map(key, names)), {"schema": self._schema}
        found = [
            f"the trigger {trigger} on {table}"
            for table, trigger in self._connection.execute(_TRIGGERS, place)
            if key(table) in wanted
        ]
        for *ends, constraint, table in self._connection.execute(_FOREIGN_KEYS, place):
            if any(end and key(end) in wanted for end in ends):
                found.append(f"the foreign key {constraint} of {table}")
        return found

    def _create(self, table: sa.Table) -> None:
        keyed = table.to_metadata(sa.MetaData())
        if self._needs_keys:
            keyed.append_column(sa.Column("emfit_key", _HiddenKey()))
        self._connection.execute(CreateTable(keyed))

    def _copy(self, table: sa.Table, copy: sa.Table) -> None:
        connection, source, target = self._connection, self._name(table), self._name(copy)
        keys = f"SHOW KEYS FROM {source} WHERE key_name = 'PRIMARY'"
        if self._needs_keys and not connection.exec_driver_sql(keys, ()).all():
            # It was made before the server asked for keys.
            key = f"emfit_key {_HiddenKey().get_col_spec()}"
            storage = " ".join(f"{option} = {value}" for option, value in STORAGE.items())
            run_ddl(connection, f"CREATE TABLE {target} ({key}) {storage} SELECT * FROM {source}")
        else:
            run_ddl(connection, f"CREATE TABLE {target} LIKE {source}")
            run_ddl(connection, f"INSERT {target} SELECT * FROM {source}")

    def _rename(self, moves: Iterable[tuple[sa.Table, sa.Table]]) -> None:
        steps = (f"{self._name(source)} TO {self._name(target)}" for source, target in moves)
        run_ddl(self._connection, f"RENAME TABLE {', '.join(steps)}")

    def _drop(self, spares: Iterable[str]) -> None:
        if names := [self._name(sa.table(each, schema=self._schema)) for each in spares]:
            run_ddl(self._connection, f"DROP TABLE IF EXISTS {', '.join(names)}")


def _is_spare(name: str) -> bool:
    return name.startswith((f"{_SPARE}new", f"{_SPARE}old")) and name[-5:].isdigit()


def _spares(tables: Iterable[sa.Table], tag: str) -> dict[str, sa.Table]:
    """By the name of each of `tables`, its like under a name that marks it as a spare."""
    return {
        table.name: table.to_metadata(sa.MetaData(), name=f"{_SPARE}{tag}{at:05}")
        for at, table in enumerate(tables)
    }
