"""Two things that would give plausible wrong answers: missing codes taken as values, and skew."""

import numpy as np

from emfit.arrays import Floats, Ints

from ...errors import DataError
from ...values.advice import toml_key
from ...values.categories import spell
from ...values.markers import MARKER_NUMBERS
from .numbers import Declared, numbers_among

_NINES = [10**digits - less for digits in range(5, 11) for less in (1, 2)]
_DECIMAL_NINES = [99.9, 99.99, 999.9, 999.99, 9999.9, 9999.99, 99999.99, 999999.99]
_CODES = np.unique(
    [
        *(code for code in MARKER_NUMBERS if code not in (7, 8)),
        *(sign * code for code in numbers_among([*_NINES, *_DECIMAL_NINES]) for sign in (1, -1)),
    ]
)


def refuse_markers(name: str, ordered: Floats, unknown: Declared, real: Declared) -> None:
    """`ordered` holds a variable's known values, sorted."""
    repeats = np.searchsorted(ordered, _CODES, "right") - np.searchsorted(ordered, _CODES)
    codes = np.setdiff1d(_CODES[repeats > 1], numbers_among(real.values))
    if not codes.size:
        return
    distinct, counts = np.unique(ordered, return_counts=True)
    suspect = np.isin(distinct, codes)
    apart = suspect & _beyond_the_rest(distinct, suspect)
    for at in np.flatnonzero(suspect):
        apart[at] |= _is_spike(int(at), distinct, counts, suspect)
        apart[at] |= _is_far_out(int(at), distinct, counts, suspect)
    if apart.any():
        found = [float(f"{code:.7g}") if code % 1 else code for code in distinct[apart].tolist()]
        raise DataError(
            f"{name!r} holds {', '.join(map(spell, found))} in {counts[apart].sum():,} rows, "
            "which stands apart like a missing marker. If it is one, add: "
            f"{unknown.line(found)}\n"
            f"If it is a real value, add: {real.line(found)}"
        )


def _beyond_the_rest(distinct: Floats, suspect: np.ndarray) -> np.ndarray:
    """Which values lie past a gap at either end, with nothing but suspects beyond it."""
    ordinary = np.flatnonzero(~suspect)
    if len(ordinary) < 2:
        return np.zeros(len(distinct), dtype=bool)
    # A 9 that ends the run 1, 3, 5, 7 is a value like the others.
    gaps = np.diff(distinct) > 1.5 * np.median(np.diff(distinct[ordinary]))
    first, last = ordinary[0], ordinary[-1]
    if distinct[first] >= 0 and len(ordinary) >= 5:
        # A lone −1 is next to 0, but the sign sets it apart.
        gaps[:first] |= distinct[:first] < 0
    beyond = np.zeros(len(distinct), dtype=bool)
    beyond[last + 1 :] = np.logical_or.accumulate(gaps[last:])
    beyond[:first] = np.logical_or.accumulate(gaps[:first][::-1])[::-1]
    return beyond


def _is_spike(at: int, distinct: Floats, counts: Ints, suspect: np.ndarray) -> bool:
    """Whether a value is far commoner than its neighbours, as 999 may be among charges."""
    near = slice(max(at - 10, 0), at + 11)
    others = counts[near][~suspect[near]]
    return (
        distinct[at] not in (-3, -2, -1, 9) and len(others) >= 5 and counts[at] >= 10 * others.max()
    )


def _is_far_out(at: int, distinct: Floats, counts: Ints, suspect: np.ndarray) -> bool:
    """Whether a value repeats past a wide gap, though a stray or two lie further out still."""
    values, rows = distinct[~suspect], counts[~suspect]
    if len(values) < 5 or counts[at] < 3:
        return False
    below = values < distinct[at]
    inner = below if rows[below].sum() > rows[~below].sum() else ~below
    gap = np.abs(values[inner] - distinct[at]).min()
    return 2 * rows[~inner].sum() < counts[at] and gap > 10 * np.median(np.diff(values))


def refuse_skew(name: str, ordered: Floats) -> None:
    """`ordered` holds the known values, sorted, of a variable with gaps and no transform."""
    # A refund or two among the charges does not make them a signed quantity.
    if len(ordered) < 10 or ordered[len(ordered) // 100] < 0 or ordered[0] == ordered[-1]:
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
            f"{name!r} has gaps and is strongly skewed, so the symmetric t would fill it in too "
            f"low, with negative limits. {first}: "
            f'transform.{key} = "{transform}"\n'
            f'To fit it as it stands, add: transform.{key} = "none"'
        )
