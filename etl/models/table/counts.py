"""`NAME_counts`: the records as they were found, and what was missing from them."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from ...outputs import frames
from ...outputs.blocks import Table, count, counted, percent
from ...outputs.declaration import Output, Role
from ...outputs.result_table import ResultTable
from ...outputs.standard import weighted_columns
from ...values.categories import combine
from ..describing.grids import can_cross, crossed
from ..describing.results import Order, Results, values_in_order
from ..describing.status import status_counts
from .observed import Observed
from .settings import TableAnalysis


def counts_output(settings: TableAnalysis) -> Output:
    columns = [
        *Role.KEY.columns(settings.observed_variables, "{name} as it was seen. NULL is unknown."),
        *Role.KEY.columns(settings.linkage_columns, "The linkage."),
        Role.COUNT.column("n", "The number of records with this pattern."),
        *weighted_columns(settings.weight),
        *(
            Role.ESTIMATE.column(f"avg_{name}", f"Their mean {name}, weighted if they are.")
            for name in settings.measures
        ),
    ]
    return Output("counts", "The data, with one row for each pattern that occurs.", columns)


def counts_table(settings: TableAnalysis, observed: Observed) -> ResultTable:
    counts, linkage = observed.counts, observed.linkage
    row, example = combine([counts.group, counts.pattern, linkage], len(counts.n))
    named = zip(settings.observed_variables, observed.codings, strict=True)
    columns: dict[str, Any] = {name: coding.labels(coding.code[example]) for name, coding in named}
    columns |= observed.linkages.columns(linkage[example])
    columns["n"] = np.bincount(row, counts.n)
    if settings.weight and counts.design:
        columns["weighted_n"] = np.bincount(row, counts.design.weight)
    for name, (sums, records) in observed.measures.items():
        summed = np.bincount(row, records)
        columns[f"avg_{name}"] = np.bincount(row, sums) / np.where(summed > 0, summed, np.nan)
    return frames.table(observed.groups, counts.group[example], columns, observed.linkages.types)


def overview(results: Results[TableAnalysis]) -> Iterator[str]:
    n, complete = results.fit[["n", "n_complete"]].sum()
    stacked = linkages(results)
    average = f" in the average of {stacked} linkages" if stacked > 1 else ""
    yield (
        f"{counted(n, 'record')}{average}, {count(complete)} of them complete "
        f"({percent(complete, n)}).{status_counts(results)}"
    )


def levels(results: Results[TableAnalysis]) -> Order:
    settings, estimates = results.settings, results.tables["estimates"]
    return {
        name: values_in_order(estimates[name], settings.codebook(name).codes.level_codes() or ())
        for name in settings.table_variables
    }


def _seen_levels(results: Results[TableAnalysis]) -> Order:
    """Of each column that was read. One that the table lacks has them from the counts."""
    settings, known, order = results.settings, levels(results), {}
    for name in settings.observed_variables:
        codes = settings.codebook(name).codes
        seen = known.get(name) or values_in_order(results.tables["counts"][name])
        order[name] = [level for level in seen if level not in codes.partial]
    return order


def linkages(results: Results[TableAnalysis]) -> int:
    column = results.settings.imputation
    return results.tables["counts"][column].nunique() if column else 1


def as_observed(results: Results[TableAnalysis]) -> list[Table]:
    """The counts as they were found, where there is room to cross them."""
    counts = results.apart(results.tables["counts"])
    order: Order = {
        name: [*values_in_order(counts[name], known), *[np.nan] * counts[name].hasnans]
        for name, known in levels(results).items()
    }
    if not can_cross(results, order):
        return []
    stacked = linkages(results)
    over = [f"{stacked} linkages stacked"] * (stacked > 1) + ["all groups"] * bool(results.keys)
    over += ["unweighted"] * bool(results.settings.weight)
    return [
        crossed(results, f"Observed ({', '.join(over)})" if over else "Observed", counts, order)
    ]


def unknowns(results: Results[TableAnalysis]) -> tuple[pd.DataFrame, pd.Series]:
    """For each row of the counts table: which variables are not fully known, and its records."""
    counts = results.apart(results.tables["counts"])
    unknown = {name: ~counts[name].isin(known) for name, known in _seen_levels(results).items()}
    return pd.DataFrame(unknown), counts["n"] / linkages(results)


def gaps(results: Results[TableAnalysis]) -> Table:
    counts = results.apart(results.tables["counts"])
    unknown, n = unknowns(results)
    rows = []
    for name in unknown:
        missing, blank = n[unknown[name]].sum(), n[counts[name].isna()].sum()
        parts = (n[~unknown[name]].sum(), missing - blank, blank)
        rows.append([results.label(str(name)), *map(count, parts), percent(missing, n.sum())])
    return Table("Observed", ["variable", "known", "partly known", "unknown", "missing"], rows)
