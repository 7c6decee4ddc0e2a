"""`emfit_runs`: one row for each attempt to run an analysis."""

import hashlib
import json
import os
import platform
import sys
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd
import sqlalchemy as sa

from emfit import __version__

from ..database.address import Address
from ..database.backends.generic import Changes
from ..errors import EmfitError, JobError, RetryError, redacted
from ..sources.reader import sources_of
from ..sources.sql_text import query_text
from .registry import Registry
from .store import LEDGER, Store, open_store

if TYPE_CHECKING:
    from ..models.base import Analysis, Extraction

RUNNING, SUCCEEDED, FAILED = "running", "succeeded", "failed"
INTERRUPTED = "interrupted"  # by SIGTERM or Ctrl-C
ABANDONED = "abandoned"  # still `running` when a later run published: killed, or cut off

# A scheduler that sends SIGTERM follows it with SIGKILL, so there is little time to wait.
_SECONDS_AFTER_A_SIGNAL = 3.0
_LIBRARIES = ("numpy", "scipy", "pandas", "sqlalchemy", "duckdb")


def now() -> datetime:
    """UTC with no zone, which is the one form that every backend stores unchanged."""
    return datetime.now(UTC).replace(tzinfo=None)


@dataclass
class Attempt:
    """One run of one analysis, filled in as it goes."""

    job: str
    analysis: str
    model: str
    settings_hash: str
    seed: int | None = None
    params: Mapping[str, object] = field(default_factory=dict)
    run_id: str | None = None  # once it is in the ledger
    started_at: datetime = field(default_factory=now)
    replaces: str | None = None  # the run whose results were current at the start
    reading_from: datetime | None = None
    read: dict[str, object] = field(default_factory=dict)  # the ledger's columns about the input

    def extracted(self, extraction: "Extraction") -> None:
        self.read = {
            "extracted_at": now(),
            "rows_read": int(extraction.rows_read),
            "rows_excluded": int(extraction.rows_excluded),
            "rows_used": int(extraction.rows_used),
            "input_hash": extraction.input_hash,
            "notes": json.dumps(list(map(redacted, extraction.notes)), ensure_ascii=False),
        }


def settings_hash(analysis: "Analysis", folder: Path) -> str:
    """A hash of an analysis's settings and of its .sql files, without the parameters' values."""
    queries = []
    for spec in sources_of(analysis):
        with suppress(JobError):  # reading the source will say that a file is missing
            queries.append(query_text(spec, folder) if isinstance(spec, str) else None)
    # Without the defaults, a release that adds a key leaves every hash as it was.
    return hash_of([analysis.model_dump(exclude_defaults=True, warnings=False), queries])


def hash_of(settings: object) -> str:
    def spell(value: object) -> str:
        return "DataFrame" if isinstance(value, pd.DataFrame) else str(value)

    return hashlib.sha256(json.dumps(settings, default=spell).encode()).hexdigest()


def record_start(target: Address, attempt: Attempt, create: bool) -> None:
    """Commit a `running` row, so that even a run that is killed leaves a trace."""
    # It starts with the time, so that history sorts by it.
    run_id = f"{attempt.started_at:%Y%m%dT%H%M%S.%f}Z-{os.urandom(3).hex()}"
    versions = {name: sys.modules[name].__version__ for name in _LIBRARIES if name in sys.modules}
    row = {
        "run_id": run_id,
        "job": attempt.job,
        "analysis": attempt.analysis,
        "model": attempt.model,
        "status": RUNNING,
        "started_at": attempt.started_at,
        "seed": attempt.seed,
        "params": json.dumps(dict(attempt.params), default=str, ensure_ascii=False),
        "settings_hash": attempt.settings_hash,
        "emfit_version": __version__,
        "versions": json.dumps({"python": platform.python_version(), **versions}),
        "host": platform.node(),
        "pid": os.getpid(),
    }
    with open_store(target, write=True, create=create) as store:
        attempt.replaces = Registry(store).published_run(attempt.job, attempt.analysis)
        with store.recording(Changes()) as tables:
            store.connection.execute(tables[LEDGER].insert().values(row))
        attempt.run_id = run_id
    attempt.reading_from = now()


def refuse_if_overtaken(store: Store, registry: Registry, attempt: Attempt) -> None:
    """Go on only if the current results were certainly read before this attempt's input was."""
    current = registry.published_run(attempt.job, attempt.analysis)
    if current is None or current == attempt.replaces:
        return
    for other in store.own_rows(LEDGER, run_id=current):
        # The clocks of two machines cannot be compared.
        comparable = other["host"] == platform.node() and other["extracted_at"] is not None
        if comparable and other["extracted_at"] < attempt.reading_from:
            return
    raise RetryError(
        f"The overlapping run {current} published first, and may have read newer data. Its "
        "results stay. Run again to replace them."
    )


def record_success(store: Store, ledger: sa.Table, attempt: Attempt) -> None:
    """Part of the transaction that publishes."""
    _finish(store, ledger, attempt, status=SUCCEEDED, exit_code=0, message=None)
    left_behind = (
        ledger.update()
        .filter_by(job=attempt.job, analysis=attempt.analysis, status=RUNNING)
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
        with store.recording(Changes()) as tables:
            _finish(store, tables[LEDGER], attempt, **outcome)
    return False


def _finish(store: Store, ledger: sa.Table, attempt: Attempt, **outcome: object) -> None:
    values = {**attempt.read, **outcome, "finished_at": now()}
    store.connection.execute(ledger.update().filter_by(run_id=attempt.run_id).values(values))
