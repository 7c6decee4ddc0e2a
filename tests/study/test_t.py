import numpy as np
import pytest

from emfit.errors import InputError
from emfit.study.t import METHODS, Scenario, study_t


@pytest.mark.slow
def test_the_t_methods_tie_and_beat_the_others():
    heard = []
    study = study_t(samples=30, progress=lambda done, total: heard.append(done / total))
    assert (study.methods, study.compared) == (METHODS, 30)
    assert heard == sorted(heard)
    assert heard[-1] == 1
    t, normal, mean = slice(4), 4, 5
    assert study.fill_mae[t] == pytest.approx(study.fill_mae[0], rel=0.003)
    assert study.fill_mae[0] < study.fill_mae[normal] < study.fill_mae[mean]
    assert study.coverage[t] == pytest.approx(0.95, abs=0.015)
    assert study.outlying_coverage[t].min() > 0.92 > 0.85 > study.outlying_coverage[normal]
    assert study.scatter_ratio[t] == pytest.approx(1, abs=0.08)
    assert study.median_df[t] == pytest.approx(3, abs=0.3)


def test_errors_on_normal_data_are_those_of_theory():
    scenario = Scenario(rows=2000, variables=2, df=np.inf, correlation=0.8, missing=0.1)
    study = study_t(scenario, samples=20, methods=["normal", "mean"])
    assert study.fill_rmse == pytest.approx([np.sqrt(0.9 * 0.36 + 0.1), 1], rel=0.03)


def test_a_method_does_not_depend_on_its_rivals():
    alone, beside = (study_t(samples=5, methods=names) for names in (["em"], ["mean", "em"]))
    assert alone.fill_rmse[0] == beside.fill_rmse[1]


@pytest.mark.parametrize(
    ("attempt", "words"),
    [
        (lambda: Scenario(missing=20), "share missing"),
        (lambda: Scenario(correlation=-0.6), "between -0.5 and 1"),
        (lambda: study_t(methods=["median"]), "Choose methods"),
        (lambda: study_t(samples=10**6), "limit"),
    ],
)
def test_bad_arguments(attempt, words):
    with pytest.raises(InputError, match=words):
        attempt()
