"""What a second run, a changed job and another job may do to the tables."""

import pytest

from emfit.etl.errors import JobError
from emfit.etl.publish import read_results
from emfit.etl.runner import check_job
from support.warehouse import HELMET, SERVERS, on

BY_YEAR = HELMET + 'by = "crash_year"\n'


def test_a_second_run_replaces_the_first(warehouse):
    warehouse.with_results()
    first = warehouse.contents()
    warehouse.sql("UPDATE riders SET n = n * 2")
    run_id = warehouse.run()["helmet"].run_id
    second = warehouse.contents()
    assert set(second) == {
        f"helmet_{s}" for s in ("fit", "estimates", "stats", "counts", "simulated", "levels")
    }
    for name, (columns, rows) in second.items():
        assert columns[-1] == "run_id"
        assert len(rows) == len(first[name][1]) > 0
        assert {row[-1] for row in rows} == {run_id}
    assert warehouse.sql("SELECT n FROM helmet_fit") == [(2 * (2 * 115 + 6 * 7),)]


@pytest.mark.parametrize("kind", ["TABLE", "VIEW"])
@pytest.mark.parametrize("name", ["helmet_counts", "emfit_runs"])
def test_a_users_own_table_or_view_is_never_touched(warehouse, kind, name):
    warehouse.with_riders().sql(f"CREATE {kind} {name} AS SELECT 'mine' AS run_id")
    assert name in warehouse.fail(2, rebuild=True)
    assert warehouse.sql(f"SELECT * FROM {name}") == [("mine",)]
    assert "helmet_fit" not in warehouse.tables()


@on("duckdb", "sqlite")
def test_a_users_table_is_recognised_in_another_case(warehouse):
    warehouse.with_riders().sql('CREATE TABLE "HELMET_Fit" AS SELECT 1 AS x')
    assert "did not create" in warehouse.fail(2)


def test_a_table_that_the_user_put_in_place_of_ours_is_left_alone(warehouse):
    warehouse.with_results()
    warehouse.sql("DROP TABLE helmet_counts", "CREATE TABLE helmet_counts AS SELECT 7 AS mine")
    assert "outside emfit" in warehouse.fail(2, rebuild=True)
    assert warehouse.sql("SELECT * FROM helmet_counts") == [(7,)]


def test_dropped_tables_are_made_again(warehouse):
    warehouse.with_results()
    warehouse.sql("DROP TABLE helmet_counts", "DROP TABLE emfit_runs")
    warehouse.run()
    assert len(warehouse.table("helmet_counts")) == 6
    assert warehouse.statuses() == ["succeeded"]


def test_another_job_cannot_take_the_tables_until_they_are_dropped(warehouse):
    warehouse.with_results()
    before = warehouse.contents()
    warehouse.write(HELMET, name="JOB")
    assert "of the job 'job'" in warehouse.fail(2, rebuild=True)
    assert check_job(warehouse.job(), raise_errors=False).exit_code == 2
    assert warehouse.contents() == before
    warehouse.sql(*(f"DROP TABLE {name}" for name in before))
    warehouse.run()
    assert warehouse.sql("SELECT DISTINCT job FROM emfit_tables") == [("JOB",)]


def test_a_new_shape_is_shown_and_waits_for_rebuild(warehouse):
    warehouse.with_results()
    before = warehouse.contents()
    message = warehouse.write(BY_YEAR).fail(2)
    assert "helmet_estimates gains 'crash_year' (bigint)" in message
    assert "--rebuild" in message
    assert warehouse.contents() == before
    warehouse.run(rebuild=True)
    assert warehouse.contents()["helmet_fit"][0][:2] == ["crash_year", "status"]
    assert len(warehouse.table("helmet_estimates")) == 8
    warehouse.run()
    assert "loses 'crash_year'" in warehouse.write(HELMET).fail(2)


def test_views_survive_runs_and_a_rebuild(warehouse):
    warehouse.with_results()
    warehouse.sql("CREATE VIEW report AS SELECT police, estimate FROM helmet_estimates")
    warehouse.run()
    assert len(warehouse.table("report")) == 4
    warehouse.write(BY_YEAR).run(rebuild=True)
    assert len(warehouse.table("report")) == 8
    warehouse.run()


@on("postgresql")
def test_a_rebuild_that_a_view_prevents_names_the_view(warehouse):
    warehouse.with_riders().write(BY_YEAR).run()
    warehouse.sql("CREATE VIEW trend AS SELECT crash_year, estimate FROM helmet_estimates")
    before = warehouse.contents()
    assert "'trend'" in warehouse.write(HELMET).fail(2, rebuild=True)
    assert warehouse.contents() == before
    assert len(warehouse.table("trend")) == 8


