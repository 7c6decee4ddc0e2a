"""From published results to the page."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from typing import Any

import jinja2
from markupsafe import Markup

from ...errors import JobError, plural
from ...job.job_file import Job
from ...models.base import Analysis
from ...models.describing import description
from ...models.describing.results import Results
from ...outputs.blocks import Section
from ...publish import Published, read_results, settings_hash
from ...staged_files import staged_files
from ..terminal.text import plain
from .plots import draw

_MAX_NOTES = 20


@dataclass(frozen=True)
class Chapter:
    """One analysis's part of the page."""

    name: str
    settings: Analysis
    warnings: Sequence[str]  # why the results are absent, or older than the reader may think
    provenance: str = ""
    overview: str = ""
    findings: Sequence[str] = ()
    notes: Sequence[str] = ()
    sections: Sequence[Section] = ()


def write_report(job: Job, path: Path) -> list[str]:
    """Write the page, whole or not at all. Returns the warnings that stand on it."""
    outputs = (output for each in job.analyses.values() for output in each.outputs.values())
    wanted = {output.suffix for output in outputs if output.reported}
    chapters = [_chapter(job, name, each) for name, each in read_results(job, wanted).items()]
    warnings = [warning for chapter in chapters for warning in chapter.warnings]
    if not any(chapter.sections for chapter in chapters):
        raise JobError("\n".join(["There is nothing to report.", *warnings]))
    page = _template().render(job=job, chapters=chapters, draw=draw)
    with staged_files(path.parent) as scratch:
        (scratch / path.name).write_text(page, encoding="utf-8")
    return warnings


def _chapter(job: Job, name: str, published: Published) -> Chapter:
    settings, run, latest = job.analyses[name], published.run, published.latest
    if run is None:
        return Chapter(name, settings, [f"{name} has no results yet. Use `emfit run` first."])
    # The ledger has only a hash of the settings. With other settings, the page would label
    # the tables wrongly and describe methods that were never run.
    if run["settings_hash"] != settings_hash(settings, job.folder):
        changed = (
            f"The settings or SQL of {name} have changed since its run of {_when(run)}, so its "
            "results are left out. Use `emfit run` to bring them up to date."
        )
        return Chapter(name, settings, [changed])
    warnings = []
    if latest and latest["run_id"] != run["run_id"]:
        warnings.append(
            f"The latest run of {name}, at {_when(latest)}, has the status {latest['status']}. "
            f"These are the results of {_when(run)}."
        )
    tables = {suffix: table.frame for suffix, table in published.tables.items()}
    results = Results.of(settings, tables)
    software = f"The analysis was run with emfit {run['emfit_version']}."
    return Chapter(
        name,
        settings,
        warnings,
        _provenance(run),
        description.overview(results),
        description.findings(results),
        json.loads(run["notes"] or "[]")[:_MAX_NOTES],
        description.sections(results, software),
    )


def _provenance(run: dict[str, Any]) -> str:
    params = ", ".join(f"{name} = {value}" for name, value in json.loads(run["params"]).items())
    return (
        f"Run of {_when(run)}: "
        f"{plural(run['rows_read'], 'source row')} read, {run['rows_excluded']:,} excluded. "
        f"{f'Job parameters: {params}. ' if params else ''}Run id: {run['run_id']}."
    )


def _when(run: dict[str, Any]) -> str:
    return f"{run['started_at']:%Y-%m-%d %H:%M} UTC"


def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.FunctionLoader(lambda name: (files(__package__) / name).read_text("utf-8")),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: value if isinstance(value, Markup) else plain(str(value)),
    )
    return environment.get_template("page.html")
