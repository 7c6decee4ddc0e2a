"""What the runner asks of every model, and the keys that all models share."""

from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from typing import Annotated, Any, ClassVar, NamedTuple, Protocol, Self

from pydantic import Field, model_serializer, model_validator
from sqlalchemy import Select

from emfit.checks import check_confidence, check_seed, check_stopping
from emfit.loop import Progress

from ..errors import JobError, nearest, plural
from ..outputs.declaration import Column, Output, Role
from ..outputs.result_table import ResultTable
from ..outputs.seen import Seen
from ..sources.linked import IMPUTATION, LinkedSource
from ..sources.reader import Reader
from ..sources.roles import Roles, SecondLook, listed_for
from ..sources.specs import SourceSpec, sources_of
from ..validation import Flag, OneOrMore, Settings, as_list
from ..values.codes import Code, Codebook, Codes
from .part import MainPart, Part, Tables
from .results import Results

_NO_CODES = Codes()


@dataclass(frozen=True)
class Extraction:
    """All that an analysis needs from the database, checked. Fitting holds no connection."""

    rows_read: int
    rows_excluded: int
    rows_used: int
    input_hash: str  # of what was read, whatever its order
    notes: tuple[str, ...]  # sentences worth telling the user, such as merged spellings
    fit: Callable[[Progress | None], Tables]


class OpenReader(Protocol):
    def __call__(
        self, roles: Roles, specs: Sequence[SourceSpec] = ()
    ) -> AbstractContextManager[Reader]:
        """For the analysis's own sources, or for others that may lie elsewhere."""


class Naive(NamedTuple):
    """What a model's `naive` columns hold, in words."""

    name: str
    gives: str  # reads on into a number
    caveat: str = ""  # follows the description of a column that rests on complete records


class Analysis(Settings):
    """One `[analysis.NAME]` table of the job file."""

    main_part: ClassVar[MainPart[Any, Any]]
    add_ons: ClassVar[Sequence[Part[Any, Any]]] = ()  # any other parts that it can have
    # The table that a one-shot command writes to a file with room for only one.
    main_table: ClassVar[str] = "estimates"
    naive: ClassVar[Naive] = Naive("complete cases only", "complete records alone give")
    misfit_has_estimates: ClassVar[bool] = False
    is_link: ClassVar[bool] = False  # whether later analyses may read its result

    model: str = Field(description="The model to fit.")
    source: SourceSpec = Field(
        description="A table, a view, a `.sql` file, a query or a data file."
    )
    by: Annotated[OneOrMore[str], Flag("COLUMNS")] = Field(
        [], description="Columns whose groups are each fitted separately."
    )
    match_case: bool = Field(
        False, description="Keep values apart that differ only in letter case."
    )
    tolerance: float | None = Field(
        None, description="The change in a step at which the fit has converged."
    )
    max_iterations: int | None = Field(
        None, description="The number of steps at which the fit gives up."
    )
    confidence: float = Field(
        0.95,
        description="The level of every interval.",
        json_schema_extra={"exclusiveMinimum": 0, "exclusiveMaximum": 1},
    )
    seed: Annotated[int, Flag("N")] = Field(0, description="Seeds the random draws.")
    trace: bool = Field(False, description="Write every step of the fit to `NAME_trace`.")
    covariance: bool = Field(
        False, description="Write the covariance of the estimates to `NAME_covariance`."
    )
    history: bool = Field(False, description="Keep every run's estimates in `NAME_history`.")
    partition: OneOrMore[str] = Field(
        [], description="Parameters whose values each keep their own rows in the result tables."
    )
    skip_rows: dict[str, OneOrMore[Code]] = Field(
        {}, description="For any column, the values that mark a row as no record, such as a total."
    )
    check_totals: bool = Field(
        True, description="Stop where the source seems to hold totals beside their parts."
    )
    codes: dict[str, Codes] = Field({}, description="Each variable's own levels and codes.")
    # What changes no result is left out of the settings' hash, so that changing it needs no run.
    max_drop: float = Field(
        0.5,
        ge=0,
        le=1,
        exclude=True,
        description="The share of its records that a partition may lose when it runs again with "
        "the same settings.",
    )
    title: str | None = Field(None, exclude=True, description="The analysis's heading for readers.")
    description: str | None = Field(
        None, exclude=True, description="What the analysis is about, shown under its title."
    )

    @model_validator(mode="after")
    def _numerics_accept_them(self) -> Self:
        check_stopping(self.tolerance, self.max_iterations)
        check_confidence(self.confidence)
        check_seed(self.seed)
        return self

    @model_serializer(mode="wrap")
    def _without_labels(self, dump: Callable[[Self], dict[str, Any]]) -> dict[str, Any]:
        """Adding a label must not change the settings' hash, or the results would look stale."""
        keys = dump(self)
        dumped = keys.pop("codes", {})
        codes = {name: each for name, each in dumped.items() if not self.codes[name].is_label_alone}
        return {**keys, "codes": codes} if codes else keys

    @abstractmethod
    def queries(self, reader: Reader) -> Mapping[str, Select[Any]]:
        """The SQL that `extract` sends, by what it is for. Runs none of it."""

    @abstractmethod
    def extract(self, reader: Reader) -> Extraction:
        """Read and check the input, or raise a JobError or DataError."""

    def roles(self) -> Roles:
        """How the sources' columns are used."""
        return Roles(labels=self.by, skipped=self.skip_rows, check_totals=self.check_totals)

    def sources(self) -> list[SourceSpec]:
        """Those that `extract` reads, all from one database."""
        return sources_of(self)

    @classmethod
    def keys_to_read_link(cls, where: str) -> dict[str, Any]:
        """The keys that `source = { analysis = "NAME" }` implies, or a JobError."""
        return {"imputation": IMPUTATION}

    @property
    def reads_linked_records(self) -> bool:
        """Whether a link's result is all that `extract` reads, and no database is."""
        return isinstance(self.source, LinkedSource) and not self.is_link

    def rows_in_words(self, rows: int) -> str:
        """As in "40 rows", of those that were read. A link's result repeats its records."""
        if not isinstance(self.source, LinkedSource) or self.is_link:
            return plural(rows, "row")
        return f"{plural(rows / self.source.link.first.linkages, 'record')} of each linkage"

    def only_if_linked(self, source: LinkedSource) -> dict[str, str]:
        """The columns that unlinked records lack, and must not gain, each with its flag."""
        return {}

    def statements_apart(self, open_reader: OpenReader) -> dict[str, str]:
        """The SQL for any source that is not among `sources`, by what it is for."""
        return {}

    def read(self, open_reader: OpenReader) -> Extraction:
        """Open the sources, and `extract` from them."""
        return extracted(open_reader, self.roles(), self.extract)

    def parts(self) -> list[Part[Any, Any]]:
        """The model's own part, then the add-ons that these settings switch on."""
        return [self.main_part, *(part for part in self.add_ons if list(part.outputs(self)))]

    def seen(self, results: Results[Self]) -> Seen:
        return self.main_part.seen(results)

    @property
    def linkage_columns(self) -> list[str]:
        """The column that numbers the source's stacked linkages, if it has such."""
        return []

    @property
    def group_columns(self) -> list[str]:
        """The source's columns that tell one fit from another."""
        return self.by

    def leading_columns(self) -> list[Column]:
        return Role.GROUP.columns(self.group_columns, "The group's value of {name}.")

    @property
    def outputs(self) -> dict[str, Output]:
        """The result tables that these settings give, by suffix."""
        leading = self.leading_columns()
        return {
            each.suffix: replace(each, columns=[*leading, *each.columns]) if each.grouped else each
            for part in (self.main_part, *self.add_ons)
            for each in part.outputs(self)
        }

    def result_tables(self, fitted: object) -> Tables:
        """Every part's tables, each with its declaration."""
        built: dict[str, ResultTable] = {}
        for part in self.parts():
            built |= part.tables(self, fitted)
        outputs = self.outputs
        declared = {suffix: output.names() for suffix, output in outputs.items()}
        assert {suffix: list(table.frame) for suffix, table in built.items()} == declared
        return {suffix: replace(built[suffix], output=each) for suffix, each in outputs.items()}

    @classmethod
    def parse(cls, given: object, where: str) -> Self:
        if isinstance(given, Mapping):
            refuse_comparing_partitions(given, given.get("partition"), where)
        analysis = super().parse(given, where)
        for output in analysis.outputs.values():
            if name := output.repeated_name():
                raise JobError(
                    f"{where}: the column name {name!r} would stand twice in a result table. Name "
                    "it once in the job or, if it collides with a result column, rename it in the "
                    f"file or in a source query: SELECT {name} AS {name}_1, …"
                )
        return analysis

    def outside_by(self, names: Sequence[str]) -> list[str]:
        """`names` but for those in `by`, which every result table has already."""
        groups = {name.casefold() for name in self.by}
        return [name for name in names if name.casefold() not in groups]


