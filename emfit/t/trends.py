"""How a variable's mean moves with its predictors: what carries a donor's value to a gap.

A trend is a regression on the score and on each other predictor. The score holds most of what the
predictors say, so their own slopes are shrunk towards 0.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import expit, logit

from ..arrays import Bools, Floats, Ints
from . import tuning


@dataclass(frozen=True)
class Points:
    """Where variable j's trends are read: at each group's donors, or at each gap's few scores."""

    j: int
    group: Ints  # (a, 1)
    score: Floats  # (a, b)
    predictors: Floats  # (a, b, p), standardised

    def take(self, some: Ints) -> "Points":
        return Points(self.j, self.group[some], self.score[some], self.predictors[some])

    @cached_property
    def terms(self) -> Floats:
        """(a, b, p): the predictors, with the score in the place of variable j."""
        terms = trusted(self.predictors)
        terms[:, :, self.j] = trusted(self.score)
        return terms


@dataclass(frozen=True)
class Trend:
    """A regression on the terms of `Points`. Each array's first axis is the groups'."""

    centre: Floats  # (groups, p), the terms at which it is best known
    level: Floats  # there
    slopes: Floats  # (groups, p)
    inverse: (
        Floats  # (groups, p, p), of the information: the slopes' covariance over the dispersion
    )
    dispersion: Floats

    def at(self, points: Points) -> Floats:
        return self.level[points.group] + self._along(self.slopes, points)

    def variance(self, points: Points) -> Floats:
        """That of the trend's change from its centre to each point."""
        away = points.terms - self.centre[points.group]
        spread = by_group(away, self.inverse, points.group[:, 0])
        return self.dispersion[points.group] * np.einsum("abp,abp->ab", spread, away)

    def error(self, points: Points, shift: Floats, normal: Floats) -> Floats:
        """A draw of the error at each point, from its score's `shift` and `normal` (groups, p)."""
        change = np.vecdot(np.linalg.cholesky(self.inverse), normal[:, None])
        of_slopes = self._along(change * np.sqrt(self.dispersion)[:, None], points)
        return of_slopes + self.slopes[points.group, points.j] * shift

    def _along(self, slopes: Floats, points: Points) -> Floats:
        rise = np.einsum("abp,abp->ab", points.terms, slopes[points.group])
        return rise - np.vecdot(slopes, self.centre)[points.group]


def log_mean(points: Points, sizes: Floats, donors: Bools) -> Trend:
    """A gamma regression, which needs no more than a log-linear mean."""

    def residuals(fitted: Floats) -> tuple[Floats, None]:
        return np.minimum(sizes * np.exp(-fitted), tuning.OUTLYING) - 1, None

    # The sizes of a class may all be 0.
    return _fit(points, donors, np.log(sizes.sum(1) / donors.sum(1) + 1e-99), residuals)


def log_odds(points: Points, events: Bools, donors: Bools) -> Trend:
    """A logistic regression."""

    def residuals(fitted: Floats) -> tuple[Floats, Floats]:
        chance = expit(fitted)
        return events - chance, chance * (1 - chance)

    trend = _fit(points, donors, logit(events.sum(1) / donors.sum(1)), residuals)
    return replace(trend, dispersion=np.ones(len(donors)))


def _fit(
    points: Points,
    donors: Bools,
    level: Floats,
    residuals: Callable[[Floats], tuple[Floats, Floats | None]],
) -> Trend:
    """Fisher's scoring from a flat line at `level`. `donors` is (groups, n).

    `residuals` also gives their weights, or None if all are 1 and the information never changes.
    """
    x = points.terms.mT.copy()
    groups, p, _ = x.shape
    ridge = np.full(p, tuning.PREDICTOR_RIDGE * (p - 1.0))
    ridge[points.j] = tuning.SLOPE_RIDGE
    slopes, centre = np.zeros((2, groups, p))
    for step in range(6):
        residual, changed = residuals(level[:, None] + (slopes[:, None] @ x)[:, 0])
        residual = np.where(donors, residual, 0)
        if changed is not None or not step:
            weight = np.nan_to_num(donors * (1.0 if changed is None else changed))
            total = np.maximum(weight.sum(1), 1e-99)
            # About their weighted mean, the terms' slopes are independent of the level.
            move = np.vecdot(x, weight[:, None]) / total[:, None]
            x -= move[:, :, None]
            centre, level = centre + move, level + np.vecdot(slopes, move)
            inverse = np.linalg.inv((x * weight[:, None]) @ x.mT + np.diag(ridge))
        level = level + residual.sum(1) / total
        gradient = np.vecdot(x, residual[:, None]) - ridge * slopes
        slopes = slopes + np.clip(np.vecdot(inverse, gradient[:, None]), -1, 1)
    dispersion = np.vecdot(residual, residual) / np.maximum(donors.sum(1) - 1, 1)
    return Trend(centre, level, slopes, inverse, dispersion)


def by_group(rows: Floats, matrices: Floats, group: Ints) -> Floats:
    """`rows` (a, b, p), each times the matrix of its `group` (a,) in `matrices` (groups, p, p)."""
    # One large group's matrix is not repeated for each of its gaps.
    return rows @ matrices[group if len(matrices) > 1 else 0]


def trusted(term: Floats) -> Floats:
    return np.clip(term, -tuning.TRUSTED_SCORE, tuning.TRUSTED_SCORE)
