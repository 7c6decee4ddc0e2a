"""The variables' names and transforms, and the checks on their values."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, get_args

import numpy as np

from ..arrays import Floats
from ..errors import InputError

Transform = Literal["none", "log", "log1p"]
Transforms = Transform | Sequence[Transform] | Mapping[str, Transform]
Range = tuple[float, float]

# The information matrix has about (p² / 2)² entries: a gigabyte at this limit.
MAX_VARIABLES = 150
# Fourth powers of anything larger, which the variance of the scatter needs, would overflow.
LARGEST = 1e60


@dataclass(frozen=True)
class Variables:
    names: tuple[str, ...]
    transforms: tuple[Transform, ...]
    bounds: tuple[Range | None, ...]  # None where the values are to suggest them

    @classmethod
    def of(
        cls,
        names: Sequence[str],
        transform: Transforms = "none",
        bounds: Mapping[str, Sequence[float]] | None = None,
    ) -> "Variables":
        """`transform` is one for all variables, one for each in order, or some by name."""
        bounds = bounds or {}
        for setting, given in (("transform", transform), ("bounds", bounds)):
            if isinstance(given, Mapping) and (
                strays := [key for key in given if key not in names]
            ):
                raise InputError(f"{setting} names {strays[0]!r}, which is not a variable.")
        if not 1 <= len(names) <= MAX_VARIABLES:
            raise InputError(
                f"The t model takes 1 to {MAX_VARIABLES} variables, not {len(names):,}. "
                "Keep those to be filled in, and those that best predict them."
            )
        if repeated := [name for name in names if names.count(name) > 1]:
            raise InputError(f"The variable {repeated[0]!r} is listed twice. List it once.")
        if isinstance(transform, str):
            transform = [transform] * len(names)
        elif isinstance(transform, Mapping):
            transform = [transform.get(name, "none") for name in names]
        if len(transform) != len(names) or not set(transform) <= set(get_args(Transform)):
            raise InputError('Give each variable one transform: "log", "log1p" or "none".')
        ranges = (_range(name, bounds[name]) if name in bounds else None for name in names)
        return cls(tuple(names), tuple(transform), tuple(ranges))

    def check(self, values: Floats) -> None:
        """Refuse `values` (rows, variables) that the model or the transforms cannot take."""
        if values.ndim != 2 or values.shape[1] != len(self.names):
            raise InputError(
                f"Expected an array of shape (rows, {len(self.names)}), not {values.shape}."
            )
        # Scanning the whole table is far quicker than scanning its columns one by one.
        largest = max(
            np.fmax.reduce(values, None, initial=0), -np.fmin.reduce(values, None, initial=0)
        )
        each = zip(self.names, self.transforms, self.bounds, values.T, strict=True)
        for name, transform, ends, column in each:
            if ends and (count := np.count_nonzero((column < ends[0]) | (column > ends[1]))):
                raise InputError(
                    f"{name!r} is outside its bounds of {ends[0]:g} to {ends[1]:g} in "
                    f"{rows_text(count)}. Mark those values as unknown, or widen the bounds."
                )
            if largest > LARGEST and (count := np.count_nonzero(np.abs(column) > LARGEST)):
                raise InputError(
                    f"{name!r} is infinite or beyond {LARGEST:g} in {rows_text(count)}. "
                    "Correct those values, or make them missing."
                )
            if transform != "none" and (count := np.count_nonzero(column < 0)):
                raise InputError(
                    f'{name!r} is negative in {rows_text(count)}, so it cannot take "{transform}". '
                    'Mark those values as unknown, or use the transform "none".'
                )
            if transform == "log" and (count := np.count_nonzero(column == 0)):
                raise InputError(
                    f'{name!r} is 0 in {rows_text(count)}, so it cannot take "log". '
                    'Use the transform "log1p", or mark 0 as unknown.'
                )

    @property
    def transformed(self) -> list[int]:
        return [at for at, transform in enumerate(self.transforms) if transform != "none"]

    def forward(self, variable: int, values: Floats) -> Floats:
        """One variable's values on the scale of the model."""
        if self.transforms[variable] == "none":
            return values
        return np.log(values) if self.transforms[variable] == "log" else np.log1p(values)

    def back(self, variable: int, values: Floats) -> Floats:
        """One variable's values on its own scale, where a transformed one is never negative."""
        if self.transforms[variable] == "none":
            return values
        finite = np.clip(values, -700, 700)
        if self.transforms[variable] == "log":
            return np.exp(finite)
        return np.maximum(np.expm1(finite), 0)


def _range(name: str, ends: Sequence[float]) -> Range:
    try:
        lower, upper = map(float, ends)
    except (TypeError, ValueError):
        lower = upper = np.nan
    if not lower < upper:
        raise InputError(
            f"The bounds of {name!r} must be its least and greatest possible values, in that "
            "order, such as [3, 15] or [0, inf]."
        )
    return lower, upper


def as_matrix(values: Any) -> Floats:
    """A copy of `values` as doubles, with NaN for None and for masked entries."""
    try:
        if hasattr(values, "to_numpy"):
            values = values.to_numpy(dtype=float, na_value=np.nan)
        matrix = np.array(values, dtype=float, order="C")
    except (TypeError, ValueError):
        raise InputError(
            f"{_first_with_text(values)} must hold only numbers, with NaN for a missing one."
        ) from None
    if matrix.ndim != 2:
        raise InputError(f"Expected an array of shape (rows, variables), not {matrix.shape}.")
    if np.ma.isMaskedArray(values):
        matrix[np.ma.getmaskarray(values)] = np.nan
    return matrix


def _first_with_text(values: Any) -> str:
    table = np.array(values, dtype=object)
    for index, column in enumerate(table.T if table.ndim == 2 else ()):
        if any(isinstance(value, str) for value in column):
            names = getattr(values, "columns", None)
            return f"Column {index if names is None else names[index]!r}"
    return "A table of equally long rows"


def rows_text(count: float | np.integer) -> str:
    return "1 row" if count == 1 else f"{int(count):,} rows"