class CodedAnalysis(Analysis):
    """Of a model that reads categories."""

    unknown: OneOrMore[Code] = Field(
        [], description="Values that mean not known, beside NULL and blank."
    )
    real: dict[str, OneOrMore[Code]] | OneOrMore[Code] = Field(
        [],
        description="Values that look like markers but are answers, for all variables or by name.",
    )

    def codes_of(self, name: str) -> Codes:
        """A column's own `codes` table, whatever its case."""
        by_name = {key.casefold(): codes for key, codes in self.codes.items()}
        return by_name.get(name.casefold(), _NO_CODES)

    def codebook(self, name: str) -> Codebook:
        real = listed_for(name, self.real) if isinstance(self.real, dict) else self.real
        return Codebook(name, self.codes_of(name), self.unknown, self.match_case, real=real)


def extracted(
    open_reader: OpenReader, roles: Roles, extract: Callable[[Reader], Extraction]
) -> Extraction:
    """`extract`, counting the sources' rows that are not records as read and excluded."""

    def attempt(roles: Roles) -> Extraction:
        with open_reader(roles) as reader:
            found, others = extract(reader), reader.left_out()
        if not others:
            return found
        note = f"Left out {plural(others, 'row')} of the source, as not being records."
        return replace(
            found,
            rows_read=found.rows_read + others,
            rows_excluded=found.rows_excluded + others,
            notes=(*found.notes, note),
        )

    try:
        return attempt(replace(roles, trusting=True))
    except SecondLook:
        return attempt(roles)


def refuse_comparing_partitions(given: Mapping[str, Any], partition: object, where: str) -> None:
    """Before the other checks, whose advice to add the column to `by` would not be enough."""
    names = {str(name).casefold() for name in as_list(partition or [])}
    for entry in as_list(given.get("compare")):
        if isinstance(entry, Mapping) and str(over := entry.get("over")).casefold() in names:
            raise JobError(
                f"{where}: compare cannot run over the partition {over!r}, because each run reads "
                f'just one value of it. Add an analysis that reads them all, with by = "{over}" '
                "and no partition, and compare there."
            )


def position(name: str, names: Sequence[str], setting: str, kind: str = "variables") -> int:
    """Where `name` stands among the job's column `names`, whatever its case. For validators."""
    folded = [known.casefold() for known in names]
    if name.strip().casefold() not in folded:
        raise ValueError(f"{setting}: {name!r} is not one of the {kind}. {nearest(name, names)}")
    return folded.index(name.strip().casefold())
