"""Giving columns of text cells a type, in SQL, where all their values allow it without loss."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from enum import IntFlag, auto

import duckdb

from ...errors import DataError
from ...values.markers import BLANK_WORDS
from .dates import DATE_PATTERN, date_expression
from .file_source import FileSource, setting
from .names import literal


class Kind(IntFlag):
    """What a cell's spelling shows. A column's kind is the union of its cells'."""

    NUMBER = auto()
    WHOLE = auto()  # digits alone
    LONG = auto()  # a whole number that a double may not hold
    PRECISE = auto()  # has digits that a numeric type would lose
    FRACTION = auto()
    DRESSED = auto()  # has more than a cast accepts, such as thousands separators
    POINT = auto()  # only makes sense with a decimal point
    COMMA = auto()  # only makes sense with a decimal comma
    EITHER_POINT = auto()  # 1.234
    EITHER_COMMA = auto()  # 1,234
    ROUND = auto()  # 1.500
    TENTHS = auto()  # 1.1
    PADDED = auto()  # 1.10
    MONEY = auto()  # $1,200.00, (12.50)
    MISSING = auto()
    WORD = auto()
    DATE = auto()
    CODE = auto()  # digits that are no number: 007, E812.0


_SIGN = "[-+−]?"
_DIGITS = "(0|[1-9][0-9]*)"
_LEAD = "[1-9][0-9]{0,2}"
_GAP = "[ '’\u00a0\u202f\u2009]"
_EXPONENT = "[-+]?0?[12]?[0-9]{1,2}"
_SPACED = f"{_LEAD}({_GAP}[0-9]{{3}})+"
_BY_COMMAS = f"({_LEAD}(,[0-9]{{3}})+|[1-9][0-9]?(,[0-9]{{2}})+,[0-9]{{3}})"
_BY_POINTS = rf"{_LEAD}(\.[0-9]{{3}})+"
_AMOUNT = f"[0-9]([0-9.,]|{_GAP})*"
_CURRENCY = "[$€£¥₹]"
_PRICE = f"(-?{_CURRENCY}{_GAP}?-?{_AMOUNT}|-?{_AMOUNT}{_CURRENCY}|{_AMOUNT}[.,][0-9]+)"
_REAL = Kind.NUMBER | Kind.FRACTION
_DRESSED = Kind.NUMBER | Kind.DRESSED

# The first that matches counts, so the commonest come first. Both DuckDB and Python read these.
_SPELLINGS = (
    ("-?(0|[1-9][0-9]{0,14})", Kind.NUMBER | Kind.WHOLE),
    (rf"[-+]?{_LEAD}\.[0-9]{{2}}0", Kind.NUMBER | Kind.EITHER_POINT | Kind.ROUND),
    (rf"[-+]?{_LEAD}\.[0-9]{{3}}", Kind.NUMBER | Kind.EITHER_POINT),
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
    (
        f"{_SIGN}({_DIGITS}|{_BY_POINTS}|{_SPACED})?,[0-9]+([eE]{_EXPONENT})?",
        _DRESSED | _REAL | Kind.COMMA,
    ),
    (DATE_PATTERN, Kind.DATE),
    (rf"\({_PRICE}\)|{_PRICE}-|-?{_CURRENCY}{_GAP}?-?{_AMOUNT}|-?{_AMOUNT}{_CURRENCY}", Kind.MONEY),
    ("#DIV/0!", Kind.MISSING),
    ("[<>≤≥]=? ?[0-9.,]+|[0-9.,]+[+]", Kind.WORD),  # a limit among measurements
    (".*([A-Za-z]{3}.* | .*[A-Za-z]{3}).*", Kind.WORD),  # 99 = refused
)


@dataclass(frozen=True)
class Cells:
    """A relation of trimmed text columns, with NULL for a blank."""

    label: str
    relation: str
    columns: Mapping[str, str]  # name: the relation's column
    # name: a boolean column that is true where the cell was stored as a number
    stored_numbers: Mapping[str, str] = field(default_factory=dict)
    decimal: str | None = None  # the mark that the rest of the file suggests
    is_disputed: bool = False  # its delimiter suggests the other one


