"""The job file."""

import math
import re
import tomllib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from datetime import date
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from ..database.address import from_command_line
from ..database.config import DatabaseSettings
from ..errors import JobError, nearest
from ..models import parse_analysis
from ..models.base import Analysis
from ..sources.reader import sources_of
from ..sources.sql_text import query_text
from ..validation import Settings

# An analysis's name starts its tables' names, which people type into SQL unquoted.
_ANALYSIS_NAME = re.compile(r"[^\W\d]\w*")


class _JobFile(Settings):
    name: Annotated[str, Field(min_length=1, max_length=200)] | None = None
    database: dict[str, Any] = Field(default_factory=dict)
    params: dict[str, Any] = Field(default_factory=dict)
    analysis: dict[str, Any] = Field(default_factory=dict)


@dataclass(frozen=True)
class Job:
    name: str
    folder: Path  # where relative paths start
    database: DatabaseSettings
    params: Mapping[str, object] = field(default_factory=dict)
    analyses: Mapping[str, Analysis] = field(default_factory=dict)
    left_out: Mapping[str, Analysis] = field(default_factory=dict)  # by `only`

    @property
    def all_analyses(self) -> dict[str, Analysis]:
        return {**self.analyses, **self.left_out}

    def only(self, patterns: Iterable[str]) -> "Job":
        """The job with just these analyses, or with all of them where none is named.

        A name may be a pattern, with * and ? as in a shell.
        """
        wanted: set[str] = set()
        for pattern in [patterns] if isinstance(patterns, str) else patterns:
            if not (found := {name for name in self.analyses if fnmatchcase(name, pattern)}):
                advice = nearest(pattern, self.analyses)
                raise JobError(f"The job has no analysis {pattern!r}. {advice}")
            wanted |= found
        kept = {name: each for name, each in self.analyses.items() if name in wanted}
        others = {name: each for name, each in self.all_analyses.items() if name not in wanted}
        return replace(self, analyses=kept, left_out=others) if wanted else self


def load_job(
    path: str | Path,
    db: str | None = None,
    params: Mapping[str, object] | None = None,
    *,
    target_db: str | None = None,
    target_schema: str | None = None,
) -> Job:
    """Read a job file. `params` override its parameters.

    `db`, `target_db` and `target_schema` replace its `url`, `target_url` and `target_schema`.
    """
    path = Path(path)
    if path.is_dir():
        path /= "job.toml"
    given = _JobFile.parse(_read_toml(path), path.name)
    if not given.analysis:
        raise JobError(f"{path.name} has no analysis. Add a table such as [analysis.helmet].")
    _check_names(given.analysis)
    database = _redirected(given.database, db, target_db, target_schema)
    job = Job(
        name=given.name or path.stem,
        folder=path.resolve().parent,
        database=DatabaseSettings.parse(database, "[database]"),
        params=_overridden(given.params, params or {}),
        analyses={
            name: parse_analysis(settings, f"[analysis.{name}]")
            for name, settings in given.analysis.items()
        },
    )
    _refuse_unused(job, params or {})
    return job


def _redirected(
    written: Mapping[str, Any], db: str | None, target_db: str | None, target_schema: str | None
) -> dict[str, Any]:
    is_other_source = db not in (None, written.get("url"))
    if is_other_source and "target_url" in written and not (target_db or target_schema):
        raise JobError(
            "--db changes only where the sources are. The job's target_url would still hold the "
            "results, and a run would replace them with those of other data. Say where the "
            "results go as well, with --target-db or --target-schema."
        )
    given = {
        "url": db if db is None else from_command_line(db),
        "target_url": target_db
        if target_db is None
        else from_command_line(target_db, "--target-db"),
        "target_schema": target_schema,
    }
    return {**written, **{key: value for key, value in given.items() if value is not None}}


def check_analysis_name(name: str) -> None:
    if not _ANALYSIS_NAME.fullmatch(name):
        raise JobError(
            f"{name!r} cannot name an analysis, because its tables are named after it. Use "
            "letters, digits and underscores, and start with a letter."
        )


def _check_names(names: Iterable[str]) -> None:
    seen: dict[str, str] = {}
    for name in names:
        check_analysis_name(name)
        if (other := seen.setdefault(name.casefold(), name)) != name:
            raise JobError(f"The analyses {other!r} and {name!r} would share tables. Rename one.")


def _read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise JobError(
            f"Cannot read the job file {str(path)!r}: {error.strerror}. Check the path; "
            "`emfit demo` writes a job to start from."
        ) from None
    except UnicodeDecodeError:
        raise JobError(f"{path.name} is not UTF-8 text. Save the job file as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise JobError(
            f"{path.name} is not valid TOML: {error}. Text needs quotes, as does a key with spaces "
            "or accents, and a path with backslashes needs 'single quotes'."
        ) from None


def _overridden(declared: Mapping[str, object], given: Mapping[str, object]) -> dict[str, object]:
    for name in given:
        if name not in declared:
            raise JobError(
                f"The job has no parameter {name!r}. "
                f"{nearest(name, declared) or 'Declare it under [params], with a default.'}"
            )
    merged = {**declared, **{name: _like(declared[name], name, given[name]) for name in given}}
    return {name: _bindable(name, value) for name, value in merged.items()}


def _bindable(name: str, value: object) -> object:
    """A value that every driver binds alike."""
    if isinstance(value, np.number | np.bool_):
        value = value.item()
    if isinstance(value, str):
        # Bytes on the command line that are not UTF-8 arrive as surrogates.
        fits = not re.search("[\0\ud800-\udfff]", value)
    elif isinstance(value, int):
        fits = -(2**63) <= value < 2**63
    else:
        fits = math.isfinite(value) if isinstance(value, float) else isinstance(value, date)
    if not fits:
        raise JobError(
            f"The parameter {name!r} should be one value: UTF-8 text, a finite number within 64 "
            "bits, true or false, a date, or a date with a time."
        )
    return value


def _refuse_unused(job: Job, overridden: Iterable[str]) -> None:
    """The ledger would show the new value beside results that owe nothing to it."""
    specs = [spec for analysis in job.analyses.values() for spec in sources_of(analysis)]
    for name in overridden:
        try:
            queries = [query_text(spec, job.folder) for spec in specs if isinstance(spec, str)]
        except JobError:
            return  # a file is missing, which fails just the analysis that needs it
        if not any(re.search(rf":{re.escape(name)}\b", query or "") for query in queries):
            raise JobError(
                f"No source uses the parameter {name!r}, so setting it would change nothing. "
                f"Write :{name} in a source's SQL, or leave it out."
            )


def _like(default: object, name: str, value: object) -> object:
    """Text from the command line takes the type of the job's default, so "007" can stay text."""
    if not isinstance(value, str) or isinstance(default, str):
        return value
    try:
        if isinstance(default, bool):
            return {"true": True, "false": False}[value.casefold()]
        if isinstance(default, date):
            return type(default).fromisoformat(value)
        return int(value) if re.fullmatch(r"[+-]?\d+", value) else float(value)
    except (KeyError, ValueError):
        raise JobError(
            f"The parameter {name!r} should be written like its default, {str(default).lower()}."
        ) from None
