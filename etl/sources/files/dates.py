"""Reading dates in their usual spellings, never guessing between day and month."""

import duckdb

from ...errors import DataError
from .file_source import FileSource, setting
from .names import literal_list

_YEAR = "[0-9]{2}([0-9]{2})?"
_MONTH = "(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[A-Za-z]*"
_TIME = r"[T ][0-9]{1,2}:[0-9]{2}(:[0-9]{2}(\.[0-9]{1,6})?)?( [AaPp][Mm])?"
DATE_PATTERN = (
    "([0-9]{4}[-/.][0-9]{1,2}[-/.][0-9]{1,2}"
    f"|[0-9]{{1,2}}[-/.][0-9]{{1,2}}[-/.]{_YEAR}"
    f"|[0-9]{{1,2}}[- ]?{_MONTH}[- ]?{_YEAR}"
    f"|{_MONTH} [0-9]{{1,2}},? [0-9]{{4}})({_TIME})?"
)

# These read the date once `_parsed` has put single hyphens between its parts.
_CLEAR = ("%Y-%m-%d", "%d-%b-%Y", "%d-%B-%Y", "%b-%d-%Y", "%B-%d-%Y", "%d%b%Y")
_FULL_YEAR = {"dmy": ("%d-%m-%Y",), "mdy": ("%m-%d-%Y",), "ymd": ()}
_SHORT_YEAR = {
    "dmy": ("%d-%m-%y", "%d-%b-%y", "%d-%B-%y", "%d%b%y"),
    "mdy": ("%m-%d-%y", "%d-%b-%y", "%d-%B-%y", "%d%b%y"),
    "ymd": ("%y-%m-%d", "%y-%b-%d", "%y-%B-%d", "%y%b%d"),
}
_TIMES = ("", "-%H:%M", "-%H:%M:%S", "-%H:%M:%S-%f", "-%I:%M-%p", "-%I:%M:%S-%p")


def date_expression(
    connection: duckdb.DuckDBPyConnection,
    relation: str,
    column: str,
    source: FileSource,
    where: str,
    name: str,
) -> str | None:
    """`column`, whose cells all match DATE_PATTERN, as dates. None if some are no real date."""
    orders = [source.date_order] if source.date_order else list(_FULL_YEAR)
    readings = [f"{_parsed('cell', order)} AS {order}" for order in orders]
    complete = [f"count({order}) = count(*)" for order in orders]
    latest = f"max(coalesce({', '.join(orders)}))"
    day_first, month_first = orders[0], orders[len(orders) // 2]
    ((short, timed, dotted, differ, future, *fits),) = connection.execute(
        f"""SELECT bool_or(NOT {_has_full_year("cell")}),
            bool_or({day_first}::TIME <> '00:00' OR {month_first}::TIME <> '00:00'),
            bool_and(regexp_matches(cell, '^[0-9]+[.]')), bool_or({day_first} <> {month_first}),
            year({latest}) > year(current_date) + 1, {", ".join(complete)}
        FROM (SELECT cell, {", ".join(readings)}
            FROM (SELECT DISTINCT {column} AS cell FROM {relation}) WHERE cell IS NOT NULL)"""
    ).fetchall()
    possible = [order for order, fit in zip(orders, fits, strict=True) if fit]
    as_text = f"keep them as they are with {setting('text', name)}"
    if source.date_order and not possible:
        raise DataError(
            f'{where} has dates that do not exist under date_order = "{source.date_order}". '
            f"Correct them or the order, or {as_text}."
        )
    if not possible:
        return None
    # Nobody writes the month first with dots. A short year in the future may be a year of birth.
    two_ways = len(possible) > 1 and (short or (differ and not dotted))
    if not source.date_order and (two_ways or (short and future)):
        example = "01/02/03" if short else "01/02/2024"
        century = " A two-digit year is then taken to lie in 1969–2068." if short else ""
        choices = " or ".join(setting("date_order", order) for order in possible)
        raise DataError(
            f"{where} has dates like {example}, which can be read in more than one way. "
            f"Set {choices}, or {as_text}.{century}"
        )
    return f"{_parsed(column, possible[0])}::{'TIMESTAMP' if timed else 'DATE'}"


def _has_full_year(column: str) -> str:
    return f"regexp_matches({column}, '^[^:]*[0-9]{{4}}')"


def _parsed(column: str, order: str) -> str:
    hyphenated = rf"regexp_replace({column}, '([0-9])T([0-9])', '\1-\2')"
    hyphenated = f"regexp_replace({hyphenated}, '[-/., ]+', '-', 'g')"

    def attempt(dates: tuple[str, ...]) -> str:
        formats = literal_list(date + time for time in _TIMES for date in dates)
        return f"try_strptime({hyphenated}, {formats})"

    # %Y also takes one or two digits, so it may only see a year that comes first with four.
    return f"""CASE WHEN regexp_matches({column}, '^[0-9]{{4}}') THEN {attempt(_CLEAR[:1])}
        WHEN {_has_full_year(column)} THEN {attempt(_FULL_YEAR[order] + _CLEAR[1:])}
        ELSE {attempt(_SHORT_YEAR[order])} END"""
