"""Outcomes of awkward shapes. `SHAPES` are synthetic, and the exposure `x` shifts each."""

import numpy as np
from scipy.special import expit

from emfit.counts.sums import Counts, OutcomeSums
from emfit.crosstab import CrosstabOptions, Variable, fit_counts
from emfit.effects.bins import outcome_sums
from emfit.effects.statistics import outcome_statistics
from emfit.grouping import distinct


def slipped(random, y, factor, share=0.02):
    return np.where(random.random(len(y)) < share, factor * y, y)


SHAPES = {
    "tenfold slips": lambda r, x: slipped(r, r.normal(120 + 15 * x, 15), 10),
    "slips downwards": lambda r, x: slipped(r, r.normal(37 + 0.8 * x, 0.6), 0.1),
    "cents for dollars": lambda r, x: slipped(r, r.lognormal(9 + 0.5 * x, 0.7), 100),
    "two units": lambda r, x: slipped(r, r.normal(37 + 0.8 * x, 0.6), 1.8, 0.1),
    "signed, with slips": lambda r, x: slipped(r, r.normal(x - 0.4), 30),
    "visits and stays": lambda r, x: slipped(r, r.lognormal(6 + 0.5 * x, 0.4), 20, 0.2),
    "overlapping humps": lambda r, x: slipped(r, r.lognormal(6 + 0.5 * x, 0.6), 7.4, 0.25),
    "many refunds": lambda r, x: slipped(r, r.lognormal(7 + 0.8 * x), -1, 0.15),
    "zero or one": lambda r, x: 1.0 * (r.random(len(x)) < 0.1 + 0.15 * x),
    "small count": lambda r, x: 1.0 * r.poisson(0.6 + 0.6 * x),
    "mostly zero": lambda r, x: slipped(r, r.lognormal(8 + 0.5 * x), 0, 0.9),
    "wider spread": lambda r, x: r.lognormal(9 + 0.2 * x, 0.7 + 0.5 * x),
    "a severe few": lambda r, x: slipped(r, r.lognormal(9, 0.8, len(x)), 6, 0.02 + 0.04 * x),
    "fewer zeros": lambda r, x: slipped(r, r.lognormal(9, 1, len(x)), 0, 0.6 - 0.3 * x),
    "all negative": lambda r, x: -r.lognormal(2 + 0.5 * x, 0.7),
}


def drawn(shape, n):
    random = np.random.default_rng(1)
    x = (random.random(n) < 0.4).astype(int)
    return x, SHAPES[shape](random, x)


def bias_of_gaps(x, y):
    """Of the mean difference. A fixed part of each band loses its exposure, without noise."""
    bands, band = np.unique(outcome_sums(y, np.ones(len(y))).band, return_inverse=True)
    share = np.bincount(band) / len(y)
    example, entry = distinct(x, band)
    lost = expit(3 * (share.cumsum() - share / 2) - 0.65)[band[example]]  # two thirds in all
    n, total, squares = (
        np.outer([1, 0], sums) + np.outer([-1, 1], sums * lost)
        for sums in (np.bincount(entry, y**power) for power in range(3))
    )
    sums = OutcomeSums(np.tile(bands[band[example]], 2), total.ravel(), squares.ravel())
    pattern = np.r_[x[example], np.full(len(example), 2)]
    counts = Counts(0 * pattern, pattern, n.ravel(), outcome=sums)
    variables, options = [Variable("x", ["0", "1"])], CrosstabOptions(standard_errors=False)
    fitted = fit_counts(counts, variables, np.arange(3)[:, None], options).fitted
    means = fitted.value(outcome_statistics(fitted, [0])["mean"])[0]
    return (means[1] - means[0]) / (y[x == 1].mean() - y[x == 0].mean()) - 1
