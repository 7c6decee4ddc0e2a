"""Letting SIGTERM unwind a run, so that it rolls back and reaches the ledger."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType


@contextmanager
def unwinding_on_sigterm() -> Iterator[None]:
    """Treat SIGTERM like Ctrl-C inside the block, and then as the program would have."""
    before = signal.getsignal(signal.SIGTERM)
    if before in (None, signal.SIG_IGN) or not _in_main_thread():
        yield
        return
    received = False

    def interrupt(number: int, frame: object) -> None:
        nonlocal received
        # Drivers cancel their query on this exception. A repeat must not cut the rollback short.
        if not received:
            received = True
            raise KeyboardInterrupt

    signal.signal(signal.SIGTERM, interrupt)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)
        if received:
            if callable(before):  # a scheduler's own handler
                before(signal.SIGTERM, None)
            raise SystemExit(128 + signal.SIGTERM) from None


@contextmanager
def cancelling_on_signals(cancel: Callable[[], None]) -> Iterator[None]:
    """Call `cancel` before the handlers that Python has for SIGINT and SIGTERM."""
    numbers = (signal.SIGINT, signal.SIGTERM) if _in_main_thread() else ()
    handlers = {n: handler for n in numbers if callable(handler := signal.getsignal(n))}

    def cancel_first(number: int, frame: FrameType | None) -> None:
        cancel()
        handlers[signal.Signals(number)](number, frame)

    for number in handlers:
        signal.signal(number, cancel_first)
    try:
        yield
    finally:
        for number in handlers:
            signal.signal(number, handlers[number])


def _in_main_thread() -> bool:
    """Only that thread may set a signal's handler."""
    return threading.current_thread() is threading.main_thread()
