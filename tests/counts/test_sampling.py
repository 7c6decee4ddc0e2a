"""Linearised variances against Rubin's rules, a jackknife and published survey figures."""

import numpy as np
import pandas as pd
import pytest

from emfit.counts import sampling
from emfit.counts.sampling import Sampling, sampling_df
from emfit.counts.sums import Counts, Design

PATTERNS = 3


def stacked(tally, patterns=PATTERNS):
    counts = np.zeros((tally.groups, patterns))
    np.add.at(counts, (tally.group, tally.pattern), tally.fitted)
    return counts


def share_variance(tally):
    """Corrected variance, df and covariance of each pattern's share."""
    counts = stacked(tally)
    n = np.maximum(counts.sum(axis=1), 1)[:, None, None]
    p = counts[:, None, :] / n
    influence = (np.eye(PATTERNS) - p) / n
    model = p.transpose(0, 2, 1) * influence
    drawn = Sampling(tally, PATTERNS)
    variance, df = drawn.variance(influence, np.einsum("gii->gi", model))
    return variance, df, drawn.covariance(influence, model)


def survey(seed=0, strata=4, units=15, size=12):
    rng = np.random.default_rng(seed)
    unit = np.repeat(np.arange(strata * units), size)
    chances = rng.dirichlet([2, 2, 2], strata * units)[unit]
    return pd.DataFrame(
        {
            "unit": unit,
            "stratum": unit // units,
            "group": rng.integers(2, size=len(unit)) * (unit % 3 > 0),
            "pattern": rng.multinomial(1, chances).argmax(axis=1),
            "w": rng.gamma(3, size=len(unit)) * (rng.random(len(unit)) > 0.05),
            "linkage": 0,
        }
    )


def tally_of(records, clustered=True):
    linkages = records.linkage.nunique()
    keys = ["group", "pattern", "linkage", "stratum", *["unit"] * clustered]
    sums = records.assign(n=1.0, w2=records.w**2).groupby(keys)[["n", "w", "w2"]].sum()
    column = {name: values.to_numpy() for name, values in sums.reset_index().items()}
    by_stratum = records.groupby("stratum").unit
    units = by_stratum.nunique() if clustered else by_stratum.size() / linkages
    design = Design(
        column["w"], column["stratum"], units.to_numpy(float), column.get("unit"), column["w2"]
    )
    groups = records.group.max() + 1
    return Counts(
        column["group"], column["pattern"], column["n"], groups, column["linkage"], linkages, design
    )


def shares(records, w):
    totals = np.bincount(records.group * PATTERNS + records.pattern, w).reshape(-1, PATTERNS)
    return totals / totals.sum(axis=1, keepdims=True)


def jackknife(records):
    total = 0
    for stratum, members in records.groupby("stratum"):
        units = members.unit.unique()
        boosted = records.w * np.where(records.stratum == stratum, len(units) / (len(units) - 1), 1)
        for unit in units:
            moved = shares(records, boosted * (records.unit != unit)) - shares(records, records.w)
            total += (len(units) - 1) / len(units) * moved[:, :, None] * moved[:, None, :]
    return total


@pytest.mark.parametrize("clustered", [True, False])
def test_domains_of_a_stratified_design_agree_with_a_jackknife(clustered):
    records = survey(size=12 if clustered else 5)
    if not clustered:
        records["unit"] = np.arange(len(records))
    variance, _, covariance = share_variance(tally_of(records, clustered))
    expected = jackknife(records)
    assert np.sqrt(variance) == pytest.approx(np.sqrt(np.einsum("gii->gi", expected)), rel=0.02)
    assert covariance == pytest.approx(expected, rel=0.05)


def test_records_as_units_equal_units_of_one_record():
    records = survey().assign(unit=lambda frame: np.arange(len(frame)))
    summed, apart = (share_variance(tally_of(records, clustered)) for clustered in (False, True))
    assert summed[0] == pytest.approx(apart[0], rel=1e-10)


def test_rescaled_weights_and_small_batches_change_nothing(monkeypatch):
    records = survey()
    expected = share_variance(tally_of(records))[0]
    monkeypatch.setattr(sampling, "_BATCH", 1)
    assert share_variance(tally_of(records.assign(w=records.w * 1e9)))[0] == pytest.approx(expected)


def test_degrees_of_freedom_are_units_less_strata():
    assert sampling_df(tally_of(survey().assign(group=0))) == [56]


