"""The command that tries emfit on a database."""

from typing import TYPE_CHECKING, Annotated

import typer

from .option_groups import option
from .outcome import worded

if TYPE_CHECKING:
    from ..self_test import Finding


def self_test(
    url: Annotated[str, typer.Argument(metavar="URL", help="The database.", show_default=False)],
    schema: Annotated[
        str | None, option("--schema", "NAME", "An existing schema where emfit may create tables.")
    ] = None,
) -> None:
    """Find out what works on your own database and driver.

    It makes small synthetic tables, tries every kind of query, and drops all that it made.

    Example: emfit self-test demo.duckdb --schema main
    """
    from ..self_test import self_test as run_checks
    from ..show.terminal.printer import print_line

    codes = [0]

    def show(finding: "Finding") -> None:
        if finding.error:
            codes.append(finding.error.exit_code)
            print_line(f"FAILED   {finding.subject}: {worded(finding.error)}")
        elif finding.skipped:
            print_line(f"skipped  {finding.subject}: {finding.skipped}")
        else:
            print_line(f"ok       {finding.subject}")

    run_checks(url, schema, show)
    print_line("The test tables are dropped.")
    raise typer.Exit(max(codes))
