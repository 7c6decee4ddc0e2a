"""`emfit profile`, against counts made with pandas."""

import json
import re
from contextlib import nullcontext

import numpy as np
import pandas as pd
import pytest
from sqlalchemy.types import NullType

from emfit.etl.profile.looking import Request, profile
from emfit.etl.sources.reader import Source
from emfit.etl.values.number_codes import codes_among
from support.jobs import emfit
from support.vendors import VENDORS, sent_by, traps
from support.warehouse import HELMET, TARGETS, Warehouse, on

pytestmark = pytest.mark.slow

TYPES = """record_id INTEGER, site VARCHAR(20), belt VARCHAR(40), age INTEGER,
    charges DOUBLE PRECISION, admitted DATE, died BOOLEAN, notes VARCHAR(80), unused INTEGER"""


def people(n=600):
    """Synthetic. Belt use goes unrecorded more often in the north, and charges for the young."""
    rng = np.random.default_rng(1)
    site, age = rng.choice(["North", "South", "south "], n), rng.integers(16, 80, n)
    belt = rng.choice(["Y", "N"], n).astype(object)
    lost = rng.random(n) < np.where(site == "North", 0.5, 0.05)
    belt[lost] = rng.choice(np.array(["Belt Use Unknown", None, " "]), lost.sum())
    charges = np.exp(rng.normal(7, 1, n)).round(2).astype(object)
    charges[rng.random(n) < np.where(age < 30, 0.5, 0.05)] = None
    days = pd.Timestamp("2021-03-09") + pd.to_timedelta(np.arange(n) % 300, "D")
    return pd.DataFrame(
        {
            "record_id": 731_001 + np.arange(n),
            "site": site,
            "belt": pd.Series(belt, dtype=object),
            "age": np.where(np.arange(n) % 40 == 0, 999, age),
            "charges": charges,
            "admitted": days.strftime("%Y-%m-%d"),
            "died": rng.random(n) < 0.2,
            "notes": [f"Seen by Quill{at}, driver unknown" for at in range(n)],
            "unused": None,
        }
    )


def loaded(warehouse):
    return warehouse.create("people", TYPES, people().astype(object).to_numpy().tolist())


def look(*arguments):
    finished = emfit("profile", *arguments, "--json")
    assert finished.code == 0, finished.err
    found = json.loads(finished.out)
    return found | {"columns": {each["name"]: each for each in found["columns"]}}


def saved(folder, frame, **options):
    pd.DataFrame(frame).to_csv(folder / "a.csv", index=False, **options)
    return folder / "a.csv"


def pairs(entries):
    return {each["value"]: each["records"] for each in entries}


def check_people(found):
    frame, columns = people(), found["columns"]
    gaps = pd.DataFrame(
        {
            "belt": ~frame.belt.isin(["Y", "N"]),
            "age": frame.age == 999,
            "charges": frame.charges.isna(),
        }
    )
    kinds = "identifier category category number number date category text empty"
    assert [each["kind"] for each in columns.values()] == kinds.split()
    assert {n: c["gaps"] for n, c in columns.items() if c["gaps"]} == {**gaps.sum(), "unused": 600}
    assert pairs(columns["belt"]["levels"]) == frame.belt[~gaps.belt].value_counts().to_dict()
    assert {n: pairs(c["suspects"]) for n, c in columns.items() if c["suspects"]} == {
        "belt": {"Belt Use Unknown": (frame.belt == "Belt Use Unknown").sum()},
        "age": {999: 15},
    }
    ends = frame.charges.astype(float).agg(["min", "median", "max"]).to_dict()
    assert columns["charges"]["range"] == pytest.approx(ends, rel=0.011)
    assert columns["age"]["range"]["max"] == 79
    assert columns["admitted"]["range"] == {"min": "2021-03", "median": "2021-08", "max": "2022-01"}
    expected = {tuple(gaps.columns[list(key)]): n for key, n in gaps.value_counts().items()}
    assert {tuple(each["gaps"]): each["records"] for each in found["patterns"]} == expected
    is_north = frame.site == "North"
    by_site = [gaps[is_north].sum().to_dict(), gaps[~is_north].sum().to_dict()]
    assert [group["gaps"] for group in found["groups"]] == by_site
    belt, age, charges = (test["predictors"] for test in found["tests"])
    assert ([each["column"] for each in belt + charges], age) == (["site", "age"], [])
    assert belt[0]["share_there"] == pytest.approx(gaps.belt[is_north].mean())
    young = (frame.age <= charges[0]["up_to"]) & ~gaps.age
    assert charges[0]["share_there"] == pytest.approx(gaps.charges[young].mean())
    assert found["p_value"] < 1e-10


