from dataclasses import astuple

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from scipy.special import softmax

from emfit.crosstab import Margin, fit_crosstab
from support.tables import CRIME, kronecker, loglik, sample_tables

PAIRS = [[0, 1], [0, 2], [1, 2]]


def test_no_general_optimiser_does_better():
    random = np.random.default_rng(0)
    counts = sample_tables(random, random.dirichlet([1] * 8, 8), (2, 2, 2), 60, 0.5)
    a, b, c = np.indices((2, 2, 2)).reshape(3, -1)
    design, matrix = np.column_stack([a, b, c, a * b, a * c, b * c]), kronecker((2, 2, 2))
    fit = fit_crosstab(counts, grouped=True, terms=PAIRS)
    for n, best in zip(counts, fit.outcome.loglik, strict=True):
        found = max(
            -minimize(lambda x, n=n: -loglik(matrix, n.ravel(), softmax(design @ x)), start).fun
            for start in random.normal(size=(3, 6))
        )
        assert best - 1e-2 < found <= best + 1e-7


@pytest.mark.parametrize(("n", "missing"), [(8, 0.4), (40, 0.5), (500, 0.3)])
def test_a_term_of_all_variables_is_the_saturated_model(n, missing):
    random = np.random.default_rng(n)
    counts = sample_tables(random, random.dirichlet([0.7] * 6, 150), (2, 3), n, missing)
    free, fit = (fit_crosstab(counts, grouped=True, terms=terms) for terms in (None, [[0, 1]]))
    assert list(fit.outcome.status) == list(free.outcome.status)
    assert_allclose(fit.cells.estimate, free.cells.estimate, atol=1e-7)
    assert_allclose(fit.cells.std_error, free.cells.std_error, atol=1e-5)


def test_conditional_independence_determines_variables_never_seen_together():
    counts = np.zeros((3, 3, 3))
    counts[:2, :2, 2], counts[2, :2, :2] = [[30, 10], [10, 50]], [[20, 20], [15, 45]]
    fit = fit_crosstab(counts, terms=[[0, 1], [1, 2]])
    expected = np.einsum("ab,bc->abc", counts[:2, :2, 2] / 100, [[0.5, 0.5], [0.25, 0.75]])
    assert_allclose(fit.table[0], expected, atol=1e-8)
    assert np.isnan(fit.model_test.p_value[0])
    assert "no p-value" in fit.outcome.reason[0]

    loose = fit_crosstab(counts, terms=PAIRS, margins=[Margin([0, 1]), Margin([0, 2])])
    assert loose.outcome.status[0] == "unidentified"
    assert_allclose(loose.margins[0].estimate, [[0.3, 0.1, 0.1, 0.5]], atol=1e-8)
    assert np.isnan(astuple(loose.margins[1])).all()


def test_classes_that_can_swap_labels_are_unidentified():
    """A variable that is never seen: the uniform start is a saddle, and two maxima tie."""
    counts = np.zeros((3,) * 4)
    high, low = np.array([0.1, 0.9]), np.array([0.8, 0.2])
    truth = sum(w * np.einsum("a,b,c->abc", x, x, x) for w, x in ((0.3, high), (0.7, low)))
    counts[2, :2, :2, :2] = 1000 * truth
    fit = fit_crosstab(counts, terms=[[0, 1], [0, 2], [0, 3]], margins=[Margin([1, 2, 3])])
    assert fit.outcome.status[0] == "unidentified"
    assert np.isnan(fit.cells.estimate).all()
    assert_allclose(fit.margins[0].estimate[0], truth.ravel(), atol=1e-7)


def test_an_empty_margin_is_a_boundary():
    counts = [[10, 20, 5], [0, 0, 0], [3, 4, 0]]
    fit = fit_crosstab(counts, terms=[])
    assert fit.outcome.status[0] == "boundary"
    assert_allclose(fit.cells.estimate, [[13 / 37, 24 / 37, 0, 0]], atol=1e-8)
    assert (fit.cells.ci_upper[0, 2:] > 0.02).all()


def test_quasi_independence_counts_its_degrees_of_freedom():
    counts = np.zeros((4, 4))
    counts[:3, :3] = np.outer([1, 2, 3], [4, 5, 6]) * (1 - np.eye(3))
    fit = fit_crosstab(counts, terms=[], impossible=[{0: i, 1: i} for i in range(3)])
    assert_allclose(fit.table[0], counts[:3, :3] / counts.sum(), atol=1e-8)
    assert (fit.outcome.status[0], fit.model_test.df[0]) == ("ok", 1)


def test_the_test_has_its_size():
    p = np.outer([0.3, 0.7], [0.2, 0.3, 0.5]).ravel()
    counts = sample_tables(np.random.default_rng(4), p, (2, 3), 500, 0.3, 1000)
    p_values = fit_crosstab(counts, grouped=True, terms=[]).model_test.p_value
    assert 0.03 < (p_values < 0.05).mean() < 0.07


def test_linkages_leave_the_deviance_empty_and_say_why():
    fit = fit_crosstab([CRIME, CRIME], linked=True, terms=[])
    assert np.isnan(astuple(fit.model_test)).all()
    assert "linkages" in fit.outcome.reason[0]


@pytest.mark.parametrize("method", ["auto", "em"])
def test_the_trace_climbs_to_the_estimate(method):
    fit = fit_crosstab([CRIME, CRIME.T], grouped=True, terms=[], method=method, trace=True)
    for group in range(2):
        rows = fit.trace.group == group
        assert (np.diff(fit.trace.loglik[rows]) > -1e-9).all()
        assert_allclose(fit.trace.parameters[rows][-1], fit.cells.estimate[group], atol=1e-7)


@pytest.mark.parametrize("terms", [[[0, 2]], PAIRS])
def test_a_level_that_a_group_lacks_adds_no_degrees_of_freedom(terms):
    random = np.random.default_rng(7)
    counts = sample_tables(random, random.dirichlet([9] * 8), (2, 2, 2), 400, 0.1, 1)[0]
    declared = np.insert(counts, 2, 0, axis=0)
    whole = declared + 5
    without = fit_crosstab(counts, terms=terms).model_test
    fit = fit_crosstab([declared, whole, 0 * whole], grouped=True, terms=terms).model_test
    assert_allclose(np.array(astuple(fit))[:, :1], astuple(without), atol=1e-6)
    assert fit.df[1] == (2 if terms is PAIRS else 5)
    assert np.isnan(fit.df[2])


def test_structural_zeros_alone_have_the_aic_of_the_saturated_model():
    counts, impossible = [[30, 0, 4], [20, 25, 5], [6, 7, 0]], [{0: 0, 1: 1}]
    free, full = (fit_crosstab(counts, impossible=impossible, terms=t) for t in (None, [[0, 1]]))
    assert_allclose(astuple(free.model_test), astuple(full.model_test), atol=1e-6)
    assert free.model_test.aic == pytest.approx(4 - 2 * free.outcome.loglik)
