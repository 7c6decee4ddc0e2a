"""Many groups of rows at once, each fitted on its own."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from ..arrays import Floats, Ints
from ..errors import InputError
from ..loop import Progress
from ..results import Estimates, Outcome, Trace, stacked
from .batches import batches
from .classes import DonorClasses
from .filling import Filled, fill
from .fitting import fit_batch
from .imputation import draw
from .options import Options
from .streams import Streams
from .table import NumericTable
from .variables import Variables


@dataclass(frozen=True)
class TGroupFits:
    """The q parameters are in the order of `parameter_labels`."""

    outcome: Outcome
    estimates: Estimates  # (groups, q)
    covariance: Floats | None  # (groups, q, q)
    trace: Trace | None
    filled: Filled
    draws: Floats  # (copies, rows, variables)


def fit_t_groups(
    values: Floats,
    group: Ints,
    keys: Sequence[str],
    variables: Variables,
    options: Options | None = None,
    *,
    copies: int = 0,
    covariance: bool = False,
    imputation: ArrayLike | None = None,
    rank: Ints | None = None,
    progress: Progress | None = None,
) -> TGroupFits:
    """Fit, fill in and copy `values` (rows, variables), whose rows lie in `keys[group]`.

    A group's results follow from its rows, its key, the seed and the variables' bounds. Identical
    rows take their draws in the order of `rank` (rows,), such as that of their ids. `imputation`
    (rows,) numbers stacked linkages.
    """
    options = options or Options()
    table = NumericTable.of(values, variables, imputation)
    if not keys or group.shape != (len(values),) or ((group < 0) | (group >= len(keys))).any():
        raise InputError("group must hold, for each row, the position of its key in keys.")
    filled, draws = None, np.repeat(values[None], copies, axis=0)
    spelt, done = np.array(keys, dtype=object), 0

    def advance(rows: int, share: float) -> None:
        if progress:
            progress(done + int(rows * share), len(values))

    members, outcomes, estimates, covariances, traces = [], [], [], [], []
    for batch in batches(values, group, len(keys), rank):
        rows, own_keys = np.count_nonzero(batch.source >= 0), spelt[batch.groups]
        fit = fit_batch(table, batch, options, own_keys, partial(advance, int(rows)))
        # The largest group comes first, and its fit is over before these arrays are made.
        filled = filled or Filled.blank(values)
        streams = Streams.of(options.seed, own_keys if copies else [], "copies")
        for blocks in map(list, table.linkages.split(fit.sample.blocks)):
            classes = DonorClasses(blocks, fit.model, keep=copies > 0)
            fill(filled, blocks, classes, options.confidence)
            if copies:
                draw(draws, blocks, classes, options.draws, streams)
        members.append(batch.groups)
        outcomes.append(fit.outcome)
        estimates.append(fit.estimates)
        if covariance:
            covariances.append(fit.model.covariance_in_units(fit.estimates.std_error))
        if fit.trace:
            traces.append(replace(fit.trace, group=batch.groups[fit.trace.group]))
        advance(int(rows), 1)
        done += int(rows)
        del fit, blocks, classes  # before the next batch is fitted

    assert filled is not None
    order = np.argsort(np.concatenate(members))
    return TGroupFits(
        _in_order(stacked(outcomes), order),
        Estimates.joined(estimates)[order],
        np.concatenate(covariances)[order] if covariance else None,
        _joined_trace(traces, estimates[0].estimate.shape[1]) if options.trace else None,
        filled,
        draws,
    )


def _in_order(outcome: Outcome, order: Ints) -> Outcome:
    arrays = {name: each[order] for name, each in vars(outcome).items() if name != "method"}
    return replace(outcome, **arrays)


def _joined_trace(traces: list[Trace], parameters: int) -> Trace:
    if not traces:
        none = np.zeros(0, dtype=np.int64)
        return Trace(none, none, np.zeros(0), np.zeros((0, parameters)))
    return Trace.joined(traces).by_group()
