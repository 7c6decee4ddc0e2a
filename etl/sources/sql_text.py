"""Sources that users write as SQL: reading them, and binding their parameters."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from sqlalchemy.types import UserDefinedType

from ..database.backends.generic import Backend
from ..errors import JobError, nearest
from .files.formats import QUERY, is_inline

_CTE_NAME = re.compile(r"[\s,]*(.+)\bAS\s*", re.I | re.S)
# Not a cast (x::int), a slice (x[a:b], x[:b]) or a key ({'a':b}).
PARAMETER = r"""(?<![\w:'"\])\[]):(?P<name>[^\W\d]\w*)"""


class _Literal(UserDefinedType[str]):
    """Text whose type the database works out, as for a quoted literal: it may be a date."""

    cache_ok = True

    def literal_processor(self, dialect: sa.Dialect) -> Any:
        return sa.String().literal_processor(dialect)


def query_text(spec: str, folder: Path) -> str | None:
    """The SQL of an inline query or a .sql file; None for any other source."""
    if is_inline(spec):
        return spec
    if not spec.lower().endswith(".sql"):
        return None
    path = folder / spec
    try:
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise JobError(f"Cannot read {str(path)!r}: {error.strerror}. Check the path.") from None
    except UnicodeDecodeError:
        raise JobError(f"{spec!r} is not UTF-8 text. Save it as UTF-8.") from None


@dataclass(frozen=True)
class Query:
    """One SELECT, with the parameters that it uses."""

    text: sa.TextClause
    # Its WITH clause, where the database takes one only at the start of a whole statement.
    lifted: Sequence[sa.CTE] = ()

    def subquery(self, alias: str, *columns: sa.ColumnClause[Any]) -> sa.Subquery:
        return self.text.columns(*columns).add_cte(*self.lifted).subquery(alias)

    def names_used_by(self, other: str) -> list[str]:
        """The names of `lifted` that would hide a table in the SQL `other`, or clash there."""
        names = (cte.name.split("(")[0].strip('[]" \n') for cte in self.lifted)
        before = r"""(\b(FROM|JOIN|WITH)\s|,)\s*[\["]?"""
        return [name for name in names if re.search(rf"{before}{re.escape(name)}\b", other, re.I)]


def bound(sql: str, params: Mapping[str, object], backend: Backend, label: str) -> Query:
    """A user's SQL, checked and ready to be wrapped as a subquery."""
    tokens = re.compile(
        rf"(?P<comment>{backend.comment_syntax})|{backend.quoted}|{PARAMETER}|(?P<mark>[:;()])",
        re.S,
    )
    code = tokens.sub(lambda token: " " if token["comment"] else token["mark"] or "x", sql)
    code = code.strip("; \t\r\n")
    if not QUERY.match(code) or ";" in code:
        raise JobError(
            f"{label} must be a single query that starts with SELECT or WITH. Run any other "
            "statements before emfit does."
        )
    if code.count("(") != code.count(")"):
        raise JobError(f"{label} has brackets that do not pair up. Correct its SQL.")

    def rewrite(token: re.Match[str]) -> str:
        if (name := token["name"]) is None:
            if token["comment"] and not token[0].startswith("/*+"):  # a hint is kept
                return " " + "\n" * token[0].count("\n")
            return "" if token["mark"] == ";" else token[0].replace(":", r"\:")
        if name not in params:
            raise JobError(
                f"{label} uses the parameter :{name}, which the job does not declare. "
                f"{nearest(name, params) or 'Add it under [params].'}"
            )
        # Without the space, SQLAlchemy would misread :year::int.
        return f":{name} " if sql.startswith(":", token.end()) else f":{name}"

    def clause(text: str) -> sa.TextClause:
        used = {token["name"] for token in tokens.finditer(text)} & params.keys()
        given = (_parameter(name, params[name]) for name in used)
        return sa.text(f"{tokens.sub(rewrite, text).strip()}\n").bindparams(*given)

    if backend.nests_with or not re.match(r"WITH\b", code, re.I):
        return Query(clause(sql))
    named, rest = _split_with(sql, tokens)
    ctes = [clause(body).columns().cte(sa.quoted_name(name, False)) for name, body in named]
    return Query(clause(rest), ctes)


def _split_with(sql: str, tokens: re.Pattern[str]) -> tuple[list[tuple[str, str]], str]:
    """Each name in a leading WITH clause with its query, and the SQL that follows them."""
    sql = tokens.sub(lambda token: " " if token["comment"] else token[0], sql)
    rest, named = sql.lstrip("; \t\r\n")[len("WITH") :], []
    depth = start = opened = 0
    for token in tokens.finditer(rest):
        depth += {"(": 1, ")": -1}.get(token[0], 0)
        if token[0] == "(" and depth == 1:
            opened = token.start()
        # A bracket that does not follow AS holds the names of columns.
        elif token[0] == ")" and depth == 0 and (name := _CTE_NAME.fullmatch(rest[start:opened])):
            named.append((name[1].strip(), rest[opened + 1 : token.start()]))
            start = token.end()
            if not rest[start:].lstrip().startswith(","):
                break
    return named, rest[start:]


def _parameter(name: str, value: object) -> sa.BindParameter[Any]:
    # Unique, so that it cannot clash with a name that SQLAlchemy makes up for the outer query.
    return sa.bindparam(name, value, _Literal() if isinstance(value, str) else None, unique=True)
