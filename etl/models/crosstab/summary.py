"""The summary of a crosstab."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from ...outputs.blocks import (
    Item,
    Note,
    Series,
    SideBySide,
    Table,
    count,
    counted,
    in_words,
    number,
    percent,
    share,
)
from ...outputs.frames import ESTIMATE_COLUMNS
from ..describing import grids
from ..describing.grids import (
    can_cross,
    crossed,
    cut_short,
    estimate_listing,
    listing,
    span,
    statistic_series,
)
from ..results import Order, Results
from ..table.counts import as_observed, levels
from ..table.shares import asks_for_more, table_findings, table_series
from .settings import CrosstabSettings

# An estimate below this is a zero that the fit has not quite reached.
_NEGLIGIBLE = 1e-6


def findings(results: Results[CrosstabSettings]) -> Iterable[str]:
    return () if _is_a_step(results) else table_findings(results, bool(_statistics(results)))


def cautions(results: Results[CrosstabSettings]) -> Iterator[str]:
    if not results.keys and not _is_a_step(results):
        yield from (note.text for note in unseen_cells(results))


def series(results: Results[CrosstabSettings]) -> list[Series]:
    settings = results.settings
    if _is_a_step(results):
        is_asked = settings.reference or settings.agreement
        return _statistics(results) if is_asked else []
    return [*_statistics(results), *table_series(results)]


def answer(results: Results[CrosstabSettings]) -> Iterator[Item]:
    order, simulated = levels(results), results.tables["simulated"]
    if results.keys:
        return
    if "simulate" in results.settings.model_fields_set and can_cross(results, order):
        title = f"Completed, as {counted(results.settings.simulate, 'simulated record')}"
        whole = [crossed(results, title, simulated, order)] if len(simulated) else []
        yield SideBySide([*as_observed(results), *whole])
    elif len(order) > 1 and not _is_a_step(results) and not results.room.is_page:
        yield completed(results)


def _is_a_step(results: Results[CrosstabSettings]) -> bool:
    return asks_for_more(results) or bool(results.settings.reference)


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
        if not isinstance(effect.outcome, str):
            event = settings.located(order, *next(iter(effect.outcome.items())), "effects")[1]
    if baseline == event:
        stats = pd.concat([stats[~rows], _reciprocal(stats[rows])])
        results = replace(results, tables={**results.tables, "stats": stats})
    (first, compared), (second, events) = list(order.items())[:: -1 if exposure else 1]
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
    return [replace(table, note=f"{table.note} {note}".strip()) for table in tables]


def completed(results: Results[CrosstabSettings], bounds: bool = False) -> Table:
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
    title = "Completed: the share in each cell (naive: complete cases only)"
    return estimate_listing(
        results, title, excerpt, rows[list(order)], True, more if bounds else None
    )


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


def definitions(order: Order) -> dict[str, str]:
    """The statistics whose value depends on the order of the levels, in words."""
    if [len(each) for each in order.values()] != [2, 2]:
        return {}
    (first, (baseline, exposed)), (second, (_, event)) = order.items()
    return {
        "odds_ratio": f"The odds of {second} = {event} where {first} = {exposed}, over the odds "
        f"where {first} = {baseline}."
    }
