"""Replacing an analysis's rows, or one partition's, in all of its tables at once."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import sqlalchemy as sa

from ..database.address import Address, target_address
from ..database.backends.generic import Changes
from ..database.config import DatabaseSettings
from ..errors import JobError
from ..outputs.declaration import Output
from ..outputs.partition import Values
from ..outputs.result_table import ResultTable
from . import descriptions, ledger
from .attempt import Attempt
from .consistency import look, refuse_replacing, refuse_respelling, stored_results
from .format import COLUMNS, LEDGER, REGISTRY
from .partitions import Stored, refuse_merging, rows_of, superseded
from .planning import HISTORY, Plan, plan
from .registry import Entry, Owner, Registry
from .store import Store, open_store

_DIFFERENCES_SHOWN = 8


@dataclass(frozen=True)
class _Step:
    """All that one run changes in the target."""

    plans: Sequence[Plan]
    retired: Sequence[Entry]  # the tables of outputs that are switched off
    described: Mapping[str, Output]  # by name, the tables whose descriptions are outdated
    changes: Changes

    @property
    def own(self) -> list[str]:
        return [LEDGER, REGISTRY, COLUMNS] if self.described else [LEDGER, REGISTRY]


def publish(
    target: Address, attempt: Attempt, tables: Mapping[str, ResultTable], *, rebuild: bool = False
) -> None:
    """Write `tables`, by suffix, and the ledger's row for a started `attempt`, in one step."""
    with open_store(target, write=True) as store:
        registry = Registry(store, attempt.owner)
        stored = stored_results(registry, attempt)
        current = attempt.own(stored)
        ledger.refuse_if_overtaken(store, current, attempt)
        plans = _plans(registry, attempt, current, tables, rebuild)
        if attempt.partition:
            refuse_respelling(registry, attempt, tables)
        doubled = superseded(store, stored, attempt.match_case)
        _write(registry, attempt, current, doubled, _step(registry, attempt, plans))


def start_rehearsal(target: Address, attempt: Attempt) -> None:
    """Note what is stored, as `ledger.recorded` does for a run."""
    with open_store(target) as store:
        look(Registry(store, attempt.owner), attempt)


def rehearse(target: Address, attempt: Attempt, tables: Mapping[str, ResultTable]) -> Registry:
    """Refuse what `publish` would, as far as that shows without writing. Returns the registry."""
    with open_store(target) as store:
        registry = Registry(store, attempt.owner)
        current = attempt.own(stored_results(registry, attempt))
        step = _step(registry, attempt, _plans(registry, attempt, current, tables, rebuild=False))
        store.rehearse(step.changes, step.own)
        for each in step.plans:
            store.conformed(store.table(each.new.table_name, each.new.shape), each.rows)
        return registry


def with_history(tables: Mapping[str, ResultTable]) -> dict[str, ResultTable]:
    estimates = tables["estimates"]
    output = estimates.output and descriptions.history_of(estimates.output)
    return {**tables, HISTORY: replace(estimates, output=output)}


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
    attempt = Attempt(Owner(job), name, model, ledger.hash_of(settings), seed, settings)
    with ledger.recorded(target, attempt, create=True):
        publish(target, attempt, tables, rebuild=rebuild)
    return tuple(f"{name}_{suffix}" for suffix in tables)


def clear(
    store: Store,
    table: sa.Table,
    entry: Entry,
    values: Values,
    match_case: bool,
    stored: Sequence[Stored],
    *only: sa.ColumnElement[bool],
) -> None:
    """Delete the rows of the partition `values`. History keeps all of its rows."""
    if entry.suffix != HISTORY:
        rows = [rows_of(store, table, entry, values, match_case, stored)] if values else []
        store.connection.execute(table.delete().where(*rows, *only))


def _plans(
    registry: Registry,
    attempt: Attempt,
    current: Sequence[Stored],
    tables: Mapping[str, ResultTable],
    rebuild: bool,
) -> list[Plan]:
    refuse_merging(registry, attempt.analysis, list(attempt.partition))
    plans = [plan(registry, attempt, suffix, table, rebuild) for suffix, table in tables.items()]
    lines = [
        f"  {each.new.table_name} {', '.join(each.changes[:_DIFFERENCES_SHOWN])}"
        + (" and more" if len(each.changes) > _DIFFERENCES_SHOWN else "")
        for each in plans
        if each.changes
    ]
    if lines and not rebuild:
        kept = "Other partitions, history" if attempt.partition else "History"
        raise JobError(
            "\n".join(["The job now gives its tables another shape:", *lines])
            + f"\nTo change them, run it with --rebuild. {kept} and views are kept."
        )
    if attempt.partition:
        refuse_replacing(registry, attempt, current, tables["fit"].frame)
    return plans


def _step(registry: Registry, attempt: Attempt, plans: Sequence[Plan]) -> _Step:
    store, written = registry.store, {each.new.suffix for each in plans}
    owned = registry.owned(attempt.analysis)
    retired = [each for each in owned if each.suffix not in written and registry.is_intact(each)]
    outputs = {
        each.new.table_name: descriptions.as_stored(each.output, each.new.former_columns)
        for each in plans
        if each.output
    }
    described = {name: outputs[name] for name in descriptions.outdated(store, outputs)}
    # Emptied and not dropped, a switched-off output keeps its grants and views.
    emptied = [each for each in retired if each.suffix != HISTORY]
    tables = {"edited": [store.table(each.table_name, each.shape) for each in emptied]}
    for each in plans:
        name = each.new.table_name
        action = "altered" if each.action == "edited" and name in described else each.action
        is_commented = action != "edited" and name in outputs
        comments = descriptions.comments(store, name, outputs[name]) if is_commented else None
        tables.setdefault(action, []).append(store.table(name, each.new.shape, comments))
    return _Step(plans, retired, described, Changes(**tables))


def _write(
    registry: Registry,
    attempt: Attempt,
    current: Sequence[Stored],
    doubled: Sequence[Stored],
    step: _Step,
) -> None:
    store, match_case = registry.store, attempt.match_case
    with store.recording(step.changes, step.own) as tables:
        kept = [each.old for each in step.plans if each.old and each.action != "reshaped"]
        for entry in (*step.retired, *kept):
            if entry.suffix != HISTORY:  # which is not among `tables` once it is switched off
                table = tables[entry.table_name]
                clear(store, table, entry, attempt.partition, match_case, current)
        for each in step.plans:
            table = tables[each.new.table_name]
            if each.carried is not None:
                store.insert(table, each.carried)
            store.insert(table, each.rows)
            for copy in doubled:
                of_its_run = table.c.run_id == copy.run_id
                clear(store, table, each.new, copy.values, match_case, [copy], of_its_run)
        if step.described:
            descriptions.rewrite(store, tables[COLUMNS], list(step.described), step.described)
        entries = [each.new for each in step.plans]
        entries += [replace(each, run_id=None, job_file=registry.job_file) for each in step.retired]
        registry.rewrite(tables[REGISTRY], [attempt.analysis], entries)
        ledger.record_success(store, tables[LEDGER], attempt)
