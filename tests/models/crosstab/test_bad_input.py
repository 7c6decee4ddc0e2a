"""Bad input gets its exit code and a message with the cause, and the last results stay."""

import pandas as pd
import pytest

from emfit import etl
from support.jobs import Project, emfit
from support.reference import CRIME_JOB, crime_rows

pytestmark = pytest.mark.slow


def source(columns="", rest=""):
    """The job, reading the good table with some columns replaced."""
    replaced = f" REPLACE ({columns})" if columns else ""
    return CRIME_JOB.replace('"visits"', f'"SELECT *{replaced} FROM visits {rest}"')


def first_is(value):
    return source(f"CASE WHEN household < 1003 THEN '{value}' ELSE first END AS first")


def with_k(value, key):
    return source(f"CASE WHEN household = 1000 THEN {value} ELSE 1 END AS k") + f'{key} = "k"'


CASES = {
    "key": (CRIME_JOB + "unknwon = ['U']", 2, ["unknwon", "'unknown'"]),
    "nested key": (CRIME_JOB + "codes.first.level = ['a']", 2, ["codes.first", "'levels'"]),
    "top key": ("[analyses.x]", 2, ["'analysis'"]),
    "model": (CRIME_JOB.replace("crosstab", "crostab"), 2, ["'crosstab'"]),
    "toml": (CRIME_JOB + "add = ", 2, ["TOML"]),
    "no variables": (CRIME_JOB.replace("variables", "# "), 2, ["'variables' is missing"]),
    "range": (CRIME_JOB + "confidence = 95", 2, ["confidence", "such as 0.95"]),
    "tolerance": (CRIME_JOB + "tolerance = 2", 2, ["tolerance", "such as 0.001"]),
    "steps": (CRIME_JOB + "max_iterations = 0", 2, ["max_iterations", "at least 1"]),
    "seed": (CRIME_JOB + "seed = -1", 2, ["seed", "whole number"]),
    "stochastic": (CRIME_JOB + "method = 'sem'", 2, ["method", "'em'"]),
    "table": (CRIME_JOB.replace("visits", "visist"), 2, ["visist", "'visits'"]),
    "column": (CRIME_JOB.replace("second", "secnod"), 2, ["secnod", "'second'"]),
    "codes of no variable": (CRIME_JOB + "codes.frist.unknown = 9", 2, ["'first'"]),
    "margin": (CRIME_JOB + "margins = ['first | third']", 2, ["third"]),
    "positive alone": (CRIME_JOB + "positive = 'yes'", 2, ["reference"]),
    "level": (CRIME_JOB + "reference = 'first'\npositive = 'yess'", 2, ["'yes'"]),
    "two meanings": (CRIME_JOB + "codes.first.levels = {a = 1, b = 1}", 2, ["two meanings"]),
    "collision": (CRIME_JOB + "by = 'Status'", 2, ["'status'", "rename"]),
    "variable as group": (CRIME_JOB + "by = 'first'", 2, ["'first'", "twice"]),
    "copies without id": (CRIME_JOB + "copies = 2", 2, ["copies", "id"]),
    "copies of counts": (
        CRIME_JOB + "copies = 2\nid = 'household'\ncount = 'k'",
        2,
        ["`copies` cannot go with `count`"],
    ),
    "copies under a design": (
        CRIME_JOB + "copies = 2\nid = 'household'\nweight = 'k'",
        2,
        ["`copies` cannot go with `weight`"],
    ),
    "covariance alone": (
        CRIME_JOB + "covariance = true\nstandard_errors = false",
        2,
        ["`covariance` needs `standard_errors`"],
    ),
    "simulated rows": (
        CRIME_JOB + "simulate = 1_000_000_000\nsimulate_rows = true",
        3,
        ["limit of 50,000,000", "`simulate`"],
    ),
    "all excluded": (CRIME_JOB + "codes.first.exclude = ['no', 'yes', '']", 3, ["Every row"]),
    "stray": (
        first_is("maybe") + "codes.first.levels = ['no', 'yes']",
        3,
        ["<1 value withheld>", "3 rows", "codes.first.unknown"],
    ),
    "stray code": (
        source("coalesce(first, 'maybe') AS first") + "codes.first.levels = ['no', 'yes']",
        3,
        ["'maybe'", "153 rows", 'codes.first.unknown = ["maybe"]'],
    ),
    "marker word": (first_is("Unk"), 3, ["3 rows", 'codes.first.unknown = ["Unk"]']),
    "marker code": (
        source("CASE first WHEN 'no' THEN 1 WHEN 'yes' THEN 2 ELSE 9 END AS first"),
        3,
        ["153 rows", "codes.first.unknown = [9]"],
    ),
    "checkbox": (source("nullif(first, 'no') AS first"), 3, ["only the level 'yes'", "123 rows"]),
    "negative count": (with_k("-1", "count"), 3, ["'k'", "negative"]),
    "null count": (with_k("NULL", "count"), 3, ["'k'", "NULL in 1 row"]),
    "nan count": (with_k("'nan'::DOUBLE", "count"), 3, ["'k'", "NaN"]),
    "text count": (source("'x' AS k") + "count = 'k'", 3, ["'k'", "numbers"]),
    "negative weight": (with_k("-1", "weight"), 3, ["weight", "negative"]),
    "null weight": (with_k("NULL", "weight"), 3, ["weight", "NULL"]),
    "null unit": (with_k("NULL", "psu"), 3, ["'k'", "NULL"]),
    "lonely stratum": (with_k("2", "strata"), 3, ["stratum 2", "one sampling unit"]),
    "null linkage": (with_k("NULL", "imputation"), 3, ["'k'", "NULL in 1 row"]),
    "fan-out": (source(rest=", range(2)") + "id = 'household'", 3, ["fanned out", "756"]),
    "empty": (source(rest="WHERE false"), 3, ["empty"]),
    "identifier": (CRIME_JOB.replace('"second"', '"household"'), 3, ["identifier", "limit"]),
    "pseudo-counts": (CRIME_JOB + "add = 500", 3, ["add"]),
    "impossible record": (
        CRIME_JOB + "impossible = [{first = 'no', second = 'yes'}]",
        3,
        ["impossible"],
    ),
}


