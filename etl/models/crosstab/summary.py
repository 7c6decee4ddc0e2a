"""What is said of a crosstab: its findings, details and methods."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from ...outputs.blocks import (
    Heading,
    Item,
    Note,
    Section,
    Series,
    SideBySide,
    Table,
    count,
    counted,
    fixed,
    in_words,
    number,
    percent,
)
from ...outputs.frames import ESTIMATE_COLUMNS
from ..describing import grids
from ..describing import methods as shared
from ..describing.grids import (
    can_cross,
    crossed,
    cut_short,
    estimate_listing,
    listing,
    span,
    statistic_series,
)
from ..describing.sections import convergence, gaps, patterns, simulated
from ..results import Results
from ..table import summary as table
from ..table.counts import levels, linkages
from .settings import CrosstabSettings

# An estimate below this is a zero that the fit has not quite reached.
_NEGLIGIBLE = 1e-6


def findings(results: Results[CrosstabSettings]) -> Iterable[str]:
    return () if _is_a_step(results) else table.findings(results, bool(_statistics(results)))


def cautions(results: Results[CrosstabSettings]) -> Iterator[str]:
    if not results.keys and not _is_a_step(results):
        yield from (note.text for note in _unseen_cells(results))


def series(results: Results[CrosstabSettings]) -> list[Series]:
    settings = results.settings
    if _is_a_step(results):
        is_asked = settings.reference or settings.agreement
        return _statistics(results) if is_asked else []
    return [*_statistics(results), *table.series(results)]


def answer(results: Results[CrosstabSettings]) -> Iterator[Item]:
    order, simulated = levels(results), results.tables["simulated"]
    if results.keys:
        return
    if "simulate" in results.settings.model_fields_set and can_cross(results, order):
        title = f"Completed, as {counted(results.settings.simulate, 'simulated record')}"
        whole = [crossed(results, title, simulated, order)] if len(simulated) else []
        yield SideBySide([*table.as_observed(results), *whole])
    elif len(order) > 1 and not _is_a_step(results) and not results.room.is_page:
        yield _completed(results)


def _is_a_step(results: Results[CrosstabSettings]) -> bool:
    return table.asks_for_more(results) or bool(results.settings.reference)


def _statistics(results: Results[CrosstabSettings]) -> list[Series]:
    settings, order = results.settings, levels(results)
    if len(order) != 2:
        return []

    def named(results: Results[CrosstabSettings], whose: str, *names: str) -> list[Series]:
        return [replace(x, name=f"{x.name} {whose}") for x in statistic_series(results, *names)]

    between = f"between {in_words(map(results.label, order))}"
    agreement = named(results, between, "agreement", "kappa")
    if settings.reference:
        test = settings.variables[1 - settings.variable(settings.reference, "reference")]
        whose = f"of {results.label(test)} against {results.label(settings.reference)}"
        return [*named(results, whose, "sensitivity", "specificity"), *agreement]
    if settings.reports_one_thing:
        return agreement
    return named(*_with_odds_ratio_turned(results), "odds_ratio")


def _with_odds_ratio_turned(
    results: Results[CrosstabSettings],
) -> tuple[Results[CrosstabSettings], str]:
    """The results with their odds ratio running the way of the first effect, and that way."""
    settings, order, stats = results.settings, levels(results), results.tables["stats"]
    rows = stats["statistic"] == "odds_ratio"
    if [len(each) for each in order.values()] != [2, 2] or not rows.any():
        return results, ""
    exposure, baseline, event = 0, 0, 1
    for effect in settings.effects[:1]:
        exposure, baseline = settings.located(order, effect.exposure, effect.baseline, "effects")
        if effect.event:
            event = settings.located(order, *effect.event, "effects")[1]
    if baseline == event:
        stats = pd.concat([stats[~rows], _reciprocal(stats[rows])])
        results = replace(results, tables={**results.tables, "stats": stats})
    (first, compared), (second, events) = (
        list(order.items())[at] for at in (exposure, 1 - exposure)
    )
    outcome, exposed = ({second: events[event]}, {first: compared[1 - baseline]})
    way = f"of {results.cell(outcome)} for {results.cell(exposed)}"
    return results, f"{way} against {results.level(first, compared[baseline])}"


def _reciprocal(ratios: pd.DataFrame) -> pd.DataFrame:
    """The tables write an infinite ratio or upper limit as NULL, beside a lower limit."""
    values = ratios[list(ESTIMATE_COLUMNS)].astype(float)
    for name in ("estimate", "ci_upper"):
        values[name] = values[name].mask(values[name].isna() & values["ci_lower"].notna(), np.inf)
    turned = (1 / values).rename(columns={"ci_lower": "ci_upper", "ci_upper": "ci_lower"})
    turned["std_error"] = values["std_error"] * turned["estimate"] ** 2
    return ratios.assign(**{str(name): x for name, x in turned.replace(np.inf, np.nan).items()})


def statistics(results: Results[CrosstabSettings]) -> list[Table]:
    results, direction = _with_odds_ratio_turned(results)
    note = f"The odds ratio is that {direction}." if direction else ""
    tables = grids.statistics(results, hidden=results.settings.hidden_statistics)
    return [replace(each, note=f"{each.note} {note}".strip()) for each in tables]


def _completed(results: Results[CrosstabSettings], bounds: bool = False) -> Table:
    order = levels(results)
    excerpt = cut_short(results, results.excerpt(results.tables["estimates"], order), "estimate")
    rows = excerpt.rows
    more = {
        "complete cases": [count(value) for value in rows["n_complete"]],
        "bounds": [
            span(low, high, percent)
            for low, high in rows[["bound_lower", "bound_upper"]].to_numpy()
        ],
    }
    title = "Completed: the share in each cell"
    return estimate_listing(
        results, title, excerpt, rows[list(order)], True, more if bounds else None
    )


def _model_fit(results: Results[CrosstabSettings]) -> list[Table]:
    if "deviance" not in results.fit or results.fit["deviance"].isna().all():
        return []
    excerpt = results.excerpt(results.fit, {})
    rows = excerpt.rows
    columns = {
        "deviance": [number(value) for value in rows["deviance"]],
        "df": [fixed(value, 0) for value in rows["deviance_df"]],
        "p": [number(value) for value in rows["p_value"]],
        "AIC": [fixed(value, 1) for value in rows["aic"]],
    }
    return [listing(results, "Against the saturated model", excerpt, rows[[]], columns)]


def _unseen_cells(results: Results[CrosstabSettings]) -> list[Note]:
    """Cells that hold a share of the estimate although no complete case was seen in them."""
    estimates = results.apart(results.tables["estimates"])
    sizes = estimates["estimate"].to_numpy(float)
    unseen = np.flatnonzero((estimates["n_complete"].to_numpy(float) == 0) & (sizes > _NEGLIGIBLE))
    if not len(unseen):
        return []
    row = estimates.iloc[unseen[sizes[unseen].argmax()]].to_dict()
    estimate, lower, upper = row["estimate"], row["bound_lower"], row["bound_upper"]
    names = [*results.keys, *results.settings.variables]
    where = ", ".join(results.cell({name: row[name]}) for name in names)
    others = f" (as do {len(unseen) - 1:,} more)" if len(unseen) > 1 else ""
    text = (
        f"The cell {where} rests on no complete case{others}, so its {percent(estimate)} comes "
        f"from the model: the data alone allow {percent(lower)} to {percent(upper)}."
    )
    return [Note(text, warning=True)]


def details(results: Results[CrosstabSettings]) -> list[Section]:
    settings, order = results.settings, levels(results)
    remark = "The log-likelihood leaves out the pseudo-counts, so it need not rise."
    missing = [gaps(results), *patterns(results, "records")]
    estimates: list[Item] = [
        *([] if [*cautions(results)] else _unseen_cells(results)),
        _completed(results, bounds=True),
        *statistics(results),
        *_model_fit(results),
    ]
    return [
        Section(Heading.MISSING, [SideBySide([*missing, *table.as_observed(results)])]),
        Section(Heading.ESTIMATES, estimates),
        simulated(results, order, "record", "complete"),
        convergence(results, order, remark if settings.add or settings.prior else ""),
    ]


def methods(results: Results[CrosstabSettings]) -> list[str]:
    settings = results.settings
    stacked = linkages(results)
    model = "a saturated multinomial model"
    if isinstance(settings.terms, int):
        model = f"a log-linear model with every term of up to {counted(settings.terms, 'variable')}"
    elif settings.terms is not None:
        terms = in_words((" × ".join(term) for term in settings.terms if len(term) > 1), 30)
        model = "a log-linear model with all main effects"
        if terms:
            model += f" and the terms {terms}"
    fitting = f"(Schafer, 1997). The likelihood was maximised by {shared.algorithm(results)}."
    if table.is_chained(results):
        model = f"{table.CHAIN}, with {model} for the table," if settings.has_terms else table.CHAIN
        fitting = f"(Ibrahim, 1990). {table.chain_methods(results)}"
    what = "joint distribution" if len(settings.variables) > 1 else "distribution"
    sentences = [
        f"We estimated the {what} of {in_words(map(results.label, settings.variables), 30)} from "
        f"{table.sample(results)} by fitting {model} to complete and incomplete records alike "
        f"{fitting}",
        table.question_methods(results),
        shared.at_random(results, "record"),
        "Recorded values were taken to be right.",
        table.group_methods(results),
        shared.overall(results),
    ]
    if settings.impossible:
        cells = (
            " with ".join(f"{name} = {level}" for name, level in cell.items())
            for cell in settings.impossible
        )
        sentences.append(f"Cells where {'; or '.join(cells)} were fixed at zero.")
    if settings.add:
        once = ", once for all linkages" if stacked > 1 else ""
        sentences.append(
            f"Before fitting, {settings.add:g} was added to the count of every combination of "
            f"levels and unknowns{once}."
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
    is_plain = not (table.is_chained(results) or results.settings.design_columns)
    errors = "Standard errors rest on the observed information. " if is_plain else ""
    return (
        f"{errors}The {results.confidence} intervals "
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
