"""Some of an analysis's result tables, with all that is said about them."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from sqlalchemy import Select

from ..outputs.blocks import Item, Section, Series
from ..outputs.declaration import Output
from ..outputs.result_table import ResultTable
from ..outputs.seen import Seen
from ..sources.linked import Linked
from .fits import Estimated
from .joining import Joining
from .results import Described, Results

# Result tables by suffix: "fit" is published as NAME_fit.
Tables = Mapping[str, ResultTable]


class Feeding(dict[str, ResultTable]):
    """A link's tables, with what it passes on to later analyses, given its name."""

    def __init__(self, tables: Tables, linked: Callable[[str], Linked]) -> None:
        super().__init__(tables)
        self.linked = linked


S = TypeVar("S", bound=Described, contravariant=True)  # the settings
F = TypeVar("F", contravariant=True)  # what the model's fit hands over


def _nothing(*given: object) -> tuple[()]:
    return ()


@dataclass(frozen=True, kw_only=True)
class Part(Generic[S, F]):
    """A part that declares no output for some settings is switched off, and is asked no more."""

    # For a run.
    outputs: Callable[[S], Iterable[Output]]  # without the group columns
    tables: Callable[[S, F], Tables]
    compared: Callable[[S, F], Iterable[Estimated]] = _nothing  # what `compare` takes
    join: Callable[[S, Joining], Select[Any]] | None = None  # what `emfit sql --join` prints

    # For readers, from the result tables alone.
    # What the job asked for, the most telling first. The findings, plot and table are made of them.
    series: Callable[[Results[S]], Iterable[Series]] = _nothing
    # Findings that no one series gives. They stand before those of the part's series.
    findings: Callable[[Results[S]], Iterable[str]] = _nothing
    prominence: int = 0  # the series and findings of a higher one come first
    # Any table that was asked for and is no series. With `--detail`, `details` takes its place.
    answer: Callable[[Results[S]], Iterable[Item]] = _nothing
    details: Callable[[Results[S]], Iterable[Section]] = _nothing
    methods: Callable[[Results[S]], Iterable[str]] = _nothing  # sentences of that paragraph


@dataclass(frozen=True, kw_only=True)
class MainPart(Part[S, F]):
    """A model's own tables, with what is said once of the whole analysis."""

    seen: Callable[[Results[S]], Seen]  # the real records behind the results, to share them safely
    overview: Callable[[Results[S]], str]  # how much data there was; reads on after "From"
    cautions: Callable[[Results[S]], Iterable[str]] = _nothing  # they close the findings
