"""What is said of `NAME_contrasts`, whichever model wrote it."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from ...outputs.blocks import (
    Heading,
    Section,
    Series,
    Standing,
    Table,
    Unit,
    count,
    in_words,
    table_of,
)
from ...outputs.declaration import OVERALL
from ...outputs.standard import CLASS_REACH, OUTCOME_STATISTICS
from ..counted import CountAnalysis
from ..results import Results
from .effects import QUOTED, effects_in, leading
from .findings import aside, share_name, unsigned
from .grids import STATISTICS, first_rows, spelled
from .series import MAX_SERIES, by_cell, cell_keys, telling_rows

_RATIOS = ("odds_ratio", "risk_ratio")
_EFFECT = "effect_"  # starts the keys that say which effect a row is of
_MAX_SENTENCES = 3  # for one comparison; with more groups, they are counted


def contrasts_findings(results: Results[CountAnalysis]) -> Iterator[str]:
    for over, series in _leading(results):
        if series.standing is not Standing.STATED:
            continue
        rows = series.rows[~results.is_unknown(series.rows, but=over)].dropna(subset="estimate")
        others = [key for key in results.keys if key != over and rows[key].nunique() > 1]
        if len(rows) > _MAX_SENTENCES and not others and rows["versus"].nunique() == len(rows):
            rows = rows.tail(1)  # each period against the one before: the latest is the news
        if len(rows) <= _MAX_SENTENCES:
            yield from (_sentence(results, over, series, row) for _, row in rows.iterrows())
        # The groups that differ from the overall estimate are named in its own finding.
        elif not (results.settings.overall and rows["versus"].eq("overall").all()):
            yield _tally(results, over, series, rows)


def _tally(results: Results[CountAnalysis], over: str, series: Series, rows: pd.DataFrame) -> str:
    kind, up, down = "comparisons", "higher", "lower"
    if _is_trend(rows):
        kind, up, down = "trends", "rising", "falling"
    subject = f"{len(rows):,} {kind} over {results.label(over)}"
    sides = {up: rows["ci_lower"] > series.null, down: rows["ci_upper"] < series.null}
    found = [f"clearly {side} in {each.sum():,}" for side, each in sides.items() if each.any()]
    if not found:
        return f"The {series.name} is not clearly {up} or {down} in any of {subject}."
    return (
        f"Of {subject}, the {series.name} is {in_words(found)}, where chance alone would give "
        f"about {count(len(rows) * (1 - results.settings.confidence))} either way."
    )


def _sentence(results: Results[CountAnalysis], over: str, series: Series, row: pd.Series) -> str:
    change, digits = row["estimate"], series.digits(row)
    size, group = digits.worded(abs(change)), results.cell(row[results.keys].dropna())
    if pd.isna(row["versus"]):
        how = "was multiplied" if series.null else "rose" if change > 0 else "fell"
        text = f"{how} by {size} for each unit of {results.label(over)}"
        text += f", for {group}" if group else ""
    else:
        versus = row["versus"]
        versus = versus if versus == "overall" else f"for {results.level(over, versus)}"
        how, than = "higher" if change > 0 else "lower", "than"
        if series.null:
            how, than = "times as high", "as"
        text = f"is {size} {how} for {group or 'all'} {than} {versus}"
    text = f"The {series.name} {text}{aside(results, unsigned(row), digits)}"
    is_doubtful = row["ci_lower"] <= series.null <= row["ci_upper"]
    return f"{text}, which chance could explain." if is_doubtful else f"{text}."


def contrasts_series(results: Results[CountAnalysis]) -> Iterator[Series]:
    """A column beside each group's own estimate."""
    for over, series in _leading(results):
        if _fits_beside(results, series):
            first, *others = series.rows["versus"].unique()
            if others:
                versus = f"that of an earlier {results.label(over)}"
            else:
                versus = OVERALL if first == OVERALL else f"that of {results.level(over, first)}"
            name = f"{series.name}, {'over' if series.null else 'less'} {versus}"
            yield replace(series, name=name, standing=Standing.LISTED)


def contrasts_answer(results: Results[CountAnalysis]) -> Iterator[Table]:
    for over, series in _leading(results):
        is_said = series.standing is Standing.STATED and len(series.rows) <= _MAX_SENTENCES
        if not _fits_beside(results, series) and not is_said:
            yield _contrasts_table(results, over, series)


def _fits_beside(results: Results[CountAnalysis], series: Series) -> bool:
    return not _is_trend(series.rows) and not series.rows.duplicated(results.identity).any()


def contrasts_details(results: Results[CountAnalysis]) -> Iterator[Section]:
    for over, series in _comparisons(results):
        yield Section(Heading.CONTRASTS, [_contrasts_table(results, over, each) for each in series])


def _contrasts_table(results: Results[CountAnalysis], over: str, series: Series) -> Table:
    (rows, note), trend = first_rows(results, series.rows), _is_trend(series.rows)
    # A trend's row stands for all values of `over`.
    named = [key for key in results.keys if key != over or not trend]
    keys = {results.heading(named): [name or "all" for name in results.names(rows, named)]}
    if not trend:
        keys["versus"] = [results.level(over, value) for value in rows["versus"]]
    measure = "trend" if trend else "ratio" if series.null else "difference"
    title = f"Compared over {results.label(over)}: {measure} in the {series.heading}"
    values = spelled(results, rows, [series.digits(rows)] * len(rows))
    return table_of(title, keys.items(), values.items(), note)


