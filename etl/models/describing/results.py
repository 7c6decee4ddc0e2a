"""One analysis's result tables, and the part of each that there is room to show."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Generic, TypeVar

import numpy as np
import pandas as pd

from emfit.arrays import Ints
from emfit.results import Status

from ...outputs.blocks import labels
from ...values.categories import categorise
from ..base import Analysis

_ESTIMATED = [Status.OK, Status.BOUNDARY, Status.UNIDENTIFIED]
# Counting a group as this many rows or more makes short tables show the same groups.
_LEAST_ROWS = 4
_PLACE = "\0place"  # a name that no database allows for a column

S = TypeVar("S", bound=Analysis, covariant=True)

# The columns that tell a group's rows apart, each with its values in the order to show them.
Order = Mapping[str, Sequence[Any]]


@dataclass(frozen=True)
class Excerpt:
    """Some groups' rows of a result table. The index of `rows` is each one's place in `groups`."""

    groups: pd.DataFrame  # rows of the fit table
    names: list[str]  # one label for each group; blank where the analysis has no groups
    rows: pd.DataFrame
    note: str  # what was left out


@dataclass(frozen=True)
class Results(Generic[S]):
    """Rows may come in any order, as they do from a database."""

    settings: S
    tables: Mapping[str, pd.DataFrame]  # by suffix
    max_rows: int  # a table up to this long is shown whole
    few_rows: int  # and a longer one is cut to this
    max_columns: int

    @staticmethod
    def of(
        settings: Analysis, tables: Mapping[str, pd.DataFrame], **room: int
    ) -> "Results[Analysis]":
        """As declared. A table or column that an earlier release did not write is empty."""
        declared = {
            suffix: tables.get(suffix, pd.DataFrame()).reindex(columns=output.names())
            for suffix, output in settings.outputs.items()
        }
        return Results(settings, declared, **room)

    @property
    def fit(self) -> pd.DataFrame:
        return self.tables["fit"]

    @property
    def keys(self) -> list[str]:
        return self.settings.group_columns

    @cached_property
    def estimated(self) -> pd.DataFrame:
        """The fit table's rows for groups that have estimates."""
        return self.fit[self.fit["status"].isin(_ESTIMATED)]

    @property
    def interval(self) -> str:
        return f"{100 * self.settings.confidence:g}% interval"

    def excerpt(
        self,
        frame: pd.DataFrame,
        order: Order,
        max_groups: int | None = None,
        among: pd.DataFrame | None = None,
    ) -> Excerpt:
        """The rows of `frame` for all groups with estimates or, short of room, the largest few."""
        groups = self.estimated if among is None else among
        each = max(len(frame) // len(self.fit), 1)
        note = ""
        if len(groups) > (max_groups or max(self.max_rows // each, 1)):
            few = max_groups or max(self.few_rows // max(each, _LEAST_ROWS), 1)
            note = f"The largest {'' if few == 1 else f'{few} '}of {len(groups):,} groups."
            groups = groups.nlargest(few, ["n", "n_complete"])
        if self.keys:
            groups = groups.iloc[np.lexsort([_ranks(groups[key]) for key in self.keys[::-1]])]
            numbered = groups[self.keys].assign(**{_PLACE: np.arange(len(groups))})
            rows = frame.merge(numbered, on=self.keys).set_index(_PLACE)
        else:
            rows = frame.set_axis(np.zeros(len(frame), dtype=int))
        rows = rows.iloc[np.lexsort([*places(rows, order)[::-1], rows.index.to_numpy()])]
        return Excerpt(groups, labels(groups[self.keys]), rows, note)


def places(rows: pd.DataFrame, order: Order) -> list[Ints]:
    """For each column of `order`, where each row's value stands in it. NULL is -1, the last."""
    return [
        pd.Index(values).dropna().get_indexer(pd.Index(rows[name]))
        for name, values in order.items()
    ]


def values_in_order(column: pd.Series, declared: Iterable[str] = ()) -> list[str]:
    """The values in a column of a result table: those declared first, and the rest sorted."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        return list(column.cat.categories)
    found = column.dropna().drop_duplicates()
    return list(dict.fromkeys([*declared, *found.iloc[np.argsort(_ranks(found))]]))


def _ranks(column: pd.Series) -> Ints:
    """Each value's place in the order that the analyses sort by, NULL last."""
    found = categorise("", column, np.ones(len(column)), match_case=True)
    return found.index % (len(found.values) + 1)
