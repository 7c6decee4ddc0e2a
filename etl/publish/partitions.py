"""Which partitions an analysis's tables hold, and which of their rows belong to one.

`NAME_fit` is the list: it has a row for every partition, with the run that wrote it. An analysis
without `partition` has one partition, which has no values.
"""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd
import sqlalchemy as sa

from ..database.portable import among
from ..database.values import python_values, type_name
from ..errors import JobError, plural
from ..outputs.partition import Values, column_for, identity, spelled, type_of
from .format import LEDGER
from .registry import Entry, Registry
from .store import Store, untyped


@dataclass(frozen=True)
class Stored:
    """A partition in the target."""

    values: Values  # None for a parameter that its run did not record
    run_id: str


def stored_partitions(registry: Registry, analysis: str, names: Sequence[str]) -> list[Stored]:
    """By the parameters `names`. One that the tables have no column for is found in the ledger."""
    live = registry.live(analysis)
    if not (live and names):
        return [Stored({}, str(entry.run_id)) for entry in live[:1]]
    entry = next((each for each in live if each.suffix == "fit"), live[0])
    columns = _columns(entry, names)
    table = registry.store.table(entry.table_name, entry.shape)
    query = sa.select(table.c.run_id, *(untyped(table.c[each]) for each in columns.values()))
    rows = registry.store.connection.execute(query.distinct()).all()
    params = _params_by_run(registry.store, entry) if len(columns) < len(names) else {}
    found = []
    for run_id, *stored in rows:
        known = {**params.get(run_id, {}), **dict(zip(columns, stored, strict=True))}
        found.append(Stored({name: known.get(name) for name in names}, run_id))
    return found


def matching(partitions: Sequence[Stored], values: Values) -> list[Stored]:
    return [each for each in partitions if identity(each.values) == identity(values)]


def refuse_merging(registry: Registry, analysis: str, names: Sequence[str]) -> None:
    """Without one of its parameters, a run would replace the rows of all that one's values."""
    for entry in registry.live(analysis)[:1]:
        gone = [name for name in entry.partitioned_by if name not in names]
        if gone and (stored := stored_partitions(registry, analysis, entry.partitioned_by)):
            raise JobError(
                f"The tables of {analysis} hold {plural(len(stored), 'partition')} by {gone[0]}, "
                f"which a run would now replace. Put {gone[0]!r} back in partition, or rename the "
                f"analysis. To discard them, use `emfit drop JOB --partition {gone[0]}=…`."
            )


def rows_of(
    table: sa.Table, entry: Entry, values: Values, stored: Sequence[Stored]
) -> sa.ColumnElement[bool]:
    """The condition for the rows of the partition `values`, which is `stored` or else new."""
    columns = _columns(entry, list(values))
    tests = []
    # Someone may have deleted it from NAME_fit alone, and its other rows must not be doubled.
    kinds = {name: entry.shape[column] for name, column in columns.items()}
    if kinds == {name: type_name(type_of(value)) for name, value in values.items()}:
        tests.append(sa.and_(*(table.c[column] == values[n] for n, column in columns.items())))
        stored = [each for each in stored if each.values != values]
    # The table may spell the values otherwise, or have no column for them.
    for each in stored:
        same = (untyped(table.c[column]) == each.values[name] for name, column in columns.items())
        tests.append(sa.and_(table.c.run_id == each.run_id, *same))
    return sa.or_(*tests) if tests else among(table.c.run_id, [])


def labelled_rows(registry: Registry, entry: Entry, names: Sequence[str]) -> pd.DataFrame:
    """A table's rows, with a column for each of the parameters `names`."""
    rows = registry.store.read(entry.table_name, entry.shape).frame
    if not (absent := [name for name in names if name not in _columns(entry, names)]):
        return rows
    current = stored_partitions(registry, entry.analysis, names)
    earlier = _params_by_run(registry.store, entry)
    for each in current:
        earlier.pop(each.run_id, None)
    runs = [*((each.run_id, each.values) for each in current), *earlier.items()]
    labels = [(run_id, *map(values.get, absent)) for run_id, values in runs]
    frame = pd.DataFrame(list(dict.fromkeys(labels)), columns=["run_id", *absent], dtype=object)
    # One run by groups may have filled many partitions. Its rows of no group belong to them all.
    return rows.drop(columns=absent, errors="ignore").merge(frame, on="run_id", how="left")


def in_partitions(rows: pd.DataFrame, partitions: Sequence[Values]) -> pd.Series:
    """Whether each row is in one of `partitions`, which all have the same parameters."""
    names = sorted(partitions[0]) if partitions else []
    columns = [rows.get(column_for(name, rows.columns) or name) for name in names]
    keys = [map(spelled, python_values(column)) for column in columns if column is not None]
    wanted = {tuple(spelled(each[name]) for name in names) for each in partitions}
    found = [key in wanted for key in zip(*keys, strict=True)] if keys else bool(partitions)
    return pd.Series(found, rows.index, dtype=bool)


def _columns(entry: Entry, names: Sequence[str]) -> dict[str, str]:
    """The table's column for each of the parameters that has one."""
    written = [column for column in entry.shape if column not in entry.former_columns]
    return {name: column for name in names if (column := column_for(name, written))}


def _params_by_run(store: Store, entry: Entry) -> dict[str, Mapping[str, Any]]:
    runs = store.own_rows(LEDGER, job=entry.job, analysis=entry.analysis, status="succeeded")
    return {run["run_id"]: json.loads(run["params"] or "{}") for run in runs}
