"""Questions that only some were asked. All records are synthetic."""

import re
import shlex

import numpy as np
import pandas as pd
import pytest
from pytest import approx

from emfit import etl
from emfit.etl.errors import DataError, JobError
from support.jobs import emfit

SMOKERS = {"now": {"asked_if": {"ever": "Yes"}}}


def survey(*rows, columns=("ever", "now")):
    rows = rows or [("No", None, 200), ("Yes", "daily", 60), ("Yes", "quit", 140)]
    return pd.DataFrame(rows, columns=[*columns, "n"])


def records(frame):
    return frame.loc[frame.index.repeat(frame["n"])].drop(columns="n").reset_index(drop=True)


def shares(frame, variables, **keys):
    found = etl.crosstab(frame, variables, count="n", **{"codes": SMOKERS, **keys})
    return found.estimates.set_index(variables)["estimate"].to_dict(), found


def test_the_printed_remedy_gives_the_right_answer(tmp_path):
    records(survey()).to_csv(path := tmp_path / "smoking.csv", index=False)
    command = ["crosstab", path, "now", "ever", "--out", tmp_path / "out.csv"]
    stopped = emfit(*command)
    assert stopped.code == 3
    assert "'now' is missing for all 200 records where 'ever' is 'No'" in stopped.err
    remedy = re.search(r"On the command line, that is: (.*)", stopped.err)[1]
    finished = emfit(*command, *shlex.split(remedy))
    assert finished.code == 0, finished.err
    cells = pd.read_csv(tmp_path / "out.csv").set_index(["now", "ever"])["estimate"]
    assert cells[cells > 0].to_dict() == approx(
        {("daily", "Yes"): 0.15, ("quit", "Yes"): 0.35, ("not asked", "No"): 0.5}
    )


def test_real_gaps_can_be_declared():
    with pytest.raises(DataError, match=r"codes\.now\.asked_if = \{\}"):
        shares(survey(), ["ever", "now"], codes={})
    cells, _ = shares(survey(), ["ever", "now"], codes={"now": {"asked_if": {}}}, terms=1)
    assert cells["No", "daily"] == approx(0.15)


@pytest.mark.parametrize(
    ("answers", "blanks", "stops"),
    [(3, 197, True), (20, 180, False), (0, 9, False)],
    ids=["a few strays", "a follow-up of a tenth", "a small level"],
)
def test_only_a_sizeable_level_with_hardly_any_answer_stops(answers, blanks, stops):
    frame = survey()
    frame.loc[0, "n"], frame.loc[3] = blanks, ("No", "quit", answers)
    if stops:
        with pytest.raises(DataError, match="all but 3 of the 200"):
            shares(frame, ["ever", "now"], codes={})
    else:
        shares(frame, ["ever", "now"], codes={})


def test_a_follow_up_of_a_few_in_every_level_does_not_stop():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {"county": rng.integers(40, size=4000), "belt": rng.choice(["N", "Y"], 4000)}
    )
    frame["belt"] = frame["belt"].where(rng.random(4000) < 0.015)
    assert etl.crosstab(frame, ["county", "belt"], terms=1).fit["n"].item() == 4000


@pytest.mark.parametrize("variables", [["ever", "now"], ["now"]])
def test_gaps_in_the_question_and_in_its_condition(variables):
    """The likelihood factors into ever, and now given ever, each from the records that show it."""
    frame = survey(
        ("No", None, 200),
        ("Yes", "daily", 60),
        ("Yes", "quit", 140),
        ("Yes", None, 50),
        (None, "daily", 30),
        (None, None, 70),
    )
    cells, found = shares(frame, variables)
    now = pd.Series(cells).groupby(level=-1).sum()
    assert now.to_dict() == approx(
        {"not asked": 200 / 450, "daily": 250 / 450 * 60 / 200, "quit": 250 / 450 * 140 / 200}
    )
    assert any("30 records where its condition is unknown" in note for note in found.notes)
    fit = found.fit.iloc[0]
    assert (fit["status"], fit["n_complete"]) == ("ok", 400 if len(variables) > 1 else 430)
    assert found.counts.loc[found.counts["now"].isna(), "n"].sum() == 120
    assert "deviance" not in found.fit


def in_expectation(lost, blank, asked=0.4, **columns):
    """The expected counts of 100,000 records, of which a share are `asked`.

    `lost` are the chances of losing the condition, for a record that was not asked and for one
    that has an answer. `blank` are those of a gap in the answer, with the condition and without.
    """
    daily = {"daily": 0.3, "quit": 0.7}
    rows = [("No", None, (1 - asked) * (1 - lost[0])), (None, None, (1 - asked) * lost[0])]
    for ever, share, gap in (("Yes", 1 - lost[1], blank[0]), (None, lost[1], blank[1])):
        rows += [(ever, now, asked * share * (1 - gap) * x) for now, x in daily.items()]
        rows.append((ever, None, asked * share * gap))
    frame = survey(*rows).assign(**columns)
    return frame.assign(n=(frame["n"] * 100_000).round()).query("n > 0")


