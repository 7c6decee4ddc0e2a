import re
import shlex
from importlib.resources import files

import duckdb
import pytest

from emfit.etl.job.job_file import load_job
from emfit.etl.runner import fit_job
from emfit.sample_data import TABLES, rows
from support.jobs import emfit

pytestmark = pytest.mark.slow


def url_of(warehouse):
    return warehouse.url if warehouse.server else f"{warehouse.kind}:///{warehouse.file}"


def test_the_demo_and_its_reporting_queries_on_every_target(warehouse, tmp_path):
    for _ in range(2):
        finished = emfit("demo", tmp_path / "demo", "--db", url_of(warehouse))
        assert finished.code == 0, finished.err
    assert not (tmp_path / "demo" / "demo.duckdb").exists()
    for table in TABLES:
        assert warehouse.sql(f"SELECT COUNT(*) FROM {table}") == [(len(rows(table)),)]

    def report(name):
        return warehouse.sql((tmp_path / "demo" / "sql" / f"{name}.sql").read_text())

    assert report("helmet_crosstab") == [
        ("N", 341, 302, 643),
        ("Y", 52, 305, 357),
        ("Total", 393, 607, 1000),
    ]

    links = files("emfit.sql").joinpath("helmet_links.sql").read_text().replace(":year", "2024")
    charges = {}
    for *_, police, ems, charge in warehouse.sql(links):
        key = tuple("unknown" if value in ("U", None) else value for value in (police, ems))
        charges.setdefault(key, []).append(charge)
    assert {row[:2]: row[2:] for row in report("helmet_observed")} == {
        key: (len(each), pytest.approx(sum(each) / len(each))) for key, each in charges.items()
    }

    reach = report("reach_by_company")
    assert [row[0] for row in reach] == ["Dogwood", "Alder", "Birch", "Cedar"]
    for (company, _, lower, upper, naive, *_), truth in zip(
        reach, (0.70, 0.75, 0.65, 0.40), strict=True
    ):
        called = {call[1] for call in rows("calls") if call[2] == company}
        assert naive == pytest.approx(len(called) / 1000)
        assert naive < lower < truth < upper

    stays = report("charges_by_discharge")
    assert sum(row[1] for row in stays) == len(rows("hospital"))
    assert sum(row[2] for row in stays) == sum(stay[2] is None for stay in rows("hospital"))


@pytest.mark.parametrize(
    "statement",
    [
        "CREATE TABLE crash AS SELECT 7 AS case_number",
        "CREATE VIEW crash AS SELECT 7 AS case_number",
        "CREATE TABLE crash AS SELECT 7 AS crash_id, 2024 AS crash_year, 'x' AS county,"
        " 'MC' AS vehicle, 'Y' AS helmet",
    ],
    ids=["table", "view", "same columns"],
)
def test_a_users_own_crash_table_is_left_alone(warehouse, tmp_path, statement):
    warehouse.sql(statement)
    before = warehouse.tables(), warehouse.sql("SELECT * FROM crash")
    finished = emfit("demo", tmp_path / "demo", "--db", url_of(warehouse))
    assert finished.code == 2
    assert re.search("""['"]crash['"]""", finished.err)
    assert (warehouse.tables(), warehouse.sql("SELECT * FROM crash")) == before


def test_an_edited_sample_table_is_left_alone(demo):
    with duckdb.connect(demo / "demo.duckdb") as connection:
        connection.execute("UPDATE ems SET helmet = 'Y' WHERE helmet = 'U'")
    finished = emfit("demo", demo)
    assert finished.code == 2
    assert "'ems'" in finished.err


def test_edited_files_are_kept_and_missing_ones_restored(demo):
    edited = {
        demo / "job.toml": (demo / "job.toml").read_text().replace("demo.duckdb", "real.duckdb"),
        demo / "riders.csv": "my,own\n",
    }
    for path, text in edited.items():
        path.write_text(text)
    (demo / "sql" / "diary_calls.sql").unlink()
    finished = emfit("demo", demo)
    assert finished.code == 0, finished.err
    assert {path: path.read_text() for path in edited} == edited
    assert "'job.toml', 'riders.csv'" in finished.out
    assert not (demo / "real.duckdb").exists()


def test_a_file_in_the_folders_place(tmp_path):
    (tmp_path / "taken").write_text("mine")
    finished = emfit("demo", tmp_path / "taken")
    assert finished.code == 2
    assert "another folder" in finished.err


def test_what_it_suggests_next_works(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    commands = re.findall(r"^    emfit (.*)", emfit("demo", "my demo").out, re.MULTILINE)
    assert len(commands) == 4
    for command in commands:
        finished = emfit(*shlex.split(command))
        assert finished.code == 0, finished.err


def test_the_templates_optional_keys_work_when_switched_on(demo):
    head, analyses = (demo / "job.toml").read_text().split("[analysis.helmet]")
    switched_on, lines = re.subn(r"^# (\w+ = )", r"\1", analyses, flags=re.MULTILINE)
    assert lines == 9
    (demo / "job.toml").write_text(f"{head}[analysis.helmet]{switched_on}")
    report = fit_job(load_job(demo / "job.toml"))
    assert {"margins", "sensitivity"} <= set(report["helmet"].tables)
    assert "draws" in report["stays"].tables
