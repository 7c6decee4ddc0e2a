import numpy as np
import pytest
from scipy import stats

from emfit.errors import InputError
from emfit.pooling import pool


def test_rubins_rules_by_hand():
    # Within 1, between 1, total 7/3, of which 4/7 is due to the gaps.
    pooled = pool([1, 2, 3], std_errors=[1, 1, 1])
    assert (pooled.estimate, pooled.std_error**2) == pytest.approx((2, 7 / 3))
    assert (pooled.missing_share, pooled.df) == pytest.approx((4 / 7, 2 * (7 / 4) ** 2))
    expected = stats.t.interval(0.95, 6.125, 2, np.sqrt(7 / 3))
    assert (pooled.ci_lower, pooled.ci_upper) == pytest.approx(expected)


def test_barnard_and_rubins_degrees_of_freedom():
    observed = 11 / 13 * 10 * (3 / 7)
    pooled = pool([1, 2, 3], std_errors=[1, 1, 1], complete_df=10)
    assert pooled.df == pytest.approx(1 / (1 / 6.125 + 1 / observed))


def test_identical_copies_give_the_interval_of_one():
    pooled = pool([[5, 7]] * 4, std_errors=[[2, 0]] * 4)
    assert pooled.ci_upper == pytest.approx([5 + 2 * stats.norm.ppf(0.975), 7])


@pytest.mark.parametrize(
    ("estimates", "errors", "words"),
    [([1], [1], "two copies"), ([1, 2], [1], "shape"), ([1, 2], [1, -1], "negative")],
)
def test_bad_arguments(estimates, errors, words):
    with pytest.raises(InputError, match=words):
        pool(estimates, std_errors=errors)
