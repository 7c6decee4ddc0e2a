"""A numeric outcome's bands, as a GROUP BY makes them, and the bins that the model works on.

A band spans a factor of 1.1, so no earlier pass over the rows is needed to place it. Neighbouring
bands are merged into about forty bins by the outcome's normal score.
"""

from dataclasses import dataclass
from statistics import NormalDist
from typing import Self

import numpy as np

from ..arrays import Floats, Ints
from ..counts.coarsening import ratio
from ..counts.sums import Counts

BAND_RATIO = 1.1
# The band of 1. Zero has band 0, and a negative number minus the band of its size. No double lies
# this many bands from 1, so the bands rise with the outcome.
BAND_OF_ONE = 8_000
MISSING_BAND = 1_000_000

# In the normal score. Bins are this narrow near the median, and up to three times as wide far out.
_BIN_WIDTH = 0.1
_HIGHEST_SCORE = 3.4
# Where negative values cancel more than this share of the positive ones, they are no refunds.
_REFUNDS = 0.25
# The prior standard deviations of the slopes: on the score, its square, its square above the median
# alone, where most of a total lies, and each step.
_LINEAR, _QUADRATIC, _UPPER, _STEP = 2.5, 0.3, 0.7, 2.5


def band_of(y: Floats) -> Ints:
    """NaN is missing."""
    size = np.abs(np.where(np.isnan(y) | (y == 0), 1, y))
    band = np.sign(y) * (BAND_OF_ONE + np.floor(np.log(size) / np.log(BAND_RATIO)))
    return np.where(np.isnan(y), MISSING_BAND, band).astype(np.int64)


def band_edges(band: Ints) -> tuple[Floats, Floats]:
    """Each band's lowest and highest value, or NaN. It holds the edge that is nearer to zero."""
    sign = np.where(band == MISSING_BAND, np.nan, np.sign(band))
    near = sign * BAND_RATIO ** np.where(sign**2 == 1, np.abs(band) - BAND_OF_ONE, 0.0)
    return np.minimum(near, near * BAND_RATIO), np.maximum(near, near * BAND_RATIO)


@dataclass(frozen=True)
class Bins:
    """Numbered in rising order, with one more, last, for the records that lack the outcome."""

    bands: Ints  # (bands,), those that occur, in order
    bin_of_band: Ints  # (bands,)
    features: Floats  # (known + 1, features), on which the cells' log odds depend
    prior_errors: Floats  # (features,), of their slopes
    middle: int  # the bin of the median
    # The outcome at each position, where bin b runs from b to b + 1: (2, 2 × bands).
    knots: Floats
    has_gaps: bool
    has_negatives: bool
    signed: bool  # whether the outcome is as much at home below zero as above

    @classmethod
    def of(cls, counts: Counts) -> Self:
        y = counts.outcome
        assert y is not None
        used = (y.band != MISSING_BAND) & (counts.weight > 0)
        bands, number = np.unique(y.band[used], return_inverse=True)
        weight, total, squares = (
            np.bincount(number, each[used]).astype(float)
            for each in (counts.weight, y.total, y.squares)
        )
        signed = -total[bands < 0].sum() > _REFUNDS * total[bands > 0].sum()
        # Zeros and refunds each get a step, and the score is taken among the rest.
        scored = (bands > 0) | (signed & (bands < 0))
        score = np.zeros(len(bands))
        score[scored] = _normal_scores(weight[scored])
        place = np.floor(np.arcsinh(np.clip(score, -_HIGHEST_SCORE, _HIGHEST_SCORE)) / _BIN_WIDTH)
        bin_of_band = np.r_[0, np.cumsum((np.diff(place) != 0) | (np.diff(np.sign(bands)) != 0))]

        in_bin = np.bincount(bin_of_band, weight)
        s, is_scored, zero, refund = (
            np.r_[np.bincount(bin_of_band, weight * each) / in_bin, 0]
            for each in (score, scored, bands == 0, ~scored & (bands < 0))
        )
        features = np.column_stack(
            [s, (s**2 - is_scored) / 2, np.maximum(s, 0) ** 2 / 2, zero, refund]
        )
        varies = np.abs(features).max(0) > 1e-9
        return cls(
            bands=bands,
            bin_of_band=bin_of_band,
            features=features[:, varies],
            prior_errors=np.array([_LINEAR, _QUADRATIC, _UPPER, _STEP, _STEP])[varies],
            middle=int(np.searchsorted(in_bin.cumsum(), in_bin.sum() / 2)),
            knots=_knots(bands, bin_of_band, weight, total / weight, squares / weight),
            has_gaps=bool(counts.weight[y.band == MISSING_BAND].any()),
            has_negatives=bool(bands[0] < 0),
            signed=bool(signed),
        )

    @property
    def known(self) -> int:
        return len(self.features) - 1

    def of_bands(self, band: Ints) -> Ints:
        """A band that holds no weight goes with the next one up."""
        nearest = np.minimum(np.searchsorted(self.bands, band), len(self.bands) - 1)
        return np.where(band == MISSING_BAND, self.known, self.bin_of_band[nearest])

    def quantile(self, histogram: Floats, share: Floats | float) -> Floats:
        """The outcome below which `share` (...) of `histogram` (..., known) lies.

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


def _normal_scores(weight: Floats) -> Floats:
    """Of the middle of each band."""
    ranks = np.clip((weight.cumsum() - weight / 2) / weight.sum(), 1e-4, 1 - 1e-4)
    return np.array([NormalDist().inv_cdf(rank) for rank in ranks])


def _knots(bands: Ints, bin_of_band: Ints, weight: Floats, mean: Floats, square: Floats) -> Floats:
    """A band is spread evenly, with its own mean and variance. So a repeated value stays exact."""
    part = weight / np.bincount(bin_of_band, weight)[bin_of_band]
    variance = square - mean**2
    reach = np.sqrt(3 * variance * (variance > 1e-12 * square))
    lowest, highest = band_edges(bands)
    values = np.clip([mean - reach, mean + reach], np.fmin(lowest, mean), np.fmax(highest, mean))
    positions = np.array([part.cumsum() - part, part.cumsum()])
    return np.array([np.maximum.accumulate(positions.T.ravel()), values.T.ravel()])
