"""A numeric outcome, divided among the completed cells."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from scipy.special import softmax
from scipy.stats import sem

from emfit import Effect, InputError, fit_outcome, pool
from emfit.counts.overall import Together
from emfit.counts.quantity import Cells
from emfit.counts.sums import Counts, OutcomeSums
from emfit.crosstab import Margin
from emfit.effects.bins import MISSING_BAND, Bins, band_edges, band_of
from emfit.effects.completion import FittedCompletion
from emfit.effects.copies import draw_copies
from emfit.effects.kinds import Start
from emfit.effects.layout import Layout
from emfit.effects.statistics import Mean, outcome_statistics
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


def test_a_record_without_the_outcome_takes_its_cells_mean():
    found = fit_outcome([[0]] * 4 + [[1]] * 3 + [[2]], [10, 30, *[np.nan] * 3, 5, 7, np.nan])
    found = found.outcome_statistics(0)
    assert_allclose(found["mean"].estimate[0], [20, 6, np.nan], rtol=1e-6)
    assert_allclose(found["total"].estimate[0], [80, 18, np.nan], rtol=1e-6)


def test_records_that_lack_the_outcome_and_the_exposure_follow_the_others(full, gaps):
    """As when both come from a record that was not linked."""
    unlinked = (np.arange(3000) % 5 == 0) | ((np.arange(3000) % 2 == 0) & (full.died == 1))
    categories = np.where(unlinked[:, None] & [True, False, False], -1, gaps)[:, [0, 2]]
    every = fit_outcome(categories, np.where(unlinked, np.nan, full.charges))
    linked = fit_outcome(categories[~unlinked], full.charges[~unlinked])
    given_death = [each.table[0] / each.table[0].sum(0) for each in (every, linked)]
    assert_allclose(*given_death, rtol=1e-5)
    effect = Effect(0, 0, (1, 1))
    found, alone = (each.effects(effect).find("odds_ratio") for each in (every, linked))
    assert_allclose([found.ci_lower, found.ci_upper], [alone.ci_lower, alone.ci_upper], rtol=0.01)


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


def test_the_division_is_that_of_a_direct_optimiser(full, gaps):
    fit = fit_outcome(gaps[:, :1], full.charges)
    bins, exposed = fit.fitted.layout.bins, gaps[:, 0]
    x = np.column_stack([np.ones(3000), bins.features[bins.of_bands(band_of(full.charges))]])

    def chances(theta):
        return softmax(np.outer(x @ theta, [-1, 1]) / np.sqrt(2), axis=1)

    def loss(theta):
        seen = chances(theta)[exposed >= 0, exposed[exposed >= 0]]
        return ((theta[1:] / bins.prior_errors) ** 2).sum() / 2 - np.log(seen).sum()

    best = minimize(loss, np.zeros(x.shape[1]), tol=1e-9).x
    divided = np.where(exposed[:, None] < 0, chances(best), np.eye(2)[exposed])
    means = full.charges @ divided / divided.sum(0)
    assert_allclose(fit.outcome_statistics(0)["mean"].estimate[0], means, rtol=1e-5)
    assert_allclose(fit.cells.estimate[0], divided.mean(0), rtol=1e-5)
    _, cell, chance = fit.fitted.cell_probabilities(
        np.array([0]), np.array([0]), band_of(full.charges[:1])
    )
    assert_allclose(chance, chances(best)[0, cell], rtol=1e-5)


def moved_by_one_record(fitted, quantity, entry):
    """The derivative of the quantity by the weight of an entry that holds a single record."""
    values = []
    for step in (1e-3, -1e-3):
        counts, factor = fitted.counts, 1 + step * (np.arange(len(fitted.counts.n)) == entry)
        y = counts.outcome
        y = OutcomeSums(y.band, y.total * factor, y.squares * factor)
        counts = replace(counts, pattern=fitted.kinds.pattern[counts.pattern], n=factor, outcome=y)
        other = FittedCompletion(fitted.layout, fitted.basis.refit(counts), counts)
        values.append(quantity.value(other.whole.table)[0])
    return (values[0] - values[1]) / 2e-3


def assert_influence_is_the_derivative(fitted, quantity, entries):
    run, counts = fitted.whole, fitted.counts
    a, b = np.split(run.influence(run.slopes(quantity))[0], 2)
    for entry in entries:
        kind = counts.pattern[entry]
        moved = moved_by_one_record(fitted, quantity, entry)
        found = a[kind] + b[kind] * counts.outcome.total[entry]
        assert_allclose(found, moved, atol=1e-4 * np.abs(moved).max() + 1e-9)


@pytest.mark.parametrize("options", [{}, {"terms": [[0, 1]]}])
def test_a_records_influence_is_the_derivative_by_its_weight(full, gaps, options):
    charges = np.where(np.arange(600) % 4, full.charges[:600], np.nan)
    fitted = fit_outcome(gaps[:600, :2], charges, **options).fitted
    statistics = outcome_statistics(fitted.layout, 0)
    assert_influence_is_the_derivative(fitted, statistics["mean"], range(6))

    class Held(type(statistics["median"].below)):
        def value(self, table):
            return table @ self.gradient(fitted.whole.table)[0].T

    assert_influence_is_the_derivative(fitted, Held(fitted.layout, 0), range(6))


class Misreported:
    """A report of a hidden fact, whose error rate is estimated from two patterns that check it."""

    pattern, cell = np.array([0, 0, 1, 1, 2, 2, 3, 3]), np.array([0, 1] * 4)
    possible, terms, confidence = np.ones(2, dtype=bool), None, 0.95
    undetermined = np.array([False])

    def __init__(self, counts):
        self.right, self.wrong = np.bincount(counts.pattern, counts.n)[2:]

    def start(self, run):
        checked = self.right + self.wrong
        error = self.wrong / checked
        chance = np.array([[1 - error, error, error, 1 - error, 1, 1, 1, 1]])
        by_error = np.array([-1, 1, 1, -1, 0, 0, 0, 0]) / chance[0]
        moves = np.array([0, 0, -error, 1 - error]) / checked
        nothing = np.zeros((1, 2))
        return Start(
            nothing, nothing > 0, chance,
            lambda by_log: moves[:, None] * (by_error @ by_log)[:, None],
        )  # fmt: skip

    def refit(self, counts):
        return Misreported(counts)


def test_the_completion_can_sit_on_a_kernel_of_estimated_errors():
    random = np.random.default_rng(5)
    truth, wrong = random.random((2, 20_000)) < [[0.4], [0.15]]
    y = random.lognormal(9 + 0.7 * truth, 0.8)
    pattern = np.where(np.arange(20_000) % 4, truth ^ wrong, 2 + wrong)
    band = band_of(np.where(np.arange(20_000) % 7, y, np.nan))
    seen = y * (band != MISSING_BAND)
    counts = Counts(0 * band, pattern, np.ones(20_000), outcome=OutcomeSums(band, seen, seen**2))
    layout = Layout((2,), Bins.of(counts), [(0,)])
    fitted = FittedCompletion(layout, Misreported(counts), counts)
    mean = Mean(layout, 0)
    assert_allclose(fitted.value(mean)[0], [y[~truth].mean(), y[truth].mean()], rtol=0.04)
    assert_influence_is_the_derivative(fitted, mean, [np.argmax(pattern == j) for j in range(4)])


def test_groups_together_are_the_sum_of_their_tables(full, gaps):
    fit = fit_outcome(gaps, full.charges, group=np.arange(3000) % 3)
    named, together = (
        outcome_statistics(fit.fitted.layout, 0),
        Together(fit.fitted, np.zeros(3, int)),
    )
    apart = fit.outcome_statistics(0)
    total, median = together.estimate(named["total"], named["median"])
    assert_allclose(total.estimate[0], apart["total"].estimate.sum(0))
    errors = np.sqrt((apart["total"].std_error ** 2).sum(0))
    assert_allclose(total.std_error[0], errors, rtol=0.01)
    assert_allclose(median.estimate[0], apart["median"].estimate.mean(0), rtol=0.05)
    assert not np.isnan(together.value(Cells())).any()


def test_pooled_copies_agree_with_the_mean(full, gaps):
    fit = fit_outcome(gaps[:, :2], full.charges)
    exposed = draw_copies(fit.fitted, np.arange(3000), 60, np.random.default_rng) // 2 == 1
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
