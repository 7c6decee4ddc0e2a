"""The keys of a crosstab analysis, and what can be checked without any data."""

import re
from itertools import combinations
from typing import Annotated, Self

from pydantic import Field, model_validator

from ...errors import listed
from ...validation import Flag, OneOrMore
from ...values.codes import Code
from ...values.columns import positions
from ..table.effect_settings import TiltSettings
from ..table.reading import TableReading

# Endings of a column's name that say what kind of value it holds, and not what it is about.
_ANY_ENDING = r"\w{0,3}|\d+|flag|code|status|type|level|class|group|used?|label|name|value"

Term = Annotated[list[str], Field(min_length=1)]
Order = Annotated[int, Field(ge=1, strict=True)]
PseudoCount = Annotated[float, Field(ge=0, allow_inf_nan=False)]


class CrosstabSettings(TableReading):
    variables: OneOrMore[str] = Field(min_length=1, description="The categorical columns to cross.")
    add: Annotated[PseudoCount, Flag("X")] = Field(
        0.0,
        description="Added to the count of every combination of levels and unknowns, seen or not.",
    )
    prior: Annotated[PseudoCount, Flag("X")] = Field(
        0.0, description="A pseudo-count for each cell of the completed table."
    )
    reference: Annotated[str | None, Flag("VARIABLE")] = Field(
        None, description="The variable taken as truth, for sensitivity and specificity."
    )
    positive: Annotated[Code | None, Flag("LEVEL")] = Field(
        None, description="With `reference`, the level that counts as yes."
    )
    terms: Annotated[list[Term] | Order | None, Flag("N")] = Field(
        None,
        description="The interactions of a log-linear model, or a number for all those of up to "
        "that many variables. By default all are fitted.",
    )
    impossible: OneOrMore[Annotated[dict[str, Code], Field(min_length=1)]] = Field(
        [], description="Combinations of levels that cannot occur."
    )
    tilt: TiltSettings | None = Field(
        None, description="Shows how the estimates move if one variable's gaps are not random."
    )
    copies: Annotated[int, Flag("N")] = Field(
        0, ge=0, le=10_000, description="The number of imputed copies to write to `NAME_draws`."
    )
    standard_errors: bool | None = Field(
        None,
        description="`true` computes them even for a very large table, and `false` never does.",
    )
    agreement: Annotated[bool | None, Flag()] = Field(
        None,
        exclude=True,
        description="Whether the two variables report one thing, so that summaries show kappa.",
    )

    @property
    def tilting(self) -> TiltSettings | None:
        return self.tilt

    @property
    def has_terms(self) -> bool:
        return self.terms is not None

    @property
    def named_terms(self) -> list[list[str]] | None:
        if not isinstance(self.terms, int):
            return self.terms
        return list(map(list, combinations(self.variables, min(self.terms, len(self.variables)))))

    @property
    def reports_one_thing(self) -> bool:
        """As declared, or as `reference` or names like crash_helmet and ems_helmet show."""
        if self.agreement is not None:
            return self.agreement
        endings = {re.split(r"[\W_]", name.casefold())[-1] for name in self.variables}
        return self.reference is not None or (
            len(endings) == 1 and not re.fullmatch(_ANY_ENDING, min(endings))
        )

    @property
    def cells_are_tied(self) -> bool:
        return bool(self.impossible) or super().cells_are_tied

    @property
    def hidden_statistics(self) -> tuple[str, ...]:
        return () if self.reports_one_thing else ("agreement", "kappa")

    @property
    def record_columns(self) -> list[str]:
        return self.outside_by(self.id) if self.copies else []

    @model_validator(mode="after")
    def _names_are_variables(self) -> Self:
        named = {
            "reference": [] if self.reference is None else [self.reference],
            "terms": [name for term in self.named_terms or [] for name in term],
            "impossible": [name for cell in self.impossible for name in cell],
            "tilt.variable": [self.tilt.variable] if self.tilt else [],
            "tilt.where": list(self.tilt.where) if self.tilt else [],
        }
        for setting, names in named.items():
            for name in names:
                self.variable(name, setting)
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
    def _the_model_holds_each_effect(self) -> Self:
        if self.is_chained and (self.method != "auto" or self.trace):
            raise ValueError(
                "With an `outcome`, `numeric` or `auxiliary`, or effects on more than three "
                'columns, the model is fitted by Newton steps. Leave out method = "em" and `trace`.'
            )
        terms = [{self.variable(name, "terms") for name in each} for each in self.named_terms or ()]
        for effect in self.effects if self.terms is not None else ():
            pair = [effect.exposure, effect.event[0]] if effect.event else [effect.exposure]
            both = {self.variable(name, "effects") for name in pair}
            if len(both) > 1 and not any(both <= term for term in terms):
                raise ValueError(
                    f"terms: no term holds both {pair[0]!r} and {pair[1]!r}, so the gaps would be "
                    "filled in as if there were no effect. Add that term, or use terms = 2."
                )
            modifier = positions(self.variables, effect.within or "")
            if modifier and not any({*both, *modifier} <= term for term in terms):
                raise ValueError(
                    f"terms: no term holds all of {listed([*pair, effect.within])}, so the gaps "
                    "would be filled in as if the effect were the same in each level. Add one."
                )
        return self
