"""`NAME_effects`: crude and adjusted effects of an exposure."""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from emfit.effects import Effect

from ...outputs import frames
from ...outputs.blocks import in_words
from ...outputs.declaration import Basis, Column, Needs, Output, Role
from ...outputs.standard import estimate_columns
from ...values.columns import positions
from ..describing import effects as describing
from ..part import Part, Tables
from ..results import Results
from .completed import CompletedTable
from .settings import TableAnalysis


def key_columns(settings: TableAnalysis) -> list[Column]:
    """Those that say which effect a row is of."""
    keys = {
        "outcome": "The event, as in died = Y, or the numeric outcome.",
        "exposure": "The variable whose effect this is.",
        "level": "The exposure's level that is compared with the baseline.",
        "baseline": "The level that it is divided by, or that is taken from it.",
        "adjusted_for": "The adjusters, or NULL for the crude effect.",
    }
    if _has_modifier(settings):
        keys["within"] = "The modifier, or NULL for the effect in all records."
        keys["within_level"] = "The modifier's level whose records these are."
    return [Role.KEY.column(*each) for each in keys.items()]


def _has_modifier(settings: TableAnalysis) -> bool:
    return any(each.within for each in settings.effects)


def _outputs(settings: TableAnalysis) -> Iterator[Output]:
    if not settings.effects:
        return
    tilted = settings.tilting is not None
    odds = Role.KEY.column("odds", "The tilt's factor. 1 is missing at random.")
    tipping = Role.ESTIMATE.column(
        "tipping_odds",
        "At odds of 1: the nearest odds at which a limit of the interval crosses no effect. NULL "
        "if there is none from 1/100 to 100.",
        Needs.PATTERNS,
    )
    modified = Role.ESTIMATE.column(
        "p_modification",
        "Against the same effect, on this measure's scale, in every level of the modifier.",
        Needs.CELLS,
    )
    columns = [
        *key_columns(settings),
        Role.KEY.column(
            "measure",
            "risk_ratio, risk_difference, odds_ratio, mean_ratio, mean_difference, "
            "attributable_total or attributable_fraction.",
        ),
        *([odds] if tilted else []),
        *estimate_columns(
            "The effect in the completed table.",
            "The same regression on the records that have every column that it uses."
            + settings.naive.caveat,
        ),
        Role.ESTIMATE.column("p_value", "Two-sided, against no effect.", Needs.CELLS),
        *([modified] if _has_modifier(settings) else []),
        Role.ESTIMATE.column(
            "missing_information",
            "The share of the variance that is due to the gaps.",
            Needs.PATTERNS,
        ),
        *([tipping] if tilted else []),
        Role.DIAGNOSTIC.column(
            "status",
            "ok; separated, for a ratio of zero or infinity; or unidentified.",
            Needs.CELLS,
        ),
    ]
    description = "The effects, with one row for each level and measure."
    yield Output("effects", description, columns, rests_on=partial(effect_basis, settings))


def effect_basis(settings: TableAnalysis, row: Mapping[str, Any]) -> Basis:
    """The exposure against the outcome. A coefficient does not give back the adjusters' cells."""
    events = [
        (name, row["outcome"].removeprefix(f"{name} = "))
        for name in settings.table_variables
        if row["outcome"].startswith(f"{name} = ")
    ]
    levels = [(row["exposure"], row["level"]), (row["exposure"], row["baseline"]), *events]
    if row.get("within"):
        levels.append((row["within"], row["within_level"]))
    # Two means that differ by one record's would give that record's value.
    adjusters = [] if events else (row["adjusted_for"] or "").split(", ")
    needs = Needs.NOTHING if row.get("odds", 1) == 1 else Needs.PATTERNS
    if row["measure"] == "attributable_total":
        needs |= Needs.SIZE
    return Basis([name for name, _ in levels], levels, needs, adjusters, of_outcome=not events)


