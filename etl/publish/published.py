"""Reading published results and the ledger back."""

import json
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from ..database.address import target_address
from ..database.values import python_values
from ..job.job_file import Job
from ..outputs.partition import Key, Values, assignments, identity, in_order, spelled, titled
from ..outputs.result_table import ResultTable
from .format import LEDGER, OWN_SHAPES
from .ledger import DROPPED, FAILED, SUCCEEDED, owner_of, settings_hash, started_at
from .partitions import Stored, in_partitions, params_of, stored_partitions, superseded
from .planning import HISTORY
from .registry import Entry, Registry
from .store import Store, open_store

LedgerRow = dict[str, Any]

_MOST_NOTICES = 12
_MOST_VALUES = 6
_MERGED = re.compile(r"^(Spellings merged in .*?): .*", re.S)
_WITHHELD = "Withheld, because an earlier emfit wrote this text and may have quoted a source."


@dataclass(frozen=True)
class PartitionState:
    """How one partition stands; or the whole analysis, where it has no partitions."""

    values: Values
    run: LedgerRow | None  # the run that wrote its rows
    latest: LedgerRow | None  # the latest attempt
    is_current: bool  # whether its rows come from the settings that the job has now
    notices: tuple[str, ...]  # why the rows are absent, or not what the reader may think

    @property
    def params(self) -> Values:
        return params_of(self.run) if self.run else {}

    @property
    def state(self) -> str:
        """In a word or two."""
        if self.latest and (not self.run or self.latest["run_id"] > self.run["run_id"]):
            return f"latest run {self.latest['status']}"
        return "current" if self.is_current else "older settings"


@dataclass(frozen=True)
class Published:
    """An analysis's current results. The rows of a table are in no promised order."""

    tables: dict[str, ResultTable]  # by suffix, with `run_id`; empty before the first success
    partitions: list[PartitionState]  # in the order of their values; never empty
    match_case: bool = False  # in telling partitions apart

    @property
    def run(self) -> LedgerRow | None:
        """The last run that wrote to the tables."""
        runs = (each.run for each in self.partitions if each.run)
        return max(runs, key=lambda run: run["run_id"], default=None)

    @property
    def latest(self) -> LedgerRow | None:
        runs = (each.latest for each in self.partitions if each.latest)
        return max(runs, key=lambda run: run["run_id"], default=None)

    @property
    def notices(self) -> list[str]:
        """Why results are absent, older than the reader may think, or of other parameters."""
        notices = [notice for each in self.partitions for notice in each.notices]
        if rest := notices[_MOST_NOTICES:]:
            return [*notices[:_MOST_NOTICES], f"And {len(rest):,} more: `emfit runs` lists them."]
        return notices

    @property
    def parameters(self) -> str:
        """Those that the rows are results of, as in "site = a; month = 2024-01 to 2024-12"."""
        params = [{**each.params, **each.values} for each in self.partitions if each.run]
        found = []
        for name in dict.fromkeys(name for each in params for name in each):
            values = list(dict.fromkeys(spelled(each[name]) for each in params if name in each))
            if len(values) > _MOST_VALUES:
                values = [f"{values[0]} to {values[-1]} ({len(values):,} values)"]
            found.append(f"{name} = {', '.join(values)}")
        return "; ".join(found)

    @property
    def older(self) -> list[PartitionState]:
        """The partitions whose rows come from other settings."""
        return [each for each in self.partitions if each.run and not each.is_current]

    def left_out(self, name: str) -> list[str]:
        """A warning, if what shows only the current rows of the analysis `name` would lack some."""
        return [f"The results of {name} under other settings are left out."] if self.older else []

    def only(self, partitions: list[PartitionState]) -> "Published":
        """With the rows of just these partitions."""
        values = [each.values for each in partitions]
        tables = {
            suffix: replace(t, frame=t.frame[in_partitions(t.frame, values, self.match_case)])
            for suffix, t in self.tables.items()
        }
        return replace(self, tables=tables, partitions=partitions)


def read_results(job: Job, suffixes: Collection[str] | None = None) -> dict[str, Published]:
    """Each analysis's tables, or only those with `suffixes`, all from one snapshot.

    Where the job is narrowed by `each`, so are the partitions.
    """
    with open_store(target_address(job.database, job.folder)) as store:
        registry = Registry(store, owner_of(job))
        runs = _records(_runs(registry, job, reveal=False))
        results = {}
        for name, analysis in job.analyses.items():
            live = registry.live(name)
            names = list(analysis.partition) or (live[0].partitioned_by if live else [])
            stored = stored_partitions(registry, name, names)
            doubled = superseded(store, stored, analysis.match_case)
            tables = {
                entry.suffix: _read(store, entry, doubled, analysis.match_case)
                for entry in live
                if suffixes is None or entry.suffix in suffixes
            }
            states = list(_states(job, name, names, live, stored, runs))
            chosen = [each for each in states if job.selects(name, each.values)]
            published = Published(tables, states, analysis.match_case)
            if not chosen:
                published = Published({}, [_state(job, name, {}, None, None, None)])
            elif len(chosen) < len(states):
                published = published.only(chosen)
            results[name] = published
        return results


def _read(store: Store, entry: Entry, doubled: Sequence[Stored], match_case: bool) -> ResultTable:
    table = store.read(entry.table_name, entry.shape)
    rows = table.frame
    for copy in doubled if entry.suffix != HISTORY else ():
        is_copy = (rows["run_id"] == copy.run_id) & in_partitions(rows, [copy.values], match_case)
        rows = rows[~is_copy].reset_index(drop=True)
    return replace(table, frame=rows)


