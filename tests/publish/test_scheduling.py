"""What a scheduler relies on: a check that foretells the run, parameters, logs and exit codes."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from emfit.etl.errors import JobError
from emfit.etl.runner import check_job
from support.warehouse import HELMET, on

OF_ONE_YEAR = "[params]\nyear = 2023\nsite = 'a'\n" + HELMET.replace(
    '"riders"', '"SELECT * FROM riders WHERE crash_year = :year"'
)


def assert_check_foretells_the_run(warehouse, code):
    tables, before = warehouse.tables(), warehouse.contents("")
    checked = check_job(warehouse.job(), raise_errors=False)
    assert (warehouse.tables(), warehouse.contents("")) == (tables, before)
    assert checked.exit_code == code
    assert str(checked["helmet"].error) == warehouse.fail(code)


def test_check_sees_a_new_shape_and_every_name_that_is_taken(warehouse):
    warehouse.with_results()
    assert check_job(warehouse.job()).exit_code == 0
    assert_check_foretells_the_run(warehouse.write(HELMET + 'by = "crash_year"'), 2)
    warehouse.create("helmet_trace", "mine INTEGER", [(1,)])
    assert_check_foretells_the_run(warehouse.write(HELMET + "trace = true"), 2)


@on("sqlite")
def test_check_sees_a_fit_that_fails_and_a_key_that_cannot_be_written(warehouse):
    warehouse.with_riders().write(HELMET + 'method = "em"\nmax_iterations = 1')
    assert_check_foretells_the_run(warehouse, 3)
    warehouse.sql("UPDATE riders SET crash_year = 0.5 WHERE crash_year = 2023")
    assert_check_foretells_the_run(warehouse.write(HELMET + 'by = "crash_year"'), 3)


@on("sqlite")
def test_a_parameter_from_numpy_binds_as_its_number(warehouse):
    warehouse.with_riders().write(OF_ONE_YEAR).run(params={"year": np.int64(2024)})
    assert warehouse.sql("SELECT n FROM helmet_fit") == [(115 + 6 * 7,)]
    assert json.loads(warehouse.table("emfit_runs")["params"][0])["year"] == 2024


@on("sqlite")
@pytest.mark.parametrize(
    ("params", "words"),
    [
        ({"year": "nan"}, "one value"),
        ({"year": "9" * 30}, "one value"),
        ({"year": [2023, 2024]}, "one value"),
        ({"site": "caf\udce9"}, "UTF-8"),
        ({"site": "b"}, "No source uses"),
    ],
)
def test_a_parameter_that_cannot_take_effect_is_refused(warehouse, params, words):
    with pytest.raises(JobError, match=words):
        warehouse.write(OF_ONE_YEAR).run(params=params)


@on("sqlite")
@pytest.mark.parametrize("key", ["simulate", "prior", "seed"])
def test_true_is_not_a_number(warehouse, key):
    with pytest.raises(JobError, match=f"{key}: should be a number"):
        warehouse.write(f"{HELMET}{key} = true").job()


@on("sqlite")
def test_a_logged_report_shows_no_row(warehouse):
    rows = [(f"patient-{at}", at * at % 7) for at in range(20)]
    warehouse.create("stays", "id TEXT, days INTEGER", rows)
    warehouse.write('[analysis.s]\nmodel = "t"\nsource = "stays"\nid = "id"\nvariables = "days"')
    report = warehouse.run()
    assert "patient-1" in repr(report["s"].tables["completed"])
    assert "patient" not in repr(report)


@on("sqlite")
@pytest.mark.parametrize(("extra", "code"), [("", 0), ('by = "absent"', 2)])
@pytest.mark.slow
def test_a_closed_pipe_leaves_the_exit_code_as_it_is(warehouse, extra, code):
    warehouse.with_riders().write(HELMET + extra)
    unread, pipe = os.pipe()
    os.close(unread)
    command = [sys.executable, "-c", "from emfit.etl.cli import main; main()"]
    finished = subprocess.run([*command, "run", warehouse.path], stdout=pipe, stderr=pipe)
    os.close(pipe)
    assert finished.returncode == code


@on("sqlite")
@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")
@pytest.mark.parametrize(("name", "code"), [("run", 0), ("sql", 4)])
@pytest.mark.slow
def test_a_full_stdout_fails_only_a_command_that_does_nothing_but_print(warehouse, name, code):
    command = [sys.executable, "-c", "from emfit.etl.cli import main; main()", name]
    with Path("/dev/full").open("w") as full:
        finished = subprocess.run(
            [*command, warehouse.with_riders().path], stdout=full, stderr=subprocess.PIPE, text=True
        )
    assert finished.returncode == code
    assert "No space left" in finished.stderr and "Traceback" not in finished.stderr
