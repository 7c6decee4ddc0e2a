"""The columns of the model, from the entries of the query's answer."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from emfit.arrays import Bools, Floats, Ints
from emfit.counts.sums import OutcomeSums
from emfit.crosstab.checks import MAX_LEVELS
from emfit.effects.bins import MISSING_BAND

from ...counting import asking
from ...counting.asking import Condition, Questions
from ...counting.fetching import labelled
from ...errors import DataError, listed, plural
from ...values.advice import toml_line
from ...values.categories import as_number, fold
from ...values.codes import Coding
from ...values.suspects import screen
from .query import numbers_of
from .settings import TableAnalysis

# Below this many levels, a small sample may well have a level for nearly every record.
_FEW_LEVELS = 50
# A category with more levels than this, all of them numbers, is probably meant as a number.
_MANY_NUMBERS = 20


@dataclass(frozen=True)
class Decoded:
    """By the job's names. Every array has a row for each entry that is not excluded."""

    modelled: Sequence[str]  # all but the categories that are read only as conditions
    seen: Mapping[str, Coding]  # the categories, as the records show them
    implied: Mapping[str, Coding]  # the same, with what `asked_if` says about their gaps
    numbers: Mapping[str, OutcomeSums]  # likewise with what `asked_if` says
    has_number: Mapping[str, Bools]  # as the records show it
    conditions: Mapping[str, Condition]  # of the columns that have an `asked_if`
    notes: tuple[str, ...]

    def known(self, name: str) -> Bools:
        if name in self.numbers:
            return self.has_number[name]
        return self.seen[name].code < len(self.seen[name].levels)

    def has_any(self, name: str) -> Bools:
        """As `known`, but a partial code counts."""
        return self.known(name) if name in self.numbers else ~is_unknown(self.seen[name])


def is_unknown(coding: Coding) -> Bools:
    return coding.code == len(coding.covers) - 1


def linkages_in(settings: TableAnalysis, counts: pd.DataFrame) -> int:
    labels = list(labelled("linkage", settings.linkage_columns))
    return len(counts[labels].drop_duplicates()) if labels else 1


def decode(
    settings: TableAnalysis, counts: pd.DataFrame, group: Ints, rows: Floats, n: Floats, kept: Bools
) -> Decoded:
    """Each entry of `counts` is `rows` rows, and `n` records of one average linkage."""
    raw = {name: counts[label] for label, name in labelled("variable", settings.categories).items()}
    books = {name: settings.codebook(name) for name in raw}
    questions = Questions(books, {name: column[kept] for name, column in raw.items()}, rows[kept])
    asked = {name: settings.codebook(name) for name in settings.questions}
    skipped = {name: questions.skipped(book) for name, book in asked.items()}
    # What stands in for an answer that was never asked is no marker of a gap.
    screened = (
        column.mask(_spread(skipped[name], kept)) if name in skipped else column
        for name, column in raw.items()
    )
    notes = screen(list(books.values()), list(screened), rows, kept)
    counts, n, linkages = counts[kept], n[kept], linkages_in(settings, counts)

    found = {name: questions.coding(name) for name in books}
    for name, coding in found.items():
        notes += [*coding.notes, *_check_levels(settings, name, coding, n.sum())]
    first = found[settings.observed_variables[0]]
    seen = {name: _in_order_of(first, each, settings.match_case) for name, each in found.items()}
    banded = {each.book.name: each for each in numbers_of(settings)}
    bands = {name: each.bands_in(counts) for name, each in banded.items()}

    conditions = {name: questions.condition(book) for name, book in asked.items()}
    columns = {name: x.code for name, x in seen.items()} | bands
    usable, answers, aside = dict(seen), {}, {}
    for name, condition in conditions.items():  # an answer that is set aside decides no later one
        blank = is_unknown(seen[name]) if name in seen else bands[name] == MISSING_BAND
        answered = questions.answered(name) if name in seen else ~blank & (bands[name] != 0)
        others = (x for other, x in columns.items() if other not in (*asked, *condition))
        strata = [group[kept], *(pd.factorize(each)[0] for each in others)]
        aside[name] = asking.to_set_aside(usable, condition, answered, blank, strata, n)
        if name in seen:
            usable[name] = asking.with_gaps(seen[name], aside[name])
        answers[name] = answered & ~skipped[name] & ~aside[name]
        overruled, unused = n[answered & skipped[name]].sum(), n[answered & aside[name]].sum()
        notes += asking.remarks(name, overruled, unused)
    implied = asking.with_implications(usable, conditions, answers)

    none = np.zeros(len(n), bool)
    numbers = {
        name: each.read(counts, skipped.get(name, none), aside.get(name, none), linkages)
        for name, each in banded.items()
    }
    has_number = {name: (x != MISSING_BAND) | skipped.get(name, none) for name, x in bands.items()}
    modelled = [*settings.observed_variables, *settings.further_columns]
    decoded = Decoded(modelled, seen, implied, numbers, has_number, conditions, tuple(notes))
    _refuse_skips(settings, decoded, n)
    return decoded


