"""SAS, SPSS and Stata files."""

from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
from pandas.api.types import infer_dtype

from ...errors import DataError, JobError
from ...values.columns import positions
from ...values.markers import is_marker_phrase, is_not_applicable
from ..roles import Roles, listed_for
from .file_source import FileSource, setting
from .frames import Column, Held, frame_window, spelling, typed_column
from .names import Wanted, choose

_READERS = {
    ".sas7bdat": "read_sas7bdat",
    ".xpt": "read_xport",
    ".sav": "read_sav",
    ".zsav": "read_sav",
    ".dta": "read_dta",
}


def statistical_columns(path: Path, source: FileSource, wanted: Wanted, roles: Roles) -> Held:
    try:
        import pyreadstat
    except ImportError:
        raise JobError(
            f"Reading {path.name} needs emfit's `stats-files` extra: pip install pyreadstat"
        ) from None

    reader = _READERS[path.suffix.lower()]
    options = {} if reader == "read_xport" else {"user_missing": True}
    read = partial(getattr(pyreadstat, reader), str(path), encoding=source.encoding, **options)
    try:
        names = read(metadataonly=True)[1].column_names
        chosen = {name: names[place] for name, place in choose(names, wanted, path.name).items()}
        frame, about = _with_times(read, list(dict.fromkeys(chosen.values())), path.name)
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, UnicodeError):
        raise DataError(
            f"{path.name} is damaged, is not a {path.suffix} file, or needs its encoding named, "
            f"as in {setting('encoding', 'cp1252')}."
        ) from None
    found = {}
    for name, own in chosen.items():
        values, labels = frame[own], about.variable_value_labels.get(own, {})
        declared = {spelling(code) for code in listed_for(name, roles.codes)}
        # A code such as 3 in "1 Yes, 2 No, 3 Unknown" would pass for an answer, so it shows its
        # label, unless the job says what it means.
        is_key = roles.is_label(name) and not positions(list(roles.codes), name)
        markers = {
            code: label
            for code, label in (labels.items() if name in (wanted.columns or ()) else ())
            if is_marker_phrase(label) and spelling(code) not in declared and not is_key
        }
        if not source.user_missing:
            kept = [code for code, label in markers.items() if is_not_applicable(label)]
            kept += [code for code in values.dropna().unique() if spelling(code) in declared]
            for codes in about.missing_ranges.get(own, ()):
                values = values.mask(values.between(codes["lo"], codes["hi"]) & ~values.isin(kept))
        present = set(values.dropna()) if markers else set()
        shown = {k: v for k, v in markers.items() if k in present and not isinstance(k, str)}
        stored_as = about.readstat_variable_types[own]
        found[name] = _column(values, stored_as, labels if source.labels else shown)
    return Held(found, frame_window(frame, list(frame.columns)))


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


def _column(values: pd.Series, stored_as: str, labels: Mapping[Any, str]) -> Column:
    def word(value: object) -> str:
        # A numeric variable's special missing codes arrive as bare letters.
        is_special = stored_as != "string" and isinstance(value, str)
        return labels.get(value) or (f".{value}" if is_special else spelling(value))

    kind = infer_dtype(values, skipna=True)
    if labels or (stored_as != "string" and kind.startswith(("mixed", "string"))):
        values = values.map(word, na_action="ignore").astype(object)
    elif kind == "floating":
        present = values.dropna().astype(float)
        if ((present == present.round()) & (present.abs() < 1e15)).all():
            values = values.astype("Int64")
    elif kind == "string":
        values = values.where(values != "")
    return typed_column(values)
