"""`NAME_table1`: each variable and adjuster by the exposure, as a paper's first table has them."""

from collections.abc import Iterator, Mapping
from functools import partial
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from emfit.arrays import Floats
from emfit.effects.characteristics import Shares, means_by, shares_by, with_numbers
from emfit.effects.statistics import Mean

from ...outputs import frames
from ...outputs.blocks import NO_VALUE, WITHHELD_TEXT, Heading, Section, Table, Unit, count
from ...outputs.declaration import Basis, Needs, Output, Role
from ...outputs.standard import estimate_columns
from ..part import Part, Tables
from ..results import Results, values_in_order
from .completed import CompletedTable
from .counts import levels
from .settings import TableAnalysis

_KEYS = {
    "exposure": "The variable whose levels are the table's columns.",
    "level": "The exposure's level, or NULL for all records.",
    "characteristic": "A variable, an adjuster, a modifier or the outcome.",
    "characteristic_level": "Its level, or NULL for a number.",
    "statistic": "share or, for a number, mean.",
}


def _outputs(settings: TableAnalysis) -> Iterator[Output]:
    if settings.effects:
        columns = [
            *(Role.KEY.column(*each) for each in _KEYS.items()),
            Role.ESTIMATE.column(
                "n",
                "The records in the completed cell, or the sum of their weights.",
                Needs.CELLS | Needs.SIZE,
            ),
            *estimate_columns(
                "The share or the mean, among the records at the exposure's level.",
                "The same among the records that have both columns." + settings.naive.caveat,
            ),
            Role.COUNT.column(
                "n_missing",
                "The records that lack the characteristic, among those seen at the level.",
                Needs.PATTERNS,
            ),
        ]
        description = "Table 1, with one row for each characteristic and level of the exposure."
        yield Output("table1", description, columns, rests_on=partial(_basis, settings))


def _basis(settings: TableAnalysis, row: Mapping[str, Any]) -> Basis:
    name = row["characteristic"]
    pairs = [(row["exposure"], row["level"]), (name, row["characteristic_level"])]
    named = [each for each in pairs if each[1] is not None]
    return Basis(
        [*dict(named), name],
        named,
        is_share=row["statistic"] == "share",
        is_amount=row["statistic"] == "mean",
        of_outcome=name == settings.outcome,
    )


def _exposures(settings: TableAnalysis) -> list[int]:
    return list(dict.fromkeys(settings.variable(x.exposure, "effects") for x in settings.effects))


def _characteristics(settings: TableAnalysis) -> list[str]:
    names = [*settings.table_variables, *settings.effect_columns, *settings.outcome_columns]
    return list(dict.fromkeys(names))


def _tables(settings: TableAnalysis, completed: CompletedTable) -> Tables:
    fitted, known = completed.effects.fitted, completed.all_levels
    names, rows, missing = settings.model_columns, [], []
    quantities: list[Shares | Mean] = []
    for at, name in product(_exposures(settings), _characteristics(settings)):
        exposure, column = names[at], names.index(name)
        if name == exposure:
            effect = next(x.effect for x in completed.effects.keys if x.effect.exposure == at)
            quantities.append(Shares(fitted.layout_of(effect), at))
        else:
            quantities += (shares_by if name in known else means_by)(fitted, at, column)
        for level in [None] if name == exposure else [None, *known[exposure]]:
            own = known.get(name, [None])
            rows += [(exposure, level, name, x, "share" if name in known else "mean") for x in own]
            missing += [_missing(completed, exposure, level, name)] * len(own)
    estimates, n = with_numbers(completed.fits.of_fit(fitted).rows, quantities)
    keys = dict(zip(_KEYS, map(frames.key_column, zip(*rows, strict=True)), strict=True))
    values = {"n": n, **vars(estimates), "n_missing": np.column_stack(missing)}
    return {"table1": frames.grid_table(completed.groups, keys, values)}


