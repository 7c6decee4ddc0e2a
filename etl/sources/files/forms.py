"""What the spelling of a cell shows: a number and its marks, a date, a word or a code."""

import re
from collections.abc import Iterable

from ...values.markers import BLANK_WORDS, ERROR_WORDS
from ...values.numerals import NUMBERS, Form
from .dates import DATE_PATTERN
from .names import literal

_SPELLINGS = (
    *NUMBERS,
    (DATE_PATTERN, Form.DATE),
    ("[<>≤≥]=? ?[0-9.,]+|[0-9.,]+ ?[+]", Form.WORD),  # a limit among measurements
    (".*([A-Za-z]{3}.* | .*[A-Za-z]{3}).*", Form.WORD),  # 99 = refused
)


def cell_form(cell: str) -> Form:
    return next((form for shape, form in _SPELLINGS if re.fullmatch(shape, cell)), Form.WORD)


def decimal_mark(cells: Iterable[str]) -> str | None:
    """The decimal mark that a sample of cells agrees on, if any shows one."""
    # Which digits they are does not matter, and a few shapes stand for many cells.
    text = "\0".join(cells).translate(str.maketrans("23456789", "11111111"))
    shapes = {cell.strip() for cell in set(text.split("\0")) if "." in cell or "," in cell}
    marks = {cell_form(shape) & (Form.POINT | Form.COMMA) for shape in shapes} - {Form(0)}
    return ("." if Form.POINT in marks else ",") if len(marks) == 1 else None


def is_among(cell: str, words: Iterable[str]) -> str:
    # One string binds much faster than a list, which shows in a file of a thousand columns.
    return f"contains({literal('|'.join(['', *words, '']))}, '|' || lower({cell}) || '|')"


def form_sql(cell: str, stored: str) -> str:
    """The form of a `cell` that is not NULL. `stored` is true where a workbook holds a number."""
    whole, *others = (
        f"WHEN regexp_full_match({cell}, {literal(shape)}) THEN {form}"
        for shape, form in _SPELLINGS
    )
    significant = f"trim(regexp_replace({cell}, '[eE].*|[^0-9]', '', 'g'), '0')"
    # Programs that print doubles in full write up to 17 digits, or 19 before an exponent.
    digits = (
        f"CASE WHEN strlen({cell}) > 18 AND strlen({significant}) > "
        f"(CASE WHEN contains(lower({cell}), 'e') THEN 19 ELSE 17 END) "
        f"THEN {Form.PRECISE} WHEN {cell}[-2] IN ('.', ',') THEN {Form.TENTHS} "
        f"WHEN {cell} LIKE '%._0' OR {cell} LIKE '%,_0' THEN {Form.PADDED} ELSE 0 END"
    )
    return f"""CASE {whole}
        WHEN {is_among(cell, BLANK_WORDS)} THEN {Form.BLANK}
        WHEN {is_among(cell, ERROR_WORDS)} THEN {Form.ERROR}
        WHEN NOT regexp_matches({cell}, '[0-9]') THEN {Form.WORD}
        WHEN {stored} AND regexp_matches({cell}, '[.e]') THEN {Form.NUMBER | Form.FRACTION}
        WHEN {_is_iso_date(cell)} THEN {Form.ISO_DATE}
        ELSE CASE {" ".join(others)} ELSE {Form.CODE} END | {digits} END"""


def usual_sql(cell: str, form: Form) -> str:
    """A cheap test for the cells that would add nothing to a column already of this `form`."""
    tests = []
    if Form.POINT | Form.FRACTION in form:
        is_short = f"strlen({cell}) < 16 OR (contains({cell}, '.') AND strlen({cell}) < 24)"
        test = f"isfinite(TRY_CAST({cell} AS DOUBLE)) AND {cell} NOT BETWEEN '00' AND '0:'"
        # Whether a column has both 1.1 and 1.10 is still to be seen.
        if Form.PADDED not in form:
            test += f" AND {cell} NOT LIKE '%._0'"
        elif Form.TENTHS not in form:
            test += f" AND {cell} NOT LIKE '%._'"
        tests.append(f"{test} AND ({is_short})")
    elif Form.WHOLE in form or Form.LONG in form:
        most = 19 if Form.LONG in form else 16
        tests.append(f"TRY_CAST({cell} AS BIGINT)::VARCHAR = {cell} AND strlen({cell}) < {most}")
    if Form.POINT | Form.POINT_ZERO in form and Form.FRACTION not in form:
        tests.append(f"TRY_CAST({cell} AS BIGINT) || '.0' = {cell} AND strlen({cell}) < 18")
    if Form.ISO_DATE in form:
        tests.append(_is_iso_date(cell))
    if Form.WORD in form:
        tests += [f"{cell} >= 'A'", f"NOT regexp_matches({cell}, '[0-9]')"]
    return " OR ".join(f"({test})" for test in tests) or "false"


def _is_iso_date(cell: str) -> str:
    return f"strlen({cell}) = 10 AND TRY_CAST({cell} AS DATE)::VARCHAR = {cell}"
