"""A job's published results as files."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from ...database.address import source_address, target_address
from ...errors import JobError, listed, plural
from ...job.job_file import Job
from ...job.parameters import with_paths
from ...outputs.blocks import in_words
from ...outputs.partition import assignments
from ...sources.files.file_source import FileSource
from ...sources.files.formats import is_path
from ...sources.specs import is_file, sources_of
from ..published import Published, read_ledger, read_results
from ..withholding.statement import rule
from .guide import guide_to_job
from .public import STATEMENT, public_tables
from .writing import Destination, earlier_files, remove_files


@dataclass(frozen=True)
class Exported:
    paths: list[Path]
    tables: list[str]
    warnings: list[str]
    remarks: list[str]  # on each analysis's parameters, and on whether it is safe to share


def export_results(
    job: Job,
    path: Path,
    *,
    format: str | None = None,
    replace: bool = False,
    public: bool = False,
) -> Exported:
    """Write the current result tables and the ledger to a folder or a workbook.

    With `public`, write only what is safe to share.
    """
    destination = Destination.choose(path, format, input_files(job), replace)
    results = read_results(job)
    tables = {
        f"{name}_{suffix}": table.frame
        for name, published in results.items()
        for suffix, table in published.tables.items()
    }
    if not tables:
        raise JobError(f"The job {job.name!r} has no results yet. Run it first, with `emfit run`.")
    warnings = [notice for published in results.values() for notice in published.notices]
    if public:
        folder = path if destination.is_folder or destination.path != path else None
        return _export_public(job, results, destination, folder, warnings)
    caution = _caution(job, tables)
    tables["emfit_runs"] = read_ledger(job)
    if any(each.params or each.values for one in results.values() for each in one.partitions):
        tables["emfit_contents"] = _contents(results)
    guide = guide_to_job(job, results, caution) if destination.format == "xlsx" else None
    paths = destination.write(tables, [*results, "emfit"], guide)
    params = [f"{name}: {text}." for name, each in results.items() if (text := each.parameters)]
    return Exported(paths, list(tables), warnings, [*params, *filter(None, [caution])])


def _export_public(
    job: Job,
    results: Mapping[str, Published],
    destination: Destination,
    folder: Path | None,
    warnings: list[str],
) -> Exported:
    """A `folder` is handed over whole, so afterwards it holds no other export."""
    earlier = earlier_files(folder, destination.inputs) if folder else []
    names = {path.stem for path in earlier if path.suffix != ".xlsx"}
    if folder and (any(folder.glob("emfit_runs.*")) or (names and STATEMENT not in names)):
        raise JobError(
            f"{folder} holds a plain export, which is not safe to share. Give the public one a "
            "folder of its own, with --out."
        )
    tables, guide = public_tables(job, results)
    if not tables:
        raise JobError("\n".join(["There is nothing current to export.", *warnings]))
    for name, published in results.items():
        warnings += published.left_out(name)
    paths = destination.write(tables, guide=guide)
    remarks = [f"{rule(job.report.min_cell)} See {STATEMENT}."]
    if folder and (stale := [path for path in earlier if path not in paths]):
        remove_files(folder, stale)
        remarks.append(f"Removed {plural(len(stale), 'file')} of earlier exports.")
    if folder and (others := sorted({*folder.glob("[!.]*")} - {*paths})):
        warnings.append(
            f"{folder} also holds {listed(path.name for path in others)}, from which nothing was "
            "withheld. Check that before you share the folder."
        )
    return Exported(paths, list(tables), warnings, remarks)


def _caution(job: Job, tables: Collection[str]) -> str:
    """Where a plain export holds what a public one would not."""
    with_records = [
        f"{name}_{suffix}"
        for name, settings in job.analyses.items()
        for suffix, output in settings.outputs.items()
        if output.holds_records and f"{name}_{suffix}" in tables
    ]
    held = []
    if with_records:
        held.append(f"record-level data, in {in_words(with_records, 30)}")
    if job.report.min_cell > 1:
        held.append("every count, however small")
    advice = "For a copy to share, use `emfit export --public`."
    return f"This export holds {', and '.join(held)}. {advice}" if held else ""


def input_files(job: Job) -> list[Path]:
    """The files, and patterns of files, that the job reads: no output may take their place."""
    paths = []
    any_value = dict.fromkeys(job.params, "*")
    analyses = (with_paths(analysis, any_value) for analysis in job.all_analyses.values())
    for spec in (spec for analysis in analyses for spec in sources_of(analysis)):
        path = spec.path if isinstance(spec, FileSource) else spec
        if isinstance(path, str) and (is_file(spec) or is_path(path)):
            paths.append(job.folder / Path(path).expanduser())
    addresses = [source_address(job.database, job.folder)]
    if job.database.target_url is not None:
        addresses.append(target_address(job.database, job.folder))
    return paths + [address.file for address in addresses if address and address.file]


def _contents(results: Mapping[str, Published]) -> pd.DataFrame:
    """What the exported rows are results of, for a reader who has only the files."""
    rows = [
        {
            "analysis": name,
            "partition_values": assignments(each.values) or None,
            "params": assignments(each.params) or None,
            "state": each.state,
            "notice": " ".join(each.notices) or None,
            "run_id": each.run and each.run["run_id"],
        }
        for name, published in results.items()
        for each in published.partitions
    ]
    return pd.DataFrame(rows, dtype="str")