@pytest.fixture(scope="module")
def published(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("bad"))
    project.load(visits=crime_rows().assign(k=1)).succeed(CRIME_JOB)
    return project, project.table("crime_estimates")


@pytest.mark.parametrize(("job", "code", "phrases"), CASES.values(), ids=CASES)
def test_refused(published, job, code, phrases):
    project, before = published
    finished = project.run(job)
    assert finished.code == code, finished.err
    assert all(phrase in finished.err for phrase in phrases), finished.err
    assert "1001" not in finished.err + finished.out, "a household's id is shown"
    assert project.table("crime_estimates").equals(before)


def test_a_table_of_too_many_cells_is_refused_with_its_limit(project):
    names = [f"v{at}" for at in range(20)]
    columns = ", ".join(f"hash(range, {at}) % 5 AS {name}" for at, name in enumerate(names))
    project.sql(f"CREATE TABLE visits AS SELECT {columns} FROM range(500)")
    finished = project.run(CRIME_JOB.replace('["first", "second"]', str(names)))
    assert finished.code == 3 and "limit" in finished.err


def test_a_missing_job_file(tmp_path):
    finished = emfit("run", tmp_path / "none.toml")
    assert finished.code == 2 and "none.toml" in finished.err


@pytest.mark.parametrize(
    ("flags", "phrase"),
    [
        (["--only", "crim"], "'crime'"),
        (["--param", "yaer=1"], "'year'"),
        (["--param", "year=soon"], "like its default"),
        (["--param", "year"], "NAME=VALUE"),
    ],
)
def test_bad_flags(project, flags, phrase):
    finished = project.run("[params]\nyear = 2024\n" + CRIME_JOB, *flags)
    assert finished.code == 2 and phrase in finished.err


def test_a_small_sample_may_have_a_level_for_each_record():
    found = etl.crosstab(pd.DataFrame({"town": list("abcdefghij")}), "town")["estimates"]
    assert found["estimate"].tolist() == pytest.approx([0.1] * 10)
