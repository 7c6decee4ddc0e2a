"""Figures that a reader takes at their word: averages, the odds ratio and the input's hash."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx

from emfit.etl import crosstab
from emfit.etl.counting.fetching import fingerprint, rounded


@pytest.mark.parametrize(("count", "expected"), [(None, 19.0), ("k", (30 + 180) / 12)])
def test_averages_follow_the_weights(count, expected):
    frame = pd.DataFrame(
        {"a": list("NNNY"), "cost": [10, 20, None, 5], "w": [1, 9, 4, 1], "k": [3, 1, 1, 1]}
    )
    counts = crosstab(frame, "a", weight="w", count=count, measures="cost").counts
    assert counts["avg_cost"].tolist() == approx([expected, 5])


@pytest.mark.parametrize(
    ("no", "yes", "ratio", "first", "last"),
    [("N", "Y", 1 / 6, "Y", "N"), ("unbelted", "belted", 6, "unbelted", "belted")],
)
def test_the_odds_ratio_says_which_way_it_runs(no, yes, ratio, first, last):
    frame = pd.DataFrame({"belt": [no, no, yes, yes], "died": list("NYNY"), "n": [40, 20, 120, 10]})
    row = crosstab(frame, ["belt", "died"], count="n").stats.iloc[-1]
    assert row["estimate"] == approx(ratio)
    assert (
        row["definition"]
        == f"The odds of died = Y where belt = {first}, over the odds where belt = {last}."
    )


def test_the_hash_tells_whole_sums_apart_but_ignores_rounding_error():
    def hashed(total):
        return fingerprint(rounded(pd.DataFrame({"sum": [total, np.nan, 0.0]})))

    totals = [20_000_000.0, 20_000_001.0, 20_000_000.01, 2e15, 2e15 + 1, 1e-300, 2e-300]
    assert len(set(map(hashed, totals))) == len(totals)
    assert hashed(0.1 + 0.2 + 0.3) == hashed(0.3 + 0.2 + 0.1)
