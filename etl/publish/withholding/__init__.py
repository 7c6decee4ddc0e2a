"""Results without their small counts, or anything from which one could be worked out."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from emfit.arrays import Bools, Ints
from emfit.results import Status

from ...models.base import Analysis
from ...models.results import (
    SIZE_RANK,
    WITHHELD,
    WITHHELD_STATUS,
    Results,
    Withheld,
)
from ...outputs.blocks import count, label
from ...outputs.declaration import LABELS, Basis, Column, Needs, Output, Role
from ...outputs.partition import Values, column_for
from ...outputs.seen import Seen
from ...values.categories import combine
from ...values.privacy import Names
from ..partitions import in_partitions
from ..published import Published
from .blurring import rounded, without_numbers
from .screen import Screen
from .statement import Tally, statement
from .units import codes, find


def current_results(
    settings: Analysis, published: Published, min_cell: int = 0
) -> Results[Analysis] | None:
    """The one way from published tables to anything that is said about them.

    Rows of other settings are left out, as they would be labelled and described wrongly.
    """
    current = [each for each in published.partitions if each.is_current]
    if not current or "fit" not in published.tables:
        return None
    kept = published if len(current) == len(published.partitions) else published.only(current)
    frames = {suffix: table.frame for suffix, table in kept.tables.items()}
    return withhold(Results.of(settings, frames, partition=list(current[0].values)), min_cell)


def nameable(published: Published, shared: Results[Analysis] | None) -> Published:
    """With only the partitions that keep a row in the `shared` results. Any other may be tiny."""
    fit = shared.tables["fit"] if shared else pd.DataFrame()
    names = published.partitions[0].values
    labels = fit[[x for x in fit if column_for(str(x), names)]].drop_duplicates()

    def is_named(values: Values) -> bool:
        return bool(in_partitions(labels, [values], published.match_case).any())

    kept = [each for each in published.partitions if not each.values or is_named(each.values)]
    return replace(published, partitions=kept)


def withhold(results: Results[Analysis], min_cell: int) -> Results[Analysis]:
    """What may be shared of `results`. Whatever does not declare what it needs is withheld."""
    if min_cell <= 1:
        return results
    outputs = results.settings.outputs
    seen = results.seen
    assert seen is not None
    bases = {name: row_bases(output, results.tables[name]) for name, output in outputs.items()}
    screen = Screen(results, seen, [b for each, _ in bases.values() for b in each], min_cell)
    shared = {
        name: _shared(screen, output, results.tables[name], *bases[name])
        for name, output in outputs.items()
    }
    tables = {name: each.frame for name, each in shared.items()}
    rare = screen.rare | screen.rare_further
    cleaned = _cleaner(results, tables["fit"], rare)
    tables["fit"] = _fit(results, screen, shared, cleaned)
    tallies = {name: each.tally for name, each in shared.items()}
    kept = replace(results, tables=tables)
    groups_left_out = len(kept.fit) < len(results.fit)
    gaps = seen.gaps()
    wide = seen.with_further()
    is_listed = [
        screen.in_all(Needs.PATTERNS, Basis([name], by_level=False)) for name in gaps.index
    ]
    withheld = Withheld(
        totals={
            column.name: results.total(column.name)
            if screen.in_all(column.needs, Basis(also_known=None))
            else np.nan
            for column in outputs["fit"].columns
            if column.role is Role.COUNT
        },
        size=_size(seen, screen.in_all(Needs.SIZE), min_cell),
        gaps=gaps.where(pd.Series(is_listed, gaps.index), axis=0),
        seen=_pooled(seen) if screen.in_all(Needs.PATTERNS) else None,
        patterns=_pooled(wide) if screen.in_all(Needs.PATTERNS, Basis([*wide.levels])) else None,
        linkages=seen.linkages,
        groups_left_out=groups_left_out,
        is_rounded=not screen.is_open,
        cleaned=cleaned,
        statement=list(statement(kept, tallies, min_cell, groups_left_out, rare)),
    )
    return replace(kept, withheld=withheld)


def row_bases(output: Output, frame: pd.DataFrame) -> tuple[list[Basis], Ints]:
    """What the rows rest on, and which of those each row has. Empty, if that is not declared."""
    if output.rests_on is None or output.holds_records or frame.empty:
        return [], np.zeros(0, np.int64)
    if isinstance(output.rests_on, Basis):
        return [output.rests_on], np.zeros(len(frame), np.int64)
    keys = frame[output.names(Role.KEY)]
    index, example = combine((codes(column) for _, column in keys.items()), len(frame))
    distinct = keys.iloc[example].astype(object)
    rows = distinct.where(distinct.notna(), None).to_dict("records")
    return [output.rests_on({str(key): row[key] for key in row}) for row in rows], index


@dataclass(frozen=True)
class _Shared:
    frame: pd.DataFrame
    tally: Tally
    with_estimates: Ints  # the units that have any estimate shown


def _shared(
    screen: Screen, output: Output, whole: pd.DataFrame, bases: list[Basis], which: Ints
) -> _Shared:
    """What is left of one table. `which` gives each row's place among `bases`."""
    if not bases:
        return _Shared(whole.head(0), Tally(never=len(whole) > 0), which)
    values = [column for column in output.columns if column.role not in LABELS]
    wanted = {column.needs for column in values if column.needs is not None}
    has_estimates = any(Needs.CELLS in needs for needs in wanted)
    units = screen.units.of_rows(output, whole, bases, which)
    shown = screen.by_row(wanted, bases, which, units)

    kept = units.passing(screen.has_name)
    # Naming the groups that have no records would tell that each unnamed one has a few.
    if output.grouped and not screen.has_name.all():
        kept &= units.own >= 0
    kept &= ~np.array([screen.names_rare_level(basis) for basis in bases])[which]
    # Where all depends on exact counts, that a row is there at all says something.
    if wanted and not has_estimates and Needs.NOTHING not in wanted:
        kept &= np.any([shown[needs] for needs in wanted], axis=0)

    hidden = {column.name: _hidden(column, shown, len(whole)) for column in values}
    if "naive" in hidden:  # over its mean or share, a total is an exact number of records
        hidden["naive"] |= np.array([basis.is_total for basis in bases])[which]
    frame = whole.assign(**{name: whole[name].mask(each & kept) for name, each in hidden.items()})
    if has_estimates:
        names = output.names(Role.ESTIMATE)
        amounts = np.array([basis.is_amount or basis.of_outcome for basis in bases])[which]
        coarse, is_coarse = rounded(frame, names, amounts), amounts | (not screen.is_open)
        frame = frame.assign(**{x: coarse[x].where(is_coarse, frame[x]) for x in names})

    # These go by the rules alone. That a withheld value was NULL would tell that it is extreme.
    lost = {column.name: hidden[column.name] for column in values if column.needs is not None}
    if has_estimates or output.suffix == "fit":
        frame[WITHHELD] = _listed(lost, len(whole))
    main = hidden.get("estimate", np.zeros(len(whole), bool)) & has_estimates
    tally = Tally(
        rows=int(kept.sum()),
        estimates=int(np.sum(main[kept])),
        lost_exact=any((each & ~main).any() for each in lost.values()),
    )
    return _Shared(_tidy(frame[kept]), tally, np.unique(units.own[kept & ~main & has_estimates]))


