"""A job's published results as files."""

from dataclasses import dataclass
from pathlib import Path

from ..database.address import source_address, target_address
from ..database.reader import is_file, sources_of
from ..errors import JobError
from ..job import Job
from ..publishing import Published, read_ledger, read_results
from .formats import is_path
from .settings import FileSource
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
    only: list[str] | None = None,
) -> Exported:
    """Write the current result tables and the ledger to a folder or a workbook."""
    destination = Destination.choose(path, format, input_files(job), replace)
    results = read_results(job.only(only or ()))
    tables = {
        f"{name}_{suffix}": table.frame
        for name, published in results.items()
        for suffix, table in published.tables.items()
    }
    if not tables:
        raise JobError(f"The job {job.name!r} has no results yet. Run it first, with `emfit run`.")
    tables["emfit_runs"] = read_ledger(job)
    paths = destination.write(tables, owners=list(results))
    warnings = [_warning(name, published) for name, published in results.items()]
    return Exported(paths, list(tables), list(filter(None, warnings)))


def input_files(job: Job) -> list[Path]:
    """The files, and patterns of files, that the job reads: no output may take their place."""
    paths = []
    for spec in (spec for analysis in job.analyses.values() for spec in sources_of(analysis)):
        path = spec.path if isinstance(spec, FileSource) else spec
        if isinstance(path, str) and (is_file(spec) or is_path(path)):
            paths.append(job.folder / Path(path).expanduser())
    addresses = [source_address(job.database, job.folder)]
    if job.database.target_url is not None:
        addresses.append(target_address(job.database, job.folder))
    return paths + [address.file for address in addresses if address and address.file]


def _warning(name: str, published: Published) -> str | None:
    if published.run is None or published.latest is None:
        return f"{name} has no results yet."
    if published.latest["run_id"] == published.run["run_id"]:
        return None
    return (
        f"The latest run of {name} has the status {published.latest['status']!r}. These are the "
        f"results of {published.run['started_at']:%Y-%m-%d %H:%M} UTC."
    )
