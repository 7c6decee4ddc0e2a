"""Replacing all of an analysis's tables at once."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pandas as pd
import sqlalchemy as sa
from sqlalchemy.types import NullType

from ..database.address import Address, target_address
from ..database.backends.generic import Changes
from ..database.config import DatabaseSettings
from ..errors import DataError, EmfitError, JobError
from ..outputs.result_table import ResultTable
from . import history, ledger
from .ledger import Attempt
from .registry import Entry, Registry
from .shapes import differences, refuse_twins, shape_of
from .store import LEDGER, REGISTRY, Shape, Store, open_store

_DIFFERENCES_SHOWN = 8


@dataclass(frozen=True)
class _Output:
    """One table of this run, beside the entry that the last run left for it."""

    new: Entry
    old: Entry | None
    rows: pd.DataFrame
    renamed: dict[str, str] = field(default_factory=dict)

    @property
    def changes(self) -> list[str]:
        return differences(self.old.shape, self.new.shape) if self.old else []

    @property
    def action(self) -> str:
        """Its field in `Changes`."""
        if self.old is None:
            return "created"
        if not self.changes:
            return "edited"
        return "altered" if self.new.suffix == history.SUFFIX else "reshaped"


def publish(
    target: Address,
    attempt: Attempt,
    tables: Mapping[str, ResultTable],
    *,
    keep_history: bool = False,
    rebuild: bool = False,
) -> None:
    """Write `tables`, by suffix, and the ledger's row for a started `attempt`, in one step."""
    with open_store(target, write=True) as store:
        registry = Registry(store)
        ledger.refuse_if_overtaken(store, registry, attempt)
        outputs = _outputs(registry, attempt, tables, keep_history)
        if not rebuild:
            _refuse_changes(outputs)
        written = {output.new.suffix for output in outputs}
        retired = [
            entry
            for entry in registry.owned(attempt.job, attempt.analysis)
            if entry.suffix not in written and registry.is_intact(entry)
        ]
        _write(store, registry, attempt, outputs, retired)


def rehearse(
    target: Address, attempt: Attempt, tables: Mapping[str, ResultTable], *, keep_history: bool
) -> None:
    """Refuse what `publish` would, as far as that shows without writing."""
    with open_store(target) as store:
        outputs = _outputs(Registry(store), attempt, tables, keep_history)
        _refuse_changes(outputs)
        for output in outputs:
            store.conformed(store.table(output.new.table_name, output.new.shape), output.rows)


def suffixes(tables: Mapping[str, object], keep_history: bool) -> list[str]:
    return [*tables, history.SUFFIX] if keep_history else list(tables)


def publish_tables(
    database: DatabaseSettings,
    folder: Path,
    name: str,
    tables: Mapping[str, ResultTable],
    *,
    job: str,
    model: str,
    settings: Mapping[str, object],
    seed: int | None = None,
    rebuild: bool = False,
) -> tuple[str, ...]:
    """Publish ready-made tables, by suffix, as if from an analysis. Returns their names.

    `settings` says how they were made, and is kept in the ledger as the run's parameters.
    """
    target = target_address(database, folder)
    attempt = Attempt(job, name, model, ledger.hash_of(settings), seed, settings)
    ledger.record_start(target, attempt, create=True)
    try:
        publish(target, attempt, tables, rebuild=rebuild)
    except EmfitError as error:
        if not ledger.record_failure(target, attempt, error):
            raise
    return tuple(f"{name}_{suffix}" for suffix in tables)


def _outputs(
    registry: Registry, attempt: Attempt, tables: Mapping[str, ResultTable], keep_history: bool
) -> list[_Output]:
    copies = {history.SUFFIX: tables["estimates"]} if keep_history else {}
    return [_output(registry, attempt, *each) for each in {**tables, **copies}.items()]


def _output(registry: Registry, attempt: Attempt, suffix: str, table: ResultTable) -> _Output:
    name = f"{attempt.analysis}_{suffix}"
    old = registry.claim(name, attempt.job, attempt.analysis)
    refuse_twins(name, [*map(str, table.frame.columns), "run_id"])
    _refuse_infinite_keys(table)
    shape: Shape = {**shape_of(name, table, old.shape if old else None), "run_id": "text"}
    renamed: dict[str, str] = {}
    if old and suffix == history.SUFFIX:
        shape, renamed = history.extended(old.shape, shape)
    entry = Entry(name, attempt.job, attempt.analysis, suffix, shape, attempt.run_id)
    first = np.zeros(len(table.frame), np.int8)
    run_id = pd.Categorical.from_codes(first, pd.Index([entry.run_id or ""]))
    return _Output(entry, old, table.frame.assign(run_id=run_id), renamed)


def _refuse_infinite_keys(table: ResultTable) -> None:
    """Written as NULL, as an estimate is, such a key would pass for that of another group."""
    for name, column in table.frame.items():
        is_number = isinstance(table.types.get(str(name)), sa.Float | sa.Numeric | NullType)
        if is_number and column.dtype.kind in "fO" and column.isin([np.inf, -np.inf]).any():
            raise DataError(
                f"The column {name!r} holds infinity, which cannot be a key in a result table. "
                "CAST the column to text in the source."
            )


def _refuse_changes(outputs: list[_Output]) -> None:
    lines = [
        f"  {output.new.table_name} {', '.join(output.changes[:_DIFFERENCES_SHOWN])}"
        + (" and more" if len(output.changes) > _DIFFERENCES_SHOWN else "")
        for output in outputs
        if output.changes
    ]
    if lines:
        raise JobError(
            "\n".join(["The job now gives its tables another shape:", *lines])
            + "\nTo change them, run it with --rebuild. History and views are kept."
        )


def _write(
    store: Store, registry: Registry, attempt: Attempt, outputs: list[_Output], retired: list[Entry]
) -> None:
    # Emptied and not dropped, a switched-off output keeps its grants and views.
    emptied = [entry for entry in retired if entry.suffix != history.SUFFIX]
    plan: dict[str, list[sa.Table]] = {
        "edited": [store.table(entry.table_name, entry.shape) for entry in emptied]
    }
    for output in outputs:
        table = store.table(output.new.table_name, output.new.shape)
        plan.setdefault(output.action, []).append(table)
    with store.recording(Changes(**plan)) as tables:
        for entry in emptied:
            store.connection.execute(tables[entry.table_name].delete())
        for output in outputs:
            table = tables[output.new.table_name]
            if output.action == "altered" and output.old:
                history.alter(store, table, output.old.shape, output.renamed)
            elif output.action == "edited" and output.new.suffix != history.SUFFIX:
                store.connection.execute(table.delete())
            store.insert(table, output.rows)
        entries = [output.new for output in outputs]
        entries += [replace(entry, run_id=None) for entry in retired]
        registry.rewrite(tables[REGISTRY], attempt.job, attempt.analysis, entries)
        ledger.record_success(store, tables[LEDGER], attempt)
