"""Values that look as if they mean "not known"."""

import re
from collections.abc import Sequence

MARKER_WORDS = frozenset(
    {"u", "unk", "unkn", "unknown", "not known", "not reported", "not recorded", "not stated"}
    | {"na", "n/a", "n.a.", "#n/a", "<na>", "nan", "null", "\\n", "missing", "not applicable"}
    | {"dk", "don't know", "refused", "?", "??", ".", "..", "-", "--"}
)

MARKER_NUMBERS = frozenset(
    {7, 8, 9, 77, 88, 96, 97, 98, 99, 777, 888, 996, 997, 998, 999, 7777, 8888, 9998, 9999}
    | {99999, 999999, -1, -2, -3, -7, -8, -9, -77, -88, -98, -99, -999, -9999}
)

_SAS_MISSING = re.compile(r"\.[a-z_]")
_INTEGER = re.compile(r"-?[0-9]{1,18}")


def is_marker_word(text: str) -> bool:
    folded = text.casefold()
    return folded in MARKER_WORDS or bool(_SAS_MISSING.fullmatch(folded))


def likely_markers(spellings: Sequence[str]) -> list[str]:
    """Those of a variable's categories that are marker words, or marker codes standing apart."""
    words = [text for text in spellings if is_marker_word(text)]
    numbers = {text: int(text) for text in spellings if _INTEGER.fullmatch(text)}
    present = set(numbers.values())
    ordinary = present - MARKER_NUMBERS
    # A 9 that ends the run 1, 2, … 9 is a code like the others.
    while neighbours := {n for n in present - ordinary if {n - 1, n + 1} & ordinary}:
        ordinary |= neighbours
    if not ordinary and len(words) + len(numbers) == len(spellings):
        # Nothing is ordinary, as in 7, 8, 9, 99: measure from the code nearest to zero.
        smallest = min(present, key=abs, default=0)
        ordinary = {n for n in present if abs(n - smallest) <= 2}
    return words + [text for text, number in numbers.items() if _stands_apart(number, ordinary)]


def _stands_apart(number: int, ordinary: set[int]) -> bool:
    if not ordinary:
        return True
    gap = max(number - max(ordinary), min(ordinary) - number)
    # 7 and 8 are often real, as in 4, 6 and 8 cylinders, so they need a wider gap.
    return gap > (2 if number in (7, 8) else 1)
