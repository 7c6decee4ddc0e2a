"""Questions that only some records were asked: `codes.VAR.asked_if`, and the signs of one.

A blank that was never asked is no gap. Filling it in from the records that were asked gives daily
smokers who never smoked.

Where a condition is lost, an answer shows that it held, but a blank does not show that it failed.
Using those answers would recover the lost conditions of one side only, and count too many as asked.
So they are set aside, which leaves the records coarsened at random.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product

import numpy as np
import pandas as pd

from emfit.arrays import Bools, Floats, Ints

from ..errors import DataError, listed, plural
from ..values.advice import toml_line
from ..values.codes import NOT_ASKED, Codebook, Coding

# A level looks skipped where it has at most this share of the answers that it would have if it
# were like the others, and those would be this many: so many cannot be lacking by chance.
_STRAY_SHARE, _LEAST_EXPECTED = 0.025, 15
# Skipped levels that together hold less than this share of the records move no total by much.
_SIZEABLE = 0.05
# Answers refute that conditions were lost at random when they are this many SDs too many.
_REFUTING = 4

# Each column of a condition, with the levels for which the question is asked.
Condition = Mapping[str, Sequence[str]]
Codings = Mapping[str, Coding]


def passing(coding: Coding, levels: Sequence[str]) -> Bools:
    """(levels,)."""
    return np.isin(coding.levels, levels)


class Questions:
    """Decodes categories, each after those that decide whether it was asked."""

    def __init__(
        self, books: Mapping[str, Codebook], columns: Mapping[str, pd.Series], rows: Floats
    ) -> None:
        """Each entry of `columns` stands for `rows` rows."""
        self._books, self._columns, self._rows = books, columns, rows
        self._names = {name.casefold(): name for name in books}
        self._codings: dict[str, Coding] = {}

    def coding(self, name: str) -> Coding:
        if name not in self._codings:
            book, column = self._books[name], self._columns[name]
            if book.codes.asked_if:
                skipped = self.skipped(book)
                coding = book.decode(column.mask(skipped), self._rows)
                self._codings[name] = _with_not_asked(coding, skipped)
            else:
                self._codings[name] = book.decode(column, self._rows)
        return self._codings[name]

    def condition(self, book: Codebook) -> Condition:
        found = {}
        for given, codes in (book.codes.asked_if or {}).items():
            name = self._names[given.strip().casefold()]
            levels, other = self.coding(name).levels, self._books[name]
            setting = book.setting("asked_if")
            found[name] = [levels[other.level_index(levels, code, setting)] for code in codes]
        return found

    def answered(self, name: str) -> Bools:
        """The entries that hold an answer to this question, whether or not they were asked."""
        book, coding = self._books[name], self.coding(name)
        meanings = book.codes.level_codes() or {level: [level] for level in coding.levels}
        codes = [code for level, own in meanings.items() if level != NOT_ASKED for code in own]
        return book.holds(self._columns[name], [*codes, *coding.partials])

    def skipped(self, book: Codebook) -> Bools:
        """The entries that, by their own values, were not asked this question."""
        condition = self.condition(book)
        codings = {name: self.coding(name) for name in condition}
        return asked(codings, condition, len(self._rows))[1]


def _with_not_asked(coding: Coding, skipped: Bools) -> Coding:
    if NOT_ASKED not in coding.levels:
        size = len(coding.levels)
        covers = np.insert(np.pad(coding.covers, ((0, 0), (0, 1))), size, False, axis=0)
        covers[[size, -1], size] = True
        code = coding.code + (coding.code >= size)
        coding = replace(coding, levels=(*coding.levels, NOT_ASKED), covers=covers, code=code)
    return replace(coding, code=np.where(skipped, coding.levels.index(NOT_ASKED), coding.code))


def asked(codings: Codings, condition: Condition, entries: int) -> tuple[Bools, Bools]:
    """The entries that were surely asked, and those that surely were not."""
    surely, never = np.ones(entries, bool), np.zeros(entries, bool)
    for name, levels in condition.items():
        coding = codings[name]
        passes = passing(coding, levels)
        surely &= ~(coding.covers @ ~passes)[coding.code]
        never |= ~(coding.covers @ passes)[coding.code]
    return surely, never


def to_set_aside(
    codings: Codings,
    condition: Condition,
    answered: Bools,
    blank: Bools,
    strata: Sequence[Ints],
    n: Floats,
) -> Bools:
    """The entries whose answers are not to be used, because their condition is undecided.

    There are none if no such entry is `blank`, which leaves nothing to guess, or if the answers
    show that the condition was lost mostly where it held. Each of `strata` numbers the entries by
    a column on which its loss may depend.
    """
    surely, never = asked(codings, condition, len(n))
    undecided = ~surely & ~never
    parts = (asked(codings, {name: levels}, len(n)) for name, levels in condition.items())
    is_telling = not n[undecided & blank].any() or any(
        all(_too_many_answers(holds, fails, answered, stratum, n) for stratum in strata)
        for holds, fails in parts
    )
    return np.zeros(len(n), bool) if is_telling else undecided


def _too_many_answers(
    holds: Bools, fails: Bools, answered: Bools, stratum: Ints, n: Floats
) -> bool:
    """Whether more records of unknown condition have an answer than their strata would ask."""
    lost = ~holds & ~fails
    # One more record keeps a stratum in which the condition is never known from refuting anything.
    share = (np.bincount(stratum, n * holds) + 1) / (np.bincount(stratum, n * ~lost) + 1)
    chance, records = share[stratum[lost]], n[lost]
    excess = records @ (answered[lost] - chance)
    return bool(excess > _REFUTING * np.sqrt(records @ (chance * (1 - chance))))


def with_gaps(coding: Coding, entries: Bools) -> Coding:
    return replace(coding, code=np.where(entries, len(coding.covers) - 1, coding.code))


def with_implications(
    codings: Codings, conditions: Mapping[str, Condition], answered: Mapping[str, Bools]
) -> dict[str, Coding]:
    """`codings` with further codes, for what the `conditions` imply about each entry's gaps.

    `conditions` are in order, each question after those that it depends on. `answered` gives the
    entries whose answer to it stands, which for an amount is any but zero.
    """
    found = dict(codings)
    for name, condition in reversed(list(conditions.items())):
        has_answer = answered[name]
        if coding := found.get(name):  # a later question's answer may show that there was one
            has_answer = ~coding.covers[:, coding.levels.index(NOT_ASKED)][coding.code]
        for other, levels in condition.items():
            found[other] = _narrowed(found[other], has_answer, passing(found[other], levels))
    for name in filter(found.__contains__, conditions):
        coding = found[name]
        surely, never = asked(found, conditions[name], len(coding.code))
        not_asked = passing(coding, [NOT_ASKED])
        found[name] = _narrowed(_narrowed(coding, surely, ~not_asked), never, not_asked)
    return found


def _narrowed(coding: Coding, entries: Bools, allowed: Bools) -> Coding:
    """The `entries` with a gap lose the levels that are not `allowed`."""
    left = coding.covers & allowed
    changed = entries & (left.any(1) & (left != coding.covers).any(1))[coding.code]
    old, new = np.unique(coding.code[changed], return_inverse=True)
    code = coding.code.copy()
    code[changed] = len(coding.covers) + new
    return replace(coding, covers=np.vstack([coding.covers, left[old]]), code=code)


def remarks(name: str, overruled: float, set_aside: float) -> Iterator[str]:
    """On the records whose answers were not used."""
    if records := round(overruled):
        yield (
            f"{name!r} has a value in {plural(records, 'record')} that `asked_if` rules out, "
            "which counted as not asked."
        )
    if records := round(set_aside):
        yield (
            f"{name!r} has a value in {plural(records, 'record')} where its condition is unknown, "
            "which counted as a gap."
        )


def impossible_cells(
    codings: Codings, conditions: Mapping[str, Condition]
) -> Iterator[dict[int, int]]:
    """The combinations of levels that the questions among `codings` rule out, by position."""
    place = {name: at for at, name in enumerate(codings)}
    for name in filter(place.__contains__, conditions):
        not_asked = codings[name].levels.index(NOT_ASKED)
        answers = [at for at in range(len(codings[name].levels)) if at != not_asked]
        inside = {other: levels for other, levels in conditions[name].items() if other in place}
        passes = {place[other]: passing(codings[other], x) for other, x in inside.items()}
        for other, levels in passes.items():
            for level, answer in product(np.flatnonzero(~levels).tolist(), answers):
                yield {other: level, place[name]: answer}
        if inside == conditions[name]:
            for cell in product(*(np.flatnonzero(each).tolist() for each in passes.values())):
                yield {**dict(zip(passes, cell, strict=True)), place[name]: not_asked}


@dataclass(frozen=True)
class Skip:
    """The levels of the column `other` in which some column is hardly ever known."""

    other: str
    skipped: Sequence[str]
    asked: Sequence[str]
    records: float  # in the skipped levels
    answers: float  # of those, the records that have the column

    @property
    def condition(self) -> dict[str, object]:
        """As `asked_if` takes it."""
        return {self.other: self.asked[0] if len(self.asked) == 1 else [*self.asked]}


def find_skip(
    known: Bools, others: Mapping[str, tuple[Sequence[str], Ints]], n: Floats
) -> Skip | None:
    """The widest sign that a column, which is `known` in some entries, was not asked of all.

    Each of the `others` gives its levels and each entry's place among them; any other number is a
    gap. An entry is `n` records.
    """
    found = []
    for name, (levels, code) in others.items():
        seen = (code >= 0) & (code < len(levels))
        records = np.bincount(code[seen], n[seen], len(levels))
        answers = np.bincount(code[seen], (n * known)[seen], len(levels))
        share = np.divide(answers, records, out=np.zeros(len(levels)), where=records > 0)
        # The share in the level of the average answer, which the skipped levels do not dilute.
        usual = answers @ share / max(answers.sum(), 1)
        bare = share <= _STRAY_SHARE * usual
        if records[bare & (records * usual >= _LEAST_EXPECTED)].sum() >= _SIZEABLE * n.sum():
            skipped, rest = (np.array(levels, object)[each].tolist() for each in (bare, ~bare))
            found.append(Skip(name, skipped, rest, records[bare].sum(), answers[bare].sum()))
    return max(found, key=lambda skip: skip.records, default=None)


def refuse_skips(skips: Sequence[tuple[Codebook, Skip]]) -> None:
    if not skips:
        return
    causes = []
    for book, skip in skips:
        how_many = f"all but {skip.answers:,.0f} of the" if skip.answers >= 1 else "all"
        causes.append(
            f"{book.name!r} is missing for {how_many} {plural(round(skip.records), 'record')} "
            f"where {skip.other!r} is {listed(skip.skipped)}."
        )
    remedy = {book.setting("asked_if"): skip.condition for book, skip in skips}
    offered = "".join(f"\n  {toml_line(key, condition)}" for key, condition in remedy.items())
    declined = " and ".join(f"{key} = {{}}" for key in remedy)
    raise DataError(
        f"{' '.join(causes)} If it does not apply to them, like a question that was not asked or "
        f"the charges of people never admitted, add:{offered}\n"
        f"If they have values, and those are to be guessed from the other records, add: {declined}",
        remedy,
    )
