"""Every use of a number stops at the same codes, and the printed remedy gives the right answer."""

import math
import re
import shlex

import numpy as np
import pandas as pd
import pytest

from emfit.etl import crosstab, diary, impute
from emfit.etl.errors import DataError, JobError
from support.jobs import emfit
from support.warehouse import SERVERS, on

RANDOM = np.random.default_rng(3)
N = 400
GROUP = np.arange(N) % 2
AMOUNTS = RANDOM.lognormal(7, 0.8, N).round(2)
DAYS = np.where(RANDOM.random(N) < 0.6, 0, RANDOM.integers(1, 31, N))
PULSES = RANDOM.normal(75, 10, N).round()
HALVES = {"low": [-math.inf, 20], "high": [20, math.inf]}


def coded(values, codes):
    """Synthetic: the truth with its gaps, and the same as a file would write it."""
    lost = np.repeat([*codes], [*codes.values()])
    truth = np.r_[np.full(len(lost), np.nan), values[len(lost) :]]
    return truth, np.r_[lost, values[len(lost) :]]


days, written_days = coded(DAYS, {77: 6, 99: 4})
CASES = {
    "nine nines": coded(AMOUNTS, {999_999_998: 6, 999_999_999: 50}),
    "three in one band": coded(AMOUNTS, {99_997: 4, 99_998: 9, 99_999: 31}),
    "rare and negative": coded(AMOUNTS.round(), {-9: 1, -7: 3}),
    "zero for not measured": coded(PULSES, {0: 40}),
    "88 for none": (days, np.where(written_days == 0, 88, written_days)),
}
cut = "codes.x.ranges = { low = [-inf, 20], mid = [20, 80], high = [80, inf] }"
# Each use's command, and a table in which its answer stands.
USES = {
    "outcome": (["crosstab", "g", "--outcome", "x"], "outcome"),
    "measure": (["crosstab", "g", "--set", "measures = x"], "counts"),
    "ranges": (["crosstab", "x", "--set", cut], "estimates"),
    "by": (["crosstab", "g", "--by", "x", "--set", cut], "fit"),
    "impute": (["impute", "x", "z", "--transform", "none"], "estimates"),
}


@pytest.mark.slow
@pytest.mark.parametrize("use", USES)
@pytest.mark.parametrize("case", CASES)
def test_one_remedy_gives_what_a_file_without_codes_gives(tmp_path, case, use):
    (command, *options), table = USES[use]

    def run(name, x, *more):
        pd.DataFrame({"g": GROUP, "x": x, "z": PULSES[::-1]}).to_csv(
            tmp_path / "a.csv", index=False
        )
        return emfit(command, tmp_path / "a.csv", *options, *more, "--out", tmp_path / name)

    truth, written = CASES[case]
    assert run("clean", truth).code == 0
    refused = run("coded", written)
    assert refused.code == 3
    finished = run("coded", written, *shlex.split(re.search("that is: (.*)", refused.err)[1]))
    assert finished.code == 0, finished.err
    clean, mended = (pd.read_csv(tmp_path / each / f"a_{table}.csv") for each in ("clean", "coded"))
    columns = clean.columns.difference(["run_id"])
    pd.testing.assert_frame_equal(clean[columns], mended[columns])


@on("duckdb", "sqlite", *SERVERS)
@pytest.mark.parametrize("kind", ["INTEGER", "VARCHAR(9)"])
def test_recode_on_every_database(warehouse, kind):
    rows = list(zip(GROUP.tolist(), CASES["88 for none"][1].astype(int).tolist(), strict=True))
    warehouse.create("t", f"g INTEGER, x {kind}, y {kind}", [(g, x, x) for g, x in rows])
    job = '[analysis.a]\nmodel = "crosstab"\nsource = "t"\nvariables = "g"\n'
    job += 'outcome = "x"\nmeasures = "y"\n'
    for name in "yx":
        message = warehouse.write(job).fail(3)
        assert f"'{name}' holds 77, 88, 99" in message
        job += "".join(re.findall(r"(?m)^  .*\n", message))
    warehouse.write(job).run()
    means = warehouse.sql("SELECT naive FROM a_outcome WHERE statistic = 'mean' ORDER BY g")
    assert [mean for (mean,) in means] == pytest.approx(pd.Series(days).groupby(GROUP).mean())


def test_a_word_can_be_recoded_and_is_named_with_the_numbers():
    frame = pd.DataFrame({"g": GROUP, "x": np.where(DAYS == 0, "None", DAYS.astype(str))})
    frame.loc[:5, "x"] = ["Refused"] * 3 + ["99"] * 3
    codes = {"recode": {"none": 0}}
    with pytest.raises(DataError, match=r'unknown = \[99, "Refused"\]'):
        crosstab(frame, "g", outcome="x", codes={"x": codes})
    found = crosstab(frame, "g", outcome="x", codes={"x": codes | {"unknown": [99, "Refused"]}})
    means = found.outcome.query("statistic == 'mean'")["naive"]
    assert means.tolist() == pytest.approx(pd.Series(DAYS[6:]).groupby(GROUP[6:]).mean())


