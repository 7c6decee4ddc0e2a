"""A failure after any one statement leaves all of the old results or all of the new."""

import pytest

from emfit.etl.database.address import target_address
from emfit.etl.database.backends import backend_for
from support.failures import Saboteur
from support.warehouse import HELMET, TARGETS

pytestmark = pytest.mark.slow

JOB = HELMET + "history = true\n"
OWN_TABLES = {"emfit_columns", "emfit_format", "emfit_runs", "emfit_tables"}


def first_run(warehouse):
    warehouse.with_riders().write(JOB)


def second_run(warehouse):
    warehouse.with_riders().write(JOB + "trace = true").run()
    warehouse.write(JOB)


def rebuild(warehouse):
    warehouse.with_riders().write(JOB).run()
    warehouse.write(JOB + 'by = "crash_year"')


CASES = [(first_run, 4), (second_run, 4), (rebuild, 8)]


def assert_published_once(warehouse, before, cells):
    after = warehouse.contents()
    latest = "SELECT max(run_id) FROM emfit_runs WHERE status = 'succeeded'"
    ((run_id,),) = warehouse.sql(latest)
    history = after.pop("helmet_history")
    assert len(history[1]) == len(before.get("helmet_history", ((), ()))[1]) + cells
    assert len(after["helmet_estimates"][1]) == cells
    assert after.pop("helmet_trace", ((), []))[1] == []
    assert len(after) == 6
    assert all({row[-1] for row in rows} == {run_id} for _, rows in after.values())


# PyMySQL's remark on a result that the injected failure left unread.
@pytest.mark.filterwarnings("ignore:Previous unbuffered result")
@pytest.mark.parametrize(
    ("warehouse", "arrange", "cells"),
    # MySQL is slow to create tables, so it gets only the case with the most kinds of statement.
    [*((kind, *case) for kind in TARGETS for case in CASES), ("mysql", rebuild, 8)],
    indirect=["warehouse"],
)
def test_a_failure_after_each_statement(warehouse, monkeypatch, arrange, cells):
    arrange(warehouse)
    job = warehouse.job()
    saboteur = Saboteur(monkeypatch, type(backend_for(target_address(job.database, job.folder))))
    before = warehouse.contents()
    while report := saboteur.run(warehouse):
        if report.exit_code:
            assert str(report["helmet"].error) == "injected"
            assert warehouse.contents() == before
            continue
        # The failure came after the commit, and the run found that out from the ledger.
        assert_published_once(warehouse, before, cells)
        warehouse = warehouse.another()
        arrange(warehouse)
        before = warehouse.contents()
    assert_published_once(warehouse, before, cells)
    assert {name for name in warehouse.tables() if name.startswith("emfit")} == OWN_TABLES
    assert "running" not in warehouse.statuses()
    assert ("COMMIT", 2) in saboteur.tried
    assert sum(name.startswith("BULK") for name, _ in saboteur.tried) >= 7
