"""Whose tables they are, and what a run says of them."""

import json
import shutil
import sqlite3
from contextlib import closing

import pandas as pd
import pytest

from emfit.etl.runner import run_job
from support.jobs import emfit
from support.warehouse import HELMET, on

pytestmark = pytest.mark.slow

OF_ONE_YEAR = "[params]\nyear = 2023\npatient = 'MRN4471902'\n" + HELMET.replace(
    '"riders"', '"SELECT * FROM riders WHERE crash_year = :year"'
)


def unnamed(warehouse, folder, analyses=HELMET):
    url = warehouse.url if warehouse.server else f"{warehouse.kind}:///{warehouse.file}"
    path = warehouse.folder / folder / "job.toml"
    path.parent.mkdir(exist_ok=True)
    path.write_text(f"[database]\nurl = {json.dumps(url)}\n{analyses}")
    return path


def test_a_second_unnamed_job_is_refused_and_a_moved_one_runs(warehouse):
    first, second = unnamed(warehouse.with_riders(), "a"), unnamed(warehouse, "b")
    run_job(first)
    before = warehouse.contents("")
    for command in ("run", "check"):
        refused = emfit(command, second)
        assert refused.code == 2 and "name = " in refused.err and str(first) in refused.err
    assert "no results" in emfit("export", second).err
    assert warehouse.contents("") == before

    moved = first.parent.rename(warehouse.folder / "c") / "job.toml"
    run_job(moved)
    assert emfit("run", second).code == 2
    second.write_text(f'name = "job"\n{second.read_text()}')
    run_job(second)


@on("sqlite")
def test_a_copy_of_a_project_with_its_database_runs(warehouse):
    warehouse.with_riders().path.write_text(f'[database]\nurl = "{warehouse.url}"\n{HELMET}')
    warehouse.run()
    run_job(shutil.copytree(warehouse.folder, warehouse.folder.with_name("copy")))


@on("sqlite")
@pytest.mark.parametrize(("edit", "code"), [("", 0), ("seed = 1", 2)])
def test_the_settings_tell_a_job_on_another_machine_from_a_moved_one(warehouse, edit, code):
    first = unnamed(warehouse.with_riders(), "a")
    run_job(first)
    first.unlink()
    warehouse.sql("UPDATE emfit_runs SET host = 'elsewhere'")
    assert emfit("run", unnamed(warehouse, "b", HELMET + edit)).code == code


@on("sqlite")
def test_the_tables_of_a_removed_analysis_are_named(warehouse):
    other = HELMET.replace("helmet", "other")
    job = unnamed(warehouse.with_riders(), "a", HELMET + other)
    run_job(job)
    assert run_job(job, only="helmet").warnings == ()
    neighbour = unnamed(warehouse, "b", HELMET.replace("helmet", "theirs"))
    assert run_job(neighbour).warnings == ()
    assert emfit("drop", neighbour, "other").code == 2
    unnamed(warehouse, "a")
    for command in ("run", "check"):
        finished = emfit(command, job)
        assert finished.code == 0 and "other_estimates" in finished.err
        assert "theirs" not in finished.err


@on("sqlite")
def test_summaries_and_exports_name_the_parameters_that_were_used(warehouse):
    warehouse.with_riders().write(OF_ONE_YEAR + HELMET.replace("helmet", "other"))
    assert "Parameters: year = 2024." in emfit("run", warehouse.path, "--param", "year=2024").out
    params = warehouse.sql("SELECT analysis, params FROM emfit_runs ORDER BY run_id")
    assert params == [("helmet", '{"year": 2024}'), ("other", "{}")]
    exported = emfit("export", warehouse.path)
    assert "helmet: year = 2024." in exported.out
    assert "helmet ran with year = 2024, where the job has year = 2023." in exported.err
    contents = pd.read_csv(warehouse.folder / "results/emfit_contents.csv")
    assert contents["params"][0] == "year = 2024"


@on("sqlite")
def test_results_outlast_their_rows_in_the_ledger(warehouse):
    warehouse.with_results()
    warehouse.sql("DELETE FROM emfit_runs")
    finished = emfit("export", warehouse.path)
    assert (finished.code, finished.err) == (0, "")


@on("postgresql")
def test_a_run_says_where_it_read_and_wrote(warehouse):
    assert f"{warehouse.name}, schema public." in emfit("run", warehouse.with_riders().path).out
    ((source,),) = warehouse.sql("SELECT source_database FROM emfit_runs")
    assert source == f"postgresql://admin@localhost/{warehouse.name}"


def one_shot(source, *options):
    return emfit("crosstab", source, "a", "--to-db", "results.sqlite", *options)


def stored_n(name):
    with closing(sqlite3.connect("results.sqlite")) as results:
        return results.execute(f"SELECT n FROM {name}_fit").fetchone()[0]


@pytest.fixture
def two_sites(tmp_path, monkeypatch):
    """The same names hold 20 records for the north, and 40 for the south."""
    monkeypatch.chdir(tmp_path)
    with pd.ExcelWriter("riders.xlsx") as book:
        for site, n in (("north", 10), ("south", 20)):
            (tmp_path / site).mkdir()
            riders = pd.DataFrame({"a": ["Y", "N"] * n})
            riders.to_csv(f"{site}/riders.csv", index=False)
            riders.to_excel(book, sheet_name=site, index=False)
            with closing(sqlite3.connect(f"{site}.sqlite")) as database:
                riders.to_sql("riders", database)


@pytest.mark.usefixtures("two_sites")
@pytest.mark.parametrize(
    ("name", "source"),
    [
        ("riders", ["{}/riders.csv"]),
        ("riders", ["riders.xlsx", "--sheet", "{}"]),
        ("riders", ["riders", "--db", "{}.sqlite"]),
        ("crosstab", ["{}/*.csv"]),
        ("crosstab", ["SELECT a FROM '{}/riders.csv'"]),
    ],
    ids=["file", "sheet", "table", "pattern", "query"],
)
def test_a_command_does_not_replace_the_results_of_another_source(name, source):
    north, south = ([word.format(site) for word in source] for site in ("north", "south"))
    assert [one_shot(*north).code, one_shot(*north).code] == [0, 0]
    refused = one_shot(*south)
    assert refused.code == 2 and f"--name {name}" in refused.err
    assert one_shot(*south, "--name", "south").code == 0
    assert (stored_n(name), stored_n("south")) == (20, 40)
    assert one_shot(*south, "--name", name).code == 0
    assert stored_n(name) == 40


@pytest.mark.usefixtures("two_sites")
def test_a_commands_file_may_be_moved_or_named_in_another_way(tmp_path):
    assert one_shot("north/riders.csv").code == 0
    assert one_shot(tmp_path / "south/../north/riders.csv").code == 0
    (tmp_path / "north").rename("east")
    assert one_shot("east/riders.csv").code == 0
