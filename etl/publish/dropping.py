"""Finding and removing results that are no longer wanted: partitions, or an analysis's tables."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

from ..database.address import target_address
from ..database.backends.generic import Changes
from ..database.values import python_values
from ..errors import EmfitError, JobError, nearest, plural
from ..job.job_file import Job
from ..outputs.partition import assignments, column_for, titled
from . import descriptions, ledger
from .format import COLUMNS, LEDGER, REGISTRY
from .partitions import matching, stored_partitions
from .published import read_results
from .registry import Registry
from .replacing import clear
from .store import open_store


def left_behind(job: Job) -> dict[str, list[str]]:
    """The tables of each analysis that the job no longer has."""
    with open_store(target_address(job.database, job.folder)) as store:
        return Registry(store, ledger.owner_of(job)).left_behind(job.all_analyses)


def outdated(job: Job) -> tuple[str, ...]:
    """Warnings after a run: of removed analyses' tables, and of partitions from older settings."""
    warnings = []
    # The results are safe by now, so trouble in looking at them must not fail the run.
    with suppress(EmfitError):
        for name, tables in (left_behind(job) if job.file else {}).items():
            warnings.append(
                f"The job has no analysis {name} now, but {', '.join(tables)} still hold its "
                f"results. To drop them: emfit drop JOB {name}"
            )
        warnings += _older_partitions(job)
    return tuple(warnings)


def _older_partitions(job: Job) -> Iterator[str]:
    if not (partitioned := [name for name, each in job.analyses.items() if each.partition]):
        return
    for name, published in read_results(replace(job, each={}).only(partitioned), ()).items():
        if older := published.older:
            which = "; ".join(assignments(each.values) for each in older[:5])
            yield (
                f"{name} has {plural(len(older), 'partition')} from older settings "
                f"({which}{'; …' if older[5:] else ''}). To run them again, use --each."
            )


def drop_analyses(job: Job, names: Sequence[str]) -> list[str]:
    """Drop all the tables of analyses that were removed from the job. Returns their names."""
    with open_store(target_address(job.database, job.folder), write=True) as store:
        registry = Registry(store, ledger.owner_of(job))
        removed = registry.left_behind(job.all_analyses)
        for name in names:
            if name in job.all_analyses:
                raise JobError(f"{name} is still in the job. Remove it there before you drop it.")
            if name not in removed:
                raise JobError(
                    f"No analysis {name!r} of this job has left tables in {store.label}. "
                    f"{nearest(name, removed)}".strip()
                )
        # `claim` refuses a table that has been put in the place of emfit's.
        dropped = [table for name in dict.fromkeys(names) for table in removed[name]]
        for name in names:
            for table in removed[name]:
                registry.claim(table, name)
        changes = Changes(dropped=[store.table(name, {}) for name in dropped])
        with store.recording(changes, [LEDGER, REGISTRY, COLUMNS]) as tables:
            registry.rewrite(tables[REGISTRY], names, [])
            descriptions.rewrite(store, tables[COLUMNS], dropped, {})
            for name in names:
                ledger.record_drop(store, tables[LEDGER], job.name, name, {})
        return dropped


def still_holding(job: Job) -> list[str]:
    """The other analyses whose tables have rows for the values that the job's `each` selects.

    That is as a partition, as a group, or as the parameters that they last ran with.
    """
    whole = replace(job, analyses=job.all_analyses, left_out={}, each={})
    names = []
    for name, published in read_results(whole, ["fit"]).items():
        held = [{**each.params, **each.values} for each in published.partitions if each.run]
        if "fit" in published.tables:
            fit = published.tables["fit"].frame
            columns = whole.analyses[name].group_columns
            found = {param: column_for(param, columns) for param in job.each}
            groups = {param: column for param, column in found.items() if column and column in fit}
            rows = zip(*(python_values(fit[each]) for each in groups.values()), strict=True)
            held += [dict(zip(groups, row, strict=True)) for row in set(rows)]
        if any(job.each.keys() <= set(each) and job.selects(name, each) for each in held):
            names.append(name)
    return names


def drop_partitions(job: Job) -> list[str]:
    """Delete the rows of the partitions that the job's `each` selects. Returns their titles."""
    chosen = {
        name: [each.values for each in published.partitions if job.each.keys() <= set(each.values)]
        for name, published in read_results(job, ()).items()
    }
    if not any(chosen.values()):
        first = {name: values[0] for name, values in job.each.items()}
        raise JobError(
            f"There is no partition with {assignments(first)}. `emfit drop JOB` lists them."
        )
    with open_store(target_address(job.database, job.folder), write=True) as store:
        registry = Registry(store, ledger.owner_of(job))
        chosen = {name: partitions for name, partitions in chosen.items() if partitions}
        stored = {n: stored_partitions(registry, n, list(each[0])) for n, each in chosen.items()}
        entries = [e for name in chosen for e in registry.owned(name) if registry.is_intact(e)]
        changes = Changes(edited=[store.table(each.table_name, each.shape) for each in entries])
        with store.recording(changes, [LEDGER]) as tables:
            for entry in entries:
                match_case = job.analyses[entry.analysis].match_case
                for values in chosen[entry.analysis]:
                    rows = matching(stored[entry.analysis], values, match_case)
                    clear(store, tables[entry.table_name], entry, values, match_case, rows)
            for name, partitions in chosen.items():
                for values in partitions:
                    ledger.record_drop(store, tables[LEDGER], job.name, name, values)
    return [titled(name, values) for name, partitions in chosen.items() for values in partitions]
