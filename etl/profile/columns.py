"""What a column's counted values show: its kind, its levels or range, and its suspect codes."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

import numpy as np
import pandas as pd

from emfit.arrays import Bools, Floats, Ints

from ..values.advice import plain
from ..values.categories import as_number, categorise, fold, spell
from ..values.codes import Codebook, as_stored
from ..values.markers import is_marker_phrase, is_marker_word, is_not_applicable
from ..values.suspects import find_suspects, is_wording, number_suspects
from .scans import ValueCounts

MOST_LEVELS = 100
MOST_CODES = 20  # more numbers than this are measurements
_SAMPLE = 100_000
_PERSONAL = re.compile(
    r"\b(ssn|mrn|dob|birth ?date|date of birth|surname|(tele)?phone( number)?$|e ?mail$|address$"
    r"|(first|last|full|given|family|patient) ?name)\b|^(name|patient)$"
)
_COUNT = re.compile(r"n|counts?|freq|frequency|records|deaths|cases")
_WEIGHT = re.compile(r"wt\w+|\w*(wgt|\wwt|(survey|sampl\w+|final)_?weight)")
_KEY = re.compile(r"(id|\b(key|case|seqn|zip|zip ?code|postcode|(record|account) (no|number)))$")


class Kind(StrEnum):
    CATEGORY = "category"
    NUMBER = "number"
    DATE = "date"
    TEXT = "text"
    IDENTIFIER = "identifier"
    EMPTY = "empty"


@dataclass(frozen=True, eq=False)
class ColumnProfile:
    name: str
    kind: Kind
    records: float
    gaps: float  # blanks, and the values that are declared or suspected to mean "not known"
    markers: list[object]  # those values, as the database holds them
    suspects: Mapping[Any, float]  # each with its records; "not applicable" is here, but is no gap
    levels: Mapping[Any, float]  # a category's other values, or the words among numbers
    distinct: int | None  # None for fractions, which are counted in bands
    values: Floats  # of a number or a date, in order, to within 1%
    weights: Floats  # the records of each
    highest: float
    has_words: bool
    has_spelt_numbers: bool  # that came back as text

    @property
    def may_be_count(self) -> bool:
        return bool(_COUNT.fullmatch(self.name.lower())) and self._is_amount and not self.gaps

    @property
    def may_be_weight(self) -> bool:
        return bool(_WEIGHT.fullmatch(self.name.lower())) and self._is_amount

    @property
    def _is_amount(self) -> bool:
        return not self.has_words and self.kind is not Kind.DATE and self.values.min(initial=0) >= 0

    def quantiles(self, shares: Any) -> Floats:
        reached = self.weights.cumsum()
        return self.values[np.searchsorted(reached, np.multiply(shares, reached[-1]))]

    def sample(self) -> Floats:
        return _sample(self.values, self.weights)

    def cuts(self) -> list[float] | None:
        """The deciles, which are the upper ends of its bins. A category has levels instead."""
        if self.kind is Kind.CATEGORY:
            return None
        return np.unique(self.quantiles(np.arange(1, 10) / 10)).tolist()

    def bins(self, held: Sequence[Any]) -> tuple[Ints, list[Any]]:
        """The place of each of `Scans.gaps_by_bin`'s bins, or -1, and each level or upper end."""
        if cuts := self.cuts():
            return np.array(held, dtype=int), [*cuts, self.highest]
        names = list(self.levels) + [x for x in self.suspects if is_not_applicable(spell(x))]
        places = {fold(name, False): at for at, name in enumerate(names)}
        return np.array([places.get(fold(value, False), -1) for value in held], dtype=int), names


def describe(book: Codebook, entries: ValueCounts, is_date: bool) -> ColumnProfile:
    """`book` holds the codes that the user has settled."""
    total = float(entries.records.sum())
    entries = entries.where((entries.variety > 0) & (entries.records > 0))
    is_word = pd.notna(entries.word)
    # Text counts too, since one word such as SAS's .U makes text of a whole column.
    entries.low[is_word] = entries.high[is_word] = [*map(as_number, entries.word[is_word])]
    is_declared = _holds(entries, ["", *book.unknown, *book.codes.unknown])
    known = entries.where(~is_declared)
    kind = _kind(book.name, known, is_date)
    is_level = np.isnan(known.low) & pd.notna(known.word)
    levels = _merged(known if kind is Kind.CATEGORY else known.where(is_level))
    suspects = _suspects(book, kind, known, levels)

    is_gap = is_declared | _holds(entries, [x for x in suspects if not is_not_applicable(spell(x))])
    rest = entries.where(~is_gap)
    measured = np.argsort(rest.low)[: np.isfinite(rest.low).sum()]
    is_banded = kind is not Kind.CATEGORY and rest.fractions.any()
    return ColumnProfile(
        name=book.name,
        kind=kind,
        records=total,
        gaps=total - float(rest.records.sum()),
        markers=_held(entries.where(is_gap)),
        suspects=suspects,
        levels={value: n for value, n in levels.items() if value not in suspects},
        distinct=None if is_banded else int(rest.variety.sum()),
        values=rest.low[measured],
        weights=rest.records[measured],
        highest=float(np.fmax.reduce(rest.high, initial=np.nan)),
        has_words=bool(is_word.any()),
        has_spelt_numbers=bool(np.isfinite(entries.low[is_word]).any()),
    )


