"""`NAME_outcome`: the means, medians and totals of the numbers, by completed category."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from itertools import islice, product
from typing import Any

import numpy as np
import pandas as pd

from emfit.arrays import Bools
from emfit.results import Estimates, Outcome, Status

from ...outputs import frames
from ...outputs.blocks import Heading, Section, Series, Standing, Table, Unit
from ...outputs.declaration import Basis, Output, Role
from ...outputs.standard import OUTCOME_STATISTICS, estimate_columns, statistic_basis
from ...values.columns import positions
from ..describing import grids
from ..describing.status import HARMLESS
from ..fits import Estimated
from ..part import Part, Tables
from ..results import Results, places
from .completed import CompletedTable
from .counts import levels
from .settings import TableAnalysis

_FEW, _MAX_SERIES = 4, 25
_VARIABLE = "variable"
_BLANK = (
    "Too few records here have a value of {}, so some of its means are left empty. Merge small "
    "groups or levels, or leave out those that lack it."
)
_BLANK_OVERALL = (
    "Too few records, in all or in some group, have a value of {}, so some of its means are left "
    "empty. Leave out any group that lacks it."
)


def _outputs(settings: TableAnalysis) -> Iterator[Output]:
    if settings.number_columns:
        variable = Role.KEY.column(_VARIABLE, "The outcome, or one of `numeric`.")
        columns = [
            *([variable] if settings.numeric else []),
            Role.KEY.column("margin", "One variable, or one of `margins` as the job writes it."),
            *settings.cell_keys("The level of {name}, or NULL where it is summed out."),
            Role.KEY.column("statistic", "mean, median or, for the outcome, total."),
            *estimate_columns(
                "That statistic of the number, among the records in the completed cell.",
                "The same among records that have the number and the margin's variables. A total "
                f"is scaled up to all records.{settings.naive.caveat}",
            ),
        ]
        description = "The numbers, with one row for each cell of a margin and statistic."
        yield Output("outcome", description, columns, rests_on=partial(_basis, settings))


def _basis(settings: TableAnalysis, row: Mapping[str, Any]) -> Basis:
    basis = statistic_basis(row, settings.table_variables, row["statistic"])
    if (name := row.get(_VARIABLE, settings.outcome)) == settings.outcome:
        return basis
    variables = [*(basis.variables or ()), name]
    return replace(basis, variables=variables, of_outcome=False, is_amount=True)


def _margins(settings: TableAnalysis) -> dict[str, tuple[int, ...]]:
    """Each variable alone, then each of `margins` with what it is given."""
    kept: dict[str, tuple[int, ...]] = {
        name: (at,) for at, name in enumerate(settings.table_variables)
    }
    asked = ((text, settings.margin(text)) for text in settings.margins)
    return kept | {text: tuple(sorted([*each.variables, *each.given])) for text, each in asked}


def _tables(settings: TableAnalysis, completed: CompletedTable) -> Tables:
    pieces: list[frames.Piece] = []
    for number, (margin, kept) in product(settings.number_columns, _margins(settings).items()):
        found = completed.statistics(kept, _position(settings, number))
        estimates = Estimates.joined([each.estimates for each in found], axis=1)
        # Each cell's statistics stand together.
        cells = completed.cells(kept)
        cell, at = np.indices((cells.shape[1], len(found))).reshape(2, -1)
        keys: frames.SomeKeys = {
            **({_VARIABLE: number} if settings.numeric else {}),
            "margin": margin,
            **completed.keys(cells[:, cell]),
            "statistic": frames.key_column([each.name for each in found])[at],
        }
        pieces.append((keys, estimates[:, at * cells.shape[1] + cell]))
    return {"outcome": frames.pieces_table(completed.groups, pieces)}


def flag_blank_means(settings: TableAnalysis, completed: CompletedTable, ended: Outcome) -> Outcome:
    """`ended`, with `unidentified` for each row of results in which some records have no mean.

    The table of categories may be well determined where a number is not.
    """
    status, reason = ended.status.copy(), ended.reason.copy()
    for number in settings.number_columns:
        for row in np.flatnonzero(_lacks_a_mean(settings, completed, number)):
            if status[row] in HARMLESS:
                status[row], reason[row] = Status.UNIDENTIFIED, None
            is_overall = row >= len(completed.observed.groups)
            why = (_BLANK_OVERALL if is_overall else _BLANK).format(number)
            reason[row] = f"{reason[row] or ''} {why}".strip()
    return replace(ended, status=status, reason=reason)


def _lacks_a_mean(settings: TableAnalysis, completed: CompletedTable, number: str) -> Bools:
    """For each row of results. A cell with no record in it has no mean to lack."""
    n, table = completed.fit.outcome.n, completed.fit.cells.estimate
    records = (n[:, None] * table).reshape(len(n), *completed.shape)
    lacks = np.zeros(len(n), bool)
    for kept in _margins(settings).values():
        mean, *_ = completed.statistics(kept, _position(settings, number))
        others = tuple(at + 1 for at in range(len(completed.shape)) if at not in kept)
        has_records = records.sum(others).reshape(len(n), -1).round() > 0
        lacks |= np.any(np.isnan(mean.estimates.estimate) & has_records, axis=1)
    return lacks


def _position(settings: TableAnalysis, number: str) -> int | None:
    return None if number == settings.outcome else settings.model_columns.index(number)


def _compared(settings: TableAnalysis, completed: CompletedTable) -> list[Estimated]:
    margins = dict.fromkeys(_margins(settings).values() if settings.outcome else ())
    return [each for kept in margins for each in completed.statistics(kept)]


def _shown(results: Results[TableAnalysis]) -> dict[str, list[str]]:
    """The margins with their variables: those asked for, then the exposures, then the rest."""
    settings, names = results.settings, results.settings.table_variables
    margins = {text: [names[at] for at in kept] for text, kept in _margins(settings).items()}
    exposures = [names[settings.variable(each.exposure, "effects")] for each in settings.effects]
    return {text: margins[text] for text in (*settings.margins, *exposures, *margins)}


def _headline(settings: TableAnalysis) -> list[str]:
    """The number that the job is about, if any. An adjuster or a helper is only in the table."""
    serving = [*settings.auxiliary, *(name for each in settings.effects for name in each.adjust)]
    asked = [name for name in settings.number_columns if not positions(serving, name)]
    return [*settings.outcome_columns, *asked][:1]


def _rows(results: Results[TableAnalysis], number: str, margin: str) -> pd.DataFrame:
    frame, order = results.tables["outcome"], levels(results)
    rows = frame[frame["margin"] == margin]
    if results.settings.numeric:
        rows = rows[rows[_VARIABLE] == number]
    wanted = {name: order[name] for name in _shown(results)[margin]}
    found = places(rows, {**wanted, "statistic": OUTCOME_STATISTICS})
    return results.in_order(rows.iloc[np.lexsort(found[::-1])])


def _series(results: Results[TableAnalysis]) -> Iterator[Series]:
    """The means in the cells of the first margin. Beside an effect on them, they are context."""
    settings = results.settings
    margin, variables = next(iter(_shown(results).items()))
    is_context = not settings.margins and not all(each.event for each in settings.effects)
    for number in _headline(settings):
        rows = _rows(results, number, margin)
        cells = rows[rows["statistic"] == "mean"].groupby(variables, sort=False, observed=True)
        standing = Standing.STATED if len(cells) <= _FEW else Standing.LISTED
        for cell, each in islice(cells, _MAX_SERIES):
            people = results.people(dict(zip(variables, cell, strict=True)))
            yield Series(
                f"mean of {results.label(number)} for {people}",
                each,
                Unit.NUMBER,
                results.symbol(number),
                Standing.CONTEXT if is_context else standing,
                axis=number,
            )


def _table(results: Results[TableAnalysis], number: str, margin: str) -> Table:
    rows, note = grids.first_rows(results, _rows(results, number, margin))
    variables, name = _shown(results)[margin], results.label(number)
    keys = {results.label(each): [results.level(each, x) for x in rows[each]] for each in variables}
    keys["statistic"] = list(rows["statistic"])
    series = Series(name, rows, Unit.NUMBER, results.symbol(number))
    values = grids.spelled(results, rows, [series.digits(row) for _, row in rows.iterrows()])
    title = f"{series.heading} by {results.heading(variables)}"
    return grids.by_group(results, title, rows, keys, values, note)


def _details(results: Results[TableAnalysis]) -> list[Section]:
    """Every margin of the outcome, and the first of each other number."""
    settings, margins = results.settings, list(_shown(results))
    tables = [
        _table(results, number, margin)
        for number in settings.number_columns
        for margin in (margins if number == settings.outcome else margins[:1])
    ]
    return [Section(Heading.OUTCOME, tables)]


def _methods(results: Results[TableAnalysis]) -> Iterator[str]:
    yield "Intervals for means allowed for skewness, and medians were interpolated."


OUTCOME = Part(
    outputs=_outputs,
    tables=_tables,
    compared=_compared,
    prominence=1,
    series=_series,
    details=_details,
    methods=_methods,
)
