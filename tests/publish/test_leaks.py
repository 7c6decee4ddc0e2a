"""No source value reaches the ledger, a log or an export of the ledger, wherever it strays."""

import json
import logging
import re
from unittest.mock import patch

import pandas as pd
import pytest

from emfit.errors import InputError
from emfit.etl import crosstab
from emfit.etl.errors import DataError, harmless, listed
from emfit.etl.models.crosstab.analysis import CrosstabAnalysis
from support.jobs import emfit
from support.warehouse import HELMET, on

SECRETS = ("Quill", "4471902")
STRAY = "Ada Quill 4471902"
SIZE = 60

CROSSTAB = 'model = "crosstab"\nvariables = ["police", "ems"]\n'
T = 'model = "t"\nid = "id"\nvariables = ["days", "n"]\n'
DIARY = """model = "diary"\nroster = "roster.csv"\nrespondent = "id"\nfrequency = "often"
window_days = 7\nclasses = { weekly = 7, monthly = 28 }\narrivals = "regular"\n"""
LATENT = 'model = "latent"\nreports = ["police", "ems", "site"]\n'
LEVELS = "codes.police.levels = ['Y', 'N']"
RANGES = "codes.days.ranges = { a = [0, 3], b = [3, 99] }"
BASELINE = 'by = "site"\ncompare = [{ over = "site", baseline = "z" }]'

# The keys of an analysis, the column that holds the strays, and the strays.
CASES = {
    "undeclared level": (CROSSTAB + LEVELS, "police", [STRAY]),
    "level": (CROSSTAB, "police", [STRAY]),
    "long level": (CROSSTAB, "police", [f"{STRAY} {'and so on ' * 9}{STRAY}"]),
    "group": (CROSSTAB + 'by = "site"\noverall = true', "site", [STRAY]),
    "t group": (T + 'by = "site"', "site", [STRAY]),
    "marker phrase": (CROSSTAB, "police", [f"unknown, ask {STRAY}"]),
    "merged levels": (CROSSTAB, "police", [STRAY, STRAY.upper()]),
    "merged groups": (CROSSTAB + 'by = "site"', "site", [STRAY, STRAY.upper()]),
    "positive": (CROSSTAB + 'reference = "ems"\npositive = "Z"', "ems", [STRAY]),
    "range": (CROSSTAB.replace("ems", "days") + RANGES, "days", ["4471902"]),
    "count": (CROSSTAB + 'count = "n"', "n", [STRAY]),
    "weight": (CROSSTAB + 'weight = "n"', "n", [STRAY]),
    "measure": (CROSSTAB + 'measures = "days"', "days", [STRAY]),
    "stratum": (CROSSTAB + 'strata = "site"\npsu = "id"', "site", [STRAY]),
    "repeated id": (CROSSTAB + 'id = "id"', "id", [STRAY, STRAY]),
    "linkage": (CROSSTAB + 'imputation = "site"', "site", [STRAY]),
    "in every copy": (f'{CROSSTAB}imputation = "site"\n{LEVELS}', "police", ["Quill"] * 20),
    "baseline": (CROSSTAB + BASELINE, "site", [STRAY]),
    "text among numbers": (T, "days", [STRAY]),
    "outlying number": (T, "days", ["-4471902"] * 3),
    "t id": (T, "id", [STRAY, STRAY]),
    "level of one report": (LATENT.replace("site", "nurse"), "police", [STRAY]),
    "long level of one": (LATENT.replace("site", "nurse"), "ems", [f"{STRAY}\t{'and so on ' * 9}"]),
    "number in one report": (LATENT.replace("site", "nurse"), "ems", ["4471902"]),
    "no shared levels": (LATENT, "site", [STRAY]),
    "frequency": (DIARY, "often", [STRAY]),
    "respondent": (DIARY, "id", [STRAY]),
    "subject": (DIARY + 'subject = "site"', "site", [STRAY, STRAY.upper()]),
    "date": (DIARY + 'date = "day"\nstart = 2024-01-01', "day", [STRAY]),
}


def assert_no_leak(warehouse, caplog):
    """Returns the finished run."""
    caplog.set_level(logging.INFO, "emfit")
    # One run is shown in both ways, which halves the time of these tests.
    report = warehouse.attempt()
    with patch("emfit.etl.runner.run_job", return_value=report):
        finished, summary = (emfit("run", warehouse.path, flag) for flag in ("--json", "--detail"))
    assert finished.code in (0, 2, 3), finished.err
    ledger = str(warehouse.sql("SELECT * FROM emfit_runs"))
    shown = finished.out + finished.err + summary.out + summary.err + caplog.text + ledger
    assert [secret for secret in SECRETS if secret.lower() in shown.lower()] == []
    return finished


