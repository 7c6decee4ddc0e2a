"""The latent class model: its parameters, and the patterns through which they are seen.

A record's state t is its class, the truth, and its circumstance, a cell of the variables in
`accuracy_by`. Columns fall into blocks that are independent given t. The first block holds the
other `variables`, and each of the rest a report, or the reports that are `dependent`. θ has a row
for each t and a column for each cell of each block: p(t, cell) in the first, and p(cell | t) after
it. A pattern shows one code in each block, which allows some of its cells, and it allows some
circumstances:

    m = θ coverᵀ,    q = Σ_t open[t] Π_blocks m[t, code]
"""

import json
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cached_property
from math import prod

import numpy as np

from ..arrays import Bools, Floats, Ints
from ..checks import check_limit
from ..counts.coarsening import plain_codes
from ..crosstab.table import Variable
from ..errors import InputError
from .options import MAX_CLASSES, LatentOptions

MAX_REPORTS = 100
MAX_PARAMETERS = 1_500
MAX_CODES_SHOWN = 100_000_000


class Model:
    """`patterns` (patterns, columns) has the codes of the `reports`, then of the `variables`."""

    def __init__(
        self,
        reports: Sequence[Variable],
        variables: Sequence[Variable],
        patterns: Ints,
        options: LatentOptions,
    ) -> None:
        self.reports, self.variables, self.patterns = reports, variables, patterns
        self.options, self.named = options, options.classes is None
        self.levels = _true_levels(reports, options.classes)
        self.classes = len(self.levels)
        self.shape = (self.classes, *(len(each.levels) for each in variables))
        self.codes = [_codes(each) for each in (*reports, *variables)]
        joined = _joined(len(reports), options.dependent)
        self._by = [len(reports) + at for at in options.accuracy_by]
        self.circumstances = prod(self.codes[at].shape[1] for at in self._by)
        self.states, self.cells = self.classes * self.circumstances, prod(self.shape[1:])
        others = [at for at in range(len(reports), len(self.codes)) if at not in self._by]
        self.blocks = [others, *joined]
        sizes = [prod(self.codes[at].shape[1] for at in block) for block in self.blocks]
        check_limit(len(reports), MAX_REPORTS, "There are {} reports", "Use fewer.")
        fewer = "Use fewer variables, levels or classes, or fewer `dependent` pairs."
        check_limit(self.states * sum(sizes), MAX_PARAMETERS, "The model has {} parameters", fewer)

        # The block of each of θ's columns, and the distribution that each of its entries is in.
        self.block = np.repeat(np.arange(len(sizes)), sizes)
        self.first, self.size = sizes[0], self.states * len(self.block)
        row = np.arange(self.states)[:, None]
        _, simplex = np.unique(np.where(self.block, self.block * self.states + row, 0), False, True)
        self.simplex = simplex.ravel()
        self.members = (self.simplex[:, None] == np.arange(simplex.max() + 1)).astype(float)
        self.free = self.size - self.members.shape[1]
        # Where each cell of the table stands in the first block's rows, laid end to end.
        axes = [0, *(at - len(reports) + 1 for at in (*self._by, *others))]
        places = np.arange(self.states * self.first).reshape([self.shape[at] for at in axes])
        self._place = places.transpose(np.argsort(axes)).ravel()
        self.state = self._place // self.first  # of each cell of the table
        self._number_codes()
        remedy = "Use fewer variables or reports, or merge levels."
        what = "The patterns times their codes are {}"
        check_limit(len(patterns) * len(self.cover), MAX_CODES_SHOWN, what, remedy)

    def _number_codes(self) -> None:
        """`cover` (codes, columns), and each pattern's `code` (patterns, blocks).

        A report that says nothing multiplies q by 1. So it needs no code, and gets −1.
        """
        covers: list[Floats] = []
        self.code = np.full((len(self.patterns), len(self.blocks)), -1)
        for at, block in enumerate(self.blocks):
            number = np.zeros(len(self.patterns), dtype=np.int64)
            for column in block:
                number = number * len(self.codes[column]) + self.patterns[:, column]
            _, example, number = np.unique(number, return_index=True, return_inverse=True)
            own = self._cells_allowed(self.patterns[example], block)
            says = ~own.all(1) | (at == 0)
            first = sum(map(len, covers))
            self.code[:, at] = np.where(says, first + np.cumsum(says) - 1, -1)[number]
            covers.append(np.zeros((says.sum(), len(self.block))))
            covers[-1][:, self.block == at] = own[says]
        self.cover = np.vstack(covers)
        self.code_block = np.repeat(np.arange(len(covers)), list(map(len, covers)))

    def _cells_allowed(self, patterns: Ints, columns: Iterable[int]) -> Bools:
        """(patterns, the cells of those columns)."""
        cells = np.ones((len(patterns), 1), dtype=bool)
        for column in columns:
            allowed = self.codes[column][patterns[:, column]]
            cells = (cells[:, :, None] & allowed[:, None]).reshape(len(cells), -1)
        return cells

    def sums(self, values: Floats) -> Floats:
        """(..., size): each entry's sum over the distribution that it is in."""
        return (values @ self.members) @ self.members.T

    def normalised(self, theta: Floats) -> Floats:
        return theta / self.sums(theta)

    def rows(self, theta: Floats) -> Floats:
        """(..., size) as (..., states, columns)."""
        return theta.reshape(*theta.shape[:-1], self.states, -1)

    def by_class(self, values: Floats) -> Floats:
        """(..., states, columns) as (..., classes, circumstances, columns)."""
        return values.reshape(*values.shape[:-2], self.classes, self.circumstances, -1)

    def table(self, theta: Floats) -> Floats:
        """The shares of the truth and the variables, (..., cells of `shape`)."""
        return self.rows(theta)[..., : self.first].reshape(*theta.shape[:-1], -1)[..., self._place]

    def shares(self, theta: Floats) -> Floats:
        """(..., states)."""
        return self.rows(theta)[..., : self.first].sum(-1)

    def class_shares(self, theta: Floats) -> Floats:
        """(..., classes)."""
        return self.by_class(self.shares(theta)[..., None]).sum((-2, -1))

    def accuracies(self, theta: Floats) -> Floats:
        """p(reported level | t), (..., states, the levels of every report)."""
        return self.rows(theta) @ self.margins

    @cached_property
    def report(self) -> Ints:
        """The report of each column of `accuracies`."""
        return np.repeat(np.arange(len(self.reports)), [len(each.levels) for each in self.reports])

    @cached_property
    def margins(self) -> Floats:
        """(columns, the levels of every report), 1 where a block's cell has that level."""
        margins = np.zeros((len(self.block), len(self.report)))
        for at, block in enumerate(self.blocks[1:], 1):
            levels = np.indices([self.codes[each].shape[1] for each in block])
            for each, level in zip(block, levels, strict=True):
                margins[self.block == at, np.argmax(self.report == each) + level.ravel()] = 1
        return margins

    @cached_property
    def correct(self) -> Bools:
        """(classes, the levels of every report): which reported levels are the true one."""
        reported = np.array([level for each in self.reports for level in each.levels])
        return (np.array(self.levels)[:, None] == reported) & self.named

    @cached_property
    def known(self) -> Bools:
        """(patterns, columns of `patterns`), where a code allows one level alone."""
        columns = zip(self.codes, self.patterns.T, strict=True)
        return np.column_stack([(codes.sum(1) == 1)[code] for codes, code in columns])

    @cached_property
    def reported(self) -> Bools:
        """(patterns,), where some report says something."""
        return np.any(self.code[:, 1:] >= 0, axis=1)

    @cached_property
    def allowed(self) -> Bools:
        """(patterns, cells of the variables)."""
        return self._cells_allowed(self.patterns, range(len(self.reports), len(self.codes)))

    @cached_property
    def open(self) -> Bools:
        """(patterns, circumstances), those that a pattern allows."""
        return self._cells_allowed(self.patterns, self._by)

    def heard(self, n: Floats) -> Floats:
        """The records of `n` that are known to be in each circumstance, and have each report.

        (groups, circumstances, reports).
        """
        within = self.open & (self.open.sum(1, keepdims=True) == 1)
        return (n[:, None] * within.T) @ self.known[:, : len(self.reports)]

    @cached_property
    def majority(self) -> Bools:
        """(patterns, classes): the level that more reports give than any other, if there is one."""
        votes = np.zeros((len(self.patterns), self.classes))
        for at in range(len(self.reports)):
            votes += self.said(at) @ self.correct[:, self.report == at].T
        return (votes > 0) & (votes > np.sort(votes)[:, -2:-1].sum(1, keepdims=True))

    def said(self, report: int) -> Bools:
        """(patterns, the report's levels), where it gives just that one."""
        return self.codes[report][self.patterns[:, report]] & self.known[:, [report]]

    def naive_pairs(self, variables: Sequence[int]) -> Bools:
        """(patterns, classes): where the majority puts records that have these table variables."""
        others = [len(self.reports) + at - 1 for at in variables if at]
        classes = self.majority if 0 in variables else np.ones_like(self.majority)
        return classes & self.known[:, others].all(1, keepdims=True)


