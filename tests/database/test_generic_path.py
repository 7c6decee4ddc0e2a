"""Dialects that emfit has never heard of, played by real servers under another name."""

import pytest
from sqlalchemy.dialects import registry

from support.warehouse import HELMET, on

DIALECTS = {
    "postgresql": ("sqlalchemy.dialects.postgresql.psycopg", "PGDialect_psycopg"),
    "mariadb": ("sqlalchemy.dialects.mysql.pymysql", "MySQLDialect_pymysql"),
}


@pytest.fixture
def unknown_url(warehouse):
    registry.register(f"other_{warehouse.kind}", *DIALECTS[warehouse.kind])
    return f"other_{warehouse.url}"


@on("postgresql")
def test_one_that_rolls_back_is_source_and_target(warehouse, unknown_url):
    job = HELMET + "history = true\n"
    warehouse.with_riders().write(job, url=unknown_url).run()
    warehouse.run()
    warehouse.write(job + 'by = "crash_year"', url=unknown_url).run(rebuild=True)
    generic = warehouse.table("helmet_estimates")
    warehouse.write(job + 'by = "crash_year"').run()
    known = warehouse.table("helmet_estimates")
    assert generic.drop(columns="run_id").equals(known.drop(columns="run_id"))
    assert len(warehouse.table("helmet_history")) == 4 + 4 + 8 + 8


@on("mariadb")
def test_one_that_cannot_roll_back_ddl_is_only_a_source(warehouse, unknown_url):
    assert "target_url" in warehouse.with_riders().write(HELMET, url=unknown_url).fail(2)
    assert warehouse.tables() == ["riders"]
    warehouse.write(HELMET, url=unknown_url, target_url="results.duckdb").run()
