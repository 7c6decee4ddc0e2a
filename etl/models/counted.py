"""The keys that all models of counts share."""

from collections.abc import Callable, Mapping
from typing import Any, Literal, Self

from pydantic import Field, model_serializer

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

    @property
    def labels(self) -> Mapping[str, Codes]:
        return self.codes

    @model_serializer(mode="wrap")
    def _dumped(self, dump: Callable[[Self], dict[str, Any]]) -> dict[str, Any]:
        return self.as_hashed(dump(self))

    def as_hashed(self, given: dict[str, Any]) -> dict[str, Any]:
        """The keys that results depend on. Adding a label must not make them look stale."""
        codes = given.get("codes", {})
        kept = {name: each for name, each in codes.items() if not self.codes[name].is_label_alone}
        return {
            key: kept if key == "codes" else given[key] for key in given if kept or key != "codes"
        }

    def codebook(self, name: str) -> Codebook:
        by_name = {key.casefold(): codes for key, codes in self.codes.items()}
        return Codebook(name, by_name.get(name.casefold(), Codes()), self.unknown, self.match_case)

    def refuse_long_simulation(self, groups: int) -> None:
        if self.simulate_rows:
            refuse_long_table(groups * self.simulate, "The simulated rows", "Lower `simulate`.")
