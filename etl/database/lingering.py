"""Keeping a DuckDB file open between the quick steps of a long job.

Opening a file, and the checkpoint on closing it, cost more than a small analysis. Without this, a
command of twenty such analyses takes over a third longer.
"""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Protocol

# An open file keeps out every other process, so it is let go when a step takes a while, and in any
# case often enough for a waiting run to get its turn.
_IDLE_SECONDS = 0.2
_LONGEST_SECONDS = 2.0
_TURN_SECONDS = 0.05


class Closable(Protocol):
    def close(self) -> None: ...


class Lingering:
    """Holds one spare connection, which keeps the database of its process open."""

    def __init__(self) -> None:
        # While a reader shares the open file, its scan shuts out other processes' readers too.
        self.serves_readers = False
        self._lock = threading.RLock()
        self._spare: Closable | None = None
        self._timer: threading.Timer | None = None
        self._since = 0.0

    def keep(self, connection: Closable) -> None:
        """Take over a connection that would otherwise be closed."""
        with self._lock:
            if self._spare is None:
                self._since = time.monotonic()
            self.release()
            self._spare = connection
            self._timer = threading.Timer(_IDLE_SECONDS, self.release)
            self._timer.start()

    @contextmanager
    def opening(self, read_only: bool) -> Iterator[bool]:
        """Whether the file is open for writing, and stays so while the block connects to it."""
        with self._lock:
            if read_only and not self.serves_readers:
                self.release()
            if self._spare and time.monotonic() - self._since > _LONGEST_SECONDS:
                self.release()
                time.sleep(_TURN_SECONDS)
            yield self._spare is not None

    def release(self) -> None:
        with self._lock:
            spare, self._spare = self._spare, None
            if self._timer:
                self._timer.cancel()
            if spare:
                spare.close()


LINGERING: dict[Path | None, Lingering] = {}


@contextmanager
def lingering(file: Path | None) -> Iterator[Lingering]:
    """Within the block, `file` stays open for a moment after each write."""
    mine = Lingering()
    if file is not None:
        LINGERING.setdefault(file, mine)
    try:
        yield mine
    finally:
        if LINGERING.get(file) is mine:
            del LINGERING[file]
        mine.release()
