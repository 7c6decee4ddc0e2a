"""The keys of a link analysis, and what can be checked without any data."""

from dataclasses import replace
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import Field, model_validator

from emfit.link.comparing import EXACT, Range
from emfit.link.sampler import MAX_LINKAGES

from ...sources.linked import IMPUTATION, LINKED, LinkedSource
from ...sources.roles import Roles
from ...sources.specs import SourceSpec
from ...validation import Flag, OneOrMore, Settings
from ...values.columns import positions
from ..base import CodedAnalysis, Naive, position

MAX_FIELDS, MAX_LEVELS_OF_AGREEMENT = 15, 12

Difference = Annotated[float, Field(strict=True, allow_inf_nan=False)]
Span = tuple[Difference, Difference]
Agreement = Annotated[
    list[Difference | Span], Field(min_length=1, max_length=MAX_LEVELS_OF_AGREEMENT)
]


class OtherFile(Settings):
    source: SourceSpec = Field(description="The file to link to, as any other source.")
    id: OneOrMore[str] = Field(min_length=1, description="The columns that name its records.")


class GivenPairs(Settings):
    source: SourceSpec = Field(description="A source with a row for each candidate pair.")
    ids: tuple[str, str] = Field(description="Its columns with the ids of `source` and of `to`.")
    score: str | None = Field(
        None, description="Its column of match weights: the log, base 2, of a pair's odds."
    )
    prior: float | None = Field(
        None,
        gt=0,
        lt=1,
        description="The chance that two random records match, as `score` took it.",
    )

    @model_validator(mode="after")
    def _a_score_has_its_prior(self) -> Self:
        if (self.score is None) != (self.prior is None):
            raise ValueError(
                "`score` and `prior` go together. A score holds its maker's guess at the rate of "
                "matches, which has to be divided out. In Splink it is "
                "probability_two_random_records_match."
            )
        return self