def test_a_group_in_one_unit_or_without_weight_has_no_variance():
    records = survey()
    records.loc[records.unit == 0, "group"] = 2
    records.loc[records.unit.isin([1, 2]), ["group", "w"]] = [3, 0]
    variance = share_variance(tally_of(records))[0]
    assert np.isfinite(variance[:2]).all()
    assert np.isnan(variance[2:]).all()


def linked(counts):
    linkage, pattern = np.indices(counts.shape).reshape(2, -1)
    return Counts(0 * pattern, pattern, counts.ravel().astype(float), 1, linkage, len(counts))


def test_linkages_follow_rubins_rules_with_barnard_rubin_df():
    counts = np.random.default_rng(1).multinomial(80, [0.5, 0.3, 0.2], size=5)
    p = counts.mean(axis=0) / 80
    between = 1.2 * (counts / 80).var(axis=0, ddof=1)
    total = p * (1 - p) / 80 + between
    old_df, observed_df = 4 / (between / total) ** 2, 80 / 82 * 79 * (1 - between / total)
    variance, df, covariance = share_variance(linked(counts))
    assert variance[0] == pytest.approx(total)
    assert np.diag(covariance[0]) == pytest.approx(total)
    assert df[0] == pytest.approx(1 / (1 / old_df + 1 / observed_df))


def test_identical_linkages_give_the_variance_of_one():
    counts = np.array([[40, 25, 15]])
    one, five = (share_variance(linked(counts.repeat(m, axis=0)))[0] for m in (1, 5))
    assert five == pytest.approx(one)


@pytest.mark.parametrize("clustered", [True, False])
def test_a_design_with_linkages_pools_each_linkages_design_variance(clustered):
    base, rng = survey(size=40), np.random.default_rng(2)
    wrong = rng.random((4, len(base))) < 0.2
    copies = [
        base.assign(pattern=np.where(row, rng.permutation(base.pattern), base.pattern))
        for row in wrong
    ]
    within = np.mean([share_variance(tally_of(copy, clustered))[0] for copy in copies], axis=0)
    between = np.var([shares(copy, copy.w) for copy in copies], axis=0, ddof=1)
    stack = pd.concat(copy.assign(linkage=number) for number, copy in enumerate(copies))
    pooled = share_variance(tally_of(stack, clustered))[0]
    assert pooled == pytest.approx(within + 1.25 * between, rel=0.01)


@pytest.mark.parametrize(("clustered", "expected"), [(False, 0.01368), (True, 0.02436)])
def test_weighted_nass_cds_specificity(shared_data, clustered, expected):
    rows = pd.read_csv(shared_data / "nass_cds_1993_2000_belt.csv.gz", dtype=str)
    rows = rows.apply(pd.to_numeric, errors="coerce")
    rows = rows[(rows.AGE >= 16) & rows.SEATPOS.between(11, 19)]
    belted = rows.PARUSE.between(2, 5) | (rows.PARUSE == 7) & (rows.YEAR >= 1995)
    police = np.select([rows.PARUSE == 0, belted], [0, 1], 2)
    belted = rows.MANUSE.between(2, 8) | (rows.ABELTUSE == 1)
    unbelted = rows.MANUSE.between(0, 1) & rows.ABELTUSE.isin([0, 2, 3])
    pattern = 3 * police + np.select([belted, unbelted], [1, 0], 2)
    columns = {"pattern": pattern, "w": rows.RATWGT, "unit": pd.factorize(rows.PSU)[0]}
    tally = tally_of(pd.DataFrame(columns).assign(group=0, stratum=0, linkage=0), clustered)
    kernel = np.kron(*[[[1, 0], [0, 1], [1, 1]]] * 2)

    def specificity(counts):
        p = np.full(4, 0.25)
        for _ in range(200):
            p *= kernel.T @ (counts / (kernel @ p)) / counts.sum()
        return p[0] / (p[0] + p[2])

    counts = stacked(tally, 9)[0]
    slopes = [(specificity(counts + step) - specificity(counts - step)) / 2 for step in np.eye(9)]
    variance, _ = Sampling(tally, 9).variance(np.reshape(slopes, (1, 9, 1)), np.zeros((1, 1)))
    assert specificity(counts) == pytest.approx(0.585738, abs=1e-6)
    assert np.sqrt(variance[0, 0]) == pytest.approx(expected, abs=1e-5)
