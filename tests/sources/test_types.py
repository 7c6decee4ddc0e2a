"""Nothing is retyped with loss, and nothing ambiguous is guessed."""

import datetime as dt
import random

import pytest

from emfit.etl.errors import DataError, JobError
from emfit.etl.sources.roles import Roles


@pytest.fixture
def column(read_text):
    """The type and the values of `cells` in a file whose other column gives no hint."""

    def column(*cells, **settings):
        return read_text("x;y\n" + "".join(f"{cell};w\n" for cell in cells), ["x"], **settings)["x"]

    return column


@pytest.mark.parametrize(
    "cells",
    [
        ["007", "7"],
        ["Yes", "No"],
        ["T", "F"],
        ["true", "false"],
        ["None", "NA", ".", "Some"],
        ["NA", "US", "DE", "99"],
        ["2E10", "12"],
        ["+4915112345678"],
        ["12345678901234567890123"],
        ["0.12345678901234567890123"],
        ["9007199254740993", "0.5"],
        ["250.0", "E812.0"],
        ["250.1", "250.10"],
        ["1,2", "1,2,3"],
        ["$5", "€5"],
        ["5%", "10%"],
        ["(1)", "(2)"],
        ["31/02/2024"],
        ["2024-01-05T10:00:00+02:00"],
    ],
    ids=" ".join,
)
def test_text_stays_as_it_is(read_text, cells):
    assert read_text("x;y\n" + "".join(f"{cell};w\n" for cell in cells))["x"] == ("VARCHAR", cells)


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["5", "-3", "+2", "−4", "NA", "."], ("BIGINT", [5, -3, 2, -4, None, None])),
        (["9007199254740993"], ("BIGINT", [9007199254740993])),
        (["1,234,567", "1,500"], ("BIGINT", [1234567, 1500])),
        (["1.234.567", "1.500"], ("BIGINT", [1234567, 1500])),
        (["12,34,567"], ("BIGINT", [1234567])),
        (["1.500", "0.25"], ("DOUBLE", [1.5, 0.25])),
        (["1.500", "0,25"], ("DOUBLE", [1500, 0.25])),
        (["1,500", "0,25"], ("DOUBLE", [1.5, 0.25])),
        (["1e+05", "2.5E-3", ".5", "NaN"], ("DOUBLE", [1e5, 0.0025, 0.5, None])),
        (["1,5E+03"], ("DOUBLE", [1500])),
        (["(12.25)", "3.50-", "-$4", "7"], ("DOUBLE", [-12.25, -3.5, -4, 7])),
    ],
)
def test_numbers(column, cells, expected):
    assert column(*cells) == expected


def test_doubles_come_back_exactly(column):
    generator = random.Random(1)
    values = [generator.gauss(0, 1) * 10.0 ** generator.randint(-30, 30) for _ in range(300)]
    assert column(*map(repr, values)) == ("DOUBLE", values)
    assert column(*(f"{value:.18e}".replace(".", ",") for value in values)) == ("DOUBLE", values)


def test_numbers_beside_words_take_their_plain_spelling(column):
    cells = ["5,0", "1.234,50", "-0,5", "7", "8", "NA", "refused", ".U", "<0,5", "99 = no, never"]
    plain = ["5", "1234.5", "-0.5", "7", "8", None, "refused", ".U", "<0,5", "99 = no, never"]
    assert column(*cells) == ("VARCHAR", plain)


@pytest.mark.parametrize(("cell", "point", "comma"), [("1.500", 1.5, 1500), ("1,500", 1500, 1.5)])
def test_an_ambiguous_number_needs_the_setting(column, cell, point, comma):
    with pytest.raises(DataError, match=r"column 'x' .* decimal = \",\" \(--decimal ,\)"):
        column(cell, "20")
    assert column(cell, "20", decimal=".")[1] == [point, 20]
    assert column(cell, "20", decimal=",")[1] == [comma, 20]
    assert column(cell, "20", text="X")[1] == [cell, "20"]


