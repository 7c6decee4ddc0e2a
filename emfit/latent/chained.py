"""The latent model in a chain of logits, where the truth is a column that is never seen.

The model of the categories alone still gives the accuracies, the tests and the chain's start. If
gaps depend on the outcome, they depend on the truth too, and would bias accuracies that were fitted
without it. So the outcome, cut into a few strata, is one more variable there.
"""

from dataclasses import replace
from math import prod

import numpy as np

from ..arrays import Floats, Ints, normalised
from ..counts.sums import Counts
from ..crosstab.table import Variable
from ..effects.bins import Bins
from ..effects.completion import Completion, Truth
from ..effects.fitted import FittedChain
from ..effects.specification import Category, Extras, Specification, specify
from ..grouping import distinct
from ..loop import Progress
from ..results import Outcome, Status
from . import tuning
from .fitted import FittedLatent, chances
from .model import Model


class Strata:
    """The `model` and its `counts`, with the outcome's stratum as a last variable."""

    def __init__(self, model: Model, counts: Counts, bins: Bins) -> None:
        assert counts.outcome is not None
        self._bins, self._reported = bins, model.reported
        records = counts.by_group(counts.fitted) / counts.linkages
        typical, cells = records @ records / records.sum(), prod(model.shape)
        most_cells = min(tuning.MOST_CELLS, typical / tuning.RECORDS_IN_A_CELL)
        wanted = max(int(min(tuning.MOST_STRATA, most_cells / cells)), 1)
        in_bin = np.bincount(bins.of_bands(counts.outcome.band), counts.weight)[: bins.count]
        rank = (in_bin.cumsum() - in_bin / 2) / in_bin.sum()
        _, stratum = np.unique(np.floor(wanted * rank), return_inverse=True)
        self._unknown = int(stratum.max()) + 1
        self._of_bin = np.r_[stratum, self._unknown]

        keys = self._keys(counts.pattern, counts.outcome.band)
        example, pattern = distinct(keys)
        self.counts = replace(counts, pattern=pattern, outcome=None)
        own, stratum = np.divmod(keys[example], self._unknown + 1)
        variables = [
            *model.variables,
            Variable("the outcome", list(map(str, range(self._unknown)))),
        ]
        self.model = Model(
            model.reports, variables, np.c_[model.patterns[own], stratum], model.options
        )

    def _keys(self, pattern: Ints, band: Ints) -> Ints:
        # A record without reports says nothing of them, and must not fill a stratum alone.
        stratum = self._of_bin[self._bins.of_bands(band)]
        return pattern * (self._unknown + 1) + np.where(
            self._reported[pattern], stratum, self._unknown
        )


def specified(model: Model, counts: Counts, extras: Extras) -> Specification:
    named = zip((*model.reports, *model.variables), model.codes, model.patterns.T, strict=True)
    seen = [Category(each.name, covers, code[counts.pattern]) for each, covers, code in named]
    truth = Category("the truth", np.ones((1, model.classes), dtype=bool), 0 * counts.pattern)
    reports, options = len(model.reports), model.options
    return specify(counts, [truth, *seen[reports:]], extras).with_reports(
        seen[:reports], [at + 1 for at in options.accuracy_by], options.dependent
    )


def fitted_chain(
    chain: Specification, counts: Counts, latent: FittedLatent, progress: Progress | None = None
) -> FittedChain:
    """`latent` is fitted to the same entries as `counts`."""
    model, own = latent.model, latent.counts
    by_state = chances(model, np.nan_to_num(latent.maximum.theta), own.group, own.pattern)
    by_class = normalised(by_state.reshape(len(by_state), model.classes, -1).sum(2))
    majority = np.where(model.majority.any(1), model.majority.argmax(1), -1)[own.pattern]
    # A group's accuracy of 0 or 1 must not rule a class out.
    completion = Completion.fit(
        chain, counts, truth=Truth(by_class + 0.01, majority), progress=progress
    )
    # The priors would settle what no amount of records could.
    completion = replace(completion, converged=completion.converged and latent.identified)
    return FittedChain(completion, model.options.confidence)


def with_chain(alone: Outcome, chain: Outcome, accuracy: Floats) -> Outcome:
    """How the fit to the categories ended, but for what the chain settles or leaves open."""
    rescued = (alone.status == Status.UNIDENTIFIED) & (chain.status == Status.OK)
    rescued &= ~np.isnan(accuracy).any((1, 2))
    lost = np.isin(chain.status, [Status.UNIDENTIFIED, Status.NOT_CONVERGED])
    changed = rescued | lost & np.isin(alone.status, [Status.OK, Status.BOUNDARY])
    return replace(
        alone,
        status=np.where(changed, chain.status, alone.status),
        reason=np.where(changed, chain.reason, alone.reason),
        n_complete=chain.n_complete,
    )
