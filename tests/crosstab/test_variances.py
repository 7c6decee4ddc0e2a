"""Coverage, linkages and survey designs, on synthetic data."""

from dataclasses import astuple, replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from emfit.counts.sums import Counts, Design
from emfit.crosstab import CrosstabOptions, Margin, Variable, fit_counts, fit_crosstab
from support.tables import CRIME, HELMET, coverage, sample_tables, true_statistics

VARIABLES = [Variable(name, ["N", "Y"]) for name in ("police", "ems")]
PATTERNS = np.indices((3, 3)).reshape(2, -1).T
OPTIONS = {"reference": 1, "positive": 1, "margins": [Margin([0], [1])]}


def flattened(fit, column):
    parts = [fit.cells, *fit.margins, *fit.statistics.values()]
    return np.column_stack([getattr(part, column) for part in parts])


def clustered(random, truth, groups, units=40):
    """Counts (groups, units, patterns) from units that differ, and each unit's weight."""
    p = random.dirichlet(12 * np.array(truth), groups * units)
    counts = sample_tables(random, p, (2, 2), 40, 0.3).reshape(groups, units, 9)
    return counts, random.uniform(1, 3, (groups, units))


def design_tally(counts, weights, strata=4):
    group, unit, pattern = np.indices(counts.shape).reshape(3, -1)
    units = np.full(strata, counts.shape[1] / strata)
    design = Design((counts * weights[:, :, None]).ravel(), unit % strata, units, unit)
    return Counts(group, pattern, counts.ravel(), len(counts), design=design)


@pytest.mark.parametrize("truth", [[0.34, 0.30, 0.05, 0.31], [0.70, 0.10, 0.13, 0.07]])
def test_intervals_cover_at_300(truth):
    counts = sample_tables(np.random.default_rng(0), truth, (2, 2), 300, 0.4, 4000)
    fit = fit_crosstab(counts, grouped=True, **OPTIONS)
    assert_allclose(coverage(fit.cells, truth), 0.95, atol=0.03)
    for name, value in true_statistics(truth).items():
        found = fit.statistics[name]
        unbounded = replace(found, ci_upper=np.nan_to_num(found.ci_upper, nan=np.inf))
        assert 0.92 <= coverage(unbounded, value) <= 0.98, name


def test_intervals_cover_where_cells_are_often_empty():
    truth = [0.6, 0.02, 0.03, 0.35]
    counts = sample_tables(np.random.default_rng(1), truth, (2, 2), 60, 0.4, 2000)
    fit = fit_crosstab(counts, grouped=True)
    assert (fit.outcome.status == "boundary").mean() > 0.5
    assert coverage(fit.cells, truth).min() > 0.92


@pytest.mark.parametrize("options", [{}, {"prior": 0.5}, {"terms": []}])
def test_five_identical_linkages_are_one(options):
    one = fit_crosstab(HELMET, covariance=True, **OPTIONS, **options)
    five = fit_crosstab([HELMET] * 5, linked=True, covariance=True, **OPTIONS, **options)
    for column in ("estimate", "std_error", "naive"):
        assert_allclose(flattened(five, column), flattened(one, column), atol=1e-7)
    assert_allclose(five.covariance, one.covariance, atol=1e-9)
    assert_allclose([five.outcome.n, five.outcome.loglik], [one.outcome.n, one.outcome.loglik])


def test_identical_linkages_keep_the_interval_of_a_zero():
    counts = [[40, 0, 5], [10, 60, 5], [5, 3, 0]]
    one, five = fit_crosstab(counts), fit_crosstab([counts] * 5, linked=True)
    assert one.cells.estimate[0, 1] == 0
    assert_allclose(five.cells.ci_upper, one.cells.ci_upper, rtol=0.03)


def test_linkages_follow_rubins_rules():
    linkages = np.random.default_rng(2).poisson(20 * CRIME, (5, 3, 3))
    each = fit_crosstab(linkages, grouped=True, **OPTIONS)
    within = (flattened(each, "std_error") ** 2).mean(0)
    between = flattened(each, "estimate").var(0, ddof=1)
    pooled = fit_crosstab(linkages, linked=True, **OPTIONS)
    assert_allclose(flattened(pooled, "std_error")[0], np.sqrt(within + 1.2 * between), rtol=0.02)


