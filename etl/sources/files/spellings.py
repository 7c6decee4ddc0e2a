"""What the spelling of a cell shows: a number and its marks, a date, a word or a code."""

import re
from collections.abc import Iterable
from enum import IntFlag, auto

from ...values.markers import BLANK_WORDS, ERROR_WORDS
from .dates import DATE_PATTERN
from .names import literal


class Kind(IntFlag):
    """A column's kind is the union of its cells'."""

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
_REAL = Kind.NUMBER | Kind.FRACTION
_DRESSED = Kind.NUMBER | Kind.DRESSED

# The first that matches counts, so the commonest come first. Both DuckDB and Python read these.
_SPELLINGS = (
    ("-?(0|[1-9][0-9]{0,14})", Kind.NUMBER | Kind.WHOLE),
    (rf"[-+]?{_LEAD}\.[0-9]{{2}}0", Kind.NUMBER | Kind.EITHER_POINT | Kind.ROUND),
    (rf"[-+]?{_LEAD}\.[0-9]{{3}}", Kind.NUMBER | Kind.EITHER_POINT),
    (r"-?(0|[1-9][0-9]{0,14})\.0+", Kind.NUMBER | Kind.POINT_ZERO | Kind.POINT),
    (rf"[-+]?{_DIGITS}?\.[0-9]+([eE]{_EXPONENT})?", _REAL | Kind.POINT),
    ("-?[1-9][0-9]{15,17}", Kind.NUMBER | Kind.LONG),
    ("[+−](0|[1-9][0-9]{0,6})", _DRESSED),  # a longer one is a telephone number
    (f"[-+]?[1-9][eE][-+]{_EXPONENT}", _REAL),  # without a sign, 2E10 may be a code
    (f"{_SIGN}{_LEAD},[0-9]{{3}}", _DRESSED | Kind.EITHER_COMMA),
    (rf"−{_LEAD}\.[0-9]{{3}}", _DRESSED | Kind.EITHER_POINT),
    (f"{_SIGN}{_SPACED}", _DRESSED),
    (f"{_SIGN}{_BY_COMMAS}", _DRESSED | Kind.POINT),
    (f"{_SIGN}{_BY_POINTS}", _DRESSED | Kind.COMMA),
    (rf"{_SIGN}({_DIGITS}|{_BY_COMMAS}|{_SPACED})\.[0-9]+", _DRESSED | _REAL | Kind.POINT),
    ("-?(0|[1-9][0-9]{0,14}),0+", _DRESSED | Kind.POINT_ZERO | Kind.COMMA),
    (f"{_DIGITS},0?[1-9][0-9]*", _DRESSED | _REAL | Kind.COMMA | Kind.PAIR),
    (
        f"{_SIGN}({_DIGITS}|{_BY_POINTS}|{_SPACED})?,[0-9]+([eE]{_EXPONENT})?",
        _DRESSED | _REAL | Kind.COMMA,
    ),
    (DATE_PATTERN, Kind.DATE),
    (rf"\({_PRICE}\)|{_PRICE}-|-?{CURRENCY}{GAP}?-?{_AMOUNT}|-?{_AMOUNT}{CURRENCY}", Kind.MONEY),
    ("[<>≤≥]=? ?[0-9.,]+|[0-9.,]+ ?[+]", Kind.WORD),  # a limit among measurements
    (".*([A-Za-z]{3}.* | .*[A-Za-z]{3}).*", Kind.WORD),  # 99 = refused
)


def kind_of(cell: str) -> Kind:
    return next((kind for shape, kind in _SPELLINGS if re.fullmatch(shape, cell)), Kind.WORD)


