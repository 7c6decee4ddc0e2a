"""Dialects that emfit has never heard of, played by real servers under another name."""

import pytest
import sqlalchemy as sa
from sqlalchemy.dialects import registry
from sqlalchemy.dialects.postgresql import TIMESTAMP
from sqlalchemy.ext.compiler import compiles

from emfit.etl.database.backends.generic import Backend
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


class _Rounding(sa.Numeric):
    """As a bare NUMERIC is on many databases."""


@compiles(_Rounding)
def _no_decimal_places(*_, **__):
    return "NUMERIC(18, 0)"


KEYED = '[analysis.keyed]\nmodel = "crosstab"\nsource = "t"\nvariables = "v"\nby = "g"\n'


@on("postgresql")
@pytest.mark.parametrize(
    ("kind", "keys", "portable", "lossy"),
    [
        ("NUMERIC", (1.25, 1.4), sa.Numeric, _Rounding()),
        ("FLOAT8", (0.1, 0.1000000001), sa.Double, sa.REAL()),
        (
            "TIMESTAMP",
            ("2024-01-01 00:00:00.25", "2024-01-01"),
            sa.DateTime,
            TIMESTAMP(precision=0),
        ),
    ],
)
def test_a_key_that_the_database_rounds_is_not_published(
    warehouse, unknown_url, monkeypatch, kind, keys, portable, lossy
):
    warehouse.create("t", f"g {kind}, v TEXT", [(key, level) for key in keys for level in "YNY"])
    with monkeypatch.context() as patch:
        patch.setattr(Backend, "stored", lambda _, kind: lossy if type(kind) is portable else kind)
        assert "changed a value of the column 'g'" in warehouse.write(KEYED, url=unknown_url).fail(
            3
        )
    assert warehouse.contents("keyed") == {}
    warehouse.run()
    assert warehouse.sql("SELECT count(*) FROM keyed_fit JOIN t USING (g)") == [(6,)]
