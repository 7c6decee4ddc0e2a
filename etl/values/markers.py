"""Values that look as if they mean "not known"."""

import re
from collections.abc import Collection, Mapping, Sequence

import numpy as np

from emfit.arrays import Bools, Floats, Ints

# What programs write for a blank. Among a file's numbers or dates, they need no declaring.
BLANK_WORDS = (".", "na", "nan", "null", "<na>", "\\n", "#n/a")
ERROR_WORDS = ("#div/0!", "#name?", "#null!", "#num!", "#ref!", "#value!")

_WORDS = frozenset(
    {*BLANK_WORDS, *ERROR_WORDS, "#spill!", "#calc!", "?", "??", "..", "-", "--", "u", "dk", "n/a"}
    | {"n.a.", "blank", "no answer", "no response", "no data", "not sure", "declined", "skipped"}
    | {"undetermined", "unspecified", "suppressed", "n/k"}
)
# These mark a value wherever they stand in it, as in "Restraint Use Unknown".
_NOT_APPLICABLE = re.compile(
    r"\b(not applicable|inapplicable|does not apply|not in universe|(valid|legitimate) skip)\b"
)
_PHRASE = re.compile(
    r"\b(unkn?|(reported as )?unknown|missing|refused|refusal|do ?n[o']?t know"
    r"|prefer not to( say| answer)?"
    r"|declined to( say| answer)?|not (known|reported|recorded|stated|available|documented"
    rf"|ascertained|answered|collected|specified))\b|{_NOT_APPLICABLE.pattern}"
)
_NUMBERS = frozenset(
    {7, 8, 9, 77, 88, 96, 97, 98, 99, 777, 888, 996, 997, 998, 999, 7777, 8888, 9998, 9999}
    | {-1, -2, -3, -7, -8, -9, -77, -88, -98, -99, -999, -9999}
    | {sign * (10**size - less) for size in range(5, 11) for less in (1, 2) for sign in (1, -1)}
)
_DECIMALS = np.outer([99.9, 99.99, 999.9, 999.99, 9999.9, 9999.99, 99999.99, 999999.99], [1, -1])
# Among measurements, where 7 and 8 are too ordinary. A column may hold only four bytes.
_MEASURED = np.unique([*(_NUMBERS - {7, 8}), *_DECIMALS.flat, *_DECIMALS.astype("f4").flat])
_SPELT_NUMBERS = frozenset(map(str, [*_NUMBERS, *_DECIMALS.flat]))

_SAS_MISSING = re.compile(r"\.[a-z_]")
_INTEGER = re.compile(r"-?[0-9]{1,18}")


def _plain(text: str) -> str:
    return " ".join(text.casefold().replace("’", "'").replace("_", " ").split())


def is_marker_word(text: str) -> bool:
    """Whether `text` is a marker and nothing else, so that it says nothing about anyone."""
    plain = _plain(text)
    bare = plain.strip("()[]<>.")
    is_listed = plain in _WORDS or bare in _WORDS or _SAS_MISSING.fullmatch(text.casefold())
    return bool(is_listed or _PHRASE.fullmatch(bare))


def is_marker_number(text: str) -> bool:
    return text in _SPELT_NUMBERS


def is_marker_phrase(text: str) -> bool:
    return is_marker_word(text) or bool(_PHRASE.search(_plain(text)))


def is_not_applicable(text: str) -> bool:
    return bool(_NOT_APPLICABLE.search(_plain(text)))