LOSSES = {
    "answers outlive their condition": in_expectation((0.1, 0.1), (0, 0)),
    "each is lost by itself": in_expectation((0.4, 0.4), (0.2, 0.2)),
    "the answer is lost with its condition": in_expectation((0.1, 0.1), (0.2, 1)),
    "half are lost together": in_expectation((0.2, 0.2), (0.2, 0.6)),
    "the answer makes the condition needless": in_expectation((0, 0.3), (0.2, 0)),
    "that, and whole records are lost": in_expectation((0.05, 0.4), (0.2, 0.125)),
}


@pytest.mark.parametrize("variables", [["ever", "now"], ["now"]])
@pytest.mark.parametrize("loss", LOSSES)
def test_the_share_asked_is_right_however_conditions_are_lost(loss, variables):
    cells, _ = shares(LOSSES[loss], variables, check_totals=False)
    now = pd.Series(cells).groupby(level=-1).sum()
    assert now.to_dict() == approx({"not asked": 0.6, "daily": 0.12, "quit": 0.28})


@pytest.mark.parametrize("keys", [{"auxiliary": "site"}, {"by": "site", "overall": True}], ids=str)
def test_conditions_may_be_lost_mostly_where_most_are_asked(keys):
    sites = [
        in_expectation((0.3, 0.3), (0.1, 0.1), asked=0.7, site="trauma centre"),
        in_expectation((0.01, 0.01), (0.1, 0.1), asked=0.1, site="clinic"),
    ]
    cells, _ = shares(pd.concat(sites), ["now"], check_totals=False, **keys)
    assert cells["not asked"] == approx(0.6, abs=1e-3)


def test_a_few_more_answers_than_expected_refute_nothing():
    rows = [("No", None, 540), ("Yes", "daily", 180), ("Yes", "quit", 180)]
    cells, _ = shares(survey(*rows, (None, "quit", 50), (None, None, 50)), ["now"])
    assert cells["not asked"] == approx(0.6)


def test_an_amount_whose_condition_is_lost():
    frame = LOSSES["each is lost by itself"].assign(site="a")
    frame["cost"] = frame["now"].map({"daily": 2000.0, "quit": 1000.0})
    frame = pd.concat([frame, frame.assign(site="b")])
    codes = {"cost": {"asked_if": {"ever": "Yes"}}}
    found = etl.crosstab(frame, "site", count="n", outcome="cost", codes=codes, check_totals=False)
    means = found.outcome.query("statistic == 'mean'")["estimate"]
    assert means.tolist() == approx([0.4 * 1300] * 2, rel=2e-3)


def test_amounts_with_no_gaps_are_all_used():
    rows = [("N", 0.0, 700), ("Y", 1000.0, 100), ("Y", 3000.0, 100), (None, 0.0, 80)]
    frame = survey(*rows, (None, 5000.0, 20), columns=("admitted", "ward"))
    codes = {"ward": {"asked_if": {"admitted": "Y"}}}
    found = etl.crosstab(frame, "admitted", count="n", outcome="ward", codes=codes)
    assert found.outcome.query("statistic == 'total'")["estimate"].sum() == approx(500_000)


@pytest.mark.parametrize("is_nested", [False, True])
def test_a_question_that_rests_on_two_columns_outside_the_table(is_nested):
    """One known No shows that it was not asked, but it takes two known Yes to show that it was."""
    rng = np.random.default_rng(0)
    truth = pd.DataFrame(rng.random((20_000, 3)) < 0.6, columns=["a", "b", "q"])
    frame = truth.replace({True: "Y", False: "N"}).mask(rng.random(truth.shape) < 0.2)
    frame["q"] = frame["q"].where(asked := truth["a"] & truth["b"])
    codes = {"q": {"asked_if": {"a": "Y", "b": "Y"}}}
    if is_nested:
        frame["b"] = frame["b"].where(truth["a"])
        codes = {"q": {"asked_if": {"b": "Y"}}, "b": {"asked_if": {"a": "Y"}}}
    cells, _ = shares(frame.assign(n=1), ["q"], codes=codes, check_totals=False)
    assert cells["not asked"] == approx(1 - asked.mean(), abs=0.006)


def test_a_skip_code_is_no_level_and_an_answer_that_was_not_asked_is_noted(tmp_path):
    frame = survey(
        ("No", "N/A", 200), ("No", "quit", 12), ("Yes", "daily", 60), ("Yes", "quit", 128)
    )
    cells, found = shares(frame, ["now"])
    assert cells == approx({"daily": 0.15, "quit": 0.32, "not asked": 0.53})
    assert any("12 records" in note and "not asked" in note for note in found.notes)


