"""A fitted count model, kept so that any quantity can be asked of it, a run of groups at a time."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from functools import cached_property
from typing import Generic, Self, TypeVar

import numpy as np

from ..arrays import Floats, Ints, chunks, positive
from ..checks import check_whole
from ..errors import InputError
from ..grouping import totals
from ..results import Estimates
from ..streams import Streams
from .linearised import Linearised, Summed
from .quantity import Quantity
from .sums import Counts


class Estimator(ABC):
    """Fits to some rows of results: groups, or groups together."""

    @abstractmethod
    def runs(self) -> Iterator[tuple[slice, Linearised]]:
        """Each run of rows, in order, with its fit."""

    def estimate(self, *quantities: Quantity) -> list[Estimates]:
        """Each of `quantities` for every row, (rows, Q)."""
        by_run = [[part.estimate(each) for each in quantities] for _, part in self.runs()]
        return [Estimates.joined(parts) for parts in zip(*by_run, strict=True)]

    def value(self, quantity: Quantity) -> Floats:
        """The estimates alone, (rows, Q)."""
        return np.concatenate([part.value(quantity) for _, part in self.runs()])


class Stacked(Estimator):
    """The rows of several estimators, end to end."""

    def __init__(self, *estimators: Estimator) -> None:
        self.estimators = estimators

    def runs(self) -> Iterator[tuple[slice, Linearised]]:
        start = 0
        for estimator in self.estimators:
            for _, part in estimator.runs():
                yield slice(start, start + part.counts.groups), part
                start += part.counts.groups


Run = TypeVar("Run", bound=Linearised, covariant=True)


class Fitted(Estimator, Generic[Run]):
    """A model fitted to every group of `counts`. It linearises a run of groups at a time."""

    # Whether groups together are one fit to their counts, and not the sum of their tables.
    pools_groups = False

    def __init__(self, counts: Counts, width: int) -> None:
        """`width` is how many numbers one group needs while it is linearised."""
        self.counts, self.width = counts, width
        detail = counts.detail.width if counts.detail else 0
        self._runs = list(chunks(counts.groups, width + 4 * detail))

    @abstractmethod
    def linearise(self, run: slice, counts: Counts) -> Run:
        """For the groups in `run`, whose `counts` number them from 0."""

    @abstractmethod
    def refit(self, counts: Counts) -> Self:
        """The same model fitted to other counts of the same patterns, such as pooled groups."""

    def summed(self, owner: Ints) -> Summed | None:
        """From a model whose groups share parameters, the sums of their tables by `owner`."""
        return None

    def unsmoothed(self) -> Self:
        """The fit without pseudo-counts, which would pile up in a sum over groups."""
        return self

    def cell_probabilities(self, entries: Ints) -> tuple[Ints, Ints, Floats]:
        """For some `entries` of the counts: each one's position, cell that it allows, and chance.

        An entry that allows several cells gets NaN unless they all have estimates.
        """
        row, cell, weight = self.cell_weights(entries)
        chance = weight / positive(totals(row, weight))[row]
        return row, cell, np.where(np.bincount(row)[row] == 1, 1, chance)

    def cell_weights(self, entries: Ints) -> tuple[Ints, Ints, Floats]:
        """`cell_probabilities` but for a factor in each entry, from a model that has them."""
        raise NotImplementedError

    def draw_copies(self, entries: Ints, copies: int, streams: Streams) -> Ints:
        """Imputed cells (copies, entries). A gap gets −1 unless its group has every estimate."""
        if self.counts.design is not None:
            raise InputError(
                "`copies` cannot be drawn under `weight`, `psu` or `strata`: pooled variances "
                "would ignore the design. Put the design's variables in `by` or `variables` "
                "instead."
            )
        check_whole("copies", copies, 1)
        return self.redrawn_cells(entries, copies, streams)

    def redrawn_cells(self, entries: Ints, copies: int, streams: Streams) -> Ints:
        """`draw_copies`, from a model that can draw its parameters anew for each copy."""
        raise NotImplementedError

    def runs(self) -> Iterator[tuple[slice, Run]]:
        if len(self._runs) == 1:
            yield self._runs[0], self.whole
        else:
            for run, counts in self.counts.split(self._runs):
                yield run, self.linearise(run, counts)

    @cached_property
    def whole(self) -> Run:
        """All the groups as one run."""
        return self.linearise(*next(self.counts.split([slice(0, self.counts.groups)])))
