"""Half-loaded calls and merged brands, which would both give a wrong reach. All is synthetic."""

import numpy as np
import pandas as pd
import pytest

from emfit import etl
from emfit.etl.errors import DataError

MONDAY = pd.Timestamp("2024-03-04")
KEYS = {
    "respondent": "who",
    "frequency": "planned",
    "classes": {"weekly": 7, "monthly": 28},
    "window_days": 7,
}
DATED = {**KEYS, "date": "day", "start": "began"}


def tracker(people=2000, weeks=4, seed=0):
    """Diaries that start on Mondays. Half the people are called weekly, on working days."""
    random = np.random.default_rng(seed)
    began = MONDAY + pd.to_timedelta(7 * random.integers(weeks, size=people), "D")
    roster = pd.DataFrame({"who": range(people), "began": began})
    calls = roster[::2].assign(planned="weekly")
    calls["day"] = calls.began + pd.to_timedelta(random.integers(5, size=len(calls)), "D")
    return calls.drop(columns="began"), roster


def reach(*sources, **keys):
    stats = etl.diary(*sources, **keys)["stats"]
    return stats.estimate[stats.statistic == "reach"].tolist()


@pytest.mark.parametrize("weeks", [1, 4])
def test_a_weekend_without_calls_is_no_silence(weeks):
    assert reach(*tracker(weeks=weeks), **DATED) == pytest.approx([0.5])


@pytest.mark.parametrize("loaded", ["day < '2024-03-20'", "day > '2024-03-12'"])
def test_half_loaded_calls_stop_the_run(loaded):
    calls, roster = tracker()
    with pytest.raises(DataError, match="diary days are silent") as error:
        reach(calls.query(loaded), roster, **DATED)
    quiet_days = int(str(error.value).rpartition("quiet_days = ")[2])
    kept = len(calls.query(loaded)) / len(roster)
    assert reach(calls.query(loaded), roster, **DATED, quiet_days=quiet_days) == [
        pytest.approx(kept)
    ]


def test_an_earlier_wave_may_be_the_half_loaded_one():
    calls, roster = tracker()
    later = pd.Timedelta(28, "D")
    rosters = [roster.assign(wave=1), roster.assign(wave=2, began=roster.began + later)]
    waves = [calls.assign(wave=1), calls.assign(wave=2, day=calls.day + later)]
    assert reach(pd.concat(waves), pd.concat(rosters), **DATED, wave="wave") == [0.5, 0.5]
    waves[0] = waves[0].query("day < '2024-03-20'")
    with pytest.raises(DataError, match="a wave's diary days are silent"):
        reach(pd.concat(waves), pd.concat(rosters), **DATED, wave="wave")


def test_without_a_start_the_calls_must_still_fill_a_window():
    calls, roster = tracker(weeks=1)
    with pytest.raises(DataError, match="silent"):
        reach(calls, roster, **{**KEYS, "date": "day", "window_days": 28})


def test_a_few_calls_may_end_early_by_chance():
    calls, roster = tracker(people=200)
    assert reach(calls.query("day < '2024-03-20'")[:6], roster, **DATED) == pytest.approx([0.03])


def test_one_day_past_the_quiet_ones_is_no_silence_however_many_calls_there_are():
    calls, roster = tracker()
    calls = calls.query("day < '2024-03-28'")
    assert reach(calls, roster, **DATED) == pytest.approx([len(calls) / len(roster)])


def monthly_calls(name, seed):
    """Of 4,000 people, 40% are called monthly, and so a tenth in any week."""
    who = np.flatnonzero(np.random.default_rng(seed).random(4000) < 0.1)
    return pd.DataFrame({"who": who, "brand": name, "planned": "monthly"})


PEOPLE = pd.DataFrame({"who": range(4000)})
MERGED = {**KEYS, "subject": "brand", "codes": {"brand": {"levels": {"both": ["Ash", "Elm"]}}}}


def test_two_brands_are_not_merged_unless_confirmed():
    calls = pd.concat([monthly_calls("Ash", 1), monthly_calls("Elm", 2)])
    with pytest.raises(DataError, match=r'add: one_subject = \["both"\]'):
        reach(calls, PEOPLE, **MERGED, arrivals="regular")
    confirmed = reach(calls, PEOPLE, **MERGED, arrivals="regular", one_subject="Both")
    assert confirmed == pytest.approx([4 * calls.who.nunique() / 4000])


def test_two_spellings_of_one_name_are_merged():
    calls = monthly_calls("Ash", 1)
    calls.loc[::2, "brand"] = "Elm"
    assert reach(calls, PEOPLE, **MERGED) == pytest.approx([4 * len(calls) / 4000])


def test_a_few_mistyped_repeats_do_not_part_two_spellings():
    calls = monthly_calls("Ash", 1)
    with_slips = pd.concat([calls, calls[:3].assign(brand="Elm")])
    assert reach(with_slips, PEOPLE, **MERGED) == pytest.approx([4 * len(calls) / 4000])


def test_calls_that_the_frequency_allows_may_differ_in_spelling():
    names = ["Ash", "Elm", "ash", "Ash"]
    calls = pd.concat(PEOPLE[:1000].assign(brand=name, planned="weekly") for name in names)
    assert reach(calls, PEOPLE, **{**MERGED, "window_days": 28}) == pytest.approx([0.25])


def test_every_backend_sees_the_shared_callers(warehouse):
    warehouse.create("roster", "who INTEGER", [(who,) for who in range(40)])
    calls = [(who, name, "monthly") for who in range(5) for name in ("Ash", "Elm")]
    warehouse.create("calls", "who INTEGER, brand VARCHAR(9), planned VARCHAR(9)", calls)
    job = """
        [analysis.diary]
        model = "diary"
        roster = "roster"
        source = "calls"
        respondent = "who"
        subject = "brand"
        frequency = "planned"
        window_days = 7
        classes = { monthly = 28 }
        codes.brand.levels = { both = ["Ash", "Elm"] }
    """
    with pytest.raises(DataError, match="5 of its 5 callers"):
        warehouse.write(job).run()
