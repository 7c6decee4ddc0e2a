"""Each group's status, and the sentences that go with it."""

import numpy as np

from ..arrays import Bools, Texts
from ..counts import Maximum
from ..counts.sampling import NO_SPREAD, sampling_df
from ..effects.fitted import AT_ZERO, LEFT_EMPTY, TOO_FEW
from ..results import Notes, reasons, statuses
from .checks import CELLS_WITH_ERRORS, wants_errors
from .results import TableEstimates
from .sample import Sample


def diagnose(
    sample: Sample, fit: Maximum, observed: Maximum, reported: TableEstimates, notes: Notes
) -> tuple[Texts, Texts]:
    """Status and reason, (groups,) each. `observed` is the fit to the real counts alone."""
    converged = fit.converged & observed.converged
    unidentified = observed.unidentified | sample.outweighed
    status = statuses(sample.empty, ~converged, unidentified, observed.on_boundary)
    options, counts = sample.table.options, sample.counts
    remedy = 'Use method = "auto", or raise' if options.method == "em" else "Raise"
    outcome = "The estimates rest on the `prior`." if options.prior else LEFT_EMPTY
    held_up = "The records alone put a cell at zero; only the pseudo-counts hold it up."
    at_zero = held_up if sample.pseudo.any() else AT_ZERO
    sentences: Notes = [
        (sample.empty, f"No record{' with weight' if counts.design else ''} has a known value."),
        (~sample.empty & ~converged, f"The maximum was not reached. {remedy} `max_iterations`."),
        (converged & sample.outweighed, _outweighed(bool(options.prior))),
        (converged & unidentified & ~sample.outweighed, f"{TOO_FEW} {outcome}"),
        (converged & ~unidentified & observed.on_boundary, at_zero),
    ]
    return status, reasons([*sentences, *on_errors(sample, converged, reported), *notes])


def on_errors(sample: Sample, converged: Bools, reported: TableEstimates) -> Notes:
    """Why some of the `reported` estimates have no standard error."""
    options, counts = sample.table.options, sample.counts
    sentences: Notes = []
    if counts.design is not None:
        one_unit = sampling_df(counts) <= 0
        whole = "The group lies in one sampling unit, so it has no standard errors."
        sentences.append((converged & one_unit, whole))
        if wants_errors(sample.table.cells, options):
            every = reported.side_by_side
            bare = np.isnan(every.std_error) & ~np.isnan(every.estimate)
            sentences.append((np.any(bare, axis=1) & ~one_unit, NO_SPREAD))
    if options.standard_errors is None and not wants_errors(sample.table.cells, options):
        large = f"Past {CELLS_WITH_ERRORS:,} cells, standard errors need `standard_errors = true`."
        sentences.append((converged, large))
    return sentences


def _outweighed(prior: bool) -> str:
    outcome = "the estimates rest on the `prior`" if prior else "it has no estimates"
    return f"The pseudo-counts outweigh this group's records, so {outcome}. Use smaller ones."