def decimal_mark(cells: Iterable[str]) -> str | None:
    """The decimal mark that a sample of cells agrees on, if any shows one."""
    marks = set()
    for cell in {cell.strip() for cell in cells if "." in cell or "," in cell}:
        kind = next((kind for shape, kind in _SPELLINGS if re.fullmatch(shape, cell)), Kind.WORD)
        marks.add(kind & (Kind.POINT | Kind.COMMA))
    marks.discard(Kind(0))
    return ("." if Kind.POINT in marks else ",") if len(marks) == 1 else None


def typed_columns(
    connection: duckdb.DuckDBPyConnection, cells: Cells, source: FileSource, as_text: Iterable[str]
) -> dict[str, str]:
    """An expression for each column, from one scan of every cell in constant memory."""
    expressions = dict(cells.columns)
    names = [name for name in cells.columns if name not in as_text]
    kinds = ["1", *(f"{_kind(cells, name)} AS k{index}" for index, name in enumerate(names))]
    # The second figure is by how many rows the numbers outnumber the words.
    summaries = [
        f"bit_or(k{index}), sum((k{index} & {Kind.NUMBER})::INT - (k{index} = {Kind.WORD})::INT)"
        for index in range(len(names))
    ]
    (found,) = connection.execute(
        f"SELECT {', '.join([*summaries, 'count(*)'])} "
        f"FROM (SELECT {', '.join(kinds)} FROM {cells.relation})"
    ).fetchall()
    for index, name in enumerate(names):
        kind, lead = Kind(found[2 * index] or 0), found[2 * index + 1]
        if Kind.DATE in kind and not kind & (Kind.NUMBER | Kind.MONEY | Kind.WORD | Kind.CODE):
            column = cells.columns[name]
            present = f"CASE WHEN {_is_marker(column)} THEN NULL ELSE {column} END"
            where = f"{cells.label}: column {name!r}"
            dates = date_expression(connection, cells.relation, present, source, where, name)
            expressions[name] = dates or column
        elif kind & (Kind.CODE | Kind.DATE):
            continue
        elif Kind.MONEY in kind:
            expressions[name] = _money(connection, cells, name, source)
        elif Kind.NUMBER in kind:
            codes = Kind.TENTHS | Kind.PADDED in kind and _zeros_matter(connection, cells, name)
            kind |= Kind.PRECISE if codes else 0
            expressions[name] = _numbers(cells, name, kind, lead > 0, source)
    return expressions


def _zeros_matter(connection: duckdb.DuckDBPyConnection, cells: Cells, name: str) -> bool:
    """Whether the column holds both 250.1 and 250.10, which may be two codes."""
    column = cells.columns[name]
    return bool(
        connection.execute(
            f"SELECT 1 FROM {cells.relation} WHERE regexp_matches({column}, '[.,][0-9]0?$') "
            f"GROUP BY rtrim({column}, '0') HAVING min({column}) <> max({column}) LIMIT 1"
        ).fetchall()
    )


def _money(
    connection: duckdb.DuckDBPyConnection, cells: Cells, name: str, source: FileSource
) -> str:
    """Amounts as spreadsheets display them are numbers, if they share one currency."""
    column = cells.columns[name]
    unsigned = f"trim(regexp_replace({column}, {literal(_CURRENCY + _GAP + '?')}, ''))"
    bare = rf"regexp_replace({unsigned}, '^\(([0-9].*)\)$|^([0-9].*)-$', '-\1\2')"
    bare = f"trim({bare})"
    ((currencies, kind),) = connection.execute(
        f"SELECT count(DISTINCT nullif(regexp_extract({column}, '{_CURRENCY}'), '')), "
        f"bit_or({_kind(replace(cells, columns={name: bare}), name)}) FROM {cells.relation}"
    ).fetchall()
    if currencies > 1 or kind & (Kind.CODE | Kind.DATE | Kind.MONEY):
        return column
    return _numbers(replace(cells, columns={name: bare}), name, Kind(kind), True, source)


def _is_marker(column: str) -> str:
    return f"lower({column}) IN ({', '.join(map(literal, BLANK_WORDS))})"


