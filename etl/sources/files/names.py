"""Finding columns by name, and writing names and text into DuckDB's SQL."""

import glob
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from ...errors import DataError, JobError, nearest, private
from ...values.columns import positions


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def literal(text: str) -> str:
    return "'" + text.replace("'", "''").replace("\0", "") + "'"


def literal_list(texts: Iterable[str]) -> str:
    return f"[{', '.join(map(literal, texts))}]"


def path_list(paths: Iterable[Path]) -> str:
    """DuckDB takes every path for a pattern, `riders [2].csv` too."""
    return literal_list(glob.escape(str(path)) for path in paths)


def table_name(path: str) -> str:
    """A name that needs no quotes in SQL: `Crash data.csv.gz` gives crash_data."""
    stem = Path(Path(path).name.lower().removesuffix(".gz")).stem
    name = re.sub(r"\W+", "_", stem).strip("_")
    return name if name[:1].isalpha() else f"t_{name}"


def column_names(header: Iterable[object]) -> list[str]:
    """The header without stray spaces or line breaks. A blank is named after its position."""
    names = (" ".join(str(cell).replace("\ufeff", "").split()) for cell in header)
    return [name or f"column_{position}" for position, name in enumerate(names, 1)]


def choose(names: Sequence[str], columns: Sequence[str] | None, label: str) -> dict[str, int]:
    """The position of each of `columns` (None: all), under the spelling that was asked for."""
    chosen: dict[str, int] = {}
    for wanted in names if columns is None else columns:
        found = positions(names, wanted)
        if not found:
            choices = nearest(wanted, names)
            # With no name found, the row taken for the header may be somebody's record.
            if choices.startswith("Choose") and not any(positions(names, c) for c in columns or ()):
                choices = private(choices, "Check its names, and that it has a row of them.")
            raise JobError(f"{label} has no column {wanted!r}. {choices}")
        if len(found) > 1:
            raise DataError(
                f"{label}: columns {found[0] + 1} and {found[1] + 1} are both named {wanted!r}. "
                "Rename one of them."
            )
        if wanted.lower() not in map(str.lower, chosen):
            chosen[wanted] = found[0]
    # A query that names no column still counts rows.
    return chosen or {names[0]: 0}


def choose_in_each(
    headers: Sequence[tuple[str, Sequence[str]]], columns: Sequence[str] | None
) -> list[dict[str, int]]:
    """`choose` for each (label, names) of a glob, whose files may order their columns freely."""
    first_label, first_names = headers[0]
    wanted = list(choose(first_names, columns, first_label))
    for label, names in headers[1:] if columns is None else ():
        if extra := [name for name in names if not positions(wanted, name)]:
            raise DataError(
                f"{label} has a column {extra[0]!r} that {first_label} lacks. "
                "The files of one table need the same columns."
            )
    return [choose(names, wanted, label) for label, names in headers]
