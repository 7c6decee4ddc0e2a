"""What each key of a crosstab does to the result tables."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx

from support.reference import CRIME, CRIME_ERRORS, CRIME_ESTIMATES, CRIME_JOB, crime_rows

pytestmark = pytest.mark.slow


def estimates(project):
    return project.table("crime_estimates").estimate.tolist()


def test_spellings_merge_under_the_commonest(project):
    rows = crime_rows()
    rows.loc[::7, "first"] = rows["first"][::7].str.upper() + " "
    rows.loc[::2, "second"] = rows.second[::2].fillna("  ")
    finished = project.load(visits=rows).succeed(CRIME_JOB.replace('"first"', '"FIRST"'))
    assert estimates(project) == approx(CRIME_ESTIMATES, abs=1e-7)
    assert project.table("crime_estimates").FIRST.tolist() == ["no", "no", "yes", "yes"]
    assert "merged" in finished.out + finished.err


def test_match_case_keeps_spellings_apart(project):
    rows = crime_rows()
    rows.loc[::7, "first"] = rows["first"][::7].str.upper()
    project.load(visits=rows).succeed(CRIME_JOB + "match_case = true")
    assert set(project.table("crime_estimates")["first"]) == {"no", "yes", "NO", "YES"}


def test_codes_unknowns_and_exclusions(project):
    rows = crime_rows()
    rows["first"] = rows["first"].map({"no": 17, "yes": 5}).fillna(99)
    rows.loc[(rows["first"] == 5) & (rows.index % 2 == 0), "first"] = 16
    extra = pd.DataFrame({"first": [20.0] * 4, "second": "never seen elsewhere", "household": 0})
    project.load(visits=pd.concat([rows, extra])).succeed(
        CRIME_JOB
        + 'codes.first = { levels = { No = 17, Yes = [5, "16"] }, unknown = 99, exclude = 20 }'
    )
    assert estimates(project) == approx(CRIME_ESTIMATES, abs=1e-7)
    assert project.table("crime_estimates")["first"].tolist() == ["No", "No", "Yes", "Yes"]
    ledger = project.table("emfit_runs").iloc[0]
    assert (ledger.rows_read, ledger.rows_excluded) == (760, 4)


def test_a_checkbox_can_declare_blank_as_a_level(project):
    project.load(visits=pd.DataFrame({"ticked": ["Y", None, "", None]}))
    job = CRIME_JOB.replace('["first", "second"]', '"ticked"')
    project.succeed(job + 'codes.ticked.levels = { N = [""], Y = ["Y"] }')
    assert estimates(project) == approx([0.75, 0.25])


def test_text_is_never_parsed_to_match_other_text(project):
    project.load(visits=pd.DataFrame({"code": ["007", "7", "7", "7.0", "6"]}))
    project.succeed(CRIME_JOB.replace('["first", "second"]', '"code"'))
    table = project.table("crime_estimates")
    assert dict(zip(table.code, table.estimate, strict=True)) == approx(
        {"6": 0.2, "007": 0.2, "7": 0.4, "7.0": 0.2}
    )


def test_partial_codes_divide_among_their_levels(project):
    project.load(
        visits=pd.DataFrame(
            {"hurt": ["none", "minor", "serious", "Injured"], "k": [50, 30, 10, 10]}
        )
    )
    job = CRIME_JOB.replace('["first", "second"]', '"hurt"')
    project.succeed(job + 'count = "k"\ncodes.hurt.partial = { injured = ["minor", "serious"] }')
    assert estimates(project) == approx([0.375, 0.5, 0.125], abs=1e-7)
    assert project.table("crime_counts").hurt.tolist() == ["minor", "none", "serious", "injured"]


def test_agreement_does_not_depend_on_the_declared_order(project):
    project.load(visits=crime_rows()).succeed(CRIME_JOB + 'codes.second.levels = ["YES", "NO"]')
    agreement = project.table("crime_stats").set_index("statistic").estimate["agreement"]
    assert agreement == approx(CRIME_ESTIMATES[0] + CRIME_ESTIMATES[3], abs=1e-7)
    assert project.table("crime_estimates").second.tolist() == ["NO", "YES", "NO", "YES"]


def test_fractional_and_zero_counts_are_kept(project):
    counts = pd.concat([CRIME.assign(people=CRIME.people / 1000), CRIME.assign(people=0)])
    project.load(visits=counts).succeed(CRIME_JOB + 'count = "people"')
    assert estimates(project) == approx(CRIME_ESTIMATES, abs=1e-7)
    assert project.table("crime_fit").n[0] == approx(0.756)


def test_groups_keep_their_types_and_do_not_touch_each_other(project):
    project.load(rows=crime_rows()).sql(
        """CREATE TABLE visits AS
        SELECT first, second, 9007199254740993 AS site, DATE '2024-01-01' AS day FROM rows
        UNION ALL SELECT first, second, NULL, NULL FROM rows
        UNION ALL SELECT NULL, NULL, 1, NULL"""
    )
    project.succeed(CRIME_JOB + 'by = ["site", "day"]')
    fit = project.sql("SELECT site::TEXT site, typeof(day) kind, status FROM crime_fit")
    assert fit.site.fillna("null").tolist() == ["1", "9007199254740993", "null"]
    assert set(fit.kind) == {"DATE"}
    assert fit.status.tolist()[1:] == ["ok", "ok"]
    assert np.isnan(estimates(project)[:4]).all()
    assert estimates(project)[4:] == approx(CRIME_ESTIMATES * 2, abs=1e-7)
    assert project.table("crime_simulated").n.sum() == 2000


def test_identical_linkages_have_the_errors_of_one(project):
    project.load(visits=pd.concat([crime_rows().assign(link=at) for at in range(5)]))
    project.succeed(CRIME_JOB + 'imputation = "link"\nid = "household"')
    assert project.table("crime_estimates").std_error.tolist() == approx(CRIME_ERRORS, abs=1e-6)
    assert project.table("crime_fit").n[0] == 756
    assert project.table("crime_counts").groupby("link").n.sum().tolist() == [756] * 5


def test_measures_average_over_merged_spellings_and_counts(project):
    source = {"v": ["a", "A", "a", "b"], "k": [1, 3, 5, 2], "cost": [10, 20, None, None]}
    job = CRIME_JOB.replace('["first", "second"]', '"v"')
    project.load(visits=pd.DataFrame(source)).succeed(job + 'count = "k"\nmeasures = "cost"')
    counts = project.table("crime_counts")
    assert counts.n.tolist() == [9, 2]
    assert counts.avg_cost.tolist() == approx([17.5, np.nan], nan_ok=True)


def test_every_table_has_its_columns_in_order(project):
    rows = crime_rows().assign(site="a", cost=1.0)
    project.load(visits=pd.concat([rows.assign(link=at) for at in (1, 2)])).succeed(
        CRIME_JOB
        + """by = "site"
        imputation = "link"
        id = "household"
        measures = "cost"
        margins = "first"
        terms = [["first", "second"]]
        tilt = { variable = "second", level = "yes", odds = 2 }
        copies = 2
        simulate_rows = true
        trace = true
        covariance = true"""
    )
    estimate = "estimate std_error ci_lower ci_upper naive"
    shapes = {
        "fit": "status reason n n_complete iterations loglik method "
        "deviance deviance_df p_value aic",
        "estimates": f"first second {estimate} bound_lower bound_upper n_complete",
        "stats": f"statistic {estimate} definition",
        "counts": "first second link n avg_cost",
        "simulated": "first second n",
        "simulated_rows": "first second",
        "trace": "iteration loglik first second estimate",
        "covariance": "first second other_first other_second covariance",
        "margins": f"margin first second {estimate}",
        "sensitivity": "first second odds estimate",
        "draws": "draw link household first second",
    }
    for suffix, columns in shapes.items():
        assert list(project.table(f"crime_{suffix}")) == ["site", *columns.split(), "run_id"]
    assert project.sql("FROM crime_margins WHERE second IS NOT NULL").empty
    assert project.sql("FROM crime_fit WHERE deviance IS NOT NULL").empty, "NULL, never NaN"


def test_prior_and_confidence_give_their_closed_forms(project):
    project.load(visits=pd.DataFrame({"v": ["a"] * 30 + ["b"] * 10}))
    job = CRIME_JOB.replace('["first", "second"]', '"v"') + "confidence = 0.8\n"
    project.succeed(job)
    alone = project.table("crime_estimates").iloc[0]
    factor = np.exp(1.2815516 * np.sqrt(1 / 30 + 1 / 10))
    assert (alone.ci_lower, alone.ci_upper) == approx(30 / (30 + 10 * factor ** np.array([1, -1])))
    project.succeed(job + "prior = 5")
    found = project.table("crime_estimates").iloc[0]
    assert (found.estimate, found.naive, found.bound_upper) == approx((0.7, 0.75, 0.75))
    assert found.std_error == approx(np.sqrt(0.7 * 0.3 / 50))
    assert (found.ci_lower, found.ci_upper) == approx((alone.ci_lower, alone.ci_upper), abs=0.015)
    assert project.table("crime_fit").n[0] == 40


def test_tolerance_and_standard_errors_reach_the_fit(project):
    job = CRIME_JOB + 'method = "em"\n'
    project.load(visits=crime_rows()).succeed(job)
    iterations = project.table("crime_fit").iterations[0]
    project.succeed(job + "tolerance = 1e-3\nstandard_errors = false")
    assert project.table("crime_fit").iterations[0] < iterations
    assert estimates(project) == approx(CRIME_ESTIMATES, abs=1e-3)
    assert project.table("crime_estimates").std_error.isna().all()


def surveyed_rows(random):
    return crime_rows().assign(
        w=random.gamma(2, size=756),
        unit=random.integers(6, size=756),
        zone=random.integers(3, size=756),
    )


@pytest.mark.parametrize("design", ['psu = "unit"\nstrata = "zone"', 'strata = "zone"'])
def test_identical_linkages_under_a_design_have_the_errors_of_one(project, design):
    random = np.random.default_rng(0)
    rows = surveyed_rows(random)
    job = f'{CRIME_JOB}weight = "w"\n{design}\n'
    project.load(visits=rows).succeed(job)
    alone = project.table("crime_estimates").std_error.tolist()
    project.load(visits=pd.concat([rows.assign(link=at) for at in range(3)]))
    project.succeed(job + 'imputation = "link"', "--rebuild")
    assert project.table("crime_estimates").std_error.tolist() == approx(alone)


def test_copies_follow_the_seed(project):
    def draws(seed):
        project.succeed(CRIME_JOB + f'id = "household"\ncopies = 2\nseed = {seed}')
        return project.table("crime_draws").drop(columns="run_id")

    project.load(visits=crime_rows())
    assert draws(1).equals(draws(1))
    assert not draws(1).equals(draws(2))


def test_optional_tables(project):
    project.load(visits=crime_rows()).succeed(
        CRIME_JOB
        + """simulate = 50
        simulate_rows = true
        covariance = true
        tilt = { variable = "second", level = "YES", odds = [1, 3] }"""
    )
    simulated = project.table("crime_simulated")
    assert simulated.n.tolist() == [35, 5, 7, 3]
    assert project.table("crime_simulated_rows").groupby(["first", "second"]).size().tolist() == (
        simulated.n.tolist()
    )
    variances = project.sql(
        "FROM crime_covariance WHERE first = other_first AND second = other_second"
    )
    assert np.sqrt(variances.covariance).tolist() == approx(CRIME_ERRORS, abs=1e-6)
    tilted = project.table("crime_sensitivity").groupby("odds").estimate.agg(list)
    assert tilted[1] == approx(CRIME_ESTIMATES, abs=1e-7)
    nn, ny, yn, yy = CRIME_ESTIMATES
    by_hand = 38 + 7 * yy / (yy + ny) + 9 * 3 * yy / (3 * yy + yn)
    by_hand += 115 * 3 * yy / (nn + yn + 3 * (ny + yy))
    assert tilted[3][3] == approx(by_hand / 756, abs=1e-7)


def test_copies_keep_known_values_and_ignore_row_order(project):
    rows, job = crime_rows(), CRIME_JOB + 'id = "household"\ncopies = 40'
    project.load(visits=rows).succeed(job)
    draws = project.table("crime_draws").drop(columns="run_id")
    assert draws.columns.tolist() == ["draw", "household", "first", "second"]
    joined = draws.merge(rows, on="household", suffixes=("", "_seen"))
    assert len(joined) == 40 * 756 and draws.notna().all(axis=None)
    for name in ("first", "second"):
        assert (joined[name] == joined[f"{name}_seen"].fillna(joined[name])).all()
    shares = draws.groupby(["first", "second"]).size() / len(draws)
    assert shares.tolist() == approx(CRIME_ESTIMATES, abs=0.006)
    project.load(visits=rows.sample(frac=1, random_state=1)).succeed(job)
    pd.testing.assert_frame_equal(project.table("crime_draws").drop(columns="run_id"), draws)


@pytest.mark.parametrize("design", ['psu = "unit"', 'psu = "unit"\nstrata = "zone"', ""])
def test_an_exclusion_is_a_domain_of_the_whole_design(project, design):
    random = np.random.default_rng(0)
    rows = surveyed_rows(random)
    rows["out"] = (rows.unit == 0) | (random.random(756) < 0.2)
    job = f'{CRIME_JOB}weight = "w"\n{design}\n'
    project.load(visits=rows).succeed(job + 'by = "out"')
    domain = project.table("crime_estimates").query("not out")
    project.load(visits=rows.assign(first=rows["first"].mask(rows.out, "x"), w=rows.w * 50))
    project.succeed(job + 'codes.first.exclude = "x"', "--rebuild")
    assert project.table("crime_estimates").std_error.tolist() == approx(domain.std_error.tolist())


def test_parameters_are_bound_and_can_be_overridden(project):
    project.load(
        visits=pd.concat([crime_rows().assign(site="007"), crime_rows()[:450].assign(site="7")])
    )
    source = '"SELECT * FROM visits WHERE site = :site -- not :this"'
    job = '[params]\nsite = "7"\n' + CRIME_JOB.replace('"visits"', source)
    project.succeed(job, "--param", "site=007")
    assert estimates(project) == approx(CRIME_ESTIMATES, abs=1e-7)


def test_records_without_weight_do_not_dilute_pseudo_counts(project):
    rows = crime_rows()[::20].assign(w=2.5)
    job = CRIME_JOB + 'weight = "w"\nadd = 0.5'
    project.load(visits=rows).succeed(job)
    alone = estimates(project)
    project.load(visits=pd.concat([rows, crime_rows().assign(w=0.0)])).succeed(job)
    assert estimates(project) == approx(alone, abs=1e-7)


@pytest.mark.parametrize(("kind", "code"), [(bool, "true"), (int, "true"), (bool, "1")])
def test_a_boolean_matches_however_it_is_stored(project, kind, code):
    project.load(visits=pd.DataFrame({"v": pd.Series([True, False, False, False], dtype=kind)}))
    job = CRIME_JOB.replace('["first", "second"]', '"v"')
    project.succeed(job + f"codes.v = {{ levels = [false, 7], exclude = {code} }}")
    assert estimates(project) == approx([1, 0])
    assert project.table("emfit_runs").rows_excluded[0] == 1


def test_bytes_in_a_variable_are_text(project):
    project.load(rows=crime_rows().fillna("U")).sql(
        "CREATE TABLE visits AS SELECT first::BLOB AS first, second FROM rows"
    )
    project.succeed(CRIME_JOB + 'unknown = "u"')
    assert estimates(project) == approx(CRIME_ESTIMATES, abs=1e-7)
