"""The likelihood as a function of the degrees of freedom ν, at given distances δ."""

from dataclasses import dataclass

import numpy as np
from scipy.special import betaln, digamma, gammaln, zeta

from ..arrays import Floats
from .blocks import Sample

LEAST_DF, MOST_DF = 0.5, 1000.0
# After a step of Newton's method this small, what is left is far smaller and surely uphill.
_SMALL_STEP = 0.05


@dataclass(frozen=True)
class Tails:
    """Every method takes and returns arrays of shape (groups,)."""

    sample: Sample
    distance: Floats  # (groups, rows)

    def loglik(self, df: Floats) -> Floats:
        """The log-likelihood, but for its term −½ Σ log det Σ_oo."""
        nu, k = df[:, None], self._sizes
        if np.isinf(df).all():
            return -(self._over_sizes(k * np.log(2 * np.pi)) + self.distance.sum(1)) / 2
        constant = gammaln(k / 2) - betaln(nu / 2, k / 2) - k / 2 * np.log(nu * np.pi)
        logs = np.log1p(self.distance / nu)
        return self._over_sizes(constant) - np.vecdot(nu + self.sample.seen, logs) / 2

    def derivatives(self, df: Floats) -> tuple[Floats, Floats]:
        """The first and second derivatives of the log-likelihood in ν."""
        nu, k = df[:, None], self._sizes
        ratio = self.distance / nu
        share = ratio / (1 + ratio)
        weighted = (nu + self.sample.seen) * share
        total = weighted.sum(1)
        first = self._over_sizes(digamma((nu + k) / 2) - digamma(nu / 2) - k / nu)
        first += total / df - np.log1p(ratio).sum(1)
        second = self._over_sizes((zeta(2, (nu + k) / 2) - zeta(2, nu / 2)) / 2 + k / nu**2)
        second += 2 * share.sum(1) / df - (2 * total - np.vecdot(weighted, share)) / df**2
        return first / 2, second / 2

    def best_df(self, df: Floats) -> Floats:
        """Climb from `df` to the likeliest ν by Newton's method in 1/ν, where it is quickest."""
        going = np.ones(len(df), dtype=bool)
        for _ in range(20):
            first, second = self.derivatives(df)
            bend = df * second + 2 * first
            factor = np.where(bend < 0, 1 + first / bend, np.where(first > 0, 0.5, 2))
            step = np.log(np.clip(df / np.clip(factor, 0.125, 4), LEAST_DF, MOST_DF) / df)
            step = np.where(going & np.isfinite(first), step, 0)
            going = np.abs(step) > _SMALL_STEP
            if going.any():
                step = self._uphill(df, step)
                going = np.abs(step) > _SMALL_STEP
            df = _within_limits(df * np.exp(step))
            if not going.any():
                break
        return df

    def _uphill(self, df: Floats, step: Floats) -> Floats:
        """Halve each large `step` in log ν until it gains."""
        height = self.loglik(df)
        while True:
            falls = (np.abs(step) > _SMALL_STEP) & ~(self.loglik(df * np.exp(step)) >= height)
            if not falls.any():
                return step
            step = np.where(falls, step / 2, step)

    def em_df(self, df: Floats) -> Floats:
        """EM's update: the root of log(ν/2) − ψ(ν/2) + 1 + mean(E log τ − E τ)."""
        nu, k, seen = df[:, None], self._sizes, self.sample.seen
        weight = (nu + seen) / (nu + self.distance)
        total = np.vecdot(seen > 0, weight - 1 - np.log(weight))
        total += self._over_sizes(np.log((nu + k) / 2) - digamma((nu + k) / 2))
        target = total / self.sample.n
        # This is the equation of a gamma's shape: Minka's (2002) start and iteration solve it.
        half = (3 - target + np.sqrt((target - 3) ** 2 + 24 * target)) / (12 * target)
        for _ in range(3):
            error = np.log(half) - digamma(half) - target
            half = 1 / (1 / half + error / (half - half**2 * zeta(2, half)))
        return _within_limits(2 * half)

    @property
    def _sizes(self) -> Floats:
        return np.arange(1.0, self.sample.variables + 1)

    def _over_sizes(self, terms: Floats) -> Floats:
        """The sum over rows of a term that depends on k alone."""
        return (self.sample.rows_by_seen * terms).sum(1)


def _within_limits(df: Floats) -> Floats:
    """Within rounding of a limit is at that limit."""
    return np.where(df > MOST_DF - 1e-9, MOST_DF, np.where(df < LEAST_DF + 1e-12, LEAST_DF, df))
