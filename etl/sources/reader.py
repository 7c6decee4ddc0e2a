"""Reading an analysis's sources from one snapshot."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
import sqlalchemy as sa
from sqlalchemy.types import NullType

from ..database import portable
from ..database.address import Address, source_address
from ..database.backends.generic import Cases
from ..database.config import DatabaseSettings
from ..database.connection import Database, connect
from ..database.values import AnyNumber, NumericBoolean, Type
from ..errors import DataError, JobError, quotes_withheld
from ..values.categories import as_booleans, as_number
from ..values.columns import match_column, positions
from ..values.privacy import fetched
from .catalog import describe, find_table
from .file_queries import selected_columns, with_views
from .files.file_source import FileSource
from .files.frames import category_orders
from .files.names import FileQuery, Wanted
from .files.staging import Stage, Staged
from .linked import LinkedSource
from .roles import Roles, SecondLook
from .specs import SourceSpec, describe_source, is_file, reads_files
from .sql_text import Query, bound, query_text
from .totals import check_window, holds
from .totals.stored import StoredRecords

_NUMBER = sa.Integer | sa.Float | sa.Numeric
_MOST_WORDS = 100_000
_MOST_KEPT_BYTES = 1_000_000_000


class _InOrder(sa.Text):
    """The type of a pandas Categorical, which gets its order back when it is fetched."""

    def __init__(self, dtype: pd.CategoricalDtype | None = None) -> None:
        super().__init__()
        self.dtype = dtype


@dataclass(frozen=True)
class Source:
    """A table, query or file, with the columns that were asked for under the job's spelling."""

    label: str  # for messages
    relation: sa.FromClause
    columns: Mapping[str, sa.ColumnElement[Any]]
    types: Mapping[str, Type]
    enforces_types: bool
    others: Sequence[str] = ()  # unused columns of text, where the roles ask to see them
    # For a message: the commonest values of a column that are not numbers, with their rows.
    words: Callable[..., Mapping[Any, float]] = lambda name: {}
    orders: Mapping[str, pd.CategoricalDtype] = field(default_factory=dict)

    def column(self, name: str) -> sa.ColumnElement[Any]:
        return self.columns[name]

    def type_of(self, name: str) -> Type:
        """A portable type. It is NullType where none is declared, and the values then decide."""
        return self.types[name]

    def is_numeric(self, name: str) -> bool | None:
        """None where the backend cannot tell."""
        is_number = isinstance(self.types[name], _NUMBER | AnyNumber)
        if not self.enforces_types or (isinstance(self.types[name], NullType) and not is_number):
            return None
        return is_number


@dataclass(frozen=True)
class _Opened:
    """A source with all of its columns, under its own spellings."""

    relation: sa.TableClause | Query
    types: Mapping[str, Type]
    repeated: Sequence[str] = ()  # the names that a query gives to several columns
    is_checked: bool = False  # its first and last rows have been searched for totals
    can_seek: bool = False  # its last rows are reached without a scan

    def spelling(self, name: str, label: str) -> str:
        spelling = match_column(list(self.types), name, label)
        if spelling.casefold() in map(str.casefold, self.repeated):
            raise JobError(
                f"{label} has more than one column {name!r}. Select just one of them, or "
                "rename the others with AS."
            )
        return spelling


