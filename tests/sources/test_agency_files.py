"""Synthetic files in forms that agencies publish. Each printed remedy leads to the right answer."""

import re
import shlex

import duckdb
import openpyxl
import pandas as pd
import pyreadstat
import pytest

from emfit.etl import crosstab
from emfit.etl.database.config import DatabaseSettings
from emfit.etl.errors import DataError, JobError
from emfit.etl.sources.reader import open_reader
from support.jobs import emfit

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def save(name, rows, delimiter=","):
    if name.endswith(".xlsx"):
        book = openpyxl.Workbook()
        for row in rows:
            book.active.append([cell if cell != "" else None for cell in row])
        book.save(name)
    else:
        with open(name, "w", encoding="utf-8") as file:  # noqa: PTH123
            file.writelines(delimiter.join(map(str, row)) + "\n" for row in rows)
    return name


def after_the_remedy(path, column):
    """The records and the share of Y, once the option that the refusal names is added."""
    refused = emfit("crosstab", path, column)
    assert refused.code in (2, 3)
    option = shlex.split(re.search(r"\((--[^)]+)\)", refused.err)[1])
    finished = emfit("crosstab", path, column, *option, "--out", "out")
    assert finished.code == 0, finished.err
    ((n,),) = duckdb.sql("SELECT n FROM 'out/*_fit.csv'").fetchall()
    shares = duckdb.sql(f"SELECT estimate FROM 'out/*_estimates.csv' ORDER BY {column}").fetchall()
    return n, round(shares[-1][0], 6)


HEADER = ["id", "ward", "days", "paid"]
RECORDS = [[f"c{n}", "ew"[n % 2], 2 + n % 5, "NYYY"[n % 4]] for n in range(12)]


@pytest.mark.parametrize("delimiter", ["~|~", "^|", "~", "::"])
def test_a_delimiter_of_other_signs(delimiter):
    header = [f"'{name}'" for name in HEADER]  # as in NEMSIS's files
    assert after_the_remedy(save("a.txt", [header, *RECORDS], delimiter), "paid") == (12, 0.75)


@pytest.mark.parametrize("settings", [{}, {"ragged": "pad"}])
def test_parts_of_a_long_delimiter_may_stand_in_values(read_text, settings):
    found = read_text('a~|~b\n"x~|~y"~|~1|2\n~~|~"5"" nail"\n', delimiter="~|~", **settings)
    assert found == {"a": ("VARCHAR", ["x~|~y", "~"]), "b": ("VARCHAR", ["1|2", '5" nail'])}


@pytest.mark.parametrize("name", ["a.csv", "a.xlsx"])
def test_a_file_with_no_header(name):
    assert after_the_remedy(save(name, RECORDS), "column_4") == (12, 0.75)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_the_first_record_of_a_file_with_no_header(read_text, encoding):
    found = read_text("1,é\n2,b\n".encode(encoding), header_row=0)
    assert found == {"column_1": ("BIGINT", [1, 2]), "column_2": ("VARCHAR", ["é", "b"])}


@pytest.mark.parametrize("name", ["a.csv", "a.xlsx"])
@pytest.mark.parametrize(
    "notes",
    [
        [["Note:", "", "", ""], ["", "these are", "", ""], ["", "", "not", "final"]],
        [["Source:", "the ward's register", "", ""]],
        [["", "", "", "Figures for the last week are not final"]],
        [["", "* as of May", "", ""], ["", "", "", "draft"]],
    ],
    ids=["scattered", "two cells", "under the last column", "indented"],
)
def test_notes_in_any_column_under_the_table(name, notes):
    assert after_the_remedy(save(name, [HEADER, *RECORDS, *notes]), "paid") == (12, 0.75)


@pytest.mark.parametrize("name", ["a.csv", "a.xlsx"])
@pytest.mark.parametrize("units", [["", "", "-"], ["-", "", ""], ["", "-", ""]], ids="".join)
def test_a_row_of_units_that_has_only_a_dash(name, units):
    rows = [row[1:] for row in (HEADER, ["", *units], *RECORDS)]
    assert after_the_remedy(save(name, rows), "paid") == (12, 0.75)


@pytest.mark.parametrize(
    "query",
    [
        "SELECT * FROM 'people.csv' JOIN 'crashes.csv' USING (crash)",
        "SELECT * FROM 'crashes.csv' NATURAL JOIN 'people.csv'",
        "SELECT 'é' AS e, hurt FROM 'people.csv' p, 'crashes.csv' WHERE p.crash = crashes.crash",
        "SELECT * FROM 'people.csv' WHERE crash IN (SELECT crash FROM 'crashes.csv')",
    ],
)
def test_a_join_where_only_one_file_has_ids_with_letters(query):
    save("people.csv", [["crash", "hurt"], [7, "Y"], [8, "N"], [8, "Y"], ["T9", "N"]])
    save("crashes.csv", [["crash", "light"], [7, "day"], [8, "dark"], [9, "day"]])
    assert crosstab(query, "hurt").fit["n"].tolist() == [3]


def test_a_join_of_ids_that_lost_their_zeros():
    query = "SELECT * FROM 'a.csv' JOIN 'b.csv' USING (id)"
    save("a.csv", [["id", "hurt"], ["007", "Y"], ["12", "N"]])
    save("b.csv", [["id", "light"], [7, "day"], [12, "dark"]])
    assert crosstab(query, "hurt").fit["n"].tolist() == [2]
    save("a.csv", [["id", "hurt"], ["007", "Y"], ["12", "N"], ["T1", "N"]])
    with pytest.raises(DataError, match=r"ON a.id") as refusal:
        crosstab(query, "hurt")
    remedy = re.search(r"ON .*\)", str(refusal.value))[0]
    query = f"SELECT hurt FROM 'b.csv' a JOIN 'a.csv' b {remedy}"
    assert crosstab(query, "hurt").fit["n"].tolist() == [2]


