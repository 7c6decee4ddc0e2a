"""What `emfit runs`, `emfit sql` and `--json` print."""

import json
import logging

import pandas as pd
import pytest

from support.jobs import emfit

JOB = """
[analysis.good]
model = "crosstab"
source = "riders"
variables = "helmet"

[analysis.bad]
model = "crosstab"
source = "riders"
variables = "helmt"
"""


@pytest.fixture
def riders(project):
    return project.load(riders=pd.DataFrame({"helmet": ["Y", "Y", "N", None]})).write(JOB)


def test_runs_shows_failures_and_can_be_narrowed(riders):
    def listed(*flags):
        document = json.loads(emfit("runs", riders.path, "--json", *flags).out)
        assert (document["version"], document["job"]) == (1, "job")
        return [(run["analysis"], run["status"], run["rows_read"]) for run in document["runs"]]

    assert listed() == []
    assert "has not run yet" in emfit("runs", riders.path).out
    assert riders.run(JOB).code == 2
    good, bad = ("good", "succeeded", 4), ("bad", "failed", None)
    assert listed() == [good, bad]
    assert listed("--limit", 1) == [bad]
    assert listed("--only", "good", "--limit", 1) == [good]
    assert "Did you mean 'helmet'?" in emfit("runs", riders.path).out


@pytest.mark.parametrize("command", ["run", "runs"])
def test_json_is_printed_even_where_the_job_cannot_be_read(tmp_path, command):
    finished = emfit(command, tmp_path / "absent.toml", "--json")
    document = json.loads(finished.out)
    assert (finished.code, document["exit_code"], document["status"]) == (2, 2, "failed")
    assert "absent.toml" in document["message"]


def test_the_printed_sql_runs_as_it_is(riders):
    counts = riders.sql(emfit("sql", riders.path, "--only", "good").out)
    assert sorted(counts.iloc[:, -1]) == [1, 1, 2]


def test_only_takes_patterns(riders):
    printed = json.loads(emfit("run", riders.path, "--only", "g*", "--json").out)
    assert [each["name"] for each in printed["analyses"]] == ["good"]
    assert "no analysis 'x*'" in emfit("run", riders.path, "--only", "x*").err


def test_verbose_logs_through_the_standard_library(riders, caplog):
    logger = logging.getLogger("emfit")
    try:
        emfit("run", riders.path, "--only", "good", "-v")
    finally:
        logger.setLevel(logging.NOTSET)
    assert "good: publishing" in caplog.messages


def test_the_shell_can_complete_options(monkeypatch):
    monkeypatch.setenv("_EMFIT_COMPLETE", "complete_bash")
    monkeypatch.setenv("COMP_WORDS", "emfit run job.toml --target")
    monkeypatch.setenv("COMP_CWORD", "3")
    assert emfit().out.split() == ["--target-db", "--target-schema"]
