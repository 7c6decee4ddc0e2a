"""Data files and DataFrames as temporary views of a DuckDB connection."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb
import pandas as pd

from ...errors import DataError, JobError
from ..roles import Roles
from .cells import TextCells, Typist
from .file_source import FileSource
from .formats import DELIMITED, PARQUET, WORKBOOK, format_of, matching_files, unpacked
from .frames import Held, ValueLabels, frame_columns
from .layout import Window
from .names import FileQuery, Wanted, choose, column_names, identifier
from .parquet import parquet_query

# Below this, a look at every cell takes less time than starting again would.
TRUSTED_BYTES = 4_000_000


@dataclass(frozen=True)
class Staged:
    query: str | None = None  # the view's SELECT, if another connection could run it too
    windows: Sequence[Window] = ()  # one for each file, but none for Parquet
    left_out: int = 0  # rows under the header that are not records
    is_trusted: bool = False  # the view fails at a cell that is unlike the first rows
    is_copied: bool = False  # `query` reads a temporary copy
    value_labels: ValueLabels = field(default_factory=dict)
    text_bytes: int = 0  # that each query parses again


@dataclass(frozen=True)
class Stage:
    """Its views last until `cleanup` is closed, which deletes any copies that they read.

    `connection` must not be in a transaction, which a first try at an untidy file would abort.
    """

    connection: duckdb.DuckDBPyConnection
    cleanup: ExitStack
    roles: Roles = field(default_factory=Roles)
    query: FileQuery | None = None
    copies: list[Path] = field(default_factory=list)  # the folders that hold them

    def source(
        self, source: FileSource | pd.DataFrame, folder: Path, name: str, wanted: Wanted
    ) -> Staged:
        """Create the view `name`, with the `wanted` columns under the spellings given."""
        if isinstance(source, pd.DataFrame):
            held = frame_columns(source, wanted)
            return self._held(held, FileSource(path="The DataFrame"), name, wanted)
        staged = self.files(matching_files(source.path, folder), source, name, wanted)
        # Columns with no values have no type, and a complaint about that would mislead.
        query = f"SELECT 1 FROM {identifier(name)} LIMIT 1"
        if not (staged.is_trusted or self.connection.execute(query).fetchall()):
            raise DataError(f"{source.path!r} is empty: it has column names but no records.")
        return staged

    def files(self, paths: Sequence[Path], source: FileSource, name: str, wanted: Wanted) -> Staged:
        """`source` for files that are already found, all in one format."""
        try:
            staged = self._files([unpacked(p, self._scratch) for p in paths], source, name, wanted)
        except OSError as error:
            raise JobError(f"Cannot read {source.path}: {error.strerror or error}.") from None
        return replace(staged, is_copied=bool(self.copies))

    def _files(
        self, paths: Sequence[Path], source: FileSource, name: str, wanted: Wanted
    ) -> Staged:
        form = format_of(source, paths)
        if form is DELIMITED:
            return self._text(paths, source, name, wanted)
        if form is PARQUET:
            is_glob = len(paths) > 1 or "*" in source.path
            query = parquet_query(self.connection, paths, wanted, partitioned=is_glob)
            self.connection.execute(f"CREATE TEMP VIEW {identifier(name)} AS {query}")
            return Staged(query)
        if form is WORKBOOK:
            if len(paths) > 1:
                raise JobError(
                    f"{source.path} matches {len(paths)} workbooks, which cannot be read as one "
                    "table. Name one, or join them with UNION ALL in a query."
                )
            from .sheets import sheet_columns

            return self._held(sheet_columns(paths[0], source, wanted), source, name, wanted)
        from .statistical import statistical_columns

        held = statistical_columns(paths, source, wanted, self.roles, self.query)
        return self._held(held, source, name, wanted)

    def _scratch(self) -> Path:
        self.copies.append(Path(self.cleanup.enter_context(TemporaryDirectory(prefix="emfit-"))))
        return self.copies[-1]

    def _text(self, paths: Sequence[Path], source: FileSource, name: str, wanted: Wanted) -> Staged:
        from .delimited import text_cells
        from .text_file import inspect

        files = [inspect(path, source, wanted.columns) for path in paths]
        header = column_names(files[0].header)
        choose(header, Wanted(source.text), paths[0].name)  # reports a misspelt name
        unnamed = [n for n, cell in zip(header, files[0].header, strict=True) if not cell.strip()]
        size = sum(path.stat().st_size for path in paths)
        # As (trusting, tidy), from the fastest to the one that names a bad line.
        ways = [(False, False), (False, True)]
        if source.ragged or any(file.footer_rows for file in files):
            del ways[0]
        elif self.roles.trusting and size > TRUSTED_BYTES:
            ways.insert(0, (True, False))
        for trusting, tidy in ways:
            try:
                cells, left_out = text_cells(
                    self.connection, files, source, wanted, self._scratch, trusting, tidy
                )
                if wanted.columns is None and unnamed:
                    cells = self._without_empty(cells, unnamed)
                roles = replace(self.roles, trusting=trusting)
                typed = Typist(self.connection, cells, source, roles, wanted.columns).expressions()
            except duckdb.InvalidInputException:
                continue  # DuckDB's own message quotes the row
            query = self._create_view(name, typed, cells.relation)
            windows = [file.window for file in files]
            return Staged(query, windows, left_out, trusting, text_bytes=size)
        raise DataError(f"{source.path} cannot be read as delimited text. Save it again.")

    def _without_empty(self, cells: TextCells, names: Sequence[str]) -> TextCells:
        """Leave out those of `names` that hold nothing: margins, saved as extra separators."""
        counts = ", ".join(f"count({cells.columns[name]})" for name in names)
        (found,) = self.connection.execute(f"SELECT {counts} FROM {cells.relation}").fetchall()
        empty = {name for name, count in zip(names, found, strict=True) if not count}
        return replace(cells, columns={n: c for n, c in cells.columns.items() if n not in empty})

    def _held(self, held: Held, source: FileSource, name: str, wanted: Wanted) -> Staged:
        data, typed, untyped, stored = {}, {}, {}, {}
        for index, (column_name, column) in enumerate(held.columns.items()):
            data[f"v{index}"] = column.values
            typed[column_name] = value = column.expression(f"v{index}")
            if column.stored_numbers is not None:
                data[f"s{index}"] = column.stored_numbers
                untyped[column_name], stored[column_name] = (
                    f"nullif(trim({value}), '')",
                    f"s{index}",
                )
        frame = identifier(f"{name}_frame")
        self.connection.register(f"{name}_frame", pd.DataFrame(data, copy=False))
        if untyped:
            cells = TextCells(Path(source.path).name, frame, untyped, stored)
            roles = replace(self.roles, trusting=False)
            typed |= Typist(self.connection, cells, source, roles, wanted.columns).expressions()
        self._create_view(name, typed, frame)
        return Staged(None, held.windows, held.left_out, value_labels=held.value_labels)

    def _create_view(self, name: str, typed: Mapping[str, str], relation: str) -> str:
        # Aliases come after the query, so that a column named c0 cannot shadow one inside it.
        aliases = ", ".join(map(identifier, typed))
        query = f"FROM (SELECT {', '.join(typed.values())} FROM {relation}) AS typed({aliases})"
        self.connection.execute(f"CREATE TEMP VIEW {identifier(name)} AS {query}")
        return query
