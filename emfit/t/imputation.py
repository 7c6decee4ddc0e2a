"""Multiple imputation. Each copy rests on its own draw of the parameters, and of the donors."""

from collections.abc import Sequence

import numpy as np

from ..arrays import Floats, Ints
from .blocks import Block
from .donors import Column, Donors, completed_rows, predictions
from .expectation import condition
from .model import Model
from .options import Draws
from .parameters import MOST_DF, Distribution, diagonal, pack, unpack
from .streams import Streams


@np.errstate(all="ignore")
def draw(
    copies: Floats, blocks: Sequence[Block], model: Model, kind: Draws, streams: Streams
) -> None:
    """Draw the gaps of `blocks` into `copies` (copies, rows, p)."""
    posterior = Posterior(model)
    if kind == "model":
        for copy in copies:
            at = posterior.draw(streams)
            for block in blocks:
                _draw_from_model(copy, block, at, model, streams)
        return
    source = np.concatenate([block.source for block in blocks], axis=1)
    columns = [Column.of(model, j, source) for j in range(copies.shape[2])]
    for copy in copies:
        _draw_from_donors(copy, blocks, posterior.draw(streams), model, columns, streams)


class Posterior:
    """The normal approximation to the parameters' posterior, on scales that keep them valid.

    Those are log ν, and Σ's Cholesky factor with the log of its diagonal. The best observed
    variables come first in that factor, which then holds the regressions of the rest on them.
    """

    def __init__(self, model: Model) -> None:
        self.model = model
        variances = diagonal(model.covariance)
        self.free, each = variances > 0, np.arange(variances.shape[1])
        covariance = model.covariance.copy()
        # The factor is a little above 1, so that rounding cannot make the matrix indefinite.
        covariance[:, each, each] = np.where(self.free, variances * (1 + 4e-15 * len(each)), 1)
        self.factor = np.linalg.cholesky(covariance)
        counts = diagonal(model.together)
        self.order = np.eye(counts.shape[1])[np.argsort(-counts, axis=1, kind="stable")]
        location, scatter, df = unpack(model.parameters)
        self.ordered = Distribution.at(pack(location, self.order @ scatter @ self.order.mT, df))
        # The information takes no account of the coefficients fitted, nor of its own error.
        self.rows = np.where(counts > 0, counts, counts.max(1, keepdims=True)).min(1)
        self.spare = np.maximum(self.rows - (counts > 0).sum(1), 1)

    def draw(self, streams: Streams) -> Distribution:
        fitted, each = self.ordered, np.arange(len(self.free))
        noise = self.factor @ streams.normal(each, self.free.shape[1]).T[:, :, None]
        noise = np.where(self.free, noise[:, :, 0], 0) * np.sqrt(self.rows / self.spare)[:, None]
        shift, change, df_change = unpack(noise)
        # To first order this is Σ + dΣ.
        whiten = fitted.root @ self.order
        relative = whiten @ change @ whiten.mT
        growth = np.exp(diagonal(relative) / 2)[:, None] * np.eye(relative.shape[1])
        lower = self.order.mT @ fitted.scatter @ fitted.root.mT @ (np.tril(relative, -1) + growth)
        df = np.clip(fitted.df * np.exp(df_change / fitted.df), self.model.least_df, MOST_DF)
        df = np.where(self.free[:, -1], df, fitted.df)
        return Distribution.at(pack(fitted.location + shift, lower @ lower.mT, df))


def _draw_from_model(
    copy: Floats, block: Block, at: Distribution, model: Model, streams: Streams
) -> None:
    """y_m = centre + N(0, C / τ), with τ | y_o ~ χ²(ν + k) / (ν + δ)."""
    given = condition(block, at)
    weight = streams.weights(at.df, block.seen, given.distance)
    for gaps, root in zip(block.gaps, given.roots, strict=True):
        noise = streams.gap_noise(gaps, root)
        # The estimate of C is not charged for the coefficients fitted.
        seen = block.seen.take(block.starts[gaps.run])
        widening = 1 + (seen + 1) / model.spare_rows(gaps.group, gaps.columns, seen)
        variance = widening.take(gaps.pattern, 1) / weight.take(gaps.rows)
        given.residual.reshape(-1)[gaps.cells] += noise * np.sqrt(variance)
    for j, (group, row), source in model.gaps_to_fill(block, model.drawable[:, None, None]):
        drawn = at.location[group, j] + given.residual[group, j, row]
        copy[source, j] = model.restore(j, group, drawn)


def _draw_from_donors(
    copy: Floats,
    blocks: Sequence[Block],
    at: Distribution,
    model: Model,
    columns: list[Column],
    streams: Streams,
) -> None:
    """Draw all the gaps from the model `at`, then match them, one variable after another."""
    every = np.arange(len(at.df))

    def noise(block: Block) -> Floats:
        return streams.normal(every, *block.values.shape[:0:-1]).T

    completed, source = completed_rows(blocks, at, noise)
    # For each variable and row, one number for the donor's weight or the gap's choice.
    lots = streams.uniform(completed.shape[:0:-1]).mT
    for j, column in enumerate(columns):
        wanted = model.drawable & model.columns.usable[:, j] & (column.count > 0)
        group, row = np.nonzero(column.gaps & wanted[:, None])
        if len(group):
            fitted, redrawn = (predictions(completed, each, j) for each in (model.distribution, at))
            drawn = _matched(column, group, row, fitted, redrawn, lots[:, j])
            copy[source[group, row], j] = drawn
            completed[group, j, row] = model.standardise(j, group, drawn)


def _matched(
    column: Column, group: Ints, row: Ints, fitted: Floats, redrawn: Floats, lots: Floats
) -> Floats:
    """A value for each gap. The rows' predictions (groups, n) are at two sets of parameters.

    Donors are matched at the `fitted` ones. Their bootstrap carries the error of the level, and
    the `redrawn` parameters add that of the slopes.
    """
    donors, own = Donors(column, fitted), fitted[group, row]
    each = donors.windows.each
    error = column.centred(donors.trend(each, redrawn) - donors.trend(each, fitted))[group, row]
    if column.logged:
        # This is near the error itself, but its exponential averages 1 however few the rows.
        error = np.log1p(np.tanh(error))
    donor = donors.windows.pick(group, own, lots, lots[group, row])
    value = donors.value(group, own, donor, error)
    return column.nearest_known(group, value, donors.windows.beyond(group, own))
