"""Overall rows, contrasts, totals and share of voice, against each respondent's own score.

In a week's diary with regular arrivals, reach is the mean of `period / 7` over the respondents,
with 0 for no call. So a contrast has a closed form. The data are synthetic.
"""

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize
from scipy.special import softmax

from emfit import etl
from emfit.etl.errors import DataError, JobError
from emfit.etl.models.diary import analysis, query

pytestmark = pytest.mark.slow

CLASSES = {"weekly": 7, "monthly": 28}
KEYS = {
    "respondent": "who",
    "frequency": "planned",
    "subject": "company",
    "window_days": 7,
    "classes": CLASSES,
}


def panel(size=600, waves=(1,), seed=0):
    """A row for each diary and company. A person's habit sets their class in most of them."""
    rng = np.random.default_rng(seed)
    people = pd.DataFrame({"who": np.arange(size), "habit": np.sort(rng.random(size))})
    people = people.assign(
        region=rng.choice(["north", "south"], size, p=[0.3, 0.7]),
        w=rng.gamma(4, size=size),
        unit=rng.integers(15, size=size),
        layer=rng.integers(3, size=size),
    )
    roster = people.merge(pd.DataFrame({"wave": waves}), how="cross")
    roster = roster[rng.random(len(roster)) < 0.85]
    rows = roster.merge(pd.DataFrame({"company": ["A", "B", "C"]}), how="cross")
    habit = np.where(rng.random(len(rows)) < 0.8, rows.habit, rng.random(len(rows)))
    habit = habit * rows.company.map({"A": 1, "B": 1.2, "C": 2})
    rows["planned"] = np.where(habit < 0.4, "weekly", "monthly")
    rows["called"] = (habit < 0.4) | (habit < 0.6) & (rng.random(len(rows)) < 0.25)
    rows["score"] = rows.called * rows.planned.map(CLASSES) / 7
    return roster, rows


def error_of(rows, z, design):
    """The standard error of the total of `z` over `rows`, by the textbook's formula."""
    units = [rows[design.get("strata", "one")], rows[design.get("psu", "who")]]
    totals = z.groupby(units).sum().groupby(level=0)
    return np.sqrt((totals.var() * totals.size()).sum())


def influence(rows, chosen, w):
    mean = np.average(rows.score[chosen], weights=w[chosen])
    return chosen * w * (rows.score - mean) / w[chosen].sum(), mean


DESIGNS = [{}, {"weight": "w", "strata": "layer"}, {"weight": "w", "psu": "unit"}]


@pytest.mark.parametrize("design", DESIGNS)
def test_contrasts_between_companies_waves_and_regions(design):
    roster, rows = panel(waves=(1, 2, 3))
    compare = [
        {"over": "company", "baseline": "A"},
        {"over": "wave", "to": "previous"},
        {"over": "wave", "to": "trend"},
        {"over": "region", "to": "overall"},
    ]
    keys = {"wave": "wave", "by": "region", "overall": True, "compare": compare, **design}
    found = etl.diary(rows[rows.called], roster, **KEYS, **keys)["contrasts"]
    found = found[(found.quantity == "reach") & (found.measure != "ratio")]
    rows["one"] = 1
    w = rows[design.get("weight", "one")]

    def check(where, *terms):
        (row,) = found.query(where).itertuples()
        parts = [(c, *influence(rows, rows.eval(chosen), w)) for c, chosen in terms]
        assert row.estimate == pytest.approx(sum(c * mean for c, _, mean in parts), abs=1e-6)
        error = error_of(rows, sum(c * z for c, z, _ in parts), design)
        assert row.std_error == pytest.approx(error, rel=0.01)
        return error / np.sqrt(sum(error_of(rows, c * z, design) ** 2 for c, z, _ in parts))

    a, b = "company == 'A'", "company == 'B'"
    south = "region == 'south' and wave == 2"
    check(
        f"over == 'company' and {b} and {south}", (1, f"{b} and {south}"), (-1, f"{a} and {south}")
    )
    paired = check(
        f"over == 'wave' and overall and {a} and wave == 3",
        (1, f"{a} and wave == 3"),
        (-1, f"{a} and wave == 2"),
    )
    assert paired < 0.95 or "psu" in design  # or these data would not tell the two apart
    check(
        f"over == 'region' and {a} and {south}", (1, f"{a} and {south}"), (-1, f"{a} and wave == 2")
    )
    sizes = roster.groupby("wave").size()
    x = sizes.index - np.average(sizes.index, weights=sizes)
    slope = sizes * x / (sizes * x**2).sum()
    terms = [(c, f"{a} and wave == {wave}") for wave, c in slope.items()]
    check(f"measure == 'trend' and overall and {a}", *terms)


