import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.linalg import null_space

from emfit.arrays import largest_remainders
from emfit.counts import Matrix, Solver, covariance_root, influence, maximise, profile_intervals
from emfit.counts.information import is_level
from emfit.errors import InputError
from support.tables import CRIME, kronecker, loglik, optimise_on_simplex, sample_tables

SQUARE = kronecker((2, 2))
DETECTION = np.array([1, 1 / 4, 1 / 12, 0])
DIARY = np.vstack([np.diag(DETECTION)[:3], 1 - DETECTION])


def awkward_counts(shape, n, missing, groups):
    random = np.random.default_rng(n)
    p = random.dirichlet(np.full(np.prod(shape), 0.5), groups)
    counts = sample_tables(random, p, shape, n, missing).reshape(groups, -1)
    counts[:, -1] = 0
    return counts[counts.any(1)]


@pytest.mark.parametrize("shape", [(2, 2), (3, 3), (2, 3, 2)])
@pytest.mark.parametrize(("n", "missing"), [(6, 0.6), (40, 0.4), (100, 0.9), (10**6, 0.97)])
def test_auto_meets_the_conditions_for_a_maximum(shape, n, missing):
    matrix, counts = kronecker(shape), awkward_counts(shape, n, missing, 300)
    fit = maximise(Matrix(matrix), counts)
    q = np.where(counts > 0, fit.p @ matrix.T, 1)
    gradient = (counts / q) @ matrix / counts.sum(1, keepdims=True)
    assert fit.converged.all()
    assert fit.iterations.max() < 50
    assert gradient.max() < 1 + 1e-6
    assert_allclose(gradient[fit.p > 0], 1, atol=1e-6)
    assert_allclose(fit.p.sum(1), 1, atol=1e-14)


def test_no_general_optimiser_does_better():
    matrix, counts = kronecker((3, 2)), awkward_counts((3, 2), 30, 0.4, 10)
    fit = maximise(Matrix(matrix), counts)
    for n, best in zip(counts, fit.loglik, strict=True):
        found = optimise_on_simplex(lambda p, n=n: -loglik(matrix, n, p), np.full(6, 1 / 6))
        assert best - 1e-5 < -found.fun <= best + 1e-7


def test_a_cell_is_determined_if_linear_programs_cannot_move_it():
    from scipy.optimize import linprog

    matrix, counts = kronecker((3, 2)), awkward_counts((3, 2), 7, 0.6, 40)
    fit = maximise(Matrix(matrix), counts)
    assert 5 < fit.unidentified.sum() < 35
    for n, p, determined in zip(counts, fit.p, is_level(fit.flat), strict=True):
        fixed = np.vstack([matrix[n > 0], np.ones(6)])
        ends = [
            [sign * linprog(sign * cell, A_eq=fixed, b_eq=fixed @ p).fun for sign in (-1, 1)]
            for cell in np.eye(6)
        ]
        assert_array_equal(determined, np.ptp(ends, axis=1) < 1e-6)


def test_diary_closed_form_and_its_degenerate_boundary():
    counts = np.array([[250, 75, 15, 660], [60, 30, 5, 145]], dtype=float)
    fit = maximise(Matrix(DIARY), counts)
    assert_allclose(fit.p, [[0.25, 0.3, 0.18, 0.27], [0.25, 0.5, 0.25, 0]], atol=1e-8)
    assert list(fit.status) == ["ok", "boundary"]


def test_em_never_calls_a_crawl_converged():
    fit = maximise(Matrix(DIARY), [[60, 30, 5, 145]], Solver("em", 1e-5, 3000, trace=True))
    assert np.abs(np.diff(fit.trace.parameters[-2:], axis=0)).max() < 1e-5
    assert fit.status[0] == "not_converged"
    assert (np.diff(fit.trace.loglik) > -1e-10).all()


def test_em_leaves_a_wrong_zero_in_its_start():
    counts = CRIME.reshape(1, 9)
    fit = maximise(Matrix(SQUARE), counts, Solver("em"), start=np.array([[0.5, 0.5, 0, 0]]))
    assert_allclose(fit.p, maximise(Matrix(SQUARE), counts).p, atol=1e-7)


def test_running_out_of_iterations_is_not_convergence():
    fit = maximise(Matrix(DIARY), [[60, 30, 5, 145]], Solver(max_iterations=2))
    assert (fit.status[0], fit.iterations[0]) == ("not_converged", 2)


def test_a_group_is_fitted_as_it_is_alone():
    counts = np.vstack([awkward_counts((2, 2), 12, 0.5, 30), np.zeros(9)])
    together = maximise(Matrix(SQUARE), counts)
    for index, n in enumerate(counts):
        alone = maximise(Matrix(SQUARE), n[None])
        determined = is_level(alone.flat)[0]
        assert alone.status[0] == together.status[index]
        assert_allclose(alone.p[0, determined], together.p[index, determined], atol=1e-12)
    assert together.status[-1] == "empty"


