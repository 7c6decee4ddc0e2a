"""Reading published results and the ledger back."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import pandas as pd
import sqlalchemy as sa

from ..database.address import target_address
from ..database.conform import conform
from ..database.values import python_values, type_from_name
from ..errors import DataError
from ..outputs.result_table import ResultTable
from .registry import Registry
from .store import LEDGER, OWN_SHAPES, Shape, Store, open_store

if TYPE_CHECKING:
    from ..job.job_file import Job


@dataclass(frozen=True)
class Published:
    """An analysis's current results. The rows of a table are in no promised order."""

    tables: dict[str, ResultTable]  # by suffix, with `run_id`; empty before the first success
    run: dict[str, Any] | None  # the ledger's row for the run that wrote them
    latest: dict[str, Any] | None  # the ledger's row for the latest attempt


def read_results(job: "Job", suffixes: Collection[str] | None = None) -> dict[str, Published]:
    """Each analysis's tables, or only those with `suffixes`, all from one snapshot."""
    with open_store(target_address(job.database, job.folder)) as store:
        registry, runs = Registry(store), _runs(store, job)
        results = {}
        for name in job.analyses:
            tables = {
                entry.suffix: _read(store, entry.table_name, entry.shape)
                for entry in registry.owned(job.name, name)
                if entry.run_id and (suffixes is None or entry.suffix in suffixes)
            }
            current = runs[runs["run_id"] == registry.published_run(job.name, name)]
            results[name] = Published(tables, _last(current), _last(runs[runs["analysis"] == name]))
        return results


def read_ledger(job: "Job") -> pd.DataFrame:
    """The job's rows of `emfit_runs`, oldest first, with times in UTC."""
    with open_store(target_address(job.database, job.folder)) as store:
        return _runs(store, job)


def _runs(store: Store, job: "Job") -> pd.DataFrame:
    shape = OWN_SHAPES[LEDGER]
    runs = pd.DataFrame(store.own_rows(LEDGER, job=job.name), columns=list(shape), dtype=object)
    for column, kind in shape.items():
        if kind == "timestamp":
            runs[column] = pd.to_datetime(runs[column], utc=True)
        elif kind == "bigint":
            runs[column] = runs[column].astype("Int64")
    return runs.sort_values("started_at", kind="stable", ignore_index=True)


def _last(runs: pd.DataFrame) -> dict[str, Any] | None:
    if runs.empty:
        return None
    return {str(name): python_values(column)[0] for name, column in runs.tail(1).items()}


def _read(store: Store, name: str, shape: Shape) -> ResultTable:
    stored = store.table(name, shape)
    untyped = [sa.type_coerce(column, sa.types.NullType()) for column in stored.columns]
    query: Any = sa.select(*untyped)
    rows = store.backend.fetch(store.connection, query).set_axis(list(shape), axis=1)
    types = {column: type_from_name(kind) for column, kind in shape.items()}
    for column, kind in types.items():
        with suppress(DataError):  # SQLite may hold what its source held, whatever the type
            rows[column] = conform(rows[column], kind)
    return ResultTable(rows, types)
