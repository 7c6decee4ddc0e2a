"""The commands that work on a job file."""

import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Annotated

import typer

from ..errors import EmfitError, JobError, plural
from ..show.terminal import print_table, progress_observer, show_report
from ..show.terminal.text import plain
from .option_groups import with_groups
from .options import JobOptions
from .outcome import stop_on_failures

Params = Annotated[
    list[str] | None,
    typer.Option("--param", metavar="NAME=VALUE", help="Override a parameter. May be repeated."),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON document, not a summary.")]

_LEDGER_SUMMARY = ["started_at", "analysis", "status", "rows_read", "rows_used"]


@with_groups
def run(
    job: JobOptions,
    param: Params = None,
    strict: Annotated[
        bool, typer.Option("--strict", help="Fail if any group's status is past boundary.")
    ] = False,
    rebuild: Annotated[
        bool, typer.Option("--rebuild", help="Remake result tables whose shape has changed.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Fit a job's analyses and write their result tables.

    Example: emfit run job.toml --only helmet --param year=2025
    """
    from ..runner import run_job

    with _errors_as_json(as_json), progress_observer() as observer:
        loaded = job.load(_params(param))
        report = run_job(
            loaded, strict=strict, rebuild=rebuild, observer=observer, raise_errors=False
        )
    if as_json:
        print(json.dumps(report.to_json(), indent=2))
    else:
        show_report(report)
    stop_on_failures(report)


@with_groups
def check(job: JobOptions, param: Params = None) -> None:
    """Rehearse a run, and write nothing.

    It reads and fits each analysis, and compares the results with the target's tables.

    Example: emfit check job.toml
    """
    from ..runner import check_job
    from ..show.terminal.printer import print_line

    with progress_observer() as observer:
        report = check_job(job.load(_params(param)), observer=observer, raise_errors=False)
    for each in report.analyses:
        if not each.error:
            read, excluded = plural(each.rows_read or 0, "row"), f"{each.rows_excluded:,}"
            print_line(f"{each.name}: ok, {read} read, {excluded} excluded")
            for note in each.notes_for(sys.stdout):
                print_line(f"  {note}")
    stop_on_failures(report)


@with_groups
def sql(job: JobOptions, param: Params = None) -> None:
    """Print the SQL that a job would send.

    Example: emfit sql job.toml --only helmet
    """
    from ..runner import job_sql

    # The target plays no part here, so --db may stand alone.
    loaded = replace(job, target_db=job.target_db or job.db).load(_params(param))
    for name, statements in job_sql(loaded).items():
        for purpose, statement in statements.items():
            lines = f"-- {name}: {purpose}\n{statement};".expandtabs(4).splitlines()
            print(*map(plain, lines), sep="\n", end="\n\n")


@with_groups
def runs(
    job: JobOptions,
    limit: Annotated[int, typer.Option(min=1, help="How many of the latest runs to show.")] = 20,
    as_json: AsJson = False,
) -> None:
    """Show a job's latest runs from the ledger, failed ones too.

    Example: emfit runs job.toml --limit 5
    """
    from ..publish import read_ledger
    from ..run_report import JSON_VERSION
    from ..show.terminal.printer import print_line

    with _errors_as_json(as_json):
        loaded = job.load()
        ledger = read_ledger(loaded)
    if job.only:
        ledger = ledger[ledger["analysis"].isin(list(loaded.analyses))]
    ledger = ledger.tail(limit)
    if as_json:
        rows = json.loads(ledger.to_json(orient="records", date_format="iso", date_unit="us"))
        print(json.dumps({"version": JSON_VERSION, "job": loaded.name, "runs": rows}, indent=2))
    elif ledger.empty:
        print_line(f"The job {loaded.name!r} has not run yet.")
    else:
        ledger = ledger.assign(started_at=ledger["started_at"].dt.strftime("%Y-%m-%d %H:%M:%S"))
        print_table(ledger[_LEDGER_SUMMARY], f"Runs of {loaded.name} (UTC)")
        for row in ledger.dropna(subset="message").itertuples():
            print_line(f"{row.started_at} {row.analysis}: {' '.join(str(row.message).split())}")


def _params(given: list[str] | None) -> dict[str, str]:
    pairs = [text.partition("=") for text in given or []]
    if not all(equals for _, equals, _ in pairs):
        raise JobError("Write each --param as NAME=VALUE, as in --param year=2025.")
    return {name.strip(): value for name, _, value in pairs}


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


COMMANDS = [run, check, sql, runs]
