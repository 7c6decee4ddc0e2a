"""What a result table holds, known from the settings alone."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Flag, StrEnum, auto
from typing import Any


class Needs(Flag):
    """What must hold no small count before a column may be shared."""

    NOTHING = 0
    SIZE = auto()  # the group's size, less whatever else is shown
    CELLS = auto()  # the cells of the row's variables, among records that have them all
    PATTERNS = auto()  # those, and every pattern of gaps in the same variables
    COMPLETE = auto()  # those, split by whether a record has the row's `also_known` too
    ROWS = auto()  # every row of NAME_counts


@dataclass(frozen=True)
class Basis:
    """The records that one row of a result table is worked out from.

    Most rows need only `of_cell`, with `is_share`, `of_outcome` or, for a total, `Needs.SIZE`.
    """

    variables: Sequence[str] | None = None  # None for all of them
    levels: Sequence[tuple[str, str]] = ()  # those that the row names, each after its variable
    needs: Needs = Needs.NOTHING  # beyond what its columns need. SIZE makes it a total
    # More columns that the records of its complete-case figures must have. None for all.
    also_known: Sequence[str] | None = ()
    is_share: bool = False
    is_amount: bool = False  # worked out from measured numbers, and not just from counts
    of_outcome: bool = False  # only records with the numeric outcome count
    names_levels: bool = False  # in a text, rather than in `levels`
    by_level: bool = True  # or else it is the same however the levels are merged
    is_blend: bool = False  # a weighted sum over all levels but `Seen.absent`
    of_all_groups: bool = False  # it may draw on any other group
    along: str | None = None  # a group column whose other values it draws on too
    versus: str | None = None  # which of them, as text; None for all

    @property
    def is_total(self) -> bool:
        return Needs.SIZE in self.needs

    @property
    def compares_levels(self) -> bool:
        """Whether it sets one level against another, and so is no part of any sum."""
        return not self.is_total and len(dict(self.levels)) < len(set(self.levels))

    @staticmethod
    def of_cell(row: Mapping[str, Any], variables: Iterable[str], **more: Any) -> "Basis":
        """A cell of those `variables` that are not NULL in `row`. With none, the whole table."""
        named = {name: row[name] for name in variables if row[name] is not None}
        return Basis(list(named) or None, list(named.items()), **more)


class Role(StrEnum):
    PARTITION = "partition"  # a parameter of the run that wrote the row
    GROUP = "group"  # says which fit a row belongs to
    KEY = "key"  # tells a group's rows apart
    COUNT = "count"  # a number of real records
    ESTIMATE = "estimate"  # worked out from many records
    DIAGNOSTIC = "diagnostic"  # about the fit or the run
    ROW_ID = "row_id"  # identifies one source record
    RECORD = "record"  # a value of one source record

    def column(self, name: str, description: str, needs: Needs | None = None) -> "Column":
        return Column(name, self, description, needs)

    def columns(self, names: Iterable[str], description: str) -> list["Column"]:
        """Columns that the job names. `description` may say {name}."""
        return [Column(name, self, description.format(name=name)) for name in names]


LABELS = (Role.PARTITION, Role.GROUP, Role.KEY)
OVERALL = "overall"  # the group column that marks the rows for all groups together


@dataclass(frozen=True)
class Column:
    name: str
    role: Role
    description: str
    # Without this, a count, an estimate or a diagnostic is withheld from all that is shared.
    needs: Needs | None = None


@dataclass(frozen=True)
class Output:
    """One result table, published as NAME_`suffix`. Publishing adds `run_id`."""

    suffix: str
    description: str  # a sentence that says what one row is
    columns: list[Column]
    grouped: bool = True  # whether the analysis puts its group columns first
    reported: bool = True  # whether the report reads it
    # What a row rests on, given its keys. Without this, the table is withheld from all that is
    # shared. So is any table that holds records.
    rests_on: Basis | Callable[[Mapping[str, Any]], Basis] | None = field(
        default=None, compare=False
    )

    def __getstate__(self) -> dict[str, Any]:
        # Schedulers pickle a run's report, and a function may not pickle.
        return vars(self) | {"rests_on": None}

    def names(self, *roles: Role) -> list[str]:
        """The columns with any of `roles`, or all of them."""
        return [each.name for each in self.columns if not roles or each.role in roles]

    @property
    def holds_records(self) -> bool:
        return bool(self.names(Role.ROW_ID, Role.RECORD))

    @property
    def shareable_columns(self) -> list[Column]:
        return [each for each in self.columns if each.role in LABELS or each.needs is not None]

    def repeated_name(self) -> str | None:
        """A column name that stands twice, to a database that ignores case."""
        seen = {"run_id"}
        for name in self.names():
            if name.casefold() in seen:
                return name
            seen.add(name.casefold())
        return None
