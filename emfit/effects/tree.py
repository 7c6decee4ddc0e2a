"""The completions of the patterns that occur, as a tree with one tier for each column.

The roots are the groups. A node is a group with a level of each column so far, and the last tier's
nodes are the cells. Only what some pattern could be is grown, so no table of all cells is built.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..arrays import Bools, Floats, Ints, ratio
from ..checks import check_limit
from ..errors import InputError
from ..grouping import distinct, positions_of, sparse, totals
from .specification import Specification

MAX_COMPLETIONS = 20_000_000
# The level of a report that says nothing. No column depends on it, so it needs no completions.
SILENT = -1


@dataclass(frozen=True)
class Tier:
    """One column. Its contexts are the nodes of the tier before, in order of group."""

    column: int
    group: Ints  # (contexts,)
    given: NDArray[np.int16]  # (contexts, columns), the levels of the earlier columns
    possible: Bools  # (contexts or 1, levels)
    context: Ints  # (nodes,)
    level: Ints  # (nodes,)
    # For each pattern, in order, and each node that it could be in. `stem` is that pair's place
    # in the tier before.
    pattern: Ints
    node: Ints
    stem: Ints

    def matrix(self, values: Floats) -> Any:
        """The sparse (patterns, nodes) that has a value for each pair."""
        from scipy.sparse import csr_array  # slow to import, and plain crosstabs never need it

        starts = np.r_[0, np.bincount(self.pattern).cumsum()]
        return csr_array((values, self.node, starts), shape=(len(starts) - 1, len(self.level)))

    def summed(self, values: Floats) -> Floats:
        """(nodes, ...) to (contexts, ...)."""
        return self._children @ values

    @cached_property
    def _children(self) -> Any:
        nodes = len(self.context)
        return sparse(np.ones(nodes), self.context, np.arange(nodes), (len(self.group), nodes))


class Tree:
    def __init__(self, model: Specification, groups: int, group: Ints, codes: Ints) -> None:
        """Each pattern has a `group`, in rising order, and `codes` (patterns, columns)."""
        self.groups, self.pattern_group = groups, group
        self.tiers: list[Tier] = []
        shown = [_shown(model, at, codes[:, at]) for at in range(len(model.columns))]
        options = [_options(model, at, levels) for at, levels in enumerate(shown)]
        ways = np.prod([x.sum(1)[code] for x, code in zip(options, codes.T, strict=True)], 0, float)
        check_limit(
            int(ways.sum()),
            MAX_COMPLETIONS,
            "The records' gaps can be filled in {} ways",
            "Leave out a column with many gaps, or put a number into a few ranges.",
        )
        self.has_gaps = ways > 1
        # The nodes so far, and the pairs of a pattern and a node.
        self.group, self.levels = np.arange(groups), np.zeros((groups, len(shown)), dtype=np.int16)
        self.pattern, self.cell = np.arange(len(group)), group
        for place, at in enumerate(model.order):
            possible = shown[at][None]
            for rule in model.rules:
                if at in rule and set(rule) <= set(model.order[: place + 1]):
                    applies = np.ones(len(self.group), dtype=bool)
                    for other in set(rule) - {at}:
                        applies &= rule[other][self.levels[:, other]]
                    possible = possible & ~np.outer(applies, rule[at])
            self._grow(at, options[at], codes[:, at], possible)
        if len(lost := np.flatnonzero(np.bincount(self.pattern, minlength=len(group)) == 0)):
            raise InputError(_contradiction(model, codes[lost[0]]))

    def matrix(self, values: Floats) -> Any:
        """The sparse (patterns, cells) that has a value for each completion."""
        return self.tiers[-1].matrix(values)

    def normalised(self, weights: Floats) -> Floats:
        """The completions' `weights`, scaled to sum to one in each pattern."""
        return ratio(weights, totals(self.pattern, weights)[self.pattern])

    def _grow(self, column: int, options: Bools, code: Ints, possible: Bools) -> None:
        """`options` (codes, levels + 1) are what each code allows, with SILENT first."""
        codes, levels = np.nonzero(options)
        stem, option = positions_of(codes, code[self.pattern])
        level = levels[option] + SILENT
        if len(possible) > 1 or not possible.all():
            rows = np.broadcast_to(possible, (len(self.group), possible.shape[1]))
            kept = rows[self.cell[stem], level] | (level == SILENT)
            stem, level = stem[kept], level[kept]
        example, node = distinct(self.cell[stem], level - SILENT)
        context, level, pattern = self.cell[stem[example]], level[example], self.pattern[stem]
        self.tiers.append(
            Tier(column, self.group, self.levels, possible, context, level, pattern, node, stem)
        )
        self.group, self.levels = self.group[context], self.levels[context]
        self.levels[:, column] = level
        self.pattern, self.cell = pattern, node


def _shown(model: Specification, column: int, code: Ints) -> Bools:
    """The levels that some record shows or a rule may force. The rest get no records."""
    covers = model.columns[column].covers
    occurs = np.bincount(code, minlength=len(covers)) > 0
    levels = np.any(covers[occurs & ~covers.all(1)], axis=0)
    is_free = levels.any() and not any(column in rule for rule in model.rules)
    return levels if is_free else np.ones_like(levels)


def _options(model: Specification, column: int, shown: Bools) -> Bools:
    covers, later = model.columns[column].covers, set(model.order[model.order.index(column) + 1 :])
    is_leaf = column >= model.described and not any(column in x and x & later for x in model.terms)
    silent = covers.all(1, keepdims=True) & is_leaf
    return np.hstack([silent, covers & shown & ~silent])


def _contradiction(model: Specification, codes: Ints) -> str:
    allowed = [column.covers[code] for column, code in zip(model.columns, codes, strict=True)]
    broken = [x for x in model.rules if all((allowed[at] & x[at]).any() for at in x)]
    names = dict.fromkeys(model.columns[at].name for rule in broken for at in sorted(rule))
    return (
        f"Some records have values of {' and '.join(names)} that `impossible` or `asked_if` rules "
        "out. Correct or exclude them, or drop the rule."
    )
