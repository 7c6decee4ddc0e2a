"""The cells of a crosstab, and the patterns through which they are seen."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import prod

import numpy as np

from ..arrays import Bools, Floats, Ints
from ..counts.coarsening import divided, plain_codes
from ..errors import InputError
from .coarsenings import choose_coarsening
from .options import CrosstabOptions


@dataclass(frozen=True)
class Variable:
    name: str
    levels: Sequence[str]
    # (codes, levels): the levels that each code allows. None is a code a level, then unknown.
    codes: Bools | None = None


class PatternTable:
    """The patterns given, the complete cells and those that `add` goes to, each once and in order.

    Here a variable's codes are its levels, then unknown, then its partial codes.
    """

    def __init__(
        self, variables: Sequence[Variable], patterns: Ints, options: CrosstabOptions
    ) -> None:
        self.variables, self.options = variables, options
        self.shape = tuple(len(each.levels) for each in variables)
        self.cells = prod(self.shape)
        self.codes, renumbered = zip(*map(_standard_codes, variables), strict=True)
        sizes = [len(each) for each in self.codes]
        given = np.ravel_multi_index(
            [new[patterns[:, v]] for v, new in enumerate(renumbered)], sizes
        )
        complete = _grid(self.shape, sizes)
        added = _grid([size + 1 for size in self.shape], sizes) if options.add else complete[:0]
        keys, number = np.unique(np.concatenate([given, complete, added]), return_inverse=True)
        # Where each given pattern, each cell and each pattern of `add` now stands.
        self.given, self.complete, self.added = np.split(
            number, np.cumsum([len(given), self.cells])
        )
        self.patterns = np.column_stack(np.unravel_index(keys, sizes))
        self.coarsening = choose_coarsening(self.codes, self.patterns)
        self.possible = possible_cells(self.shape, options)
        self.cells_allowed = self.coarsening.cells_allowed(self.possible)
        # A pattern that allows every cell does not move the maximum; it only slows EM.
        self.informative = self.cells_allowed < self.possible.sum()

    def without_pseudo_counts(self) -> "PatternTable":
        """The same table, with its patterns numbered alike."""
        variables = [replace(x, codes=y) for x, y in zip(self.variables, self.codes, strict=True)]
        options = replace(self.options, add=0, prior=0, method="auto", trace=False)
        return PatternTable(variables, self.patterns, options)

    def pseudo_counts(self, linkages: int) -> Floats:
        """What `add` and `prior` put on each pattern of the whole stack, (patterns,)."""
        pseudo = np.zeros(len(self.patterns))
        pseudo[self.added] += self.options.add
        pseudo[self.complete] += self.options.prior * linkages
        return pseudo * (self.cells_allowed > 0)

    def tilted(self, odds: float) -> list[tuple[Bools, Floats]]:
        """The patterns in two sets, each with the factors by which the tilt multiplies the cells.

        Without a tilt in the options, there is one set.
        """
        if (tilt := self.options.tilt) is None:
            return [(np.ones(1, dtype=bool), np.ones(1))]
        patterns = (self.patterns[:, list(tilt.where)] == list(tilt.where.values())).all(1)
        level = np.indices(self.shape, sparse=True)[tilt.variable]
        cells = np.broadcast_to(level == tilt.level, self.shape).ravel()
        return [(~patterns, np.ones(1)), (patterns, np.where(cells, odds, 1.0))]

    def divided(self, n: Floats, p: Floats, odds: float) -> Floats:
        """The counts `n` divided among the cells by `p`, with the tilt at these `odds`."""
        parts = [divided(self.coarsening, n * among, p * f) for among, f in self.tilted(odds)]
        return np.sum(parts, axis=0)

    def describe(self, pattern: int) -> str:
        """What a pattern says of the variables that it does not leave unknown."""
        parts = []
        for variable, codes, code in zip(
            self.variables, self.codes, self.patterns[pattern], strict=True
        ):
            if not codes[code].all():
                levels = (str(variable.levels[int(level)]) for level in np.flatnonzero(codes[code]))
                parts.append(f"{variable.name} = {' or '.join(levels)}")
        return ", ".join(parts)


def possible_cells(shape: Sequence[int], options: CrosstabOptions) -> Bools:
    possible = np.ones(shape, dtype=bool)
    for rule in options.impossible:
        possible[tuple(rule.get(axis, slice(None)) for axis in range(len(shape)))] = False
    return possible.ravel()


def summed(values: Floats, shape: Sequence[int], kept: Sequence[int]) -> Floats:
    """(..., cells) as (..., *shape), summed over the variables not `kept`, which get length 1."""
    axes = tuple(axis - len(shape) for axis in range(len(shape)) if axis not in kept)
    return values.reshape(*values.shape[:-1], *shape).sum(axes, keepdims=True)


def _grid(counts: Sequence[int], sizes: Sequence[int]) -> Ints:
    """The flat position, in an array of `sizes`, of each index below `counts`."""
    return np.ravel_multi_index(np.indices(counts, sparse=True), sizes).ravel()


def _standard_codes(variable: Variable) -> tuple[Bools, Ints]:
    """The variable's codes in standard order, and where each of its own stands among them."""
    levels = len(variable.levels)
    standard = plain_codes(levels)
    if variable.codes is None:
        return standard, np.arange(levels + 1)
    own = np.asarray(variable.codes, dtype=bool)
    if own.shape[1:] != (levels,) or not own.any(1).all():
        raise InputError(f"Each code of {variable.name} must allow some of its {levels} levels.")
    number = np.where(own.all(1), levels, own.argmax(1))
    is_partial = (own.sum(1) > 1) & ~own.all(1)
    partial, position = np.unique(own[is_partial], axis=0, return_inverse=True)
    number[is_partial] = levels + 1 + position.ravel()
    return np.vstack([standard, partial]), number
