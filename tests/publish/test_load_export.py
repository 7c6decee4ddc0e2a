import csv
import datetime as dt
import os
from decimal import Decimal

import duckdb
import openpyxl
import pandas as pd
import pytest

from emfit.etl.errors import DataError, JobError
from emfit.etl.publish.export import workbook
from emfit.etl.publish.export.writing import Destination
from support.jobs import emfit

pytestmark = pytest.mark.slow

RIDERS = "zip;helmet;charges;day;n\n007;Yes;1.234,5;25.01.2024;9007199254740993\n10;None;NA;;\n"
LOADED = [
    ("007", "Yes", 1234.5, dt.date(2024, 1, 25), 9007199254740993),
    ("10", "None", None, None, None),
]
LABELS = ["=1+1", "@SUM(A1)", "+1+1", "-1+1", "<b>", "-9", "x;=1+1"]
JOB = '[analysis.helmet]\nmodel = "crosstab"\nsource = "riders.csv"\nvariables = "helmet"\n'


@pytest.fixture(autouse=True)
def in_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def rows(query):
    with duckdb.connect("study.duckdb") as connection:
        return connection.execute(query).fetchall()


def load(*arguments):
    return emfit("load", *arguments, "--db", "duckdb:///study.duckdb")


def test_load_keeps_every_value(tmp_path):
    (tmp_path / "Riders 2024.csv").write_text(RIDERS)
    assert load("Riders 2024.csv").out == "Loaded 2 rows into riders_2024.\n"
    assert rows("FROM riders_2024") == LOADED


def test_load_run_and_export_on_every_database(warehouse, monkeypatch):
    monkeypatch.chdir(warehouse.folder)
    (warehouse.folder / "riders.csv").write_text(RIDERS.replace("zip", "Zip %: código"), "utf-8")
    for flags in ([], ["--replace"]):
        finished = emfit("load", "riders.csv", "--db", warehouse.url, *flags)
        assert finished.code == 0, finished.err
    loaded = warehouse.table("riders")
    assert loaded.columns[0] == "Zip %: código"
    assert loaded.map(str).to_numpy().tolist() == [list(map(str, row)) for row in LOADED]
    warehouse.write(JOB.replace("riders.csv", "riders") + 'by = "day"\n').run()
    assert emfit("export", "job.toml", "--format", "parquet").code == 0
    exported = duckdb.sql("SELECT day::DATE, n FROM 'results/helmet_fit.parquet' ORDER BY 1")
    assert exported.fetchall() == [(dt.date(2024, 1, 25), 1), (None, 1)]


def test_load_keeps_the_types_of_parquet():
    duckdb.sql(
        "SELECT 12345678901234567.89::DECIMAL(19, 2) AS amount, true AS flag, 'ab'::BLOB AS raw, "
        "TIMESTAMP '2024-01-02 03:04:05.678' AS moment, TIME '03:04' AS clock, [1, 2] AS list "
        "UNION ALL SELECT NULL, NULL, NULL, NULL, NULL, NULL"
    ).write_parquet("typed.parquet")
    assert load("typed.parquet").code == 0
    moment = dt.datetime(2024, 1, 2, 3, 4, 5, 678000)
    assert rows("FROM typed") == [
        (Decimal("12345678901234567.89"), True, b"ab", moment, dt.time(3, 4), "[1, 2]"),
        (None,) * 6,
    ]


def test_long_files_load_whole_side_by_side():
    for name in "ab":
        duckdb.sql("SELECT range AS x FROM range(250000)").write_parquet(f"{name}.parquet")
    assert load("a.parquet", "b.parquet").code == 0
    assert (
        rows("SELECT count(DISTINCT x) FROM a UNION ALL SELECT count(*) FROM b") == [(250000,)] * 2
    )


