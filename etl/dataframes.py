"""The three analyses from Python: a DataFrame in, DataFrames out, and nothing written."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from .database.config import DatabaseSettings
from .errors import JobError
from .job.job_file import Job
from .models import parse_analysis
from .runner import fit_job
from .sources.files.frames import frame_columns
from .sources.files.names import Wanted
from .sources.totals import matching

# A DataFrame, a data file's path, or a data file's settings.
Data = pd.DataFrame | str | Path | Mapping[str, Any]


class Tables(dict[str, pd.DataFrame]):
    """The result tables by suffix: `tables["estimates"]`, or `tables.estimates`."""

    notes: tuple[str, ...] = ()  # what a command would have remarked, such as merged spellings
    rows_excluded: int = 0

    def __getattr__(self, name: str) -> pd.DataFrame:
        if name not in self:
            raise AttributeError(f"There is no table {name!r}. The tables are {', '.join(self)}.")
        return self[name]


def crosstab(
    data: Data, variables: str | Sequence[str], *, strict: bool = False, **settings: Any
) -> Tables:
    """Complete a table of categorical `variables`. `settings` are the keys of a job file.

    >>> crosstab(riders, ["police", "ems"], unknown=["U"], by="year").estimates
    """
    return _fit("crosstab", strict, {"source": data, "variables": variables, **settings})


def diary(calls: Data, roster: Data, *, strict: bool = False, **settings: Any) -> Tables:
    """Estimate planned frequencies. `settings` are the keys of a job file.

    >>> diary(calls, physicians, respondent="physician_id", frequency="frequency",
    ...       classes={"weekly": 7, "monthly": 28}, window_days=7).estimates
    """
    return _fit("diary", strict, {"source": calls, "roster": roster, **settings})


def impute(
    data: Data, variables: str | Sequence[str], *, strict: bool = False, **settings: Any
) -> Tables:
    """Fill in the gaps of numeric `variables`. `settings` are the keys of a job file.

    `completed` has the DataFrame's rows and index, so its columns can be assigned back.

    >>> impute(stays, ["charges", "days"], id="stay_id", transform="log").completed
    """
    tables = _fit("t", strict, {"source": data, "variables": variables, **settings})
    if isinstance(data, pd.DataFrame):
        tables["completed"].index = data.index[~_skipped(data, settings.get("skip_rows", {}))]
    return tables


def _skipped(data: pd.DataFrame, skip_rows: Mapping[str, Any]) -> np.ndarray:
    skipped = np.zeros(len(data), dtype=bool)
    for name, values in _plain(skip_rows).items():
        (column,) = frame_columns(data, Wanted([name])).columns.values()
        skipped |= matching(column.values, values if isinstance(values, list) else [values])
    return skipped


def _fit(model: str, strict: bool, settings: Mapping[str, Any]) -> Tables:
    for key in ("model", "history"):
        if settings.get(key):
            raise JobError(f"{key} is a key of job files alone. Leave it out.")
    analysis = parse_analysis({**_plain(settings), "model": model}, "The settings")
    job = Job(model, Path.cwd(), DatabaseSettings(), analyses={model: analysis})
    report = fit_job(job, strict=strict, raise_errors=False)[model]
    if report.error:
        raise report.error
    tables = Tables(report.tables)
    tables.notes, tables.rows_excluded = report.notes, report.rows_excluded or 0
    return tables


def _plain(value: Any) -> Any:
    """Settings as a job file would hold them, where they came from NumPy or pandas."""
    if isinstance(value, Mapping):
        return {str(key): _plain(each) for key, each in value.items()}
    if isinstance(value, list | tuple | range | np.ndarray | pd.Index | pd.Series):
        return [_plain(each) for each in value]
    if isinstance(value, np.generic):
        return value.item()
    return str(value) if isinstance(value, Path) else value
