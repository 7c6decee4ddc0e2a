"""Prints the table of docs/methods/effects.md. The samples are synthetic and seeded."""

import sys
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1]))

from support.effect_coverage import NO_OUTCOME, SETTINGS, bias_and_coverage
from support.riders import SCENARIOS

SAMPLES = 1_000
KINDS = [
    ["risk_ratio", "risk_difference", "odds_ratio"],
    ["mean_ratio", "mean_difference"],
    ["mean", "median", "total"],
]


def row(scenario, n, design):
    found = bias_and_coverage(SAMPLES * (6 if scenario == NO_OUTCOME else 1), n, scenario, design)
    cells = [scenario, f"{n:,}", design]
    for names in KINDS:
        if names[0] not in found:
            cells += ["", ""]
            continue
        bias, covered = (100 * np.ravel([found[name][at] for name in names]) for at in (0, 1))
        cells += [f"{bias[np.abs(bias).argmax()]:+.1f}", f"{covered.min():.1f}–{covered.max():.1f}"]
    return f"| {' | '.join(cells)} |".replace("-", "−")


if __name__ == "__main__":
    for n, design in SETTINGS:
        for scenario in (*SCENARIOS, NO_OUTCOME):
            print(row(scenario, n, design), flush=True)
