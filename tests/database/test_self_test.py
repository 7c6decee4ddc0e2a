import pytest

from emfit.etl import self_test
from emfit.etl.database.backends.sqlite import SQLite
from emfit.etl.models import MODELS
from support.jobs import emfit
from support.warehouse import TARGETS, on


def arguments(warehouse):
    url = warehouse.url if warehouse.server else warehouse.file
    schemas = {"duckdb": "main", "postgresql": "public", "mariadb": warehouse.name}
    schema = schemas.get(warehouse.kind)
    return ["self-test", url, "--schema", schema] if schema else ["self-test", url]


@pytest.fixture
def few(monkeypatch):
    monkeypatch.setattr(self_test, "ANALYSES", {"common": self_test.ANALYSES["common"]})


def outcomes(finished):
    return [line.split()[0] for line in finished.out.splitlines() if line[:1] in "oFs"]


@pytest.mark.slow
@on(*TARGETS)
def test_all_works_and_nothing_is_left(warehouse):
    finished = emfit(*arguments(warehouse.with_riders()))
    assert finished.code == 0, finished
    assert outcomes(finished) == ["ok"] * (len(self_test.ANALYSES) + 5)
    assert warehouse.tables() == ["riders"]


def test_it_tries_every_model():
    assert {each["model"] for each in self_test.ANALYSES.values()} == set(MODELS)


@on("sqlite")
def test_results_in_the_schema_are_left_alone(warehouse, few):
    warehouse.with_results()
    before = warehouse.contents("")
    assert "skipped  publishing" in emfit(*arguments(warehouse)).out
    assert warehouse.contents("") == before


@pytest.mark.slow
@on("sqlite")
def test_a_database_that_answers_wrongly_is_found_out(warehouse, few, monkeypatch):
    fetch = SQLite.fetch

    def short_of_a_row(*arguments):
        rows = fetch(*arguments)
        return rows.iloc[1:].reset_index(drop=True) if "variable_0" in rows else rows

    monkeypatch.setattr(SQLite, "fetch", short_of_a_row)
    finished = emfit(*arguments(warehouse))
    assert finished.code == 3
    assert "FAILED   a query with WITH and a parameter: The answer differs" in finished.out
    assert warehouse.tables() == []


@on("sqlite")
def test_an_interruption_leaves_nothing(warehouse):
    def interrupt(finding):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        self_test.self_test(warehouse.file, None, interrupt)
    assert warehouse.tables() == []


@on("duckdb")
def test_the_schema_must_be_named_and_exist(warehouse):
    assert "--schema" in emfit("self-test", warehouse.file).err
    finished = emfit("self-test", warehouse.file, "--schema", "absent")
    assert finished.code == 2 and "absent" in finished.err