def _true_levels(reports: Sequence[Variable], classes: int | None) -> list[str]:
    if len(reports) < 2:
        raise InputError("The model needs two `reports` or more.")
    if classes is not None:
        return [str(number + 1) for number in range(classes)]
    levels = [level for level in reports[0].levels if all(level in x.levels for x in reports)]
    if len(levels) < 2:
        raise InputError(_unshared(reports))
    check_limit(len(levels), MAX_CLASSES, "The reports share {} levels", "Merge some.")
    return levels


def _unshared(reports: Sequence[Variable]) -> str:
    """Names two reports that differ, and leaves it to the user to say which code is which."""
    usual, _ = Counter(frozenset(each.levels) for each in reports).most_common(1)[0]
    first = next(each for each in reports if set(each.levels) == usual)
    odd = min(reports, key=lambda each: len(usual & set(each.levels)))
    has = [f"{each.name} has {', '.join(map(repr, each.levels[:5]))}" for each in (first, odd)]
    names = ", ".join(f'{json.dumps(x, ensure_ascii=False)} = ["…"]' for x in first.levels[:5])
    return (
        f"The reports share fewer than two levels: {has[0]}, and {has[1]}. If they report "
        "different facts, ask for a number of unnamed `classes`. Otherwise say which codes mean "
        f"the same, as in: codes.{odd.name}.levels = {{ {names} }}"
    )


def _codes(variable: Variable) -> Bools:
    return plain_codes(len(variable.levels)) if variable.codes is None else variable.codes


def _joined(reports: int, dependent: Sequence[Sequence[int]]) -> list[list[int]]:
    """The reports in blocks. Pairs that have a report in common make one."""
    owner = np.arange(reports)
    for each in dependent:
        if len(set(each)) < 2 or not set(each) <= set(range(reports)):
            raise InputError("Each entry of `dependent` must name two different reports.")
        owner[np.isin(owner, owner[list(each)])] = owner[list(each)].min()
    return [np.flatnonzero(owner == each).tolist() for each in np.unique(owner)]
