"""The keys of every model that completes a table of categories."""

from dataclasses import replace
from typing import Self

from pydantic import Field, model_validator

from emfit.crosstab.options import Margin

from ...outputs.declaration import Column, Role
from ...sources.roles import Roles
from ...validation import OneOrMore
from ..base import CheckTotals, position
from ..counted import CountAnalysis


class TableAnalysis(CountAnalysis):
    variables: OneOrMore[str] = Field([], description="The categorical columns to cross.")
    count: str | None = Field(
        None, description="A column that says how many records each row stands for."
    )
    check_totals: CheckTotals = True
    imputation: str | None = Field(
        None, description="The column that numbers stacked imputed linkages."
    )
    id: OneOrMore[str] = Field(
        [], description="The key of each record. The run stops if a join repeats it."
    )
    measures: OneOrMore[str] = Field(
        [], description="Numeric columns to average for each observed pattern, in `NAME_counts`."
    )
    margins: OneOrMore[str] = Field(
        [], description='Marginal or conditional shares to add, such as `"injury | belt, sex"`.'
    )

    @property
    def observed_variables(self) -> list[str]:
        """The categorical columns that are read from the source."""
        return self.variables

    @property
    def table_variables(self) -> list[str]:
        """The variables of the completed table."""
        return self.variables

    @property
    def labelled_columns(self) -> list[str]:
        return [*self.table_variables, *self.group_columns, *self.measures]

    @property
    def linkage_columns(self) -> list[str]:
        return [] if self.imputation is None else [self.imputation]

    @property
    def record_columns(self) -> list[str]:
        """The id, where the results need each record and not only counts of them."""
        return []

    def roles(self) -> Roles:
        books = [self.codebook(name) for name in self.observed_variables]
        roles = super().roles().coded(books, [*self.id, self.imputation, self.psu, self.strata])
        return replace(roles, check_totals=self.check_totals, is_counted=self.count is not None)

    def cell_keys(self, description: str = "The level of {name}.") -> list[Column]:
        return Role.KEY.columns(self.table_variables, description)

    def variable(self, name: str, setting: str) -> int:
        return position(name, self.table_variables, setting)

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
    def _table_keys_agree(self) -> Self:
        for name, codes in self.codes.items():
            # Any column that the results name may have a label.
            others = self.labelled_columns if codes.is_label_alone else []
            position(name, list(dict.fromkeys([*self.observed_variables, *others])), "codes")
        for name in self.real if isinstance(self.real, dict) else ():
            position(name, self.observed_variables, "real")
        for text in self.margins:
            self.margin(text)
        if len(set(self.margins)) < len(self.margins):
            raise ValueError("margins: a margin is listed twice. List each once.")
        return self