def test_random_groups_of_respondents_come_close_and_leave_the_estimates_alone(monkeypatch):
    roster, rows = panel(4000)
    keys = {**KEYS, "compare": {"over": "company", "baseline": "A"}}
    monkeypatch.setattr(analysis, "_MOST_UNITS", 500)
    found = etl.diary(rows[rows.called], roster, **keys)
    scores = rows.pivot(index="who", columns="company", values="score")
    contrasts = found["contrasts"].query("quantity == 'reach' and measure == 'difference'")
    exact = scores[["B", "C"]].sub(scores.A, axis=0).sem()
    assert contrasts.std_error.tolist() == pytest.approx(exact.tolist(), rel=0.08)
    plain = etl.diary(rows[rows.called], roster, **KEYS)
    pd.testing.assert_frame_equal(found["stats"], plain["stats"])


@pytest.mark.parametrize("design", DESIGNS)
def test_share_of_voice_allows_for_shared_respondents(design):
    roster, rows = panel()
    rows["one"], calls = 1, rows[rows.called]
    nameless = calls.iloc[::3].assign(company="")
    keys = {"by": "region", "overall": True, **design}
    stats = etl.diary(pd.concat([calls, nameless]), roster, **KEYS, **keys)["stats"]
    voice = stats[stats.statistic == "share_of_voice"]
    assert voice.estimate[voice.company.isna()].isna().all()
    for row in voice.dropna(subset="company").itertuples():
        w = rows[design.get("weight", "one")] * rows.called
        w = w * (row.overall or rows.region == row.region)
        share = w[rows.company == row.company].sum() / w.sum()
        z = w * ((rows.company == row.company) - share) / w.sum()
        assert row.estimate == pytest.approx(share)
        assert row.std_error == pytest.approx(error_of(rows, z, design), rel=0.005)


def test_with_many_calls_a_sample_of_respondents_gives_the_overlap(monkeypatch):
    roster, rows = panel(40_000)
    exact = etl.diary(rows[rows.called], roster, **KEYS)["stats"]
    monkeypatch.setattr(query, "MANY_CALLS", 0)
    sampled = etl.diary(rows[rows.called], roster, **KEYS)["stats"]
    assert sampled.estimate.equals(exact.estimate) and not sampled.equals(exact)
    assert sampled.std_error.tolist() == pytest.approx(exact.std_error.tolist(), rel=0.05)


def test_share_of_voice_at_its_ends_and_beside_a_failed_fit():
    roster = pd.DataFrame({"who": range(200), "region": ["north", "south"] * 100})
    calls = pd.DataFrame({"who": range(0, 80, 2), "company": "A", "planned": "weekly"})
    other = pd.DataFrame({"who": range(1, 161, 2), "company": "B", "planned": "monthly"})
    calls = pd.concat([calls, other, calls.assign(who=calls.who + 1)[:20]])
    stats = etl.diary(calls, roster, by="region", **KEYS)["stats"]
    voice = stats[stats.statistic == "share_of_voice"]
    assert voice.estimate.tolist() == pytest.approx([1, 0, 0.2, np.nan], nan_ok=True)
    assert 0.9 < voice.ci_lower.iloc[0] == pytest.approx(1 - voice.ci_upper.iloc[1])
    assert voice.ci_lower.iloc[0] < 0.97


