"""From unlinked files to a linked answer. But for NASS-CDS, the records are synthetic."""

import tomllib

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from emfit import etl
from emfit.etl import DataError, JobError
from emfit.sample_data.unlinked import unlinked_files
from support.jobs import emfit
from support.link_coverage import LINK, MATCHING, answers, truly_linked

pytestmark = pytest.mark.slow

FILES = unlinked_files(1, riders=1200, days=60, admitted=0.2)
LINK = {**LINK, "linkages": 4}
JOB = """
[analysis.stays]
model = "link"
source = "crash"
id = "person"
to = { source = "hospital", id = "stay" }
block = { day = [-1, 1] }
match = { day = [0, 1, -1], hour = [0, 1, 2], county = "exact", sex = "exact", age = [0, [-1, 1], [-2, 2]] }
variables = ["helmet", "age_band", "brain_injury"]
outcome = "charges"
unknown = "U"
linkages = 4

[analysis.admitted]
model = "crosstab"
source = { analysis = "stays" }
variables = ["helmet", "linked"]
"""  # noqa: E501
THIRD_FILE = """
[analysis.runs]
model = "link"
source = { analysis = "stays" }
to = { source = "ems", id = "run" }
block = { day = "exact" }
match = { hour = "exact", county = "exact", sex = "exact", age = [0, [-2, 2]] }
variables = ["helmet", "ems_helmet"]
unknown = "U"

[analysis.reports]
model = "crosstab"
source = { analysis = "runs", where = { linked_stays = "Y" } }
variables = ["helmet", "ems_helmet"]
codes.ems_helmet.asked_if = {}
"""


@pytest.fixture(scope="module")
def stays():
    return etl.link(FILES.crashes, FILES.stays, **LINK)


@pytest.fixture
def raw(project):
    return project.load(crash=FILES.crashes, hospital=FILES.stays, ems=FILES.runs)


def test_links_are_one_to_one_and_mostly_true(stays):
    links = stays.links
    assert not links.duplicated(["imputation", "person"]).any()
    assert not links.duplicated(["imputation", "stay"]).any()
    true = FILES.true_links.dropna(subset="stay")
    times = links.groupby(["person", "stay"]).size()
    sure = times[times == 4].reset_index()
    assert len(sure.merge(true)) / len(sure) > 0.9
    assert len(sure) > len(true) / 2
    fit = stays.fit.iloc[0]
    assert (fit.status, fit.n, fit.n_to) == ("ok", 1200, len(FILES.stays))
    share = stays.estimates.iloc[0]
    assert share.estimate == pytest.approx(fit.links / 1200)
    assert share.ci_lower < len(true) / 1200 < share.ci_upper < 1.15 * share.estimate
    assert fit.unlinked_to == pytest.approx(len(FILES.stays) - fit.links)
    day = stays.weights.query("field == 'day'").set_index("level").in_true_pairs
    assert_allclose(day[["same", "1", "-1"]], [0.8, 0.17, 0.03], atol=0.06)


def test_unlinked_people_are_kept_and_never_filled_in_as_patients(stays):
    records = stays.records
    assert len(records) == 4 * 1200
    assert records.charges.notna().eq(records.linked == "Y").all()
    found = etl.crosstab(stays, ["helmet", "brain_injury"], outcome="charges", totals=True)
    shares = found.estimates.groupby("brain_injury").estimate.sum()
    assert shares["not asked"] == pytest.approx((records.linked == "N").mean(), abs=1e-4)
    totals = found.outcome.query("statistic == 'total' and brain_injury.notna()")
    assert totals.estimate.sum() == pytest.approx(records.charges.sum() / 4, rel=1e-3)


def test_rows_in_another_order_and_spelling_give_the_same_links(stays, tmp_path):
    shuffled = FILES.stays.sample(frac=1, random_state=0)
    shuffled = shuffled.assign(
        county=shuffled.county.str.upper() + " ", day=shuffled.day.dt.strftime("%d %b %Y")
    )
    shuffled.to_csv(tmp_path / "stays.csv", sep=";", index=False)
    again = etl.link(FILES.crashes[::-1], tmp_path / "stays.csv", **LINK)
    assert again.links.astype(int).equals(stays.links.astype(int))


