"""A file, a frame, a query or a table as a relation of one connection, with its columns' types."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from ..database.connection import Database
from ..database.values import Type
from ..errors import JobError
from ..values.columns import match_column
from .catalog import describe, find_table
from .file_queries import selected_columns, with_views
from .files.file_source import FileSource
from .files.layout import Window
from .files.names import FileQuery, Wanted
from .files.staging import Stage, Staged
from .roles import Roles
from .specs import SourceSpec, is_file
from .sql_text import Query, bound, query_text

_MOST_KEPT_BYTES = 1_000_000_000


@dataclass(frozen=True)
class Opened:
    """A source with all of its columns, under its own spellings."""

    label: str  # for messages
    relation: sa.TableClause | Query
    types: Mapping[str, Type]
    repeated: Sequence[str] = ()  # the names that a query gives to several columns
    windows: Sequence[Window] = ()  # the ends of its files, where they have been read already
    can_seek: bool = False  # its last rows are reached without a scan

    def own_name(self, name: str) -> str:
        spelling = match_column(list(self.types), name, self.label)
        if spelling.casefold() in map(str.casefold, self.repeated):
            raise JobError(
                f"{self.label} has more than one column {name!r}. Select just one of them, or "
                "rename the others with AS."
            )
        return spelling

    def with_columns(self, names: Sequence[str], alias: str) -> sa.FromClause:
        columns: list[Any] = [sa.column(sa.quoted_name(x, True)) for x in dict.fromkeys(names)]
        if isinstance(self.relation, Query):
            return self.relation.subquery(alias, *columns)
        return sa.table(self.relation.name, *columns).alias(alias)


class Opener:
    """The views of files last until `cleanup` is closed."""

    def __init__(
        self, database: Database, params: Mapping[str, object], roles: Roles, cleanup: ExitStack
    ) -> None:
        self._database, self._params, self._roles, self._cleanup = database, params, roles, cleanup
        self._backend, self._connection = database.backend, database.connection
        self.staged: dict[str, Staged] = {}  # by the name of its view
        self._queries: list[tuple[str, Query, str]] = []  # each with its label and its SQL

    def open(self, spec: SourceSpec, wanted: Wanted, label: str, alias: str) -> Opened:
        if is_file(spec):
            view, staged = self._stage(spec, wanted, label)
            relation = sa.table(sa.quoted_name(view, False))
            types = describe(self._database, relation, label)
            return Opened(label, relation, types, (), staged.windows, can_seek=not staged.windows)
        if (sql := query_text(str(spec), self._database.address.folder)) is not None:
            return self._open_query(sql, wanted.columns or (), label, alias)
        self._keep_apart(label, Query(sa.text("")), f"FROM {spec}")
        table, types = find_table(self._database, str(spec), label)
        can_seek = self._backend.can_seek(self._connection, str(spec))
        return Opened(label, table, types, can_seek=can_seek)

    def can_select(self, opened: Opened, names: Sequence[str]) -> bool:
        """Not where a join has two columns of one name, which some databases refuse only now."""
        if not (names and isinstance(opened.relation, Query) and self._backend.enforces_types):
            return True
        query = sa.select(opened.with_columns(names, "q")).subquery("r")
        try:
            describe(self._database, query, opened.label)
        except JobError:
            return False
        return True

    def keep_in_memory(self) -> None:
        """Parse the text files once, ahead of several scans, if they fit."""
        if sum(file.text_bytes for file in self.staged.values()) > _MOST_KEPT_BYTES:
            return
        for view in (view for view, file in self.staged.items() if file.text_bytes):
            run = self._connection.exec_driver_sql
            run(f"CREATE TEMP TABLE {view}_rows AS FROM {view}")
            run(f"CREATE OR REPLACE TEMP VIEW {view} AS FROM {view}_rows")

    def _open_query(self, sql: str, columns: Sequence[str], label: str, alias: str) -> Opened:
        if (native := self._backend.staging_connection(self._connection)) is not None:
            given = FileQuery(sql, [*columns, *selected_columns(sql)])

            def view_of(path: str) -> str:
                return self._stage(path, Wanted((), rest=True), repr(path), given)[0]

            with self._database.translated(label):
                sql = with_views(sql, view_of, native)
        query = bound(sql, self._params, self._backend, label)
        self._keep_apart(label, query, sql)
        types = describe(self._database, query.subquery(alias), label)
        with self._database.translated(label):
            repeated = self._backend.repeated(self._connection, query.text, list(types))
        return Opened(label, query, types, repeated)

    def _stage(
        self, spec: Any, wanted: Wanted, label: str, query: FileQuery | None = None
    ) -> tuple[str, Staged]:
        """Make a view of a file or a frame, and return first what a FROM clause calls it."""
        native = self._backend.staging_connection(self._connection)
        if native is None:
            raise JobError(
                f"{label} is read by DuckDB, and cannot be joined to a source in "
                f"{self._database.address.label}. Load it there with `emfit load`."
            )
        source = FileSource(path=spec) if isinstance(spec, str) else spec
        view = f"emfit_file_{len(self.staged) + 1}"
        with self._database.translated(label):
            stage = Stage(native, self._cleanup, self._roles, query)
            staged = stage.source(source, self._database.address.folder, view, wanted)
        self.staged[view] = staged
        if not self._roles.whole:
            return view, staged
        if staged.query is None or staged.is_copied:
            raise JobError(
                f"A query cannot read {label} as emfit does. Load it with `emfit load`, and name "
                "the table as the source."
            )
        return f"({staged.query})", staged

    def _keep_apart(self, label: str, query: Query, sql: str) -> None:
        """Two sources may meet in one statement, and then share one WITH clause."""
        for other_label, other, other_sql in self._queries:
            if shared := query.names_used_by(other_sql) + other.names_used_by(sql):
                raise JobError(
                    f"{label} and {other_label} both use the name {shared[0]!r}, which a WITH "
                    "clause defines. This database cannot keep the two apart, so rename one."
                )
        self._queries.append((label, query, sql))
