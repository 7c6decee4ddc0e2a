"""One batch of groups, from its rows to its statuses and estimates."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from ..arrays import Bools, Floats, Ints, Texts
from ..loop import Run, Stepper, iterate
from ..results import Estimates, Outcome, Trace
from . import tuning
from .batches import Batch
from .blocks import Blocks
from .chains import run_chain, with_inverse_df
from .columns import standardise
from .diagnosis import Findings, singular
from .em import Accelerated, Textbook, robust_start, textbook_start, warm_start
from .estimates import estimates_of, fit_of_complete_rows
from .information import covariance_of, free_parameters
from .model import TModel
from .options import DEFAULTS, Options
from .parameters import Distribution, diagonal, support
from .streams import Streams
from .table import NumericTable

_START_DF = 10.0


@dataclass(frozen=True)
class BatchFit:
    outcome: Outcome
    estimates: Estimates  # (groups, q)
    trace: Trace | None
    model: TModel
    sample: Blocks


# One group's overflow or 0 / 0 becomes NaN, and then its status. It is no cause for a warning.
@np.errstate(all="ignore")
def fit_batch(
    table: NumericTable,
    batch: Batch,
    options: Options,
    keys: Texts,
    advance: Callable[[float], None] = lambda share: None,
) -> BatchFit:
    """`keys` (groups,) name the random streams, and `advance` hears the share done."""
    fixed_df, m = options.fixed_df, table.linkages.count
    columns, sample = standardise(table.values, batch, table.variables, fixed_df, m)
    findings = Findings(columns, sample.together / m, options)
    start = robust_start(sample, np.maximum(fixed_df or _START_DF, sample.least_df))

    run = _maximise(sample, start, options)
    collapsed = (sample.n > 0) & (np.isnan(run.loglik) | singular(run.parameters))
    findings.collapsed(np.flatnonzero(collapsed), run.parameters[collapsed])
    findings.gave_up(np.flatnonzero((sample.n > 0) & ~collapsed & ~run.converged))
    fitted = run.converged & ~collapsed

    df = run.parameters[:, -1]
    at_limit = df != fixed_df if fixed_df else ~sample.df_is_free(df)
    at = Distribution.at(np.where(fitted[:, None], run.parameters, start))
    free = free_parameters(sample, at.df, options.estimates_df) & fitted[:, None]
    covariance = covariance_of(sample, at, free)
    flat = fitted & np.isnan(covariance[:, 0, 0])
    findings.flat(np.flatnonzero(flat))
    fitted &= ~flat

    maximum = run.parameters
    if options.method in ("sem", "mcem"):
        # The maximum only tells whether the chain has settled: the chain starts afresh.
        groups = np.flatnonzero(fitted)
        streams = Streams.of(options.seed, keys[groups], "chain")
        run = _on_groups(
            lambda part: run_chain(part, start[groups], options, streams, advance),
            sample,
            groups,
            start,
        )
        offsets = _offsets(run.parameters, maximum, covariance, free)
        unsettled = fitted & ~(run.converged & (offsets.max(1) <= tuning.SETTLED))
        findings.unsettled(np.flatnonzero(unsettled), offsets[unsettled])
        fitted &= ~unsettled
    findings.at_limit(np.flatnonzero(fitted & at_limit), maximum[fitted & at_limit, -1])

    parameters = np.where(fitted[:, None], run.parameters, start)
    covariance[~fitted] = 0
    complete_df = support(findings.paired) - 1
    covariance, error_df = table.linkages.pooled(sample, at, covariance, complete_df)
    model = TModel(
        table, columns, fitted, parameters, covariance, findings.paired, sample.least_df, keys
    )
    findings.extrapolated(model, sample)
    # Standardising divided each density by the scales of the values in it.
    jacobian = (diagonal(sample.together) * np.log(columns.scale)).sum(1)
    outcome = Outcome(
        findings.status,
        findings.reason,
        np.count_nonzero(batch.source >= 0, axis=1) / m,
        batch.n_complete / m,
        run.iterations,
        np.where(fitted, (run.loglik - jacobian) / m, np.nan),
        options.method,
    )
    trace = run.trace and _in_units(run.trace, model, jacobian)
    naive = fit_of_complete_rows(sample, columns, parameters, fitted, options)
    estimates = estimates_of(model, naive, error_df, options.confidence)
    return BatchFit(outcome, estimates, trace, model, sample)


def _maximise(sample: Blocks, start: Floats, options: Options) -> Run:
    deterministic = options.method in ("auto", "em")
    setting = options.setting if deterministic else DEFAULTS["auto"].__getitem__
    groups = np.flatnonzero(sample.n > 0)

    def run(part: Blocks) -> Run:
        step: Stepper
        if options.method == "em":
            step = Textbook(part, options.estimates_df, setting("tolerance"))
            first = textbook_start(part, start[groups, -1])
        else:
            step = Accelerated(part, options.estimates_df, setting("tolerance"))
            first = warm_start(part, start[groups], options.estimates_df)
        return iterate(step, first, int(setting("max_iterations")), options.trace and deterministic)

    return _on_groups(run, sample, groups, start)


def _on_groups(fit: Callable[[Blocks], Run], sample: Blocks, groups: Ints, start: Floats) -> Run:
    """Fit some of the groups. The others stay at `start`, unconverged."""
    size = len(start)
    whole = Run(
        start.copy(), np.full(size, np.nan), np.zeros(size, int), np.zeros(size, bool), None
    )
    if not len(groups):
        return whole
    part = fit(sample.take(groups))
    whole.parameters[groups], whole.loglik[groups] = part.parameters, part.loglik
    whole.iterations[groups], whole.converged[groups] = part.iterations, part.converged
    return replace(whole, trace=part.trace and replace(part.trace, group=groups[part.trace.group]))


def _offsets(average: Floats, maximum: Floats, covariance: Floats, free: Bools) -> Floats:
    """How far each parameter of a chain's average is from the maximum, in standard errors."""
    errors = np.sqrt(diagonal(covariance))
    errors[:, -1] /= maximum[:, -1] ** 2
    return np.where(free, np.abs(with_inverse_df(average) - with_inverse_df(maximum)) / errors, 0)


def _in_units(trace: Trace, model: TModel, jacobian: Floats) -> Trace:
    units = np.where(support(model.together) > 0, model.columns.units, np.nan)
    parameters = model.columns.origin[trace.group] + units[trace.group] * trace.parameters
    loglik = (trace.loglik - jacobian[trace.group]) / model.columns.linkages
    return replace(trace, loglik=loglik, parameters=parameters)
