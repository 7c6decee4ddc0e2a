"""What is said of a latent analysis: its findings, details and methods."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import islice

import numpy as np
import pandas as pd

from emfit.latent.misfit import MISFIT_LEVEL

from ...outputs.blocks import (
    Heading,
    Section,
    Series,
    SideBySide,
    Standing,
    Table,
    Unit,
    count,
    counted,
    fixed,
    in_words,
    label,
    p_value,
)
from ...outputs.seen import Seen
from ..describing import methods as shared
from ..describing.grids import cut_short, estimate_listing, listing
from ..describing.sections import gaps, patterns, simulated
from ..describing.series import MAX_SERIES
from ..describing.status import HARMLESS
from ..results import Order, Results, values_in_order
from ..table import counts
from ..table import summary as table
from ..table.counts import levels
from .settings import LatentSettings


def seen(results: Results[LatentSettings]) -> Seen:
    """The records, with their estimated numbers in the table and under each report's errors."""
    settings, order, groups = results.settings, levels(results), results.fit
    records, sizes = counts.seen(results), groups["n"].to_numpy(float)
    cells = results.placed(results.apart(results.tables["estimates"]), groups)
    n = cells["estimate"].fillna(0).to_numpy(float) * sizes[cells.index]
    implied = [Seen(cells, n.round(), order)]
    truth = pd.Index(order[settings.truth])
    classes = np.zeros((len(groups), len(truth)))
    np.add.at(classes, (cells.index, truth.get_indexer(pd.Index(cells[settings.truth]))), n)
    rows = results.placed(results.apart(results.tables["accuracy"]), groups)
    for report in settings.reports:
        own = rows[rows["report"] == report]
        n = classes[own.index, truth.get_indexer(pd.Index(own["true_level"]))]
        named = own.assign(**{settings.truth: own["true_level"], report: own["reported_level"]})
        pair = {settings.truth: order[settings.truth], report: records.levels[report]}
        n = n * own["estimate"].fillna(0).to_numpy(float)
        implied.append(Seen(named, n.round(), pair, tied=True))
    inferred = {settings.truth: settings.reports}
    return replace(records, shares_show_gaps=False, inferred=inferred, implied=implied)


def findings(results: Results[LatentSettings]) -> Iterable[str]:
    return () if table.asks_for_more(results) else table.findings(results)


def cautions(results: Results[LatentSettings]) -> Iterator[str]:
    if not _is_tested(results) and results.fit["status"].isin(HARMLESS).any():
        yield (
            "Nothing in these data tests the model, so the estimates rest on the assumption that "
            "the reports err independently."
        )


def _is_tested(results: Results[LatentSettings]) -> bool:
    """Whether the model left a degree of freedom for either of its tests, in any group."""
    fit = results.fit
    return set(fit["deviance_df"].dropna()) != {0} and any(
        (fit[test].notna() | results.is_withheld(fit, test)).any()
        for test in ("pair_p_value", "p_value")
    )


def series(results: Results[LatentSettings]) -> list[Series]:
    """The table and the reports' accuracies, unless the job asks for more than those."""
    accuracies = list(islice(_correct(results), MAX_SERIES))
    if results.keys or table.asks_for_more(results):
        accuracies = [replace(each, standing=Standing.CONTEXT) for each in accuracies]
    return accuracies if table.asks_for_more(results) else [*table.series(results), *accuracies]


def _estimates(results: Results[LatentSettings]) -> Table:
    order = levels(results)
    excerpt = cut_short(results, results.excerpt(results.tables["estimates"], order), "estimate")
    title = "The share in each cell"
    return estimate_listing(results, title, excerpt, excerpt.rows[list(order)], True)


def _accuracy(results: Results[LatentSettings]) -> Table:
    """How often each report is right or, for unnamed classes, what it gives in each."""
    settings, rows = results.settings, _shown(results)
    order: Order = {"report": settings.reports, "true_level": levels(results)[settings.truth]}
    if settings.classes:
        order = {**order, "reported_level": values_in_order(rows["reported_level"])}
    excerpt = cut_short(results, results.excerpt(rows, order))
    keys = excerpt.rows[list(order)].astype(object)
    keys["report"] = keys["report"].map(results.label)
    keys = keys.rename(columns={"true_level": settings.truth, "reported_level": "gives"})
    title = "What each report gives" if settings.classes else "How often each report is right"
    return estimate_listing(results, title, excerpt, keys, True)


