"""Result tables as files, which appear whole or not at all and never replace an input."""

import fnmatch
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import duckdb
import pandas as pd

from ...errors import JobError, nearest
from ...sources.files.formats import is_data_file
from ...sources.files.frames import typed_column
from ...sources.files.names import identifier, literal
from ...system import staged_files
from .guide import Guide

FORMATS = ("csv", "parquet", "xlsx")

# Lists what emfit wrote in a folder, as only those files are emfit's to replace or remove.
_LISTING = ".emfit-files"
_WORKBOOK = "results.xlsx"  # where a folder is named for one
# Spreadsheets run text that starts like this as a formula. A plain number is safe.
_FORMULA = r"^\s*[-+=@]|^[\t\r]"
_PLAIN_NUMBER = r"[-+]?[0-9]+(\.[0-9]+)?"


@dataclass(frozen=True)
class Destination:
    """A workbook, a file for one table, or a folder with a file for each table."""

    path: Path
    format: str
    is_folder: bool
    inputs: Sequence[Path]  # files, and patterns of files, that must be left alone
    replace: bool  # whether files that emfit did not write may be replaced

    @classmethod
    def choose(
        cls, path: Path, format: str | None, inputs: Iterable[Path] = (), replace: bool = False
    ) -> "Destination":
        """By the ending of `path`. Whatever can be refused before there are results is."""
        if format is not None and format not in FORMATS:
            raise JobError(f"Unknown format {format!r}. {nearest(format, FORMATS)}")
        ending = path.suffix.lower().removeprefix(".")
        is_folder = path.is_dir() or ending not in FORMATS
        ends_like_file = ending.isalpha() or is_data_file(path.name)
        if is_folder and not path.is_dir() and (path.exists() or ends_like_file):
            raise JobError(f"{path} should be a folder, or end in .csv, .parquet or .xlsx.")
        if not is_folder and format not in (None, ending):
            raise JobError(f"{path.name} does not end in .{format}. Change it, or the format.")
        if is_folder and format == "xlsx":
            path, ending, is_folder = path / _WORKBOOK, "xlsx", False
        chosen = cls(path, format or "csv" if is_folder else ending, is_folder, [*inputs], replace)
        if not is_folder:
            chosen._check(path)
        return chosen

    @property
    def holds_one_table(self) -> bool:
        return not self.is_folder and self.format != "xlsx"

    def write(
        self,
        tables: Mapping[str, pd.DataFrame],
        owners: Sequence[str] = (),
        guide: Guide | None = None,
    ) -> list[Path]:
        """Write `tables`. Earlier files of the analyses `owners` go, lest they pass for current."""
        if self.holds_one_table and len(tables) > 1:
            raise JobError(
                f"{self.path.name} can hold one table, but there are {len(tables)}. "
                "Name a folder, or a workbook that ends in .xlsx."
            )
        paths = [self._file(name) for name in tables] if self.is_folder else [self.path]
        for path in paths:
            self._check(path)
        with staged_files(paths[0].parent) as scratch:
            if self.format == "xlsx":
                from .workbook import write_workbook

                write_workbook(tables, scratch / self.path.name, guide)
            else:
                for path, frame in zip(paths, tables.values(), strict=True):
                    _write_table(frame, scratch / path.name, self.format)
            if self.is_folder:
                self._update_listing(paths, owners, scratch)
        return paths

    def write_analysis(
        self, name: str, tables: Mapping[str, pd.DataFrame], main: str, guide: Guide | None = None
    ) -> list[str]:
        """Write `tables`, by suffix, or just `main` where only one fits. Returns their names."""
        suffixes = [main] if self.holds_one_table else list(tables)
        named = {f"{name}_{suffix}": tables[suffix] for suffix in suffixes}
        self.write(named, [name], guide)
        return list(named)

    def _file(self, table: str) -> Path:
        return self.path / f"{table}.{self.format}"

    def _update_listing(self, written: list[Path], owners: Sequence[str], scratch: Path) -> None:
        names = {path.name for path in written}
        for name in _listed(self.path) - names:
            path = self.path / name
            is_stale = path.suffix == f".{self.format}" and _owner(path.stem) in owners
            if is_stale and not is_input(path, self.inputs):
                path.unlink(missing_ok=True)
            elif path.exists():
                names.add(name)
        _write_listing(names, scratch)

    def _check(self, path: Path) -> None:
        if is_input(path, self.inputs):
            raise JobError(f"{path} is among the job's inputs. Write the results somewhere else.")
        if self.replace or not path.exists() or self._is_ours(path):
            return
        raise JobError(f"{path} already exists. Choose another name, or add --replace.")

    def _is_ours(self, path: Path) -> bool:
        if self.format == "xlsx":
            from .workbook import is_our_workbook

            return is_our_workbook(path)
        return self.is_folder and path.name in _listed(self.path)