@on(*TARGETS, "mysql")
def test_every_database_gives_the_counts(warehouse, monkeypatch):
    monkeypatch.chdir(loaded(warehouse).folder)
    check_people(look("people", "--db", warehouse.url, "--by", "site"))


@pytest.mark.parametrize("options", [{}, {"sep": ";", "decimal": ","}], ids=["plain", "German"])
def test_a_file_gives_the_counts(tmp_path, options):
    frame = people().astype({"charges": float})
    check_people(look(saved(tmp_path, frame, **options), "--by", "site"))


@pytest.mark.parametrize("vendor", VENDORS)
def test_four_scans_that_meet_no_vendors_trap(vendor, tmp_path):
    job = loaded(Warehouse("duckdb", tmp_path)).write(HELMET).job()

    def read(reader):
        profile(Request("people", by=["site"]), lambda roles: nullcontext(reader))

    sent = sent_by(read, job, ["people"], vendor)
    assert [why for query in sent for why in traps(query, vendor)] == []
    assert sum("GROUP BY" in str(query) for query in sent) == 4


@on("sqlite", "postgresql")
def test_more_columns_than_one_scan_takes(warehouse, monkeypatch):
    cells = np.random.default_rng(0).choice(np.array([1, 2, None]), (30, 320))
    warehouse.create("wide", ", ".join(f"c{at} INTEGER" for at in range(320)), cells.tolist())
    monkeypatch.chdir(warehouse.folder)
    monkeypatch.setattr("emfit.etl.profile.gaps._SUMS", 0)
    found, gaps = look("wide", "--db", warehouse.url, "--by", "c0"), pd.isna(cells)
    assert [column["gaps"] for column in found["columns"].values()] == gaps.sum(0).tolist()
    assert [*found["groups"][0]["gaps"].values()] == gaps[cells[:, 0] == 1].sum(0).tolist()
    rows = [[f"c{at}" for at in np.flatnonzero(row)] for row in gaps]
    assert len(found["patterns"]) == 8
    assert all(pattern["gaps"] in rows for pattern in found["patterns"])
    assert len(found["tests"]) == 10


ODD_TYPES = {
    "duckdb": {"INTEGER[]": "'[1]'", "BLOB": "'a'", "ENUM('a')": "'a'", "TIMESTAMPTZ": "now()"},
    "postgresql": {"json": "'{}'", "bytea": "'a'", "interval": "'1 day'", "real": "1.5"},
    "mariadb": {"BIT(1)": "1", "BLOB": "x'ff'", "YEAR": "2020", "TIME": "'10:00'", "FLOAT": "1.5"},
}


@on(*ODD_TYPES)
def test_a_column_of_any_type_has_its_gaps_counted(warehouse, monkeypatch):
    types = ODD_TYPES[warehouse.kind] | {"DECIMAL(8, 2)": "2.25", "CHAR(3)": "'a'"}
    warehouse.sql(
        f"CREATE TABLE t ({', '.join(f'c{at} {kind}' for at, kind in enumerate(types))})",
        *[f"INSERT INTO t VALUES ({', '.join(types.values())})"] * 2,
        "INSERT INTO t (c0) VALUES (NULL)",
    )
    monkeypatch.chdir(warehouse.folder)
    found = look("t", "--db", warehouse.url)
    assert [column["gaps"] for column in found["columns"].values()] == [1] * len(types)
    assert [pattern["records"] for pattern in found["patterns"]] == [2, 1]


@on("sqlite")
def test_words_among_sqlites_numbers(warehouse, monkeypatch):
    rows = [[20 + at % 50] for at in range(100)] + [["refused"]] * 4 + [[""], [None]]
    monkeypatch.chdir(warehouse.create("t", "age INTEGER", rows).folder)
    age = look("t", "--db", warehouse.url)["columns"]["age"]
    assert (age["kind"], age["gaps"], age["range"]["max"]) == ("number", 6, 69)


