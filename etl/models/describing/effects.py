"""What is said of `NAME_effects`, whichever model wrote it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import groupby
from typing import Any

import pandas as pd

from emfit.effects.tipping import MOST_ODDS

from ...outputs.blocks import (
    Heading,
    Section,
    Series,
    Standing,
    Table,
    Unit,
    in_words,
    is_currency,
    percent,
    sentence,
    stated_p,
)
from ..base import Analysis
from ..results import Results
from .findings import aside, named_once, quoted, unsigned
from .grids import by_group, first_rows, spelled

_MEASURES = {
    "risk_ratio": Unit.RATIO,
    "risk_difference": Unit.POINTS,
    "odds_ratio": Unit.RATIO,
    "mean_difference": Unit.NUMBER,
    "mean_ratio": Unit.RATIO,
    "attributable_total": Unit.NUMBER,
    "attributable_fraction": Unit.FRACTION,
}
_TOTAL = "attributable_total"
QUOTED = ("risk_ratio", "mean_difference")
_NAMES = ["outcome", "exposure", "level", "baseline"]
_KEYS = [*_NAMES, "adjusted_for", "within", "within_level", "measure"]


@dataclass(frozen=True)
class WordedEffect:
    """One measure of one effect, in every group. Its texts are in readers' words."""

    outcome: str  # as in "death = Y"
    symbol: str | None  # a numeric outcome's unit; None for an event
    exposed: str  # as in "those with belt = N"
    unexposed: str
    contrast: str  # as in "belt = N against Y"
    adjusted: str  # "adjusted for age and sex", or nothing
    within: str  # the variable in whose level it is given, or nothing
    among: str  # those in that level
    measure: str
    rows: pd.DataFrame

    @property
    def identity(self) -> tuple[str, str, str]:
        return self.outcome, self.exposed, self.unexposed

    @property
    def subject(self) -> str:
        subject = f"{self.outcome} for {self.contrast}"
        return f"{subject} among {self.among}" if self.among else subject

    @cached_property
    def series(self) -> Series:
        name = f"{self.measure.replace('_', ' ')} of {self.subject}"
        unit = _MEASURES[self.measure]
        return Series(
            f"adjusted {name}" if self.adjusted else name,
            self.rows,
            unit,
            (self.symbol or "") if unit is Unit.NUMBER else "",
            Standing.CONTEXT,
            axis=f"{self.measure} of {self.outcome}",
            null=float(unit is Unit.RATIO),
        )


def effects_series(results: Results[Analysis], tilted: str = "") -> Iterator[Series]:
    """Each effect's measure to quote, then the others that put it in context.

    `tilted` names the odds that a tilt multiplies.
    """
    found = effects_in(results, results.tables["effects"])
    for lead in leading(found, QUOTED):
        alike = [x for x in found if x.identity == lead.identity]
        same = [each for each in alike if each.measure == lead.measure and each is not lead]
        strata = [each for each in same if each.within and each.adjusted == lead.adjusted]
        said = partial(_said, results, lead, strata, tilted)
        yield replace(lead.series, standing=Standing.STATED, said=said)
        crude = [each for each in same if not each.within]
        yield from (each.series for each in (*crude, *strata, *leading(alike, [_TOTAL])))


def attributable(results: Results[Analysis]) -> Iterator[str]:
    """For each exposure that clearly does harm, a sentence on all that comes of it."""
    totals: dict[tuple[str, str, str], list[str]] = {}
    found = effects_in(results, results.tables["effects"])
    for each in leading(found, [_TOTAL]):
        if (row := results.whole(each.rows)) is not None and row["ci_lower"] > 0:
            digits = each.series.digits(row)
            saved = _saved(each, digits.worded(row["estimate"])) + aside(results, row, digits)
            totals.setdefault((each.exposed, each.unexposed, each.adjusted), []).append(saved)
    for (exposed, unexposed, adjusted), amounts in list(totals.items())[:2]:
        yield named_once(
            results,
            f"had {exposed} fared like {unexposed}, there would have been {in_words(amounts)}, "
            f"if the effect{f', {adjusted},' if adjusted else ''} is causal.",
        )


