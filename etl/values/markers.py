"""Values that look as if they mean "not known"."""

import re
from collections.abc import Collection, Sequence

import numpy as np

from .number_codes import CANDIDATES
from .numerals import INTEGER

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
_NUMBERS = frozenset(int(x) for x in CANDIDATES if x and not x % 1)
_SPELT_NUMBERS = frozenset(f"{x:.10g}" for x in CANDIDATES)

_SAS_MISSING = re.compile(r"\.[a-z_]")


def _plain(text: str) -> str:
    return " ".join(text.casefold().replace("’", "'").replace("_", " ").split())


def may_be_read_as_blank(text: str) -> bool:
    """Whether the reader of a file may have made it NULL, before any analysis saw it."""
    return text.casefold() in ("", *BLANK_WORDS) or bool(_SAS_MISSING.fullmatch(text.casefold()))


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
    numbers = {text: int(text) for text in spellings if INTEGER.fullmatch(text)}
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
