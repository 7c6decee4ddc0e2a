"""What a workbook says before its tables: a row for each group, the findings, and the contents."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import pandas as pd

from ..errors import plural
from ..job.job_file import Job
from ..models.base import Analysis
from ..models.describing import description
from ..models.describing.series import Wide, wide
from ..models.results import Results
from ..models.table import table1
from ..outputs.declaration import Output
from ..outputs.partition import Values, column_for
from .descriptions import stored_outputs
from .partitions import in_partitions
from .published import Published
from .withholding import withhold

_OWN_TABLES = {
    "emfit_withheld": "What was withheld from each analysis, and why.",
    "emfit_runs": "The ledger, with one row for each attempt to run an analysis.",
    "emfit_contents": "The parameters and the state of each analysis's results.",
}


@dataclass(frozen=True)
class Guide:
    title: str
    description: str
    findings: Sequence[tuple[str, Sequence[str]]]  # each analysis's title, with its sentences
    outputs: Mapping[str, Output]  # by the table's name
    laid_out: Mapping[str, Wide] = field(default_factory=dict)  # by the name of its sheet

    def describe(self, table: str, rows: int) -> str:
        output = self.outputs.get(table)
        about = output.description if output else _OWN_TABLES.get(table, "")
        return f"{about} {plural(rows, 'row')}.".strip()


def current_results(
    settings: Analysis, published: Published, min_cell: int = 0
) -> Results[Analysis] | None:
    """The one way from published tables to anything that is said about them.

    Rows of other settings are left out, as they would be labelled and described wrongly.
    """
    current = [each for each in published.partitions if each.is_current]
    if not current or "fit" not in published.tables:
        return None
    kept = published if len(current) == len(published.partitions) else published.only(current)
    frames = {suffix: table.frame for suffix, table in kept.tables.items()}
    return withhold(Results.of(settings, frames, partition=list(current[0].values)), min_cell)


def nameable(published: Published, shared: Results[Analysis] | None) -> Published:
    """With only the partitions that keep a row in the `shared` results. Any other may be tiny."""
    fit = shared.tables["fit"] if shared else pd.DataFrame()
    names = published.partitions[0].values
    labels = fit[[x for x in fit if column_for(str(x), names)]].drop_duplicates()

    def is_named(values: Values) -> bool:
        return bool(in_partitions(labels, [values], published.match_case).any())

    kept = [each for each in published.partitions if not each.values or is_named(each.values)]
    return replace(published, partitions=kept)


def guide_to_job(job: Job, results: Mapping[str, Published], caution: str) -> Guide:
    findings: list[tuple[str, Sequence[str]]] = [("Not for sharing", [caution])] if caution else []
    outputs = {}
    groups: dict[str, Wide] = {}
    for name in description.reading_order({name: job.analyses[name] for name in results}):
        settings, published = job.analyses[name], results[name]
        current = current_results(settings, published)
        said = [*published.notices, *(sentences(current) if current else ())]
        if published.parameters:
            said.append(f"Parameters: {published.parameters}.")
        findings.append((settings.title or name, said))
        groups |= laid_out(name, current) if current else {}
        for suffix, output in stored_outputs(settings).items():
            if suffix in published.tables:
                outputs[f"{name}_{suffix}"] = output
    return Guide(job.title or job.name, job.description or "", findings, outputs, groups)


def guide_to_analysis(name: str, settings: Analysis, tables: Mapping[str, pd.DataFrame]) -> Guide:
    """For tables that were never published."""
    outputs = {f"{name}_{suffix}": output for suffix, output in settings.outputs.items()}
    results = Results.of(settings, tables)
    findings = [(name, sentences(results))]
    return Guide(settings.title or name, "", findings, outputs, laid_out(name, results))


def laid_out(name: str, results: Results[Analysis]) -> dict[str, Wide]:
    """As in the report: the table of every group, if there are several, and any Table 1."""
    sheets = {}
    if len(results.fit) > 1 and (found := description.series(results)):
        sheets[f"{name} by group"] = wide(results, found)
    for at, table in enumerate(table1.laid_out(results), 1):
        frame = pd.DataFrame(list(table.rows), columns=[table.title, *table.header[1:]])
        sheets[f"{name} Table 1" + (f" ({at})" if at > 1 else "")] = Wide(frame, [])
    return sheets


def sentences(results: Results[Analysis]) -> list[str]:
    if results.tables["fit"].empty:
        return []
    about = [results.settings.description] if results.settings.description else []
    return [*about, *description.findings(results), description.overview(results)]