def test_a_job_feeds_its_later_analyses_and_a_third_file(raw, stays):
    raw.succeed(JOB + THIRD_FILE)
    assert len(raw.table("stays_links")) == len(stays.links)
    direct = etl.crosstab(stays, ["helmet", "linked"]).estimates
    assert_allclose(raw.table("admitted_estimates").estimate, direct.estimate)
    people = (
        truly_linked(FILES).query("linked == 'Y'").merge(FILES.runs[["run", "ems_helmet"]], "left")
    )
    true = etl.crosstab(people, ["helmet", "ems_helmet"], unknown="U").estimates
    found = raw.table("reports_estimates")
    assert (abs(found.estimate - true.estimate) < np.minimum(2 * found.std_error, 0.05)).all()


def test_no_id_reaches_the_page_the_log_or_a_public_export(raw):
    finished = raw.succeed(JOB, "--detail")
    job = raw.folder / "job.toml"
    assert emfit("report", job, "--out", raw.folder / "page.html", "--detail").code == 0
    assert emfit("export", job, "--out", raw.folder / "public", "--public").code == 0
    files = [raw.folder / "page.html", *(raw.folder / "public").iterdir()]
    assert not any("links" in each.name for each in files)
    text = finished.out + finished.err + "".join(each.read_text() for each in files)
    assert "found no partner" in text
    assert not any(
        f">{key}<" in text or f",{key}," in text or f" {key} " in text for key in FILES.stays.stay
    )


def test_partitions_link_each_period_and_only_runs_the_link_too(raw):
    job = JOB.replace('"crash"', '"SELECT * FROM crash WHERE month(day) = :month"')
    path = raw.write("[params]\nmonth = 5\n" + job).path
    path.write_text('partition = "month"\n' + path.read_text())
    assert emfit("run", path, "--each", "month=5..6", "--only", "admitted").code == 0
    sizes = raw.table("admitted_fit").set_index("month").n
    assert sizes.to_dict() == FILES.crashes.day.dt.month.value_counts().to_dict()
    assert sorted(raw.table("stays_fit").month) == [5, 6]


def test_every_backend_gives_the_same_links(warehouse, stays):
    fields = "day DATE, hour INTEGER, county VARCHAR(9), sex VARCHAR(1), age INTEGER"
    for name, columns, frame in (
        (
            "crash",
            f"person INTEGER, {fields}, age_band VARCHAR(9), helmet VARCHAR(1)",
            FILES.crashes,
        ),
        (
            "hospital",
            f"stay INTEGER, {fields}, brain_injury VARCHAR(1), charges INTEGER",
            FILES.stays,
        ),
    ):
        rows = frame.assign(day=frame.day.dt.strftime("%Y-%m-%d")).astype(object)
        warehouse.create(name, columns, rows.where(rows.notna(), None).to_numpy().tolist())
    report = warehouse.write(JOB).run()
    assert report["stays"].tables["links"].astype(int).equals(stays.links.astype(int))
    assert report["admitted"].tables["fit"].n.tolist() == [1200]


def test_the_command_saves_a_job_that_repeats_it(tmp_path, monkeypatch, stays):
    monkeypatch.chdir(tmp_path)
    FILES.crashes.to_csv("crashes.csv", index=False)
    FILES.stays.to_csv("stays.csv", index=False)
    words = (
        "link crashes.csv stays.csv --id person --to-id stay --block day=-1..1 --match day=0,1,-1"
    )
    words += " --match hour=0,1,2 --match county,sex --match age=0,-1..1,-2..2 --unknown U"
    words += " --variables helmet,age_band,brain_injury --outcome charges --set linkages=4"
    assert emfit(*words.split(), "--out", "links.csv", "--save-job", "jobs/link.toml").code == 0
    assert pd.read_csv("links.csv").equals(stays.links.astype(int))
    saved = tomllib.loads((tmp_path / "jobs/link.toml").read_text())
    assert saved["analysis"]["crashes"]["to"]["source"] == "../stays.csv"


BORN = {
    name: frame.assign(born=2024 - frame.age)
    for name, frame in (("data", FILES.crashes), ("to", FILES.stays))
}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({**BORN, "match": {**MATCHING["match"], "born": "exact"}}, "would count twice"),
        (
            {"to": FILES.stays.assign(old=FILES.stays.age > 44), "variables": "old"},
            "Take 'old' from",
        ),
        ({"to": FILES.stays.assign(sex=FILES.stays.sex.map({"M": 1, "F": 2}))}, "same codes"),
        ({"to": FILES.stays.assign(age=FILES.stays.age.fillna(999))}, "'age' holds 999"),
        (
            {"to": FILES.stays.assign(sex=FILES.stays.sex.fillna("Unknown"))},
            "'sex' holds 'Unknown'",
        ),
        ({"to": pd.concat([FILES.stays, FILES.stays[:2]])}, "lists 2 record ids more than once"),
        (
            {"to": FILES.stays.assign(day=FILES.stays.day.dt.strftime("%d/%m/%Y"))},
            "such as 2024-03-31",
        ),
        ({"variables": "speed"}, "a column of neither"),
        ({"block": {"day": [1, -1]}}, "least difference first"),
        ({"block": []}, "either `block` or `pairs`"),
        ({"by": "sex"}, "takes no `by`"),
    ],
)
def test_mistakes_are_refused(change, message):
    with pytest.raises((DataError, JobError), match=message):
        etl.link(**{"data": FILES.crashes, "to": FILES.stays, **LINK, **change})