def _is_trend(rows: pd.DataFrame) -> bool:
    return bool(rows["versus"].isna().all())


def _leading(results: Results[CountAnalysis]) -> Iterator[tuple[str, Series]]:
    """Of each kind of comparison, the first effect and the first margin or other quantity."""
    for over, series in _comparisons(results):
        effects = [each for each in series if each.axis]
        others = [each for each in series if not each.axis]
        if effects and "margins" not in results.tables:
            others = []  # the table was only a step towards the effects
        yield from ((over, each) for each in [*effects[:1], *others[:1]])


def _comparisons(results: Results[CountAnalysis]) -> Iterator[tuple[str, list[Series]]]:
    """The differences and trends of each kind of comparison, and those of effects."""
    frame, settings = results.tables["contrasts"], results.settings
    frame = frame[~frame["quantity"].isin(settings.hidden_statistics)]
    # A ratio of shares, means or differences only repeats their difference.
    frame = frame[(frame["measure"] != "ratio") | frame["quantity"].isin(_RATIOS)]
    kind = np.select(
        [frame["measure"] == "trend", frame["versus"] == "overall"], ["trend", "overall"], "pairs"
    )
    asked = (
        (settings.compared_column(each), each.to if each.to in ("trend", "overall") else "pairs")
        for each in settings.compare
    )
    for over, wanted in dict.fromkeys(asked):
        rows = frame[(frame["over"] == over) & (kind == wanted)]
        is_effect = rows.reindex(columns=[_EFFECT + "outcome"]).notna().to_numpy().ravel()
        plain = _quantities(results, rows[~is_effect])
        plain = [replace(each, null=float(each.unit is Unit.RATIO)) for each in plain]
        effects = [replace(x, standing=Standing.STATED) for x in _effects(results, rows[is_effect])]
        if effects or plain:
            yield over, [*effects, *plain]


def _effects(results: Results[CountAnalysis], rows: pd.DataFrame) -> list[Series]:
    """The measure of each effect that the findings quote."""
    if rows.empty:
        return []
    names = {x: x.removeprefix(_EFFECT) for x in map(str, rows) if x.startswith(_EFFECT)}
    rows = results.in_order(rows.sort_values("versus", key=lambda versus: versus.astype("str")))
    own = rows.drop(columns=[*names.values(), "odds"], errors="ignore").rename(columns=names)
    found = effects_in(results, own.assign(measure=own["quantity"]))
    return [each.series for each in leading(found, QUOTED)]


def _quantities(results: Results[CountAnalysis], frame: pd.DataFrame) -> list[Series]:
    """Margins first, as the job asked for them by name, then statistics, then the table's cells."""
    keys = cell_keys(results, "contrasts", "over", "versus", "quantity", "measure")
    keys = [key for key in keys if frame[key].notna().any()]
    frame = frame.sort_values("versus", kind="stable", key=lambda versus: versus.astype("str"))
    found = sorted(map(str, frame["quantity"].unique()), key=lambda name: (len(name), name))
    named = [name for name in found if name not in (*STATISTICS, "estimate")]
    series: list[Series] = []
    for quantity in [*named, *(name for name in STATISTICS if name in found), "estimate"]:
        rows = results.in_order(frame[frame["quantity"] == quantity])
        if quantity in STATISTICS:
            name, unit = STATISTICS[quantity]
            series.append(Series(name, rows, Unit.POINTS if unit is Unit.SHARE else unit))
        elif quantity.startswith(CLASS_REACH) and rows[keys].isna().all(axis=None):
            name = f"share called on {quantity.removeprefix(CLASS_REACH)} or more often"
            series.append(Series(name, rows, Unit.POINTS))
        elif quantity in OUTCOME_STATISTICS:
            (outcome,) = results.settings.outcome_columns
            series += [
                Series(
                    f"{quantity} of {results.label(outcome)} for {results.people(dict(cell))}",
                    own,
                    Unit.NUMBER,
                    results.symbol(outcome),
                )
                for cell, own in by_cell(results, rows, keys)
            ]
        elif len(rows) and (quantity != "estimate" or not named):
            given = {name.strip().casefold() for name in quantity.partition("|")[2].split(",")}
            shown = [key for key in keys if key.casefold() not in given and rows[key].notna().any()]
            if len(shown) == 1:
                rows = telling_rows(results, rows, shown[0])
            for cell, own in by_cell(results, rows, keys):
                name = share_name(results, dict(cell[shown]), dict(cell.drop(shown)))
                # No one cell of several variables stands for their table.
                standing = Standing.STATED if len(shown) == 1 else Standing.LISTED
                series.append(Series(name, own, Unit.POINTS, standing=standing))
    return series[:MAX_SERIES]


def contrasts_methods(results: Results[CountAnalysis]) -> Iterator[str]:
    kinds = {each.to for each in results.settings.compare}
    if kinds - {"trend"}:
        yield (
            "Limits for differences and ratios between groups were recovered from the groups' own "
            "limits and their correlation."
        )
    if "trend" in kinds:
        yield "Trends are least-squares slopes of the groups' estimates, weighted by their records."
    yield "No allowance was made for the number of comparisons."
