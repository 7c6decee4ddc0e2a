"""What a reader is told of a t analysis. It shows no single row, and ids only match rows."""

import math

import numpy as np
import pandas as pd

from emfit.arrays import Bools

from ...outputs.blocks import (
    Heading,
    Histograms,
    Item,
    Section,
    Series,
    SideBySide,
    Table,
    Unit,
    count,
    counted,
    in_words,
    number,
    percent,
)
from ...outputs.declaration import Role
from ...outputs.seen import Seen
from ..describing import methods as shared
from ..describing.grids import cut_short, estimate_listing
from ..describing.sections import convergence, gaps, patterns
from ..describing.status import completeness
from ..results import Results
from .settings import TSettings

_MAX_SERIES = 15
_MAX_HISTOGRAMS = 9
_DRAWN = {"matched": "predictive mean matching with local residuals", "model": "model-based draws"}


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
    lacks = completed[settings.variables].isna().to_numpy() | _was_filled(results)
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


def _was_filled(results: Results[TSettings]) -> Bools:
    """(rows of the completed table, variables)."""
    settings = results.settings
    completed, imputed = results.tables["completed"], results.tables["imputed"]
    ids = settings.outputs["completed"].names(Role.GROUP, Role.ROW_ID)
    places = completed[ids].assign(value=np.arange(len(completed)))
    gaps = imputed[[*ids, "variable"]].merge(places, on=ids)
    filled = np.zeros((len(completed), len(settings.variables)), dtype=bool)
    variable = pd.Index(settings.variables).get_indexer(pd.Index(gaps["variable"]))
    filled[gaps["value"], variable] = True
    return filled


def series(results: Results[TSettings]) -> list[Series]:
    """Each location, back on the variable's own scale, where it is the model's median."""
    estimates, scales = results.tables["estimates"], _transforms(results)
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


def _transforms(results: Results[TSettings]) -> dict[str, str]:
    """The variables that were fitted on another scale, each with its transform."""
    settings = results.settings
    chosen = zip(settings.variables, settings.each_variable(settings.transform), strict=True)
    return {name: transform for name, transform in chosen if transform not in (None, "none")}


def _transformed_labels(results: Results[TSettings]) -> dict[str, str]:
    return {name: f"{each}({results.label(name)})" for name, each in _transforms(results).items()}


def _gaps(results: Results[TSettings]) -> Table:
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


def _parameters(results: Results[TSettings]) -> Table:
    estimates = results.tables["estimates"]
    df = results.settings.df
    shown = ["df", "location"] if df == "estimate" else ["location"]
    order = {"parameter": shown, "variable": results.settings.variables}
    excerpt = results.excerpt(estimates[estimates["parameter"].isin(shown)], order)
    excerpt = cut_short(results, excerpt)
    scaled = _transformed_labels(results)
    names = [
        "degrees of freedom" if pd.isna(name) else scaled.get(name, results.label(name))
        for name in excerpt.rows["variable"]
    ]
    keys = pd.DataFrame({"parameter": names}, index=excerpt.rows.index)
    fixed = "" if df == "estimate" else f", with df fixed at {df:g}"
    title = f"Each variable's location{fixed}"
    return estimate_listing(results, title, excerpt, keys, shares=False)


def details(results: Results[TSettings]) -> list[Section]:
    by_variable = gaps(results) if results.withheld else _gaps(results)
    return [
        Section(Heading.MISSING, [SideBySide([by_variable, *patterns(results, "rows")])]),
        Section(Heading.ESTIMATES, [_parameters(results)]),
        Section(Heading.FILLED, _histograms(results)),
        convergence(results),
    ]


def _histograms(results: Results[TSettings]) -> list[Item]:
    values = results.tables["completed"][results.settings.variables]
    filled = _was_filled(results)
    counts = pd.Series(filled.sum(axis=0))
    shown = counts[counts > 0].nlargest(_MAX_HISTOGRAMS).index.sort_values()
    if shown.empty:
        return []
    transforms, drawn = _transforms(results), {}
    for at in shown:
        name, column = values.columns[at], values.iloc[:, at].to_numpy(float)
        title = results.label(name)
        if transforms.get(name) == "log1p":
            title, column = f"log1p({title})", np.log1p(column)
        observed = column[~filled[:, at] & ~np.isnan(column)]
        drawn[title if title not in drawn else name] = (
            observed,
            column[filled[:, at]],
            transforms.get(name) == "log",
        )
    caption = (
        "The middle 99% of values, each histogram scaled to the same area. Filled values are "
        "means of their predictive distributions, so they vary less than observed ones."
    )
    if (counts > 0).sum() > len(shown):
        caption += f" These are the {len(shown)} variables with most filled values."
    return [Histograms(drawn, caption=caption)]


def methods(results: Results[TSettings]) -> list[str]:
    settings = results.settings
    if settings.df == "estimate":
        model = "t distribution, with its degrees of freedom estimated (Liu and Rubin, 1995)"
    elif math.isinf(settings.df):
        model = "normal distribution"
    else:
        model = f"t distribution with {settings.df:g} degrees of freedom (Liu and Rubin, 1995)"
    variables = in_words(map(results.label, settings.variables), 30)
    said = [
        f"We modelled {variables} in {results.size('row')}{shared.complete(results)} "
        f"by a multivariate {model}."
    ]
    if scaled := _transformed_labels(results):
        said.append(f"Transformed variables entered as {in_words(scaled.values(), 30)}.")
    said += [
        _algorithm(results),
        shared.at_random(results, "row"),
        "The model also assumes independent rows and, on the fitted scale, linear relations with "
        "symmetric errors.",
        shared.groups(results),
        "Standard errors come from the observed information.",
    ]
    if settings.imputation:
        said.append(
            "They were combined over the stacked linkages by Rubin's rules, and counts are those "
            "of an average linkage."
        )
    said.append(
        f"Each gap was filled with its conditional mean, with a {results.confidence} predictive "
        "interval. For a transformed, skewed or bounded variable, that mean came from the rows "
        "with the nearest predictions, within classes that the predictors were found to set apart."
    )
    if settings.copies:
        said.append(
            f"Multiple imputation gave {counted(settings.copies, 'completed data set')} "
            f"by {_DRAWN[settings.draws]} (seed {settings.seed})."
        )
    return [*said, "Naive estimates come from the same model, fitted to complete rows only."]


def _algorithm(results: Results[TSettings]) -> str:
    options = results.settings.fit_options()
    if options.method in ("auto", "em"):
        kind = "the EM algorithm" if options.method == "em" else "accelerated ECME, a form of EM"
        return f"The likelihood of all observed values was maximised by {kind}."
    kind = "stochastic EM"
    if options.method == "mcem":
        kind = f"Monte Carlo EM with {counted(options.setting('samples'), 'draw')} in each E-step"
    return (
        f"Parameters were estimated by {kind}, averaging "
        f"{counted(options.setting('iterations'), 'iteration')} after a burn-in of "
        f"{count(options.setting('burn_in'))} (seed {options.seed})."
    )
