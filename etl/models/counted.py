"""The keys that all models of counts share."""

from typing import Literal

from pydantic import Field

from ..outputs.frames import refuse_long_table
from ..validation import OneOrMore
from ..values.codes import Code, Codebook, Codes
from .base import Analysis


class CountAnalysis(Analysis):
    method: Literal["auto", "em"] = Field(
        "auto", description="`auto` finishes EM with Newton's method; `em` is textbook EM alone."
    )
    unknown: OneOrMore[Code] = Field(
        [], description="Values that mean not known, beside NULL and blank."
    )
    codes: dict[str, Codes] = Field({}, description="Each variable's own levels and codes.")
    simulate: int = Field(
        1000, ge=1, le=10**12, description="The number of records in the simulated crosstab."
    )
    simulate_rows: bool = Field(
        False, description="Also write a row for each simulated record, to `NAME_simulated_rows`."
    )
    weight: str | None = Field(None, description="The column of survey weights.")
    psu: str | None = Field(None, description="The column of primary sampling units.")
    strata: str | None = Field(None, description="The column of strata.")

    @property
    def design_columns(self) -> list[str]:
        return [name for name in (self.weight, self.psu, self.strata) if name is not None]

    def codebook(self, name: str) -> Codebook:
        by_name = {key.casefold(): codes for key, codes in self.codes.items()}
        return Codebook(name, by_name.get(name.casefold(), Codes()), self.unknown, self.match_case)

    def refuse_long_simulation(self, groups: int) -> None:
        if self.simulate_rows:
            refuse_long_table(groups * self.simulate, "The simulated rows", "Lower `simulate`.")
