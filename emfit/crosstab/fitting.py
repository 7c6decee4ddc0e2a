"""From a tally of patterns to a completed crosstab."""

from collections.abc import Sequence
from dataclasses import is_dataclass, replace
from typing import Any

import numpy as np

from ..arrays import Floats, Ints
from ..checks import check_counts
from ..counts import Maximum, Solver
from ..counts.coarsening import log_likelihood
from ..counts.fitting import scored
from ..counts.flatness import is_level
from ..counts.linear import chunks
from ..counts.sums import Counts
from ..errors import InputError
from ..loop import Progress
from ..results import Estimates, Outcome, Trace
from .checks import check_options, check_size, wants_errors
from .deviance import model_test
from .diagnosis import diagnose
from .loglinear import LogLinear
from .options import CrosstabOptions, Tilt
from .quantities import Quantity, margin_shares, statistics
from .results import CrosstabFit
from .sample import Sample
from .saturated import Saturated
from .table import Table, Variable
from .uncertainty import Model, Uncertainty


def fit_tally(
    tally: Counts,
    variables: Sequence[Variable],
    patterns: Ints,
    options: CrosstabOptions = CrosstabOptions(),  # noqa: B008
    progress: Progress | None = None,
) -> CrosstabFit:
    """Fit every group of `tally`, whose patterns are rows of `patterns` (patterns, variables).

    Each entry of `patterns` is a row of that variable's codes.
    """
    model, tally = prepare(tally, variables, patterns, options)
    runs = list(chunks(tally.groups, model.width))
    fits = []
    for run, part in tally.split(runs) if len(runs) > 1 else [(runs[0], tally)]:
        fit = _fit_groups(model, Sample(model.table, part))
        if fit.trace:
            fit = replace(fit, trace=replace(fit.trace, group=fit.trace.group + run.start))
        fits.append(fit)
        if progress:
            progress(run.stop, tally.groups)
    return _stacked(fits) if len(fits) > 1 else fits[0]


def prepare(
    tally: Counts, variables: Sequence[Variable], patterns: Ints, options: CrosstabOptions
) -> tuple[Model, Counts]:
    """Check the input, and give the model and the tally in the model's numbering of patterns."""
    sizes = {each.name: len(each.levels) for each in variables}
    if len(sizes) < len(variables):
        raise InputError("A variable is named twice.")
    check_size(sizes, tally.groups, options)
    check_options(variables, options)
    if tally.groups < 1:
        raise InputError("There are no groups to fit.")
    check_counts(tally.n)
    table = Table(variables, np.asarray(patterns), options)
    tally = replace(tally, pattern=table.given[tally.pattern])
    _check_records(table, tally)
    return Saturated(table) if options.terms is None else LogLinear(table, options.terms), tally


def _check_records(table: Table, tally: Counts) -> None:
    if table.options.impossible:
        ruled_out = (table.cells_allowed[tally.pattern] == 0) & (tally.n > 0)
        if ruled_out.any():
            raise InputError(
                f"{tally.n[ruled_out].sum():,.10g} records can only lie in cells that `impossible` "
                f"rules out, such as those with {table.describe(tally.pattern[ruled_out].min())}. "
                "Correct or exclude them, or drop the rule."
            )
    if each_group := table.pseudo_counts(tally.linkages).sum():
        records = np.bincount(tally.group, tally.counted)
        pseudo = each_group * np.count_nonzero(records)
        if pseudo > records.sum():
            keys = " and ".join(
                f"`{key}`" for key in ("add", "prior") if getattr(table.options, key)
            )
            raise InputError(
                f"The {pseudo:,.10g} pseudo-counts from {keys} outweigh the {records.sum():,.10g} "
                "records. Make them smaller, or use fewer variables or groups."
            )


