"""The summary of a crosstab."""

import numpy as np
import pandas as pd

from .blocks import Block, Note, Table, count, counted, named, number, percent, share
from .grids import (
    can_cross,
    comparison,
    crossed,
    cut_short,
    listing,
    ranges,
    share_format,
    statistics,
)
from .shown import Excerpt, Order, Results, values_in_order
from .status import status_counts

# An estimate below this is a zero that the fit has not quite reached.
_NEGLIGIBLE = 1e-6


def headline(results: Results) -> Note:
    n, complete = results.fit[["n", "n_complete"]].sum()
    stacked = linkages(results)
    average = f" in the average of {stacked} linkages" if stacked > 1 else ""
    return Note(
        f"{counted(n, 'record')}{average}, {count(complete)} of them complete "
        f"({percent(complete, n)}).{status_counts(results)}"
    )


def brief(results: Results) -> list[Block]:
    order = levels(results)
    blocks: list[Block] = [*(observed(results) or [gaps(results)]), completed(results)]
    simulated = results.tables["simulated"]
    if not results.keys and len(simulated) and can_cross(results, order):
        title = f"Completed, as {counted(results.settings.simulate, 'simulated record')}"
        blocks.append(crossed(title, simulated, order))
    more = [*statistics(results), *margins(results), *model_fit(results), *sensitivity(results)]
    return [*blocks, *more, *unseen_cells(results)]


def levels(results: Results) -> Order:
    settings, estimates = results.settings, results.tables["estimates"]
    return {
        name: values_in_order(estimates[name], settings.codebook(name).codes.level_codes() or ())
        for name in settings.variables
    }


def linkages(results: Results) -> int:
    column = results.settings.imputation
    return results.tables["counts"][column].nunique() if column else 1


def observed(results: Results) -> list[Table]:
    """The counts as they were found, where there is room to cross them."""
    counts = results.tables["counts"]
    order: Order = {
        name: [*values_in_order(counts[name], known), *[np.nan] * counts[name].hasnans]
        for name, known in levels(results).items()
    }
    if not can_cross(results, order):
        return []
    stacked = linkages(results)
    over = [f"{stacked} linkages stacked"] * (stacked > 1) + ["all groups"] * bool(results.keys)
    over += ["unweighted"] * bool(results.settings.weight)
    return [crossed(f"Observed ({', '.join(over)})" if over else "Observed", counts, order)]


def unknowns(results: Results) -> tuple[pd.DataFrame, pd.Series]:
    """For each row of the counts table: which variables are not fully known, and its records."""
    counts = results.tables["counts"]
    unknown = {name: ~counts[name].isin(known) for name, known in levels(results).items()}
    return pd.DataFrame(unknown), counts["n"] / linkages(results)


def gaps(results: Results) -> Table:
    counts = results.tables["counts"]
    unknown, n = unknowns(results)
    rows = []
    for name in unknown:
        missing, blank = n[unknown[name]].sum(), n[counts[name].isna()].sum()
        parts = (n[~unknown[name]].sum(), missing - blank, blank)
        rows.append([str(name), *map(count, parts), percent(missing, n.sum())])
    return Table("Observed", ["variable", "known", "partly known", "unknown", "missing"], rows)


def completed(results: Results, bounds: bool = False) -> Table:
    order = levels(results)
    excerpt = cut_short(results, results.excerpt(results.tables["estimates"], order), "estimate")
    rows = excerpt.rows
    more = {
        "complete cases": [count(value) for value in rows["n_complete"]],
        "bounds": ranges(rows["bound_lower"], rows["bound_upper"], share_format(rows["estimate"])),
    }
    title = "Completed: the share in each cell (naive: complete cases only)"
    return comparison(results, title, excerpt, rows[list(order)], True, more if bounds else None)


def margins(results: Results) -> list[Table]:
    frame, order, tables = results.tables.get("margins"), levels(results), []
    if frame is None:
        return []
    for margin in results.settings.margins:
        rows, parts = frame[frame["margin"] == margin], results.settings.margin(margin)
        # What is conditioned on comes first, so that each distribution's rows stand together.
        kept = [list(order)[at] for at in (*parts.given, *parts.variables)]
        excerpt = cut_short(results, results.excerpt(rows, {name: order[name] for name in kept}))
        tables.append(comparison(results, f"Margin: {margin}", excerpt, excerpt.rows[kept], True))
    return tables


def model_fit(results: Results) -> list[Table]:
    if "deviance" not in results.fit or results.fit["deviance"].isna().all():
        return []
    excerpt = results.excerpt(results.fit, {})
    rows = excerpt.rows
    columns = {
        "deviance": [number(value) for value in rows["deviance"]],
        "df": [share(value, 0) for value in rows["deviance_df"]],
        "p": [number(value) for value in rows["p_value"]],
        "AIC": [share(value, 1) for value in rows["aic"]],
    }
    return [listing(results, "Against the saturated model", excerpt, rows[[]], columns)]


def tilted(results: Results) -> tuple[Excerpt, pd.DataFrame]:
    """Rows of the estimates table, and each one's estimate (rows, odds) under every tilt."""
    order = levels(results)
    excerpt = cut_short(results, results.excerpt(results.tables["estimates"], order), "estimate")
    cells = [*results.keys, *order]
    frame = results.tables["sensitivity"]
    by_odds = {1.0: excerpt.rows["estimate"].to_numpy()}
    for odds in frame["odds"].unique():
        rows = frame[frame["odds"] == odds]
        found = excerpt.rows[cells].merge(rows, how="left", on=cells).drop_duplicates(cells)
        by_odds[odds] = found["estimate"].to_numpy()
    return excerpt, pd.DataFrame(dict(sorted(by_odds.items())), dtype=float)


def sensitivity(results: Results) -> list[Table]:
    if "sensitivity" not in results.tables:
        return []
    excerpt, by_odds = tilted(results)
    spell, tilt = share_format(excerpt.rows["estimate"]), results.settings.tilt
    spaced = np.unique(np.linspace(0, by_odds.shape[1] - 1, results.max_columns).round())
    columns = {
        f"x{odds:g}": [spell(value) for value in by_odds[odds]]
        for odds in by_odds.columns[spaced.astype(int)]
    }
    title = f"If the odds of {tilt.variable} = {tilt.level} are different where it is unknown"
    return [listing(results, title, excerpt, excerpt.rows[list(levels(results))], columns)]


def unseen_cells(results: Results) -> list[Note]:
    """Cells that hold a share of the estimate although no complete case was seen in them."""
    estimates = results.tables["estimates"]
    unseen = estimates[(estimates["n_complete"] == 0) & (estimates["estimate"] > _NEGLIGIBLE)]
    if unseen.empty:
        return []
    cell = unseen.nlargest(1, "estimate")
    estimate, lower, upper = cell[["estimate", "bound_lower", "bound_upper"]].iloc[0]
    where = named(cell[[*results.keys, *results.settings.variables]].astype(object).iloc[0])
    others = f" In all, {len(unseen):,} cells have a share but no complete case."
    text = (
        f"The cell {where} rests on no complete case. Its estimate, {number(estimate)}, comes "
        f"from the model's assumptions: the data alone allow {share(lower)} to {share(upper)}."
    )
    return [Note(text + others * (len(unseen) > 1), warning=True)]
