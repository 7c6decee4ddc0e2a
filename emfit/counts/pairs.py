"""Differences and ratios of two estimates, whether of two groups or of an effect's two means.

Their limits are recovered from the estimates' own (Zou and Donner's method), so they keep the skew
of those intervals and work at a zero. A value ψ of the comparison makes some F zero, such as
`x − y − ψ` or `x − ψ y`. With a and b how far F moves towards zero when x, or y, goes to its own
limit, and ρ their correlation, the limits are the ψ at which

    F² = a² + b² − 2 ρ a b

Where nothing differs F is `x − y` for every comparison, so they all have one p-value.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..arrays import Floats, Ints, only_where, positive
from ..results import Estimates
from .variance import critical_value, reported, two_sided_p_value

# The top and the bottom of a ratio, from x and y. Its F is top − ψ · bottom.
RatioParts = Callable[[Floats, Floats], tuple[Floats, Floats]]


def plain_ratio(x: Floats, y: Floats) -> tuple[Floats, Floats]:
    return x, y


def odds_ratio(x: Floats, y: Floats) -> tuple[Floats, Floats]:
    return x * (1 - y), y * (1 - x)


class Contrast(NamedTuple):
    estimates: Estimates  # (rows, Q)
    p_value: Floats


class _Reach(NamedTuple):
    """How far two estimates can be off in opposite directions, with their correlation."""

    first: Floats
    second: Floats
    correlation: Floats

    @property
    def combined(self) -> Floats:
        """How far their difference can be off."""
        a, b, correlation = self
        with np.errstate(invalid="ignore", over="ignore"):
            squared = a**2 + b**2 - 2 * correlation * a * b
        return np.where(np.isinf(a + b), np.inf, np.sqrt(np.maximum(squared, 0)))

    @property
    def swapped(self) -> "_Reach":
        return _Reach(self.second, self.first, self.correlation)

    def least(self, parts: RatioParts, x: Floats, y: Floats, signed: bool = False) -> Floats:
        """The lower limit of a ratio, as in Fieller's method. Only if `signed` does it pass zero.

        F, a and b are linear in ψ, so the equation is a quadratic: αψ² − 2βψ + γ = 0.
        """
        with np.errstate(all="ignore"):
            f, rho = np.array(parts(x, y)), self.correlation
            a, b = f - parts(x - self.first, y), f - parts(x, y + self.second)
            gamma, beta, alpha = (
                f[i] * f[j] - a[i] * a[j] - b[i] * b[j] + rho * (a[i] * b[j] + a[j] * b[i])
                for i, j in ((0, 0), (0, 1), (1, 1))
            )
            lower = gamma / (beta + np.sqrt(np.maximum(beta**2 - alpha * gamma, 0)))
        return np.where((gamma <= 0) & (not signed) | np.isinf(self.second), 0, lower)


@dataclass(frozen=True)
class Pairs:
    """Two estimates in each row, (rows, Q), to be set against each other."""

    first: Estimates
    second: Estimates
    correlation: Floats
    df: Floats | None  # None in a simple random sample
    confidence: float
    nested: bool = False  # whether the first's records are among the second's

    def take(self, rows: Ints) -> "Pairs":
        return replace(
            self,
            first=self.first[rows],
            second=self.second[rows],
            correlation=self.correlation[rows],
            df=None if self.df is None else self.df[rows],
        )

    @property
    def gap(self) -> Floats:
        return self.first.estimate - self.second.estimate

    def error(self, by_first: Floats | float = 1.0, by_second: Floats | float = 1.0) -> Floats:
        """The standard error of `by_first · x − by_second · y`."""
        a, b = by_first * self.first.std_error, by_second * self.second.std_error
        return _Reach(a, b, self.correlation).combined

    def difference_limits(self) -> Floats:
        """(2, rows, Q)."""
        below, above = self._reaches
        return np.array([self.gap - below.combined, self.gap + above.combined])

    def ratio_limits(self, parts: RatioParts = plain_ratio) -> Floats:
        """(2, rows, Q), of estimates that cannot be negative. The upper one may be infinite."""
        x, y, below, above = self.first.estimate, self.second.estimate, *self._reaches
        with np.errstate(divide="ignore"):
            return np.array([below.least(parts, x, y), 1 / above.swapped.least(parts, y, x)])

    @cached_property
    def p_value(self) -> Floats:
        below, above = (each.combined for each in self._reaches)
        return p_value_from_limits(self.gap, below, above, self.df, self.confidence)

    def difference(self) -> Contrast:
        lower, upper = self.difference_limits()
        naive = self.first.naive - self.second.naive
        return Contrast(reported(self.gap, self.error(), (lower, upper), naive), self.p_value)

    def ratio(self) -> Contrast:
        """Of estimates that are not negative. Its p-value is the difference's, if it has one."""
        first, second = self.first, self.second
        x, y, below, above = first.estimate, second.estimate, *self._reaches
        value = only_where(x >= 0, x / positive(y))
        error = self.error(by_second=value) / positive(y)
        lower, upper = self.ratio_limits()
        # With a signed quantity the top may be negative, and the bottom may pass through zero.
        negative = below._replace(second=above.second).least(plain_ratio, x, y, signed=True)
        lower = np.where(first.ci_lower < 0, negative, lower)
        lower, upper = (only_where(~(second.ci_lower < 0), x) for x in (lower, positive(upper)))
        # Fieller's set can come in two pieces. Limits around both say nothing of the 1 between.
        undecided = ~(lower > 1) & ~(upper < 1) & (self.p_value < 1 - self.confidence)
        # A ratio to zero has no estimate, but it has a lower limit.
        value = np.where((x > 0) & (y == 0), np.inf, value)
        naive = only_where(first.naive >= 0, first.naive / positive(second.naive))
        p_value = only_where(~np.isnan(value + lower) & ~undecided, self.p_value)
        return Contrast(reported(value, error, (lower, upper), naive), p_value)

    @cached_property
    def _reaches(self) -> tuple[_Reach, _Reach]:
        """Towards the lower limit of the comparison, and towards the upper."""
        first, second = self.first, self.second
        if not self.nested:
            return (
                _Reach(first.below, second.above, self.correlation),
                _Reach(first.above, second.below, self.correlation),
            )
        return (
            self._part_and_whole(first.below, second.above, second.below),
            self._part_and_whole(first.above, second.below, second.above),
        )

    def _part_and_whole(self, a: Floats, b: Floats, opposite: Floats) -> _Reach:
        """A whole follows its part, and only the rest of its error can go the other way.

        The skew of the whole's interval, `b` beyond `opposite`, stands for records that it happens
        to lack. They could lie in the rest, however much of what was seen lies in this part.
        """
        shared = self.correlation**2
        slope = self.correlation * self.second.std_error / positive(self.first.std_error)
        with np.errstate(invalid="ignore"):
            follows = np.nan_to_num(slope * a, posinf=0, neginf=0)
            rest = (1 - shared) * b**2 + shared * np.maximum(b - opposite, 0) ** 2
            whole = np.where(np.isinf(b), np.inf, np.sqrt(follows**2 + rest))
        return _Reach(a, whole, np.nan_to_num(follows / positive(whole)))


def p_value_from_limits(
    value: Floats, below: Floats, above: Floats, df: Floats | None, confidence: float
) -> Floats:
    """Two-sided, and below `1 − confidence` exactly where the interval leaves out zero."""
    reach = positive(np.where(value > 0, below, above))
    return two_sided_p_value(critical_value(confidence, df) * np.abs(value) / reach, df)
