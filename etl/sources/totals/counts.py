"""Totals in a source of counts, found in the answer to its GROUP BY: by a label, or by a blank.

ROLLUP, CUBE and PROC SUMMARY leave blank what a margin sums over, so it reads as records with
unknown values. A margin m and the rows that it covers make a span, whose sum is k × m where the
records are counted k times. Real gaps meet that equation with a chance of at most about
1 / sqrt(2π m (1 − 1/k)), the peak of a binomial, in each span.

Of simulated clean tables, 0.05% were refused: 65 settings of 500 tables, with 30 to 1,000 records,
one to three variables and up to 70% gaps. One setting was above 0.4%, at 2.2%. There half of the
records were wholly blank and the other gaps had codes, which is just how a grand total looks.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from emfit.arrays import Bools, Floats, Ints

from ...errors import DataError
from ...values.categories import combine, spell
from ...values.markers import likely_markers
from ..roles import Roles
from .labels import SWITCH, UNCHECKED, is_like_a_total, labelled_error, undeclared

LIKELY = 0.002  # a coincidence with a smaller chance than this stops the run
_ODD_SHAPE = 0.02  # the chance of a clean source that is shaped as only margins would shape it
_OUT_OF_PLACE = 0.05
_MOST_TIMES = 16


class Entries(NamedTuple):
    variables: Mapping[str, pd.Series]
    keys: Mapping[str, pd.Series]  # the other columns in use
    unused: Mapping[str, pd.Series]  # as `label_of` gives them
    rows: Floats
    sums: Floats  # of the rows' counts
    largest: Floats


def check_counts(entries: Entries, kept: Bools, roles: Roles, source: str) -> list[str]:
    """Stop at totals among the `kept` entries, or return a note on what may be one."""
    variables, keys, unused, rows, sums, largest = entries
    cells = {name: _spelt(column) for name, column in {**variables, **keys, **unused}.items()}
    found = {}
    for name, column in cells.items():
        values = set(column[kept])
        if labels := [x for x in undeclared(name, values, roles) if is_like_a_total(x, values)]:
            found[name] = labels
    if found:
        raise labelled_error(source, found, roles, list(variables))
    columns = [cells[name] for name in variables], [cells[name] for name in keys]
    chance = chance_of_margins(*columns, rows, sums, largest, kept)
    if chance < LIKELY:
        raise DataError(
            f"In {source}, some counts are the sums of others, so records would count twice. Leave "
            "totals out of the source: group without ROLLUP or CUBE, or give PROC SUMMARY the "
            f"options NWAY and MISSING.\nIf every row holds records of its own, {SWITCH}",
            UNCHECKED,
        )
    note = "The blank rows count as much as the rest. That may be chance; check they are no totals."
    return [note] if chance < 1 else []


def _spelt(column: pd.Series) -> Any:
    index, values = pd.factorize(column)
    return np.array([*map(spell, values.tolist()), ""], dtype=object)[index]


def chance_of_margins(
    variables: Sequence[Any],
    keys: Sequence[Any],
    rows: Floats,
    sums: Floats,
    largest: Floats,
    kept: Bools,
) -> float:
    """The chance that real counts add up as these entries do; 1 where nothing adds up.

    Excluded entries are needed too, as a margin counts them. Only a margin that is `kept` is wrong.
    """
    numbers = [pd.factorize(each)[0] for each in (*variables, *keys)]
    blanks = np.array([each == "" for each in variables])
    gaps, unit = blanks.sum(0), _unit(sums)
    cells = (gaps == 0) & kept & (sums > 0)
    is_even = (
        cells.any() and np.ptp(rows[cells]) == 0 and sums[cells].sum() >= 3 * rows[cells].sum()
    )
    rows_per_cell = rows[cells][0] if is_even else np.inf

    def test(among: Bools, margin: Bools, by: Sequence[Ints]) -> float:
        if not (margin & among & kept).any():
            return 1.0
        span = combine([each[among] for each in by], int(among.sum()))[0]
        is_margin, span_sums = margin[among], np.bincount(span, sums[among]).astype(float)
        parts = np.bincount(span, rows[among] * ~is_margin * (sums[among] > 0))
        # Real gaps may share a margin's entry, which is then the largest row there.
        tops = np.zeros(len(parts))
        np.maximum.at(tops, span[is_margin], largest[among][is_margin])
        wholes = np.bincount(span, sums[among] * is_margin).astype(float)
        # A lone part may have no subtotal.
        tested = (parts > 1) | ((parts > 0) & (wholes > 0))
        if not (parts > 1).any() or not (wholes[tested] > 0).all():
            return 1.0
        most = 2 if by and (rows[among & ~margin] == 1).all() else _MOST_TIMES
        alone = _chance(span_sums[tested], wholes[tested], most, unit)
        beside = _chance(span_sums[tested], tops[tested], most, unit)
        # It is odd for a pattern to have twice the rows that every well-filled cell has.
        is_odd = beside < alone and rows[among & margin].max() >= 2 * rows_per_cell
        return min(alone, beside) * (_ODD_SHAPE if is_odd else 1)

    chances = [
        test(gaps == blank, blank, numbers[:at] + numbers[at + 1 :])
        for at, blank in enumerate(blanks)
    ]
    if len(variables) > 1 or keys:
        everything, nothing_known = np.ones(len(sums), dtype=bool), gaps == len(variables)
        spans = [[], numbers[len(variables) :]] if keys and len(variables) > 1 else [[]]
        chances.append(min(test(everything, nothing_known, by) for by in spans))
        is_half = np.isclose(2 * sums[nothing_known].sum(), sums.sum(), rtol=1e-6)
        if chances[-1] < 1 and is_half and _blanks_are_out_of_place(variables, gaps):
            chances.append(_OUT_OF_PLACE)
    if cells.any():
        cell = combine([each[cells] for each in numbers], int(cells.sum()))[0]
        chances.append(_chance_in_cells(cell, rows[cells], sums[cells], largest[cells], unit))
    return float(np.prod(chances))


def _blanks_are_out_of_place(variables: Sequence[Any], gaps: Ints) -> bool:
    """Whether each variable marks its gaps with a code, and is blank only where all of them are."""
    values = ([value for value in pd.unique(each) if value] for each in variables)
    is_all_or_none = np.isin(gaps, (0, len(variables))).all()
    return len(variables) > 1 and bool(is_all_or_none) and all(map(likely_markers, values))


def _chance(sums: Floats, margins: Floats, most_times: int, unit: float) -> float:
    """Of every span's sum being as near as this to the same multiple of its margin."""
    times = round(sums.sum() / max(margins.sum(), unit))
    if not 2 <= times <= most_times or not margins.all():
        return 1.0
    off = np.abs(sums / times - margins)
    peaks = np.sqrt(unit / (2 * np.pi * margins * (1 - 1 / times)))
    if (off <= 1e-6 * margins).all():  # they may have been stored in four bytes
        return float(np.prod(np.minimum(peaks, 1)))
    # Rounded margins count only where they are evidence enough by themselves.
    near = float(np.prod(np.minimum(peaks * (2 * off.max() / unit + 1), 1)))
    return near if times == 2 and near < LIKELY / 10 and (off <= 0.02 * margins).all() else 1.0


def _chance_in_cells(cell: Ints, rows: Floats, sums: Floats, largest: Floats, unit: float) -> float:
    """Of one row in every cell being its total, over a column that is not used."""
    tops = np.zeros(cell.max() + 1)
    np.maximum.at(tops, cell, largest)
    rows, sums = (np.bincount(cell, each).astype(float) for each in (rows, sums))
    times = round(sums.sum() / tops.sum())
    # With no more rows than that, or with counts of 0 and 1, the rows may simply be equal.
    telling = (rows > times) & (tops > 1)
    if telling.sum() < 2 or not np.allclose(sums, times * tops, 1e-6, 0):
        return 1.0
    return _chance(sums[telling], tops[telling], _MOST_TIMES, unit)


def _unit(sums: Floats) -> float:
    """1 for whole numbers, and else the step in which the counts move."""
    millionths = np.rint(sums % 1 * 1e6).astype(np.int64)
    return float(np.gcd.reduce(millionths, initial=10**6)) / 1e6