def _saved(effect: WordedEffect, size: str) -> str:
    """Reads on from "there would have been"."""
    if effect.symbol is None:
        return f"{size} fewer cases of {effect.outcome}"
    if is_currency(effect.symbol):
        return f"{size} less in {effect.outcome}"
    return f"a fall of {size} in total {effect.outcome}"


def _compared(effect: WordedEffect, size: str, is_higher: bool) -> str:
    exposed, outcome, unexposed = effect.exposed, effect.outcome, effect.unexposed
    if effect.symbol is None:
        return f"{exposed} had {size} times the risk of {outcome} compared with {unexposed}"
    if is_currency(effect.symbol):
        side = "more" if is_higher else "less"
        return f"{exposed} had {size} {side} in {outcome} than {unexposed}, on average"
    side = "higher" if is_higher else "lower"
    return f"the mean of {outcome} was {size} {side} for {exposed} than for {unexposed}"


def _said(
    results: Results[Analysis],
    effect: WordedEffect,
    strata: Sequence[WordedEffect],
    tilted: str,
    row: pd.Series,
) -> Iterator[str]:
    digits, value = effect.series.digits(row), row["estimate"]
    text = _compared(effect, digits.worded(abs(value)), value > 0)
    if effect.adjusted:
        text += f", {effect.adjusted}"
    yield f"{text}{aside(results, unsigned(row), digits, results.settings.naive.gives)}."
    for within in dict.fromkeys(each.within for each in strata):
        yield from _modified(results, [each for each in strata if each.within == within])
    if tilted and not results.is_withheld(row.to_frame().T, "tipping_odds")[0]:
        yield from _tipping(row, tilted)


def _modified(results: Results[Analysis], strata: Sequence[WordedEffect]) -> Iterator[str]:
    rows = [(each, row) for each in strata if (row := results.whole(each.rows)) is not None]
    if rows:
        kind = "ratio" if strata[0].symbol is None else "difference"
        values = in_words(f"{quoted(results, x.series, row)} among {x.among}" for x, row in rows)
        text = f"that {kind} is {values}"
        if pd.notna(p := rows[0][1]["p_modification"]):
            is_clear = p < 1 - results.settings.confidence
            verdict = "more than chance explains" if is_clear else "no more than chance explains"
            text += f", which differ by {verdict} ({stated_p(p)})"
        yield named_once(results, f"{text}.")


def _tipping(row: pd.Series, tilted: str) -> Iterator[str]:
    if pd.isna(row["ci_lower"]):
        return
    null = 1 if row["measure"].endswith("ratio") else 0
    shown = row["ci_lower"] > null or row["ci_upper"] < null
    if pd.isna(odds := row["tipping_odds"]):
        yield (
            f"its interval still {'excludes' if shown else 'includes'} {null} if {tilted} are "
            f"anything from 1/{MOST_ODDS} to {MOST_ODDS} times those assumed."
        )
    else:
        yield (
            f"its interval would {'include' if shown else 'exclude'} {null} if {tilted} were "
            f"{odds:.2g} times those assumed."
        )


def effects_details(results: Results[Analysis]) -> Iterator[Section]:
    found = effects_in(results, results.tables["effects"])
    for _, own in groupby(found, lambda each: (each.identity, each.among)):
        yield Section(Heading.EFFECTS, [_table(results, list(own))])
    if "odds" in results.tables["effects"]:
        tables = [_tilted_table(results, each) for each in leading(found, QUOTED)]
        yield Section(Heading.SENSITIVITY, tables)


