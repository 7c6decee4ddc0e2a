"""Filled values, their intervals and multiple imputations, against known truth."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from emfit.errors import InputError
from emfit.pooling import pool
from emfit.t import fit_t
from support.t_samples import coverage, fit_groups, sample

pytestmark = pytest.mark.slow

METHODS = ["auto", "em", "sem", "mcem"]


@pytest.mark.parametrize("method", METHODS)
def test_predictive_intervals_cover_in_large_samples(method):
    whole, values = sample(3 * 3000, 3)
    filled = fit_groups(values, 3000, method=method).filled
    assert 0.93 <= coverage(filled, whole) <= 0.97
    outlying = filled.robust_weight <= np.quantile(filled.robust_weight, 0.1)
    assert coverage(filled, whole, outlying) >= 0.92


@pytest.mark.parametrize("method", METHODS)
def test_predictive_intervals_cover_in_small_samples(method):
    whole, values = sample(80 * 50, 3)
    fits = fit_groups(values, 50, method=method)
    assert np.isin(fits.outcome.status, ["ok", "boundary"]).mean() >= 0.95
    assert 0.92 <= coverage(fits.filled, whole) <= 0.97


def test_normal_intervals_fail_where_the_t_does_not():
    whole, values = sample(10_000, 3)
    outlying = fit_t(values).fill().robust_weight < 0.45
    assert coverage(fit_t(values, df=np.inf).fill(), whole, outlying) < 0.85


def test_intervals_widen_where_they_extrapolate():
    whole, values = sample(300 * 200, 2, missing=0, correlation=0.8)
    values[whole[:, 0] > -1.2, 1] = np.nan
    assert coverage(fit_groups(values, 200, df=4).filled, whole) >= 0.92


def test_intervals_of_the_parameters_cover():
    _, values = sample(600 * 100, 3)
    estimates = fit_groups(values, 100).estimates
    truth = [0, 0, 0, 1, 0.5, 0.5, 1, 0.5, 1, 4]
    covered = ((estimates.ci_lower <= truth) & (truth <= estimates.ci_upper)).mean(0)
    assert covered == pytest.approx(0.95, abs=0.03)


def test_a_new_row_gets_the_conditional_t():
    fit = fit_t(sample(40_000, 3)[1], confidence=0.9)
    filled = fit.fill([[3.0, np.nan, -1.0]])
    seen = [0, 2]
    residual = np.array([3, -1]) - fit.location[seen]
    inverse, across = np.linalg.inv(fit.scatter[np.ix_(seen, seen)]), fit.scatter[1, seen]
    weight = (fit.df + 2) / (fit.df + residual @ inverse @ residual)
    centre = fit.location[1] + across @ inverse @ residual
    scale = np.sqrt((fit.scatter[1, 1] - across @ inverse @ across) / weight)
    assert filled.values[0] == pytest.approx([3, centre, -1])
    assert filled.robust_weight[0] == pytest.approx(weight)
    expected = stats.t.interval(0.9, fit.df + 2, centre, scale)
    assert (filled.ci_lower[0, 1], filled.ci_upper[0, 1]) == pytest.approx(expected, rel=1e-3)
    assert np.isnan(filled.ci_lower[0, seen]).all()


def test_the_normal_interval_is_that_of_a_regression():
    values, _ = sample(15, 2, np.inf)
    filled = fit_t(values, df=np.inf).fill([[2.5, np.nan]])
    x, y = values.T
    slope, intercept = np.polyfit(x, y, 1)
    variance = ((y - intercept - slope * x) ** 2).sum() / 13
    leverage = 1 / 15 + (2.5 - x.mean()) ** 2 / ((x - x.mean()) ** 2).sum()
    expected = stats.t.interval(
        0.95, 13, intercept + 2.5 * slope, np.sqrt(variance * (1 + leverage))
    )
    assert (filled.ci_lower[0, 1], filled.ci_upper[0, 1]) == pytest.approx(expected)


def test_a_frame_is_filled_by_column_name():
    frame = pd.DataFrame(sample(60, 3)[1] * [1, 10, 100], columns=list("abc")).astype("Float64")
    fit = fit_t(frame)
    assert fit.fill(frame[["c", "a", "b"]]).values == pytest.approx(fit.fill().values)
    assert fit.fill(frame[:0]).values.shape == (0, 3)
    with pytest.raises(InputError, match="no column 'b'"):
        fit.fill(frame[["a", "c"]])


def test_transforms_come_back_on_the_original_scale():
    logs = sample(300, 3, df=2)[1] + [8, 0, 0]
    values = np.column_stack([np.exp(logs[:, 0]), np.floor(np.exp(logs[:, 1])), logs[:, 2]])
    fit = fit_t(values, names=["cost", "days", "z"], transform={"cost": "log", "days": "log1p"})
    by_hand = fit_t(np.column_stack([logs[:, 0], np.log1p(values[:, 1]), logs[:, 2]]))
    filled, draws, seen = fit.fill(), fit.draw(3), ~np.isnan(values)
    assert fit.location == pytest.approx(by_hand.location)
    assert filled.median[:, 0] == pytest.approx(np.exp(by_hand.fill().median[:, 0]), nan_ok=True)
    assert np.nanmin(filled.ci_lower[:, 0]) > 0 == np.nanmin(filled.ci_lower[:, 1])
    assert np.isfinite(draws).all()
    assert draws[:, :, :2].min() == 0
    assert (filled.values[seen] == values[seen]).all()
    assert (draws[:, seen] == values[seen]).all()


@pytest.mark.parametrize(("rows", "df"), [(50, "estimate"), (100, np.inf)])
@pytest.mark.parametrize("kind", ["matched", "model"])
def test_pooled_intervals_cover_a_known_mean(rows, df, kind):
    samples = 600
    whole, values = sample(samples * rows, 3, 5 if df == "estimate" else df, missing=0.1)
    # Missing at random, but not completely: the observed mean is far off.
    values[:, 0], values[whole[:, 0] > 0.3, 1] = whole[:, 0], np.nan
    assert np.nanmean(values[:, 1]) < -0.25
    draws = fit_groups(values, rows, copies=6, df=df, draws=kind).draws.reshape(6, samples, rows, 3)
    errors = draws.std(2, ddof=1) / np.sqrt(rows)
    pooled = pool(draws.mean(2), std_errors=errors, complete_df=rows - 1)
    assert ((pooled.ci_lower < 0) & (pooled.ci_upper > 0)).mean(0) == pytest.approx(0.95, abs=0.03)


@pytest.mark.parametrize("observed", [30, 400])
@pytest.mark.parametrize("kind", ["matched", "model"])
def test_copies_carry_the_uncertainty_of_the_parameters(observed, kind):
    values, _ = sample(1000, 2, np.inf)
    values[observed:, 1] = np.nan
    fit = fit_t(values, df=np.inf, draws=kind)
    draws = fit.draw(60)[:, :, 1]
    pooled = pool(draws.mean(1), std_errors=draws.std(1, ddof=1) / np.sqrt(1000))
    assert pooled.std_error == pytest.approx(fit.estimates.std_error[1], rel=0.2)


def test_draws_follow_the_seed():
    fit = fit_t(sample(60, 3)[1], seed=4)
    assert (fit.draw(2) == fit.draw(2, seed=4)).all()
    assert (fit.draw(2) != fit.draw(2, seed=5)).any()
