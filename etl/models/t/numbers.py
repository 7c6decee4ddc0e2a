"""A variable's raw values as doubles, with NaN for all that means "not known"."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal

import numpy as np
import pandas as pd

from emfit.arrays import Floats

from ...errors import DataError, listed, plural
from ...values.advice import toml_line
from ...values.categories import fold, spell
from ...values.markers import is_marker_word

Value = str | int | float

_NUMBER = re.compile(r"\s*[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?\s*")
# More different words than this suggest the wrong column, whose values may be names.
_MAX_QUOTED_WORDS = 10


@dataclass(frozen=True)
class Declared:
    """What the job lists for one variable, under a `key` such as "unknown" or "unknown.age"."""

    key: str
    values: Sequence[Value] = ()

    def line(self, more: Sequence[Value]) -> str:
        """The line of TOML that would list `more` as well."""
        return toml_line(self.key, [*self.values, *more])


def doubles_of(name: str, column: pd.Series, unknown: Declared, match_case: bool) -> Floats:
    if column.dtype.kind in "iuf":
        values = column.to_numpy(float, na_value=np.nan)
    else:
        values = _parsed(name, column, unknown, match_case)
    if codes := numbers_among(unknown.values):
        return np.where(np.isin(values, codes), np.nan, values)
    return values


def numbers_among(declared: Sequence[Value]) -> list[float]:
    """The declared numbers, each also as a column of single precision would hold it."""
    numbers = [float(x) for x in declared if not isinstance(x, str) or _NUMBER.fullmatch(x)]
    return [*numbers, *(float(np.float32(x)) for x in numbers if x % 1 and abs(x) < 1e38)]


def _parsed(name: str, column: pd.Series, unknown: Declared, match_case: bool) -> Floats:
    index, distinct = pd.factorize(column)
    skipped = {"", *(fold(value, match_case) for value in unknown.values)}
    # The last place is NULL's.
    numbers = np.full(len(distinct) + 1, np.nan)
    words = {}
    for at, value in enumerate(distinct.tolist()):
        if not isinstance(value, str | int | float | Decimal) or isinstance(value, bool):
            raise DataError(
                f"{name!r} holds values of the type {type(value).__name__}, and the t model needs "
                "numbers. Leave it out, or turn it into a number in a source query."
            )
        if not isinstance(value, str) or _NUMBER.fullmatch(value):
            numbers[at] = float(value)
        elif fold(value, match_case) not in skipped:
            words[at] = spell(value)
    if words:
        rows = np.isin(index, list(words)).sum()
        raise _text_error(name, sorted(set(words.values())), rows, unknown, ~np.isnan(numbers))
    return numbers[index]


def _text_error(
    name: str, words: list[str], rows: int, unknown: Declared, numeric: np.ndarray
) -> DataError:
    markers = [word for word in words if is_marker_word(word)]
    quoted = words if numeric.any() and len(words) <= _MAX_QUOTED_WORDS else markers
    where = f"in {plural(rows, 'row')}, where the t model needs numbers"
    if quoted != words:
        return DataError(
            f"{name!r} holds text {where}. Check that it is the right column. Remove any units, "
            "currency signs and thousands separators in the source, and list the words that mean "
            "not known in `unknown`."
        )
    return DataError(
        f"{name!r} holds the text {listed(words)} {where}. If that means not known, add: "
        f"{unknown.line(words)}\nOtherwise correct it in the source."
    )
