"""The keys that the count models, crosstab and diary, share."""

from typing import Annotated, Literal

from pydantic import Field

from ..outputs.frames import refuse_long_table
from ..validation import OneOrMore
from ..values.codes import Code, Codebook, Codes
from .base import Analysis


class CountAnalysis(Analysis):
    method: Literal["auto", "em"] = "auto"
    unknown: OneOrMore[Code] = Field(default_factory=list)
    codes: dict[str, Codes] = Field(default_factory=dict)
    simulate: Annotated[int, Field(ge=1, le=10**12)] = 1000
    simulate_rows: bool = False
    weight: str | None = None
    psu: str | None = None
    strata: str | None = None

    @property
    def design_columns(self) -> list[str]:
        return [name for name in (self.weight, self.psu, self.strata) if name is not None]

    def codebook(self, name: str) -> Codebook:
        by_name = {key.casefold(): codes for key, codes in self.codes.items()}
        return Codebook(name, by_name.get(name.casefold(), Codes()), self.unknown, self.match_case)

    def refuse_long_simulation(self, groups: int) -> None:
        if self.simulate_rows:
            refuse_long_table(groups * self.simulate, "The simulated rows", "Lower `simulate`.")