def test_overall_is_the_fit_to_the_whole_roster_and_totals_scale_it():
    roster, rows = panel()
    calls = pd.concat([rows[rows.called], rows[rows.called][::4]])
    keys = {**KEYS, "arrivals": "observed", "weight": "w", "psu": "unit"}
    keys |= {"totals": True, "trace": True, "covariance": True}
    whole = etl.diary(calls, roster, **keys)
    grouped = etl.diary(calls, roster, by="region", overall=True, **keys)
    for name in ("fit", "estimates", "stats", "counts", "totals", "simulated", "covariance"):
        table = grouped[name]
        assert table.region[table.overall].isna().all()
        table = table[table.overall].drop(columns=["region", "overall"]).reset_index(drop=True)
        pd.testing.assert_frame_equal(table, whole[name], check_categorical=False, atol=1e-7)
    assert grouped["trace"].overall.sum() == len(whole["trace"])
    totals = whole["totals"].estimate / roster.w.sum()
    assert totals.tolist() == pytest.approx(whole["estimates"].estimate.tolist())


@pytest.mark.parametrize("design", DESIGNS[::2])
def test_with_a_universe_for_each_group_the_overall_numbers_add_up(design):
    roster, rows = panel()
    roster["doctors"] = np.where(roster.region == "north", 9000, 1000)
    keys = {"by": "region", "overall": True, "universe": "doctors", **design}
    stats = etl.diary(rows[rows.called], roster, **KEYS, **keys)["stats"]
    north, south, both = stats.query("statistic == 'reached' and company == 'C'").itertuples()
    assert both.estimate == pytest.approx(north.estimate + south.estimate)
    rows["one"] = 1
    w = rows[design.get("weight", "one")]
    z = sum(
        size * influence(rows, (rows.company == "C") & (rows.region == region), w)[0]
        for region, size in (("north", 9000), ("south", 1000))
    )
    assert both.std_error == pytest.approx(error_of(rows, z, design), rel=0.005)


def test_those_outside_a_subsample_are_left_out():
    roster, rows = panel()
    roster.loc[roster.who % 2 == 0, "w"] = np.nan
    calls, keys = rows[rows.called], {**KEYS, "weight": "w", "psu": "unit"}
    found = etl.diary(calls, roster, subsample=True, **keys)
    alone = etl.diary(calls[calls.who % 2 == 1], roster.dropna(), **keys)
    for name in ("fit", "stats", "counts"):
        pd.testing.assert_frame_equal(found[name], alone[name], atol=1e-7)


def test_ranges_turn_times_a_month_into_classes():
    roster, rows = panel()
    calls = rows[rows.called]
    times = np.where(calls.planned == "weekly", 3 + calls.who % 4, 1 + calls.who % 3 / 2)
    ranges = {"weekly": [3, 31], "monthly": [0.5, 3]}
    coded = etl.diary(
        calls.assign(planned=times), roster, **KEYS, codes={"planned": {"ranges": ranges}}
    )
    pd.testing.assert_frame_equal(coded["stats"], etl.diary(calls, roster, **KEYS)["stats"])
    with pytest.raises(JobError, match="'yearly' is not one of the classes"):
        etl.diary(calls, roster, **KEYS, codes={"planned": {"ranges": {"yearly": [0, 1]}}})


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"compare": {"over": "company", "to": "overall"}}, "share their respondents"),
        ({"compare": {"over": "company", "baseline": "Z"}}, "no group has the baseline"),
        ({"compare": {"over": "company", "to": "trend"}}, "needs numbers or dates"),
        ({"overall": True}, "needs `by`"),
    ],
)
def test_what_cannot_be_compared_is_refused(keys, message):
    roster, rows = panel(100)
    with pytest.raises((JobError, DataError), match=message):
        etl.diary(rows[rows.called], roster, **KEYS, **keys)


