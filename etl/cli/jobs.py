"""The commands that work on a job file."""

import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Annotated

import typer

from ..errors import EmfitError, JobError
from ..show import plain
from .option_groups import option, with_groups
from .options import AsJson, Detail, Each, JobOptions, Params, Partitions, pairs_of
from .outcome import stop_on_failures

Strict = Annotated[
    bool, typer.Option("--strict", help="Fail if any group's status is past boundary.")
]
AcceptDrop = Annotated[
    bool, typer.Option("--accept-drop", help="Let a partition lose more records than max_drop.")
]


@with_groups
def run(
    job: JobOptions,
    param: Params = None,
    each: Each = None,
    strict: Strict = False,
    accept_drop: AcceptDrop = False,
    rebuild: Annotated[
        bool, typer.Option("--rebuild", help="Remake result tables whose shape has changed.")
    ] = False,
    detail: Detail = False,
    as_json: AsJson = False,
) -> None:
    """Fit a job's analyses and write their result tables.

    Example: emfit run job.toml --only helmet --param year=2025
    """
    from ..runner import run_job
    from ..show.terminal.printer import print_report
    from ..show.terminal.progress import progress_observer

    with _errors_as_json(as_json), progress_observer() as observer:
        loaded = job.load(param, each)
        report = run_job(
            loaded,
            strict=strict,
            accept_drop=accept_drop,
            rebuild=rebuild,
            observer=observer,
            raise_errors=False,
        )
    if as_json:
        print(json.dumps(report.to_json(), indent=2))
    else:
        print_report(report, detail)
    stop_on_failures(report)


@with_groups
def check(
    job: JobOptions,
    param: Params = None,
    each: Each = None,
    strict: Strict = False,
    accept_drop: AcceptDrop = False,
) -> None:
    """Rehearse a run, and write nothing.

    It reads and fits each analysis, and compares the results with the target's tables.

    Example: emfit check job.toml
    """
    from ..outputs.partition import titled
    from ..runner import check_job
    from ..show.terminal.printer import print_line
    from ..show.terminal.progress import progress_observer

    with progress_observer() as observer:
        report = check_job(
            job.load(param, each),
            strict=strict,
            accept_drop=accept_drop,
            observer=observer,
            raise_errors=False,
        )
    for one in report.analyses:
        if not one.error:
            read, excluded = map(
                one.settings.rows_in_words, (one.rows_read or 0, one.rows_excluded or 0)
            )
            print_line(f"{titled(one.name, one.params)}: ok, {read} read, {excluded} excluded")
            for note in one.notes_for(sys.stdout):
                print_line(f"  {note}")
    if not report.exit_code:
        print_line(f"A run would write to {report.place}.")
    stop_on_failures(report)


@with_groups
def sql(
    job: JobOptions,
    param: Params = None,
    join: Annotated[
        str | None, option("--join", "NAME", "Join this analysis's records to its probabilities.")
    ] = None,
) -> None:
    """Print the SQL that a job would send.

    With --join, it prints one SELECT for you to build on: each record with its chance of each cell.

    Example: emfit sql job.toml --only helmet
    """
    from ..publish.join import join_sql
    from ..runner import job_sql

    if join is not None:
        text = join_sql(job.load(param), join)
        # A file or a pipe must get the values in the SQL just as they are.
        print(*map(plain, text.splitlines()) if sys.stdout.isatty() else [text], sep="\n")
        return
    # The target plays no part here, so --db may stand alone.
    loaded = replace(job, target_db=job.target_db or job.db).load(param)
    for name, statements in job_sql(loaded).items():
        for purpose, statement in statements.items():
            lines = f"-- {name}: {purpose}\n{statement};".expandtabs(4).splitlines()
            print(*map(plain, lines), sep="\n", end="\n\n")


@with_groups
def runs(
    job: JobOptions,
    partition: Partitions = None,
    limit: Annotated[int, typer.Option(min=1, help="How many of the latest runs to show.")] = 20,
    as_json: AsJson = False,
) -> None:
    """Show a job's latest runs from the ledger, failed ones too.

    For an analysis with partitions, it also says how each of them stands.

    Example: emfit runs job.toml --limit 5
    """
    from ..publish import read_ledger, read_results
    from ..run_report import JSON_VERSION
    from ..show.terminal.ledger import partition_rows, print_runs

    with _errors_as_json(as_json):
        loaded = job.load_partitions(partition)
        ledger = read_ledger(loaded, reveal=sys.stdout.isatty()).tail(limit)
        results = read_results(loaded, ())
    if as_json:
        rows = json.loads(ledger.to_json(orient="records", date_format="iso", date_unit="us"))
        document = {"version": JSON_VERSION, "job": loaded.name, "runs": rows}
        document["partitions"] = partition_rows(results)
        print(json.dumps(document, indent=2, default=str))
    else:
        print_runs(loaded.name, ledger, results)


@with_groups
def drop(
    job: JobOptions,
    analyses: Annotated[
        list[str] | None,
        typer.Argument(metavar="[ANALYSIS]...", help="Analyses that were removed from the job."),
    ] = None,
    partition: Annotated[
        list[str] | None, option("--partition", "NAME=VALUES", "Delete these partitions' rows.")
    ] = None,
) -> None:
    """Drop a removed analysis's tables, or a partition's rows.

    With neither, it lists what there is to drop, and changes nothing.

    Example: emfit drop job.toml
    """
    from ..publish import dropping, read_results
    from ..show.terminal.printer import print_line
    from ..termination import unwinding_on_sigterm

    if analyses and (partition or job.only):
        raise JobError(
            "Name either removed analyses or --partition. To drop a partition of just one "
            "analysis, use --partition with --only."
        )
    loaded = job.load().for_each(pairs_of("--partition", partition))
    with unwinding_on_sigterm():
        if analyses:
            lines = [f"Dropped {', '.join(dropping.drop_analyses(loaded, analyses))}."]
        elif partition:
            lines = [f"Dropped the rows of {each}." for each in dropping.drop_partitions(loaded)]
            if others := dropping.still_holding(loaded):
                lines.append(
                    f"Results for {' and '.join(partition)} are still in {', '.join(others)}. "
                    "Drop them there too, or run those analyses again without these records."
                )
        else:
            removed, results = dropping.left_behind(loaded), read_results(loaded, ())
            lines = [f"{name} is gone, and left {', '.join(removed[name])}." for name in removed]
            lines += [
                f"{name} has partitions: {each.parameters}."
                for name, each in results.items()
                if each.run and each.partitions[0].values
            ]
    for line in lines or ["The job has no partitions, and no removed analysis has left tables."]:
        print_line(line)


@with_groups
def dbt(job: JobOptions) -> None:
    """Print a dbt sources file for a job's result tables.

    Example: emfit dbt job.toml
    """
    from ..publish.descriptions import dbt_sources

    print(*dbt_sources(job.load()), sep="\n")


def schema() -> None:
    """Print the job file's JSON Schema, with which an editor completes and checks keys.

    Example: emfit schema
    """
    from ..job.schema import job_schema

    print(json.dumps(job_schema(), indent=2))


@contextmanager
def _errors_as_json(wanted: bool) -> Iterator[None]:
    """A scheduler that asked for JSON gets it even where no analysis could start."""
    try:
        yield
    except EmfitError as error:
        if wanted:
            from ..run_report import RunReport

            print(json.dumps(RunReport(None, None, (), error).to_json(), indent=2))
        raise
