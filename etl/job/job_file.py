"""The job file."""

import re
import tomllib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from functools import partial
from math import prod
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from pydantic import Field

from ..database.address import from_command_line, is_same_server
from ..database.borrowed import Db
from ..database.config import DatabaseSettings
from ..errors import JobError, nearest
from ..models.base import Analysis, refuse_comparing_partitions
from ..outputs.partition import Values, identity
from ..validation import OneOrMore, Settings
from .extending import extended
from .linking import parse_in_job
from .parameters import MOST_RUNS, check_declared, overridden, used_by, values_of

# An analysis's name starts its tables' names, which people type into SQL unquoted.
_ANALYSIS_NAME = re.compile(r"[^\W\d]\w*")


class ReportSettings(Settings):
    min_cell: int = Field(
        11,
        ge=0,
        description="The report and a public export withhold counts below this. 0 withholds none.",
    )


class JobFile(Settings):
    name: Annotated[str, Field(min_length=1, max_length=200)] | None = Field(
        None, description="The job's identity in the ledger. By default it is the file's stem."
    )
    title: str | None = Field(None, description="The heading of the report and the workbook.")
    description: str | None = Field(None, description="What the job is about, under its title.")
    partition: OneOrMore[str] = Field(
        [], description="The `partition` of every analysis whose sources use these parameters."
    )
    database: dict[str, Any] = Field({}, description="Where the sources and the results are.")
    params: dict[str, Any] = Field(
        {}, description="Values for `:name` in SQL, and for `{name}` in a data file's path."
    )
    report: dict[str, Any] = Field({}, description="What may be shown to readers.")
    analysis: dict[str, Any] = Field({}, description="The analyses, each under its own name.")


class Origin(NamedTuple):
    """What tells apart two jobs that have the same name by default."""

    file: Path | None  # the job file or, for a one-shot command, what holds its source
    part: str = ""  # of a source: its sheet, table or pattern


@dataclass(frozen=True)
class Job:
    name: str
    folder: Path  # where relative paths start
    database: DatabaseSettings
    params: Mapping[str, object] = field(default_factory=dict)
    analyses: Mapping[str, Analysis] = field(default_factory=dict)
    left_out: Mapping[str, Analysis] = field(default_factory=dict)  # by `only`
    each: Mapping[str, Sequence[object]] = field(default_factory=dict)  # by `for_each`
    file: Path | None = None
    is_named: bool = True  # or else its name is just its file's stem, or its source's
    source: Origin | None = None  # for a one-shot command, which has no file
    title: str | None = None
    description: str | None = None
    report: ReportSettings = field(default_factory=lambda: ReportSettings.parse({}, "[report]"))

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

    def for_each(self, given: Mapping[str, object]) -> "Job":
        """The job over several values of some parameters: lists, or text such as "2019..2024".

        It then runs once for each combination, and reads back just those partitions.
        """
        each = {name: values_of(name, values, self.params) for name, values in given.items()}
        if prod(map(len, each.values())) > MOST_RUNS:
            raise JobError(f"That is more than {MOST_RUNS:,} runs. Give fewer values at a time.")
        return replace(self, each={**self.each, **each})

    def selects(self, analysis: str, partition: Values) -> bool:
        """Whether `for_each` leaves this partition of an analysis in."""
        settings = self.all_analyses.get(analysis)
        key = partial(identity, match_case=bool(settings and settings.match_case))
        return all(
            any(key({name: value}) == key({name: partition[name]}) for value in values)
            for name, values in self.each.items()
            if name in partition
        )

    def params_of(self, name: str) -> dict[str, object]:
        """The parameters that an analysis uses."""
        analysis = self.all_analyses[name]
        if (used := used_by(analysis, self.folder)) is None:
            used = set(analysis.partition)
        return {key: value for key, value in self.params.items() if key in used}

    def refuse_unused(
        self, params: Iterable[str], because: str = "setting it would change nothing"
    ) -> None:
        for name in params:
            uses = (used_by(analysis, self.folder) for analysis in self.all_analyses.values())
            if not any(used is None or name in used for used in uses):
                raise JobError(
                    f"No source uses the parameter {name!r}, so {because}. Write :{name} in a "
                    f"source's SQL or {{{name}}} in a data file's path, or leave it out."
                )


def load_job(
    path: str | Path,
    db: "Db | None" = None,
    params: Mapping[str, object] | None = None,
    *,
    target_db: "Db | None" = None,
    target_schema: str | None = None,
) -> Job:
    """Read a job file. `params` override its parameters.

    `db`, `target_db` and `target_schema` replace its `url`, `target_url` and `target_schema`.
    """
    path = Path(path)
    if path.is_dir():
        path /= "job.toml"
    given = JobFile.parse(_read_toml(path), path.name)
    if not given.analysis:
        raise JobError(f"{path.name} has no analysis. Add a table such as [analysis.helmet].")
    _check_names(given.analysis)
    written = extended(given.analysis)
    analyses: dict[str, Analysis] = {}
    for name, settings in written.items():
        analyses[name] = parse_in_job(settings, f"[analysis.{name}]", analyses)
    database = _redirected(given.database, db, target_db, target_schema)
    job = Job(
        name=given.name or path.stem,
        folder=path.resolve().parent,
        database=DatabaseSettings.parse(database, "[database]"),
        file=path.resolve(),
        title=given.title,
        description=given.description,
        report=ReportSettings.parse(given.report, "[report]"),
        is_named=given.name is not None,
        params=overridden(given.params, params or {}),
        analyses=analyses,
    )
    job.refuse_unused(params or {})
    return _partitioned(job, given.partition, written) if given.partition else job


def _redirected(
    written: Mapping[str, Any], db: "Db | None", target_db: "Db | None", target_schema: str | None
) -> dict[str, Any]:
    is_other_source = db not in (None, written.get("url"))
    if is_other_source and "target_url" in written and not (target_db or target_schema):
        raise JobError(
            "--db changes only where the sources are. The job's target_url would still hold the "
            "results, and a run would replace them with those of other data. Say where the "
            "results go as well, with --target-db or --target-schema."
        )
    keys = dict(written)
    for key, password, flag, given in (
        ("url", "password", "--db", db),
        ("target_url", "target_password", "--target-db", target_db),
    ):
        if given is not None:
            keys[key] = from_command_line(given, flag)
            if key in written and not is_same_server(str(written[key]), keys[key]):
                keys.pop(password, None)
    return keys if target_schema is None else keys | {"target_schema": target_schema}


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


def _partitioned(job: Job, names: Sequence[str], written: Mapping[str, Any]) -> Job:
    """The job's own `partition` goes to each analysis that uses those parameters."""
    check_declared(names, job.params)
    job.refuse_unused(names, "a partition by it would hold the same results many times")
    analyses = dict(job.analyses)
    for name, analysis in job.analyses.items():
        if "partition" not in written[name]:
            used = [param for param in names if param in job.params_of(name)]
            refuse_comparing_partitions(written[name], used, f"[analysis.{name}]")
            analyses[name] = analysis.model_copy(update={"partition": used})
    return replace(job, analyses=analyses)