def _cleaner(
    results: Results[Analysis], shown: pd.DataFrame, rare: Mapping[str, set[str]]
) -> Callable[[str], str]:
    """For notes and reasons, which an earlier release or a lower limit may have left names in."""
    names = [level for levels in rare.values() for level in levels]
    for key in results.keys:
        groups = results.fit[key].dropna()
        names += map(label, groups[~groups.isin(shown[key])].unique())
    unnamed = Names(names)
    return lambda text: without_numbers(unnamed.hidden(text))


def _fit(
    results: Results[Analysis],
    screen: Screen,
    shared: dict[str, _Shared],
    cleaned: Callable[[str], str],
) -> pd.DataFrame:
    """A status can tell that a cell is empty, and a reason may count records."""
    fit = shared["fit"].frame
    at = find(fit, screen.units.fit, results.identity)
    estimated = np.concatenate([each.with_estimates for each in shared.values()])
    is_bare = ~np.isin(screen.units.of_fit[at], estimated) & bool(results.keys)
    status, reasons = fit["status"].astype(object), fit["reason"].astype(object)
    is_telling = (status == Status.BOUNDARY) & ~screen.by_unit(Needs.CELLS)[screen.units.of_fit[at]]
    reasons = reasons.map({each: cleaned(each) for each in reasons.dropna().unique()})
    order = screen.units.fit[["n", "n_complete"]].to_numpy(float).T[::-1]
    return fit.assign(
        status=status.mask(is_telling, Status.OK.value).mask(is_bare, WITHHELD_STATUS),
        reason=reasons.mask(is_bare | is_telling | (reasons == "")),
        **{SIZE_RANK: np.argsort(np.lexsort([-screen.units.of_fit, *order]))[at]},
    )


def _hidden(column: Column, shown: dict[Needs, Bools], rows: int) -> Bools:
    return np.ones(rows, bool) if column.needs is None else ~shown[column.needs]


def _listed(lost: dict[str, Bools], rows: int) -> Any:
    """For each row, the names of its withheld columns."""
    index, example = combine((lost[name].astype(np.int64) for name in lost), rows)
    texts = [", ".join(name for name in lost if lost[name][at]) or None for at in example]
    return np.array(texts, object)[index]


def _tidy(frame: pd.DataFrame) -> pd.DataFrame:
    """A categorical column would keep the names of the rows that are gone."""
    kinds = {name: object for name in frame if isinstance(frame[name].dtype, pd.CategoricalDtype)}
    return frame.astype(kinds).reset_index(drop=True)


def _pooled(seen: Seen) -> Seen:
    rows = seen.rows[list(seen.levels)]
    index, example = combine((codes(column) for _, column in rows.items()), len(rows))
    n = np.bincount(index, seen.n, len(example)).astype(float)
    return Seen(rows.iloc[example], n, seen.levels, seen.linkages)


def _size(seen: Seen, is_shown: bool, min_cell: int) -> str:
    if is_shown:
        return count(seen.n.sum() / seen.linkages / seen.repeats)
    # From the known values alone, as a limit on all records would be a limit on the gaps.
    known = seen.gaps()["known"].max() / seen.repeats
    return f"at least {count(max(known // 100 * 100, min_cell))}"
