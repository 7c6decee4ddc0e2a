"""The variables' names and transforms, and the checks on their values."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, get_args

import numpy as np

from ..arrays import Floats
from ..errors import InputError

Transform = Literal["none", "log", "log1p"]
Transforms = Transform | Sequence[Transform] | Mapping[str, Transform]

# The information matrix has about (p² / 2)² entries: a gigabyte at this limit.
MAX_VARIABLES = 150
# Fourth powers of anything larger, which the variance of the scatter needs, would overflow.
LARGEST = 1e60


@dataclass(frozen=True)
class Variables:
    names: tuple[str, ...]
    transforms: tuple[Transform, ...]

    @classmethod
    def of(cls, names: Sequence[str], transform: Transforms = "none") -> "Variables":
        """`transform` is one for all variables, one for each in order, or some by name."""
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
            if strays := [name for name in transform if name not in names]:
                raise InputError(f"transform names {strays[0]!r}, which is not a variable.")
            transform = [transform.get(name, "none") for name in names]
        if len(transform) != len(names) or not set(transform) <= set(get_args(Transform)):
            raise InputError('Give each variable one transform: "log", "log1p" or "none".')
        return cls(tuple(names), tuple(transform))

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
        for name, transform, column in zip(self.names, self.transforms, values.T, strict=True):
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
        """The values of one of the `transformed` variables, on the scale of the model."""
        return np.log(values) if self.transforms[variable] == "log" else np.log1p(values)

    def back(self, variable: int, values: Floats) -> Floats:
        """One variable's values on its own scale, where a transformed one is never negative."""
        if self.transforms[variable] == "none":
            return values
        finite = np.clip(values, -700, 700)
        if self.transforms[variable] == "log":
            return np.exp(finite)
        return np.maximum(np.expm1(finite), 0)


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