def _holds(entries: ValueCounts, values: Sequence[object]) -> Bools:
    """Which entries are one of `values`, however they spell it."""
    keys = {fold(value, False) for value in values}
    is_word = pd.notna(entries.word)
    found = (entries.low == entries.high) & np.isin(entries.low, as_stored(values))
    found[is_word] = [fold(word, False) in keys for word in entries.word[is_word]]
    return found


def _held(entries: ValueCounts) -> list[Any]:
    """Of entries that are each one value."""
    return np.where(pd.isna(entries.word), entries.low, entries.word).tolist()


def _kind(name: str, known: ValueCounts, is_date: bool) -> Kind:
    if not len(known.low):
        return Kind.EMPTY
    variety, records = int(known.variety.sum()), known.records.sum()
    words = " ".join(re.findall(r"[^\W_]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", name).lower()))
    if _PERSONAL.search(words) and variety > 2:
        return Kind.IDENTIFIER
    if is_date:
        return Kind.DATE
    is_number, is_word = np.isfinite(known.low), pd.notna(known.word)
    is_measured = bool((known.low[is_number] % 1).any())
    is_unique = variety == records > MOST_CODES
    if _KEY.search(words) and (variety > MOST_CODES or variety == records) and not is_measured:
        return Kind.IDENTIFIER
    # Only the commonest words come back, so they speak for the rest.
    texts = known.where(~is_number & is_word)
    answers = texts.records @ [not is_marker_phrase(word) for word in texts.word]
    if known.records[is_number].sum() > answers:
        if is_unique and not is_measured and _looks_issued(known.where(is_number), variety):
            return Kind.IDENTIFIER
        is_few = is_number.sum() <= MOST_CODES and variety <= MOST_LEVELS
        is_repeated = not is_measured or 2 * variety <= records
        if not (is_few and is_repeated and (is_word | (known.low == known.high)).all()):
            return Kind.NUMBER
    if is_unique and not any(" " in word for word in known.word[is_word]):
        return Kind.IDENTIFIER
    is_shared = variety <= MOST_CODES or 2 * variety <= records
    return Kind.CATEGORY if variety <= MOST_LEVELS and is_shared else Kind.TEXT


def _looks_issued(numbers: ValueCounts, variety: int) -> bool:
    """Whether whole numbers that all differ lie too close, or are too long, to be amounts."""
    least = numbers.low.min()
    return bool(numbers.high.max() - least < variety**2 / 10 or least >= 1e6)


def _merged(entries: ValueCounts) -> dict[Any, float]:
    """Each value with its records, where spellings are merged as an analysis would merge them."""
    if not len(entries.word):
        return {}
    held = pd.Series([*map(plain, _held(entries))], dtype=object)
    found = categorise("", held, entries.records, match_case=False)
    return dict(zip(found.values, np.bincount(found.index, entries.records).tolist(), strict=True))


def _suspects(
    book: Codebook, kind: Kind, known: ValueCounts, levels: Mapping[Any, float]
) -> dict[Any, float]:
    if kind is Kind.CATEGORY:
        return dict(find_suspects(book, levels).found)
    real = [*book.real, *book.codes.real]
    # In free text, "unknown" is a word like any other.
    found = {
        word: records
        for word, records in levels.items()
        if is_marker_word(word) or (is_marker_phrase(word) and is_wording(word, records))
        if not book.keys([word]) & book.keys(real)
    }
    if kind is Kind.NUMBER:
        found |= number_suspects(book, known.low, known.high, known.records).found
    return found


def _sample(values: Floats, records: Floats) -> Floats:
    """Sorted values in their proportions, where the rare ones keep a few repeats."""
    repeats = np.maximum(records * min(_SAMPLE / records.sum(), 1), np.minimum(records, 3))
    return np.repeat(values, np.ceil(repeats).astype(int))
