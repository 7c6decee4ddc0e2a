"""What a result table holds, known from the settings alone."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum


class Role(StrEnum):
    PARTITION = "partition"  # a parameter of the run that wrote the row
    GROUP = "group"  # says which fit a row belongs to
    KEY = "key"  # tells a group's rows apart
    COUNT = "count"  # a number of real records
    ESTIMATE = "estimate"  # worked out from many records
    DIAGNOSTIC = "diagnostic"  # about the fit or the run
    ROW_ID = "row_id"  # identifies one source record
    RECORD = "record"  # a value of one source record

    def column(self, name: str, description: str) -> "Column":
        return Column(name, self, description)

    def columns(self, names: Iterable[str], description: str) -> list["Column"]:
        """Columns that the job names. `description` may say {name}."""
        return [Column(name, self, description.format(name=name)) for name in names]


@dataclass(frozen=True)
class Column:
    name: str
    role: Role
    description: str


@dataclass(frozen=True)
class Output:
    """One result table, published as NAME_`suffix`. Publishing adds `run_id`."""

    suffix: str
    description: str  # a sentence that says what one row is
    columns: list[Column]
    grouped: bool = True  # whether the analysis puts its group columns first
    reported: bool = True  # whether the report reads it

    def names(self, *roles: Role) -> list[str]:
        """The columns with any of `roles`, or all of them."""
        return [each.name for each in self.columns if not roles or each.role in roles]

    @property
    def holds_records(self) -> bool:
        return bool(self.names(Role.ROW_ID, Role.RECORD))

    def repeated_name(self) -> str | None:
        """A column name that stands twice, to a database that ignores case."""
        seen = {"run_id"}
        for name in self.names():
            if name.casefold() in seen:
                return name
            seen.add(name.casefold())
        return None
