"""What a workbook says before its tables: a row for each group, the findings, and the contents."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import pandas as pd

from ...errors import plural
from ...job.job_file import Job
from ...models.base import Analysis
from ...models.describing import description
from ...models.describing.series import Wide, wide
from ...models.results import Results
from ...models.table import table1
from ...outputs.declaration import Output
from ..descriptions import stored_outputs
from ..published import Published
from ..withholding import current_results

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
