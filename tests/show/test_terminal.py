import contextlib
import io
import re
import time

import duckdb
import numpy as np
import pandas as pd
import pytest

from emfit.etl.cli import main
from emfit.etl.outputs.blocks import Table, count, in_words, label, number
from emfit.etl.show import plain
from emfit.etl.show.terminal import progress
from emfit.etl.show.terminal.layout import table_lines
from emfit.etl.show.terminal.printer import print_table
from emfit.etl.show.terminal.progress import progress_observer
from emfit.sample_data import rows
from support.jobs import emfit

pytestmark = pytest.mark.slow

CROSSTAB = '[analysis.x]\nmodel = "crosstab"\nsource = "records"\n'
TWO = CROSSTAB + 'variables = ["a", "b"]\n'


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.fixture(autouse=True)
def eighty_columns(monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    monkeypatch.setenv("TERM", "xterm")


def words(text):
    return [line.split() for line in text.splitlines()]


def test_the_demo_shows_the_tutorials_tables(first_demo):
    out = first_demo[1].out
    for line in ("N 8 0 89 97", "unknown 14 36 163 213", "N 341 302 643", "Y 52 305 357"):
        assert line in " ".join(out.split())
    assert "72 records, 6.2 of them complete (8.6%), on average over 5 linkages." in out
    assert "police = N, EMS = Y rests on no complete case" in out
    assert "0.0% to 80.0%" in out


def test_the_demo_opens_with_the_admissions_and_dollars_that_are_attributable(first_demo):
    folder, finished = first_demo
    with duckdb.connect(folder / "demo.duckdb", read_only=True) as connection:
        (dollars,), (admissions,) = connection.execute(
            "SELECT estimate FROM cost_effects WHERE measure = 'attributable_total' "
            "AND adjusted_for IS NOT NULL ORDER BY outcome"
        ).fetchall()
    first = finished.out.splitlines()[1]
    assert f"{admissions:.0f} fewer cases of hospital admission (" in first
    assert f"${dollars / 1e6:.1f} million less in charges (" in first
    assert "Nothing in these data tests the model" in finished.out
    assert re.search(r"[\d,]+ of its records found no partner, nor did [\d,]+ of", finished.out)


def test_the_demo_is_short(first_demo):
    finished = first_demo[1]
    assert len(finished.out.splitlines()) + finished.err.count(": done") < 100
    assert max(len(each.splitlines()) for each in finished.out.split("\n== ")) <= 25


def test_the_demo_counts_respondents_once_and_shows_no_id(demo):
    folder, finished = demo, emfit("run", demo, "--only", "calls", "--only", "stays", "--detail")
    assert "1,000 respondents, in 4 groups by company." in finished.out
    gaps = sum(stay[2] is None for stay in rows("hospital"))
    assert re.search(rf"charges +{515 - gaps} +{gaps / 515:.1%} +{gaps} ", finished.out)
    shown = finished.out.replace(str(folder), "")
    assert not any(str(stay[0]) in shown for stay in rows("hospital"))


def test_without_a_terminal_output_is_plain_lines(first_demo):
    finished = first_demo[1]
    assert not re.search("[\x1b\r]", finished.out + finished.err)
    assert re.search(r"^\S+Z helmet: done, 360 rows read$", finished.err, re.MULTILINE)
    assert "cost: done, 3,000 records of each linkage read" in finished.err


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("check demo/job.toml", "helmet (year = 2024): ok, 360 rows read, 0 rows excluded"),
        ("runs demo/job.toml", "helmet (year = 2024)  succeeded"),
        ("--help", "run it and show the results."),
    ],
)
def test_other_commands_fit_a_terminal(command, expected, demo, monkeypatch):
    monkeypatch.chdir(demo.parent)
    with contextlib.redirect_stdout(Terminal()) as out, pytest.raises(SystemExit, match="0"):
        main(command.split())
    assert expected in out.getvalue()
    # A path is never broken, so that it can be copied.
    assert max(len(line) for line in out.getvalue().splitlines() if " " in line) <= 80


def test_thousands_of_groups_stay_brief(project, records):
    frame = records(30_000, a=["N", "Y"], b=["N", "Y"])
    frame["site"] = np.arange(len(frame)) % 2000
    frame.loc[frame["site"] == 77, ["a", "b"]] = None
    out = project.load(records=frame).succeed(TWO + 'by = "site"').out
    assert len(out.splitlines()) <= 25
    assert "The largest 12 of 2,000 groups." in out
    assert "Status empty (site: 77)" in out


def test_hundreds_of_cells_stay_brief_and_narrow(project, records):
    frame = records(4000, 0.1, **{f"variable_{i}": ["low", "mid", "high"] for i in range(5)})
    out = project.load(records=frame).succeed(f"{CROSSTAB}variables = {list(frame)}").out
    assert "The largest 12 of 243 rows." in out
    assert max(len(line) for line in out.splitlines() if "  " in line) <= 80


def test_each_group_shows_its_own_numbers(project, records):
    frame = records(900, a=["N", "Y"], b=["N", "Y"], year=[9, 10, 11])
    out = project.load(records=frame).succeed(TWO + 'by = "year"', "--detail").out
    expected = [
        ["unknown" if pd.isna(row.year) else f"{row.year:.0f}", row.a, row.b, f"{row.estimate:.1%}"]
        for row in project.sql("FROM x_estimates ORDER BY year NULLS LAST, a, b").itertuples()
    ]
    assert [line[:4] for line in words(out.replace("†", "")) if line[1:2] in (["N"], ["Y"])][
        : len(expected)
    ] == expected


