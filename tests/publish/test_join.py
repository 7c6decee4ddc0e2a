"""`emfit sql --join`: the printed SELECT, run without emfit, gives the estimates back."""

from datetime import date, timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

from support.jobs import emfit
from support.warehouse import HELMET, TARGETS, on

pytestmark = pytest.mark.slow

# Each database's way to take "y", "Y" and "Y " for one value.
LOOSE = {
    "duckdb": "VARCHAR COLLATE nocase",
    "sqlite": "TEXT COLLATE nocase",
    "postgresql": "VARCHAR(9)",
    "mariadb": "VARCHAR(9) COLLATE utf8mb4_general_ci",
}
RIDES = """
[params]
wave = 1

[analysis.rides]
model = "crosstab"
source = "rides"
variables = ["helmet", "hurt"]
unknown = ["U"]
codes.helmet = { exclude = ["X"], partial = { B = ["Y", "P"] } }
probabilities = true
"""
CALLS = """
[analysis.calls]
model = "diary"
roster = "people"
source = "calls"
respondent = "who"
frequency = "often"
codes.often = { exclude = ["test"], unknown = ["?"] }
classes = { weekly = 7, monthly = 28 }
probabilities = true
"""


def with_rides(warehouse, n=900):
    """Synthetic, and spelt as badly as real records are."""
    random = np.random.default_rng(1)

    def some(*values):
        return [values[at] for at in random.integers(len(values), size=n)]

    helmet = some("Y", "y", "Y ", "N", "N", "n", "P", "P", "B", "U", "", None, "X")
    charges = [round(random.lognormal(7 + (each in ("N", "U", None)))) for each in helmet]
    columns = {
        "helmet {text}": helmet,
        "hurt INTEGER": some(0, 0, 1, 1, None),
        "county {text}": some("Café", "café ", "Cafe", "O'Hare", None, " "),
        "age FLOAT4": some(16, 24.9, 25, 40.1, 70, 999, None),
        "charges INTEGER": charges,
        "heat DOUBLE PRECISION": [36 + each % 30 / 10 for each in charges],
        "w DOUBLE PRECISION": some(0.5, 1, 3),
        "extra DOUBLE PRECISION": some(0.5, 2, None),
        "times INTEGER": some(1, 2, 5),
        "link INTEGER": some(1, 2, 3),
        "seen DATE": some("2024-01-31", "1970-01-01", None),
        "fee DECIMAL(4, 2)": some(Decimal("0.00"), Decimal("1.10"), None),
        "paid BOOLEAN": some(True, False, None),
        "probability DOUBLE PRECISION": some(0.9),
    }
    names = ", ".join(columns).format(text=LOOSE[warehouse.kind])
    return warehouse.create("rides", names, zip(*columns.values(), strict=True))


