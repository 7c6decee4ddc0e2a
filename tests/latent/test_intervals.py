"""The latent model's variances and coverage, from known truth."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from emfit import Effect, arrays, fit_latent
from emfit.counts.overall import Together
from emfit.counts.sums import Counts, Design
from emfit.crosstab.quantities import MarginShares
from emfit.effects.statistics import outcome_statistics
from emfit.latent import fit_counts
from support.latent_coverage import RISK_RATIO, STUDIES, Study, coverage

TRUTH = MarginShares((2, 2), [0])


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", ["Three reports", "Four reports", "Uneven gaps", "A near-perfect report", "Rare truth"]
)
def test_intervals_cover_at_a_thousand_records_with_gaps(name):
    study = STUDIES[name]
    for found, truth in study.against_truth(study.fit(study.samples(2000))).values():
        assert not np.isnan(found.ci_lower).any()
        assert_allclose(coverage(found, truth), 0.95, atol=0.03)


def test_one_source_weakens_the_risk_ratio_and_the_model_does_not():
    study = Study()
    exact = 1e6 * study.chances()[None]
    latent = study.fit(exact).effects(RISK_RATIO).find("risk_ratio")
    assert_allclose(latent.estimate, 0.5, rtol=1e-6)
    assert latent.naive > 0.54
    assert all(study.single_source(exact, at).estimate > 0.55 for at in range(3))


def test_a_clustered_design_has_the_variance_of_the_jackknife():
    study, units = Study(n=200), 40
    local = np.random.default_rng(0).uniform(0.3, 0.9, units)
    samples = np.vstack([replace(study, share=x).samples(1, at) for at, x in enumerate(local)])
    weighted = samples * (1 + np.arange(units) % 3)[:, None]
    unit, pattern = np.nonzero(samples)
    design = Design(weighted[unit, pattern] * 1.0, 0 * unit, np.array([units]), unit)
    counts = Counts(0 * unit, pattern, samples[unit, pattern] * 1.0, design=design)
    whole = study.against_truth(fit_counts(counts, study.model()))
    for name, (each, _) in study.against_truth(study.fit(weighted.sum(0) - weighted)).items():
        found = whole[name][0]
        assert_allclose(found.std_error[0], each.estimate.std(0) * np.sqrt(units - 1), rtol=0.04)
        assert_allclose(found.ci_upper - found.ci_lower, 4.05 * found.std_error, rtol=0.06)


def test_linkages_follow_rubins_rules():
    study, m = Study(n=4000), 5
    samples = study.samples(1) + replace(study, n=1000).samples(m, 1)
    linkage, pattern = np.nonzero(samples)
    counts = Counts(0 * pattern, pattern, samples[linkage, pattern] * 1.0, 1, linkage, m)
    stacked = study.against_truth(fit_counts(counts, study.model()))
    for name, (each, _) in study.against_truth(study.fit(samples)).items():
        total = (each.std_error**2).mean(0) + (1 + 1 / m) * each.estimate.var(0, ddof=1)
        assert_allclose(stacked[name][0].estimate[0], each.estimate.mean(0), rtol=0.003)
        assert_allclose(stacked[name][0].std_error[0], np.sqrt(total), rtol=0.02)


def test_large_groups_add_up():
    samples = np.vstack([Study(n=n, share=x).samples(1) for n, x in ((3000, 0.3), (9000, 0.7))])
    fit = Study().fit(samples)
    (overall,) = Together(fit.fitted, np.zeros(2, int)).estimate(TRUTH)
    assert_allclose(overall.estimate[0], [0.25, 0.75] @ fit.margins[0].estimate)


@pytest.mark.slow
def test_small_groups_do_not_pile_up_their_bias_in_a_rare_truth():
    study = replace(STUDIES["Rare truth"], n=200)
    fit = study.fit(study.samples(500))
    (overall,) = Together(fit.fitted, np.zeros(500, int)).estimate(TRUTH)
    assert np.nanmean(fit.margins[0].estimate[:, 1]) > 0.057
    assert overall.ci_lower[0, 1] < 0.05 < overall.ci_upper[0, 1] < 0.055


def with_charges(groups, n, gaps=lambda log_charges: 0.3):
    random = np.random.default_rng(1)
    truth = random.binomial(1, 0.6, groups * n)
    logs, right = random.normal(-0.4 * truth, 0.8), np.array(Study.right)[:, truth].T
    says = np.where(random.random(right.shape) < right, truth[:, None], 1 - truth[:, None])
    reports = np.where(random.random(says.shape) < gaps(logs[:, None]), -1, says)
    return fit_latent(reports, group=np.arange(groups).repeat(n), outcome=np.exp(10 + logs))


@pytest.mark.slow
def test_mean_charges_by_the_truth_are_covered():
    fit = with_charges(400, 1000)
    (means,) = fit.fitted.estimate(outcome_statistics(fit.fitted, [0])["mean"])
    ratio = fit.effects(Effect(0, 0)).find("mean_ratio")
    for found, truth in (
        (means, np.exp([10.32, 9.92])),
        (ratio, np.exp(-0.4)),
        (fit.cells, [0.4, 0.6]),
    ):
        assert_allclose(coverage(found, truth), 0.95, atol=0.03)
        assert_allclose(found.std_error.mean(0), found.estimate.std(0), rtol=0.1)


def test_gaps_that_depend_on_the_outcome_do_not_bias_the_accuracies():
    fit = with_charges(1, 200_000, lambda log_charges: 1 / (1 + np.exp(0.7 - 1.5 * log_charges)))
    right = fit.accuracy.estimate[0, [0, 1] * 3, range(6)]
    assert_allclose(right, np.ravel(Study.right), atol=0.006)
    assert_allclose(fit.cells.estimate[0, 1], 0.6, atol=0.004)


def test_a_cell_whose_one_record_has_no_report_does_not_cost_the_effect():
    random = np.random.default_rng(2)
    truth, age = random.binomial(1, 0.6, 3000), np.r_[2, random.integers(0, 2, 2999)]
    died = np.r_[0, random.random(2999) < 0.3 - 0.15 * truth[1:]]
    reports = np.where(random.random((3000, 3)) < 0.9, truth[:, None], 1 - truth[:, None])
    effect = Effect(0, 0, (1, 1), [2])
    without = fit_latent(reports[1:], np.c_[died, age][1:]).effects(effect)
    reports[0] = -1
    found = fit_latent(reports, np.c_[died, age]).effects(effect)
    for column in ("estimate", "std_error"):
        ours, theirs = (getattr(x.find("risk_ratio", True), column) for x in (found, without))
        assert_allclose(ours, theirs, rtol=0.03)


def test_runs_of_groups_give_what_one_run_does(monkeypatch):
    whole = with_charges(5, 400)
    monkeypatch.setattr(arrays, "_CHUNK", 400)
    apart = with_charges(5, 400)
    for name in ("cells", "accuracy"):
        assert_allclose(getattr(apart, name).ci_upper, getattr(whole, name).ci_upper, rtol=1e-5)
