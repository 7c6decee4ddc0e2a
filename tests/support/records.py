"""Fits the chain to records in memory. A category's gap is −1, and a number's is NaN."""

import numpy as np

from emfit.counts.sums import Counts, Design
from emfit.crosstab import CrosstabOptions, Variable, fit_counts
from emfit.effects.bins import outcome_sums
from emfit.effects.specification import Category, Extras, Number
from emfit.grouping import distinct


def fit_records(
    table,
    outcome=None,
    *,
    categories=(),
    numbers=(),
    effects=(),
    asked_if=(),
    group=0,
    linkage=None,
    weight=None,
    unit=None,
    **options,
):
    """`table`, `categories` and `numbers` are lists of columns. A `weight` needs a `unit`."""
    table, ones = np.column_stack(table), np.ones(len(table[0]))
    sizes, group = np.maximum(table.max(0), 1) + 1, group + np.zeros(len(table), int)
    variables = [Variable(f"v{at}", list(map(str, range(n)))) for at, n in enumerate(sizes)]
    codes = table % (sizes + 1)
    example, pattern = distinct(*codes.T)
    design, mass = None, ones if weight is None else weight
    if unit is not None:
        design = Design(mass, 0 * unit, np.array([unit.max() + 1.0]), unit)
    linkages = 1 if linkage is None else linkage.max() + 1
    sums = None if outcome is None else outcome_sums(outcome, mass)
    counts = Counts(group, pattern, ones, group.max() + 1, linkage, linkages, design, sums)
    extras = Extras(
        [category(each) for each in categories],
        [Number("a number", outcome_sums(each, mass)) for each in numbers],
        effects,
        asked_if,
    )
    return fit_counts(counts, variables, codes[example], CrosstabOptions(**options), extras=extras)


def category(codes):
    levels = codes.max() + 1
    return Category(
        "a category", np.vstack([np.eye(levels), np.ones(levels)]) > 0, codes % (levels + 1)
    )


def lose(random, values, chance):
    lost = random.random(len(values)) < chance
    return np.where(lost, np.nan if values.dtype == float else -1, values)
