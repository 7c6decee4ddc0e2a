"""The diary study against independently computed figures."""

import numpy as np
import pytest

from emfit.errors import InputError
from emfit.study.diary import PRESETS, Scenario, study_diary

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def study():
    return study_diary(PRESETS["four"], sizes=[25, 50, 200, 1000], samples=10_000)


def test_errors_match_twenty_thousand_independent_samples(study):
    mse = [[0.0198, 0.0325, 0.0424], [0.0055, 0.0111, 0.0151], [0.0011, 0.0024, 0.0033]]
    bias = [[-0.007, -0.022, 0.029], [-0.001, -0.002, 0.003], [0, 0, 0]]
    assert study.em.mse[0, 1:, 1:4] == pytest.approx(np.array(mse), rel=0.06)
    assert study.em.bias[0, 1:, 1:4] == pytest.approx(np.array(bias), abs=0.006)
    assert study.naive.bias[0, :, 1:4] - [-0.225, -0.183, 0.408] == pytest.approx(0, abs=0.003)


@pytest.mark.parametrize(("place", "size", "past_one"), [(0, 25, 0.21), (2, 200, 0.03)])
def test_never_is_at_zero_whenever_the_closed_form_reaches_one(study, place, size, past_one):
    one_respondent = np.zeros(13)
    one_respondent[[0, 1, 4, 12]] = [1 - 0.325 - 0.2 / 12, 0.25, 0.075, 0.2 / 12]
    chances = np.polynomial.polynomial.polypow(one_respondent, size)  # of Σ n / γ
    assert chances[size + 1 :].sum() == pytest.approx(past_one, abs=0.005)
    assert study.never_at_zero[0, place] == pytest.approx(chances[size:].sum(), abs=0.01)


def test_intervals_cover_from_two_hundred_respondents(study):
    assert study.quantities == ("weekly", "monthly", "quarterly", "never", "reach", "rate")
    assert study.em.coverage[0, 2:] == pytest.approx(0.95, abs=0.03)
    assert study.naive.coverage[0, 2:, 0] == pytest.approx(0.95, abs=0.015)
    assert (study.naive.coverage[0, 2:, 1:5] < 0.01).all()


def test_longer_diaries_narrow_the_intervals_and_streams_stay_apart():
    scenario = Scenario({"monthly": 30, "yearly": 365}, [0.4, 0.6], "random")
    both = study_diary(scenario, sizes=[300, 900], windows=[14, 60], samples=300)
    alone = study_diary(scenario, sizes=[900], windows=[60], samples=300)
    assert (both.em.width[1] < both.em.width[0]).all()
    assert both.em.mse[1, 1] == pytest.approx(alone.em.mse[0, 0])
    assert (both.em.coverage > 0.9).all()


@pytest.mark.parametrize(
    ("shares", "settings", "message"),
    [
        ([25, 30], {}, "sum to 55"),
        ([0.2, 0.3, 0.1], {}, "exactly 1"),
        ([0.2], {}, "each of the 2 classes"),
        ([0.2, 0.3], {"sizes": [0]}, "whole numbers"),
        ([0.2, 0.3], {"windows": [0]}, "Window lengths"),
        ([0.2, 0.3], {"samples": 10**9}, "1,000,000 samples"),
    ],
)
def test_bad_studies_are_refused(shares, settings, message):
    with pytest.raises(InputError, match=message):
        study_diary(Scenario({"a": 7, "b": 28}, shares), **settings)
