"""CSV and other delimited text, as a relation of text cells that DuckDB streams."""

import csv
import shutil
from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import IO

import duckdb

from ...errors import DataError
from .cells import Cells, decimal_mark
from .extra_rows import could_be_record, has_key
from .file_source import FileSource, setting
from .layout import Row, beside_columns, extent
from .names import choose_in_each, column_names, literal, path_list
from .text_file import TextFile, damage_reported, open_text

Record = tuple[int, list[str]]  # a line number and its values


def text_cells(
    connection: duckdb.DuckDBPyConnection,
    files: Sequence[TextFile],
    source: FileSource,
    columns: Sequence[str] | None,
    scratch: Path,
    *,
    tidy: bool,
) -> Cells:
    """The files as one relation. Those that DuckDB cannot read in place are copied to `scratch`.

    With `tidy` every row is checked on the way, which is slower and names a bad line.
    """
    first = files[0]
    chosen = choose_in_each([(f.path.name, column_names(f.header)) for f in files], columns)
    alike = defaultdict(list)
    for number, (file, places) in enumerate(zip(files, chosen, strict=True)):
        if file.delimiter != first.delimiter:
            raise DataError(
                f"{first.path.name} and {file.path.name} have different delimiters, so their "
                "numbers may be written differently too. Save them in one form."
            )
        path = file.path
        if tidy or file.header_lines > 1 or file.encoding not in ("utf_8", "utf-8"):
            path = scratch / f"{number}.csv"
            _copy(file, path, source, tidy)
        alike[tuple(file.header), tuple(places.values())].append(path)
    scans = []
    for (header, kept), paths in alike.items():
        rows = _rows(paths, first.delimiter, len(header))
        if not could_be_record(list(header), first.sample):
            rows = _without_header(rows, header)
        cells = [f"nullif(trim(f{index}), '')" for index in range(len(header))]
        keep_blank = source.blank_rows == "keep"
        if source.blank_rows is None and not has_key(first.sample):  # a key spares the scans
            keep_blank = _keeps_blank_rows(connection, rows, cells, first.sample)
        values = ", ".join(f"{cells[place]} AS c{index}" for index, place in enumerate(kept))
        scans.append(f"SELECT {values} FROM {rows} WHERE {keep_blank or _is_filled(cells)}")
    mark = decimal_mark(chain.from_iterable(row for file in files for row in file.sample))
    # Where the comma is the decimal mark, programs separate values by something else.
    implied = {",": ".", ";": ","}.get(first.delimiter) if len(first.header) > 1 else None
    return Cells(
        label=first.path.name if len(files) == 1 else Path(source.path).name,
        relation=f"({' UNION ALL '.join(scans)})",
        columns={name: f"c{index}" for index, name in enumerate(chosen[0])},
        decimal=mark or ("." if implied == "." else None),
        is_disputed=None not in (mark, implied) and mark != implied,
    )


def _rows(paths: Sequence[Path], delimiter: str, width: int) -> str:
    """The columns f0, f1 and so on. Every option is given, as DuckDB's guesses change values."""
    types = ", ".join(f"'f{index}': 'VARCHAR'" for index in range(width))
    return f"""read_csv({path_list(paths)}, auto_detect = false, header = true,
        delim = {literal(delimiter)}, quote = '"', escape = '"', strict_mode = true,
        hive_partitioning = false, columns = {{{types}}})"""


def _without_header(rows: str, header: Row) -> str:
    """Files joined end to end repeat their header, perhaps after a byte-order mark."""
    fields = ["replace(f0, '\ufeff', '')", *(f"f{index}" for index in range(1, len(header)))]
    pairs = reversed(list(zip(fields, header, strict=True)))  # the cheap comparisons first
    differs = (f"{field} IS DISTINCT FROM {literal(name)}" for field, name in pairs if name)
    return f"(FROM {rows} WHERE {' OR '.join(differs)})"


def _is_filled(cells: Sequence[str]) -> str:
    return f"coalesce({', '.join(cells)}) IS NOT NULL"


def _keeps_blank_rows(
    connection: duckdb.DuckDBPyConnection, rows: str, cells: Sequence[str], sample: Sequence[Row]
) -> bool:
    """Where every column has gaps, a row of bare separators is a record with nothing known."""
    if len(cells) == 1:
        return True
    # One full column shows that there is no such row, for far less than a look at all of them.
    sizes = [len(values) for _, values in beside_columns(cells, sample)][: len(cells)]
    fullest = cells[sizes.index(max(sizes))]
    if not connection.execute(f"SELECT 1 FROM {rows} WHERE {fullest} IS NULL LIMIT 1").fetchall():
        return True
    gaps = " AND ".join(f"count({cell}) < count(*)" for cell in cells)
    query = f"SELECT {gaps} FROM {rows} WHERE {_is_filled(cells)}"
    return connection.execute(query).fetchall() == [(True,)]


def _copy(file: TextFile, target: Path, source: FileSource, tidy: bool) -> None:
    """Write the header and what follows it as UTF-8."""
    with (
        damage_reported(file.path),
        open_text(file.path, file.encoding) as text,
        target.open("w", encoding="utf-8", newline="") as copy,
    ):
        deque(islice(text, file.header_lines), maxlen=0)
        writer = csv.writer(copy, delimiter=file.delimiter, lineterminator="\n")
        writer.writerow(column_names(file.header))
        if tidy:
            writer.writerows(_even_rows(file, text, source))
        else:
            shutil.copyfileobj(text, copy)


def _records(file: TextFile, text: IO[str]) -> Iterator[Record]:
    """Each row that holds something or has the table's width, with the line where it starts."""
    reader = csv.reader(text, delimiter=file.delimiter, skipinitialspace=True, strict=True)
    line = file.header_lines + 1
    try:
        for row in reader:
            # An empty line is the one blank cell of a single column.
            if max(len(row), 1) == len(file.header) or extent(row):
                yield line, row or [""]
            line = file.header_lines + reader.line_num + 1
    except csv.Error:
        raise DataError(
            f"{file.path.name}, line {line:,}: a quoted value does not end where it should. "
            'Close the quote, and double any quote inside a value: "5"" nail".'
        ) from None


def _without_footer(records: Iterator[Record], rows: int) -> Iterator[Record]:
    """Leave out the last `rows` rows that hold something, and the blank ones that follow them."""
    held: deque[Record] = deque()
    filled = 0
    for record in records:
        held.append(record)
        filled += bool(extent(record[1]))
        while held and (filled > rows or not extent(held[0][1])):
            filled -= bool(extent(held[0][1]))
            yield held.popleft()


def _even_rows(file: TextFile, text: IO[str], source: FileSource) -> Iterator[list[str]]:
    width = len(file.header)
    for line, row in _without_footer(_records(file, text), source.footer_rows or 0):
        short = len(row) < width
        if len(row) == width or (source.ragged == "pad" and short):
            yield row + [""] * (width - len(row))
        elif not short and extent(row) <= width:
            yield row[:width]
        elif source.ragged != "skip":
            remedy = (
                f"set {setting('ragged', 'pad')} if its last values are missing, "
                f"{setting('footer_rows', 1)} if it is a closing note, or"
                if short
                else f"put quotes around a value that holds {file.delimiter!r}, or set"
            )
            raise DataError(
                f"{file.path.name}, line {line:,}: {len(row)} value{'s' * (len(row) > 1)} where "
                f"the header has {width}. Correct the line, {remedy} "
                f"{setting('ragged', 'skip')} to leave such lines out."
            )
