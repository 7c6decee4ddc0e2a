"""From counts of patterns to a completed crosstab, by the model that the settings call for."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from ..arrays import Floats, Ints, normalised, only_where, whole_rows
from ..checks import check_counts
from ..counts import Solver
from ..counts.coarsening import log_likelihood
from ..counts.fitting import scored
from ..counts.linearised import Linearised
from ..counts.sums import Counts
from ..effects.completion import Completion
from ..effects.fitted import FittedChain
from ..effects.regression import Effect
from ..effects.specification import Category, Extras, specify
from ..effects.tables import FittedTable
from ..errors import InputError
from ..loop import Progress
from ..results import Outcome, Trace, stacked
from .checks import (
    MAX_CELLS_WITH_ERRORS,
    check_options,
    check_size,
    is_large,
    needs_chain,
    wants_errors,
)
from .deviance import ModelTest, model_test
from .diagnosis import diagnose, on_errors
from .fitted import FittedCrosstab, FittedRedivision
from .models import Model, model_of
from .options import CrosstabOptions
from .results import CrosstabFit, TableEstimates
from .run import CrosstabRun
from .sample import Sample
from .table import PatternTable, Variable


class _Diagnostics(NamedTuple):
    """The fields of a `CrosstabFit` that each model finds in its own way."""

    outcome: Outcome
    model_test: ModelTest | None
    sensitivity: Floats | None
    trace: Trace | None


def fit_counts(
    counts: Counts,
    variables: Sequence[Variable],
    patterns: Ints,
    options: CrosstabOptions = CrosstabOptions(),  # noqa: B008
    progress: Progress | None = None,
    extras: Extras = Extras(),  # noqa: B008
) -> CrosstabFit:
    """Fit every group of `counts`, whose patterns are rows of `patterns` (patterns, variables).

    Each entry of `patterns` is a row of that variable's codes. Any outcome of `counts` joins the
    model, and so do the `extras`.
    """
    plain, chain = _checked(replace(counts, outcome=None), variables, patterns, options), None
    table = plain.model.table
    if needs_chain(table.shape, counts, extras, options.terms is not None):
        chain = _fitted_chain(plain, counts, extras, progress)

    def results(sample: Sample, found: TableEstimates, diagnostics: _Diagnostics) -> CrosstabFit:
        lower, upper = sample.bounds()
        return CrosstabFit(
            **vars(found),
            **diagnostics._asdict(),
            bound_lower=lower,
            bound_upper=upper,
            complete_cases=sample.complete_cases,
            patterns=table,
            fitted=chain or plain,
            fitted_for=partial(_fitted_for, plain, chain, counts, extras),
        )

    if chain:
        sample, found = Sample(table, plain.counts), TableEstimates.of(chain.whole, table)
        return results(sample, found, _of_chain(chain, plain.model, sample, found))
    fits = []
    for run, part in plain.runs():
        found = TableEstimates.of(part, table)
        fits.append(results(part.sample, found, _of_maximum(part, run, found)))
        if progress:
            progress(run.stop, counts.groups)
    return stacked(fits)


def _checked(
    counts: Counts, variables: Sequence[Variable], patterns: Ints, options: CrosstabOptions
) -> FittedCrosstab:
    """The model of the table alone, from which nothing has been asked yet."""
    sizes = {each.name: len(each.levels) for each in variables}
    if len(sizes) < len(variables):
        raise InputError("A variable is named twice.")
    check_size(sizes, counts.groups, options)
    check_options(variables, options)
    if counts.groups < 1:
        raise InputError("There are no groups to fit.")
    check_counts(counts.n)
    table = PatternTable(variables, np.asarray(patterns), options)
    counts = replace(counts, pattern=table.given[counts.pattern])
    _check_records(table, counts)
    return FittedCrosstab(model_of(table), counts)


def _check_records(table: PatternTable, counts: Counts) -> None:
    if table.options.impossible:
        ruled_out = (table.cells_allowed[counts.pattern] == 0) & (counts.n > 0)
        if ruled_out.any():
            example = table.describe(counts.pattern[ruled_out].min())
            raise InputError(
                f"{counts.n[ruled_out].sum():,.10g} records can only lie in cells that "
                f"`impossible` rules out, such as those with {example}. Correct or exclude them, "
                "or drop the rule."
            )
    if each_group := table.pseudo_counts(counts.linkages).sum():
        records = np.bincount(counts.group, counts.counted)
        pseudo = each_group * np.count_nonzero(records)
        if pseudo > records.sum():
            keys = " and ".join(
                f"`{key}`" for key in ("add", "prior") if getattr(table.options, key)
            )
            raise InputError(
                f"The {pseudo:,.10g} pseudo-counts from {keys} outweigh the {records.sum():,.10g} "
                "records. Make them smaller, or use fewer variables or groups."
            )


def _fitted_chain(
    plain: FittedCrosstab, counts: Counts, extras: Extras, progress: Progress | None = None
) -> FittedChain:
    table = plain.model.table
    options, codes = table.options, table.patterns[plain.counts.pattern].T
    if options.method != "auto" or options.trace:
        raise InputError(
            "With an `outcome`, `numeric` or `auxiliary`, or with effects on more than three "
            'variables, the model is fitted by Newton steps. It takes no method = "em" or `trace`.'
        )
    named = zip(table.variables, table.codes, codes, strict=True)
    variables = [Category(each.name, covers, code) for each, covers, code in named]
    model = specify(counts, variables, extras, options.terms, options.impossible)
    pseudo = table.pseudo_counts(counts.linkages)[table.complete]
    return FittedChain(
        Completion.fit(model, counts, pseudo, steps=options.max_iterations, progress=progress),
        options.confidence,
        with_errors=wants_errors(table.cells, options) and table.cells <= MAX_CELLS_WITH_ERRORS,
        any_estimate=bool(options.prior),
        tilt=options.tilt,
    )


def _fitted_for(
    plain: FittedCrosstab,
    chain: FittedChain | None,
    counts: Counts,
    extras: Extras,
    effects: Sequence[Effect],
) -> FittedTable[Linearised]:
    """A job names its effects before the fit. From arrays they may come later, and a large table
    then needs a chain that has their terms.
    """
    table, wanted = plain.model.table, replace(extras, effects=effects)
    options = table.options
    if needs_chain(table.shape, counts, wanted, options.terms is not None):
        if chain and (list(effects) == list(extras.effects) or not is_large(table.shape)):
            return chain
        return _fitted_chain(plain, counts, wanted)
    # A saturated maximum is its own completed table.
    is_own = options.terms is None and not (options.tilt and (options.add or options.prior))
    return plain if is_own else FittedRedivision(plain)


def _of_maximum(fit: CrosstabRun, run: slice, found: TableEstimates) -> _Diagnostics:
    sample, (smoothed, observed) = fit.sample, fit.maxima
    table, options, sensitivity = sample.table, sample.table.options, None
    test, notes = model_test(fit.model, sample, observed)
    status, reason = diagnose(sample, smoothed, observed, found, notes)
    loglik = smoothed.loglik
    if smoothed is not observed:
        loglik = log_likelihood(sample.observed, table.coarsening.apply(smoothed.p))
    if trace := scored(table.coarsening, sample.observed / sample.linkages, smoothed.trace):
        trace = replace(trace, group=trace.group + run.start)
    if options.tilt:
        # A group needs all its cells, since each pattern is divided anew.
        n, p = sample.real + sample.pseudo, whole_rows(found.cells.estimate)
        tables = (normalised(table.divided(n, p, odds)) for odds in options.tilt.odds)
        sensitivity = np.stack([fit.model.project(each, p) for each in tables], axis=1)
    complete, loglik = sample.complete_cases.sum(1), loglik / sample.linkages
    outcome = Outcome(
        status, reason, sample.n, complete, smoothed.iterations, loglik, options.method
    )
    return _Diagnostics(outcome, test, sensitivity, trace)


def _of_chain(
    chain: FittedChain, model: Model, sample: Sample, found: TableEstimates
) -> _Diagnostics:
    """Any test of `terms` comes from the `model` of the table's variables alone."""
    options, cells = sample.table.options, found.cells.estimate
    test, sensitivity, notes = None, None, on_errors(sample, ~sample.empty, found)
    if options.terms is not None or options.impossible:
        test, on_test = model_test(model, sample, model.fit(sample.observed, Solver()))
        notes += on_test
    if options.tilt:
        tables = [chain.tilted(odds).whole.table for odds in options.tilt.odds]
        sensitivity = only_where(~np.isnan(cells.sum(1))[:, None, None], np.stack(tables, axis=1))
    return _Diagnostics(chain.ending(cells, notes), test, sensitivity, None)
