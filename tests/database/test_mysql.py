"""What only MySQL does. It also runs in the conformance and failure suites."""

from support.jobs import emfit
from support.warehouse import HELMET, on

JOB = HELMET + "history = true\n"


@on("guarded_mysql")
def test_a_name_with_capitals_runs_again_where_the_server_folds_it(warehouse):
    job = JOB.replace("analysis.helmet", "analysis.Helmet")
    warehouse.with_riders().write(job).run()
    warehouse.run()
    warehouse.write(job + 'by = "crash_year"').run(rebuild=True)
    assert len(warehouse.table("helmet_history")) == 4 + 4 + 8
    assert warehouse.table("helmet_estimates").columns[0] == "crash_year"


@on("guarded_mysql")
def test_tables_from_before_keys_were_required_still_change_shape(warehouse):
    warehouse.with_riders().write(JOB).sql("SET GLOBAL sql_require_primary_key = OFF")
    try:
        warehouse.run()
    finally:
        warehouse.sql("SET GLOBAL sql_require_primary_key = ON")
    warehouse.run()
    warehouse.write(JOB + 'by = "crash_year"').run(rebuild=True)
    assert len(warehouse.table("helmet_history")) == 4 + 4 + 8
    assert warehouse.statuses() == ["succeeded"] * 3


@on("guarded_mysql")
def test_a_time_limit_is_worth_a_retry_and_a_locked_account_is_not(warehouse):
    endless = f"SELECT r.* FROM riders r, {', '.join(f'riders r{k}' for k in range(9))} WHERE "
    endless += " + ".join(f"r{k}.n" for k in range(9)) + " > r.n"
    warehouse.with_riders().sql(f"CREATE USER {warehouse.name}@localhost ACCOUNT LOCK")
    url = f"{warehouse.url}&init_command=SET max_execution_time%3D500"
    warehouse.write(HELMET.replace("riders", endless), url=url, target_url="results.duckdb")
    assert "execution time" in warehouse.fail(4)
    url = warehouse.server.url(warehouse.name, warehouse.name)
    assert "locked" in warehouse.write(HELMET, url=url).fail(2)


@on("guarded_mysql")
def test_the_self_test(warehouse):
    finished = emfit("self-test", warehouse.url, "--schema", warehouse.name)
    assert finished.code == 0 and "ok       publishing" in finished.out, finished
    assert warehouse.tables() == []
