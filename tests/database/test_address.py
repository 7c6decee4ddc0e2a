import sys
from pathlib import Path

import pytest

from emfit.etl.database.address import from_command_line, source_address, target_address
from emfit.etl.database.backends import backend_for
from emfit.etl.database.config import DatabaseSettings
from emfit.etl.database.connection import connect
from emfit.etl.errors import JobError

PASSWORD = "p@ss w%rd/:#&?+é"


def address(folder=Path("/jobs"), **keys):
    return target_address(DatabaseSettings.parse(keys, "[database]"), folder)


@pytest.mark.parametrize(
    "keys",
    [
        {"url": f"postgresql://me:{PASSWORD}@host:5/db"},
        {"url": "postgresql://me:p%40ss%20w%25rd%2F%3A%23%26%3F%2B%C3%A9@host:5/db"},
        {"url": "postgresql://me:${PW}@host:5/db"},
        {"url": "postgresql://me@host:5/db?password=${PW}"},
        {"url": "postgresql://me@host:${PORT}/db?password=p@ss w%rd/:#%26?%2Bé"},
        {"url": "postgresql://me@${PLACE}", "password": "${PW}"},
        {"url": "postgresql://${LOGIN}@host:5/db"},
        {"url": "${WHOLE}", "password": "the URL's own wins"},
        {
            "url": "trino://x",
            "target_url": "postgresql://me@host:5/db",
            "target_password": PASSWORD,
        },
    ],
)
def test_a_password_arrives_whole_however_it_is_given(keys, monkeypatch):
    environment = {"PW": PASSWORD, "PORT": "5", "PLACE": "host:5/db", "LOGIN": f"me:{PASSWORD}"}
    for name, value in {**environment, "WHOLE": f"postgresql://me:{PASSWORD}@host:5/db"}.items():
        monkeypatch.setenv(name, value)
    found = address(**keys)
    assert (found.url.password, dict(found.url.query)) == (PASSWORD, {})
    assert found.label == "postgresql://me@host:5/db"
    assert "w%rd" not in repr(found)


def test_secret_options_are_scrubbed_in_every_spelling():
    found = address(url="trino://me@host?access_token=a%40b%20c&source=emfit")
    assert found.scrub("a@b c, a%40b%20c, a%40b+c, emfit") == "***, ***, ***, emfit"


def test_the_source_password_is_not_sent_to_the_target():
    keys = {"url": "trino://me@a", "password": "x", "target_url": "postgresql://me@b/db"}
    assert address(**keys).url.password is None
    assert source_address(DatabaseSettings(**keys), Path()).url.password == "x"


@pytest.mark.parametrize(
    ("url", "file"),
    [
        ("duckdb:///a b@c.duckdb", "/jobs/a b@c.duckdb"),
        ("sqlite:///../x.db", "/x.db"),
        ("duckdb:////data/x.duckdb?threads=2", "/data/x.duckdb"),
        ("results.duckdb", "/jobs/results.duckdb"),
    ],
)
def test_a_relative_file_starts_at_the_job(url, file):
    assert address(url=url).file == Path(file)


def test_a_file_on_the_command_line_starts_at_the_working_folder(tmp_path, monkeypatch):
    folder = tmp_path / "50%25 off?x=1 #é"
    folder.mkdir()
    monkeypatch.chdir(folder)
    assert address(url=from_command_line("sqlite:///x.db")).file == folder / "x.db"
    assert from_command_line("mysql://me:pw@host/db") == "mysql://me:pw@host/db"


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({}, "names no database"),
        ({"url": "postgresql://me:${EMFIT_UNSET}@host/db"}, "EMFIT_UNSET"),
        ({"url": "postgresql:/me:hunter2@host"}, "not a database URL"),
        ({"url": "postgresql://me:hunter2/db"}, "not a database URL"),
        ({"url": "duckdb://x.duckdb"}, "three slashes"),
        ({"url": "duckdb:x.duckdb"}, "not a database URL"),
        ({"url": "duckdb:///~emfit-nobody/x.duckdb"}, "no folder"),
        ({"url": f"duckdb:///{'x' * 300}.duckdb"}, "Cannot reach"),
        ({"url": "nosuch://me:hunter2@host/db"}, "No SQLAlchemy dialect"),
        ({"url": "duckdb://"}, "in memory"),
        ({"url": "sqlite:///:memory:"}, "in memory"),
        ({"url": "sqlite:///x.db", "target_schema": "results"}, "no schemas"),
        ({"url": "duckdb:///no/x.duckdb"}, "no folder"),
        ({"url": "duckdb:///x.duckdb?threds=2"}, "threds"),
        ({"url": "trino://me:hunter2@host/hive"}, "target_url"),
        ({"url": "x.duckdb", "target_password": "hunter2"}, "needs target_url"),
    ],
)
def test_a_target_that_cannot_work_is_explained(keys, words, tmp_path):
    with (
        pytest.raises(JobError, match=words) as caught,
        connect(address(tmp_path, **keys), write=True, create=True),
    ):
        pass
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize(
    ("scheme", "module", "driver", "extra"),
    [
        ("postgres", "postgresql", "psycopg", "postgres"),
        ("mysql", "mariadb", "pymysql", "mysql"),
        ("trino", "trino", "trino", "trino"),
    ],
)
def test_a_missing_driver_names_its_extra(scheme, module, driver, extra, monkeypatch):
    monkeypatch.delitem(sys.modules, f"emfit.etl.database.backends.{module}", raising=False)
    monkeypatch.setitem(sys.modules, driver, None)
    with pytest.raises(JobError, match=rf"\[{extra}\]"):
        backend_for(address(url=f"{scheme}://me@host/db"))
