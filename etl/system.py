"""Commands, paths and files that appear whole, in ways that work on Windows too."""

import os
import re
import shlex
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .errors import JobError


def as_typed(*words: object) -> str:
    """Words of a command, quoted so that they can be pasted into this system's shell."""
    quote = _windows_quoted if sys.platform == "win32" else shlex.quote
    return " ".join(quote(str(word)) for word in words)


def _windows_quoted(word: str) -> str:
    """Double quotes, the only kind that cmd.exe knows."""
    if re.fullmatch(r"[\w+=:./\\-]+", word):
        return word
    # Backslashes before a quote are doubled, as is a quote inside the word.
    escaped = re.sub(r'(\\+)(?="|$)', r"\1\1", word).replace('"', '""')
    return f'"{escaped}"'


def relative_path(path: Path, folder: Path | None) -> str:
    """`path` as seen from `folder`. It stays absolute if that is on another drive, or is None."""
    is_near = folder is not None and folder.anchor == path.anchor
    return Path(os.path.relpath(path, folder) if is_near else path).as_posix()


@contextmanager
def draft_folder(parent: Path) -> Iterator[Path]:
    """A temporary folder for files that will be moved into `parent`.

    On Windows, a file from one of tempfile's folders stays private to its owner after the move,
    and tempfile tries two billion names where it may not write.
    """
    folder = parent / f".emfit-{os.urandom(6).hex()}"
    folder.mkdir()
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def staged_files(folder: Path) -> Iterator[Path]:
    """A scratch folder whose files move into `folder` once all of them are complete."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with draft_folder(folder) as scratch:
            yield scratch
            for path in sorted(scratch.iterdir()):
                path.replace(folder / path.name)
    except OSError as error:
        raise JobError(
            f"Cannot write in {os.fspath(folder)!r}: {error.strerror or error}. "
            "Check the path and the free space, and close the file if it is open."
        ) from None
