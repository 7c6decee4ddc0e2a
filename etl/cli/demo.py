"""`emfit demo`."""

from pathlib import Path
from typing import Annotated

import typer

from ..errors import listed
from ..system import as_typed
from .options import Detail
from .outcome import stop_on_failures


def demo(
    folder: Annotated[
        Path, typer.Argument(metavar="[DIR]", help="Where to write the sample project.")
    ] = Path("emfit-demo"),
    db: Annotated[
        str | None,
        typer.Option(
            metavar="URL", help="Load the sample into this database, not DIR/demo.duckdb."
        ),
    ] = None,
    detail: Detail = False,
) -> None:
    """Write a synthetic sample project, run it and show the results.

    Its job.toml is the template for a job of your own. Your files and tables are never replaced.

    Example: emfit demo
    """
    from ..demo import prepare_demo
    from ..runner import run_job
    from ..show.terminal.printer import print_line, print_report
    from ..show.terminal.progress import progress_observer

    prepared = prepare_demo(folder, db)
    with progress_observer() as observer:
        report = run_job(prepared.job, observer=observer, raise_errors=False)
    print_report(report, detail)
    print_line(f"The sample project is in {folder}. All its records are synthetic.")
    if prepared.kept:
        print_line(
            f"Kept your own {listed(prepared.kept)}. The demo still runs on the sample's tables, "
            f"in {prepared.database}."
        )
    stop_on_failures(report)

    path = as_typed(folder / "job.toml")
    job = path if db is None else f"{path} --db URL"
    riders = as_typed(folder / "riders.csv")
    steps = {
        "See it all on one page, with plots:": f"emfit report {job}",
        "Run it on another year:": f"emfit run {job} --param year=2025",
        "Fit a spreadsheet, with no job file:": f"emfit crosstab {riders} police ems --unknown U",
        f"Edit {path} to name your own tables, then:": f"emfit check {path}",
    }
    print_line()
    print_line("== What to try next ==", bold=True)
    for purpose, command in steps.items():
        print_line(purpose)
        print_line(f"    {command}", wrap=False, fg="cyan")