def _spread(chosen: Bools, among: Bools) -> Bools:
    spread = np.zeros(len(among), bool)
    spread[among] = chosen
    return spread


def _refuse_skips(settings: TableAnalysis, decoded: Decoded, n: Floats) -> None:
    """A latent model's reports take no part: the truth exists whether or not one was made."""
    names = [*settings.variables, *settings.further_categories]
    categories = {name: (decoded.seen[name].levels, decoded.seen[name].code) for name in names}
    skips = []
    for book in map(settings.codebook, [*names, *decoded.numbers]):
        known = decoded.has_any(book.name)
        if book.codes.asked_if is None and not known.all():
            others = {name: each for name, each in categories.items() if name != book.name}
            if skip := asking.find_skip(known, others, n):
                skips.append((book, skip))
    asking.refuse_skips(skips)


def _check_levels(
    settings: TableAnalysis, name: str, coding: Coding, records: float
) -> Iterator[str]:
    """Refuses a column that is no category, and remarks on one that may not be."""
    levels, is_further = len(coding.levels), name in settings.further_categories
    if is_unknown(coding).all() and (is_further or not settings.margins):
        raise DataError(
            f"{name!r} is empty: no row has a known value. Check the source and the "
            "codes, or leave it out."
        )
    if settings.codes_of(name).level_codes():
        return
    as_numeric, numeric = "", [*settings.numeric, name]
    if (
        is_further
        and levels > _MANY_NUMBERS
        and np.isfinite([*map(as_number, coding.levels)]).all()
    ):
        as_numeric = f" If it is an amount, add: {toml_line('numeric', numeric)}"
    if not settings.count and levels > max(_FEW_LEVELS, 0.9 * records):
        raise DataError(
            f"{name!r} has {levels:,} different values in {plural(records, 'record')}, so it looks "
            f"like an identifier. The limit is {MAX_LEVELS:,} levels, and well under one for "
            f"each record. Leave it out, or group its values in the source.{as_numeric}",
            {"numeric": numeric} if as_numeric else None,
        )
    if as_numeric:
        yield f"{listed([name])} is used as a category of {levels:,} levels.{as_numeric}"


def _in_order_of(first: Coding, coding: Coding, match_case: bool) -> Coding:
    """Variables with the same levels share one order, so that agreement lies on the diagonal."""
    wanted, keys = ([fold(level, match_case) for level in each.levels] for each in (first, coding))
    if wanted == keys or set(wanted) != set(keys):
        return coding
    order = np.array([keys.index(key) for key in wanted])
    codes = np.concatenate([order, np.arange(len(order), len(coding.covers))])
    return replace(
        coding,
        levels=tuple(coding.levels[at] for at in order),
        covers=coding.covers[codes][:, order],
        code=np.argsort(codes)[coding.code],
    )
