from dataclasses import astuple

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from emfit.counts.sums import Counts
from emfit.crosstab import CrosstabOptions, Margin, Tilt, Variable, fit_counts, fit_crosstab
from emfit.crosstab.coarsenings import Kronecker, Listed
from support.tables import CRIME, HELMET, kronecker, sample_tables, true_statistics


def everything(fit, group):
    parts = [fit.cells, *fit.statistics.values(), *fit.margins]
    return np.hstack([column[group] for part in parts for column in astuple(part)])


def test_statistics_follow_their_definitions_whichever_way_the_table_is_turned():
    fit = fit_crosstab(CRIME, reference=1, positive=1)
    turned = fit_crosstab(CRIME.T[[1, 0, 2]][:, [1, 0, 2]], reference=0, positive=0)
    for name, value in true_statistics(fit.cells.estimate[0]).items():
        assert fit.statistics[name].estimate[0] == pytest.approx(value)
        assert_allclose(astuple(turned.statistics[name]), astuple(fit.statistics[name]))


def test_complete_data_give_woolfs_interval():
    found = fit_crosstab([[30, 10, 0], [5, 20, 0], [0, 0, 0]]).statistics["odds_ratio"]
    error = np.sqrt(1 / 30 + 1 / 10 + 1 / 5 + 1 / 20)
    expected = 12 * np.array([1, error, np.exp(-1.959964 * error), np.exp(1.959964 * error), 1])
    assert_allclose(np.ravel(astuple(found)), expected, rtol=1e-6)


def test_one_variable_and_fractional_counts():
    fit = fit_crosstab([0.5, 1.25, 0, 7])
    assert_allclose(fit.cells.estimate, [[2 / 7, 5 / 7, 0]])
    assert (fit.outcome.n[0], fit.outcome.status[0]) == (8.75, "boundary")


def test_partial_codes_in_any_order():
    codes = np.array([[0, 1, 1], [1, 1, 1], [0, 0, 1], [1, 0, 0], [0, 1, 0]], dtype=bool)
    injury = Variable("injury", ["none", "minor", "serious"], codes)
    tally = Counts(np.zeros(5, int), np.arange(5), np.array([20.0, 9, 10, 40, 30]))
    fit = fit_counts(tally, [injury], np.arange(5)[:, None])
    assert_allclose(fit.cells.estimate, [[0.4, 0.45, 0.15]])
    assert_allclose(fit.bound_upper * 109, [[49, 59, 39]])
    assert fit.outcome.n_complete[0] == 80


def test_prior_gives_the_dirichlet_mode_and_status_rests_on_the_records():
    fit = fit_crosstab([8, 2, 0, 5], prior=1)
    assert_allclose(fit.cells.estimate, np.array([[9, 3, 1]]) / 13)
    assert fit.outcome.status[0] == "boundary"
    assert fit.outcome.loglik[0] == pytest.approx(8 * np.log(9 / 13) + 2 * np.log(3 / 13))


def test_add_reaches_combinations_that_are_not_listed():
    patterns = np.argwhere(HELMET > 0)
    tally = Counts(np.zeros(8, int), np.arange(8), HELMET[HELMET > 0])
    variables = [Variable(name, ["N", "Y"]) for name in ("police", "ems")]
    fit = fit_counts(tally, variables, patterns, CrosstabOptions(add=0.5))
    assert_allclose(fit.cells.estimate, fit_crosstab(HELMET + 0.5).cells.estimate, atol=1e-9)


@pytest.mark.parametrize("options", [{}, {"add": 0.5}, {"method": "em"}])
def test_variables_never_seen_together_leave_only_margins(options):
    counts = [[0, 0, 30], [0, 0, 10], [25, 25, 0]]
    fit = fit_crosstab(counts, margins=[Margin([0]), Margin([0], [1])], **options)
    assert fit.outcome.status[0] == "unidentified"
    for blank in (fit.cells, fit.margins[1], *fit.statistics.values()):
        assert np.isnan(astuple(blank)).all()
    if "add" not in options:
        assert_allclose(fit.margins[0].estimate, [[0.75, 0.25]], atol=1e-7)
        assert_allclose(fit.margins[0].std_error, np.sqrt(0.75 * 0.25 / 40), rtol=1e-6)


def test_a_prior_gives_estimates_where_the_data_do_not():
    fit = fit_crosstab([[0, 0, 30], [0, 0, 10], [25, 25, 0]], prior=0.5)
    assert fit.outcome.status[0] == "unidentified"
    assert np.isfinite(astuple(fit.cells)[:4]).all()


