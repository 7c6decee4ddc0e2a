"""Random numbers for a batch of groups, each of which has its own stream."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from ..arrays import Floats, Ints
from ..streams import stream
from .blocks import Gaps, spans
from .expectation import each_row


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

    def gap_noise(self, gaps: Gaps, root: Floats) -> Floats:
        """(m, rows): a draw from N(0, C) for each row, where RᵀR = C for its pattern's `root`."""
        return each_row(root, gaps, self.normal(gaps.group[gaps.pattern], len(root)))

    def uniform(self, draws: int) -> Floats:
        """(groups, draws)"""
        drawn = np.empty((len(self.generators), draws))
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
