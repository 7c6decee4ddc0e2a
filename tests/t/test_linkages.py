"""Stacked linkages, against one linkage alone and against Rubin's rules on separate fits."""

import numpy as np
import pytest

from emfit.pooling import pool
from emfit.t import fit_t
from support.t_samples import FILLED, sample


def test_identical_linkages_give_the_answer_of_one():
    _, values = sample(200, 3)
    values[:, 0] = np.exp(values[:, 0])
    transform = {"0": "log"}
    one = fit_t(values, transform=transform)
    five = fit_t(np.tile(values, (5, 1)), transform=transform, imputation=np.arange(5).repeat(200))
    assert (five.n, five.n_complete, five.loglik) == pytest.approx(
        (200, one.n_complete, one.loglik)
    )
    for name in "estimate", "std_error", "naive":
        expected = getattr(one.estimates, name)
        assert getattr(five.estimates, name) == pytest.approx(expected, rel=1e-4, nan_ok=True)
    for name in FILLED:
        expected, found = getattr(one.fill(), name), getattr(five.fill(), name)[-200:]
        assert found == pytest.approx(expected, rel=1e-3, abs=1e-4, nan_ok=True)


def test_the_variance_is_that_of_rubins_rules():
    random, linkages = np.random.default_rng(0), []
    _, values = sample(3000, 3, df=6)
    for _ in range(5):
        wrong = np.flatnonzero(random.random(3000) < 0.2)
        linkages.append(values.copy())
        linkages[-1][wrong, 2] = values[random.permutation(wrong), 2]
    each = [fit_t(linkage).estimates for linkage in linkages]
    pooled = pool([one.estimate for one in each], std_errors=[one.std_error for one in each])
    stacked = fit_t(np.vstack(linkages), imputation=np.repeat(list("abcde"), 3000)).estimates
    assert pooled.missing_share.max() > 0.1
    assert stacked.estimate == pytest.approx(pooled.estimate, abs=0.01)
    assert stacked.std_error == pytest.approx(pooled.std_error, rel=0.01)


def test_copies_of_stacked_linkages_vary_as_those_of_one():
    values, _ = sample(400, 2, np.inf)
    values[80:, 1] = np.nan
    one = fit_t(values).draw(150)[:, :, 1].mean(1)
    five = fit_t(np.tile(values, (5, 1)), imputation=np.arange(5).repeat(400)).draw(30)
    assert five[:, :, 1].reshape(150, 400).mean(1).std() == pytest.approx(one.std(), rel=0.25)


def test_stacking_does_not_make_too_few_rows_enough():
    values, _ = sample(4, 3)
    fit = fit_t(np.tile(values, (5, 1)), imputation=np.arange(5).repeat(4))
    assert fit.status == "unidentified"
    assert "Too few rows" in fit.reason


def test_a_linkage_whose_donors_are_all_zero_is_filled_with_zero():
    values = np.abs(sample(60, 2)[1])
    values[:30, 1] *= 0
    fit = fit_t(values, transform=["none", "log1p"], imputation=np.arange(2).repeat(30))
    assert np.isnan(values[:30, 1]).any()
    assert not fit.fill().values[:30, 1].any()
    assert not fit.draw(2)[:, :30, 1].any()
