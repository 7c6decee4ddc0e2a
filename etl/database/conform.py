"""Making a frame's values fit the columns that will hold them, without loss."""

from collections.abc import Callable
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from functools import partial
from typing import Any
from uuid import UUID

import numpy as np
import pandas as pd
import sqlalchemy as sa
from pandas.api.types import infer_dtype

from ..errors import DataError
from .values import Type, objects_of, python_values, type_name


def conform(column: pd.Series, kind: Type) -> pd.Series:
    """`column` as NumPy numbers or plain Python objects, with NULL for NaN and infinity."""
    try:
        return _conformed(column, kind)
    except (ValueError, TypeError, ArithmeticError):
        raise DataError(
            f"The column {column.name!r} holds a value that its type, {type_name(kind)}, cannot "
            "hold exactly in the target. CAST the column to text in the source."
        ) from None


def _conformed(column: pd.Series, kind: Type) -> pd.Series:
    if isinstance(kind, sa.Float):
        if column.dtype == object:
            column = _objects(column, _double)
        values = column.to_numpy(float, na_value=np.nan)
        infinite = np.isinf(values)
        return pd.Series(
            np.where(infinite, np.nan, values) if infinite.any() else values, copy=False
        )
    if isinstance(kind, sa.Integer | sa.Boolean):
        whole = isinstance(kind, sa.Integer)
        if column.dtype == (np.int64 if whole else bool):
            return pd.Series(column.to_numpy(), copy=False)
        if column.dtype.kind == "O":
            column = _objects(column, _whole)
        if not whole and not set(column.dropna().unique()) <= {0, 1}:
            raise ValueError
        return pd.Series(column.array.astype(pd.Int64Dtype() if whole else pd.BooleanDtype()))
    if column.dtype.kind == "M" and column.dt.nanosecond.any():
        raise ValueError
    if isinstance(kind, sa.String):
        return _objects(column, None if infer_dtype(column) == "string" else str)
    return _objects(column, _converter(kind))


def _objects(column: pd.Series, convert: Callable[[Any], Any] | None) -> pd.Series:
    if convert is None:
        return pd.Series(objects_of(column), dtype=object, copy=False)
    # Keys repeat, so each distinct one is converted once.
    if isinstance(held := column.array, pd.Categorical):
        codes, distinct = held.codes, held.categories
    else:
        codes, distinct = pd.factorize(column)
    values = [*map(convert, python_values(pd.Series(distinct))), None]
    return pd.Series(np.fromiter(values, object, len(values))[codes], dtype=object, copy=False)


def _converter(kind: Type) -> Callable[[Any], Any]:
    if isinstance(kind, sa.Numeric):
        return partial(_decimal, scale=kind.scale)
    if isinstance(kind, sa.DateTime):
        return partial(_moment, aware=kind.timezone)
    if isinstance(kind, sa.Date):
        return lambda value: date.fromisoformat(str(value).removesuffix(" 00:00:00"))
    if isinstance(kind, sa.Time):
        return _time
    if isinstance(kind, sa.Uuid):
        return lambda value: UUID(str(value))
    return bytes


def _whole(value: Any) -> int:
    if int(value) != value:
        raise ValueError
    return int(value)


def _double(value: Any) -> float:
    if isinstance(value, int) and float(value) != value:
        raise ValueError
    return float(value)


def _decimal(value: Any, scale: int | None) -> Decimal | None:
    number = Decimal(str(value))
    if not number.is_finite():
        return None
    if scale is not None and Decimal(f"{number:.{scale}f}") != number:
        raise ValueError
    return number


def _moment(value: Any, aware: bool) -> datetime:
    moment = datetime.fromisoformat(str(value))
    if moment.tzinfo is not None:
        moment = moment.astimezone(UTC)
    return moment.replace(tzinfo=UTC if aware else None)


def _time(value: Any) -> time:
    # PyMySQL gives a time of day as the time since midnight.
    if isinstance(value, timedelta) and value.days == 0:
        return (datetime.min + value).time()
    return time.fromisoformat(str(value))
