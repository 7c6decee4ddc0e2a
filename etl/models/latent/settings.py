"""The keys of a latent analysis, and what can be checked without any data."""

from typing import Annotated, Any, ClassVar, Self

from pydantic import BeforeValidator, Field, model_validator

from emfit.latent.options import MAX_CLASSES, MAX_STARTS

from ...validation import Flag, OneOrMore
from ...values.columns import positions
from ..base import Naive, position
from ..table.reading import TableReading


def _as_lists(given: Any) -> Any:
    """`dependent = ["a", "b"]` means `dependent = [["a", "b"]]`."""
    is_pair = isinstance(given, list) and given and all(isinstance(each, str) for each in given)
    return [given] if is_pair else given


class LatentSettings(TableReading):
    naive: ClassVar[Naive] = Naive(
        "the majority of the reports",
        "the majority of reports gives",
        " A record has the truth if a majority of its reports gives one level.",
    )
    misfit_has_estimates: ClassVar[bool] = True

    reports: OneOrMore[str] = Field(
        description="Two or more categorical columns that each report the same hidden fact."
    )
    truth: Annotated[str, Flag("NAME")] = Field(
        "truth", min_length=1, description="The name to give that fact."
    )
    classes: Annotated[int | None, Flag("N")] = Field(
        None,
        ge=1,
        le=MAX_CLASSES,
        description="A number of unnamed classes, in place of the levels that the reports share.",
    )
    variables: Annotated[OneOrMore[str], Flag("COLUMNS")] = Field(
        [], description="Other categorical columns, related to the truth."
    )
    accuracy_by: Annotated[OneOrMore[str] | None, Flag("VARIABLES")] = Field(
        None,
        description="The variables by which the reports' accuracies may differ: by default the "
        "events of `effects`. `[]` says that they do not differ.",
    )
    dependent: Annotated[list[list[str]], BeforeValidator(_as_lists)] = Field(
        [], description="Pairs of reports whose errors go together."
    )
    starts: Annotated[int | None, Flag("N")] = Field(
        None,
        ge=1,
        le=MAX_STARTS,
        description="The number of starting points. By default a few, and more if they disagree.",
    )

    @property
    def observed_variables(self) -> list[str]:
        return [*self.reports, *self.variables]

    @property
    def table_variables(self) -> list[str]:
        return [self.truth, *self.variables]

    @property
    def dependent_reports(self) -> list[list[int]]:
        return [
            [position(name, self.reports, "dependent", "reports") for name in pair]
            for pair in self.dependent
        ]

    @property
    def accuracy_variables(self) -> list[str]:
        """`accuracy_by`, or its default, in the order and spelling of `variables`."""
        names = self.accuracy_by
        if names is None:
            events = (each.event[0] for each in self.effects if each.event)
            names = [name for name in events if positions(self.variables, name)]
        places = {position(name, self.variables, "accuracy_by") for name in names}
        return [self.variables[at] for at in sorted(places)]

    @model_validator(mode="after")
    def _reports_stand_apart(self) -> Self:
        if len(self.reports) < 2:
            raise ValueError(
                "`reports` needs two columns or more: one source alone cannot show its own errors."
            )
        if positions([*self.observed_variables, *self.by], self.truth):
            raise ValueError(
                f"truth: {self.truth!r} is a column of the source, but the truth is hidden. Give "
                f'it a new name, such as truth = "true_{self.truth}".'
            )
        if any(len(set(pair)) < 2 for pair in self.dependent_reports):
            raise ValueError(
                'dependent: each entry names two different reports, as in [["police", "ems"]].'
            )
        for name in self.accuracy_by or ():
            position(name, self.variables, "accuracy_by")
        if self.method != "auto" or self.trace:
            raise ValueError(
                'The latent model takes no method = "em" and no `trace`, because it climbs from '
                "many starts and finishes with Newton steps. Leave them out."
            )
        return self
