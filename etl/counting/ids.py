"""The check that a key names each row once. No key's value leaves the database."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sqlalchemy import Select, func, or_, select

from emfit.arrays import Floats

from ..database.portable import ONE, as_double, flag
from ..errors import DataError, listed, plural, source_values
from ..sources.reader import Reader, Source
from ..values.advice import toml_key
from ..values.categories import spell
from ..values.suspects import Line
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
        may_be_stacked = role == "id" and not within
        stacked = ", or name the linkage column in `imputation`" if may_be_stacked else ""
        raise DataError(
            f"The {role} {listed(ids)} repeats: {source.label} lists {plural(repeated, role)} more "
            f"than once{' within one linkage' if within else ''}. Has a join fanned out? Make the "
            f"source return one row for each {role}{stacked}."
        )


def check_linkages(column: str, linkages: int, null_rows: float) -> None:
    """`column` numbers stacked linkages, and has that many different values."""
    if null_rows:
        raise DataError(
            f"The imputation column {column!r} is NULL in {plural(null_rows, 'row')}, as unlinked "
            "records are after a LEFT JOIN. Leave them out in the source, or repeat them in every "
            "linkage with a column `linked` of Y or N. Their values from the other file are then "
            'no gaps, so give each such column: codes.COLUMN.asked_if = { linked = "Y" }'
        )
    if linkages > MAX_LINKAGES:
        raise DataError(
            f"The imputation column {column!r} has {linkages:,} different values, past the limit "
            f"of {MAX_LINKAGES:,} linkages. Is it the right column?"
        )


def check_copies(column: str, numbers: Sequence[object], sizes: Floats, gaps: Floats) -> None:
    """Stop at stacked imputations that include the data before imputation, or a part of a copy.

    Copy `numbers[i]` has `sizes[i]` records, and `gaps[i, j]` of them lack variable j. Linkages
    differ a little in both, so only a difference far beyond chance counts.
    """
    if len(numbers) < 2:
        return
    is_zero, rest = spell(numbers[0]) == "0", sizes[1:]
    is_larger = sizes[0] - rest.max() > (0 if is_zero and len(rest) > 2 else 4 * np.sqrt(sizes[0]))
    if is_larger and (rest == rest[0]).all() and (is_zero or len(rest) > 1):
        raise DataError(
            f"In {column!r}, the first copy has {plural(sizes[0], 'record')} and each of the "
            f"others only {rest[0]:,.0f}. Do they repeat just the incomplete rows? Stack whole "
            "copies, as Stata's `mi convert flong` does."
        )
    most = gaps[1:].max(axis=0)
    excess = gaps[0] - most > 3 * np.sqrt(most)
    suspect, finding = None, ""
    if (excess if is_zero else excess & (most == 0) & (gaps[0] > 9)).any():
        suspect, finding = 0, "has gaps that the others have filled, like data before imputation"
    elif 2 * sizes.min() < np.median(sizes) - 4 * np.sqrt(np.median(sizes)):
        suspect, finding = int(sizes.argmin()), "has under half as many records as the others"
    if suspect is not None:
        copy = {numbers[suspect]: sizes[suspect]}
        line = Line(f"skip_rows.{toml_key(column)}", [], copy)
        raise DataError(
            f"In {column!r}, copy {source_values(copy)} {finding}. To leave it out, add: {line}",
            {line.key: line.values},
        )
