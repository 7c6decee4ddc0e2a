"""A file's column is read by what the analysis does with it, and gives what its DataFrame does."""

import gzip
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pyreadstat
import pytest
import xlsxwriter

from emfit.etl import crosstab, impute
from emfit.etl.errors import DataError, JobError
from emfit.etl.sources.files import staging
from support.jobs import emfit


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def saved(name="a.csv", **columns):
    pd.DataFrame(columns).to_csv(name, index=False)
    return name


def shares(tables):
    frame = tables.estimates
    return dict(zip(frame.iloc[:, 0], frame["estimate"].round(9), strict=True))


@pytest.mark.parametrize(
    ("cells", "codes", "expected"),
    [
        (["1", "2", "2", "2", "NA"], {"exclude": "NA"}, {"1": 0.25, "2": 0.75}),
        (["1", "NA", "NA", "NA"], {"levels": [1, "NA"]}, {"1": 0.25, "NA": 0.75}),
        (["1", "2", "1,2", "1,2"], {}, {"1": 0.25, "2": 0.25, "1,2": 0.5}),
        (["$5", "$10"], {}, {"$5": 0.5, "$10": 0.5}),
        (["250.10", "401.9"], {"levels": ["250.10", "401.9"]}, {"250.10": 0.5, "401.9": 0.5}),
        (["01/02/03", "02/03/04"], {}, {"01/02/03": 0.5, "02/03/04": 0.5}),
    ],
    ids=["excluded NA", "level NA", "two answers", "prices", "diagnoses", "dates"],
)
def test_a_category_in_a_file_is_as_in_its_frame(cells, codes, expected):
    from_file = crosstab(saved(x=cells), "x", codes={"x": codes})
    from_frame = crosstab(pd.DataFrame({"x": cells}), "x", codes={"x": codes})
    assert shares(from_file) == shares(from_frame) == expected
    assert from_file.fit["n"].tolist() == from_frame.fit["n"].tolist()


def test_codes_that_pandas_or_r_wrote_still_match():
    path = saved(x=["1.0", "2.0", "2.0", "2.0", "NA"])
    found = crosstab(path, "x", codes={"x": {"levels": {"Y": 1, "N": 2}}})
    assert (shares(found), found.fit["n"].tolist()) == ({"Y": 0.25, "N": 0.75}, [5])


def test_a_key_that_pandas_wrote_is_a_whole_number():
    found = crosstab(saved(year=[2023, 2023, None, None], x=["Y", "N"] * 2), "x", by="year")
    assert str(found.fit["year"][0]) == "2023"


@pytest.mark.slow
def test_a_group_column_may_go_blank_or_gain_a_code(project):
    job = "[analysis.x]\nmodel = 'crosstab'\nsource = 'a.csv'\nvariables = 'v'\nby = 'ward'"
    for wards, kept in (
        ([1, 2], [1, 2]),
        ([None] * 2, []),
        (["2A", 1], ["1", "2A"]),
        ([3] * 2, ["3"]),
    ):
        saved(ward=np.repeat(wards, 2), v=["Y", "N"] * 2)
        project.succeed(job)
        assert sorted(project.table("x_fit")["ward"].dropna()) == kept


LATE = {
    "nothing": "7,Y,1.5,2024-01-05\n",
    "a code": "007,Y,1.5,2024-01-05\n",
    "a word": "7,Y,refused,2024-01-05\n",
    "a blank word": "NA,Y,NA,NA\n",
    "a fraction": "7.5,Y,1.5,2024-01-05\n",
    "a padded decimal": "7,Y,1.50,2024-01-05\n",
    "another form of date": "7,Y,1.5,25/01/2024\n",
    "a blank row": ",,,\n",
    "the header again": "g,v,x,day\n",
    "a line of spaces": "  \n",
}