def test_questions_may_nest_and_have_several_conditions():
    columns = ("sex", "ever", "now", "brand")
    frame = survey(
        ("F", "No", None, None, 100),
        ("M", "No", None, None, 100),
        ("F", "Yes", "quit", None, 50),
        ("M", "Yes", "daily", None, 40),
        ("F", "Yes", "daily", "A", 15),
        ("F", "Yes", "daily", "B", 30),
        ("F", "Yes", "some", "A", 15),
        ("F", "Yes", "some", "B", 30),
        ("F", "Yes", "some", None, 20),
        columns=columns,
    )
    codes = {**SMOKERS, "brand": {"asked_if": {"now": ["daily", "some"], "SEX": "F"}}}
    cells, _ = shares(frame, ["brand"], codes=codes)
    expected = {"A": 110 / 400 / 3, "B": 110 / 400 * 2 / 3, "not asked": 290 / 400}
    assert cells == approx(expected, abs=5e-4)


def test_the_condition_may_be_a_group():
    cells = shares(survey(), ["now"], by="ever", overall=True)[1].estimates
    assert cells.query("overall")["estimate"].tolist() == approx([0.15, 0.35, 0.5])


@pytest.mark.parametrize("keys", [{}, {"auxiliary": "sex"}], ids=["plain", "chain"])
def test_a_tilt_moves_the_gaps_of_those_who_were_asked(keys):
    rows = [("No", None, 2000), ("Yes", "daily", 500), ("Yes", "quit", 500), ("Yes", None, 1000)]
    frame = pd.concat([survey(*rows).assign(sex=each) for each in "FM"])
    tilt = {"variable": "now", "level": "daily", "odds": 3}
    found = shares(frame, ["now"], tilt=tilt, check_totals=False, **keys)[1].sensitivity
    assert found["estimate"].tolist() == approx([1250 / 4000, 750 / 4000, 0.5], abs=1e-3)


def stays():
    """A fifth are admitted. The ward's charge is 1,000 or 3,000, and a fifth of those are gaps."""
    rows = [("N", np.nan, 800), ("Y", 1000.0, 80), ("Y", 3000.0, 80), ("Y", np.nan, 40)]
    return survey(*rows, columns=("admitted", "ward"))


def test_an_amount_is_zero_for_those_not_asked():
    with pytest.raises(DataError, match=r'codes\.ward\.asked_if = \{ ?admitted = "Y" ?\}'):
        etl.crosstab(stays(), "admitted", count="n", outcome="ward")
    codes = {"ward": {"asked_if": {"admitted": "Y"}}}
    found = etl.crosstab(stays(), "admitted", count="n", outcome="ward", codes=codes)
    totals = found.outcome.query("statistic == 'total'")["estimate"]
    assert totals.tolist() == approx([0, 400_000], rel=0.005)
    assert found.fit["n_complete"].item() == 960


def test_a_latent_model_takes_a_variable_that_was_not_asked():
    rng = np.random.default_rng(2)
    truth = rng.random(6000) < 0.6
    frame = pd.DataFrame({name: truth ^ (rng.random(6000) < 0.1) for name in "abc"})
    admitted = rng.random(6000) < np.where(truth, 0.3, 0.6)
    frame["admitted"] = pd.Series(np.where(admitted, "Y", "N")).mask(rng.random(6000) < 0.1)
    ward = np.where(rng.random(6000) < 0.25, "icu", "general")
    frame["ward"] = pd.Series(ward).where(admitted & (rng.random(6000) < 0.8))
    with pytest.raises(DataError, match="asked_if"):
        etl.latent(frame, list("abc"), variables=["admitted", "ward"])
    codes = {"ward": {"asked_if": {"admitted": "Y"}}}
    found = etl.latent(frame, list("abc"), variables=["admitted", "ward"], codes=codes)
    cells = found.estimates.groupby(["admitted", "ward"], observed=True)["estimate"].sum()
    assert cells["Y", "icu"] == approx(np.mean(admitted & (ward == "icu")), abs=0.01)
    assert [cells["N", "icu"], cells["Y", "not asked"]] == approx([0, 0], abs=1e-6)


@pytest.mark.parametrize(
    ("codes", "message"),
    [
        ({"now": {"asked_if": {"now": "daily"}}}, "circle"),
        ({**SMOKERS, "ever": {"asked_if": {"now": "daily"}}}, "circle"),
        ({"now": {"asked_if": {"ever": "Yess"}}}, "not a level of 'ever'"),
        ({"now": {"asked_if": {"ever": []}}}, "no level"),
        ({"now": {"asked_if": {"never": "Yes"}}}, "no column 'never'"),
    ],
)
def test_a_condition_that_cannot_hold_is_refused(codes, message):
    with pytest.raises(JobError, match=message):
        shares(survey(), ["now"], codes=codes)


def test_the_t_model_says_why_it_takes_no_condition():
    with pytest.raises(JobError, match="Leave the others out"):
        etl.impute(records(stays()), ["ward"], codes={"ward": {"asked_if": {"admitted": "Y"}}})
