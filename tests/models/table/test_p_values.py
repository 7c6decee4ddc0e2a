"""P-values and intervals give the same verdict, in effects and in contrasts."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import brentq
from scipy.stats import norm

from emfit.counts.pairs import Pairs
from emfit.etl import crosstab
from emfit.results import Estimates
from support.riders import riders

DESIGNS = [(True, {}), (False, {"weight": "w", "psu": "unit"})]


def analysed(signed, design, effect):
    """Sixty sites of 20 to 197 records. With no `effect`, exposure and site mean nothing."""
    random, site = np.random.default_rng(0), np.repeat(np.arange(60), 20 + 3 * np.arange(60))
    full = riders(random, len(site), "zeros")
    if not effect:
        full = full._replace(exposed=random.permutation(full.exposed))
    change = random.normal(effect * (0.4 * full.exposed + 0.5 * (site % 3 - 1)) - 0.15)
    frame = pd.DataFrame(full.categories, columns=["x", "old", "died"])
    frame = frame.assign(x=frame.x.mask(random.random(len(site)) < 0.2 + 0.2 * full.died))
    frame = frame.assign(y=change if signed else full.charges, site=site, unit=frame.index % 40)
    return crosstab(
        frame.assign(w=random.gamma(4, size=len(site))),
        ["x", "died"],
        by="site",
        outcome="y",
        effects=[
            {"exposure": "x", "baseline": 0, "outcome": y, "adjust": "old"}
            for y in ("y", {"died": 1})
        ],
        compare=[{"over": "site", "to": to} for to in ("overall", "previous", "trend")],
        **design,
    )


@pytest.mark.parametrize(("signed", "design"), DESIGNS)
def test_the_measures_of_two_means_have_one_p_value_which_agrees_with_each_interval(signed, design):
    found = analysed(signed, design, effect=1)
    for table in (found.effects, found.contrasts):
        rows = table.dropna(subset="p_value")
        null = 1 * rows.measure.str.endswith("ratio")
        null |= rows.get("quantity", rows.measure).str.endswith("ratio")
        excluded = (rows.ci_lower > null) | (rows.ci_upper < null)
        assert excluded.any() and len(rows) > len(table) / 2
        assert list(rows.p_value < 0.05) == list(excluded)
    # An adjusted risk ratio comes from a regression of its own.
    shared = found.effects.query("measure != 'risk_ratio' or adjusted_for.isna()")
    tests = shared.groupby(["site", "outcome", "adjusted_for"], dropna=False, observed=True)
    assert tests.p_value.nunique().max() == 1


@pytest.mark.parametrize(("signed", "design"), DESIGNS)
@pytest.mark.slow
def test_where_nothing_differs_few_p_values_are_small(signed, design):
    found = analysed(signed, design, effect=0)
    for table in (found.effects, found.contrasts.query("quantity != 'total'")):
        p_value = table.p_value.dropna()
        assert (p_value < 0.05).mean() < 0.08
        assert 0.3 < (p_value < 0.5).mean() < 0.6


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
