"""Passwords, and accounts with few rights."""

from urllib.parse import quote

import pytest

from support.jobs import emfit
from support.warehouse import HELMET, SERVERS, on

PASSWORD = "k7@Qz 9%x é"
WAYS = ["url", "escaped url", "query string", "key", "variable in url", "variable in key"]


def account(warehouse, *rights):
    """A new user with PASSWORD, and `rights` such as "SELECT ON riders"."""
    user = f"user_{warehouse.name}"
    if warehouse.kind == "mariadb":
        grantee = f"{user}@localhost"
        warehouse.sql(f"CREATE USER {grantee} IDENTIFIED BY '{PASSWORD}'")
    else:
        grantee = user
        warehouse.sql(f"CREATE USER {user} PASSWORD '{PASSWORD}'")
    warehouse.sql(*(f"GRANT {right} TO {grantee}" for right in rights))
    return user


def publisher(warehouse):
    """The rights that docs/reference/databases.md lists."""
    if warehouse.kind == "mariadb":
        return account(
            warehouse, f"SELECT, INSERT, UPDATE, DELETE, CREATE, ALTER, DROP ON {warehouse.name}.*"
        )
    return account(warehouse, "SELECT ON riders", "USAGE, CREATE ON SCHEMA public")


def keys(warehouse, user, way, password, monkeypatch):
    monkeypatch.setenv("EMFIT_TEST_PASSWORD", password)

    def url(login):
        return warehouse.server.url(warehouse.name, login)

    return {
        "url": {"url": url(f"{user}:{password}")},
        "escaped url": {"url": url(f"{user}:{quote(password, safe='')}")},
        "query string": {"url": f"{url(user)}&password={password}"},
        "key": {"url": url(user), "password": password},
        "variable in url": {"url": url(user + ":${EMFIT_TEST_PASSWORD}")},
        "variable in key": {"url": url(user), "password": "${EMFIT_TEST_PASSWORD}"},
    }[way]


@on(*SERVERS)
@pytest.mark.parametrize("way", WAYS)
def test_a_password_connects_and_is_never_shown(warehouse, way, monkeypatch, caplog):
    caplog.set_level("DEBUG")
    user = publisher(warehouse.with_riders())
    right = keys(warehouse, user, way, PASSWORD, monkeypatch)
    warehouse.write(HELMET, **right)
    finished = [emfit(command, warehouse.path) for command in ("check", "sql", "run", "runs")]
    warehouse.write(HELMET + 'by = "crash_year"', **right)
    finished.append(emfit("run", warehouse.path, "--json", "--rebuild"))
    warehouse.write(HELMET.replace("riders", "nothing"), **right)
    finished.append(emfit("run", warehouse.path))
    wrong = keys(warehouse, user, way, PASSWORD + "!", monkeypatch)
    warehouse.write(HELMET, **wrong, target_url=warehouse.url)
    finished.append(emfit("run", warehouse.path, "--json"))
    assert [each.code for each in finished] == [0, 0, 0, 0, 0, 2, 2], finished
    assert warehouse.statuses() == ["succeeded", "succeeded", "failed", "failed"]
    everything = f"{finished} {warehouse.contents('emfit_')} {caplog.text}"
    assert not any(piece in everything for piece in ("k7@", "k7%40", "Qz 9", "Qz%209", "9%x"))


@on(*SERVERS)
def test_a_jobs_password_is_not_sent_to_another_server(warehouse, monkeypatch):
    user = publisher(warehouse.with_riders())
    warehouse.write(HELMET, url="postgresql://me@own.invalid/crashes", password=PASSWORD)
    refused = emfit("run", warehouse.path, "--db", warehouse.server.url(warehouse.name, user))
    assert refused.code == 2 and "user:${PASSWORD}@host" in " ".join(refused.err.split())
    monkeypatch.setenv("PASSWORD", PASSWORD)
    url = warehouse.server.url(warehouse.name, user + ":${PASSWORD}")
    assert emfit("run", warehouse.path, "--db", url).code == 0


@on(*SERVERS)
def test_a_read_only_account_is_enough_for_the_source(warehouse):
    user = account(warehouse.with_riders(), "SELECT ON riders")
    login = {"url": warehouse.server.url(warehouse.name, user), "password": PASSWORD}
    assert "denied" in warehouse.write(HELMET, **login).fail(2)
    warehouse.write(HELMET, **login, target_url="duckdb:///results.duckdb").run()
    assert (warehouse.folder / "results.duckdb").is_file()
    assert warehouse.tables() == ["riders"]


@on(*SERVERS)
def test_a_table_that_the_account_may_not_read_is_no_reason_to_retry(warehouse):
    warehouse.with_riders().create("other", "n INTEGER", [(1,)])
    url = warehouse.server.url(warehouse.name, account(warehouse, "SELECT ON other"))
    warehouse.write(HELMET, url=url, password=PASSWORD, target_url="results.duckdb")
    assert "denied" in warehouse.fail(2)


@on("duckdb", "sqlite")
def test_a_source_file_is_not_written_to(warehouse):
    before = warehouse.with_riders().file.read_bytes()
    warehouse.write(HELMET, target_url="sqlite:///results.db").run()
    assert warehouse.file.read_bytes() == before
