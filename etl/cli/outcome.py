"""How a command that failed ends: a message on stderr, and an exit code."""

import sys
from typing import TYPE_CHECKING

import typer

from ..terminal.text import plain

if TYPE_CHECKING:
    from ..run_report import RunReport


def print_error(message: str) -> None:
    sys.stdout.flush()  # so that a log of both streams reads in order
    print(*map(plain, message.split("\n")), sep="\n", file=sys.stderr)


def stop_on_failures(report: "RunReport") -> None:
    for analysis in report.analyses:
        if analysis.error:
            print_error(f"Error in {analysis.name}: {analysis.error}")
    if report.exit_code:
        raise typer.Exit(report.exit_code)
