"""Each tuned constant, with a case that comes out worse without it. All data are synthetic."""

import numpy as np
import pytest

from emfit.t import fit_t, tuning
from emfit.t.trends import Points, log_mean, log_odds
from support import t_populations as populations
from support.t_populations import beyond_the_donors, trial
from support.t_samples import fit_groups, sample
from support.tuned import tuning_tests

pytestmark = pytest.mark.slow


def table(outcome, rows, lose=populations.at_random):
    random = np.random.default_rng(0)
    x = random.normal(size=rows)
    return np.column_stack([x, np.where(lose(random, x), np.nan, outcome(random, x))])


def at_even_odds(random, x):
    return random.random(x.shape) < 0.5


def filled(values, x, transform="none"):
    """The filled value of the last column, for a new row with the predictors `x`."""
    fit = fit_t(values, transform={str(len(x)): transform})
    return fit.fill([[*x, np.nan]]).values[0, -1]


def refuses_an_unsettled_chain():
    values = sample(1000, 3, missing=0.5, correlation=0.9)[1]
    return fit_t(values, method="sem", burn_in=0, iterations=5).status == "not_converged"


def keeps_the_scatter_of_a_rare_flag(df="estimate", least=0.2):
    values = np.column_stack([sample(300, 3)[1], np.arange(300) < 20])
    return fit_t(values, df=df, max_iterations=20).scatter[3, 3] > least * values[:, 3].var()


def keeps_that_scatter_with_df_fixed():
    return keeps_the_scatter_of_a_rare_flag(df=4, least=0.02)


def fits_beside_a_rare_class_with_no_donor():
    values = table(populations.linear, 40)
    rare = np.isin(np.arange(40), np.flatnonzero(np.isnan(values[:, 1]))[:3])
    return np.isfinite(fit_t(np.column_stack([values, rare]), max_iterations=30).location[0])


def does_not_relate_a_pair_by_three_rows():
    values = np.random.default_rng(1).normal(size=(200, 2))
    values[3:100, 0] = values[100:, 1] = np.nan
    return np.isnan(fit_t(values, df=np.inf).scatter[0, 1])


def fills_a_skewed_variable_with_its_mean():
    values = table(lambda random, x: 100 + random.exponential(size=x.shape), 4000)
    return abs(filled(values, [0]) - 101) < 0.1


def fills_a_symmetric_share_along_its_curve():
    values = table(lambda random, x: 1 / (1 + np.exp(-2 * x)), 4000, at_even_odds)
    fit = fit_t(values, bounds={"1": [0, 1]})
    return abs(fit.fill([[0.8, np.nan]]).values[0, 1] - 1 / (1 + np.exp(-1.6))) < 0.03


def keeps_mostly_zero_charges_in_their_range():
    values = table(populations.mostly_zero_charges, 2000, beyond_the_donors)
    return fit_t(values, transform=["none", "log1p"]).fill([[2, np.nan]]).ci_upper[0, 1] < 60_000


def finds_a_class():
    """Those with a flag stay about three days, however badly hurt."""
    random = np.random.default_rng(0)
    x, flag = random.normal(size=4000), random.random(4000) < 0.1
    stay = np.where(flag, 3, np.exp(1 + x)) * random.gamma(5, 0.2, 4000)
    return abs(filled(np.column_stack([x, flag, stay]), [2, 1], "log") / 3 - 1) < 0.25


def averages_many_donors():
    values = table(populations.exponential, 20_000)
    ratios = [filled(values, [x], "log") / np.exp(9 + 0.6 * x) for x in (-1, 0, 1)]
    return np.abs(np.log(ratios)).max() < 0.1


def finds_a_turn_at_the_top():
    random = np.random.default_rng(0)
    x, z = random.normal(size=(2, 8000))
    stay = np.where(x > 2.05, 1, np.exp(2 + z + x / 2)) * random.gamma(5, 0.2, 8000)
    return filled(np.column_stack([x, z, stay]), [2.3, 0.5], "log") < 2


def keeps_the_trend_for_a_flag_that_two_donors_hold():
    values = table(populations.lognormal, 2000)
    values[:2] = 0, 30_000
    flagged = np.column_stack([values[:, 0], np.arange(2000) < 2, values[:, 1]])
    return filled(flagged, [2, 1], "log") > 50_000


def evens_out_lone_charges():
    values = table(populations.lognormal, 200)
    values[0] = 3, 100
    return filled(values, [3], "log") > 5000


def evens_out_lone_events():
    values = table(populations.zero_or_one, 200)
    values[0] = 3.4, 0
    return filled(values, [3.4]) > 0.3


def withstands_one_huge_charge():
    values = table(populations.lognormal, 2000)
    values[0] = -1, 1e7
    return slope(log_mean, values[None, :, 0], *sizes_and_donors(values)) > 0.4


def doubts_a_perfect_separation():
    score = np.linspace(-2, 2, 12)[None]
    return slope(log_odds, score, score > 0, np.ones((1, 12), bool)) < 4


