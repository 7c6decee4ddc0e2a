"""What users build on emfit's tables is kept, or a run and a check refuse and name it."""

import signal

import pytest

from support.failures import LAST_WRITE, running
from support.jobs import emfit
from support.version_1 import restore
from support.warehouse import HELMET, SERVERS, TARGETS, forget, on

pytestmark = pytest.mark.slow

EVERY = [*TARGETS, "mysql"]
BY_YEAR = HELMET + 'by = "crash_year"\n'
# Adding `partition` remakes the tables, and needs no --rebuild.
YEARLY = "[params]\nyear = 2023\n" + HELMET.replace(
    '"riders"', '"SELECT * FROM riders WHERE crash_year = :year"'
)
PARTITIONED = YEARLY + 'partition = "year"'


def add_trigger(warehouse):
    """It notes each estimate that is written, in `audit`."""
    head = "CREATE TRIGGER noting AFTER INSERT ON helmet_estimates FOR EACH ROW"
    note = "INSERT INTO audit VALUES (NEW.estimate)"
    function = (
        f"CREATE FUNCTION f() RETURNS trigger AS 'BEGIN {note}; RETURN NEW; END' LANGUAGE plpgsql"
    )
    statements = {
        "sqlite": [f"{head} BEGIN {note}; END"],
        "mariadb": [f"{head} {note}"],
        "postgresql": [function, f"{head} EXECUTE FUNCTION f()"],
    }
    warehouse.sql("CREATE TABLE audit (estimate FLOAT)", *statements[warehouse.kind])


def add_key(warehouse, table):
    """From `notes` to the run_id of `table`."""
    unique = {"duckdb": [f"ALTER TABLE {table} ADD PRIMARY KEY (run_id)"]}.get(
        warehouse.kind, [f"CREATE UNIQUE INDEX one_run ON {table} (run_id)"]
    )
    if warehouse.kind == "mariadb":
        unique.insert(0, f"ALTER TABLE {table} MODIFY run_id VARCHAR(40)")
    kind = "VARCHAR(40)" + " CHARSET utf8mb4 COLLATE utf8mb4_bin" * (warehouse.kind == "mariadb")
    key = f"CONSTRAINT noted FOREIGN KEY (run_id) REFERENCES {table} (run_id)"
    warehouse.sql(*unique, f"CREATE TABLE notes (run_id {kind}, {key})")


def assert_key_holds(warehouse, table):
    enforce = ["PRAGMA foreign_keys = ON"] if warehouse.kind == "sqlite" else []
    warehouse.sql(*enforce, f"INSERT INTO notes SELECT max(run_id) FROM {table}")
    with pytest.raises(Exception, match=r"(?i)foreign key"):
        warehouse.sql(*enforce, "INSERT INTO notes VALUES ('no such run')")


def assert_refused(warehouse, words):
    before = warehouse.contents()
    for command in ("check", "run"):
        finished = emfit(command, warehouse.path)
        assert finished.code == 2 and words in " ".join(finished.err.split()), finished.err
    assert warehouse.contents() == before


def comments(warehouse):
    queries = {
        "duckdb": [
            "SELECT comment FROM duckdb_columns() WHERE table_name = 'helmet_estimates'",
            "SELECT comment FROM duckdb_tables() WHERE table_name = 'helmet_estimates'",
        ],
        "postgresql": [
            "SELECT description FROM pg_description WHERE objoid = 'helmet_estimates'::regclass"
        ],
        "mariadb": [
            f"SELECT {part}_comment FROM information_schema.{part}s "
            "WHERE table_schema = DATABASE() AND table_name = 'helmet_estimates'"
            for part in ("column", "table")
        ],
    }
    return {text for query in queries[warehouse.kind] for (text,) in warehouse.sql(query)}


@on(*EVERY)
def test_a_new_column_and_a_new_table_keep_triggers_and_keys(warehouse):
    warehouse.with_results()
    for table in ("helmet_estimates", "helmet_fit"):
        forget(warehouse, table, "naive" if table == "helmet_estimates" else "loglik")
    add_key(warehouse, "helmet_fit")
    if has_triggers := warehouse.kind != "duckdb":
        add_trigger(warehouse)
    assert emfit("check", warehouse.write(HELMET + "trace = true").path).code == 0
    warehouse.run()
    assert warehouse.sql("SELECT count(naive) FROM helmet_estimates") == [(4,)]
    assert len(warehouse.table("helmet_trace")) > 0
    assert not has_triggers or len(warehouse.table("audit")) == 4
    assert_key_holds(warehouse, "helmet_fit")
    if warehouse.kind != "sqlite":
        ((text,),) = warehouse.sql(
            "SELECT description FROM emfit_columns "
            "WHERE table_name = 'helmet_estimates' AND column_name = 'naive'"
        )
        assert text in comments(warehouse)


