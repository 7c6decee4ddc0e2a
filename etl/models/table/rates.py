"""`NAME_rates`: records for so many people, crude and directly standardised."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from emfit.arrays import Floats
from emfit.rates import rates, stratum_weights

from ...outputs import frames
from ...outputs.blocks import Digits, Heading, Section, Series, Table, Unit, count, in_words
from ...outputs.declaration import OVERALL, Basis, Needs, Output, Role
from ...outputs.standard import estimate_columns
from ..describing import grids
from ..part import Part, Tables
from ..results import Results, places, telling_level
from .completed import CompletedTable
from .counts import levels
from .population import is_unknown, with_rows
from .settings import TableAnalysis

ALL = "all"


def _outputs(settings: TableAnalysis) -> Iterator[Output]:
    if settings.population:
        columns = [
            Role.KEY.column("margin", f"The variables that are not summed out, or {ALL}."),
            *settings.cell_keys("The level of {name}, or NULL where it is summed out."),
            Role.KEY.column("adjusted_for", "The adjusters, or NULL for the crude rate."),
            *estimate_columns(
                "The estimated number of records in the cell, for every `per` people.",
                "The same, from the naive shares times the number of records.",
            ),
        ]
        description = "The rates, with one row for each cell, crude and adjusted."
        yield Output("rates", description, columns, rests_on=partial(_basis, settings))


def _basis(settings: TableAnalysis, row: Mapping[str, Any]) -> Basis:
    """A rate gives back its count. Beside the crude one, an adjusted rate can give its strata's."""
    cell = [(name, row[name]) for name in settings.table_variables if row[name] is not None]
    adjusters = settings.rate_adjusters if row["adjusted_for"] else []
    uncounted = [(name, "") for name in adjusters if name not in settings.table_variables]
    variables = list(dict.fromkeys([*dict(cell), *adjusters]))
    return Basis(variables, [*cell, *uncounted], Needs.SIZE)


def _tables(settings: TableAnalysis, completed: CompletedTable) -> Tables:
    fits, population, given = completed.fits, completed.observed.population, settings.population
    assert population is not None and given is not None
    own, names = fits.fitted.counts.groups, settings.model_columns
    people, empty = population.people, population.empty
    if fits.together:
        people = np.concatenate([people[:own], people.sum(0, keepdims=True), people[own:]])
        empty = empty.assign(**{OVERALL: False})
    adjusters = [names.index(name) for name in settings.rate_adjusters]

    groups = with_rows(fits.groups, empty)
    # Records of an unknown group have no people to be divided by.
    has_rates = ~is_unknown(groups)
    if fits.together:
        has_rates[own] = True
    groups = replace(groups, keys=groups.keys[has_rates])

    pieces: list[frames.Piece] = []
    for margin, kept in _margins(settings, completed).items():
        over = [at for at in adjusters if at not in kept]
        axes = [adjusters.index(at) + 1 for at in over]
        for standard in (None, population.standard) if over else (None,):
            strata = [] if standard is None else over
            weights = given.per * stratum_weights(people, standard, axes)
            known = _known(settings, completed, [*kept, *strata])
            found = rates(completed.fit.fitted, fits.rows, kept, adjusters, weights, known)
            keys: frames.SomeKeys = {
                "margin": margin,
                **completed.keys(completed.cells(kept)),
                "adjusted_for": ", ".join(names[at] for at in strata) or None,
            }
            pieces.append((keys, found[has_rates]))
    rows = sum(estimates.estimate.size for _, estimates in pieces)
    frames.refuse_long_table(rows, "The rates", "Use fewer groups or levels.")
    return {"rates": frames.pieces_table(groups, pieces)}


def _margins(settings: TableAnalysis, completed: CompletedTable) -> dict[str, list[int]]:
    """A table too large for standard errors has no rates."""
    with_errors = next(completed.fits.fitted.runs())[1].with_errors
    counted = settings.counted_margins if with_errors else {}
    return {ALL: []} | {
        f"{name}," if name == ALL else name: sorted(kept) for name, kept in counted.items()
    }