def test_a_later_analysis_uses_only_what_the_link_did(stays):
    with pytest.raises(JobError, match=r"'sex' is not passed on.*add it to the link's"):
        etl.crosstab(stays, ["sex", "linked"])
    with pytest.raises(JobError, match=r'would fill it in.*where = \{ linked_link = "Y" \}'):
        etl.impute(stays, "charges", transform="log")
    patients = {"analysis": stays, "where": {"linked": "Y"}}
    assert len(etl.impute(patients, "charges", transform="log").completed) == len(stays.links)


def test_a_number_stays_one_as_an_adjuster_and_stays_real():
    crashes = FILES.crashes.assign(age=FILES.crashes.age.mask(FILES.crashes.index == 0, 99))
    keys = {**LINK, "numeric": "age", "real": {"age": [99]}, "outcome": None}
    stays = etl.link(crashes, FILES.stays, **keys)
    effect = {"exposure": "helmet", "baseline": "Y", "outcome": {"linked": "Y"}, "adjust": "age"}
    plain, told = (
        etl.crosstab(stays, ["helmet", "linked"], effects=effect, **more).effects
        for more in ({}, {"numeric": "age"})
    )
    assert plain.equals(told)


def test_a_few_unlinked_stays_are_withheld_but_the_share_is_not(project):
    true = FILES.true_links.dropna(subset="stay")
    spare = FILES.stays[~FILES.stays.stay.isin(true.stay)][:4].assign(code=[1, 2, 3, 4])
    stays = pd.concat([FILES.stays.merge(true.assign(code=true.person)[["stay", "code"]]), spare])
    project.load(crash=FILES.crashes.assign(code=FILES.crashes.person), hospital=stays)
    project.succeed(JOB[: JOB.index("block =")] + 'block = { code = "exact" }\nlinkages = 2')
    assert emfit("export", project.path, "--out", project.folder / "out", "--public").code == 0
    shares, fit = (pd.read_csv(project.folder / f"out/stays_{x}.csv") for x in ("estimates", "fit"))
    shares = shares.set_index("statistic").estimate
    assert shares["share_linked"] == pytest.approx(len(true) / 1200, abs=0.002)
    assert np.isnan(shares["share_of_to_linked"])
    assert fit[["links", "n_to", "unlinked_to"]].isna().all(axis=None)


def test_guessed_links_feed_nothing():
    guessed = etl.link(
        FILES.crashes, FILES.stays, **{**LINK, "match": {"sex": "exact"}}, max_iterations=200
    )
    assert guessed.fit.status[0] == "unidentified"
    with pytest.raises(DataError, match="cannot be trusted"):
        etl.crosstab(guessed, ["helmet", "linked"])


def test_a_second_pass_finds_records_with_a_gap_in_the_first():
    crashes = FILES.crashes.assign(day=FILES.crashes.day.mask(FILES.crashes.index < 100))
    first = etl.link(crashes, FILES.stays, **LINK)
    assert "100 records of DataFrame can have no partner" in " ".join(first.notes)
    passes = [MATCHING["block"], {"county": "exact", "age": "exact"}]
    both = etl.link(crashes, FILES.stays, **{**LINK, "block": passes})
    assert both.links.person.isin(crashes.person[:100]).any()


