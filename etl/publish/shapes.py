"""The columns and types of a table that is about to be written, beside those that it has."""

from itertools import count

import pandas as pd
from sqlalchemy.types import NullType

from ..database.values import inferred_type, python_values, type_name
from ..errors import JobError
from ..outputs.result_table import ResultTable
from ..values.categories import spell
from .format import Shape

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


def common_types(old: Shape, new: Shape, rows: pd.DataFrame) -> Shape:
    """For each column whose type has changed, one that holds both its old values and `rows`."""
    common = {}
    for column, kind in new.items():
        kinds = {old.get(column, kind), kind}
        if len(kinds) == 1:
            continue
        if rows[column].isna().all():
            common[column] = old[column]
        elif "text" in kinds and "blob" not in kinds:
            common[column] = "text"
        elif kinds == {"bigint", "double"}:
            common[column] = "double"
    return common


def converted(rows: pd.DataFrame, types: Shape) -> pd.DataFrame:
    """`rows`, ready to be stored in the `types` that `common_types` chose."""
    rows = rows.copy(deep=False)
    for column in types.keys() & set(rows):
        values = python_values(rows[column])
        if types[column] == "text":
            values = [each if isinstance(each, str | None) else spell(each) for each in values]
        rows[column] = pd.Series(values, rows.index, dtype=object)
    return rows


def extended(old: Shape, needed: Shape) -> tuple[Shape, dict[str, str]]:
    """The shape that holds both old and new rows, and the columns to rename on the way there.

    An old column whose type or spelling has changed keeps its values under a numbered name.
    """
    wanted = {column.casefold() for column in needed}
    taken = wanted | {column.casefold() for column in old}
    renamed = {}
    for column, kind in old.items():
        if column.casefold() in wanted and needed.get(column) != kind:
            names = (f"{column}_{number}" for number in count(1))
            renamed[column] = next(name for name in names if name.casefold() not in taken)
    return {**needed, **{renamed.get(name, name): kind for name, kind in old.items()}}, renamed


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
