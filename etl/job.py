"""The job file."""

import re
import tomllib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from datetime import date, datetime
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field, StrictBool, StrictFloat, StrictInt, StrictStr

from .analyses import parse_analysis
from .analyses.base import Analysis
from .database.address import from_command_line
from .database.settings import DatabaseSettings
from .errors import JobError, nearest
from .settings import Settings

Parameter = StrictStr | StrictBool | StrictInt | StrictFloat | datetime | date

# An analysis's name starts its tables' names, which people type into SQL unquoted.
_ANALYSIS_NAME = re.compile(r"[^\W\d]\w*")


class _JobFile(Settings):
    name: Annotated[str, Field(min_length=1, max_length=200)] | None = None
    database: dict[str, Any] = Field(default_factory=dict)
    params: dict[str, Parameter] = Field(default_factory=dict)
    analysis: dict[str, Any] = Field(default_factory=dict)


@dataclass(frozen=True)
class Job:
    name: str
    folder: Path  # where relative paths start
    database: DatabaseSettings
    params: Mapping[str, object] = field(default_factory=dict)
    analyses: Mapping[str, Analysis] = field(default_factory=dict)

    def only(self, names: Iterable[str]) -> "Job":
        """The job with just these analyses, or with all of them where none is named."""
        wanted = [names] if isinstance(names, str) else list(names)
        for name in wanted:
            if name not in self.analyses:
                raise JobError(f"The job has no analysis {name!r}. {nearest(name, self.analyses)}")
        kept = {name: each for name, each in self.analyses.items() if name in wanted}
        return replace(self, analyses=kept) if wanted else self


def load_job(
    path: str | Path, db: str | None = None, params: Mapping[str, object] | None = None
) -> Job:
    """Read a job file. `db` replaces its `url`, and `params` override its parameters."""
    path = Path(path)
    if path.is_dir():
        path /= "job.toml"
    given = _JobFile.parse(_read_toml(path), path.name)
    if not given.analysis:
        raise JobError(f"{path.name} has no analysis. Add a table such as [analysis.helmet].")
    _check_names(given.analysis)
    database = given.database if db is None else {**given.database, "url": from_command_line(db)}
    return Job(
        name=given.name or path.stem,
        folder=path.resolve().parent,
        database=DatabaseSettings.parse(database, "[database]"),
        params=_overridden(given.params, params or {}),
        analyses={
            name: parse_analysis(settings, f"[analysis.{name}]")
            for name, settings in given.analysis.items()
        },
    )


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
            f"{path.name} is not valid TOML: {error}. Text needs quotes, and a path with "
            "backslashes needs 'single quotes'."
        ) from None


def _overridden(declared: Mapping[str, object], given: Mapping[str, object]) -> dict[str, object]:
    for name in given:
        if name not in declared:
            raise JobError(
                f"The job has no parameter {name!r}. "
                f"{nearest(name, declared) or 'Declare it under [params], with a default.'}"
            )
    return {**declared, **{name: _like(declared[name], name, given[name]) for name in given}}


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