def test_splinks_scored_pairs_give_the_true_number_of_links():
    import splink
    from splink.comparison_library import ExactMatch

    files, random = unlinked_files(2, riders=3000, days=60, admitted=0.2), np.random.default_rng(0)
    true = files.true_links.dropna(subset="stay")
    a = files.crashes.assign(unique_id=files.crashes.person, name=random.integers(40, size=3000))
    b = files.stays.assign(unique_id=files.stays.stay)
    own = b.stay.map(true.merge(a).set_index("stay").name).where(random.random(len(b)) < 0.9)
    b["name"] = own.fillna(pd.Series(random.integers(40, size=len(b)))).astype(int)
    m = {"name": 0.9, "county": 0.91, "sex": 0.96, "age": 0.72, "day": 0.8}
    frames = [x[["unique_id", *m]].assign(day=x.day.dt.day_of_year) for x in (a, b)]

    def scored(columns):
        comparisons = [
            ExactMatch(x).configure(m_probabilities=[m[x], 1 - m[x]]) for x in columns if x != "day"
        ]
        if "day" in columns:
            near = {"sql_condition": "abs(day_l - day_r) <= 1", "m_probability": 0.999}
            levels = [near, {"sql_condition": "ELSE", "m_probability": 0.001}]
            comparisons.append({"output_column_name": "day", "comparison_levels": levels})
        settings = splink.SettingsCreator(
            link_type="link_only",
            probability_two_random_records_match=0.0001,
            comparisons=comparisons,
            blocking_rules_to_generate_predictions=["abs(l.day - r.day) <= 1"],
        )
        api = splink.DuckDBAPI()
        tables = [api.register(frames[at], dataset_display_name="ab"[at]) for at in range(2)]
        linker = splink.Linker(tables, settings, log_level=None)
        linker.training.estimate_u_using_random_sampling(seed=1, min_count_per_level=None)
        return linker.inference.predict().as_pandas_dataframe()

    def linked(rows, prior=0.0001):
        ids = ["unique_id_l", "unique_id_r"]
        pairs = {"source": rows, "ids": ids, "score": "match_weight", "prior": prior}
        return etl.link(a, b, id="person", to_id="stay", pairs=pairs, linkages=4)

    whole = scored(m)
    assert linked(whole).fit.links[0] == pytest.approx(len(true), rel=0.05)
    with pytest.raises(DataError, match="cut at a threshold"):
        linked(whole[whole.match_probability > 0.5])
    with pytest.raises(DataError, match="not the odds of a match"):
        linked(whole, prior=0.001)
    with pytest.raises(DataError, match="blocked on is also compared"):
        linked(scored(["name", "county", "sex", "age"]))


def test_real_occupants_split_in_two_give_the_effects_of_the_whole(shared_data):
    people = pd.read_csv(shared_data / "nass_cds_2003_2008_occupants.csv.gz").query("year < 2005")
    random = np.random.default_rng(0)
    people = people.assign(key=np.arange(len(people)), day=random.integers(60, size=len(people)))
    people = people.rename(columns={"belt": "helmet", "serious": "brain_injury", "los": "charges"})
    fields = ["key", "day", "year", "psu", "age", "sex"]
    admitted = people[people.charges > 0]
    patients = admitted[[*fields, "brain_injury", "charges"]].copy()
    patients["age"] += random.choice([0, 1, -1], len(patients), p=[0.8, 0.1, 0.1])
    patients["psu"] = patients.psu.mask(random.random(len(patients)) < 0.2)
    police = people.sample(frac=0.9, random_state=0)
    found = etl.link(
        police[[*fields, "helmet", "body", "wt"]],
        patients,
        id="key",
        to_id="key",
        block={"year": "exact", "day": "exact"},
        match={"psu": "exact", "sex": "exact", "age": [0, [-1, 1]]},
        variables=["helmet", "brain_injury", "body"],
        numeric="wt",
        outcome="charges",
    )
    true = police.assign(linked=np.where(police.charges > 0, "Y", "N"), imputation=1)
    drawn, whole = answers(found.records), answers(true)
    assert_allclose(drawn[:3, 0], whole[:3, 0], rtol=0.05)
    assert ((drawn[:, 1] < whole[:, 0]) & (whole[:, 0] < drawn[:, 2])).all()
    for keys in ({"by": "body"}, {"weight": "wt"}):
        drawn, whole = (
            etl.crosstab(each, ["helmet", "linked"], margins="linked", **keys).margins
            for each in (found, true)
        )
        assert (abs(drawn.estimate - whole.estimate) < 1.5 * drawn.std_error).all()


def test_numbers_and_dates_as_text_give_the_same_links(stays):
    texts = {
        "age": FILES.stays.age.astype("string").fillna("U"),
        "day": FILES.stays.day.dt.strftime("%Y-%m-%d"),
        "charges": FILES.stays.charges.map("${:,}".format),
    }
    assert etl.link(FILES.crashes, FILES.stays.assign(**texts), **LINK).links.equals(stays.links)
