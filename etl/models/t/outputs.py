"""The result tables of a t analysis."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from emfit.arrays import Ints
from emfit.t import TGroupFits, parameter_labels

from ...outputs import frames, standard
from ...outputs.declaration import Basis, Output, Role
from ...outputs.result_table import ResultTable
from ..part import MainPart, Tables
from . import summary
from .rows import CheckedRows
from .settings import ROW_NUMBER, TSettings

_KEYS = [
    Role.KEY.column("parameter", "location, scatter or df."),
    Role.KEY.column("variable", "The variable that the parameter belongs to."),
    Role.KEY.column("variable2", "The second variable of an entry of the scatter."),
]


@dataclass(frozen=True)
class FittedRows:
    rows: CheckedRows
    fits: TGroupFits


def _outputs(settings: TSettings) -> Iterator[Output]:
    yield standard.fit_output("The number of rows.", "The number of rows with no gap.")
    values = standard.estimate_columns(
        "The estimate, on the transformed scale.", "The same model, fitted to the complete rows."
    )
    description = "The model, with one row for each parameter."
    yield Output(
        "estimates", description, [*_KEYS, *values], rests_on=partial(_basis, settings.variables)
    )
    ids = Role.ROW_ID.columns(settings.own_id_columns, "The row's {name}.")
    if not settings.id:
        ids = [Role.ROW_ID.column(ROW_NUMBER, "The row's place in the source, from 1.")]
    ids = [*Role.ROW_ID.columns(settings.linkage_columns, "The row's linkage."), *ids]
    columns = [
        *ids,
        Role.KEY.column("variable", "The variable that had the gap."),
        Role.RECORD.column("value", "The filled value: a mean, on the original scale."),
        Role.RECORD.column("median", "The median of what the gap could hold."),
        Role.RECORD.column("ci_lower", "The lower limit of its predictive interval."),
        Role.RECORD.column("ci_upper", "The upper limit of its predictive interval."),
    ]
    yield Output("imputed", "The filled values, with one row for each.", columns)
    columns = [
        *ids,
        *Role.RECORD.columns(settings.variables, "{name} as it was seen, or else as filled."),
        Role.RECORD.column("robust_weight", "The row's weight in the fit: low for an outlier."),
    ]
    yield Output("completed", "The completed data, with one row for each source row.", columns)
    if settings.copies:
        drawn = Role.RECORD.columns(settings.variables, "{name} as it was seen, or else as drawn.")
        description = "The imputed copies, with one row for each copy and source row."
        yield Output("draws", description, [standard.DRAW, *ids, *drawn], reported=False)
    yield from standard.requested_outputs(_KEYS, settings.trace, settings.covariance)


def _basis(variables: Sequence[str], row: Mapping[str, Any]) -> Basis:
    named = [name for name in (row["variable"], row["variable2"]) if name]
    return Basis(named or variables[:1], also_known=variables, is_amount=True)


def _tables(settings: TSettings, fitted: FittedRows) -> Tables:
    rows, fits = fitted.rows, fitted.fits
    names, groups, filled = settings.variables, rows.groups, fits.filled
    keys = _parameter_keys(names)
    everyone = np.arange(len(rows.values))
    completed = dict(zip(names, filled.values.T, strict=True))
    tables = {
        "fit": frames.fit_table(groups, fits.outcome),
        "estimates": frames.estimates_table(groups, keys, fits.estimates),
        "imputed": _imputed(names, rows, fits),
        "completed": _by_row(rows, everyone, {**completed, "robust_weight": filled.robust_weight}),
    }
    if settings.copies:
        draw = np.arange(1, settings.copies + 1).repeat(len(everyone))
        drawn = dict(zip(names, fits.draws.reshape(len(draw), -1).T, strict=True))
        tables["draws"] = _by_row(rows, np.tile(everyone, settings.copies), drawn, {"draw": draw})
    return tables | frames.requested_tables(groups, keys, fits.trace, fits.covariance)


def _parameter_keys(names: list[str]) -> frames.Keys:
    kinds, first, second = zip(*parameter_labels(names), strict=True)
    columns = (
        pd.Categorical(kinds, ["location", "scatter", "df"]),
        pd.Categorical(first, names),
        pd.Categorical(second, names),
    )
    return {key.name: column for key, column in zip(_KEYS, columns, strict=True)}


def _imputed(names: list[str], rows: CheckedRows, fits: TGroupFits) -> ResultTable:
    filled = fits.filled
    known = ~np.isnan(filled.quantiles[0])
    cells = filled.gaps[known]
    row, variable = np.divmod(cells, len(names))
    columns = {
        "variable": pd.Categorical.from_codes(variable, pd.Index(names)),
        "value": filled.values.take(cells),
        **dict(zip(("median", "ci_lower", "ci_upper"), filled.quantiles[:, known], strict=True)),
    }
    return _by_row(rows, row, columns)


def _by_row(
    rows: CheckedRows,
    row: Ints,
    columns: Mapping[str, Any],
    before_id: Mapping[str, Any] | None = None,
) -> ResultTable:
    """A table whose lines stand for the source rows `row`: their group, their id, `columns`."""
    # A Series keeps its dtype, where pandas would retype a bare array of objects.
    ids = {name: column.take(row).reset_index(drop=True) for name, column in rows.ids.items()}
    return frames.table(
        rows.groups, rows.group[row], {**(before_id or {}), **ids, **columns}, rows.id_types
    )


T = MainPart(
    outputs=_outputs,
    tables=_tables,
    seen=summary.seen,
    overview=summary.overview,
    series=summary.series,
    details=summary.details,
    methods=summary.methods,
)
