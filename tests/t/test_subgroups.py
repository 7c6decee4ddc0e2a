"""Means within subgroups that one prediction does not tell apart. Synthetic but for NASS-CDS."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit

from emfit.t import Variables, fit_t, fit_t_groups
from support.t_populations import at_random
from support.t_samples import FILLED

pytestmark = pytest.mark.slow


def stays(rows, seed=0):
    """Stays rise with severity, but not among the dead. Whole rows, and the same with gaps."""
    random = np.random.default_rng(seed)
    severity, age = random.normal(size=(2, rows))
    dead = random.random(rows) < expit(2 * severity - 3)
    stay = random.poisson(np.where(dead, 1, np.exp(1 + severity)) * random.exponential(size=rows))
    whole = np.column_stack([severity, age, dead, stay])
    values = whole.copy()
    values[at_random(random, severity), 3] = np.nan
    return whole, values


def nass_stays(shared_data):
    """The injury score, age, death, belt, sex and stay."""
    names = ["ISS", "AGE", "TREATMNT", "MANUSE", "SEX", "HOSPSTAY"]
    rows = pd.read_csv(shared_data / "nass_cds_1993_2000_belt.csv.gz", usecols=names, dtype=str)
    rows = rows.apply(pd.to_numeric, errors="coerce").query("ISS <= 75 & AGE <= 97 & HOSPSTAY < 62")
    flags = rows["TREATMNT"] == 1, rows["MANUSE"].between(2, 8), rows["SEX"] == 1
    return np.column_stack([rows["ISS"], rows["AGE"], *flags, rows["HOSPSTAY"]]).astype(float)


def later_nass_stays(shared_data):
    """Age, delta-V (which has gaps), serious injury, death, belt and stay."""
    rows = pd.read_csv(shared_data / "nass_cds_2003_2008_occupants.csv.gz")
    rows = rows.dropna(subset=["los", "died", "serious", "belt", "age"])
    flags = (rows[name] == "Y" for name in ("serious", "died", "belt"))
    return np.column_stack([rows["age"], rows["dv"], *flags, rows["los"]]).astype(float)


def subgroups(predictors):
    """Each level of a 0/1 column, and each fifth of another. Its gaps are a subgroup too."""
    for column in predictors.T:
        cuts = [0] if column.max() == 1 else np.nanquantile(column, [0.2, 0.4, 0.6, 0.8])
        level = np.where(np.isnan(column), -1, np.searchsorted(cuts, column))
        yield from (level == each for each in np.unique(level))


def errors(whole, fit, copies=10):
    """The relative error of each subgroup's mean in the last column, filled and in copies."""
    found = np.stack([fit.fill().values[:, -1], fit.draw(copies)[:, :, -1].mean(0)])
    return np.array(
        [found[:, some].sum(1) / whole[some, -1].sum() - 1 for some in subgroups(whole[:, :-1])]
    )


@pytest.mark.parametrize("transform", ["log1p", "none"])
def test_the_dead_do_not_take_after_badly_hurt_survivors(transform):
    whole, values = stays(20_000)
    assert errors(whole, fit_t(values, transform={"3": transform})) == pytest.approx(0, abs=0.1)


def test_nass_cds_stays_are_right_in_every_subgroup(shared_data):
    whole = nass_stays(shared_data)
    values = whole.copy()
    values[at_random(np.random.default_rng(0), stats.zscore(np.log1p(whole[:, 0]))), 5] = np.nan
    assert errors(whole, fit_t(values, transform={"5": "log1p"})) == pytest.approx(0, abs=0.15)


def lose_values(whole, rows, by):
    """A sample of `whole`, and the same with gaps in its last column that go with `by`."""
    random = np.random.default_rng(0)
    chosen = random.integers(len(whole), size=rows)
    values = whole[chosen]
    values[at_random(random, stats.zscore(by)[chosen]), -1] = np.nan
    return whole[chosen], values


