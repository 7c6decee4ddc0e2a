"""A multivariate t's details and methods. Ids only match rows here, and are never shown."""

import math

import numpy as np
import pandas as pd

from ...outputs.blocks import (
    Heading,
    Histograms,
    Item,
    Section,
    SideBySide,
    count,
    counted,
    in_words,
)
from ..describing import methods as shared
from ..describing.sections import convergence, gaps, patterns
from ..results import Results
from . import summary
from .settings import TSettings

_MAX_HISTOGRAMS = 9
_DRAWN = {"matched": "predictive mean matching with local residuals", "model": "model-based draws"}


def details(results: Results[TSettings]) -> list[Section]:
    by_variable = gaps(results) if results.withheld else summary.gaps(results)
    return [
        Section(Heading.MISSING, [SideBySide([by_variable, *patterns(results, "rows")])]),
        Section(Heading.ESTIMATES, [summary.parameters(results)]),
        Section(Heading.FILLED, _histograms(results)),
        convergence(results),
    ]


def _histograms(results: Results[TSettings]) -> list[Item]:
    values, filled = (
        results.tables["completed"][results.settings.variables],
        summary.was_filled(results),
    )
    counts = pd.Series(filled.sum(axis=0))
    shown = counts[counts > 0].nlargest(_MAX_HISTOGRAMS).index.sort_values()
    if shown.empty:
        return []
    transforms, drawn = summary.transforms(results), {}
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
    scales = [
        f"{each}({results.label(name)})" for name, each in summary.transforms(results).items()
    ]
    variables = in_words(map(results.label, settings.variables), 30)
    return [
        f"We modelled {variables} in {results.size('row')}{shared.complete(results)} "
        f"by a multivariate {model}.",
        f"Transformed variables entered as {in_words(scales, 30)}." * bool(scales),
        _algorithm(results),
        shared.at_random(results, "row"),
        "The model also assumes independent rows and, on the fitted scale, linear relations with "
        "symmetric errors.",
        shared.groups(results),
        "Standard errors come from the observed information.",
        "They were combined over the stacked linkages by Rubin's rules, and counts are those of "
        "an average linkage." * bool(settings.imputation),
        f"Each gap was filled with its conditional mean, with a {results.confidence} predictive "
        "interval. For a transformed, skewed or bounded variable, that mean came from the rows "
        "with the nearest predictions, within classes that the predictors were found to set apart.",
        f"Multiple imputation gave {counted(settings.copies, 'completed data set')} "
        f"by {_DRAWN[settings.draws]} (seed {settings.seed})." * bool(settings.copies),
        "Naive estimates come from the same model, fitted to complete rows only.",
    ]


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
