"""`NAME_totals`: estimated numbers of records or, under `weight`, of the population."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import TypeVar

import pandas as pd

from emfit.counts.quantity import Quantity, Total

from ...outputs import frames
from ...outputs.blocks import Heading, Section, Series, Standing, Unit
from ...outputs.declaration import Basis, Column, Needs, Output, Role
from ...outputs.standard import estimate_columns
from ..counted import CountAnalysis
from ..describing.findings import quoted
from ..describing.grids import by_group, first_rows, spelled
from ..describing.series import by_cell, cell_keys, telling_rows
from ..fits import HasFits
from ..part import Part, Tables
from ..results import Results

S = TypeVar("S", bound=CountAnalysis)
F = TypeVar("F", bound=HasFits)
_MAX_STATED = 3

# For each margin: the keys of its cells, `margin` first, and their shares.
Margins = Iterable[tuple[frames.SomeKeys, Quantity]]


def totals_part(
    keys: Callable[[S], Sequence[Column]], margins: Callable[[S, F], Margins]
) -> Part[S, F]:
    return Part(
        outputs=partial(_outputs, keys),
        tables=partial(_tables, margins),
        prominence=-1,
        findings=_findings,
        series=_series,
        details=_details,
        methods=_methods,
    )


def _outputs(keys: Callable[[S], Sequence[Column]], settings: S) -> Iterator[Output]:
    if settings.totals:
        what = "in the population" if settings.weight else "of records"
        columns = [
            Role.KEY.column("margin", "The variables that are not summed out."),
            *keys(settings),
            *estimate_columns(
                f"The estimated number {what} in the cell.",
                "The naive share times the same number in all.",
            ),
        ]
        names = [key.name for key in keys(settings)]
        yield Output(
            "totals",
            "Estimated numbers, with one row for each cell.",
            columns,
            rests_on=lambda row: Basis.of_cell(row, names, needs=Needs.SIZE),
        )


def _tables(margins: Callable[[S, F], Margins], settings: S, fitted: F) -> Tables:
    keys, shares = zip(*margins(settings, fitted), strict=True)
    totals = fitted.fits.estimate(*map(Total, shares))
    return {"totals": frames.pieces_table(fitted.fits.groups, list(zip(keys, totals, strict=True)))}


def _series(results: Results[CountAnalysis]) -> Iterator[Series]:
    """Only all groups' number is a finding, since a group's says little but its size."""
    for at, (_, series) in enumerate(_totals(results, telling=True)):
        is_stated = not results.keys and at < _MAX_STATED
        yield series if is_stated else replace(series, standing=Standing.LISTED)


def _findings(results: Results[CountAnalysis]) -> Iterator[str]:
    if results.keys:
        for _, series in _totals(results, telling=True)[:1]:
            if (row := results.whole(series.rows)) is not None:
                yield f"Overall, the {series.name} is {quoted(results, series, row)}."


def _details(results: Results[CountAnalysis]) -> Iterator[Section]:
    if not (found := _totals(results)):
        return
    stacked = pd.concat(series.rows.assign(margin=people) for people, series in found)
    rows, note = first_rows(results, results.in_order(stacked))
    values = spelled(results, rows, [found[0][1].digits(row) for _, row in rows.iterrows()])
    title = f"Estimated numbers{_where(results)}"
    table = by_group(results, title, rows, {"of": list(rows["margin"])}, values, note)
    yield Section(Heading.TOTALS, [table])


def _totals(results: Results[CountAnalysis], telling: bool = False) -> list[tuple[str, Series]]:
    """Those in each level of each variable, or in the `telling` one of two, with their total."""
    frame, keys = results.tables["totals"], cell_keys(results, "totals", "margin")
    frame = frame[frame[keys].notna().sum(axis=1) == 1].drop_duplicates([*results.identity, *keys])
    found = []
    for key in keys:
        rows = frame[frame[key].notna()]
        rows = telling_rows(results, rows, key) if telling else rows
        for cell, own in by_cell(results, rows, [key]):
            people = results.people(dict(cell))
            name = f"estimated number{_where(results)} of {people}"
            found.append((people, Series(name, own, Unit.NUMBER, axis="total")))
    return found


def _where(results: Results[CountAnalysis]) -> str:
    return " in the population" if results.settings.weight else ""


def _methods(results: Results[CountAnalysis]) -> Iterator[str]:
    size = "sum of the weights" if results.settings.weight else "number of records"
    yield f"Totals are the estimated shares times the {size}."
