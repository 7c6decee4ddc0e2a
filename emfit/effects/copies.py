"""Imputed copies under a completion, which keep the cells' relation to the outcome.

As for a plain crosstab, each copy has its own fit, to counts redrawn from a gamma distribution.
"""

from collections.abc import Callable

import numpy as np

from ..arrays import Floats, Ints
from ..counts.coarsening import ratio
from ..counts.linear import chunks
from .completion import CompletionRun, FittedCompletion
from .division import Division
from .kinds import pairs_of


def draw_copies(
    fitted: FittedCompletion,
    entries: Ints,
    copies: int,
    stream: Callable[[int], "np.random.Generator"],
) -> Ints:
    """The flat cell (copies, entries) of some `entries` of the fitted counts.

    `stream(g)` is the generator of group g. An incomplete entry gets −1 unless its group's table
    is determined.
    """
    basis, kinds = fitted.basis, fitted.kinds
    group, kind = fitted.counts.group[entries], fitted.counts.pattern[entries]
    first, last = (np.searchsorted(basis.pattern, kinds.pattern[kind] + step) for step in (0, 1))
    cells = np.tile(np.where(last - first == 1, basis.cell[first], -1), (copies, 1))
    incomplete = np.flatnonzero(last - first > 1)
    incomplete = incomplete[np.argsort(group[incomplete], kind="stable")]
    starts = np.searchsorted(group[incomplete], np.arange(fitted.counts.groups + 1))
    for run, part in fitted.runs():
        for at in np.flatnonzero(part.determined & (np.diff(starts)[run] > 0)).tolist():
            rows = incomplete[starts[run.start + at] : starts[run.start + at + 1]]
            random = stream(run.start + at)
            row, pair = pairs_of(basis, kinds.pattern[kind[rows]])
            cell, bin_ = basis.cell[pair], kinds.bin[kind[rows]][row]
            chance = 1 if part.start.chance is None else part.start.chance[at, pair]
            for copy, p in enumerate(_redrawn(part, at, copies, random)):
                cells[copy, rows] = cell[_chosen(row, p[bin_, cell] * chance, random)]
    return cells


def _redrawn(part: CompletionRun, at: int, copies: int, random: "np.random.Generator") -> Floats:
    """The cells' chances in each bin, (copies, bins, cells), for one average linkage of a group."""
    own, linkages = part.division, part.counts.linkages
    n = np.tile(own.n[at] / linkages, (copies, 1))
    n[:, : own.kinds.real] = random.gamma(n[:, : own.kinds.real])
    found = []
    for run in chunks(copies, own.kinds.count * len(own.ridge)):
        same = np.full(run.stop - run.start, at)
        chance = None if own.chance is None else own.chance[same]
        division = Division(
            own.kinds,
            own.design,
            n[run],
            own.free[same],
            own.possible,
            own.ridge / linkages,
            chance,
        )
        theta = division.maximise()
        found.append(division.probabilities(np.where(np.isnan(theta), part.theta[at], theta)))
    return np.concatenate(found)


def _chosen(row: Ints, weights: Floats, random: "np.random.Generator") -> Ints:
    """One position for each of the rising `row` numbers, drawn in proportion to `weights`."""
    reached = np.cumsum(ratio(weights, np.bincount(row, weights).astype(float)[row]))
    rows = np.arange(row[-1] + 1)
    drawn = np.searchsorted(reached, rows + random.random(len(rows)))
    return np.clip(drawn, np.searchsorted(row, rows), np.searchsorted(row, rows + 1) - 1)
