"""Keyed sums in long form, as a GROUP BY returns them. Entries with the same keys add up."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ..arrays import Bools, Floats, Ints, ratio


@dataclass(frozen=True)
class Replicates:
    """Other weights for the same records. A variance is `Σ scale · (θᵣ − θ)²` over them."""

    weights: Floats  # (entries, replicates), summed over the entry's records
    scales: Floats  # (replicates,)
    df: float


@dataclass(frozen=True)
class Design:
    """The survey design behind some counts. Groups are domains of this one design."""

    weight: Floats  # (entries,), the sum of the weights of the entry's records
    stratum: Ints  # (entries,), from 0
    # (strata,), sampling units in the whole design, those with no entry included. Where records
    # are the units, those of one average linkage.
    units_in_stratum: Floats
    # (entries,), numbered across strata. None where each record is its own unit.
    unit: Ints | None = None
    # (entries,), the sum of the squared weights. Needed where `unit` is None.
    weight_squares: Floats | None = None
    # (entries,), how many of the records have a weight other than zero. None: all, if any has.
    with_weight: Floats | None = None
    # (strata,), the share of each stratum's units that were drawn. None: drawn with replacement.
    sampled: Floats | None = None
    # Where given, they alone give the variance.
    replicates: Replicates | None = None

    def take(self, entries: Ints | Bools) -> "Design":
        """The same design, for some of its entries."""
        names = ("weight", "stratum", "unit", "weight_squares", "with_weight")
        replicates = self.replicates and replace(
            self.replicates, weights=self.replicates.weights[entries]
        )
        return replace(self, **_taken(self, names, entries), replicates=replicates)


@dataclass(frozen=True)
class OutcomeSums:
    """A numeric outcome y, summed over each entry's records with their weights w, else 1.

    Every array has a row for each entry. The sums are zero where y is missing.
    """

    band: Ints
    total: Floats  # Σ w y
    squares: Floats  # Σ w y²
    # Σ w² y and Σ w² y². Needed under a design in which each record is its own unit.
    reweighted_total: Floats | None = None
    reweighted_squares: Floats | None = None
    # (entries, replicates), Σ wᵣ y. Needed under a design with replicates.
    replicate_totals: Floats | None = None

    def take(self, entries: Ints | Bools) -> "OutcomeSums":
        return OutcomeSums(**_taken(self, vars(self), entries))


class Detail(NamedTuple):
    """Counts by sampling unit that are too many to hold for all groups at once."""

    of: Callable[[Ints], "Counts"]  # those of some groups, numbered from 0
    width: int  # about how many entries a group has


@dataclass(frozen=True)
class Counts:
    """How many records of each group show each pattern."""

    group: Ints  # (entries,), below `groups`
    pattern: Ints  # (entries,), a row of the model's table of patterns
    n: Floats  # (entries,), real records, unweighted
    groups: int = 1
    linkage: Ints | None = None  # (entries,), below `linkages`
    linkages: int = 1
    design: Design | None = None
    outcome: OutcomeSums | None = None
    # Where given, the entries here are summed over strata and units, which only `split` restores.
    detail: Detail | None = None

    @property
    def is_simple(self) -> bool:
        """Whether the records are one simple random sample, with no linkages and no design."""
        return self.linkages == 1 and self.design is None

    @cached_property
    def counted(self) -> Floats:
        """(entries,), the records that tell something: those with no weight do not."""
        if self.design is None:
            return self.n
        with_weight = self.design.with_weight
        return (self.n if with_weight is None else with_weight) * (self.design.weight != 0)

    @property
    def weight(self) -> Floats:
        """(entries,), the sum of the weights, which are 1 without a design."""
        return self.n if self.design is None else self.design.weight

    @cached_property
    def weight_scale(self) -> Floats:
        """(groups,), the factor that makes a group's weights sum to its `counted` records."""
        records, weight = self.by_group(self.counted), self.by_group(self.weight)
        return np.divide(records, weight, out=np.zeros(self.groups), where=weight > 0)

    @cached_property
    def fitted(self) -> Floats:
        """(entries,), the counts to fit: `n`, or the weights times `weight_scale`."""
        return self.n if self.design is None else self.weight * self.weight_scale[self.group]

    @cached_property
    def kish_effect(self) -> Floats:
        """(groups,), the design effect of unequal weights alone: `n Σ w² / (Σ w)²`.

        Without sums of squares, the weights within an entry count as equal.
        """
        if self.design is None:
            return np.ones(self.groups)
        squares = self.design.weight_squares
        if squares is None:
            squares = ratio(self.weight**2, self.counted.astype(float))
        effect = ratio(self.by_group(squares) * self.weight_scale, self.by_group(self.weight))
        return np.maximum(effect, 1)

    @property
    def size(self) -> Floats:
        """(groups,), the records or their weights in one average linkage."""
        return self.by_group(self.weight) / self.linkages

    def by_group(self, values: Floats) -> Floats:
        """`values` (entries,) summed by group."""
        return np.bincount(self.group, values, self.groups).astype(float, copy=False)

    def table(self, values: Floats, patterns: int) -> Floats:
        """`values` (entries,) summed by group and pattern: (groups, patterns)."""
        sums = np.bincount(self.group * patterns + self.pattern, values, self.groups * patterns)
        return sums.reshape(self.groups, patterns).astype(float, copy=False)

    def term_sums(self, terms: int, among: Bools | bool = True) -> Floats:
        """(groups, terms): the fitted counts `among` the entries, and with an outcome its sums."""
        sums = [self.weight, self.outcome.total] if self.outcome else [self.weight]
        tables = [self.table(each * among, terms // len(sums)) for each in sums]
        return np.hstack(tables) * self.weight_scale[:, None]

    def take(self, entries: Ints | Bools) -> "Counts":
        return replace(
            self,
            **_taken(self, ("group", "pattern", "n", "linkage"), entries),
            design=self.design and self.design.take(entries),
            outcome=self.outcome and self.outcome.take(entries),
        )

    def regrouped(self, owner: Ints) -> "Counts":
        """With each group counted under its `owner` (groups,)."""
        whole = replace(self, group=owner[self.group], groups=int(owner.max()) + 1)
        if (detail := self.detail) is None:
            return whole

        def of(owners: Ints) -> Counts:
            members = np.flatnonzero(np.isin(owner, owners))
            return detail.of(members).regrouped(np.searchsorted(owners, owner[members]))

        return replace(whole, detail=Detail(of, detail.width * int(np.bincount(owner).max())))

    def of_groups(self, groups: Ints) -> "Counts":
        """The counts of some `groups`, in rising order, which are then numbered from 0."""
        if self.detail:
            return self.detail.of(groups)
        part = self.take(np.isin(self.group, groups))
        return replace(part, group=np.searchsorted(groups, part.group), groups=len(groups))

    def split(self, runs: Iterable[slice]) -> Iterator[tuple[slice, "Counts"]]:
        """Each run of groups with its own counts, in which they are numbered from 0."""
        if self.detail:
            yield from ((run, self.detail.of(np.arange(run.start, run.stop))) for run in runs)
            return
        if (runs := list(runs)) == [slice(0, self.groups)]:
            yield runs[0], self
            return
        order = np.argsort(self.group, kind="stable")
        starts = np.searchsorted(self.group[order], np.arange(self.groups + 1))
        for run in runs:
            part = self.take(order[starts[run.start] : starts[run.stop]])
            yield run, replace(part, group=part.group - run.start, groups=run.stop - run.start)


def _taken(holder: object, names: Iterable[str], entries: Ints | Bools) -> dict[str, Any]:
    columns = {name: getattr(holder, name) for name in names}
    return {name: column[entries] for name, column in columns.items() if column is not None}
