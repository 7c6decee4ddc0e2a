"""Published and independently computed results, through the whole pipeline."""

import pytest
from pytest import approx

from emfit.etl.demo import prepare_demo
from emfit.etl.job.job_file import load_job
from emfit.etl.runner import fit_job
from support.jobs import Project, emfit
from support.reference import CRIME, CRIME_ERRORS, CRIME_ESTIMATES, CRIME_JOB, crime_rows

SEATBELT_JOB = """
[analysis.belts]
model = "crosstab"
source = '{path}'
count = "n"
variables = ["sex", "damage", "belt.p", "injury.p", "belt.f", "injury.f"]
margins = ["injury.f | belt.f"]
"""

NASS_JOB = '''
[analysis.belts]
model = "crosstab"
source = """
SELECT RATWGT, PSU,
       CASE WHEN PARUSE BETWEEN 2 AND 5 OR (PARUSE = 7 AND YEAR >= 1995) THEN 'yes'
            WHEN PARUSE = 0 THEN 'no' END AS police,
       CASE WHEN MANUSE BETWEEN 2 AND 8 OR ABELTUSE = 1 THEN 'yes'
            WHEN MANUSE IN (0, 1) AND ABELTUSE IN (0, 2, 3) THEN 'no' END AS investigator
FROM (SELECT RATWGT, PSU, TRY_CAST(COLUMNS('^(YEAR|AGE|SEATPOS|.*USE)$') AS INT) FROM occupants)
WHERE AGE >= 16 AND SEATPOS BETWEEN 11 AND 19"""
variables = ["police", "investigator"]
reference = "investigator"
positive = "yes"
'''


def helmet_tables(folder, *more):
    """Of the sample's analysis, with some of its keys that stand in comments switched on."""
    path = prepare_demo(folder).job.file
    for line in more:
        path.write_text(path.read_text().replace(f"# {line}", line))
    return fit_job(load_job(path).only(["helmet"]))["helmet"].tables


def test_helmet_gives_the_tutorials_table(tmp_path):
    tables = helmet_tables(tmp_path)
    assert tables["simulated"].n.tolist() == [341, 302, 52, 305]
    maximum = [0.34136222, 0.30156496, 0.05166939, 0.30540343]
    estimates = tables["estimates"]
    assert estimates.estimate.tolist() == approx(maximum, abs=1e-7)
    assert estimates.naive.tolist() == approx([8 / 31, 0, 4 / 31, 19 / 31])
    assert estimates.loc[1, ["bound_lower", "bound_upper"]].tolist() == approx([0, 288 / 360])
    kappa = tables["stats"].set_index("statistic").estimate["kappa"]
    assert kappa == approx(0.334245, abs=1e-6)
    assert tables["fit"].n.tolist() == [72]


def test_helmet_under_textbook_em_traces_the_tutorials_listing(tmp_path):
    tables = helmet_tables(tmp_path, 'method = "em"')
    trace = tables["trace"].groupby("iteration").estimate.agg(list)
    assert trace[1] == approx([0.30099502, 0.31592040, 0.12686567, 0.25621891], abs=1e-8)
    assert trace[50] == approx([0.34135849, 0.30156957, 0.05166988, 0.30540206], abs=1e-8)


@pytest.mark.parametrize("aggregated", [False, True])
def test_crime_survey(project, aggregated):
    project.load(visits=CRIME if aggregated else crime_rows())
    count = 'count = "people"\n' if aggregated else ""
    project.succeed(f'{CRIME_JOB}{count}margins = ["second | first"]')
    estimates = project.table("crime_estimates")
    assert estimates.estimate.tolist() == approx(CRIME_ESTIMATES, abs=1e-7)
    assert estimates.std_error.tolist() == approx(CRIME_ERRORS, abs=1e-6)
    fit = project.table("crime_fit").iloc[0]
    assert (fit.status, fit.n, fit.n_complete) == ("ok", 756, 561)
    assert fit.loglik == approx(-562.503373, abs=1e-6)
    again = project.table("crime_margins").set_index(["first", "second"]).loc["yes", "yes"]
    assert (again.estimate, again.std_error) == approx((0.335199, 0.043772), abs=1e-6)


