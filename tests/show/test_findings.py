"""What is said to readers, without drawing the page."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit

from emfit import etl
from emfit.etl.models import parse_analysis
from emfit.etl.models.describing import description
from emfit.etl.models.describing.precision import imprecise, stands_out
from emfit.etl.models.results import Results
from emfit.etl.outputs.blocks import (
    ForestPlot,
    Heading,
    Series,
    Table,
    TrendPlot,
    Unit,
    percent,
)
from emfit.etl.publish.withholding import withhold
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


@pytest.mark.parametrize(
    ("unit", "symbol", "row", "expected"),
    [
        (Unit.NUMBER, "$", (20540, 11405, 30680), "$20,500 $11,400 $30,700"),
        (Unit.NUMBER, "$", (-20540, -60000, 12), "-$21,000 -$60,000 $10"),
        (
            Unit.NUMBER,
            "€",
            (22489389, 19592282, 26094363),
            "€22.5 million €19.6 million €26.1 million",
        ),
        (Unit.NUMBER, "", (1234567, 1234500, 1234700), "1,234,567 1,234,500 1,234,700"),
        (Unit.NUMBER, "days", (6.978, 6.69, 7.29), "6.98 days 6.69 days 7.29 days"),
        (Unit.SHARE, "", (0.647, 0.004, 0.996), "65% 0.4% 99.6%"),
        (Unit.SHARE, "", (0.607, 0.591, 0.623), "60.7% 59.1% 62.3%"),
        (Unit.RATIO, "", (6.691, 0.076, 531208), "6.7 0.076 531,000"),
        (Unit.POINTS, "", (-0.111, -0.152, -0.07), "-11.1 points -15.2 points -7.0 points"),
    ],
)
def test_figures_have_the_digits_that_the_interval_supports(unit, symbol, row, expected):
    rows = pd.DataFrame([row], columns=["estimate", "ci_lower", "ci_upper"])
    assert " ".join(map(Series("", rows, unit, symbol).digits(rows).worded, row)) == expected


def test_findings_use_the_readers_labels_and_only_what_was_asked_for():
    codes = {"belt": {"label": "belt worn", "labels": {"n": "unbelted occupants"}}}
    results = described(occupants(), margins="died | belt", codes=codes)
    unbelted, belted = description.findings(results)
    assert unbelted.startswith("The share with died = Y among unbelted occupants is 2.0% (95%")
    assert belted.startswith("The share with died = Y among those with belt worn = Y is 0.60% (")
    assert [each.title for each in description.sections(results)] == ["Results", "Methods"]
    assert items(replace(results, detail=True), Heading.SIMULATED, object)


def counties(shares, sizes):
    rows = [
        (f"County {k}", belt, n)
        for k, (share, size) in enumerate(zip(shares, sizes, strict=True))
        for belt, n in [("Y", round(share * size)), ("N", size - round(share * size))]
    ]
    return pd.DataFrame(rows, columns=["county", "belt", "n"])


@pytest.mark.parametrize("overall", [True, False])
def test_chance_seldom_puts_a_group_in_a_headline(overall):
    random = np.random.default_rng(1)
    sizes = random.integers(40, 2000, 60)
    named = 0
    for p in random.binomial(sizes, 0.6, (200, 60)) / sizes:
        error = np.sqrt(p * (1 - p) / sizes)
        low, high = (expit(logit(p) + z * error / (p * (1 - p))) for z in (-1.96, 1.96))
        rows = pd.DataFrame({"estimate": p, "std_error": error, "ci_lower": low, "ci_upper": high})
        named += stands_out(rows, Unit.SHARE, 0.95, 0.6 if overall else None).any()
    assert named <= 18  # 5% of 200, and its margin


def test_a_headline_names_only_groups_that_are_precise_and_clearly_apart():
    shares, sizes = [0.5] * 9 + [0.7, 0.3, 0.96, 0.2], [1000] * 11 + [25, 10]
    results = described(counties(shares, sizes), ["belt"], by="county")
    assert description.findings(results) == [
        "The share with belt = Y has a median of 50.0% over the 13 groups by county, and is "
        "clearly higher in 1 of them, namely County 9 (70.0%), and clearly lower in 1, namely "
        "County 10 (30.0%)."
    ]
    shared = withhold(results, 11)
    (finding,) = description.findings(shared)
    assert "median" not in finding and "that can be shown, namely County 9" in finding
    assert items(shared, Heading.GROUPS, ForestPlot)[0].line is None


@pytest.mark.parametrize(("upper", "side"), [(140, 1), (400, 0)])
def test_a_vague_amount_is_not_singled_out_though_it_is_clearly_higher(upper, side):
    values = [(1, 0.9, 1.1)] * 9 + [(100, 60, upper)]
    rows = pd.DataFrame(values, columns=["estimate", "ci_lower", "ci_upper"])
    assert stands_out(rows, Unit.NUMBER, 0.95, None).tolist() == [0] * 9 + [side]


def test_a_share_that_em_left_just_short_of_none_is_reviewed_as_none_is():
    assert imprecise({"estimate": 1e-12, "std_error": 0, "ci_lower": 0, "ci_upper": 0.003})


def test_no_share_is_summed_from_a_table_that_lost_a_rare_level():
    frame = pd.DataFrame({"a": list("xxyyvwz"), "b": list("NYNYNNN"), "n": [50] * 4 + [9] * 3})
    results = described(frame, ["a", "b"])
    assert "44.1% have b = Y" in description.findings(results)[0]
    assert not any("have b = Y" in each for each in description.findings(withhold(results, 11)))


def test_no_trend_is_told_of_only_the_periods_that_can_be_shown():
    frame = counties([0.5, 0.6, 0.55, 0.6, 0.003], [1000] * 5)
    frame["year"] = np.repeat(range(2020, 2025), 2)
    results = described(frame.drop(columns="county"), ["belt"], by="year")
    assert "went from 50.0% (" in description.findings(results)[0]
    (finding,) = description.findings(withhold(results, 11))
    assert "went from" not in finding and finding.endswith(", the latest that can be shown.")


def test_no_cell_of_a_large_table_is_a_headline():
    frame = occupants(g=range(3)).merge(pd.DataFrame({"age": list("abc")}), how="cross")
    (finding,) = description.findings(described(frame, ["belt", "died", "age"]))
    assert finding.startswith(
        "With the gaps filled in, an estimated 51.0% have belt = Y, 1.3% have"
    )
    grouped = described(frame, ["belt", "died", "age"], by="g")
    assert items(grouped, Heading.GROUPS, Table)[0].rows[2][2:4] == ["52.0%", "1.3%"]


def test_only_statuses_that_call_for_action_are_shown():
    results = described(occupants(g=range(3)), by="g")
    results.tables["fit"]["status"] = ["ok", "boundary", "not_converged"]
    brief, whole = (repr(description.summary(replace(results, detail=x))) for x in (False, True))
    assert ("boundary" in brief, "not_converged" in brief, "boundary" in whole) == (
        False,
        True,
        True,
    )


def test_an_untested_latent_fit_says_so_though_a_group_is_withheld():
    random, reports = np.random.default_rng(0), ["a", "b", "c"]
    truth = random.random((3030, 1)) < 0.6
    frame = pd.DataFrame(
        np.where(truth ^ (random.random((3030, 3)) < 0.15), "Y", "N"), columns=reports
    )
    frame["town"] = np.repeat(["Alder", "Birch", "Cedar"], [2000, 1000, 30])
    keys = {"reports": reports, "truth": "helmet", "by": "town"}
    settings = parse_analysis({"model": "latent", "source": "s", **keys}, "here")
    shared = withhold(Results.of(settings, etl.latent(frame, **keys)), 11)
    assert shared.fit["deviance_df"].hasnans
    assert description.findings(shared)[-1].startswith("Nothing in these data tests the model")


def test_a_note_is_said_once_for_all_runs():
    notes = [("a", "1 row was odd."), ("b", "1,200 rows was odd."), ("b", "Another matter.")]
    assert description.once(notes) == [
        "b, and likewise 1 more: 1,200 rows was odd.",
        "b: Another matter.",
    ]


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
    said = repr(description.summary(replace(results, detail=True)))
    assert ("kappa" in said, "agreement" in said) == (shown, shown)


def test_many_groups_are_ranked_and_each_is_listed():
    counties = [f"c{k}" for k in range(39)]
    results = described(occupants(county=counties), by="county", margins="belt", overall=True)
    plot = items(results, Heading.GROUPS, ForestPlot)[0]
    assert (list(plot.names), plot.line) == (counties[::-1], ("overall", pytest.approx(0.69)))
    assert ">overall<" in draw(plot).svg
    rows = items(results, Heading.GROUPS, Table)[0].rows
    expected = {name: f"{0.5 + k / 100:.1%}" for k, name in enumerate(counties)}
    assert {row[0]: row[2].split()[0] for row in rows} == {"Overall": "69.0%", **expected}
    assert description.overview(results).startswith("From 39,000 records")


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
    assert latest.endswith("which chance could explain.")
    assert trend.startswith("The share with belt = Y rose by 1.0 points for each unit of year (")
    assert "went from 50.0% (" in spread
    (table,) = items(results, Heading.GROUPS, Table)
    assert table.header[3] == "Share with belt = Y, less that of an earlier year (points)"
    assert [row[3].split()[0] for row in table.rows] == ["-", *["1.0"] * 5]


def test_a_fall_is_said_with_limits_that_fall_too():
    results = described(
        occupants(g=range(11)).query("g in (0, 10)"),
        ["belt"],
        by="g",
        compare=[{"over": "g", "baseline": 10}],
    )
    assert re.match(
        r"The share with belt = Y is 10.0 points lower for g = 0 than for 10 "
        r"\(95% interval 5.\d to 14.\d\)",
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
    rows += [
        ("died = Y", "belt", "N", "Y", "age, sex", "attributable_total", 263, 201, 327, 250, 0, 0),
        ("charges", "belt", "N", "Y", None, "attributable_total", 1.59e7, 1.2e7, 2e7, 1e7, 0, 0),
    ]
    codes = {
        "belt": {"labels": {"N": "unbelted occupants", "Y": "belted occupants"}},
        "died": {"labels": {"Y": "death"}},
    }
    asked = {"exposure": "belt", "baseline": "Y", "outcome": {"died": "Y"}}
    results = described(occupants(), codes=codes, effects=[asked])
    results.tables["effects"] = pd.DataFrame(rows, columns=[*keys, *values])
    assert description.findings(results)[2:] == [
        "Unbelted occupants had 1.60 times the risk of death compared with belted occupants, "
        "adjusted for age and sex (95% interval 1.20 to 2.10; complete records alone give 1.40).",
        "The mean of charges was 20,000 lower for unbelted occupants than for belted occupants "
        "(95% interval 9,000 to 31,000; complete records alone give 15,000).",
    ]
    assert "263 fewer cases of death (95% interval 201 to 327)" in description.findings(results)[0]
    (forest,) = items(results, Heading.ANSWER, ForestPlot)
    assert [name.split()[0] for name in forest.names] == ["Adjusted", "Risk"]
    drawn = draw(forest)
    assert ">complete cases only<" in drawn.svg and drawn.figure.axes[0].get_xscale() == "log"
    tables = items(replace(results, detail=True), Heading.EFFECTS, Table)
    (table,) = (each for each in tables if each.title.startswith("Effects on death"))
    assert table.rows[1][:4] == ["crude", "risk difference", "0.26", "0.10 to 0.40"]


@pytest.fixture(scope="module")
def stays():
    """Synthetic. The unbelted stay about two days longer in 2023, and six in 2024."""
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"belt": ["N", "Y"] * 400, "year": np.repeat([2023, 2024], 400), "n": 1})
    longer = (frame["belt"] == "N") * np.where(frame["year"] == 2023, 2, 6)
    return described(
        frame.assign(stay=random.gamma(9, 0.5, 800) + longer),
        ["belt"],
        outcome="stay",
        by="year",
        overall=True,
        compare={"over": "year", "baseline": 2023},
        codes={"stay": {"label": "length of stay", "unit": "days"}},
        effects={"exposure": "belt", "baseline": "Y", "outcome": "stay"},
    )


def test_amounts_that_are_not_money_read_as_english(stays):
    total, mean, *_ = description.findings(stays)
    assert re.search(r"been a fall of 1,\d+ days in total length of stay \(95%", total)
    assert re.match(r"Overall, the mean of length of stay was [34].\d+ days higher for those", mean)


def test_a_ratio_of_two_differences_is_not_told_as_their_difference(stays):
    (said,) = (each for each in description.findings(stays) if "than for 2023" in each)
    assert float(re.search(r"is ([\d.]+) days higher", said)[1]) == pytest.approx(4, abs=0.5)


def test_new_words_need_no_new_run(project):
    job = '[analysis.x]\nmodel = "crosstab"\nsource = "r"\nvariables = "belt"\ncount = "n"\n'
    project.load(r=occupants()).succeed(job)
    project.write(
        job + 'title = "Belts <b>"\ndescription = "Synthetic."\ncodes.belt.labels.Y = "users"'
    )
    project.path.write_text('title = "Our study"\n' + project.path.read_text())
    finished = emfit("report", project.path, "--out", project.folder / "page.html")
    page = (project.folder / "page.html").read_text("utf-8")
    assert finished.err == ""
    order = ["<h1>Our study", "Findings", "Belts &lt;b&gt;", "of users is 50.0%", "Synthetic."]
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
    assert ">current<" not in page
