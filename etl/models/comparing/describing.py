"""What the terminal and the methods paragraph say of contrasts and totals."""

from collections.abc import Iterator

import pandas as pd

from ...outputs.blocks import NO_VALUE, Table, label, number
from ...outputs.declaration import Role
from ..counted import OVERALL, CountAnalysis
from ..describing.grids import span
from ..describing.results import Results

_CONTRAST_KEYS = ("over", "versus", "quantity", "measure")


def contrasts_brief(results: Results[CountAnalysis]) -> Iterator[Table]:
    frame = results.tables["contrasts"]
    keys = _cell_keys(results, "contrasts", *_CONTRAST_KEYS)
    # A ratio repeats what its difference says, and a margin is what the job asked for by name.
    frame = frame[~frame.duplicated([*_groups(results), "over", "versus", "quantity", *keys])]
    is_margin = (frame["quantity"] != "estimate") & frame[keys].notna().any(axis=1)
    for over, rows in (frame[is_margin] if is_margin.any() else frame).groupby(
        "over", observed=True
    ):
        shown, note = _few(results, rows)
        columns = {
            "versus": [label(value, "") for value in shown["versus"]],
            "quantity": _cells(results, shown, keys, "quantity"),
            "measure": list(shown["measure"]),
        }
        p_values = [_p_value(p) for p in shown["p_value"]]
        title = f"Compared over {results.label(str(over))}"
        yield _table(results, title, shown, columns, {"p": p_values}, note)


def totals_brief(results: Results[CountAnalysis]) -> Iterator[Table]:
    frame, keys = results.tables["totals"], _cell_keys(results, "totals", "margin")
    alone = frame[frame[keys].notna().sum(axis=1) == 1]
    alone = alone[~alone.duplicated([*_groups(results), *keys])]
    shown, note = _few(results, results.in_order(alone))
    title = "Estimated numbers" + (" in the population" if results.settings.weight else "")
    yield _table(results, title, shown, {"cell": _cells(results, shown, keys)}, {}, note)


def contrasts_methods(results: Results[CountAnalysis]) -> Iterator[str]:
    kinds = {each.to == "trend" for each in results.settings.compare}
    if False in kinds:
        yield (
            "Limits for differences and ratios between groups were recovered from the groups' own "
            "limits and their correlation."
        )
    if True in kinds:
        yield "Trends are least-squares slopes of the groups' estimates, weighted by their records."
    yield "No allowance was made for the number of comparisons."


def totals_methods(results: Results[CountAnalysis]) -> Iterator[str]:
    size = "sum of the weights" if results.settings.weight else "number of records"
    yield f"Totals are the estimated shares times the {size}."


def _groups(results: Results[CountAnalysis]) -> list[str]:
    return [*results.keys, *[OVERALL] * results.settings.overall]


def _cell_keys(results: Results[CountAnalysis], suffix: str, *others: str) -> list[str]:
    return [name for name in results.settings.outputs[suffix].names(Role.KEY) if name not in others]


def _few(results: Results[CountAnalysis], rows: pd.DataFrame) -> tuple[pd.DataFrame, str]:
    if len(rows) <= results.max_rows // 2:
        return rows, ""
    return rows.head(results.few_rows), f"The first {results.few_rows} of {len(rows):,} rows."


def _cells(
    results: Results[CountAnalysis], rows: pd.DataFrame, keys: list[str], name: str | None = None
) -> list[str]:
    """Each row's levels in words, after its `name` column where that says more."""
    found = []
    for _, row in rows.iterrows():
        cell, named = row[keys].dropna(), str(row[name]) if name else ""
        says_more = "|" in named or cell.empty
        found.append(": ".join(filter(None, [named * says_more, results.cell(cell)])))
    return found


def _table(
    results: Results[CountAnalysis],
    title: str,
    rows: pd.DataFrame,
    before: dict[str, list[str]],
    after: dict[str, list[str]],
    note: str,
) -> Table:
    if results.keys:
        before = {results.heading(results.keys): results.names(rows), **before}
    limits = zip(rows["ci_lower"], rows["ci_upper"], strict=True)
    values = {
        "estimate": [number(value) for value in rows["estimate"]],
        results.interval: [span(low, high, number) for low, high in limits],
        "naive": [number(value) for value in rows["naive"]],
    }
    header, cells = zip(*before.items(), *values.items(), *after.items(), strict=True)
    return Table(title, header, list(zip(*cells, strict=True)), len(before), note)


def _p_value(p: float) -> str:
    return NO_VALUE if pd.isna(p) else "<0.001" if p < 0.001 else f"{p:.3f}"