def test_a_marker_in_most_rows_does_not_hide_that_a_column_is_a_number(tmp_path):
    column = look(saved(tmp_path, {"kg": [*range(40, 160), *[".U"] * 500]}))["columns"]["kg"]
    assert (column["kind"], column["gaps"], column["range"]["max"]) == ("number", 500, 159)


def test_suspects_among_measurements_are_those_that_an_analysis_finds(tmp_path):
    rng, n = np.random.default_rng(0), 20_000
    clean = {
        "even": rng.uniform(0, 1_000, n).round(1),
        "percent": rng.uniform(0, 99, n).round(1),
        "cents": rng.uniform(0, 100, n).round(2),
        "signed": rng.normal(0, 3, n).round(1),
        "skewed": rng.lognormal(6, 1.5, n).round(),
        "wide": rng.integers(0, 10_000, n),
    }
    codes = {"even": 9999, "percent": 999.9, "cents": -9, "signed": 99, "skewed": 999, "wide": -1}
    is_coded = np.arange(n) % 25 == 0
    coded = {f"{name}_coded": np.where(is_coded, codes[name], clean[name]) for name in codes}
    columns = look(saved(tmp_path, clean | coded))["columns"]
    for name, values in (clean | coded).items():
        expected = codes_among(values * 1.0, values * 1.0, np.ones(n))
        assert bool(expected) == (name in coded)
        assert pairs(columns[name]["suspects"]) == expected, name


def test_values_past_the_commonest_are_still_counted(tmp_path):
    amounts = np.random.default_rng(0).integers(-50_000, 900_000, 9_000)
    frame = {"amount": [*amounts, None], "words": [f"a {at // 2}" for at in range(9_001)]}
    amount, words = look(saved(tmp_path, frame))["columns"].values()
    assert (amount["gaps"], amount["distinct"]) == (1, len(set(amounts)))
    ends = {"min": amounts.min(), "median": np.median(amounts), "max": amounts.max()}
    assert amount["range"] == pytest.approx(ends, rel=0.011)
    assert (words["kind"], words["gaps"], words["distinct"]) == ("text", 0, 4_501)


def test_counted_rows_give_what_their_records_give(tmp_path):
    frame = people()[["site", "belt", "died"]]
    counted = saved(tmp_path, frame.value_counts(dropna=False).reset_index(name="n"))
    assert "--count n" in emfit("profile", counted).out
    assert look(counted, "--count", "n", "--by", "died") == look(
        saved(tmp_path, frame), "--by", "died"
    )


def test_amounts_that_run_up_to_a_code_are_not_suspects(tmp_path):
    amounts = np.r_[np.arange(0.99, 1000, 0.25).round(2), [998, 999] * 2]
    assert look(saved(tmp_path, {"amount": amounts}))["columns"]["amount"]["suspects"] == []


def test_settled_codes_are_no_longer_suspects(tmp_path):
    path = saved(tmp_path, people())
    found = look(path, "belt", "age", "--real", "BELT=Belt Use Unknown", "--unknown", "999,16")
    belt, age = found["columns"].values()
    assert belt["suspects"] == age["suspects"] == []
    assert "Belt Use Unknown" in pairs(belt["levels"])
    assert age["gaps"] == people().age.isin([16, 999]).sum()


@pytest.mark.parametrize("options", [[], ["--json"], ["--by", "notes"], ["--by", "admitted,belt"]])
def test_no_id_or_rare_text_is_printed(tmp_path, options):
    frame = people().assign(
        serial=np.arange(600) * 3 + 731_001,
        member=[f"ZX{at // 2}" for at in range(600)],
        last_name=["Quillan", "Quilter", "Quillby"] * 200,
        born="1931-07-19",
    )
    frame.loc[:1, "belt"] = ["Refused, ask Quilliam", "Quillon's harness"]
    finished = emfit("profile", saved(tmp_path, frame), *options, "--save-job", tmp_path / "a.toml")
    assert finished.code == 0, finished.err
    assert not re.search(r"Quil|\b73\d,?\d{3}|ZX|07-19|03-09", finished.out + finished.err)


def test_a_spreadsheets_margins_are_not_columns(tmp_path):
    (tmp_path / "a.csv").write_text(",a,b,\n" + ",Y,1,\n,N,,\n" * 5)
    assert list(look(tmp_path / "a.csv")["columns"]) == ["a", "b"]


