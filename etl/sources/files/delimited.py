"""CSV and other delimited text, as a relation of text cells that DuckDB streams."""

import csv
import shutil
from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import IO

import duckdb

from ...errors import DataError, plural
from .cells import SURPRISE, TextCells
from .extra_rows import could_be_record
from .file_source import FileSource, setting
from .forms import decimal_mark
from .layout import Row, beside_columns, extent
from .names import Wanted, choose_in_each, column_names, literal, path_list
from .text_file import TextFile, damage_reported, open_text, split_rows

Record = tuple[int, list[str]]  # a line number and its values


def text_cells(
    connection: duckdb.DuckDBPyConnection,
    files: Sequence[TextFile],
    source: FileSource,
    wanted: Wanted,
    scratch: Callable[[], Path],
    trusting: bool,
    tidy: bool,
) -> tuple[TextCells, int]:
    """The files as one relation, and how many rows it leaves out as not being records.

    Those that DuckDB cannot read in place are copied to `scratch`. With `tidy` every row is
    checked on the way, which is slower and names a bad line.
    """
    left_out = sum(file.label_rows for file in files)
    first = files[0]
    chosen = choose_in_each([(f.path.name, column_names(f.header)) for f in files], wanted)
    alike = defaultdict(list)
    for file, places in zip(files, chosen, strict=True):
        if file.delimiter != first.delimiter:
            raise DataError(
                f"{first.path.name} and {file.path.name} have different delimiters, so their "
                "numbers may be written differently too. Save them in one form."
            )
        path, has_header = file.path, file.header_lines > 0
        if tidy or file.header_lines > 1 or file.encoding not in ("utf_8", "utf-8"):
            path, has_header = scratch() / "copy.csv", True
            left_out += _copy(file, path, source, tidy)
        alike[tuple(file.header), tuple(places.values()), has_header].append(path)
    scans = []
    for (header, kept, has_header), paths in alike.items():
        rows = _rows(paths, first.delimiter, len(header), has_header)
        cells = [_trimmed(f"f{index}") for index in range(len(header))]
        choose = _vouched_for if trusting else partial(_records_among, connection, rows)
        is_record, others = choose(cells, header, first.sample, source)
        left_out += others
        values = ", ".join(f"{cells[place]} AS c{index}" for index, place in enumerate(kept))
        scans.append(f"SELECT {values} FROM {rows} WHERE {is_record}")
    mark = decimal_mark(chain.from_iterable(row for file in files for row in file.sample))
    # Where the comma is the decimal mark, programs separate values by something else.
    implied = {",": ".", ";": ","}.get(first.delimiter) if len(first.header) > 1 else None
    relation = TextCells(
        label=first.path.name if len(files) == 1 else Path(source.path).name,
        relation=f"({' UNION ALL '.join(scans)})",
        columns={name: f"c{index}" for index, name in enumerate(chosen[0])},
        decimal=mark or ("." if implied == "." else None),
        is_disputed=None not in (mark, implied) and mark != implied,
    )
    return relation, left_out


def _rows(paths: Sequence[Path], delimiter: str, width: int, has_header: bool) -> str:
    """The columns f0, f1 and so on. Every option is given, as DuckDB's guesses change values."""
    types = ", ".join(f"'f{index}': 'VARCHAR'" for index in range(width))
    return f"""read_csv({path_list(paths)}, auto_detect = false, header = {has_header},
        delim = {literal(delimiter)}, quote = '"', escape = '"', strict_mode = true,
        hive_partitioning = false, columns = {{{types}}})"""


def _trimmed(field: str) -> str:
    return f"nullif(trim({field}), '')"


def _records_among(
    connection: duckdb.DuckDBPyConnection,
    rows: str,
    cells: Sequence[str],
    header: Row,
    sample: Sequence[Row],
    source: FileSource,
) -> tuple[str, int]:
    """The condition for a record, and how many rows are blank or the header again."""
    # Files joined end to end repeat their header, perhaps after a byte-order mark.
    fields = ["replace(f0, '\ufeff', '')", *(f"f{index}" for index in range(1, len(header)))]
    same = [
        f"{field} = {literal(name)}" for field, name in zip(fields, header, strict=True) if name
    ]
    is_header = f"coalesce({' AND '.join(reversed(same))}, false)"
    if could_be_record(list(header), sample):
        is_header = "false"
    is_blank = f"coalesce({', '.join(cells)}) IS NULL"
    counts = f"count(*) FILTER ({is_header}), count(*) FILTER ({is_blank})"
    ((headers, blanks),) = connection.execute(f"SELECT {counts} FROM {rows}").fetchall()
    keep = source.blank_rows == "keep"
    if blanks and source.blank_rows is None:
        # Where every column has gaps, a row of bare separators is a record with nothing known.
        gaps = " AND ".join(f"count({cell}) < count(*)" for cell in cells)
        query = f"SELECT {gaps} FROM {rows} WHERE NOT {is_blank}"
        keep = len(cells) == 1 or connection.execute(query).fetchall() == [(True,)]
    found = {is_header: headers, is_blank: 0 if keep else blanks}
    is_record = " AND ".join(f"NOT ({test})" for test, count in found.items() if count)
    return is_record or "true", sum(found.values())


