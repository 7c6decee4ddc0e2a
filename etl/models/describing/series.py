"""What the job asked for, in every group: as a plot, and as one table."""

import re
from collections.abc import Iterator, Sequence
from datetime import date
from typing import NamedTuple

import numpy as np
import pandas as pd

from ...outputs.blocks import (
    MAX_LINES,
    NO_VALUE,
    WITHHELD_TEXT,
    ForestPlot,
    Plot,
    Series,
    Standing,
    Table,
    TrendPlot,
    Unit,
    count,
    sentence,
    table_of,
)
from ...outputs.declaration import Role
from ...values.categories import combine
from ..base import Analysis, CodedAnalysis
from ..results import SIZE_RANK, Results, places, ranks, telling_level, values_in_order
from .grids import marks, span, spelled
from .precision import stands_out
from .status import calls_for_action

VALUES = ["estimate", "ci_lower", "ci_upper", "naive"]
MAX_SERIES = 12  # of one kind
_PERIOD = re.compile(r"(?i)(?<![a-z])(year|yr|quarter|qtr|month|week|date|period|wave)(?![a-z])")
_NOT_A_PERIOD = re.compile(r"(?i)(?<![a-z])(of|age|model|birth)(?![a-z])")
_MAX_DETAILED_ROWS = 600  # of all the tables of every group together


class Wide(NamedTuple):
    frame: pd.DataFrame
    units: list[Unit]  # of its last columns, which are the estimates and their limits


def period(results: Results[Analysis]) -> str | None:
    """The group column that counts time, by its name or its type. None if several do."""
    found = [
        key
        for key in results.keys
        if len(values := results.fit[key].dropna().unique()) > 1
        and (isinstance(values[0], date) or (_PERIOD.search(key) and not _NOT_A_PERIOD.search(key)))
    ]
    return found[0] if len(found) == 1 else None


def latest(results: Results[Analysis], rows: pd.DataFrame) -> tuple[pd.DataFrame, list[str], str]:
    """Where groups recur over periods: the last period's rows, their other keys, and its name."""
    time = period(results)
    others = [key for key in results.keys if key != time]
    if time is None or not others or (timed := rows[rows[time].notna()]).empty:
        return rows, results.keys, ""
    place = ranks(timed[time])
    rows = timed[place == place.max()]
    return rows, others, results.cell(rows[[time]].iloc[0])


def cell_keys(results: Results[Analysis], suffix: str, *others: str) -> list[str]:
    """The key columns of a result table that name a cell: all but the `others`."""
    return [name for name in results.outputs[suffix].names(Role.KEY) if name not in others]


def by_cell(
    results: Results[CodedAnalysis], rows: pd.DataFrame, keys: Sequence[str]
) -> Iterator[tuple[pd.Series, pd.DataFrame]]:
    """The first few cells in `rows`: the levels that each has, and its rows."""
    order = {key: _levels(results, rows, key) for key in keys}
    # NULL goes last, so that the first variable's cells lead.
    last = max(map(len, order.values()), default=0)
    cell, _ = combine((place % (last + 1) for place in places(rows, order)), len(rows))
    for at in range(min(cell.max(initial=-1) + 1, MAX_SERIES)):
        own = rows[cell == at]
        yield own[list(keys)].iloc[0].dropna(), own


def telling_rows(results: Results[CodedAnalysis], rows: pd.DataFrame, key: str) -> pd.DataFrame:
    """Where `key` has two levels, only the rows of the one that tells all."""
    levels = _levels(results, rows, key)
    return rows[rows[key] == telling_level(levels)] if len(levels) == 2 else rows


def _levels(results: Results[CodedAnalysis], rows: pd.DataFrame, key: str) -> list[str]:
    declared = results.settings.codes_of(key).level_codes() or ()
    return values_in_order(rows[key].astype(object), declared)


def is_complete(results: Results[Analysis], rows: pd.DataFrame) -> bool:
    """Whether withholding has left every group's estimate. Only then have they a median."""
    if results.withheld is None:
        return True
    # A row that names a rare level is left out, and not just emptied.
    expected = len(results.strata(latest(results, results.fit)[0]))
    is_short = len(rows) < expected or results.is_withheld(rows).any()
    return not (results.withheld.groups_left_out or is_short)


