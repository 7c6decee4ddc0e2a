"""Filled values and matched copies where a t describes the data badly. All data are synthetic."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from emfit.t import Variables, fit_t, fit_t_groups
from support import t_populations as populations
from support.t_populations import at_random, beyond_the_donors, trial

pytestmark = pytest.mark.slow

CHARGES = [populations.lognormal, populations.exponential, populations.with_tokens]


def table(outcome, rows=2000, lose=at_random):
    """The outcome whole, and a table of a predictor and the outcome with gaps."""
    random = np.random.default_rng(0)
    x = random.normal(size=rows)
    y = outcome(random, x)
    return y, np.column_stack([x, np.where(lose(random, x), np.nan, y)])


@pytest.mark.parametrize("outcome", CHARGES)
def test_totals_of_charges_are_unbiased(outcome):
    scores = trial(outcome, "log", 2000, 30, copies=2)
    assert scores.filled_total == pytest.approx(0, abs=0.02)
    assert scores.drawn_total == pytest.approx(0, abs=0.02)


@pytest.mark.parametrize("lose", [at_random, beyond_the_donors])
@pytest.mark.parametrize("outcome", CHARGES)
def test_pooled_intervals_cover_mean_charges(outcome, lose):
    scores = trial(outcome, "log", 1000, 600, lose)
    assert 0.92 <= scores.pooled_coverage <= 0.98
    assert (scores.filled_total, scores.drawn_total) == pytest.approx((0, 0), abs=0.02)


@pytest.mark.parametrize("outcome", CHARGES)
def test_totals_over_small_groups_are_unbiased(outcome):
    scores = trial(outcome, "log", 50, 1500, copies=3)
    assert scores.filled_total == pytest.approx(0, abs=0.02)
    assert scores.drawn_total == pytest.approx(0, abs=0.02)


@pytest.mark.parametrize(
    ("outcome", "transform"),
    [
        (populations.coma_score, "none"),
        (populations.zero_or_one, "none"),
        (populations.mostly_zero_stay, "none"),
        (populations.mostly_zero_stay, "log1p"),
        (populations.mostly_zero_charges, "log1p"),
    ],
)
def test_values_that_pile_up_are_fitted_and_keep_their_total(outcome, transform):
    scores = trial(outcome, transform, 3000, 15, copies=2)
    assert scores.fitted == 1
    assert scores.filled_total == pytest.approx(0, abs=0.03)
    assert scores.drawn_total == pytest.approx(0, abs=0.03)
    assert scores.gap_coverage >= 0.94


@pytest.mark.parametrize(
    "predictor",
    [lambda random, x: 1.0 * (x > 1.5), populations.skewed],
    ids=["0/1", "skewed"],
)
def test_an_awkward_predictor_does_not_bias_the_total(predictor):
    def lose(random, x):
        return random.random(x.shape) < 0.3 + 0.3 * (x > 1.5)

    scores = trial(populations.lognormal, "log", 3000, 15, lose, predictor, copies=2)
    assert scores.fitted == 1
    assert (scores.filled_total, scores.drawn_total) == pytest.approx((0, 0), abs=0.02)


def test_a_filled_value_is_the_lognormal_mean_and_median():
    fit = fit_t(table(populations.lognormal, 50_000)[1], transform=["none", "log"])
    filled = fit.fill([[-1, np.nan], [1.5, np.nan], [np.nan, np.nan]])
    truth = stats.lognorm([0.55, 0.55, np.hypot(0.55, 0.6)], scale=np.exp([8.4, 9.9, 9]))
    assert filled.values[:, 1] == pytest.approx(truth.mean(), rel=0.04)
    assert filled.median[:, 1] == pytest.approx(truth.median(), rel=0.04)


def test_with_a_0_or_1_predictor_the_donors_are_the_gaps_own_class():
    _, values = table(populations.exponential)
    values[:, 0] = values[:, 0] > 1
    filled = fit_t(values, transform=["none", "log"]).fill([[0, np.nan], [1, np.nan]])
    means = [np.nanmean(values[values[:, 0] == level, 1]) for level in (0, 1)]
    assert filled.values[:, 1] == pytest.approx(means)


@pytest.mark.parametrize("kind", ["matched", "model"])
@pytest.mark.parametrize(
    ("outcome", "least", "most"),
    [
        (populations.coma_score, 3, 15),
        (populations.zero_or_one, 0, 1),
        (populations.mostly_zero_stay, 0, np.inf),
        (populations.exponential, 0, np.inf),
    ],
)
def test_default_bounds(outcome, least, most, kind):
    fit = fit_t(table(outcome, 4000)[1], draws=kind)
    filled, draws = fit.fill(), fit.draw(3)[:, :, 1]
    found = [
        each[:, 1] for each in (filled.values, filled.median, filled.ci_lower, filled.ci_upper)
    ]
    assert least <= np.nanmin([*found, *draws]) < np.nanmax([*found, *draws]) <= most
    if kind == "matched" and outcome is not populations.exponential:
        assert (draws == np.rint(draws)).all()


def test_declared_bounds_replace_the_default_ones():
    _, values = table(populations.linear, 300)
    values[:, 1] -= np.nanmin(values[:, 1])
    most, far = np.nanmax(values[:, 1]) + 1, [[-9, np.nan], [9, np.nan]]
    default = fit_t(values).fill(far)
    assert default.ci_lower[0, 1] == 0 < most < default.ci_upper[1, 1]
    declared = fit_t(values, bounds={"1": [-np.inf, most]}).fill(far)
    assert declared.ci_lower[0, 1] < 0 < most == declared.ci_upper[1, 1]


def test_the_median_of_a_mostly_zero_stay_is_zero():
    filled = fit_t(table(populations.mostly_zero_stay)[1]).fill([[0, np.nan]])
    assert filled.ci_lower[0, 1] == filled.median[0, 1] == 0 < filled.values[0, 1]


def test_a_wild_predictor_gives_no_wild_charge():
    _, values = table(populations.lognormal)
    values[0] = 500, np.nan
    fit = fit_t(values, transform=["none", "log"])
    filled = fit.fill()
    found = [filled.values[0, 1], filled.median[0, 1], *fit.draw(5)[:, 0, 1]]
    assert max(found) < 5 * np.nanmax(values[:, 1])


def test_two_gaps_in_a_row_keep_their_relation():
    random = np.random.default_rng(0)
    whole = np.exp(random.multivariate_normal([0, 0], [[1, 0.8], [0.8, 1]], 6000))
    values = np.where(np.arange(6000)[:, None] < 2000, np.nan, whole)
    drawn = np.log(fit_t(values, transform="log").draw(10)[:, :2000]).reshape(-1, 2)
    assert np.cov(drawn.T) == pytest.approx(np.array([[1, 0.8], [0.8, 1]]), abs=0.1)


def test_a_few_zeros_among_charges_do_not_steepen_the_trend():
    def some_zeros(random, x):
        return (random.random(x.shape) < stats.logistic.cdf(x + 2)) * populations.lognormal(
            random, x / 3
        )

    scores = trial(some_zeros, "log1p", 50, 4000, copies=2)
    assert (scores.filled_total, scores.drawn_total) == pytest.approx((0, 0), abs=0.02)


@pytest.mark.parametrize("outcome", CHARGES)
def test_pooled_intervals_cover_in_small_groups(outcome):
    assert 0.92 <= trial(outcome, "log", 50, 2000).pooled_coverage <= 0.98


@pytest.mark.parametrize("outcome", CHARGES)
def test_a_skewed_predictor_does_not_inflate_small_groups(outcome):
    scores = trial(outcome, "log", 100, 500, predictor=populations.skewed, copies=2)
    assert (scores.filled_total, scores.drawn_total) == pytest.approx((0, 0), abs=0.02)


@pytest.mark.parametrize(
    ("outcome", "transform", "bias"),
    [
        (populations.coma_score, "none", 0.015),
        (populations.zero_or_one, "none", 0.05),
        (populations.mostly_zero_stay, "log1p", 0.07),
        (populations.mostly_zero_charges, "log1p", 0.05),
    ],
)
def test_a_pile_thins_out_beyond_the_donors(outcome, transform, bias):
    scores = trial(outcome, transform, 1000, 200, beyond_the_donors)
    assert (scores.filled_total, scores.drawn_total) == pytest.approx((0, 0), abs=bias)
    assert scores.pooled_coverage >= scores.full_coverage - 0.04


@pytest.mark.parametrize(
    ("outcome", "status"),
    [(populations.linear, "boundary"), (populations.mostly_zero_stay, "unidentified")],
)
@pytest.mark.parametrize("rows", [100, 5000])
def test_gaps_beyond_the_donors_are_never_ok(outcome, status, rows):
    fit = fit_t(table(outcome, rows, beyond_the_donors)[1], names=["x", "y"], df=np.inf)
    assert fit.status == status
    assert "Many rows that lack 'y' are unlike any that hold it" in fit.reason
    assert fit_t(table(outcome, rows)[1], df=np.inf).status == "ok"


def test_a_rare_class_with_no_donor_does_not_cost_the_fit():
    _, values = table(populations.linear, 40)
    rare = np.isin(np.arange(40), np.flatnonzero(np.isnan(values[:, 1]))[:3])
    fit = fit_t(np.column_stack([values, rare]), names=["x", "y", "rare"])
    assert fit.status == "unidentified"
    assert "one value for 'rare', left out" in fit.reason
    assert fit.location[:2] == pytest.approx(fit_t(values).location, rel=1e-4)
    assert np.isfinite(fit.draw(2)).all()


def test_nass_cds_stays_keep_their_total(shared_data):
    """Stays rise with the severity score, then fall to nothing, as the worst hurt die."""
    names, most = ["ISS", "AGE", "HOSPSTAY"], [75, 97, 61]
    rows = pd.read_csv(shared_data / "nass_cds_1993_2000_belt.csv.gz", usecols=names, dtype=str)
    whole = rows[names].apply(pd.to_numeric, errors="coerce").to_numpy(float)
    whole = whole[(whole <= most).all(1)]
    values = whole.copy()
    values[at_random(np.random.default_rng(0), stats.zscore(np.log1p(whole[:, 0]))), 2] = np.nan
    fit = fit_t(values, transform=["none", "none", "log1p"])
    means = fit.fill().values[:, 2].mean(), fit.draw(40)[:, :, 2].mean()
    assert means == pytest.approx([whole[:, 2].mean()] * 2, rel=0.03)


def test_the_noise_in_matching_averages_out_over_groups():
    random, groups, rows = np.random.default_rng(0), 6000, 20
    whole = random.normal(size=(groups * rows, 3)) + 2 * random.normal(size=(groups * rows, 1))
    gaps = random.random(whole.shape) < 0.2
    fits = fit_t_groups(
        np.where(gaps, np.nan, whole),
        np.arange(groups).repeat(rows),
        [str(key) for key in range(groups)],
        Variables.of(["a", "b", "c"]),
        copies=2,
    )
    # The data are symmetric, so nothing but a shared error can move the mean.
    errors = np.where(gaps, fits.draws.mean(0) - whole, np.nan)
    assert np.nanmean(errors, axis=0) == pytest.approx(0, abs=0.025)
