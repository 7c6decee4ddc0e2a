"""Workbooks, Parquet, statistical files and DataFrames."""

import datetime as dt
import sys
import zipfile
from decimal import Decimal
from pathlib import Path

import duckdb
import numpy as np
import openpyxl
import pandas as pd
import pyreadstat
import pytest

from emfit.etl.errors import DataError, JobError
from emfit.etl.sources.roles import Roles


@pytest.fixture
def workbook(tmp_path):
    def workbook(change=None, **sheets):
        book = openpyxl.Workbook()
        book.remove(book.active)
        for name, rows in sheets.items():
            sheet = book.create_sheet(name)
            for row in rows:
                sheet.append(row)
        if change:
            change(book)
        book.save(tmp_path / "book.xlsx")
        return "book.xlsx"

    return workbook


def test_cells_keep_their_meaning(read, workbook):
    day = dt.date(2024, 2, 3)
    rows = [
        ["Riders"],
        [],
        [None, "zip", "word", 2024, "late", "typed", "day", "flag"],
        [None, "007", "None", 5.0, 1.234, 1.5, day, True],
        [None, " "],
        [None, 12, " NA ", "#N/A", 2, "2,5", "25/02/2024", None],
        [None, 13, "T", "6", "U", "NA", None, False],
    ]
    assert read(workbook(data=rows)) == {
        "zip": ("VARCHAR", ["007", "12", "13"]),
        "word": ("VARCHAR", ["None", "NA", "T"]),
        "2024": ("BIGINT", [5, None, 6]),
        "late": ("VARCHAR", ["1.234", "2", "U"]),
        "typed": ("DOUBLE", [1.5, 2.5, None]),
        "day": ("DATE", [day, dt.date(2024, 2, 25), None]),
        "flag": ("BOOLEAN", [True, None, False]),
    }


def test_ambiguous_text_in_a_sheet(read, workbook):
    book = workbook(data=[["x", "y"], ["1.500", "a"], [1.234, "b"]])
    with pytest.raises(DataError, match="decimal"):
        read(book)
    assert read(book, decimal=",")["x"][1] == [1500, 1.234]
    with pytest.raises(JobError, match="no column 'z'"):
        read(book, text="z")


def test_the_choice_of_sheet(read, workbook):
    book = workbook(notes=[["Read me"]], old=[["a", "b"], [1, 2]], new=[["a", "c"], [3, 4]])
    assert read(book, ["c"])["c"][1] == [4]
    assert read(book, ["a"], sheet="OLD")["a"][1] == [1]
    with pytest.raises(JobError, match=r"sheets 'old', 'new'.*--sheet old"):
        read(book, ["a"])
    with pytest.raises(JobError, match="Did you mean 'new'"):
        read(book, sheet="neu")


def test_hidden_and_empty_sheets_are_passed_over(read, workbook):
    def hide(book):
        book["lists"].sheet_state = "hidden"

    assert read(workbook(hide, empty=[], lists=[["a"], [1]], data=[["a"], [2]]))["a"][1] == [2]


def test_a_sheet_of_notes_is_passed_over(read, workbook):
    assert read(workbook(notes=[["Read me"]], data=[["a", "b"], [1, 2]]))["b"][1] == [2]


def test_units_and_blank_rows_in_a_sheet(read, workbook):
    book = workbook(data=[["a", "b"], ["kg", "cm"], [1, 2], [], [3, 4]])
    with pytest.raises(DataError, match="label_rows = 1"):
        read(book)
    assert read(book, label_rows=1, blank_rows="keep")["a"] == ("BIGINT", [1, None, 3])


def test_merged_cells(read, workbook):
    def merge(book):
        book["data"].merge_cells("A1:B1")
        book["data"].merge_cells("A3:A4")

    rows = [["Riders"], ["year", "helmet"], [2023, "Y"], [None, "N"], [None, "Y"]]
    assert read(workbook(merge, data=rows))["year"][1] == [2023, 2023, None]


def test_totals_under_a_sheet(read, workbook):
    book = workbook(data=[["helmet", "n"], ["Y", 1], ["N", 2], [], ["Total", 3]])
    with pytest.raises(DataError, match="footer_rows = 1"):
        read(book)
    assert read(book, footer_rows=1)["n"][1] == [1, 2]


