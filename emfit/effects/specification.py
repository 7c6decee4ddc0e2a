"""Which model an analysis gets: its columns, their order and their terms. No count decides that.

Columns are given by position: the table's variables, the further categories, the numbers, and the
outcome. A term is a set of columns that interact. It belongs to the logit of the last of them.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations
from math import prod
from typing import NamedTuple, Self

import numpy as np

from ..arrays import Bools, Floats, Ints
from ..counts.coarsening import plain_codes
from ..counts.sums import Counts, OutcomeSums
from ..errors import InputError
from . import tuning
from .bins import MISSING_BAND, Bins
from .regression import Effect, check_effect

# A table of at most this many variables has all its interactions.
SATURATED = 3

# For some columns, the levels (levels,) that no record can have together.
Rule = Mapping[int, Bools]


@dataclass(frozen=True)
class Category:
    name: str
    covers: Bools  # (codes, levels), the levels that each code allows
    code: Ints  # (entries,)


@dataclass(frozen=True)
class Number:
    name: str
    sums: OutcomeSums


@dataclass(frozen=True)
class AskedIf:
    """The `column` exists only where the `condition` has one of these `levels`."""

    column: int
    condition: int
    levels: Sequence[int]
    not_asked: int | None = None  # a category's level for the other records; a number is 0


@dataclass(frozen=True)
class Extras:
    """What an analysis asks of the chain, beside its table."""

    categories: Sequence[Category] = ()
    numbers: Sequence[Number] = ()
    effects: Sequence[Effect] = ()
    asked_if: Sequence[AskedIf] = ()


@dataclass(frozen=True)
class ChainColumn:
    """A category, or a number whose levels are its bins."""

    name: str
    covers: Bools  # (codes, levels). The last codes are one for each level, and unknown.
    code: Ints  # (entries,)
    bins: Bins | None = None
    sums: OutcomeSums | None = None

    @classmethod
    def of_category(cls, category: Category) -> Self:
        covers = np.vstack([category.covers, plain_codes(category.covers.shape[1])])
        return cls(category.name, covers, category.code)

    @classmethod
    def of_number(cls, number: Number, counts: Counts, width: float) -> Self:
        known = (number.sums.band != MISSING_BAND) & (counts.weight > 0)
        if not known.any():
            raise InputError(
                f"No record has a value of {number.name}. Check that it is the right column."
            )
        bins = Bins.of(number.sums, counts.weight, counts.counted / counts.linkages, width)
        code = bins.of_bands(number.sums.band)
        return cls(number.name, plain_codes(bins.count), code, bins, number.sums)

    @property
    def levels(self) -> int:
        return self.covers.shape[1]

    @cached_property
    def contrasts(self) -> Floats:
        """(levels, levels − 1). Any two levels lie one unit apart, so a prior favours none."""
        return np.linalg.qr(np.eye(self.levels)[:, 1:] - 1 / self.levels)[0] / np.sqrt(2)

    def features(self, size: int) -> Floats:
        """(levels, features), in a term of so many columns."""
        if self.bins is None or size == 1:
            return self.contrasts
        return self.bins.features if size == 2 else self.bins.trend


class Prior(NamedTuple):
    """The standard deviations of a term's coefficients, and of each group's departure from them."""

    shared: float
    own: float = 0.0


@dataclass(frozen=True)
class Specification:
    columns: Sequence[ChainColumn]
    variables: int  # the first so many columns make the table
    described: int  # any after so many are reports on the first
    outcome: int | None
    order: Sequence[int]
    terms: Mapping[frozenset[int], Prior]
    rules: Sequence[Rule]

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(each.levels for each in self.columns[: self.variables])

    @property
    def levels(self) -> list[int]:
        """How many each column has, but for the reports. A number has none."""
        return _categories(self.columns[: self.described])

    def with_reports(
        self,
        reports: Sequence[Category],
        accuracy_by: Sequence[int],
        dependent: Sequence[Sequence[int]],
    ) -> Self:
        """With `reports` on column 0 at the end of the chain. `dependent` names some of them."""
        first, terms = len(self.columns), dict(self.terms)
        added = range(first, first + len(reports))
        for together in (*([at] for at in added), *([first + at for at in x] for x in dependent)):
            for size in range(1, len(together) + 1):
                for own in combinations(together, size):
                    for given in _subsets([0, *accuracy_by]):
                        prior = Prior(tuning.INTERCEPT, tuning.OWN_INTERCEPT)
                        terms[frozenset([*own, *given])] = prior
        columns = [*self.columns, *(ChainColumn.of_category(each) for each in reports)]
        return replace(self, columns=columns, order=[*self.order, *added], terms=terms)


def specify(
    counts: Counts,
    variables: Sequence[Category],
    extras: Extras,
    terms: Sequence[Sequence[int]] | None = None,
    impossible: Sequence[Mapping[int, int]] = (),
) -> Specification:
    """`terms` and `impossible` are those of a log-linear model for the table's `variables`."""
    numbers = list(extras.numbers)
    if counts.outcome:
        numbers.append(Number("the outcome", counts.outcome))
    columns = [ChainColumn.of_category(each) for each in (*variables, *extras.categories)]
    width = tuning.BIN_WIDTH * (len(numbers) + 1)
    columns += [ChainColumn.of_number(x, counts, width) for x in numbers]
    outcome = len(columns) - 1 if counts.outcome else None
    for effect in extras.effects:
        check_effect(effect, _categories(columns[:outcome]), outcome is not None)
    rules: list[Rule] = [
        {at: np.arange(columns[at].levels) == level for at, level in each.items()}
        for each in impossible
    ]
    rules += _skip_rules(columns, extras.asked_if)
    order = [*range(len(variables), len(columns)), *_table_order(len(variables), terms or ())]
    chosen = _terms(columns, len(variables), outcome, extras.effects)
    if terms is not None:
        named = _log_linear_terms(terms, [at for at in order if at < len(variables)])
        chosen = {
            term: chosen.get(term, Prior(tuning.SLOPE))
            for term in (*chosen, *named)
            if len(inner := frozenset(at for at in term if at < len(variables))) < 2
            or inner in named
        }
    return Specification(columns, len(variables), len(columns), outcome, order, chosen, rules)


