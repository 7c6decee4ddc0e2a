"""The kinds of table that more than one model shows."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from ...outputs.blocks import NO_VALUE, Points, Table, count, label, labels, number, percent, share
from ..base import Analysis
from .results import Excerpt, Order, Results, places

Spell = Callable[[Any], str]

_STATISTICS = (
    *("agreement", "kappa", "odds_ratio", "sensitivity", "specificity", "ppv", "npv"),
    *("reach", "rate", "reached", "events"),
)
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
        named = [(" / ".join(keys.columns), labels(keys))]
    else:
        named = [(str(name), [label(value) for value in keys[name]]) for name in keys]
    if results.keys:
        named.insert(0, (" / ".join(results.keys), [excerpt.names[at] for at in keys.index]))
    header, cells = zip(*named, *columns.items(), strict=True)
    return Table(title, header, list(zip(*cells, strict=True)), len(named), excerpt.note)


def cut_short(results: Results[Analysis], excerpt: Excerpt, largest: str | None = None) -> Excerpt:
    """For a group with more rows than there is room for: the first, or the `largest`, few."""
    rows, few = excerpt.rows, results.few_rows
    if len(rows) <= results.max_rows:
        return excerpt
    kept = rows.nlargest(few, largest) if largest else rows.head(few)
    note = f"The {'largest' if largest else 'first'} {few} of {len(rows):,} rows."
    return replace(excerpt, rows=kept, note=f"{excerpt.note} {note}".strip())


def comparison(
    results: Results[Analysis],
    title: str,
    excerpt: Excerpt,
    keys: pd.DataFrame,
    shares: bool,
    more: Mapping[str, Sequence[str]] | None = None,
) -> Table:
    """Estimates with their intervals, beside the naive values."""
    rows = excerpt.rows
    spell = share_format(rows["estimate"]) if shares else number
    columns = {
        "estimate": [spell(value) for value in rows["estimate"]],
        results.interval: ranges(rows["ci_lower"], rows["ci_upper"], spell),
        "naive": [spell(value) for value in rows["naive"]],
        **(more or {}),
    }
    points = Points(
        [excerpt.names[at] for at in rows.index],
        labels(keys),
        " / ".join(keys.columns),
        rows[["estimate", "ci_lower", "ci_upper", "naive"]].astype(float),
        shares,
    )
    return replace(listing(results, title, excerpt, keys, columns), points=points)


def share_format(shares: pd.Series) -> Spell:
    """Three decimals, or more where the shares are all small."""
    largest = np.nan_to_num(shares.astype(float).max())
    return partial(share, decimals=3 + sum(0 < largest < limit for limit in (0.05, 5e-3, 5e-4)))


def ranges(lower: pd.Series, upper: pd.Series, spell: Spell) -> list[str]:
    def one(low: float, high: float) -> str:
        if pd.isna(low):
            return NO_VALUE
        return f"{spell(low)} or more" if pd.isna(high) else f"{spell(low)} to {spell(high)}"

    return list(map(one, lower, upper))


def statistics(results: Results[Analysis]) -> list[Table]:
    frame = results.tables.get("stats")
    if frame is None or frame.empty:
        return []
    order = list(dict.fromkeys([*_STATISTICS, *frame["statistic"].unique()]))
    excerpt = results.excerpt(frame, {"statistic": order})
    if "definition" in frame:
        defined = frame[["statistic", "definition"]].dropna().drop_duplicates().to_numpy()
        notes = [excerpt.note, *(f"{name}: {text}" for name, text in defined)]
        excerpt = replace(excerpt, note=" ".join(notes).strip())
    return [comparison(results, "Statistics", excerpt, excerpt.rows[["statistic"]], shares=False)]


def can_cross(results: Results[Analysis], order: Order) -> bool:
    """Whether there is room for a crosstab of these columns, the last of them across."""
    *down, across = (len(values) for values in order.values())
    return (
        0 < len(down) <= _MAX_LABEL_COLUMNS
        and np.prod(down, dtype=float) <= results.max_rows // 2
        and across <= results.max_columns
    )


def crossed(title: str, rows: pd.DataFrame, order: Order, of: str | None = None) -> Table:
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
    heads = pd.MultiIndex.from_product([order[name] for name in down])
    names = [[label(value, "unknown") for value in head] for head in heads]
    names.append(["Total", *[""] * (len(down) - 1)])
    columns = [label(value, "unknown") for value in order[across]]
    # Percentages stand beside the counts, which name the variables.
    corner = [""] * len(down) if of else [*down[:-1], f"{down[-1]} \\ {across}"]
    return Table(
        title,
        [*corner, *columns, "Total"],
        [[*name, *row] for name, row in zip(names, cells.tolist(), strict=True)],
        len(down),
        totals=True,
    )
