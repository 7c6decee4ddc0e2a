"""How a command that failed ends: a message on stderr, and an exit code."""

import io
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import typer

from ..errors import EmfitError, RetryError
from ..show import plain

if TYPE_CHECKING:
    from ..run_report import RunReport


class _Forgiving(io.FileIO):
    """A stream whose failure is kept for the end, and does not cut the work short."""

    failure: OSError | None = None

    def write(self, data: Any) -> int:
        try:
            return super().write(data)
        except BrokenPipeError:  # the reader has all that it wants, as with `| head`
            pass
        except OSError as error:
            self.failure = error
        return len(data)


@contextmanager
def outlasting_streams(only_prints: bool) -> Iterator[None]:
    """Keep the exit code that the work earned, though stdout or stderr is closed or full.

    A command that `only_prints` has done nothing if its output is lost, so that one fails.
    """
    stdout, _ = _forgive("stdout"), _forgive("stderr")
    try:
        yield
    except SystemExit as stop:
        sys.stdout.flush()
        if stdout is not None and stdout.failure:
            lost = f"The output could not be printed: {stdout.failure.strerror}."
            if only_prints and not stop.code:
                print_error(f"Error: {lost}")
                sys.exit(RetryError.exit_code)
            print_error(f"Warning: {lost} Nothing else was affected.")
        raise


def _forgive(name: str) -> _Forgiving | None:
    stream = getattr(sys, name)
    if stream is None:
        setattr(sys, name, io.StringIO())
    elif stream is getattr(sys, f"__{name}__") and not stream.isatty():
        stream.flush()
        file = _Forgiving(stream.fileno(), "w", closefd=False)
        buffer = io.BufferedWriter(file)
        text = io.TextIOWrapper(buffer, stream.encoding, "backslashreplace", line_buffering=True)
        setattr(sys, name, text)
        return file
    return None


def print_error(message: str) -> None:
    sys.stdout.flush()  # so that a log of both streams reads in order
    print(*map(plain, message.split("\n")), sep="\n", file=sys.stderr)


def worded(error: EmfitError) -> str:
    """The message for stderr. Source values show only at an interactive terminal."""
    if sys.stderr.isatty() or error.details == str(error):
        return error.details
    return f"{error}\nTo see what is withheld, run the command at a terminal."


def stop_on_failures(report: "RunReport") -> None:
    for warning in report.warnings:
        print_error(f"Warning: {warning}")
    for analysis in report.analyses:
        if analysis.error:
            print_error(f"Error in {analysis.title}: {worded(analysis.error)}")
    if report.exit_code:
        raise typer.Exit(report.exit_code)


def log_to_stderr(wanted: bool) -> None:
    """`--verbose`: show what the library logs."""
    if wanted:
        import logging

        logging.basicConfig(format="%(asctime)s %(levelname)s %(name)s: %(message)s")
        logging.getLogger("emfit").setLevel(logging.INFO)