@on("sqlite")
@pytest.mark.parametrize("case", CASES)
def test_a_stray_cell(warehouse, caplog, case):
    keys, column, strays = CASES[case]
    rows = pd.DataFrame(
        [
            (at, "YN"[at % 2], "YN"[at % 3 % 2], 1 + at % 7, at * at % 7, "ab"[at % 5 % 2])
            for at in range(SIZE)
        ],
        columns=["id", "police", "ems", "n", "days", "site"],
        dtype=str,
    ).assign(often="weekly", day="2024-01-03", nurse=lambda rows: rows["police"])
    pd.DataFrame({"id": range(2 * SIZE)}).to_csv(warehouse.folder / "roster.csv", index=False)
    rows.loc[20 : 19 + len(strays), column] = strays
    rows.to_csv(warehouse.folder / "rows.csv", index=False)
    assert_no_leak(warehouse.write(f'[analysis.a]\nsource = "rows.csv"\n{keys}'), caplog)


@pytest.mark.parametrize(
    "word", [str, repr, json.dumps, str.casefold, lambda text: listed([text * 9])]
)
@pytest.mark.parametrize("stray", [STRAY, "O'Quill,\xa0Ada\n(4471902)", 4471902])
def test_a_message_that_takes_no_care_is_safe(monkeypatch, word, stray):
    quoted = word(str(stray))
    if "…" in quoted:
        stray = str(stray) * 9

    def careless(self, observed):
        raise InputError(f"The level {quoted} of police is odd, unlike {harmless('Solo')}.")

    monkeypatch.setattr(CrosstabAnalysis, "prepare", careless)
    common = [1, 2] if isinstance(stray, int) else ["Y", "N", "Solo", "police"]
    rows = pd.DataFrame({"police": [stray, *common, *common[:2] * 20]})
    with pytest.raises(DataError) as caught:
        crosstab(rows, "police")
    assert quoted in caught.value.details
    assert re.fullmatch(
        r"The level \W*<withheld>\W* of police is odd, unlike Solo\.", str(caught.value)
    )


@on("sqlite")
def test_a_reason_names_no_stray(warehouse, caplog):
    said = [("Y", "Y", "Y")] * 40 + [("N", "N", "N")] * 40 + [("Y", "N", "N"), ("N", "Y", "Y")] * 9
    strays = [(STRAY, "Y", "Y"), ("N", STRAY, "N"), ("Y", "Y", STRAY)]
    rows = pd.DataFrame(said + strays, columns=["police", "ems", "site"])
    rows.to_csv(warehouse.folder / "rows.csv", index=False)
    warehouse.write(f'[analysis.a]\nsource = "rows.csv"\n{LATENT}')
    assert "stands out as the level <withheld>" in assert_no_leak(warehouse, caplog).out


@on("sqlite")
def test_a_file_whose_first_row_is_a_record(warehouse, caplog):
    (warehouse.folder / "rows.csv").write_text(f"{STRAY},Y,N\n" + "Bo,Y,Y\n" * 5)
    warehouse.write(f'[analysis.a]\nsource = "rows.csv"\n{CROSSTAB}')
    assert assert_no_leak(warehouse, caplog).code


# Expressions on which each database quotes the cell, some in errors that it classes as bad SQL.
QUOTING = {
    "duckdb": ["CAST(police AS INTEGER)", "json_extract('{}', '$.[' || police)"],
    "sqlite": ["json_extract('{}', police)"],
    "postgresql": ["CAST(police AS INTEGER)", "current_setting(police)"],
    "mariadb": ["(SELECT police FROM riders)"],
}


def test_a_drivers_error(warehouse, caplog):
    warehouse.create("riders", "police VARCHAR(30), ems VARCHAR(5)", [(STRAY, "Y"), (STRAY, "N")])
    for expression in QUOTING[warehouse.kind]:
        source = f"SELECT {expression} AS police, ems, 1 AS n FROM riders"
        assert assert_no_leak(warehouse.write(HELMET.replace("riders", source)), caplog).code


@on("sqlite")
def test_the_value_is_in_the_details(warehouse):
    warehouse.with_riders().sql(f"INSERT INTO riders VALUES (2024, '{STRAY}', 'Y', 1)")
    error = warehouse.write(HELMET + LEVELS).attempt()["helmet"].error
    assert STRAY in error.details and "<1 value withheld>" in str(error)
