"""The result tables of a t analysis."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from emfit.arrays import Ints
from emfit.t import GroupFits, parameter_labels

from ...outputs import frames
from ...outputs.result_table import ResultTable
from .rows import Rows
from .settings import KEY_COLUMNS, TSettings


def result_tables(settings: TSettings, rows: Rows, fits: GroupFits) -> dict[str, ResultTable]:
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
    return dict(zip(KEY_COLUMNS, columns, strict=True))


def _imputed(names: list[str], rows: Rows, fits: GroupFits) -> ResultTable:
    filled = fits.filled
    cells = np.flatnonzero(np.isnan(rows.values) & ~np.isnan(filled.values))
    row, variable = np.divmod(cells, len(names))
    columns = {
        "variable": pd.Categorical.from_codes(variable, pd.Index(names)),
        "value": filled.values.take(cells),
        "ci_lower": filled.ci_lower.take(cells),
        "ci_upper": filled.ci_upper.take(cells),
    }
    return _by_row(rows, row, columns)


def _by_row(
    rows: Rows, row: Ints, columns: Mapping[str, Any], before_id: Mapping[str, Any] | None = None
) -> ResultTable:
    """A table whose lines stand for the source rows `row`: their group, their id, `columns`."""
    # A Series keeps its dtype, where pandas would retype a bare array of objects.
    ids = {name: column.take(row).reset_index(drop=True) for name, column in rows.ids.items()}
    return rows.groups.table(
        rows.group[row], {**(before_id or {}), **ids, **columns}, rows.id_types
    )
