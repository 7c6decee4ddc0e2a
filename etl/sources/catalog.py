"""Finding a table by the name that a user typed, and the columns of any relation."""

import re
from collections.abc import Sequence

import sqlalchemy as sa

from ..database.connection import Database
from ..database.values import Type
from ..errors import JobError, nearest

_NAME_PART = re.compile(r'"((?:[^"]|"")+)"|`([^`]+)`|\[([^\]]+)\](?=\.|$)|([^.]+)')

Described = tuple[sa.TableClause, dict[str, Type]]


def describe(database: Database, relation: sa.FromClause, label: str) -> dict[str, Type]:
    with database.translated(label), database.backend.attempt(database.connection):
        return database.backend.describe(database.connection, relation)


def find_table(database: Database, spec: str, label: str) -> Described:
    parts = ["".join(part).replace('""', '"') for part in _NAME_PART.findall(spec.strip())]
    *qualifiers, name = parts = parts or [spec]
    dialect = database.connection.dialect
    # Unquoted in SQL, a name would have been folded. The catalog lists no synonyms, so try it.
    spellings = [parts]
    if dialect.requires_name_normalize and (upper := [*map(str.upper, parts)]) != parts:
        spellings.append(upper)
    for spelling in spellings:
        try:
            return _described(database, spelling, label)
        except JobError as error:
            refusal = error
    for schema in dict.fromkeys([tuple(qualifiers), tuple(map(str.lower, qualifiers))]):
        if known := _sources(database, schema):
            break
    if dialect.requires_name_normalize:
        schema = tuple(str(dialect.denormalize_name(each)) for each in schema)
        known = [str(dialect.denormalize_name(each)) for each in known]
    same = [each for each in known if each.casefold() == name.casefold()]
    if any([*schema, each] in spellings for each in same):
        raise refusal
    if len(same) != 1 and name not in same:
        # MariaDB answers alike for a table that is absent and one that may not be read.
        if len(qualifiers) > 1 or "denied" in str(refusal).lower():
            raise JobError(f"{refusal} {nearest(name, known)}".strip())
        raise JobError(
            f"There is no table or view {spec!r} in {database.address.label}. "
            f"{nearest(name, known) or 'Check the URL and the schema.'}"
        )
    return _described(database, [*schema, name if name in same else same[0]], label)


def _described(database: Database, parts: Sequence[str], label: str) -> Described:
    # Quoted as one name, since each dialect splits and quotes a schema in its own way.
    quote = database.connection.dialect.identifier_preparer.quote_identifier
    table = sa.table(sa.quoted_name(".".join(map(quote, parts)), False))
    return table, describe(database, table, label)


def _sources(database: Database, qualifiers: Sequence[str]) -> list[str]:
    if len(qualifiers) > 1:
        return []
    try:
        with database.translated(""), database.backend.attempt(database.connection):
            return database.backend.sources(database.connection, next(iter(qualifiers), None))
    except JobError:
        return []
