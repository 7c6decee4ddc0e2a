"""A fetched column's raw values as doubles, for the models that read rows."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from decimal import Decimal

import numpy as np
import pandas as pd

from emfit.arrays import Floats

from ..errors import DataError, is_code, listed, plural, private, source_values
from .advice import toml_line
from .categories import fold, spell
from .codes import Codebook, as_stored
from .markers import is_marker_phrase, is_marker_word
from .numerals import DOLLARS, LIMIT, PLAIN
from .suspects import Suspects, number_suspects

# More different words than this suggest the wrong column, whose values may be names.
_MAX_QUOTED_WORDS = 10


def doubles_of(book: Codebook, column: pd.Series, linkages: int) -> tuple[Floats, Suspects]:
    """With NaN for what is not known, and whatever looks like a marker but is not declared."""
    markers: dict[str, int] = {}
    if column.dtype.kind in "biuf":
        values = column.to_numpy(float, na_value=np.nan)
    else:
        values, markers = _parsed(book, column)
    values = np.where(np.isin(values, as_stored(book.codes.unknown)), np.nan, values)
    distinct, rows = np.unique(values[np.isfinite(values)], return_counts=True)
    return values, number_suspects(book, distinct, distinct, rows / linkages, markers)


def _parsed(book: Codebook, column: pd.Series) -> tuple[Floats, dict[str, int]]:
    """The numbers, and the undeclared words that look like markers, each with its rows."""
    index, distinct = pd.factorize(column)
    counts = np.bincount(index[index >= 0]).tolist()
    skipped, vouched = book.keys(["", *book.codes.unknown]), book.keys(book.codes.real)
    # The last place is NULL's.
    numbers = np.full(len(distinct) + 1, np.nan)
    markers, words = Counter[str](), {}
    for at, value in enumerate(distinct.tolist()):
        if not isinstance(value, str | int | float | Decimal):
            raise DataError(
                f"{book.name!r} holds values of the type {type(value).__name__}, where numbers "
                "are needed. Leave it out, or turn it into a number in a source query."
            )
        if not isinstance(value, str) or PLAIN.fullmatch(value):
            numbers[at] = float(value)
        elif fold(value, book.match_case) in vouched and (limit := LIMIT.fullmatch(value)):
            numbers[at] = float(limit[1] or limit[2])
        elif fold(value, book.match_case) in skipped:
            continue
        elif is_marker_phrase(value):
            markers[spell(value)] += counts[at]
        else:
            words[at] = spell(value)
    # Beside bare numbers, which may be in another currency, dollars are left to the user.
    if np.isnan(numbers).all():
        for at in [at for at, word in words.items() if DOLLARS.fullmatch(word)]:
            numbers[at] = float(re.sub("[$,]", "", words.pop(at)))
    if words:
        rows = Counter[str]()
        for at, word in words.items():
            rows[word] += counts[at]
        has_numbers = not np.isnan(numbers).all()
        raise _text_error(book, dict(sorted(rows.items())), sorted(markers), has_numbers)
    return numbers[index], dict(sorted(markers.items()))


def _text_error(
    book: Codebook, rows: dict[str, int], markers: list[str], has_numbers: bool
) -> DataError:
    """`rows` counts the rows that hold each word, but for the `markers`."""
    limits = {word: count for word, count in rows.items() if LIMIT.fullmatch(word)}
    if limits and has_numbers and len(limits) <= _MAX_QUOTED_WORDS:
        line, remedy = _listing(book.setting("real"), book.codes.real, limits)
        return DataError(
            f"{book.name!r} holds the limit {_quoted(limits)} in "
            f"{plural(sum(limits.values()), 'row')}. Such a value is not a gap, and filling it in "
            f"would put it among the ordinary ones. To keep it at the limit, add: {line}\n"
            "To put it past the limit, give it a number in a source query.",
            remedy,
        )
    only_markers = all(map(is_marker_word, rows))
    where = f"in {plural(sum(rows.values()), 'row')}, where numbers are needed"
    if not only_markers and (len(rows) > _MAX_QUOTED_WORDS or not has_numbers):
        return DataError(
            f"{book.name!r} holds text {where}. Check that it is the right column. Remove any "
            "units, currency signs and thousands separators in the source, and list the words that "
            "mean not known in `unknown`."
        )
    line, remedy = _listing(book.setting("unknown"), [*book.codes.unknown, *markers], rows)
    return DataError(
        f"{book.name!r} holds the text {_quoted(rows)} {where}. "
        f"If that means not known, add: {line}\nOtherwise correct it in the source.",
        remedy,
    )


def _listing(
    key: str, declared: Iterable[object], rows: Mapping[str, int]
) -> tuple[str, dict[str, object]]:
    """The `key` with these words as well: as a line of TOML, and as an error's remedy.

    The line is kept out of logs unless the words are codes.
    """
    values = [*declared, *rows]
    line = toml_line(key, values)
    return line if _are_codes(rows) else private(line, f"{key} = [<withheld>]"), {key: values}


def _quoted(rows: Mapping[str, int]) -> str:
    return listed(rows) if _are_codes(rows) else source_values(rows)


def _are_codes(rows: Mapping[str, int]) -> bool:
    """Whether no word could point to a person. A short limit that repeats is the source's rule."""
    return all(
        is_code(word, count)
        or is_marker_word(word)
        or (count > 1 and LIMIT.fullmatch(word) and sum(map(str.isdigit, word)) < 5)
        for word, count in rows.items()
    )
