"""How numbers are written. Every reader of numbers takes its grammar from here.

A plain number means the same in every country, so text from any source may be read as one. The
other forms of `NUMBERS` need a whole column to settle their marks, and only files are read so.
"""

import math
import re
from enum import IntFlag, auto

PLAIN = re.compile(r"\s*[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?\s*")
INTEGER = re.compile(r"-?[0-9]{1,18}")
# A value known only to lie past a limit, such as "<0.04" mg or "120 +" days.
LIMIT = re.compile(
    r"\s*(?:[<>≤≥]=?|(?:over|under|above|below|more than|less than) )\s*(-?[0-9]*\.?[0-9]+)\s*"
    r"|\s*([0-9]*\.?[0-9]+)\s*(?:\+|(?:or|and) (?:more|over|above|older|less|under))\s*",
    re.IGNORECASE,
)
SHORTEST = r"-?[0-9]+(\.[0-9]*[1-9])?"  # as a number is written back, with no zeros to end it


class Form(IntFlag):
    """What the spelling of a cell shows. A column's is the union of its cells'."""

    NUMBER = auto()
    WHOLE = auto()  # digits alone
    LONG = auto()  # a whole number that a double may not hold
    PRECISE = auto()  # has digits that a numeric type would lose
    FRACTION = auto()
    POINT_ZERO = auto()  # 2024.0, as pandas writes whole numbers beside gaps
    DRESSED = auto()  # has more than a cast accepts, such as thousands separators
    POINT = auto()  # only makes sense with a decimal point
    COMMA = auto()  # only makes sense with a decimal comma
    PAIR = auto()  # 1,2, which may also be two answers
    EITHER_POINT = auto()  # 1.234
    EITHER_COMMA = auto()  # 1,234
    ROUND = auto()  # 1.500
    TENTHS = auto()  # 1.1
    PADDED = auto()  # 1.10
    MONEY = auto()  # $1,200.00, (12.50)
    BLANK = auto()  # NA
    ERROR = auto()  # #REF!
    WORD = auto()
    ISO_DATE = auto()
    DATE = auto()  # in any other form
    CODE = auto()  # digits that are no number: 007, E812.0


GAP = "[ '’\u00a0\u202f\u2009]"
CURRENCY = "[$€£¥₹]"
_SIGN = "[-+−]?"
_DIGITS = "(0|[1-9][0-9]*)"
_LEAD = "[1-9][0-9]{0,2}"
_EXPONENT = "[-+]?0?[12]?[0-9]{1,2}"
_SPACED = f"{_LEAD}({GAP}[0-9]{{3}})+"
_BY_COMMAS = f"({_LEAD}(,[0-9]{{3}})+|[1-9][0-9]?(,[0-9]{{2}})+,[0-9]{{3}})"
_BY_POINTS = rf"{_LEAD}(\.[0-9]{{3}})+"
_AMOUNT = f"[0-9]([0-9.,]|{GAP})*"
_PRICE = f"(-?{CURRENCY}{GAP}?-?{_AMOUNT}|-?{_AMOUNT}{CURRENCY}|{_AMOUNT}[.,][0-9]+)"
_REAL = Form.NUMBER | Form.FRACTION
_DRESSED = Form.NUMBER | Form.DRESSED

# The first that matches counts, so the commonest come first. Both DuckDB and Python read these.
NUMBERS = (
    ("-?(0|[1-9][0-9]{0,14})", Form.NUMBER | Form.WHOLE),
    (rf"[-+]?{_LEAD}\.[0-9]{{2}}0", Form.NUMBER | Form.EITHER_POINT | Form.ROUND),
    (rf"[-+]?{_LEAD}\.[0-9]{{3}}", Form.NUMBER | Form.EITHER_POINT),
    (r"-?(0|[1-9][0-9]{0,14})\.0+", Form.NUMBER | Form.POINT_ZERO | Form.POINT),
    (rf"[-+]?{_DIGITS}?\.[0-9]+([eE]{_EXPONENT})?", _REAL | Form.POINT),
    ("-?[1-9][0-9]{15,17}", Form.NUMBER | Form.LONG),
    ("[+−](0|[1-9][0-9]{0,6})", _DRESSED),  # a longer one is a telephone number
    (f"[-+]?[1-9][eE][-+]{_EXPONENT}", _REAL),  # without a sign, 2E10 may be a code
    (f"{_SIGN}{_LEAD},[0-9]{{3}}", _DRESSED | Form.EITHER_COMMA),
    (rf"−{_LEAD}\.[0-9]{{3}}", _DRESSED | Form.EITHER_POINT),
    (f"{_SIGN}{_SPACED}", _DRESSED),
    (f"{_SIGN}{_BY_COMMAS}", _DRESSED | Form.POINT),
    (f"{_SIGN}{_BY_POINTS}", _DRESSED | Form.COMMA),
    (rf"{_SIGN}({_DIGITS}|{_BY_COMMAS}|{_SPACED})\.[0-9]+", _DRESSED | _REAL | Form.POINT),
    ("-?(0|[1-9][0-9]{0,14}),0+", _DRESSED | Form.POINT_ZERO | Form.COMMA),
    (f"{_DIGITS},0?[1-9][0-9]*", _DRESSED | _REAL | Form.COMMA | Form.PAIR),
    (
        f"{_SIGN}({_DIGITS}|{_BY_POINTS}|{_SPACED})?,[0-9]+([eE]{_EXPONENT})?",
        _DRESSED | _REAL | Form.COMMA,
    ),
    (rf"\({_PRICE}\)|{_PRICE}-|-?{CURRENCY}{GAP}?-?{_AMOUNT}|-?{_AMOUNT}{CURRENCY}", Form.MONEY),
)

DOLLARS = re.compile(rf"\s*-?\$({_BY_COMMAS}|[0-9]+)(\.[0-9]+)?\s*")
# A number in any form, or digits with marks between them, as in a date, a time or an id.
FIGURE = re.compile("|".join([r"[-+$€£]?\d[\d.,/: -]*", *(shape for shape, _ in NUMBERS)]))


def form_of(cell: str) -> Form:
    """The form of a number, or no flag at all for any other text."""
    return next((form for shape, form in NUMBERS if re.fullmatch(shape, cell)), Form(0))


def figure_of(cell: str, mark: str) -> float:
    """The size of a figure under a decimal `mark`, or NaN. It serves to compare rows, no more."""
    if mark == "." and PLAIN.fullmatch(cell):
        return float(cell)
    bare = re.sub(f"[^-0-9eE{mark}]", "", cell).replace(mark, ".")
    return float(bare) if FIGURE.fullmatch(cell) and PLAIN.fullmatch(bare) else math.nan
