"""CSV and other delimited text, as a relation of text cells that DuckDB streams."""

import csv
import gzip
import io
import os
import shutil
import zlib
from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import IO, cast

from charset_normalizer import from_bytes

from ..errors import DataError
from .cells import Cells, decimal_mark
from .layout import HEAD_ROWS, Row, extent, find_header, refuse_footer, usual_length
from .names import choose_in_each, column_names, literal, path_list
from .settings import FileSource, setting

_DELIMITERS = ("\t", ";", "|", ",")  # on a tie the comma loses: it also occurs inside values
_BLOCK = 1 << 20
_TAIL = 1 << 16


@dataclass(frozen=True)
class TextFile:
    path: Path
    encoding: str
    delimiter: str
    header: Row
    header_lines: int  # up to and including the header
    sample: Sequence[Row]  # the first rows under the header


def inspect(path: Path, source: FileSource, columns: Sequence[str] | None) -> TextFile:
    """Learn a file's form from its first and last rows."""
    with _damage_reported(path):
        encoding = source.encoding or _encoding(path)
        with _open_text(path, encoding) as text:
            lines = list(islice(text, HEAD_ROWS + (source.header_row or 0)))
        if lines and "\0" in lines[0]:
            raise UnicodeError
        delimiter = source.delimiter or _delimiter(lines)
        reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
        rows, ends = zip(*([(row, reader.line_num) for row in reader] or [([], 0)]), strict=True)
        index = find_header(rows, source, columns, path.name)
        header, sample = rows[index], rows[index + 1 :]
        # Separators at the end of the header make columns only if the rows have them too.
        header = header[: max(extent(header), usual_length(sample))]
        if source.footer_rows is None:
            refuse_footer(_last_rows(path, encoding, delimiter), len(header), path.name)
    return TextFile(path, encoding, delimiter, header, ends[index], sample)


