"""Bias and coverage from known truth. coverage_table.py prints the figures for more samples."""

import numpy as np
import pytest

from support.effect_coverage import NO_OUTCOME, bias_and_coverage
from support.riders import SCENARIOS

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_every_measure_is_within_three_per_cent(scenario):
    found = bias_and_coverage(1000, 3000, scenario)
    assert {name: bias for name, (bias, _) in found.items() if np.abs(bias).max() >= 0.03} == {}


@pytest.mark.parametrize(
    ("scenario", "design"),
    [
        ("spreads", "simple"),
        ("shifted", "clustered"),
        ("zeros", "linked"),
        (NO_OUTCOME, "clustered"),
        (NO_OUTCOME, "linked"),
    ],
)
def test_every_interval_covers_from_three_hundred_records(scenario, design):
    found = bias_and_coverage(6000 if scenario == NO_OUTCOME else 1000, 300, scenario, design)
    covered = np.array([held for _, held in found.values()])
    assert ((covered >= 0.92) & (covered <= 0.98)).all(), found
