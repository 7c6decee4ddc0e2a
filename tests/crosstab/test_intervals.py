"""Intervals in sparse tables, and that well-filled ones are left alone."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats

from emfit.crosstab import Margin, fit_crosstab, sparse
from support.coverage_grid import SETTINGS, TABLES, coverage
from support.tables import CRIME


def complete(table):
    return np.pad(np.asarray(table, dtype=float), (0, 1))


def test_the_odds_ratio_of_a_sparse_table_is_near_the_exact_one():
    """Fisher's p is 0.30, and the exact limits are 0.064 and 860."""
    found = fit_crosstab(complete([[10, 1], [1, 1]])).statistics["odds_ratio"]
    assert 0.064 < found.ci_lower[0] < 0.3
    assert 300 < found.ci_upper[0] < 1200


@pytest.mark.parametrize(("x", "n"), [(1, 30), (2, 100), (4, 12), (3, 1000)])
def test_a_share_of_few_records_has_about_the_mid_p_limits(x, n):
    def limit(tail):
        return optimize.brentq(
            lambda p: stats.binom.sf(x, n, p) + stats.binom.pmf(x, n, p) / 2 - tail, 1e-9, 1 - 1e-9
        )

    cells = fit_crosstab([x, n - x, 0]).cells
    assert_allclose(cells.ci_upper[0, 0], limit(0.975), rtol=0.05)
    assert 0.65 < cells.ci_lower[0, 0] / limit(0.025) < 1.05


def test_a_well_filled_table_has_symmetric_limits_on_its_scale():
    fit = fit_crosstab(CRIME)
    p, odds = fit.cells.estimate, fit.statistics["odds_ratio"]
    half = 1.959964 * fit.cells.std_error / (p * (1 - p))
    assert_allclose(fit.cells.ci_upper, 1 / (1 + (1 / p - 1) * np.exp(-half)))
    half = 1.959964 * odds.std_error / odds.estimate
    assert_allclose([odds.ci_lower, odds.ci_upper], odds.estimate * np.exp([-half, half]), 1e-6)


def test_one_sparse_cell_does_not_widen_what_many_records_fix():
    fit = fit_crosstab([[400, 300, 50], [500, 1, 80], [30, 20, 0]], margins=[Margin([0])])
    margin = fit.margins[0]
    assert_allclose(margin.ci_upper - margin.ci_lower, 2 * 1.96 * margin.std_error, rtol=0.03)


def test_a_prior_does_not_narrow_an_interval():
    counts = [[25, 0, 3], [1, 1, 0], [2, 0, 0]]
    alone, helped = fit_crosstab(counts).cells, fit_crosstab(counts, prior=2).cells
    assert (helped.ci_lower <= alone.ci_lower + 1e-9).all()
    assert (helped.ci_upper >= alone.ci_upper - 1e-9).all()


def test_a_table_too_large_for_influences_still_has_width_at_a_zero(monkeypatch):
    monkeypatch.setattr(sparse, "_MOST_INFLUENCES", 0)
    cells = fit_crosstab(complete([[60, 0], [20, 20]])).cells
    assert_allclose(cells.ci_upper[0, 1], 1 - 0.025 ** (1 / 100), rtol=0.05)


def test_independent_rare_traits_are_seldom_called_associated():
    found = coverage(TABLES["2×2, independent 3% traits"], 100, "none", 0, 4000)
    assert found["odds_ratio"] >= 0.935


@pytest.mark.parametrize("n", [1, 2])
def test_one_or_two_records_get_honest_limits(n):
    found = coverage(TABLES["2×2, all common"], n, "even", 0, 1000)
    assert np.nanmin(np.r_[found["cells"], found["margins"]]) >= 0.92


@pytest.mark.slow
@pytest.mark.parametrize("name", TABLES)
def test_every_quantity_is_covered_from_thirty_records(name):
    for gaps, prior in SETTINGS:
        found = coverage(TABLES[name], 30, gaps, prior, 2000)
        assert np.nanmin(np.concatenate(list(found.values()))) >= 0.92, (gaps, prior)