def _model_fit(results: Results[LatentSettings]) -> Table:
    excerpt = results.excerpt(results.fit, {})
    rows = excerpt.rows
    reached = zip(rows["starts_at_maximum"], rows["starts"], strict=True)
    columns = {
        "starts at the top": [f"{count(some)} of {count(tried)}" for some, tried in reached],
        "BIC": [fixed(value, 1) for value in rows["bic"]],
        "table p": list(map(p_value, rows["p_value"])),
        "most alike": [label(pair, "-") for pair in rows["pair"]],
        "pair p": list(map(p_value, rows["pair_p_value"])),
    }
    return listing(results, "The fit, and its tests", excerpt, rows[[]], columns)


def _correct(results: Results[LatentSettings]) -> Iterator[Series]:
    """For named classes, each report's chance of giving each true level."""
    if results.settings.classes:
        return
    parts = _shown(results).groupby(["report", "true_level"], sort=False, observed=True)
    for (report, level), rows in parts:
        people = results.people({results.settings.truth: level})
        name = f"chance that {results.label(str(report))} is right about {people}"
        yield Series(name, rows, Unit.SHARE, standing=Standing.LISTED, axis="accuracy")


def _shown(results: Results[LatentSettings]) -> pd.DataFrame:
    rows = results.tables["accuracy"]
    if results.settings.classes:
        return rows
    return rows[rows["true_level"].to_numpy(object) == rows["reported_level"].to_numpy(object)]


def details(results: Results[LatentSettings]) -> list[Section]:
    missing = [gaps(results, "By column"), *patterns(results, "records")]
    return [
        Section(Heading.ESTIMATES, [_estimates(results)]),
        Section(Heading.ACCURACY, [_accuracy(results), _model_fit(results)]),
        Section(Heading.MISSING, [SideBySide(missing)]),
        simulated(results, levels(results), "record", "complete"),
    ]


def methods(results: Results[LatentSettings]) -> list[str]:
    settings, stacked = results.settings, counts.linkages(results)
    truth = results.label(settings.truth)
    classes = f" with {counted(settings.classes, 'unnamed level')}" if settings.classes else ""
    independent = "each other"
    if pairs := "; ".join(in_words(map(results.label, pair)) for pair in settings.dependent):
        independent += f" (except for {pairs})"
    within = in_words(map(results.label, settings.accuracy_variables), 30)
    unrelated = [name for name in settings.variables if name not in settings.accuracy_variables]
    if unrelated:
        independent += f" and of {in_words(map(results.label, unrelated), 30)}"
    return [
        f"We took {truth} as a hidden variable{classes}, of which "
        f"{in_words(map(results.label, settings.reports), 30)} are reports with errors, and fitted "
        f"a latent class model to {table.sample(results).removesuffix(',')}.",
        f"Given {truth}, the reports were taken to be independent of {independent}.",
        f"Their accuracies could differ by {within}." if within else "",
        f"Each pair of reports was tested for agreement beyond that, at p = {MISFIT_LEVEL:g}."
        if _is_tested(results)
        else "The data left no way to test the reports' independence.",
        f"The likelihood was maximised by {shared.algorithm(results)}, from at least "
        f"{counted(results.fit['starts'].min(), 'starting point')}.",
        "The accuracies were fitted with the outcome, cut into strata, as one more variable."
        if settings.outcome
        else "",
        f"The table was completed by {table.CHAIN}. {table.chain_methods(results)}"
        if table.is_chained(results)
        else "",
        table.question_methods(results),
        shared.at_random(results, "record"),
        table.group_methods(results),
        shared.overall(results),
        shared.linkages(results, stacked),
        shared.survey(results),
        f"Standard errors and {results.confidence} intervals include the uncertainty of the "
        "accuracies. Intervals for shares are Wilson's, with the curvature of a fit that adds up "
        "to half a record to each cell.",
        "" if settings.classes else f"Naive estimates take {settings.naive.name} as the truth.",
    ]
