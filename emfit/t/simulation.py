"""The random E-step, shared by stochastic EM, Monte Carlo EM and multiple imputation."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from ..arrays import Floats, Ints
from ..streams import stream
from .blocks import Block, Sample, spans
from .conditional import condition, each_row, moments, total_spread
from .em import observed_loglik
from .parameters import Distribution
from .tails import Tails


@dataclass(frozen=True)
class Streams:
    """One generator for each group. `owner` is sorted, and names the group of each draw."""

    generators: Sequence["np.random.Generator"]

    @classmethod
    def of(cls, seed: int, keys: Iterable[str], purpose: str) -> "Streams":
        return cls([stream(seed, f"{purpose} {key}") for key in keys])

    def normal(self, owner: Ints, *shape: int) -> Floats:
        """(*shape, draws)"""
        drawn = np.empty((len(owner), *shape))
        for group, span in spans(owner):
            self.generators[group].standard_normal(out=drawn[span])
        return np.moveaxis(drawn, 0, -1)

    def chi_square(self, owner: Ints, df: Floats) -> Floats:
        """One draw for each entry of `df` (draws, ...)."""
        drawn = np.ascontiguousarray(df / 2)
        for group, span in spans(owner):
            drawn[span] = self.generators[group].standard_gamma(drawn[span])
        return 2 * drawn

    def uniform(self, shape: tuple[int, ...]) -> Floats:
        """(groups, *shape)"""
        drawn = np.empty((len(self.generators), *shape))
        for generator, own in zip(self.generators, drawn, strict=True):
            generator.random(out=own)
        return drawn

    def weights(self, df: Floats, seen: Floats, distance: Floats, samples: int = 1) -> Floats:
        """(groups, n): the mean of some draws of τ | y_o, each χ²(ν + k) / (ν + δ)."""
        if np.isinf(df).all():
            return np.ones_like(seen)
        drawn = self.chi_square(np.arange(len(df)), samples * (df[:, None] + seen))
        return drawn / (samples * (df[:, None] + distance))

    def wishart_root(self, owner: Ints, df: Floats, size: int) -> Floats:
        """Bartlett's triangle T (size, size, draws): TTᵀ is Wishart(`df`, I), even if singular."""
        left = np.maximum(df[:, None] - np.arange(size), 0)
        root = self.normal(owner, size, size) * np.tri(size, k=-1)[:, :, None] * (left.T > 0)
        root[np.diag_indices(size)] = np.sqrt(self.chi_square(owner, left)).T
        return root


@dataclass(frozen=True)
class Simulation:
    """The part of a random E-step that does not depend on ν, which may be updated half-way.

    The average of S draws of (τ, τy, τyyᵀ) needs no loop over them. The mean of τ is a gamma; given
    it, the τ-weighted mean of y_m is N(centre, C / (S τ)), and the spread of the draws around that
    mean is Wishart(S − 1, C) / S. Stochastic EM is the case S = 1.
    """

    tails: Tails
    loglik: Floats  # (groups,)
    residuals: list[Floats]  # (groups, p, n) for each block, with gaps at their centres
    noises: list[list[Floats]]  # (m, rows) for each block's gaps, drawn from N(0, C)
    spread: Floats  # (groups, p, p)
    samples: int

    @classmethod
    def start(
        cls, sample: Sample, at: Distribution, streams: Streams, samples: int = 1
    ) -> "Simulation":
        residuals, distances, noises, logdet, spread = [], [], [], np.zeros(1), np.zeros(1)
        for block in sample.blocks:
            given = condition(block, at)
            residuals.append(given.residual)
            distances.append(given.distance)
            logdet = logdet + given.logdet
            noises.append(
                [
                    each_row(root, gaps, streams.normal(gaps.group[gaps.pattern], len(root)))
                    for gaps, root in zip(block.gaps, given.roots, strict=True)
                ]
            )
            if samples > 1:
                spread = spread + _spread(block, given.roots, streams, samples)
        tails = Tails(sample, np.concatenate(distances, axis=1), at.df)
        return cls(tails, observed_loglik(tails, at, logdet), residuals, noises, spread, samples)

    def weights(self, df: Floats, streams: Streams) -> list[Floats]:
        """Draw τ | y_o, as (groups, n) for each block."""
        weight = streams.weights(df, self.tails.sample.seen, self.tails.distance, self.samples)
        return np.split(weight, np.cumsum([r.shape[2] for r in self.residuals])[:-1], axis=1)

    def complete(self, weights: list[Floats]) -> tuple[Floats, Floats, Floats]:
        """Add the noise to the gaps, once only, and return what `moments` does."""
        weighted = []
        for block, residual, noises, weight in zip(
            self.tails.sample.blocks, self.residuals, self.noises, weights, strict=True
        ):
            for gaps, noise in zip(block.gaps, noises, strict=True):
                scale = (self.samples * weight.take(gaps.rows)) ** -0.5
                residual.reshape(-1)[gaps.cells] += noise * np.where(gaps.count[0], scale, 0)
            weighted.append((residual, weight * (block.seen > 0)))
        total, shift, squares = moments(weighted)
        return total, shift, squares + self.spread


def completed_rows(
    blocks: Iterable[Block], at: Distribution, noise: Callable[[Block], Floats]
) -> tuple[Floats, Ints]:
    """The rows (groups, p, n) with normal draws in their gaps, and their `source` (groups, n).

    `noise` gives standard normal numbers that broadcast to a block's values.
    """
    rows, sources = [], []
    for block in blocks:
        given = condition(block, at)
        normal = noise(block) * np.sqrt(at.variance_ratio)[:, None, None]
        for gaps, root in zip(block.gaps, given.roots, strict=True):
            given.residual.reshape(-1)[gaps.cells] += each_row(root, gaps, normal.take(gaps.cells))
        rows.append(given.residual + at.location[:, :, None])
        sources.append(block.source)
    return np.concatenate(rows, axis=2), np.concatenate(sources, axis=1)


def _spread(block: Block, roots: list[Floats], streams: Streams, samples: int) -> Floats:
    spreads = []
    for gaps, root in zip(block.gaps, roots, strict=True):
        wishart = streams.wishart_root(
            gaps.group, gaps.count.astype(float) * (samples - 1), len(root)
        )
        half = wishart.T.copy() @ root.transpose(2, 0, 1).copy()
        spreads.append((half.mT @ half).T / samples)
    return total_spread(block, spreads)
