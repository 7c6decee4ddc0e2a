"""The check that a key names each row once. No key's value leaves the database."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import Select, func, or_, select

from ..database.portable import ONE, as_double, flag
from ..errors import DataError, listed, plural
from ..sources.reader import Reader, Source
from .amounts import doubles

MAX_LINKAGES = 1_000


def id_query(
    reader: Reader, source: Source, ids: Sequence[str], within: str | None = None
) -> Select[Any]:
    """Count the NULL and the repeated `ids`, among rows that share a value of `within`."""
    names = [*ids] if within is None else [*ids, within]
    rows = select(*(reader.exact(source, name).label(f"k{at}") for at, name in enumerate(names)))
    keys = list(rows.select_from(source.relation).subquery("id_rows").c)
    counted = select(*keys, func.count().label("n")).group_by(*keys).subquery("id_counts")
    null = or_(*(counted.c[key.name].is_(None) for key in keys[: len(ids)]))
    return select(
        func.sum(as_double(flag(null) * counted.c.n)).label("null_rows"),
        func.sum(ONE - flag(null)).label("repeated"),
    ).where(or_(null, counted.c.n > ONE))


def check_ids(
    reader: Reader, source: Source, ids: Sequence[str], within: str | None = None, role: str = "id"
) -> None:
    """`role` is the job's word for the key, and `within` the column that numbers linkages."""
    found = reader.fetch(id_query(reader, source, ids, within))
    if null_rows := doubles(found["null_rows"])[0]:
        raise DataError(
            f"The {role} {listed(ids)} is NULL in {plural(null_rows, 'row')} of {source.label}. "
            "Give every row its key, or leave those rows out in the source."
        )
    if repeated := doubles(found["repeated"])[0]:
        stacked = ", or name the linkage column in `imputation`" * (role == "id" and not within)
        raise DataError(
            f"The {role} {listed(ids)} repeats: {source.label} lists {plural(repeated, role)} more "
            f"than once{' within one linkage' if within else ''}. Has a join fanned out? Make the "
            f"source return one row for each {role}{stacked}."
        )


def check_linkages(column: str, linkages: int, null_rows: float) -> None:
    """`column` numbers stacked linkages, and has that many different values."""
    if null_rows:
        raise DataError(
            f"The imputation column {column!r} is NULL in {plural(null_rows, 'row')}. Repeat such "
            "records in every linkage, or leave them out in the source."
        )
    if linkages > MAX_LINKAGES:
        raise DataError(
            f"The imputation column {column!r} has {linkages:,} different values, past the limit "
            f"of {MAX_LINKAGES:,} linkages. Is it the right column?"
        )