def _vouched_for(
    cells: Sequence[str], header: Row, sample: Sequence[Row], source: FileSource
) -> tuple[str, int]:
    """A condition that fails the query at any row that `_records_among` might leave out."""
    records = list(filter(extent, sample))
    sizes = [len(values) for _, values in beside_columns(cells, records)][: len(cells)]
    fullest = sizes.index(max(sizes))
    doubts = [f"ends_with(f{fullest}, {literal(header[fullest])})"]
    has_gaps = len(cells) == 1 or sizes[fullest] < len(records)
    if source.blank_rows == "skip" or not (has_gaps or source.blank_rows):
        doubts.append(f"{cells[fullest]} IS NULL")
    return f"CASE WHEN {' OR '.join(doubts)} THEN {SURPRISE} ELSE true END", 0


def _copy(file: TextFile, target: Path, source: FileSource, tidy: bool) -> int:
    """Write the header and what follows it as UTF-8. Returns how many rows were left out."""
    with (
        damage_reported(file.path),
        open_text(file.path, file.encoding) as text,
        target.open("w", encoding="utf-8", newline="") as copy,
    ):
        deque(islice(text, file.header_lines), maxlen=0)
        copy.write(_line(column_names(file.header), file.delimiter))
        if not tidy:
            shutil.copyfileobj(text, copy)
            return 0
        left_out = 0
        for row in _even_rows(file, text, source):
            if row is None:
                left_out += 1
            else:
                copy.write(_line(row, file.delimiter))
        return left_out


def _line(row: Row, delimiter: str) -> str:
    quoted = ['"' + cell.replace('"', '""') + '"' for cell in row]
    return delimiter.join(quoted) + "\n"


def _records(file: TextFile, text: IO[str]) -> Iterator[Record]:
    """Each row that holds something or has the table's width, with the line where it starts."""
    line = file.header_lines + 1
    try:
        for row, end in split_rows(text, file.delimiter, strict=True):
            # An empty line is the one blank cell of a single column.
            if max(len(row), 1) == len(file.header) or extent(row):
                yield line, row or [""]
            line = file.header_lines + end + 1
    except csv.Error:
        raise DataError(
            f"{file.path.name}, line {line:,}: a quoted value does not end where it should. "
            'Close the quote, and double any quote inside a value: "5"" nail".'
        ) from None


def _without_footer(records: Iterator[Record], rows: int) -> Iterator[Record | None]:
    """None for each of the last `rows` rows that hold something, and the blank ones after them."""
    held: deque[Record] = deque()
    filled = 0
    for record in records:
        held.append(record)
        filled += bool(extent(record[1]))
        while held and (filled > rows or not extent(held[0][1])):
            filled -= bool(extent(held[0][1]))
            yield held.popleft()
    yield from [None] * len(held)


def _even_rows(file: TextFile, text: IO[str], source: FileSource) -> Iterator[list[str] | None]:
    """Each row at the header's width, or None for one that is left out."""
    width = len(file.header)
    records = _without_footer(_records(file, text), file.footer_rows)
    for record in records:
        if record is None:
            yield None
            continue
        line, row = record
        short = len(row) < width
        if len(row) == width or (source.ragged == "pad" and short):
            yield row + [""] * (width - len(row))
        elif not short and extent(row) <= width:
            yield row[:width]
        elif source.ragged == "skip":
            yield None
        else:
            to_the_end = 1 + sum(1 for later in records if later is None or extent(later[1]))
            remedy = (
                f"set {setting('ragged', 'pad')} if its last values are missing, "
                f"{setting('footer_rows', to_the_end)} if the notes start there, or"
                if short
                else f"put quotes around a value that holds {file.delimiter!r}, or set"
            )
            raise DataError(
                f"{file.path.name}, line {line:,}: {plural(len(row), 'value')} where "
                f"the header has {width}. Correct the line, {remedy} "
                f"{setting('ragged', 'skip')} to leave such lines out."
            )