@pytest.mark.parametrize("late", LATE)
def test_trusting_the_first_rows_changes_nothing(tmp_path, monkeypatch, late):
    rows = "".join(f"{n % 2 + 6},{'YN'[n % 3 > 0]},{n % 5}.5,2024-01-05\n" for n in range(5200))
    (tmp_path / "a.csv").write_text(
        f"g,v,x,day\n{rows}{LATE[late]}{rows[:9500]}".rsplit("\n", 1)[0]
    )
    careful = crosstab("a.csv", "v", by=["g", "x", "day"], standard_errors=False)
    monkeypatch.setattr(staging, "TRUSTED_BYTES", 0)
    trusting = crosstab("a.csv", "v", by=["g", "x", "day"], standard_errors=False)
    assert trusting.counts.equals(careful.counts)
    assert (
        trusting.rows_excluded
        == careful.rows_excluded
        == (late in ("a blank row", "the header again"))
    )


def test_a_late_code_is_loaded_as_it_is(project, monkeypatch):
    monkeypatch.setattr(staging, "TRUSTED_BYTES", 0)
    saved(zip=[*map(str, range(6000)), "007"], n=1)
    assert emfit("load", "a.csv", "--db", project.database).code == 0
    assert project.table("a")["zip"].tolist() == [*map(str, range(6000)), "007"]


@pytest.mark.parametrize("ending", ["csv", "xlsx"])
def test_rows_that_are_not_records_are_counted(ending):
    rows = [["id", "v"], ["(no.)", "Worn?"], *([n, "YN"[n % 2]] for n in range(12))]
    rows[6:6] = [[None, None], ["id", "v"]]
    frame = pd.DataFrame([*rows, ["Source: made up", None]])
    getattr(frame, "to_csv" if ending == "csv" else "to_excel")(
        f"a.{ending}", header=False, index=False
    )
    found = crosstab({"path": f"a.{ending}", "label_rows": 1, "footer_rows": 1}, "v")
    assert (found.fit["n"].tolist(), found.rows_excluded) == ([12], 4)
    assert "Left out 4 rows" in found.notes[0]


def test_skipped_lines_are_counted(tmp_path):
    (tmp_path / "a.csv").write_text("id,v\n1,Y\n2,N\n3,Y,more\n4,N\n5\n6,N\n")
    found = crosstab({"path": "a.csv", "ragged": "skip"}, "v")
    assert (found.fit["n"].tolist(), found.rows_excluded) == ([4], 2)


def test_a_query_reads_files_by_the_same_rules():
    saved("old.csv", belt=["Yes", "No"], zip=["007", "7"])
    pd.DataFrame({"used": ["Yes", "Yes"]}).to_excel("new.xlsx", index=False)
    query = "SELECT old.belt FROM 'old.csv' WHERE zip = '7' UNION ALL SELECT used FROM 'new.xlsx' n"
    assert emfit("crosstab", query, "belt", "--save-job", "q.toml", "--name", "q").code == 0
    assert emfit("run", "q.toml").code == emfit("run", "q.toml").code == 0
    assert shares(crosstab(query, "belt")) == pytest.approx({"No": 1 / 3, "Yes": 2 / 3})


def test_zips(tmp_path):
    with zipfile.ZipFile("year.zip", "w") as archive:
        archive.writestr("data/person.csv", "v\nY\nN\nN\nN\n")
        archive.writestr("readme.txt", "Made up.")
        archive.writestr("__MACOSX/data/._person.csv", "")
    assert shares(crosstab("year.zip", "v")) == {"N": 0.75, "Y": 0.25}
    with zipfile.ZipFile("year.zip", "a") as archive:
        archive.writestr("vehicle.csv", "v\nY\nN\n")
    with pytest.raises(JobError, match=r"as in year.zip/data/person.csv"):
        crosstab("year.zip", "v")
    assert shares(crosstab("year.zip/VEHICLE.csv", "v")) == {"N": 0.5, "Y": 0.5}
    (tmp_path / "cut.zip").write_bytes((tmp_path / "year.zip").read_bytes()[:60])
    with pytest.raises(DataError, match="cut short"):
        crosstab("cut.zip", "v")


