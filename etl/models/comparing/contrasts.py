"""`NAME_contrasts`: differences, ratios and trends between groups."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import compress, groupby
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from emfit.counts.contrasts import Compared
from emfit.counts.pairs import Contrast
from emfit.results import Estimates

from ...errors import JobError, listed
from ...outputs import frames
from ...outputs.declaration import OVERALL, Basis, Column, Needs, Output, Role
from ...outputs.result_table import ResultTable
from ...outputs.standard import estimate_columns, statistic_basis
from ..counted import ComparisonSettings, CountAnalysis
from ..describing import contrasts as describing
from ..fits import Estimated, GroupFits, HasFits, blanked
from ..part import Part, Tables
from .pairing import Pairing, pairings

S = TypeVar("S", bound=CountAnalysis)
F = TypeVar("F", bound=HasFits)
# What a row rests on, if it is not a statistic of the cell that its keys name.
RestsOn = Callable[[S, Mapping[str, Any]], Basis | None]


def contrasts_part(
    keys: Callable[[S], Sequence[Column]], rests_on: RestsOn[S] = lambda settings, row: None
) -> Part[S, F]:
    """Compares whatever the model's parts offer as `compared`, whose key columns are `keys`."""
    return Part(
        outputs=partial(_outputs, keys, rests_on),
        tables=partial(_tables, keys),
        prominence=1,
        findings=describing.contrasts_findings,
        series=describing.contrasts_series,
        answer=describing.contrasts_answer,
        details=describing.contrasts_details,
        methods=describing.contrasts_methods,
    )


def _outputs(
    keys: Callable[[S], Sequence[Column]], rests_on: RestsOn[S], settings: S
) -> Iterator[Output]:
    if settings.compare:
        columns = [
            Role.KEY.column("over", "The column whose values are compared."),
            Role.KEY.column("versus", "The value compared with, or overall. NULL for a trend."),
            Role.KEY.column(
                "quantity", "estimate for a share, else a margin, statistic or effect."
            ),
            *keys(settings),
            Role.KEY.column("measure", "difference, ratio or trend."),
            *estimate_columns(
                "This group less, or divided by, `versus`. A trend is the change for one unit or, "
                "for a ratio, the factor.",
                "The same contrast of the naive values.",
            ),
            Role.ESTIMATE.column(
                "p_value", "Two-sided, against no difference or no trend.", Needs.CELLS
            ),
        ]
        description = "Groups compared, with one row for each group, quantity and measure."
        variables = [key.name for key in keys(settings)]

        def basis(row: Mapping[str, Any]) -> Basis:
            own = rests_on(settings, row) or statistic_basis(row, variables, row["quantity"])
            return replace(own, along=row["over"], versus=row["versus"])

        yield Output("contrasts", description, columns, rests_on=basis)


def _tables(keys: Callable[[S], Sequence[Column]], settings: S, fitted: HasFits) -> Tables:
    fits, names = fitted.fits, [column.name for column in keys(settings)]
    offered = [each for part in settings.parts() for each in part.compared(settings, fitted)]
    planned = [
        (pairing, some)
        for comparisons, some in _as_asked(settings, offered)
        for pairing in pairings(settings, fits.groups, comparisons)
        if pairing.to != "trend" or any(each.has_trend for each in some)
    ]
    if not planned:
        raise JobError("compare.of: a ratio has no trend. Name a share, or use a `baseline`.")
    rows = sum(
        2 * len(pairing.rows) * each.estimates.estimate.shape[1]
        for pairing, some in planned
        for each in some
    )
    frames.refuse_long_table(rows, "The contrasts", "Use fewer groups, or name a few with `of`.")
    pieces = [_frame(settings, fits, pairing, some, names) for pairing, some in planned]
    frame = pd.concat(pieces, ignore_index=True)
    texts = dict.fromkeys(("over", "versus", "quantity", *names, "measure"), "category")
    return {"contrasts": ResultTable(frame.astype(texts), fits.groups.types)}


def _as_asked(
    settings: CountAnalysis, offered: Sequence[Estimated]
) -> Iterator[tuple[list[ComparisonSettings], list[Estimated]]]:
    """The quantities that the same comparisons ask for, after those comparisons."""
    known = list(dict.fromkeys(each.name for each in offered))
    for comparison in settings.compare:
        for name in comparison.of:
            if not any(map(comparison.model_copy(update={"of": [name]}).names, known)):
                raise JobError(
                    f"compare.of: there is no quantity {name!r}. Choose from {listed(known, 30)}."
                )
    wanted: dict[tuple[bool, ...], list[Estimated]] = {}
    for each in offered:
        asks = tuple(not x.of or x.names(each.name) for x in settings.compare)
        wanted.setdefault(asks, []).append(each)
    return ((list(compress(settings.compare, asks)), some) for asks, some in wanted.items())


def _frame(
    settings: CountAnalysis,
    fits: GroupFits,
    pairing: Pairing,
    offered: Sequence[Estimated],
    names: Sequence[str],
) -> pd.DataFrame:
    by_fit = groupby(offered, lambda each: each.fits or fits)
    found = [x for own, some in by_fit for x in _contrasts(settings, own, pairing, list(some))]
    pieces: list[frames.Piece] = [
        ({"quantity": each.name, **each.keys, "measure": measure}, contrast.estimates)
        for each, measure, contrast in found
    ]
    keys = frames.joined_keys(["quantity", *names, "measure"], pieces)
    row, key = np.indices((len(pairing.rows), len(keys["measure"]))).reshape(2, -1)
    estimates = Estimates.joined([each for _, each in pieces], axis=1)
    blank = [pairing.over] if pairing.to == "trend" else []  # as it spans all their values
    columns = {
        **fits.groups.columns(pairing.rows[row]),
        **blanked(fits.groups, np.full(len(row), -1), blank),
        "over": pd.Categorical([pairing.over]).repeat(len(row)),
        "versus": pairing.versus[row],
        **{name: column[key] for name, column in keys.items()},
        **{name: values.ravel() for name, values in vars(estimates).items()},
        "p_value": np.hstack([contrast.p_value for *_, contrast in found]).ravel(),
    }
    return pd.DataFrame(columns, copy=False)


def _contrasts(
    settings: CountAnalysis, fits: GroupFits, pairing: Pairing, offered: Sequence[Estimated]
) -> Iterator[tuple[Estimated, str, Contrast]]:
    """Each quantity with each measure that means something for it."""
    shared = fits.for_covariances
    rows = shared.fitted if pairing.over in settings.by else shared.rows
    if pairing.to == OVERALL:
        together = fits.pooling(pairing.family)
        shared_together = together if shared is fits else shared.pooling(pairing.family)
    for each in offered:
        quantity = each.quantity
        compared = (each.compared_by or Compared)(
            rows, quantity, each.estimates[: len(pairing.family)]
        )
        if pairing.to == "trend":
            if quantity.additive:
                yield each, "trend", compared.trend(pairing.family, pairing.x)
            elif each.logged:
                yield each, "trend", compared.factor_trend(each.logged, pairing.family, pairing.x)
            continue
        if pairing.to == OVERALL:
            whole = (
                each.estimate_in(together) if each.estimate_in else together.estimate(quantity)[0]
            )
            pairs = compared.against(shared_together, whole).take(pairing.rows)
        else:
            pairs = compared.pairs(pairing.partner)
        if quantity.additive:
            yield each, "difference", pairs.difference()
        # What is as likely to be negative as positive, such as kappa, has no ratio.
        if not -np.inf < quantity.scale.low < 0:
            yield each, "ratio", pairs.ratio()
