import shlex
import tomllib
from pathlib import Path

import duckdb
import numpy as np
import openpyxl
import pandas as pd
import pyreadstat
import pytest

from emfit.etl.dataframes import crosstab, diary, impute
from emfit.etl.errors import DataError, JobError
from emfit.etl.job.job_file import load_job
from emfit.etl.job.oneshot import OneShot
from support.jobs import emfit

pytestmark = pytest.mark.slow

# The National Crime Survey table in Schafer (1997), and its published estimates.
CRIME = {"NN": 392, "NY": 55, "YN": 76, "YY": 38, "NU": 33, "YU": 9, "UN": 31, "UY": 7, "UU": 115}
ESTIMATES = [0.69712335, 0.09863044, 0.13578303, 0.06846318]
CROSSTAB = ["crosstab", "crime.csv", "first", "second", "--unknown", "U"]
DIARY = shlex.split(
    "--respondent id --frequency planned --classes weekly=7,monthly=28 --window-days 7"
)


@pytest.fixture(autouse=True)
def in_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def crime():
    rows = [tuple(cell) for cell, n in CRIME.items() for _ in range(n)]
    frame = pd.DataFrame(rows, columns=["first", "second"])
    frame.to_csv("crime.csv", index=False)
    return frame


@pytest.fixture
def calls():
    """With 100 on the roster, weekly is 20 / 100, and monthly 10 / (100 × 7/28)."""
    return pd.DataFrame({"id": range(30), "planned": ["weekly"] * 20 + ["monthly"] * 10})


@pytest.fixture
def stays():
    random = np.random.default_rng(1)
    days = random.normal(10, 2, 200).round(2)
    frame = pd.DataFrame({"days": days, "score": (2 * days + random.normal(0, 1, 200)).round(2)})
    frame.loc[::5, "score"] = np.nan
    return frame


def succeed(*arguments):
    finished = emfit(*arguments)
    assert finished.code == 0, finished.err
    return finished


def result(*arguments):
    succeed(*arguments, "--out", "result.csv", "--replace")
    return pd.read_csv("result.csv")


def table(database, name):
    with duckdb.connect(database) as connection:
        return connection.table(name).df().drop(columns="run_id")


def test_crosstab_prints_and_writes_nothing(crime, tmp_path):
    assert "69.7%" in succeed(*CROSSTAB).out
    assert [path.name for path in tmp_path.iterdir()] == ["crime.csv"]


def test_crosstab_from_an_untidy_workbook(crime):
    book = openpyxl.Workbook()
    for row in [["Visits"], [], [" First", "SECOND "], [], *crime.to_numpy().tolist()]:
        book.active.append(row)
    book.active["A5"] = " n "
    book.save("crime.xlsx")
    found = result("crosstab", "crime.xlsx", "first", "second", "--unknown", "U")
    assert list(found["estimate"]) == pytest.approx(ESTIMATES, abs=1e-7)


def test_a_code_matches_in_a_column_that_also_holds_words():
    Path("a.csv").write_text("belt;x\n5,0;a\n5;a\n17,0;a\nrefused;a\nNA;a\n")
    levels = "codes.belt.levels = { Y = [5], N = [17] }"
    found = result("crosstab", "a.csv", "belt", "--unknown", "refused", "--set", levels)
    assert list(found["estimate"]) == pytest.approx([2 / 3, 1 / 3])


def test_the_advice_of_an_error_can_be_followed(crime):
    arguments = ["crosstab", "crime.csv", "first,second"]
    refused = emfit(*arguments)
    assert refused.code == 3
    assert refused.err.endswith("--unknown first=U --unknown second=U\n")
    arguments += refused.err.split()[-4:]
    assert list(result(*arguments)["estimate"]) == pytest.approx(ESTIMATES, abs=1e-7)


def test_advice_with_awkward_values_is_given_as_a_line(crime):
    crime.replace("U", "not known").to_csv("crime.csv", index=False)
    arguments = CROSSTAB[:4]
    refused = emfit(*arguments)
    arguments += shlex.split(refused.err[refused.err.index("--set") :])
    assert list(result(*arguments)["estimate"]) == pytest.approx(ESTIMATES, abs=1e-7)


def test_advice_that_is_withheld_is_not_given_as_options(crime):
    crime.loc[crime.index[0], "first"] = "Ada Quill"
    crime.to_csv("crime.csv", index=False)
    refused = emfit(*CROSSTAB, "--levels", "N,Y")
    assert "codes.first.unknown = <withheld>" in refused.err
    assert "Quill" not in refused.err