def test_crime_survey_under_independence(project):
    project.load(visits=crime_rows()).succeed(CRIME_JOB + 'terms = [["first"], ["second"]]')
    fit = project.table("crime_fit").iloc[0]
    assert fit.loglik == approx(-575.194301, abs=1e-6)
    assert (fit.deviance, fit.deviance_df) == approx((2 * (575.194301 - 562.503373), 1), abs=1e-5)
    assert fit.aic == approx(2 * 575.194301 + 4, abs=1e-5)
    assert fit.p_value == approx(4.703e-7, rel=1e-3)


def test_seatbelts_saturated(project, shared_data):
    project.succeed(SEATBELT_JOB.format(path=shared_data / "seatbelt.csv"))
    assert project.table("belts_fit").loglik[0] == approx(-172309.6432, abs=1e-4)


def test_seatbelts_log_linear(project, shared_data):
    terms = """terms = [
        ["damage", "sex", "belt.p", "injury.p"], ["damage", "sex", "belt.f", "injury.f"],
        ["belt.f", "injury.f", "belt.p", "injury.p"], ["damage", "belt.p", "belt.f"],
        ["damage", "injury.p", "injury.f"], ["sex", "injury.p", "injury.f"]]"""
    project.succeed(SEATBELT_JOB.format(path=shared_data / "seatbelt.csv") + terms)
    assert project.table("belts_fit").loglik[0] == approx(-172323.0343, abs=1e-4)
    hurt = project.table("belts_margins").set_index(["belt.f", "injury.f"]).loc["yes", "yes"]
    assert (hurt.estimate, hurt.std_error) == approx((0.235912, 0.023292), abs=2e-6)


@pytest.fixture(scope="module")
def nass(tmp_path_factory, shared_data):
    """Fits a job to the occupants, who are loaded once, and returns its tables."""
    project = Project(tmp_path_factory.mktemp("nass"))
    path = shared_data / "nass_cds_1993_2000_belt.csv.gz"
    assert emfit("load", path, "--db", project.database, "--table", "occupants").code == 0
    return lambda job: fit_job(load_job(project.write(job).path))["belts"].tables


@pytest.mark.parametrize(
    ("design", "expected", "error"),
    [
        ("", [0.957078, 0.699365, 0.695135], approx(0.003658, abs=1e-6)),
        ('weight = "RATWGT"', [0.966588, 0.585738, 0.617087], approx(0.01368, abs=1e-5)),
        (
            'weight = "RATWGT"\npsu = "PSU"',
            [0.966588, 0.585738, 0.617087],
            approx(0.02436, abs=1e-5),
        ),
    ],
)
def test_nass_belt_use(nass, design, expected, error):
    tables = nass(NASS_JOB + design)
    stats = tables["stats"].set_index("statistic")
    assert stats.estimate[["sensitivity", "specificity", "kappa"]].tolist() == approx(
        expected, abs=1e-6
    )
    assert stats.std_error["specificity"] == error
    assert tables["fit"].n[0] == 65_251


def test_nass_belt_use_rose_with_an_error_that_shared_units_halve(nass):
    keys = 'weight = "RATWGT"\npsu = "PSU"\nby = "YEAR"\nmargins = "investigator"\n'
    job = NASS_JOB.replace("SELECT RATWGT, PSU,\n", "SELECT RATWGT, PSU, YEAR,\n")
    tables = nass(job + keys + 'compare = { over = "YEAR", baseline = 1995 }')
    belted = "investigator == 'yes' and police.isna()"
    rise = tables["contrasts"].query(f"{belted} and YEAR == 1998").iloc[0]
    assert (rise.measure, rise.estimate, rise.std_error) == (
        "difference",
        approx(0.048, abs=5e-4),
        approx(0.018, abs=5e-4),
    )
    years = tables["margins"].query(f"{belted} and YEAR in (1995, 1998)")
    assert (years.std_error**2).sum() ** 0.5 == approx(0.037, abs=5e-4)
