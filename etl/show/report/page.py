"""From published results to the page."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from importlib.resources import files
from pathlib import Path
from typing import Any

import jinja2
from markupsafe import Markup

from ...errors import JobError
from ...job.job_file import Job
from ...models.base import Analysis
from ...models.describing import description
from ...outputs.blocks import NO_VALUE, Section, Table
from ...outputs.partition import assignments
from ...publish import Published, read_results
from ...publish.published import when
from ...publish.withholding import current_results, nameable
from ...publish.withholding.statement import rule
from ...system import staged_files
from .. import plain
from .plots import draw

_MAX_NOTES = 20


@dataclass(frozen=True)
class Chapter:
    """One analysis's part of the page."""

    name: str
    settings: Analysis
    warnings: Sequence[str]  # why the results are absent, or older than the reader may think
    provenance: str = ""
    partitions: Table | None = None
    overview: str = ""
    findings: Sequence[str] = ()
    notes: Sequence[str] = ()
    sections: Sequence[Section] = ()


def write_report(job: Job, path: Path, detail: bool = False) -> list[str]:
    """Write the page, whole or not at all. Returns its warnings, with every partition named."""
    outputs = (output for each in job.analyses.values() for output in each.outputs.values())
    wanted = {output.suffix for output in outputs if output.reported}
    found = read_results(job, wanted)
    order = [name for name in description.reading_order(job.analyses) if name in found]
    chapters = [_chapter(job, name, found[name], detail) for name in order]
    warnings = [x for name, each in found.items() for x in (*each.notices, *each.left_out(name))]
    if not any(chapter.sections or chapter.findings for chapter in chapters):
        raise JobError("\n".join(["There is nothing to report.", *warnings]))
    page = _template().render(
        job=job, chapters=chapters, rule=rule(job.report.min_cell), detail=detail, draw=draw
    )
    with staged_files(path.parent) as scratch:
        (scratch / path.name).write_text(page, encoding="utf-8")
    return warnings


def _chapter(job: Job, name: str, published: Published, detail: bool) -> Chapter:
    settings, closing = job.analyses[name], published.left_out(name)
    results = current_results(settings, published, job.report.min_cell)
    if job.report.min_cell > 1:
        if any(each.values and not each.run for each in published.partitions):
            closing.append(f"Some partitions of {name} have no results yet.")
        published = nameable(published, results)
    run, warnings = published.run, [*published.notices, *closing]
    if results is not None and results.withheld and results.tables["fit"].empty:
        return Chapter(name, settings, warnings, findings=results.withheld.statement)
    if results is None or run is None:
        return Chapter(name, settings, warnings)
    results = replace(results, detail=detail)
    version = run["emfit_version"]
    software = f"The analysis was run with emfit{f' {version}' if version else ''}."
    notes = (
        (assignments(each.values), results.withheld.cleaned(note) if results.withheld else note)
        for each in published.partitions
        if each.run and each.is_current
        for note in json.loads(each.run["notes"] or "[]")
    )
    return Chapter(
        name,
        settings,
        warnings,
        _provenance(settings, published, run, with_rows=not results.withheld),
        _partitions(published, detail),
        description.overview(results),
        description.findings(results),
        description.once(each for each in notes if each[1])[:_MAX_NOTES],
        description.sections(results, software),
    )


def _provenance(
    settings: Analysis, published: Published, run: dict[str, Any], with_rows: bool
) -> str:
    sentences = [f"{'Last run' if published.partitions[0].values else 'Run'} of {when(run)}."]
    if with_rows and run["rows_read"] is not None:
        read, excluded = map(settings.rows_in_words, (run["rows_read"], run["rows_excluded"]))
        sentences.append(
            f"It read {read}, and excluded {excluded if run['rows_excluded'] else 'none'}."
        )
    if published.parameters:
        sentences.append(f"Parameters: {published.parameters}.")
    return " ".join([*sentences, f"Run id: {run['run_id']}."])


def _partitions(published: Published, detail: bool) -> Table | None:
    """Those whose results are not current or, in detail, all."""
    rows = [
        [assignments(each.values), each.state, when(each.run) if each.run else NO_VALUE]
        for each in published.partitions
        if each.values and (detail or each.state != "current")
    ]
    return Table("", ["partition", "state", "results of"], rows, labels=3) if rows else None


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
