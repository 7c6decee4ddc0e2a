"""What every model with a completed table says: the shares worth quoting, its data and methods."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from emfit.crosstab.checks import is_large

from ...outputs.blocks import Series, Standing, Table, Unit, in_words
from ...outputs.frames import ESTIMATE_COLUMNS
from ...values.columns import positions
from ..describing import methods
from ..describing.findings import share_name
from ..describing.grids import can_cross, crossed
from ..describing.status import completeness
from ..results import WITHHELD, Cell, Order, Results, places, telling_level, values_in_order
from .counts import levels, linkages
from .settings import TableAnalysis

CHAIN = "a chain of multinomial logistic regressions"
_MAX_SERIES = 15
_FEW = 4
_SHORTFALL = 0.005  # more than rounding takes from a sum of shares


def overview(results: Results[TableAnalysis]) -> str:
    stacked = linkages(results)
    average = f", on average over {stacked} linkages" if stacked > 1 else ""
    return f"{results.size('record')}{completeness(results)}{average}"


def share_series(
    results: Results[TableAnalysis],
    rows: pd.DataFrame,
    shown: Sequence[str],
    given: Sequence[str] = (),
) -> Iterator[Series]:
    """One for each cell of `shown` among each of `given`. With no `given`, largest first."""
    known = levels(results)
    order = {name: known[name] for name in (*shown, *given)}
    shape, place = [len(each) for each in order.values()], places(rows, order)
    cell, estimate = np.ravel_multi_index(place, shape), rows["estimate"].to_numpy(float)
    wanted = np.ones(len(rows), bool)
    if len(shown) == 1 and len(pair := order[shown[0]]) == 2:
        wanted &= place[0] == pair.index(telling_level(pair))
    cells, which = np.unique(cell[wanted], return_inverse=True)
    if not given:
        mean = np.bincount(which, np.nan_to_num(estimate[wanted])) / np.bincount(which)
        cells = cells[np.argsort(-mean, kind="stable")]
    # Of many cells, none is the one to put in a headline.
    standing = Standing.STATED if len(shown) == 1 and len(cells) <= _FEW else Standing.LISTED
    for at in cells[:_MAX_SERIES]:
        values = {
            name: order[name][int(level)]
            for name, level in zip(order, np.unravel_index(at, shape), strict=True)
        }
        own, among = ({name: values[name] for name in side} for side in (shown, given))
        yield Series(share_name(results, own, among), rows[cell == at], Unit.SHARE, "", standing)


def asks_for_more(results: Results[TableAnalysis]) -> bool:
    """Whether the completed table is only a step towards what the job asked for."""
    settings = results.settings
    has_number = any(not positions(settings.auxiliary, name) for name in settings.number_columns)
    return has_number or any(name in results.tables for name in ("margins", "effects", "rates"))


def series(results: Results[TableAnalysis]) -> list[Series]:
    """The cells or, where they are too many to set across a table of groups, each variable."""
    names = results.settings.table_variables
    cells = list(share_series(results, results.tables["estimates"], names))
    if len(names) > 1 and not results.keys:
        return [replace(each, standing=Standing.CONTEXT) for each in cells]
    if len(names) > 1 and len(cells) > _FEW:
        return [each for _, each in _each_variable(results)]
    return cells


def findings(results: Results[TableAnalysis], has_others: bool = False) -> Iterator[str]:
    """Each variable alone, since no one cell of a table stands for it."""
    if len(results.settings.table_variables) == 1:
        return
    shares = [
        f"{each.digits(row)(row['estimate'])} {results.have(cell)}"
        for cell, each in _each_variable(results)
        if (row := results.whole(each.rows)) is not None
    ]
    if shares:
        yield f"With the gaps filled in, an estimated {in_words(shares)}."
    elif len(results.fit) > 1 and not has_others:
        yield "No one cell stands for this table, so name the shares that you want in `margins`."


def _each_variable(results: Results[TableAnalysis]) -> Iterator[tuple[Cell, Series]]:
    """One level of each variable, with its share in each group. Such sums have no interval."""
    cells, fit = results.tables["estimates"], results.tables["fit"]
    cells, order = results.placed(cells, fit), levels(results)
    estimate = cells["estimate"].to_numpy(float)
    # A level that is too rare to name has no rows, and so the others may not add up.
    is_whole = np.abs(np.bincount(cells.index, estimate, len(fit)) - 1) < _SHORTFALL
    like = Series("", cells, Unit.SHARE, standing=Standing.LISTED)
    if results.withheld and results.withheld.is_rounded:
        like = replace(like, decimals=0)  # as a sum of rounded cells is off in its last digit
    for (name, values), place in zip(order.items(), places(cells, order), strict=True):
        if not is_whole.any():
            return
        commonest = int(np.bincount(place, np.nan_to_num(estimate)).argmax())
        at = values.index(telling_level(values)) if len(values) == 2 else commonest
        summed = np.where(
            is_whole, np.bincount(cells.index, estimate * (place == at), len(fit)), np.nan
        )
        rows = fit[results.identity].reindex(columns=[*results.identity, *ESTIMATE_COLUMNS])
        cell = {name: values[at]}
        rows = rows.assign(estimate=summed)
        if results.withheld:
            rows[WITHHELD] = np.where(is_whole, "", "estimate")
        yield cell, replace(like, name=share_name(results, cell), rows=rows)


def as_observed(results: Results[TableAnalysis]) -> list[Table]:
    """The counts as they were found, where there is room to cross them."""
    if (found := results.seen) is None:
        return []
    counts = found.rows.assign(n=found.n)
    order: Order = {
        name: [*values_in_order(counts[name], known), *([np.nan] if counts[name].hasnans else [])]
        for name, known in found.levels.items()
    }
    if not can_cross(results, order):
        return []
    how = []
    if found.linkages > 1:
        how.append(f"{found.linkages} linkages stacked")
    if results.keys:
        how.append("all groups")
    if results.settings.weight:
        how.append("unweighted")
    return [crossed(results, f"Observed ({', '.join(how)})" if how else "Observed", counts, order)]


def sample(results: Results[TableAnalysis]) -> str:
    """As in "40 records, of which 30 (75.0%) were complete,"."""
    each = " per linkage" if linkages(results) > 1 else ""
    return f"{results.size('record')}{each}{methods.complete(results)}"


def is_chained(results: Results[TableAnalysis]) -> bool:
    """Effects on a few variables with very many levels take the chain too."""
    settings, shape = results.settings, [len(each) for each in levels(results).values()]
    has_free_effects = bool(settings.effects) and not settings.has_terms
    return settings.is_chained or (has_free_effects and is_large(shape))


def chain_methods(results: Results[TableAnalysis]) -> str:
    settings = results.settings
    sentences = [
        "Each column was modelled given those before it, and all were fitted together by Newton's "
        "method, with weak normal priors on the slopes."
    ]
    if further := in_words(map(results.label, settings.further_columns), 30):
        sentences.append(f"The model also held {further}, on which gaps could therefore depend.")
    if settings.number_columns:
        sentences.append("Numbers entered as smooth curves of their normal scores.")
    return " ".join(sentences)


def group_methods(results: Results[TableAnalysis]) -> str:
    if is_chained(results) and results.settings.by:
        return methods.groups(results, "The slopes were shared in part, with intercepts for")
    return methods.groups(results)


def question_methods(results: Results[TableAnalysis]) -> str:
    settings, sentences = results.settings, []
    for name in settings.questions:
        condition = settings.codes_of(name).asked_if or {}
        where = results.cell({key: " or ".join(map(str, each)) for key, each in condition.items()})
        elsewhere = "zero" if name in settings.number_columns else "not asked"
        sentences.append(f"Except where {where}, {results.label(name)} was taken as {elsewhere}.")
    return " ".join(sentences)
