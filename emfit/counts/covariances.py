"""The covariance between groups' estimates, from the sampling units and linkages that they share.

Each estimate keeps its total in every unit, stratum and linkage that it touches. A covariance is a
sum of products of two estimates' totals, so only the pairs that are asked for are ever formed.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ..arrays import Floats, Ints
from ..errors import InputError
from ..grouping import distinct, sparse, totals
from .fitted import Estimator, Linearised
from .quantity import Quantity

MAX_TOTALS = 200_000_000


@dataclass(frozen=True)
class _Totals:
    """The rows of `sampling.Squares`, evaluated, in order of estimate and key."""

    row: Ints  # (totals,), whose estimate it is
    key: Ints
    factor: Floats
    values: Floats  # (totals, Q)

    def products(self, other: "_Totals", partner: Ints) -> Floats:
        """(rows, Q): Σ factor · own total · the `partner`'s total in `other`, over shared keys."""
        keys = int(max(self.key.max(initial=0), other.key.max(initial=0))) + 1
        known, wanted = other.row * keys + other.key, partner[self.row] * keys + self.key
        at = np.searchsorted(known, wanted)
        found = np.flatnonzero(np.append(known, -keys - 1)[at] == wanted)
        products = self.values[found] * other.values[at[found]]
        return _summed(self.row[found], len(partner), self.factor[found], products)

    def combined(self, owner: Ints, coefficients: Floats) -> "_Totals":
        example, number = distinct(owner[self.row], self.key)
        terms = self.values * coefficients[self.row]
        values = _summed(number, len(example), np.ones(len(number)), terms)
        return _Totals(owner[self.row[example]], self.key[example], self.factor[example], values)


@dataclass(frozen=True)
class Errors:
    """The linearised errors of some rows of estimates."""

    own: Floats  # (rows, Q), the part of the variance that comes from a row's own records alone
    shared: list[_Totals]
    # Where groups share parameters, b and m of `counts.shared`: (rows, parameters, Q) each.
    loading: Floats | None = None
    counterpart: Floats | None = None

    @classmethod
    def of_estimates(cls, fitted: Estimator, quantity: Quantity) -> Self:
        _, part = next(fitted.runs())
        if part.shared_scores is None:
            return cls.of(fitted, lambda _, part: part.record_influence(quantity))
        z, loading = part.influence_apart(quantity)
        counterpart = part.shared_scores.counterpart(z, loading)
        return replace(cls.of(fitted, lambda *_: z), loading=loading, counterpart=counterpart)

    @classmethod
    def of(cls, fitted: Estimator, influence: Callable[[slice, Linearised], Floats]) -> Self:
        """`influence` gives each run's, as `Linearised.record_influence` does."""
        own, runs, held = [], [], 0
        for run, part in fitted.runs():
            z = influence(run, part)
            own.append(part.sampling.own_covariance(z, z))
            held += sum(len(each.group) for each in part.sampling.shared) * z.shape[2]
            if held > MAX_TOTALS:
                raise InputError(
                    "Comparing these estimates would take more than the limit of "
                    f"{MAX_TOTALS:,} totals by group and sampling unit or linkage. Use fewer "
                    "variables, levels or groups."
                )
            runs.append(
                [
                    (each.group + run.start, each.key, each.factor, each.totals(z))
                    for each in part.sampling.shared
                ]
            )
        columns = (zip(*pieces, strict=True) for pieces in zip(*runs, strict=True))
        return cls(np.concatenate(own), [_Totals(*map(np.concatenate, each)) for each in columns])

    @property
    def variance(self) -> Floats:
        return self.own + self.covariance(self, np.arange(len(self.own)))

    def covariance(self, other: "Errors", partner: Ints) -> Floats:
        """(rows, Q): what each row shares with its `partner` among the `other`'s, if not −1."""
        pairs = zip(self.shared, other.shared, strict=True)
        total = sum((a.products(b, partner) for a, b in pairs), np.zeros_like(self.own))
        for own, others in ((self.loading, other.counterpart), (self.counterpart, other.loading)):
            if own is not None and others is not None:
                total += (own * others[partner]).sum(1) * (partner >= 0)[:, None]
        return total

    def combined(self, owner: Ints, coefficients: Floats) -> "Errors":
        """Of the sums, by `owner` (rows,), of the estimates times `coefficients` (rows, Q)."""
        own = totals(owner, coefficients**2 * self.own)
        loading, counterpart = (
            None if each is None else totals(owner, coefficients[:, None] * each)
            for each in (self.loading, self.counterpart)
        )
        shared = [each.combined(owner, coefficients) for each in self.shared]
        return Errors(own, shared, loading, counterpart)


def _summed(index: Ints, size: int, factor: Floats, values: Floats) -> Floats:
    return sparse(factor, index, np.arange(len(index)), (size, len(index))) @ values
