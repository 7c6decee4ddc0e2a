"""The keys that all models of counts share."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field, field_validator, model_validator

from emfit.results import Outcome

from ..counting.groups import group_books
from ..counting.replicates import ReplicateWeights
from ..counting.survey import Survey
from ..errors import nearest
from ..outputs import frames
from ..outputs.declaration import OVERALL, Column, Role
from ..outputs.result_table import ResultTable
from ..sources.roles import Roles
from ..validation import Flag, OneOrMore, Settings
from ..values.codes import Code, Codebook
from .base import CodedAnalysis
from .fits import GroupFits


class ComparisonSettings(Settings):
    over: str = Field(description="The `by` column, or a diary's subject, whose values to compare.")
    to: Literal["previous", "overall", "trend"] | None = Field(
        None,
        description="Compare each value with the one before, with all together, or fit a trend.",
    )
    baseline: Code | None = Field(None, description="Compare each value with this one.")
    lag: int = Field(1, ge=1, description="With `previous`, how many values back to look.")
    of: OneOrMore[str] = Field([], description="The quantities to compare. By default, all.")

    def names(self, quantity: str) -> bool:
        """Whether `of` has it. Letter case and the spaces in a margin do not count."""
        return _bare(quantity) in map(_bare, self.of)

    @model_validator(mode="after")
    def _one_thing_to_compare_with(self) -> Self:
        if (self.to is None) == (self.baseline is None):
            raise ValueError(
                'give either `to` ("previous", "overall" or "trend") or `baseline`, one of the '
                f"values of {self.over!r}."
            )
        if self.lag > 1 and self.to != "previous":
            raise ValueError('`lag` needs to = "previous". Add that, or remove the key.')
        return self


def _bare(text: str) -> str:
    return "".join(text.split()).casefold()


class CountAnalysis(CodedAnalysis):
    method: Literal["auto", "em"] = Field(
        "auto", description="`auto` finishes EM with Newton's method; `em` is textbook EM alone."
    )
    simulate: int = Field(
        1000, ge=1, le=10**12, description="The number of records in the simulated crosstab."
    )
    simulate_rows: bool = Field(
        False, description="Also write a row for each simulated record, to `NAME_simulated_rows`."
    )
    weight: Annotated[str | None, Flag("COLUMN")] = Field(
        None, description="The column of survey weights."
    )
    psu: Annotated[str | None, Flag("COLUMN")] = Field(
        None, description="The column of primary sampling units."
    )
    strata: Annotated[str | None, Flag("COLUMN")] = Field(None, description="The column of strata.")
    fpc: Annotated[str | None, Flag("COLUMN")] = Field(
        None, description="The column with the number of sampling units in each whole stratum."
    )
    single_unit: Annotated[Literal["refuse", "certainty", "centre"], Flag()] = Field(
        "refuse", description="What to do with a stratum that has only one sampling unit."
    )
    subsample: Annotated[bool, Flag()] = Field(
        False, description="Leave out rows whose weight is NULL, but keep them in the design."
    )
    replicates: ReplicateWeights | Literal[False] | None = Field(
        None, description="The survey's replicate weights, or `false` to leave such columns unused."
    )
    overall: Annotated[bool, Flag()] = Field(
        False, description="Add rows for all `by` groups together."
    )
    compare: OneOrMore[ComparisonSettings] = Field(
        [], description="Differences, ratios and trends between groups, in `NAME_contrasts`."
    )
    totals: Annotated[bool, Flag()] = Field(
        False, description="Write estimated numbers, beside the shares, to `NAME_totals`."
    )
    probabilities: Annotated[bool, Flag()] = Field(
        False,
        description="Write each pattern's chance of each cell to `NAME_probabilities`, for "
        "`emfit sql --join`.",
    )

    @property
    def design_columns(self) -> list[str]:
        named = (self.weight, self.psu, self.strata, self.fpc)
        return [name for name in named if name is not None]

    @property
    def subsample_weight(self) -> str | None:
        """The column that is NULL for the rows outside the sample, if there are such."""
        return self.weight if self.subsample else None

    def roles(self) -> Roles:
        roles = super().roles().grouped(self.group_books())
        return replace(roles, also=Survey(self).replicate_columns)

    @property
    def pooled_columns(self) -> list[str]:
        """Those across which `overall` adds rows."""
        return self.by if self.overall else []

    def group_books(self) -> list[Codebook]:
        return group_books(self.by, self.codes, self.match_case)

    def leading_columns(self) -> list[Column]:
        together = Role.GROUP.column(OVERALL, "Whether the row is for all `by` groups together.")
        groups = super().leading_columns()
        return [*groups, together] if self.overall else groups

    @property
    def has_design_df(self) -> bool:
        return bool(self.psu or self.replicates)

    def design_df_columns(self) -> list[Column]:
        """They end `NAME_fit`."""
        df = Role.DIAGNOSTIC.column("design_df", "The design's degrees of freedom in the group.")
        return [df] if self.has_design_df else []

    def fit_table(self, fits: GroupFits, outcome: Outcome, **more: Any) -> ResultTable:
        if self.has_design_df:
            df = np.concatenate([part.sampling.df for _, part in fits.rows.runs()])
            more["design_df"] = np.maximum(df, 0.0)
        return frames.fit_table(fits.groups, outcome, **more)

    def compared_column(self, comparison: ComparisonSettings) -> str:
        """The group column that `comparison` runs over, as the job spells it there."""
        names = {name.casefold(): name for name in self.group_columns}
        if (name := names.get(comparison.over.strip().casefold())) is None:
            known = nearest(comparison.over, self.group_columns) if names else ""
            raise ValueError(
                f"compare: {comparison.over!r} does not tell groups apart. Add it to `by`. {known}"
            )
        return name

    @field_validator("replicates", mode="before")
    @classmethod
    def _replicates_are_a_table(cls, given: Any) -> Any:
        if given is None or given is False or isinstance(given, Mapping | ReplicateWeights):
            return given
        raise ValueError('should be false, or a table such as { columns = "rep*", method = "brr" }')

    @model_validator(mode="after")
    def _design_keys_agree(self) -> Self:
        for key in ("fpc", "subsample", "replicates"):
            if getattr(self, key) and not self.weight:
                raise ValueError(f"`{key}` needs `weight`. Name the column of survey weights.")
        if self.replicates and (self.psu or self.strata or self.fpc):
            raise ValueError(
                "`replicates` are the whole design. Remove them, or `psu`, `strata` and `fpc`."
            )
        if self.single_unit != "refuse" and not self.strata:
            raise ValueError("`single_unit` needs `strata`. Name that column, or remove the key.")
        return self

    @model_validator(mode="after")
    def _comparisons_have_groups(self) -> Self:
        if self.overall and not self.by:
            raise ValueError("`overall` needs `by`: without groups, the results are overall.")
        asked = [(self.compared_column(x), x.to, x.baseline, x.lag) for x in self.compare]
        if len(set(asked)) < len(asked):
            raise ValueError("compare: a comparison is listed twice. List each once.")
        for over, to, *_ in asked:
            if to == OVERALL and over not in self.by:
                raise ValueError(
                    f"compare: the values of {over!r} share their respondents, so they have no "
                    'overall. Use a `baseline`, or to = "previous".'
                )
        return self

    @property
    def outcome_columns(self) -> list[str]:
        """The numeric outcome, if the model has one."""
        return []

    @property
    def hidden_statistics(self) -> tuple[str, ...]:
        """Those that the tables hold, but that would mean nothing to a reader."""
        return ()

    def refuse_long_simulation(self, groups: int) -> None:
        if self.simulate_rows:
            frames.refuse_long_table(
                groups * self.simulate, "The simulated rows", "Lower `simulate`."
            )
