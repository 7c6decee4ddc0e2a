"""`NAME_margins`: the shares of some variables, alone or given others."""

from collections.abc import Iterator

from emfit.crosstab.quantities import margin_shares

from ...outputs import frames
from ...outputs.blocks import Heading, Section, Series, Table, in_words
from ...outputs.declaration import Output, Role
from ...outputs.standard import estimate_columns
from ..describing.grids import cut_short, estimate_listing
from ..fits import Estimated
from ..part import Part, Tables
from ..results import Results
from .completed import CompletedTable
from .counts import levels
from .settings import TableAnalysis
from .summary import share_series


def _outputs(settings: TableAnalysis) -> Iterator[Output]:
    if settings.margins:
        columns = [
            Role.KEY.column("margin", "The margin, as the job writes it."),
            *settings.cell_keys("The level of {name}, or NULL where it is summed out."),
            *estimate_columns(
                "The estimated share, among records with the levels after the bar.",
                "The share among records that have all of the margin's variables."
                + settings.naive.caveat,
            ),
        ]
        description = "The margins, with one row for each of their cells."
        yield Output("margins", description, columns, rests_on=settings.share_basis)


def _tables(settings: TableAnalysis, completed: CompletedTable) -> Tables:
    pieces: list[frames.Piece] = [
        ({"margin": each.name, **each.keys}, each.estimates)
        for each in _compared(settings, completed)
    ]
    return {"margins": frames.pieces_table(completed.groups, pieces)}


def _compared(settings: TableAnalysis, completed: CompletedTable) -> Iterator[Estimated]:
    for text, estimates in zip(settings.margins, completed.fit.margins, strict=True):
        margin = settings.margin(text)
        keys = completed.keys(completed.cells([*margin.variables, *margin.given]))
        yield Estimated(text, margin_shares(completed.shape, margin), estimates, keys)


def _listed(results: Results[TableAnalysis]) -> Iterator[Table]:
    frame, order = results.tables["margins"], levels(results)
    for margin in results.settings.margins:
        rows, parts = frame[frame["margin"] == margin], results.settings.margin(margin)
        # What is conditioned on comes first, so that each distribution's rows stand together.
        kept = [list(order)[at] for at in (*parts.given, *parts.variables)]
        excerpt = cut_short(results, results.excerpt(rows, {name: order[name] for name in kept}))
        sides = (
            in_words(results.label(list(order)[at]) for at in side)
            for side in (parts.variables, parts.given)
        )
        title = " by ".join(filter(None, sides))
        yield estimate_listing(results, f"Margin: {title}", excerpt, excerpt.rows[kept], True)


def _series(results: Results[TableAnalysis]) -> Iterator[Series]:
    frame, names = results.tables["margins"], results.settings.table_variables
    for margin in results.settings.margins:
        parts = results.settings.margin(margin)
        shown, given = ([names[at] for at in side] for side in (parts.variables, parts.given))
        yield from share_series(results, frame[frame["margin"] == margin], shown, given)


MARGINS = Part(
    outputs=_outputs,
    tables=_tables,
    compared=_compared,
    series=_series,
    details=lambda results: [Section(Heading.ESTIMATES, list(_listed(results)))],
)
