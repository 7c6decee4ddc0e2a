"""Each tuned constant, with a case that comes out worse without it. All data are synthetic."""

import numpy as np
from scipy.stats import binom

from emfit import fit_crosstab
from emfit.counts import tuning
from emfit.counts.sums import Counts, Design
from emfit.crosstab import Variable, fit_counts
from emfit.diary import Diary, detection_chances
from emfit.diary import fit_counts as fit_diary_counts
from support.tuned import tuning_tests

# A variable that is never seen, and three that are independent given it.
HIDDEN = [[0, 1], [0, 2], [0, 3]]


def weighted(n, weights):
    """One group, with a pattern for each count. Each pattern's records have one weight."""
    n, weights, zeros = np.array(n, float), np.array(weights, float), np.zeros(len(n), int)
    design = Design(n * weights, zeros, n.sum(keepdims=True), weight_squares=n * weights**2)
    return Counts(zeros, np.arange(len(n)), n, design=design)


def allows_for_a_heavy_respondent_in_a_light_class():
    """Twenty-odd light respondents seem to fix the share more closely than their weights allow."""
    periods = np.array([7.0, 14])
    diary = Diary(periods, detection_chances(periods, 14), np.eye(2, dtype=bool))
    shares = fit_diary_counts(diary, weighted([15, 500, 500], [0.1, 1, 1])).shares
    return shares.ci_upper[0, 0] > 3 * shares.estimate[0, 0]


def trusts_the_design_effect_of_many_light_records():
    counts = weighted([150, 500, 500], [0.1, 1, 1])
    cells = fit_counts(counts, [Variable("a", "xyz")], np.arange(3)[:, None]).cells
    return cells.ci_upper[0, 0] - cells.estimate[0, 0] < 2.5 * cells.std_error[0, 0]


def gives_an_empty_cell_an_interval():
    return fit_crosstab([0, 50, 0]).cells.ci_upper[0, 0] > 0.05


def covers_a_rare_share():
    x, shares = np.arange(30), np.linspace(0.00002, 0.0045, 1000)[:, None]
    cells = fit_crosstab(np.c_[x, 1000 - x, 0 * x], grouped=True).cells[:, 0]
    covered = (cells.ci_lower <= shares) & (shares <= cells.ci_upper)
    return (binom.pmf(x, 1000, shares) * covered).sum(1).min() > 0.92


def gives_no_limit_that_rests_on_pseudo_records():
    """No record is known to be in the second row, so the odds ratio could be anything."""
    return fit_crosstab([[6, 0, 0], [0, 0, 0], [0, 2, 0]]).statistics["odds_ratio"].ci_lower[0] == 0


def highest_loglik():
    counts = np.zeros((3,) * 4)
    counts[2] = [
        [[0, 0, 7], [5, 7, 5], [0, 6, 0]],
        [[1, 0, 4], [0, 7, 0], [0, 0, 6]],
        [[0, 0, 0], [0, 0, 0], [2, 6, 0]],
    ]
    return fit_crosstab(counts, terms=HIDDEN, standard_errors=False).outcome.loglik[0]


def finds_the_highest_of_many_maxima():
    return highest_loglik() > -72


def leaves_the_saddle_of_a_uniform_start():
    counts = np.zeros((3,) * 4)
    counts[2, :2, :2, :2] = [[[360, 90], [90, 50]], [[90, 50], [50, 220]]]
    return fit_crosstab(counts, terms=HIDDEN, standard_errors=False).model_test.deviance[0] < 0.01


CASES = [
    ("FEW_RECORDS", 1, allows_for_a_heavy_respondent_in_a_light_class),
    ("MANY_RECORDS", 1e9, trusts_the_design_effect_of_many_light_records),
    ("WELL_FILLED", 0, gives_an_empty_cell_an_interval),
    ("SHIFT", 0.5, covers_a_rare_share),
    ("UNSUPPORTED", np.inf, gives_no_limit_that_rests_on_pseudo_records),
    ("STARTS", 1, leaves_the_saddle_of_a_uniform_start),
    ("MORE_STARTS", 0, finds_the_highest_of_many_maxima),
]
test_a_case_needs_the_constant, test_every_constant_has_a_case = tuning_tests(tuning, CASES)