def text_cells(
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
    scans = [_scan(paths, first.delimiter, *form) for form, paths in alike.items()]
    mark = decimal_mark(chain.from_iterable(row for file in files for row in file.sample))
    # Where the comma is the decimal mark, programs separate values by something else.
    by_commas = first.delimiter == "," and len(first.header) > 1
    return Cells(
        label=first.path.name if len(files) == 1 else Path(source.path).name,
        relation=f"({' UNION ALL '.join(scans)})",
        columns={name: f"c{index}" for index, name in enumerate(chosen[0])},
        decimal=mark or ("." if by_commas else None),
    )


def _scan(paths: Sequence[Path], delimiter: str, header: Row, places: Sequence[int]) -> str:
    """Every option is given, because DuckDB's own guesses change values."""
    fields = [f"f{index}" for index in range(len(header))]
    cells = [f"nullif(trim({field}), '')" for field in fields]
    keep = f"coalesce({', '.join(cells)}) IS NOT NULL"
    if len(header) > 1:
        # Files joined end to end repeat their header.
        same = (
            f"{field} IS NOT DISTINCT FROM {literal(name)}"
            for field, name in zip(fields, header, strict=True)
            if name
        )
        keep += f" AND NOT ({' AND '.join(same)})"
    return f"""SELECT {", ".join(f"{cells[place]} AS c{i}" for i, place in enumerate(places))}
        FROM read_csv({path_list(paths)}, auto_detect = false, header = true,
            delim = {literal(delimiter)}, quote = '"', escape = '"', strict_mode = true,
            hive_partitioning = false,
            columns = {{{", ".join(f"'{field}': 'VARCHAR'" for field in fields)}}})
        WHERE {keep}"""


def _open(path: Path) -> IO[bytes]:
    return cast(IO[bytes], gzip.open(path)) if path.suffix.lower() == ".gz" else path.open("rb")


def _open_text(path: Path, encoding: str) -> IO[str]:
    marked = "utf-8-sig" if encoding in ("utf_8", "utf-8") else encoding
    return io.TextIOWrapper(_open(path), marked)


def _encoding(path: Path) -> str:
    """The library's verdict on the first part of the file where encodings can differ."""
    with _open(path) as stream:
        sample = next((b for b in iter(lambda: stream.read(_BLOCK), b"") if not b.isascii()), b"")
        while not sample[-1:].isascii() and (more := stream.read(2)):  # end on a whole character
            sample += more
    matches = from_bytes(sample, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=10)
    # Nearly any bytes are valid cp1252, so it comes last.
    return max((match.encoding for match in matches), default="utf_8")


@contextmanager
def _damage_reported(path: Path) -> Iterator[None]:
    try:
        yield
    except UnicodeError:
        raise DataError(
            f"{path.name} is not text in UTF-8, UTF-16 or cp1252 throughout. Name its "
            f"encoding, as in {setting('encoding', 'cp850')}, or save it again as UTF-8 CSV."
        ) from None
    except (gzip.BadGzipFile, EOFError, zlib.error):
        raise DataError(f"{path.name} is cut short or is not gzip. Copy it again.") from None
    except csv.Error:
        raise DataError(f"{path.name} has a quote that never closes, or is not text.") from None


def _delimiter(lines: Sequence[str]) -> str:
    """The one that splits the most rows into the same number of values."""

    def agreement(delimiter: str) -> int:
        rows = list(filter(extent, csv.reader(lines, delimiter=delimiter, skipinitialspace=True)))
        split = [row for row in rows if len(row) > 1]
        if not split or (len(rows[0]) == 1 and 2 * len(split) < len(rows)):
            return 0
        length = usual_length(split)
        return sum(len(row) == length for row in split)

    best = max(_DELIMITERS, key=agreement)
    return best if agreement(best) else ","


def _last_rows(path: Path, encoding: str, delimiter: str) -> list[list[str]]:
    with _open(path) as stream:
        start = stream.read(2)  # keeps a byte-order mark
        if not isinstance(stream, gzip.GzipFile):
            stream.seek(max(2, (stream.seek(0, os.SEEK_END) - _TAIL) // 2 * 2))
        tail = b"".join(deque(iter(lambda: stream.read(_TAIL), b""), maxlen=2))
    lines = io.StringIO((start + tail).decode(encoding, "replace"), newline=None).readlines()
    # Line by line, since the tail may start inside a quoted value. Its first line is no record.
    return [next(csv.reader([line], delimiter=delimiter), []) for line in lines[1:][-HEAD_ROWS:]]


def _copy(file: TextFile, target: Path, source: FileSource, tidy: bool) -> None:
    """Write the header and what follows it as UTF-8."""
    with (
        _damage_reported(file.path),
        _open_text(file.path, file.encoding) as text,
        target.open("w", encoding="utf-8", newline="") as copy,
    ):
        deque(islice(text, file.header_lines), maxlen=0)
        writer = csv.writer(copy, delimiter=file.delimiter, lineterminator="\n")
        writer.writerow(column_names(file.header))
        if tidy:
            writer.writerows(_even_rows(file, text, source))
        else:
            shutil.copyfileobj(text, copy)


def _records(file: TextFile, text: IO[str]) -> Iterator[tuple[int, list[str]]]:
    """Each row that holds something, with the line where it starts."""
    reader = csv.reader(text, delimiter=file.delimiter, skipinitialspace=True, strict=True)
    line = file.header_lines + 1
    try:
        for row in reader:
            if "".join(row).strip():
                yield line, row
            line = file.header_lines + reader.line_num + 1
    except csv.Error:
        raise DataError(
            f"{file.path.name}, line {line:,}: a quoted value does not end where it should. "
            'Close the quote, and double any quote inside a value: "5"" nail".'
        ) from None


def _even_rows(file: TextFile, text: IO[str], source: FileSource) -> Iterator[list[str]]:
    width = len(file.header)
    held: deque[tuple[int, list[str]]] = deque()
    for record in _records(file, text):
        held.append(record)
        if len(held) <= (source.footer_rows or 0):
            continue
        line, row = held.popleft()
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
                f"the header on line {file.header_lines} has {width}. Correct the line, {remedy} "
                f"{setting('ragged', 'skip')} to leave such lines out."
            )
