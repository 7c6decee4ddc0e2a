"""Results go only where they were meant to."""

import pytest

from emfit.etl.errors import JobError
from support.jobs import emfit
from support.warehouse import HELMET, on

pytestmark = on("duckdb")


def schemas(warehouse):
    query = "SELECT table_schema FROM information_schema.tables WHERE table_name = 'helmet_fit'"
    return sorted(name for (name,) in warehouse.sql(query))


def test_another_source_never_reaches_the_jobs_own_target(warehouse):
    production, dev = warehouse.another(), warehouse.another().with_riders()
    dev.sql("UPDATE riders SET n = 1")
    warehouse.with_riders().write(HELMET, target_url=str(production.file)).run()
    before = production.contents("")
    for command in ("run", "check", "export"):
        refused = emfit(command, warehouse.path, "--db", dev.file)
        assert refused.code == 2 and "--target-db" in refused.err
    with pytest.raises(JobError, match="target_url"):
        warehouse.run(db=str(dev.file))
    assert emfit("sql", warehouse.path, "--db", dev.file).code == 0
    assert emfit("run", warehouse.path, "--db", dev.file, "--target-db", dev.file).code == 0
    assert dev.sql("SELECT n FROM helmet_fit") == [(12,)]
    assert production.contents("") == before


def test_a_schema_from_the_command_line(warehouse):
    assert emfit("run", warehouse.with_riders().path, "--target-schema", "trial").code == 0
    assert schemas(warehouse) == ["trial"]
    assert emfit("export", warehouse.path, "--target-schema", "trial").code == 0


@pytest.mark.parametrize(("value", "schema"), [(None, "dev"), ("", "dev"), ("live", "live")])
def test_a_variable_with_a_default(warehouse, monkeypatch, value, schema):
    monkeypatch.delenv("STAGE", raising=False)
    if value is not None:
        monkeypatch.setenv("STAGE", value)
    warehouse.with_riders().write(HELMET, target_schema="${STAGE:-dev}").run()
    assert schemas(warehouse) == [schema]


@pytest.mark.parametrize(
    "keys",
    [
        *({"target_schema": each} for each in ("$STAGE", "out_$stage", "${STAGE-dev}", "%STAGE%")),
        *({"target_schema": each} for each in ("${EMPTY}", "out_${EMPTY}", "${EMPTY:-}")),
        *({"target_url": each} for each in ("duckdb:///$STAGE.duckdb", "sqlite:///a${EMPTY}.db")),
    ],
    ids=str,
)
def test_a_variable_that_would_name_the_wrong_place_is_refused(warehouse, monkeypatch, keys):
    monkeypatch.setenv("STAGE", "live")
    monkeypatch.setenv("EMPTY", "")
    with pytest.raises(JobError, match=next(iter(keys))):
        warehouse.with_riders().write(HELMET, **keys).run()
    assert schemas(warehouse) == []
