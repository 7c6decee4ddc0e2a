"""Data that cannot be fitted get a status or an error that names the column."""

import numpy as np
import pandas as pd
import pytest

from emfit.errors import InputError
from emfit.t import fit_t
from support.t_samples import sample

NAMES = ["age", "cost", "days", "odd"]
WHOLE, VALUES = sample(300, 3)


def with_column(column, **options):
    return fit_t(np.column_stack([VALUES, np.broadcast_to(column, 300)]), names=NAMES, **options)


@pytest.mark.parametrize("method", ["auto", "em", "mcem"])
@pytest.mark.parametrize(
    ("column", "words"),
    [
        (np.nan, "No value is known for 'odd'"),
        (np.r_[np.nan, 0.1 + 0.2, [0.3] * 298], "never varies for 'odd'"),
        (np.r_[1, 2, 4, [np.nan] * 297], "at least 6 values are needed for 'odd'"),
    ],
    ids=["empty", "constant", "thin"],
)
def test_a_useless_column_is_left_out(column, words, method):
    fit, without = with_column(column, method=method), fit_t(VALUES)
    assert fit.status == "unidentified"
    assert words in fit.reason
    assert fit.location == pytest.approx([*without.location, np.nan], abs=0.005, nan_ok=True)
    assert fit.estimates.std_error[:3] == pytest.approx(without.estimates.std_error[:3], rel=1e-4)
    for completed in (fit.fill().values, *fit.draw(2)):
        np.testing.assert_array_equal(completed[:, 3], column)
        assert np.isfinite(completed[:, :3]).all()


@pytest.mark.parametrize("method", ["auto", "em", "sem"])
def test_collinear_columns_are_named(method):
    fit = with_column(1000 * WHOLE[:, 0] - WHOLE[:, 2] * 500, method=method)
    assert fit.status == "unidentified"
    assert fit.reason.startswith("'age', 'days' and 'odd' are collinear")
    assert np.isnan([*fit.estimates.estimate, fit.loglik]).all()
    with pytest.raises(InputError, match=r"no estimates.*collinear"):
        fit.fill()


def test_collinearity_from_too_few_rows_says_so():
    values, _ = sample(16, 10)
    values[np.arange(10), np.arange(10)] = np.nan
    fit = fit_t(values)
    assert fit.status == "unidentified"
    assert fit.reason.startswith("Too few rows hold '")


def test_a_strong_correlation_is_not_collinearity():
    assert with_column(WHOLE[:, 0] + np.random.default_rng(9).normal(0, 0.002, 300)).status == "ok"


@pytest.mark.parametrize("options", [{}, {"df": 4}, {"method": "em"}, {"method": "mcem"}])
@pytest.mark.parametrize("others", [np.arange(300), 1], ids=["mostly zero", "0 or 1"])
def test_a_column_of_mostly_one_value_holds_df_up(others, options):
    fit = with_column(np.where(np.arange(300) < 20, others, 0), **options)
    assert fit.status == "boundary"
    assert "many rows share one value of 'odd'" in fit.reason
    assert np.isfinite(fit.estimates.std_error[:-1]).all()
    assert fit.location[:3] == pytest.approx(fit_t(VALUES, df=fit.df).location, abs=0.03)
    assert np.isfinite(fit.draw(1)).all()


def test_columns_that_are_zero_together_or_almost_always_are_fitted():
    whole, values = sample(20_000, 4)
    stayed, rare = whole[:, 0] > 1, np.arange(20_000) < 4
    together = np.column_stack([values[:, :2], stayed[:, None] * np.abs(whole[:, 2:])])
    for table in together, np.column_stack([values, rare]):
        assert fit_t(table).location[:2] == pytest.approx(0, abs=0.1)


def test_a_balanced_flag_leaves_a_chosen_df_alone():
    fit = with_column(np.arange(300) % 3 == 0, df=4)
    assert (fit.status, fit.df) == ("ok", 4)


def test_a_pair_never_observed_together():
    values = WHOLE.copy()
    values[:150, 0] = values[150:, 1] = values[:10, 2] = np.nan
    fit = fit_t(values, names=NAMES[:3])
    assert fit.status == "unidentified"
    assert "'age' and 'cost' are never observed together" in fit.reason
    assert np.argwhere(np.isnan(fit.scatter)).tolist() == [[0, 1], [1, 0]]
    assert np.isfinite(fit.estimates.std_error).sum() == 9
    assert np.isnan(fit.fill().values).sum(0).tolist() == [150, 150, 0]
    assert np.isnan(fit.fill([[1, 1, np.nan]]).values[0, 2])
    np.testing.assert_array_equal(fit.draw(1)[0], values)