def test_a_table_is_replaced_only_when_asked(tmp_path):
    (tmp_path / "riders.csv").write_text(RIDERS)
    load("riders.csv")
    (tmp_path / "riders.csv").write_text("a,b\n1,2\n")
    refused = load("riders.csv")
    assert (refused.code, "--replace" in refused.err, rows("FROM riders")) == (2, True, LOADED)
    assert load("riders.csv", "--replace").code == 0
    assert rows("FROM riders") == [(1, 2)]


def test_a_failed_load_changes_no_table(tmp_path):
    (tmp_path / "riders.csv").write_text(RIDERS)
    load("riders.csv")
    (tmp_path / "riders.csv").write_text("a,b\n1,2\n")
    (tmp_path / "bad.csv").write_text("a,b\n1,2\n3\n")
    failed = load("riders.csv", "bad.csv", "--replace")
    assert (failed.code, "bad.csv, line 3" in failed.err) == (3, True)
    assert (rows("FROM riders"), rows("SHOW TABLES")) == (LOADED, [("riders",)])


def test_a_file_that_breaks_halfway_changes_no_table(tmp_path):
    query = duckdb.sql("SELECT range::VARCHAR AS x FROM range(600000)")
    query.write_parquet("long.parquet")
    load("long.parquet")
    content = bytearray((tmp_path / "long.parquet").read_bytes())
    start = len(content) * 3 // 4
    content[start : start + 400_000] = b"\xff" * 400_000
    (tmp_path / "long.parquet").write_bytes(content)
    failed = load("long.parquet", "--replace")
    assert (failed.code, "damaged" in failed.err) == (3, True)
    assert rows("SELECT count(*) FROM long") == [(600000,)]


@pytest.mark.parametrize("files", [["y*.csv"], ["y1.csv", "y2.csv"]])
def test_several_files_as_one_table(tmp_path, files):
    (tmp_path / "y1.csv").write_text("a,b\n1,x\n")
    (tmp_path / "y2.csv").write_text("B,A\ny,2\n")
    assert load(*files, "--table", "years").code == 0
    assert rows("FROM years") == [(1, "x"), (2, "y")]
    assert "--table" in load("y*.csv").err


@pytest.fixture
def published(project):
    pd.DataFrame({"helmet": LABELS * 2}).to_csv("riders.csv", index=False, quoting=csv.QUOTE_ALL)
    levels = f"codes.helmet.levels = {LABELS!r}\n"
    project.succeed(JOB + levels + "trace = true\n")
    project.job = JOB + levels
    return project


def test_export_as_csv_keeps_labels_from_running(published):
    assert emfit("export", "job.toml").code == 0
    table = pd.read_csv("results/helmet_estimates.csv", dtype={"helmet": str})
    assert list(table["helmet"]) == ["'=1+1", "'@SUM(A1)", "'+1+1", "'-1+1", "<b>", "-9", "x;=1+1"]
    assert list(table["estimate"]) == pytest.approx([1 / 7] * 7)
    assert list(pd.read_csv("results/emfit_runs.csv")["status"]) == ["succeeded"]


def test_export_as_parquet_equals_the_tables(published):
    assert emfit("export", "job.toml", "--format", "parquet", "--out", "bi").code == 0
    for name in ("helmet_fit", "helmet_estimates", "helmet_trace"):
        pd.testing.assert_frame_equal(
            duckdb.sql(f"FROM 'bi/{name}.parquet'").df(), published.table(name)
        )


def test_export_as_a_workbook_keeps_labels_as_text(published):
    assert emfit("export", "job.toml", "--out", "all.xlsx").code == 0
    sheet = openpyxl.load_workbook("all.xlsx")["helmet_estimates"]
    assert [(cell.value, cell.data_type) for cell in sheet["A"][1:]] == [(x, "s") for x in LABELS]
    assert sheet["B2"].value == pytest.approx(1 / 7)


def test_a_second_export_removes_what_is_no_longer_a_result(published, tmp_path):
    emfit("export", "job.toml")
    (tmp_path / "results" / "helmet_notes.csv").write_text("mine")
    published.succeed(published.job)
    assert emfit("export", "job.toml").code == 0
    assert not (tmp_path / "results" / "helmet_trace.csv").exists()
    assert (tmp_path / "results" / "helmet_notes.csv").read_text() == "mine"