def test_a_gzipped_transport_file(tmp_path):
    pyreadstat.write_xport(pd.DataFrame({"V": [1.0, 2]}), "a.xpt")
    (tmp_path / "a.xpt.gz").write_bytes(gzip.compress((tmp_path / "a.xpt").read_bytes()))
    assert shares(crosstab("a.xpt.gz", "v")) == {"1": 0.5, "2": 0.5}


@pytest.mark.parametrize(("name", "advice"), [("a.accdb", "Export"), ("a.dbf", "save it as CSV")])
def test_a_format_that_is_not_read_gets_advice(tmp_path, name, advice):
    (tmp_path / name).touch()
    for command in (["crosstab", name, "v"], ["load", name, "--db", "a.duckdb"]):
        finished = emfit(*command)
        assert (finished.code, advice in finished.err) == (2, True)


def test_a_workbook_whose_zip_headers_disagree(tmp_path):
    pd.DataFrame({"v": ["Y", "N"]}).to_excel("a.xlsx", index=False)
    content = bytearray((tmp_path / "a.xlsx").read_bytes())
    with zipfile.ZipFile("a.xlsx") as book:
        for member in book.infolist():
            content[member.header_offset + 10] ^= 1  # the time in its own header
    (tmp_path / "a.xlsx").write_bytes(content)
    assert shares(crosstab("a.xlsx", "v")) == {"N": 0.5, "Y": 0.5}


def test_formulas_that_were_never_calculated():
    book = openpyxl.Workbook()
    for row in [["v", "x"], ["Y", 1], ["N", "=B2*2"]]:
        book.active.append(row)
    book.save("blank.xlsx")
    for name, result in (("zero.xlsx", 0), ("saved.xlsx", 2)):
        with xlsxwriter.Workbook(name) as written:
            sheet = written.add_worksheet()
            sheet.write_column(0, 0, ["v", "Y", "N"])
            sheet.write_column(0, 1, ["x", 1])
            sheet.write_formula(2, 1, "=B2*2", value=result)
    for name in ("blank.xlsx", "zero.xlsx"):
        with pytest.raises(
            DataError, match="'x' has formulas that were never calculated, in 1 row"
        ):
            impute(name, "x")
    assert shares(crosstab("blank.xlsx", "v")) == {"N": 0.5, "Y": 0.5}
    assert shares(crosstab("saved.xlsx", "x")) == {"1": 0.5, "2": 0.5}


@pytest.mark.parametrize("code", [8, "Not applicable"])
def test_a_missing_code_of_spss_that_means_not_applicable(code):
    pyreadstat.write_sav(
        pd.DataFrame({"v": [1.0, 2, 2, 2, 8, 8, 9]}),
        "a.sav",
        missing_ranges={"v": [8, 9]},
        variable_value_labels={"v": {8: "Not applicable", 9: "Refused"}},
    )
    with pytest.raises(DataError, match=r'codes.v.exclude = \["Not applicable"\]'):
        crosstab("a.sav", "v")
    found = crosstab("a.sav", "v", codes={"v": {"exclude": code}})
    assert (found.fit["n"].tolist(), shares(found)) == ([5], {"1": 0.25, "2": 0.75})


def test_durations_and_far_dates(read):
    frame = pd.DataFrame({"wait": [60.0, 86_460], "at": [60.0, 120], "seen": [1.4e10, 7e12]})
    formats = {"wait": "TIME8", "at": "TIME8", "seen": "DATETIME20"}
    pyreadstat.write_sav(frame, "a.sav", variable_format=formats)
    assert read("a.sav", ["wait", "at"])["wait"][1] == [60, 86_460]
    with pytest.raises(DataError, match="'seen' holds a date outside"):
        read("a.sav")


def test_a_hidden_count_is_named_with_its_rows():
    path = saved(v=["Y", "N", "N"], k=["Suppressed", "12", "Suppressed"])
    with pytest.raises(DataError, match="'k' holds 'Suppressed' in 2 rows"):
        crosstab(path, "v", count="k")
