"""What a run reports, raises and records."""

import json
import pickle
from datetime import UTC, datetime, timedelta

import pytest

from emfit import __version__
from emfit.etl.publish import read_ledger, read_results
from emfit.etl.run_report import RunFailed
from emfit.etl.runner import check_job, fit_job, job_sql, run_job
from support.warehouse import HELMET, During, on

BROKEN = HELMET.replace("helmet", "broken").replace('"ems"', '"emt"')


def test_the_ledger_describes_the_run(warehouse):
    warehouse.with_riders().sql("INSERT INTO riders VALUES (2024, 'X', 'Y', 3)")
    job = HELMET.replace("riders", "SELECT * FROM riders WHERE crash_year >= :year")
    warehouse.write(f"[params]\nyear = 2023\n{job}seed = 5\ncodes.police.exclude = ['X']").run()
    (row,) = read_ledger(warehouse.job()).to_dict("records")
    assert (row["job"], row["analysis"], row["status"]) == ("job", "helmet", "succeeded")
    assert (row["seed"], row["params"], row["emfit_version"]) == (5, '{"year": 2023}', __version__)
    assert row["rows_excluded"] > 0
    assert row["rows_read"] == row["rows_excluded"] + row["rows_used"]
    assert {"python", "numpy"} <= set(json.loads(row["versions"]))
    times = [row[f"{moment}_at"] for moment in ("started", "extracted", "finished")]
    assert times == sorted(times)
    assert timedelta(0) < datetime.now(UTC) - times[0] < timedelta(minutes=5)


@on("sqlite")
def test_each_hash_changes_with_its_own_subject(warehouse):
    query = warehouse.folder / "riders.sql"
    query.write_text("SELECT * FROM riders")
    warehouse.with_riders().write(HELMET.replace("riders", "riders.sql")).run()
    warehouse.run()
    query.write_text("SELECT * FROM riders ORDER BY n")
    warehouse.run()
    warehouse.sql("UPDATE riders SET n = n + 1")
    warehouse.run()
    runs = read_ledger(warehouse.job())
    assert runs["settings_hash"].factorize()[0].tolist() == [0, 0, 1, 1]
    assert runs["input_hash"].factorize()[0].tolist() == [0, 0, 0, 1]


def test_one_failure_does_not_stop_the_others_and_is_raised_at_the_end(warehouse):
    warehouse.with_riders().write(BROKEN + HELMET)
    with pytest.raises(RunFailed, match=r"broken: .*'emt'") as caught:
        run_job(warehouse.path)
    assert caught.value.exit_code == 2
    assert pickle.loads(pickle.dumps(caught.value)).report.exit_code == 2
    assert "helmet_estimates" in caught.value.report["helmet"].published
    assert warehouse.statuses() == ["failed", "succeeded"]
    results = read_results(warehouse.job(), ["fit"])
    assert (results["broken"].tables, results["broken"].run) == ({}, None)
    assert results["broken"].latest["message"] == str(caught.value.report["broken"].error)
    assert list(results["helmet"].tables) == ["fit"]


@on("sqlite")
def test_the_json_report(warehouse):
    report = warehouse.with_riders().write(BROKEN + HELMET).attempt()
    printed = json.loads(json.dumps(report.to_json(), allow_nan=False))
    broken, helmet = printed["analyses"]
    assert (printed["version"], printed["status"], printed["exit_code"]) == (1, "failed", 2)
    assert (broken["status"], broken["published"], broken["groups"]) == ("failed", [], {})
    assert (helmet["message"], helmet["groups"]) == (None, {"ok": 1})
    assert [(broken["run_id"],), (helmet["run_id"],)] == warehouse.sql(
        "SELECT run_id FROM emfit_runs"
    )


@on("sqlite")
def test_flagged_groups_fail_the_run_only_if_strict_or_if_no_group_is_left(warehouse):
    warehouse.with_riders().sql("INSERT INTO riders VALUES (2025, NULL, NULL, 9)")
    warehouse.write(HELMET + 'by = "crash_year"').run()
    before = warehouse.contents()
    assert "1 of 3 groups" in warehouse.fail(3, strict=True)
    warehouse.write(HELMET + 'by = "crash_year"\nmethod = "em"\nmax_iterations = 1')
    assert "no estimates" in warehouse.fail(3)
    assert warehouse.contents() == before


@on("sqlite")
def test_a_bug_is_recorded_without_its_text(warehouse):
    report = warehouse.with_riders().attempt(observer=During("fitting", lambda: {}["patient-4711"]))
    assert report.exit_code == 1
    assert isinstance(report["helmet"].error.__cause__, KeyError)
    ((message,),) = warehouse.sql("SELECT message FROM emfit_runs")
    assert "KeyError" in message and "4711" not in message


def test_checking_fitting_and_showing_sql_write_nothing(warehouse):
    job = warehouse.with_riders().job()
    assert check_job(job)["helmet"].rows_read > 0
    assert fit_job(job)["helmet"].tables["estimates"]["estimate"].sum() == pytest.approx(1)
    assert all(warehouse.sql(sql) for sql in job_sql(job)["helmet"].values())
    assert warehouse.tables() == ["riders"]


@on("sqlite")
def test_a_job_of_files_makes_its_database_but_not_when_checked(warehouse):
    warehouse.with_riders().table("riders").to_csv(warehouse.folder / "riders.csv", index=False)
    warehouse.file.unlink()
    check_job(warehouse.write(HELMET.replace("riders", "riders.csv")).job())
    assert not warehouse.file.exists()
    warehouse.run()
    assert len(warehouse.table("helmet_estimates")) == 4
