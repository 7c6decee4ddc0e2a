"""Progress on stderr: one line that rewrites itself in a terminal, and log lines anywhere else."""

import os
import shutil
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from ...run_report import AnalysisReport, Observer, Stage
from .. import plain

_REDRAW_SECONDS = 0.3
_LOG_SECONDS = 10.0


class _Status:
    """An observer that knows what the run is doing, and for how long it has been at it."""

    def __init__(self) -> None:
        self._doing = ""
        self._share = ""
        self._since = time.monotonic()

    def stage(self, analysis: str, stage: Stage) -> None:
        self._doing, self._share, self._since = plain(f"{analysis}: {stage}"), "", time.monotonic()

    def progress(self, done: int, total: int) -> None:
        """With no `total`, the work is a search whose end cannot be foreseen."""
        if not total:
            self._share = f", step {done}" if done else ""
        else:
            self._share = (
                f" {100 * done // total:.0f}%" if done < total else ", working out results"
            )

    def finished(self, report: AnalysisReport) -> None:
        self._doing = ""

    def __str__(self) -> str:
        seconds = time.monotonic() - self._since
        return self._doing and f"{self._doing}{self._share} ({seconds:.0f} s)"


class _Log(_Status):
    def finished(self, report: AnalysisReport) -> None:
        super().finished(report)
        read = report.settings.rows_in_words(report.rows_read or 0)
        outcome = "failed" if report.error else f"done, {read} read"
        _log(f"{plain(report.title)}: {outcome}")


@contextmanager
def progress_observer() -> Iterator[Observer]:
    """An observer for `run_job` that shows progress on stderr."""
    live = sys.stderr.isatty() and os.environ.get("TERM") != "dumb"
    status, stop = _Status() if live else _Log(), threading.Event()

    def keep_showing() -> None:
        # A thread, because the run itself is silent while the database works.
        while not stop.wait(_REDRAW_SECONDS if live else _LOG_SECONDS):
            (_redraw if live else _log)(str(status))

    thread = threading.Thread(target=keep_showing, daemon=True)
    thread.start()
    try:
        yield status
    finally:
        stop.set()
        thread.join()
        if live:
            _redraw("")


def _redraw(text: str) -> None:
    width = shutil.get_terminal_size().columns - 1
    _write(f"\r{text[:width]:{width}}\r")


def _log(text: str) -> None:
    if text:
        _write(f"{time.strftime('%Y-%m-%dT%H:%M:%SZ', time.gmtime())} {text}\n")


def _write(text: str) -> None:
    # A log that has gone away must not fail the run.
    with suppress(OSError):
        print(text, end="", file=sys.stderr, flush=True)
