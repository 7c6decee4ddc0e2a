"""Portable column types, and values on their way between drivers and frames."""

import re
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd
import sqlalchemy as sa
from pandas.api.types import infer_dtype
from sqlalchemy.types import NullType, TypeEngine

Type = TypeEngine[Any]

# Rows pass through Python objects this many at a time, which bounds the memory they take.
CHUNK_ROWS = 20_000

_NAMED: dict[str, Type] = {
    r"u?hugeint|ubigint|bignum": sa.Numeric(38, 0),
    r"u?(tiny|small|medium|big)?int(eger|\d)?": sa.BigInteger(),
    r"real|float\d?|double( precision)?": sa.Double(),
    r"bool(ean)?": sa.Boolean(),
    r"date": sa.Date(),
    r"timestamptz|timestamp with time zone": sa.DateTime(timezone=True),
    r"timestamp(_\w+)?|datetime": sa.DateTime(),
    r"time": sa.Time(),
    r"uuid": sa.Uuid(),
    r"blob|bytea|varbinary": sa.LargeBinary(),
    r"text|varchar": sa.Text(),
}
# What the drivers of Spark, Databricks, ClickHouse and BigQuery call some of those.
_ALSO_NAMED = {
    r"uint64|u?int(128|256)": "hugeint",
    r"u?int\d+": "bigint",
    r"float\d+": "double",
    r"(big)?numeric": "decimal",
    r"date32": "date",
    r"datetime64|timestamp_ntz": "timestamp",
    r"string|char|enum\d+": "text",
    r"binary|bytes": "blob",
}
_INFERRED: dict[str, Type] = {
    "integer": sa.BigInteger(),
    "floating": sa.Double(),
    "mixed-integer-float": sa.Double(),
    "boolean": sa.Boolean(),
    "decimal": sa.Numeric(),
    "date": sa.Date(),
    "time": sa.Time(),
    "bytes": sa.LargeBinary(),
}


class AnyNumber(NullType):
    """Numbers whose values show whether they are whole, as in Oracle's bare NUMBER."""


class Single(sa.Double):
    """A float of four bytes, on a server that would send it rounded."""


class NumericBoolean(sa.BigInteger):
    """A boolean on a server that keeps it as a number, and does not hold it to 0 and 1."""


class CollatableText(sa.Text):
    """Text proper, which unlike an enum or a list can be given a collation without a cast."""


def named_type(name: str, otherwise: Type | None = None) -> Type:
    """The portable type for a database's name of a type. Anything unusual is kept as text."""
    if digits := re.fullmatch(r"(?:decimal|numeric)\((\d+), ?(\d+)\)", name, re.I):
        return sa.Numeric(int(digits[1]), int(digits[2]))
    bare = re.sub(r"\(\d+\)", "", name).lower()
    matches = (kind for pattern, kind in _NAMED.items() if re.fullmatch(pattern, bare))
    return next(matches, sa.Text() if otherwise is None else otherwise)


def described_type(name: str) -> Type:
    """The portable type for a driver's name of one, such as INT_TYPE or Nullable(Float64)."""
    name = re.sub(r"^(lowcardinality\(|nullable\()+|_type$", "", name.lower())
    if digits := re.match(r"decimal\(\d+, ?\d+\)", name):
        return named_type(digits[0])
    name = re.split(r"[()]", name)[0]
    name = next((to for pattern, to in _ALSO_NAMED.items() if re.fullmatch(pattern, name)), name)
    return sa.Numeric() if name == "decimal" else named_type(name, NullType())


def inferred_type(column: pd.Series) -> Type:
    """The portable type that holds the values of a column whose source declares none."""
    found = infer_dtype(column, skipna=True)
    if found.startswith("datetime"):
        known = column.dropna()
        return sa.DateTime(timezone=len(known) > 0 and known.iloc[0].tzinfo is not None)
    return _INFERRED.get(found, sa.Text())


def type_name(kind: Type) -> str:
    """How the registry and messages spell a portable type."""
    if isinstance(kind, sa.Float):
        return "double"
    if isinstance(kind, sa.Numeric):
        return f"decimal({kind.precision}, {kind.scale or 0})" if kind.precision else "decimal"
    if isinstance(kind, sa.DateTime):
        return "timestamptz" if kind.timezone else "timestamp"
    names = {sa.Integer: "bigint", sa.Boolean: "boolean", sa.Date: "date", sa.Time: "time"}
    names |= {sa.Uuid: "uuid", sa.LargeBinary: "blob"}
    return next((name for base, name in names.items() if isinstance(kind, base)), "text")


def type_from_name(name: str) -> Type:
    return sa.Numeric() if name == "decimal" else named_type(name)


def frame_of(names: Sequence[str], chunks: Iterable[Sequence[Sequence[Any]]]) -> pd.DataFrame:
    """A driver's rows as a frame, with no value rounded or retyped."""
    parts: list[list[pd.Series]] = [[] for _ in names]
    for chunk in chunks:
        for part, values in zip(parts, zip(*chunk, strict=True), strict=True):
            part.append(column_of(values))
    return pd.DataFrame(dict(zip(names, map(_joined, parts), strict=True)), copy=False)


def column_of(values: Sequence[Any]) -> pd.Series:
    """Python values, with None for NULL, in the narrowest dtype that loses nothing."""
    kinds = set(map(type, values))
    has_nulls = type(None) in kinds
    kinds.discard(type(None))
    if kinds == {float}:
        return pd.Series(np.array(values, float), copy=False)
    if kinds == {int, Decimal}:  # Oracle's NUMBER
        values = [None if value is None else Decimal(value) for value in values]
    if kinds == {bool}:
        return pd.Series(values, dtype="boolean" if has_nulls else bool)
    if kinds == {int}:
        with suppress(OverflowError, TypeError):  # past 64 bits
            return pd.Series(values, dtype="Int64" if has_nulls else np.int64)
    return pd.Series(np.fromiter(values, object, len(values)), dtype=object, copy=False)


def _joined(parts: list[pd.Series]) -> pd.Series:
    if len({part.dtype.kind for part in parts}) == 1:
        return pd.concat(parts, ignore_index=True)
    return column_of([value for part in parts for value in python_values(part)])


def python_values(column: pd.Series) -> list[Any]:
    """Plain Python values, with None for NULL."""
    if column.dtype.kind == "M":
        return [None if pd.isna(value) else value.to_pydatetime() for value in column]
    return objects_of(column).tolist()


def objects_of(column: Any) -> np.ndarray:
    """A column as an array of objects, with None for every kind of missing value."""
    return column.to_numpy(object, na_value=None)


def driver_rows(
    rows: pd.DataFrame, convert: Mapping[Hashable, Callable[[Any], Any]] | None = None
) -> Iterator[list[tuple[Any, ...]]]:
    """Chunks of rows as tuples, with the values of some columns converted for the driver."""
    for start in range(0, len(rows), CHUNK_ROWS):
        chunk = rows.iloc[start : start + CHUNK_ROWS]
        columns = {name: python_values(column) for name, column in chunk.items()}
        for name, change in (convert or {}).items():
            columns[name] = [change(value) for value in columns[name]]
        yield list(zip(*columns.values(), strict=True))
