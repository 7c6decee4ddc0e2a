"""P-values and intervals give the same verdict, in effects and in contrasts."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import brentq
from scipy.stats import norm

from emfit.counts.contrasts import Pairs
from emfit.etl import crosstab
from emfit.results import Estimates
from support.riders import riders, with_gaps


@pytest.mark.parametrize(
    ("signed", "design"),
    [(True, {}), (False, {"weight": "w", "psu": "unit"})],
)
def test_a_p_value_is_small_exactly_where_the_interval_leaves_out_no_effect(signed, design):
    random, site = np.random.default_rng(0), np.repeat(np.arange(24), 6 + 5 * np.arange(24))
    full = riders(random, len(site), "zeros")
    change = random.normal(0.4 * full.exposed - 0.15 + 0.5 * (site % 3 - 1))
    frame = pd.DataFrame(with_gaps(random, full), columns=["x", "old", "died"]).replace(-1, np.nan)
    frame = frame.assign(y=change if signed else full.charges, site=site, unit=frame.index % 12)
    found = crosstab(
        frame.assign(w=random.gamma(2, size=len(site))),
        ["x", "died"],
        by="site",
        outcome="y",
        effects=[{"exposure": "x", "baseline": 0, "outcome": y} for y in ("y", {"died": 1})],
        compare=[{"over": "site", "to": to} for to in ("overall", "previous", "trend")],
        **design,
    )
    for table in (found.effects, found.contrasts):
        rows = table.dropna(subset="p_value")
        null = 1 * rows.measure.str.endswith("ratio")
        excluded = (rows.ci_lower > null) | (rows.ci_upper < null)
        assert excluded.any() and len(rows) > len(table) / 2
        assert list(rows.p_value < 0.05) == list(excluded)


def ratio(x, y, correlation):
    """Of two normal estimates with standard errors of 1."""
    z, one = norm.ppf(0.975), np.ones((1, 1))
    first, second = (Estimates(*(one * v for v in (m, 1, m - z, m + z, m))) for m in (x, y))
    return Pairs(first, second, one * correlation, one * np.inf, 0.95).ratio()


def test_a_ratio_can_reach_below_zero_where_its_top_can():
    def excess(r):
        return (1 - 8 * r) ** 2 - norm.ppf(0.975) ** 2 * (1 - 2 * 0.3 * r + r**2)

    found = ratio(1, 8, 0.3).estimates
    assert_allclose(found.ci_lower, brentq(excess, -5, 1 / 8))
    assert_allclose(found.ci_upper, brentq(excess, 1 / 8, 5))


def test_a_ratio_to_what_may_have_either_sign_has_no_limits_and_no_p_value():
    found, p_value = ratio(0.2, 1.5, 0.9)
    assert np.isnan([found.ci_lower, found.ci_upper, p_value]).all()