def plots(results: Results[Analysis], found: Sequence[Series], most: int) -> list[Plot]:
    """Of the first series: beside its like, over the periods, or group by group."""
    found = [each for each in found if each.rows["estimate"].notna().any()]
    if len(results.tables["fit"]) > 1:
        asked = [each for each in found if each.standing is not Standing.CONTEXT]
        # A ranking of what differs only by chance would mislead, so one that says more leads.
        asked.sort(key=lambda each: not _varies(results, each))
        drawn = [plot for each in asked[:most] for plot in _over_groups(results, each)]
        return drawn if results.detail else drawn[:most]
    alike: dict[tuple[str, ...], list[Series]] = {}
    for each in found:
        alike.setdefault((each.unit, each.symbol, each.axis), []).append(each)
    # One estimate alone makes a poor plot, unless it is set against no difference.
    sets = sorted(alike.values(), key=lambda each: len(each) == 1 and each[0].null is None)
    return [_beside(results, each[: results.room.few_rows]) for each in sets[:most]]


def _varies(results: Results[Analysis], series: Series) -> bool:
    if series.standing is not Standing.STATED or period(results):
        return False
    rows = results.strata(series.rows).dropna(subset="estimate")
    return len(rows) > 0 and bool(
        stands_out(rows, series.unit, results.settings.confidence, None).any()
    )


def _beside(results: Results[Analysis], alike: Sequence[Series]) -> ForestPlot:
    first, rows = alike[0], pd.concat([each.rows.head(1) for each in alike])
    return ForestPlot(
        [sentence(each.name) for each in alike],
        rows[VALUES].astype(float),
        first.unit,
        results.interval,
        symbol=first.symbol,
        naive=results.settings.naive.name,
        line=None if first.null is None else ("no difference", first.null),
    )


def _over_groups(results: Results[Analysis], series: Series) -> Iterator[Plot]:
    rows = results.in_order(series.rows[~results.is_unknown(series.rows)])
    title, time = sentence(series.name), period(results)
    if time and len(timed := rows.dropna(subset=[time, "estimate"])):
        yield _trend(results, series, timed, time)
    rows, keys, when = latest(results, rows)
    overall, rows = rows[results.is_overall(rows)].dropna(subset="estimate"), results.apart(rows)
    is_whole, rows = is_complete(results, rows), rows.dropna(subset="estimate")
    if keys == [time] or rows.empty:
        return
    line = ("median of the groups", rows["estimate"].median()) if is_whole else None
    if len(overall) == 1:
        line = ("overall", overall["estimate"].iloc[0])
    rows = rows.sort_values("estimate", ascending=False, kind="stable")
    flags = marks(rows, series.unit is Unit.SHARE)
    caption = "Small groups often fall at either end by chance: see their intervals."
    yield ForestPlot(
        [name + flag for name, flag in zip(results.names(rows, keys), flags, strict=True)],
        rows[VALUES].astype(float),
        series.unit,
        results.interval,
        results.heading(keys),
        symbol=series.symbol,
        naive=results.settings.naive.name,
        line=line,
        title=f"{title}, for {when}" if when else title,
        caption=caption if is_whole else f"{caption} Withheld groups are not drawn.",
    )


def _trend(results: Results[Analysis], series: Series, rows: pd.DataFrame, time: str) -> TrendPlot:
    others = [key for key in results.keys if key != time]
    values = rows[VALUES].astype(float).assign(line=results.names(rows, others))
    # Years and waves keep their distances. Anything else is evenly spaced.
    values["place"] = (
        rows[time].to_numpy(float)
        if rows[time].dtype.kind in "iuf" and rows[time].max() < 10_000
        else ranks(rows[time])
    )
    fit = results.tables["fit"]
    sizes = (
        fit[SIZE_RANK if results.withheld else "n"]
        .groupby(np.array(results.names(fit, others)))
        .sum()
    )
    largest = sizes[sizes.index.isin(values["line"])].nlargest(MAX_LINES).index
    kept, lines = values["line"].isin(largest).to_numpy(), values["line"].nunique()
    return TrendPlot(
        [results.level(time, value) for value in rows[time][kept]],
        values[kept],
        series.unit,
        results.interval,
        results.label(time),
        symbol=series.symbol,
        naive=results.settings.naive.name,
        title=sentence(series.name),
        caption=f"The largest {len(largest)} of {lines:,} groups." if lines > len(largest) else "",
    )


