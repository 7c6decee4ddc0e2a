"""The analyses from Python: a frame, file or table in, DataFrames out, and nothing written."""

from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Unpack

import numpy as np
import pandas as pd

from .database.address import from_command_line
from .database.borrowed import Db
from .database.config import DatabaseSettings
from .errors import JobError
from .job.job_file import Job
from .job.linking import fed, parse_in_job
from .keywords import (
    CrosstabKeywords,
    DiaryKeywords,
    LatentKeywords,
    LinkKeywords,
    Names,
    TKeywords,
)
from .run_report import AnalysisReport
from .runner import fit_job
from .show.notebook import LinkTables, Tables
from .sources.files.frames import ArrowStream, as_tables, frame_columns, is_foreign
from .sources.files.names import Wanted
from .sources.skipping import matching

# A frame, a data file's path or its settings, or a link's result; with `db`, a table or a query.
Data = pd.DataFrame | ArrowStream | str | Path | Mapping[str, Any]


def crosstab(
    data: Data,
    variables: Names,
    *,
    db: "Db | None" = None,
    strict: bool = False,
    detail: bool = False,
    **settings: Unpack[CrosstabKeywords],
) -> Tables:
    """Complete a table of categorical `variables`. `settings` are the keys of a job file.

    >>> crosstab(riders, ["police", "ems"], unknown=["U"], by="year").estimates
    """
    return Tables(
        _report("crosstab", db, strict, {"source": data, "variables": variables, **settings}),
        detail,
    )


def latent(
    data: Data,
    reports: Names,
    *,
    db: "Db | None" = None,
    strict: bool = False,
    detail: bool = False,
    **settings: Unpack[LatentKeywords],
) -> Tables:
    """Estimate the truth behind several `reports` of it. `settings` are the keys of a job file.

    >>> latent(riders, ["police", "ems", "hospital"], truth="helmet", unknown="U").accuracy
    """
    return Tables(
        _report("latent", db, strict, {"source": data, "reports": reports, **settings}), detail
    )


def diary(
    calls: Data,
    roster: Data,
    *,
    db: "Db | None" = None,
    strict: bool = False,
    detail: bool = False,
    **settings: Unpack[DiaryKeywords],
) -> Tables:
    """Estimate planned frequencies. `settings` are the keys of a job file.

    >>> diary(calls, physicians, respondent="physician_id", frequency="frequency",
    ...       classes={"weekly": 7, "monthly": 28}, window_days=7).estimates
    """
    return Tables(
        _report("diary", db, strict, {"source": calls, "roster": roster, **settings}), detail
    )


def impute(
    data: Data,
    variables: Names,
    *,
    db: "Db | None" = None,
    strict: bool = False,
    detail: bool = False,
    **settings: Unpack[TKeywords],
) -> Tables:
    """Fill in the gaps of numeric `variables`. `settings` are the keys of a job file.

    `completed` has the DataFrame's rows and index, so its columns can be assigned back.

    >>> impute(stays, ["charges", "days"], id="stay_id", transform="log").completed
    """
    tables = Tables(
        _report("t", db, strict, {"source": data, "variables": variables, **settings}), detail
    )
    if isinstance(data, pd.DataFrame):
        tables["completed"].index = data.index[~_skipped(data, settings.get("skip_rows", {}))]
    return tables


def link(
    data: Data,
    to: Data,
    *,
    to_id: Names,
    db: "Db | None" = None,
    strict: bool = False,
    detail: bool = False,
    **settings: Unpack[LinkKeywords],
) -> LinkTables:
    """Draw linkages from `data` to a file that shares no key. `settings` are keys of a job file.

    The result is the `data` of any later function, as in `source = { analysis = "NAME" }`.

    >>> stays = link(crashes, hospital, id="person", to_id="stay", block={"day": [-1, 1]},
    ...              match={"county": "exact", "age": [0, [-1, 1]]}, variables=["helmet"])
    >>> crosstab(stays, ["helmet", "linked"]).estimates
    """
    keys = {"source": data, "to": {"source": to, "id": to_id}, **settings}
    return LinkTables(_report("link", db, strict, keys), detail)


def _skipped(data: pd.DataFrame, skip_rows: Mapping[str, Any]) -> np.ndarray:
    skipped = np.zeros(len(data), dtype=bool)
    for name, values in _plain(skip_rows).items():
        (column,) = frame_columns(data, Wanted([name])).columns.values()
        skipped |= matching(column.values, values if isinstance(values, list) else [values])
    return skipped


def _report(model: str, db: "Db | None", strict: bool, keys: Mapping[str, Any]) -> AnalysisReport:
    for key in ("model", "history", "partition", "max_drop"):
        if keys.get(key):
            raise JobError(f"{key} is a key of job files alone. Leave it out.")
    given, links = _with_link(keys)
    settings = _plain(given)
    with ExitStack() as cleanup:
        if foreign := _take_foreign_frames(settings):
            if db is not None:
                raise JobError("A Polars, Arrow or DuckDB frame needs no db. Leave db out.")
            db = cleanup.enter_context(as_tables(foreign))
        earlier = {name: each.settings for name, each in links.items()}
        analysis = parse_in_job({**settings, "model": model}, "The settings", earlier)
        for each in links.values():
            analysis = fed(analysis, each.linked)
        database = DatabaseSettings.parse(
            {} if db is None else {"url": from_command_line(db)}, "db"
        )
        # A link's name is in one of the columns that it passes on, so a later link needs another.
        name = "_".join([*links, model]) if model == "link" else model
        job = Job(model, Path.cwd(), database, analyses={name: analysis})
        report = fit_job(job, strict=strict, raise_errors=False)[name]
    if report.error:
        raise report.error
    return report


def _take_foreign_frames(settings: dict[str, Any]) -> dict[str, Any]:
    """Put a table's name in the place of each frame that is not pandas's. Returns them by name."""
    frames = {}
    for key, value in settings.items():
        if is_foreign(value):
            frames[key], settings[key] = value, key
        elif isinstance(value, dict) and is_foreign(value.get("source")):
            name = f"{key}_source"
            frames[name], value["source"] = value["source"], name
    return frames


def _with_link(settings: Mapping[str, Any]) -> tuple[Mapping[str, Any], dict[str, AnalysisReport]]:
    """As a job would name a link's result, given alone or as {"analysis": …, "where": …}."""
    source = settings["source"]
    keys = {"analysis": source} if isinstance(source, LinkTables) else source
    if not (isinstance(keys, Mapping) and isinstance(tables := keys.get("analysis"), LinkTables)):
        return settings, {}
    name = tables.report.name
    return {**settings, "source": {**keys, "analysis": name}}, {name: tables.report}


def _plain(value: Any) -> Any:
    """Settings as a job file would hold them, where they came from NumPy or pandas."""
    if isinstance(value, Mapping):
        return {str(key): _plain(each) for key, each in value.items()}
    if isinstance(value, list | tuple | range | np.ndarray | pd.Index | pd.Series):
        return [_plain(each) for each in value]
    if isinstance(value, np.generic):
        return value.item()
    return str(value) if isinstance(value, Path) else value
