"""A latent analysis's part of the page."""

from dataclasses import replace

from emfit.latent.misfit import MISFIT_LEVEL

from ...outputs.blocks import Heading, Section, SideBySide, count, counted, in_words, percent
from ..describing import methods as shared
from ..describing.results import Results
from ..describing.sections import patterns, plotted, simulated
from ..table import counts
from . import summary
from .settings import LatentSettings


def sections(results: Results[LatentSettings]) -> list[Section]:
    unknown, n = counts.unknowns(results)
    missing = [
        replace(counts.gaps(results), title="By column"),
        patterns(unknown.rename(columns=results.label), n, "records"),
    ]
    return [
        Section(Heading.ESTIMATES, plotted(results, summary.estimates(results))),
        Section(
            Heading.ACCURACY,
            [*plotted(results, summary.accuracy(results)), summary.model_fit(results)],
        ),
        Section(Heading.MISSING, [SideBySide(missing)]),
        simulated(results, counts.levels(results), "record", "complete"),
    ]


def methods(results: Results[LatentSettings]) -> list[str]:
    settings, stacked = results.settings, counts.linkages(results)
    n, complete = results.fit[["n", "n_complete"]].sum()
    truth = results.label(settings.truth)
    classes = f" with {counted(settings.classes, 'unnamed level')}" if settings.classes else ""
    pairs = "; ".join(in_words(map(results.label, pair)) for pair in settings.dependent)
    others = in_words(map(results.label, settings.variables), 30)
    tested = results.fit["pair_p_value"].notna().any()
    return [
        f"We took {truth} as a hidden variable{classes}, of which "
        f"{in_words(map(results.label, settings.reports), 30)} are reports with errors, and fitted "
        f"a latent class model to {counted(n, 'record')}{' per linkage' * (stacked > 1)}, of which "
        f"{count(complete)} ({percent(complete, n)}) were complete.",
        f"Given {truth}, the reports were taken to be independent of each other"
        f"{f' (except for {pairs})' * bool(pairs)}{f' and of {others}' * bool(others)}.",
        f"Each pair of reports was tested for agreement beyond that, at p = {MISFIT_LEVEL:g}."
        if tested
        else "The data left no way to test the reports' independence.",
        f"The likelihood was maximised by {shared.algorithm(results)}, from at least "
        f"{counted(results.fit['starts'].min(), 'starting point')}.",
        shared.at_random(results, "record"),
        shared.groups(results),
        shared.overall(results),
        shared.linkages(stacked),
        shared.survey(results),
        f"Standard errors and {shared.level(results)} intervals include the uncertainty of the "
        "accuracies. Intervals for shares are Wilson's, with the curvature of a fit that adds up "
        "to half a record to each cell.",
        "" if settings.classes else f"Naive estimates take {settings.naive.name} as the truth.",
    ]
