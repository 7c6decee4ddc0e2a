"""Stacked linkages: the same people several times over, once for each imputed linkage."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from ..arrays import Floats, Ints
from ..errors import InputError
from ..pooling import barnard_rubin_df, total_variance
from .blocks import Block, Blocks
from .information import score
from .parameters import Distribution, diagonal


@dataclass(frozen=True)
class StackedLinkages:
    count: int = 1
    index: Ints | None = None  # (rows,), of each row's linkage

    @classmethod
    def of(cls, labels: ArrayLike | None, rows: int) -> "StackedLinkages":
        if labels is None or not rows:
            return cls()
        given = np.asarray(labels)
        try:
            valid = given.shape == (rows,) and (given == given).all()
            distinct, index = np.unique(given, return_inverse=True)
        except TypeError:
            valid = False
        if not valid:
            raise InputError("imputation must hold one linkage's number for each row.")
        return cls(len(distinct), index)

    def split(self, blocks: Iterable[Block]) -> Iterator[Iterable[Block]]:
        """The rows of each linkage in turn."""
        if self.index is None:
            yield blocks
            return
        blocks = list(blocks)
        for linkage in range(self.count):
            yield [block.only(self.index[block.source] == linkage) for block in blocks]

    def pooled(
        self, sample: Blocks, at: Distribution, stacked: Floats, complete_df: Floats
    ) -> tuple[Floats, Floats]:
        """Rubin's rules: the covariance (groups, q, q), and degrees of freedom (groups, q).

        `stacked` is the inverse information of all the rows. One linkage has 1/m of that
        information, and its own estimate lies one Newton step from the stacked one.
        """
        m = self.count
        if m == 1:
            return stacked, complete_df
        parts = (Blocks(tuple(blocks), sample.least_df) for blocks in self.split(sample.blocks))
        scores = np.stack([score(part, at) for part in parts], axis=2)
        within = m * stacked
        steps = within @ np.where(diagonal(stacked)[:, :, None] > 0, scores, 0)
        steps -= steps.mean(2, keepdims=True)
        between = steps @ steps.mT / (m - 1)
        df = barnard_rubin_df(diagonal(within), diagonal(between), m, complete_df)
        return total_variance(within, between, m), df