def test_only_what_stands_for_a_table_is_a_file():
    save("it's.csv", [["name", "v"], ["x.csv", "Y"], ["y", "Y"], ["z", "N"]])
    query = "SELECT v -- FROM 'old.csv'\nFROM /* new */ 'it''s.csv' WHERE name "
    assert crosstab(query + "IS DISTINCT FROM 'x.csv'", "v").fit["n"].tolist() == [2]
    finished = emfit("crosstab", query + "<> :name", "v", "--param", "name=y")
    assert finished.code == 0, finished.err
    with pytest.raises(JobError, match="cannot be read"):
        crosstab(query + "= = 1", "v")


@pytest.mark.parametrize("ending", ["xpt", "sav", "dta"])
def test_yearly_statistical_files_are_one_table(read, ending):
    write = getattr(pyreadstat, "write_" + ending.replace("xpt", "xport"))
    write(pd.DataFrame({"AGE": [30.0, 41], "ZIP": [7.0, None]}), f"y1.{ending}")
    write(pd.DataFrame({"zip": ["007"], "NEW": [1.0], "age": [2.5]}), f"y2.{ending}")
    assert read(f"y*.{ending}") == {
        "AGE": ("DOUBLE", [30, 41, 2.5]),
        "ZIP": ("VARCHAR", ["7", None, "007"]),
        "NEW": ("BIGINT", [None, None, 1]),
    }
    assert read(f"y*.{ending}", ["age"]) == {"age": ("DOUBLE", [30, 41, 2.5])}
    with pytest.raises(JobError, match=f"y1.{ending} has no column 'new'"):
        read(f"y*.{ending}", ["new"])


def test_special_missing_values_in_a_query():
    frame = pd.DataFrame({"age": [9.0, 20.0, 30.0, 100.0, "u"], "v": [1.0, 1.0, 2.0, "n", 1.0]})
    pyreadstat.write_dta(frame, "a.dta", missing_user_values={"age": ["u"], "v": ["n"]})

    def records(condition, **keys):
        return crosstab(f"SELECT v FROM 'a.dta' WHERE {condition}", "v", **keys).fit["n"][0]

    with pytest.raises(DataError, match=r"special missing values '.n', in 'v'"):
        records("age >= 16")
    assert records("age >= 16", unknown=".n") == 3
    assert records("age >= 16", codes={"v": {"levels": [1, 2, ".n"]}}) == 3
    assert records("age >= 16", codes={"v": {"exclude": ".n"}}) == 2
    assert records("v_missing IS NULL") == records("age <> '.u'", unknown=".n") == 4


@pytest.mark.parametrize(
    "source", ["a.dta", "SELECT * FROM 'a.dta'", "SELECT w AS v, w AS other FROM 'a.dta'", "a"]
)
def test_special_missing_values_mean_the_same_from_every_source(project, source):
    values = [1.0, 1.0, 1.0, 2.0, "u", "n", "n"]
    special = {"v": ["u", "n"], "w": ["u", "n"]}
    frame = pd.DataFrame({"v": values, "w": values})
    pyreadstat.write_dta(frame, project.folder / "a.dta", missing_user_values=special)
    if source == "a":
        load = ["load", project.folder / "a.dta", "--db", project.database]
        assert "--unknown .n,.u" in emfit(*load).err
        assert "values '.n', in 'v', 'w'" in emfit(*load, "--unknown", ".u").err
        assert emfit(*load, "--unknown", ".u", "--user-missing").code == 0
    job = (
        f'[analysis.x]\nmodel = "crosstab"\nsource = "{source}"\nvariables = "v"\nunknown = ".u"\n'
    )
    stopped = project.run(job)
    assert (stopped.code, "'.n'" in stopped.err) == (3, True)
    project.succeed(job + 'codes.v.exclude = ".n"')
    assert project.table("x_fit")["n"].tolist() == [5]
    assert project.table("x_estimates")["estimate"].tolist() == pytest.approx([0.75, 0.25])


def test_real_sas_files_load_as_numbers(project, shared_data, tmp_path):
    real = shared_data / "nass_cds_2015_oa.sas7bdat"
    for year in (1, 2):
        (tmp_path / f"oa{year}.sas7bdat").symlink_to(real)
    load = ["load", "oa*.sas7bdat", "--table", "oa", "--db", project.database]
    remedy = re.search(r"--unknown \S+", emfit(*load).err)[0]
    assert emfit(*load, *remedy.split()).code == 0
    loaded, ages = project.table("oa"), pd.read_sas(real, encoding="latin-1")["AGE"]
    assert (len(loaded), loaded["AGE"].sum()) == (2 * len(ages), 2 * ages.sum())
    assert (loaded["MANUSE_missing"] == ".U").sum() == 2 * 463


def test_a_files_own_labels_can_be_asked_for(tmp_path):
    labels = {1: "Once", 88: "None"}
    frame = pd.DataFrame({"Days": [1.0, 88], "n": [1.0, 2]})
    pyreadstat.write_sav(frame, "a.sav", variable_value_labels={"Days": labels})
    with open_reader(DatabaseSettings(), tmp_path, {}, ["a.sav"]) as reader:
        assert reader.source("a.sav", ["days", "n"]).is_numeric("days")
        assert (reader.value_labels("DAYS"), reader.value_labels("n")) == (labels, {})
