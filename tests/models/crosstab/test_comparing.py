"""`overall`, `compare` and `totals`, from a job to its tables."""

from datetime import date

import numpy as np
import pandas as pd
import pytest
from pytest import approx

from emfit import etl
from support.jobs import emfit

pytestmark = pytest.mark.slow

JOB = """
[analysis.belts]
model = "crosstab"
source = "riders"
variables = ["police", "ems"]
by = ["county", "year"]
margins = ["ems", "ems | police"]
"""


def riders(size=1200):
    """Synthetic. A third of the counties are NULL, and gaps grow with the year."""
    random = np.random.default_rng(0)
    year = random.integers(2021, 2024, size)
    ems = random.random(size) < 0.3 + 0.1 * (year - 2021)
    police = ems ^ (random.random(size) < 0.2)
    columns = {"police": police, "ems": ems}
    for name, column in columns.items():
        seen = random.random(size) > 0.15 * (year - 2020)
        columns[name] = pd.Series(np.where(column, "Y", "N")).where(seen)
    county = random.choice(np.array(["East", "West", None]), size)
    return pd.DataFrame({"id": range(size), "county": county, "year": year, **columns})


def tables(rows=None, **keys):
    rows = riders() if rows is None else rows
    return etl.crosstab(rows, **{"variables": ["police", "ems"], **keys})


def test_overall_rows_stand_apart_from_a_null_group_in_every_table(project):
    more = "overall = true\ntotals = true\ncovariance = true\ntrace = true\ncopies = 2\nid = 'id'\n"
    tilt = "tilt = { variable = 'ems', level = 'Y', odds = [1, 3] }"
    shown = project.load(riders=riders()).succeed(JOB + more + tilt).out
    assert "1,200 records" in shown
    assert "Overall" in shown
    for name in ("fit", "estimates", "stats", "margins", "simulated", "totals", "covariance"):
        table = project.table(f"belts_{name}")
        assert list(table)[:3] == ["county", "year", "overall"]
        assert table.overall.mean() == approx(0.1)
        assert table[table.overall][["county", "year"]].isna().all(axis=None)
    for name in ("counts", "trace", "draws"):
        assert not project.table(f"belts_{name}").overall.any()
    cells = project.table("belts_estimates").query("overall")
    totals = project.table("belts_totals").query("margin == 'police, ems'")
    summed = totals[~totals.overall].groupby(["police", "ems"]).estimate.sum()
    assert summed.tolist() == approx(totals[totals.overall].estimate.tolist())
    assert summed.tolist() == approx((1200 * cells.estimate).tolist())
    untilted = project.table("belts_sensitivity").query("overall and odds == 1")
    assert untilted.estimate.tolist() == approx(cells.estimate.tolist())


def test_overall_says_how_many_records_the_pooled_fit_divided():
    lone = pd.DataFrame({"county": "North", "police": ["Y"] * 7, "ems": None})
    fit = tables(pd.concat([riders(), lone]), by="county", overall=True)["fit"]
    assert fit.status.tolist() == ["ok", "unidentified", "ok", "ok", "ok"]
    assert fit.reason.iloc[-1].startswith("7 records, in 1 of the 4 groups, were divided")


def test_each_comparison_stays_within_the_other_by_columns(project):
    compare = """compare = [
        { over = "year", to = "previous" }, { over = "year", baseline = 2021 },
        { over = "Year", to = "trend" }, { over = "county", to = "overall" },
    ]"""
    assert (
        "Compared over year" in project.load(riders=riders()).succeed(JOB + compare, "--detail").out
    )
    found = project.table("belts_contrasts")
    keys = ["county", "year", "over", "versus", "quantity", "police", "ems", "measure"]
    assert list(found)[:8] == keys
    assert not found.duplicated(keys).any()
    measures = found.groupby("quantity").measure.agg(set)
    assert measures["kappa"] == {"difference", "trend"}
    assert measures["odds_ratio"] == {"ratio"}

    shares = project.table("belts_margins").query("margin == 'ems' and ems == 'Y'")
    east = shares[shares.county == "East"].set_index("year").estimate
    found = found.query("quantity == 'ems' and ems == 'Y' and county == 'East'")
    pairs = found.query("over == 'year' and measure == 'difference'")
    assert dict(zip(zip(pairs.year, pairs.versus, strict=True), pairs.estimate, strict=True)) == {
        (2022, "2021"): approx(east[2022] - east[2021]),
        (2023, "2022"): approx(east[2023] - east[2022]),
        (2023, "2021"): approx(east[2023] - east[2021]),
    }
    n = project.table("belts_fit").n.to_numpy()
    trend = found[found.measure == "trend"].iloc[0]
    assert pd.isna(trend[["year", "versus"]]).all()
    assert trend.estimate == approx(np.polyfit(east.index, east, 1, w=n[:3] ** 0.5)[0])
    state = np.average(shares.estimate[shares.year == 2021], weights=n[::3])
    ratio = found.query("versus == 'overall' and year == 2021 and measure == 'ratio'")
    assert ratio.estimate.tolist() == approx([east[2021] / state])


