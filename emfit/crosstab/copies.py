"""Multiply imputed copies of categorical rows.

Each copy refits the model to counts redrawn from gamma distributions (the weighted likelihood
bootstrap), so the copies carry the uncertainty of the parameters, and then draws each row's cell.
"""

import numpy as np

from ..arrays import Floats, Ints, chunks
from ..counts import Solver
from ..counts.skewness import pseudo_records
from ..counts.sums import Counts
from ..streams import Streams, draw_options
from .coarsenings import members
from .models import Model
from .sample import Sample
from .table import PatternTable


def redrawn_cells(
    model: Model, counts: Counts, estimate: Floats, entries: Ints, copies: int, streams: Streams
) -> Ints:
    """See `Fitted.draw_copies`. `estimate` (groups, cells) is the fit to `counts`."""
    table, group, pattern = model.table, counts.group[entries], counts.pattern[entries]
    own_cell = np.full(len(table.patterns), -1)
    own_cell[table.complete] = np.arange(table.cells)
    drawn = np.tile(own_cell[pattern], (copies, 1))
    fitted = ~np.isnan(estimate.sum(1))
    gaps = np.flatnonzero((drawn[0] < 0) & fitted[group])
    gaps = gaps[np.argsort(group[gaps], kind="stable")]
    starts = np.searchsorted(group[gaps], np.arange(counts.groups + 1))
    for run, part in counts.split(chunks(counts.groups, copies * model.width)):
        rows, sizes = (
            gaps[starts[run.start] : starts[run.stop]],
            np.diff(starts[run.start : run.stop + 1]),
        )
        if not rows.size:
            continue
        mean, scale = _count_distribution(model, Sample(table, part), estimate[run])
        redrawn, uniforms = np.zeros((part.groups, copies, len(table.patterns))), []
        for index in np.flatnonzero(sizes):
            random, seen = streams(run.start + int(index)), mean[index] > 0
            shape = mean[index, seen] / scale[index, seen]
            gammas = random.gamma(shape, scale[index, seen], (copies, len(shape)))
            # A draw far below any count would only strain the arithmetic.
            redrawn[index][:, seen] = np.maximum(gammas, 1e-4 * mean[index, seen])
            uniforms.append(random.random((copies, sizes[index])))
        refit = model.fit(redrawn.reshape(-1, len(table.patterns)), Solver())
        p = refit.p.reshape(part.groups, copies, table.cells)
        drawn[:, rows] = _draw_cells(
            table, p, group[rows] - run.start, pattern[rows], np.hstack(uniforms)
        )
    return drawn


def _count_distribution(model: Model, sample: Sample, p: Floats) -> tuple[Floats, Floats]:
    """The mean of one linkage's count of each pattern, and its variance over that mean."""
    table, counts, m = sample.table, sample.counts, sample.linkages
    mean = sample.smoothed / m
    thin = model.thin_cells(sample.support(), p)
    mean[:, table.complete] += thin * pseudo_records(thin.sum(1, keepdims=True), in_all=2)
    between = np.zeros_like(mean)
    for linkage in range(m) if m > 1 else ():
        own = counts.table(counts.n * (counts.linkage == linkage), len(table.patterns))
        between += (own - sample.real / m) ** 2 / (m - 1)
    return mean, 1 + (1 + 1 / m) * between / np.where(mean > 0, mean, 1)


def _draw_cells(
    table: PatternTable, p: Floats, group: Ints, pattern: Ints, uniforms: Floats
) -> Ints:
    """For each copy and row, a cell of its pattern, drawn from `p` (groups, copies, cells)."""
    kinds, kind = np.unique(group * len(table.patterns) + pattern, return_inverse=True)
    kind_group, kind_pattern = np.divmod(kinds, len(table.patterns))
    owner, cell = members(table.codes, table.patterns[kind_pattern])
    drawn = np.empty(uniforms.shape, dtype=np.int64)
    for copy, uniform in enumerate(uniforms):
        weights = p[kind_group[owner], copy, cell]
        drawn[copy] = cell[draw_options(owner, weights, kind, uniform)]
    return drawn