def earlier_files(folder: Path, inputs: Sequence[Path]) -> list[Path]:
    """The files in `folder` that emfit wrote, in any format, and that the job does not read."""
    from .workbook import is_our_workbook

    listed = _listed(folder)
    return [
        path
        for path in sorted(folder.glob("*"))
        if path.is_file()
        and (path.name in listed or (path.name == _WORKBOOK and is_our_workbook(path)))
        and not is_input(path, inputs)
    ]


def remove_files(folder: Path, paths: Sequence[Path]) -> None:
    """From the listing too, so that a user's own file of the same name is never taken for ours."""
    with staged_files(folder) as scratch:
        for path in paths:
            path.unlink()
        _write_listing(_listed(folder) - {path.name for path in paths}, scratch)


def _listed(folder: Path) -> set[str]:
    listing = folder / _LISTING
    return set(listing.read_text(encoding="utf-8").splitlines() if listing.exists() else ())


def _write_listing(names: Iterable[str], folder: Path) -> None:
    (folder / _LISTING).write_text("".join(f"{x}\n" for x in sorted(names)), encoding="utf-8")


def _owner(table: str) -> str:
    return table.removesuffix("_rows").rpartition("_")[0]


def is_input(path: Path, inputs: Iterable[Path]) -> bool:
    """Whether `path` is one of `inputs`, or would be read as one by a pattern among them."""
    parts = path.resolve().parts
    for pattern in inputs:
        if pattern.exists():
            if path.exists() and path.samefile(pattern):
                return True
        elif _matches(parts, pattern.resolve().parts):
            return True
    return False


def _matches(parts: Sequence[str], pattern: Sequence[str]) -> bool:
    if not parts or not pattern:
        return not parts and not pattern
    if pattern[0] == "**":
        return _matches(parts, pattern[1:]) or _matches(parts[1:], pattern)
    same = parts[0] == pattern[0] or fnmatch.fnmatch(parts[0], pattern[0])
    return same and _matches(parts[1:], pattern[1:])


def _write_table(frame: pd.DataFrame, path: Path, format: str) -> None:
    with duckdb.connect() as connection:
        rows = frame.reset_index(drop=True)
        held = {f"c{index}": typed_column(rows[name]) for index, name in enumerate(rows.columns)}
        connection.register("held", pd.DataFrame({c: held[c].values for c in held}, copy=False))
        typed = ", ".join(f"{held[column].expression(column)} AS {column}" for column in held)
        connection.execute(f"SET TimeZone = 'UTC'; CREATE VIEW result AS SELECT {typed} FROM held")
        if format == "parquet":
            names = ", ".join(map(identifier, frame.columns))
            query, options = f"FROM result AS named({names})", "FORMAT parquet"
        else:
            query, options = _spreadsheet_safe(connection, list(frame.columns))
        try:
            connection.execute(f"COPY ({query}) TO {literal(str(path))} ({options})")
        except duckdb.IOException as error:
            raise OSError(str(error)) from None


def _spreadsheet_safe(connection: duckdb.DuckDBPyConnection, names: list[str]) -> tuple[str, str]:
    """The query and the options for a CSV whose text a spreadsheet shows as it is."""

    def guarded(text: str) -> str:
        return (
            f"CASE WHEN regexp_matches({text}, '{_FORMULA}') "
            f"AND NOT regexp_full_match({text}, '{_PLAIN_NUMBER}') "
            f"THEN '''' || {text} ELSE {text} END"
        )

    described = connection.execute("DESCRIBE result").fetchall()
    texts = [column for column, sql_type, *_ in described if sql_type == "VARCHAR"]
    values = (guarded(column) if column in texts else column for column, *_ in described)
    quoted = (f"""'"' || replace({guarded(literal(name))}, '"', '""') || '"'""" for name in names)
    accents = " OR ".join(["false", *(f"strlen({text}) > length({text})" for text in texts)])
    ((header, has_accents),) = connection.execute(
        f"SELECT concat_ws(',', {', '.join(quoted)}), EXISTS (FROM result WHERE {accents})"
    ).fetchall()
    # Excel reads UTF-8 as such only after a byte-order mark, which other programs may not expect.
    mark = "\ufeff" if has_accents or not header.isascii() else ""
    prefix = literal(f"{mark}{header}\n")
    # Quotes keep a text whole in a spreadsheet that splits at semicolons.
    quotes = f", FORCE_QUOTE ({', '.join(texts)})" if texts else ""
    aliased = (f"{value} AS {row[0]}" for value, row in zip(values, described, strict=True))
    return (
        f"SELECT {', '.join(aliased)} FROM result",
        f"FORMAT csv, HEADER false, PREFIX {prefix}, SUFFIX '\n'{quotes}",
    )
