"""Sources of counts that hold their own margins, as ROLLUP and PROC SUMMARY write them."""

import duckdb
import numpy as np
import pandas as pd
import pytest

from emfit.etl import crosstab, impute
from emfit.etl.errors import DataError
from emfit.etl.sources.totals.counts import LIKELY, chance_of_margins
from emfit.etl.sources.totals.records import SEARCHED_CELLS
from support.jobs import emfit
from support.warehouse import SERVERS, on

pytestmark = pytest.mark.slow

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
    rows = "VALUES ('Y', 300000), ('N', 200000), (NULL, 500000)"
    duckdb.sql(f"FROM ({rows}) AS counts (a, k)").write_parquet(str(path))
    refused = emfit("crosstab", path, "a", "--count", "k")
    assert (refused.code, "--set" in refused.err) == (3, True)
    allowed = emfit("crosstab", path, "a", "--count", "k", "--set", "check_totals = false")
    assert (allowed.code, "60.0%" in allowed.out) == (0, True)


def clean_chance(random, n, variables, gaps, sites, marker=0.0, silent=0.0):
    """For a table of counts with no totals, saved with a row for each site that has the pattern."""
    codes = random.integers(2, size=(n, variables))
    codes[random.random(codes.shape) < marker] = 3
    codes[(random.random(codes.shape) < gaps) | (random.random((n, 1)) < silent)] = 2
    site = random.choice(len(sites), n, p=sites)
    table = np.zeros((4**variables, len(sites)))
    np.add.at(table, (codes @ 4 ** np.arange(variables), site), 1)
    seen = np.flatnonzero(table.sum(1))
    labels = np.array(["N", "Y", "", "U"], dtype=object)
    cells = [labels[seen // 4**at % 4] for at in range(variables)]
    table = table[seen]
    sums = (table > 0).sum(1) * 1.0, table.sum(1), table.max(1)
    return chance_of_margins(cells, [], *sums, np.ones(len(seen), bool))


@pytest.mark.parametrize("sites", [[1], [0.5, 0.3, 0.2]], ids=len)
@pytest.mark.parametrize("variables", [1, 2])
def test_clean_counts_with_many_gaps_pass(variables, sites):
    random = np.random.default_rng(0)
    cases = [(n, variables, gaps, sites) for n in (30, 100) for gaps in (0.3, 0.5, 0.7)]
    stops = [clean_chance(random, *case) < LIKELY for case in cases for _ in range(100)]
    assert np.mean(stops) < 0.005


def test_a_likely_coincidence_gets_a_note():
    counts = pd.DataFrame({"a": ["Y", "N", None], "k": [30, 20, 50]})
    found = crosstab(counts, "a", count="k")
    assert found.estimates["estimate"].tolist() == pytest.approx([0.4, 0.6])
    assert "may be chance" in found.notes[0]


WONDER = [
    ("", "young", "F", 30), ("", "young", "M", 70), ("Total", "young", "", 104),
    ("", "old", "F", 50), ("", "old", "M", 150), ("Total", "old", "", 209), ("Total", "", "", 313),
]  # fmt: skip


@on("duckdb", "sqlite", *SERVERS)
def test_inexact_totals_in_a_column_that_is_not_used(warehouse):
    warehouse.create("deaths", "notes VARCHAR(9), a VARCHAR(9), b VARCHAR(9), k INTEGER", WONDER)
    job = JOB.replace("'counts'", "'deaths'")
    remedy = 'skip_rows.notes = ["Total"]'
    assert remedy in warehouse.write(job).fail(3)
    warehouse.write(job + remedy).run()
    assert warehouse.sql("SELECT n FROM x_fit") == [(300,)]
    latest = "SELECT rows_read, rows_excluded, rows_used FROM emfit_runs WHERE rows_used > 0"
    assert warehouse.sql(latest) == [(7, 3, 4)]


@pytest.mark.parametrize("label", ["Total loss", "Both", "All ages"])
def test_among_counts_a_label_like_a_total_stops_until_it_is_declared(label):
    """Hidden cells or a filter may leave a total far from the sum of the rows that are shown."""
    counts = pd.DataFrame({"a": ["young", "old", label], "b": [*"xyx"], "k": [30, 20, 85]})
    with pytest.raises(DataError, match=r"in codes.a.real"):
        crosstab(counts, "a", count="k")
    with pytest.raises(DataError, match=r"skip_rows.a"):
        crosstab(counts, "b", count="k")
    found = crosstab(counts, "a", count="k", codes={"a": {"real": label}})
    assert found.fit["n"].tolist() == [135]


@pytest.mark.parametrize("label", ["All other", "Average", "Above average", "30 min"])
def test_ordinary_levels_of_counts_pass(label):
    counts = pd.DataFrame({"a": ["Kent", "York", label], "sex": "Both sexes", "k": [30, 20, 50]})
    assert crosstab(counts, "a", count="k").fit["n"].tolist() == [100]


@pytest.mark.parametrize("label", ["Total loss", "Both", "Average"])
def test_everyday_words_pass_among_single_records(label):
    records = pd.DataFrame({"a": ["None", "Some", label] * 10, "days": range(30)})
    assert crosstab(records, "a").fit["n"].tolist() == [30]


def test_a_level_named_total_stops_until_it_is_declared():
    counts = pd.DataFrame({"a": ["None", "Partial", "Total"], "k": [50, 30, 20]})
    records = counts.loc[counts.index.repeat(counts["k"])].sample(frac=1, random_state=0)
    for source, count in ((counts, "k"), (records[["a"]], None)):
        with pytest.raises(DataError, match=r"list 'Total' in codes.a.real"):
            crosstab(source, "a", count=count)
        found = crosstab(source, "a", count=count, codes={"a": {"real": "Total"}})
        assert found.estimates["estimate"].tolist() == pytest.approx([0.5, 0.3, 0.2])


def test_a_frame_with_a_total_stops_like_its_file():
    stays = pd.DataFrame({"id": [f"s{n}" for n in range(30)], "days": np.arange(30.0) % 7 + 9})
    total = pd.DataFrame({"id": ["Total"], "days": [stays["days"].sum()]})
    stays = pd.concat([total, stays], ignore_index=True)
    with pytest.raises(DataError, match=r'skip_rows.id = \["Total"\]'):
        impute(stays, "days")
    found = impute(stays, "days", skip_rows={"id": "Total"})
    assert (found.fit["n"].tolist(), found.rows_excluded) == ([30], 1)
    assert found.completed.index.tolist() == [*range(1, 31)]


RECORDS = "[analysis.x]\nmodel = 'crosstab'\nsource = 'stays'\nvariables = ['a']\n"
STAYS = "id VARCHAR(20), a VARCHAR(20), damage VARCHAR(20), cost INTEGER"


def stays(n):
    """Total is a level of `damage`, and total losses cost the most."""
    damage = ["None", "Minor", "Major", "Minor", "Total"]
    costs = np.random.default_rng(0).lognormal(5, 1.5, n).astype(int).tolist()
    return [
        (f"s{at}", "NY"[at % 2], damage[at % 5], cost * (9 if at % 5 == 4 else 1))
        for at, cost in enumerate(costs)
    ]


@on("duckdb", "sqlite", *SERVERS)
@pytest.mark.parametrize("n", [30, 1500])
def test_a_total_among_single_records_in_a_column_that_is_not_used(warehouse, n):
    rows = stays(n)
    rows.insert(n // 2, ("Total", None, None, sum(row[-1] for row in rows) + 7))
    warehouse.create("stays", STAYS, rows)
    remedy = 'skip_rows.id = ["Total"]'
    for job in (RECORDS, RECORDS.replace("'stays'", "'SELECT * FROM stays'")):
        assert remedy in warehouse.write(job).fail(3)
    for line, records in ((remedy, n), ("check_totals = false", n + 1)):
        warehouse.write(RECORDS + line).run()
        assert warehouse.sql("SELECT n FROM x_fit") == [(records,)]


@pytest.mark.parametrize("source", ["stays", "stays.parquet", "SELECT a, cost FROM stays"])
def test_a_total_at_the_end_of_many_records(project, source):
    n = SEARCHED_CELLS
    frame = pd.DataFrame({"id": np.arange(n).astype(str), "a": ["N", "Y"] * (n // 2), "cost": 3})
    # A query is searched to its end only in the columns that are used.
    frame.loc[n] = ("", "Total", 3 * n) if " " in source else ("Total", None, 3 * n)
    duckdb.from_df(frame).write_parquet(str(project.folder / "stays.parquet"))
    assert is_refused(project.load(stays=frame), RECORDS.replace("stays", source))


@pytest.mark.parametrize("n", [12, 5000])
def test_a_level_named_total_passes_in_a_column_that_is_not_used(project, n):
    frame = pd.DataFrame(stays(n), columns=["id", "a", "damage", "cost"])
    project.load(stays=frame).succeed(RECORDS)
    assert crosstab(frame, "a").fit["n"].tolist() == [n]
    job = RECORDS.replace("'a'", "'damage'").replace(".x]", ".y]")
    assert is_refused(project, job)
    project.succeed(job + "codes.damage.real = ['Total']")
    assert project.table("y_fit")["n"].tolist() == [n]


COMPANIES = ["BP", "Chevron", "Eni", "Equinor", "Exxon", "Galp", "Hess", "OMV", "Repsol", "Shell"]


@pytest.mark.parametrize("place", [0, 4, 10])
@pytest.mark.parametrize("count", [None, "wells"])
def test_a_company_named_total(place, count):
    names = [*COMPANIES[:place], "Total", *COMPANIES[place:]]
    frame = pd.DataFrame({"company": names, "a": [*"NY" * 5, "Y"], "wells": np.arange(40, 51)})
    with pytest.raises(DataError, match="check_totals = false"):
        crosstab(frame, "a", count=count)
    assert crosstab(frame, "a", count=count, check_totals=False).rows_excluded == 0


def test_a_summary_that_is_set_apart_has_the_same_switch(tmp_path):
    path = tmp_path / "a.csv"
    path.write_text("a,k\nY,10\nN,20\n\nAverage,15\n")
    with pytest.raises(DataError, match=r"footer_rows = 1(.|\n)*check_totals = false"):
        crosstab(path, "a", count="k")
    assert crosstab(path, "a", count="k", check_totals=False).fit["n"].tolist() == [45]
