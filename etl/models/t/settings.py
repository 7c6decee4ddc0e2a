"""The keys of a t analysis, and what can be checked without any data."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Annotated, Any, ClassVar, Literal, Self, TypeVar

from pydantic import (
    Field,
    StrictFloat,
    StrictInt,
    StrictStr,
    field_validator,
    model_validator,
)

from emfit.t import Options, Variables
from emfit.t.options import Draws, Method
from emfit.t.variables import Transform

from ...counting.groups import GROUP_CODES, group_books
from ...errors import JobError
from ...sources.linked import YES, LinkedSource
from ...sources.roles import Roles
from ...validation import Flag, OneOrMore
from ...values.advice import toml_key
from ...values.categories import fold
from ...values.codes import Codebook, Codes
from ...values.markers import BLANK_WORDS
from ..base import Analysis, Naive, position

# Stands in for `id` where the job names none: the row's place in the source, from 1.
ROW_NUMBER = "source_row"

Values = OneOrMore[StrictStr | StrictInt | StrictFloat]
T = TypeVar("T")


class TSettings(Analysis):
    naive: ClassVar[Naive] = Naive("complete rows only", "complete rows alone give")

    variables: OneOrMore[str] = Field(description="The numeric columns to model and fill in.")
    id: Annotated[OneOrMore[str], Flag("COLUMNS")] = Field(
        [], description="The columns that name each row once."
    )
    unknown: dict[str, Values] | Values = Field(
        [], description="Numbers or words that mean not known, for all variables or by name."
    )
    real: dict[str, Values] | Values = Field(
        [], description="Values that look like markers or limits, but are to be read as numbers."
    )
    transform: Transform | dict[str, Transform] | None = Field(
        None, description="The scale on which to model the variables, for all or by name."
    )
    df: Annotated[float | Literal["estimate"], Flag("X")] = Field(
        "estimate", description="The degrees of freedom, or `inf` for the normal model."
    )
    method: Annotated[Method, Flag()] = Field(
        "auto", description="The kind of EM that finds the estimates."
    )
    burn_in: int | None = Field(None, description="The iterations that `sem` or `mcem` discards.")
    iterations: int | None = Field(
        None, description="The iterations that `sem` or `mcem` averages after the burn-in."
    )
    samples: int | None = Field(
        None, description="The draws for each row in each iteration of `mcem`."
    )
    copies: Annotated[int, Flag("N")] = Field(
        0, ge=0, le=10_000, description="How many multiply imputed copies to write to `NAME_draws`."
    )
    draws: Annotated[Draws, Flag()] = Field(
        "matched", description="Whether the copies take values from similar rows or from the model."
    )
    bounds: dict[str, list[float]] = Field(
        {}, description="The least and greatest possible value of some variables, by name."
    )
    imputation: Annotated[str | None, Flag("COLUMN")] = Field(
        None, description="The column that numbers stacked imputed linkages."
    )
    codes: dict[str, Codes] = Field(
        {}, description="A variable's `recode` and `label`, and the codes of a `by` column."
    )

    def roles(self) -> Roles:
        books = self.variable_books()
        codes = {
            book.name: [
                code
                for code in (*book.codes.unknown, *book.codes.real)
                if fold(code, False) not in BLANK_WORDS
            ]
            for book in books
        }
        labels = [*self.by, *self.id, *self.linkage_columns]
        gaps = {book.name: book.codes.unknown for book in books}
        roles = replace(super().roles(), labels=labels, codes=codes, unknown=gaps)
        return roles.grouped(self.group_books())

    def variable_books(self) -> list[Codebook]:
        """All that the job says about each variable's codes."""
        own: list[Codes | None] = self.each_variable(self.codes)
        unknowns, reals = self.each_variable(self.unknown), self.each_variable(self.real)
        books = []
        for name, unknown, real, codes in zip(self.variables, unknowns, reals, own, strict=True):
            recode = codes.recode if codes else {}
            codes = Codes(unknown=list(unknown or ()), real=list(real or ()), recode=recode)
            places = {
                key: key if given and isinstance(given, list) else f"{key}.{toml_key(name)}"
                for key, given in (("unknown", self.unknown), ("real", self.real))
            }
            books.append(Codebook(name, codes, (), self.match_case, places=places))
        return books

    def group_books(self) -> list[Codebook]:
        return group_books(self.by, self.codes, self.match_case)

    def only_if_linked(self, source: LinkedSource) -> dict[str, str]:
        for name, flag in source.conditions(self.variables).items():
            raise JobError(
                f"Unlinked records have no {name!r}, and the t model would fill it in. Keep the "
                "linked ones: "
                f'source = {{ analysis = "{source.analysis}", where = {{ {flag} = "{YES}" }} }}'
            )
        return {}

    def fit_options(self) -> Options:
        return Options(**{name: getattr(self, name) for name in Options.__dataclass_fields__})

    def fit_variables(self) -> Variables:
        declared = self.each_variable(self.transform)
        names = self.variables
        bounds = {names[position(key, names, "bounds")]: ends for key, ends in self.bounds.items()}
        return Variables.of(names, [transform or "none" for transform in declared], bounds)

    def each_variable(self, setting: Mapping[str, T] | T) -> list[T | None]:
        """A setting that is given for all variables or by name, as one value for each."""
        if not isinstance(setting, Mapping):
            return [setting] * len(self.variables)
        by_name = {name.strip().casefold(): value for name, value in setting.items()}
        return [by_name.get(name.casefold()) for name in self.variables]

    @property
    def linkage_columns(self) -> list[str]:
        return [] if self.imputation is None else [self.imputation]

    @property
    def own_id_columns(self) -> list[str]:
        """The id's columns, but for those that the row tables have as a group or a linkage."""
        linkage = [name.casefold() for name in self.linkage_columns]
        return [name for name in self.outside_by(self.id) if name.casefold() not in linkage]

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
        for setting in ("unknown", "real", "transform", "bounds"):
            if isinstance(given := getattr(self, setting), dict):
                places = [position(name, self.variables, setting) for name in given]
                if len(set(places)) < len(places):
                    raise ValueError(f"{setting} names a variable twice. Name each once.")
        for name, codes in self.codes.items():
            if codes.asked_if:
                raise ValueError(
                    f"codes.{name}.asked_if: the t model has one curve for all rows, which cannot "
                    "hold zeros that were never asked. Leave the others out in a source query, or "
                    "get means and totals from a crosstab with this column as its `outcome`."
                )
            if position(name, [*self.variables, *self.by], "codes") < len(self.variables):
                codes.refuse_others(name, "a variable of the t model", "recode")
            else:
                codes.refuse_others(name, "a `by` column of the t model", *GROUP_CODES)
        self.fit_options()
        self.fit_variables()
        return self
