"""Sources that users write as SQL: reading them, and binding their parameters."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from sqlalchemy.types import UserDefinedType

from ..database.backends.generic import Backend
from ..errors import JobError, nearest
from .files.formats import is_data_file

_QUERY = re.compile(r"(\s|--[^\n]*\n|/\*(?:(?!\*/).)*\*/|\()*(SELECT|WITH)\b(?!\.|$)", re.I | re.S)
# Not a cast (x::int), a slice (x[a:b], x[:b]) or a key ({'a':b}).
_PARAMETER = r"""(?<![\w:'"\])\[]):(?P<name>[^\W\d]\w*)"""


class _Literal(UserDefinedType[str]):
    """Text whose type the database works out, as for a quoted literal: it may be a date."""

    cache_ok = True

    def literal_processor(self, dialect: sa.Dialect) -> Any:
        return sa.String().literal_processor(dialect)


def is_inline(spec: str) -> bool:
    """Whether `spec` is itself a query, and not a file such as "with helmets.csv"."""
    like_a_file = is_data_file(spec) or spec.lower().endswith(".sql")
    return bool(_QUERY.match(spec) and (not like_a_file or re.search(r"\sFROM\s", spec, re.I)))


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


def bound(sql: str, params: Mapping[str, object], backend: Backend, label: str) -> sa.TextClause:
    """One SELECT, ready to be wrapped as a subquery, with the parameters that it uses."""
    tokens = re.compile(
        rf"(?P<comment>{backend.comment})|{backend.quoted}|{_PARAMETER}|(?P<mark>[:;()])", re.S
    )
    code = tokens.sub(lambda token: " " if token["comment"] else token["mark"] or "x", sql)
    if not _QUERY.match(code) or ";" in code.rstrip("; \t\r\n"):
        raise JobError(
            f"{label} must be a single query that starts with SELECT or WITH. Run any other "
            "statements before emfit does."
        )
    if code.count("(") != code.count(")"):
        raise JobError(f"{label} has brackets that do not pair up. Correct its SQL.")
    used = set()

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
        used.add(name)
        # Without the space, SQLAlchemy would misread :year::int.
        return f":{name} " if sql.startswith(":", token.end()) else f":{name}"

    text = sa.text(f"{tokens.sub(rewrite, sql).strip()}\n")
    return text.bindparams(*(_parameter(name, params[name]) for name in used))


def _parameter(name: str, value: object) -> sa.BindParameter[Any]:
    # Unique, so that it cannot clash with a name that SQLAlchemy makes up for the outer query.
    return sa.bindparam(name, value, _Literal() if isinstance(value, str) else None, unique=True)
