"""Finding columns by name, and writing names and text into DuckDB's SQL."""

import glob
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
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


@dataclass(frozen=True)
class Wanted:
    columns: Sequence[str] | None = None  # None: all of them, each under a name of its own
    rest: bool = False  # the others too, but for those whose names repeat
    also: Callable[[Sequence[str]], list[str]] = lambda names: []  # as in `Roles`


@dataclass(frozen=True)
class FileQuery:
    """A user's query, for which files are read."""

    sql: str
    selected: Sequence[str]  # the columns whose values may reach the analysis

    def mentions(self, name: str) -> bool:
        return name.lower() in self.sql.lower()


def choose(names: Sequence[str], wanted: Wanted, label: str) -> dict[str, int]:
    """The position of each wanted column, under the spelling that was asked for."""
    places: dict[str, list[int]] = {}
    for place, name in enumerate(names):
        places.setdefault(name.lower(), []).append(place)
    chosen: dict[str, tuple[str, int]] = {}
    for name in names if wanted.columns is None else [*wanted.columns, *wanted.also(names)]:
        found = places.get(name.lower()) or positions(names, name)
        if not found:
            choices, asked = nearest(name, names), wanted.columns or ()
            # With no name found, the row taken for the header may be somebody's record.
            if choices.startswith("Choose") and not any(positions(names, each) for each in asked):
                choices = private(choices, "Check its names, and that it has a row of them.")
            raise JobError(f"{label} has no column {name!r}. {choices}")
        if len(found) > 1:
            raise DataError(
                f"{label}: columns {found[0] + 1} and {found[1] + 1} are both named {name!r}. "
                "Rename one of them."
            )
        chosen.setdefault(name.lower(), (name, found[0]))
    taken = {place for _, place in chosen.values()}
    for key, (place, *twins) in places.items() if wanted.rest else ():
        if not twins and place not in taken:
            chosen.setdefault(key, (names[place], place))
    # A query that names no column still counts rows.
    return dict(chosen.values()) or {names[0]: 0}


def choose_in_each(
    headers: Sequence[tuple[str, Sequence[str]]], wanted: Wanted
) -> list[dict[str, int]]:
    """`choose` for each (label, names) of a glob, whose files may order their columns freely."""
    (first_label, first_names), *others = headers
    if wanted.columns is not None:
        picked = (name for _, names in headers for name in wanted.also(names))
        wanted = Wanted([*wanted.columns, *picked], wanted.rest)
    columns = list(choose(first_names, wanted, first_label))
    for label, names in others:
        if wanted.columns is not None:
            columns = [c for c in columns if c in wanted.columns or len(positions(names, c)) == 1]
        elif extra := [name for name in names if not positions(columns, name)]:
            # With so few names in common, the row taken for the header may be somebody's record.
            shown = repr(extra[0]) if 2 * len(extra) <= len(names) else private(repr(extra[0]))
            raise DataError(
                f"{label} has a column {shown} that {first_label} lacks. "
                "The files of one table need the same columns."
            )
    return [choose(names, Wanted(columns), label) for label, names in headers]
