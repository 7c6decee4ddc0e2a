"""Running a job: extract, fit and publish each analysis. Nothing here prints."""

import logging
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from os import PathLike
from pathlib import Path

from .database.address import Address, source_address, target_address
from .database.backends import backend_for
from .database.borrowed import Db
from .database.connection import check_file
from .database.lingering import lingering
from .errors import (
    JobError,
    explained,
    reading_stacked_copies,
    redacted,
    revealed,
)
from .job.failed_fits import refuse_failed_fit, with_redacted_reasons
from .job.job_file import Job, load_job
from .job.linking import fed, link_read_by, sources_read_by
from .job.parameters import with_paths
from .job.runs import AnalysisRun, LinkResults, runs_of
from .models.base import Extraction
from .models.part import Feeding, Tables
from .outputs.partition import Values, with_partition
from .publish import ledger
from .publish.attempt import Attempt
from .publish.dropping import outdated
from .publish.registry import Registry
from .publish.replacing import publish, rehearse, start_rehearsal, with_history
from .run_report import AnalysisReport, Observer, RunFailed, RunReport, Stage
from .sources.linked import Linked
from .sources.reader import Reader, open_reader
from .sources.roles import Roles
from .sources.specs import SourceSpec, is_file, reads_files, sources_of
from .termination import unwinding_on_sigterm
from .values.categories import spelling_as
from .values.privacy import watching_sources

log = logging.getLogger("emfit")

_QUICK_SECONDS = 1.0


def run_job(
    job: Job | str | PathLike[str],
    *,
    only: Iterable[str] = (),
    db: "Db | None" = None,
    target_db: "Db | None" = None,
    target_schema: str | None = None,
    params: Mapping[str, object] | None = None,
    each: Mapping[str, object] | None = None,
    strict: bool = False,
    accept_drop: bool = False,
    rebuild: bool = False,
    observer: Observer | None = None,
    raise_errors: bool = True,
) -> RunReport:
    """Do what `emfit run` does: publish each analysis of a job, or of the job file at a path.

    `each` gives several values of a parameter, as a list or as text such as "2019..2024".

    Every analysis is tried. If any failed, RunFailed is then raised with the report, unless
    `raise_errors` is false. A fault in the job as a whole always raises JobError.
    """
    if not isinstance(job, Job):
        job = load_job(Path(job), db, params, target_db=target_db, target_schema=target_schema)
    elif db is not None or target_db or target_schema or params:
        raise JobError(
            "db, target_db, target_schema and params apply to a job file. For a Job, give them to "
            "load_job."
        )
    job = job.only(only).for_each(each or {})
    target = _target(job)
    create = _may_create(job, target)

    def run(task: _Task) -> None:
        task.run(target, create, strict, accept_drop, rebuild)

    with unwinding_on_sigterm():
        return _each(job, run, target, observer, raise_errors)


def fit_job(
    job: Job, *, strict: bool = False, observer: Observer | None = None, raise_errors: bool = True
) -> RunReport:
    """Extract and fit, and write nothing. The results are in the report."""
    return _each(job, lambda task: task.fit(task.extract(), strict), None, observer, raise_errors)


def check_job(
    job: Job,
    *,
    strict: bool = False,
    accept_drop: bool = False,
    observer: Observer | None = None,
    raise_errors: bool = True,
) -> RunReport:
    """Do all that `run_job` does short of writing, and so fail where it would."""
    target = _target(job)
    create = _may_create(job, target)

    def check(task: _Task) -> None:
        task.check(target, create, strict, accept_drop)

    return _each(job, check, target, observer, raise_errors)


def job_sql(job: Job) -> dict[str, dict[str, str]]:
    """The SQL that each analysis would send, by what it is for."""
    statements = {}
    for run in runs_of(job):
        task, name = _Task(job, run), run.name
        apart = task.analysis.statements_apart(task.reader)
        if task.analysis.reads_linked_records:
            statements[name] = apart  # its records are the link's result, and in no database
            continue
        with task.reader() as reader:
            queries = task.analysis.queries(reader)
            statements[name] = {purpose: reader.render(query) for purpose, query in queries.items()}
        statements[name] |= apart
    return statements


