"""A latent analysis's details and methods."""

from emfit.latent.misfit import MISFIT_LEVEL

from ...outputs.blocks import Heading, Section, SideBySide, counted, in_words
from ..describing import methods as shared
from ..describing.sections import gaps, patterns, simulated
from ..results import Results
from ..table import counts
from ..table import methods as table
from . import summary
from .settings import LatentSettings


def details(results: Results[LatentSettings]) -> list[Section]:
    missing = [gaps(results, "By column"), *patterns(results, "records")]
    return [
        Section(Heading.ESTIMATES, [summary.estimates(results)]),
        Section(Heading.ACCURACY, [summary.accuracy(results), summary.model_fit(results)]),
        Section(Heading.MISSING, [SideBySide(missing)]),
        simulated(results, counts.levels(results), "record", "complete"),
    ]


def methods(results: Results[LatentSettings]) -> list[str]:
    settings, stacked = results.settings, counts.linkages(results)
    truth = results.label(settings.truth)
    classes = f" with {counted(settings.classes, 'unnamed level')}" if settings.classes else ""
    pairs = "; ".join(in_words(map(results.label, pair)) for pair in settings.dependent)
    within = in_words(map(results.label, settings.accuracy_variables), 30)
    unrelated = [name for name in settings.variables if name not in settings.accuracy_variables]
    others = in_words(map(results.label, unrelated), 30)
    return [
        f"We took {truth} as a hidden variable{classes}, of which "
        f"{in_words(map(results.label, settings.reports), 30)} are reports with errors, and fitted "
        f"a latent class model to {results.size('record')}{' per linkage' * (stacked > 1)}"
        f"{shared.complete(results).removesuffix(',')}.",
        f"Given {truth}, the reports were taken to be independent of each other"
        f"{f' (except for {pairs})' * bool(pairs)}{f' and of {others}' * bool(others)}.",
        f"Their accuracies could differ by {within}." if within else "",
        f"Each pair of reports was tested for agreement beyond that, at p = {MISFIT_LEVEL:g}."
        if summary.is_tested(results)
        else "The data left no way to test the reports' independence.",
        f"The likelihood was maximised by {shared.algorithm(results)}, from at least "
        f"{counted(results.fit['starts'].min(), 'starting point')}.",
        "The accuracies were fitted with the outcome, cut into strata, as one more variable."
        * bool(settings.outcome),
        f"The table was completed by {table.CHAIN}. {table.chain(results)}"
        if table.is_chained(results)
        else "",
        table.questions(results),
        shared.at_random(results, "record"),
        table.groups(results),
        shared.overall(results),
        shared.linkages(results, stacked),
        shared.survey(results),
        f"Standard errors and {results.confidence} intervals include the uncertainty of the "
        "accuracies. Intervals for shares are Wilson's, with the curvature of a fit that adds up "
        "to half a record to each cell.",
        "" if settings.classes else f"Naive estimates take {settings.naive.name} as the truth.",
    ]
