"""Multiple imputation. Each copy rests on its own draw of the parameters, and of the donors."""

from collections.abc import Sequence

import numpy as np

from ..arrays import Floats, Ints
from .blocks import Block
from .classes import DonorClasses
from .expectation import condition
from .model import TModel
from .options import Draws
from .parameters import MOST_DF, Distribution, diagonal, pack, unpack
from .prediction import completed_rows, predicted
from .streams import Streams
from .trends import Points


@np.errstate(all="ignore")
def draw(
    copies: Floats, blocks: Sequence[Block], classes: DonorClasses, kind: Draws, streams: Streams
) -> None:
    """Draw the gaps of `blocks` into `copies` (copies, rows, p)."""
    model = classes.model
    posterior = Posterior(model)
    if kind == "model":
        for copy in copies:
            at = posterior.draw(streams)
            for block in blocks:
                _draw_from_model(copy, block, at, model, streams)
        return
    lacking = np.flatnonzero(np.any([np.isnan(block.values).any((0, 2)) for block in blocks], 0))
    for copy in copies:
        _draw_from_donors(copy, blocks, lacking, posterior.draw(streams), classes, streams)


class Posterior:
    """The normal approximation to the parameters' posterior, on scales that keep them valid.

    Those are log ν, and Σ's Cholesky factor with the log of its diagonal. The best observed
    variables come first in that factor, which then holds the regressions of the rest on them.
    """

    def __init__(self, model: TModel) -> None:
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
    copy: Floats, block: Block, at: Distribution, model: TModel, streams: Streams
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
    variables: Ints,
    at: Distribution,
    classes: DonorClasses,
    streams: Streams,
) -> None:
    """Draw all the gaps from the model `at`, then match them, one variable after another."""
    model, source = classes.model, classes.predictors.source
    completed = np.concatenate([completed_rows(block, at, streams).mT for block in blocks], axis=1)
    groups = np.arange(len(source))[:, None]
    for j in variables.tolist():
        whole = classes.of(j)
        target = whole.target
        wanted = model.drawable & target.known.any(1)
        group, row = np.nonzero(~target.known & (source >= 0) & wanted[:, None])
        fitted = predicted(model.distribution, j, completed)
        error = predicted(at, j, completed) - fitted
        score, up, down = (target.scoring.score(groups, fitted + k * error) for k in (0, 1, -1))
        # Taken both ways, so that it averages 0 where the scores are bent.
        shift = (up - down) / 2
        lots = streams.uniform(source.shape[1] + 2 * copy.shape[1] + 1)
        score, predictors, size = score[group, row], completed[group, row], np.empty(len(row))
        for donors, some, own in whole.sort(group, predictors):
            gaps = Points(j, own[:, None], score[some, None], predictors[some, None])
            size[some] = donors.drawn_size(gaps, row[some, None], shift, lots)[:, 0]
        copy[source[group, row], j] = drawn = target.nearest_seen(group, size)
        completed[group, row, j] = model.standardise(j, group, drawn)
