"""Letting SIGTERM unwind a run, so that it rolls back and reaches the ledger."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def unwinding_on_sigterm() -> Iterator[None]:
    """Treat SIGTERM like Ctrl-C inside the block, and then as the program would have."""
    before = signal.getsignal(signal.SIGTERM)
    if (
        before in (None, signal.SIG_IGN)
        or threading.current_thread() is not threading.main_thread()
    ):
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
