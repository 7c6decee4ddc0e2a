"""The keys of a t analysis, and what can be checked without any data."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import Field, StrictFloat, StrictInt, StrictStr, field_validator, model_validator

from emfit.t import Options, Variables
from emfit.t.options import Method
from emfit.t.variables import Transform

from ...validation import OneOrMore
from ..base import Analysis, position

# Stands in for `id` where the job names none: the row's place in the source, from 1.
ROW_NUMBER = "source_row"

Values = OneOrMore[StrictStr | StrictInt | StrictFloat]
T = TypeVar("T")


class TSettings(Analysis):
    variables: OneOrMore[str]
    id: OneOrMore[str] = Field(default_factory=list)
    unknown: dict[str, Values] | Values = Field(default_factory=list)
    real: dict[str, Values] | Values = Field(default_factory=list)
    transform: Transform | dict[str, Transform] | None = None
    df: float | Literal["estimate"] = "estimate"
    method: Method = "auto"
    burn_in: int | None = None
    iterations: int | None = None
    samples: int | None = None
    copies: Annotated[int, Field(ge=0, le=10_000)] = 0

    def fit_options(self) -> Options:
        return Options(**{name: getattr(self, name) for name in Options.__dataclass_fields__})

    def fit_variables(self) -> Variables:
        declared = self.each_variable(self.transform)
        return Variables.of(self.variables, [transform or "none" for transform in declared])

    def each_variable(self, setting: Mapping[str, T] | T) -> list[T | None]:
        """A setting that is given for all variables or by name, as one value for each."""
        if not isinstance(setting, Mapping):
            return [setting] * len(self.variables)
        by_name = {name.strip().casefold(): value for name, value in setting.items()}
        return [by_name.get(name.casefold()) for name in self.variables]

    @property
    def own_id_columns(self) -> list[str]:
        return self.outside_by(self.id)

    @field_validator("df", mode="before")
    @classmethod
    def _df_is_understood(cls, given: Any) -> Any:
        """The command line gives numbers as text. `Options` says what else is wrong."""
        try:
            df = float(given) if isinstance(given, str) else given
        except ValueError:
            df = given
        return Options(df=df).df

    @model_validator(mode="after")
    def _settings_go_together(self) -> Self:
        for setting in ("unknown", "real", "transform"):
            if isinstance(given := getattr(self, setting), dict):
                places = [position(name, self.variables, setting) for name in given]
                if len(set(places)) < len(places):
                    raise ValueError(f"{setting} names a variable twice. Name each once.")
        self.fit_options()
        self.fit_variables()
        return self
