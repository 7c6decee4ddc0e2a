"""The diary's SQL on every backend, against counting by hand. All the data are synthetic."""

import random
from collections import Counter, defaultdict

import pandas as pd
import pytest
from sqlalchemy.dialects import registry

from emfit.etl.runner import fit_job, job_sql
from support.warehouse import on

pytestmark = pytest.mark.slow

JOB = """
[analysis.diary]
model = "diary"
roster = "roster"
source = "calls"
respondent = "who"
subject = "company"
frequency = "planned"
classes = { weekly = 7, monthly = 28, quarterly = 84 }
"""
WEEK = JOB + "window_days = 7\narrivals = 'regular'\n"
CLASSES = ["weekly", "monthly", "quarterly"]
COMPANIES = {
    "Acme": ["Acme"] * 4 + ["ACME", " acme  "],
    "Bé": ["Bé"] * 4 + ["BÉ"],
    "Be": ["Be"],
    "O'Neil 5% :x": ["O'Neil 5% :x"] * 4 + ["o'neil 5% :X"],
    None: [None, "", " "],
}
FREQUENCIES = {
    "weekly": ["weekly", "Weekly ", "W"] * 4,
    "monthly": ["monthly", "MONTHLY"],
    "quarterly": ["q"],
    None: [None, "", "dk"],
    "excluded": ["visit"],
}


def rows_of(frame):
    cells = frame.astype(object).where(frame.notna(), None)
    return Counter({tuple(row[:-1]): row[-1] for row in cells.to_numpy().tolist()})


def test_spellings_merge_before_respondents_are_counted(warehouse):
    pick = random.Random(0).choice
    roster = [
        (f"{letter}{at}", pick(["North", "North", "north ", "South", None]), pick([7, 14]), at % 3)
        for at in range(150)
        for letter in "aA"
    ]
    calls, noted = [], defaultdict(set)
    for _ in range(500):
        who, company = pick(roster[:100])[0], pick(list(COMPANIES))
        planned = pick([*FREQUENCIES, *["weekly"] * 8])
        calls.append((who, pick(COMPANIES[company]), pick(FREQUENCIES[planned])))
        if planned != "excluded":
            noted[who, company].add(planned)
    expected, weighted = Counter(), Counter()
    for who, region, days, weight in roster:
        for company in COMPANIES:
            seen = noted[who, company]
            label = "|".join(name for name in CLASSES if name in seen) or None
            key = (region and region.strip().title(), company, days, bool(seen), label)
            expected[key] += 1
            weighted[key] += weight
    warehouse.create("roster", "who VARCHAR(9), region VARCHAR(9), days INTEGER, w INTEGER", roster)
    warehouse.create("calls", "who VARCHAR(9), company VARCHAR(20), planned VARCHAR(9)", calls)
    settings = """
        by = "region"
        window_days = "days"
        arrivals = "regular"
        weight = "w"
        unknown = "DK"
        codes.planned.levels = { weekly = ["w"], quarterly = ["Q"] }
        codes.planned.exclude = "visit"
    """
    report = warehouse.write(JOB + settings).run()["diary"]
    counts = report.tables["counts"]
    assert rows_of(counts.drop(columns="weighted_n")) == expected
    assert rows_of(counts.drop(columns="n")) == weighted
    assert report.tables["fit"]["n_conflicting"].sum() == sum(
        n for key, n in expected.items() if "|" in (key[-1] or "")
    )
    left_out = sum(planned == "visit" for _, _, planned in calls)
    ledger = warehouse.sql("SELECT rows_read, rows_excluded, rows_used FROM emfit_runs")
    assert ledger == [(500, left_out, 500 - left_out)]
    for statement in job_sql(warehouse.job())["diary"].values():
        assert warehouse.sql(statement)


def small(warehouse, roster_type, roster, calls_type, callers):
    warehouse.create("roster", f"who {roster_type}", [(who,) for who in roster])
    calls = [(who, "Acme", "weekly") for who in callers]
    warehouse.create("calls", f"who {calls_type}, company TEXT, planned TEXT", calls)
    return warehouse.write(WEEK)


