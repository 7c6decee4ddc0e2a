"""Queries that read data files, as in `SELECT … FROM 'riders.csv'`."""

import re
from collections.abc import Callable

from .files.formats import is_data_file
from .files.names import identifier, table_name

_STRING = r"'(?:[^']|'')*'"
_TOKEN = re.compile(
    rf"--[^\n]*|/\*.*?\*/|(?P<start>\b(?:FROM|JOIN)\s+)(?P<reader>read_\w+\s*\([\s\[]*)?"
    rf"(?P<path>{_STRING})|{_STRING}",
    re.IGNORECASE | re.DOTALL,
)
_NO_ALIAS = re.compile(
    r"\s*($|[,;)]|--|/\*|(WHERE|JOIN|LEFT|RIGHT|FULL|INNER|CROSS|NATURAL|SEMI|ANTI|ASOF|POSITIONAL"
    r"|ON|USING|GROUP|ORDER|LIMIT|UNION|EXCEPT|INTERSECT|QUALIFY|HAVING|WINDOW|SELECT|(UN)?PIVOT)\b)",
    re.IGNORECASE,
)


def files_read(sql: str) -> list[str]:
    return list(filter(None, map(_path, _TOKEN.finditer(sql))))


def with_views(sql: str, stage: Callable[[str], str]) -> str:
    """`sql` with a view in place of each file, since DuckDB's own guesses change values.

    `stage` makes the view for a path and names it. Calls such as read_csv(…) stay as they are.
    """

    def replaced(token: re.Match[str]) -> str:
        if not (path := _path(token)) or token["reader"]:
            return token[0]
        alias = f" AS {identifier(table_name(path))}" if _NO_ALIAS.match(sql, token.end()) else ""
        return f"{token['start']}{stage(path)}{alias}"

    return _TOKEN.sub(replaced, sql)


def _path(token: re.Match[str]) -> str | None:
    path = (token["path"] or "''")[1:-1].replace("''", "'")
    return path if is_data_file(path) and "://" not in path else None