def test_a_cell_named_in_an_error_is_not_taken_for_advice(crime):
    refused = emfit(*CROSSTAB, "--set", "impossible = [{ first = 'N', second = 'Y' }]")
    assert refused.code == 3
    assert "--set 'first" not in refused.err


def test_a_table_in_and_tables_out(crime):
    succeed("load", "crime.csv", "--db", "study.duckdb")
    command = ["crosstab", "crime", *CROSSTAB[2:], "--db", "study.duckdb"]
    succeed(*command)
    with duckdb.connect("study.duckdb") as connection:
        assert connection.sql("SHOW TABLES").fetchall() == [("crime",)]
    for target in ("study.duckdb", "other.duckdb", "other.duckdb"):
        succeed(*command, "--to-db", target)
        estimates = table(target, "crime_estimates")["estimate"]
        assert list(estimates) == pytest.approx(ESTIMATES, abs=1e-7)


def test_all_tables_go_to_a_workbook_or_a_folder(crime, tmp_path):
    succeed(*CROSSTAB, "--out", "all.xlsx", "--name", "visits")
    assert {"visits_fit", "visits_stats"} < set(openpyxl.load_workbook("all.xlsx").sheetnames)
    succeed(*CROSSTAB, "--out", "tables", "--format", "parquet")
    assert (tmp_path / "tables" / "crime_stats.parquet").exists()


def test_a_saved_job_gives_the_same_tables_from_anywhere(crime, tmp_path, monkeypatch):
    crime.rename(columns={"first": 'it\'s "1"'}).to_csv("crime.csv", index=False, sep=";")
    command = ["crosstab", "crime.csv", 'it\'s "1"', "second", "--unknown", "U", "--levels", "Y,N"]
    command += ["--add", "0.5", "--delimiter", ";", "--set", "method=em"]
    succeed(*command, "--set", "tilt = {variable = 'second', level = 'N', odds = [2]}",
            "--to-db", "once.duckdb", "--save-job", "jobs/crime.toml")  # fmt: skip
    tables = ["crime_estimates", "crime_fit", "crime_sensitivity"]
    before = [table("once.duckdb", name) for name in tables]
    monkeypatch.chdir(tmp_path.parent)
    succeed("run", tmp_path / "jobs" / "crime.toml")
    for name, expected in zip(tables, before, strict=True):
        pd.testing.assert_frame_equal(table(tmp_path / "once.duckdb", name), expected)


def test_a_saved_job_keeps_its_query_and_parameters(crime):
    succeed("load", "crime.csv", "--db", "study.duckdb")
    query = "SELECT * FROM crime WHERE first <> :gone"
    command = ["crosstab", query, "first", "--db", "study.duckdb", "--param", "gone=U"]
    succeed(*command, "--save-job", "jobs/one.toml")
    succeed("run", "jobs/one.toml")
    assert table("study.duckdb", "crosstab_estimates")["estimate"][0] == pytest.approx(480 / 603)


def test_a_saved_job_holds_no_secret(tmp_path):
    source = "postgresql://ann:p@ss w%25rd@localhost/crash?sslmode=require&sslpassword=hush"
    target = "mysql://ann@localhost/out?password=quiet"
    settings = {"source": "riders", "variables": ["a"]}
    variables = OneShot.of("crosstab", settings, None, source, target, {}).save(Path("a.toml"))
    assert variables == ["EMFIT_SSLPASSWORD", "EMFIT_PASSWORD", "EMFIT_TARGET_PASSWORD"]
    assert tomllib.loads(Path("a.toml").read_text())["database"] == {
        "url": "postgresql://ann@localhost/crash?sslmode=require&sslpassword=${EMFIT_SSLPASSWORD}",
        "password": "${EMFIT_PASSWORD}",
        "target_url": "mysql://ann@localhost/out",
        "target_password": "${EMFIT_TARGET_PASSWORD}",
    }
    assert load_job("a.toml").analyses["riders"].variables == ["a"]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--set tracee=true", "Did you mean 'trace'"),
        ("--set 'terms=[[a]]'", "line of TOML"),
        ("--set model=t", "chooses the model"),
        ("--set history=true", "without --to-db"),
        ("--exclude frist=X", "Did you mean 'first'"),
        ("--db study.duckdb", "--to-db"),
        ("--to-db crime.csv", "use --out"),
        ("--to-db results", "--to-db is not a database URL"),
        ("--to-db ''", "--to-db is not a database URL"),
        ("--param year=1", "applies to SQL"),
        ("--format csv", "without --out"),
        ("--decimal x", "decimal"),
        ("--out crime.csv --replace", "inputs"),
        ("--out taken.csv", "--replace"),
        ("--out out.tsv", "should be a folder"),
        ("--save-job taken.toml", "--replace"),
        ("--save-job crime.csv --replace", ".toml"),
        ("--name 1x", "cannot name an analysis"),
    ],
)
def test_bad_usage(crime, flags, message):
    for taken in ("taken.csv", "taken.toml"):
        Path(taken).write_text("mine")
    refused = emfit(*CROSSTAB, *shlex.split(flags))
    assert (refused.code, refused.out) == (2, "")
    assert message in refused.err


