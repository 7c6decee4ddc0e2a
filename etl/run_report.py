"""What a run returns."""

from dataclasses import dataclass, field

import pandas as pd

from .analyses.base import Analysis
from .errors import EmfitError


@dataclass(frozen=True)
class AnalysisReport:
    name: str
    settings: Analysis
    run_id: str | None = None  # None where nothing was recorded
    error: EmfitError | None = None
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)  # by suffix: "fit", "estimates"
    published: tuple[str, ...] = ()  # the names of the tables written
    notes: tuple[str, ...] = ()
    rows_read: int | None = None
    rows_excluded: int | None = None
    rows_used: int | None = None


@dataclass(frozen=True)
class RunReport:
    job: str
    target: str | None  # where the results went, without secrets
    analyses: tuple[AnalysisReport, ...]
