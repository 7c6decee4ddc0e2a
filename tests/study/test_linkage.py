"""The linkage study against closed forms."""

from statistics import NormalDist

import numpy as np
import pytest

from emfit.study.linkage import QUANTITIES, Scenario, study_linkage

pytestmark = pytest.mark.slow

EVIDENCE, JOINT = range(2)
RUBIN, STACK, TRUE_LINKS = range(3)
MARGINS, KAPPA = slice(4, 6), QUANTITIES.index("kappa")


@pytest.fixture(scope="module")
def study():
    return study_linkage(error_rates=[0, 0.3], samples=1000)


def test_the_truth_and_the_error_rates_are_those_asked_for(study):
    assert study.truth == pytest.approx([0.35, 0.15, 0.1, 0.4, 0.5, 0.55, 0.5, np.log(28 / 3)])
    assert study.wrong_links[:, EVIDENCE] == pytest.approx([0, 0.3], abs=0.005)
    assert (study.fitted == 1000).all()


def test_rubins_intervals_cover_with_linkages_from_the_joint_posterior(study):
    for method in (RUBIN, TRUE_LINKS):
        assert study.coverage[:, JOINT, method] == pytest.approx(0.95, abs=0.02)
        assert study.bias[:, JOINT, method, :KAPPA] == pytest.approx(0, abs=0.008)
    # With so few records, the link model's prior takes about 2% off an association.
    bias = study.bias[:, JOINT, :, KAPPA]
    assert [bias[0, RUBIN], *bias[:, TRUE_LINKS]] == pytest.approx([0] * 3, abs=0.008)
    assert bias[1, RUBIN] == pytest.approx(-0.01, abs=0.005)
    width, spread = (each[1, JOINT, :, KAPPA] for each in (study.width, study.spread))
    assert width[RUBIN] > 1.15 * width[TRUE_LINKS]
    assert width[RUBIN] / 3.92 == pytest.approx(spread[RUBIN], rel=0.08)


def test_a_stack_of_five_copies_covers_as_an_interval_too_narrow_by_root_five(study):
    expected = 2 * NormalDist().cdf(1.96 / 5**0.5) - 1
    assert study.coverage[0, EVIDENCE, STACK] == pytest.approx(expected, abs=0.035)


def test_links_by_the_evidence_alone_mix_the_table_with_independence(study):
    table = np.reshape(Scenario().cells, (2, 2))
    independent = np.outer(table.sum(1), table.sum(0))
    bias, coverage = study.bias[1, EVIDENCE, RUBIN], study.coverage[1, EVIDENCE, RUBIN]
    assert bias[:4] == pytest.approx(0.3 * (independent - table).ravel(), abs=0.004)
    assert bias[KAPPA] == pytest.approx(-0.3 * 0.5, abs=0.008)
    assert coverage[KAPPA] < 0.6
    assert bias[MARGINS] == pytest.approx(0, abs=0.004)
    assert coverage[MARGINS] == pytest.approx(0.95, abs=0.02)


def test_every_record_is_linked_once_though_the_last_block_is_not_full():
    found = study_linkage(Scenario(records=22, missing=0), error_rates=[0.3], samples=4000)
    binomial = np.sqrt(found.truth[MARGINS] * (1 - found.truth[MARGINS]) / 22)
    for linker in (EVIDENCE, JOINT):
        assert found.spread[0, linker, RUBIN, MARGINS] == pytest.approx(binomial, rel=0.03)


def test_an_error_rate_gives_the_same_answer_whatever_stands_beside_it():
    both = study_linkage(error_rates=[0.1, 0.2], samples=10)
    assert (study_linkage(error_rates=[0.2], samples=10).bias[0] == both.bias[1]).all()
    assert (study_linkage(error_rates=[0.2], samples=10, seed=1).bias[0] != both.bias[1]).all()
