"""A number's bands, as a GROUP BY makes them, and the bins that the model works on.

A band spans a factor of 1.1, so no earlier pass over the rows is needed to place it. Where that
is too coarse, as for a body temperature, a second pass cuts the bands finer. Neighbouring bands are
merged into at most thirty bins for each of the number's `clusters`, by the normal score within it.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ..arrays import Bools, Floats, Ints, ratio
from ..counts.sums import OutcomeSums
from ..grouping import totals
from . import tuning
from .clusters import clusters_of, is_signed, normal_scores

BAND_RATIO = 1.1
# The band of 1. Zero has band 0, and a negative number minus the band of its size. No double lies
# this many bands from 1, so the bands rise with the outcome.
BAND_OF_ONE = 8_000
MISSING_BAND = 1_000_000
# Each fineness has its own run of this many numbers, so a band's number tells its edges.
BAND_STRIDE = 1_000_000_000

_MOST_BANDS = 2_048
# The shares of the records below the knots of an adjuster's spline.
_KNOTS = [0.05, 0.35, 0.65, 0.95]


def band_of(y: Floats, fineness: int = 1) -> Ints:
    """NaN is missing. Each band of the first pass is cut into `fineness` bands."""
    size = np.abs(np.where(np.isnan(y) | (y == 0), 1, y))
    steps = np.floor(np.log(size) / np.log(BAND_RATIO) * fineness)
    band = np.sign(y) * (_band_of_one(fineness) + steps)
    return np.where(np.isnan(y), MISSING_BAND, band).astype(np.int64)


def fineness_of(band: Ints) -> int:
    return int(np.abs(band).max(initial=0)) // BAND_STRIDE + 1


def band_edges(band: Ints) -> tuple[Floats, Floats]:
    """Each band's lowest and highest value, or NaN. It holds the edge that is nearer to zero."""
    sign, fineness = np.where(band == MISSING_BAND, np.nan, np.sign(band)), fineness_of(band)
    steps = np.where(sign**2 == 1, np.abs(band) - _band_of_one(fineness), 0.0)
    near, far = (sign * BAND_RATIO ** (each / fineness) for each in (steps, steps + 1))
    return np.minimum(near, far), np.maximum(near, far)


def fineness_needed(weight: Floats, y: OutcomeSums) -> int:
    """How finely to cut the bands of a first pass. It is 1 for an amount that spans a wide range.

    Records of one band are divided alike, so differences between cells shrink by the share of the
    variance that lies within bands. That is judged in each cluster that is more than a tail.
    """
    used = (y.band != MISSING_BAND) & (weight > 0)
    bands, number = np.unique(y.band[used], return_inverse=True)
    summed = (weight, y.total, y.squares)
    sums = np.array([np.bincount(number, each[used]) for each in summed], dtype=float)
    clusters = clusters_of(bands, sums[0], sums[1], np.inf) if bands.any() else []
    least = tuning.OUTER_SHARE * sums[0, bands != 0].sum()
    wanted = max((_cuts(sums[:, at]) for at in clusters if sums[0, at].sum() > least), default=1)
    most = max(_MOST_BANDS / max(len(bands), 1), 1)
    return int(2 ** np.ceil(np.log2(np.clip(wanted, 1, most))))


def _cuts(sums: Floats) -> float:
    """The fineness for bands with these sums of 1, y and y². Their tails would hide the need."""
    reached, tail = sums[0].cumsum(), tuning.OUTER_SHARE * sums[0].sum()
    n, total, squares = sums[:, (reached > tail) & (reached - sums[0] < sums[0].sum() - tail)]
    within = (squares - total**2 / n).sum()
    whole = squares.sum() - total.sum() ** 2 / n.sum()
    if not within > max(tuning.MOST_WITHIN * whole, 1e-12 * squares.sum()):
        return 1
    # A band's variance is a twelfth of its squared width.
    return np.log(BAND_RATIO) * np.sqrt(squares.sum() / (12 * tuning.WANTED_WITHIN * whole))


def outcome_sums(y: Floats, weight: Floats) -> OutcomeSums:
    """For records in memory, what the GROUP BY would give."""
    known = np.nan_to_num(y)
    first = OutcomeSums(band_of(y), weight * known, weight * known**2)
    return replace(first, band=band_of(y, fineness_needed(weight, first)))


def _band_of_one(fineness: int) -> int:
    return fineness * (BAND_STRIDE + BAND_OF_ONE) - BAND_STRIDE