def decimal_mark(cells: Iterable[str]) -> str | None:
    """The decimal mark that a sample of cells agrees on, if any shows one."""
    # Which digits they are does not matter, and a few shapes stand for many cells.
    text = "\0".join(cells).translate(str.maketrans("23456789", "11111111"))
    shapes = {cell.strip() for cell in set(text.split("\0")) if "." in cell or "," in cell}
    marks = {kind_of(shape) & (Kind.POINT | Kind.COMMA) for shape in shapes} - {Kind(0)}
    return ("." if Kind.POINT in marks else ",") if len(marks) == 1 else None


def is_among(cell: str, words: Iterable[str]) -> str:
    # One string binds much faster than a list, which shows in a file of a thousand columns.
    return f"contains({literal('|'.join(['', *words, '']))}, '|' || lower({cell}) || '|')"


def kind_sql(cell: str, stored: str) -> str:
    """The kind of a `cell` that is not NULL. `stored` is true where a workbook holds a number."""
    whole, *others = (
        f"WHEN regexp_full_match({cell}, {literal(shape)}) THEN {kind}"
        for shape, kind in _SPELLINGS
    )
    significant = f"trim(regexp_replace({cell}, '[eE].*|[^0-9]', '', 'g'), '0')"
    # Programs that print doubles in full write up to 17 digits, or 19 before an exponent.
    digits = (
        f"CASE WHEN strlen({cell}) > 18 AND strlen({significant}) > "
        f"(CASE WHEN contains(lower({cell}), 'e') THEN 19 ELSE 17 END) "
        f"THEN {Kind.PRECISE} WHEN {cell}[-2] IN ('.', ',') THEN {Kind.TENTHS} "
        f"WHEN {cell} LIKE '%._0' OR {cell} LIKE '%,_0' THEN {Kind.PADDED} ELSE 0 END"
    )
    return f"""CASE {whole}
        WHEN {is_among(cell, BLANK_WORDS)} THEN {Kind.BLANK}
        WHEN {is_among(cell, ERROR_WORDS)} THEN {Kind.ERROR}
        WHEN NOT regexp_matches({cell}, '[0-9]') THEN {Kind.WORD}
        WHEN {stored} AND regexp_matches({cell}, '[.e]') THEN {_REAL}
        WHEN {_is_iso_date(cell)} THEN {Kind.ISO_DATE}
        ELSE CASE {" ".join(others)} ELSE {Kind.CODE} END | {digits} END"""


def usual_sql(cell: str, kind: Kind) -> str:
    """A cheap test for the cells that would add nothing to a column already of this `kind`."""
    tests = []
    if Kind.POINT | Kind.FRACTION in kind:
        is_short = f"strlen({cell}) < 16 OR (contains({cell}, '.') AND strlen({cell}) < 24)"
        unseen = "%._" if Kind.TENTHS not in kind and Kind.PADDED in kind else "%._0"
        tests.append(
            f"isfinite(TRY_CAST({cell} AS DOUBLE)) AND {cell} NOT BETWEEN '00' AND '0:' "
            f"AND ({is_short})" + f" AND {cell} NOT LIKE '{unseen}'" * (_ZEROS not in kind)
        )
    elif Kind.WHOLE in kind or Kind.LONG in kind:
        most = 19 if Kind.LONG in kind else 16
        tests.append(f"TRY_CAST({cell} AS BIGINT)::VARCHAR = {cell} AND strlen({cell}) < {most}")
    if Kind.POINT | Kind.POINT_ZERO in kind and Kind.FRACTION not in kind:
        tests.append(f"TRY_CAST({cell} AS BIGINT) || '.0' = {cell} AND strlen({cell}) < 18")
    if Kind.ISO_DATE in kind:
        tests.append(_is_iso_date(cell))
    if Kind.WORD in kind:
        tests += [f"{cell} >= 'A'", f"NOT regexp_matches({cell}, '[0-9]')"]
    return " OR ".join(f"({test})" for test in tests) or "false"


_ZEROS = Kind.TENTHS | Kind.PADDED


def _is_iso_date(cell: str) -> str:
    return f"strlen({cell}) = 10 AND TRY_CAST({cell} AS DATE)::VARCHAR = {cell}"
