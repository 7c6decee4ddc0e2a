"""Proper multiple imputation, by data augmentation started at the estimate.

Each copy rests on its own draw of (μ, Σ, ν) from the posterior. The prior is flat in μ and log ν
and Jeffreys' in Σ, with one row's worth of the fitted scatter to keep small samples proper.
"""

import numpy as np

from ..arrays import Floats, Ints, Texts
from .blocks import Sample
from .model import Model
from .parameters import Distribution, diagonal, layout, pack, unpack
from .simulation import Simulation, Streams
from .tails import LEAST_DF, MOST_DF, Tails

_LEAST_SPACING, _MOST_SPACING = 8, 64


@np.errstate(all="ignore")
def draw_batch(draws: Floats, sample: Sample, model: Model, seed: int, keys: Texts) -> None:
    """Fill the batch's gaps in `draws` (copies, rows, variables)."""
    present = diagonal(model.together) > 0
    unpaired = (model.together == 0) & present[:, None] & present[:, :, None]
    drawable = model.fitted & ~unpaired.any((1, 2))
    spacings = _spacings(model, sample.n)
    for spacing in np.unique(spacings[drawable]):
        groups = np.flatnonzero(drawable & (spacings == spacing))
        streams = Streams.of(seed, keys[groups], "copies")
        chain = _Chain(sample.take(groups), model.take(groups), streams)
        for copy in draws:
            if spacing > _MOST_SPACING:
                chain.restart()
            for _ in range(min(spacing, _MOST_SPACING)):
                chain.step()
            chain.write(copy)


def _spacings(model: Model, n: Floats) -> Ints:
    """Steps between copies, (groups,): enough for the slowest direction to forget 95% of its past.

    That direction decays by 1 − 1/λ a step, where λ is the largest ratio of the estimates' variance
    to what complete rows would give. Power iteration finds it.
    """
    precision = Distribution.at(model.parameters).precision
    half = layout(precision.shape[1]).half
    direction = np.cos(np.arange(len(half))) * np.ones((len(n), 1))
    for _ in range(20):
        location, scatter, _ = unpack(direction)
        pulled = pack(
            (precision @ location[:, :, None])[:, :, 0], precision @ scatter @ precision, 0
        )
        direction = (model.covariance @ (n[:, None] * half * pulled)[:, :, None])[:, :, 0]
        ratio = np.sqrt((direction[:, :-1] ** 2).sum(1))
        direction /= ratio[:, None]
    steps = np.fmin(np.fmax(3 * ratio, _LEAST_SPACING), 2 * _MOST_SPACING)
    return 2 ** np.ceil(np.log2(steps)).astype(np.int64)


class _Chain:
    def __init__(self, sample: Sample, model: Model, streams: Streams) -> None:
        self.sample, self.model, self.streams = sample, model, streams
        self.at = self.fitted = Distribution.at(model.parameters)
        self.each = np.arange(len(sample.n))

    def restart(self) -> None:
        """Jump to a draw from the estimate's normal approximation, where steps are too slow."""
        fitted, covariance = self.fitted, self.model.covariance
        fixed = diagonal(covariance) == 0
        factor = np.linalg.cholesky(covariance + fixed[:, None] * np.eye(fixed.shape[1]))
        noise = factor @ self.streams.normal(self.each, fixed.shape[1]).T[:, :, None]
        shift, change, df_change = unpack(np.where(fixed, 0, noise[:, :, 0]))
        # To first order this is Σ + dΣ, but it stays positive definite.
        lower = fitted.scatter @ fitted.root.mT
        relative = fitted.root @ change @ fitted.root.mT
        growth = np.exp(diagonal(relative) / 2)[:, None] * np.eye(relative.shape[1])
        root = lower @ (np.tril(relative, -1) + growth)
        df = fitted.df
        if self.model.estimates_df:
            df = np.clip(df * np.exp(df_change / df), LEAST_DF, MOST_DF)
        self.at = Distribution.at(self.sample.pack(fitted.location + shift, root @ root.mT, df))

    def step(self) -> None:
        sample, streams, p = self.sample, self.streams, self.sample.variables
        simulation = Simulation.start(sample, self.at, streams)
        df = self._next_df(simulation.tails) if self.model.estimates_df else self.at.df
        total, shift, squares = simulation.complete(simulation.weights(df, streams))
        if np.isfinite(df).all():
            # Redrawing the weights' common scale (Liu and Wu, 1999) frees that of the scatter.
            factor = streams.chi_square(self.each, sample.n * df) / (df * total)
            total, squares = total * factor, squares * factor[:, None, None]

        # With RᵀR the inverse of the sum of squares, RᵀTTᵀR is a draw of the precision.
        summed = Distribution.at(sample.pack(shift, squares + self.fitted.scatter, df))
        absent = (diagonal(sample.together) == 0).sum(1)
        wishart = streams.wishart_root(self.each, sample.n + absent, p).T.copy()
        root = wishart @ summed.root
        inverse = Distribution.at(pack(shift, root.mT @ root, df))
        noise = inverse.root.mT @ streams.normal(self.each, p).T[:, :, None]
        location = self.at.location + shift + noise[:, :, 0] / np.sqrt(total)[:, None]
        self.at = Distribution.at(sample.pack(location, inverse.precision, df))

    def _next_df(self, tails: Tails) -> Floats:
        """One Metropolis step in log ν, on the likelihood of the observed values."""
        df, error = self.at.df, np.sqrt(self.model.covariance[:, -1, -1]) / self.fitted.df
        stride = np.where(error > 0, np.minimum(2 * error, 1.5), 1.5)
        proposed = df * np.exp(stride * self.streams.normal(self.each))
        log_uniform = -self.streams.chi_square(self.each, np.full(len(df), 2.0)) / 2
        accepted = (
            tails.at(np.clip(proposed, LEAST_DF, MOST_DF)).loglik - tails.loglik > log_uniform
        )
        return np.where(accepted & (proposed >= LEAST_DF) & (proposed <= MOST_DF), proposed, df)

    def write(self, copy: Floats) -> None:
        """Draw the gaps at the present parameters, into `copy` (rows, variables)."""
        simulation = Simulation.start(self.sample, self.at, self.streams)
        weights = simulation.weights(self.at.df, self.streams)
        for block, residual, noises, weight in zip(
            self.sample.blocks, simulation.residuals, simulation.noises, weights, strict=True
        ):
            for gaps, noise in zip(block.gaps, noises, strict=True):
                # Jeffreys' prior does not charge the residual variance for the coefficients fitted.
                seen = block.seen.take(block.starts[gaps.run])
                widening = 1 + seen / self.model.spare_rows(gaps.group, gaps.columns, seen)
                variance = widening.take(gaps.pattern, 1) / weight.take(gaps.rows)
                residual.reshape(-1)[gaps.cells] += noise * np.sqrt(variance)
            for variable, (group, row), source in self.model.gaps_to_fill(block):
                drawn = self.at.location[group, variable] + residual[group, variable, row]
                copy[source, variable] = self.model.restore(variable, group, drawn)
