"""A numeric outcome, divided among the completed cells."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import sem

from emfit import Effect, InputError, fit_outcome, pool
from emfit.counts.overall import Together
from emfit.counts.quantity import Cells
from emfit.crosstab import Margin
from emfit.effects.bins import band_edges, band_of
from emfit.effects.statistics import outcome_statistics
from support.riders import riders, with_gaps

COST = Effect(exposure=0, baseline=0, adjust=[1])


@pytest.fixture(scope="module")
def full():
    return riders(np.random.default_rng(1), 3000, "zeros")


@pytest.fixture(scope="module")
def gaps(full):
    return with_gaps(np.random.default_rng(2), full)


def test_a_band_holds_its_values():
    y = np.r_[np.random.default_rng(0).standard_cauchy(500) ** 5, 0, 1, -1, 1e-300]
    low, high = band_edges(band_of(y))
    assert ((low <= y) & (y <= high)).all()
    assert (np.diff(band_of(np.sort(y))) >= 0).all()
    assert np.isnan(band_edges(band_of(np.array([np.nan])))).all()


def test_complete_data_give_the_plain_statistics(full):
    fit = fit_outcome(full.categories, full.charges, margins=[Margin([2], [0])])
    found = fit.outcome_statistics(0, 2)
    cells = [full.charges[(full.exposed == a) & (full.died == b)] for a in (0, 1) for b in (0, 1)]
    for column in ("estimate", "naive"):
        assert_allclose(getattr(found["mean"], column)[0], [each.mean() for each in cells])
        assert_allclose(getattr(found["total"], column)[0], [each.sum() for each in cells])
    assert_allclose(found["median"].estimate[0], [np.median(each) for each in cells], rtol=0.04)
    errors = [each.std() / np.sqrt(len(each)) for each in cells]
    assert_allclose(found["mean"].std_error[0], errors, rtol=1e-6)


def test_the_median_of_whole_numbers_is_exact():
    stay = [0, 0, 0, 1, 9, 1, 2, 3, 4, 30, 1, 2, 5, 6]
    found = fit_outcome([[0]] * 5 + [[1]] * 5 + [[2]] * 4, stay).outcome_statistics(0)
    assert_allclose(found["median"].estimate[0], [0, 3, 3.5], atol=1e-9)


def test_totals_add_up_to_the_observed_total_with_refunds_too(full, gaps):
    charges = np.where(np.arange(3000) % 40, full.charges, -full.charges / 3)
    fit = fit_outcome(gaps, charges)
    for variable in range(3):
        total = fit.outcome_statistics(variable)["total"].estimate.sum()
        assert_allclose(total, charges.sum(), rtol=1e-10)
    assert set(fit.effects(COST).status[0]) == {"ok"}


def test_a_record_without_the_outcome_takes_after_those_like_it(full):
    """Most of the exposed lack it, and one level has none."""
    lost = np.random.default_rng(3).random(3000) < 0.1 + 0.5 * full.exposed
    level = np.where(np.arange(3000) < 5, 2, full.exposed)
    y = np.where(lost | (level == 2), np.nan, full.charges)
    found = fit_outcome(level[:, None], y).outcome_statistics(0)
    means = [np.nanmean(y[level == at]) for at in (0, 1)]
    assert_allclose(found["mean"].estimate[0], [*means, np.nan], rtol=0.01)
    assert_allclose(found["total"].estimate, found["mean"].estimate * np.bincount(level))


def test_records_that_lack_the_outcome_and_the_exposure_follow_the_others(full, gaps):
    """As when both come from a record that was not linked."""
    unlinked = (np.arange(3000) % 5 == 0) | ((np.arange(3000) % 2 == 0) & (full.died == 1))
    categories = np.where(unlinked[:, None] & [True, False, False], -1, gaps)[:, [0, 2]]
    every = fit_outcome(categories, np.where(unlinked, np.nan, full.charges))
    linked = fit_outcome(categories[~unlinked], full.charges[~unlinked])
    given_death = [each.table[0] / each.table[0].sum(0) for each in (every, linked)]
    assert_allclose(*given_death, rtol=0.01)
    effect = Effect(0, 0, (1, 1))
    found, alone = (each.effects(effect).find("odds_ratio") for each in (every, linked))
    assert_allclose([found.ci_lower, found.ci_upper], [alone.ci_lower, alone.ci_upper], rtol=0.02)


def test_one_record_has_a_mean_but_no_interval():
    mean = fit_outcome([[0]] * 5 + [[1]], [1, 2, 3, 4, 5, 9]).outcome_statistics(0)["mean"]
    assert_allclose(mean.estimate[0], [3, 9])
    assert list(np.isnan(mean.ci_lower[0])) == [False, True]


def test_an_outcome_with_both_signs_gets_a_linear_regression(full):
    change = np.random.default_rng(3).normal(full.exposed - 0.7 + full.old)
    found = fit_outcome(full.categories, change).effects(COST)
    x = np.column_stack([full.exposed, full.old, np.ones(3000)])
    assert_allclose(found.find("mean_difference", True).estimate, np.linalg.lstsq(x, change)[0][0])
    assert np.isnan(found.find("mean_ratio").estimate).all()


def test_groups_together_are_the_sum_of_their_tables(full, gaps):
    fit = fit_outcome(gaps, full.charges, group=np.arange(3000) % 3)
    named, together = (
        outcome_statistics(fit.fitted, [0]),
        Together(fit.fitted, np.zeros(3, int)),
    )
    apart = fit.outcome_statistics(0)
    total, median = together.estimate(named["total"], named["median"])
    assert_allclose(total.estimate[0], apart["total"].estimate.sum(0))
    pooled = fit_outcome(gaps, full.charges).outcome_statistics(0)["total"]
    assert_allclose(total.std_error, pooled.std_error, rtol=0.1)
    assert_allclose(median.estimate[0], apart["median"].estimate.mean(0), rtol=0.05)
    assert not np.isnan(together.value(Cells())).any()


def test_a_group_without_the_outcome_has_no_means(full, gaps):
    group = np.arange(3000) % 2
    fit = fit_outcome(gaps, np.where(group, np.nan, full.charges), group=group)
    assert list(np.isnan(fit.outcome_statistics(0)["mean"].estimate[:, 0])) == [False, True]


def test_pooled_copies_agree_with_the_mean(full, gaps):
    fit = fit_outcome(gaps[:, :2], full.charges)
    exposed = fit.fitted.draw_copies(np.arange(3000), 60, np.random.default_rng) // 2 == 1
    means = [full.charges[each].mean() for each in exposed]
    pooled = pool(means, std_errors=[sem(full.charges[each]) for each in exposed])
    mean = fit.outcome_statistics(0)["mean"][0, 1]
    assert_allclose(pooled.estimate, mean.estimate, rtol=0.02)
    assert_allclose(pooled.std_error, mean.std_error, rtol=0.2)
    assert (exposed[:, gaps[:, 0] >= 0] == gaps[gaps[:, 0] >= 0, 0]).all()


@pytest.mark.parametrize(
    ("categories", "outcome", "options"),
    [
        ([[0], [1]], [np.nan, np.nan], {}),
        ([[0], [1]], [1, np.inf], {}),
        ([[0], [1.5]], [1, 2], {}),
        ([[0], [1]], [1], {}),
        ([[0], [1]], [1, 2], {"method": "em"}),
    ],
)
def test_bad_input_is_refused(categories, outcome, options):
    with pytest.raises(InputError):
        fit_outcome(categories, outcome, **options)