def _fit_groups(model: Model, sample: Sample) -> CrosstabFit:
    table, options = sample.table, sample.table.options
    solver = Solver(options.method, options.tolerance, options.max_iterations, options.trace)
    fit = model.fit(sample.counts, solver)
    plain = model.fit(sample.plain, Solver()) if sample.pseudo.any() else fit
    reporter = _Reporter(model, sample, fit, plain)
    cells = reporter.estimates(Quantity())
    margins = tuple(reporter.estimates(margin_shares(table.shape, m)) for m in options.margins)
    stats = {
        name: reporter.estimates(each)
        for name, each in statistics(table.variables, options).items()
    }
    test, notes = model_test(model, sample, plain)
    status, reason = diagnose(sample, fit, plain, [cells, *margins, *stats.values()], notes)
    loglik = fit.loglik
    if fit is not plain:
        loglik = log_likelihood(sample.plain, table.coarsening.apply(fit.p))
    if trace := fit.trace:
        trace = scored(table.coarsening, sample.plain / sample.linkages, trace)
    outcome = Outcome(
        status, reason, sample.n, sample.complete_cases.sum(1), fit.iterations,
        loglik / sample.linkages, options.method,
    )  # fmt: skip
    lower, upper = sample.bounds()
    return CrosstabFit(
        shape=table.shape,
        outcome=outcome,
        cells=cells,
        bound_lower=lower,
        bound_upper=upper,
        complete_cases=sample.complete_cases,
        statistics={
            name: Estimates(*(column[:, 0] for column in vars(each).values()))
            for name, each in stats.items()
        },
        margins=margins,
        model_test=test,
        sensitivity=_tilted(model, sample, cells.estimate, options.tilt) if options.tilt else None,
        covariance=reporter.covariance(cells) if options.covariance else None,
        trace=trace,
    )


class _Reporter:
    """Gives each quantity its estimates, and blanks those that the data do not determine."""

    def __init__(self, model: Model, sample: Sample, fit: Maximum, plain: Maximum) -> None:
        options = sample.table.options
        # A prior is a request for estimates whatever the data; `add` only smooths them.
        self.judge = fit if options.prior else plain
        usable = fit.converged & plain.converged & (bool(options.prior) | ~sample.outweighed)
        self.p = fit.p if usable.all() else fit.p + np.where(usable, 0, np.nan)[:, None]
        self.naive = sample.naive()
        self.doubtful = np.flatnonzero(self.judge.unidentified | (self.judge is not fit))
        wanted = wants_errors(sample.table.cells, options)
        self.uncertainty = Uncertainty(model, sample, self.p) if wanted else None

    def estimates(self, quantity: Quantity) -> Estimates:
        share = quantity.shares(self.p)
        if self.doubtful.size:
            share, p = share.copy(), self.judge.p[self.doubtful]
            level = is_level(quantity.slopes(p, self.judge.flat[self.doubtful]))
            share[self.doubtful] += np.where(level, 0 * quantity.shares(p), np.nan)
        if self.uncertainty:
            error, lower, upper = self.uncertainty.of(quantity, share)
        else:
            error, lower, upper = np.full((3, *share.shape), np.nan)
        return Estimates(
            quantity.reported(share),
            error * quantity.stretch(share) + 0 * share,
            quantity.reported(lower),
            quantity.reported(upper),
            quantity.reported(quantity.shares(self.naive)),
        )

    def covariance(self, cells: Estimates) -> Floats:
        assert self.uncertainty
        blank = 0 * cells.std_error
        return self.uncertainty.covariance() + blank[:, :, None] + blank[:, None, :]


def _tilted(model: Model, sample: Sample, p: Floats, tilt: Tilt) -> Floats:
    """(groups, odds, cells). A group needs all its cells, since each pattern is divided anew."""
    shape = sample.table.shape
    level = np.indices(shape, sparse=True)[tilt.variable]
    chosen = np.broadcast_to(level == tilt.level, shape).ravel()
    p = p + 0 * p.sum(1, keepdims=True)
    tables = [sample.tilted(p, np.where(chosen, odds, 1.0)) for odds in tilt.odds]
    return np.stack([model.project(each, p) for each in tables], axis=1)


def _stacked(parts: Sequence[Any]) -> Any:
    """The results of consecutive runs of groups as one."""
    first = parts[0]
    if isinstance(first, np.ndarray):
        return np.concatenate(parts)
    if any(isinstance(part, Trace) for part in parts):
        return Trace.joined([part for part in parts if part])
    if is_dataclass(first):
        return type(parts[0])(**_stacked([vars(part) for part in parts]))
    if isinstance(first, dict):
        return {key: _stacked([part[key] for part in parts]) for key in first}
    if isinstance(first, tuple):
        return tuple(_stacked(each) for each in zip(*parts, strict=True))
    return first
