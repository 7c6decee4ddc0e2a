"""Errors that users can act on, and the two forms of every message.

`revealed` gives the form for a person at a terminal, and `redacted` the form for a log, the ledger
or a page. During a run, that one lacks each value that few rows of the source share, wherever it
stands (`values/privacy.py`). An author can decide otherwise for part of a message, with `harmless`,
`private` or `source_values`. Their marks survive formatting.
"""

import re
import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from difflib import get_close_matches
from typing import Any

from emfit.errors import InputError

# Unicode reserves these for a program's own use.
_OPEN, _ELSE, _CLOSE = "\ufdd0", "\ufdd1", "\ufdd2"
_MARKED = re.compile(f"{_OPEN}([^{_ELSE}]*){_ELSE}([^{_CLOSE}]*){_CLOSE}")
_MARKS = re.compile(f"[{_OPEN}{_ELSE}{_CLOSE}]")

# One short word, with fewer digits than a date or a record number has.
_CODE = re.compile(r"(?!(\D*\d){5})[^\s@]{1,12}")
MANY_ROWS = 10
_MANY_ROWS = ContextVar("many_rows", default=MANY_ROWS)
_MANY_STACKED_ROWS = 200
_SCREEN = ContextVar[Callable[[str], str]]("screen", default=str)


class EmfitError(Exception):
    """The message is short, names the cause and the remedy, and holds no secret or source value.

    `details` is the same message with the source values that it withholds. Keep that out of logs.
    `remedy` has the dotted keys that the message first tells the user to set, with their values.
    Those may be source values too.
    """

    exit_code = 1

    def __init__(self, message: str, remedy: Mapping[str, object] | None = None) -> None:
        super().__init__(redacted(message))
        self.details = revealed(message)
        self.remedy = remedy or {}


class JobError(EmfitError):
    """The job file or the command line is wrong: fix it."""

    exit_code = 2


class DataError(EmfitError):
    """The data or the fit was rejected: fix the data, or describe it in the job."""

    exit_code = 3


class RetryError(EmfitError):
    """Database trouble that may pass: try again."""

    exit_code = 4


def nearest(name: str, known: Iterable[str]) -> str:
    """A closing sentence for an error about `name`: the nearest known name, else the choices."""
    spellings = {choice.casefold(): choice for choice in known}
    if close := get_close_matches(name.casefold(), spellings, n=1):
        return f"Did you mean {spellings[close[0]]!r}?"
    return f"Choose from {listed(spellings.values(), 12)}." if spellings else ""


def listed(values: Iterable[object], limit: int = 5) -> str:
    """The first few values, quoted so that spaces and control characters show."""
    shown = [repr(value) if isinstance(value, str) else str(value) for value in values]
    text = ", ".join(value if len(value) <= 50 else f"{value[:48]}…" for value in shown[:limit])
    return f"{text} and {len(shown) - limit:,} more" if len(shown) > limit else text


def plural(count: float, noun: str) -> str:
    """A count with its noun, as in 1 row or 1,200 rows."""
    return f"{count:,.0f} {noun}{'' if count == 1 else 's'}"


def source_values(rows: Mapping[Any, float], limit: int = 5) -> str:
    """`listed` for values read from a source, each with the number of rows that hold it."""
    codes = [value for value, count in rows.items() if is_code(value, count)]
    if len(codes) == len(rows):
        return listed(rows, limit)
    withheld = f"<{plural(len(rows) - len(codes), 'value')} withheld>"
    instead = f"{listed(codes, limit)}, {withheld}" if codes else withheld
    return private(listed(rows, limit), instead)


def is_code(value: object, rows: float) -> bool:
    """Whether a source's value is too short, or too widely shared, to point to a person."""
    text = str(value).strip()
    return len(text) <= 2 or (are_many(rows) and _CODE.fullmatch(text) is not None)


def are_many(rows: float) -> bool:
    return rows >= _MANY_ROWS.get()


@contextmanager
def reading_stacked_copies() -> Iterator[None]:
    """Within the block, one person has a row in every copy, so a code needs many more rows."""
    before = _MANY_ROWS.set(_MANY_STACKED_ROWS)
    try:
        yield
    finally:
        _MANY_ROWS.reset(before)


def private(text: str, instead: str = "<withheld>") -> str:
    """Mark part of a message or note as holding source values. Logs get `instead`."""
    return f"{_OPEN}{_MARKS.sub('', revealed(text))}{_ELSE}{redacted(instead)}{_CLOSE}"


def harmless(text: str) -> str:
    """Mark part of a message as fit for a log, though it may hold a value of just one row."""
    plain = _MARKS.sub("", revealed(text))
    return f"{_OPEN}{plain}{_ELSE}{plain}{_CLOSE}"


@contextmanager
def screened_by(screen: Callable[[str], str]) -> Iterator[None]:
    """Within the block, `redacted` passes all unmarked text through `screen`."""
    before = _SCREEN.set(screen)
    try:
        yield
    finally:
        _SCREEN.reset(before)


def redacted(text: str) -> str:
    screen, shown, end = _SCREEN.get(), "", 0
    for mark in _MARKED.finditer(text):
        shown, end = shown + screen(text[end : mark.start()]) + mark[2], mark.end()
    return shown + screen(text[end:])


def revealed(text: str) -> str:
    return _MARKED.sub(r"\1", text)


def quotes_withheld(error: EmfitError, after: str) -> str:
    """The message of `error`, where whatever it quotes `after` some text may be a source value."""
    start, text, rest = str(error).partition(after)
    return private(error.details, start + text + re.sub(r"""['"`].*['"`]""", "<withheld>", rest))


def explained(error: Exception) -> EmfitError:
    """Any failure of a run, as an error that is fit for the ledger."""
    if isinstance(error, EmfitError):
        return error
    if isinstance(error, InputError):
        return DataError(str(error))
    if isinstance(error, MemoryError):
        return DataError("There is not enough memory. Ask for fewer groups, variables or outputs.")
    # Its own text could quote a row, so that is kept for a debugger alone.
    *_, (frame, line) = (
        (frame, line)
        for frame, line in traceback.walk_tb(error.__traceback__)
        if frame.f_globals.get("__name__", "").startswith("emfit.")
    )
    place = f"{frame.f_globals['__name__']}, line {line}"
    bug = EmfitError(
        f"Unexpected {type(error).__name__} in {place}. This is a bug; please report it."
    )
    bug.__cause__ = error
    return bug
