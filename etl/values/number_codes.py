"""Which numbers of a column are codes, such as 99 or -7, and not amounts.

A code is one of the `CANDIDATES`, in more rows than the ordinary values around it can explain. It
needs only their counts in bands, so a database can supply them, and every use gets one verdict.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import expit, gammaln, xlogy

from emfit.arrays import Floats

_LONG = [
    *(10**size - less for size in range(3, 11) for less in range(1, 6)),
    *(10**size // 9 * digit for size in range(3, 11) for digit in (7, 8)),
    *(555, 666, 5555, 6666),
]
_NINES = [10**size - less for size in range(3, 11) for less in (1, 2)]
_FRACTIONS = np.array([99.9, 99.99, 999.9, 999.99, 9999.9, 9999.99, 99999.99, 999999.99])
# A column may hold only four bytes, which would round the last of them to a million.
_FRACTIONS = np.r_[_FRACTIONS, _FRACTIONS[:-1].astype("f4")]
_SHORT = [77, 88, 96, 97, 98, 99]
_NEGATIVE = [*range(1, 10), *_SHORT, 777, 888, *_NINES, *_FRACTIONS]
CANDIDATES = np.unique([0, 7, 8, 9, *_SHORT, *_LONG, *_FRACTIONS, *np.negative(_NEGATIVE)])

BAND = math.log(1.1)
# The odds against chance that a code needs: where it repeats, in one row, and beside another code.
_REPEATED, _SINGLE, _IN_A_RUN = 16, 500, 8
# Past the ordinary values, a code has this many times the rows of any strays beyond it.
_STRAYS = 4
# Among ordinary values: the least rows of a code, its multiple of a neighbour's rows, and the
# multiple of its rows that all its neighbours may have.
_SPIKE_ROWS, _SPIKE_HEIGHT, _SPIKE_SHARE = 10, 20, 4
# It takes this many different values to show a shape.
_SHAPE = 5
# Unlike a charge or a stay, a measurement has its 95th centile under this multiple of its median,
# and its median under this many steps.
_NARROW, _COARSE = 1.75, 2_000
# The negatives of one digit, and the chance that a column with such codes has any given one.
_BELOW_ZERO, _IN_USE = -np.arange(1.0, 10), 0.15


def codes_among(
    low: Floats, high: Floats, rows: Floats, real: Iterable[float] = ()
) -> dict[float, float]:
    """The codes, each with its rows. Entry i is `rows[i]` values from `low[i]` to `high[i]`.

    Each candidate has entries of its own, and no other entry is wider than a `BAND`. Entries may
    repeat or overlap, and those that are NaN are ignored. Nothing in `real` is a code. Of stacked
    linkages, give the rows of an average one, or a single record would pass for a code.
    """
    known = np.isfinite(low) & np.isfinite(high) & (rows > 0)
    low, high, rows = low[known], high[known], rows[known]
    is_candidate = (low == high) & np.isin(low, np.setdiff1d(CANDIDATES, [*real]))
    if not is_candidate.any():
        return {}
    values, at = np.unique(low[is_candidate], return_inverse=True)
    records = np.maximum(np.bincount(at, rows[is_candidate]).round(), 1.0)
    held = dict(zip(values.tolist(), records.tolist(), strict=True))
    rest = Bands.of(low[~is_candidate], high[~is_candidate], rows[~is_candidate])
    zeros = held.pop(0, 0)
    column = _Column(rest.with_zeros(zeros), held, _step(np.r_[rest.low, rest.high, values]))
    if len(np.union1d(column.rest.low, column.rest.high)) < 2:
        return {}
    if column.has_tail_below_zero():
        return codes_among(low, high, rows, [*real, *_BELOW_ZERO])
    found = {code for code in held if column.is_code(code)}
    runs = {_run(code) for code in found}
    found |= {code for code in held if _run(code) in runs and column.joins_a_run(code)}
    codes = {code: held[code] for code in found}
    if zeros > 1 and _is_far_from_zero(rest, column.step):
        codes[0] = zeros
    return dict(sorted(codes.items()))


def may_hide_codes(low: Floats, high: Floats, rows: Floats) -> bool:
    """Whether entries that mix candidates with other values must be counted again, apart.

    A code would lie in one of the last bands, or make its band heavier than those beside it.
    """
    known = np.isfinite(low) & np.isfinite(high) & (rows > 0)
    low, high, rows = low[known], high[known], rows[known]
    holds = np.searchsorted(CANDIDATES, high, "right") > np.searchsorted(CANDIDATES, low)
    if not (mixed := low[holds & (low < high)]).size:
        return False
    bands = Bands.of(low, high, rows)
    at, n = np.unique(np.searchsorted(bands.low, mixed, "right") - 1), bands.rows
    beyond = np.where(bands.low > 0, n.sum() - n.cumsum(), n.cumsum() - n)
    beside = np.convolve(n, [0.5, 0, 0.5])[1:-1]
    is_heavy = n >= np.maximum(_SPIKE_ROWS, (1 + 1 / _SPIKE_SHARE) * beside)
    return bool(((_STRAYS * beyond < n) | is_heavy)[at].any())


@dataclass(frozen=True)
class Bands:
    """Values in bands of 10%, in rising order, each with its two ends and its rows."""

    low: Floats
    high: Floats
    rows: Floats

    @classmethod
    def of(cls, low: Floats, high: Floats, rows: Floats) -> Self:
        size = np.floor(np.log(np.abs(np.where(low == 0, 1, low))) / BAND)
        # No double lies 10,000 bands below 1, so the bands rise with the value.
        bands, at = np.unique(np.sign(low) * (size + 10_000), return_inverse=True)
        least, most = np.full(len(bands), np.inf), np.full(len(bands), -np.inf)
        np.minimum.at(least, at, low)
        np.maximum.at(most, at, high)
        return cls(least, most, np.bincount(at, rows, len(bands)).astype(float))

    def with_zeros(self, rows: float) -> Self:
        if not rows:
            return self
        return self.of(np.r_[self.low, 0], np.r_[self.high, 0], np.r_[self.rows, rows])

    def quantiles(self, *shares: float) -> Floats:
        at = np.searchsorted(self.rows.cumsum(), np.multiply(shares, self.rows.sum()))
        return (self.low[at] + self.high[at]) / 2


@dataclass(frozen=True)
class _Column:
    rest: Bands  # the ordinary values
    held: dict[float, float]  # each candidate's rows
    step: float  # between two values that the column could hold

    def has_tail_below_zero(self) -> bool:
        """Whether its negatives, if all have one digit, are likelier to be a tail than codes.

        A tail's rows are Poisson, about a logistic curve with the column's own centre and spread.
        As a code, each has a small chance of being in use, and then r rows with 1 / r(r + 1).
        """
        rest, below = self.rest, np.array([self.held.get(x, 0) for x in _BELOW_ZERO])
        if self.step != 1 or not below.any() or rest.low[0] < 0:
            return False
        digits = [x for x in self.held if abs(x) < 10]
        values = np.r_[(rest.low + rest.high) / 2, digits]
        rows = np.r_[rest.rows, [self.held[x] for x in digits]]
        if values[0] == 0 and rows[0] == rows.max() and not below[1:].any():
            return False  # a count, which is commonest at zero, beside a -1
        centre = np.average(values, weights=rows)
        scale = np.average(np.abs(values - centre), weights=rows) / math.log(4)

        def rows_under(ends: Floats) -> Floats:
            return rows.sum() * expit((ends - 0.5 - centre) / scale)

        means = rows_under(_BELOW_ZERO + 1) - rows_under(_BELOW_ZERO)
        as_tail = np.sum(xlogy(below, means) - gammaln(below + 1))
        as_tail -= rows_under(values[values >= 0].min())
        used = below[below > 0]
        as_codes = np.log(_IN_USE / (used * (used + 1))).sum()
        as_codes += (len(below) - len(used)) * math.log(1 - _IN_USE)
        return bool(as_tail > as_codes)

    def is_code(self, code: float) -> bool:
        if code in (7, 8):  # days in a week, or cylinders
            return False
        rows = self.held[code]
        needed = _REPEATED if rows > 1 else _SINGLE
        if self._log_odds(code) >= math.log(needed):
            return True
        # -1 has no gap before it, but a true tail below zero would hold other values too.
        is_alone = all(other == code or not -7 < other < 0 for other in self.held)
        if rows > 1 and is_alone and self._has_wrong_sign(code):
            return True
        near, each = self._neighbours(code)
        # A favourite price repeats too, but is a small part of the prices around it.
        return code != 9 and rows >= max(_SPIKE_ROWS, _SPIKE_HEIGHT * each, near / _SPIKE_SHARE)

    def joins_a_run(self, code: float) -> bool:
        if self._log_odds(code) >= math.log(_IN_A_RUN) or self._has_wrong_sign(code):
            return True
        return self.held[code] >= max(2, _SPIKE_HEIGHT * self._neighbours(code)[1])

    def _log_odds(self, code: float) -> float:
        """Against its rows all landing on it, and none in the gap before it, as a tail thins out.

        That is (places in the gap + 1) ^ rows.
        """
        rest, rows = self.rest, self.held[code]
        inner = rest.high < code if code > 0 else rest.low > code
        if not inner.any() or _STRAYS * rest.rows[~inner].sum() >= rows:
            return 0
        edge = rest.high[inner][-1] if code > 0 else rest.low[inner][0]
        between = sum(min(edge, code) < other < max(edge, code) for other in self.held)
        places = round(abs(code - edge) / self.step) - between
        return rows * math.log(max(places, 1) * (2 if code < 0 < edge else 1))

    def _has_wrong_sign(self, code: float) -> bool:
        return code < 0 <= self.rest.low[0] and len(self.rest.rows) >= _SHAPE

    def _neighbours(self, code: float) -> tuple[float, float]:
        """The ordinary rows within a band or five steps of it: in all, and for each value."""
        rest, step = self.rest, self.step
        if len(rest.rows) < _SHAPE:
            return math.inf, math.inf
        reach = max(abs(code) * BAND, 5 * step)
        start, end = max(code - reach, rest.low[0]), min(code + reach, rest.high[-1])
        if end < start:  # past the end, where only a gap can tell
            return math.inf, math.inf
        overlap = np.minimum(rest.high, end) - np.maximum(rest.low, start) + step
        near = float(rest.rows @ (overlap.clip(0) / (rest.high - rest.low + step)))
        others = [other for other in self.held if start <= other <= end and other != code]
        # One digit is seldom a code, so those count as neighbours.
        near += sum(self.held[other] for other in others if abs(other) < 10)
        return near, near / max((end - start) / step - sum(abs(x) > 10 for x in others), 1)


def _is_far_from_zero(rest: Bands, step: float) -> bool:
    """Whether the other values are measurements that never come near zero, as a pulse is."""
    if len(rest.rows) < _SHAPE or rest.rows.sum() < 4 * _SHAPE:
        return False
    least, median, most = rest.quantiles(0.005, 0.5, 0.95)
    is_measurement = most < _NARROW * median and median < _COARSE * step
    return bool(is_measurement and least > max(median / 6, 4 * step))


def _step(values: Floats) -> float:
    """The largest that divides every difference, down to a thousandth."""
    thousandths = np.rint(values[np.abs(values) < 1e12] * 1000).astype(np.int64)
    return max(int(np.gcd.reduce(np.diff(thousandths))), 1) / 1000


def _run(code: float) -> tuple[bool, int]:
    """A codebook's codes share their sign and their number of digits."""
    return code < 0, len(str(int(abs(code))))