def test_a_table_needs_a_database():
    refused = emfit("crosstab", "riders", "a", "--to-db", "out.duckdb")
    assert (refused.code, "--db" in refused.err) == (2, True)


@pytest.mark.parametrize(
    ("command", "missing"),
    [
        ("crosstab crime first --db nope.duckdb", "nope.duckdb"),
        ("crosstab nope.sql first --db study.duckdb", "nope.sql"),
        ("load crime.csv --db nope/study.duckdb", "nope"),
    ],
)
def test_a_missing_file_is_named_in_full_and_no_job_file_is_blamed(crime, command, missing):
    succeed("load", "crime.csv", "--db", "study.duckdb")
    refused = emfit(*command.split())
    assert refused.code == 2
    assert str(Path.cwd() / missing) in refused.err
    assert "job file" not in refused.err


def test_load_names_its_option_for_a_bad_url(crime):
    assert "--db is not a database URL" in emfit("load", "crime.csv", "--db", "crime.csv").err


def test_diary_from_two_sheets(calls):
    with pd.ExcelWriter("week.xlsx") as book:
        calls.to_excel(book, sheet_name="calls", index=False)
        ids = pd.DataFrame({"id": ["007", *range(99)]})
        ids.to_excel(book, sheet_name="roster", index=False)
    found = result(
        "diary", "week.xlsx", "--roster", "week.xlsx", "--roster-sheet", "roster", *DIARY
    )
    assert list(found["estimate"]) == pytest.approx([0.2, 0.4, 0.4])


def test_impute_from_a_file_with_decimal_commas_and_words(stays):
    stays.to_csv("stays.csv", sep=";", decimal=",", na_rep="refused", index=False)
    command = ["impute", "stays.csv", "days", "score"]
    assert "'refused'" in emfit(*command).err
    found = result(*command, "--unknown", "refused", "--df", "inf", "--save-job", "stays.toml")
    # With gaps in one variable alone, the normal model fills in by least squares.
    known = stays.dropna()
    line = np.polynomial.Polynomial.fit(known["days"], known["score"], 1)
    expected = stays["score"].fillna(stays["days"].map(line))
    assert list(found["score"]) == pytest.approx(list(expected), abs=1e-3)
    succeed("run", "stays.toml")
    assert list(table("stays.duckdb", "stays_completed")["score"]) == pytest.approx(found["score"])


def test_impute_takes_bounds_draws_and_linkages(stays):
    pd.concat([stays.assign(linkage=number) for number in (1, 2)]).to_csv("stays.csv", index=False)
    options = ["--bounds", "score=-inf,500", "--imputation", "linkage", "--draws", "model"]
    found = result("impute", "stays.csv", "days", "score", *options, "--save-job", "stays.toml")
    assert found["linkage"].value_counts().tolist() == [len(stays)] * 2
    saved = Path("stays.toml").read_text()
    assert all(words in saved for words in ("-inf", "500", 'draws = "model"'))
    succeed("run", "stays.toml")
    assert "outside its bounds" in emfit("impute", "stays.csv", "score", "--bounds", "0,1").err


def test_the_fars_file_from_one_command(shared_data):
    found = result(
        "crosstab", shared_data / "fars_2020_motorcycle_helmet.csv", "HELM_USE",
        "--unknown", "98,99", "--exclude", "20", "--by", "SEXNAME",
        "--set", "codes.HELM_USE.levels = { N = [17], Y = [5, 16, 19] }",
    )  # fmt: skip
    raw = pd.read_csv(shared_data / "fars_2020_motorcycle_helmet.csv", encoding="latin-1")
    men = raw[(raw["SEXNAME"] == "Male") & raw["HELM_USE"].isin([5, 16, 17, 19])]
    share = found.set_index(["SEXNAME", "HELM_USE"])["estimate"]["Male", "N"]
    assert share == pytest.approx((men["HELM_USE"] == 17).mean())


