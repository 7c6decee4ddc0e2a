"""The tables within an analysis: an entry of `effects`, the `tilt`, and the `population`."""

from typing import Annotated

from pydantic import Field

from ...sources.specs import SourceSpec
from ...validation import Flag, OneOrMore, Settings
from ...values.codes import Code


class EffectSettings(Settings):
    exposure: Annotated[str, Flag("VARIABLE")] = Field(
        description="The variable whose effect is wanted."
    )
    baseline: Annotated[Code, Flag("LEVEL")] = Field(
        description="Its level that every other is compared with."
    )
    outcome: str | Annotated[dict[str, Code], Field(min_length=1, max_length=1)] = Field(
        description='A variable with its level, as `{ died = "Y" }`, or the numeric outcome.'
    )
    adjust: Annotated[OneOrMore[str], Flag("COLUMNS")] = Field(
        [], description="The columns to adjust for. They need not be in `variables`."
    )
    within: Annotated[str | None, Flag("COLUMN")] = Field(
        None,
        min_length=1,
        description="A category in whose levels the effect is also given. It may have gaps.",
    )

    @property
    def event(self) -> tuple[str, Code] | None:
        """The outcome's variable and level, unless it is the numeric outcome."""
        return None if isinstance(self.outcome, str) else next(iter(self.outcome.items()))

    @property
    def columns(self) -> list[str]:
        """Those that join the model for its sake."""
        return [*self.adjust, *filter(None, [self.within])]


class TiltSettings(Settings):
    variable: str = Field(description="The variable whose gaps may not be random.")
    level: Code = Field(
        description="The level whose odds may differ where the variable is unknown."
    )
    odds: OneOrMore[Annotated[float, Field(gt=0, allow_inf_nan=False)]] = Field(
        min_length=1, description="The factors to try. 1 is missing at random."
    )
    where: dict[str, Code] = Field(
        {}, description='Tilts only the records known to have these values, as `{ died = "Y" }`.'
    )


class PopulationSettings(Settings):
    source: SourceSpec = Field(description="The people, with the `by` and `adjust` columns.")
    count: str = Field(description="Its column with the number of people.")
    adjust: OneOrMore[str] = Field([], description="The columns to standardise the rates for.")
    standard: str | None = Field(
        None, description="Its column of standard weights. By default, the whole population's own."
    )
    per: float = Field(
        100_000, gt=0, allow_inf_nan=False, description="The number of people that a rate is for."
    )