def read_ledger(job: Job, *, reveal: bool = False) -> pd.DataFrame:
    """The job's rows of `emfit_runs`, oldest first, with times in UTC.

    Format 1 could store source values in messages and notes, which only `reveal` shows.
    """
    with open_store(target_address(job.database, job.folder)) as store:
        runs = _runs(Registry(store, owner_of(job)), job, reveal)
    chosen = [
        (name in job.analyses or not job.left_out) and job.selects(name, json.loads(values or "{}"))
        for name, values in zip(runs["analysis"], runs["partition_values"], strict=True)
    ]
    return runs[pd.Series(chosen, runs.index, dtype=bool)].reset_index(drop=True)


def _runs(registry: Registry, job: Job, reveal: bool) -> pd.DataFrame:
    used = {name: job.params_of(name) for name in job.all_analyses}
    rivals = registry.analyses_of_rivals()
    rows = [
        row if row["format_version"] or reveal else _made_safe(row, used.get(row["analysis"], {}))
        for row in registry.store.own_rows(LEDGER, job=job.name)
        if row["analysis"] not in rivals
    ]
    shape = OWN_SHAPES[LEDGER]
    runs = pd.DataFrame(rows, columns=list(shape), dtype=object)
    for column, kind in shape.items():
        if kind == "timestamp":
            runs[column] = pd.to_datetime(runs[column], utc=True)
        elif kind == "bigint":
            runs[column] = runs[column].astype("Int64")
    return runs.sort_values("started_at", kind="stable", ignore_index=True)


def _made_safe(run: LedgerRow, used: Collection[str]) -> LedgerRow:
    """A row of format 1 without what it should never have held."""
    params = params_of(run)
    # Its other notes gave only counts.
    notes = [_MERGED.sub(r"\1.", note) for note in json.loads(run["notes"] or "[]")]
    return run | {
        "message": _WITHHELD if run["status"] == FAILED else run["message"],
        "notes": run["notes"] and json.dumps(notes, ensure_ascii=False),
        "params": json.dumps({n: v for n, v in params.items() if n in used}, ensure_ascii=False),
    }


def _records(runs: pd.DataFrame) -> list[LedgerRow]:
    columns = [python_values(column) for _, column in runs.items()]
    return [dict(zip(runs.columns, row, strict=True)) for row in zip(*columns, strict=True)]


def _states(
    job: Job,
    name: str,
    names: Sequence[str],
    live: Sequence[Entry],
    partitions: Sequence[Stored],
    runs: list[LedgerRow],
) -> Iterator[PartitionState]:
    match_case = job.analyses[name].match_case
    by_id = {run["run_id"]: run for run in runs if run["analysis"] == name}
    values: dict[Key, Values] = {}
    written: dict[Key, LedgerRow] = {}
    latest: dict[Key, LedgerRow] = {}
    for run in by_id.values():
        of_run = json.loads(run["partition_values"] or "{}")
        if set(of_run) == set(names):
            values[identity(of_run, match_case)] = {each: of_run[each] for each in names}
            latest[identity(of_run, match_case)] = run
    hashes = {entry.run_id: entry.settings_hash for entry in live}
    for stored in sorted(partitions, key=lambda each: each.run_id):
        key = identity(stored.values, match_case)
        # Text is shown as the tables spell it.
        values[key] = {
            param: label if isinstance(label, str) else values.get(key, stored.values)[param]
            for param, label in stored.values.items()
        }
        written[key] = by_id.get(stored.run_id) or _forgotten(stored.run_id, hashes)
    now = settings_hash(job.analyses[name], job.folder)
    for key in sorted(values, key=lambda key: in_order(values[key])):
        last = latest.get(key) or written[key]
        if key in written or last["status"] not in (SUCCEEDED, DROPPED):
            yield _state(job, name, values[key], written.get(key), last, now)


def _forgotten(run_id: str, hashes: dict[str | None, str | None]) -> LedgerRow:
    """What is still known of a run whose row was deleted from the ledger."""
    known = {"run_id": run_id, "status": SUCCEEDED, "started_at": started_at(run_id)}
    return dict.fromkeys(OWN_SHAPES[LEDGER]) | known | {"settings_hash": hashes.get(run_id)}


def _state(
    job: Job,
    name: str,
    values: Values,
    run: LedgerRow | None,
    latest: LedgerRow | None,
    now: str | None,
) -> PartitionState:
    title = titled(name, values)
    if run is None:
        why = (
            f"Its latest run has the status {latest['status']}."
            if latest
            else "Use `emfit run` first."
        )
        return PartitionState(values, None, latest, False, (f"{title} has no results yet. {why}",))
    state = PartitionState(values, run, latest, run["settings_hash"] == now, ())
    notices = []
    if latest and latest["run_id"] > run["run_id"]:
        notices.append(
            f"The latest run of {title}, at {when(latest)}, has the status {latest['status']}. "
            f"These are the results of {when(run)}."
        )
    if not state.is_current:
        happened = "have changed" if run["settings_hash"] else "may have changed"
        notices.append(
            f"The settings or SQL of {title} {happened} since its run of {when(run)}. Use "
            "`emfit run` to bring its results up to date."
        )
    ran_with = state.params
    differing = {
        param: value
        for param, value in job.params_of(name).items()
        if param not in values and spelled(ran_with.get(param, value)) != spelled(value)
    }
    if differing:
        notices.append(
            f"{title} ran with {assignments({param: ran_with[param] for param in differing})}, "
            f"where the job has {assignments(differing)}."
        )
    return replace(state, notices=tuple(notices))


def when(run: LedgerRow) -> str:
    return f"{run['started_at']:%Y-%m-%d %H:%M} UTC"