def test_a_workbook_that_may_hold_macros(tmp_path, read, workbook):
    (tmp_path / workbook(data=[["zip", "n"], ["007", 1.5]])).rename(tmp_path / "book.xlsm")
    assert read("book.xlsm") == {"zip": ("VARCHAR", ["007"]), "n": ("DOUBLE", [1.5])}


def test_an_excel_97_workbook(read):
    """Written by xlwt, with a title and with the year merged over both rows."""
    assert read(Path(__file__).with_name("synthetic.xls")) == {
        "zip": ("VARCHAR", ["007", "Doña"]),
        "n": ("DOUBLE", [1.5, 2]),
        "day": ("DATE", [dt.date(2024, 2, 3), None]),
        "year": ("BIGINT", [2024, 2024]),
    }


def test_an_opendocument_workbook(tmp_path, read):
    word = '<table:table-cell office:value-type="string"><text:p>{}</text:p></table:table-cell>'
    number = '<table:table-cell office:value-type="float" office:value="1.5"/>'
    rows = [word.format("zip") + word.format("n"), word.format("007") + number]
    cells = "".join(f"<table:table-row>{row}</table:table-row>" for row in rows)
    with zipfile.ZipFile(tmp_path / "book.ods", "w") as book:
        book.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        book.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        book.writestr("content.xml", f'<table:table table:name="data">{cells}</table:table>')
    assert read("book.ods") == {"zip": ("VARCHAR", ["007"]), "n": ("DOUBLE", [1.5])}
    merged = cells.replace('office:value="1.5"', 'office:value="1.5" table:number-rows-spanned="2"')
    with zipfile.ZipFile(tmp_path / "book.ods", "w") as book:
        book.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        book.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        book.writestr("content.xml", f'<table:table table:name="data">{merged}</table:table>')
    with pytest.raises(DataError, match="merged across rows"):
        read("book.ods")


def parquet(path, query):
    path.parent.mkdir(exist_ok=True)
    duckdb.sql(query).write_parquet(str(path))


def test_a_parquet_glob(tmp_path, read):
    parquet(tmp_path / "year=2023" / "a.parquet", "SELECT '007' AS zip, 'nan'::DOUBLE AS x")
    parquet(tmp_path / "year=2024" / "a.parquet", "SELECT 1.5::DOUBLE AS X, 'NA' AS Zip")
    assert read("*/*.parquet") == {
        "zip": ("VARCHAR", ["007", "NA"]),
        "x": ("DOUBLE", [None, 1.5]),
        "year": ("BIGINT", [2023, 2024]),
    }
    assert list(read("year=2023/a.parquet")) == ["zip", "x"]


def test_a_parquet_file_that_lacks_a_column(tmp_path, read):
    parquet(tmp_path / "a.parquet", "SELECT 1 AS x")
    parquet(tmp_path / "b.parquet", "SELECT 1 AS y")
    with pytest.raises(JobError, match=r"b.parquet has no column 'x'"):
        read("*.parquet", ["x"])


def test_sas_special_missing_codes_stay_apart(read, shared_data):
    values = read(shared_data / "nass_cds_2015_oa.sas7bdat", ["manuse"])["manuse"][1]
    assert (len(values), values.count(None), values.count(".U")) == (5479, 2578, 463)
    assert "4" in values


def test_sas_transport_files_keep_their_zeros(tmp_path, read):
    frame = pd.DataFrame({"N": [0.0, 2, None], "X": [0.0, 0.5, 1], "ZIP": ["007", "", "NA"]})
    pyreadstat.write_xport(frame, str(tmp_path / "a.xpt"))
    assert read("a.xpt") == {
        "N": ("BIGINT", [0, 2, None]),
        "X": ("DOUBLE", [0, 0.5, 1]),
        "ZIP": ("VARCHAR", ["007", None, "NA"]),
    }


def test_spss_missing_codes_and_labels(tmp_path, read):
    pyreadstat.write_sav(
        pd.DataFrame({"belt": [1.0, 2, 9]}),
        str(tmp_path / "a.sav"),
        missing_ranges={"belt": [9]},
        variable_value_labels={"belt": {1: "Yes", 9: "Refused"}},
    )
    assert read("a.sav")["belt"][1] == [1, 2, None]
    assert read("a.sav", user_missing=True)["belt"][1] == [1, 2, 9]
    assert read("a.sav", labels=True)["belt"][1] == ["Yes", "2", None]


