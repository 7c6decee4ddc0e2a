"""`emfit_runs`: one row for each attempt to run an analysis."""

import hashlib
import json
import os
import platform
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import pandas as pd
import sqlalchemy as sa

from emfit import __version__

from ..database.address import Address
from ..database.backends.generic import Changes
from ..errors import EmfitError, JobError, RetryError, explained
from ..job.job_file import Job
from ..models.base import Analysis
from ..outputs.partition import Values
from ..sources.specs import sources_of
from ..sources.sql_text import query_text
from .attempt import Attempt, now
from .consistency import look
from .format import FORMAT_VERSION, LEDGER, in_hashed_order
from .partitions import Stored
from .registry import Owner, Registry
from .store import Store, open_store

RUNNING, SUCCEEDED, FAILED = "running", "succeeded", "failed"
INTERRUPTED = "interrupted"  # by SIGTERM or Ctrl-C
ABANDONED = "abandoned"  # still `running` when a later run published: killed, or cut off
DROPPED = "dropped"  # not a run, but the record of `emfit drop`

# A scheduler that sends SIGTERM follows it with SIGKILL, so there is little time to wait.
_SECONDS_AFTER_A_SIGNAL = 3.0
_TIME_IN_ID = "%Y%m%dT%H%M%S.%fZ"
_LIBRARIES = ("numpy", "scipy", "pandas", "sqlalchemy", "duckdb")


def owner_of(job: Job) -> Owner:
    file, part = job.source or (job.file, "")
    return Owner(job.name, file, job.is_named, part, is_command=job.source is not None)


def settings_hash(analysis: Analysis, folder: Path) -> str:
    """A hash of an analysis's settings and of its .sql files, without the parameters' values."""
    queries = []
    for spec in sources_of(analysis):
        with suppress(JobError):  # reading the source will say that a file is missing
            queries.append(query_text(spec, folder) if isinstance(spec, str) else None)
    # Without the defaults, a release that adds a key leaves every hash as it was.
    settings = analysis.model_dump(exclude={"partition"}, exclude_defaults=True, warnings=False)
    return hash_of([in_hashed_order(settings, analysis.model), queries])


def hash_of(settings: object) -> str:
    def spell(value: object) -> str:
        return "DataFrame" if isinstance(value, pd.DataFrame) else str(value)

    return hashlib.sha256(json.dumps(settings, default=spell).encode()).hexdigest()


def started_at(run_id: str) -> datetime:
    return datetime.strptime(run_id.partition("-")[0], _TIME_IN_ID).replace(tzinfo=UTC)


@contextmanager
def recorded(target: Address, attempt: Attempt, create: bool) -> Iterator[Registry]:
    """Enter `attempt` in the ledger, and how the block ends if that is not by publishing.

    Yields the registry as it was at the start.
    """
    try:
        yield record_start(target, attempt, create)
    except Exception as error:
        # A connection can be lost after the commit, and the ledger then shows a success.
        if not record_failure(target, attempt, explained(error)):
            raise
    except BaseException:
        record_failure(target, attempt, None)
        raise


def record_start(target: Address, attempt: Attempt, create: bool) -> Registry:
    """Commit a `running` row, so that even a run that is killed leaves a trace."""
    versions = {name: sys.modules[name].__version__ for name in _LIBRARIES if name in sys.modules}
    row = _new_row(attempt.owner.job, attempt.analysis, attempt.partition, attempt.started_at)
    row |= {
        "model": attempt.model,
        "status": RUNNING,
        "seed": attempt.seed,
        "params": _as_json(attempt.params),
        "settings_hash": attempt.settings_hash,
        "versions": json.dumps({"python": platform.python_version(), **versions}),
        "source_database": attempt.source_database,
    }
    with open_store(target, write=True, create=create) as store:
        registry = Registry(store, attempt.owner)
        look(registry, attempt)
        with store.recording(Changes(), [LEDGER]) as tables:
            store.connection.execute(tables[LEDGER].insert().values(row))
        attempt.run_id = row["run_id"]
    attempt.reading_from = now()
    return registry


def record_drop(store: Store, ledger: sa.Table, job: str, analysis: str, values: Values) -> None:
    row = _new_row(job, analysis, values, now())
    store.connection.execute(ledger.insert().values({**row, "status": DROPPED, "exit_code": 0}))


def _new_row(job: str, analysis: str, partition: Values, start: datetime) -> dict[str, Any]:
    return {
        # It starts with the time, so that history sorts by it.
        "run_id": f"{start:{_TIME_IN_ID}}-{os.urandom(3).hex()}",
        "job": job,
        "analysis": analysis,
        "started_at": start,
        "emfit_version": __version__,
        "host": platform.node(),
        "pid": os.getpid(),
        "partition_values": _partition_values(partition),
        "format_version": FORMAT_VERSION,
    }


def _partition_values(partition: Values) -> str | None:
    return _as_json(dict(sorted(partition.items()))) if partition else None


def _as_json(values: Mapping[str, object]) -> str:
    return json.dumps(dict(values), default=str, ensure_ascii=False)


def refuse_if_overtaken(store: Store, current: Sequence[Stored], attempt: Attempt) -> None:
    """Go on only if the current results were certainly read before this attempt's input was."""
    for run_id in {each.run_id for each in current} - {each.run_id for each in attempt.replaces}:
        # The clocks of two machines cannot be compared.
        others = store.own_rows(LEDGER, run_id=run_id, host=platform.node())
        ends = [other["extracted_at"] for other in others if other["extracted_at"]]
        if not any(end < attempt.reading_from for end in ends):
            raise RetryError(
                f"The overlapping run {run_id} published first, and may have read newer data. Its "
                "results stay. Run again to replace them."
            )


def record_success(store: Store, ledger: sa.Table, attempt: Attempt) -> None:
    """Part of the transaction that publishes."""
    _finish(store, ledger, attempt, status=SUCCEEDED, exit_code=0, message=None)
    partition = ledger.c.partition_values
    left_behind = (
        ledger.update()
        .filter_by(job=attempt.owner.job, analysis=attempt.analysis, status=RUNNING)
        .where(partition.is_(None) | (partition == _partition_values(attempt.partition)))
        .where(ledger.c.started_at < attempt.started_at)
    )
    # One that is in fact still going corrects its own row when it ends.
    message = "Had not finished when a later run published. It was probably killed."
    store.connection.execute(left_behind.values(status=ABANDONED, message=message))


def record_failure(target: Address, attempt: Attempt, error: EmfitError | None) -> bool:
    """Record `error`, or with None an interruption, if the ledger can be reached.

    Returns True where the run turns out to have been committed after all.
    """
    if attempt.run_id is None:
        return False
    outcome: dict[str, Any] = {"status": INTERRUPTED, "message": "Stopped by a signal."}
    if error is None:
        target = replace(target, lock_timeout=min(target.lock_timeout, _SECONDS_AFTER_A_SIGNAL))
    else:
        outcome = {"status": FAILED, "exit_code": error.exit_code, "message": str(error)}
    with suppress(EmfitError), open_store(target, write=True) as store:
        if store.own_rows(LEDGER, run_id=attempt.run_id, status=SUCCEEDED):
            return True
        with store.recording(Changes(), [LEDGER]) as tables:
            _finish(store, tables[LEDGER], attempt, **outcome)
    return False


def _finish(store: Store, ledger: sa.Table, attempt: Attempt, **outcome: object) -> None:
    values = {**attempt.read, **outcome, "finished_at": now()}
    store.connection.execute(ledger.update().filter_by(run_id=attempt.run_id).values(values))
