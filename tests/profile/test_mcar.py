"""The test of "missing completely at random", against SciPy and by simulation."""

import numpy as np
import pytest
from scipy import special, stats

from emfit.mcar import best_splits, fisher, joint_p_value


def best_split(gaps, records, ordered):
    # Beside other columns, which must not disturb it.
    split = best_splits(np.array([records, gaps, records // 3]), records, ordered)[1]
    return None if np.isnan(split.p_value) else split


@pytest.mark.parametrize("size", [1, 6, 300, 2_000_000])
def test_the_tail_is_fishers(size):
    rng = np.random.default_rng(size)
    tables = rng.poisson(size * np.outer([1, 0.3], [1, 2]), (30, 2, 2))
    for table, found in zip(tables, fisher(tables.transpose(1, 2, 0) * 1.0), strict=True):
        tails = [stats.fisher_exact(table, alternative=side).pvalue for side in ("less", "greater")]
        assert found == pytest.approx(min(2 * min(tails), 1), rel=1e-6)


def test_a_level_is_set_against_the_rest_and_an_order_is_cut():
    gaps, records = np.array([2.0, 30, 28, 33]), np.full(4, 100.0)
    assert best_split(gaps[::-1], records, ordered=False).at == 3
    cut = best_split(np.array([2.0, 3, 28, 33]), records, ordered=True)
    assert (cut.at, cut.gaps.tolist(), cut.records.tolist()) == (1, [5, 61], [200, 200])
    assert cut.p_value == pytest.approx(3 * fisher(np.array([[[5.0], [195]], [[61], [139]]]))[0])
    assert best_split(0 * records, records, False) is None
    assert best_split(records, records, False) is None


def test_many_levels_get_the_g_test():
    gaps, records = np.array([300.0, 360] * 10), np.full(20, 3_000.0)
    g = stats.chi2_contingency([gaps, records - gaps], lambda_="log-likelihood").pvalue
    assert best_split(gaps, records, ordered=False).p_value == pytest.approx(2 * g, rel=0.02)


def rejected(n, chance, rounds):
    """The shares of samples that this test rejects, and that Pearson's tests of each column do.

    The columns have 2 levels, 10 in order, and 50 of very uneven sizes.
    """
    rng, skewed, found = np.random.default_rng(n), 0.85 ** np.arange(50), np.zeros(2)
    for _ in range(rounds):
        columns = [rng.integers(2, size=n), rng.integers(10, size=n)]
        columns.append(rng.choice(50, n, p=skewed / skewed.sum()))
        is_gap = rng.random(n) < chance(*columns)
        splits, pearson = [], [1.0]
        for at, column in enumerate(columns):
            # Gaps that go together are still completely at random.
            known = rng.random(n) > np.where(is_gap, 0.4, 0.1)
            gaps, records = np.bincount(column[known], is_gap[known]), np.bincount(column[known])
            gaps, records = gaps[records > 0], records[records > 0]
            if split := best_split(gaps, records, ordered=at == 1):
                splits.append(split)
                share = gaps.sum() / records.sum()
                squares = (gaps - share * records) ** 2 / (records * share * (1 - share))
                pearson.append(3 * special.chdtrc(len(records) - 1, squares.sum()))
        found += np.array([joint_p_value([each.p_value for each in splits]), min(pearson)]) < 0.05
    return found / rounds


SIZES = [(40, 0.3), (500, 0.01), (500, 0.3), (5_000, 0.1)]
DEPARTURES = {
    "a category": lambda two, ten, fifty: 0.1 + 0.1 * two,
    "a trend": lambda two, ten, fifty: 0.05 + 0.02 * ten,
    "a rare level": lambda two, ten, fifty: 0.1 + 0.4 * (fifty == 10),
    "many levels": lambda two, ten, fifty: 0.1 + 0.1 * (fifty % 2),
}


@pytest.mark.slow
@pytest.mark.parametrize(("n", "share"), SIZES)
def test_size(n, share):
    assert rejected(n, lambda *_: share, 500)[0] <= 0.05


@pytest.mark.parametrize("departure", DEPARTURES)
def test_power_is_near_that_of_pearsons_tests(departure):
    ours, pearson = rejected(2_000, DEPARTURES[departure], 200)
    assert ours >= pearson - 0.05 > 0.4


if __name__ == "__main__":  # the figures of README.md
    for n, share in SIZES:
        print(n, share, rejected(n, lambda *_, share=share: share, 2_000))
    for name, chance in DEPARTURES.items():
        print(name, rejected(1_000, chance, 2_000))
