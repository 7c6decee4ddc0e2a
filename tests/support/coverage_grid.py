"""Coverage of a crosstab's intervals over a grid of synthetic tables."""

import numpy as np

from emfit.crosstab import Margin, fit_crosstab
from support.tables import kronecker, true_statistics


def agreeing(shares, kappa):
    """Two variables with the same `shares`, which agree beyond chance by `kappa`."""
    return kappa * np.diag(shares) + (1 - kappa) * np.outer(shares, shares)


TABLES = {
    "2×2, all common": np.array([[0.34, 0.30], [0.05, 0.31]]),
    "2×2, close agreement": np.array([[0.60, 0.02], [0.03, 0.35]]),
    "2×2, close disagreement": np.array([[0.05, 0.45], [0.45, 0.05]]),
    "2×2, 8% traits that agree": np.array([[0.90, 0.02], [0.02, 0.06]]),
    "2×2, 2% traits that agree": np.array([[0.97, 0.01], [0.01, 0.01]]),
    "2×2, independent 2% traits": agreeing([0.98, 0.02], 0),
    "2×2, independent 3% traits": agreeing([0.97, 0.03], 0),
    "2×2, independent 10% traits": agreeing([0.9, 0.1], 0),
    "2×2, independent 5% and 50%": np.outer([0.95, 0.05], [0.5, 0.5]),
    "3×3, kappa 0.6": agreeing([0.6, 0.3, 0.1], 0.6),
    "3×3, independent, a 2% level": np.outer([0.8, 0.18, 0.02], [0.34, 0.33, 0.33]),
    "4×4, kappa 0.4, a 2% level": agreeing([0.7, 0.2, 0.08, 0.02], 0.4),
    "5×5, kappa 0.8": agreeing([0.2] * 5, 0.8),
    "5×5, independent, a 2% level": agreeing([0.5, 0.25, 0.15, 0.08, 0.02], 0),
}
# The gaps and the prior. Uneven gaps are in the second variable: 80% of one row, 20% of the rest.
SETTINGS = [("none", 0), ("even", 0), ("first row", 0), ("last row", 0), ("even", 1)]


def chances_of_showing(levels, gaps):
    """For each pattern, given a cell that it allows: (levels + 1, levels + 1)."""
    if gaps in ("none", "even"):
        missing = 0.4 * (gaps == "even")
        each = np.r_[np.full(levels, 1 - missing), missing]
        return np.outer(each, each)
    missing = np.full(levels, 0.2)
    missing[0 if gaps == "first row" else -1] = 0.8
    chances = np.zeros((levels + 1, levels + 1))
    chances[:-1, :-1], chances[:-1, -1] = 1 - missing[:, None], missing
    return chances


def coverage(truth, n, gaps, prior, samples):
    """The share of intervals that hold each true value, by the name of its quantity.

    It is taken among the samples that give an interval, and is NaN where under a fifth of them do.
    """
    levels = len(truth)
    chances = kronecker(truth.shape) @ truth.ravel() * chances_of_showing(levels, gaps).ravel()
    counts = np.random.default_rng(n).multinomial(n, chances / chances.sum(), samples)
    fit = fit_crosstab(
        counts.reshape(samples, levels + 1, levels + 1),
        grouped=True,
        prior=prior,
        margins=[Margin([0]), Margin([1]), Margin([1], [0])],
        **({"reference": 1, "positive": 1} if levels == 2 else {}),
    )
    rows, columns, agreement = truth.sum(1), truth.sum(0), np.trace(truth)
    true = {"agreement": agreement, "kappa": (agreement - rows @ columns) / (1 - rows @ columns)}
    true = true_statistics(truth.ravel()) if levels == 2 else true
    margins = zip(fit.margins, (rows, columns, (truth / rows[:, None]).ravel()), strict=True)
    return {
        "cells": _covered(fit.cells, truth.ravel()),
        "margins": np.concatenate([_covered(*each) for each in margins]),
        **{name: _covered(fit.statistics[name][:, None], true[name]) for name in true},
    }


def _covered(found, truth):
    """A ratio may have no upper limit."""
    given = np.isfinite(found.ci_lower).sum(0)
    hits = ((found.ci_lower <= truth) & ~(found.ci_upper < truth)).sum(0)
    return hits / np.where(given > len(found.estimate) / 5, given, np.nan)
