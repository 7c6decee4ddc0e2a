"""Ordinary mistakes in SQL and URLs exit 2 with their cause, and give no wrong result."""

import json
import os
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest

from emfit.etl.database.connection import check_file
from emfit.etl.errors import JobError
from support.warehouse import HELMET, on


def reading(warehouse, query):
    return warehouse.write(HELMET.replace('"riders"', json.dumps(query)))


def test_a_column_that_a_join_gives_twice_is_refused(warehouse):
    warehouse.with_riders().create("other", "police VARCHAR(5)", [("Y",)])
    message = reading(warehouse, "SELECT * FROM riders CROSS JOIN other").fail(2)
    assert "police" in message
    assert warehouse.contents() == {}


@on("duckdb", "sqlite", "postgresql")
def test_a_join_may_give_twice_a_column_that_is_not_used(warehouse):
    warehouse.with_riders().create("other", "note VARCHAR(9)", [("In total",)])
    reading(warehouse, "SELECT * FROM riders CROSS JOIN other a CROSS JOIN other b -- end").run()


@on("duckdb", "postgresql", "mariadb")
def test_a_rollup_is_refused_and_the_same_query_without_it_runs(warehouse):
    query = "SELECT police, ems, sum(n) AS n FROM riders GROUP BY "
    rollup = "police, ems WITH ROLLUP" if warehouse.kind == "mariadb" else "ROLLUP (police, ems)"
    assert "count twice" in reading(warehouse.with_riders(), query + rollup).fail(3)
    reading(warehouse, query + "police, ems").run()
    assert warehouse.sql("SELECT n FROM helmet_fit") == [(272,)]


@on("duckdb", "sqlite", "postgresql")
def test_twins_that_the_job_does_not_use_and_lookalikes_do_no_harm(warehouse):
    query = "SELECT *, 1 AS police_1, 2 AS x, 3 AS x FROM riders"
    assert reading(warehouse.with_riders(), query).run()["helmet"].rows_read == 12


def test_faulty_sql_is_a_fault_of_the_job(warehouse):
    warehouse.with_riders()
    for query in (
        "SELECT * FROM riders WHERE n = ?",
        "SELECT * FROM riders WHERE n IN (SELECT 1, 2)",
        "SELECT * FROM riders ORDER BY 9",
        "SELECT r.* FROM riders r JOIN riders r ON 1 = 1",
        "SELECT a.* FROM riders a JOIN riders b USING (absent)",
        "SELECT * FROM riders WHERE sum(n) > 1",
    ):
        assert reading(warehouse, query).fail(2).startswith("'SELECT …': ")


@pytest.mark.parametrize(
    ("warehouse", "option", "words"),
    [
        ("postgresql", "sslmode=requir", "sslmode"),
        ("postgresql", "connect_timeout=soon", "connect_timeout"),
        ("postgresql", "port=x", "port"),
        ("postgresql", "options=-cabsent%3D1", "absent"),
        ("mariadb", "ssl_ca=absent.pem", "FileNotFoundError"),
    ],
    indirect=["warehouse"],
)
def test_a_wrong_option_is_no_reason_to_retry(warehouse, option, words):
    warehouse.url += f"&{option}"
    assert words in warehouse.write(HELMET).fail(2)


@on("postgresql")
@pytest.mark.parametrize(
    "url",
    [
        "postgresql://admin@/db&password=hunter2?host={}",
        "postgresql://admin@/db?host={};password=hunter2",
        "postgresql://admin@/db?host={}&sslmode=disable?password=hunter2",
    ],
)
def test_a_password_after_the_wrong_separator_is_not_shown(warehouse, url):
    warehouse.write(HELMET, url=url.format(warehouse.server.folder))
    with pytest.raises(JobError, match="joined by &") as caught:
        warehouse.run()
    assert "hunter2" not in str(caught.value)


@on("duckdb")
def test_results_are_not_sent_to_a_data_file_where_they_would_vanish(warehouse):
    (warehouse.folder / "out.csv").write_text("a,b\n1,2\n")
    warehouse.with_riders().write(HELMET, target_url="duckdb:///out.csv")
    with pytest.raises(JobError, match="data file"):
        warehouse.run()
    assert (warehouse.folder / "out.csv").read_text() == "a,b\n1,2\n"


def test_a_read_only_folder():
    # Not pytest's folder, which another user cannot enter. Root may write anywhere.
    with (
        tempfile.TemporaryDirectory() as folder,
        as_an_ordinary_user(Path(folder)),
        pytest.raises(JobError, match="cannot write to"),
    ):
        check_file(Path(folder, "results.duckdb"), write=True, create=True)


@contextmanager
def as_an_ordinary_user(read_only):
    read_only.chmod(0o555)
    user = os.geteuid()
    os.seteuid(user or 65534)
    try:
        yield
    finally:
        os.seteuid(user)