@pytest.mark.parametrize(
    "values",
    [["W9", "W10", "W11"], ["2023-Q4", "2024-Q1", "2024-Q2"], ["9", "10", "11"], [-1.5, 0, 2]],
)
def test_previous_follows_the_numbers_in_text(values):
    rows = riders().assign(period=lambda frame: np.array(values)[frame.year - 2021])
    found = tables(rows, by="period", compare={"over": "period", "to": "previous"})["contrasts"]
    pairs = set(zip(found.period.astype(float if values[0] == -1.5 else str), found.versus))  # noqa: B905
    assert pairs == {(values[1], str(values[0])), (values[2], str(values[1]))}


@pytest.mark.parametrize("spelt", [str, pd.Timestamp, lambda day: day])
def test_a_trend_over_dates_is_for_a_day(spelt):
    days = {year: spelt(date(2024, 1, 10 * (year - 2020))) for year in (2021, 2022, 2023)}
    rows = riders().assign(day=lambda frame: frame.year.map(days))
    daily, yearly = (
        tables(rows, by=name, compare={"over": name, "to": "trend"})["contrasts"].estimate
        for name in ("day", "year")
    )
    assert (10 * daily).tolist() == approx(yearly.tolist())


@pytest.mark.parametrize("to", ["previous", "overall", "trend"])
def test_one_group_has_nothing_to_be_compared_with(to):
    one_year, compare = riders().query("year == 2021"), {"over": "year", "to": to}
    found = tables(one_year, by=["county", "year"], margins="ems | police", compare=compare)
    assert found["contrasts"].estimate.isna().all()
    assert "in 2 groups by county and year" in found._repr_html_()


def test_totals_cover_the_table_each_variable_and_each_margin():
    found = tables(totals=True, margins=["ems", "ems | police"])["totals"]
    sums = found.groupby("margin", observed=True).estimate.sum()
    assert sums.to_dict() == approx(
        dict.fromkeys(["police, ems", "police", "ems", "ems | police"], 1200)
    )


@pytest.mark.parametrize(
    ("keys", "error", "message"),
    [
        ({"overall": True}, etl.JobError, "`overall` needs `by`"),
        ({"compare": {"over": "year", "to": "trend"}}, etl.JobError, "Add it to `by`"),
        ({"by": "year", "compare": {"over": "year"}}, etl.JobError, "either `to`"),
        ({"by": "year", "compare": [{"over": "year", "to": "trend"}] * 2}, etl.JobError, "twice"),
        ({"by": "year", "compare": {"over": "year", "baseline": 1999}}, etl.DataError, "1999"),
        ({"by": "county", "compare": {"over": "county", "to": "trend"}}, etl.DataError, "numbers"),
        (
            {"by": "county", "compare": {"over": "county", "to": "previous"}},
            etl.DataError,
            "which comes before which",
        ),
    ],
)
def test_what_cannot_be_right_is_refused(keys, error, message):
    with pytest.raises(error, match=message):
        tables(**keys)


def test_the_one_shot_flags(tmp_path):
    riders().to_csv(path := tmp_path / "riders.csv", index=False)
    flags = "--by county,year --overall --totals --compare year:trend --compare county=east"
    finished = emfit("crosstab", path, "police", "ems", *flags.split(), "--detail")
    assert finished.code == 0, finished.err
    for title in ("Compared over year", "Compared over county", "Estimated numbers"):
        assert title in finished.out
    assert "COLUMN:previous" in emfit("crosstab", path, "ems", "--compare", "year").err


def test_a_lag_counts_values_so_that_a_groups_gap_does_not_shift_it():
    cells = pd.MultiIndex.from_product([["a", "b"], range(1, 7), ["N", "Y"]])
    data = cells.to_frame(False, ["town", "month", "belt"]).query("town == 'a' or month != 3")
    compare = {"over": "month", "to": "previous", "lag": 3, "of": "estimate"}
    found = etl.crosstab(data, "belt", by=["town", "month"], compare=compare)["contrasts"]
    pairs = set(found[["town", "month", "versus"]].itertuples(index=False, name=None))
    assert pairs == {("a", 4, "1"), ("a", 5, "2"), ("a", 6, "3"), ("b", 4, "1"), ("b", 5, "2")}


def test_an_unknown_group_counts_only_overall(project):
    yes = {"a": 20, "b": 30, "c": 40, "d": 50, "e": 60, None: 95}
    rows = [(town, "NY"[at < n]) for town, n in yes.items() for at in range(100)]
    project.load(records=pd.DataFrame(rows, columns=["town", "belt"]))
    done = project.succeed(
        '[analysis.x]\nmodel = "crosstab"\nsource = "records"\nvariables = "belt"\nby = "town"\n'
        'overall = true\ncompare = [{ over = "town", to = "overall" }, { over = "town", '
        'baseline = "a" }]'
    )
    said = " ".join(done.out.split())
    assert "5 groups by town, besides" in said
    assert "of the 5 groups by town" in said
    assert "Of 4 comparisons" in said
    assert project.table("x_contrasts").town.notna().all()
    overall = project.sql("FROM x_estimates WHERE overall AND belt = 'Y'").estimate.item()
    assert overall == pytest.approx(295 / 600)
