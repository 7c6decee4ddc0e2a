"""One analysis's result tables, and the part of each that there is room to show."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Generic, Protocol, TypeVar

import numpy as np
import pandas as pd

from emfit.arrays import Bools, Ints
from emfit.results import Status

from ..outputs.blocks import counted, in_words, label
from ..outputs.declaration import OVERALL, Output, Role
from ..outputs.partition import column_for
from ..outputs.seen import Seen
from ..values.categories import categorise, fold
from ..values.codes import Codes, Labelled

_ESTIMATED = [Status.OK, Status.BOUNDARY, Status.UNIDENTIFIED]
# Counting a group as this many rows or more makes short tables show the same groups.
_LEAST_ROWS = 4
_NO_WORDS = Labelled()
_PLACE, _ROW = "\0place", "\0row"  # names that no database allows for a column
DESIGN_DF = "\0df"
# Columns that withholding adds: the names of a row's withheld columns, and the order of the sizes.
WITHHELD, SIZE_RANK = "\0withheld", "\0size"
WITHHELD_STATUS = "withheld"  # of a group with no estimate left


class Described(Protocol):
    """All that `Results` itself reads of an analysis. `base.Analysis` says what each is."""

    misfit_has_estimates: ClassVar[bool]
    by: list[str]
    codes: dict[str, Codes]
    confidence: float
    match_case: bool

    @property
    def group_columns(self) -> list[str]: ...
    @property
    def outputs(self) -> dict[str, Output]: ...
    def seen(self, results: "Results[Any]") -> Seen: ...


S = TypeVar("S", bound=Described, covariant=True)

# The columns that tell a group's rows apart, each with its values in the order to show them.
Order = Mapping[str, Sequence[Any]]
Cell = Mapping[Any, Any]  # a value of each of some columns


@dataclass(frozen=True)
class Excerpt:
    """Some groups' rows of a result table. The index of `rows` is each one's place in `groups`."""

    groups: pd.DataFrame  # rows of the fit table
    names: list[str]  # one label for each group; blank where the analysis has no groups
    rows: pd.DataFrame
    note: str  # what was left out


@dataclass(frozen=True)
class Room:
    max_rows: int  # a table up to this long is shown whole
    few_rows: int  # and a longer one is cut to this
    max_columns: int
    max_groups: int  # in the table of every group
    width: int  # in characters
    is_page: bool


TERMINAL = Room(max_rows=64, few_rows=12, max_columns=6, max_groups=12, width=80, is_page=False)
PAGE = Room(max_rows=96, few_rows=24, max_columns=8, max_groups=10_000, width=120, is_page=True)


@dataclass(frozen=True)
class Withheld:
    """What may be said of all records together, as the tables no longer add up to them."""

    totals: Mapping[str, float]  # of the fit table's counts; NaN where withheld
    size: str  # the number of records, or words such as "at least 100"
    gaps: pd.DataFrame  # as `Seen.gaps`; NaN where withheld
    seen: Seen | None
    patterns: Seen | None  # as `Seen.with_further`
    linkages: int
    groups_left_out: bool
    is_rounded: bool
    cleaned: Callable[[str], str]  # a stored message, without its numbers and rare names
    statement: Sequence[str]


@dataclass(frozen=True)
class Results(Generic[S]):
    """All that a description may draw on. Rows may come in any order, as from a database."""

    settings: S
    tables: Mapping[str, pd.DataFrame]  # by suffix
    keys: list[str]  # the partition and group columns
    room: Room
    withheld: Withheld | None = None  # None where the tables are whole
    detail: bool = False  # whether to show all the tables and diagnostics

    @classmethod
    def of(
        cls,
        settings: Any,
        tables: Mapping[str, pd.DataFrame],
        room: Room = PAGE,
        partition: Sequence[str] = (),
    ) -> "Results[Any]":
        """As declared. A table or column that an earlier release did not write is empty."""
        leading = [name for name in partition if not column_for(name, settings.group_columns)]
        declared = {}
        for suffix, output in settings.outputs.items():
            names, frame = [*leading, *output.names()], tables.get(suffix)
            frame = pd.DataFrame() if frame is None else frame
            declared[suffix] = frame if list(frame) == names else frame.reindex(columns=names)
        results = cls(settings, declared, [*leading, *settings.group_columns], room)
        return results._with_design_df() if "design_df" in declared["fit"] else results

    def _with_design_df(self) -> "Results[S]":
        """Beside each estimate, since that decides whether a share may be reported."""
        tables, fit = dict(self.tables), self.tables["fit"]
        df = fit["design_df"].to_numpy(float)
        for suffix, frame in self.tables.items():
            if "std_error" in frame and self.outputs[suffix].grouped and len(frame):
                own = self.placed(frame[self.identity].assign(**{_ROW: range(len(frame))}), fit)
                found = np.full(len(frame), np.nan)
                found[own[_ROW]] = df[own.index]
                tables[suffix] = frame.assign(**{DESIGN_DF: found})
        return replace(self, tables=tables)

    @cached_property
    def outputs(self) -> dict[str, Output]:
        return self.settings.outputs

    @cached_property
    def fit(self) -> pd.DataFrame:
        return self.apart(self.tables["fit"])

    @cached_property
    def estimated(self) -> pd.DataFrame:
        """The fit table's rows for groups that have estimates."""
        kept = [*_ESTIMATED, Status.MISFIT] if self.settings.misfit_has_estimates else _ESTIMATED
        return self.fit[self.fit["status"].isin(kept)]

    @cached_property
    def seen(self) -> Seen | None:
        """The records by pattern, where that may be shown."""
        return self.withheld.seen if self.withheld else self.settings.seen(self)

    def total(self, column: str) -> float:
        """One of the fit table's counts, over all groups. NaN where it is withheld."""
        return self.withheld.totals[column] if self.withheld else self.fit[column].sum()

    def size(self, noun: str) -> str:
        """As in "40 records"."""
        if self.withheld:
            return f"{self.withheld.size} {noun}s"
        return counted(self.total("n") / (self.seen.repeats if self.seen else 1), noun)

    def is_withheld(self, frame: pd.DataFrame, column: str = "estimate") -> Bools:
        if WITHHELD not in frame:
            return np.zeros(len(frame), dtype=bool)
        texts = frame[WITHHELD]
        return texts.isin(
            [x for x in texts.dropna().unique() if column in x.split(", ")]
        ).to_numpy()

    def largest(self, groups: pd.DataFrame, few: int) -> pd.DataFrame:
        return groups.nlargest(few, SIZE_RANK if self.withheld else ["n", "n_complete"])

    def with_rows(self, frame: pd.DataFrame) -> pd.DataFrame:
        """The groups with estimates, less those whose rows of `frame` are all withheld."""
        if not self.withheld:
            return self.estimated
        rows = self.placed(frame[~self.is_withheld(frame)], self.estimated)
        return self.estimated.iloc[np.unique(rows.index)]

    @property
    def confidence(self) -> str:
        return f"{100 * self.settings.confidence:g}%"

    @property
    def interval(self) -> str:
        return f"{self.confidence} interval"

    def label(self, name: str) -> str:
        """A column's name for readers."""
        return self._words(name).label or name

    def heading(self, names: Iterable[str]) -> str:
        return " / ".join(map(self.label, names))

    def symbol(self, name: str) -> str:
        """A number's unit for readers."""
        return self._words(name).unit

    def level(self, name: str, value: Any, null: str = "unknown") -> str:
        """A column's value for readers."""
        return self._label_of(name, value) or label(value, null)

    def is_labelled(self, cell: Cell) -> bool:
        return all(self._label_of(name, value) for name, value in cell.items())

    def cell(self, row: Cell | pd.Series) -> str:
        """Values by their labels, or else with their columns, as in "police = N and ems = Y"."""
        return in_words(
            self._label_of(str(name), value) or f"{self.label(str(name))} = {label(value)}"
            for name, value in row.items()
        )

    def people(self, cell: Cell, noun: str = "those") -> str:
        """The records in a cell, as in "unhelmeted riders" or "those with helmet = N"."""
        first, *others = ({name: value} for name, value in cell.items())
        if not self.is_labelled(first):
            return f"{noun} with {self.cell(cell)}"
        return " with ".join(filter(None, [self.cell(first), in_words(map(self.cell, others))]))

    def have(self, cell: Cell) -> str:
        """Reads on from a share, as in "are unhelmeted riders" or "have helmet = N"."""
        return f"{'are' if self.is_labelled(cell) else 'have'} {self.cell(cell)}"

    def _label_of(self, name: str, value: Any) -> str | None:
        words = self._words(name)
        if not words.labels or pd.isna(value):
            return None
        folded = fold(value, self.settings.match_case)
        found = (y for x, y in words.labels.items() if fold(x, self.settings.match_case) == folded)
        return next(found, None)

    def _words(self, name: str) -> Labelled:
        spelt = column_for(name, self.settings.codes)
        return self.settings.codes[spelt] if spelt else _NO_WORDS

    def is_whole(self, frame: pd.DataFrame) -> Bools:
        """Which rows are for all records: the overall ones, or else those of the only group."""
        overall = self.is_overall(frame)
        return overall if overall.any() else np.full(len(frame), len(self.fit) == 1)

    def whole(self, frame: pd.DataFrame) -> pd.Series | None:
        """The one row for all records, if there is one and it has an estimate."""
        rows = frame[self.is_whole(frame)].astype(object)  # or the row would take one numeric type
        return rows.iloc[0] if len(rows) == 1 and rows["estimate"].notna().all() else None

    def is_overall(self, frame: pd.DataFrame) -> Bools:
        """Which rows are for all groups together."""
        if OVERALL not in frame or OVERALL not in self.identity[len(self.keys) :]:
            return np.zeros(len(frame), dtype=bool)
        return frame[OVERALL].to_numpy(bool)

    def apart(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Without the overall rows, so that each record counts once."""
        overall = self.is_overall(frame)
        return frame[~overall] if overall.any() else frame

    def is_unknown(self, frame: pd.DataFrame, but: str | None = None) -> Bools:
        """Which rows are of a group that lacks a value, and so is not counted or ranked."""
        keys = [key for key in self.settings.group_columns if key != but]
        lacking = frame[keys].isna()
        lacking.loc[self.is_overall(frame), lacking.columns.intersection(self.settings.by)] = False
        return lacking.any(axis=1).to_numpy(bool)

    def strata(self, frame: pd.DataFrame) -> pd.DataFrame:
        """The rows of the groups that are counted and ranked."""
        return frame[~self.is_overall(frame) & ~self.is_unknown(frame)]

    def names(self, frame: pd.DataFrame, keys: Sequence[str] | None = None) -> list[str]:
        """Each row's group as one label."""
        keys = self.keys if keys is None else keys
        if not self.keys:
            return [""] * len(frame)
        names = []
        for row, is_overall in zip(
            frame[list(keys)].to_numpy(object), self.is_overall(frame), strict=True
        ):
            own = [
                (x, y) for x, y in zip(keys, row, strict=True) if not (is_overall and pd.isna(y))
            ]
            levels = [self.level(key, value) for key, value in own]
            names.append(" / ".join(["Overall", *levels] if is_overall else levels))
        return names

    def in_order(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Sorted by group, after any overall rows."""
        if not self.keys:
            return frame
        columns = [ranks(frame[key]) for key in self.keys[::-1]]
        return frame.iloc[np.lexsort([*columns, ~self.is_overall(frame)])]

    def placed(self, frame: pd.DataFrame, groups: pd.DataFrame) -> pd.DataFrame:
        """The rows of `frame` that belong to `groups`, each indexed by its group's place there."""
        if not self.keys or frame.empty:
            return frame.set_axis(np.zeros(len(frame), dtype=int))
        numbered = groups[self.identity].assign(**{_PLACE: np.arange(len(groups))})
        return frame.merge(numbered, on=self.identity).set_index(_PLACE)

    def excerpt(
        self,
        frame: pd.DataFrame,
        order: Order,
        max_groups: int | None = None,
        among: pd.DataFrame | None = None,
    ) -> Excerpt:
        """The rows of `frame` for all groups with estimates or, short of room, the largest few."""
        groups, fit = self.with_rows(frame) if among is None else among, self.tables["fit"]
        each = max(len(frame) // len(fit), 1)
        if not self.keys and (len(groups) or self.withheld):
            rows = frame.iloc[np.lexsort([np.zeros(len(frame)), *places(frame, order)[::-1]])]
            return Excerpt(fit, [""], self.placed(rows, fit), "")
        overall = fit[self.is_overall(fit) & self.is_overall(frame).any()]
        few = max_groups or max(self.room.few_rows // max(each, _LEAST_ROWS), 1)
        note, shown = "", " shown" if self.withheld and len(groups) < len(self.fit) else ""
        if len(groups) > (max_groups or max(self.room.max_rows // each, 1)):
            groups = known if len(known := groups[~self.is_unknown(groups)]) else groups
            note = f"The largest {'' if few == 1 else f'{few} '}of {len(groups):,} groups{shown}."
            groups = self.largest(groups, few)
            overall = self.largest(overall, few)
        if len(overall):
            groups = overall.head(1) if max_groups == 1 else pd.concat([overall, groups])
        groups = self.in_order(groups)
        rows = self.placed(frame, groups)
        rows = rows.iloc[np.lexsort([*places(rows, order)[::-1], rows.index.to_numpy()])]
        return Excerpt(groups, self.names(groups), rows, note)

    @cached_property
    def identity(self) -> list[str]:
        """The columns that tell one fit's rows from another's."""
        return list(dict.fromkeys([*self.keys, *self.outputs["fit"].names(Role.GROUP)]))


def places(rows: pd.DataFrame, order: Order) -> list[Ints]:
    """For each column of `order`, where each row's value stands in it. NULL is -1, the last."""
    found = []
    for name, values in order.items():
        place = {value: at for at, value in enumerate(values) if not pd.isna(value)}
        index, distinct = pd.factorize(rows[name])
        found.append(np.array([*(place.get(each, -1) for each in distinct), -1])[index])
    return found


def telling_level(pair: Sequence[Any]) -> Any:
    """Of two levels one share tells all: the second's, unless that level means no."""
    return pair[str(pair[1]).casefold() not in ("n", "no", "false", "0", "none")]


def values_in_order(column: pd.Series, declared: Iterable[str] = ()) -> list[str]:
    """The values in a column of a result table: those declared first, and the rest sorted."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        return column.dtype.categories.tolist()
    found = column.dropna().drop_duplicates()
    return list(dict.fromkeys([*declared, *found.iloc[np.argsort(ranks(found))]]))


def ranks(column: pd.Series) -> Ints:
    """Each value's place in the order that the analyses sort by, NULL last."""
    found = categorise("", column, np.ones(len(column)), match_case=True)
    return found.index % (len(found.values) + 1)
