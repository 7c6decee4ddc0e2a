"""A fitted count model, kept so that any quantity can be asked of it.

A model supplies its table and each record's influence on it. Standard errors under linkages and
designs, intervals, totals and comparisons between groups all follow from those two.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from functools import cached_property
from statistics import NormalDist
from typing import Generic, NamedTuple, Self, TypeVar

import numpy as np

from ..arrays import Bools, Floats, only_where
from ..results import Estimates
from .coarsening import Coarsening
from .information import influence
from .linear import chunks
from .quantity import Quantity
from .sampling import Sampling
from .sums import Counts

_INFLUENCES = 4_000_000
# A variance below this is the rounding error of something that the model fixes.
NIL = 1e-24


class Variance(NamedTuple):
    """Of some estimates, (groups, Q) each."""

    model: Floats  # if the stacked counts were a simple random sample
    total: Floats
    df: Floats | None  # None in a simple random sample

    def multiple(self, confidence: float) -> Floats | float:
        """How many standard errors an interval reaches: Student's quantile, or the normal one."""
        if self.df is None:
            return NormalDist().inv_cdf((1 + confidence) / 2)
        from scipy.special import stdtrit  # slow to import, and simple samples never need it

        return stdtrit(np.minimum(self.df, 1e9), (1 + confidence) / 2)


class Linearised(ABC):
    """The fit to a run of groups, and how their records move it."""

    counts: Counts
    table: Floats  # (groups, size), averages for one record; NaN where a group has no fit
    terms: int  # of an influence: see `sampling`
    confidence: float
    # (terms,), pseudo-counts fitted beside the records of the whole stack.
    pseudo: Floats | None = None

    @property
    @abstractmethod
    def directions(self) -> Floats:
        """(groups, rows, size), spanning the ways in which the table can move."""

    @abstractmethod
    def influence(self, slopes: Floats) -> Floats:
        """(groups, terms, Q), of estimates with these `slopes` along the `directions`."""

    @abstractmethod
    def naive(self, quantity: Quantity) -> Floats:
        """(groups, Q), the answer without the model."""

    def value(self, quantity: Quantity) -> Floats:
        """(groups, Q). A model overrides this to blank what the data do not determine."""
        return quantity.value(self.table)

    def model_variance(self, slopes: Floats) -> Floats:
        """(groups, Q), if the stacked counts were a simple random sample."""
        parts = [self.sampling.independent.variance(z) for _, z in self.influences(slopes)]
        return np.hstack(parts)

    def limits(
        self, quantity: Quantity, value: Floats, variance: Variance
    ) -> tuple[Floats, Floats]:
        """The interval, (groups, Q) each. By default it is symmetric on the quantity's scale."""
        reach = variance.multiple(self.confidence) * np.sqrt(variance.total)
        return quantity.scale.interval(value, reach)

    def estimate(self, quantity: Quantity) -> Estimates:
        value, variance = self.value(quantity), self.variance(quantity)
        return reported(
            value, variance, self.limits(quantity, value, variance), self.naive(quantity)
        )

    def slopes(self, quantity: Quantity) -> Floats:
        return quantity.slopes(self.table, self.directions)

    def variance(self, quantity: Quantity) -> Variance:
        slopes = self.slopes(quantity)
        model = self.model_variance(slopes)
        if self.counts.is_simple:
            return Variance(model, model, None)
        # What the model fixes has slopes of rounding error, which must not set its df.
        varies = ~(model < NIL)
        model, total, df = model * varies, np.empty_like(model), np.empty_like(model)
        for batch, z in self.influences(slopes * varies[:, None]):
            total[:, batch], df[:, batch] = self.sampling.variance(
                self.sampling.centred(z), model[:, batch]
            )
            if (pseudo := self._pseudo_variance) is not None:
                total[:, batch] += pseudo @ z**2
        return Variance(model, total, df)

    def influences(self, slopes: Floats) -> Iterator[tuple[slice, Floats]]:
        """`influence` for a batch of the estimates at a time. What has no slope gets zeros."""
        for batch in chunks(slopes.shape[2], self.counts.groups * self.terms, _INFLUENCES):
            yield batch, self.influence(np.nan_to_num(slopes[:, :, batch]))

    @cached_property
    def sampling(self) -> Sampling:
        return Sampling(self.counts, self.terms)

    @property
    def _pseudo_variance(self) -> Floats | None:
        """A design's variance comes from its records alone, so the pseudo-counts' is added."""
        if self.pseudo is None or self.counts.design is None:
            return None
        return self.pseudo * self.counts.linkages


