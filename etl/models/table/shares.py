"""The shares of a completed table that are worth quoting."""

from collections.abc import Iterator, Sequence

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
) -> Iterator[Series]:
    """One for each cell of `shown` among each of `given`. With no `given`, largest first."""
    known = levels(results)
    order = {name: known[name] for name in (*shown, *given)}
    shape, place = [len(each) for each in order.values()], places(rows, order)
    cell, estimate = np.ravel_multi_index(place, shape), rows["estimate"].to_numpy(float)
    wanted = ~np.isnan(estimate)
    if len(shown) == 1 and len(pair := order[shown[0]]) == 2:
        wanted &= place[0] == pair.index(telling_level(pair))
    cells, which = np.unique(cell[wanted], return_inverse=True)
    if not given:
        mean = np.bincount(which, estimate[wanted]) / np.bincount(which)
        cells = cells[np.argsort(-mean, kind="stable")]
    for at in cells[:_MAX_SERIES]:
        values = {
            name: order[name][int(level)]
            for name, level in zip(order, np.unravel_index(at, shape), strict=True)
        }
        words = (results.cell({name: values[name] for name in side}) for side in (shown, given))
        yield Series(
            "share with " + " among those with ".join(filter(None, words)),
            rows[cell == at],
            Unit.SHARE,
        )
