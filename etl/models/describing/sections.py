"""The pieces of the report that more than one model has."""

from dataclasses import replace

import numpy as np
import pandas as pd

from ...outputs.blocks import (
    MAX_LINES,
    NO_VALUE,
    WITHHELD_TEXT,
    ConvergencePlot,
    Heading,
    Item,
    Note,
    Section,
    SideBySide,
    Table,
    count,
    counted,
    in_words,
    label,
    percent,
)
from ..base import Analysis
from ..results import Order, Results
from .grids import can_cross, crossed, cut_short, listing

_MAX_PATTERNS = 10
_MAX_SIMULATED_GROUPS = 4
_MAX_TRACE_POINTS = 200


def gaps(results: Results[Analysis], title: str = "By variable") -> Table:
    """How often each variable was known."""
    seen, withheld = results.seen, results.withheld
    found = withheld.gaps if withheld else seen.gaps() if seen else pd.DataFrame()
    rows = [
        [results.label(str(name)), *map(count, n), percent(n[1:].sum(), n.sum())]
        if not np.isnan(n).any()
        else [results.label(str(name)), WITHHELD_TEXT, *[NO_VALUE] * len(n)]
        for name, n in zip(found.index, found.to_numpy(), strict=True)
    ]
    return Table(title, ["variable", *found, "missing"], rows)


def patterns(results: Results[Analysis], unit: str) -> list[Table]:
    """The commonest patterns of gaps."""
    withheld = results.withheld
    seen = withheld.patterns if withheld else results.seen and results.seen.with_further()
    if seen is None:
        return []
    missing = pd.DataFrame({name: ~seen.rows[name].isin(x) for name, x in seen.levels.items()})
    missing = missing.rename(columns=results.label)
    bits = np.packbits(missing.to_numpy(bool), axis=1)
    packed = np.ascontiguousarray(bits).view(f"V{bits.shape[1]}").ravel()
    _, example, pattern = np.unique(packed, return_index=True, return_inverse=True)
    sizes = np.bincount(pattern, seen.n / seen.linkages)
    commonest = np.argsort(-sizes, kind="stable")
    named = [
        (
            in_words(missing.columns[missing.iloc[example[at]].to_numpy(bool)]) or "nothing",
            sizes[at],
        )
        for at in commonest[:_MAX_PATTERNS]
    ]
    if len(rest := commonest[_MAX_PATTERNS:]):
        named.append((counted(len(rest), "other pattern"), sizes[rest].sum()))
    rows = [[name, count(size), percent(size, sizes.sum())] for name, size in named]
    return [Table("Patterns of gaps", ["missing", unit, "share"], rows)]


def simulated(results: Results[Analysis], order: Order, unit: str, whole: str) -> Section:
    """The simulated crosstab, and the real people behind it. `whole` names those with no gap."""
    cells = results.tables["simulated"]
    if cells.empty:
        return Section(Heading.SIMULATED, [])
    if "estimate" not in cells:  # percentages of the rounded records would be off
        keys = [name for name in cells if name != "n"]
        cells = cells.merge(results.tables["estimates"][[*keys, "estimate"]], on=keys)
    excerpt = results.excerpt(cells, order, _MAX_SIMULATED_GROUPS, results.with_rows(cells))
    items: list[Item] = [Note(excerpt.note)] if excerpt.note else []
    for place in excerpt.rows.index.unique():
        rows, name = excerpt.rows.loc[[place]], excerpt.names[place]
        n, complete = excerpt.groups[["n", "n_complete"]].to_numpy(float)[place]
        items.append(
            Note(
                f"{f'{name}: ' if results.keys else ''}{counted(n, f'real {unit}')} "
                f"({count(complete)} {whole}) stand behind these {rows['n'].sum():,} simulated "
                "ones. They show proportions, and must not be tested as if they were a sample."
            )
        )
        if can_cross(results, order):
            views = {"Counts": None, "Row percentages": "row", "Column percentages": "column"}
            items.append(
                SideBySide(
                    [crossed(results, title, rows, order, of) for title, of in views.items()]
                )
            )
        else:
            shown = cut_short(results, replace(excerpt, rows=rows, note=""), "n")
            columns = {
                "n": [count(each) for each in shown.rows["n"]],
                "share": [percent(each) for each in shown.rows["estimate"]],
            }
            items.append(listing(results, "", shown, shown.rows[list(order)], columns))
    return Section(Heading.SIMULATED, items if len(excerpt.rows) else [])


def convergence(
    results: Results[Analysis], order: Order | None = None, remark: str = ""
) -> Section:
    """The largest group's trace. Its estimates are drawn too where `order` names their keys."""
    trace = results.tables.get("trace")
    if trace is None or trace.empty:
        return Section(Heading.CONVERGENCE, [])
    excerpt = results.excerpt(trace, order or {}, 1, results.with_rows(trace))
    if excerpt.rows.empty:
        return Section(Heading.CONVERGENCE, [])
    rows = excerpt.rows
    steps = np.unique(rows["iteration"])
    # Early iterations move most, so a long trace is thinned towards its end.
    kept = steps[np.unique(np.geomspace(1, len(steps), _MAX_TRACE_POINTS).round()).astype(int) - 1]
    rows = rows[rows["iteration"].isin(steps if len(steps) <= _MAX_TRACE_POINTS else kept)]
    lines = {}
    if order:
        paths = rows.groupby(list(order), observed=True, sort=False)
        last = rows[rows["iteration"] == steps[-1]]
        for key in last.nlargest(MAX_LINES, "estimate", keep="first").to_dict("records"):
            cell = tuple(key[name] for name in order)
            path = paths.get_group(cell).set_index("iteration")["estimate"].sort_index()
            lines[" / ".join(map(label, cell))] = path
    fit = excerpt.groups.iloc[0]
    which = f"{results.heading(results.keys)} {excerpt.names[0]}: " if results.keys else ""
    caption = f"{which}{counted(fit['iterations'], 'iteration')} of method {fit['method']}."
    loglik = rows.groupby("iteration")["loglik"].first()
    return Section(
        Heading.CONVERGENCE,
        [ConvergencePlot(loglik, lines, caption=f"{caption} {excerpt.note} {remark}")],
    )
