"""Each message's remedy, followed as printed, leads to a finished run with the right answer."""

import re
import shlex

import pandas as pd
import pytest

from support.jobs import emfit

pytestmark = pytest.mark.slow


def lines(header, *parts):
    """Each of `parts` is a line and the number of times that it stands."""
    return header + "\n" + "".join(f"{line}\n" * times for line, times in parts)


def numbered(header, *parts):
    rows = lines("", *parts).splitlines()[1:]
    return f"id,{header}\n" + "".join(f"{at},{row}\n" for at, row in enumerate(rows, 100))


def stacked(*copies):
    return "copy,v\n" + "".join(f"{at},{cell.strip()}\n" for at, each in copies for cell in each)


CLEAN = numbered("v,w", ("Y,a", 15), ("Y,b", 15), ("N,a", 5), ("N,b", 5))
COUNTS = "notes,g,v,k\n,a,Y,20\n,a,N,4\nTotal,a,,27\n,b,Y,10\n,b,N,6\nTotal,b,,16\nTotal,,,43\n"
# Every case has the share 0.75 for Y, or for 1. Each gives the file, the options and n.
CASES = {
    "phrases in two variables": (
        numbered(
            "v,w",
            *[("Y,a", 15), ("Y,b", 15), ("N,a", 5), ("N,b", 5)],
            ("Belt Use Unknown,Don’t know", 10),
            ("(blank),Data missing or out of range", 10),
            ("Not applicable,a", 3),
        ),
        "w",
        60,
    ),
    "7 beside 9": (lines("v", ("1", 30), ("2", 4), ("5", 6), ("7", 2), ("9", 2)), "", 44),
    "a spreadsheet's error": (lines("v", ("1", 30), ("2", 10), ("#REF!", 2)), "", 42),
    "a second row of names": (CLEAN.replace("\n", "\n,Response,Response\n", 1), "", 40),
    "a note under the table": (CLEAN + "Note: synthetic,,\nAsk before use,,\n", "", 40),
    "short notes under the table": (CLEAN + "Synthetic\nMay\n", "", 40),
    "a closing total": (CLEAN + "Total,,\n", "", 40),
    "a total and notes": (CLEAN + "Total,,\n\nSource: none\n", "", 40),
    "inexact totals": (COUNTS, "--count k", 40),
    "totals and notes": (COUNTS + '"---"\n"Synthetic"\n"---"\n', "--count k", 40),
    "a spreadsheet's subtotals": (
        "g,v,k\nKent,Y,20\nKent,N,4\nKent Total,,24\nYork,Y,10\nYork,N,6\nYork Total,,16\n",
        "--count k",
        40,
    ),
    "margins of two variables": (
        "v,w,k\nY,a,20\nY,b,10\nN,a,4\nN,b,6\nAll,a,24\nAll,b,16\nY,All,30\nN,All,10\nAll,All,40\n",
        "w --count k",
        40,
    ),
    "both sexes": (
        "sex,v,k\nF,Y,20\nF,N,4\nM,Y,10\nM,N,6\nBoth sexes,Y,31\nBoth sexes,N,11\n",
        "--count k",
        40,
    ),
    "copy 0": (stacked((0, "YY N"), (1, "YYYN"), (2, "YYYN")), "--imputation copy", 4),
}


@pytest.mark.parametrize("case", CASES)
def test_following_the_remedy(tmp_path, case):
    content, options, n = CASES[case]
    (tmp_path / "a.csv").write_text(content, encoding="utf-8")
    command = ["crosstab", tmp_path / "a.csv", "v", *options.split(), "--out", tmp_path / "out"]
    refused = emfit(*command)
    assert refused.code == 3
    remedy = re.search(r"that is: (.*)|\((--[\w-]+ \d+)\)", refused.err)
    finished = emfit(*command, *shlex.split(remedy[1] or remedy[2]))
    assert finished.code == 0, finished.err
    estimates = pd.read_csv(tmp_path / "out" / "a_estimates.csv", dtype={"v": str})
    assert estimates.query("v in ('Y', '1')")["estimate"].sum() == pytest.approx(0.75)
    assert pd.read_csv(tmp_path / "out" / "a_fit.csv")["n"].tolist() == [n]


def test_the_lines_can_be_pasted_into_a_job(project):
    (project.folder / "a.csv").write_text(CASES["phrases in two variables"][0], encoding="utf-8")
    job = "[analysis.x]\nmodel = 'crosstab'\nsource = 'a.csv'\nvariables = ['v', 'w']\n"
    project.succeed(job + "\n".join(re.findall("(?m)^  .*", project.run(job).err)))
    assert project.table("x_fit")["n"].tolist() == [60]


def test_one_message_for_the_variables_of_a_t_model(tmp_path):
    rows = [(f"{40 + n % 17},{20 + n % 11}", 1) for n in range(60)]
    (tmp_path / "a.csv").write_text(lines("x,y", *rows, ("999,25", 3), ("45,Refused", 2)))
    command = ["impute", tmp_path / "a.csv", "x", "y", "--out", tmp_path / "b.csv"]
    remedy = re.search("that is: (.*)", emfit(*command).err)[1]
    assert emfit(*command, *shlex.split(remedy)).code == 0
    assert pd.read_csv(tmp_path / "b.csv")["x"].max() < 60
