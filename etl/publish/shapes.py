"""The columns and types of a table that is about to be written."""

import pandas as pd
from sqlalchemy.types import NullType

from ..database.values import inferred_type, type_name
from ..errors import JobError
from ..outputs.result_table import ResultTable
from .store import Shape

_BY_DTYPE = {"f": "double", "i": "bigint", "u": "bigint", "b": "boolean"}


def shape_of(name: str, table: ResultTable, before: Shape | None = None) -> Shape:
    """`before` settles a column whose type is undeclared and whose values are all NULL."""
    refuse_twins(name, [str(column) for column in table.frame.columns])
    shape = {}
    for label, values in table.frame.items():
        column = str(label)
        declared = table.types.get(column)
        if declared is None:
            shape[column] = _type_by_dtype(values)
        elif not isinstance(declared, NullType):
            shape[column] = type_name(declared)
        elif before and column in before and values.isna().all():
            shape[column] = before[column]
        else:
            shape[column] = type_name(inferred_type(values.astype(object)))
    return shape


def refuse_twins(name: str, columns: list[str]) -> None:
    seen: set[str] = set()
    for column in columns:
        if column.casefold() in seen:
            raise JobError(f"{name} would have two columns named {column!r}. Rename the source's.")
        seen.add(column.casefold())


def _type_by_dtype(values: pd.Series) -> str:
    if values.dtype.kind == "M":
        return "timestamp" if values.dt.tz is None else "timestamptz"
    return _BY_DTYPE.get(values.dtype.kind, "text")


def differences(old: Shape, new: Shape) -> list[str]:
    """In words. The order of columns is no difference, since rows are written by name."""
    return [
        *(f"gains {column!r} ({kind})" for column, kind in new.items() if column not in old),
        *(f"loses {column!r}" for column in old if column not in new),
        *(
            f"changes {column!r} from {old[column]} to {kind}"
            for column, kind in new.items()
            if old.get(column, kind) != kind
        ),
    ]
