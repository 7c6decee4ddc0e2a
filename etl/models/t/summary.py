"""The summary of a multivariate t. It shows no single row, and no id."""

import numpy as np
import pandas as pd

from emfit.arrays import Bools

from ...outputs.blocks import Series, Table, Unit, count, counted, number, percent
from ...outputs.declaration import Role
from ...outputs.seen import Seen
from ..describing.grids import cut_short, estimate_listing
from ..describing.status import completeness
from ..results import Results
from .settings import TSettings

_MAX_SERIES = 15


def overview(results: Results[TSettings]) -> str:
    size = f"{results.size('row')}{completeness(results)}"
    if results.withheld:
        return size
    filled = f"{size}, with {counted(len(results.tables['imputed']), 'value')} filled"
    if column := results.settings.imputation:
        filled += f" in {counted(results.tables['completed'][column].nunique(), 'linkage')}"
    return filled


def seen(results: Results[TSettings]) -> Seen:
    """A number is just known or not."""
    settings, completed = results.settings, results.tables["completed"]
    lacks = completed[settings.variables].isna().to_numpy() | was_filled(results)
    known = {
        name: pd.Categorical.from_codes(-lacks[:, at].astype(np.int8), pd.Index(["known"]))
        for at, name in enumerate(settings.variables)
    }
    linkages = completed[settings.imputation].nunique() if settings.imputation else 1
    levels = dict.fromkeys(settings.variables, ("known",))
    return Seen(
        completed.assign(**known),
        np.ones(len(completed)),
        levels,
        linkages,
        settings.linkage_columns,
    )


def was_filled(results: Results[TSettings]) -> Bools:
    """(rows of the completed table, variables)."""
    settings = results.settings
    completed, imputed = results.tables["completed"], results.tables["imputed"]
    ids = settings.outputs["completed"].names(Role.GROUP, Role.ROW_ID)
    places = completed[ids].assign(value=np.arange(len(completed)))
    gaps = imputed[[*ids, "variable"]].merge(places, on=ids)
    filled = np.zeros((len(completed), len(settings.variables)), dtype=bool)
    filled[gaps["value"], pd.Index(settings.variables).get_indexer(pd.Index(gaps["variable"]))] = (
        True
    )
    return filled


def series(results: Results[TSettings]) -> list[Series]:
    """Each location, back on the variable's own scale, where it is the model's median."""
    estimates, scales = results.tables["estimates"], transforms(results)
    locations = estimates[estimates["parameter"] == "location"]
    found = []
    for name in results.settings.variables[:_MAX_SERIES]:
        rows = locations[locations["variable"] == name]
        if name in scales:
            values = rows[["estimate", "ci_lower", "ci_upper", "naive"]].astype(float)
            back = np.exp(values) - (scales[name] == "log1p")
            rows = rows.assign(**{str(column): back[column] for column in back})
        title = f"typical value of {results.label(name)}"
        found.append(Series(title, rows, Unit.NUMBER, results.symbol(name), axis=name))
    return found


def transforms(results: Results[TSettings]) -> dict[str, str]:
    """The variables that were fitted on another scale, each with its transform."""
    settings = results.settings
    chosen = zip(settings.variables, settings.each_variable(settings.transform), strict=True)
    return {name: transform for name, transform in chosen if transform not in (None, "none")}


def gaps(results: Results[TSettings]) -> Table:
    """How much each variable lacked. Groups with no estimate leave their gaps unfilled."""
    completed, variables = results.tables["completed"], results.settings.variables
    filled = results.tables["imputed"].groupby("variable", observed=True)["value"]
    sizes, medians = filled.count(), filled.median()
    shown = (
        variables if len(variables) <= results.room.max_rows else variables[: results.room.few_rows]
    )
    rows = []
    for name in shown:
        known = completed[name].count() - sizes.get(name, 0)
        missing = percent(len(completed) - known, len(completed))
        rows.append(
            [
                results.label(name),
                count(known),
                missing,
                count(sizes.get(name, 0)),
                number(medians.get(name)),
            ]
        )
    note = f"The first {len(shown)} of {len(variables)} variables." if shown != variables else ""
    header = ["variable", "observed", "missing", "filled", "median filled"]
    return Table("Gaps", header, rows, note=note)


def parameters(results: Results[TSettings]) -> Table:
    estimates = results.tables["estimates"]
    df = results.settings.df
    shown = ["df", "location"] if df == "estimate" else ["location"]
    order = {"parameter": shown, "variable": results.settings.variables}
    excerpt = results.excerpt(estimates[estimates["parameter"].isin(shown)], order)
    excerpt = cut_short(results, excerpt)
    scaled = {name: f"{each}({results.label(name)})" for name, each in transforms(results).items()}
    names = [
        "degrees of freedom" if pd.isna(name) else scaled.get(name, results.label(name))
        for name in excerpt.rows["variable"]
    ]
    keys = pd.DataFrame({"parameter": names}, index=excerpt.rows.index)
    fixed = "" if df == "estimate" else f", with df fixed at {df:g}"
    title = f"Each variable's location{fixed}"
    return estimate_listing(results, title, excerpt, keys, shares=False)
