"""Reading an analysis's sources from one snapshot."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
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
from ..database.config import DatabaseSettings
from ..database.connection import Database, connect
from ..database.values import AnyNumber, NumericBoolean, Type
from ..errors import DataError, JobError, quotes_withheld
from ..values.categories import as_booleans, as_number
from ..values.columns import positions
from ..values.privacy import fetched
from .files.frames import category_orders
from .files.names import Wanted
from .linked import LinkedSource
from .opening import Opened, Opener
from .roles import Roles, SecondLook
from .skipping import holds
from .specs import SourceSpec, describe_source, is_file, reads_files
from .totals.records import StoredRecords, check_window

_NUMBER = sa.Integer | sa.Float | sa.Numeric
_MOST_WORDS = 100_000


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


class Reader:
    def __init__(
        self,
        database: Database,
        params: Mapping[str, object],
        roles: Roles | None = None,
        cleanup: ExitStack | None = None,
    ) -> None:
        self.roles, self.params, self.address = roles or Roles(), params, database.address
        self._database, self.backend = database, database.backend
        self._connection = database.connection
        self._opener = Opener(database, params, self.roles, cleanup or ExitStack())
        self._labels: list[str] = []
        self._stored: list[StoredRecords] = []
        self._skips: list[sa.Select[Any]] = []  # each counts a source's skipped rows
        self._skipped_by: set[str] = set()

    def source(self, spec: SourceSpec, columns: Sequence[str], rest: bool = False) -> Source:
        """Find `spec` and its `columns`, whatever their case. With `rest`, its others too."""
        roles, label = self.roles, describe_source(spec)
        self._labels.append(label)
        alias = f"source_{len(self._labels)}"
        if isinstance(spec, LinkedSource):
            spec = spec.rows([*columns, *roles.skipped])
        needs_rest = rest or roles.whole or roles.is_counted or bool(roles.skipped)
        opened = self._opener.open(spec, Wanted(columns, needs_rest, roles.also), label, alias)
        names = list(opened.types)
        skipped = [name for name in roles.skipped if positions(names, name)]
        actual = {name: opened.own_name(name) for name in (*columns, *roles.also(names), *skipped)}
        others = self._look_for_totals(opened, list(actual.values()), alias)
        actual = {name: name for name in (names if rest or roles.whole else others)} | actual
        relation = opened.with_columns(list(actual.values()), alias)
        types = {name: opened.types[spelling] for name, spelling in actual.items()}
        if skipped:
            tests = (holds(relation.c[actual[x]], types[x], roles.skipped[x]) for x in skipped)
            relation = self._without(relation, sa.or_(*tests), alias)
            self._skipped_by.update(skipped)
        readable = {
            name: self.backend.readable(relation.c[spelling], types[name])
            for name, spelling in actual.items()
        }
        source = Source(label, relation, readable, types, self.backend.enforces_types, others)
        orders = category_orders(spec, columns) if isinstance(spec, pd.DataFrame) else {}
        return replace(source, words=partial(self._words, source), orders=orders)

    def value_labels(self, name: str) -> dict[float, str]:
        """What a statistical file says that the numbers in a column mean; else nothing."""
        files = self._opener.staged.values()
        labels = {own: each for file in files for own, each in file.value_labels.items()}
        places = positions(list(labels), name)
        return dict(list(labels.values())[places[0]]) if places else {}

    def left_out(self) -> int:
        """How many rows of the sources were not records, and so are in no query's answer."""
        for name in self.roles.skipped.keys() - self._skipped_by - {*self.roles.skipped_elsewhere}:
            raise JobError(f"skip_rows: {' and '.join(self._labels)} has no column {name!r}.")
        skipped = sum(int(self.fetch(query).to_numpy()[0, 0]) for query in self._skips)
        return skipped + sum(file.left_out for file in self._opener.staged.values())

    def exact(self, source: Source, name: str) -> sa.ColumnElement[Any]:
        """The column for GROUP BY, DISTINCT and joins: no collation merges two of its values."""
        kind = source.type_of(name)
        column = self.backend.exact(self._connection, source.column(name), kind)
        if name in source.orders:
            return sa.type_coerce(column, _InOrder(source.orders[name]))
        return (
            sa.type_coerce(column, NumericBoolean())
            if isinstance(kind, sa.Boolean | NumericBoolean)
            else column
        )

    def exactly(self, column: Any, kind: Type) -> sa.ColumnElement[Any]:
        """`exact`, for a column that holds a source's values."""
        return self.backend.exact(self._connection, sa.type_coerce(column, NullType()), kind)

    def each_with(self, rows: sa.FromClause, few: sa.FromClause) -> sa.Join:
        """Every one of `rows` with every one of a `few`, such that `rows` are read only once."""
        return rows.join(few, portable.ONE == portable.ONE, isouter=self.backend.rescans_joins)

    def computed_once(self, query: sa.Select[Any]) -> sa.Select[Any]:
        """For a subquery whose costly columns are each used several times."""
        return query.offset(portable.ZERO) if self.backend.repeats_subqueries else query

    def fetch(self, query: sa.Select[Any]) -> pd.DataFrame:
        """The answer, with no value rounded: integers stay integers beside NULLs."""
        rows = self._fetch(query)
        for records in self._stored:
            records.check(rows)
        return rows

    def parse_once(self) -> None:
        """Keep the text files that are open in memory, ahead of several scans, if they fit."""
        with self._reading():
            self._opener.keep_in_memory()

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
            if any(each.is_trusted for each in self._opener.staged.values()):
                raise SecondLook from None
            raise

    def _fetch(self, query: sa.Select[Any]) -> pd.DataFrame:
        with self._reading():
            rows = self.backend.fetch(self._connection, query)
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

    def _look_for_totals(self, opened: Opened, used: Sequence[str], alias: str) -> list[str]:
        """Watch single records. For counts, return the unused columns that the GROUP BY checks."""
        roles, types = self.roles, opened.types
        if not roles.check_totals:
            return []
        for window in opened.windows:
            check_window(window, roles, opened.label)
        if opened.windows and not roles.is_counted:
            return []
        text_type = sa.Text if self.backend.enforces_types else sa.Text | NullType
        text = [name for name, kind in types.items() if isinstance(kind, text_type)]
        unused = [
            name
            for name, kind in types.items()
            if isinstance(kind, text_type | _NUMBER)
            and not positions([*used, *opened.repeated], name)
        ]
        if not self._opener.can_select(opened, unused):
            unused = []
        if roles.is_counted:
            return [name for name in unused if name in text]
        names = [name for name in types if name in (*used, *unused)]
        relation, text = opened.with_columns(names, alias), [x for x in text if x in names]
        self._stored.append(
            StoredRecords(opened.label, relation, text, used, opened.can_seek, roles, self._fetch)
        )
        return []

    def _without(
        self, relation: sa.FromClause, is_skipped: sa.ColumnElement[bool], alias: str
    ) -> sa.FromClause:
        self._skips.append(sa.select(sa.func.count()).select_from(relation).where(is_skipped))
        is_record = portable.flag(is_skipped) == portable.ZERO
        return sa.select(*relation.c).where(is_record).subquery(f"{alias}_kept")

    def _words(self, source: Source, name: str, most: int = _MOST_WORDS) -> dict[Any, float]:
        cells = sa.select(self.exact(source, name).label("cell")).subquery("cells")
        rows = sa.func.count().label("row_count")
        query: Any = sa.select(cells.c.cell, rows).group_by(cells.c.cell).order_by(rows.desc())
        found = self.fetch(query.limit(most)).dropna().to_numpy(object)
        return {value: count for value, count in found if math.isnan(as_number(value))}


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
