"""Columns that are used as numbers: their codes, applied in SQL and looked for in its answer."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import sqlalchemy as sa

from emfit.arrays import Floats

from ..database.portable import (
    ZERO,
    Expression,
    among,
    as_double,
    flag,
    floor,
    ln,
    number,
    text_as_double,
)
from ..sources.reader import Reader, Source
from ..values.categories import as_number, spell
from ..values.codes import Codebook, as_stored
from ..values.markers import is_marker_phrase
from ..values.number_codes import BAND, CANDIDATES
from ..values.suspects import number_suspects, refuse_suspects
from .amounts import Amount
from .fetching import MAX_COUNT_ROWS
from .ranges import with_ranges

_BRANCHES = 6


def as_numbers(reader: Reader, source: Source, book: Codebook, role: str) -> Source:
    """The source, with the column as numbers: NULL for its unknown codes, and its `recode` done."""
    name, recode = book.name, book.codes.recode
    column = source.column(name)
    declared = [*book.codes.unknown, *recode]
    may_be_text = not source.enforces_types and any(math.isnan(as_number(x)) for x in declared)
    if may_be_text or isinstance(source.type_of(name), sa.Text):
        # Every value is looked at first, because MariaDB and SQLite would cast a word to zero.
        words, known = source.words(name, MAX_COUNT_ROWS), book.keys([*declared, ""])
        new = {word: rows for word, rows in words.items() if not book.keys([word]) & known}
        if not all(is_marker_phrase(spell(word)) for word in new):
            raise Amount("", name, role).not_numeric(new)
        if new:
            check_numbers(reader, source, [book], words=new)
        meant = [
            (among(column, spellings), number(float(value)))
            for code, value in recode.items()
            if (spellings := [word for word in words if book.keys([word]) & book.keys([code])])
        ]
        column = (
            sa.case(*meant, else_=without_words(column, words))
            if meant
            else without_words(column, words)
        )
        source = replace(source, types={**source.types, name: sa.Double()})
    meanings: list[tuple[Sequence[object], Expression]] = [(book.codes.unknown, sa.null())]
    meanings += [([code], number(value)) for code, value in recode.items()]
    cases = [
        (as_double(column).in_([*map(number, stored)]), meaning)
        for codes, meaning in meanings
        if (stored := as_stored(codes))
    ]
    column = sa.case(*cases, else_=column) if cases else column
    return replace(source, columns={**source.columns, name: column})


def candidate(value: Expression) -> Expression:
    """A GROUP BY key, beside a double's band, that keeps apart each number that may be a code."""
    # Its last two digits rule out most numbers at little cost.
    size, hundred = sa.func.abs(value), number(100.0)
    ending = size - floor(size / hundred) * hundred
    endings = [number(x) for x in np.unique(abs(CANDIDATES[abs(CANDIDATES) > 9]) % 100) if x < 95]
    is_likely = sa.or_(ending >= number(95), size <= number(9), ending.in_(endings))
    return sa.case((is_likely, _if_among(value, CANDIDATES)))


def _if_among(value: Expression, codes: Floats) -> Expression:
    """By a search, since some databases go through a long IN one by one."""
    if len(codes) <= _BRANCHES:
        return sa.case((value.in_([*map(number, codes)]), value))
    parts = np.array_split(codes, _BRANCHES)
    return sa.case(*((value <= number(part[-1]), _if_among(value, part)) for part in parts))


def band_of(value: Expression, width: float) -> Expression:
    """Even for positive doubles, odd for negative ones, and NULL for zero. `width` is a log."""
    size = floor(ln(sa.func.abs(value)) / number(width))
    return sa.case((value != ZERO, size * number(2) + flag(value < ZERO)))


def numbers_query(
    reader: Reader, source: Source, books: Sequence[Codebook], leaving: Sequence[Codebook] = ()
) -> sa.Select[Any] | None:
    """One scan that counts the numbers of `books` in bands, by the values of `leaving`."""
    values = [_numbers_in(source, book.name) for book in books]
    if all(value is None for value in values):
        return None
    own = {at: value.label(f"n_{at}") for at, value in enumerate(values) if value is not None}
    ranged = with_ranges(source, leaving)
    others = [reader.exact(ranged, book.name).label(f"k_{at}") for at, book in enumerate(leaving)]
    rows = sa.select(*own.values(), *others).select_from(source.relation).subquery("records")
    places = sa.union_all(*(sa.select(number(at).label("place")) for at in own)).subquery("places")
    amount = sa.case(*((places.c.place == number(at), rows.c[f"n_{at}"]) for at in own))
    cells = (
        sa.select(places.c.place, *(rows.c[each.name] for each in others), amount.label("amount"))
        .select_from(reader.each_with(rows, places))
        .subquery("cells")
    )
    x = cells.c.amount
    band = band_of(x, BAND).label("band")
    keyed = sa.select(*cells.c, band, candidate(x).label("code")).subquery("keyed")
    keys = [column for column in keyed.c if column.name != "amount"]
    ends = sa.func.min(keyed.c.amount).label("low"), sa.func.max(keyed.c.amount).label("high")
    return sa.select(*keys, *ends, sa.func.count().label("row_count")).group_by(*keys)


def check_numbers(
    reader: Reader,
    source: Source,
    books: Sequence[Codebook],
    leaving: Sequence[Codebook] = (),
    words: Mapping[Any, float] | None = None,
    linkages: int = 1,
) -> None:
    """Stop at codes in columns that the main scan has no bands for. `source` is as it was opened.

    Rows that `leaving` exclude do not count. `words` are markers that were found already.
    """
    if (query := numbers_query(reader, source, books, leaving)) is None:
        return
    found = reader.fetch(query)
    for at, book in enumerate(leaving):
        found = found[~book.excluded(found[f"k_{at}"])]
    entries = found[["place", "low", "high", "row_count"]].to_numpy(float, na_value=np.nan)
    own = (entries[entries[:, 0] == at, 1:].T for at in range(len(books)))
    pairs = zip(books, own, strict=True)
    suspects = (
        number_suspects(book, low, high, n / linkages, words) for book, (low, high, n) in pairs
    )
    refuse_suspects(suspects, reader.value_labels)


def _numbers_in(source: Source, name: str) -> Expression | None:
    """The column as doubles, with NULL for any text. None for dates and the like."""
    column, kind = source.column(name), source.type_of(name)
    if isinstance(kind, sa.Text):
        return without_words(column, source.words(name, MAX_COUNT_ROWS))
    if not source.enforces_types:
        # COALESCE drops SQLite's affinity, so that its text sorts above every number.
        is_number = sa.func.coalesce(column, column) < sa.literal_column("''")
        return sa.case((is_number, as_double(column)))
    return as_double(column) if source.is_numeric(name) is not False else None


def without_words(column: Expression, words: Iterable[Any]) -> Expression:
    """Text as doubles, with NULL for `words`, which must be all that is not a number."""
    return text_as_double(sa.case((among(column, words), sa.null()), else_=column))