def test_the_rest_of_the_file_can_settle_a_number(read_text):
    assert read_text("x;y\n1.500;0,5\n", ["x"])["x"][1] == [1500]
    assert read_text('x,y\n1.500,"1,500"\n') == {"x": ("DOUBLE", [1.5]), "y": ("BIGINT", [1500])}
    with pytest.raises(DataError, match="decimal"):
        read_text("x,y\n1.500,a\n950,b\n")


def test_an_ambiguity_in_an_unused_column_does_not_matter(read_text):
    assert read_text("x;y;z\n1.500;01/02/03;Y\n", ["z"])["z"][1] == ["Y"]


def test_two_decimal_marks_in_one_column(column):
    with pytest.raises(DataError, match="decimal point and numbers with a decimal comma"):
        column("0.5", "0,5")
    with pytest.raises(DataError, match="contradict"):
        column("0.5", "1.500", decimal=",")


def test_a_misspelt_text_column(column):
    with pytest.raises(JobError, match="no column 'xx'"):
        column("1", text="xx")


@pytest.mark.parametrize(
    "cells",
    [
        ["2024-01-25", "2024-02-03"],
        ["2024/1/25", "2024/2/3"],
        ["25/01/2024", "03/02/2024"],
        ["1/25/2024", "2/3/2024"],
        ["25.01.2024", "2024-02-03"],
        ["25JAN2024", "3-Feb-2024"],
        ["January 25, 2024", "3 February 2024"],
        ["2024-01-25 00:00:00", "2024-02-03T00:00"],
    ],
    ids=" ".join,
)
def test_dates(column, cells):
    assert column(*cells, "NA") == ("DATE", [dt.date(2024, 1, 25), dt.date(2024, 2, 3), None])


def test_times_are_kept(column):
    expected = [dt.datetime(2024, 1, 25, 14, 30), dt.datetime(2024, 2, 3, 1, 2, 3, 500_000)]
    assert column("1/25/2024 2:30 PM", "2024-02-03T01:02:03.5") == ("TIMESTAMP", expected)


@pytest.mark.parametrize(
    ("cell", "order", "expected"),
    [
        ("01/02/03", "dmy", dt.date(2003, 2, 1)),
        ("01/02/03", "mdy", dt.date(2003, 1, 2)),
        ("01/02/03", "ymd", dt.date(2001, 2, 3)),
        ("01/02/2024", "dmy", dt.date(2024, 2, 1)),
        ("01.02.20", "dmy", dt.date(2020, 2, 1)),
        ("05-Jan-99", "dmy", dt.date(1999, 1, 5)),
    ],
)
def test_an_ambiguous_date_needs_the_setting(column, cell, order, expected):
    with pytest.raises(DataError, match=f"column 'x' .* date_order = \"{order}\""):
        column(cell)
    assert column(cell, date_order=order) == ("DATE", [expected])


def test_dates_that_contradict_the_setting(column):
    with pytest.raises(DataError, match="do not exist"):
        column("25/01/2024", date_order="mdy")


def test_a_short_year_that_reads_one_way(column):
    assert column("1/25/24", "2/3/99") == ("DATE", [dt.date(2024, 1, 25), dt.date(1999, 2, 3)])
    with pytest.raises(DataError, match="1969–2068"):
        column("1/25/67")


@pytest.mark.parametrize(
    "text", ['y,x\n"1,2","1,500"\n3,900\n', "y;x\n250.1;1.523\n401.9;900\n"], ids=repr
)
def test_codes_in_another_column_do_not_settle_thousands(read_text, text):
    with pytest.raises(DataError, match="decimal"):
        read_text(text, ["x"])


def test_lists_of_codes_are_not_merged_as_numbers(column):
    assert len(set(column("1,1", "1,10", roles=Roles(labels=["x"]))[1])) == 2
