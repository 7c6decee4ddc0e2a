"""Prints the tables of the README beside it. The samples are synthetic and seeded."""

import sys
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1]))

from support.coverage_grid import TABLES, chain_coverage
from support.effect_cases import SIZES, study
from support.effect_coverage import NO_OUTCOME, SETTINGS, bias_and_coverage
from support.riders import SCENARIOS

SAMPLES = 300
KINDS = [
    ["risk_ratio", "risk_difference", "odds_ratio"],
    ["mean_ratio", "mean_difference"],
    ["mean", "median", "total"],
]
THIN = [
    ("2×2, all common", 30),
    ("2×2, close agreement", 30),
    ("2×2, 8% traits that agree", 100),
    ("2×2, 2% traits that agree", 300),
    ("2×2, independent 5% and 50%", 300),
]


def scenario_row(scenario, n, design):
    found = bias_and_coverage(6000 if scenario == NO_OUTCOME else SAMPLES, n, scenario, design)
    cells = [scenario, f"{n:,}", design]
    for names in KINDS:
        if names[0] not in found:
            cells += ["", ""]
            continue
        bias, covered = (100 * np.ravel([found[name][at] for name in names]) for at in (0, 1))
        cells += [f"{bias[np.abs(bias).argmax()]:+.1f}", f"{covered.min():.1f}–{covered.max():.1f}"]
    return cells


def case_row(case):
    relative, in_errors, covered = study(case)
    figures = [f"{100 * relative:+.1f}", f"{in_errors:+.2f}", f"{100 * covered:.1f}"]
    return [f"`{case.__name__}`", f"{SIZES[case]:,}", *figures]


def thin_row(table, n):
    found = [
        chain_coverage(TABLES[table], n, gaps, 200) for gaps in ("even", "first row", "last row")
    ]
    covered = (100 * np.concatenate([each[name] for each in found]) for name in found[0])
    return [table, str(n), *(f"{np.nanmin(x):.0f}–{np.nanmax(x):.0f}" for x in covered)]


def show(cells):
    print(f"| {' | '.join(cells)} |".replace("-", "−"), flush=True)


if __name__ == "__main__":
    for n, design in SETTINGS:
        for scenario in (*SCENARIOS, NO_OUTCOME):
            show(scenario_row(scenario, n, design))
    for case in SIZES:
        show(case_row(case))
    for table, n in THIN:
        show(thin_row(table, n))