def test_totals_are_a_warning(tmp_path):
    rows = {"site": ["Kent", "York", "Total"], "belt": ["Y", "N", None], "k": [10, 20, 30]}
    (warning,) = look(saved(tmp_path, rows), "--count", "k")["warnings"]
    assert "totals" in warning


@pytest.mark.parametrize(
    ("options", "code", "words"),
    [
        (["blet"], 2, "Did you mean 'belt'"),
        (["--by", "sit"], 2, "Did you mean 'site'"),
        (["--by", "record_id"], 2, "would list its ids"),
        (["--real", "agee=999"], 2, "Did you mean 'age'"),
        (["--count", "charges"], 3, "is NULL in"),
        (["--count", "site"], 3, "other than numbers"),
        (["--db", "a.duckdb"], 2, "the source is a file"),
        (["--replace"], 2, "no effect without --save-job"),
        (["--save-job", "a.txt"], 2, "ends in .toml"),
        (["notes", "--save-job", "a.toml"], 3, "no job to draft"),
    ],
)
def test_mistakes(tmp_path, monkeypatch, options, code, words):
    monkeypatch.chdir(tmp_path)
    finished = emfit("profile", saved(tmp_path, people()), *options)
    assert (finished.code, words in finished.err) == (code, True), finished.err


@on("duckdb")
def test_an_empty_table(warehouse, monkeypatch):
    monkeypatch.chdir(loaded(warehouse).folder)
    finished = emfit("profile", "SELECT * FROM people WHERE age < 0", "--db", warehouse.url)
    assert (finished.code, "is empty" in finished.err) == (3, True)


def confirmed(job):
    job.write_text(re.sub(r"(?m)^# ((codes|unknown)\.)", r"\1", job.read_text("utf-8")), "utf-8")
    finished = emfit("run", job)
    assert finished.code == 0, finished.err
    return finished


@pytest.mark.parametrize(
    ("columns", "model"),
    [
        ("", "crosstab"),
        ("belt site", "crosstab"),
        ("belt age notes", "crosstab"),
        ("age charges", "t"),
    ],
)
def test_the_draft_stops_until_its_codes_are_confirmed(tmp_path, columns, model):
    job = tmp_path / "a.toml"
    arguments = [saved(tmp_path, people()), *columns.split(), "--by", "died", "--save-job", job]
    assert "Confirm the codes" in emfit("profile", *arguments).out
    assert "missing markers" in emfit("run", job).err
    assert f"({model})" in confirmed(job).out
    assert "already exists" in emfit("profile", *arguments).err


def test_a_value_cannot_break_out_of_the_drafts_comments(tmp_path):
    frame = {'a "b"': ["Y\nseed = 'x'", "N\x1b[2J", 'unknown\n"x"', "Not applicable"] * 20}
    finished = emfit("profile", saved(tmp_path, frame), "--save-job", tmp_path / "a.toml")
    assert "\x1b" not in finished.out
    assert "Excluded 20 rows." in confirmed(tmp_path / "a.toml").out


@on("postgresql")
def test_the_draft_of_a_query_runs(warehouse):
    job, query = loaded(warehouse).path, "SELECT belt, site FROM people WHERE age < :most"
    options = ["--db", warehouse.url, "--param", "most=50", "--unknown", "Belt Use Unknown"]
    assert "Check it" in emfit("profile", query, *options, "--save-job", job).out
    assert warehouse.run().analyses[0].rows_used == (people().age < 50).sum()


def test_fars_goes_from_a_profile_to_an_estimate_in_two_commands(shared_data, project):
    path = shared_data / "fars_2020_motorcycle_helmet.csv"
    arguments = [path, "HELM_USENAME", "--real", "Helmet, Unknown if DOT-Compliant"]
    assert emfit("profile", *arguments, "--save-job", project.path).code == 0
    confirmed(project.path)
    project.database = project.folder / "job.duckdb"
    estimates = project.table("job_estimates").set_index("HELM_USENAME").estimate
    codes = pd.read_csv(path).HELM_USE
    assert estimates["No Helmet"] == pytest.approx((codes[codes < 20] == 17).mean())


