"""What the runner asks of every model, and the keys that all models share."""

from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any

import pandas as pd
from pydantic import Field
from sqlalchemy import Select

from emfit.loop import Progress

from ..errors import nearest
from ..outputs.result_table import ResultTable
from ..sources.files.file_source import FileSource
from ..validation import OneOrMore, Settings

if TYPE_CHECKING:
    from ..sources.reader import Reader

# A table, view, .sql file, query or data file; from Python, a DataFrame too.
SourceSpec = str | FileSource | pd.DataFrame

# Result tables by suffix: "fit" is published as NAME_fit.
Tables = Mapping[str, ResultTable]


@dataclass(frozen=True)
class Extraction:
    """All that an analysis needs from the database, checked. Fitting holds no connection."""

    rows_read: int
    rows_excluded: int
    rows_used: int
    input_hash: str  # of what was read, whatever its order
    notes: tuple[str, ...]  # sentences worth telling the user, such as merged spellings
    fit: Callable[[Progress | None], Tables]


class Analysis(Settings):
    """One `[analysis.NAME]` table of the job file."""

    model: str
    source: SourceSpec
    by: OneOrMore[str] = Field(default_factory=list)
    match_case: bool = False
    tolerance: Annotated[float, Field(gt=0, lt=1)] | None = None
    max_iterations: Annotated[int, Field(ge=1)] | None = None
    confidence: Annotated[float, Field(gt=0, lt=1)] = 0.95
    seed: Annotated[int, Field(ge=0, lt=2**63)] = 0
    trace: bool = False
    covariance: bool = False
    history: bool = False

    @abstractmethod
    def queries(self, reader: "Reader") -> Mapping[str, Select[Any]]:
        """The SQL that `extract` sends, by what it is for. Runs none of it."""

    @abstractmethod
    def extract(self, reader: "Reader") -> Extraction:
        """Read and check the input, or raise a JobError or DataError."""

    def outside_by(self, names: Sequence[str]) -> list[str]:
        """`names` but for those in `by`, which every result table has already."""
        groups = {name.casefold() for name in self.by}
        return [name for name in names if name.casefold() not in groups]


def position(name: str, names: Sequence[str], setting: str) -> int:
    """Where `name` stands among the job's column `names`, whatever its case. For validators."""
    folded = [known.casefold() for known in names]
    if name.strip().casefold() not in folded:
        raise ValueError(f"{setting}: {name!r} is not one of the variables. {nearest(name, names)}")
    return folded.index(name.strip().casefold())