@on(*SERVERS)
def test_grants_survive_runs_and_a_rebuild(warehouse):
    warehouse.with_results()
    user = warehouse.name + ("@localhost" if warehouse.kind == "mariadb" else "")
    warehouse.sql(f"CREATE USER {user}", f"GRANT SELECT ON helmet_estimates TO {user}")
    warehouse.run()
    warehouse.write(BY_YEAR).run(rebuild=True)
    grants = "SELECT table_name FROM information_schema.table_privileges WHERE grantee LIKE"
    assert warehouse.sql(f"{grants} '%{warehouse.name}%'") == [("helmet_estimates",)]


def test_an_output_that_is_switched_off_is_emptied(warehouse):
    warehouse.with_riders().write(HELMET + "trace = true").run()
    warehouse.sql("CREATE VIEW steps AS SELECT iteration FROM helmet_trace")
    assert len(warehouse.table("steps")) > 0
    warehouse.write(HELMET).run()
    assert len(warehouse.table("steps")) == 0
    assert "trace" not in read_results(warehouse.job())["helmet"].tables
    warehouse.write(HELMET + "trace = true").run()
    assert len(warehouse.table("steps")) > 0


def test_history_outlasts_new_columns_new_types_and_being_switched_off(warehouse):
    first = warehouse.with_riders().write(HELMET + "history = true").run()["helmet"].run_id
    second = warehouse.write(BY_YEAR + "history = true").run(rebuild=True)["helmet"].run_id
    warehouse.write(BY_YEAR).run()
    as_text = BY_YEAR.replace(
        '"riders"', "\"SELECT 'all' AS crash_year, police, ems, n FROM riders\""
    )
    message = warehouse.write(as_text + "history = true").fail(2)
    assert "changes 'crash_year' from bigint to text" in message
    third = warehouse.run(rebuild=True)["helmet"].run_id
    assert warehouse.sql(
        "SELECT run_id, count(*), max(crash_year_1), max(crash_year) FROM helmet_history "
        "GROUP BY run_id ORDER BY run_id"
    ) == [(first, 4, None, None), (second, 8, 2024, None), (third, 4, None, "all")]


def test_a_new_model_under_the_same_name_leaves_nothing_of_the_old_one(warehouse):
    warehouse.with_riders().write(HELMET + "history = true").run()
    warehouse.create("stays", "id INTEGER, days INTEGER", [(at, at * at % 7) for at in range(20)])
    stays = 'model = "t"\nsource = "stays"\nid = "id"\nvariables = "days"\nhistory = true'
    assert "--rebuild" in warehouse.write(f"[analysis.helmet]\n{stays}").fail(2)
    warehouse.run(rebuild=True)
    sizes = {name: len(rows) for name, (_, rows) in warehouse.contents().items() if rows}
    assert sizes == {
        "helmet_fit": 1,
        "helmet_estimates": 3,
        "helmet_completed": 20,
        "helmet_history": 4 + 3,
    }


@on("duckdb", "sqlite")
def test_a_name_with_accents_is_listed_once_after_its_table_passes_to_another_job(warehouse):
    job = HELMET.replace("helmet", '"Ärzte"')
    published = warehouse.with_riders().write(job).run()["Ärzte"].published
    warehouse.sql(*(f'DROP TABLE "{name}"' for name in published))
    warehouse.write(job, name="other").run()
    assert warehouse.sql("SELECT DISTINCT job FROM emfit_tables") == [("other",)]


def test_a_newer_format_is_refused_untouched(warehouse):
    warehouse.with_results()
    warehouse.sql("UPDATE emfit_format SET version = 3")
    before = warehouse.contents("")
    assert "newer emfit" in warehouse.fail(2, rebuild=True)
    with pytest.raises(JobError, match="newer emfit"):
        read_results(warehouse.job())
    assert warehouse.contents("") == before


@on(*SERVERS)
def test_a_name_past_the_limit_is_refused_and_never_cut(warehouse):
    warehouse.with_riders().write(HELMET.replace("helmet", "h" * 57))
    assert "longer than the limit" in warehouse.fail(2)
    assert not warehouse.contents("hhh")


@on("mariadb")
def test_a_table_that_cannot_roll_back_is_refused(warehouse):
    warehouse.with_results()
    warehouse.sql("ALTER TABLE helmet_stats ENGINE = MyISAM")
    assert "MyISAM" in warehouse.fail(2)