@pytest.mark.parametrize(
    "keys",
    [
        ("TEXT", ["007", "7", "8", "x"], "INTEGER", [7, 7]),
        ("INTEGER", [6, 7, 8, 9], "TEXT", ["7"]),
        ("TEXT", ["7.5", "7", "8", "x"], "DOUBLE PRECISION", [7.0]),
        ("DECIMAL(9, 2)", [7, 7.5, 8, 9], "TEXT", ["7"]),
        ("INTEGER", [6, 7, 8, 9], "DOUBLE PRECISION", [7.0]),
    ],
)
def test_keys_of_unlike_types_match_by_their_plain_spelling(warehouse, keys):
    fit = fit_job(small(warehouse, *keys).job())["diary"].tables["fit"]
    assert fit[["n", "n_called"]].to_numpy().tolist() == [[4, 1]]


@pytest.mark.parametrize(
    "keys",
    [
        ("INTEGER", [7, 4711], "TEXT", ["7", "04711"]),
        ("INTEGER", [0, 7], "TEXT", ["7", "p4711"]),
        ("TEXT", ["7", "P4711"], "TEXT", ["7", "p4711"]),
        ("TEXT", ["7", "P4711"], "TEXT", ["7", "P4711 "]),
    ],
)
def test_identifiers_never_fold_and_never_show(warehouse, keys):
    report = fit_job(small(warehouse, *keys).job(), raise_errors=False)
    message = str(report["diary"].error)
    assert report.exit_code == 3
    assert "1 call whose 'who' is not on the roster" in message
    assert "4711" not in message


def test_numeric_codes_and_subjects_keep_their_type(warehouse):
    warehouse.create("roster", "who INTEGER, urban BOOLEAN", [(at, at < 20) for at in range(40)])
    calls = [(1, 10, 1), (1, 10, 99), (2, 10, 2), (21, 20, 99), (22, 20, 1), (23, None, 1)]
    warehouse.create("calls", "who INTEGER, company INTEGER, planned DECIMAL(4, 1)", calls)
    codes = "by = 'urban'\nunknown = 99\ncodes.planned.levels = { weekly = 1, monthly = 2 }"
    warehouse.write(WEEK + codes).run()
    found = warehouse.sql(
        "SELECT company, n_called, n_blank FROM diary_fit WHERE n_called > 0 AND company > 0 "
        "ORDER BY company"
    )
    assert found == [(10, 2, 0), (20, 2, 1)]


@on("duckdb", "postgresql")
def test_enumerated_columns(warehouse):
    warehouse.sql("CREATE TYPE word AS ENUM ('Acme', 'ACME', 'weekly', 'Weekly', 'a', 'b')")
    warehouse.create("roster", "who TEXT", [("a",), ("b",), ("c",)])
    calls = [("a", "Acme", "weekly"), ("a", "ACME", "Weekly")]
    warehouse.create("calls", "who word, company word, planned word", calls)
    counts = warehouse.write(WEEK).run()["diary"].tables["counts"]
    assert pd.Series(counts["n"]).tolist() == [1, 2]


@on("duckdb", "sqlite")
def test_thousands_of_subjects_with_two_spellings(warehouse):
    warehouse.create("roster", "who INTEGER", [(at,) for at in range(9)])
    calls = [(at % 9, f"{name} {at}", "weekly") for at in range(2100) for name in ("Firm", "FIRM")]
    warehouse.create("calls", "who INTEGER, company TEXT, planned TEXT", calls)
    fit = warehouse.write(WEEK).run()["diary"].tables["fit"]
    assert fit.n_called.tolist() == [1] * 2100


@on("postgresql")
def test_each_query_may_return_another_spelling_where_the_collation_ignores_case(warehouse):
    registry.register("collating", "sqlalchemy.dialects.postgresql.psycopg", "PGDialect_psycopg")
    warehouse.sql(
        "CREATE COLLATION loose (provider = icu, locale = 'und-u-ks-level1', deterministic = false)"
    )
    roster = [(at, "NORTH" if at else "North") for at in range(20)]
    warehouse.create("roster", "who INTEGER, region TEXT COLLATE loose", roster)
    calls = [(3, "Acme", "visit"), (2, "ACME", "Weekly"), (1, "acme", "WEEKLY")]
    warehouse.create("calls", "who INTEGER, company TEXT COLLATE loose, planned TEXT", calls)
    url = f"collating://{warehouse.url.partition('://')[2]}"
    job = WEEK + "by = 'region'\ncodes.planned.exclude = 'visit'"
    fit = warehouse.write(job, url=url, target_url="out.duckdb").run()["diary"].tables["fit"]
    assert fit[["n", "n_called"]].to_numpy().tolist() == [[20, 2]]
    warehouse.sql("INSERT INTO calls VALUES (4, 'Acmé', 'monthly')")
    assert "ignores accents" in warehouse.fail(3)