class Reader:
    def __init__(
        self,
        database: Database,
        params: Mapping[str, object],
        roles: Roles | None = None,
        cleanup: ExitStack | None = None,
    ) -> None:
        self.roles = roles or Roles()
        self._cleanup = cleanup or ExitStack()
        self._staged: list[Staged] = []
        self._stored: list[StoredRecords] = []
        self._skips: list[sa.Select[Any]] = []
        self._skipped_by: set[str] = set()
        self.address = database.address
        self._database = database
        self._backend = database.backend
        self._connection = database.connection
        self.params = params
        self._labels: list[str] = []
        self._queries: list[tuple[Query, str]] = []

    def source(self, spec: SourceSpec, columns: Sequence[str], rest: bool = False) -> Source:
        """Find `spec` and its `columns`, whatever their case. With `rest`, its others too."""
        label = describe_source(spec)
        self._labels.append(label)
        alias = f"source_{len(self._labels)}"
        if isinstance(spec, LinkedSource):
            spec = spec.rows([*columns, *self.roles.skipped])
        if is_file(spec):
            opened = self._open_file(spec, columns, rest, label)
        elif (sql := query_text(str(spec), self._database.address.folder)) is not None:
            opened = self._open_query(sql, columns, label, alias)
        else:
            opened = self._open_table(str(spec), label)
        found = opened.types
        skipped = [name for name in self.roles.skipped if positions(list(found), name)]
        asked = [*columns, *self.roles.also(list(found)), *skipped]
        actual = {name: opened.spelling(name, label) for name in asked}
        others = self._look_for_totals(opened, list(actual.values()), label, alias)
        unasked = found if rest or self.roles.whole else others
        actual = {**{name: name for name in unasked}, **actual}
        relation = _with_columns(opened.relation, alias, actual.values())
        types = {name: found[spelling] for name, spelling in actual.items()}
        if skipped:
            marking = {name: (relation.c[actual[name]], types[name]) for name in skipped}
            relation = self._without_skipped(relation, marking, alias)
        readable = {
            name: self._backend.readable(relation.c[spelling], types[name])
            for name, spelling in actual.items()
        }
        source = Source(label, relation, readable, types, self._backend.enforces_types, others)
        orders = category_orders(spec, columns) if isinstance(spec, pd.DataFrame) else {}
        return replace(source, words=partial(self._words, source), orders=orders)

    def value_labels(self, name: str) -> dict[float, str]:
        """What a statistical file says that the numbers in a column mean; else nothing."""
        labels = {own: each for file in self._staged for own, each in file.value_labels.items()}
        places = positions(list(labels), name)
        return dict(list(labels.values())[places[0]]) if places else {}

    def left_out(self) -> int:
        """How many rows of the sources were not records, and so are in no query's answer."""
        for name in self.roles.skipped.keys() - self._skipped_by - {*self.roles.skipped_elsewhere}:
            raise JobError(f"skip_rows: {' and '.join(self._labels)} has no column {name!r}.")
        skipped = sum(int(self.fetch(query).to_numpy()[0, 0]) for query in self._skips)
        return skipped + sum(each.left_out for each in self._staged)

    def exact(self, source: Source, name: str) -> sa.ColumnElement[Any]:
        """The column for GROUP BY, DISTINCT and joins: no collation merges two of its values."""
        kind = source.type_of(name)
        column = self._backend.exact(self._connection, source.column(name), kind)
        if name in source.orders:
            return sa.type_coerce(column, _InOrder(source.orders[name]))
        return (
            sa.type_coerce(column, NumericBoolean())
            if isinstance(kind, sa.Boolean | NumericBoolean)
            else column
        )

    def exactly(self, column: Any, kind: Type) -> sa.ColumnElement[Any]:
        """`exact`, for a column that holds a source's values."""
        return self._backend.exact(self._connection, sa.type_coerce(column, NullType()), kind)

    def index_key(self, expression: Any, kind: Type) -> sa.ColumnElement[Any] | None:
        """What a join of two subqueries on `expression` must also compare to be fast, if any."""
        return self._backend.index_key(expression, kind)

    def index_hash(self, texts: Sequence[Any]) -> sa.ColumnElement[Any] | None:
        return self._backend.index_hash(texts)

    @property
    def slow_join(self) -> str | None:
        """The kind of join, inner or outer, that takes quadratic time here, if either does."""
        return self._backend.slow_join

    def each_with(self, rows: sa.FromClause, few: sa.FromClause) -> sa.Join:
        """Every one of `rows` with every one of a `few`, such that `rows` are read only once."""
        return rows.join(few, portable.ONE == portable.ONE, isouter=self._backend.rescans_joins)

    def computed_once(self, query: sa.Select[Any]) -> sa.Select[Any]:
        """For a subquery whose costly columns are each used several times."""
        return query.offset(portable.ZERO) if self._backend.repeats_subqueries else query

    def bits_seen(self, cases: Cases) -> sa.ColumnElement[int]:
        """An aggregate: the sum of the bits whose condition some row meets. No row meets two."""
        return self._backend.bits_seen(cases)

    def fetch(self, query: sa.Select[Any]) -> pd.DataFrame:
        """The answer, with no value rounded: integers stay integers beside NULLs."""
        rows = self._fetch(query)
        for records in self._stored:
            records.check(rows)
        return rows

    def parse_once(self) -> None:
        """Keep the text files that are open in memory, ahead of several scans, if they fit."""
        if sum(file.text_bytes for file in self._staged) > _MOST_KEPT_BYTES:
            return
        with self._reading():
            for at, file in enumerate(self._staged, 1):
                if file.text_bytes:
                    view, run = f"emfit_file_{at}", self._connection.exec_driver_sql
                    run(f"CREATE TEMP TABLE {view}_rows AS FROM {view}")
                    run(f"CREATE OR REPLACE TEMP VIEW {view} AS FROM {view}_rows")

    @contextmanager
    def _reading(self) -> Iterator[None]:
        subject = " and ".join(dict.fromkeys(self._labels)) or "A query"
        try:
            with self._database.translated(subject):
                yield
        except JobError as error:
            # The SQL was accepted when it was described, so a "name" in this may be a cell.
            raise JobError(quotes_withheld(error, after=subject)) from None
        except DataError:
            if any(each.is_trusted for each in self._staged):
                raise SecondLook from None
            raise

    def _fetch(self, query: sa.Select[Any]) -> pd.DataFrame:
        with self._reading():
            rows = self._backend.fetch(self._connection, query)
        fetched(rows)
        for name, selected in zip(rows.columns, query.selected_columns, strict=False):
            if isinstance(selected.type, NumericBoolean):
                rows[name] = as_booleans(rows[name])
            elif isinstance(selected.type, _InOrder):
                rows[name] = pd.Categorical(rows[name], dtype=selected.type.dtype)
        return rows

    def render(self, query: sa.Select[Any]) -> str:
        """The SQL with its parameters written in, to be read or pasted into a SQL client."""
        dialect = self._connection.dialect
        sql = str(query.compile(dialect=dialect, compile_kwargs={"literal_binds": True}))
        return sql.replace("%%", "%") if dialect.paramstyle in ("format", "pyformat") else sql

    def _open_file(
        self, spec: SourceSpec, columns: Sequence[str], rest: bool, label: str
    ) -> _Opened:
        needs_rest = self.roles.whole or self.roles.is_counted or bool(self.roles.skipped)
        view = self._stage(spec, Wanted(columns, rest or needs_rest, self.roles.also), label)
        windows = self._staged[-1].windows
        for window in windows if self.roles.check_totals else ():
            check_window(window, self.roles, label)
        relation = sa.table(sa.quoted_name(view, False))
        found = describe(self._database, relation, label)
        return _Opened(relation, found, is_checked=bool(windows), can_seek=not windows)

    def _open_query(self, sql: str, columns: Sequence[str], label: str, alias: str) -> _Opened:
        if (native := self._backend.staging_connection(self._connection)) is not None:
            typed = FileQuery(sql, [*columns, *selected_columns(sql)])
            every = Wanted((), rest=True)
            with self._database.translated(label):
                sql = with_views(
                    sql, lambda path: self._stage(path, every, repr(path), typed), native
                )
        query = bound(sql, self.params, self._backend, label)
        self._keep_apart(label, query, sql)
        found = describe(self._database, query.subquery(alias), label)
        with self._database.translated(label):
            repeated = self._backend.repeated(self._connection, query.text, list(found))
        return _Opened(query, found, repeated)

    def _open_table(self, name: str, label: str) -> _Opened:
        self._keep_apart(label, Query(sa.text("")), f"FROM {name}")
        table, found = find_table(self._database, name, label)
        return _Opened(table, found, can_seek=self._backend.can_seek(self._connection, name))

    def _look_for_totals(
        self, opened: _Opened, used: Sequence[str], label: str, alias: str
    ) -> list[str]:
        """Watch single records. For counts, return the unused columns that the GROUP BY checks."""
        if not self.roles.check_totals or (opened.is_checked and not self.roles.is_counted):
            return []
        unused = self._unused(opened.relation, opened.types, [*used, *opened.repeated], label)
        if self.roles.is_counted:
            return [name for name in unused if self._is_text(opened.types[name])]
        names = [name for name in opened.types if name in (*used, *unused)]
        relation = _with_columns(opened.relation, alias, names)
        columns = {name: relation.c[name] for name in names}
        text = [name for name in names if self._is_text(opened.types[name])]
        self._stored.append(
            StoredRecords(
                label, relation, columns, text, used, opened.can_seek, self.roles, self._fetch
            )
        )
        return []

    def _without_skipped(
        self, relation: sa.FromClause, marking: Mapping[str, tuple[Any, Type]], alias: str
    ) -> sa.FromClause:
        """`marking` has the column and the type of each key of `skip_rows` that is here."""
        is_skipped = sa.or_(
            *(holds(*column, self.roles.skipped[name]) for name, column in marking.items())
        )
        self._skipped_by.update(marking)
        self._skips.append(sa.select(sa.func.count()).select_from(relation).where(is_skipped))
        is_record = portable.flag(is_skipped) == portable.ZERO
        return sa.select(*relation.c).where(is_record).subquery(f"{alias}_kept")

    def _is_text(self, kind: Type) -> bool:
        return isinstance(kind, sa.Text if self._backend.enforces_types else sa.Text | NullType)

    def _unused(
        self, relation: Any, found: Mapping[str, Type], used: Sequence[str], label: str
    ) -> list[str]:
        """The other columns of text or numbers."""
        names = [
            name
            for name, kind in found.items()
            if (self._is_text(kind) or isinstance(kind, _NUMBER)) and not positions(used, name)
        ]
        if names and isinstance(relation, Query) and self._backend.enforces_types:
            try:
                describe(
                    self._database,
                    sa.select(_with_columns(relation, "q", names)).subquery("r"),
                    label,
                )
            except JobError:  # a join has two columns of one name
                return []
        return names

    def _words(self, source: Source, name: str, most: int = _MOST_WORDS) -> dict[Any, float]:
        cells = sa.select(self.exact(source, name).label("cell")).subquery("cells")
        rows = sa.func.count().label("row_count")
        query: Any = sa.select(cells.c.cell, rows).group_by(cells.c.cell).order_by(rows.desc())
        found = self.fetch(query.limit(most)).dropna().to_numpy(object)
        return {value: count for value, count in found if math.isnan(as_number(value))}

    def _stage(self, spec: Any, wanted: Wanted, label: str, query: FileQuery | None = None) -> str:
        """Make a view of a file or a frame, and return what a FROM clause calls it."""
        native = self._backend.staging_connection(self._connection)
        if native is None:
            raise JobError(
                f"{label} is read by DuckDB, and cannot be joined to a source in "
                f"{self._database.address.label}. Load it there with `emfit load`."
            )
        source = FileSource(path=spec) if isinstance(spec, str) else spec
        name = f"emfit_file_{len(self._staged) + 1}"
        with self._database.translated(label):
            stage = Stage(native, self._cleanup, self.roles, query)
            staged = stage.source(source, self._database.address.folder, name, wanted)
        self._staged.append(staged)
        if not self.roles.whole:
            return name
        if staged.query is None or staged.is_copied:
            raise JobError(
                f"A query cannot read {label} as emfit does. Load it with `emfit load`, and name "
                "the table as the source."
            )
        return f"({staged.query})"

    def _keep_apart(self, label: str, query: Query, sql: str) -> None:
        """Two sources may meet in one statement, and then share one WITH clause."""
        for other, other_sql in self._queries:
            if shared := query.names_used_by(other_sql) + other.names_used_by(sql):
                raise JobError(
                    f"{label} and {self._labels[0]} both use the name {shared[0]!r}, which a WITH "
                    "clause defines. This database cannot keep the two apart, so rename one."
                )
        self._queries.append((query, sql))


