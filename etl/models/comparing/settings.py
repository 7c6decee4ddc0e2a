"""One entry of `compare`."""

from typing import Literal, Self

from pydantic import Field, model_validator

from ...validation import Settings
from ...values.codes import Code


class Comparison(Settings):
    over: str = Field(description="The `by` column, or a diary's subject, whose values to compare.")
    to: Literal["previous", "overall", "trend"] | None = Field(
        None,
        description="Compare each value with the one before, with all together, or fit a trend.",
    )
    baseline: Code | None = Field(None, description="Compare each value with this one.")

    @model_validator(mode="after")
    def _one_thing_to_compare_with(self) -> Self:
        if (self.to is None) == (self.baseline is None):
            raise ValueError(
                'give either `to` ("previous", "overall" or "trend") or `baseline`, one of the '
                f"values of {self.over!r}."
            )
        return self
