"""`codes.VAR.ranges` in SQL, so that the GROUP BY returns a few values for each range."""

import math
from collections.abc import Iterable
from dataclasses import replace
from itertools import pairwise

import numpy as np
import sqlalchemy as sa
from sqlalchemy.types import NullType

from ..database.portable import Expression, as_double, number
from ..sources.reader import Source
from ..values.codes import Codebook, edge
from ..values.markers import RANGE_MARKERS

_LARGEST = 1e300


def with_ranges(source: Source, books: Iterable[Codebook]) -> Source:
    """Each number in a range becomes one that stands for it. `Codebook` then names the range.

    Text stays as it is, because backends disagree on how to cast a word.
    """
    columns, types = dict(source.columns), dict(source.types)
    for book in books:
        if not book.codes.ranges:
            continue
        column = source.column(book.name)
        if source.is_numeric(book.name):
            columns[book.name], types[book.name] = _reduced(as_double(column), book), sa.Double()
        elif not source.enforces_types:
            # COALESCE drops SQLite's affinity, so that its text sorts above every number.
            reduced = _reduced(sa.func.coalesce(column, column), book)
            columns[book.name] = sa.type_coerce(reduced, NullType())
            if not isinstance(types[book.name], sa.Text):
                types[book.name] = NullType()
    return replace(source, columns=columns, types=types)


def _reduced(value: Expression, book: Codebook) -> Expression:
    ranges = [(edge(low), edge(high)) for low, high in book.codes.ranges.values()]
    markers = [code for codes in RANGE_MARKERS.values() for code in codes]
    declared = book.own_numbers()
    declared += np.array(declared, np.float32).tolist()  # as a column of four bytes holds them
    own = {x for x in (*markers, *declared) if any(low <= x < high for low, high in ranges)}
    cases: list[tuple[Expression, Expression]] = []
    if own:
        cases.append((value.in_([number(float(x)) for x in sorted(own)]), value))
    for low, high in sorted(ranges):
        cuts = [low, *(float(cut) for cut in RANGE_MARKERS if low < cut < high), high]
        for start, end in pairwise(cuts):
            inside = sa.and_(
                value >= number(max(start, -_LARGEST)), value < number(min(end, _LARGEST))
            )
            cases.append((inside, number(_inside(start, end, own))))
    return sa.case(*cases, else_=value)


def _inside(start: float, end: float, taken: set[float]) -> float:
    if math.isinf(start):
        start = end - 1
    step = min(end - start, 1) / 2
    while start + step in taken:
        step /= 2
    return start + step