def likely_markers(spellings: Sequence[str], declared: Collection[str] = ()) -> list[str]:
    """Those of a variable's categories that are marker phrases, or marker codes standing apart.

    `declared` are its other values, which are known to be markers.
    """
    words = [text for text in spellings if is_marker_phrase(text)]
    numbers = {text: int(text) for text in spellings if _INTEGER.fullmatch(text)}
    present = set(numbers.values())
    ordinary = present - _NUMBERS
    # A 9 that ends the run 1, 2, … 9 is a code like the others.
    while neighbours := {n for n in present - ordinary if {n - 1, n + 1} & ordinary}:
        ordinary |= neighbours
    if not ordinary and len(words) + len(numbers) == len(spellings):
        # Nothing is ordinary, as in 7, 8, 9, 99: measure from the code nearest to zero.
        smallest = min(present, key=abs, default=0)
        ordinary = {n for n in present if abs(n - smallest) <= 2}
    has_nine = "9" in declared or 9 in present - ordinary
    return words + [
        text
        for text, number in numbers.items()
        # 7 and 8 are often real, as in 4, 6 and 8 cylinders, so without a 9 they need a wider gap.
        if _gap(number, ordinary) > (2 if number in (7, 8) and not has_nine else 1)
    ]


def _gap(number: int, ordinary: set[int]) -> float:
    return max(number - max(ordinary), min(ordinary) - number) if ordinary else np.inf


# Ranges hide single numbers, so the query keeps these apart, and counts what lies past each edge.
RANGE_MARKERS = {
    0: (-1, -7, -8, -9, -77, -88, -98, -99, -999, -9999),
    90: (98, 99),
    **{9 * 10**size: tuple(range(10 ** (size + 1) - 5, 10 ** (size + 1))) for size in range(2, 6)},
}


def markers_in_ranges(rows: Mapping[float, float]) -> list[float]:
    """The marker codes that outnumber all the other values around and beyond them."""
    every = {code for codes in RANGE_MARKERS.values() for code in codes}
    ordinary = {value: count for value, count in rows.items() if value not in every}
    found: list[float] = []
    for edge, codes in RANGE_MARKERS.items():
        present = [code for code in sorted(codes) if code in rows]
        if edge:
            others = sum(count for value, count in ordinary.items() if value >= edge)
        else:
            others = np.inf if min(ordinary, default=0) < 0 else 0
        found += present * (sum(rows[code] for code in present) > max(others, 1))
    return found


def numeric_markers(ordered: Floats, real: Sequence[float] = ()) -> dict[float, int]:
    """The marker codes that stand apart among sorted measurements, each with its rows."""
    repeats = np.searchsorted(ordered, _MEASURED, "right") - np.searchsorted(ordered, _MEASURED)
    codes = np.setdiff1d(_MEASURED[repeats > 1], real)
    if not codes.size:
        return {}
    distinct, counts = np.unique(ordered, return_counts=True)
    suspect = np.isin(distinct, codes)
    apart = suspect & _beyond_the_rest(distinct, suspect)
    for at in np.flatnonzero(suspect):
        apart[at] |= _is_spike(int(at), distinct, counts, suspect)
        apart[at] |= _is_far_out(int(at), distinct, counts, suspect)
    found = (float(f"{code:.7g}") if code % 1 else code for code in distinct[apart].tolist())
    return dict(zip(found, counts[apart].tolist(), strict=True))


def _beyond_the_rest(distinct: Floats, suspect: Bools) -> Bools:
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


def _is_spike(at: int, distinct: Floats, counts: Ints, suspect: Bools) -> bool:
    """Whether a value is far commoner than its neighbours, as 999 may be among charges."""
    near = slice(max(at - 10, 0), at + 11)
    others = counts[near][~suspect[near]]
    return (
        distinct[at] not in (-3, -2, -1, 9) and len(others) >= 5 and counts[at] >= 10 * others.max()
    )


def _is_far_out(at: int, distinct: Floats, counts: Ints, suspect: Bools) -> bool:
    """Whether a value repeats past a wide gap, though a stray or two lie further out still."""
    values, rows = distinct[~suspect], counts[~suspect]
    if len(values) < 5 or counts[at] < 3:
        return False
    below = values < distinct[at]
    inner = below if rows[below].sum() > rows[~below].sum() else ~below
    gap = np.abs(values[inner] - distinct[at]).min()
    return 2 * rows[~inner].sum() < counts[at] and gap > 10 * np.median(np.diff(values))
