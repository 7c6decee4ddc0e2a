"""Published tables, and figures from R's cvam and survey."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from emfit.arrays import largest_remainders
from emfit.crosstab import Margin, fit_crosstab
from support.tables import CRIME, HELMET

SEATBELT_TERMS = [[0, 1, 2, 3], [0, 1, 4, 5], [2, 3, 4, 5], [0, 2, 4], [0, 3, 5], [1, 3, 5]]


@pytest.fixture
def seatbelt(shared_data):
    rows = pd.read_csv(shared_data / "seatbelt.csv")
    names = ["damage", "sex", "belt.p", "injury.p", "belt.f", "injury.f"]
    counts = np.zeros((3,) * 6)
    np.add.at(counts, tuple(pd.Categorical(rows[name]).codes for name in names), rows["n"])
    return counts


def test_em_lists_the_helmet_tutorials_iterations():
    fit = fit_crosstab(HELMET, add=0.5, method="em", trace=True)
    expected = [
        [0.25, 0.25, 0.25, 0.25],
        [0.30099502, 0.31592040, 0.12686567, 0.25621891],
        [0.34135849, 0.30156957, 0.05166988, 0.30540206],
    ]
    assert_allclose(fit.trace.parameters[[0, 1, 50]], expected, atol=6e-9)
    assert fit.trace.loglik[-1] == pytest.approx(fit.outcome.loglik[0])


@pytest.mark.parametrize("method", ["auto", "em"])
def test_helmet_maximum(method):
    fit = fit_crosstab(HELMET, add=0.5, method=method)
    assert_allclose(fit.cells.estimate, [[0.34136222, 0.30156496, 0.05166939, 0.30540343]], 0, 2e-8)
    assert_array_equal(largest_remainders(fit.cells.estimate, 1000), [[341, 302, 52, 305]])
    assert fit.statistics["kappa"].estimate[0] == pytest.approx(0.334245, abs=1e-6)
    assert (fit.outcome.status[0], fit.outcome.n[0], fit.outcome.n_complete[0]) == ("ok", 360, 31)
    assert_allclose(fit.cells.naive, np.array([[8, 0, 4, 19]]) / 31)
    assert (fit.bound_lower[0, 1], fit.bound_upper[0, 1]) == (0, pytest.approx(0.8))


def test_helmet_without_the_half():
    cells = fit_crosstab(HELMET).cells
    assert_allclose(cells.estimate, [[0.34377108, 0.30159882, 0.04703611, 0.30759398]], atol=1e-8)
    assert_allclose(cells.std_error, [[0.064593, 0.074680, 0.022391, 0.042682]], atol=1e-6)


def test_crime_survey():
    fit = fit_crosstab(CRIME, margins=[Margin([1], given=[0])])
    assert_allclose(fit.table, [[[0.69712335, 0.09863044], [0.13578303, 0.06846318]]], atol=1e-8)
    assert_allclose(fit.cells.std_error, [[0.018705, 0.012369, 0.014136, 0.010470]], atol=1e-6)
    assert fit.outcome.loglik[0] == pytest.approx(-562.503373, abs=1e-6)
    again = fit.margins[0]
    assert_allclose([again.estimate[0, 3], again.std_error[0, 3]], [0.335199, 0.043772], atol=1e-6)


def test_crime_survey_under_independence():
    fit = fit_crosstab(CRIME, terms=[[0], [1]])
    test = fit.model_test
    assert fit.outcome.loglik[0] == pytest.approx(-575.194301, abs=1e-6)
    assert test.deviance[0] == pytest.approx(2 * (575.194301 - 562.503373), abs=1e-5)
    assert (test.df[0], test.aic[0]) == (1, pytest.approx(2 * 575.194301 + 4))
    assert test.p_value[0] == pytest.approx(4.70e-7, rel=0.01)


@pytest.mark.parametrize("method", ["auto", "em"])
def test_seatbelt(seatbelt, method):
    saturated = fit_crosstab(seatbelt, method=method)
    assert saturated.outcome.loglik[0] == pytest.approx(-172309.6432, abs=1e-4)
    fit = fit_crosstab(seatbelt, method=method, terms=SEATBELT_TERMS, margins=[Margin([5], [4])])
    assert fit.outcome.loglik[0] == pytest.approx(-172323.0343, abs=1e-4)
    hurt = fit.margins[0]
    assert_allclose([hurt.estimate[0, 3], hurt.std_error[0, 3]], [0.235912, 0.023292], atol=1e-6)
    assert fit.model_test.df[0] == 24


def test_nass_belt_use():
    counts = [[10545, 1469, 1781], [4487, 32442, 5655], [2836, 4191, 1845]]
    found = fit_crosstab(counts, reference=1, positive=1).statistics
    estimates = [found[name].estimate[0] for name in ("sensitivity", "specificity", "kappa")]
    assert_allclose(estimates, [0.957078, 0.699365, 0.695135], atol=1e-6)
    assert found["specificity"].std_error[0] == pytest.approx(0.003658, abs=1e-6)
    assert found["specificity"].naive[0] == pytest.approx(10545 / (10545 + 4487))