def test_a_level_seen_only_without_the_other_variable():
    fit = fit_crosstab([[10, 30, 0], [0, 0, 60], [0, 0, 0]], reference=0, positive=0)
    assert_allclose(fit.cells.estimate, [[0.1, 0.3, np.nan, np.nan]])
    assert_allclose(fit.cells.std_error[0, 0], 0.03)
    known = {name for name, each in fit.statistics.items() if np.isfinite(each.estimate[0])}
    assert known == {"sensitivity"}


def test_the_boundary_can_determine_what_the_patterns_do_not():
    fit = fit_crosstab([[0, 0, 30], [0, 0, 0], [20, 5, 0]])
    assert fit.outcome.status[0] == "boundary"
    assert_allclose(fit.cells.estimate, [[0.8, 0.2, 0, 0]], atol=1e-8)


def test_intervals_have_width_at_a_zero():
    fit = fit_crosstab([[40, 0, 0], [0, 60, 0], [0, 0, 0]], reference=0, positive=1)
    assert_array_equal(fit.cells.ci_lower[0, 1:3], 0)
    assert_allclose(fit.cells.ci_upper[0, 1:3], 1 - 0.025 ** (1 / 100), rtol=0.05)
    for name in ("agreement", "kappa", "sensitivity"):
        found = fit.statistics[name]
        assert (found.estimate[0], found.ci_upper[0]) == (pytest.approx(1), pytest.approx(1))
        assert 0.9 < found.ci_lower[0] < 0.97
    odds = fit.statistics["odds_ratio"]
    assert np.isnan([odds.estimate, odds.ci_upper]).all()
    assert odds.ci_lower[0] > 100


@pytest.mark.parametrize("options", [{}, {"terms": []}, {"add": 0.1}, {"prior": 0.1}])
@pytest.mark.slow
def test_tiny_groups_give_sound_results_and_do_not_affect_each_other(options):
    random = np.random.default_rng(1)
    counts = sample_tables(random, random.dirichlet([0.5] * 4, 400), (2, 2), 5, 0.5)
    options |= {"reference": 0, "positive": 1, "margins": [Margin([1]), Margin([0], [1])]}
    fit = fit_crosstab(counts, grouped=True, **options)
    assert "not_converged" not in set(fit.outcome.status)
    for each in (fit.cells, *fit.margins):
        known = np.isfinite(each.estimate)
        lower, estimate, upper = each.ci_lower[known], each.estimate[known], each.ci_upper[known]
        assert ((lower >= 0) & (lower <= estimate) & (estimate <= upper) & (upper <= 1)).all()
        assert (upper - lower > 0.01).all()
    for group in range(25):
        alone = fit_crosstab(counts[group], **options)
        assert alone.outcome.reason[0] == fit.outcome.reason[group]
        assert_allclose(everything(alone, 0), everything(fit, group), atol=1e-6)


def test_empty_and_outweighed_groups_have_no_estimates():
    nothing_known, few = np.diag([0, 0, 9]), np.ones((3, 3)) / 3
    fit = fit_crosstab([CRIME, 0 * CRIME, nothing_known, few], grouped=True, add=0.5)
    assert list(fit.outcome.status) == ["ok", "empty", "empty", "unidentified"]
    assert "outweigh" in fit.outcome.reason[3]
    assert np.isnan(fit.cells.estimate[1:]).all()
    assert_allclose(fit.outcome.n, [756, 0, 9, 3])


def test_a_fit_that_gave_up_has_no_estimates():
    fit = fit_crosstab(HELMET, method="em", max_iterations=5)
    assert fit.outcome.status[0] == "not_converged"
    assert np.isnan(astuple(fit.cells)[:4]).all()


def test_groups_in_several_runs_keep_their_places(monkeypatch):
    counts = sample_tables(np.random.default_rng(2), [0.4, 0.1, 0.2, 0.3], (2, 2), 50, 0.3, 30)
    counts[:8] = 0
    options = {"trace": True, "covariance": True, "margins": [Margin([0])]}
    whole = fit_crosstab(counts, grouped=True, **options)
    monkeypatch.setattr("emfit.arrays._CHUNK", 200)
    split = fit_crosstab(counts, grouped=True, **options)
    assert split.shape == (2, 2)
    assert_allclose(everything(split, 29), everything(whole, 29))
    assert_allclose(split.covariance, whole.covariance)
    assert_array_equal(split.trace.group, whole.trace.group)


