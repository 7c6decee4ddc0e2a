"""Errors that users can act on, each with the exit code of its kind."""

from collections.abc import Iterable
from difflib import get_close_matches


class EmfitError(Exception):
    """The message is short, names the cause and the remedy, and holds no secret or patient row."""

    exit_code = 1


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
