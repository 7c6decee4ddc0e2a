"""What is said of the data is true of every column that the analysis uses. Synthetic records."""

import re

import numpy as np
import pandas as pd
import pytest
from pytest import approx

from emfit import etl
from emfit.etl.models import parse_analysis
from emfit.etl.models.crosstab import summary
from emfit.etl.models.describing import sections
from emfit.etl.models.results import Results
from emfit.etl.publish.withholding import withhold


def passengers(without_age=60):
    rng = np.random.default_rng(1)
    frame = pd.DataFrame(
        {
            "deck": np.resize(["A", "A", "B", "B"], 400),
            "sex": np.resize(["F", "M"], 400).astype(object),
            "age": rng.uniform(20, 60, 400).round(),
        }
    )
    frame.loc[: without_age - 1, "age"] = np.nan
    frame.loc[40:99, "sex"] = None
    return frame


def described(frame, variables, **keys):
    job = {"model": "crosstab", "source": "s", "variables": variables, **keys}
    return Results.of(parse_analysis(job, "here"), etl.crosstab(frame, variables, **keys))


def test_a_record_without_the_outcome_is_not_complete():
    results = described(passengers(), "sex", outcome="age", by="deck", overall=True)
    assert results.tables["fit"]["n_complete"].tolist() == [150, 150, 300]
    assert results.total("n_complete") == 300
    assert [row[:2] for row in sections.gaps(results).rows] == [["sex", "340"], ["age", "340"]]
    (patterns,) = sections.patterns(results, "records")
    assert {name: n for name, n, _ in patterns.rows} == {
        "nothing": "300",
        "sex": "40",
        "age": "40",
        "sex and age": "20",
    }


def test_a_few_gaps_in_the_outcome_are_withheld():
    frame = passengers(without_age=3)
    shared = withhold(described(frame, "sex", outcome="age"), 10)
    assert np.isnan(shared.total("n_complete"))
    assert shared.tables["fit"]["n_complete"].isna().all()
    assert sections.gaps(shared).rows[1][1] == "*"
    assert not sections.patterns(shared, "records")
    shared = withhold(described(passengers(), "sex", outcome="age"), 10)
    assert shared.total("n_complete") == 300
    assert len(sections.patterns(shared, "records")[0].rows) == 4


@pytest.mark.parametrize("variables", [["belt", "died"], ["died", "belt"]])
@pytest.mark.parametrize("baseline", "NY")
@pytest.mark.parametrize("event", "NY")
def test_the_odds_ratio_in_a_summary_runs_the_way_of_the_baseline(variables, baseline, event):
    frame = pd.DataFrame({"belt": list("NNYY"), "died": list("NYNY"), "n": [400, 200, 1200, 100]})
    effect = {"exposure": "belt", "baseline": baseline, "outcome": {"died": event}}
    results = described(frame, variables, count="n", effects=effect)
    exposed = "NY".replace(baseline, "")
    (table,) = summary.statistics(results)
    assert f"of died = {event} for belt = {exposed} against {baseline}" in table.note
    shown = [float(each) for each in re.findall(r"[\d.]+", " ".join(table.rows[0]))]
    wanted = results.tables["effects"].query("measure == 'odds_ratio'").iloc[0]
    assert shown[0] == approx(6 if baseline == event else 1 / 6, abs=0.005)  # as rounded
    assert shown[:3] == approx(wanted[["estimate", "ci_lower", "ci_upper"]].tolist(), rel=0.04)


def with_reports(frame):
    """Three reports of sex, each wrong now and then."""
    wrong = np.random.default_rng(2).random((3, len(frame))) < 0.1
    return frame.assign(**{f"r{at}": (frame["sex"] == "F") ^ x for at, x in enumerate(wrong)})


@pytest.mark.parametrize(
    "fit",
    [
        lambda frame, **keys: etl.crosstab(frame, "sex", outcome="age", **keys),
        lambda frame, **keys: etl.crosstab(frame, "sex", numeric="age", **keys),
        lambda frame, **keys: etl.latent(
            with_reports(frame), ["r0", "r1", "r2"], outcome="age", **keys
        ),
    ],
    ids=["outcome", "numeric", "latent"],
)
def test_a_group_without_a_number_is_flagged_and_so_is_the_whole(fit):
    frame = passengers()
    frame.loc[frame["deck"] == "B", "age"] = np.nan
    tables = fit(frame, by="deck", overall=True)
    assert tables.fit["status"].tolist() == ["ok", "unidentified", "unidentified"]
    assert tables.fit["reason"][1:].str.contains("a value of age").all()
    means = tables.outcome.query("statistic == 'mean'")
    assert means["estimate"].notna().equals(means["deck"].eq("A").fillna(False))
    assert "Status unidentified (deck: B)" in tables._repr_html_()


def test_only_a_cell_with_records_is_flagged_for_having_no_mean():
    frame = passengers().dropna(subset="sex")
    is_odd = (frame["deck"] == "B") & (frame["sex"] == "F")
    for records, status in [
        (frame.assign(age=frame["age"].mask(is_odd)), "unidentified"),
        (frame[~is_odd], "boundary"),
    ]:
        tables = etl.crosstab(records, "sex", outcome="age", by="deck")
        assert tables.outcome.query("statistic == 'mean'")["estimate"].isna().sum() == 1
        assert tables.fit["status"].tolist() == ["ok", status]
