"""What is said to readers, without drawing the page."""

import re

import numpy as np
import pandas as pd
import pytest

from emfit import etl
from emfit.etl.models import parse_analysis
from emfit.etl.models.describing import description, effects
from emfit.etl.models.describing.results import Results
from emfit.etl.outputs.blocks import (
    ForestPlot,
    Heading,
    RankedPlot,
    Table,
    TrendPlot,
    Unit,
    percent,
)
from emfit.etl.show.report.plots import draw
from support.jobs import emfit


def occupants(**groups):
    """Complete records. Group k of each column has 500 + 10 k of 1,000 belted, and 13 deaths."""
    ((name, values),) = groups.items() or [("all", [0])]
    rows = [
        (value, belt, died, n)
        for k, value in enumerate(values)
        for belt, died, n in [
            ("Y", "N", 497 + 10 * k),
            ("Y", "Y", 3),
            ("N", "N", 490 - 10 * k),
            ("N", "Y", 10),
        ]
    ]
    return pd.DataFrame(rows, columns=[name, "belt", "died", "n"])


def described(frame, variables=("belt", "died"), **keys):
    keys = {"variables": list(variables), "count": "n", **keys}
    settings = parse_analysis({"model": "crosstab", "source": "s", **keys}, "here")
    # As from a database: plain text, in no particular order.
    tables = {
        suffix: table.astype(dict.fromkeys(table.select_dtypes("category"), object)).sample(
            frac=1, random_state=0
        )
        for suffix, table in etl.crosstab(frame, **keys).items()
    }
    return Results.of(settings, tables)


def items(results, heading, kind):
    sections = {each.title: each.items for each in description.sections(results, "")}
    return [item for item in sections.get(heading, ()) if isinstance(item, kind)]


def test_percentages_keep_the_digits_that_matter():
    shares = [0.0026, 0.607, 0, 1e-12, 1, 0.9997, 0.00004, -0.048, np.nan]
    assert list(map(percent, shares)) == [
        "0.26%",
        "60.7%",
        "0.0%",
        "0.0%",
        "100.0%",
        "99.97%",
        "0.0040%",
        "-4.8%",
        "-",
    ]
    assert [Unit.NUMBER.spell(x) for x in (1.6049, 22.24, 20412.3)] == ["1.60", "22.2", "20,412"]


def test_findings_use_the_readers_labels():
    results = described(occupants(), margins="died | belt", codes={"belt": {"label": "belt worn"}})
    found = description.findings(results)
    assert found[1].startswith(
        "The share with died = Y among those with belt worn = Y is 0.60% (95%"
    )
    assert found[2].startswith("The odds ratio of died = Y for belt worn = Y against N is 0.30 (")


@pytest.mark.parametrize(
    ("names", "keys", "shown"),
    [
        (["belt", "died"], {}, False),
        (["belt_flag", "died_flag"], {}, False),
        (["police_belt", "ems_belt"], {}, True),
        (["police_belt", "ems_belt"], {"agreement": False}, False),
        (["police", "ems"], {"agreement": True}, True),
        (["police", "ems"], {"reference": "ems", "positive": "Y"}, True),
    ],
)
def test_kappa_is_only_for_two_reports_of_one_thing(names, keys, shown):
    frame = occupants(g=[1, 2]).set_axis(["g", *names, "n"], axis=1)
    results = described(frame, names, by="g", compare=[{"over": "g", "baseline": 1}], **keys)
    said = repr([description.brief(results), description.sections(results, "")])
    assert ("kappa" in said, "agreement" in said) == (shown, shown)


def test_many_groups_are_ranked_and_each_is_listed():
    counties = [f"c{k}" for k in range(39)]
    results = described(occupants(county=counties), by="county", margins="belt", overall=True)
    plot = items(results, Heading.GROUPS, RankedPlot)[0]
    assert (list(plot.names), plot.overall) == (counties[::-1], pytest.approx(0.69))
    assert ">overall<" in draw(plot).svg
    rows = items(results, Heading.EVERY_GROUP, Table)[0].rows
    expected = {name: f"{0.5 + k / 100:.1%}" for k, name in enumerate(counties)}
    assert {row[0]: row[3].split()[0] for row in rows} == {"Overall": "69.0%", **expected}
    assert description.overview(results).startswith("39,000 records")


