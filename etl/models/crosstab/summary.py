"""The summary of a crosstab."""

from ...outputs.blocks import Block, Note, Table, count, counted, named, number, share
from ..describing.grids import (
    can_cross,
    comparison,
    crossed,
    cut_short,
    listing,
    ranges,
    share_format,
    statistics,
)
from ..describing.results import Order, Results
from ..table.counts import as_observed, gaps, levels
from .settings import CrosstabSettings

# An estimate below this is a zero that the fit has not quite reached.
_NEGLIGIBLE = 1e-6


def brief(results: Results[CrosstabSettings]) -> list[Block]:
    order = levels(results)
    blocks: list[Block] = [*(as_observed(results) or [gaps(results)]), completed(results)]
    simulated = results.tables["simulated"]
    if not results.keys and len(simulated) and can_cross(results, order):
        title = f"Completed, as {counted(results.settings.simulate, 'simulated record')}"
        blocks.append(crossed(title, simulated, order))
    more = [*statistics(results), *model_fit(results)]
    return [*blocks, *more, *unseen_cells(results)]


def completed(results: Results[CrosstabSettings], bounds: bool = False) -> Table:
    order = levels(results)
    excerpt = cut_short(results, results.excerpt(results.tables["estimates"], order), "estimate")
    rows = excerpt.rows
    more = {
        "complete cases": [count(value) for value in rows["n_complete"]],
        "bounds": ranges(rows["bound_lower"], rows["bound_upper"], share_format(rows["estimate"])),
    }
    title = "Completed: the share in each cell (naive: complete cases only)"
    return comparison(results, title, excerpt, rows[list(order)], True, more if bounds else None)


def model_fit(results: Results[CrosstabSettings]) -> list[Table]:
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


def unseen_cells(results: Results[CrosstabSettings]) -> list[Note]:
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


def definitions(order: Order) -> dict[str, str]:
    """The statistics whose value depends on the order of the levels, in words."""
    if [len(each) for each in order.values()] != [2, 2]:
        return {}
    (first, (baseline, exposed)), (second, (_, event)) = order.items()
    return {
        "odds_ratio": f"The odds of {second} = {event} where {first} = {exposed}, over the odds "
        f"where {first} = {baseline}."
    }