class LinkSettings(CodedAnalysis):
    main_table: ClassVar[str] = "links"
    naive: ClassVar[Naive] = Naive("likely pairs only", "the likely pairs alone give")
    is_link: ClassVar[bool] = True

    id: Annotated[OneOrMore[str], Flag("COLUMNS")] = Field(
        [], description="The columns that name each record of `source`."
    )
    to: OtherFile = Field(description="The file in which each record may have one partner.")
    block: OneOrMore[Annotated[dict[str, Literal["exact"] | Span], Field(min_length=1)]] = Field(
        [],
        description='Which pairs are candidates: for each column `"exact"`, or the least and '
        "greatest difference, `to` less `source`. A list of such tables is several passes.",
    )
    match: dict[str, Literal["exact"] | Agreement] = Field(
        {},
        description='For each column `"exact"`, or its levels of agreement: differences and ranges '
        "of them, of which the first that holds counts.",
    )
    pairs: GivenPairs | None = Field(
        None, description="Candidates from another tool, in place of `block`, or of `match` too."
    )
    variables: Annotated[OneOrMore[str], Flag("COLUMNS")] = Field(
        [], description="The categories, from either file, that later analyses may use."
    )
    numeric: OneOrMore[str] = Field([], description="The numbers that they may use.")
    outcome: Annotated[str | None, Flag("COLUMN")] = Field(
        None, description="One more such number, such as charges."
    )
    linkages: int = Field(20, ge=2, le=MAX_LINKAGES, description="How many linkages to draw.")

    @property
    def earlier(self) -> "LinkSettings | None":
        """The link whose result this one adds a file to."""
        return self.source.link if isinstance(self.source, LinkedSource) else None

    @property
    def first(self) -> "LinkSettings":
        """The link that names the file of the records, and their id."""
        return self.earlier.first if self.earlier else self

    @property
    def numbers(self) -> list[str]:
        return [*self.numeric, *filter(None, [self.outcome])]

    @property
    def passed(self) -> list[str]:
        return [*self.variables, *self.numbers]

    @property
    def passes(self) -> list[dict[str, Range]]:
        return [
            {name: EXACT if span == "exact" else span for name, span in each.items()}
            for each in self.block
        ]

    @property
    def agreements(self) -> dict[str, list[Range]]:
        """Each matching column's levels. To have been blocked on is evidence too."""
        levels = {
            name: [EXACT]
            if each == "exact"
            else [x if isinstance(x, tuple) else (x, x) for x in each]
            for name, each in self.match.items()
        }
        for each in self.passes:
            levels |= {name: [each[name]] for name in each if not positions(list(levels), name)}
        return levels

    @property
    def _ranges(self) -> list[tuple[str, Range]]:
        """Every level of agreement and every block, with its column."""
        levels = [(name, each) for name, own in self.agreements.items() for each in own]
        return levels + [block for each in self.passes for block in each.items()]

    @property
    def differenced(self) -> list[str]:
        """The matching columns that must be numbers or dates."""
        names = {name.casefold() for name, each in self._ranges if each != EXACT}
        return [name for name in self.agreements if name.casefold() in names]

    @property
    def id_columns(self) -> tuple[list[str], list[str]]:
        """In NAME_links, where the two files' ids must differ in name."""
        own = self.first.id
        return own, [f"to_{name}" if positions(own, name) else name for name in self.to.id]

    @classmethod
    def keys_to_read_link(cls, where: str) -> dict[str, Any]:
        """It reads the first file again, and not the stacked linkages."""
        return {}

    def roles(self) -> Roles:
        ids = [*self.first.id, *self.to.id, *(self.pairs.ids if self.pairs else ())]
        roles = super().roles().coded([self.codebook(name) for name in self.variables], ids)
        others = [self.codebook(name) for name in (*self.agreements, *self.numbers)]
        return replace(
            roles,
            codes={**{book.name: book.meant() for book in others}, **roles.codes},
            unknown={**{book.name: book.all_unknown for book in others}, **roles.unknown},
            also=lambda names: [name for name in self.passed if positions(names, name)],
        )

    @model_validator(mode="after")
    def _keys_of_fits_are_idle(self) -> Self:
        if self.by:
            raise ValueError(
                "a link takes no `by`. List the column in `variables`, and group a later analysis."
            )
        if self.trace or self.covariance or self.tolerance:
            raise ValueError(
                "a link takes no `trace`, `covariance` or `tolerance`. Leave them out."
            )
        return self

    @model_validator(mode="after")
    def _records_have_ids(self) -> Self:
        if not self.first.id:
            raise ValueError("the key 'id' is missing. Name the column that tells records apart.")
        if self.earlier is None:
            return self
        assert isinstance(self.source, LinkedSource)
        if self.source.where:
            raise ValueError("source.where: a link keeps every record. Filter a later analysis.")
        if "linkages" in self.model_fields_set and self.linkages != self.first.linkages:
            raise ValueError("linkages: a link adds to each of the earlier link's. Leave it out.")
        if self.id and [*map(str.casefold, self.id)] != [*map(str.casefold, self.first.id)]:
            raise ValueError("id: the records are those of the earlier link. Leave it out.")
        return self

    @model_validator(mode="after")
    def _evidence_counts_once(self) -> Self:
        if bool(self.block) == bool(self.pairs):
            raise ValueError(
                "give either `block` or `pairs`, to say which records could be partners, as in "
                'block = { day = [-1, 1], county = "exact" }.'
            )
        if self.pairs and bool(self.pairs.score) == bool(self.match):
            raise ValueError(
                "with `pairs`, give either its `score` or `match`. Both would count the same "
                "evidence twice."
            )
        if self.pairs and len(self.first.id) + len(self.to.id) > 2:
            raise ValueError("`pairs` needs one column as each file's id. Join them in the source.")
        if len(self.agreements) > MAX_FIELDS:
            raise ValueError(f"`block` and `match` are limited to {MAX_FIELDS} columns.")
        for name, (low, high) in self._ranges:
            if low > high:
                raise ValueError(
                    f"{name}: a range gives the least difference first, as in [-1, 1]."
                )
        return self

    @model_validator(mode="after")
    def _columns_have_one_role(self) -> Self:
        taken = [IMPUTATION, LINKED, *self.first.id]
        for name in self.passed:
            if positions(taken, name):
                raise ValueError(
                    f"{name!r} would stand twice in the link's result. List it once, or rename it."
                )
            taken.append(name)
        for name, codes in self.codes.items():
            names = [*self.passed, *self.agreements]
            if position(name, names, "codes", "link's columns") < len(self.variables):
                codes.refuse_others(name, "linked", "levels", "ranges", "unknown", "real", "recode")
            else:
                codes.refuse_others(name, "no category", "unknown", "real", "recode")
        return self
