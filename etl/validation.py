"""The base of every table in the job file, and its error messages."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Self, TypeVar

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    ValidationError,
    field_validator,
    model_validator,
)

from .errors import JobError, nearest

T = TypeVar("T")


def as_list(value: object) -> Sequence[Any]:
    """`by = "year"` means `by = ["year"]`."""
    return value if isinstance(value, list | tuple) else [value]


OneOrMore = Annotated[list[T], BeforeValidator(as_list)]


@dataclass(frozen=True)
class Flag:
    """Marks a key that the commands take as an option of its name. `--set` reaches the others.

    `metavar` stands for its value in the help, and takes a list with commas where it is a plural.
    A switch or a choice needs none.
    """

    metavar: str = ""


class Settings(BaseModel):
    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        arbitrary_types_allowed=True,
        hide_input_in_errors=True,
        defer_build=True,
    )

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, given: Any) -> Any:
        if isinstance(given, Mapping):
            for key in given:
                if key not in cls.model_fields:
                    raise ValueError(f"unknown key {key!r}. {nearest(key, cls.model_fields)}")
        return given

    @field_validator("*", mode="wrap")
    @classmethod
    def _no_switch_for_a_number(cls, given: Any, validate: Callable[[Any], Any]) -> Any:
        # pydantic would read `simulate = true` as 1.
        value = validate(given)
        if isinstance(given, bool) and type(value) in (int, float):
            raise ValueError("should be a number, not true or false")
        return value

    @classmethod
    def parse(cls, given: object, where: str) -> Self:
        """Validate `given`, or raise a JobError that starts with `where`, such as "[database]"."""
        try:
            return cls.model_validate(given)
        except ValidationError as error:
            raise JobError(f"{where}: {_first_problem(error, given)}") from None


def _first_problem(error: ValidationError, given: object) -> str:
    problems = error.errors(include_input=False)
    # A union reports once for each branch; the deepest report is about the branch that was meant.
    first = problems[0]["loc"][:1]
    problem = max(
        (problem for problem in problems if problem["loc"][:1] == first),
        key=lambda problem: (len(_keys(problem["loc"], given)), problem["type"] == "value_error"),
    )
    keys = _keys(problem["loc"], given)
    if problem["type"] == "missing":
        return f"the key {'.'.join([*keys, str(problem['loc'][-1])])!r} is missing. Add it."
    message = problem["msg"].removeprefix("Value error, ").replace("Input should", "should", 1)
    message = re.sub(r"a valid dictionary.*", "a table of keys", message)
    return f"{'.'.join(keys)}: {message}" if keys else message


def _keys(location: tuple[int | str, ...], given: object) -> list[str]:
    """The parts of pydantic's `location` that the user wrote, without its names for branches."""
    keys = []
    for part in location:
        if isinstance(given, Mapping) and part in given:
            keys.append(str(part))
            given = given[part]
    return keys