def _missing(completed: CompletedTable, exposure: str, level: str | None, name: str) -> Floats:
    """For each row of results. No record shows a latent truth, or lacks it."""
    columns = completed.observed.columns
    if name not in columns.modelled or (level is not None and exposure not in columns.seen):
        return np.full(len(completed.groups), np.nan)
    lacks = ~columns.known(name)
    if level is not None:
        lacks &= columns.seen[exposure].code == columns.seen[exposure].levels.index(level)
    return completed.records(completed.observed.counts.n * lacks)


def laid_out(results: Results[Any]) -> Iterator[Table]:
    """For each exposure, of all records together or, failing that, of the largest group."""
    if "table1" not in results.tables:
        return
    settings, frame = results.settings, results.tables["table1"]
    for exposure in (settings.model_columns[at] for at in _exposures(settings)):
        own = frame[frame["exposure"] == exposure]
        if len(own) and len((excerpt := results.excerpt(own, {}, max_groups=1)).rows):
            where = f", for {excerpt.names[0]}" if results.keys else ""
            title = f"Table 1: the records by {results.label(exposure)}{where}"
            yield _table(results, title, exposure, excerpt.rows)


def _table(results: Results[TableAnalysis], title: str, exposure: str, rows: pd.DataFrame) -> Table:
    order, keys = levels(results), ["level", "characteristic", "characteristic_level"]
    rows = rows.assign(**{key: rows[key].astype(object).fillna("") for key in keys})
    texts = [
        WITHHELD_TEXT if is_withheld else _cell(row)
        for is_withheld, row in zip(results.is_withheld(rows), rows.to_dict("records"), strict=True)
    ]
    cells = dict(zip(map(tuple, rows[keys].to_numpy()), texts, strict=True))
    lacking = rows.groupby(keys[:2])["n_missing"].max()
    across = ["", *order[exposure]]  # first, all records
    sizes = rows.loc[rows["characteristic"] == exposure, "n"]
    size = NO_VALUE if sizes.hasnans or results.withheld else f"{sizes.sum():,.0f}"
    lines = [["Records", "", size, *(cells.get(("", exposure, x), NO_VALUE) for x in across[1:])]]
    for name in dict.fromkeys([exposure, *_characteristics(results.settings)]):
        found = rows.loc[rows["characteristic"] == name, "characteristic_level"]
        declared = order.get(name) or results.settings.codes_of(name).level_codes() or ()
        own = [
            [
                results.level(name, level) if level else _mean(results, name),
                *(cells.get((x, name, level), NO_VALUE) for x in across),
            ]
            for level in values_in_order(found, declared)
            if name != exposure and level in set(found)
        ]
        gaps = [lacking.get((x, name), np.nan) for x in across]
        if any(each > 0 for each in gaps):
            own.append(["missing", *(count(each) if each else "0" for each in gaps)])
        lines += [["" if at else results.label(name), *each] for at, each in enumerate(own)]
    header = ["", "", "All", *(results.cell({exposure: level}) for level in across[1:])]
    weighted = "weighted, " if results.settings.weight else ""
    note = (
        f"Numbers, percentages and means are {weighted}with the gaps filled in. A row of missing "
        "counts the records that lacked a value, among those seen in its column."
    )
    return Table(title, header, lines, labels=2, note=note)


def _mean(results: Results[TableAnalysis], name: str) -> str:
    return f"mean ({unit})" if (unit := results.symbol(name)) else "mean"


def _cell(row: Mapping[Any, Any]) -> str:
    if row["statistic"] == "mean" or pd.isna(row["estimate"]):
        return Unit.NUMBER.spell(row["estimate"])
    share = Unit.SHARE.spell(row["estimate"])
    return share if pd.isna(row["n"]) else f"{row['n']:,.0f} ({share})"


TABLE1 = Part(
    outputs=_outputs,
    tables=_tables,
    details=lambda results: [Section(Heading.EFFECTS, list(laid_out(results)))],
)
