"""`NAME_totals`: estimated numbers of records or, under `weight`, of the population."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import TypeVar

import pandas as pd

from emfit.counts.quantity import Quantity, Total
from emfit.results import Estimates

from ...outputs import frames
from ...outputs.declaration import Basis, Column, Needs, Output, Role
from ...outputs.standard import estimate_columns
from ..counted import CountAnalysis
from ..fits import HasFits
from ..part import Part, Tables
from . import describing

S = TypeVar("S", bound=CountAnalysis)
F = TypeVar("F", bound=HasFits)

# The shares of each margin, by its name; and the key columns of all their cells, in that order.
Margins = tuple[Mapping[str, Quantity], frames.Keys]


def totals_part(
    keys: Callable[[S], Sequence[Column]], margins: Callable[[S, F], Margins]
) -> Part[S, F]:
    return Part(
        outputs=partial(_outputs, keys),
        tables=partial(_tables, margins),
        prominence=-1,
        findings=describing.totals_findings,
        series=describing.totals_series,
        details=describing.totals_details,
        methods=describing.totals_methods,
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
    shares, keys = margins(settings, fitted)
    totals = fitted.fits.estimate(*map(Total, shares.values()))
    names = pd.Categorical(list(shares), list(shares))
    keys = {"margin": names.repeat([each.estimate.shape[1] for each in totals]), **keys}
    table = frames.estimates_table(fitted.fits.groups, keys, Estimates.joined(totals, axis=1))
    return {"totals": table}
