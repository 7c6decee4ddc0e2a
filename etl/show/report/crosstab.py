"""A crosstab's part of the page."""

from dataclasses import replace

from ..summary import crosstab as summary
from ..summary.blocks import count, counted, in_words, labels, percent
from ..summary.grids import statistics
from ..summary.shown import Results
from . import methods as shared
from . import plots
from .sections import (
    Item,
    Section,
    SideBySide,
    across_groups,
    convergence,
    patterns,
    plotted,
    simulated,
)

TABLES = ("fit", "estimates", "stats", "counts", "simulated", "trace", "margins", "sensitivity")


def sections(results: Results) -> list[Section]:
    settings, order = results.settings, summary.levels(results)
    remark = "The log-likelihood leaves out the pseudo-counts, so it need not rise."
    missing = [
        replace(summary.gaps(results), title="By variable"),
        patterns(*summary.unknowns(results), "records"),
    ]
    estimates = [
        *summary.unseen_cells(results),
        *plotted(results, summary.completed(results, bounds=True)),
        *across_groups(results, order),
        *plotted(results, *statistics(results), *summary.margins(results)),
        *summary.model_fit(results),
    ]
    return [
        Section("What was missing", [SideBySide([*missing, *summary.observed(results)])]),
        Section("Estimates", estimates),
        Section("Sensitivity to gaps that are not random", _tilt(results)),
        simulated(results, order, "record", "complete"),
        convergence(results, order, remark if settings.add or settings.prior else ""),
    ]


def _tilt(results: Results) -> list[Item]:
    if "sensitivity" not in results.tables:
        return []
    excerpt, by_odds = summary.tilted(results)
    cells = labels(excerpt.rows[results.settings.variables])
    # The cells that the tilt moves most are the ones worth a line.
    moved = (
        (by_odds.max(axis=1) - by_odds.min(axis=1)).nlargest(plots.MAX_LINES).index.sort_values()
    )
    names = [
        ": ".join(filter(None, [excerpt.names[excerpt.rows.index[at]], cells[at]])) for at in moved
    ]
    which = "Each cell" if len(moved) == len(cells) else f"The {len(moved)} cells that move most"
    caption = f"{which}, as {' / '.join(results.settings.variables)}."
    return [plots.tilt(names, by_odds.loc[moved], caption), *summary.sensitivity(results)]


def methods(results: Results) -> list[str]:
    settings = results.settings
    n, complete = results.fit[["n", "n_complete"]].sum()
    stacked = summary.linkages(results)
    model = "a saturated multinomial model"
    if settings.terms is not None:
        terms = in_words((" × ".join(term) for term in settings.terms if len(term) > 1), 30)
        model = f"a log-linear model with all main effects{f' and the terms {terms}' * bool(terms)}"
    sentences = [
        f"We estimated the {'joint ' * (len(settings.variables) > 1)}distribution of "
        f"{in_words(settings.variables, 30)} from {counted(n, 'record')}"
        f"{' per linkage' * (stacked > 1)}, of which {count(complete)} ({percent(complete, n)}) "
        f"were complete, by fitting {model} to complete and incomplete records alike "
        f"(Schafer, 1997). The likelihood was maximised by {shared.algorithm(results)}.",
        shared.at_random(results, "record"),
        "Recorded values were taken to be right.",
        shared.groups(results),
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
    if stacked > 1:
        sentences.append(
            f"The {stacked} imputed linkages were stacked for estimation, and variances were "
            "combined by Rubin's rules with Barnard–Rubin degrees of freedom."
        )
    return [*sentences, shared.survey(results), _intervals(results), *_checks(results)]


def _intervals(results: Results) -> str:
    if results.tables["estimates"]["ci_lower"].isna().all():
        return "No intervals were computed for the cells."
    errors = "Standard errors rest on the observed information. "
    return (
        f"{'' if results.settings.design_columns else errors}The {shared.level(results)} intervals "
        "for cells were formed on the logit scale or, for a share too uncertain for that, on the "
        "plain scale. Where a table had an empty cell, they were widened to include Wilson's "
        "interval."
    )


def _checks(results: Results) -> list[str]:
    settings = results.settings
    sentences = [
        "Naive estimates use complete records only. The bounds give the share known to be in a "
        "cell and the share that could be, and assume nothing about the gaps."
    ]
    if settings.reference:
        sentences.append(
            f"Sensitivity, specificity and predictive values take {settings.reference} as the "
            f"truth and {settings.positive} as positive."
        )
    if tilt := settings.tilt:
        sentences.append(
            f"As a sensitivity analysis, the odds of {tilt.variable} = {tilt.level} among records "
            f"that lack it were multiplied by {in_words((f'{odds:g}' for odds in tilt.odds), 30)}."
        )
    if settings.copies:
        sentences.append(
            f"Multiple imputation gave {counted(settings.copies, 'completed data set')}."
        )
    return sentences
