"""The maximum for a run of groups, with how the records move it."""

from functools import cached_property

import numpy as np

from ..arrays import Bools, Floats, normalised, ratio
from ..counts.information import PROBES, probes
from ..counts.skewness import pseudo_records
from ..counts.sums import Counts
from . import tuning
from .climbing import HighestClimb, em, newton
from .likelihood import FLOOR, Curvature, Likelihood
from .model import Model
from .naming import agreed, level_columns, level_pairs, unmatched, youden

# A direction is flat if the data hold less than this share of what complete data would.
_FLAT = 1e-7
_ZERO = 1e-8


class Point:
    """θ (groups, size), with the covariance that the curvature there gives."""

    def __init__(
        self,
        likelihood: Likelihood,
        theta: Floats,
        n: Floats,
        pseudo: Floats | None = None,
    ) -> None:
        self.likelihood, self.at = likelihood, likelihood.expect(theta, n)
        model = likelihood.model
        matrix, _, scale = Curvature.of(likelihood, theta, self.at, n, pseudo)
        values, vectors = np.linalg.eigh(matrix)
        self.theta = model.normalised(theta * (theta > _ZERO))
        # Parameters at zero are held there, and each distribution's sum at one.
        directions = vectors.mT * (scale * (self.theta > 0))[:, None]
        directions -= model.sums(directions) * self.theta[:, None]
        is_flat = values < _FLAT
        # (groups, size, size), R with RᵀR the covariance.
        self.root = directions * (~is_flat / np.sqrt(np.maximum(values, _FLAT)))[:, :, None]
        lengths = np.linalg.norm(directions, axis=2) + 1e-300
        # (groups, PROBES, size), leading to other maxima; zero where there are none.
        self.flat = probes(PROBES, model.size) @ (directions * (is_flat / lengths)[:, :, None])

    def influence(self, slopes: Floats) -> Floats:
        """Of a record of each pattern on estimates with these `slopes` along the `root`."""
        return self.likelihood.in_full(self.likelihood.scores(self.at, slopes.mT @ self.root))


class Solution:
    """For the counts `n` (groups, the model's patterns), which are `counts` as a table."""

    def __init__(self, model: Model, n: Floats, counts: Counts, maximum: HighestClimb) -> None:
        self.model, self.n, self.linkages, self.maximum = model, n, counts.linkages, maximum
        # (groups,), how many times the evidence of `n` overstates that of the records.
        self._inflation = counts.linkages * counts.kish_effect
        self.likelihood, self.seen = seen(model, n)
        self.best = Point(self.likelihood, maximum.theta, self.seen)

    @cached_property
    def nearby(self) -> Point:
        """The fit with half a record in each cell, whose curvature holds at a boundary too."""
        model = self.model
        pseudo = self.linkages * pseudo_records(model.sums(np.ones(model.size)), in_all=2)
        start = model.normalised(self.maximum.theta + pseudo / self.seen.sum(1, keepdims=True))
        theta = newton(self.likelihood, self.seen, start, pseudo).parameters
        return Point(self.likelihood, theta, self.seen, pseudo)

    @cached_property
    def unmatched(self) -> Bools:
        model = self.model
        found = unmatched(model, self.maximum.theta, self.n)
        if model.named and model.classes > 2:
            # A stray level, on which no reports agree, would name a part of another level's class.
            n = self.n / self._inflation[:, None]
            found |= ~np.column_stack([agreed(model, level, n) for level in model.levels])
        return found

    @cached_property
    def by_chance(self) -> Bools:
        """(groups,), where named classes explain no more than they would of unrelated reports."""
        model = self.model
        if not model.named:
            return np.zeros(len(self.n), dtype=bool)
        # EM never tells apart classes that start alike.
        alike = model.normalised(np.ones_like(self.maximum.theta))
        gain = self.maximum.loglik - em(self.likelihood, self.seen, alike).loglik
        df = model.free - (model.circumstances * (len(model.block) - len(model.blocks) + 1) - 1)
        return 2 * gain / self._inflation < _chi_square_limit(df)

    @cached_property
    def skill(self) -> Floats:
        """`youden` in standard errors, or 0 where a report never gives one of the two levels."""
        model, nearby = self.model, self.nearby
        weights = normalised(model.heard(self.n).sum(2))  # of the circumstances
        accuracies, moves = (
            np.einsum("g...tcl,gc->g...tl", model.by_class(model.accuracies(each)), weights)
            for each in (nearby.theta, nearby.root)
        )
        variance = (youden(model, moves) ** 2).sum(1) * self._inflation[:, None, None]
        given = np.hstack([self.n @ model.said(at) > 0 for at in range(len(model.reports))])
        both = given[:, level_columns(model)][:, :, level_pairs(model)].all(3)
        return ratio(youden(model, accuracies), np.sqrt(variance)) * both

    @cached_property
    def reversed(self) -> Bools:
        """(groups, reports, pairs of levels), where a report is clearly worse than chance."""
        return self.skill < tuning.CLEARLY_WORSE

    @cached_property
    def contested(self) -> Bools:
        """The same, where as many reports are worse than chance as better.

        The names of the two classes then depend on which side is believed.
        """
        worse = self.skill < tuning.LIKELY_WORSE
        return worse & (worse.sum(1) >= (self.skill > 0).sum(1))[:, None]

    @property
    def least_records(self) -> Floats:
        """(groups,): a part of a group with fewer records would add a bias that matters to it.

        A share whose error is c times its size has a bias of about c² times its size. That does not
        shrink as parts are added up, though the error does.
        """
        shares = self.model.class_shares
        variance = self.linkages * (shares(self.best.root) ** 2).sum(1)
        squared = ratio(variance, shares(self.best.theta) ** 2).max(1)
        harmless = np.maximum(tuning.SLIGHT_BIAS, tuning.BIAS_IN_ERRORS * np.sqrt(squared))
        return np.where(self.usable, self.n.sum(1) * np.minimum(squared / harmless, 0.99), 0)

    @cached_property
    def heard(self) -> Bools:
        """(groups, circumstances, reports), those that some record has."""
        return self.model.heard(self.n) > 0

    @cached_property
    def empty(self) -> Bools:
        return ~(self.n @ self.model.reported > 0)

    @cached_property
    def usable(self) -> Bools:
        failed = self.empty | self.by_chance | self.unmatched.any(1) | self.contested.any((1, 2))
        return self.maximum.converged & ~failed


def seen(model: Model, n: Floats) -> tuple[Likelihood, Floats]:
    """The patterns that these groups show, with their counts. An empty group gets a trace."""
    used = np.flatnonzero(n.any(0)) if n.any() else np.zeros(1, dtype=np.int64)
    own = n[:, used]
    return Likelihood(model, used), np.ascontiguousarray(own + FLOOR * ~own.any(1, keepdims=True))


def _chi_square_limit(df: int) -> float:
    from scipy.special import chdtri

    return float(chdtri(df, tuning.BY_CHANCE))
