"""The latent model's maximum and standard errors, against published fits and plain formulas."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import approx_fprime, minimize
from scipy.special import softmax

from emfit import InputError, fit_latent
from emfit.counts.sums import Counts
from emfit.crosstab import Variable
from emfit.latent import LatentOptions, Model, fit_counts, likelihood
from support.latent_coverage import FOUR, Study


def reported(random, truth, accuracies, gaps=0.2):
    """Synthetic reports (records, reports), from `accuracies` (classes, reports, levels)."""
    draws = random.random((len(truth), accuracies.shape[1], 1))
    codes = (draws > accuracies[truth].cumsum(2)).sum(2)
    return np.where(random.random(codes.shape) < gaps, -1, codes)


def test_the_hiv_tests_give_polcas_and_cvams_fit(shared_data):
    rows = pd.read_csv(shared_data / "hivtest.csv")
    fit = fit_latent(rows[list("ABCD")] == "pos", count=rows.n)
    share, sensitivity = fit.cells[0, 1], fit.accuracy[0, 1, 3]
    assert_allclose(fit.outcome.loglik, -629.882677, atol=1e-6)
    assert_allclose([share.estimate, share.std_error], [0.540056, 0.024210], atol=1e-6)
    assert_allclose([sensitivity.estimate, sensitivity.std_error], [0.571047, 0.032652], atol=1e-6)
    assert fit.outcome.status[0] == "boundary"
    perfect = fit.accuracy[0, 1, 1]
    assert (perfect.estimate, perfect.ci_upper) == (1, 1)
    assert 0.97 < perfect.ci_lower < 0.995


@pytest.mark.parametrize(
    ("loglik", "shares"),
    [(-317.256837, [0.501212, 0.498788]), (-293.704979, [0.444728, 0.373564, 0.181708])],
)
def test_the_pathologists_give_polcas_fits(shared_data, loglik, shares):
    rows = pd.read_csv(shared_data / "carcinoma.csv")
    fit = fit_latent(rows[list("ABCDEFG")] - 1, count=rows.n, classes=len(shares))
    assert_allclose(fit.outcome.loglik, loglik, atol=1e-6)
    assert_allclose(fit.cells.estimate[0], shares, atol=1e-6)
    assert fit.outcome.status[0] == "boundary"


def test_a_general_optimiser_finds_the_same_maximum_and_errors():
    """With a dependent pair, a code that allows two levels, and a variable that has gaps."""
    shapes = [(1, 4), (2, 4), (2, 2), (2, 3)]
    ends = np.cumsum([rows * (columns - 1) for rows, columns in shapes])
    binary = np.array([[1, 0], [0, 1], [1, 1]], dtype=bool)
    third = np.array([[1, 0, 0], [0, 1, 0], [0, 0, 1], [0, 1, 1], [1, 1, 1]], dtype=bool)
    patterns = np.array(list(product(range(3), range(3), range(3), range(5), range(3))))

    def tables(x):
        parts = zip(np.split(x, ends[:-1]), shapes, strict=True)
        return [softmax(np.pad(p.reshape(s[0], -1), [(0, 0), (1, 0)]), 1) for p, s in parts]

    def chances(x):
        joint, pair, c, d = tables(x)
        factors = joint.reshape(2, 2), pair.reshape(2, 2, 2), c, d
        full = np.einsum("tv,tab,tc,td->abcdv", *factors)
        covers = binary, binary, binary, third, binary
        return np.einsum("abcdv,ia,jb,kc,ld,mv->ijklm", full, *covers, optimize=True).ravel()

    true = np.array([-1, 0, 0.3, -2, -2, -1.5, 0, 0.5, 2.5, -2, 2, -2, -1, 2, 1])
    n = np.random.default_rng(0).poisson(200 * chances(true)).astype(float)

    def loss(x):
        return -n @ np.log(chances(x))

    best = minimize(loss, true, method="BFGS", jac="3-point").x
    hessian = approx_fprime(best, lambda x: approx_fprime(x, loss, 1e-4), 1e-4)

    def wanted(x):
        joint, pair, _, d = tables(x)
        return np.r_[joint[0], pair[:, 2:].sum(1), d[:, 2]]

    slopes = approx_fprime(best, wanted)
    errors = np.sqrt(np.diag(slopes @ np.linalg.inv(hessian) @ slopes.T))

    reports = [*(Variable(name, "NY") for name in "abc"), Variable("d", "NY?", third)]
    model = Model(reports, [Variable("v", "01")], patterns, LatentOptions(dependent=[(0, 1)]))
    fit = fit_counts(Counts(np.zeros(len(n), int), np.arange(len(n)), n), model)
    found = [fit.cells[0], fit.accuracy[0, :, 1], fit.accuracy[0, :, 8]]
    assert_allclose(fit.outcome.loglik, -loss(best), atol=1e-6)
    assert_allclose(np.hstack([each.estimate for each in found]), wanted(best), atol=1e-5)
    assert_allclose(np.hstack([each.std_error for each in found]), errors, rtol=0.01)


def test_two_reports_and_a_variable_give_back_the_truth_behind_exact_counts():
    study = Study(right=((0.75, 0.92), (0.88, 0.9)), gaps=(0.3, 0.1), risks=(0.6, 0.2))
    for found, truth in study.against_truth(study.fit(1e4 * study.chances()[None])).values():
        assert_allclose(found.estimate[0], truth, atol=1e-7)


def test_codes_held_as_a_sparse_matrix_give_the_same_fit(monkeypatch):
    study = Study()
    dense = study.fit(samples := study.samples(2))
    monkeypatch.setattr(likelihood, "_SPARSE", 0)
    sparse = study.fit(samples)
    for column, values in vars(dense.accuracy).items():
        assert_allclose(getattr(sparse.accuracy, column), values, atol=1e-7)


def test_a_group_has_the_fit_that_it_has_alone():
    study = Study(n=40, **FOUR)
    together = study.fit(samples := study.samples(12))
    for at in (0, 5, 11):
        alone = study.fit(samples[[at]])
        assert alone.starts_at_maximum[0] == together.starts_at_maximum[at]
        assert_allclose(alone.cells.ci_lower[0], together.cells.ci_lower[at], atol=1e-6)


@pytest.mark.slow
def test_the_default_starts_find_what_many_more_do():
    study = Study(n=200, share=0.1)
    samples = study.samples(100)
    few, many = study.fit(samples), study.fit(samples, starts=40, seed=1)
    assert (many.starts_at_maximum < 40).any()
    assert (many.outcome.loglik - few.outcome.loglik > 0.002).sum() <= 1


def test_the_order_of_the_records_does_not_matter():
    random = np.random.default_rng(1)
    codes = reported(random, random.integers(0, 3, 400), random.dirichlet([1, 1], (3, 6)))
    first, second = (fit_latent(each, classes=3) for each in (codes, codes[::-1]))
    assert_array_equal(first.accuracy.estimate, second.accuracy.estimate)


@pytest.mark.slow
def test_twenty_reports_of_four_levels():
    random = np.random.default_rng(2)
    accuracies, shares = random.dirichlet(np.ones(4), (3, 20)), [0.5, 0.3, 0.2]
    fit = fit_latent(reported(random, random.choice(3, 2000, p=shares), accuracies), classes=3)
    assert_allclose(fit.cells.estimate[0], shares, atol=0.04)
    assert_allclose(fit.accuracy.estimate[0], accuracies.reshape(3, -1), atol=0.1)
    assert fit.outcome.status[0] in ("ok", "boundary")


@pytest.mark.parametrize("levels", [3, 6])
def test_classes_take_the_names_that_the_reports_give_them(levels):
    random = np.random.default_rng(3)
    accuracies = np.where(np.eye(levels), 0.85, 0.15 / (levels - 1))[:, None].repeat(4, 1)
    truth = random.choice(levels, 3000, p=softmax(np.sin(np.arange(levels)) / 2))
    fit = fit_latent(reported(random, truth, accuracies), starts=3)
    assert_allclose(fit.cells.estimate[0], np.bincount(truth) / 3000, atol=0.02)


def test_an_unnamed_class_has_one_number_in_every_group():
    random = np.random.default_rng(4)
    group = np.arange(3000) // 1000
    truth = (random.random(3000) < np.array([0.2, 0.7, 0.3])[group]).astype(int)
    accuracies = np.array([[[0.9, 0.1]] * 4, [[0.15, 0.85]] * 4])
    fit = fit_latent(reported(random, truth, accuracies), group=group, classes=2)
    assert_allclose(fit.cells.estimate[:, 1], [0.2, 0.7, 0.3], atol=0.05)


def test_naive_is_the_majority_without_ties():
    rows = [[1, 1, 0], [0, 0, 0], [1, -1, -1], [1, 0, -1], [-1, -1, -1], [0, 1, 0]]
    fit = fit_latent(rows, count=[10, 50, 5, 7, 9, 4])
    assert_allclose(fit.cells.naive[0], [54 / 69, 15 / 69])
    assert_allclose(fit.accuracy.naive[0, 0, 2:4], [50 / 54, 4 / 54])


@pytest.mark.parametrize(
    ("reports", "options", "message"),
    [
        ([[0], [1]], {}, "two `reports`"),
        ([[0, 0.5]], {}, "Number the levels"),
        ([], {}, "Number the levels"),
        ([[0, 1]], {"count": -1}, "not negative"),
        ([[0, 1]], {"count": [1, 2]}, "one row for each record"),
        ([[0, 1]], {"classes": 0}, "classes must be"),
        ([[0, 1]], {"dependent": [(0, 0)]}, "two different reports"),
        ([[40, 40]], {}, "share 41 levels"),
        ([[15] * 4], {"dependent": [(0, 1), (1, 2)]}, "parameters, and the limit"),
    ],
)
def test_bad_arguments_are_refused(reports, options, message):
    with pytest.raises(InputError, match=message):
        fit_latent(reports, **options)
