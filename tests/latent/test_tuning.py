"""Each tuned constant, with a case that comes out worse without it. All data are synthetic."""

from dataclasses import replace
from itertools import product

import numpy as np

from emfit import fit_latent
from emfit.counts.overall import Together
from emfit.crosstab import Margin, Variable
from emfit.crosstab.quantities import margin_shares
from emfit.latent import LatentOptions, Model, tuning
from emfit.latent.identity import is_identified
from support.latent_coverage import FOUR, STUDIES, Study
from support.tuned import tuning_tests


def fitted(study, samples):
    return study.fit(study.samples(samples))


def overall(study, samples):
    """The groups together, and their share of the truth's second level."""
    together = Together(study.fit(samples).fitted, np.zeros(len(samples), int))
    return together, together.value(margin_shares((2, 2), Margin([0])))[0, 1]


def beside_a_group_without_a_report(n, share):
    whole, lacking = Study(n=5000), Study(n=n, share=share, gaps=(0.3, 0.3, 1), risks=(0, 0))
    return overall(whole, np.vstack([whole.samples(1), lacking.samples(1)]))[1]


def finds_the_highest_of_many_maxima():
    random, rows = np.random.default_rng(0), list(product(range(2), repeat=5))
    count = random.multinomial(60, random.dirichlet(np.ones(32)), 30).ravel()
    given = {"count": count, "group": np.arange(30).repeat(32), "classes": 2}
    usual, many = (fit_latent(rows * 30, starts=each, **given) for each in (None, 24))
    return (many.outcome.loglik - usual.outcome.loglik).sum() < 2


def knows_that_five_reports_identify_five_classes():
    reports = [Variable(name, "NY") for name in "abcde"]
    return is_identified(Model(reports, [], np.zeros((1, 5), int), LatentOptions(classes=5)))


def sees_no_truth_in_unrelated_reports():
    fit = fit_latent(list(product(range(2), repeat=3)), count=[52, 47, 49, 55, 46, 51, 50, 53])
    return "by chance" in (fit.outcome.reason[0] or "")


def does_not_call_a_guess_reversed():
    study = Study(right=(*Study.right, (0.5, 0.5)), gaps=(0.3,) * 4)
    return "misfit" not in fitted(study, 10).outcome.status


def does_not_name_the_classes_by_a_reversed_report():
    study = Study(n=100, right=((0.25, 0.08), (0.88, 0.9)), gaps=(0, 0))
    return np.isnan(fitted(study, 30).cells.estimate).all()


def gives_a_sparse_table_no_p_value():
    return np.isnan(fitted(Study(n=60, **FOUR), 5).model_test.p_value).all()


def pair_test(study):
    return study.fit(study.n * study.chances()[None]).model_test


def names_a_partial_copy_among_six_reports():
    study = Study(copied=0.3, right=(*Study.right, *[(0.85, 0.85)] * 3), gaps=(0,) * 6)
    return (fitted(study, 10).model_test.pair == [0, 1]).all()


def names_a_rival_pair():
    return pair_test(Study(n=5000, copied=0.3, **FOUR)).rival.tolist() == [[2, 3]]


def keeps_the_bias_of_small_groups_out_of_their_sum():
    study = replace(STUDIES["Rare truth"], n=200)
    return overall(study, study.samples(100))[1] < 0.055


def adds_up_groups_whose_bias_is_slight():
    study = Study(n=400)
    return not overall(study, study.samples(40))[0].summed.borrowing.any()


def pools_a_tiny_group_that_lacks_a_report():
    return not np.isnan(beside_a_group_without_a_report(25, 0))


def does_not_pool_a_different_group_that_lacks_a_report():
    return np.isnan(beside_a_group_without_a_report(2000, 0.1))


def with_an_outcome(n, levels=2):
    """The reports are right 85% of the time, and are missing more often at a high outcome."""
    random = np.random.default_rng(1)
    truth = random.random(n) < 0.5
    logs = random.normal(-1.5 * truth)
    says = truth[:, None] ^ (random.random((n, 3)) < 0.15)
    lost = random.random((n, 3)) < 1 / (1 + np.exp(-2 * logs[:, None]))
    other = random.integers(levels, size=(n, 1))
    return fit_latent(np.where(lost, -1, says), other, outcome=np.exp(logs))


def keeps_the_accuracies_where_gaps_follow_the_outcome():
    right = with_an_outcome(20_000).accuracy.estimate[0, [0, 1] * 3, range(6)]
    return np.abs(right - 0.85).max() < 0.025


def has_at_most(parameters, n, levels):
    return with_an_outcome(n, levels).latent.model.size <= parameters


CASES = [
    ("MOST_STRATA", 1, keeps_the_accuracies_where_gaps_follow_the_outcome),
    ("MOST_CELLS", 1e9, lambda: has_at_most(220, 16_000, 16)),
    ("RECORDS_IN_A_CELL", 1e-9, lambda: has_at_most(30, 300, 2)),
    ("MORE_STARTS", 1, finds_the_highest_of_many_maxima),
    ("TRIES", 1, knows_that_five_reports_identify_five_classes),
    ("BY_CHANCE", 1, sees_no_truth_in_unrelated_reports),
    ("CLEARLY_WORSE", 0, does_not_call_a_guess_reversed),
    ("LIKELY_WORSE", tuning.CLEARLY_WORSE, does_not_name_the_classes_by_a_reversed_report),
    ("REFITS", 0, names_a_partial_copy_among_six_reports),
    ("WELL_FILLED", 0, gives_a_sparse_table_no_p_value),
    ("AS_GOOD", 0, names_a_rival_pair),
    ("BIAS_IN_ERRORS", np.inf, keeps_the_bias_of_small_groups_out_of_their_sum),
    ("SLIGHT_BIAS", 0, adds_up_groups_whose_bias_is_slight),
    ("LEAST_RECORDS", 0, pools_a_tiny_group_that_lacks_a_report),
    ("CLEAR_DIFFERENCE", np.inf, does_not_pool_a_different_group_that_lacks_a_report),
]
test_a_case_needs_the_constant, test_every_constant_has_a_case = tuning_tests(tuning, CASES)
