"""SAS, SPSS and Stata files."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from ...errors import DataError, JobError, listed
from ...values.columns import positions
from ...values.markers import is_marker_phrase, is_not_applicable
from ..roles import ByColumn, Roles, listed_for
from .file_source import FileSource, setting
from .frames import Held, HeldColumn, cell_text, frame_window, typed_column
from .layout import Window
from .names import FileQuery, Wanted, choose, choose_in_each, literal

_READERS = {
    ".sas7bdat": "read_sas7bdat",
    ".xpt": "read_xport",
    ".sav": "read_sav",
    ".zsav": "read_sav",
    ".dta": "read_dta",
}


@dataclass(frozen=True)
class _Variable:
    """One column of one file."""

    values: pd.Series  # SAS's and Stata's special missing values are as they are typed: .U, .a
    special: pd.Series  # true at those
    labels: Mapping[Any, str]


def statistical_columns(
    paths: Sequence[Path], source: FileSource, wanted: Wanted, roles: Roles, query: FileQuery | None
) -> Held:
    """The files as one table, for an analysis, for a `query` or to be loaded whole."""
    parts, windows = _read_all(paths, source, wanted, roles)
    # An analysis judges special missing values itself. For SQL, a column must stay numeric.
    is_for_sql = query is not None or wanted.columns is None
    columns, reasons, labels, undeclared = {}, {}, {}, {}
    for name, variables in parts.items():
        values = _end_to_end([each.values for each in variables])
        special = pd.concat([each.special for each in variables], ignore_index=True)
        known = {code: label for each in variables for code, label in each.labels.items()}
        labels[name] = {code: label for code, label in known.items() if not isinstance(code, str)}
        codes = set(values[special]) if is_for_sql else set()
        unknown, others = _meanings(name, roles)
        left = {code for code in codes if code.lower() not in unknown}
        is_meant = any(code.lower() in others for code in codes)
        is_sought = query is not None and any(literal(code) in query.sql for code in codes)
        if codes and not (is_meant or is_sought or (left and source.user_missing)):
            if left and (query is None or _passes_unseen(name, query)):
                undeclared[name] = left
            reasons[f"{name}_missing"] = values.where(special)
            values = values.mask(special, np.nan).infer_objects()
        columns[name] = _column(values)
    if undeclared:
        raise _undeclared_error(Path(source.path).name, undeclared, is_loaded=query is None)
    for name, values in reasons.items():
        # Unasked, they would make SELECT * differ between files that have the same columns.
        if query is None or query.mentions(name):
            while positions(list(columns), name):
                name += "_code"
            columns[name] = _column(values)
    return Held(columns, windows, value_labels=labels)


def _meanings(name: str, roles: Roles) -> tuple[set[str], set[str]]:
    """The codes that the job calls unknown, and those that it gives another meaning.

    A query may rename a column, so one that the job does not name takes the codes of them all.
    """
    is_named = bool(positions([*roles.codes, *roles.gaps], name))

    def among(*declared: ByColumn) -> set[str]:
        lists = (listed_for(name, x) if is_named else chain(*x.values()) for x in declared)
        return {cell_text(code).lower() for codes in lists for code in codes}

    unknown = among(roles.unknown, roles.gaps)
    return unknown, (among(roles.codes) - unknown) | among(roles.excluded, roles.skipped)


def _passes_unseen(name: str, query: FileQuery) -> bool:
    """Whether the column's NULLs may reach the analysis, from a query that ignores their codes."""
    return bool(positions(query.selected, name)) and not query.mentions(f"{name}_missing")


def _undeclared_error(label: str, codes: Mapping[str, set[str]], is_loaded: bool) -> DataError:
    every = sorted(set().union(*codes.values()))
    if is_loaded:
        remedy = (
            f"To load as NULL those that mean not known, list them: --unknown {','.join(every)}\n"
            "To keep the others, in columns of text, add --user-missing."
        )
    else:
        remedy = (
            "List each in `unknown` or in `exclude`, as for the file itself. An outcome needs its "
            f"own codes.COLUMN.unknown. Or let the query choose by {next(iter(codes))}_missing."
        )
    return DataError(
        f"{label} has the special missing values {listed(every, 27)}, in {listed(codes)}. Each may "
        f'mean "not known" or "not applicable".\n{remedy}'
    )


def _read_all(
    paths: Sequence[Path], source: FileSource, wanted: Wanted, roles: Roles
) -> tuple[dict[str, list[_Variable]], list[Window]]:
    """Each wanted column as every file has it, and the ends of each file."""
    headers = [(p.name, _read(p, source, metadataonly=True)[1].column_names) for p in paths]
    places = _every_column(headers) if wanted.columns is None else choose_in_each(headers, wanted)
    parts: dict[str, list[_Variable]] = {name: [] for chosen in places for name in chosen}
    windows = []
    for path, (_, names), chosen in zip(paths, headers, places, strict=True):
        own = {name: names[place] for name, place in chosen.items()}
        read = partial(_read, path, source)
        frame, about = _with_times(read, list(dict.fromkeys(own.values())), path.name)
        windows.append(frame_window(frame, list(frame.columns)))
        absent = _Variable(pd.Series(np.nan, frame.index), pd.Series(False, frame.index), {})
        for name, variables in parts.items():
            if name not in own:
                variables.append(absent)
                continue
            is_asked = name in (wanted.columns or ())
            variables.append(_variable(frame[own[name]], about, name, source, roles, is_asked))
    return parts, windows


