"""Intervals and the misfit test in simulated clustered, weighted diaries."""

import numpy as np
import pytest

from emfit.counts.sums import Counts, Design
from emfit.diary import Diary, detection_chances, fit_counts

PERIODS = np.array([7.0, 28, 84])


def surveys(truth, windows=(7,), units=40, size=30, samples=600, spread=10, seed=0):
    """Each sample is a group, and a stratum of its own. Units differ in shares and in weights."""
    rng = np.random.default_rng(seed)
    diary = Diary(PERIODS, detection_chances(PERIODS, windows), np.eye(3, dtype=bool))
    present = np.flatnonzero(truth)
    shares = np.zeros((samples, units, 4))
    shares[..., present] = rng.dirichlet(spread * np.array(truth)[present], (samples, units))
    window = np.arange(units) % len(windows)
    chances = np.einsum("upc,suc->sup", diary.kernel().reshape(-1, 4, 4)[window], shares)
    counts = rng.multinomial(size, chances / chances.sum(axis=2, keepdims=True))
    group, unit, outcome = np.nonzero(counts)
    n, w = counts[group, unit, outcome].astype(float), rng.gamma(3, size=shares.shape[:2])
    w = w[group, unit]
    design = Design(n * w, group, np.full(samples, float(units)), group * units + unit, n * w**2)
    pattern = window[unit] * 4 + outcome
    tallies = (Counts(group, pattern, n, samples, design=each) for each in (design, None))
    return [fit_counts(diary, tally) for tally in tallies]


def coverage(fit, truth):
    return ((fit.shares.ci_lower <= truth) & (fit.shares.ci_upper >= truth)).mean(axis=0)


def test_design_intervals_cover_where_unweighted_ones_fail():
    truth = [0.25, 0.3, 0.2, 0.25]
    designed, plain = surveys(truth, samples=1000)
    assert coverage(designed, truth) == pytest.approx(0.95, abs=0.03)
    assert coverage(plain, truth)[0] < 0.8


def test_clustering_alone_is_not_called_a_misfit():
    designed, plain = surveys([0.25, 0.3, 0.2, 0.25], windows=(7, 14, 28), units=60, size=60)
    assert (plain.outcome.status == "misfit").mean() > 0.15
    assert (designed.outcome.status == "misfit").mean() < 0.005
    assert (designed.misfit.p_value < 0.05).mean() == pytest.approx(0.05, abs=0.025)


@pytest.mark.slow
def test_on_the_boundary_half_the_samples_are_tested_at_their_level():
    designed, _ = surveys([0.3, 0.4, 0.3, 0], size=200, samples=2000, spread=3)
    assert (designed.misfit.df == 1).mean() == pytest.approx(0.5, abs=0.05)
    assert (designed.misfit.p_value < 0.1).mean() == pytest.approx(0.05, abs=0.02)


def test_a_group_within_one_unit_has_estimates_but_no_intervals():
    diary = Diary(PERIODS, detection_chances(PERIODS, 7), np.eye(3, dtype=bool))
    n, zeros = np.array([25.0, 7, 2, 66]), np.zeros(4, dtype=int)
    design = Design(n, zeros, np.array([5.0]), zeros)
    fit = fit_counts(diary, Counts(zeros, np.arange(4), n, design=design))
    assert fit.shares.estimate[0] == pytest.approx([0.25, 0.28, 0.24, 0.23])
    assert np.isnan([fit.shares.std_error, fit.shares.ci_lower]).all()
    assert "one sampling unit" in fit.outcome.reason[0]


def test_a_share_that_units_agree_on_exactly_has_no_interval():
    diary = Diary(PERIODS, detection_chances(PERIODS, 7), np.eye(3, dtype=bool))
    n = np.array([250.0, 70, 10, 670, 250, 50, 20, 680])
    (unit, pattern), zeros = np.divmod(np.arange(8), 4), np.zeros(8, dtype=int)
    design = Design(n, zeros, np.array([2.0]), unit)
    fit = fit_counts(diary, Counts(zeros, pattern, n, design=design))
    assert fit.shares.estimate[0] == pytest.approx([0.25, 0.24, 0.18, 0.33])
    assert fit.shares.std_error[0, 1:3] == pytest.approx([0.04, 0.06])
    assert np.isnan([fit.shares.std_error[0, 0], fit.shares.ci_lower[0, 0]]).all()
    assert np.isfinite(fit.shares.ci_lower[0, 1:]).all()
    assert "agree exactly" in fit.outcome.reason[0]
