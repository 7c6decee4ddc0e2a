"""Dated diaries and panels on every backend, against counting by hand. The data are synthetic."""

import datetime
import random
from collections import defaultdict

import pandas as pd
import pytest

from emfit import etl
from emfit.etl.errors import DataError, JobError
from support.jobs import emfit

pytestmark = pytest.mark.slow

FIRST = datetime.date(2024, 2, 20)
PANEL = """
[analysis.diary]
model = "diary"
roster = "roster"
source = "calls"
respondent = ["home", "person"]
wave = "wave"
subject = "company"
frequency = "planned"
date = "called_at"
classes = { weekly = 7, monthly = 28 }
"""


def as_text(rows):
    return [[str(x) if isinstance(x, datetime.date) else x for x in row] for row in rows]


def panel():
    """Two waves that share people, with calls before, within and after each diary."""
    pick = random.Random(1).choice
    roster = [
        (f"h{home}", person, wave, FIRST + datetime.timedelta(pick(range(9))), pick([7, 14]))
        for wave, homes in ((1, range(40)), (2, range(20, 70)))
        for home in homes
        for person in (1, 2)
    ]
    calls = []
    for _ in range(200):
        *key, start, _ = pick(roster[::2])
        day = start + datetime.timedelta(pick(range(-2, 16)))
        company = pick(["Acme", "Acme", "ACME", "Best"])
        for hour in pick([[0], [23], [9, 17]]):
            moment = datetime.datetime.combine(day, datetime.time(hour, 30))
            calls.append((*key, moment, company, "weekly"))
    return roster, calls


@pytest.mark.parametrize(
    ("start", "window"), [("'began'", "'days'"), ("2024-02-24", 7), ("'began'", 7)]
)
def test_windows_days_and_waves(warehouse, start, window):
    roster, calls = panel()
    key = "home VARCHAR(9), person INTEGER, wave INTEGER"
    warehouse.create("roster", f"{key}, began DATE, days INTEGER", as_text(roster))
    columns = f"{key}, called_at TIMESTAMP, company VARCHAR(9), planned VARCHAR(9)"
    warehouse.create("calls", columns, as_text(calls))
    windows = {
        row[:3]: (
            row[3] if start == "'began'" else datetime.date(2024, 2, 24),
            row[4] if window == "'days'" else 7,
        )
        for row in roster
    }
    seen, used = defaultdict(set), 0
    for home, person, wave, moment, company, _ in calls:
        first, days = windows[home, person, wave]
        if 0 <= (moment.date() - first).days < days:
            seen[wave, company.title()].add((home, moment.date()))
            used += 1
    report = warehouse.write(PANEL + f"start = {start}\nwindow_days = {window}").run()["diary"]
    assert (report.rows_read, report.rows_used) == (len(calls), used)
    assert f"excluded: {len(calls) - used} of {len(calls)} calls" in " ".join(report.notes)
    fit, stats = report.tables["fit"], report.tables["stats"]
    groups = sorted(seen)
    assert list(zip(fit.wave, fit.company, strict=True)) == groups
    assert fit.n.tolist() == [80, 80, 100, 100]
    assert fit.n_called.tolist() == [len({home for home, _ in seen[each]}) for each in groups]
    days = [sum(d for key, (_, d) in windows.items() if key[2] == wave) for wave, _ in groups]
    rates = [28 * len(seen[each]) / total for each, total in zip(groups, days, strict=True)]
    assert stats.estimate[stats.statistic == "observed_rate"].tolist() == pytest.approx(rates)
    # With a date, arrivals are observed: over a week, the model's rate is then the logged one.
    if window == 7:
        assert stats.estimate[stats.statistic == "rate"].tolist() == pytest.approx(rates)