def _every_column(headers: Sequence[tuple[str, Sequence[str]]]) -> list[dict[str, int]]:
    """Each file's columns, spelt as in the first that has them. Surveys add some over the years."""
    spelt: dict[str, str] = {}
    return [
        {
            spelt.setdefault(name.lower(), name): at
            for name, at in choose(names, Wanted(), label).items()
        }
        for label, names in headers
    ]


def _read(path: Path, source: FileSource, **options: Any) -> tuple[pd.DataFrame, Any]:
    try:
        import pyreadstat
    except ImportError:
        raise JobError(
            f"Reading {path.name} needs emfit's `stats-files` extra: pip install pyreadstat"
        ) from None

    reader = _READERS[path.suffix.lower()]
    if reader != "read_xport":
        options["user_missing"] = True
    try:
        frame, about = getattr(pyreadstat, reader)(str(path), encoding=source.encoding, **options)
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, UnicodeError):
        raise DataError(
            f"{path.name} is damaged, is not a {path.suffix} file, or needs its encoding named, "
            f"as in {setting('encoding', 'cp1252')}."
        ) from None
    return frame, about


def _variable(
    values: pd.Series, about: Any, name: str, source: FileSource, roles: Roles, is_asked: bool
) -> _Variable:
    """A column as the job is to see it, with its missing codes and labels applied."""
    own = values.name
    labels = about.variable_value_labels.get(own, {})
    is_numeric = about.readstat_variable_types[own] != "string"
    declared = {cell_text(code) for code in listed_for(name, roles.codes)}
    # A code such as 3 in "1 Yes, 2 No, 3 Unknown" would pass for an answer, so it shows its
    # label, unless the job says what it means.
    is_key = roles.is_label(name) and not positions(list(roles.codes), name)
    markers = {
        code: label
        for code, label in (labels.items() if is_asked and not is_key else ())
        if is_marker_phrase(label) and cell_text(code) not in declared
    }
    if not source.user_missing and (ranges := about.missing_ranges.get(own)):
        kept = [code for code, label in markers.items() if is_not_applicable(label)]
        kept += [code for code in values.dropna().unique() if cell_text(code) in declared]
        for codes in ranges:
            values = values.mask(values.between(codes["lo"], codes["hi"]) & ~values.isin(kept))
    shown = {code: label for code, label in markers.items() if not isinstance(code, str)}
    words = dict(labels if source.labels else shown)
    special = pd.Series(False, values.index)
    if not is_numeric:
        values = values.where(values != "")
    elif values.dtype.kind == "O":  # the special missing values arrive as bare letters
        letters = [each for each in values.unique() if isinstance(each, str) and each not in words]
        words |= {letter: f".{letter}" for letter in letters}
        special = values.isin([x for x in letters if not is_not_applicable(labels.get(x, ""))])
    if words and (source.labels or values.isin(list(words)).any()):
        as_read = cell_text if source.labels and labels else lambda value: value
        values = values.map(lambda value: words.get(value) or as_read(value), na_action="ignore")
    return _Variable(values, special, labels)


def _end_to_end(parts: Sequence[pd.Series]) -> pd.Series:
    """A file in which the column is empty has no say in its type."""
    typed = next((part for part in parts if part.notna().any()), parts[0])
    alike = [part if part.notna().any() else typed.iloc[:0].reindex(part.index) for part in parts]
    return pd.concat(alike, ignore_index=True)


def _with_times(read: Callable[..., Any], names: list[str], label: str) -> tuple[pd.DataFrame, Any]:
    """A time past 24 hours or below zero is a duration, and its column is then in seconds."""
    try:
        frame, about = read(usecols=names)
    except OverflowError:
        if len(names) > 1:  # to find the column
            half = len(names) // 2
            for part in (names[:half], names[half:]):
                _with_times(read, part, label)
        raise DataError(
            f"{label}: {names[0]!r} holds a date outside the years 1 to 9999. Correct it."
        ) from None
    if times := [name for name in names if infer_dtype(frame[name], skipna=True) == "time"]:
        numbers = read(usecols=times, disable_datetime_conversion=True)[0]
        seconds = numbers.apply(pd.to_numeric, errors="coerce")
        seconds /= 1000 if label.lower().endswith(".dta") else 1
        for name in times:
            if not seconds[name].dropna().between(0, 86_400, inclusive="left").all():
                frame[name] = seconds[name]
    return frame, about


def _column(values: pd.Series) -> HeldColumn:
    kind = infer_dtype(values, skipna=True)
    if kind in ("mixed", "mixed-integer"):
        values = values.map(cell_text, na_action="ignore").astype(object)
    elif kind in ("floating", "mixed-integer-float", "integer"):
        values = values.astype(float)
        present = values.dropna()
        if ((present == present.round()) & (present.abs() < 1e15)).all():
            values = values.astype("Int64")
    return typed_column(values)
