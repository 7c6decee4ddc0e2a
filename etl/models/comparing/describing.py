"""What is said of contrasts and totals."""

from collections.abc import Iterator, Sequence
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
)
from ...outputs.declaration import Role
from ...outputs.standard import CLASS_REACH, OUTCOME_STATISTICS
from ...values.categories import combine
from ..counted import CountAnalysis
from ..describing.effects import QUOTED, effects_in, leading
from ..describing.findings import aside, quoted, share_name, unsigned
from ..describing.grids import STATISTICS, by_group, first_rows, spelled
from ..results import Results, places, telling_level, values_in_order

_MAX_SERIES = 12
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
            versus = f"an earlier {results.label(over)}" if others else results.level(over, first)
            name = f"{series.name}, {'over' if series.null else 'less'} that of {versus}"
            name = name.replace("that of overall", "overall")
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
    keys = {
        results.heading(key for key in results.keys if key != over or not trend): _names(
            results, rows, over
        )
    }
    if not trend:
        keys["versus"] = [results.level(over, value) for value in rows["versus"]]
    measure = "trend" if trend else "ratio" if series.null else "difference"
    title = f"Compared over {results.label(over)}: {measure} in the {series.heading}"
    values = spelled(results, rows, [series.digits(rows)] * len(rows))
    header, cells = zip(*keys.items(), *values.items(), strict=True)
    return Table(title, header, list(zip(*cells, strict=True)), len(keys), note)


def _names(results: Results[CountAnalysis], rows: pd.DataFrame, over: str) -> list[str]:
    """A trend's row stands for all values of `over`."""
    keys = [key for key in results.keys if key != over or not _is_trend(rows)]
    return [name or "all" for name in results.names(rows, keys)]


def _is_trend(rows: pd.DataFrame) -> bool:
    return bool(rows["versus"].isna().all())


def _leading(results: Results[CountAnalysis]) -> Iterator[tuple[str, Series]]:
    """Of each kind of comparison, the first effect and the first margin or other quantity."""
    for over, series in _comparisons(results):
        effects = [each for each in series if each.axis]
        others = [each for each in series if not each.axis]
        is_asked = not effects or "margins" in results.tables
        yield from ((over, each) for each in [*effects[:1], *others[: int(is_asked)]])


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
    keys = _cell_keys(results, "contrasts", "over", "versus", "quantity", "measure")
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
            outcome = getattr(results.settings, "outcome", "")
            series += [
                Series(
                    f"{quantity} of {results.label(outcome)} for {results.people(dict(cell))}",
                    own,
                    Unit.NUMBER,
                    results.symbol(outcome),
                )
                for cell, own in _cells(results, rows, keys)
            ]
        elif len(rows) and (quantity != "estimate" or not named):
            given = {name.strip().casefold() for name in quantity.partition("|")[2].split(",")}
            shown = [key for key in keys if key.casefold() not in given and rows[key].notna().any()]
            if len(shown) == 1 and len(pair := _levels(results, rows, shown[0])) == 2:
                rows = rows[rows[shown[0]] == telling_level(pair)]
            for cell, own in _cells(results, rows, keys):
                name = share_name(results, dict(cell[shown]), dict(cell.drop(shown)))
                # No one cell of several variables stands for their table.
                standing = Standing.STATED if len(shown) == 1 else Standing.LISTED
                series.append(Series(name, own, Unit.POINTS, standing=standing))
    return series[:_MAX_SERIES]


def totals_series(results: Results[CountAnalysis]) -> Iterator[Series]:
    """Only all groups' number is a finding, since a group's says little but its size."""
    for at, series in enumerate(_totals(results, telling=True)):
        is_stated = not results.keys and at < _MAX_SENTENCES
        yield series if is_stated else replace(series, standing=Standing.LISTED)


def totals_findings(results: Results[CountAnalysis]) -> Iterator[str]:
    for series in _totals(results, telling=True)[: bool(results.keys)]:
        if (row := results.whole(series.rows)) is not None:
            yield f"Overall, the {series.name} is {quoted(results, series, row)}."


def totals_details(results: Results[CountAnalysis]) -> Iterator[Section]:
    series = _totals(results)
    if not series:
        return
    stacked = pd.concat(
        [each.rows.assign(margin=each.name.partition(" of ")[2]) for each in series]
    )
    rows, note = first_rows(results, results.in_order(stacked))
    title = "Estimated numbers" + (" in the population" if results.settings.weight else "")
    values = spelled(results, rows, [series[0].digits(row) for _, row in rows.iterrows()])
    table = by_group(results, title, rows, {"of": list(rows["margin"])}, values, note)
    yield Section(Heading.TOTALS, [table])


def _totals(results: Results[CountAnalysis], telling: bool = False) -> list[Series]:
    """The total of each level of each variable alone, or just of the `telling` one of two."""
    frame, keys = results.tables["totals"], _cell_keys(results, "totals", "margin")
    groups = results.settings.outputs["totals"].names(Role.GROUP)
    frame = frame[frame[keys].notna().sum(axis=1) == 1].drop_duplicates(
        [*{*results.keys, *groups}, *keys]
    )
    where, series = " in the population" * bool(results.settings.weight), []
    for key in keys:
        rows = frame[frame[key].notna()]
        if telling and len(pair := _levels(results, rows, key)) == 2:
            rows = rows[rows[key] == telling_level(pair)]
        series += [
            Series(
                f"estimated number{where} of {results.people(dict(cell))}",
                own,
                Unit.NUMBER,
                axis="total",
            )
            for cell, own in _cells(results, rows, [key])
        ]
    return series


def contrasts_methods(results: Results[CountAnalysis]) -> Iterator[str]:
    kinds = {each.to == "trend" for each in results.settings.compare}
    if False in kinds:
        yield (
            "Limits for differences and ratios between groups were recovered from the groups' own "
            "limits and their correlation."
        )
    if True in kinds:
        yield "Trends are least-squares slopes of the groups' estimates, weighted by their records."
    yield "No allowance was made for the number of comparisons."


def totals_methods(results: Results[CountAnalysis]) -> Iterator[str]:
    size = "sum of the weights" if results.settings.weight else "number of records"
    yield f"Totals are the estimated shares times the {size}."


def _cell_keys(results: Results[CountAnalysis], suffix: str, *others: str) -> list[str]:
    return [name for name in results.settings.outputs[suffix].names(Role.KEY) if name not in others]


def _levels(results: Results[CountAnalysis], rows: pd.DataFrame, key: str) -> list[str]:
    declared = results.settings.codebook(key).codes.level_codes() or ()
    return values_in_order(rows[key].astype(object), declared)


def _cells(
    results: Results[CountAnalysis], rows: pd.DataFrame, keys: Sequence[str]
) -> Iterator[tuple[pd.Series, pd.DataFrame]]:
    """The first few cells in `rows`: the levels that each has, and its rows."""
    order = {key: _levels(results, rows, key) for key in keys}
    # NULL goes last, so that the first variable's cells lead.
    last = max(map(len, order.values()), default=0)
    cell, _ = combine((place % (last + 1) for place in places(rows, order)), len(rows))
    for at in range(min(cell.max(initial=-1) + 1, _MAX_SERIES)):
        own = rows[cell == at]
        yield own[list(keys)].iloc[0].dropna(), own
