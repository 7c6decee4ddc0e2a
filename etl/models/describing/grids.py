"""The kinds of table that more than one model shows."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from ...outputs.blocks import (
    NO_VALUE,
    WITHHELD_TEXT,
    Digits,
    Series,
    Table,
    Unit,
    count,
    labels,
    p_value,
    percent,
    table_of,
)
from ..base import Analysis
from ..results import Excerpt, Order, Results, places
from .precision import MARK, imprecise

Spell = Callable[[Any], str]

# The statistics in the order to show them, each with its name for readers and its unit.
STATISTICS = {
    "agreement": ("agreement", Unit.SHARE),
    "kappa": ("kappa", Unit.NUMBER),
    "odds_ratio": ("odds ratio", Unit.RATIO),
    "sensitivity": ("sensitivity", Unit.SHARE),
    "specificity": ("specificity", Unit.SHARE),
    "ppv": ("positive predictive value", Unit.SHARE),
    "npv": ("negative predictive value", Unit.SHARE),
    "reach": ("reach", Unit.SHARE),
    "rate": ("rate", Unit.NUMBER),
    "frequency": ("frequency among those reached", Unit.NUMBER),
    "observed_rate": ("observed rate", Unit.NUMBER),
    "share_of_voice": ("share of voice", Unit.SHARE),
    "reached": ("number reached", Unit.NUMBER),
    "events": ("number of calls", Unit.NUMBER),
}
_AXES = dict.fromkeys(["sensitivity", "specificity", "agreement"], "")  # shares of one table
_MAX_LABEL_COLUMNS = 3


def listing(
    results: Results[Analysis],
    title: str,
    excerpt: Excerpt,
    keys: pd.DataFrame,
    columns: Mapping[str, Sequence[str]],
) -> Table:
    """The rows of `excerpt`, each as its group, its `keys` and then `columns`."""
    if keys.shape[1] > _MAX_LABEL_COLUMNS:
        named = [(results.heading(keys.columns), labels(keys))]
    else:
        named = [
            (results.label(name), [results.level(name, value, "NULL") for value in keys[name]])
            for name in map(str, keys)
        ]
    if results.keys:
        named.insert(0, (results.heading(results.keys), [excerpt.names[at] for at in keys.index]))
    return table_of(title, named, columns.items(), excerpt.note)


def cut_short(results: Results[Analysis], excerpt: Excerpt, largest: str | None = None) -> Excerpt:
    """For a group with more rows than there is room for: the first, or the `largest`, few."""
    rows, few = excerpt.rows, results.room.few_rows
    if len(rows) <= (results.room.max_rows if results.detail else few):
        return excerpt
    kept = rows.nlargest(few, largest) if largest else rows.head(few)
    note = f"The {'largest' if largest else 'first'} {few} of {len(rows):,} rows."
    return replace(excerpt, rows=kept, note=f"{excerpt.note} {note}".strip())


def estimate_listing(
    results: Results[Analysis],
    title: str,
    excerpt: Excerpt,
    keys: pd.DataFrame,
    shares: bool,
    more: Mapping[str, Sequence[str]] | None = None,
) -> Table:
    """Estimates with their intervals, beside the naive values."""
    digits = [Digits(Unit.SHARE if shares else Unit.NUMBER)] * len(excerpt.rows)
    columns = {**spelled(results, excerpt.rows, digits), **(more or {})}
    return listing(results, title, excerpt, keys, columns)


def spelled(
    results: Results[Analysis], rows: pd.DataFrame, digits: Sequence[Digits]
) -> dict[str, list[str]]:
    """Each row's estimate, interval, naive value and any p-value, in the row's own digits."""
    flags = marks(rows, [each.unit is Unit.SHARE for each in digits])
    each_row = zip(digits, rows["estimate"], flags, results.is_withheld(rows), strict=True)
    columns = {
        "estimate": [
            WITHHELD_TEXT if is_withheld else spell(value) + flag
            for spell, value, flag, is_withheld in each_row
        ],
        results.interval: list(map(span, rows["ci_lower"], rows["ci_upper"], digits)),
        "naive": [spell(value) for spell, value in zip(digits, rows["naive"], strict=True)],
    }
    return columns | ({"p": list(map(p_value, rows["p_value"]))} if "p_value" in rows else {})


def marks(rows: pd.DataFrame, shares: bool | Sequence[bool]) -> list[str]:
    """What follows each estimate."""
    if not np.any(shares):
        return [""] * len(rows)
    return [MARK if each else "" for each in imprecise(rows) & np.asarray(shares, bool)]


def span(low: float, high: float, spell: Spell) -> str:
    if pd.isna(low):
        return NO_VALUE if pd.isna(high) else f"{spell(high)} or less"
    return f"{spell(low)} or more" if pd.isna(high) else f"{spell(low)} to {spell(high)}"


def statistics(
    results: Results[Analysis], title: str = "Statistics", hidden: Sequence[str] = ()
) -> list[Table]:
    frame = results.tables["stats"]
    frame = frame[~frame["statistic"].isin(hidden)]
    if frame.empty:
        return []
    order = list(dict.fromkeys([*STATISTICS, *frame["statistic"].unique()]))
    excerpt = results.excerpt(frame, {"statistic": order})
    keys = excerpt.rows[["statistic"]].astype(object)
    known = [STATISTICS.get(name, (name, Unit.NUMBER)) for name in keys["statistic"]]
    keys = keys.assign(statistic=[name for name, _ in known])
    digits = [Digits(unit if unit is Unit.SHARE else Unit.NUMBER) for _, unit in known]
    return [listing(results, title, excerpt, keys, spelled(results, excerpt.rows, digits))]


def statistic_series(results: Results[Analysis], *names: str) -> list[Series]:
    frame = results.tables["stats"]
    statistic = frame["statistic"].to_numpy(object)
    return [
        Series(
            STATISTICS[name][0],
            frame[statistic == name],
            STATISTICS[name][1],
            axis=_AXES.get(name, name),
        )
        for name in names
        if name in statistic
    ]


def can_cross(results: Results[Analysis], order: Order) -> bool:
    """Whether there is room for a crosstab of these columns, the last of them across."""
    *down, across = (len(values) for values in order.values())
    return (
        0 < len(down) <= _MAX_LABEL_COLUMNS
        and np.prod(down, dtype=float) <= results.room.max_rows // 2
        and across <= results.room.max_columns
    )


def crossed(
    results: Results[Analysis], title: str, rows: pd.DataFrame, order: Order, of: str | None = None
) -> Table:
    """With totals: `n` crossed, or else `estimate` as percentages `of` each "row" or "column"."""
    *down, across = order
    grid = np.zeros([len(values) for values in order.values()])
    np.add.at(grid, tuple(places(rows, order)), rows["estimate" if of else "n"].to_numpy(float))
    grid = grid.reshape(-1, grid.shape[-1])
    grid = np.column_stack([grid, grid.sum(axis=1)])
    grid = np.vstack([grid, grid.sum(axis=0)])
    if of is None:
        cells = np.vectorize(count)(grid)
    else:
        cells = np.vectorize(percent)(grid, grid[:, -1:] if of == "row" else grid[-1:])
    heads = product(*(order[name] for name in down))
    names = [list(map(results.level, down, head)) for head in heads]
    names.append(["Total", *[""] * (len(down) - 1)])
    columns = [results.level(across, value) for value in order[across]]
    # Percentages stand beside the counts, which name the variables.
    corner = (
        [""] * len(down)
        if of
        else [*map(results.label, down[:-1]), " \\ ".join(map(results.label, [down[-1], across]))]
    )
    return Table(
        title,
        [*corner, *columns, "Total"],
        [[*name, *row] for name, row in zip(names, cells.tolist(), strict=True)],
        len(down),
        totals=True,
    )


def by_group(
    results: Results[Analysis],
    title: str,
    rows: pd.DataFrame,
    keys: Mapping[str, Sequence[str]],
    values: Mapping[str, Sequence[str]],
    note: str = "",
) -> Table:
    """Each of `rows` as its group, its `keys` and its `values`."""
    if results.keys:
        keys = {results.heading(results.keys): results.names(rows), **keys}
    return table_of(title, keys.items(), values.items(), note)


def first_rows(results: Results[Analysis], rows: pd.DataFrame) -> tuple[pd.DataFrame, str]:
    """Those that there is room for, and a note on the rest."""
    if len(rows) <= results.room.max_rows:
        return rows, ""
    if (hidden := results.is_withheld(rows)).any():
        rows, note = first_rows(results, rows[~hidden])
        return rows, f"{note} Withheld rows are left out.".strip()
    return rows.head(
        results.room.few_rows
    ), f"The first {results.room.few_rows} of {len(rows):,} rows."