def test_a_workbook_whose_zip_headers_disagree_in_their_times(tmp_path, read, workbook):
    path = tmp_path / workbook(data=[["belt"], ["Y"]])
    packed = bytearray(path.read_bytes())
    with zipfile.ZipFile(path) as book:
        for member in book.infolist():
            packed[member.header_offset + 10] ^= 1
    path.write_bytes(packed)
    assert read(path.name) == {"belt": ("VARCHAR", ["Y"])}


def test_compressed_spss(tmp_path, read):
    frame = pd.DataFrame({"zip": ["007", ""], "n": [1.5, None]})
    pyreadstat.write_sav(frame, str(tmp_path / "a.zsav"), compress=True)
    assert read("a.zsav") == {"zip": ("VARCHAR", ["007", None]), "n": ("DOUBLE", [1.5, None])}


def test_stata_extended_missing_codes(tmp_path, read):
    frame = pd.DataFrame({"x": [1.0, 2.5, "a", None]})
    pyreadstat.write_dta(frame, str(tmp_path / "a.dta"), missing_user_values={"x": ["a"]})
    as_text = {"x": ("VARCHAR", ["1", "2.5", ".a", None])}
    assert read("a.dta", ["x"]) == read("a.dta", user_missing=True) == as_text
    assert read("a.dta", roles=Roles(unknown={"": [".a"]})) == {
        "x": ("DOUBLE", [1, 2.5, None, None]),
        "x_missing": ("VARCHAR", [None, None, ".a", None]),
    }


def test_the_extra_is_named_where_it_is_missing(tmp_path, read, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyreadstat", None)
    (tmp_path / "a.sav").touch()
    with pytest.raises(JobError, match="`stats-files` extra"):
        read("a.sav")


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (pd.Categorical(["007", None]), ("VARCHAR", ["007", None])),
        (pd.Categorical([2**60 + 1, None]), ("BIGINT", [2**60 + 1, None])),
        (pd.cut([1, 9], [0, 5]), ("VARCHAR", ["(0, 5]", None])),
        (pd.array([2**60 + 1, None], "Int64"), ("BIGINT", [2**60 + 1, None])),
        (pd.array([0.5, None], "Float64"), ("DOUBLE", [0.5, None])),
        (pd.array([True, None], "boolean"), ("BOOLEAN", [True, None])),
        (pd.array(["NA", None], "string"), ("VARCHAR", ["NA", None])),
        (pd.arrays.SparseArray([1.0, np.nan]), ("DOUBLE", [1, None])),
        (np.array([0.1, np.nan], "float32"), ("DOUBLE", [float(np.float32(0.1)), None])),
        ([b"U", "é".encode(), np.nan], ("VARCHAR", ["U", "é", None])),
        (["5", "6"], ("VARCHAR", ["5", "6"])),
        ([5.0, "U"], ("VARCHAR", ["5", "U"])),
        ([1.234, "."], ("DOUBLE", [1.234, None])),
        ([True, None], ("BOOLEAN", [True, None])),
        ([None, None], ("VARCHAR", [None, None])),
        ([Decimal("1.10"), None], ("DECIMAL(38,2)", [Decimal("1.10"), None])),
        ([dt.date(2024, 2, 3), None], ("DATE", [dt.date(2024, 2, 3), None])),
        (pd.period_range("2024-01", periods=2, freq="M"), ("VARCHAR", ["2024-01", "2024-02"])),
    ],
)
def test_dataframe_columns(read, values, expected):
    assert read(pd.DataFrame({"x": values}, index=[9] * len(values))) == {"x": expected}


def test_a_late_word_in_an_object_column(read):
    assert read(pd.DataFrame({"x": [1] * 5000 + ["U"]}))["x"][1][-2:] == ["1", "U"]


def test_a_named_index_is_a_column(read):
    frame = pd.DataFrame({"year": [2023, 2024], "id": ["a", "b"], 0: [1, 2]})
    assert read(frame.set_index(["year", "id"]), ["ID", "0"]) == {
        "ID": ("VARCHAR", ["a", "b"]),
        "0": ("BIGINT", [1, 2]),
    }


@pytest.mark.parametrize("dtype", [object, "str", "category"])
@pytest.mark.parametrize("gap", [None, np.nan, pd.NA])
def test_a_late_word_after_many_gaps(read, dtype, gap):
    column = pd.Series([gap] * 5001 + ["007", gap], dtype=dtype)
    assert read(pd.DataFrame({"x": column}))["x"][1][-3:] == [None, "007", None]