@on(*EVERY)
def test_a_key_to_the_ledger_outlasts_the_migration(warehouse):
    add_key(restore(warehouse), "emfit_runs")
    for _ in range(2):
        warehouse.run(only="helmet")
    assert_key_holds(warehouse, "emfit_runs")
    assert not [name for name in warehouse.tables() if "spare" in name]


@on("mariadb", "mysql")
def test_a_key_that_was_left_on_a_spare_table_is_named(warehouse):
    warehouse.with_results()
    warehouse.sql("CREATE TABLE emfit_spare_old00001 LIKE emfit_runs")
    add_key(warehouse, "emfit_spare_old00001")
    assert_refused(warehouse, "the foreign key noted of notes")
    warehouse.sql("ALTER TABLE notes DROP FOREIGN KEY noted")
    warehouse.run()


@on("mariadb")
def test_a_kill_after_a_column_was_added_in_place_needs_no_cleaning_up(warehouse):
    warehouse.with_results()
    forget(warehouse, "helmet_estimates", "naive")
    add_trigger(warehouse)
    before = warehouse.sql("SELECT estimate, run_id FROM helmet_estimates")
    warehouse.write(HELMET + "trace = true")
    with running(warehouse, LAST_WRITE, "SIGKILL") as process:
        assert process.wait() == -signal.SIGKILL, process.stderr.read()
    assert warehouse.sql("SELECT estimate, run_id FROM helmet_estimates") == before
    warehouse.run()
    assert len(warehouse.table("audit")) == 4 and "emfit_spare" not in comments(warehouse)


@on("sqlite", "mariadb", "mysql")
def test_remaking_a_table_with_a_trigger_is_refused(warehouse):
    warehouse.with_riders().write(YEARLY).run()
    add_trigger(warehouse)
    assert_refused(warehouse.write(PARTITIONED), "the trigger noting")
    warehouse.sql("DROP TRIGGER noting")
    warehouse.run()


@on("duckdb", "sqlite", "mariadb", "mysql")
def test_remaking_a_table_with_a_foreign_key_is_refused(warehouse):
    warehouse.with_riders().write(YEARLY).run()
    add_key(warehouse, "helmet_fit")
    assert_refused(warehouse.write(PARTITIONED), "the foreign key")


@on("postgresql")
def test_a_rebuild_keeps_what_stands_on_unchanged_columns_and_names_the_rest(warehouse):
    warehouse.with_riders().write(YEARLY).run()
    add_key(warehouse, "helmet_fit")
    add_trigger(warehouse)
    warehouse.write(YEARLY + 'by = "crash_year"').run(rebuild=True)
    assert len(warehouse.table("audit")) == 4
    assert_key_holds(warehouse, "helmet_fit")
    warehouse.sql(
        "CREATE TABLE years AS SELECT 2023 AS year",
        "ALTER TABLE years ADD PRIMARY KEY (year)",
        "ALTER TABLE helmet_stats ADD CONSTRAINT known FOREIGN KEY (crash_year) REFERENCES years",
    )
    assert "the constraint known" in warehouse.write(YEARLY).fail(2, rebuild=True)


@on(*SERVERS, "mysql")
def test_grants_on_columns_outlast_a_rebuild(warehouse):
    warehouse.with_results()
    user = warehouse.name + ("@localhost" if warehouse.kind == "mariadb" else "")
    warehouse.sql(f"CREATE USER {user}", f"GRANT SELECT (estimate) ON helmet_estimates TO {user}")
    warehouse.write(BY_YEAR).run(rebuild=True)
    grants = "SELECT column_name FROM information_schema.column_privileges WHERE grantee LIKE"
    assert warehouse.sql(f"{grants} '%{warehouse.name}%'") == [("estimate",)]


@on("duckdb", *SERVERS, "mysql")
def test_users_comments_outlast_a_new_column_and_a_rebuild(warehouse):
    warehouse.with_results()
    forget(warehouse, "helmet_estimates", "naive")
    if warehouse.kind == "mariadb":
        warehouse.sql(
            "ALTER TABLE helmet_estimates COMMENT 'Ours', "
            "MODIFY estimate DOUBLE COMMENT '100% ours'"
        )
    else:
        warehouse.sql(
            "COMMENT ON TABLE helmet_estimates IS 'Ours'",
            "COMMENT ON COLUMN helmet_estimates.estimate IS '100% ours'",
        )
    for job, rebuild in ((HELMET, False), (BY_YEAR, True)):
        warehouse.write(job).run(rebuild=rebuild)
        assert {"Ours", "100% ours"} < comments(warehouse)
