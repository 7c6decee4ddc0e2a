"""Prints the coverage table of docs/methods/crosstab.md. The samples are synthetic and seeded."""

import sys
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1]))

from support.coverage_grid import SETTINGS, TABLES, coverage

SAMPLES = 2_000


def span(found, names):
    values = 100 * np.concatenate([each[name] for each in found for name in names])
    return f"{np.nanmin(values):.1f}–{np.nanmax(values):.1f}"


def row(name, truth):
    found = [coverage(truth, n, *each, SAMPLES) for n in (30, 100, 300) for each in SETTINGS]
    statistics = list(found[0])[2:]
    columns = [span(found, names) for names in (["cells"], ["margins"], statistics)]
    excluded = ""
    if name.startswith("2×2, independent"):
        excluded = f"{100 - 100 * np.nanmin([each['odds_ratio'] for each in found]):.1f}"
    tiny = [coverage(truth, n, gaps, 0, SAMPLES) for n in (1, 2) for gaps in ("none", "even")]
    return "| " + " | ".join([name, *columns, excluded, span(tiny, ["cells", "margins"])]) + " |"


if __name__ == "__main__":
    for name, truth in TABLES.items():
        print(row(name, truth), flush=True)
