"""A crosstab that a numeric outcome has joined, so that it informs every estimate."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..arrays import Floats
from ..counts.quantity import Cells
from ..counts.sums import Counts
from ..effects.bins import MISSING_BAND, Bins
from ..effects.completion import FittedCompletion
from ..effects.estimating import TWO_WAY
from ..effects.layout import Layout
from ..errors import InputError
from ..results import Estimates, Outcome, Status
from .checks import CELLS_WITH_ERRORS
from .completing import CrosstabBasis
from .fitted import FittedCrosstab
from .options import CrosstabOptions, Margin
from .quantities import MarginShares, margin_shares, statistics
from .results import CrosstabFit


def check_outcome(counts: Counts) -> None:
    assert counts.outcome is not None
    if not ((counts.outcome.band != MISSING_BAND) & (counts.weight > 0)).any():
        raise InputError("No record has a value of the outcome. Check that it is the right column.")


def outcome_layout(shape: tuple[int, ...], counts: Counts, margins: Sequence[Margin]) -> Layout:
    """The outcome is summed up for each variable alone, and for each of the `margins`."""
    singles = [(variable,) for variable in range(len(shape))]
    asked = [tuple(sorted([*each.variables, *each.given])) for each in margins]
    return Layout(shape, Bins.of(counts), list(dict.fromkeys([*singles, *asked])))


def with_outcome(alone: CrosstabFit, counts: Counts, options: CrosstabOptions) -> CrosstabFit:
    """`alone` is the fit to the categories of `counts`, which gives the bounds and the statuses."""
    assert isinstance(alone.fitted, FittedCrosstab)
    table, shape = alone.fitted.model.table, alone.shape
    layout = outcome_layout(shape, counts, options.margins)
    basis = CrosstabBasis(alone.fitted, table.given, for_outcome=True)
    fitted = FittedCompletion(layout, basis, counts)

    whole, named = MarginShares(shape, range(len(shape))), statistics(table.variables, options)
    quantities = [*(margin_shares(shape, each) for each in options.margins), *named.values()]
    with_errors = options.standard_errors
    if with_errors is None:
        with_errors = table.cells <= CELLS_WITH_ERRORS or options.covariance
    found = fitted.estimate(*quantities, *[whole] * with_errors)
    shares = fitted.value(Cells())[:, layout.shares] if not with_errors else None
    blank = np.full(alone.cells.naive.shape, np.nan)
    cells = (
        found.pop() if shares is None else Estimates(shares, blank, blank, blank, alone.cells.naive)
    )
    covariance = None
    if options.covariance:
        known = ~np.isnan(cells.std_error)
        covariance = np.concatenate(
            [part.covariance(whole, known[run]) for run, part in fitted.runs()]
        )
    tilted = [fitted.tilted(each).value(whole) for each in basis.tiltings()]
    return replace(
        alone,
        outcome=with_failures(alone.outcome, fitted, cells.estimate),
        cells=cells,
        margins=tuple(found[: len(options.margins)]),
        statistics={
            name: each[:, 0]
            for name, each in zip(named, found[len(options.margins) :], strict=True)
        },
        sensitivity=np.stack(tilted, axis=1) if tilted else None,
        covariance=covariance,
        fitted=fitted,
    )


def with_failures(alone: Outcome, fitted: FittedCompletion, cells: Floats) -> Outcome:
    """How the fit without the outcome ended, and then what became of the completion."""
    status, reason = alone.status.copy(), alone.reason.copy()
    rescued = fitted.two_way & ~np.isnan(cells).any(1)
    status[rescued & (status == Status.UNIDENTIFIED)] = Status.OK
    reason[rescued] = f"The table is sparse, so {TWO_WAY}."
    failed = np.isnan(np.concatenate([theta[:, 0] for _, theta in sorted(fitted.maxima.items())]))
    status[failed] = Status.NOT_CONVERGED
    reason[failed] = "The model with the outcome found no maximum. Use fewer variables or `terms`."
    return replace(alone, status=status, reason=reason)