def keys_of(settings: TableAnalysis, completed: CompletedTable) -> frames.Keys:
    """The `key_columns` and the measure, for each of the effects' keys."""
    names, levels = settings.model_columns, completed.all_levels

    def level_of(column: int | None, level: int | None) -> str | None:
        return None if column is None or level is None else levels[names[column]][level]

    def row(effect: Effect, level: int, measure: str, among: int | None) -> dict[str, str | None]:
        event = effect.outcome
        return {
            "outcome": f"{names[event[0]]} = {level_of(*event)}" if event else settings.outcome,
            "exposure": names[effect.exposure],
            "level": level_of(effect.exposure, level),
            "baseline": level_of(effect.exposure, effect.baseline),
            "adjusted_for": ", ".join(names[at] for at in effect.adjust) or None,
            "within": None if effect.within is None or among is None else names[effect.within],
            "within_level": level_of(effect.within, among),
            "measure": measure,
        }

    rows = [row(x, level, measure, among) for x, level, measure, _, among in completed.effects.keys]
    wanted = [*(column.name for column in key_columns(settings)), "measure"]
    return {name: frames.key_column([row[name] for row in rows]) for name in wanted}


def _tables(settings: TableAnalysis, completed: CompletedTable) -> Tables:
    found, groups = completed.effects, completed.groups
    values: dict[str, Any] = {
        "odds": np.broadcast_to([key.odds for key in found.keys], found.status.shape),
        **vars(found.estimates),
        "p_value": found.p_value,
        "p_modification": found.p_modification,
        "missing_information": found.missing_information,
        "tipping_odds": found.tipping_odds,
        "status": pd.Categorical(found.status.ravel()),
    }
    if settings.tilting is None:
        del values["odds"], values["tipping_odds"]
    if not _has_modifier(settings):
        del values["p_modification"]
    return {"effects": frames.grid_table(groups, keys_of(settings, completed), values)}


def _tilt_in_words(results: Results[TableAnalysis]) -> str:
    """What the tilt's odds are the odds of."""
    if (tilt := results.settings.tilting) is None:
        return ""
    among = f"with {results.cell(tilt.where)} " if tilt.where else ""
    level = results.cell({tilt.variable: tilt.level})
    unknown = f"where {results.label(tilt.variable)} is unknown"
    return f"the odds of {level}, in records {among}{unknown},"


def _methods(results: Results[TableAnalysis]) -> Iterator[str]:
    effects = results.settings.effects
    yield (
        "Effects were estimated by regression on the completed table, with main effects for the "
        "exposure and any adjusters, which is the limit of multiple imputation with endless copies."
    )
    adjusters = [name for each in effects for name in each.adjust]
    if any(positions(adjusters, name) for name in results.settings.number_columns):
        yield "Numeric adjusters entered as natural splines."
    if any(each.event for each in effects):
        yield (
            "Odds ratios come from logistic regression, risk ratios from Poisson regression, and "
            "risk differences from the logistic model's predictions, averaged over all records."
        )
    if not all(each.event for each in effects):
        rows = results.tables["effects"].query("measure == 'mean_ratio'")
        rows, kind = rows[~results.is_withheld(rows)], "regression"
        if len(rows):  # an outcome with negative values has no ratio
            kind = "linear" if rows[["estimate", "naive"]].isna().all(axis=None) else "log-link"
        yield (
            f"Effects on {results.label(results.settings.outcome or '')} come from a "
            f"{kind} model, and differences in the mean from its "
            "predictions, averaged over all records."
        )
    if results.tables["effects"]["measure"].eq("attributable_total").any():
        yield (
            "Attributable numbers are the completed total less the same model's prediction at the "
            "baseline, and hold only if the effect is causal."
        )
    if modifiers := dict.fromkeys(results.label(each.within) for each in effects if each.within):
        yield (
            f"The regressions were also fitted within each level of {in_words(modifiers)}, and "
            "the levels were compared by Wald's test."
        )
    yield "Their standard errors are robust (sandwich) ones that allow for the gaps."


EFFECTS = Part(
    outputs=_outputs,
    tables=_tables,
    prominence=2,
    findings=describing.attributable,
    series=lambda results: describing.effects_series(results, _tilt_in_words(results)),
    details=describing.effects_details,
    methods=_methods,
)
