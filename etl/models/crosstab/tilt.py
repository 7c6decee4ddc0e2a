"""`NAME_sensitivity`: the estimates if one variable's gaps are not random."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from emfit.crosstab import CrosstabFit

from ...outputs import frames
from ...outputs.blocks import (
    MAX_LINES,
    Heading,
    Section,
    Table,
    TiltPlot,
    in_words,
    labels,
    percent,
)
from ...outputs.declaration import Basis, Needs, Output, Role
from ..describing.grids import cut_short, listing
from ..part import Part, Tables
from ..results import Excerpt, Results
from ..table.completed import CompletedTable
from ..table.counts import levels
from .settings import CrosstabSettings


def _outputs(settings: CrosstabSettings) -> Iterator[Output]:
    if settings.tilt:
        columns = [
            *settings.cell_keys(),
            Role.KEY.column("odds", "The factor on the level's odds where it is unknown."),
            Role.ESTIMATE.column("estimate", "The cell's share under those odds.", Needs.PATTERNS),
        ]
        description = "The tilted estimates, with one row for each cell and odds."
        yield Output("sensitivity", description, columns, rests_on=Basis())


def _tables(settings: CrosstabSettings, completed: CompletedTable[CrosstabFit]) -> Tables:
    assert settings.tilt and completed.fit.sensitivity is not None
    odds = settings.tilt.odds
    keys = completed.keys(completed.cells().repeat(len(odds), axis=1))
    estimate = completed.fit.sensitivity.transpose(0, 2, 1)
    values = {"odds": np.broadcast_to(odds, estimate.shape), "estimate": estimate}
    return {"sensitivity": frames.grid_table(completed.groups, keys, values)}


def _tilted(results: Results[CrosstabSettings]) -> tuple[Excerpt, pd.DataFrame]:
    """Rows of the estimates table, and each one's estimate (rows, odds) under every tilt."""
    order = levels(results)
    excerpt = cut_short(results, results.excerpt(results.tables["estimates"], order), "estimate")
    frame = results.tables["sensitivity"]
    cells = [name for name in frame if name not in ("odds", "estimate")]
    by_odds = {1.0: excerpt.rows["estimate"].to_numpy()}
    for odds in frame["odds"].unique():
        rows = frame[frame["odds"] == odds]
        found = excerpt.rows[cells].merge(rows, how="left", on=cells).drop_duplicates(cells)
        by_odds[odds] = found["estimate"].to_numpy()
    return excerpt, pd.DataFrame(dict(sorted(by_odds.items())), dtype=float)


def _listed(results: Results[CrosstabSettings]) -> list[Table]:
    excerpt, by_odds = _tilted(results)
    tilt = results.settings.tilt
    assert tilt
    spaced = np.unique(np.linspace(0, by_odds.shape[1] - 1, results.room.max_columns).round())
    columns = {
        f"x{odds:g}": [percent(value) for value in by_odds[odds]]
        for odds in by_odds.columns[spaced.astype(int)]
    }
    title = f"If the odds of {results.cell({tilt.variable: tilt.level})} differ where it is unknown"
    if tilt.where:
        title += f", and {results.cell(tilt.where)}"
    return [listing(results, title, excerpt, excerpt.rows[list(levels(results))], columns)]


def _answer(results: Results[CrosstabSettings]) -> list[Table]:
    """With effects, the findings say how far the tilt would have to go."""
    is_wanted = not results.settings.effects and len(results.tables["sensitivity"])
    return _listed(results) if is_wanted else []


def _details(results: Results[CrosstabSettings]) -> list[Section]:
    if results.tables["sensitivity"].empty:
        return []
    excerpt, by_odds = _tilted(results)
    cells = labels(excerpt.rows[results.settings.variables])
    # The cells that the tilt moves most are the ones worth a line.
    moved = (by_odds.max(axis=1) - by_odds.min(axis=1)).nlargest(MAX_LINES).index.sort_values()
    names = [
        ": ".join(filter(None, [excerpt.names[excerpt.rows.index[at]], cells[at]])) for at in moved
    ]
    which = "Each cell" if len(moved) == len(cells) else f"The {len(moved)} cells that move most"
    caption = f"{which}, as {results.heading(results.settings.variables)}."
    plot = TiltPlot(names, by_odds.loc[moved], caption=caption)
    return [Section(Heading.SENSITIVITY, [plot, *_listed(results)])]


def _methods(results: Results[CrosstabSettings]) -> Iterator[str]:
    if tilt := results.settings.tilt:
        among = f"with {results.cell(tilt.where)} " if tilt.where else ""
        factors = in_words((f"{odds:g}" for odds in tilt.odds), 30)
        yield (
            f"As a sensitivity analysis, the odds of {tilt.variable} = {tilt.level} among records "
            f"{among}that lack it were multiplied by {factors}."
        )


TILT = Part(outputs=_outputs, tables=_tables, answer=_answer, details=_details, methods=_methods)