def whole_table(results: Results[Analysis], found: Sequence[Series]) -> list[Table]:
    """A row for each series, of all records together."""
    whole = [(each, each.rows[results.is_whole(each.rows)]) for each in found]
    whole = [(each, rows) for each, rows in whole if len(rows) == 1]
    if not whole:
        return []
    shown = whole[: results.room.few_rows]
    rows = pd.concat([rows for _, rows in shown])
    digits = [each.digits(rows) for each, rows in shown]
    names = [("", [sentence(each.heading) for each, _ in shown])]
    note = f"The first {len(shown)} rows. The result tables have them all."
    values = spelled(results, rows, digits).items()
    return [table_of("", names, values, note if len(shown) < len(whole) else "")]


def every_group(results: Results[Analysis], found: Sequence[Series]) -> list[Table]:
    """A row for each group, with as many series across as fit. In detail, the rest follow."""
    groups, keys, notes = results.tables["fit"], results.keys, []
    most = results.room.max_groups
    if results.detail:
        most = max(most, results.room.max_rows)
    if len(groups) > min(most, results.room.max_rows):
        groups, keys, when = latest(results, groups)
        if when:
            notes.append(f"For {when}, the latest.")
    if len(strata := results.strata(groups)) > most:
        recent = keys == [period(results)]
        kept = results.in_order(strata).tail(most) if recent else results.largest(strata, most)
        notes.append(f"The {'last' if recent else 'largest'} {most:,} of {len(strata):,} groups.")
        groups = pd.concat([groups[results.is_overall(groups)].tail(most), kept])
    groups = results.in_order(groups)
    labels = [(results.heading(keys), results.names(groups, keys)), *_status_column(groups)]
    sizes = ("n", [WITHHELD_TEXT if pd.isna(n) else count(n) for n in groups["n"]])
    tables: list[list[tuple[str, list[str]]]] = []  # the columns of each, after the labels
    for each in (each for each in found if each.rows["estimate"].notna().any()):
        column = (sentence(each.heading), _column(results, each, groups))
        if tables and _width([*labels, *tables[-1], column]) <= results.room.width:
            tables[-1].append(column)
        elif not tables or (results.detail and len(tables) * len(groups) <= _MAX_DETAILED_ROWS):
            tables.append([sizes, column])
        else:
            notes.append("The result tables have more.")
            break
    if any(each.rows["ci_lower"].notna().any() for each in found):
        notes.insert(0, f"Each estimate is followed by its {results.interval}.")
    return [table_of("", labels, columns, " ".join(notes)) for columns in tables]


def wide(results: Results[Analysis], found: Sequence[Series]) -> Wide:
    """The table of every group in numbers, for a spreadsheet."""
    groups = results.in_order(results.tables["fit"])
    columns = [(results.label(key), results.names(groups, [key])) for key in results.keys]
    columns += _status_column(groups)
    frame = pd.DataFrame(dict(columns)).assign(n=groups["n"].to_numpy(float))
    units = []
    for each in (x for x in found if x.standing is not Standing.CONTEXT):
        rows = results.placed(each.rows, groups).reindex(range(len(groups)))
        names = {"estimate": "", "ci_lower": ": lower limit", "ci_upper": ": upper limit"}
        for value, ending in names.items():
            if (name := sentence(each.heading) + ending) not in frame:
                frame[name] = rows[value].to_numpy(float)
                units.append(each.unit)
    return Wide(frame, units)


def _status_column(groups: pd.DataFrame) -> list[tuple[str, list[str]]]:
    """Only where some group's calls for action."""
    acted = calls_for_action(groups)
    texts = list(np.where(acted, groups["status"].astype(str), ""))
    return [("status", texts)] if acted.any() else []


def _width(columns: Sequence[tuple[str, Sequence[str]]]) -> int:
    return sum(max(map(len, cells), default=0) + 2 for _, cells in columns)


def _column(results: Results[Analysis], series: Series, groups: pd.DataFrame) -> list[str]:
    cells, rows = [NO_VALUE] * len(groups), results.placed(series.rows, groups)
    for place in rows.index[results.is_withheld(rows)]:
        cells[place] = WITHHELD_TEXT
    rows = rows.dropna(subset="estimate")
    digits, flags = series.digits(rows), marks(rows, series.unit is Unit.SHARE)
    for (place, estimate, low, high), flag in zip(
        rows[VALUES[:3]].itertuples(), flags, strict=True
    ):
        limits = span(low, high, digits).replace("%", "")
        cells[place] = digits(estimate) + flag + ("" if limits == NO_VALUE else f" ({limits})")
    return cells
