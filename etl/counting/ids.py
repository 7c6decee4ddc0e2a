"""The check that a key names each row once. No key's value leaves the database."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from sqlalchemy import ColumnElement, Select, case, func, literal_column, or_, select

from ..errors import DataError, listed, plural
from .amounts import doubles

if TYPE_CHECKING:
    from ..sources.reader import Reader, Source


def id_query(
    reader: "Reader", source: "Source", ids: Sequence[str], within: str | None = None
) -> Select[Any]:
    """Count the NULL and the repeated `ids`, among rows that share a value of `within`."""
    names = [*ids] if within is None else [*ids, within]
    rows = select(*(reader.exact(source, name).label(f"k{at}") for at, name in enumerate(names)))
    keys = list(rows.select_from(source.relation).subquery("keys").c)
    one: ColumnElement[Any] = literal_column("1")
    zero: ColumnElement[Any] = literal_column("0")
    null = or_(*(key.is_(None) for key in keys[: len(ids)]))
    faults = (
        select(case((null, one), else_=zero).label("is_null"), func.count().label("n"))
        .group_by(*keys)
        .having(or_(null, func.count() > one))
        .subquery("faults")
    )
    return select(
        func.sum(faults.c.is_null * faults.c.n).label("null_rows"),
        func.sum(one - faults.c.is_null).label("repeated"),
    )


def check_ids(
    reader: "Reader", source: "Source", ids: Sequence[str], within: str | None = None
) -> None:
    found = reader.fetch(id_query(reader, source, ids, within))
    if null_rows := doubles(found["null_rows"])[0]:
        raise DataError(
            f"The id {listed(ids)} is NULL in {plural(null_rows, 'row')} of {source.label}. Give "
            "every row its key, or leave those rows out in the source."
        )
    if repeated := doubles(found["repeated"])[0]:
        raise DataError(
            f"The id {listed(ids)} repeats in {source.label}"
            f"{'' if within is None else ' within one linkage'}, for {plural(repeated, 'value')}. "
            "Has a join fanned out? Make the source return one row for each id"
            f"{', or name the linkage column in `imputation`' if within is None else ''}."
        )