def _with_columns(relation: Any, alias: str, names: Iterable[str]) -> sa.FromClause:
    columns: list[Any] = [sa.column(sa.quoted_name(name, True)) for name in dict.fromkeys(names)]
    if isinstance(relation, Query):
        return relation.subquery(alias, *columns)
    return sa.table(relation.name, *columns).alias(alias)


@contextmanager
def open_reader(
    database: DatabaseSettings,
    folder: Path,
    params: Mapping[str, object],
    specs: Sequence[SourceSpec],
    roles: Roles | None = None,
) -> Iterator[Reader]:
    """A reader for `specs`. Where all of them read files, it needs no database."""
    in_database = [spec for spec in specs if not reads_files(spec, folder)]
    named = None if all(map(is_file, specs)) else source_address(database, folder)
    if in_database and named is None:
        raise JobError(
            f"{describe_source(in_database[0])} is not a data file, so it needs a database. "
            "Add url under [database], or pass --db."
        )
    # A query may join its files to the tables of a DuckDB database.
    if named is None or not (in_database or _is_duckdb_file(named)):
        named = Address(sa.URL.create("duckdb"), folder, database.lock_timeout)
    with ExitStack() as cleanup, connect(named) as connected:
        yield Reader(connected, params, roles, cleanup)


def _is_duckdb_file(address: Address) -> bool:
    return address.url.drivername == "duckdb" and bool(address.file and address.file.exists())
