"""The rows of the tables that more than one model writes. `standard` declares them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import fields
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import union_categoricals

from emfit.arrays import Floats, Ints
from emfit.results import Estimates, Outcome, Trace

from ..counting.groups import Groups, Types
from ..errors import DataError
from .result_table import ResultTable
from .standard import LEVELS

ESTIMATE_COLUMNS = tuple(field.name for field in fields(Estimates))

MAX_RESULT_ROWS = 50_000_000

# The key columns of a model's estimates, each with one value for each estimate of a group.
Keys = Mapping[str, "pd.Categorical[Any]"]
# The same for some of a table's estimates. A text, or None, is the value for all of them.
SomeKeys = Mapping[str, "pd.Categorical[Any] | str | None"]
Piece = tuple[SomeKeys, Estimates]


def refuse_long_table(rows: float, what: str, remedy: str) -> None:
    if rows > MAX_RESULT_ROWS:
        raise DataError(
            f"{what} would have {rows:,.0f} rows, past the limit of {MAX_RESULT_ROWS:,}. {remedy}"
        )


def table(
    groups: Groups, group: Ints, columns: Mapping[str, Any], types: Types | None = None
) -> ResultTable:
    """A table whose rows belong to `group` (rows,): their keys, then `columns`."""
    keys = groups.columns(group)
    frame = pd.DataFrame({**keys, **columns}, index=pd.RangeIndex(len(group)), copy=False)
    return ResultTable(frame, {**groups.types, **(types or {})})


def fit_table(groups: Groups, outcome: Outcome, **more: Any) -> ResultTable:
    columns = {
        "status": pd.Categorical(outcome.status).rename_categories(str),
        "reason": pd.Categorical(outcome.reason),
        "n": outcome.n.astype(float),
        "n_complete": outcome.n_complete.astype(float),
        "iterations": outcome.iterations,
        "loglik": outcome.loglik,
        "method": pd.Categorical([outcome.method]).repeat(len(groups)),
    }
    return table(groups, np.arange(len(groups)), {**columns, **more})


def key_column(texts: Sequence[str | None]) -> "pd.Categorical[Any]":
    """Its values sort as they first come."""
    return pd.Categorical(
        np.array(texts, object), pd.Index([*filter(None, dict.fromkeys(texts))], dtype="str")
    )


def grid_table(groups: Groups, keys: Keys, values: Mapping[str, Any]) -> ResultTable:
    """One row for each group and key. Each of `values` has shape (groups, ...) in that order."""
    size = len(next(iter(keys.values())))
    group, key = np.divmod(np.arange(len(groups) * size), max(size, 1))
    flat = {name: array.reshape(-1) for name, array in values.items()}
    return table(groups, group, {**_take(keys, key), **flat})


def estimates_table(groups: Groups, keys: Keys, estimates: Estimates, **more: Any) -> ResultTable:
    return grid_table(groups, keys, {**vars(estimates), **more})


def pieces_table(groups: Groups, pieces: Sequence[Piece]) -> ResultTable:
    """Each group's rows are its estimates in every piece, in turn."""
    keys = joined_keys(pieces[0][0], pieces)
    return estimates_table(groups, keys, Estimates.joined([each for _, each in pieces], axis=1))


def joined_keys(names: Iterable[str], pieces: Sequence[Piece]) -> Keys:
    """The key columns `names` of the `pieces`, end to end. A piece that lacks one has NULL."""

    def column(name: str, keys: SomeKeys, estimates: Estimates) -> "pd.Categorical[Any]":
        if isinstance(given := keys.get(name), pd.Categorical):
            return given
        return key_column([given]).repeat(estimates.estimate.shape[1])

    return {name: union_categoricals([column(name, *each) for each in pieces]) for name in names}


def stats_table(
    groups: Groups, statistics: Mapping[str, Estimates], **texts: Mapping[str, str]
) -> ResultTable:
    """Each statistic's arrays have shape (groups,). `texts` are more columns, by statistic."""
    values: dict[str, Any] = {
        column: np.array([getattr(each, column) for each in statistics.values()], dtype=float).T
        for column in ESTIMATE_COLUMNS
    }
    which = np.tile(np.arange(len(statistics)), len(groups))
    for column, text in texts.items():
        values[column] = pd.Categorical([text.get(name) for name in statistics])[which]
    return grid_table(groups, {"statistic": pd.Categorical(list(statistics))}, values)


def requested_tables(
    groups: Groups, keys: Keys, trace: Trace | None, covariance: Floats | None
) -> dict[str, ResultTable]:
    """The trace and the covariance, where the fit was asked for them."""
    tables = {}
    if trace is not None:
        tables["trace"] = _trace_table(groups, keys, trace)
    if covariance is not None:
        tables["covariance"] = _covariance_table(groups, keys, covariance)
    return tables


def _trace_table(groups: Groups, keys: Keys, trace: Trace) -> ResultTable:
    refuse_long_table(trace.parameters.size, "The trace", "Trace fewer groups, or switch it off.")
    row, key = np.divmod(np.arange(trace.parameters.size), trace.parameters.shape[1])
    columns = {"iteration": trace.iteration[row], "loglik": trace.loglik[row], **_take(keys, key)}
    return table(groups, trace.group[row], {**columns, "estimate": trace.parameters.reshape(-1)})


def _covariance_table(groups: Groups, keys: Keys, covariance: Floats) -> ResultTable:
    """`covariance` has shape (groups, estimates, estimates)."""
    size = covariance.shape[1]
    first, second = np.divmod(np.arange(size * size), size)
    others = {f"other_{name}": column for name, column in _take(keys, second).items()}
    return grid_table(groups, {**_take(keys, first), **others}, {"covariance": covariance})


def simulated_tables(
    groups: Groups, keys: Keys, n: Ints, rows: bool, **more: Floats
) -> dict[str, ResultTable]:
    """`n` (groups, cells) is all zero for a group without a full estimate, which gets no rows."""
    group, cell = np.nonzero(np.broadcast_to(n.sum(axis=1, keepdims=True) > 0, n.shape))
    whole = n[group, cell].astype(np.int64)
    others = {name: values[group, cell] for name, values in more.items()}
    tables = {"simulated": table(groups, group, {**_take(keys, cell), "n": whole, **others})}
    if rows:
        tables["simulated_rows"] = table(
            groups, group.repeat(whole), _take(keys, cell.repeat(whole))
        )
    return tables


def levels_table(levels: Mapping[str, Sequence[str]]) -> ResultTable:
    rows = [(name, level, at) for name in levels for at, level in enumerate(levels[name], 1)]
    return ResultTable(pd.DataFrame(rows, columns=LEVELS.names()))


def _take(keys: Keys, index: Any) -> dict[str, pd.Categorical]:
    return {name: column[index] for name, column in keys.items()}
