"""Running a job: extract, fit and publish each analysis. Nothing here prints."""

import traceback
from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractContextManager
from dataclasses import replace
from os import PathLike
from pathlib import Path

from emfit.errors import InputError
from emfit.results import Status

from .database.address import Address, source_address, target_address
from .database.backends import backend_for
from .database.connection import check_file
from .errors import DataError, EmfitError, JobError, plural, redacted, revealed
from .job.job_file import Job, load_job
from .models.base import Analysis, Extraction, Tables
from .publish import ledger
from .publish.replacing import publish, rehearse, suffixes
from .run_report import AnalysisReport, Observer, RunFailed, RunReport, Stage
from .sources.reader import Reader, is_file, open_reader, sources_of
from .termination import unwinding_on_sigterm


def run_job(
    job: Job | str | PathLike[str],
    *,
    only: Iterable[str] = (),
    db: str | None = None,
    target_db: str | None = None,
    target_schema: str | None = None,
    params: Mapping[str, object] | None = None,
    strict: bool = False,
    rebuild: bool = False,
    observer: Observer | None = None,
    raise_errors: bool = True,
) -> RunReport:
    """Do what `emfit run` does: publish each analysis of a job, or of the job file at a path.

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
    job = job.only(only)
    target = _target(job)
    create = _may_create(job, target)

    def run(task: _Task) -> None:
        task.run(target, create, strict, rebuild)

    with unwinding_on_sigterm():
        return _each(job, run, target.label, observer, raise_errors)


def fit_job(
    job: Job, *, strict: bool = False, observer: Observer | None = None, raise_errors: bool = True
) -> RunReport:
    """Extract and fit, and write nothing. The results are in the report."""
    return _each(job, lambda task: task.fit(task.extract(), strict), None, observer, raise_errors)


def check_job(
    job: Job, *, observer: Observer | None = None, raise_errors: bool = True
) -> RunReport:
    """Do all that `run_job` does short of writing, and so fail where it would."""
    target = _target(job)
    create = _may_create(job, target)
    return _each(job, lambda task: task.check(target, create), target.label, observer, raise_errors)


def job_sql(job: Job) -> dict[str, dict[str, str]]:
    """The SQL that each analysis would send, by what it is for."""
    statements = {}
    for name, analysis in job.analyses.items():
        with _reader(job, analysis) as reader:
            queries = analysis.queries(reader)
            statements[name] = {purpose: reader.render(query) for purpose, query in queries.items()}
    return statements


class _Task:
    """One analysis on its way through the stages. `report` holds what is known so far."""

    def __init__(self, job: Job, name: str, observer: Observer | None) -> None:
        self.job = job
        self.name = name
        self.analysis = job.analyses[name]
        self.observer = observer
        self.report = AnalysisReport(name, self.analysis)

    def extract(self) -> Extraction:
        self._enter("reading")
        with _reader(self.job, self.analysis) as reader:
            extraction = self.analysis.extract(reader)
        self.report = replace(
            self.report,
            notes=tuple(map(redacted, extraction.notes)),
            detailed_notes=tuple(map(revealed, extraction.notes)),
            rows_read=int(extraction.rows_read),
            rows_excluded=int(extraction.rows_excluded),
            rows_used=int(extraction.rows_used),
        )
        return extraction

    def fit(self, extraction: Extraction, strict: bool) -> None:
        self._enter("fitting")
        tables = extraction.fit(self.observer.progress if self.observer else None)
        frames = {suffix: table.frame for suffix, table in tables.items()}
        self.report = replace(self.report, tables=frames, typed_tables=tables)
        _refuse_failed_fit(tables, strict)

    def check(self, target: Address, create: bool) -> None:
        if target.file:
            check_file(target.file, write=True, create=create)
        self.fit(self.extract(), strict=False)
        if target.file is None or target.file.exists():
            tables = self.report.typed_tables
            rehearse(target, self._attempt(), tables, keep_history=self.analysis.history)

    def run(self, target: Address, create: bool, strict: bool, rebuild: bool) -> None:
        analysis, attempt = self.analysis, self._attempt()
        try:
            ledger.record_start(target, attempt, create)
            self.report = replace(self.report, run_id=attempt.run_id)
            extraction = self.extract()
            attempt.extracted(extraction)
            self.fit(extraction, strict)
            self._enter("publishing")
            tables = self.report.typed_tables
            publish(target, attempt, tables, keep_history=analysis.history, rebuild=rebuild)
        except Exception as error:
            # A connection can be lost after the commit, and the ledger then shows a success.
            if not ledger.record_failure(target, attempt, _explained(error)):
                raise
        except BaseException:
            ledger.record_failure(target, attempt, None)
            raise
        written = suffixes(self.report.tables, analysis.history)
        self.report = replace(self.report, published=tuple(f"{self.name}_{s}" for s in written))

    def _attempt(self) -> ledger.Attempt:
        job, analysis = self.job, self.analysis
        settings = ledger.settings_hash(analysis, job.folder)
        return ledger.Attempt(
            job.name, self.name, analysis.model, settings, analysis.seed, job.params
        )

    def _enter(self, stage: Stage) -> None:
        if self.observer:
            self.observer.stage(self.name, stage)


def _each(
    job: Job,
    work: Callable[[_Task], None],
    target: str | None,
    observer: Observer | None,
    raise_errors: bool,
) -> RunReport:
    reports = []
    for name in job.analyses:
        task = _Task(job, name, observer)
        try:
            work(task)
        except Exception as error:
            task.report = replace(task.report, error=_explained(error))
        reports.append(task.report)
        if observer:
            observer.finished(task.report)
    report = RunReport(job.name, target, tuple(reports))
    if raise_errors and report.exit_code:
        raise RunFailed(report)
    return report


def _target(job: Job) -> Address:
    target = target_address(job.database, job.folder)
    backend_for(target).check_target()
    return target


def _may_create(job: Job, target: Address) -> bool:
    """Whether a missing target file is to be made. One that should hold sources never is."""
    specs = [spec for analysis in job.analyses.values() for spec in sources_of(analysis)]
    source = None if all(map(is_file, specs)) else source_address(job.database, job.folder)
    return source is None or source.file != target.file


def _reader(job: Job, analysis: Analysis) -> AbstractContextManager[Reader]:
    return open_reader(job.database, job.folder, job.params, sources_of(analysis))


def _refuse_failed_fit(tables: Tables, strict: bool) -> None:
    fit = tables["fit"].frame
    flagged = fit[~fit["status"].isin([Status.OK.value, Status.BOUNDARY.value])]
    if flagged.empty:
        return
    first = f"{flagged['status'].iloc[0]}: {flagged['reason'].iloc[0]}"
    # A margin or a statistic can be determined where no single cell is.
    answers = (tables[name].frame for name in ("estimates", "margins", "stats") if name in tables)
    if not any(frame["estimate"].notna().any() for frame in answers):
        which = "The fit is" if len(fit) == 1 else "The first group is"
        raise DataError(f"There are no estimates. {which} {first}")
    if strict:
        how_many = f"{len(flagged):,} of {plural(len(fit), 'group')}"
        raise DataError(f"--strict refuses {how_many}. The first is {first}")


def _explained(error: Exception) -> EmfitError:
    if isinstance(error, EmfitError):
        return error
    if isinstance(error, InputError):
        return DataError(str(error))
    if isinstance(error, MemoryError):
        return DataError("There is not enough memory. Ask for fewer groups, variables or outputs.")
    # Its own text could quote a row, so that is kept for a debugger alone.
    *_, (frame, line) = (
        (frame, line)
        for frame, line in traceback.walk_tb(error.__traceback__)
        if frame.f_globals.get("__name__", "").startswith("emfit.")
    )
    place = f"{frame.f_globals['__name__']}, line {line}"
    bug = EmfitError(
        f"Unexpected {type(error).__name__} in {place}. This is a bug; please report it."
    )
    bug.__cause__ = error
    return bug
