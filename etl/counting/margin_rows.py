"""Rows of a source of counts that are the sums of other rows, known by their arithmetic alone.

ROLLUP, CUBE and PROC SUMMARY leave blank what a margin sums over, so it reads as records with
unknown values. Real unknowns may share its entry of the GROUP BY; it is then the largest row there.
"""

from collections.abc import Iterable, Mapping

import numpy as np
import pandas as pd

from emfit.arrays import Bools, Floats, Ints

from ..errors import DataError
from ..values.categories import combine, spell

# Sums may have been stored in four bytes.
_ROUNDING = 1e-6
# Smaller numbers divide a sum too often by chance.
_LEAST_GRAND_TOTAL = 10


def refuse_margin_rows(
    count: str,
    variables: Mapping[str, pd.Series],
    other_keys: Iterable[pd.Series],
    rows: Floats,
    sums: Floats,
    largest: Floats,
    kept: Bools,
) -> None:
    """Each entry has `rows` rows, whose `count` column has these `sums` and `largest` values.

    Excluded entries are needed too, as a margin counts them. Only a margin that is `kept` is wrong.
    """
    keys = np.array([_numbered(column) for column in (*variables.values(), *other_keys)])
    blanks, complete = keys[: len(variables)] == 0, keys.min(0) > 0
    gaps = blanks.sum(0)

    for at, (name, blank) in enumerate(zip(variables, blanks, strict=True)):
        near = gaps == blank  # the entries that know every other variable
        # Margins weigh at least as much as their parts, which spares most sources the grouping.
        if sums[near & blank].sum() >= sums[near].sum() * (0.5 - _ROUNDING) and kept[blank].any():
            span, _ = combine(np.delete(keys, at, axis=0), len(sums))
            alone = _are_subtotals(span, blank, sums, sums)
            # Beside real unknowns, wider margins hide the subtotals of the entries with more gaps.
            among_unknowns = (largest < sums)[near & blank].any() and _are_subtotals(
                span[near], blank[near], sums[near], largest[near]
            )
            if alone or among_unknowns:
                raise _error(f"Where {name!r} is blank, {count!r} is the sum of the other rows")

    nothing_known = blanks.all(0)
    if kept[nothing_known].any() and _is_grand_total(nothing_known, complete, sums, largest):
        raise _error(f"Where every variable is blank, {count!r} seems to be the grand total")

    cells = complete & kept & (sums > 0)
    if _hold_own_totals(rows[cells], sums[cells], largest[cells]):
        raise _error(
            f"In every cell, one row's {count!r} is the total over a column that is not used"
        )


def _numbered(column: pd.Series) -> Ints:
    """A number for each value, and 0 for NULL or blank."""
    index, values = pd.factorize(column)
    is_blank = np.array([*(not spell(value) for value in values.tolist()), True])
    return np.where(is_blank[index], 0, index + 1)


def _are_subtotals(span: Ints, blank: Bools, sums: Floats, margins: Floats) -> bool:
    """Whether the `margins` of the `blank` entries make half of each `span` that has any."""
    parts, margin = np.bincount(span, ~blank & (sums > 0)), np.bincount(span, blank * margins)
    tested = (parts > 0) & (margin > 0)
    half = np.bincount(span, sums)[tested] / 2
    return bool((parts[tested] > 1).any()) and np.allclose(margin[tested], half, _ROUNDING, 0)


def _is_grand_total(nothing_known: Bools, complete: Bools, sums: Floats, largest: Floats) -> bool:
    """Each set of margins counts every record once more, so the sum is a multiple of the total."""
    least = max(sums[complete].sum(), largest.max(), _LEAST_GRAND_TOTAL) * (1 - _ROUNDING)
    # There may be one total, one for each group, or one for each value of an unused column.
    whole = sums[nothing_known].sum()
    for total in (largest[nothing_known].max(), largest[nothing_known].sum(), whole):
        times = _common_multiple(sums.sum(), total) if total >= least else 0
        # Margins between the cells and the total show as subtotals, unless they share its entry.
        if times == 2 or (times > 2 and total < whole):
            return True
    return False


def _hold_own_totals(rows: Floats, sums: Floats, largest: Floats) -> bool:
    times = _common_multiple(sums, largest) if len(rows) else 0
    # With no more rows than that, or with counts of 0 and 1, the rows may simply be equal.
    return times > 1 and int(np.count_nonzero((rows > times) & (largest > 1))) > 1


def _common_multiple(sums: Floats, totals: Floats) -> int:
    """The whole number by which each of `sums` is its total, or 0 if there is none."""
    times = round(float(np.max(sums / totals)))
    return times if np.allclose(sums, times * totals, _ROUNDING, 0) else 0


def _error(finding: str) -> DataError:
    return DataError(
        f"{finding}, so records would count twice. Leave totals out of the source: group without "
        "ROLLUP or CUBE, or give PROC SUMMARY the options NWAY and MISSING.\n"
        "If every row holds records of its own, add: check_totals = false"
    )