def _tilted_table(results: Results[Analysis], effect: WordedEffect) -> Table:
    """One measure at each of the tilt's odds."""
    frame = results.tables["effects"]
    same = (_keys(frame) == _keys(effect.rows).iloc[0]).all(axis=1)
    rows, note = first_rows(results, results.in_order(frame[same].sort_values("odds")))
    values = spelled(results, rows, [effect.series.digits(effect.rows)] * len(rows))
    del values["naive"]
    odds = {"odds": [f"x{each:g}" for each in rows["odds"]]}
    return by_group(results, f"Under the tilt: the {effect.series.name}", rows, odds, values, note)


def _table(results: Results[Analysis], effects: Sequence[WordedEffect]) -> Table:
    """Every measure of one effect."""
    stacked = pd.concat(each.rows.assign(outcome=at) for at, each in enumerate(effects))
    rows, note = first_rows(results, results.in_order(stacked))
    shown, last = [effects[at] for at in rows["outcome"]], effects[-1]
    keys = {
        "model": ["adjusted" if each.adjusted else "crude" for each in shown],
        "measure": [each.measure.replace("_", " ") for each in shown],
    }
    values = spelled(results, rows, [each.series.digits(each.rows) for each in shown])
    if results.room.is_page:
        values["missing information"] = list(map(percent, rows["missing_information"]))
    adjusted = dict.fromkeys(each.adjusted for each in effects if each.adjusted)
    notes = [note, *(f"{sentence(text)}." for text in adjusted)]
    if last.symbol is None:
        notes.append("Risk differences are in percentage points.")
    title = f"Effects on {last.subject}"
    return by_group(results, title, rows, keys, values, " ".join(notes).strip())


def leading(effects: Sequence[WordedEffect], measures: Sequence[str]) -> list[WordedEffect]:
    """One of `measures` for each effect: adjusted, where that was asked for and found."""
    found: dict[tuple[str, ...], WordedEffect] = {}
    for each in effects:
        key, has_estimate = each.identity, each.rows["estimate"].notna().any()
        if each.measure in measures and not each.within and (key not in found or has_estimate):
            found[key] = each
    return list(found.values())


def effects_in(results: Results[Analysis], frame: pd.DataFrame) -> list[WordedEffect]:
    """Risks before means, and crude before adjusted, whatever the order of the rows."""
    if "odds" in frame:
        frame = frame[frame["odds"].isna() | (frame["odds"] == 1)]
    keys, found = _keys(frame), []
    places: dict[Any, Any] = keys.groupby(_KEYS, sort=False).indices
    is_alone = len(keys[_NAMES[1:]].drop_duplicates()) == 1

    def place(key: tuple[str, ...]) -> tuple[object, ...]:
        outcome, *names, adjusted, within, level, measure = key
        is_number, order = " = " not in outcome, list(_MEASURES).index(measure)
        return is_number, outcome, *names, within, level, len(adjusted), adjusted, order

    for key in sorted(places, key=place):
        outcome, exposure, level, baseline, adjusters, within, stratum, measure = key
        variable, is_event, event = outcome.partition(" = ")
        adjusted = in_words(results.label(name.strip()) for name in adjusters.split(",") if name)
        contrast = results.cell({exposure: level})
        # A label reads well alone, where there is nothing else that it could be set against.
        if not (is_alone and results.is_labelled({exposure: level})):
            contrast += f" against {results.level(exposure, baseline)}"
        effect = WordedEffect(
            results.cell({variable: event}) if is_event else results.label(variable),
            None if is_event else results.symbol(variable),
            results.people({exposure: level}),
            results.people({exposure: baseline}),
            contrast,
            adjusted and f"adjusted for {adjusted}",
            within,
            within and results.people({within: stratum}),
            measure,
            frame.iloc[places[key]],
        )
        found.append(effect)
    return found


def _keys(frame: pd.DataFrame) -> pd.DataFrame:
    return frame.reindex(columns=_KEYS).astype(object).fillna("")
