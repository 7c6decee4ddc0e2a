"""Planned sizes against the variance's closed form, and against a study of that size."""

import numpy as np
import pytest

from emfit.study.diary import PRESETS, Scenario, study_diary
from emfit.study.planning import respondents_needed


@pytest.mark.parametrize(("confidence", "z"), [(0.95, 1.96), (0.8, 1.2816)])
@pytest.mark.slow
def test_large_plans_match_the_closed_form(confidence, z):
    needed = respondents_needed(PRESETS["four"], [7, 28], 0.02, confidence=confidence)
    shares = np.array([0.25, 0.3, 0.2])
    for days, found in zip([7, 28], needed, strict=True):
        square = shares / np.minimum(days / np.array([7, 28, 84]), 1)
        variance = np.append(square - shares**2, square.sum() - shares.sum() ** 2)
        exact = variance * (z / 0.02) ** 2
        # Rounding up to two digits adds at most a tenth.
        assert ((found > 0.98 * exact) & (found < 1.11 * exact)).all()


@pytest.mark.slow
def test_a_rare_class_gets_the_size_at_which_its_interval_really_is_narrow():
    scenario = Scenario({"weekly": 7, "yearly": 364}, [0.3, 0.001])
    needed = respondents_needed(scenario, [7])[0, 1]
    assert needed > 10 * 0.001 * 52 * (1.96 / 0.05) ** 2
    study = study_diary(scenario, sizes=[needed], seed=1)
    assert study.em.width[0, 0, 1] / 2 == pytest.approx(0.05, rel=0.1)


@pytest.mark.slow
def test_a_margin_out_of_reach_has_no_size():
    needed = respondents_needed(Scenario({"weekly": 7, "rare": 1e7}, [0.3, 0.3]), [7], 0.01)
    assert np.isnan(needed[0]).tolist() == [False, True, True]
