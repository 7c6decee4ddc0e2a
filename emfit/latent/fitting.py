"""From counts of patterns to the truth's table and the reports' accuracies."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from ..arrays import Floats, Ints, only_where
from ..checks import check_counts
from ..counts.fitted import Estimator
from ..counts.linearised import Linearised
from ..counts.overall import Together
from ..counts.sums import Counts
from ..crosstab.checks import needs_chain
from ..crosstab.quantities import MarginShares, margin_shares
from ..effects.estimating import Effects, estimate_effects
from ..effects.regression import Effect
from ..effects.specification import Extras
from ..effects.tables import FittedTable
from ..loop import Progress
from ..results import Estimates, Outcome, stacked
from .chained import Strata, fitted_chain, specified, with_chain
from .diagnosis import diagnose, diagnose_overall
from .fitted import Accuracy, FittedLatent
from .misfit import LatentTests, model_test
from .model import Model


@dataclass(frozen=True)
class LatentFit:
    """The table's first variable is the truth. Cells are flat, the last variable fastest."""

    outcome: Outcome
    model_test: LatentTests
    starts: Ints  # (groups,), how many were tried
    starts_at_maximum: Ints
    accuracy: Estimates  # (groups, classes, the levels of every report in turn)
    accuracy_by: Estimates  # the same for each state: (groups, states, levels)
    cells: Estimates  # (groups, cells)
    margins: tuple[Estimates, ...]
    covariance: Floats | None  # (groups, cells, cells)
    model: Model = field(repr=False)
    latent: FittedLatent = field(repr=False)
    fitted: FittedTable[Linearised] = field(repr=False)  # what gave the table: that, or a chain

    def fitted_for(self, effects: Sequence[Effect]) -> FittedTable[Linearised]:
        """The model that these effects are to be asked of."""
        model, counts, extras = self.model, self.latent.counts, Extras(effects=effects)
        if self.fitted is self.latent and needs_chain(model.shape, counts, extras, has_terms=False):
            return fitted_chain(specified(model, counts, extras), counts, self.latent)
        return self.fitted

    def effects(self, *effects: Effect) -> Effects:
        """Every measure of each effect, crude and adjusted. Variable 0 is the truth."""
        return estimate_effects(self.fitted_for(effects), effects)

    def with_overall(self, together: Together) -> "LatentFit":
        """With one more group, last, for all of them `together`."""
        cells, margins, covariance = _tables(together, self.model)
        reports = Together(self.latent.reports, together.owner)
        assert reports.summed is not None and together.summed is not None
        apart = self.latent.refit(reports.pooled.counts).apart[0]
        accuracy, accuracy_by = _accuracies(reports.summed, self.model)
        blank, none, no_pair = np.full(1, np.nan), np.zeros(1, dtype=np.int64), np.full((1, 2), -1)
        overall = replace(
            self,
            outcome=diagnose_overall(together.summed, self.outcome, cells.estimate, apart),
            model_test=LatentTests(
                blank, blank, blank, blank, blank, no_pair, blank, no_pair, blank
            ),
            starts=none,
            starts_at_maximum=none,
            accuracy=accuracy,
            accuracy_by=accuracy_by,
            cells=cells,
            margins=margins,
            covariance=covariance,
        )
        return stacked([self, overall])


def fit_counts(
    counts: Counts,
    model: Model,
    progress: Progress | None = None,
    extras: Extras = Extras(),  # noqa: B008
) -> LatentFit:
    """Fit every group of `counts`, whose patterns are the model's.

    Any outcome joins the model, and so do the `extras`.
    """
    check_counts(counts.n)
    if not needs_chain(model.shape, counts, extras, has_terms=False):
        latent = FittedLatent(model, counts)
        groups = _groups(latent, model, progress)
        return LatentFit(*groups, *_tables(latent, model), model, latent, latent)
    chain = specified(model, counts, extras)
    if chain.outcome is not None and (bins := chain.columns[chain.outcome].bins):
        strata = Strata(model, counts, bins)
        latent = FittedLatent(strata.model, strata.counts)
    else:
        latent = FittedLatent(model, counts)
    groups, fitted = _groups(latent, model, progress), fitted_chain(chain, counts, latent, progress)
    fit = LatentFit(*groups, *_tables(fitted, model), model, latent, fitted)
    ended = fitted.ending(fit.cells.estimate)
    return replace(fit, outcome=with_chain(fit.outcome, ended, fit.accuracy.estimate))


def _groups(
    latent: FittedLatent, model: Model, progress: Progress | None
) -> tuple[Outcome, LatentTests, Ints, Ints, Estimates, Estimates]:
    """How each group's fit ended, and its accuracies. The `model` has no strata."""
    parts, is_complete = [], np.all(latent.model.known[:, : len(model.codes)], axis=1)
    for (run, part), (_, reports) in zip(latent.runs(), latent.reports.runs(), strict=True):
        own, maximum, test = part.counts, part.solution.maximum, model_test(part)
        accuracy, accuracy_by = _accuracies(reports, model)
        status, reason = diagnose(part, latent.identified, test, accuracy.estimate)
        n, complete = (
            own.by_group(own.n * x) / own.linkages for x in (1, is_complete[own.pattern])
        )
        loglik = only_where(~part.solution.empty, maximum.loglik / own.linkages)
        outcome = Outcome(status, reason, n, complete, maximum.iterations, loglik, "auto")
        parts.append((outcome, test, maximum.starts, maximum.reached, accuracy, accuracy_by))
        if progress:
            progress(run.stop, latent.counts.groups)
    return stacked(parts)


def _accuracies(reports: Linearised, model: Model) -> tuple[Estimates, Estimates]:
    """By class, and by state."""

    def estimated(apart: bool) -> Estimates:
        found = vars(reports.estimate(Accuracy(model, apart))).values()
        return Estimates(*(each.reshape(len(each), -1, len(model.report)) for each in found))

    by_class = estimated(apart=False)
    return by_class, estimated(apart=True) if model.circumstances > 1 else by_class


def _tables(
    rows: Estimator, model: Model
) -> tuple[Estimates, tuple[Estimates, ...], Floats | None]:
    """The cells, the margins and, if it is asked for, the cells' covariance."""
    whole = MarginShares(model.shape, range(len(model.shape)))
    asked = (margin_shares(model.shape, each) for each in model.options.margins)
    cells, *margins = rows.estimate(whole, *asked)
    if not model.options.covariance:
        return cells, tuple(margins), None
    known = ~np.isnan(cells.std_error)
    parts = [part.covariance(whole, known[run]) for run, part in rows.runs()]
    return cells, tuple(margins), np.concatenate(parts)
