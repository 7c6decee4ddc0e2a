import datetime as dt
import sys
from decimal import Decimal

import numpy as np
import openpyxl
import pandas as pd
import pytest

from emfit.etl.publish.export.workbook import is_our_workbook, write_workbook
from support.jobs import emfit

TRAPS = ["<r><t>a</t></r>", "{=A1}", "mailto:a"]
JOB = """[analysis.x]
model = "crosstab"
title = "=Deaths by belt"
description = "Synthetic occupants."
source = "records"
variables = ["belt", "died"]
count = "n"
by = "year"
margins = "died"
codes.died.label = "Death"
"""


@pytest.fixture
def book(project):
    frame = pd.DataFrame({"belt": list("NNYY"), "died": list("NYNY"), "n": [4980, 20, 4994, 6]})
    project.load(records=frame.assign(year=2024)).succeed(JOB)
    assert emfit("export", project.path, "--out", project.folder / "all.xlsx").code == 0
    return openpyxl.load_workbook(project.folder / "all.xlsx")


def test_the_workbook_opens_on_findings_and_contents(book):
    assert book.active.title == "Findings"
    rows = list(book.active.values)
    assert ("=Deaths by belt", "Synthetic occupants.") in rows
    assert {cell.data_type for cell in book.active["A"] if cell.value} == {"s"}
    assert any("the share with Death = Y is 0.26% (" in (text or "") for _, text in rows)
    assert [name for name, _ in rows[-len(book.sheetnames) + 1 :]] == book.sheetnames[1:]


def test_with_groups_it_opens_on_a_row_for_each(project):
    rows = [
        (year, belt, died, n / 2)
        for belt in "NY"
        for year, k in [(2023, 20), (2024, 50)]
        for died, n in [("Y", k), ("N", 200 - k)]
    ]
    project.load(records=pd.DataFrame(rows, columns=["year", "belt", "died", "n"])).succeed(JOB)
    for flags in ([], ["--public"]):
        path = project.folder / f"all{len(flags)}.xlsx"
        assert emfit("export", project.path, "--out", path, *flags).code == 0
        sheet = openpyxl.load_workbook(path).active
        header, *found = sheet.values
        assert header[2:4] == ("Share with Death = Y", "Share with Death = Y: lower limit")
        assert [row[:3] for row in found] == [
            ("2023", 200, pytest.approx(0.1)),
            ("2024", 200, pytest.approx(0.25)),
        ]
        assert sheet["C2"].number_format == "0.0%"


def test_columns_are_formatted_and_explained(book):
    sheet = book["x_estimates"]
    assert sheet.freeze_panes == "A2"
    formats = {
        head.value: cell.number_format for head, cell in zip(sheet[1], sheet[2], strict=True)
    }
    assert (formats["year"], formats["estimate"], formats["n_complete"]) == (
        "General",
        "#,##0.00000",
        "#,##0",
    )
    assert sheet["D2"].value == pytest.approx(0.498)
    meanings = {row[1]: row[3] for row in book["Columns"].values if row[0] == "x_estimates"}
    assert meanings == {head.value: head.comment.text.removeprefix("emfit:\n") for head in sheet[1]}


@pytest.mark.parametrize("arrow", [True, False])
def test_every_kind_of_value_comes_back(tmp_path, monkeypatch, arrow):
    if not arrow:
        monkeypatch.setitem(sys.modules, "pyarrow", None)
    day, moment = dt.date(2024, 3, 1), dt.datetime(2024, 3, 1, 4, 5, 6)
    columns = {
        "text": (pd.Categorical([None, "=1+1", "007"]), [None, "=1+1", "007"]),
        "markup": (TRAPS, TRAPS),
        "whole": (pd.array([None, 2, -3], "Int64"), [None, 2, -3]),
        "double": ([np.nan, 0.1 + 0.2, 1e-300], [None, 0.1 + 0.2, 1e-300]),
        "flag": (pd.array([None, True, False], "boolean"), [None, True, False]),
        "day": ([None, day, dt.date(1850, 1, 1)], [None, dt.datetime(2024, 3, 1), "1850-01-01"]),
        "moment": (pd.to_datetime([None, moment, moment]), [None, moment, moment]),
        "exact": ([Decimal("1.5"), Decimal(10**17 + 1), None], [1.5, str(10**17 + 1), None]),
        "id": ([2**60 + 1, 2, 3], [str(2**60 + 1), 2, 3]),
    }
    tables = {
        name: pd.DataFrame({"row": [1, 2, 3], name: given}) for name, (given, _) in columns.items()
    }
    write_workbook({**tables, "none": tables["text"][:0]}, tmp_path / "a.xlsx", None)
    book = openpyxl.load_workbook(tmp_path / "a.xlsx")
    for name, (_, expected) in columns.items():
        assert [cell.value for cell in book[name]["B"]] == [name, *expected]
    assert list(book["none"].values) == [("row", "text")]


def test_a_workbook_is_ours_until_another_program_saves_it(tmp_path):
    write_workbook({"a": pd.DataFrame({"x": [1]})}, path := tmp_path / "a.xlsx", None)
    assert is_our_workbook(path)
    openpyxl.load_workbook(path).save(path)
    assert not is_our_workbook(path)


def test_more_sheets_than_a_process_may_have_open_files(tmp_path):
    resource = pytest.importorskip("resource")
    before = resource.getrlimit(resource.RLIMIT_NOFILE)
    tables = dict.fromkeys((f"t{at}" for at in range(300)), pd.DataFrame({"x": TRAPS}))
    resource.setrlimit(resource.RLIMIT_NOFILE, (256, before[1]))
    try:
        write_workbook(tables, tmp_path / "a.xlsx", None)
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, before)
    last = openpyxl.load_workbook(tmp_path / "a.xlsx")["t299"]
    assert [cell.value for cell in last["A"]] == ["x", *TRAPS]
    assert [path.name for path in tmp_path.iterdir()] == ["a.xlsx"]
