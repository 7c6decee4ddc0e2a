"""The covariances that arise where groups share some parameters.

Every record then moves every group's estimate, by its scores U for those parameters times the
estimate's loading b. With z the rest of an estimate's influence, which only its own records have:

    cov(r, s) = cov(z_r, z_s) + b_r · m_s + m_r · b_s,    m = cov(U, z) + var(U) b / 2
"""

from collections.abc import Iterable, Sequence

import numpy as np

from ..arrays import Floats
from ..grouping import ByGroup, distinct, sparse
from .sampling import Squares


class SharedScores:
    def __init__(self, parts: Sequence[Squares], scores: Iterable[Floats], groups: int) -> None:
        """`parts` make up a variance. `scores` are batches (groups, terms, parameters) of U."""
        batches = [[part.totals(each) for part in parts] for each in scores]
        self._parts, variances = [], []
        for part, *columns in zip(parts, *batches, strict=True):
            partner = totals = np.hstack(columns)
            if part.key is not None:
                # A unit's total is over all the groups that it has records in.
                example, key = distinct(part.key)
                sums = sparse(np.ones(len(key)), key, np.arange(len(key)), (len(example), len(key)))
                partner = (sums @ totals)[key]
            partner = partner * part.factor[:, None]
            order = np.argsort(part.group, kind="stable")
            self._parts.append((part, order, ByGroup(part.group[order], groups), partner[order]))
            variances.append(totals.T @ partner)
        self._variance = np.sum(variances, axis=0)

    def counterpart(self, z: Floats, loading: Floats | None) -> Floats:
        """m, (groups, parameters, Q)."""
        products = [
            by_group.products(partner, part.totals(z)[order])
            for part, order, by_group, partner in self._parts
        ]
        return np.sum(products, axis=0) + (0 if loading is None else self._variance @ loading / 2)

    def added_variance(self, z: Floats, loading: Floats) -> Floats:
        """(groups, Q), beyond that of `z`."""
        return 2 * np.einsum("gpq,gpq->gq", loading, self.counterpart(z, loading))