def samples_with_gaps(whole, rows, samples, by, copies=0):
    """Samples of `whole`, end to end, and their fits with gaps that go with `by`."""
    sampled, values = lose_values(whole, rows * samples, by)
    variables = Variables.of([*"abcde"[: whole.shape[1] - 1], "stay"], {"stay": "log1p"})
    group, keys = np.arange(len(values)) // rows, list(map(str, range(samples)))
    return sampled, fit_t_groups(values, group, keys, variables, copies=copies)


def test_nass_cds_groups_of_two_hundred_keep_their_total(shared_data):
    """Their trends rest on a few dozen stays, and are carried far up the injury score."""
    whole = nass_stays(shared_data)
    sampled, fits = samples_with_gaps(whole, 200, 500, np.log1p(whole[:, 0]))
    assert np.nanmean(fits.filled.values[:, 5]) == pytest.approx(sampled[:, 5].mean(), rel=0.07)


def test_nass_cds_unhurt_people_keep_their_short_stays(shared_data):
    whole = nass_stays(shared_data)
    sampled, fits = samples_with_gaps(whole, 5000, 100, whole[:, 1])
    unhurt = sampled[:, 0] == 0
    assert fits.filled.values[unhurt, 5].mean() == pytest.approx(sampled[unhurt, 5].mean(), rel=0.1)


def test_nass_cds_dead_keep_their_stays_in_groups_of_a_thousand(shared_data):
    """About ten of the dead in a group are donors. Survivors would give 4 times the stay."""
    whole = nass_stays(shared_data)
    sampled, fits = samples_with_gaps(whole, 1000, 80, np.log1p(whole[:, 0]))
    dead = sampled[:, 2] == 1
    assert fits.filled.values[dead, 5].mean() == pytest.approx(sampled[dead, 5].mean(), rel=0.4)


def test_nass_cds_old_people_keep_their_longer_stays(shared_data):
    """Age lengthens a stay more than it causes one, which one prediction cannot hold."""
    whole = later_nass_stays(shared_data)[:, [0, 2, 3, 4, 5]]
    sampled, fits = samples_with_gaps(whole, 2000, 60, whole[:, 0])
    old = sampled[:, 0] > np.quantile(whole[:, 0], 0.8)
    assert fits.filled.values[old, 4].mean() == pytest.approx(sampled[old, 4].mean(), rel=0.05)


def test_a_new_row_is_filled_from_its_own_class():
    fit = fit_t(stays(20_000)[1], transform={"3": "log1p"})
    filled = fit.fill([[1.5, 0, 0, np.nan], [1.5, 0, 1, np.nan]])
    assert filled.values[:, 3] == pytest.approx([np.exp(2.5), 1], rel=0.25)
    # The stays are geometric, so the survivor's median is 8 and the other's upper limit is 5.
    assert filled.median[0, 3] == pytest.approx(8, abs=1)
    assert filled.ci_upper[1, 3] <= 7


def test_classes_follow_from_a_groups_own_rows():
    values, variables = stays(2400)[1], Variables.of(list("abcd"), {"d": "log1p"})
    together = fit_t_groups(values, np.arange(2400) // 800, list("xyz"), variables, copies=2)
    alone = fit_t_groups(values[:800], np.zeros(800, int), ["x"], variables, copies=2)
    assert together.draws[:, :800] == pytest.approx(alone.draws)
    for name in FILLED:
        found, expected = getattr(together.filled, name)[:800], getattr(alone.filled, name)
        assert found == pytest.approx(expected, nan_ok=True)


def test_a_constant_predictor_leaves_the_total_as_it_is():
    values = stays(800)[1][:, [0, 2, 3]]
    plain = fit_t(values, transform={"2": "log1p"}).fill()
    beside = fit_t(np.column_stack([values, np.ones(800)]), transform={"2": "log1p"}).fill()
    assert beside.values[:, 2].mean() == pytest.approx(plain.values[:, 2].mean(), rel=0.01)