def test_recode_from_python_and_its_mistakes():
    frame = pd.DataFrame({"x": [1, 2, 88, 0]})
    found = crosstab(frame, "x", codes={"x": {"recode": {88: 0}}}).estimates
    assert dict(zip(found["x"], found["estimate"], strict=True)) == pytest.approx(
        {"0": 0.5, "1": 0.25, "2": 0.25}
    )
    with pytest.raises(JobError, match="Keep one"):
        crosstab(frame, "x", codes={"x": {"recode": {88: 0}, "unknown": 88}})
    with pytest.raises(JobError, match="takes only `recode`"):
        impute(frame, "x", codes={"x": {"levels": [1, 2]}})


def test_codes_in_rows_that_are_left_out_do_not_stop():
    frame = pd.DataFrame({"g": GROUP, "x": np.r_[[999] * 30, DAYS[30:]], "who": "adult"})
    frame.loc[:29, "who"] = "child"
    frame.loc[30:99, "who"] = "elder"
    codes = {"x": {"ranges": HALVES}, "who": {"exclude": "child"}}
    assert crosstab(frame, ["x", "who"], codes=codes).rows_excluded == 30


@pytest.mark.parametrize(
    ("codes", "expected"),
    [
        ({"ranges": {"young": [0, 30], "old": [30, 99]}, "unknown": 999}, ["young", "old", None]),
        ({"levels": {"b": [20, 25], "a": [40]}, "exclude": 999}, ["b", "a"]),
        ({"recode": {25: 20}, "unknown": 999}, [20, 40, None]),
    ],
)
def test_codes_on_a_by_column(codes, expected):
    frame = pd.DataFrame({"age": np.repeat([20, 25, 40, 999], [40, 60, 200, 100]), "g": GROUP})
    found = crosstab(frame, "g", by="age", codes={"age": codes}, overall=True).fit
    groups = found[~found["overall"]]
    assert [None if pd.isna(each) else each for each in groups["age"]] == expected
    assert groups["n"].tolist() == [100, 200, 100][: len(expected)]
    assert found["n"].iloc[-1] == groups["n"].sum()


def test_the_unknown_of_an_analysis_leaves_its_groups_alone():
    frame = pd.DataFrame({"area": np.repeat(["R", "U"], 60), "belt": ["N", "Y", "U"] * 40})
    assert crosstab(frame, "belt", by="area", unknown="U").fit["area"].tolist() == ["R", "U"]


def test_ranges_on_the_by_column_of_other_models():
    age = np.arange(N) % 40
    keys = {"by": "age", "codes": {"age": {"ranges": HALVES}}}
    named = pd.Categorical(np.where(age < 20, "low", "high"), ["low", "high"], ordered=True)
    rows = pd.DataFrame({"id": range(N), "age": age, "x": PULSES})
    found, expected = impute(rows, "x", **keys), impute(rows.assign(age=named), "x", by="age")
    in_order = expected.estimates.sort_values("age", ascending=False, kind="stable")
    assert found.estimates["age"].tolist() == in_order["age"].tolist()
    assert found.estimates["estimate"].tolist() == pytest.approx(in_order["estimate"].tolist())
    calls = pd.DataFrame({"id": range(90), "often": ["weekly", "weekly", "monthly"] * 30})
    design = {"respondent": "id", "frequency": "often", "window_days": 7}
    design["classes"] = {"weekly": 7, "monthly": 28}
    expected = diary(calls, rows.assign(age=named), by="age", **design)
    pd.testing.assert_frame_equal(
        diary(calls, rows, **keys, **design).estimates, expected.estimates
    )


@on("duckdb", "sqlite", *SERVERS)
def test_a_ranged_by_column_is_stored_compared_and_joined(warehouse):
    warehouse.create("t", "age INTEGER, g INTEGER", [(at % 45, at % 2) for at in range(90)])
    warehouse.write("""[analysis.a]
        model = "crosstab"
        source = "t"
        variables = "g"
        by = "age"
        codes.age = { ranges = { child = [0, 5], young = [5, 15], old = [15, 99] }, exclude = "child" }
        compare = { over = "age", to = "previous" }
        probabilities = true""").run()  # noqa: E501
    assert set(warehouse.sql("SELECT age, n FROM a_fit")) == {("young", 20), ("old", 60)}
    assert set(warehouse.sql("SELECT age FROM a_contrasts")) == {("old",)}
    joined = emfit("sql", warehouse.path, "--join", "a").out.strip().rstrip(";")
    assert sum(row[-1] for row in warehouse.sql(joined)) == 80


def test_a_files_own_labels_are_shown(tmp_path):
    labels = {-9: "Refused", -6: "No second interview", -5: "Broke off", 1: "Low", 2: "High"}
    frame = pd.DataFrame({"income": np.repeat([*labels], [5, 12, 9, 30, 10])})
    pytest.importorskip("pyreadstat").write_dta(
        frame, tmp_path / "a.dta", variable_value_labels={"income": labels}
    )
    command = ["crosstab", tmp_path / "a.dta", "income", "--unknown", "-9"]
    refused = emfit(*command)
    assert "-6 is 'No second interview', -5 is 'Broke off'" in refused.err
    remedy = shlex.split(re.search("that is: (.*)", refused.err)[1])
    assert "income = 2 is 25% " in emfit(*command, *remedy).out
