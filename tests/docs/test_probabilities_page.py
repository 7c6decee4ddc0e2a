"""The example on docs/reference/probabilities.md works in the sample project."""

import re
import shlex
from pathlib import Path

import duckdb
import pytest

from support.jobs import emfit

PAGE = Path(__file__).resolve().parents[2] / "docs/reference/probabilities.md"


@pytest.mark.slow
def test_the_example_gives_the_margin(tmp_path, monkeypatch):
    blocks = dict(re.findall(r"```(\w+)\n(.*?)```", PAGE.read_text("utf-8"), re.DOTALL))
    assert emfit("demo", tmp_path).code == 0
    monkeypatch.chdir(tmp_path)
    job = Path("job.toml")
    job.write_text(job.read_text().replace("add = 0.5", "probabilities = true"))
    for _, *arguments in map(shlex.split, blocks["sh"].splitlines()):
        finished = emfit(*arguments)
        assert finished.code == 0, finished.err
    with duckdb.connect("demo.duckdb") as connection:
        connection.execute(f"CREATE VIEW helmet_records AS {finished.out}")
        margin = connection.sql("SELECT ems_helmet, SUM(estimate) FROM helmet_estimates GROUP BY 1")
        expected = dict(margin.fetchall())
        assert dict(connection.sql(blocks["sql"]).fetchall()) == pytest.approx(expected)
