"""The real records behind an analysis's results, in the one form that all models can give."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from emfit.arrays import Floats

_KNOWN = "known"


@dataclass(frozen=True)
class Seen:
    """How many records of each group show each pattern of known and unknown values."""

    rows: pd.DataFrame  # the group columns and the variables, with no overall rows
    n: Floats  # (rows,), with any linkages stacked
    levels: Mapping[str, Sequence[str]]  # of each variable; any other value is a gap
    linkages: int = 1
    finer: Sequence[str] = ()  # other columns that tell the rows of NAME_counts apart
    # The model's other columns, each with those of `n` that have it: (rows,). The first may be
    # known in part of a row's records, and the rest are in all or none.
    further: Mapping[str, Floats] = field(default_factory=dict)
    # Whether the model ties the cells together, so that some of them give the others away.
    tied: bool = False
    # Whether a share beside the group's size gives away how many records had a gap.
    shares_show_gaps: bool = True
    absent: str | None = None  # the level of the records to which nothing happened
    subject: str | None = None  # a group column, under whose every value each record stands
    # (rows,), those of `n` that bear their subject's name.
    with_name: Floats | None = None
    # Variables that nobody sees, each with the variables that it is inferred from.
    inferred: Mapping[str, Sequence[str]] = field(default_factory=dict)
    # Estimated numbers of records by such a variable, which a share times `n` would give.
    implied: Sequence["Seen"] = ()
    # For each of the `further` columns whose levels the results name: the records by it too.
    by_further: Mapping[str, "Seen"] = field(default_factory=dict)

    @property
    def repeats(self) -> int:
        """How many groups each record stands in."""
        return self.rows[self.subject].nunique(dropna=False) if self.subject else 1

    def records_by(self, column: str) -> pd.Series:
        """How many real records have each value of a group column."""
        n = self.with_name if column == self.subject else self.n / self.repeats
        by_value = pd.Series(n, self.rows.index).groupby(self.rows[column], observed=True)
        return by_value.sum() / self.linkages

    def with_further(self) -> "Seen":
        """With each of the `further` columns as one more variable, whose only level is known."""
        if not self.further:
            return self
        first, *rest = self.further
        n = np.r_[self.further[first], self.n - self.further[first]]
        has = {name: np.tile(self.further[name] > 0, 2) for name in rest}
        has[first] = np.arange(len(n)) < len(self.n)
        columns = {
            name: pd.Categorical.from_codes(x - 1, pd.Index([_KNOWN])) for name, x in has.items()
        }
        rows = pd.concat([self.rows, self.rows], ignore_index=True).assign(**columns)
        levels = {**self.levels, **{name: [_KNOWN] for name in self.further}}
        return replace(self, rows=rows[n > 0], n=n[n > 0], levels=levels, further={}, tied=False)

    def gaps(self) -> pd.DataFrame:
        """For each column, the records in which it is known, partly known and unknown."""
        if self.further:
            return self.with_further().gaps()
        n, found = self.n / self.linkages, {}
        for name, levels in self.levels.items():
            known, blank = (
                self.rows[name].isin(levels).to_numpy(),
                self.rows[name].isna().to_numpy(),
            )
            found[name] = [np.sum(n[each]) for each in (known, ~known & ~blank, blank)]
        return pd.DataFrame(found, index=["known", "partly known", "unknown"], dtype=float).T
