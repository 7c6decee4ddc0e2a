"""Queries that read data files, as in `SELECT … FROM 'riders.csv'`, as DuckDB parses them."""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import permutations
from typing import Any

import duckdb

from ..errors import DataError, JobError, private
from .files.formats import is_data_file
from .files.names import identifier, literal, table_name
from .roles import SecondLook
from .sql_text import PARAMETER

Node = dict[str, Any]


@dataclass(frozen=True)
class _Mention:
    """A file that stands in place of a table."""

    path: str
    start: int  # in the bytes of the query
    has_alias: bool


def reads_a_file(sql: str) -> bool:
    """In place of a table, or through a call such as read_csv(…)."""
    try:
        nodes = _parsed(sql)
    except JobError:  # reading the source reports it
        return True
    calls = (node["function"] for node in nodes if node.get("type") == "TABLE_FUNCTION")
    readers = [call for call in calls if call["function_name"].startswith("read_")]
    texts = (text for node in _nodes(readers) for text in node.values() if isinstance(text, str))
    return bool(_mentions(sql)) or any(map(_is_local_file, texts))


def selected_columns(sql: str) -> list[str]:
    """Those that a query over files names in what it selects, at any depth."""
    lists = [node["select_list"] for node in _parsed(sql) if "select_list" in node]
    return [node["column_names"][-1] for node in _nodes(lists) if "column_names" in node]


def with_views(sql: str, stage: Callable[[str], str], connection: Any) -> str:
    """`sql` with a view in place of each file, since DuckDB's own guesses change values.

    `stage` makes the view for a path and names it. Calls such as read_csv(…) stay as they are.
    """
    mentions, text = _mentions(sql), sql.encode()
    views = _joinable([stage(each.path) for each in mentions], _parsed(sql), connection)
    for mention, view in reversed(list(zip(mentions, views, strict=True))):
        alias = "" if mention.has_alias else f" AS {identifier(table_name(mention.path))}"
        end = mention.start + len(literal(mention.path).encode())
        text = text[: mention.start] + f" {view}{alias} ".encode() + text[end:]
    return text.decode()


@lru_cache(maxsize=16)
def _parsed(sql: str) -> list[Node]:
    """Every node of the syntax tree; none if nothing in quotes is named like a data file."""
    if not any(map(_is_local_file, sql.split("'"))):
        return []
    # DuckDB's own mark for a parameter, which leaves every position as it is.
    marked = re.sub(rf"('[^'\n]*')|{PARAMETER}", lambda m: m[1] or f"${m['name']}", sql)
    with duckdb.connect() as connection:
        ((answer,),) = connection.execute("SELECT json_serialize_sql(?)", [marked]).fetchall()
    tree = json.loads(answer)
    # Without that, it may be sound SQL for another database.
    if tree["error"] and re.search(r"\b(FROM|JOIN)\s+'", sql, re.IGNORECASE):
        raise JobError(
            f"The query over files cannot be read{private(': ' + tree['error_message'], '')}. "
            "It must be a single SELECT in DuckDB's SQL, and a PIVOT must list its values with IN."
        )
    return list(_nodes(tree))


def _nodes(tree: Any) -> Iterator[Node]:
    waiting = [tree]
    while waiting:
        if isinstance(each := waiting.pop(), dict):
            yield each
            waiting += each.values()
        elif isinstance(each, list):
            waiting += each


def _is_local_file(text: str) -> bool:
    return is_data_file(text) and "://" not in text


def _mentions(sql: str) -> list[_Mention]:
    """In order. A name that is not in single quotes may be a table's, such as raw.dat."""
    text = sql.encode()
    found = {
        _Mention(node["table_name"], node["query_location"], bool(node["alias"]))
        for node in _parsed(sql)
        if node.get("type") == "BASE_TABLE"
        and _is_local_file(node["table_name"])
        and text[node["query_location"] :].startswith(literal(node["table_name"]).encode())
    }
    return sorted(found, key=lambda mention: mention.start)


def _joinable(views: Sequence[str], nodes: Sequence[Node], connection: Any) -> list[str]:
    """`views`, with a key of numbers made text where it is joined to one that has letters.

    Each file is typed alone, and DuckDB would try to turn the letters into numbers.
    """
    types = []
    for view in views:
        described = connection.execute(f"DESCRIBE FROM {view}").fetchall()
        types.append({name.lower(): (name, kind) for name, kind, *_ in described})
    keys = set(_join_keys(nodes, [name for each in types for name in each]))
    casts: list[set[str]] = [set() for _ in views]
    for one, other in permutations(range(len(views)), 2):
        for left, right in keys | {key[::-1] for key in keys}:
            number, number_type = types[one].get(left, ("", ""))
            text, text_type = types[other].get(right, ("", ""))
            is_unlike = number_type in ("BIGINT", "INTEGER", "DOUBLE") and text_type == "VARCHAR"
            if is_unlike and _must_be_text(connection, views[one], number, views[other], text):
                casts[one].add(f"{_plain_text(number)} AS {identifier(number)}")
    return [
        f"(SELECT * REPLACE ({', '.join(sorted(each))}) FROM {view})" if each else view
        for view, each in zip(views, casts, strict=True)
    ]


def _join_keys(nodes: Sequence[Node], every: Sequence[str]) -> Iterator[tuple[str, str]]:
    """The names, in lower case, of each two columns that the query matches to each other."""
    for node in nodes:
        shared = every if node.get("ref_type") == "NATURAL" else node.get("using_columns", ())
        yield from ((name.lower(), name.lower()) for name in shared)
        if node.get("class") == "COMPARISON":
            sides = [node["left"], node["right"]]
        elif node.get("class") == "SUBQUERY" and node.get("child"):  # x IN (SELECT y …)
            sides = [node["child"], *node["subquery"]["node"].get("select_list", ())]
        else:
            continue
        names = [side["column_names"][-1].lower() for side in sides if "column_names" in side]
        if len(names) == len(sides) == 2:
            yield names[0], names[1]


def _plain_text(number: str) -> str:
    return rf"regexp_replace({identifier(number)}::VARCHAR, '\.0$', '')"


def _must_be_text(connection: Any, numbers: str, number: str, texts: str, text: str) -> bool:
    """Whether the column `text` holds more than numbers. If not, 007 goes on matching 7."""
    query = f"""SELECT bool_or(value IS NULL), bool_or(
            value IN (SELECT {identifier(number)} FROM {numbers})
            AND cell NOT IN (SELECT coalesce({_plain_text(number)}, '') FROM {numbers}))
        FROM (SELECT {identifier(text)} AS cell, TRY_CAST(cell AS DOUBLE) AS value FROM {texts})
        WHERE cell IS NOT NULL"""
    try:
        ((has_letters, is_respelt),) = connection.execute(query).fetchall()
    except duckdb.InvalidInputException:
        raise SecondLook from None
    if has_letters and is_respelt:
        raise DataError(
            f"The query matches {number!r} and {text!r}, but one file has ids like 7 where the "
            "other has 007, beside ids with letters. Say how they match, as in "
            "ON a.id::VARCHAR = ltrim(b.id, '0')."
        )
    return bool(has_letters)