@dataclass(frozen=True)
class Bins:
    """Numbered in rising order. The number after the last stands for a gap."""

    bands: Ints  # (bands,), those that occur, in order
    bin_of_band: Ints  # (bands,)
    records: Floats  # (bins,)
    weights: Floats  # (bins,)
    means: Floats  # (bins,)
    squares: Floats  # (bins,), the mean squares
    # (bins, features), smooth functions of the bin, each times its factor in `tuning`.
    features: Floats
    trend: Floats  # (bins, 1), the score over all clusters, scaled likewise
    # The number at each position, where bin b runs from b to b + 1: (2, 2 × bands).
    knots: Floats
    signed: bool  # whether the number is as much at home below zero as above

    @classmethod
    def of(cls, y: OutcomeSums, weights: Floats, records: Floats, width: float) -> Self:
        """From each entry's sums, `weights`, and `records` in one linkage.

        The records place the bins, so that other weights, such as a replicate's, do not move them.
        """
        used = (y.band != MISSING_BAND) & (weights > 0)
        bands, number = np.unique(y.band[used], return_inverse=True)
        n, weight, total, squares = (
            totals(number, each[used]) for each in (records, weights, y.total, y.squares)
        )
        clusters = clusters_of(bands, n, n * total / weight, n.sum())
        score, cluster = np.zeros((2, len(bands)))
        for at, members in enumerate(clusters):
            score[members], cluster[members] = normal_scores(n[members]), at
        clipped = np.clip(score, -tuning.HIGHEST_SCORE, tuning.HIGHEST_SCORE)
        place = np.floor(np.arcsinh(clipped) / width)
        bin_of_band = np.r_[0, np.diff([place, np.sign(bands), cluster]).any(0).cumsum()]
        in_bin, mass = totals(bin_of_band, n), totals(bin_of_band, weight)

        def by_bin(values: Floats | Bools) -> Floats:
            return totals(bin_of_band, n * values) / in_bin

        terms = [by_bin(bands == 0) * tuning.STEP]
        for at, members in enumerate(clusters):
            s, inside = by_bin(score * members), by_bin(members)
            terms += [(s**2 - inside) / 2 * tuning.QUADRATIC]
            if at:
                terms += [s * tuning.LESSER_LINEAR, inside * tuning.LESSER_STEP]
            else:
                terms += [s * tuning.LINEAR, np.maximum(s, 0) ** 2 / 2 * tuning.UPPER]
                terms += [np.maximum(s - tuning.KNEE, 0) * tuning.TAIL]
        features = np.column_stack(terms)
        features -= in_bin @ features / in_bin.sum()
        return cls(
            bands=bands,
            bin_of_band=bin_of_band,
            records=in_bin,
            weights=mass,
            means=totals(bin_of_band, total) / mass,
            squares=totals(bin_of_band, squares) / mass,
            features=features[:, np.abs(features).max(0) > 1e-9],
            trend=by_bin(normal_scores(n))[:, None] * tuning.TREND,
            knots=_knots(bands, bin_of_band, weight, total / weight, squares / weight),
            signed=is_signed(bands, total),
        )

    @property
    def count(self) -> int:
        return len(self.means)

    @property
    def has_negatives(self) -> bool:
        return bool(self.bands[0] < 0)

    @property
    def spline(self) -> Floats:
        """(bins, columns), a natural cubic spline of the means, in columns of unit variance."""
        x, share = self.means, self.records / self.records.sum()
        knots = np.unique(x[np.searchsorted(share.cumsum(), _KNOTS)])
        cubes = np.maximum(x[:, None] - knots, 0) ** 3
        slopes = (cubes[:, :-1] - cubes[:, -1:]) / (knots[-1] - knots[:-1])
        basis = np.column_stack([x, slopes[:, :-1] - slopes[:, -1:]])[:, : self.count - 1]
        root = np.sqrt(share)[:, None]
        return np.linalg.qr(root * (basis - share @ basis))[0] / root

    def of_bands(self, band: Ints) -> Ints:
        """A band that holds no weight goes with the next one up."""
        nearest = np.minimum(np.searchsorted(self.bands, band), len(self.bands) - 1)
        return np.where(band == MISSING_BAND, self.count, self.bin_of_band[nearest])

    def quantile(self, histogram: Floats, share: Floats | float) -> Floats:
        """The number below which `share` (...) of `histogram` (..., bins) lies.

        Within a bin, the records are taken to be spread as those of all cells and groups are.
        """
        # Between two records, as in the median of an even number, it is halfway.
        sides = (self.position(histogram, share + nudge) for nudge in (-1e-7, 1e-7))
        return np.mean([np.interp(side, *self.knots) for side in sides], axis=0)

    @staticmethod
    def position(histogram: Floats, share: Floats | float) -> Floats:
        """How many bins, and what part of the next, hold that share."""
        below = histogram.cumsum(-1) - histogram
        wanted = np.clip(share, 1e-7, 1 - 1e-7) * histogram.sum(-1)
        left = wanted[..., None] - below
        return np.where(left >= histogram, left > 0, ratio(np.maximum(left, 0), histogram)).sum(-1)


def _knots(bands: Ints, bin_of_band: Ints, weight: Floats, mean: Floats, square: Floats) -> Floats:
    """A band is spread evenly, with its own mean and variance. So a repeated value stays exact."""
    part = weight / np.bincount(bin_of_band, weight)[bin_of_band]
    variance = square - mean**2
    reach = np.sqrt(3 * variance * (variance > 1e-12 * square))
    lowest, highest = band_edges(bands)
    values = np.clip([mean - reach, mean + reach], np.fmin(lowest, mean), np.fmax(highest, mean))
    positions = np.array([part.cumsum() - part, part.cumsum()])
    return np.array([np.maximum.accumulate(positions.T.ravel()), values.T.ravel()])