def test_periods_are_a_trend_with_its_comparisons():
    compare = [{"over": "year", "to": to} for to in ("previous", "trend")]
    frame = occupants(year=range(2019, 2025))
    results = described(frame, by="year", margins="belt", compare=compare, totals=True)
    plot = items(results, Heading.GROUPS, TrendPlot)[0]
    assert plot.values["estimate"].tolist() == pytest.approx(0.5 + np.arange(6) / 100)
    assert ">2024<" in draw(plot).svg
    latest, trend, spread, *_ = description.findings(results)
    assert latest.startswith(
        "The share with belt = Y is 1.0 points higher for year = 2024 than for 2023 ("
    )
    assert latest.endswith("consistent with no difference.")
    assert trend.startswith("The share with belt = Y rose by 1.0 points for each unit of year (")
    assert "went from 50.0% (" in spread
    (forest,) = items(results, Heading.CONTRASTS, ForestPlot)
    assert forest.names[0] == "2020 less 2019"


def test_a_fall_is_said_with_limits_that_fall_too():
    results = described(
        occupants(g=range(11)).query("g in (0, 10)"),
        ["belt"],
        by="g",
        compare=[{"over": "g", "baseline": 10}],
    )
    assert re.match(
        r"The share with belt = Y is 10.0 points lower for g = 0 than for 10 "
        r"\(95% interval 5.\d to 14.\d; p < 0.001\)",
        description.findings(results)[0],
    )


def test_effects_are_sentences_and_a_forest_plot():
    keys = ["outcome", "exposure", "level", "baseline", "adjusted_for", "measure"]
    values = ["estimate", "ci_lower", "ci_upper", "naive", "p_value", "missing_information"]
    rows = [
        (
            "charges",
            "belt",
            "N",
            "Y",
            None,
            "mean_difference",
            -20412,
            -31000,
            -9000,
            -15000,
            0.002,
            0.3,
        ),
        ("died = Y", "belt", "N", "Y", "age, sex", "risk_ratio", 1.6, 1.2, 2.1, 1.4, 1e-5, 0.2),
        (
            "died = Y",
            "belt",
            "N",
            "Y",
            None,
            "risk_difference",
            0.0026,
            0.001,
            0.004,
            0.002,
            0.01,
            0.2,
        ),
        ("died = Y", "belt", "N", "Y", None, "risk_ratio", 1.9, 0, np.nan, 1.7, 0.5, 0.2),
    ]
    results = described(occupants(), codes={"died": {"label": "death"}})
    results.tables["effects"] = pd.DataFrame(rows, columns=[*keys, *values])
    assert list(effects.effects_findings(results)) == [
        "Those with belt = N had 1.60 times the risk of death = Y of those with belt = Y, "
        "adjusted for age and sex (95% interval 1.20 to 2.10; p < 0.001; complete records alone "
        "give 1.40).",
        "Those with belt = N had 20,412 less in charges, on average, than those with belt = Y (95% "
        "interval 9,000 to 31,000; p = 0.002; complete records alone give 15,000).",
    ]
    forest, table = next(effects.effects_sections(results)).items
    assert forest.names == ["belt = N against Y, crude", "belt = N against Y, adjusted"]
    assert ">complete cases only<" in draw(forest).svg
    assert table.rows[1][1:5] == ("crude", "risk difference", "0.26", "0.10 to 0.40")


def test_new_words_need_no_new_run(project):
    job = '[analysis.x]\nmodel = "crosstab"\nsource = "r"\nvariables = "belt"\ncount = "n"\n'
    project.load(r=occupants()).succeed(job)
    project.write(
        job + 'title = "Belts <b>"\ndescription = "Synthetic."\ncodes.belt.label = "worn"'
    )
    project.path.write_text('title = "Our study"\n' + project.path.read_text())
    finished = emfit("report", project.path, "--out", project.folder / "page.html")
    page = (project.folder / "page.html").read_text("utf-8")
    assert finished.err == ""
    order = ["<h1>Our study", "Findings", "Belts &lt;b&gt;", "worn = Y is 50.0%", "Synthetic."]
    assert sorted(order, key=page.index) == order


def test_partitions_are_periods_too(project):
    project.load(r=occupants(year=[2023, 2024])).write(
        '[params]\nyear = 2023\n[analysis.x]\nmodel = "crosstab"\nvariables = "belt"\ncount = "n"\n'
        'source = "SELECT * FROM r WHERE year = :year"\npartition = "year"'
    )
    assert emfit("run", project.path, "--each", "year=2023..2024").code == 0
    assert emfit("report", project.path, "--out", project.folder / "page.html").code == 0
    page = (project.folder / "page.html").read_text("utf-8")
    assert re.search(r"went from 50.0% \(.*\) in 2023 to 51.0% \(.*\) in 2024", page)
    assert page.count(">current<") == 2
