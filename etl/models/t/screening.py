"""Two things that would give plausible wrong answers: missing codes taken as values, and skew."""

import numpy as np

from emfit.arrays import Floats

from ...errors import DataError
from ...values.advice import toml_key
from ...values.categories import spell
from ...values.markers import numeric_markers
from .numbers import Declared, numbers_among


def refuse_markers(name: str, ordered: Floats, unknown: Declared, real: Declared) -> None:
    """`ordered` holds a variable's known values, sorted."""
    if found := numeric_markers(ordered, numbers_among(real.values)):
        # These come from emfit's own list of codes, so they tell nothing about anyone.
        raise DataError(
            f"{name!r} holds {', '.join(map(spell, found))} in {sum(found.values()):,} rows, "
            "which stands apart like a missing marker. If it is one, add: "
            f"{unknown.line(list(found))}\n"
            f"If it is a real value, add: {real.line(list(found))}"
        )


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
            f'To fit it as it stands, add: transform.{key} = "none"'
        )
