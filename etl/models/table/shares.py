"""The shares of a completed table that are worth quoting."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from ...outputs.blocks import Series, Unit
from ..describing.results import Results, places, telling_level
from .counts import levels
from .settings import TableAnalysis

_MAX_SERIES = 15


def share_series(
    results: Results[TableAnalysis],
    rows: pd.DataFrame,
    shown: Sequence[str],
    given: Sequence[str] = (),
) -> list[Series]:
    """One for each cell of `shown` among each of `given`. With no `given`, largest first."""
    order = {name: levels(results)[name] for name in (*shown, *given)}
    if len(shown) == 1 and len(pair := order[shown[0]]) == 2:
        rows = rows[rows[shown[0]] == telling_level(pair)]
    if rows.empty:
        return []
    cell = np.ravel_multi_index(places(rows, order), [len(each) for each in order.values()])
    sizes = rows["estimate"].astype(float).groupby(cell).mean().dropna()
    series = []
    for at in (sizes.head(_MAX_SERIES) if given else sizes.nlargest(_MAX_SERIES)).index:
        own = rows[cell == at]
        among = f" among those with {results.cell(own[list(given)].iloc[0])}" if given else ""
        name = f"share with {results.cell(own[list(shown)].iloc[0])}{among}"
        series.append(Series(name, own, Unit.SHARE))
    return series
