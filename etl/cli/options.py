"""Arguments that several commands share."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ..errors import JobError
from .option_groups import Keys, Text, Texts, flags_of, option, switch
from .outcome import log_to_stderr

if TYPE_CHECKING:
    from ..job.job_file import Job

Verbose = Annotated[
    bool, typer.Option("--verbose", "-v", callback=log_to_stderr, help="Log each step to stderr.")
]
Detail = Annotated[
    bool, typer.Option("--detail", help="Show all the tables and diagnostics, after the answer.")
]
Params = Annotated[Texts, option("--param", "NAME=VALUE", "Override a parameter. May be repeated.")]
Each = Annotated[
    Texts,
    option("--each", "NAME=VALUES", "One run for each value: a,b,c or 2019..2024."),
]
Partitions = Annotated[
    Texts,
    option("--partition", "NAME=VALUES", "Just these partitions: a,b,c or 2019..2024."),
]
AsJson = Annotated[bool, switch("--json", "Print one JSON document, not a summary.")]
Out = Annotated[
    Path | None,
    option(
        "--out",
        "PATH",
        "Write all tables to a workbook or a folder, or the main one to a .csv or .parquet.",
    ),
]
Format = Annotated[Text, option("--format", "NAME", "csv (default), parquet or xlsx.")]
FileKeys = Annotated[Keys, flags_of("file")]
SOURCE = "A data file; with --db, a table, a .sql file or a query."
Source = Annotated[str, typer.Argument(metavar="SOURCE", help=SOURCE)]
SourceDb = Annotated[Text, option("--db", "URL", "The database that holds the source.")]
SourceParams = Annotated[Texts, option("--param", "NAME=VALUE", "A parameter of a SQL source.")]


@dataclass(frozen=True)
class RunOptions:
    """Where a one-shot command reads and writes, and the keys that have no option."""

    lines: Annotated[
        Texts,
        option("--set", "'KEY = VALUE'", "Any line of an analysis in a job file. May be repeated."),
    ] = None
    db: SourceDb = None
    params: SourceParams = None
    out: Out = None
    format: Format = None
    to_db: Annotated[Text, option("--to-db", "URL", "Publish the tables to this database.")] = None
    name: Annotated[
        Text, option("--name", "NAME", "Starts the tables' names. Default: the source's.")
    ] = None
    save_job: Annotated[
        Path | None, option("--save-job", "FILE", "Write a job file that repeats this command.")
    ] = None
    replace: Annotated[bool, switch("--replace", "Replace existing output files.")] = False
    rebuild: Annotated[
        bool, switch("--rebuild", "With --to-db: accept a change in the tables' shape.")
    ] = False
    strict: Annotated[bool, switch("--strict", "Fail if any group is flagged.")] = False
    detail: Annotated[bool, switch("--detail", "Show all the tables and diagnostics.")] = False


@dataclass(frozen=True)
class JobOptions:
    """Which job, which of its analyses, and which databases."""

    path: Annotated[Path, typer.Argument(metavar="JOB", help="The job file.", show_default=False)]
    only: Annotated[
        Texts,
        option("--only", "NAME", "Just this analysis, or a pattern: 'helmet_*'. May be repeated."),
    ] = None
    db: Annotated[Text, option("--db", "URL", "Use this database, not the job's url.")] = None
    target_db: Annotated[Text, option("--target-db", "URL", "The database of the results.")] = None
    target_schema: Annotated[
        Text, option("--target-schema", "NAME", "The schema of the results.")
    ] = None
    verbose: Verbose = False

    def load(self, params: Params = None, each: Each = None) -> "Job":
        from ..job.job_file import load_job

        given, ranges = pairs_of("--param", params), pairs_of("--each", each)
        if both := given.keys() & ranges.keys():
            raise JobError(f"{min(both)} is given by both --param and --each. Leave one out.")
        job = load_job(
            self.path, self.db, given, target_db=self.target_db, target_schema=self.target_schema
        )
        return job.only(self.only or ()).for_each(ranges)

    def load_partitions(self, partitions: Partitions) -> "Job":
        """The job, for reading back the results of just these partitions."""
        job = self.load().for_each(pairs_of("--partition", partitions))
        for name in job.each:
            if not any(name in analysis.partition for analysis in job.analyses.values()):
                raise JobError(f"No analysis has {name!r} in its partition. Leave out --partition.")
        return job


def pairs_of(flag: str, given: Texts) -> dict[str, str]:
    pairs: dict[str, str] = {}
    for name, equals, value in (text.partition("=") for text in given or []):
        name = name.strip()
        if not equals:
            raise JobError(f"Write each {flag} as NAME=VALUE, as in {flag} year=2025.")
        # A parameter takes the last of its values, whereas the other options take them all.
        pairs[name] = f"{pairs[name]},{value}" if name in pairs and flag != "--param" else value
    return pairs