def _table_order(variables: int, terms: Sequence[Sequence[int]]) -> list[int]:
    """From last to first: an exposure is usually named first, and is best modelled given the rest.

    Under `terms` the variable with most neighbours so far comes next. A decomposable model is then
    a chain with those very terms (Tarjan and Yannakakis, 1984).
    """
    order: list[int] = []

    def neighbours(at: int) -> tuple[int, int]:
        return sum(any({at, other} <= set(term) for term in terms) for other in order), at

    while rest := set(range(variables)) - set(order):
        order.append(max(rest, key=neighbours))
    return order


def _terms(
    columns: Sequence[ChainColumn], variables: int, outcome: int | None, effects: Sequence[Effect]
) -> dict[frozenset[int], Prior]:
    """Every pair, each effect's pair with each other column, and a small table's triples.

    Groups have their own slopes for the pairs that are reported. A modifier's triple is never too
    large to be kept.
    """
    every, outcomes = range(len(columns)), [] if outcome is None else [outcome]
    table = [*range(variables), *outcomes]
    studied = [{each.exposure, *(each.outcome or outcomes)[:1]} for each in effects]
    reported = [*studied, *map(set, combinations(table, 2))]
    triples = [{*pair, other} for pair in studied for other in every if other not in pair]
    if variables <= SATURATED:
        triples += map(set, combinations(table, 3))

    def size(term: set[int]) -> int:
        return prod(columns[at].features(len(term)).shape[1] for at in term)

    terms = {frozenset([at]): Prior(tuning.INTERCEPT, tuning.OWN_INTERCEPT) for at in every}
    for pair in map(set, combinations(every, 2)):
        terms[frozenset(pair)] = Prior(tuning.SLOPE, tuning.OWN_SLOPE if pair in reported else 0.0)
    small = (each for each in triples if size(each) <= tuning.LARGEST_INTERACTION)
    asked = zip(studied, effects, strict=True)
    modified = ({*pair, each.within} for pair, each in asked if each.within is not None)
    return terms | {frozenset(each): Prior(tuning.SLOPE) for each in (*small, *modified)}


def _log_linear_terms(terms: Sequence[Sequence[int]], order: Sequence[int]) -> list[frozenset[int]]:
    """What a chain needs to hold that model: summing out a column ties its neighbours together."""
    needed = [frozenset(each) for term in terms for each in _subsets(term) if each]
    for place in reversed(range(len(order))):
        earlier = [at for at in order[:place] if frozenset([at, order[place]]) in needed]
        needed += map(frozenset, combinations(earlier, 2))
    return needed


def _skip_rules(columns: Sequence[ChainColumn], asked_if: Sequence[AskedIf]) -> list[Rule]:
    """There is no answer where a condition fails, and a category has one where they all hold."""
    rules: list[Rule] = []
    unanswered: dict[int, dict[int, Bools]] = {}
    for each in asked_if:
        column = columns[each.column]
        holds = np.isin(np.arange(columns[each.condition].levels), each.levels)
        skipped = (
            column.bins.means == 0 if column.bins else np.arange(column.levels) == each.not_asked
        )
        rules.append({each.column: ~skipped, each.condition: ~holds})
        if not column.bins:
            unanswered.setdefault(each.column, {each.column: skipped})[each.condition] = holds
    return [*rules, *unanswered.values()]


def _categories(columns: Sequence[ChainColumn]) -> list[int]:
    """How many each column has. A number has none."""
    return [0 if each.bins else each.levels for each in columns]


def _subsets(items: Sequence[int]) -> list[tuple[int, ...]]:
    return [each for size in range(len(items) + 1) for each in combinations(items, size)]
