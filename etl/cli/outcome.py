"""How a command that failed ends: a message on stderr, and an exit code."""

import io
import sys
from typing import TYPE_CHECKING, Any

import typer

from ..errors import EmfitError
from ..show.terminal.text import plain

if TYPE_CHECKING:
    from ..run_report import RunReport


class _Pipe(io.FileIO):
    def write(self, data: Any) -> int:
        try:
            return super().write(data)
        except BrokenPipeError:
            return len(data)


def outlast_closed_streams() -> None:
    """Keep the exit code that the work earned, though `| head` or a log has stopped reading."""
    for name in ("stdout", "stderr"):
        stream = getattr(sys, name)
        if stream is None:
            setattr(sys, name, io.StringIO())
        elif stream is getattr(sys, f"__{name}__") and not stream.isatty():
            stream.flush()
            pipe = io.BufferedWriter(_Pipe(stream.fileno(), "w", closefd=False))
            text = io.TextIOWrapper(pipe, stream.encoding, "backslashreplace", line_buffering=True)
            setattr(sys, name, text)


def print_error(message: str) -> None:
    sys.stdout.flush()  # so that a log of both streams reads in order
    print(*map(plain, message.split("\n")), sep="\n", file=sys.stderr)


def print_failure(start: str, error: EmfitError) -> None:
    """Source values show only at an interactive terminal."""
    if sys.stderr.isatty() or error.details == str(error):
        print_error(f"{start}: {error.details}")
    else:
        print_error(f"{start}: {error} To see what is withheld, run this at a terminal.")


def stop_on_failures(report: "RunReport") -> None:
    for analysis in report.analyses:
        if analysis.error:
            print_failure(f"Error in {analysis.name}", analysis.error)
    if report.exit_code:
        raise typer.Exit(report.exit_code)
