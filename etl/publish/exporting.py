"""A job's published results as files."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from ..database.address import source_address, target_address
from ..errors import JobError
from ..job.job_file import Job
from ..sources.files.file_source import FileSource
from ..sources.files.formats import is_path
from ..sources.reader import is_file, sources_of
from . import Published, read_ledger, read_results, settings_hash
from .writing import Destination


@dataclass(frozen=True)
class Exported:
    paths: list[Path]
    tables: list[str]
    warnings: list[str]


def export_results(
    job: Job,
    path: Path,
    *,
    format: str | None = None,
    replace: bool = False,
) -> Exported:
    """Write the current result tables and the ledger to a folder or a workbook."""
    destination = Destination.choose(path, format, input_files(job), replace)
    results = read_results(job)
    tables = {
        f"{name}_{suffix}": table.frame
        for name, published in results.items()
        for suffix, table in published.tables.items()
    }
    if not tables:
        raise JobError(f"The job {job.name!r} has no results yet. Run it first, with `emfit run`.")
    tables["emfit_runs"] = read_ledger(job)
    paths = destination.write(tables, owners=list(results))
    warnings = [text for name, each in results.items() for text in _warnings(job, name, each)]
    return Exported(paths, list(tables), warnings)


def input_files(job: Job) -> list[Path]:
    """The files, and patterns of files, that the job reads: no output may take their place."""
    paths = []
    for spec in (spec for analysis in job.all_analyses.values() for spec in sources_of(analysis)):
        path = spec.path if isinstance(spec, FileSource) else spec
        if isinstance(path, str) and (is_file(spec) or is_path(path)):
            paths.append(job.folder / Path(path).expanduser())
    addresses = [source_address(job.database, job.folder)]
    if job.database.target_url is not None:
        addresses.append(target_address(job.database, job.folder))
    return paths + [address.file for address in addresses if address and address.file]


def _warnings(job: Job, name: str, published: Published) -> Iterator[str]:
    """Why the results are absent, or older than the reader may think."""
    run, latest = published.run, published.latest
    if run is None or latest is None:
        yield f"{name} has no results yet."
        return
    dated = f"These are the results of {run['started_at']:%Y-%m-%d %H:%M} UTC."
    if latest["run_id"] != run["run_id"]:
        yield f"The latest run of {name} has the status {latest['status']!r}. {dated}"
    if run["settings_hash"] != settings_hash(job.analyses[name], job.folder):
        yield (
            f"The settings or SQL of {name} have changed since it ran. {dated} Use `emfit run` to "
            "bring them up to date."
        )
