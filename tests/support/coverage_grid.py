"""Coverage of a crosstab's intervals over a grid of synthetic tables."""

import numpy as np

from emfit import Effect
from emfit.crosstab import Margin, fit_crosstab
from emfit.results import Estimates
from support.records import fit_records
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


def drawn(truth, n, gaps, samples):
    """Counts, (samples, levels + 1, levels + 1)."""
    shown = chances_of_showing(len(truth), gaps)
    chances = kronecker(truth.shape) @ truth.ravel() * shown.ravel()
    counts = np.random.default_rng(n).multinomial(n, chances / chances.sum(), samples)
    return counts.reshape(samples, *shown.shape)


def chain_coverage(truth, n, gaps, samples):
    """As `coverage`, for a 2×2 table that the chain completes. Each sample is a fit of its own."""
    found = []
    for counts in drawn(truth, n, gaps, samples):
        levels = np.indices((3, 3)).reshape(2, -1).repeat(counts.ravel(), axis=1)
        table = np.where(levels == 2, -1, levels)
        fit = fit_records(table, categories=[0 * table[0]], margins=[Margin([1], [0])])
        effects = fit.effects(Effect(0, 0, (1, 1))).estimates[:, :3]
        found.append([fit.cells, fit.margins[0], fit.statistics["kappa"][:, None], effects])
    given, true = truth / truth.sum(1, keepdims=True), true_statistics(truth.ravel())
    unexposed, exposed = given[:, 1]
    expected = {
        "cells": truth.ravel(),
        "margins": given.ravel(),
        "kappa": true["kappa"],
        "effects": np.array([exposed / unexposed, exposed - unexposed, true["odds_ratio"]]),
    }
    joined = map(Estimates.joined, zip(*found, strict=True))
    return {name: _covered(x, expected[name]) for name, x in zip(expected, joined, strict=True)}


def coverage(truth, n, gaps, prior, samples):
    """The share of intervals that hold each true value, by the name of its quantity.

    It is taken among the samples that give an interval, and is NaN where under a fifth of them do.
    """
    levels = len(truth)
    fit = fit_crosstab(
        drawn(truth, n, gaps, samples),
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