@pytest.mark.parametrize("terms", [None, []])
def test_design_errors_agree_with_a_jackknife(terms):
    counts, weights = clustered(np.random.default_rng(3), [0.4, 0.15, 0.15, 0.3], 1, units=200)
    options = CrosstabOptions(terms=terms, covariance=True, **OPTIONS)
    fit = fit_counts(design_tally(counts, weights), VARIABLES, PATTERNS, options)
    stratum = np.arange(200) % 4
    factors = np.where(stratum[:, None] == stratum, 50 / 49, 1) * (1 - np.eye(200))
    tables = ((factors * weights) @ counts[0]).reshape(200, 3, 3)
    replicates = fit_crosstab(tables, grouped=True, terms=terms, **OPTIONS)
    moves = flattened(replicates, "estimate") - flattened(fit, "estimate")
    jackknife = np.sqrt(49 / 50 * (moves**2).sum(0))
    assert_allclose(flattened(fit, "std_error")[0], jackknife, rtol=0.02, atol=1e-9)
    assert_allclose(np.diag(fit.covariance[0]), fit.cells.std_error[0] ** 2)


def test_design_intervals_cover_where_plain_ones_fail():
    truth = [0.4, 0.15, 0.15, 0.3]
    counts, weights = clustered(np.random.default_rng(4), truth, 1500)
    fit = fit_counts(design_tally(counts, weights), VARIABLES, PATTERNS)
    assert_allclose(coverage(fit.cells, truth), 0.95, atol=0.03)
    assert 0.92 < coverage(fit.statistics["kappa"], true_statistics(truth)["kappa"]) < 0.98
    plain = fit_crosstab(counts.sum(1).reshape(-1, 3, 3), grouped=True)
    assert coverage(plain.cells, truth).max() < 0.85


@pytest.mark.parametrize("options", [{}, {"add": 0.5}])
def test_rescaled_weights_change_nothing(options):
    counts, weights = clustered(np.random.default_rng(5), [0.6, 0.001, 0.1, 0.299], 20, units=8)
    first, second = (
        fit_counts(
            design_tally(counts, scale * weights), VARIABLES, PATTERNS, CrosstabOptions(**options)
        )
        for scale in (1, 1e6)
    )
    assert "boundary" in set(first.outcome.status)
    assert (first.cells.ci_upper > first.cells.ci_lower).all()
    assert_allclose(astuple(first.cells), astuple(second.cells), atol=1e-9)
    assert_allclose(first.outcome.loglik, second.outcome.loglik)


def test_a_domain_in_one_unit_or_without_weight_says_so():
    counts, weights = clustered(np.random.default_rng(6), [0.4, 0.15, 0.15, 0.3], 3, units=8)
    counts[1, 1:], weights[2] = 0, 0
    fit = fit_counts(design_tally(counts, weights), VARIABLES, PATTERNS)
    assert np.isfinite(fit.cells.estimate[:2]).all()
    assert np.isnan(fit.cells.std_error[1:]).all()
    assert "one sampling unit" in fit.outcome.reason[1]
    assert fit.outcome.status[2] == "empty"


def test_a_zero_keeps_its_interval_in_an_unidentified_domain():
    counts = np.zeros((1, 8, 9))
    counts[0, :, 0], counts[0, :, 5] = np.arange(1, 9), 5
    fit = fit_counts(design_tally(counts, np.ones((1, 8))), VARIABLES, PATTERNS)
    assert fit.outcome.status[0] == "unidentified"
    assert fit.cells.estimate[0, 1] == 0
    assert fit.cells.ci_upper[0, 1] > 3 / counts.sum()


@pytest.mark.parametrize("weight", [0, 1e-9])
def test_a_cell_whose_records_have_no_weight_keeps_its_interval(weight):
    n = np.array([30.0, 4, 10, 25, 30, 10, 0, 0, 0])
    w, zeros = np.where(np.arange(9) == 1, weight, 1), np.zeros(9, dtype=int)
    design = Design(n * w, zeros, n.sum(keepdims=True), None, n * w**2)
    fit = fit_counts(Counts(zeros, np.arange(9), n, design=design), VARIABLES, PATTERNS)
    without = fit_crosstab((n * w).round().reshape(3, 3))
    assert_allclose(fit.cells.ci_upper, without.cells.ci_upper, rtol=0.1)