def with_calls(warehouse, n=240):
    random, people, calls = np.random.default_rng(2), [], []
    for number in range(n):
        who, wave = "aA"[number % 2] + str(number // 4), 1 + number // 2 % 2
        began, days = date(2024, wave, 1 + number % 5), [7, 14][number % 3 == 0]
        region = random.choice(["East", "east ", "West", None])
        people.append((who, wave, region, days, str(began), 1 + number % 3))
        for names in (["Acme", "ACME", "Acme "], ["Bolt"], [None, ""]):
            often = random.choice(["weekly", "monthly", "never"])
            for day in range(-3, 14):
                if random.random() < {"weekly": 1 / 7, "monthly": 1 / 28, "never": 0}[often]:
                    noted = random.choice([often, often, often.upper(), None, "?", "test"])
                    noted = "monthly" if random.random() < 0.02 else noted
                    when = str(began + timedelta(day))
                    calls.append((who, wave, random.choice(names), noted, when))
    text = LOOSE[warehouse.kind]
    columns = f"who {text}, wave INTEGER, region {text}, days INTEGER, began DATE, w INTEGER"
    warehouse.create("people", columns, people)
    columns = f"who {text}, wave INTEGER, company {text}, often {text}, made DATE"
    return warehouse.create("calls", columns, calls)


def printed(warehouse, name, *flags):
    finished = emfit("sql", warehouse.path, "--join", name, *flags)
    assert finished.code == 0, finished.err
    return finished.out


def refusal(warehouse, name, *flags):
    finished = emfit("sql", warehouse.path, "--join", name, *flags)
    assert (finished.code, finished.out) == (2, "")
    return " ".join(finished.err.split())


def shares(warehouse, join, by, cells, mass="1"):
    """Each cell's share of its group, by their values."""
    keys = ", ".join([*(f"group_{name}" for name in by), *(f"completed_{name}" for name in cells)])
    rows = warehouse.sql(
        f"SELECT {keys}, SUM(probability * {mass}) FROM ({join}) j GROUP BY {keys}"
    )
    totals = {}
    for *key, total in rows:
        totals[*key[: len(by)]] = totals.get(tuple(key[: len(by)]), 0) + total
    return {tuple(key): total / totals[*key[: len(by)]] for *key, total in rows}


def assert_gives_back(warehouse, name, join, by, cells, mass="1", where="1 = 1"):
    keys = ", ".join([*by, *cells])
    rows = warehouse.sql(f"SELECT {keys}, estimate FROM {name}_estimates WHERE {where}")
    estimates = {tuple(key): estimate for *key, estimate in rows}
    assert len(estimates) == len(rows) > 2
    found = dict.fromkeys(estimates, 0) | shares(warehouse, join, by, cells, mass)
    assert found == pytest.approx(estimates, abs=1e-6)


@on(*TARGETS, pytest.param("mysql", marks=pytest.mark.slow))
def test_the_join_gives_the_estimates_back(warehouse):
    with_rides(warehouse).write(RIDES + 'by = "county"\noverall = true\n').run()
    join, cells = printed(warehouse, "rides"), ["helmet", "hurt"]
    assert_gives_back(warehouse, "rides", join, ["county"], cells, where="NOT overall")
    assert_gives_back(warehouse, "rides", join, [], cells, where="overall")
    ((used,),) = warehouse.sql("SELECT rows_used FROM emfit_runs")
    totals = (
        f"SUM(probability), COUNT(*) - COUNT(probability), MAX(source_probability) FROM ({join})"
    )
    assert warehouse.sql(f"SELECT {totals} j") == [(pytest.approx(used), 0, 0.9)]
    # Its levels can be compared with those of the result tables.
    assert warehouse.sql(f"SELECT 1 FROM ({join}) j JOIN rides_levels ON level = completed_helmet")


WAYS = {
    "typed": (["seen"], ["fee", "paid"], "1", ""),
    "ranged": (
        [],
        ["helmet", "age"],
        "w * times",
        'weight = "w"\ncount = "times"\ncheck_totals = false\nskip_rows = { link = 3 }\n'
        "codes.age = { ranges = { young = [16, 25], older = [25, inf] }, unknown = [999] }",
    ),
    "whole": ([], ["helmet", "times"], "1", "codes.times.ranges = { few = [1, 3], many = [3, 9] }"),
    "linked": (["paid"], ["helmet", "hurt"], "1", 'imputation = "link"'),
    "subsample": ([], ["helmet", "hurt"], "extra", 'weight = "extra"\nsubsample = true'),
    "cased": ([], ["helmet", "hurt"], "1", "match_case = true"),
    "narrow": ([], ["helmet", "hurt"], "1", 'outcome = "heat"'),
    "helped": (
        ["link"],
        ["helmet", "hurt"],
        "1",
        'numeric = ["heat", "age"]\nauxiliary = "paid"\ncodes.age.unknown = [999]',
    ),
    "asked": ([], ["helmet", "hurt"], "1", "codes.hurt.asked_if = { paid = true }"),
    "costed": (["link"], ["helmet", "hurt"], "w", 'outcome = "charges"\nweight = "w"'),
}


def test_it_does_with_every_key_that_changes_the_counting(warehouse):
    job = ""
    for name, (by, cells, _, keys) in WAYS.items():
        own = RIDES[RIDES.index("model") :].replace('["helmet", "hurt"]', str(cells))
        own = own if "helmet" in cells else own.replace("codes.helmet", "#")
        job += f"[analysis.{name}]\n{own}by = {by}\n{keys}\n"
    with_rides(warehouse).write(job).run()
    for name, (by, cells, mass, _) in WAYS.items():
        assert_gives_back(warehouse, name, printed(warehouse, name), by, cells, mass)

    join = printed(warehouse, "costed")
    mean = "SUM(probability * w * charges) / SUM(probability * w)"
    keys = "group_link, completed_helmet"
    found = warehouse.sql(f"SELECT {keys}, {mean} FROM ({join}) j GROUP BY {keys}")
    means = warehouse.sql(
        "SELECT link, helmet, estimate FROM costed_outcome "
        "WHERE statistic = 'mean' AND margin = 'helmet'"
    )
    assert {row[:2]: row[2] for row in found} == pytest.approx({row[:2]: row[2] for row in means})
    bands = "SELECT outcome_from, outcome_to FROM costed_probabilities"
    inside = "charges >= outcome_from AND charges < outcome_to"
    assert not warehouse.sql(f"SELECT 1 FROM rides WHERE NOT EXISTS ({bands} WHERE {inside})")


@on("duckdb", "postgresql")
def test_a_latent_truth_is_joined_by_its_reports(warehouse):
    random = np.random.default_rng(3)
    truth = random.random((600, 1)) < 0.6
    reports = np.where(truth ^ (random.random((600, 3)) < 0.15), "Y", "N").astype(object)
    reports[random.random((600, 3)) < 0.2] = None
    rows = [(*row, at % 2, at % 7 or None) for at, row in enumerate(reports)]
    warehouse.create("rides", "a TEXT, b TEXT, c TEXT, site INTEGER, cost INTEGER", rows)
    job = '[analysis.rides]\nmodel = "latent"\nsource = "rides"\nreports = ["a", "b", "c"]\n'
    job += 'truth = "worn"\nby = "site"\nprobabilities = true\n'
    warehouse.write(f'{job}[analysis.costed]\nextends = "rides"\noutcome = "cost"').run()
    for name in ("rides", "costed"):
        assert_gives_back(warehouse, name, printed(warehouse, name), ["site"], ["worn"])


@on("mariadb")
def test_mariadb_indexes_the_probabilities_of_many_text_columns(warehouse):
    with_rides(warehouse).sql(
        "CREATE VIEW wide AS SELECT *, county a, county b, county c FROM rides"
    )
    warehouse.write(RIDES.replace('"rides"', '"wide"') + 'by = ["a", "b", "c"]').run()
    plan = warehouse.sql(f"EXPLAIN {printed(warehouse, 'rides')}")
    assert [step[3] for step in plan if "derived" in step[2]] == ["ref"]


def test_a_partition_of_a_query_is_joined_to_its_own_rows(warehouse):
    source = """source = "SELECT * FROM rides WHERE link = :wave AND helmet NOT LIKE '%:a%'" """
    job = RIDES.replace('source = "rides"', source) + 'partition = "wave"\n'
    schema = {"target_schema": "results"} if warehouse.kind in ("duckdb", "postgresql") else {}
    with_rides(warehouse).write(job, **schema).run(each={"wave": [1, 2]})
    join = printed(warehouse, "rides", "--param", "wave=2")
    assert "(wave = 3) has no results" in refusal(warehouse, "rides", "--param", "wave=3")
    warehouse.sql("UPDATE rides SET helmet = 'y.' WHERE helmet = 'P' AND hurt = 0")
    warehouse.run(params={"wave": 2})
    name = "results.rides" if schema else "rides"
    assert_gives_back(warehouse, name, join, [], ["helmet", "hurt"], where="wave = 2")


def test_a_record_that_the_run_never_saw_is_kept_with_no_probability(warehouse):
    with_rides(warehouse).write(RIDES).run()
    warehouse.sql("INSERT INTO rides (helmet, hurt, times) VALUES ('Yes', 1, 99), ('X', 1, 99)")
    query = f"SELECT helmet, probability FROM ({printed(warehouse, 'rides')}) j WHERE times = 99"
    assert warehouse.sql(query) == [("Yes", None)]


@on("duckdb")
@pytest.mark.parametrize("overall", [False, True])
def test_a_group_without_estimates_has_no_chances_unless_the_overall_divides_it(warehouse, overall):
    with_rides(warehouse).sql(
        "INSERT INTO rides (county, helmet, hurt) VALUES ('Tiny', 'Y', 1), ('Tiny', 'N', NULL)"
    )
    warehouse.write(RIDES + f'by = "county"\noverall = {str(overall).lower()}\n').run()
    join = printed(warehouse, "rides")
    total = warehouse.sql(f"SELECT SUM(probability) FROM ({join}) j WHERE county = 'Tiny'")
    assert total == [(pytest.approx(2) if overall else None,)]
    if overall:
        assert_gives_back(warehouse, "rides", join, [], ["helmet", "hurt"], where="overall")


@on("duckdb", "postgresql")
def test_not_a_number_is_joined_as_the_gap_that_it_was_counted_as(warehouse):
    with_rides(warehouse).sql("UPDATE rides SET extra = 'NaN' WHERE extra IS NULL AND link = 1")
    warehouse.write(RIDES.replace('"hurt"', '"extra"')).run()
    assert_gives_back(warehouse, "rides", printed(warehouse, "rides"), [], ["helmet", "extra"])


@on("sqlite")
@pytest.mark.parametrize("kind", ["", "INTEGER"])
def test_sqlite_may_mix_numbers_and_words_in_a_column(warehouse, kind):
    rows = [(a, b) for a in (1, "1", 2, "U", None) for b in (1, 2, 2.0, None)]
    rows += [(1, 1), ("1", None), (2, 2)]
    warehouse.create("rides", f"helmet {kind}, hurt {kind}", rows)
    warehouse.write(RIDES.replace("codes.helmet", "#")).run()
    assert_gives_back(warehouse, "rides", printed(warehouse, "rides"), [], ["helmet", "hurt"])


@on(*TARGETS, "mysql")
def test_a_diarys_join_gives_the_shares_back_even_after_a_later_run(warehouse):
    dated = (
        'wave = "wave"\nsubject = "company"\nby = "region"\nwindow_days = "days"\nweight = "w"\n'
    )
    dated += 'date = "made"\nstart = "began"\n'
    plain = '[analysis.plain]\nmodel = "diary"\nroster = "people"\n'
    plain += """source = "SELECT * FROM calls WHERE company LIKE '_olt'"\n"""
    plain += CALLS.partition('"calls"\n')[2].replace('"who"', '["who", "wave"]')
    job = f'{CALLS}{dated}arrivals = "random"\n{plain}window_days = 17\narrivals = "observed"\n'
    with_calls(warehouse).write(job).run()
    joins = [printed(warehouse, name) for name in ("calls", "plain")]
    warehouse.sql(
        "UPDATE calls SET company = 'bolt' WHERE company = 'Bolt' AND wave = 1",
        "UPDATE calls SET often = 'Weekly.' WHERE often = 'weekly' AND wave = 2",
    )
    warehouse.run()
    assert_gives_back(warehouse, "calls", joins[0], ["region", "wave", "company"], ["often"], "w")
    assert_gives_back(warehouse, "plain", joins[1], [], ["often"])
    everyone = warehouse.sql(f"SELECT SUM(probability) FROM ({joins[0]}) j")
    assert everyone == [(pytest.approx(240 * 3),)]


@on("duckdb")
@pytest.mark.parametrize("source", ["rides.csv", "rides.parquet", "SELECT * FROM 'rides.csv'"])
def test_duckdb_joins_a_data_file_where_it_lies(warehouse, source):
    name = source.split()[-1].strip("'")
    with_rides(warehouse).sql(f"COPY rides TO '{warehouse.folder / name}'", "DROP TABLE rides")
    warehouse.write(
        RIDES.replace('source = "rides"', f'source = "{source}"') + 'weight = "w"'
    ).run()
    join = printed(warehouse, "rides")
    assert_gives_back(warehouse, "rides", join, [], ["helmet", "hurt"], "w")
    assert warehouse.sql(f"SELECT MAX(times) FROM ({join})") == [(5,)]


@on("duckdb", "sqlite")
def test_a_join_that_could_not_be_right_is_refused(warehouse):
    job = HELMET + "probabilities = true\n"
    warehouse.with_riders().run()
    assert "Add probabilities = true" in refusal(warehouse, "helmet")
    assert "have changed since" in refusal(warehouse.write(job), "helmet")

    filtered = job.replace('"riders"', '"SELECT * FROM riders WHERE crash_year = :year"')
    warehouse.write(f"[params]\nyear = 2023\n{filtered}").run()
    assert "ran with year = 2023" in refusal(warehouse, "helmet", "--param", "year=2024")

    warehouse.write(job, target_url="other.duckdb").run()
    assert "no SELECT can reach both" in refusal(warehouse, "helmet")

    riders = pd.DataFrame(warehouse.table("riders"))
    riders.to_csv(warehouse.folder / "riders.csv", index=False, encoding="utf-16")
    warehouse.write(job.replace('"riders"', '"riders.csv"')).run(rebuild=True)
    assert "`emfit load`" in refusal(warehouse, "helmet")


@on("sqlite")
def test_an_analysis_of_a_links_result_has_no_join(warehouse):
    link = """
        [analysis.stays]
        model = "link"
        source = "crashes"
        id = "person"
        to = { source = "hospital", id = "stay" }
        block = { day = "exact" }
        variables = "helmet"
        [analysis.worn]
        model = "crosstab"
        source = { analysis = "stays" }
        variables = "helmet"
    """
    assert "reads the link stays" in refusal(warehouse.write(link), "worn")
