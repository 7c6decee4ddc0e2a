"""Observed counts in long form, as a GROUP BY returns them."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from ..arrays import Bools, Floats, Ints


@dataclass(frozen=True)
class Design:
    """The survey design behind a tally. Groups are domains of this one design."""

    weight: Floats  # (entries,), the sum of the weights of the entry's records
    stratum: Ints  # (entries,), from 0
    # (strata,), sampling units in the whole design, those with no entry included. At least 2
    # wherever there is weight. Where records are the units, those of one average linkage.
    units_in_stratum: Floats
    # (entries,), numbered across strata. None where each record is its own unit.
    unit: Ints | None = None
    # (entries,), the sum of the squared weights. Needed where `unit` is None.
    weight_squares: Floats | None = None
    # (entries,), how many of the records have a weight above zero. None: all, if any has.
    with_weight: Floats | None = None

    def take(self, entries: Ints | Bools) -> "Design":
        """The same design, for some of its entries."""
        return Design(
            self.weight[entries],
            self.stratum[entries],
            self.units_in_stratum,
            None if self.unit is None else self.unit[entries],
            None if self.weight_squares is None else self.weight_squares[entries],
            None if self.with_weight is None else self.with_weight[entries],
        )


@dataclass(frozen=True)
class Counts:
    """How many records of each group show each pattern. Entries with the same keys add up."""

    group: Ints  # (entries,), below `groups`
    pattern: Ints  # (entries,), a row of the model's table of patterns
    n: Floats  # (entries,), real records, unweighted
    groups: int = 1
    linkage: Ints | None = None  # (entries,), below `linkages`
    linkages: int = 1
    design: Design | None = None

    @property
    def counted(self) -> Floats:
        """(entries,), the records that tell something: those with no weight do not."""
        if self.design is None:
            return self.n
        with_weight = self.design.with_weight
        return (self.n if with_weight is None else with_weight) * (self.design.weight > 0)

    def table(self, values: Floats, patterns: int) -> Floats:
        """`values` (entries,) summed by group and pattern: (groups, patterns)."""
        sums = np.bincount(self.group * patterns + self.pattern, values, self.groups * patterns)
        return sums.reshape(self.groups, patterns).astype(float, copy=False)

    def split(self, runs: Iterable[slice]) -> Iterator[tuple[slice, "Counts"]]:
        """Each run of groups with its own tally, in which they are numbered from 0."""
        order = np.argsort(self.group, kind="stable")
        starts = np.searchsorted(self.group[order], np.arange(self.groups + 1))
        for run in runs:
            entries = order[starts[run.start] : starts[run.stop]]
            part = replace(
                self,
                group=self.group[entries] - run.start,
                pattern=self.pattern[entries],
                n=self.n[entries],
                groups=run.stop - run.start,
                linkage=None if self.linkage is None else self.linkage[entries],
                design=None if self.design is None else self.design.take(entries),
            )
            yield run, part
