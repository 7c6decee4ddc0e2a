"""`skip_rows`: the rows of a source that are not records. In its values, * stands for any text."""

import re
from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd
import sqlalchemy as sa

from emfit.arrays import Bools

from ..database.portable import Expression, among, as_text, like, lower
from ..database.values import Type
from ..values.categories import as_number, fold, spell


def holds(column: Expression, kind: Type, values: Sequence[object]) -> sa.ColumnElement[bool]:
    """Whether a row has one of the `values`."""
    spelt = {spell(value) for value in values}
    nulls = [None] if "" in spelt else []
    if isinstance(kind, sa.Integer | sa.Float | sa.Numeric):
        return among(column, [*(x for x in map(as_number, spelt) if not np.isnan(x)), *nulls])
    text = sa.func.trim(as_text(column))
    lowered = sorted(each.lower() for each in spelt)
    return sa.or_(
        among(text, [*sorted(spelt), *nulls]),
        among(lower(text), lowered),
        *(like(lower(text), each) for each in lowered if "*" in each),
    )


def matching(cells: Iterable[object], values: Sequence[object]) -> Bools:
    """`holds`, for cells in memory."""
    patterns = "|".join(re.escape(fold(value, False)) for value in values).replace(r"\*", ".*")
    texts = ("" if pd.isna([cell])[0] else fold(cell, False) for cell in cells)
    return np.array([re.fullmatch(patterns, text) is not None for text in texts], dtype=bool)
