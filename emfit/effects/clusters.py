"""The clusters of a numeric outcome: runs of its bands with sparse stretches between them.

Slips of a decimal point, or stays beside visits, lie far from the rest. Their ranks hide that, and
a curve through the rest says nothing about them. So each cluster gets a curve of its own.
"""

from statistics import NormalDist

import numpy as np

from ..arrays import Bools, Floats, Ints
from . import tuning

# At these normal scores, the quantiles of a normal outcome are evenly spaced.
_GRID = np.linspace(-5, 5, 41)
_CENTRAL = np.abs(_GRID[1:] + _GRID[:-1]) < 3
_SHARES = np.diff([NormalDist().cdf(score) for score in _GRID])


def is_signed(bands: Ints, total: Floats) -> bool:
    return bool(-total[bands < 0].sum() > tuning.REFUNDS * total[bands > 0].sum())


def clusters_of(bands: Ints, weight: Floats, total: Floats, records: float) -> list[Bools]:
    """The bands of each, with the largest first. Refunds are one, and zero is in none."""
    refunds = (bands < 0) & (not is_signed(bands, total))
    rest, number = (bands != 0) & ~refunds, -refunds.astype(np.int64)
    if rest.any():
        records *= weight[rest].sum() / weight.sum()
        number[rest] = _parted(weight[rest], (total / weight)[rest], records)
    clusters = ((number == each) & (bands != 0) for each in np.unique(number[bands != 0]))
    return sorted(clusters, key=lambda members: -weight[members].sum())


def normal_scores(weight: Floats, least_rank: float = 1e-4) -> Floats:
    """Of the middle of each band."""
    ranks = np.clip((weight.cumsum() - weight / 2) / weight.sum(), least_rank, 1 - least_rank)
    return np.array([NormalDist().inv_cdf(rank) for rank in ranks])


def _parted(weight: Floats, mean: Floats, records: float, depth: int = 2) -> Ints:
    """Each band's cluster, from the strongest cut and then from the strongest on either side."""
    number = np.zeros(len(weight), dtype=np.int64)
    if len(weight) < 3 or not depth:
        return number
    value = np.sign(mean) * np.log(np.abs(mean)) if mean[0] * mean[-1] > 0 else mean
    quantiles = np.interp(_GRID, normal_scores(weight, 1e-7), value)
    spacing = np.diff(quantiles)
    central = spacing[_CENTRAL & (spacing > 0)]
    usual = np.median(central if central.size else spacing)
    error = 1 / np.sqrt(np.maximum(records * _SHARES, 1))
    excess = spacing - usual * (tuning.SPARSE + tuning.BY_CHANCE * error)
    # (cuts, bands), for a cut in the middle of each spacing.
    above = value > (quantiles[:-1] + spacing / 2)[:, None]
    share = weight / weight.sum()
    deviation, balance = mean - share @ mean, (above @ share) * (~above @ share)
    between, variance = (above @ (share * deviation)) ** 2, share @ deviation**2
    matters = between > tuning.BETWEEN * balance * variance
    strength = np.maximum(excess, 0) * balance * (matters & (balance > tuning.FEWEST / records))
    if strength.any():
        upper = above[strength.argmax()]
        for first, side in ((0, ~upper), (2 ** (depth - 1), upper)):
            within = _parted(weight[side], mean[side], records * share[side].sum(), depth - 1)
            number[side] = first + within
    return number
