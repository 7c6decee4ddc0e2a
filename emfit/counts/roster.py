"""Counts for groups that share their respondents, as a diary's subjects do.

Each group holds its whole roster: those who logged something, and everyone else. Listing the others
in every sampling unit for every group would take groups × units entries, so that is done only for
one run of groups at a time.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from ..arrays import Floats, Ints
from ..grouping import distinct
from .sums import Counts, Detail


def with_everyone(logged: Counts, cell: Ints, roster: Counts, family: Ints) -> Counts:
    """`logged`, and the rest of each group's roster.

    The groups of `roster` are families, and its patterns those of a respondent who logged nothing.
    `family` (groups,) says whose roster each group has, and `cell` (entries,) which entry of it
    each entry of `logged` came from. The sampling units are the roster's.
    """
    groups = np.arange(logged.groups)
    if roster.design is None:
        return _listed(logged, cell, roster, family, groups)
    example, merged = distinct(roster.group, roster.pattern)
    sums = np.array([np.bincount(merged, each) for each in _sums(roster)], dtype=float)
    together = with_sums(roster.take(example), sums)
    width = int(np.bincount(roster.group).max())
    detail = Detail(partial(_listed, logged, cell, roster, family), width)
    return replace(_listed(logged, merged[cell], together, family, groups), detail=detail)


def _listed(logged: Counts, cell: Ints, roster: Counts, family: Ints, groups: Ints) -> Counts:
    """The counts of `groups`, numbered from 0, with an entry for each of their roster's."""
    number = np.full(logged.groups, -1)
    number[groups] = np.arange(len(groups))
    chosen = np.flatnonzero(number[logged.group] >= 0)
    logged, cell = logged.take(chosen), cell[chosen]
    owner = number[logged.group]

    # Each group takes its family's stretch of the roster's entries, sorted by family.
    order, sizes = np.argsort(roster.group, kind="stable"), np.bincount(roster.group)
    lengths = sizes[family[groups]]
    shift = np.cumsum(lengths) - np.cumsum(sizes)[family[groups]]
    group = np.arange(len(groups)).repeat(lengths)
    listed = order[np.arange(len(group)) - shift[group]]
    place = np.argsort(order)[cell] + shift[owner]

    whole, own = _sums(roster)[:, listed], _sums(logged)
    rest = whole - [np.bincount(place, each, len(group)) for each in own]
    # What is left of a weight after taking away all of it is rounding error.
    rest *= abs(rest) > 1e-13 * abs(whole)
    left = np.flatnonzero(rest[0])
    entries = roster.take(np.concatenate([cell, listed[left]]))
    return replace(
        with_sums(entries, np.hstack([own, rest[:, left]])),
        group=np.concatenate([owner, group[left]]),
        pattern=np.concatenate([logged.pattern, entries.pattern[len(cell) :]]),
        groups=len(groups),
    )


def _sums(counts: Counts) -> Floats:
    """(sums, entries): the records and, under a design, each sum of their weights."""
    if (design := counts.design) is None:
        return counts.n[None]
    assert design.weight_squares is not None and design.with_weight is not None
    sums = np.array([counts.n, design.weight, design.weight_squares, design.with_weight])
    return np.vstack([sums, design.replicates.weights.T]) if design.replicates else sums


def with_sums(counts: Counts, sums: Floats) -> Counts:
    """`counts` with other `sums`, laid out as `_sums` gives them."""
    design = counts.design and replace(
        counts.design,
        weight=sums[1],
        weight_squares=sums[2],
        with_weight=sums[3],
        replicates=counts.design.replicates
        and replace(counts.design.replicates, weights=sums[4:].T),
    )
    return replace(counts, n=sums[0], design=design)
