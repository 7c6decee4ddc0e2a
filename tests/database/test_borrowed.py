"""A caller's Engine or DuckDB connection as `db`, which must be left as it was."""

from contextlib import closing

import duckdb
import pytest
import sqlalchemy as sa
from sqlalchemy.dialects.postgresql.psycopg import PGDialect_psycopg

from emfit.etl.errors import JobError
from emfit.etl.job.job_file import load_job
from emfit.etl.publish import ledger, read_results
from support.warehouse import HELMET, RIDERS, SERVERS, on, values

DRIVERS = {"postgresql": "postgresql+psycopg", "mariadb": "mariadb+pymysql"}


@pytest.fixture
def engine_for(warehouse):
    made = []

    def make(url=None, **options):
        url = url or sa.make_url(warehouse.url).set(drivername=DRIVERS[warehouse.kind])
        made.append(sa.create_engine(url, **options))
        return made[-1]

    warehouse.with_riders().write(HELMET, url="absent.duckdb")
    yield make
    for engine in made:
        engine.dispose()


@on("sqlite")
def test_a_duckdb_connection_in_memory_keeps_its_schema_and_its_transaction(warehouse):
    warehouse.write(HELMET)
    with closing(duckdb.connect()) as connection:
        connection.execute("CREATE SCHEMA study; USE study; CREATE TABLE mine (n INTEGER)")
        connection.execute(f"CREATE TABLE riders AS FROM ({values(RIDERS)}) t(y, police, ems, n)")
        connection.execute("BEGIN; INSERT INTO mine VALUES (1)")
        for _ in range(2):
            warehouse.run(db=connection)
        assert connection.sql("FROM mine").fetchall() == [(1,)]
        connection.execute("ROLLBACK")
        assert connection.sql("FROM mine").fetchall() == []
        assert connection.sql("SELECT n FROM study.helmet_fit").fetchall() == [(272,)]
        assert read_results(load_job(warehouse.path, connection))["helmet"].tables
    with pytest.raises(JobError, match="closed"):
        load_job(warehouse.path, connection)


@on("duckdb")
def test_a_duckdb_connection_to_a_file(warehouse):
    warehouse.with_riders().write(HELMET, url="absent.duckdb")
    with closing(duckdb.connect(warehouse.file, config={"threads": 1})) as connection:
        assert str(warehouse.file) in warehouse.run(db=connection).target
        assert connection.sql("SELECT n FROM helmet_fit").fetchall() == [(272,)]
    with closing(duckdb.connect(warehouse.file, read_only=True)) as connection:
        assert "read-only" in warehouse.fail(2, db=connection)
        warehouse.run(db=connection, target_db=warehouse.folder / "results.duckdb")


@on(*SERVERS)
def test_an_engine_keeps_its_pool_and_its_transaction(warehouse, engine_for):
    engine = engine_for(pool_size=1, max_overflow=0, pool_timeout=1)
    with engine.connect() as connection:
        connection.exec_driver_sql("DELETE FROM riders")
        warehouse.run(db=engine)
        assert connection.exec_driver_sql("SELECT count(*) FROM riders").scalar() == 0
    assert warehouse.sql("SELECT n FROM helmet_fit") == [(272,)]
    warehouse.run(db=engine)
    with engine.begin() as connection:  # emfit's read-only session has not entered the pool
        assert connection.exec_driver_sql("DELETE FROM riders").rowcount == 12


@on(*SERVERS)
def test_an_engine_in_autocommit_still_publishes_atomically(warehouse, engine_for, monkeypatch):
    engine = engine_for(isolation_level="AUTOCOMMIT")
    warehouse.run(db=engine)
    before = warehouse.contents()

    def fail(*_, **__):
        raise JobError("injected")

    monkeypatch.setattr(ledger, "record_success", fail)
    assert warehouse.fail(2, db=engine) == "injected"
    assert warehouse.contents() == before


@on("postgresql")
def test_an_engines_own_options_are_used_and_its_password_is_not_shown(warehouse, engine_for):
    url = f"postgresql+psycopg://admin:hunter2@/{warehouse.name}"
    engine = engine_for(url, connect_args={"host": str(warehouse.server.folder)})
    report = warehouse.run(db=engine)
    job = load_job(warehouse.path, engine)
    assert "hunter2" not in f"{report.to_json()} {job} {warehouse.contents('emfit_')}"


@on("postgresql")
def test_another_driver_can_be_the_source(warehouse, engine_for, monkeypatch):
    engine = engine_for()
    monkeypatch.setattr(PGDialect_psycopg, "driver", "psycopg2")
    with pytest.raises(JobError, match=r"postgresql\+psycopg://"):
        warehouse.run(db=engine)
    warehouse.run(db=engine, target_db=warehouse.folder / "results.duckdb")


@on("postgresql")
def test_a_creators_one_connection_is_not_closed(warehouse, engine_for):
    with closing(warehouse.connect()) as connection:
        with pytest.raises(JobError, match="same connection"):
            warehouse.run(db=engine_for(creator=lambda: connection))
        assert not connection.closed
    warehouse.run(db=engine_for(creator=warehouse.connect))


@on("sqlite")
def test_a_sqlite_engine_needs_a_file(warehouse, engine_for):
    engine = engine_for(f"sqlite:///{warehouse.file}")
    warehouse.run(db=engine)
    warehouse.run(db=engine.url)
    assert warehouse.statuses() == ["succeeded"] * 2
    with pytest.raises(JobError, match="no database file"):
        warehouse.run(db=engine_for("sqlite://"))
    with engine.connect() as connection, pytest.raises(JobError, match=r"\.engine"):
        warehouse.run(db=connection)
