"""The parameter vector: the location, the scatter's upper triangle by rows, then ν."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import combinations_with_replacement

import numpy as np

from ..arrays import Floats, Ints

LEAST_DF, MOST_DF = 0.5, 1000.0


@dataclass(frozen=True)
class ParameterPairs:
    """Each parameter as a pair of indices into (1, y₁ … y_p).

    (0, i) is a location and (i, j) an entry of the scatter. The spare (0, 0) stands for ν.
    """

    first: Ints  # (parameters,)
    second: Ints  # (parameters,)
    position: Ints  # (p + 1, p + 1), of each pair in the vector
    half: Floats  # (parameters,), ½ on the diagonal, where a pair has no mirror image, else 1


@cache
def layout(variables: int) -> ParameterPairs:
    first, second = (np.roll(index, -1) for index in np.triu_indices(variables + 1))
    position = np.empty((variables + 1, variables + 1), dtype=np.int64)
    position[first, second] = position[second, first] = np.arange(len(first))
    return ParameterPairs(first, second, position, np.where(first == second, 0.5, 1.0))


def pack(location: Floats, scatter: Floats, df: Floats | float) -> Floats:
    """(groups, parameters) from (groups, p), (groups, p, p) and (groups,)."""
    p = location.shape[1]
    pairs = layout(p)
    packed = np.empty((len(location), len(pairs.first)))
    packed[:, :p] = location
    packed[:, p:-1] = scatter[:, pairs.first[p:-1] - 1, pairs.second[p:-1] - 1]
    packed[:, -1] = df
    return packed


def unpack(parameters: Floats) -> tuple[Floats, Floats, Floats]:
    p = int(np.sqrt(2 * parameters.shape[1])) - 1
    return parameters[:, :p], parameters.take(layout(p).position[1:, 1:], 1), parameters[:, -1]


def diagonal(matrices: Floats) -> Floats:
    return np.diagonal(matrices, axis1=1, axis2=2)


def inverse_root(matrices: Floats) -> tuple[Floats, Floats]:
    """For each A of (stack, m, m), the lower triangle R with RᵀR = A⁻¹, and log det A.

    Both are NaN where A is not positive definite.
    """
    try:
        lower = np.linalg.cholesky(matrices)
        return np.linalg.inv(lower), 2 * np.log(lower.diagonal(0, 1, 2)).sum(1)
    except np.linalg.LinAlgError:
        if len(matrices) == 1:
            return np.full(matrices.shape, np.nan), np.full(1, np.nan)
    # NumPy fails the whole stack for one such matrix, so look for it in each half.
    roots, logdets = zip(*map(inverse_root, np.array_split(matrices, 2)), strict=True)
    return np.concatenate(roots), np.concatenate(logdets)


def support(together: Floats) -> Floats:
    """(groups, q): the number of rows that bear on each parameter."""
    counts = diagonal(together)
    return pack(counts, together, counts.max(1))


@dataclass(frozen=True)
class Distribution:
    """One multivariate t for each group, with what every pass over the rows needs of it."""

    location: Floats  # (groups, p)
    scatter: Floats  # (groups, p, p)
    df: Floats  # (groups,)
    root: Floats  # (groups, p, p), R with RᵀR = Σ⁻¹
    precision: Floats  # (groups, p, p), Σ⁻¹
    logdet: Floats  # (groups,)

    @classmethod
    def at(cls, parameters: Floats) -> "Distribution":
        location, scatter, df = unpack(parameters)
        root, logdet = inverse_root(scatter)
        return cls(location, scatter, df, root, root.mT @ root, logdet)

    @cached_property
    def slopes(self) -> Floats:
        """(groups, p, p): each row holds one variable's regression on the rest."""
        return np.eye(self.root.shape[1]) - self.precision / diagonal(self.precision)[:, :, None]

    @property
    def unexplained(self) -> Floats:
        """(groups,): the least 1 − R² of any variable on the others."""
        return 1 / (diagonal(self.precision) * diagonal(self.scatter)).max(1)

    @property
    def variance_ratio(self) -> Floats:
        """(groups,): about how far the variance of the bulk of the rows exceeds the scatter."""
        return 1 + 2 / (self.df + self.location.shape[1])


def parameter_labels(names: Sequence[str]) -> list[tuple[str, str | None, str | None]]:
    """Each parameter's kind and variables, such as ("scatter", "age", "charges")."""
    scatter = combinations_with_replacement(names, 2)
    return [
        *(("location", name, None) for name in names),
        *(("scatter", first, second) for first, second in scatter),
        ("df", None, None),
    ]
