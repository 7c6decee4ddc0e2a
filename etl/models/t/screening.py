"""Two things that would give plausible wrong answers: missing codes taken as values, and skew."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from emfit.arrays import Floats

from ...errors import DataError
from ...values.advice import toml_key
from ...values.categories import fold, spell
from ...values.codes import Codebook
from ...values.markers import is_marker_phrase
from ...values.suspects import Suspects, number_suspects
from .numbers import Declared


def marker_words(column: pd.Series, unknown: Declared, match_case: bool) -> dict[str, int]:
    """The undeclared words in a column that look like missing markers, each with its rows."""
    if column.dtype.kind != "O":
        return {}
    declared = {fold(value, match_case) for value in unknown.values}
    found = {
        spell(word): rows
        for word, rows in column.value_counts(sort=False).items()
        if isinstance(word, str) and not word.replace(".", "", 1).isdigit()
        if is_marker_phrase(word) and fold(word, match_case) not in declared
    }
    return dict(sorted(found.items()))


def suspects_among(
    book: Codebook, values: Floats, words: Mapping[str, int], linkages: int
) -> Suspects:
    """`values` are a variable's, and `words` its `marker_words`."""
    distinct, rows = np.unique(values[np.isfinite(values)], return_counts=True)
    return number_suspects(book, distinct, distinct, rows / linkages, words)


def refuse_skew(name: str, ordered: Floats) -> None:
    """`ordered` holds the known values, sorted, of a variable with gaps and no transform."""
    # A refund or two among the charges does not make them a signed quantity.
    if len(ordered) < 10 or ordered[len(ordered) // 100] < 0:
        return
    # No transform makes a column symmetric if it is mostly zero, or has two values.
    if ordered[0] == ordered[len(ordered) // 2] or np.isin(ordered, ordered[[0, -1]]).all():
        return
    low, median, high = ordered[
        np.rint(np.array([0.05, 0.5, 0.95]) * (len(ordered) - 1)).astype(int)
    ]
    centred = (ordered - ordered.mean()) / ordered.std()
    # Symmetric heavy tails can give any skewness by chance, so the bulk must lean too.
    leaning = 2 if np.dot(centred**2, centred) / len(centred) > 1.5 else 5
    if high > 2 * median and high - median > leaning * (median - low):
        key, transform = toml_key(name), "log" if ordered[0] > 0 else "log1p"
        first = "Add" if ordered[0] >= 0 else "Correct its few negative values, and add"
        raise DataError(
            f"{name!r} has gaps and is strongly skewed, so the symmetric t would describe it "
            f"badly, and fill small groups in too low. {first}: "
            f'transform.{key} = "{transform}"\n'
            f'To fit it as it stands, add: transform.{key} = "none"',
            {f"transform.{key}": transform},
        )