def test_the_draft_of_every_real_file_runs(shared_data, tmp_path):
    paths = [path for path in shared_data.iterdir() if path.suffix != ".md"]
    assert paths
    for path in paths:
        job = tmp_path / f"{path.name}.toml"
        finished = emfit("profile", path, "--save-job", job)
        assert finished.code == 0, finished.err
        confirmed(job)


def test_the_draft_says_why_it_leaves_out_a_column_of_suspect_codes(tmp_path):
    frame = pd.DataFrame({"arrival": [0, 0, 9, 9] * 50, "helmet": ["Y", "N", "N", "Y"] * 50})
    job = tmp_path / "a.toml"
    emfit("profile", saved(tmp_path, frame), "arrival", "helmet", "--save-job", job)
    assert "not categories with two known levels: arrival." in job.read_text()


def test_neighbouring_codes_and_large_levels_are_counted_apart(tmp_path):
    income = np.r_[np.random.default_rng(0).lognormal(8, 1, 260).round(), [999_999_998] * 15]
    frame = {"income": np.r_[income, [999_999_999] * 125], "month": [202401, 202402] * 200}
    frame["smokes"] = ["Not@All", "ann@example.org"] * 200
    income, month, smokes = look(saved(tmp_path, frame))["columns"].values()
    assert pairs(income["suspects"]) == {999_999_998: 15, 999_999_999: 125}
    assert pairs(month["levels"]) == {202401: 200, 202402: 200}
    assert pairs(smokes["levels"]) == {"Not@All": 200, None: 200}


@on("duckdb", "sqlite", "postgresql", "mariadb")
@pytest.mark.parametrize("is_declared", [True, False], ids=["text", "no type"])
def test_the_median_is_of_every_value_whatever_the_type(warehouse, monkeypatch, is_declared):
    amounts = np.random.default_rng(0).lognormal(10, 1, 6_000).round(2)
    kind, gap = ("VARCHAR(20)", "unknown") if is_declared else ("DOUBLE PRECISION", None)
    rows = [[str(x) if is_declared else x, "a"] for x in amounts.tolist()] + [[gap, "b"]] * 50
    monkeypatch.chdir(warehouse.create("t", f"charges {kind}, g VARCHAR(1)", rows).folder)
    if not is_declared:  # as from a driver that does not know the type
        monkeypatch.setattr(Source, "is_numeric", lambda *_: None)
        monkeypatch.setattr(Source, "type_of", lambda *_: NullType())
    charges = look("t", "--db", warehouse.url)["columns"]["charges"]
    ends = {"min": amounts.min(), "median": np.median(amounts), "max": amounts.max()}
    assert (charges["gaps"], charges["range"]) == (50, pytest.approx(ends, rel=0.011))


def test_a_skipped_question_is_reported_and_drafted(project):
    """Synthetic: 40% ever smoked, and half of those who say do so daily."""
    rows = [("No", None)] * 300 + [("Yes", "Daily"), ("Yes", "Never")] * 90 + [("Yes", None)] * 20
    path = saved(project.folder, pd.DataFrame(rows, columns=["ever", "now"]))
    (test,) = look(path)["tests"]
    assert test["not_asked"] == {"column": "ever", "levels": ["No"], "records": 300}
    assert "ever = No" in emfit("profile", path, "now", "ever", "--save-job", project.path).out
    confirmed(project.path)
    project.database = project.folder / "job.duckdb"
    shares = project.table("job_estimates").groupby("now").estimate.sum().to_dict()
    assert shares == pytest.approx({"Daily": 0.2, "Never": 0.2, "not asked": 0.6})


def test_the_draft_offers_replicate_weights(shared_data, project):
    emfit("profile", shared_data / "nhanes2_brr.csv.gz", "--save-job", project.path)
    job = project.path.read_text("utf-8")
    assert job.count("# weight = ") == job.count('# replicates = {columns = "brr*"') >= 1
    job = re.sub(r'(?s)variables = .*?# (weight = "finalwgt"\n)# (replicates.*?\n).*', r"\1\2", job)
    project.path.write_text(f'{job}variables = "highbp"\n', "utf-8")
    confirmed(project.path)
    project.database = project.folder / "job.duckdb"
    assert project.table("job_estimates").std_error[0] == pytest.approx(0.01444275, rel=1e-4)
