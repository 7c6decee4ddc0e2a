"""The checks on a dated diary: every call has a day, and lies within its window."""

import pandas as pd

from emfit.arrays import Floats

from ...counting.amounts import doubles
from ...errors import DataError, plural
from .query import Queries


def inside_windows(queries: Queries, found: pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
    """The rows of `found`, from `queries.spellings()`, whose calls are within their windows."""
    settings, label = queries.settings, queries.calls.label
    if settings.date is None:
        return found, []
    if undated := doubles(found["row_count"] - found["dated_rows"]).sum():
        raise _no_date(settings.date, undated, label)
    if settings.start is None:
        return found, []
    outside = doubles(found["outside_window"]) > 0
    if outside.all():
        raise DataError(
            f"Every call of {label} is outside its diary's window. Check `start` and "
            f"`window_days` against the dates in {settings.date!r}."
        )
    calls, left_out = doubles(found["row_count"]).sum(), doubles(found["row_count"])[outside].sum()
    note = f"Outside their diary's window, so excluded: {left_out:,.0f} of {plural(calls, 'call')}."
    return found[~outside], [note] if left_out else []


def check_starts(queries: Queries, everyone: pd.DataFrame) -> None:
    """`everyone` is the answer to `queries.respondents()`."""
    if isinstance(start := queries.settings.start, str):
        undated = doubles(everyone["row_count"] - everyone["dated_rows"]).sum()
        if undated:
            raise _no_date(start, undated, f"the roster {queries.roster.label}")


def check_spans(queries: Queries, called: pd.DataFrame, window_days: Floats) -> None:
    """Without a `start`, calls from beyond the window would pass for calls within it."""
    if "span_days" in called and (too_long := doubles(called["span_days"]) >= window_days).any():
        raise DataError(
            f"A respondent's calls in {queries.calls.label} cover "
            f"{doubles(called['span_days'])[too_long].max() + 1:,.0f} days, more than "
            "`window_days`. Give the first day of the diary in `start`, as a date or a roster "
            "column, and calls outside the window will be excluded."
        )


def _no_date(column: str, rows: float, label: str) -> DataError:
    return DataError(
        f"{column!r} is NULL or not a date in {plural(rows, 'row')} of {label}. Fill it in as "
        "2024-03-31, or leave those rows out in the source."
    )