def test_export_says_when_results_are_stale(published, tmp_path):
    (tmp_path / "riders.csv").write_text("helmet\nother\n")
    assert published.run(published.job).code == 3
    warning = emfit("export", "job.toml").err
    assert "latest run of helmet" in warning and "has the status failed" in warning


def test_export_says_when_the_job_has_changed_since_it_ran(published):
    assert emfit("export", "job.toml").err == ""
    published.write(published.job + "confidence = 0.5\n")
    finished = emfit("export", "job.toml")
    assert finished.code == 0
    assert "settings or SQL of helmet have changed" in finished.err


def test_export_before_any_run(project):
    project.load(other=pd.DataFrame({"a": [1]})).write(JOB)
    finished = emfit("export", "job.toml")
    assert (finished.code, "emfit run" in finished.err) == (2, True)


def test_export_never_replaces_a_source(published, tmp_path):
    before = (tmp_path / "riders.csv").read_bytes()
    os.link("riders.csv", "helmet_fit.csv")
    for out in ("riders.csv", "."):
        finished = emfit("export", "job.toml", "--out", out, "--replace")
        assert (finished.code, "inputs" in finished.err) == (2, True)
    assert (tmp_path / "riders.csv").read_bytes() == before


def test_output_that_a_glob_would_read_is_refused(tmp_path):
    with pytest.raises(JobError, match="inputs"):
        Destination.choose(tmp_path / "new.csv", None, [tmp_path / "*.csv"])
    assert Destination.choose(tmp_path / "out" / "new.csv", None, [tmp_path / "*.csv"])


def test_only_our_own_workbook_is_replaced_unasked(published):
    assert emfit("export", "job.toml", "--out", "all.xlsx").code == 0
    assert emfit("export", "job.toml", "--out", "all.xlsx").code == 0
    openpyxl.Workbook().save("all.xlsx")
    assert "--replace" in emfit("export", "job.toml", "--out", "all.xlsx").err
    assert emfit("export", "job.toml", "--out", "all.xlsx", "--replace").code == 0


def test_a_failed_export_leaves_the_last_one(tmp_path):
    destination = Destination.choose(tmp_path / "all.xlsx", None)
    destination.write({"a": pd.DataFrame({"x": ["kept"]})})
    with pytest.raises(DataError, match="32,767"):
        destination.write({"a": pd.DataFrame({"x": ["y" * 40_000]})})
    assert openpyxl.load_workbook("all.xlsx")["a"]["A2"].value == "kept"
    assert [path.name for path in tmp_path.iterdir()] == ["all.xlsx"]


def test_the_limits_of_a_sheet(tmp_path, monkeypatch):
    monkeypatch.setattr(workbook, "SHEET_ROWS", 2)
    ids = [2**60 + 1, 2, 3]
    names = [f"helmet_use_among_{who}_riders_by_county_estimates" for who in ("young", "old")]
    Destination.choose(tmp_path / "all.xlsx", None).write(
        dict.fromkeys(names, pd.DataFrame({"id": ids}))
    )
    book = openpyxl.load_workbook("all.xlsx")
    assert len(book.sheetnames) == 4
    assert all(len(name) <= 31 and "estimates" in name for name in book.sheetnames)
    assert [cell.value for sheet in book for cell in sheet["A"][1:]] == [str(ids[0]), 2, 3] * 2


def test_accents_get_the_mark_that_excel_needs(tmp_path):
    for word, marked in (("Doña", True), ("Kent", False)):
        (path,) = Destination.choose(tmp_path / f"{word}.csv", None).write(
            {"a": pd.DataFrame({"=x": [word]})}
        )
        assert path.read_text("utf-8") == "\ufeff" * marked + f'"\'=x"\n"{word}"\n'
