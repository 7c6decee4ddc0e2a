"""The fits to an analysis's groups, with those to its groups together."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Protocol, Self

import numpy as np
import pandas as pd

from emfit.arrays import Floats, Ints
from emfit.counts.contrasts import Compared
from emfit.counts.fitted import Estimator, Fitted, Stacked
from emfit.counts.linearised import Linearised
from emfit.counts.overall import Together
from emfit.counts.quantity import Quantity
from emfit.grouping import totals
from emfit.results import Estimates

from ..counting.groups import Groups
from ..outputs.declaration import OVERALL
from ..outputs.frames import Keys
from ..values.categories import combine


@dataclass(frozen=True)
class GroupFits:
    """The rows of the results: the groups and then, with `overall`, the groups together."""

    groups: Groups  # a key for each row
    fitted: Fitted[Linearised]
    together: Together | None
    # The same fit to counts that show which records the groups share, where `fitted`'s do not.
    sharing: Fitted[Linearised] | None = None

    @classmethod
    def of(
        cls,
        groups: Groups,
        across: Sequence[str],
        fitted: Fitted[Linearised],
        sharing: Fitted[Linearised] | None = None,
    ) -> Self:
        """With rows for the groups together `across` some key columns, if there are any."""
        if not across:
            return cls(groups, fitted, None, sharing)
        owner, example = families(groups.keys, across)
        rows = np.concatenate([np.arange(len(groups)), example])
        is_overall = np.arange(len(rows)) >= len(groups)
        columns = groups.columns(rows) | blanked(groups, np.where(is_overall, -1, rows), across)
        keys = pd.DataFrame({**columns, OVERALL: is_overall})
        return cls(replace(groups, keys=keys), fitted, Together(fitted, owner), sharing)

    @property
    def rows(self) -> Estimator:
        return Stacked(self.fitted, self.together) if self.together else self.fitted

    @cached_property
    def for_covariances(self) -> "GroupFits":
        if self.sharing is None:
            return self
        together = self.together and Together(self.sharing, self.together.owner)
        return GroupFits(self.groups, self.sharing, together)

    def of_fit(self, fitted: Fitted[Linearised]) -> "GroupFits":
        """The same rows, from another fit to the same groups."""
        if fitted is self.fitted:
            return self
        together = self.together and Together(fitted, self.together.owner)
        return GroupFits(self.groups, fitted, together)

    def pooling(self, owner: Ints) -> Together:
        """The groups that share an `owner`, together."""
        if self.together and np.array_equal(self.together.owner, owner):
            return self.together
        return Together(self.fitted, owner)

    def estimate(self, *quantities: Quantity) -> list[Estimates]:
        """Each of `quantities` for every row of `groups`."""
        return self.rows.estimate(*quantities)

    def with_overall(self, sums: Floats) -> Floats:
        """The groups' `sums` (groups, ...), followed by those of any groups together."""
        if self.together is None:
            return sums
        return np.concatenate([sums, totals(self.together.owner, sums)])


@dataclass(frozen=True)
class Estimated:
    """Some of a part's estimates, as `compare` takes them."""

    name: str  # its `quantity` in NAME_contrasts
    quantity: Quantity
    estimates: Estimates  # (rows of results, Q)
    keys: Keys  # the key columns that apply, with Q values each
    # In place of `Compared`, where an estimate draws on other rows' fits too.
    compared_by: Callable[[Estimator, Quantity, Estimates], Compared] | None = None
    fits: GroupFits | None = None  # where they are not the analysis's own
    # For groups together, where its interval is not that of the `quantity` alone.
    estimate_in: Callable[[Estimator], Estimates] | None = None
    logged: Quantity | None = None  # the log of a ratio that is to have a trend

    @property
    def has_trend(self) -> bool:
        return self.quantity.additive or self.logged is not None


class HasFits(Protocol):
    """What a model's fit hands to its parts."""

    @property
    def fits(self) -> GroupFits: ...


def families(keys: pd.DataFrame, across: Sequence[str]) -> tuple[Ints, Ints]:
    """Number the rows that differ only in the columns `across`; and give one row of each."""
    others = (column for name, column in keys.items() if name not in across)
    return combine((pd.factorize(each, use_na_sentinel=False)[0] for each in others), len(keys))


def blanked(groups: Groups, rows: Ints, names: Sequence[str]) -> dict[str, object]:
    """The key columns `names` for `rows`, with NULL where that is −1."""
    return {name: groups.keys[name].array.take(rows, allow_fill=True) for name in names}
