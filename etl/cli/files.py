"""Data files into a database, and results out of one as a page or as files."""

import re
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

import typer

from ..errors import JobError, plural
from .flag_values import names
from .option_groups import Texts, option, switch, with_groups
from .options import Detail, FileKeys, Format, JobOptions, Partitions
from .outcome import print_error


@with_groups
def report(
    job: JobOptions,
    out: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Default: NAME-report.html, beside the job file."),
    ] = None,
    partition: Partitions = None,
    detail: Detail = False,
) -> None:
    """Write one self-contained HTML page from a job's result tables.

    Example: emfit report job.toml --out report.html
    """
    # The page replaces any earlier one, so it must never be aimed at a data or job file.
    if out is not None and out.suffix.lower() not in (".html", ".htm"):
        raise JobError("--out must name an .html file, as in --out report.html.")
    if find_spec("matplotlib") is None:
        raise JobError(
            "The report's plots need matplotlib, from emfit's `report` extra. "
            "Install it with: pip install matplotlib"
        )
    from ..show.report.page import write_report
    from ..show.terminal.printer import print_line

    loaded = job.load_partitions(partition)
    path = out or loaded.folder / (re.sub(r"\W+", "-", loaded.name)[:50] + "-report.html")
    for warning in write_report(loaded, path, detail):
        print_error(f"Warning: {warning}")
    print_line(f"Wrote {path}")


@with_groups
def load(
    *,
    files: Annotated[list[str], typer.Argument(metavar="FILE", help="Data files, or globs.")],
    db: Annotated[str, option("--db", "URL", "The database. A missing file is created.")],
    table: Annotated[
        str | None, option("--table", "NAME", "Load all the files as this one table.")
    ] = None,
    schema: Annotated[str | None, option("--schema", "NAME", "The tables' schema.")] = None,
    replace: Annotated[bool, switch("--replace", "Replace tables that exist.")] = False,
    keep_totals: Annotated[
        bool, switch("--keep-totals", "Load rows that look like totals, too.")
    ] = False,
    unknown: Annotated[
        Texts, option("--unknown", "CODES", "SAS's or Stata's missing values to load as NULL: .U")
    ] = None,
    reading: FileKeys,
) -> None:
    """Load data files as tables.

    Each table is named after its file. If anything fails, no table changes.

    Example: emfit load riders.csv --db duckdb:///study.duckdb
    """
    from ..database.address import from_command_line
    from ..database.config import DatabaseSettings
    from ..publish.loading import load_files
    from ..show.terminal.printer import print_line
    from ..sources.files.file_source import FileSource
    from ..termination import unwinding_on_sigterm

    sources = [FileSource.parse({"path": file, **reading}, file) for file in files]
    url = from_command_line(db)
    database = DatabaseSettings.parse({"url": url, "target_schema": schema}, "--db")
    with unwinding_on_sigterm():
        loaded = load_files(
            sources,
            database,
            table=table,
            replace=replace,
            check_totals=not keep_totals,
            unknown=names(unknown),
        )
    for name, rows in loaded.items():
        print_line(f"Loaded {plural(rows, 'row')} into {name}.")


@with_groups
def export(
    job: JobOptions,
    out: Annotated[
        Path | None,
        option("--out", "PATH", "A folder, or a workbook. Default: results, or public."),
    ] = None,
    format: Format = None,
    partition: Partitions = None,
    public: Annotated[
        bool, switch("--public", "Withhold small counts, records, parameters and the ledger.")
    ] = False,
    replace: Annotated[
        bool, switch("--replace", "Replace files that emfit did not write.")
    ] = False,
) -> None:
    """Write the result tables as CSV, Parquet or one workbook.

    Example: emfit export job.toml --out results.xlsx
    """
    from ..publish.export import export_results
    from ..show.terminal.printer import print_line

    loaded = job.load_partitions(partition)
    name = "public" if public else "results"
    out = out or loaded.folder / (f"{name}.xlsx" if format == "xlsx" else name)
    done = export_results(loaded, out, format=format, replace=replace, public=public)
    for warning in done.warnings:
        print_error(f"Warning: {warning}")
    for line in done.remarks:
        print_line(line)
    where = done.paths[0] if len(done.paths) == 1 else out
    print_line(f"Wrote {plural(len(done.tables), 'table')} to {where}.")