ROSTER = pd.DataFrame({"who": range(40), "began": pd.Timestamp("2024-03-01"), "wave": "spring"})
CALLS = pd.DataFrame(
    {
        "who": [1, 1, 2],
        "day": pd.to_datetime(["2024-03-01", "2024-03-08", "2024-03-02"]),
        "planned": "weekly",
        "wave": "spring",
    }
)
KEYS = {
    "respondent": "who",
    "frequency": "planned",
    "classes": {"weekly": 7},
    "window_days": 7,
    "date": "day",
    "start": "began",
}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"start": None}, "cover 8 days, more than `window_days`. Give the first day"),
        ({"start": "2023-03-01"}, "Every call of DataFrame is outside"),
        ({"start": "03/01/2024"}, "write a date as 2024-03-31"),
        ({"date": None}, "`start` needs `date`"),
        ({"calls": CALLS.assign(day=[1, 8, 2])}, "'day' of DataFrame holds numbers"),
        ({"calls": CALLS.assign(day=["2024-03-01", "soon", "?"])}, "holds text"),
        ({"calls": CALLS.assign(day=CALLS.day.shift())}, "'day' is NULL or not a date in 1 row"),
        ({"roster": ROSTER.assign(began=ROSTER.began.shift(2))}, "in 2 rows of the roster"),
        ({"calls": CALLS.assign(who=[1, 1, 99])}, "1 call whose 'who' is not on the roster"),
        ({"wave": "wave", "calls": CALLS.assign(wave=["spring", "spring", None])}, "wave 'wave'"),
        ({"wave": "wave", "calls": CALLS.assign(wave="autumn")}, "'who', 'wave' is not on"),
        (
            {"wave": "wave", "roster": pd.concat([ROSTER, ROSTER.assign(wave="autumn")])},
            "no call within the diaries whose 'wave' is 'autumn'",
        ),
        ({"roster": pd.concat([ROSTER, ROSTER.assign(wave="autumn")])}, "more than once"),
        ({"wave": "wave", "by": "Wave"}, "a group already"),
        ({"wave": "who"}, "identifies respondents"),
    ],
)
def test_bad_dates_and_waves_are_refused(change, message):
    with pytest.raises((DataError, JobError), match=message):
        etl.diary(**{"calls": CALLS, "roster": ROSTER, **KEYS, **change})


def test_files_give_what_frames_do(project):
    CALLS.assign(day=CALLS.day.dt.strftime("%d %b %Y")).to_csv(project.folder / "calls.csv")
    ROSTER.to_csv(project.folder / "roster.csv")
    job = PANEL.replace('"roster"', '"roster.csv"').replace('"calls"', '"calls.csv"')
    job = job.replace('["home", "person"]', '"who"').replace('subject = "company"', "")
    project.succeed(job.replace("called_at", "day") + "start = 2024-03-01\nwindow_days = 7")
    keys = {**KEYS, "classes": {"weekly": 7, "monthly": 28}}
    framed = etl.diary(CALLS.assign(day=CALLS.day.dt.date), ROSTER, **keys)["stats"]
    assert project.table("diary_stats").estimate.tolist() == pytest.approx(list(framed.estimate))
    found = framed.set_index("statistic").estimate[["reach", "rate", "observed_rate"]]
    assert found.tolist() == pytest.approx([0.05, 0.2, 0.2])


def test_a_wave_may_be_the_partition_too(project):
    roster = pd.DataFrame({"id": [*range(60)] * 2, "wave": [1] * 60 + [2] * 60})
    project.load(roster=roster, calls=roster[::2].assign(often="weekly")).succeed(
        """
        [params]
        wave = 1
        [analysis.x]
        model = "diary"
        source = "SELECT * FROM calls WHERE wave = :wave"
        roster = "SELECT * FROM roster WHERE wave = :wave"
        respondent = "id"
        frequency = "often"
        wave = "wave"
        partition = "wave"
        window_days = 7
        classes.weekly = 7
        """,
        "--each=wave=1,2",
    )
    assert emfit("export", project.path, "--public").code == 0
    assert pd.read_csv(project.folder / "public/x_fit.csv")["wave"].tolist() == [1, 2]