@pytest.mark.parametrize(("shared", "determined"), [(3, False), (9, False), (10, True)])
def test_a_handful_of_shared_rows_does_not_relate_a_pair(shared, determined):
    values = np.random.default_rng(1).normal(size=(200, 2))
    values[shared:100, 0] = values[100:, 1] = np.nan
    fit = fit_t(values, df=np.inf)
    assert fit.status == ("ok" if determined else "unidentified")
    assert determined or f"together in only {shared} rows" in fit.reason
    assert np.isfinite(fit.location).all()
    assert np.isfinite(fit.scatter[0, 1]) == np.isfinite(fit.fill().values).all() == determined


@pytest.mark.parametrize("rows", [1, 2, 4])
def test_too_few_rows(rows):
    fit = fit_t(WHOLE[:rows], names=NAMES[:3])
    assert fit.status == "unidentified"
    assert "Too few rows" in fit.reason
    assert "'age', 'cost' and 'days'" in fit.reason
    assert np.isnan(fit.location).all()


@pytest.mark.parametrize("rows", [0, 5])
def test_nothing_to_fit(rows):
    assert fit_t(np.full((rows, 2), np.nan)).status == "empty"


@pytest.mark.parametrize("method", ["auto", "em"])
def test_running_out_of_iterations_is_not_convergence(method):
    fit = fit_t(VALUES, method=method, max_iterations=1)
    assert (fit.status, fit.iterations) == ("not_converged", 1)
    assert np.isnan(fit.estimates.estimate).all()


@pytest.mark.parametrize("method", ["auto", "em"])
def test_df_at_its_limits(method):
    light = fit_t(np.random.default_rng(0).random((300, 2)), method=method)
    heavy = fit_t(sample(500, 2, df=0.35, missing=0)[1], method=method)
    assert (light.status, light.df, heavy.status, heavy.df) == ("boundary", 1000, "boundary", 0.5)
    assert np.isfinite(light.estimates.std_error).tolist() == [True] * 5 + [False]


@pytest.mark.parametrize("seed", range(25))
def test_any_small_table_gets_an_answer_or_a_reason(seed):
    random = np.random.default_rng(seed)
    n, p = random.integers(1, 25), random.integers(1, 5)
    values = sample(n, p, random.choice([1, 30]), random.random() * 0.6, seed)[1].round(seed % 3)
    fit = fit_t(values, max_iterations=100)
    assert (fit.reason is None) == (fit.status == "ok")
    if fit.status in ("ok", "boundary"):
        assert np.isfinite(fit.fill().ci_upper[np.isnan(values)]).all()
        assert np.isfinite(fit.draw(1)).all()


@pytest.mark.parametrize(
    ("values", "options", "words"),
    [
        ([[1, np.inf]], {"names": ["a", "b"]}, "'b' is infinite"),
        (pd.DataFrame({"a": [1], "b": ["x"]}), {}, "Column 'b' must hold only numbers"),
        ([[1, 0]], {"names": ["a", "b"], "transform": "log"}, "'b' is 0 in 1 row.*log1p"),
        ([[-1, 0]], {"names": ["a", "b"], "transform": "log1p"}, "'a' is negative"),
        ([[1, 2]], {"transform": {"c": "log"}}, "'c', which is not a variable"),
        ([[1, 2]], {"names": ["a"]}, "shape"),
        ([1, 2], {}, "shape"),
        (np.ones((2, 151)), {}, "1 to 150 variables"),
        (VALUES, {"bounds": {"0": (0, 1)}}, "'0' is outside its bounds of 0 to 1 in"),
        (VALUES, {"bounds": {"0": (1, 0)}}, "least and greatest"),
        (VALUES, {"bounds": {"0": 3}}, "least and greatest"),
        (VALUES, {"bounds": {"x": (0, 1)}}, "'x', which is not a variable"),
        (VALUES, {"draws": "pmm"}, "draws must be"),
        (VALUES, {"imputation": [1, 2]}, "for each row"),
        (VALUES, {"imputation": [None, 1] * 150}, "for each row"),
        (VALUES, {"df": 0}, "df must be"),
        (VALUES, {"df": np.nan}, "df must be"),
        (VALUES, {"method": "gibbs"}, "method must be"),
        (VALUES, {"burn_in": 5}, 'burn_in has no meaning with method "auto"'),
        (VALUES, {"method": "sem", "samples": 5}, 'use method "mcem"'),
        (VALUES, {"method": "mcem", "tolerance": 0.1}, "tolerance has no meaning"),
    ],
)
def test_bad_arguments(values, options, words):
    with pytest.raises(InputError, match=words):
        fit_t(values, **options)


def test_masked_entries_are_gaps():
    masked = np.ma.array(WHOLE, mask=np.isnan(VALUES))
    assert fit_t(masked).loglik == fit_t(VALUES).loglik
