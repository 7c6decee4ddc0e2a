"""Prints the coverage table of docs/methods/crosstab.md. The samples are synthetic and seeded."""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1]))

from emfit.crosstab import fit_crosstab
from support.tables import sample_tables, true_statistics

SAMPLES = 10_000


def covered(found, truth):
    """Among the samples with an interval. An odds ratio may have no upper limit."""
    found = replace(found, ci_upper=np.nan_to_num(found.ci_upper, nan=np.inf))
    hits = (found.ci_lower <= truth) & (truth <= found.ci_upper)
    return 100 * hits.sum(0) / np.isfinite(found.ci_lower).sum(0)


def span(values):
    return f"{np.min(values):.1f}–{np.max(values):.1f}"


if __name__ == "__main__":
    for truth in ([0.34, 0.30, 0.05, 0.31], [0.60, 0.02, 0.03, 0.35]):
        for n in (30, 60, 100, 300, 1000):
            counts = sample_tables(np.random.default_rng(n), truth, (2, 2), n, 0.4, SAMPLES)
            fit = fit_crosstab(counts, grouped=True, reference=1, positive=1)
            true = true_statistics(truth)
            statistics = [covered(fit.statistics[name], true[name]) for name in true]
            boundary = 100 * (fit.outcome.status == "boundary").mean()
            cells = span(covered(fit.cells, truth))
            print(f"| {truth} | {n} | {boundary:.0f} | {cells} | {span(statistics)} |")
