"""Sources of counts that hold their own margins, as ROLLUP and PROC SUMMARY write them."""

import duckdb
import numpy as np
import pandas as pd
import pytest

from emfit.etl.counting.margin_rows import refuse_margin_rows
from emfit.etl.errors import DataError
from support.jobs import emfit

JOB = "[analysis.x]\nmodel = 'crosstab'\nsource = 'counts'\nvariables = ['a', 'b']\ncount = 'k'\n"
JOB += "unknown = ['U']\n"
WITH_MARGINS = [
    "ROLLUP (a, b)",
    "CUBE (a, b)",
    "CUBE (a, b, site)",
    "ROLLUP (site, a, b)",
    "ROLLUP (a, b, site)",
    "a, ROLLUP (b)",
    "a, ROLLUP (b, site)",
    "a, b, ROLLUP (site)",
    "a, b, CUBE (site, sex)",
    "GROUPING SETS ((a, b), ())",
    "GROUPING SETS ((a, b), (a), (b))",
]


def people(seed, n=400, unknown=None, gaps=0.2):
    random = np.random.default_rng(seed)
    levels = {"a": "NY", "b": "NY", "site": "pqr", "sex": "FM", "year": "12"}
    frame = pd.DataFrame({name: random.choice(list(each), n) for name, each in levels.items()})
    frame[["a", "b"]] = frame[["a", "b"]].mask(random.random((n, 2)) < gaps, unknown)
    return frame.assign(w=random.gamma(2, size=n))


def grouped(records, grouping, columns="a, b", total="count(*)"):
    return duckdb.sql(f"SELECT {columns}, {total} AS k FROM records GROUP BY {grouping}").df()


def is_refused(project, job=JOB):
    finished = project.run(job)
    return finished.code == 3 and "check_totals = false" in finished.err


@pytest.mark.parametrize("unknown", [None, "U"])
@pytest.mark.parametrize("grouping", WITH_MARGINS)
def test_margins_are_not_counted_as_records(project, grouping, unknown):
    assert is_refused(project.load(counts=grouped(people(1, unknown=unknown), grouping)))


@pytest.mark.parametrize(
    "grouping",
    ["year, ROLLUP (a, b)", "CUBE (year, a, b)", "year, GROUPING SETS ((a, b), ())"],
)
def test_margins_of_weighted_counts_in_groups(project, grouping):
    counts = grouped(people(2), grouping, "year, a, b", "sum(w)::FLOAT")
    assert is_refused(project.load(counts=counts), JOB + "by = 'year'")


def test_margins_within_a_column_that_is_not_used(project):
    assert is_refused(project.load(counts=grouped(people(3, unknown="U"), "site, ROLLUP (a, b)")))


def test_named_totals_in_a_column_that_is_not_used(project):
    counts = grouped(people(3), "a, b, ROLLUP (sex)", "a, b, coalesce(sex, 'Persons') AS sex")
    assert is_refused(project.load(counts=counts))
    project.succeed(JOB + "by = 'sex'")
    assert project.table("x_fit").set_index("sex")["n"]["Persons"] == 400


def test_margins_include_the_records_that_the_job_excludes(project):
    records = people(4)
    records.loc[:30, "b"] = "walker"
    project.load(counts=grouped(records, "a, ROLLUP (b)"))
    assert is_refused(project, JOB + "codes.b.exclude = ['walker']")


def test_excluding_blanks_removes_the_margins_of_coded_data(project):
    records = people(5, unknown="U")
    project.load(counts=grouped(records, "a, b")).succeed(JOB)
    expected = project.table("x_estimates")["estimate"].tolist()
    project.load(counts=grouped(records, "CUBE (a, b)").fillna(" "))
    job = JOB + "codes.b.exclude = ['']\n"
    assert is_refused(project, job)
    project.succeed(job + "codes.a.exclude = ['']")
    assert project.table("x_fit")["n"].tolist() == [400]
    assert project.table("x_estimates")["estimate"].tolist() == pytest.approx(expected)


def test_a_coincidence_can_be_declared(tmp_path):
    path = tmp_path / "half.parquet"
    rows = "VALUES ('Y', 30), ('N', 20), (NULL, 50)"
    duckdb.sql(f"FROM ({rows}) AS counts (a, k)").write_parquet(str(path))
    refused = emfit("crosstab", path, "a", "--count", "k")
    assert (refused.code, "--set" in refused.err) == (3, True)
    allowed = emfit("crosstab", path, "a", "--count", "k", "--set", "check_totals = false")
    assert (allowed.code, "0.600" in allowed.out) == (0, True)


def stops(records, grouping):
    rows = records.groupby(grouping, dropna=False).size().rename("k").reset_index()
    entries = rows.groupby(["a", "b"], dropna=False)["k"].agg(["size", "sum", "max"]).reset_index()
    sizes = entries[["size", "sum", "max"]].to_numpy(float).T
    try:
        refuse_margin_rows("k", {name: entries[name] for name in "ab"}, [], *sizes, sizes[0] > 0)
    except DataError:
        return True
    return False


@pytest.mark.parametrize("grouping", [["a", "b"], ["a", "b", "site"]])
def test_clean_counts_pass(grouping):
    samples = (people(seed, 100, gaps=0.1 + seed % 5 / 10) for seed in range(200))
    assert not any(stops(records, grouping) for records in samples)
