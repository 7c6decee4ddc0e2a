"""Files that appear whole or not at all."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import duckdb

from .errors import JobError
from .system import draft_folder


@contextmanager
def staged_files(folder: Path) -> Iterator[Path]:
    """A scratch folder whose files move into `folder` once all of them are complete."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with draft_folder(folder) as scratch:
            yield scratch
            for path in sorted(scratch.iterdir()):
                path.replace(folder / path.name)
    except (OSError, duckdb.IOException) as error:
        raise JobError(
            f"Cannot write in {os.fspath(folder)!r}: {getattr(error, 'strerror', error)}. "
            "Check the path and the free space, and close the file if it is open."
        ) from None