def _known(settings: TableAnalysis, completed: CompletedTable, columns: list[int]) -> Floats:
    """For each row of results, the records that show the `columns`. A truth needs some report."""
    counts, seen = completed.observed.counts, completed.observed.columns
    reports = [name for name in settings.observed_variables if name not in settings.variables]
    has_all = np.ones(len(counts.n), bool)
    for name in (settings.model_columns[at] for at in columns):
        has_all &= np.any([*map(seen.known, [name] if name in seen.seen else reports)], axis=0)
    return completed.records(counts.counted * has_all)


def _series(results: Results[TableAnalysis]) -> list[Series]:
    """Of all records, and of the first variable's levels. Adjusted rates stand for crude ones."""
    settings, frame = results.settings, results.tables["rates"]
    assert settings.population is not None
    name, order = next(iter(levels(results).items()))
    alone = frame[frame[settings.table_variables[1:]].isna().all(axis=1)]
    cells = {"records": alone[alone[name].isna()]}
    baselines = {
        order[settings.located(levels(results), name, each.baseline, "effects")[1]]
        for each in settings.effects
        if settings.variable(each.exposure, "effects") == 0
    }
    # Those who are exposed to something are the news, and not those they are compared with.
    wanted = [telling_level(order)] if len(order) == 2 and not baselines else order
    for level in sorted(wanted, key=baselines.__contains__):
        cells[results.people({name: level}, "records")] = alone[alone[name] == level]
    series = []
    for cell, rows in cells.items():
        rows = rows[rows["margin"].isin(rows["margin"].astype(str).sort_values().head(1))]
        adjusted = rows[rows["adjusted_for"].notna()]
        title = f"rate of {cell} per {count(settings.population.per)} people"
        if len(adjusted):
            adjusters = in_words(map(results.label, settings.rate_adjusters))
            title, rows = f"{adjusters}-adjusted {title}", adjusted
        series.append(Series(title, rows, Unit.NUMBER, axis="rate"))
    return [each for each in series if len(each.rows)]


def _listed(results: Results[TableAnalysis]) -> Iterator[Table]:
    settings, frame = results.settings, results.tables["rates"]
    assert settings.population is not None
    names = settings.table_variables
    frame = frame[frame[names].notna().sum(axis=1) <= 1]
    frame = frame.drop_duplicates([*results.identity, *names, "adjusted_for"])
    if frame.empty:
        return
    order = {name: [np.nan, *each] for name, each in levels(results).items()}
    frame = frame.iloc[
        np.lexsort([frame["adjusted_for"].notna().to_numpy(int), *places(frame, order)])
    ]
    rows, note = grids.first_rows(results, results.in_order(frame))
    keys = {
        "records": [results.cell(row.dropna()) or ALL for _, row in rows[names].iterrows()],
        "rate": ["adjusted" if each else "crude" for each in rows["adjusted_for"].notna()],
    }
    values = grids.spelled(results, rows, [Digits(Unit.NUMBER)] * len(rows))
    title = f"Rates per {count(settings.population.per)} people"
    yield grids.by_group(results, title, rows, keys, values, note)


def _methods(results: Results[TableAnalysis]) -> Iterator[str]:
    settings = results.settings
    assert settings.population is not None
    error = "the design's error" if settings.weight else "Poisson error"
    yield f"Rates have gamma limits that allow for {error} and for the gaps."
    if settings.rate_adjusters:
        adjusters = in_words(map(results.label, settings.rate_adjusters))
        standard = settings.population.standard or "the whole population"
        yield f"They were standardised for {adjusters} to {standard} (Fay and Feuer, 1997)."


RATES = Part(
    outputs=_outputs,
    tables=_tables,
    series=_series,
    details=lambda results: [Section(Heading.TOTALS, list(_listed(results)))],
    methods=_methods,
)
