"""`NAME_counts`: the records as they were found, and what was missing from them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from emfit.arrays import Ints

from ...outputs import frames
from ...outputs.declaration import Basis, Needs, Output, Role
from ...outputs.result_table import ResultTable
from ...outputs.seen import Seen
from ...outputs.standard import weighted_columns
from ...values.categories import combine
from ...values.codes import NOT_ASKED, Coding
from ..part import Part, Tables
from ..results import Order, Results, values_in_order
from .completed import CompletedTable
from .settings import TableAnalysis

_COLUMN, _LEVEL = "further_column", "further_level"


def _flags(settings: TableAnalysis) -> dict[str, str]:
    """The model's other columns, with the flags that stand for them. The outcome has a count."""
    return {name: f"has_{name}" for name in settings.further_columns if name != settings.outcome}


def counts_output(settings: TableAnalysis) -> Output:
    columns = [
        *Role.KEY.columns(settings.observed_variables, "{name} as it was seen. NULL is unknown."),
        *(
            Role.KEY.column(flag, f"Whether {name} is known.")
            for name, flag in _flags(settings).items()
        ),
        *Role.KEY.columns(settings.linkage_columns, "The linkage."),
        Role.COUNT.column("n", "The number of records with this pattern.", Needs.ROWS),
        *weighted_columns(settings.weight),
        *(
            Role.COUNT.column("n_outcome", f"The number of them that have a value of {name}.")
            for name in settings.outcome_columns
        ),
        *(
            Role.ESTIMATE.column(f"avg_{name}", f"Their mean {name}, weighted if they are.")
            for name in settings.measures
        ),
    ]
    description = "The data, with one row for each pattern that occurs."
    return Output("counts", description, columns, rests_on=Basis())


def counts_table(settings: TableAnalysis, completed: CompletedTable) -> ResultTable:
    observed = completed.observed
    counts, linkage = observed.counts, observed.linkage
    flags = {flag: observed.columns.known(name) for name, flag in _flags(settings).items()}
    codes = [coding.code for coding in observed.codings.values()]
    codes += [(~each).astype(int) for each in flags.values()]
    row, example = combine([counts.group, *codes, linkage], len(counts.n))
    columns = _labelled(observed.codings, example)
    columns |= {flag: known[example] for flag, known in flags.items()}
    columns |= observed.linkages.columns(linkage[example])
    columns["n"] = np.bincount(row, counts.n)
    if settings.weight and counts.design:
        columns["weighted_n"] = np.bincount(row, counts.design.weight)
    if settings.outcome:
        columns["n_outcome"] = np.bincount(row, counts.n * observed.columns.known(settings.outcome))
    for name, (sums, records) in observed.measures.items():
        summed = np.bincount(row, records)
        columns[f"avg_{name}"] = np.bincount(row, sums) / np.where(summed > 0, summed, np.nan)
    return frames.table(completed.groups, counts.group[example], columns, observed.linkages.types)


def _further_outputs(settings: TableAnalysis) -> Iterator[Output]:
    if _named_further(settings):
        columns = [
            *(x for x in counts_output(settings).columns if x.name in settings.observed_variables),
            Role.KEY.column(_COLUMN, "An adjuster or a modifier that is not a variable."),
            Role.KEY.column(_LEVEL, "Its level as it was seen. NULL is unknown."),
            Role.COUNT.column("n", "The number of such records, with any linkages stacked."),
            *(x for x in counts_output(settings).columns if x.name == "n_outcome"),
        ]
        description = "The data by each other category in turn, which decides what may be shared."
        yield Output("further_counts", description, columns)


def _further_tables(settings: TableAnalysis, completed: CompletedTable) -> Tables:
    observed, counts, pieces = completed.observed, completed.observed.counts, []
    for name in _named_further(settings):
        codings = {**observed.codings, _LEVEL: observed.columns.seen[name]}
        row, example = combine([counts.group, *(x.code for x in codings.values())], len(counts.n))
        columns = _labelled(codings, example)
        columns |= {_COLUMN: name, _LEVEL: columns.pop(_LEVEL), "n": np.bincount(row, counts.n)}
        for outcome in settings.outcome_columns:
            columns["n_outcome"] = np.bincount(row, counts.n * observed.columns.known(outcome))
        pieces.append(frames.table(completed.groups, counts.group[example], columns))
    frame = pd.concat([each.frame for each in pieces], ignore_index=True)
    frame = frame.astype(dict.fromkeys([_COLUMN, _LEVEL], "category"))
    return {"further_counts": replace(pieces[0], frame=frame)}


def _labelled(codings: Mapping[str, Coding], entries: Ints) -> dict[str, Any]:
    return {name: coding.labels(coding.code[entries]) for name, coding in codings.items()}


def _named_further(settings: TableAnalysis) -> list[str]:
    return [name for name in settings.effect_columns if name in settings.further_categories]


def seen(results: Results[TableAnalysis]) -> Seen:
    settings, counts = results.settings, results.apart(results.tables["counts"])
    known, table = {}, levels(results)
    for name in settings.observed_variables:
        known[name] = _whole_levels(settings, name, table.get(name), counts[name])
    n, flags = counts["n"].to_numpy(float), _flags(settings)
    further = {name: counts["n_outcome"].to_numpy(float) for name in settings.outcome_columns}
    further |= {name: n * counts[flag].to_numpy(bool) for name, flag in flags.items()}
    finer = [*settings.linkage_columns, *flags.values()]
    whole = Seen(counts, n, known, linkages(results), finer, further, tied=settings.cells_are_tied)
    return replace(whole, by_further=dict(_by_further(results, whole)))


def _by_further(results: Results[TableAnalysis], whole: Seen) -> Iterator[tuple[str, Seen]]:
    settings = results.settings
    for name in _named_further(settings):
        frame = results.apart(results.tables["further_counts"])
        if len(rows := frame[frame[_COLUMN] == name].rename(columns={_LEVEL: name})):
            own = _whole_levels(settings, name, None, rows[name].astype(object))
            further = {x: rows["n_outcome"].to_numpy(float) for x in settings.outcome_columns}
            n, known = rows["n"].to_numpy(float), {**whole.levels, name: own}
            yield name, Seen(rows, n, known, whole.linkages, further=further).with_further()


def _whole_levels(
    settings: TableAnalysis, name: str, order: Sequence[str] | None, column: pd.Series
) -> list[str]:
    codes = settings.codes_of(name)
    found = order or values_in_order(column, codes.level_codes() or ())
    return [level for level in found if level not in codes.partial]


def levels(results: Results[TableAnalysis]) -> Order:
    settings, estimates = results.settings, results.tables["estimates"]
    found = {}
    for name in settings.table_variables:
        codes = settings.codes_of(name)
        found[name] = values_in_order(estimates[name], codes.level_codes() or ())
        if codes.asked_if:
            found[name].sort(key=lambda level: level == NOT_ASKED)
    return found


def linkages(results: Results[TableAnalysis]) -> int:
    if results.withheld:
        return results.withheld.linkages
    column = results.settings.imputation
    return results.tables["counts"][column].nunique() if column else 1


FURTHER_COUNTS = Part(outputs=_further_outputs, tables=_further_tables)