class AtMaximum(Linearised):
    """A maximum of Σ n log q, whose `directions` are a root of the covariance: RᵀR.

    The table is the cells' probabilities, and a pattern's influence follows from its row of K.
    """

    coarsening: Coarsening

    def influence(self, slopes: Floats) -> Floats:
        p, root = np.nan_to_num(self.table), np.nan_to_num(self.directions)
        return influence(self.coarsening, p, root, slopes)

    def model_variance(self, slopes: Floats) -> Floats:
        return sum_of_squares(slopes)

    def covariance(self, quantity: Quantity, known: Bools) -> Floats:
        """(groups, Q, Q), among the estimates that are `known` (groups, Q)."""
        slopes = self.slopes(quantity)
        total = slopes.mT @ slopes
        if not self.counts.is_simple:
            z = self.influence(np.nan_to_num(slopes))
            total = self.sampling.covariance(self.sampling.centred(z), total)
            if (pseudo := self._pseudo_variance) is not None:
                total += (z.mT * pseudo) @ z
        return only_where(known[:, :, None] & known[:, None], total)


Run = TypeVar("Run", bound=Linearised, covariant=True)


class Fitted(ABC, Generic[Run]):
    """A model fitted to every group of `counts`. It linearises a run of groups at a time."""

    def __init__(self, counts: Counts, width: int) -> None:
        """`width` is how many numbers one group needs while it is linearised."""
        self.counts = counts
        self._runs = list(chunks(counts.groups, width))

    @abstractmethod
    def linearise(self, run: slice, counts: Counts) -> Run:
        """For the groups in `run`, whose `counts` number them from 0."""

    @abstractmethod
    def refit(self, counts: Counts) -> Self:
        """The same model fitted to other counts of the same patterns, such as pooled groups."""

    def runs(self) -> Iterator[tuple[slice, Run]]:
        if len(self._runs) == 1:
            yield self._runs[0], self._only_run
        else:
            for run, counts in self.counts.split(self._runs):
                yield run, self.linearise(run, counts)

    def estimate(self, *quantities: Quantity) -> list[Estimates]:
        """Each of `quantities` for every group, (groups, Q)."""
        by_run = [[part.estimate(each) for each in quantities] for _, part in self.runs()]
        return [Estimates.joined(parts) for parts in zip(*by_run, strict=True)]

    def value(self, quantity: Quantity) -> Floats:
        """The estimates alone, (groups, Q)."""
        return np.concatenate([part.value(quantity) for _, part in self.runs()])

    @cached_property
    def _only_run(self) -> Run:
        return self.linearise(self._runs[0], self.counts)


def reported(
    value: Floats, variance: Variance, limits: tuple[Floats, Floats], naive: Floats
) -> Estimates:
    """Without infinities, and without an error or limits for what has no value."""
    known = ~np.isnan(value)
    error = only_where(np.isfinite(value), np.sqrt(variance.total))
    lower, upper = (only_where(known, limit) for limit in limits)
    value, lower, upper, naive = (
        np.where(endless, np.nan, each) if (endless := np.isinf(each)).any() else each
        for each in (value, lower, upper, naive)
    )
    return Estimates(value, error, lower, upper, naive)


def sum_of_squares(slopes: Floats) -> Floats:
    """(groups, rows, Q) to (groups, Q)."""
    return np.einsum("grq,grq->gq", slopes, slopes)