def _kind(cells: Cells, name: str) -> str:
    column = cells.columns[name]
    whole, *others = (
        f"WHEN regexp_full_match({column}, {literal(shape)}) THEN {kind}"
        for shape, kind in _SPELLINGS
    )
    stored = cells.stored_numbers.get(name, "false")
    significant = f"trim(regexp_replace({column}, '[eE].*|[^0-9]', '', 'g'), '0')"
    # Programs that print doubles in full write up to 17 digits, or 19 before an exponent.
    digits = (
        f"CASE WHEN strlen({column}) > 18 AND strlen({significant}) > "
        f"(CASE WHEN contains(lower({column}), 'e') THEN 19 ELSE 17 END) "
        f"THEN {Kind.PRECISE} WHEN {column}[-2] IN ('.', ',') THEN {Kind.TENTHS} "
        f"WHEN {column} LIKE '%._0' OR {column} LIKE '%,_0' THEN {Kind.PADDED} ELSE 0 END"
    )
    return f"""CASE WHEN {column} IS NULL THEN 0 {whole}
        WHEN NOT regexp_matches({column}, '[0-9]')
            THEN CASE WHEN {_is_marker(column)} THEN {Kind.MISSING} ELSE {Kind.WORD} END
        WHEN {stored} AND regexp_matches({column}, '[.e]') THEN {_REAL}
        ELSE CASE {" ".join(others)} ELSE {Kind.CODE} END | {digits} END"""


def _numbers(cells: Cells, name: str, kind: Kind, mostly_numbers: bool, source: FileSource) -> str:
    """Numbers as numbers. Beside words they stay text, in the plain spelling that models read."""
    column = plain = cells.columns[name]
    mark = _decimal(cells, name, kind, source)
    if mark == "," or Kind.DRESSED in kind:
        thousands = "." if mark == "," else ","
        bare = f"regexp_replace({column}, {literal(f'^[+]|[{thousands}]|{_GAP}')}, '', 'g')"
        stored = cells.stored_numbers.get(name, "false")
        is_number = f"regexp_full_match({column}, {literal(f'([-+−0-9.,eE]|{_GAP})*[0-9]')})"
        plain = (
            f"CASE WHEN {is_number} AND NOT {stored} "
            f"THEN replace(replace({bare}, ',', '.'), '−', '-') ELSE {column} END"
        )
    fraction = kind & (Kind.FRACTION | (Kind.EITHER_POINT if mark == "." else Kind.EITHER_COMMA))
    if not (kind & (Kind.WORD | Kind.PRECISE) or (fraction and Kind.LONG in kind)):
        number = f"TRY_CAST({plain} AS {'DOUBLE' if fraction else 'BIGINT'})"
        return (
            f"CASE WHEN {_is_marker(column)} THEN NULL ELSE {number} END"
            if (Kind.MISSING in kind)
            else number
        )
    if fraction and Kind.PRECISE not in kind:
        plain = rf"regexp_replace({plain}, '^(-?[0-9]+)(?:\.0+|(\.[0-9]*[1-9])0+)$', '\1\2')"
    if mostly_numbers:
        return f"CASE WHEN {_is_marker(column)} THEN NULL ELSE {plain} END"
    return plain


def _decimal(cells: Cells, name: str, kind: Kind, source: FileSource) -> str:
    """The column's decimal mark: as declared, else as its own values or the file show it."""
    where = f"{cells.label}: column {name!r}"
    shown = [mark for mark, sign in ((".", Kind.POINT), (",", Kind.COMMA)) if sign in kind]
    if len(shown) == 2:
        raise DataError(
            f"{where} has numbers with a decimal point and numbers with a decimal comma. "
            f"Write them one way, or keep them as they are with {setting('text', name)}."
        )
    if not kind & (Kind.EITHER_POINT | Kind.EITHER_COMMA):
        return shown[0] if shown else "."
    if shown and source.decimal not in (None, shown[0]):
        raise DataError(
            f'{where} has numbers that contradict decimal = "{source.decimal}". '
            f"Correct them, or keep them as they are with {setting('text', name)}."
        )
    if mark := source.decimal or (shown[0] if shown else None):
        return mark
    # Another column's 250.1 or "1,2" may be a code, so 950 beside 1.523 needs more than that.
    # And whatever writes 950 without decimals would write 1.5, not 1.500.
    suspect = cells.is_disputed or (cells.decimal == "." and Kind.ROUND in kind)
    if cells.decimal is None or (suspect and Kind.WHOLE in kind):
        example = "1.500" if Kind.EITHER_POINT in kind else "1,500"
        raise DataError(
            f"{where} has numbers like {example}, which may be one and a half or fifteen hundred. "
            f"Name the decimal mark: {setting('decimal', '.')} or {setting('decimal', ',')}."
        )
    return cells.decimal
