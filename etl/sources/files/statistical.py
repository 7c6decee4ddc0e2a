"""SAS, SPSS and Stata files."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from ...errors import DataError, JobError
from ...values.markers import is_marker_word, likely_markers
from .file_source import FileSource, setting
from .frames import Column, spelling, typed_column
from .names import choose

_READERS = {
    ".sas7bdat": "read_sas7bdat",
    ".xpt": "read_xport",
    ".sav": "read_sav",
    ".zsav": "read_sav",
    ".dta": "read_dta",
}


def statistical_columns(
    path: Path, source: FileSource, columns: Sequence[str] | None
) -> Mapping[str, Column]:
    try:
        import pyreadstat
    except ImportError:
        raise JobError(
            f"Reading {path.name} needs emfit's `stats-files` extra: pip install pyreadstat"
        ) from None

    reader = _READERS[path.suffix.lower()]
    read = getattr(pyreadstat, reader)
    options: dict[str, Any] = {"encoding": source.encoding}
    if reader != "read_xport":
        # SPSS's missing codes are ordinary numbers, which would pass for data if kept.
        options["user_missing"] = source.user_missing or reader != "read_sav"
    try:
        names = read(str(path), metadataonly=True, **options)[1].column_names
        chosen = {name: names[place] for name, place in choose(names, columns, path.name).items()}
        frame, about = read(str(path), usecols=list(chosen.values()), **options)
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, UnicodeError):
        raise DataError(
            f"{path.name} is damaged, is not a {path.suffix} file, or needs its encoding named, "
            f"as in {setting('encoding', 'cp1252')}."
        ) from None
    found = {}
    for name, own in chosen.items():
        labels = about.variable_value_labels.get(own, {})
        if not source.labels:
            labels = {} if columns is None else _hidden_markers(frame[own], labels)
        found[name] = _column(frame[own], about.readstat_variable_types[own], labels)
    return found


def _hidden_markers(values: pd.Series, labels: Mapping[Any, str]) -> dict[Any, str]:
    """The labels of codes that would pass for answers, as 3 does in 1 Yes, 2 No, 3 Unknown."""
    markers = {code: label for code, label in labels.items() if is_marker_word(label.strip())}
    present = [spelling(value) for value in values.dropna().unique()] if markers else []
    hidden = set(present) - set(likely_markers(present))
    return {
        code: label
        for code, label in markers.items()
        if spelling(code) in hidden and not isinstance(code, str)
    }


def _column(values: pd.Series, stored_as: str, labels: Mapping[Any, str]) -> Column:
    def word(value: object) -> str:
        # A numeric variable's special missing codes arrive as bare letters.
        is_special = stored_as != "string" and isinstance(value, str)
        return labels.get(value) or (f".{value}" if is_special else spelling(value))

    kind = pd.api.types.infer_dtype(values, skipna=True)
    if labels or (stored_as != "string" and kind.startswith(("mixed", "string"))):
        values = values.map(word, na_action="ignore").astype(object)
    elif kind == "floating":
        present = values.dropna().astype(float)
        if ((present == present.round()) & (present.abs() < 1e15)).all():
            values = values.astype("Int64")
    elif kind == "string":
        values = values.where(values != "")
    return typed_column(values)
