"""`NAME_margins`: the shares of some variables, alone or given others."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from ...outputs import frames
from ...outputs.blocks import Heading, Section, Table
from ...outputs.declaration import Output, Role
from ...outputs.standard import estimate_columns
from ..describing.grids import comparison, cut_short
from ..describing.results import Results
from ..describing.sections import plotted
from ..part import Part, Tables
from .completed import Completed
from .counts import levels
from .settings import TableAnalysis


def _outputs(settings: TableAnalysis) -> Iterator[Output]:
    if settings.margins:
        columns = [
            Role.KEY.column("margin", "The margin, as the job writes it."),
            *settings.cell_keys("The level of {name}, or NULL where it is summed out."),
            *estimate_columns(
                "The estimated share, among records with the levels after the bar.",
                "The share among records that have all of the margin's variables.",
            ),
        ]
        yield Output("margins", "The margins, with one row for each of their cells.", columns)


def _tables(settings: TableAnalysis, completed: Completed) -> Tables:
    margins = map(settings.margin, settings.margins)
    blocks = [completed.cells([*margin.variables, *margin.given]) for margin in margins]
    names = pd.Categorical(settings.margins, settings.margins)
    keys: frames.Keys = {
        "margin": names.repeat([block.shape[1] for block in blocks]),
        **completed.keys(np.hstack(blocks)),
    }
    values = {
        column: np.hstack([getattr(margin, column) for margin in completed.fit.margins])
        for column in frames.ESTIMATE_COLUMNS
    }
    return {"margins": frames.grid_table(completed.observed.groups, keys, values)}


def _brief(results: Results[TableAnalysis]) -> Iterator[Table]:
    frame, order = results.tables["margins"], levels(results)
    for margin in results.settings.margins:
        rows, parts = frame[frame["margin"] == margin], results.settings.margin(margin)
        # What is conditioned on comes first, so that each distribution's rows stand together.
        kept = [list(order)[at] for at in (*parts.given, *parts.variables)]
        excerpt = cut_short(results, results.excerpt(rows, {name: order[name] for name in kept}))
        yield comparison(results, f"Margin: {margin}", excerpt, excerpt.rows[kept], True)


def _sections(results: Results[TableAnalysis]) -> list[Section]:
    return [Section(Heading.ESTIMATES, plotted(results, *_brief(results)))]


MARGINS = Part(outputs=_outputs, tables=_tables, brief=_brief, sections=_sections)
