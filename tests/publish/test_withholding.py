"""What the report and a public export withhold. All records here are synthetic."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binomtest

from emfit.etl.job.job_file import load_job
from emfit.etl.models import MODELS
from emfit.etl.models.crosstab.analysis import CrosstabAnalysis
from emfit.etl.models.describing.precision import imprecise
from emfit.etl.models.results import DESIGN_DF
from emfit.etl.outputs.declaration import Role
from emfit.etl.publish.withholding.blurring import without_numbers
from support.jobs import emfit

pytestmark = pytest.mark.slow

CROSSTAB = '[analysis.x]\nmodel = "crosstab"\nsource = "records"\n'


def records(columns, *rows):
    """Each row ends with its number of records."""
    frame = pd.DataFrame(rows, columns=[*columns.split(), "n"])
    return frame.loc[frame.index.repeat(frame.pop("n"))].reset_index(drop=True)


def public(project):
    finished = emfit("export", project.path, "--public")
    assert finished.code == 0, finished.err
    return {path.stem: pd.read_csv(path) for path in (project.folder / "public").glob("*.csv")}


def page(project, flags=("--detail",)):
    finished = emfit("report", project.path, "--out", project.folder / "page.html", *flags)
    assert finished.code == 0, finished.err
    html = re.sub(r"<style.*?</style>", "", (project.folder / "page.html").read_text(), flags=re.S)
    text = " ".join(re.sub(r"<[^>]+>", " ", html).split())
    assert not re.search(r"\bnan\b", text)
    return text


def everything(project):
    return page(project) + "".join(frame.to_csv() for frame in public(project).values())


@pytest.fixture
def towns(project):
    sizes = {"Alder": (1, 80), "Birch": (20, 100), "Cedar": (40, 300), "Dogwood": (90, 900)}
    rows = [(town, *each) for town, n in sizes.items() for each in zip("YN", n, strict=True)]
    project.load(records=records("town hiv", *rows))
    project.succeed(CROSSTAB + 'variables = "hiv"\nby = "town"\noverall = true\ntrace = true')
    return project


def test_a_towns_one_patient_is_withheld_with_the_next_smallest_town(towns):
    tables = public(towns)
    shares = tables["x_estimates"].query("hiv == 'Y'").fillna({"town": "all"}).set_index("town")
    assert shares["estimate"].dropna().to_dict() == {"Cedar": 0.118, "Dogwood": 0.091, "all": 0.099}
    assert shares.loc["Alder", "withheld"].startswith("estimate, std_error")
    assert set(tables["x_counts"]["town"]) == set(tables["x_trace"]["town"]) == {"Cedar", "Dogwood"}
    assert "4 of 10 in estimates" in " ".join(tables["emfit_withheld"]["statement"])
    text = page(towns)
    assert "1.2%" not in text
    assert "Counts from 1 to 10 are withheld" in text
    assert "all those of 2 of the 4 groups" in text
    assert "From 1,531 records" in text
    assert text.count("estimates are withheld") == 1
    assert page(towns, ()).lower().count("withheld") <= 4
    assert towns.table("x_counts")["n"].min() == 1


@pytest.mark.parametrize(("least", "shown"), [(0, 10), (2, 6), (50, 4)])
def test_the_job_sets_the_limit_without_a_new_run(towns, least, shown):
    towns.path.write_text(f"{towns.path.read_text()}\n[report]\nmin_cell = {least}")
    assert public(towns)["x_estimates"]["estimate"].count() == shown


@pytest.mark.parametrize("first", ["csv", "parquet", "xlsx"])
@pytest.mark.parametrize("second", ["csv", "xlsx"])
def test_a_public_folder_keeps_no_earlier_export_and_all_other_files(towns, first, second):
    folder, job = towns.folder / "out", towns.path.read_text()

    def export(format):
        finished = emfit("export", towns.path, "--public", "--out", folder, "--format", format)
        assert finished.code == 0, finished.err
        return finished

    towns.path.write_text(f"{job}\n[report]\nmin_cell = 0")
    export(first)
    for name in ("x_notes.csv", "read me.txt"):
        (folder / name).write_text("mine")
    towns.path.write_text(job.replace("analysis.x", "analysis.y"))
    assert emfit("run", towns.path).code == 0
    assert "also holds 'read me.txt', 'x_notes.csv'" in export(second).err
    ours = [path.name for path in folder.glob("[!.]*") if path.read_bytes() != b"mine"]
    assert len(ours) == len(list(folder.glob("[!.]*"))) - 2
    assert all(re.fullmatch(rf"(y_\w+|emfit_withheld|results)\.{second}", name) for name in ours)
    (folder / f"x_fit.{first}").write_text("mine")
    export(second)
    assert (folder / f"x_fit.{first}").exists()


def test_a_public_export_does_not_clear_out_plain_results(project):
    records("a", ("Y", 40), ("N", 15)).to_csv(project.folder / "rows.csv", index=False)
    folder = project.folder / "out"
    assert emfit("crosstab", project.folder / "rows.csv", "a", "--out", folder).code == 0
    project.succeed(CROSSTAB.replace("records", "rows.csv") + 'variables = "a"')
    before = sorted(folder.iterdir())
    assert "not safe to share" in emfit("export", project.path, "--public", "--out", folder).err
    assert sorted(folder.iterdir()) == before


def test_a_wrong_limit_is_refused(project):
    finished = project.run("[report]\nmin_cell = -1\n" + CROSSTAB + 'variables = "a"')
    assert finished.code == 2
    assert "min_cell" in finished.err


def test_rare_names_are_left_out_and_the_rest_is_shown(project):
    common = [
        (town, injury, belt, n)
        for town in ("Alder", "Birch", "Cedar")
        for injury, n in (("arm", 20), ("head", 60), ("leg", 90))
        for belt in "NY"
    ]
    rare = [("Cedar", "Zygoma", "Y", 2), ("Quince", "leg", "N", 3)]
    project.load(records=records("town injury belt", *common, *rare)).succeed(
        CROSSTAB + 'variables = ["injury", "belt"]\nby = "town"\noverall = true\ntotals = true\n'
        'margins = ["injury"]\ncompare = [{over = "town", to = "overall"}, '
        '{over = "town", baseline = "Quince"}]\n'
        'effects = [{exposure = "injury", baseline = "leg", outcome = {belt = "Y"}}]'
    )
    assert not re.search("Zygoma|Quince", everything(project))
    overall = public(project)["x_margins"].query("overall").set_index("injury")["estimate"]
    assert overall.dropna().to_dict() == {"head": 0.351, "leg": 0.53}


def test_a_tiny_partition_is_not_named(project):
    rows = [(site, a, 40) for site in ("Alder", "Birch", "Cedar") for a in "NY"]
    tiny = [("Quince", "Y", 2), ("Quince", "N", 1), ("Rowan", "Y", 1)]
    source = "SELECT * FROM records WHERE site = :site"
    job = '[params]\nsite = "Alder"\n' + CROSSTAB.replace("records", source)
    project.load(records=records("site a", *rows, *tiny)).run(
        job + 'variables = "a"\npartition = "site"', "--each", "site=Alder,Birch,Cedar,Rowan,Quince"
    )
    assert "Quince" in set(project.table("x_fit")["site"])
    text = everything(project)
    assert "site = Birch" in text
    assert "Some partitions of x have no results yet" in text
    assert not re.search("Quince|Rowan", text)
    assert "Rowan" in emfit("report", project.path).err


def test_too_few_records_give_only_the_statement(project):
    project.load(records=records("a", ("Y", 4), ("N", 5))).succeed(CROSSTAB + 'variables = "a"')
    assert set(public(project)) == {"emfit_withheld"}
    assert "Everything is withheld" in page(project)


def test_a_few_gaps_cannot_be_found_from_the_share_and_the_size(project):
    frame = records("a", ("Y", 40), ("N", 157), (None, 3), ("test", 2))
    project.load(records=frame).succeed(CROSSTAB + 'variables = "a"\ncodes.a.exclude = "test"')
    text = page(project)
    assert "20.3%" in text
    assert "From at least 100 records" in text
    assert not re.search(r"\b(197|200|202)\b|excluded", re.sub(r"Run id: \S+", "", text))
    assert public(project)["x_fit"][["n", "n_complete"]].isna().all(axis=None)


def test_a_sum_of_rounded_cells_loses_a_digit(project):
    cells = [(a, b, 15) for a in "pqrstvw" for b in "NY"]
    project.load(records=records("a b", *cells, ("p", None, 1)))
    project.succeed(CROSSTAB + 'variables = ["a", "b"]')
    assert public(project)["x_estimates"].query("b == 'Y'")["estimate"].sum() < 0.4995
    assert " 50% have b = Y" in page(project)


def test_one_persons_bill_is_not_shown(project):
    frame = records("ward", ("a", 200), ("b", 150), ("c", 40), ("d", 300))
    frame["charges"] = np.random.default_rng(0).lognormal(8, 1, len(frame)).round()
    frame.loc[frame["ward"] == "c", "charges"] = [4321, *[np.nan] * 39]
    frame["fee"] = frame["charges"]
    project.load(records=frame).succeed(
        CROSSTAB + 'variables = "ward"\noutcome = "charges"\nmeasures = "fee"'
    )
    assert 4321 in project.table("x_counts")["avg_fee"].tolist()
    tables = public(project)
    assert set(tables["x_outcome"].dropna(subset="estimate")["ward"]) == {"a", "d"}
    assert list(tables["x_counts"]) == ["ward", "n"]
    assert not re.search(r"4,?321", page(project))


def bills(size, seed=0):
    random = np.random.default_rng(seed)
    columns = {"a": random.choice(["N", "Y"], size), "b": random.choice(["N", "Y"], size)}
    return pd.DataFrame(columns).assign(charges=random.lognormal(8, 1, size).round())


def test_two_margins_whose_gaps_differ_by_one_record_do_not_give_its_bill(project):
    frame = bills(200)
    frame.loc[:19, "a"], frame.loc[:20, "b"] = None, None
    project.load(records=frame).succeed(
        CROSSTAB + 'variables = ["a", "b"]\noutcome = "charges"\ntotals = true'
    )
    tables = public(project)
    rows = tables["x_outcome"]
    assert rows["estimate"].notna().all()
    assert rows["naive"].isna().all()
    assert tables["x_totals"]["naive"].isna().all()


def test_amounts_have_three_digits_and_totals_no_naive_value_though_no_count_is_small(project):
    project.load(records=bills(400)).succeed(
        CROSSTAB + 'variables = ["a", "b"]\noutcome = "charges"'
    )
    rows, whole = public(project)["x_outcome"], project.table("x_outcome")
    assert rows["naive"].isna().tolist() == (rows["statistic"] == "total").tolist()
    for column in ("estimate", "ci_upper"):
        assert sorted(rows[column]) == sorted(float(f"{x:.3g}") for x in whole[column])


def test_what_is_said_of_a_withheld_row_does_not_depend_on_its_values(project):
    def shared(*small):
        rows = [(town, a, b, 40) for town in ("Birch", "Cedar") for a in "NY" for b in "NY"]
        rows += [
            ("Alder", a, b, n) for (a, b), n in zip(["NN", "NY", "YN", "YY"], small, strict=True)
        ]
        project.load(records=records("town a b", *rows)).succeed(
            CROSSTAB + 'variables = ["a", "b"]\nby = "town"\nmargins = ["a"]\n'
            'effects = [{exposure = "a", baseline = "N", outcome = {b = "Y"}}]'
        )
        tables = public(project)
        for name in ("x_margins", "x_table1"):
            tables[name] = tables[name].drop(columns=["ci_lower", "ci_upper"])
        return {name: frame.to_csv() for name, frame in tables.items()}

    ordinary, separated = shared(17, 3, 9, 11), shared(20, 0, 6, 14)
    assert "separated" in set(project.table("x_effects")["status"])
    assert ",Alder,a,N,,0.5," in ordinary["x_margins"]
    assert ordinary == separated


@pytest.mark.parametrize("column", ["a", "b"])
@pytest.mark.parametrize(("size", "overall"), [(6000, {"all"}), (900, set())])
def test_one_mistyped_cell_withholds_only_the_effects_that_could_show_it(
    project, column, size, overall
):
    frame = bills(size).assign(town=np.repeat(["Alder", "Birch", "Cedar"], np.r_[1:4] * size // 6))
    frame.loc[::4, "b"] = "N"
    frame.loc[0, column] = "Yy"
    project.load(records=frame).succeed(
        CROSSTAB + 'variables = ["a", "b"]\nby = "town"\noverall = true\noutcome = "charges"\n'
        'effects = [{exposure = "a", baseline = "N", outcome = {b = "Y"}},'
        '{exposure = "a", baseline = "N", outcome = "charges"}]'
    )
    rows = public(project)["x_effects"].query("measure == 'risk_ratio'").fillna({"town": "all"})
    shown = set(rows.dropna(subset="estimate")["town"])
    assert shown == {"Birch", "Cedar", *overall}
    assert rows["naive"].isna().all()
    assert "Yy" not in everything(project)


def test_a_trend_needs_every_year(project):
    rows = [
        (y, a, 3 if (y, a) == (2021, "Y") else y - 1990) for y in range(2020, 2025) for a in "NY"
    ]
    project.load(records=records("year a", *rows)).succeed(
        CROSSTAB + 'variables = "a"\nby = "year"\n'
        'compare = [{over = "year", to = "trend"}, {over = "year", to = "previous"}]'
    )
    shown = public(project)["x_contrasts"].dropna(subset="estimate")
    assert set(zip(shown["year"], shown["versus"], strict=True)) == {(2023, 2022), (2024, 2023)}


def test_a_diary_withholds_a_rare_class_and_every_share_of_voice(project):
    noted = records(
        "company noted", *[("A", "w", 60), ("A", "m", 30), ("B", "w", 50), ("B", "m", 2)]
    )
    noted = pd.concat([noted, records("company noted", ("Quince", "w", 3))])
    noted["id"] = noted.groupby("company").cumcount()
    project.load(calls=noted, roster=pd.DataFrame({"id": range(400)})).succeed(
        '[analysis.x]\nmodel = "diary"\nsource = "calls"\nroster = "roster"\nrespondent = "id"\n'
        'subject = "company"\nfrequency = "noted"\nwindow_days = 7\nclasses = {w = 7, m = 28}'
    )
    tables = public(project)
    shown = tables["x_stats"].dropna(subset="estimate")
    assert set(shown["company"]) == set(tables["x_counts"]["company"]) == {"A"}
    assert set(shown["statistic"]) == {
        "reach",
        "rate",
        "observed_rate",
        "frequency",
        "reach_w",
        "reach_m",
    }
    assert "From 400 respondents" in page(project)
    assert "Quince" not in everything(project)


def test_reach_and_rate_rest_on_those_with_and_without_a_call(project):
    callers = {"A": (40, 6, 1), "B": (3, 4, 2), "C": (30, 2, 0), "D": (20, 1, 3), "E": (394, 2, 1)}
    rows = [(x, *each) for x, n in callers.items() for each in zip("wmq", n, strict=True)]
    noted = records("company noted", *rows)
    noted["id"] = noted.groupby("company").cumcount()
    project.load(calls=noted, roster=pd.DataFrame({"id": range(400)})).succeed(
        '[analysis.x]\nmodel = "diary"\nsource = "calls"\nroster = "roster"\nrespondent = "id"\n'
        'subject = "company"\nfrequency = "noted"\nwindow_days = 7\n'
        'classes = {w = 7, m = 28, q = 91}\narrivals = "regular"\n'
        'compare = [{over = "company", baseline = "A"}]'
    )
    tables = public(project)
    reach = tables["x_stats"].query("statistic == 'reach'").dropna(subset="estimate")
    assert set(reach["company"]) == {"A", "D"}
    assert reach["naive"].isna().all()
    assert tables["x_estimates"]["estimate"].isna().all()
    compared = tables["x_contrasts"].dropna(subset="estimate")
    assert set(compared["company"] + " " + compared["quantity"]) == {
        "D reach",
        "D rate",
        "D frequency",
    }


def test_a_name_that_an_earlier_release_stored_stays_off_the_page(project):
    frame = records("a", ("Y", 40), ("N", 50), ("?!", 30), ("Ada Quill", 1))
    project.load(records=frame).succeed(CROSSTAB + 'variables = "a"')
    project.sql("""UPDATE emfit_runs SET notes = '["Not every report has Ada Quill."]'""")
    project.sql("UPDATE x_fit SET reason = 'No class stands out as Ada Quill.'")
    text = everything(project)
    assert "Not every report has" in text and "No class stands out" in text
    assert "Quill" not in text


def test_numbers_keep_their_records_and_a_plain_export_says_so(project):
    frame = pd.DataFrame(np.random.default_rng(1).normal(50, 9, (120, 2)), columns=["a", "b"])
    frame.loc[:1, "b"] = None
    project.load(records=frame).succeed(
        '[analysis.x]\nmodel = "t"\nsource = "records"\nvariables = ["a", "b"]\ncopies = 2'
    )
    tables = public(project)
    assert set(tables) == {"x_fit", "x_estimates", "emfit_withheld"}
    assert tables["x_estimates"]["naive"].isna().all()
    assert tables["x_estimates"]["estimate"].notna().all()
    assert "Filled against observed" not in page(project)
    plain = emfit("export", project.path)
    assert "holds record-level data, in x_imputed, x_completed and x_draws" in plain.out
    mixed = emfit("export", project.path, "--public", "--out", project.folder / "results")
    assert mixed.code == 2
    assert "not safe to share" in mixed.err


def test_a_latent_model_withholds_few_errors_and_keeps_the_prevalence(project):
    random = np.random.default_rng(3)
    truth = random.random(1500) < 0.3
    errors = {"a": 0.06, "b": 0.06, "c": 0.06, "d": 0.004}
    reports = {x: np.where(truth ^ (random.random(1500) < p), "Y", "N") for x, p in errors.items()}
    project.load(records=pd.DataFrame(reports)).succeed(
        '[analysis.x]\nmodel = "latent"\nsource = "records"\nreports = ["a", "b", "c", "d"]'
    )
    tables = public(project)
    errors = project.sql("FROM x_accuracy WHERE report = 'd' AND true_level != reported_level")
    assert errors["estimate"].between(0.001, 0.01).any()
    assert set(tables["x_accuracy"].dropna(subset="estimate")["report"]) == {"a", "b", "c"}
    assert tables["x_estimates"]["estimate"].tolist() == pytest.approx([0.7, 0.3], abs=0.03)
    assert tables["x_estimates"]["naive"].isna().all()
    assert re.search(r"Chance that d is right about those with \w+ = \w+ \* ", page(project, ()))


def test_what_does_not_declare_itself_is_withheld(towns, monkeypatch):
    declared = CrosstabAnalysis.outputs.fget

    def undeclared(settings):
        outputs = declared(settings)
        columns = [
            replace(each, needs=None) if each.name == "n" else each
            for each in outputs["fit"].columns
        ]
        return outputs | {
            "fit": replace(outputs["fit"], columns=columns),
            "counts": replace(outputs["counts"], rests_on=None),
        }

    monkeypatch.setattr(CrosstabAnalysis, "outputs", property(undeclared))
    tables = public(towns)
    assert "x_counts" not in tables
    assert "n" not in tables["x_fit"]


def test_every_model_of_the_sample_can_be_shared(tmp_path):
    assert emfit("demo", tmp_path).code == 0
    path = tmp_path / "job.toml"
    path.write_text(path.read_text().replace("min_cell = 0", ""))
    job = load_job(path)
    assert {each.model for each in job.analyses.values()} == set(MODELS)
    assert emfit("report", path).code == 0
    assert emfit("export", path, "--public", "--format", "xlsx").code == 0
    sheets = pd.read_excel(tmp_path / "public.xlsx", sheet_name=None, engine="calamine")
    assert "emfit_runs" not in sheets
    assert "year = 2024" not in sheets["Findings"].to_csv()
    for table, column, role, _ in sheets["Columns"].to_numpy():
        assert role not in (Role.RECORD, Role.ROW_ID)
        assert role != Role.COUNT or not sheets[table][column].between(0, 11, "neither").any()


def test_sentences_lose_their_numbers():
    text = "It fits badly (ratio 3.1 on 2 df). 'x1' and 'b' are together in only 1 row. Try again."
    assert without_numbers(text) == "It fits badly. Try again."


def test_imprecise_shares_follow_the_standard_for_a_simple_sample():
    cases = [(k, n) for n in (29, 31, 45, 60, 150, 400) for k in (1, 3, 6, 9, 14, 28)]
    k, n = np.array(cases).T
    width = np.array([np.diff(binomtest(*each).proportion_ci())[0] for each in cases])
    p = k / n
    expected = (n < 30) | (width >= 0.3) | ((width > 0.05) & (width / p > 1.3))
    rows = {"estimate": p, "std_error": np.sqrt(p * (1 - p) / n), "ci_lower": p, "ci_upper": p}
    assert imprecise(rows).tolist() == expected.tolist()
    assert 10 < expected.sum() < 26


def test_a_share_of_none_or_all_never_meets_the_standard(project):
    rows = [("twelve", "Y", 12), ("many", "Y", 900), ("mixed", "Y", 200), ("mixed", "N", 300)]
    project.load(records=records("town a", *rows)).succeed(
        CROSSTAB + 'variables = "a"\nby = "town"'
    )
    flags = public(project)["x_estimates"].groupby("town")["imprecise"].all()
    assert flags.to_dict() == {"many": True, "mixed": False, "twelve": True}
    assert "100.0%†" in page(project)


def test_a_share_on_fewer_than_eight_degrees_of_freedom_is_marked(project):
    units = {"few": 8, "enough": 9}
    rows = [
        (town, f"{town}{at}", a, 100 + 9 * (at % 3) * (a == "Y"))
        for town, n in units.items()
        for at in range(n)
        for a in "NY"
    ]
    project.load(records=records("town unit a", *rows)).succeed(
        CROSSTAB + 'variables = "a"\nby = "town"\nstrata = "town"\npsu = "unit"\noverall = true'
    )
    assert sorted(project.table("x_fit")["design_df"]) == [7, 8, 15]
    tables = public(project)
    flags = tables["x_estimates"].fillna({"town": "all"}).groupby("town")["imprecise"].any()
    assert flags.to_dict() == {"all": False, "enough": False, "few": True}
    assert "design_df" not in tables["x_fit"]
    assert "%†" in page(project)


def test_few_degrees_of_freedom_widen_the_interval_that_is_judged():
    # An effective size of 50 gives a width of 0.289. Student's t on 8 shrinks it to 36, for 0.341.
    row = {"estimate": 0.5, "std_error": 0.5 / 50**0.5, "ci_lower": 0.4, "ci_upper": 0.6}
    assert not imprecise(row) and imprecise(row | {DESIGN_DF: 8})


def test_imprecise_shares_are_marked(project):
    rows = [("small", "Y", 14), ("small", "N", 16), ("large", "Y", 200), ("large", "N", 300)]
    project.load(records=records("town a", *rows)).succeed(
        CROSSTAB + 'variables = "a"\nby = "town"'
    )
    flags = public(project)["x_estimates"].groupby("town")["imprecise"].all()
    assert flags.to_dict() == {"large": False, "small": True}
    text = page(project)
    assert "46.7%†" in text
    assert "40.0%†" not in text
    assert "too imprecise to report) for small" in text
