"""Results as a Python caller gets them: DataFrames that show as a summary, and can be plotted."""

from dataclasses import replace
from html import escape
from typing import TYPE_CHECKING

import pandas as pd

from ..errors import JobError
from ..models.describing import description
from ..models.results import PAGE, TERMINAL, Results
from ..outputs.blocks import Item, Note, Plot, SideBySide
from ..run_report import AnalysisReport
from ..sources.linked import LinkedSource
from ..sources.specs import SourceSpec, with_sources

if TYPE_CHECKING:
    from .report.canvas import Drawing


class Tables(dict[str, pd.DataFrame]):
    """The result tables by suffix: `tables["estimates"]`, or `tables.estimates`."""

    def __init__(self, report: AnalysisReport, detail: bool = False) -> None:
        super().__init__(report.tables)
        self.detail = detail  # whether the summary has every table
        self.notes = report.notes  # what a command would have remarked, such as merged spellings
        self.rows_excluded = report.rows_excluded or 0
        # Without their sources, so that results which are saved hold no copy of the input.
        self._settings = with_sources(report.settings, _without_rows)
        if isinstance(source := self._settings.source, LinkedSource):
            bare = source.model_copy(update={"result": None})
            self._settings = self._settings.model_copy(update={"source": bare})
        self._frames = report.frames

    def __getattr__(self, name: str) -> pd.DataFrame:
        if name not in self:
            raise AttributeError(f"There is no table {name!r}. The tables are {', '.join(self)}.")
        return self[name]

    def plots(self) -> list["Drawing"]:
        """The detailed report's plots, the leading one first. Each has its matplotlib `figure`."""
        try:
            from .report.plots import draw
        except ModuleNotFoundError:
            raise JobError(
                'Plots need matplotlib. Install emfit with its extra "report".'
            ) from None
        results = replace(Results.of(self._settings, self._frames, PAGE), detail=True)
        sections = description.sections(results)
        return [draw(item) for each in sections for item in each.items if isinstance(item, Plot)]

    def plot(self) -> "Drawing":
        """The leading plot: the effects, else the groups, else the estimates."""
        if not (found := self.plots()):
            raise JobError("These results have nothing to plot. Look at their `fit` table.")
        return found[0]

    def _repr_html_(self) -> str:
        results = Results.of(self._settings, self._frames, TERMINAL)
        summary = description.summary(replace(results, detail=self.detail))
        closing = map(Note, [*self.notes, f"Tables: {', '.join(self)}."])
        return "\n".join(map(_html, [*summary, *closing]))


class LinkTables(Tables):
    """A link's tables. Pass them as the data of another function, to analyse the linked records."""

    def __init__(self, report: AnalysisReport, detail: bool = False) -> None:
        super().__init__(report, detail)
        self.report = report

    @property
    def records(self) -> pd.DataFrame:
        """Each source record in each linkage, with `linked` and the columns that are passed on."""
        assert self.report.linked is not None
        return self.report.linked.frame()


def _without_rows(source: SourceSpec) -> SourceSpec:
    return "DataFrame" if isinstance(source, pd.DataFrame) else source


def _html(block: Item) -> str:
    if isinstance(block, Plot):
        return ""
    if isinstance(block, SideBySide):
        return "\n".join(map(_html, block.tables))
    if isinstance(block, Note):
        return f"<p>{'<b>Warning:</b> ' if block.warning else ''}{escape(block.text)}</p>"
    table = pd.DataFrame(block.rows, columns=[*block.header]).to_html(index=False, border=0)
    return f"<h4>{escape(block.title)}</h4>\n{table}\n<p><small>{escape(block.note)}</small></p>"