def test_covariance_is_the_inverse_of_louis_information():
    counts = CRIME.ravel()
    p = maximise(Matrix(SQUARE), counts[None]).p
    given_pattern = SQUARE * p / (SQUARE @ p[0])[:, None]
    complete = np.diag(counts @ given_pattern / p[0] ** 2)
    missing = sum(
        n * (np.diag(each) - np.outer(each, each)) / (p.T @ p)
        for n, each in zip(counts, given_pattern, strict=True)
    )
    basis = null_space(np.ones((1, 4)))
    expected = basis @ np.linalg.inv(basis.T @ (complete - missing) @ basis) @ basis.T
    root = covariance_root(Matrix(SQUARE), counts[None], p)[0]
    assert_allclose(root.T @ root, expected, rtol=1e-8)


def test_influence_is_the_derivative_by_each_count():
    coarsening, counts = Matrix(SQUARE), CRIME.reshape(1, 9)
    p = maximise(coarsening, counts).p
    root = covariance_root(coarsening, counts, p)
    up, down = (maximise(coarsening, counts + step * np.eye(9)).p for step in (0.05, -0.05))
    assert_allclose(influence(coarsening, p, root, root)[0], (up - down) / 0.1, atol=2e-8)


@pytest.mark.parametrize("n", [25, 200, 5000])
def test_profile_limits_match_a_general_optimiser(n):
    counts = np.random.default_rng(n).multinomial(n, DIARY @ [0.25, 0.3, 0.2, 0.25], 4) * 1.0
    functionals = np.vstack([np.eye(4), [4, 1, 1 / 3, 0]])
    fit = maximise(Matrix(DIARY), counts)
    limits = profile_intervals(Matrix(DIARY), counts, fit.p, functionals, 3.84)
    for group, (seen, p, best) in enumerate(zip(counts, fit.p, fit.loglik, strict=True)):
        for sign, limit in zip((1, -1), limits, strict=True):
            for a, found in zip(functionals, limit[group], strict=True):
                beyond = optimise_on_simplex(
                    lambda x, seen=seen: -loglik(DIARY, seen, x) / n,
                    0.9 * p + 0.025,
                    lambda x, a=a, sign=sign, found=found: sign * (found - a @ x) + 1e-9,
                )
                deviance = 2 * (best + n * beyond.fun)
                at_the_edge = found in (a.min(), a.max())
                assert deviance < 3.84 if at_the_edge else abs(deviance - 3.84) < 1e-3


def test_profile_of_a_zero_count_has_its_closed_form():
    counts, p = np.array([[0.0, 50]]), np.array([[0.0, 1]])
    lower, upper = profile_intervals(Matrix(np.eye(2)), counts, p, np.eye(2), 3.84)
    edge = np.exp(-1.92 / 50)
    assert_allclose([lower[0], upper[0]], [[0, edge], [1 - edge, 1]], atol=1e-7)


def test_largest_remainders_sum_to_the_total():
    p = np.array([[1 / 3, 1 / 3, 1 / 3, 0], [0.3414, 0.3016, 0.0516, 0.3054], [np.nan, 0.5, 0, 0]])
    expected = [[334, 333, 333, 0], [341, 302, 52, 305], [0, 0, 0, 0]]
    assert_array_equal(largest_remainders(p, 1000), expected)


@pytest.mark.parametrize("counts", [[-1, 2, 0], [np.nan, 2, 0], [1, 2, 3]])
def test_counts_that_cannot_be_are_refused(counts):
    with pytest.raises(InputError):
        maximise(Matrix([[1, 0], [0, 1], [0, 0]]), [counts])


def test_profile_limit_of_a_zero_that_the_likelihood_barely_holds_down():
    counts = np.array([[7.0, 1, 3, 14]])
    fit = maximise(Matrix(DIARY), counts)
    _, upper = profile_intervals(Matrix(DIARY), counts, fit.p, np.eye(4)[3:], 3.84)
    expected = optimise_on_simplex(
        lambda x: -loglik(DIARY, counts[0], x), np.full(4, 0.25), lambda x: x[3] - upper[0, 0]
    )
    assert fit.p[0, 3] == 0
    assert 2 * (fit.loglik[0] + expected.fun) == pytest.approx(3.84, abs=1e-4)


def test_a_trace_too_long_to_hold_is_refused(monkeypatch):
    monkeypatch.setattr("emfit.counts.fitting._MAX_TRACED", 1000)
    with pytest.raises(InputError, match="trace"):
        maximise(Matrix(DIARY), [[60, 30, 5, 145]], Solver("em", trace=True))


def test_profile_from_a_corner_where_the_likelihood_is_nearly_linear():
    n = np.geomspace(30, 1e6, 200)[:, None]
    corner = np.tile(np.eye(4)[3], (200, 1))
    _, upper = profile_intervals(Matrix(DIARY), n * corner, corner, np.eye(4)[:3], 3.84)
    assert_allclose(upper, -np.expm1(-1.92 / n) / DETECTION[:3], atol=2e-8)