# With three complete cases expected in a cell, exact limits too would cover 99%.
@pytest.mark.parametrize(
    ("truth", "most"), [([0.6, 0.02, 0.03, 0.35], 0.99), ([0.6, 0.04, 0.06, 0.3], 0.98)]
)
def test_rare_cells_are_covered_under_very_unequal_weights(truth, most):
    random, groups, n = np.random.default_rng(7), 1500, 300
    cells = np.divmod(random.choice(4, groups * n, p=truth), 2)
    first, second = np.where(random.random((2, groups * n)) < 0.3, 2, cells)
    group, w = np.arange(groups).repeat(n), random.lognormal(0, 1.2, groups * n)
    design = Design(w, group, np.full(groups, float(n)), None, w**2)
    tally = Counts(group, 3 * first + second, np.ones(groups * n), groups, design=design)
    covered = coverage(fit_counts(tally, VARIABLES, PATTERNS).cells, truth)[1:3]
    assert ((covered >= 0.92) & (covered <= most)).all()


def test_records_without_weight_change_no_estimate():
    n, zeros = np.array([5.0, 0, 3, 7, 7, 2, 1, 2, 3]), np.zeros(9, dtype=int)

    def fit(idle):
        design = Design(2 * n, zeros, np.array([230.0]), None, 4 * n, with_weight=n)
        tally = Counts(zeros, np.arange(9), n + idle, design=design)
        return fit_counts(tally, VARIABLES, PATTERNS, CrosstabOptions(add=0.5))

    assert_allclose(astuple(fit(20).cells), astuple(fit(0).cells), atol=1e-9)
    assert_allclose(fit(20).table, fit_crosstab(n.reshape(3, 3), add=0.5).table, atol=1e-8)
    assert fit(20).outcome.n == 210


def test_a_conditional_within_one_unit_has_no_standard_error():
    counts = np.zeros((1, 8, 9))
    counts[0, :, 0], counts[0, :, 1], counts[0, 0, 3:5] = np.arange(1, 9), 5, [60, 50]
    options = CrosstabOptions(margins=[Margin([1], [0])])
    fit = fit_counts(design_tally(counts, np.ones((1, 8))), VARIABLES, PATTERNS, options)
    (given,) = fit.margins
    assert_allclose(given.estimate[0, 2:], [60 / 110, 50 / 110])
    assert np.isnan([given.std_error[0, 2:], given.ci_lower[0, 2:], given.ci_upper[0, 2:]]).all()
    assert (given.std_error[0, :2] > 0.01).all()
    assert "one sampling unit" in fit.outcome.reason[0]


def test_the_share_of_a_stratum_has_no_error():
    counts = np.zeros((1, 4, 9))
    counts[0, 0::2, :2], counts[0, 1::2, 3:5] = [[70, 30], [40, 60]], [[20, 80], [50, 50]]
    options = CrosstabOptions(margins=[Margin([0])])
    fit = fit_counts(design_tally(counts, np.ones((1, 4)), 2), VARIABLES, PATTERNS, options)
    assert (fit.margins[0].std_error == 0).all()
    assert fit.outcome.reason[0] is None


def test_what_rests_on_the_prior_alone_has_an_interval_free_of_rounding_error():
    counts = np.random.default_rng(8).poisson(3.0, (3, 6, 9)) * np.isin(range(9), [0, 1, 2])
    linkage, unit, pattern = np.indices(counts.shape).reshape(3, -1)
    n, options = counts.ravel().astype(float), CrosstabOptions(prior=0.3)
    limits = []
    for scale in (1, 0.1, 7, 1000):
        design = Design(scale * n * (1 + unit), unit // 3, np.array([3.0, 3]), unit)
        tally = Counts(0 * unit, pattern, n, 1, linkage, 3, design)
        limits.append(fit_counts(tally, VARIABLES, PATTERNS, options).cells.ci_upper)
    assert np.ptp(limits, axis=0).max() < 1e-9
