"""A crosstab's details and methods."""

from ...outputs.blocks import (
    Heading,
    Item,
    Section,
    SideBySide,
    counted,
    in_words,
)
from ..describing import methods as shared
from ..describing.sections import (
    convergence,
    gaps,
    patterns,
    simulated,
)
from ..results import Results
from ..table import counts
from ..table import methods as table
from . import summary
from .settings import CrosstabSettings


def details(results: Results[CrosstabSettings]) -> list[Section]:
    settings, order = results.settings, counts.levels(results)
    remark = "The log-likelihood leaves out the pseudo-counts, so it need not rise."
    missing = [gaps(results), *patterns(results, "records")]
    estimates: list[Item] = [
        *([] if [*summary.cautions(results)] else summary.unseen_cells(results)),
        summary.completed(results, bounds=True),
        *summary.statistics(results),
        *summary.model_fit(results),
    ]
    return [
        Section(Heading.MISSING, [SideBySide([*missing, *counts.as_observed(results)])]),
        Section(Heading.ESTIMATES, estimates),
        simulated(results, order, "record", "complete"),
        convergence(results, order, remark if settings.add or settings.prior else ""),
    ]


def methods(results: Results[CrosstabSettings]) -> list[str]:
    settings = results.settings
    stacked = counts.linkages(results)
    model = "a saturated multinomial model"
    if isinstance(settings.terms, int):
        model = f"a log-linear model with every term of up to {counted(settings.terms, 'variable')}"
    elif settings.terms is not None:
        terms = in_words((" × ".join(term) for term in settings.terms if len(term) > 1), 30)
        model = f"a log-linear model with all main effects{f' and the terms {terms}' * bool(terms)}"
    fitting = f"(Schafer, 1997). The likelihood was maximised by {shared.algorithm(results)}."
    if table.is_chained(results):
        model = table.CHAIN + f", with {model} for the table," * settings.has_terms
        fitting = f"(Ibrahim, 1990). {table.chain(results)}"
    sentences = [
        f"We estimated the {'joint ' * (len(settings.variables) > 1)}distribution of "
        f"{in_words(map(results.label, settings.variables), 30)} from {results.size('record')}"
        f"{' per linkage' * (stacked > 1)}{shared.complete(results)} by fitting {model} to "
        "complete and incomplete records alike "
        f"{fitting}",
        table.questions(results),
        shared.at_random(results, "record"),
        "Recorded values were taken to be right.",
        table.groups(results),
        shared.overall(results),
    ]
    if settings.impossible:
        cells = (
            " with ".join(f"{name} = {level}" for name, level in cell.items())
            for cell in settings.impossible
        )
        sentences.append(f"Cells where {'; or '.join(cells)} were fixed at zero.")
    if settings.add:
        sentences.append(
            f"Before fitting, {settings.add:g} was added to the count of every combination of "
            f"levels and unknowns{', once for all linkages' * (stacked > 1)}."
        )
    if settings.prior:
        sentences.append(
            "Estimates are posterior modes under a Dirichlet prior that adds "
            f"{settings.prior:g} to every cell."
        )
    sentences.append(shared.linkages(results, stacked))
    return [*sentences, shared.survey(results), _intervals(results), *_checks(results)]


def _intervals(results: Results[CrosstabSettings]) -> str:
    cells = results.tables["estimates"]
    if cells["ci_lower"].isna().all() and not results.is_withheld(cells).any():
        return "No intervals were computed for the cells."
    errors = "Standard errors rest on the observed information. " * (not table.is_chained(results))
    return (
        f"{'' if results.settings.design_columns else errors}The {results.confidence} intervals "
        "for cells were formed on the logit scale. Where a cell had fewer than five complete "
        "cases, they allowed for the skewness of the few records, much as mid-p limits do."
    )


def _checks(results: Results[CrosstabSettings]) -> list[str]:
    settings = results.settings
    sentences = ["Naive estimates use complete records only."]
    if results.detail:
        sentences.append(
            "The bounds give the share known to be in a cell and the share that could be, and "
            "assume nothing about the gaps."
        )
    if settings.reference:
        sentences.append(
            f"Sensitivity, specificity and predictive values take {settings.reference} as the "
            f"truth and {settings.positive} as positive."
        )
    return sentences