@pytest.mark.parametrize("design", DESIGNS)
def test_contrasts_of_share_of_voice(design):
    roster, rows = panel(waves=(1, 2, 3))
    compare = [
        {"over": "company", "baseline": "A", "of": "share_of_voice"},
        {"over": "wave", "to": "previous", "lag": 2, "of": ["Share_of_voice", "reach"]},
        {"over": "region", "to": "overall", "of": "share_of_voice"},
    ]
    keys = {"wave": "wave", "by": "region", "overall": True, "compare": compare, **design}
    found = etl.diary(rows[rows.called], roster, **KEYS, **keys)["contrasts"]
    assert set(found.quantity[found.over != "wave"]) == {"share_of_voice"}
    by_wave = found[found.over == "wave"]
    assert (set(by_wave.wave), set(by_wave.versus)) == ({3}, {"1"})
    assert set(by_wave.quantity) == {"share_of_voice", "reach"}
    found = found[(found.quantity == "share_of_voice") & (found.measure == "difference")]
    rows["one"] = 1
    calls = rows.called * rows[design.get("weight", "one")]

    def voice(company, market):
        inside, own = calls * rows.eval(market), rows.company == company
        share = inside[own].sum() / inside.sum()
        return np.array([share, *inside * (own - share) / inside.sum()])

    south = "region == 'south' and wave == 3"
    for where, first, second in [
        (f"over == 'company' and {south}", ("B", south), ("A", south)),
        ("over == 'wave' and overall", ("B", "wave == 3"), ("B", "wave == 1")),
        (f"over == 'region' and {south}", ("B", south), ("B", "wave == 3")),
    ]:
        (row,) = found.query(f"{where} and company == 'B'").itertuples()
        difference, *z = voice(*first) - voice(*second)
        assert row.estimate == pytest.approx(difference, abs=1e-6)
        error = error_of(rows, pd.Series(z, rows.index), design)
        assert row.std_error == pytest.approx(error, rel=0.03)


def test_frequency_and_reach_by_class_are_ratios_of_scores():
    called = {"quarterly": 17, "weekly": 250, "monthly": 75}
    classes = {"quarterly": 84, "weekly": 7, "monthly": 28}
    roster = pd.DataFrame({"who": range(1000)})
    calls = pd.DataFrame({"who": range(342), "planned": np.repeat([*called], [*called.values()])})
    keys = {**KEYS, "subject": None, "classes": classes}
    found = etl.diary(calls, roster, **keys)["stats"].set_index("statistic")
    score = calls.planned.map(classes).reindex(roster.who, fill_value=0) / 7
    for name, period in classes.items():
        own = score * (score <= period / 7)
        expected = [own.mean(), own.std(ddof=0) / np.sqrt(1000)]
        assert found.loc[f"reach_{name}", ["estimate", "std_error"]].tolist() == pytest.approx(
            expected
        )
    frequency = 4 * 342 / score.sum()
    error = np.linalg.norm(4 * (score > 0) - frequency * score) / score.sum()
    row = found.loc["frequency"]
    assert [row.estimate, row.std_error] == pytest.approx([frequency, error])

    # The frequency depends only on how the callers divide among the classes.
    n, people = np.array([*called.values()]), np.array([*classes.values()]) / 7
    within = {"type": "ineq", "fun": lambda x: n @ np.log(softmax(x) * n.sum() / n) + 3.8415 / 2}
    for sign, limit in ((1, row.ci_lower), (-1, row.ci_upper)):
        best = minimize(
            lambda x, sign=sign: sign * 4 / (softmax(x) @ people),
            np.log(n),
            constraints=within,
            tol=1e-10,
        )
        assert limit == pytest.approx(sign * best.fun, rel=1e-4)


def test_a_quantity_that_is_not_there_is_refused():
    roster, rows = panel()
    compare = {"over": "company", "baseline": "A", "of": "reach_daily"}
    with pytest.raises(JobError, match=r"no quantity 'reach_daily'.*reach_weekly"):
        etl.diary(rows[rows.called], roster, **KEYS, compare=compare)
