"""Each of the chain's tuned constants, with a case that goes wrong without it."""

from functools import partial

import numpy as np
import pytest
from scipy.special import expit

from emfit import Effect
from emfit.effects import tuning
from emfit.effects.bins import Bins, fineness_of, outcome_sums
from support.effect_cases import draw
from support.records import fit_records, lose
from support.shapes import bias_of_gaps, drawn
from support.tuned import tuning_tests

pytestmark = pytest.mark.slow


def is_unbiased(shape, most=0.03):
    return abs(bias_of_gaps(*drawn(shape, 200_000))) < most


def a_rare_level_stays_rare():
    x = np.r_[np.zeros(2000, int), 1, np.full(20_000, -1)]
    return fit_records([x], categories=[np.arange(len(x)) % 2]).table[0, 1] < 1.2 / 2000


def a_slope_that_few_records_show_is_not_taken_as_certain():
    """Three known records have the second level of the auxiliary, and all are exposed."""
    x, other = np.r_[np.arange(100) % 2, 1, 1, 1, np.full(100, -1)], 1 * (np.arange(203) >= 100)
    return fit_records([x], categories=[other]).cells.ci_lower[0, 1] < 0.62


def two_groups(shift, slope):
    """The error of the second group's exposed share of the dead."""
    random, group = np.random.default_rng(0), np.arange(40_000) % 2
    died = draw(random, np.full(40_000, 0.3))
    x = draw(random, expit(group * (shift + slope * died)))
    fit = fit_records([lose(random, x, 0.6), died], random.lognormal(size=40_000), group=group)
    return abs(fit.table[1, 1, 1] - (x * died)[group == 1].mean()) < 0.005


def a_number_may_modify_an_effect():
    random = np.random.default_rng(0)
    age, x = random.lognormal(size=60_000), draw(random, np.full(60_000, 0.5))
    died, effect = draw(random, expit(-1 + x * np.log(age))), Effect(0, 0, (1, 1), [2])
    whole, gaps = (
        fit_records([each, died], numbers=[age], effects=[effect]).effects(effect)
        for each in (x, lose(random, x, np.where(age > 1, 0.7, 0)))
    )
    found, true = (each.find("odds_ratio", adjusted=True).estimate.item() for each in (gaps, whole))
    return abs(found / true - 1) < 0.05


def has_few_parameters():
    """Two variables of 16 levels have 225 parameters between them, and as many in a triple."""
    random = np.random.default_rng(0)
    table = [lose(random, each, 0.05) for each in random.integers(16, size=(2, 1000))]
    fit = fit_records(table, random.lognormal(size=1000))
    return len(fit.fitted.completion.maximum.coefficients.shared) < 500


def what_is_never_seen_together_is_left_empty():
    random, half = np.random.default_rng(0), np.arange(2000) % 2
    a, b = random.integers(2, size=(2, 2000))
    fit = fit_records([np.where(half, a, -1), np.where(half, -1, b)], random.lognormal(size=2000))
    return np.isnan(fit.table).all()


def bins_of(y):
    ones = np.ones(len(y))
    return Bins.of(outcome_sums(y, ones), ones, ones, 0.15)


def is_one_cluster(y):
    return bins_of(y).features.shape[1] == 4


def lognormal(n, *others):
    return np.r_[np.random.default_rng(0).lognormal(9, 1, n), *others]


def needs_one_pass(shape):
    return fineness_of(bins_of(drawn(shape, 40_000)[1]).bands) == 1


def a_few_refunds_leave_a_ratio():
    x, y = drawn("many refunds", 2000)
    return np.isfinite(fit_records([x], y).effects(Effect(0, 0)).find("mean_ratio").estimate.item())


def a_median_has_its_asymptotic_error():
    """A lognormal's density at its median m is 1 / (m √(2π)), where its log has variance 1."""
    found = fit_records([np.arange(20_000) % 2], lognormal(20_000)).outcome_statistics(0)["median"]
    return np.allclose(found.std_error, np.exp(9) * np.sqrt(2 * np.pi / 10_000) / 2, rtol=0.1)


CASES = [
    ("INTERCEPT", 2.5, a_rare_level_stays_rare),
    ("SLOPE", 1e3, a_slope_that_few_records_show_is_not_taken_as_certain),
    ("OWN_INTERCEPT", 1e-3, partial(two_groups, 1, 0)),
    ("OWN_SLOPE", 1e-3, partial(two_groups, 0, 1.5)),
    ("LINEAR", 0, partial(is_unbiased, "all negative")),
    ("QUADRATIC", 0, partial(is_unbiased, "overlapping humps")),
    ("UPPER", 0, partial(is_unbiased, "a severe few", 0.015)),
    ("TAIL", 0, partial(is_unbiased, "a severe few")),
    ("KNEE", 10, partial(is_unbiased, "a severe few")),
    ("STEP", 0, partial(is_unbiased, "fewer zeros")),
    ("LESSER_STEP", 0, partial(is_unbiased, "signed, with slips")),
    ("LESSER_LINEAR", 0, partial(is_unbiased, "visits and stays")),
    ("TREND", 0, a_number_may_modify_an_effect),
    ("BIN_WIDTH", 0.5, partial(is_unbiased, "wider spread")),
    ("HIGHEST_SCORE", 99, lambda: bins_of(lognormal(50_000)).count <= 26),
    ("MOST_WITHIN", 1, partial(is_unbiased, "slips downwards")),
    ("WANTED_WITHIN", 0.1, partial(is_unbiased, "tenfold slips")),
    ("OUTER_SHARE", 1e-9, partial(needs_one_pass, "a severe few")),
    ("MEDIAN_SPAN", 0.49, a_median_has_its_asymptotic_error),
    ("REFUNDS", 0, a_few_refunds_leave_a_ratio),
    ("SPARSE", np.inf, partial(is_unbiased, "tenfold slips")),
    ("BY_CHANCE", 0, lambda: is_one_cluster(drawn("wider spread", 40_000)[1])),
    ("BETWEEN", 0, lambda: is_one_cluster(lognormal(50_000, lognormal(50) / 1e4))),
    ("FEWEST", 0, lambda: is_one_cluster(lognormal(999, 1e8))),
    ("LARGEST_INTERACTION", np.inf, has_few_parameters),
    ("PRIORS_SHARE", 1, what_is_never_seen_together_is_left_empty),
    ("PRIORS_MULTIPLE", 1e9, what_is_never_seen_together_is_left_empty),
]
test_a_case_needs_the_constant, test_every_constant_has_a_case = tuning_tests(tuning, CASES)