class _Task:
    """One run of one analysis on its way through the stages. `report` is what is known so far."""

    def __init__(
        self,
        job: Job,
        run: AnalysisRun,
        observer: Observer | None = None,
        linked: Linked | None = None,
    ) -> None:
        self.job = job
        self.name = run.name
        self.analysis = with_paths(job.all_analyses[run.name], run.params)
        self.observer = observer
        self.linked = linked  # the result of the link that it reads
        self.report = AnalysisReport(run.name, job.all_analyses[run.name], run.params)
        self.registry: Registry | None = None  # of the target, as the task found it

    def carry_out(self, work: Callable[["_Task"], None]) -> float:
        """Do `work`, and put any failure in the report. Returns the seconds that it took."""
        start = time.monotonic()
        with (
            watching_sources([self.name, self.analysis, self.job.params, self.report.params]),
            reading_stacked_copies() if self.analysis.linkage_columns else nullcontext(),
        ):
            try:
                work(self)
            except Exception as error:
                self.report = replace(self.report, error=explained(error))
        seconds = time.monotonic() - start
        outcome = f"failed: {self.report.error}" if self.report.error else "done"
        log.info("%s: %s (%.2f s)", self.report.title, outcome, seconds)
        if self.observer:
            self.observer.finished(self.report)
        return seconds

    def reader(
        self, roles: Roles | None = None, specs: Sequence[SourceSpec] = ()
    ) -> AbstractContextManager[Reader]:
        job = self.job
        params = {**job.params, **self.report.params}
        specs = specs or sources_read_by(self.analysis)
        return open_reader(job.database, job.folder, params, specs, roles or self.analysis.roles())

    def extract(self) -> Extraction:
        self._enter("reading")
        if link_read_by(self.analysis):
            self.analysis = fed(self.analysis, self.linked)
        extraction = self.analysis.read(self.reader)
        self.report = replace(
            self.report,
            notes=tuple(map(redacted, extraction.notes)),
            detailed_notes=tuple(map(revealed, extraction.notes)),
            rows_read=int(extraction.rows_read),
            rows_excluded=int(extraction.rows_excluded),
            rows_used=int(extraction.rows_used),
        )
        return extraction

    def fit(self, extraction: Extraction, strict: bool, labels: Values | None = None) -> None:
        self._enter("fitting")
        tables = extraction.fit(self.observer.progress if self.observer else None)
        if isinstance(tables, Feeding):
            self.report = replace(self.report, linked=tables.linked(self.name))
        tables = with_partition(
            with_redacted_reasons(tables),
            labels or self.report.partition,
            self.analysis.match_case,
        )
        self.report = replace(self.report, typed_tables=tables)
        refuse_failed_fit(tables, self.analysis.group_columns, strict)

    def check(self, target: Address, create: bool, strict: bool, accept_drop: bool) -> None:
        if target.file:
            check_file(target.file, write=True, create=create)
        attempt, exists = self._attempt(accept_drop), target.file is None or target.file.exists()
        if exists and attempt.partition:
            start_rehearsal(target, attempt)
        self._extract_and_fit(attempt, strict)
        if exists:
            self.registry = rehearse(target, attempt, self._tables())

    def run(
        self, target: Address, create: bool, strict: bool, accept_drop: bool, rebuild: bool
    ) -> None:
        attempt = self._attempt(accept_drop)
        with ledger.recorded(target, attempt, create) as self.registry:
            self.report = replace(self.report, run_id=attempt.run_id)
            self._extract_and_fit(attempt, strict)
            self._enter("publishing")
            publish(target, attempt, self._tables(), rebuild=rebuild)
        published = tuple(f"{self.name}_{suffix}" for suffix in self._tables())
        self.report = replace(self.report, published=published)

    def _extract_and_fit(self, attempt: Attempt, strict: bool) -> None:
        with spelling_as(attempt.spellings):
            extraction = self.extract()
            attempt.extracted(extraction)
            self.fit(extraction, strict, attempt.labels)

    def _tables(self) -> Tables:
        tables = self.report.typed_tables
        return with_history(tables) if self.analysis.history else tables

    def _attempt(self, accept_drop: bool) -> Attempt:
        job, analysis = self.job, self.report.settings
        in_files = all(map(is_file, sources_of(analysis)))
        source = None if in_files else source_address(job.database, job.folder)
        return Attempt(
            owner=ledger.owner_of(job),
            analysis=self.name,
            model=analysis.model,
            settings_hash=ledger.settings_hash(analysis, job.folder),
            seed=analysis.seed,
            params=self.report.params,
            partition=self.report.partition,
            source_database=source.label if source else None,
            group_columns=analysis.group_columns,
            match_case=analysis.match_case,
            max_drop=1.0 if accept_drop else analysis.max_drop,
        )

    def _enter(self, stage: Stage) -> None:
        log.info("%s: %s", self.report.title, stage)
        if self.observer:
            self.observer.stage(self.report.title, stage)


def _each(
    job: Job,
    work: Callable[[_Task], None],
    target: Address | None,
    observer: Observer | None,
    raise_errors: bool,
) -> RunReport:
    runs, reports, registry = runs_of(job), [], None
    links = LinkResults(runs)
    with lingering(target.file if target else None) as kept_open:
        for run in runs:
            task = _Task(job, run, observer, links.take(run))
            kept_open.serves_readers = task.carry_out(work) < _QUICK_SECONDS
            links.keep(run, None if task.report.error else task.report.linked)
            reports.append(_without_records(task.report) if job.each else task.report)
            registry = task.registry or registry
        report = RunReport(job.name, target.label if target else None, tuple(reports))
        if registry:
            report = replace(report, schema=registry.store.schema_name, warnings=outdated(job))
    if raise_errors and report.exit_code:
        raise RunFailed(report)
    return report


def _without_records(report: AnalysisReport) -> AnalysisReport:
    """So that a backfill needs the memory of one partition, and not of all of them."""
    kept = {s: t for s, t in report.typed_tables.items() if t.output and not t.output.holds_records}
    return replace(report, typed_tables=kept, linked=None)


def _target(job: Job) -> Address:
    target = target_address(job.database, job.folder)
    backend_for(target).check_target()
    return target


def _may_create(job: Job, target: Address) -> bool:
    """Whether a missing target file is to be made. One that should hold sources never is."""
    specs = [spec for analysis in job.analyses.values() for spec in sources_of(analysis)]
    in_files = all(reads_files(spec, job.folder) for spec in specs)
    source = None if in_files else source_address(job.database, job.folder)
    return source is None or source.file != target.file