def test_partly_known_values_have_their_own_row(project):
    frame = pd.DataFrame(
        [(a, b, 5) for a in ("none", "minor", "serious", "injured", None) for b in "NY"],
        columns=["a", "b", "n"],
    )
    job = """count = "n"
codes.a = { levels = ["none", "minor", "serious"], partial = { injured = ["minor", "serious"] } }"""
    lines = words(project.load(records=frame).succeed(TWO + job, "--detail").out)
    heads = [line[0] for line in lines if line[1:4] == ["5", "5", "10"]]
    assert heads == ["none", "minor", "serious", "injured", "unknown"]


def test_labels_are_never_markup_or_escape_codes(project, records):
    frame = records(200, a=["[red]x[/]", "\x1b[2Jy"], b=["=1+1", "<b>\nz"])
    out = project.load(records=frame).succeed(TWO).out
    assert "\x1b" not in out
    assert all(text in out for text in ("[red]x[/]", r"\x1b[2Jy", "=1+1", r"<b>\nz"))


def test_a_stdout_that_is_not_utf8():
    stream = io.TextIOWrapper(io.BytesIO(), encoding="cp1252")
    with contextlib.redirect_stdout(stream):
        print_table(Table("", ["city", "ν"], [["Zürich", "4.000"], ["東京", "-"]]))
    stream.seek(0)
    lines = stream.read().splitlines()
    assert [line.split() for line in lines[2:]] == [["Zürich", "4.000"], [r"\u6771\u4eac", "-"]]
    assert len(set(map(len, lines))) == 1


def test_text_wraps_and_numbers_stay_whole():
    table = [["label", "n"], ["東京都立病院 " * 6, "123,456,789,012,345"]]
    lines = table_lines(table, 1, 40, totals=False)
    assert lines[2].endswith(" 123,456,789,012,345")
    assert "".join(lines).count("東") == 6
    assert max(len(line.encode("shift_jis")) for line in lines) == 40


def test_plain_spells_out_what_could_steer_a_terminal():
    assert plain("a\x1b\r\x9b\u202eé") == r"a\x1b\r\x9b\u202eé"


def test_numbers_and_lists():
    values = [0.34136, -12.345, 26200.4, 0.00312, 0, float("nan")]
    assert list(map(number, values)) == ["0.341", "-12.35", "26,200", "0.0031", "0.000", "-"]
    assert list(map(count, [0, 0.2, 72, 1234.56])) == ["0", "0.2", "72", "1,235"]
    assert in_words("abcde", limit=3) == "a, b and 3 more"
    assert label("x" * 100 + "1") != label("x" * 100 + "2")


@pytest.mark.parametrize("stream", [Terminal, io.StringIO])
def test_long_work_shows_progress(stream, monkeypatch):
    monkeypatch.setattr(progress, "_REDRAW_SECONDS", 0.01)
    monkeypatch.setattr(progress, "_LOG_SECONDS", 0.01)
    with contextlib.redirect_stderr(stream()) as err, progress_observer() as observer:
        observer.stage("helmet", "fitting")
        observer.progress(1, 4)
        deadline = time.monotonic() + 30
        while "helmet: fitting 25%" not in err.getvalue():
            assert time.monotonic() < deadline
            time.sleep(0.01)
    # A terminal's line is wiped at the end; a log has whole lines.
    assert err.getvalue().endswith(" \r" if stream is Terminal else "\n")


@pytest.mark.parametrize(
    ("done", "total", "shown"),
    [(999, 1000, " 99%"), (7, 0, ", step 7"), (4, 4, ", working out results")],
)
def test_progress_never_rests_at_a_hundred_per_cent(done, total, shown):
    with progress_observer() as observer:
        observer.stage("helmet", "fitting")
        observer.progress(done, total)
        assert str(observer).startswith(f"helmet: fitting{shown} (")


def test_a_log_withholds_rare_names_but_for_those_in_the_job(project):
    a = ["Not worn"] * 10 + ["Worn"] * 30 + ["Ada Quill", "Other"]
    project.load(records=pd.DataFrame({"a": a, "b": ["x", "y"] * 21}))
    logged = project.run(TWO + 'real = ["Other"]').out
    assert [name in logged for name in ("Not worn", "Other", "<withheld>")] == [True] * 3
    assert "Quill" not in logged and "Ada Quill" in set(project.table("x_estimates")["a"])
    with contextlib.redirect_stdout(Terminal()) as screen, contextlib.suppress(SystemExit):
        main(["run", str(project.folder)])
    assert "Ada Quill" in screen.getvalue()


def test_a_log_withholds_a_rare_level_of_a_modifier(project):
    rows = {"a": ["N", "Y"] * 60, "b": ["x", "x", "y", "y"] * 30}
    project.load(records=pd.DataFrame({**rows, "ward": ["Ada Quill"] * 8 + ["East", "West"] * 56}))
    effect = '{ exposure = "a", baseline = "N", outcome = { b = "y" }, within = "ward" }'
    logged = project.succeed(f"{TWO}effects = [{effect}]", "--detail").out
    assert "East" in logged and "Quill" not in logged


def test_a_log_withholds_a_rare_group_of_a_diary_with_many_subjects(project):
    roster = pd.DataFrame({"id": range(44), "town": ["Ada Quill"] * 4 + ["Alder"] * 40})
    calls = roster[["id"]][::2].merge(pd.DataFrame({"firm": list("abc")}), how="cross")
    project.load(roster=roster, calls=calls.assign(often="weekly"))
    logged = project.succeed(
        '[analysis.x]\nmodel = "diary"\nsource = "calls"\nroster = "roster"\nrespondent = "id"\n'
        'frequency = "often"\nsubject = "firm"\nby = "town"\nwindow_days = 7\nclasses.weekly = 7'
    ).out
    assert "Alder" in logged and "Quill" not in logged
