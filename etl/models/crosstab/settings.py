"""The keys of a crosstab analysis, and what can be checked without any data."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from emfit.crosstab.options import Margin

from ...outputs.frames import ESTIMATE_COLUMNS, FIT_COLUMNS, covariance_columns, refuse_collisions
from ...validation import OneOrMore, Settings
from ...values.codes import Code
from ..base import position
from ..counted import CountAnalysis

CELL_COLUMNS = ("bound_lower", "bound_upper", "n_complete")
MODEL_TEST_COLUMNS = ("deviance", "deviance_df", "p_value", "aic")

PseudoCount = Annotated[float, Field(ge=0, allow_inf_nan=False)]


class TiltSettings(Settings):
    variable: str
    level: Code
    odds: Annotated[
        OneOrMore[Annotated[float, Field(gt=0, allow_inf_nan=False)]], Field(min_length=1)
    ]


class CrosstabSettings(CountAnalysis):
    variables: Annotated[OneOrMore[str], Field(min_length=1)]
    count: str | None = None
    check_totals: bool = True
    imputation: str | None = None
    id: OneOrMore[str] = Field(default_factory=list)
    measures: OneOrMore[str] = Field(default_factory=list)
    add: PseudoCount = 0.0
    prior: PseudoCount = 0.0
    reference: str | None = None
    positive: Code | None = None
    margins: OneOrMore[str] = Field(default_factory=list)
    terms: list[Annotated[list[str], Field(min_length=1)]] | None = None
    impossible: OneOrMore[Annotated[dict[str, Code], Field(min_length=1)]] = Field(
        default_factory=list
    )
    tilt: TiltSettings | None = None
    copies: Annotated[int, Field(ge=0, le=10_000)] = 0
    standard_errors: bool | None = None

    @property
    def linkage_columns(self) -> list[str]:
        return [] if self.imputation is None else [self.imputation]

    def variable(self, name: str, setting: str) -> int:
        return position(name, self.variables, setting)

    def margin(self, text: str) -> Margin:
        """Read "injury | belt, sex"."""
        shown, bar, given = text.partition("|")
        sides = [
            [self.variable(name, "margins") for name in side.split(",")]
            for side in ([shown, given] if bar else [shown])
        ]
        named = [variable for side in sides for variable in side]
        if len(set(named)) < len(named):
            raise ValueError(f"margins: {text!r} names a variable twice. Name each once.")
        return Margin(*sides)

    @model_validator(mode="after")
    def _names_are_variables(self) -> Self:
        named = {
            "codes": list(self.codes),
            "reference": [] if self.reference is None else [self.reference],
            "terms": [name for term in self.terms or [] for name in term],
            "impossible": [name for cell in self.impossible for name in cell],
            "tilt.variable": [self.tilt.variable] if self.tilt else [],
        }
        for setting, names in named.items():
            for name in names:
                self.variable(name, setting)
        for text in self.margins:
            self.margin(text)
        if len(set(self.margins)) < len(self.margins):
            raise ValueError("margins: a margin is listed twice. List each once.")
        return self

    @model_validator(mode="after")
    def _settings_go_together(self) -> Self:
        if (self.reference is None) != (self.positive is None):
            raise ValueError(
                "`reference` and `positive` go together. Name the variable taken as truth and the "
                'level that counts as yes, as in positive = "Y".'
            )
        if self.reference is not None and len(self.variables) != 2:
            raise ValueError("`reference` needs exactly two variables. Use `margins` for more.")
        if not self.check_totals and self.count is None:
            raise ValueError("`check_totals` needs `count`, the column that it checks. Remove it.")
        if self.copies and not self.id:
            raise ValueError("`copies` needs `id`, so that the copies join back. Name the key.")
        if self.copies and self.count:
            raise ValueError(
                "`copies` cannot go with `count`, because it completes single records. Use a "
                "source with one row for each record."
            )
        if self.copies and self.design_columns:
            raise ValueError(
                "`copies` cannot go with `weight`, `psu` or `strata`, because its draws would "
                "ignore the design. Draw them in an analysis without those keys."
            )
        return self

    @model_validator(mode="after")
    def _result_columns_differ(self) -> Self:
        cells = [*self.by, *self.variables]
        averages = [f"avg_{name}" for name in self.measures]
        weighted = ["weighted_n"] if self.weight else []
        modelled = self.terms is not None or self.impossible
        tables = [
            [*self.by, *FIT_COLUMNS, *(MODEL_TEST_COLUMNS if modelled else ())],
            [*self.by, "statistic"],
            [*cells, *ESTIMATE_COLUMNS, *CELL_COLUMNS],
            [*cells, *self.linkage_columns, "n", *weighted, *averages],
        ]
        optional = [
            (self.trace, [*cells, "iteration", "loglik"]),
            (self.covariance, [*self.by, *covariance_columns(self.variables)]),
            (self.margins, [*cells, "margin"]),
            (self.tilt, [*cells, "odds"]),
            (self.copies, [*cells, "draw", *self.linkage_columns, *self.own_id_columns]),
        ]
        refuse_collisions(*tables, *(columns for wanted, columns in optional if wanted))
        return self

    @property
    def own_id_columns(self) -> list[str]:
        return self.outside_by(self.id)
