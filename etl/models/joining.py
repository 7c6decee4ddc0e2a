"""What every model's `probabilities` shares: the table's keys, and the join that looks them up.

The table holds values as the source spells them, so the join compares and never recodes.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import sqlalchemy as sa

from emfit.arrays import Bools, Floats, Ints

from ..counting.groups import Types
from ..database.portable import Expression, same
from ..database.values import Type
from ..outputs.declaration import Column, Role
from ..sources.reader import Reader, Source
from ..values.categories import combine

PROBABILITY = "probability"


def seen_column(name: str) -> str:
    return f"seen_{name}"


def seen_columns(names: Iterable[str]) -> list[Column]:
    """A rare spelling may be one record's, so these tables are never shared."""
    return [
        Role.RECORD.column(seen_column(name), f"{name} as the source spells it.") for name in names
    ]


class Spelt(NamedTuple):
    """Some of a source's columns as a GROUP BY returned them, under the job's names."""

    values: Mapping[str, pd.Series]
    types: Types

    @classmethod
    def of(cls, source: Source, counts: pd.DataFrame, names: Mapping[str, str]) -> "Spelt":
        """`names` are by their labels in `counts`."""
        values = {name: counts[label] for label, name in names.items()}
        return cls(values, {seen_column(name): source.type_of(name) for name in values})

    def distinct(self, chosen: Ints, *more: Ints) -> Ints:
        """One of the `chosen` entries for each combination of spellings and of `more`."""
        spellings = (pd.factorize(each.iloc[chosen])[0] + 1 for each in self.values.values())
        numbers = (pd.factorize(each[chosen], sort=True)[0] for each in more)
        return chosen[combine([*numbers, *spellings], len(chosen))[1]]

    def columns(self, entries: Ints) -> dict[str, Any]:
        return {
            seen_column(name): column.array.take(entries) for name, column in self.values.items()
        }


def undivided(group: Ints, chance: Floats, counted: Bools | bool = True) -> Bools:
    """Which rows are in a group where some `counted` record has no chance.

    Such a group gets no chances at all, or a sum over it would quietly be of its complete cases.
    """
    return np.isin(group, group[np.isnan(chance) & counted])


class Key(NamedTuple):
    """A record's value, which a stored column must equal."""

    value: Expression
    kind: Type


@dataclass(frozen=True)
class Joining:
    reader: Reader
    # One partition's rows of a result table, by its suffix, with all its declared columns.
    stored: Mapping[str, sa.Select[Any]]
    match_case: bool = False

    def keys(self, source: Source, names: Iterable[str]) -> dict[str, Key]:
        return {
            seen_column(name): Key(self.reader.exact(source, name), source.type_of(name))
            for name in names
        }

    def look_up(
        self, records: sa.FromClause, suffix: str, keys: Mapping[str, Key], wanted: Sequence[str]
    ) -> tuple[sa.Join, list[Expression]]:
        """`records` with the stored rows that match their `keys`, and those rows' `wanted` columns.

        DISTINCT merges the spellings that this database cannot tell apart, and makes SQLite and
        MariaDB index the rows.
        """
        stored, reader = self.stored[suffix], self.reader
        own = stored.selected_columns
        pairs: list[tuple[Any, Any, Type]] = [
            (value, reader.exactly(own[name], kind), kind) for name, (value, kind) in keys.items()
        ]
        texts = [pair for pair in pairs if isinstance(pair[2], sa.Text)]
        value, column = (
            reader.backend.index_hash([pair[side] for pair in texts]) for side in (0, 1)
        )
        if value is not None:
            pairs.append((value, column, sa.BigInteger()))
        columns = [column.label(f"key_{at}") for at, (_, column, _) in enumerate(pairs)]
        columns += [own[name].label(f"found_{at}") for at, name in enumerate(wanted)]
        if self.match_case:  # or DISTINCT might merge two levels
            levels = (own[name] for name in wanted if isinstance(own[name].type, sa.Text))
            columns += [reader.exactly(each, sa.Text()).label(None) for each in levels]
        rows = stored.with_only_columns(*columns).distinct().subquery(suffix)
        matches = (same(value, rows.c[at], kind) for at, (value, _, kind) in enumerate(pairs))
        found: list[Expression] = [rows.c[f"found_{at}"] for at in range(len(wanted))]
        return records.outerjoin(rows, sa.and_(*matches)), found


def completed_records(
    source: Source,
    groups: Sequence[str],
    variables: Sequence[str],
    found: Sequence[Expression],
    subsample_weight: str | None,
) -> sa.Select[Any]:
    """The records of the sample, with what was `found`: their groups, levels and probability."""
    labels = [f"group_{name}" for name in groups]
    labels += [*(f"completed_{name}" for name in variables), PROBABILITY]
    query = _with_all_columns(source, dict(zip(labels, found, strict=True)))
    if subsample_weight:
        query = query.where(source.column(subsample_weight).is_not(None))
    return query


def _with_all_columns(source: Source, added: Mapping[str, Expression]) -> sa.Select[Any]:
    """The source's columns, then `added`. One whose name is taken gains the prefix source_."""
    taken = {name.casefold() for name in (*added, *source.relation.c.keys())}
    clashing = {name.casefold() for name in added}

    def renamed(name: str) -> str:
        return renamed(f"source_{name}") if name.casefold() in taken else name

    own = (
        column.label(renamed(name)) if name.casefold() in clashing else column
        for name, column in source.relation.c.items()
    )
    return sa.select(*own, *(column.label(name) for name, column in added.items()))
