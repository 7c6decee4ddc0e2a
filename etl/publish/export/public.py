"""A job's results as tables that are safe to hand over."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ...job.job_file import Job
from ...models.describing.precision import imprecise
from ...models.describing.series import Wide
from ...models.results import WITHHELD
from ...outputs.declaration import Column, Output, Role
from ...outputs.partition import column_for, partitioned
from ..published import Published
from ..withholding import current_results, row_bases
from ..withholding.statement import rule
from .guide import Guide, laid_out, sentences

STATEMENT = "emfit_withheld"
_WITHHELD = Role.DIAGNOSTIC.column("withheld", "The columns whose values are withheld in this row.")
_IMPRECISE = Role.DIAGNOSTIC.column(
    "imprecise",
    "For a share that is shown, whether NCHS's standards suppress it or send it for review.",
)


def public_tables(
    job: Job, results: Mapping[str, Published]
) -> tuple[dict[str, pd.DataFrame], Guide]:
    """By name, ending with the statement of what was withheld."""
    tables, outputs, findings = {}, {}, []
    groups: dict[str, Wide] = {}
    statement: list[tuple[str | None, str]] = [(None, rule(job.report.min_cell))]
    for name, published in results.items():
        settings = job.analyses[name]
        if (current := current_results(settings, published, job.report.min_cell)) is None:
            continue
        for suffix, output in settings.outputs.items():
            if not output.holds_records and len(frame := current.tables[suffix]):
                declared = partitioned(output, settings.partition)
                if current.withheld:
                    declared = replace(declared, columns=declared.shareable_columns)
                key = f"{name}_{suffix}"
                tables[key], outputs[key] = _annotated(frame, declared)
        said = current.withheld.statement if current.withheld else ()
        statement += [(name, sentence) for sentence in said]
        findings.append((settings.title or name, sentences(current) or said))
        groups |= laid_out(name, current)
    if findings:
        tables[STATEMENT] = pd.DataFrame(statement, columns=["analysis", "statement"], dtype="str")
    findings.append(("Small counts", [rule(job.report.min_cell)]))
    return tables, Guide(job.title or job.name, job.description or "", findings, outputs, groups)


def _annotated(frame: pd.DataFrame, output: Output) -> tuple[pd.DataFrame, Output]:
    added: dict[Column, Any] = {}
    if WITHHELD in frame:
        added[_WITHHELD] = frame[WITHHELD].astype("str")
    bases, which = row_bases(output, frame)
    if any(basis.is_share for basis in bases):
        is_judged = frame["estimate"].notna() & np.array([x.is_share for x in bases])[which]
        added[_IMPRECISE] = pd.Series(imprecise(frame), frame.index, "boolean").where(is_judged)
    frame, columns = (
        frame[[x for x in frame if column_for(str(x), output.names())]],
        [*output.columns],
    )
    for column, values in added.items():
        while column_for(column.name, output.names()):
            column = replace(column, name=f"{column.name}_")
        frame = frame.assign(**{column.name: values})
        columns.append(column)
    return frame, replace(output, columns=columns)
