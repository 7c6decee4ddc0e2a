"""Groups together, totals and contrasts, against derivatives, a jackknife and Rubin's rules."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import norm

from emfit.counts.contrasts import Compared
from emfit.counts.overall import Together
from emfit.counts.quantity import Cells
from emfit.crosstab.quantities import Kappa, OddsRatio
from support.groups import covered, everything, fitted, simulated, with_gaps

CELLS = np.array([[0.4, 0.15, 0.15, 0.3], [0.2, 0.25, 0.15, 0.4], [0.3, 0.1, 0.3, 0.3]])
CHANCES = with_gaps(CELLS, np.array([0.1, 0.3, 0.5]))
NEVER_TOGETHER = np.array([0, 0, 9, 0, 0, 4, 6, 3, 2])


def alone(tables, **options):
    return fitted(np.asarray(tables, dtype=float)[:, None, None], **options)


def overall(fit, quantity=None):
    return Together(fit, np.zeros(fit.counts.groups, int)).estimate(quantity or Cells())[0]


def test_overall_sums_the_completed_tables_where_the_pooled_fit_is_wrong():
    fit = alone(1000 * CHANCES)
    assert_allclose(overall(fit).estimate[0], CELLS.mean(0), atol=1e-8)
    pooled = alone(1000 * CHANCES.sum(0, keepdims=True)).value(Cells())
    assert np.abs(pooled - CELLS.mean(0)).max() > 0.01


def test_without_gaps_overall_is_the_fit_to_everyone():
    tables = np.array([[9, 0, 0, 3, 8, 0, 0, 0, 0], [2, 0, 0, 5, 20, 0, 0, 0, 0]])
    for quantity in (Cells(), Kappa(2)):
        (pooled,) = alone(tables.sum(0, keepdims=True)).estimate(quantity)
        for name, column in vars(overall(alone(tables), quantity)).items():
            assert_allclose(column, getattr(pooled, name), atol=1e-6, err_msg=name)


def test_pseudo_counts_do_not_pile_up_over_groups():
    tables = np.tile([20, 0, 0, 3, 17, 0, 0, 0, 0], (50, 1))
    assert_allclose(overall(alone(tables, prior=0.5)).estimate[0], [0.5, 0, 0.075, 0.425])


def test_a_group_that_cannot_be_fitted_alone_is_divided_by_the_pooled_fit():
    tables = np.array([100 * CHANCES[0], NEVER_TOGETHER])
    (p,) = alone(tables.sum(0, keepdims=True)).value(Cells())
    kernel = np.kron(*[[[1, 0], [0, 1], [1, 1]]] * 2)
    divided = p * (NEVER_TOGETHER / (kernel @ p) @ kernel)
    assert_allclose(overall(alone(tables)).estimate[0], (100 * CELLS[0] + divided) / 124)


@pytest.mark.parametrize("options", [{}, {"terms": []}])
def test_overall_errors_are_those_of_the_delta_method(options):
    tables = np.vstack([(200 * CHANCES).round(), NEVER_TOGETHER, np.eye(9)[8] * 5])
    group, pattern = np.nonzero(tables)
    steps = np.zeros((len(group), *tables.shape))
    steps[np.arange(len(group)), group, pattern] = 1e-3
    owner = np.arange(len(group)).repeat(len(tables))
    up, down = (
        Together(alone((tables + each).reshape(-1, 9), **options), owner).value(Cells())
        for each in (steps, -steps)
    )
    expected = np.sqrt(tables[group, pattern] @ ((up - down) / 2e-3) ** 2)
    assert_allclose(overall(alone(tables, **options)).std_error[0], expected, rtol=1e-3)


def test_errors_under_a_design_agree_with_a_jackknife():
    random, units = np.random.default_rng(0), 60
    shift = random.uniform(-0.15, 0.15, (units, 1, 1)) * np.array([1, 0, 0, -1])
    n = random.multinomial(30, with_gaps(CELLS + shift, np.array([0.1, 0.3, 0.5])))
    n = n.transpose(1, 0, 2)[:, None]
    weights, strata = random.uniform(1, 4, (3, units)), np.arange(units) % 3
    found = everything(fitted(n, weights, strata), 3)
    factors = np.where(strata[:, None] == strata, 20 / 19, 1) * (1 - np.eye(units) * (1 - 1e-9))
    replicates = (factors[:, None] * weights).reshape(-1, units)
    moved = everything(fitted(np.tile(n, (units, 1, 1, 1)), replicates, strata), 3)
    for name, each in found.items():
        moves = moved[name].estimate.reshape(units, *each.estimate.shape) - each.estimate
        jackknife = np.sqrt(19 / 20 * (moves**2).sum(0))
        assert_allclose(each.std_error, jackknife, rtol=0.02, err_msg=name)


def test_errors_under_linkages_follow_rubins_rules():
    random = np.random.default_rng(1)
    shared = random.gamma(40_000, 1 / 40_000, (1, 5, 1, 9))
    # On a straight line, so that a trend does not depend on the groups' sizes in each linkage.
    chances = with_gaps(np.linspace(CELLS[0], CELLS[1], 3), np.array([0.1, 0.3, 0.5]))
    n = random.poisson(300_000 * chances[:, None, None] * shared)
    found = everything(fitted(n), 3)
    apart = everything(fitted(n.transpose(1, 0, 2, 3).reshape(15, 1, 1, 9)), 3)
    for name, each in found.items():
        estimate, error = (
            column.reshape(5, *each.estimate.shape)
            for column in (apart[name].estimate, apart[name].std_error)
        )
        expected = np.sqrt((error**2).mean(0) + 1.2 * estimate.var(0, ddof=1))
        assert_allclose(each.std_error, expected, rtol=0.01, err_msg=name)


def test_runs_of_groups_change_nothing(monkeypatch):
    random = np.random.default_rng(2)
    n = random.poisson(np.tile(CHANCES, (2, 1))[:, None, None] * np.full((3, 8, 1), 15))
    n[4] = NEVER_TOGETHER
    weights = random.uniform(1, 3, (6, 8))
    expected = everything(fitted(n, weights), 3)
    monkeypatch.setattr("emfit.arrays._CHUNK", 60)
    for name, each in everything(fitted(n, weights), 3).items():
        assert_allclose(list(vars(each).values()), list(vars(expected[name]).values()), atol=1e-7)


def test_a_trend_in_complete_data_is_the_slope_of_the_records():
    yes, n, x = np.array([10, 30, 25, 9]), np.array([50, 100, 60, 12]), np.array([1.0, 2, 4, 9])
    fit = alone(np.outer(yes, np.eye(9)[4]) + np.outer(n - yes, np.eye(9)[0]))
    trend = Compared(fit, Cells(), *fit.estimate(Cells())).trend(np.zeros(4, int), x)
    records = np.concatenate([np.arange(size) < k for k, size in zip(yes, n, strict=True)])
    assert trend.estimates.estimate[0, 3] == pytest.approx(np.polyfit(x.repeat(n), records, 1)[0])


def test_a_p_value_is_small_exactly_where_the_interval_leaves_out_no_difference():
    random = np.random.default_rng(3)
    fit = alone(random.multinomial(random.integers(10, 200, 600), np.tile(CHANCES, (200, 1))))
    pairs = Compared(fit, Cells(), *fit.estimate(Cells())).pairs(np.arange(600) - 1)
    for (found, p), null in ((pairs.difference(), 0), (pairs.ratio(), 1)):
        excluded = (found.ci_lower > null) | (found.ci_upper < null)
        assert excluded.sum() > 100
        assert (excluded == (p < 0.05)).all()


def test_in_large_samples_a_p_value_is_walds():
    fit = alone(np.array([CHANCES[0], 0.99 * CHANCES[0] + 0.01 * CHANCES[1]]) * 1e6)
    found, p = Compared(fit, Cells(), *fit.estimate(Cells())).pairs(np.array([-1, 0])).difference()
    assert_allclose(p, 2 * norm.sf(np.abs(found.estimate) / found.std_error), rtol=0.05)


def test_a_ratio_to_a_zero_has_only_a_lower_limit():
    fit = alone([[30, 0, 0, 9, 20, 0, 0, 0, 0], [30, 12, 0, 9, 20, 0, 0, 0, 0]])
    found, p = Compared(fit, Cells(), *fit.estimate(Cells())).pairs(np.array([1, 0])).ratio()
    assert (found.estimate[0, 1], found.ci_lower[0, 1]) == (0, 0)
    assert np.isnan([found.estimate[1, 1], found.ci_upper[1, 1]]).all()
    assert found.ci_lower[1, 1] == pytest.approx(1 / found.ci_upper[0, 1])
    assert found.ci_lower[1, 1] > 1
    assert p[0, 1] == p[1, 1] < 0.05


@pytest.mark.slow
@pytest.mark.parametrize("sampling", ["simple", "clustered", "linked"])
def test_intervals_cover_from_300_records_in_a_group(sampling):
    found, truth = simulated(np.random.default_rng(4), CELLS, 900, sampling, 2000)
    for name, each in found.items():
        assert_allclose(covered(each, truth[name]), 0.95, atol=0.03, err_msg=name)


@pytest.mark.parametrize("linkages", [1, 3])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("options", [{}, {"prior": 0.1}, {"terms": []}, {"standard_errors": False}])
def test_tiny_and_empty_groups_get_limits_in_order_or_none(linkages, weighted, options):
    random = np.random.default_rng(5)
    rates = random.choice([0, 0.02, 0.2, 2], (30, 1, 1, 1)) * random.exponential(size=(30, 1, 1, 9))
    n = random.poisson(rates, (30, linkages, 4, 9))
    n[:, :, 0, 8] += 1
    weights = random.choice([0, 1, 5.0], (30, 4)) if weighted else None
    fit = fitted(n, weights, **options)
    for quantity in (Cells(), Kappa(2), OddsRatio()):
        for name, each in everything(fit, 3, quantity).items():
            value = each.estimate
            slack = 1e-9 * (1 + np.abs(value))
            assert not ((each.ci_lower > value + slack) | (each.ci_upper < value - slack)).any(), (
                name
            )
            assert not np.isinf(list(vars(each).values())).any(), name
            assert np.isnan(each.std_error[np.isnan(value)]).all(), name
            if not weighted and "standard_errors" not in options and type(quantity) is Cells:
                assert (np.isnan(each.ci_lower) <= np.isnan(value)).all(), name


@pytest.mark.slow
@pytest.mark.parametrize("sampling", ["simple", "clustered", "linked"])
def test_intervals_are_wide_enough_from_300_records_in_all(sampling):
    found, truth = simulated(np.random.default_rng(4), CELLS, 300, sampling, 2000)
    for name, each in found.items():
        assert covered(each, truth[name]).min() > 0.92, name