def test_the_sas_file_from_one_command(shared_data):
    command = ["crosstab", shared_data / "nass_cds_2015_oa.sas7bdat", "manuse"]
    assert "'.U' in 463 rows" in emfit(*command).err
    levels = "codes.manuse.levels = { N = [0, 1], Y = [2, 3, 4, 5, 8, 12, 13, 14, 15, 18] }"
    succeed(*command, "--unknown", ".U", "--set", levels, "--out", "out")
    assert pd.read_csv("out/nass_cds_2015_oa_fit.csv")[["n", "n_complete"]].values.tolist() == [
        [5479, 5479 - 2578 - 463]
    ]


def test_crosstab_of_a_dataframe(crime, tmp_path):
    tables = crosstab(crime.astype("category"), crime.columns, unknown="U")
    assert list(tables.estimates["estimate"]) == pytest.approx(ESTIMATES, abs=1e-7)
    assert tables["fit"]["status"].tolist() == ["ok"]
    from_file = crosstab(tmp_path / "crime.csv", ["first", "second"], unknown=["U"])
    pd.testing.assert_frame_equal(from_file.estimates, tables.estimates)
    assert [path.name for path in tmp_path.iterdir()] == ["crime.csv"]


def test_dataframe_errors_keep_their_kind(crime):
    with pytest.raises(DataError, match="missing marker"):
        crosstab(crime, ["first", "second"])
    with pytest.raises(JobError, match="Did you mean 'unknown'"):
        crosstab(crime, "first", unkown="U")


def test_diary_of_dataframes(calls):
    roster = pd.DataFrame(index=pd.RangeIndex(100, name="id"))
    classes = {"weekly": np.int64(7), "monthly": 28}
    tables = diary(
        calls, roster, respondent="id", frequency="planned", classes=classes, window_days=7
    )
    assert list(tables.estimates["estimate"]) == pytest.approx([0.2, 0.4, 0.4])


@pytest.mark.parametrize("settings", [{}, {"by": "ward"}, {"id": "key", "by": "ward"}])
def test_completed_rows_line_up_with_the_dataframe(stays, settings):
    stays = stays.assign(ward=["b", "a"] * 100, key=[f"k{i}" for i in range(199)] + [7])
    stays = stays.sample(frac=1, random_state=1)
    before = stays.copy()
    completed = impute(stays, ["days", "score"], **settings).completed
    pd.testing.assert_series_equal(completed["days"], stays["days"])
    assert completed["score"].notna().all()
    pd.testing.assert_frame_equal(stays, before)


@pytest.mark.parametrize("command", ["crosstab", "diary", "impute", "load", "export"])
def test_the_example_in_the_help_works(command):
    succeed("demo", ".")
    example = succeed(command, "--help").out.partition("Example:")[2].split("\n\n")[0]
    assert succeed(*shlex.split(example)[1:]).out


@pytest.mark.parametrize("ending", ["sav", "dta"])
def test_a_code_labelled_unknown_is_never_counted_as_an_answer(crime, ending):
    getattr(pyreadstat, f"write_{ending}")(
        crime.map({"N": 1, "Y": 2, "U": 3}.get),
        f"crime.{ending}",
        variable_value_labels={name: {1: "No", 2: "Yes", 3: "Unknown"} for name in crime},
    )
    with pytest.raises(DataError, match="'Unknown'"):
        crosstab(f"crime.{ending}", ["first", "second"])
    found = crosstab(f"crime.{ending}", ["first", "second"], unknown="Unknown")
    assert found.estimates["estimate"].tolist() == pytest.approx(ESTIMATES, abs=1e-7)


def test_records_with_nothing_known_count_in_a_workbook(crime):
    crime.replace("U", None).sort_index(ascending=False).to_excel("crime.xlsx", index=False)
    assert crosstab("crime.xlsx", ["first", "second"]).fit["n"][0] == sum(CRIME.values())


def test_an_ending_that_cannot_be_written_is_not_taken_for_a_folder(crime):
    assert emfit(*CROSSTAB, "--out", "crime.html").code == 2
    assert not Path("crime.html").exists()


def test_options_of_zero_are_given(crime):
    crime.replace({"N": "0", "Y": "1", "U": ""}).to_csv("coded.csv", index=False)
    effect = shlex.split("--exposure first --baseline 0 --event second=1 --seed 0 --add 0")
    finished = emfit("crosstab", "coded.csv", "first", "second", *effect, "--save-job", "job.toml")
    assert finished.code == 0, finished.err
    saved = tomllib.loads(Path("job.toml").read_text())["analysis"]["coded"]
    assert saved["effects"] == [{"exposure": "first", "baseline": 0, "outcome": {"second": 1}}]
    assert (saved["seed"], saved["add"]) == (0, 0)