def test_structural_zero():
    counts = [[20, 0, 10], [30, 10, 20], [0, 10, 5]]
    fit = fit_crosstab(counts, impossible=[{0: 0, 1: 1}])
    assert fit.outcome.status[0] == "ok"
    assert_allclose(fit.cells.estimate, [[0.3, 0, 0.42, 0.28]])
    assert [each[0, 1] for each in astuple(fit.cells)] == [0] * 5
    assert_allclose(fit.bound_lower * 105, [[30, 0, 30, 20]])
    assert_allclose(fit.bound_upper * 105, [[35, 0, 55, 45]])


@pytest.mark.parametrize("options", [{}, {"add": 0.5}, {"prior": 1}, {"terms": []}])
def test_a_tilt_of_one_changes_nothing(options):
    fit = fit_crosstab(HELMET, tilt=Tilt(1, 0, [1]), **options)
    assert_allclose(fit.sensitivity[:, 0], fit.cells.estimate, atol=1e-8)


def test_tilt_divides_the_gaps_anew():
    fit = fit_crosstab([20, 20, 60], tilt=Tilt(0, 0, [2, 0.25]))
    assert_allclose(fit.sensitivity, [[[0.6, 0.4], [0.32, 0.68]]])


@pytest.mark.parametrize("form", [Kronecker, Listed])
@pytest.mark.parametrize("shape", [(2, 3, 2, 4), (40, 2)])
def test_each_form_of_the_coarsening_equals_the_matrix(form, shape):
    random = np.random.default_rng(3)
    patterns = np.indices([size + 1 for size in shape]).reshape(len(shape), -1).T[::2]
    matrix = kronecker(shape)[::2]
    coarsening = form([kronecker([size]) > 0 for size in shape], patterns)
    p, weights = random.random((3, matrix.shape[1])), random.random((3, len(matrix)))
    assert_allclose(coarsening.apply(p), p @ matrix.T)
    assert_allclose(coarsening.apply_transpose(weights), weights @ matrix)
    assert_allclose(coarsening.gram(weights), (matrix.T * weights[:, None]) @ matrix)


@pytest.mark.parametrize(("n", "missing"), [(40, 0.3), (3000, 0.5), (100_000, 0.85)])
def test_large_tables_reach_the_same_maximum_without_a_matrix(monkeypatch, n, missing):
    random = np.random.default_rng(n)
    counts = sample_tables(random, random.dirichlet([0.3] * 81), (3,) * 4, n, missing)[0]
    exact = fit_crosstab(counts)
    monkeypatch.setattr("emfit.counts.newton.DENSE_CELLS", 0)
    assert_allclose(fit_crosstab(counts).cells.estimate, exact.cells.estimate, atol=1e-7)


def test_a_large_table_says_that_standard_errors_are_on_request():
    counts = np.zeros((34, 34))
    counts[:-1, :-1] = 2
    fit = fit_crosstab(counts)
    assert np.isnan(fit.cells.std_error).all()
    assert "standard_errors" in fit.outcome.reason[0]
    errors = fit_crosstab(counts, standard_errors=True).cells.std_error
    assert_allclose(errors, np.sqrt(1088 / 1089**2 / 2178))


@pytest.mark.parametrize("terms", [None, []])
def test_em_meets_a_fine_tolerance(terms):
    fits = [fit_crosstab(HELMET, method=m, tolerance=1e-12, terms=terms) for m in ("auto", "em")]
    assert_allclose(fits[0].cells.estimate, fits[1].cells.estimate, rtol=0, atol=1e-11)


def test_a_margins_naive_keeps_records_that_lack_only_other_variables():
    counts = np.random.default_rng(0).poisson(9, (2, 3, 4, 3))
    margins = [Margin([1]), Margin([2], [0]), Margin([0, 1, 2])]
    alone, given, whole = fit_crosstab(counts, grouped=True, margins=margins).margins
    second, pairs = counts[:, :, :3].sum((1, 3)), counts[:, :2, :, :2].sum(2)
    complete = counts[:, :2, :3, :2].reshape(2, -1)
    assert_allclose(alone.naive, second / second.sum(1, keepdims=True))
    assert_allclose(given.naive, (pairs / pairs.sum(2, keepdims=True)).reshape(2, -1))
    assert_allclose(whole.naive, complete / complete.sum(1, keepdims=True))


def test_a_patterns_cells_share_it_in_proportion_to_the_estimates():
    fit = fit_crosstab([[392, 55, 33], [76, 38, 9], [31, 7, 115]])
    row, cell, chance = fit.fitted.cell_probabilities(np.array([1, 2, 8]))
    p = fit.cells.estimate[0]
    assert (row.tolist(), cell.tolist()) == ([0, 1, 1, 2, 2, 2, 2], [1, 0, 1, 0, 1, 2, 3])
    assert_allclose(chance, [1, *p[:2] / p[:2].sum(), *p])