def sizes_and_donors(values):
    return np.nan_to_num(values[None, :, 1]), ~np.isnan(values[None, :, 1])


def slope(regression, score, outcome, donors):
    points = Points(0, np.zeros((1, 1), int), score, score[..., None])
    return regression(points, outcome, donors).slopes.item()


def is_not_led_by_idle_predictors():
    """Eight predictors are noise, and about 20 donors have a stay."""
    random = np.random.default_rng(0)
    x = random.normal(size=(100 * 200, 9))
    stay = populations.mostly_zero_stay(random, x[:, 0])
    values = np.column_stack([x, np.where(populations.at_random(random, x[:, 0]), np.nan, stay)])
    return abs(fit_groups(values, 200, df=np.inf).filled.values[:, 9].sum() / stay.sum() - 1) < 0.1


def matches_within_a_level_whose_few_donors_look_ordinary():
    """Those with a flag stay about three days. All that are donors have one x."""
    random = np.random.default_rng(0)
    x, flag = random.normal(size=1000), np.arange(1000) < 8
    x[flag] = 1
    stay = np.exp(1 + np.where(flag, 0, 2 + x)) * random.gamma(5, 0.2, 1000)
    return filled(np.column_stack([x, flag, stay]), [3, 1], "log") < 6


def gives_no_wild_charge():
    values = table(populations.lognormal, 2000)
    return filled(values, [7], "log") < 2 * np.nanmax(values[:, 1])


def covers_in_small_groups():
    return trial(populations.exponential, "log", 50, 1000).pooled_coverage > 0.91


def covers_beyond_the_donors():
    return trial(populations.lognormal, "log", 1000, 150, beyond_the_donors).pooled_coverage > 0.93


def gives_no_wild_skewed_value():
    values = table(lambda random, x: 100 + x + 3 * random.exponential(size=x.shape), 4000)
    return filled(values, [500]) < 150


def relates_a_pair_in_a_small_table():
    return np.isfinite(fit_t(sample(9, 2, missing=0)[0], df=np.inf).scatter[0, 1])


def fills_past_a_lone_largest_value():
    values = table(populations.linear, 200)
    return filled(values, [6]) > np.nanmax(values[:, 1])


def flags_gaps_beyond_the_donors():
    return fit_t(table(populations.linear, 200, beyond_the_donors), df=np.inf).status == "boundary"


def leaves_chance_gaps_unflagged():
    reasons = fit_groups(sample(3000, 2, np.inf, 0.3)[1], 15, df=np.inf).outcome.reason
    return not any("unlike" in (reason or "") for reason in reasons)


CASES = [
    ("SETTLED", np.inf, refuses_an_unsettled_chain),
    ("TIE_MARGIN", 1, keeps_the_scatter_of_a_rare_flag),
    ("TIE_MARGIN_IF_FIXED", 1, keeps_that_scatter_with_df_fixed),
    ("FEW_OFF_MODE", 0, fits_beside_a_rare_class_with_no_donor),
    ("LEAST_TOGETHER", 0, does_not_relate_a_pair_by_three_rows),
    ("SKEW_EVIDENCE", np.inf, fills_a_skewed_variable_with_its_mean),
    ("NEAR_BOUND", 0, fills_a_symmetric_share_along_its_curve),
    ("PILED", 1, keeps_mostly_zero_charges_in_their_range),
    ("SPLIT_CHANCE", 0, finds_a_class),
    ("MOST_SPLITS", 0, finds_a_class),
    ("LEVELS_APART", np.inf, matches_within_a_level_whose_few_donors_look_ordinary),
    ("WINDOW_RADIUS", 0, averages_many_donors),
    ("TRUSTED_SCORE", np.inf, gives_no_wild_charge),
    ("SKEW_ALLOWANCE", 0, covers_in_small_groups),
    ("WIDENING", 0, covers_beyond_the_donors),
    ("LINE_REACH", np.inf, gives_no_wild_skewed_value),
    ("THIN_SHARE", np.inf, relates_a_pair_in_a_small_table),
    ("ROWS_AT_BOUND", (1, 1), fills_past_a_lone_largest_value),
    ("FAR_SHARE", 1, flags_gaps_beyond_the_donors),
    ("FAR_CHANCE", 1, leaves_chance_gaps_unflagged),
    ("CUT_SHARES", np.array([0, 0.5]), finds_a_turn_at_the_top),
    ("LEAST_IN_CLASS", 1, keeps_the_trend_for_a_flag_that_two_donors_hold),
    ("FEWEST_DONORS", 1, evens_out_lone_charges),
    ("FEWEST_DONORS_IF_PILED", 1, evens_out_lone_events),
    ("OUTLYING", np.inf, withstands_one_huge_charge),
    ("SLOPE_RIDGE", 0, doubts_a_perfect_separation),
    ("PREDICTOR_RIDGE", 1e-3, is_not_led_by_idle_predictors),
]
test_a_case_needs_the_constant, test_every_constant_has_a_case = tuning_tests(tuning, CASES)
