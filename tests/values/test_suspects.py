import numpy as np
import pandas as pd
import pytest

from emfit.etl import crosstab, impute
from emfit.etl.errors import DataError, redacted, revealed
from emfit.etl.values.codes import Codebook, Codes
from emfit.etl.values.suspects import find_suspects

DOUBT = "Helmet, Unknown if DOT-Compliant"


def uncoded(name):
    return Codebook(name, Codes(), (), match_case=False)


@pytest.mark.parametrize(
    "marker", ["Unk.", "Don’t know", "(Missing)", "9 = Refused", "NOT_REPORTED", "#VALUE!", "N/A"]
)
def test_a_marker_in_any_dress(marker):
    assert list(find_suspects(uncoded("x"), {"Yes": 50, "No": 50, marker: 1}).found) == [marker]


@pytest.mark.parametrize(
    "answer", ["None", "Not worn", "Asthma, unspecified", "Dunkirk", "Other", "Blank cartridge"]
)
def test_an_answer_is_no_suspect(answer):
    assert not find_suspects(uncoded("x"), {"Yes": 50, "No": 50, answer: 20}).found


def test_the_lines_to_paste():
    found = find_suspects(uncoded("Belt use"), {1: 40, 2: 30, 7: 2, 9: 5, "Not Applicable": 3})
    assert [revealed(str(line)) for line in found.lines] == [
        'codes."Belt use".unknown = [7, 9]',
        'codes."Belt use".exclude = ["Not Applicable"]',
    ]


def test_a_rare_phrase_stays_out_of_logs():
    (line,) = find_suspects(uncoded("x"), {"Y": 50, "N": 50, "unknown, ask Ann Lee": 1}).lines
    assert ("Ann" in revealed(str(line)), "Ann" in redacted(str(line))) == (True, False)


@pytest.mark.parametrize(
    "settings",
    [
        {"real": DOUBT},
        {"real": {"x": DOUBT}},
        {"codes": {"x": {"real": DOUBT}}},
        {"codes": {"x": {"levels": ["None", DOUBT]}}},
    ],
    ids=["for all", "by name", "in codes", "levels"],
)
def test_a_true_answer_can_be_settled(settings):
    found = crosstab(pd.DataFrame({"x": ["None", DOUBT]}), "x", **settings)
    assert set(found.estimates["x"]) == {"None", DOUBT}


def test_a_code_that_matches_no_row_is_remarked_on():
    frame = pd.DataFrame({"x": ["Worn", "None", "Pedestrian"] * 10, "y": ["a", "b", "U"] * 10})
    found = crosstab(frame, ["x", "y"], unknown="U", codes={"x": {"exclude": "Pedestrain"}})
    (note,) = found.notes
    assert "'Pedestrain'" in note
    assert "Did you mean 'Pedestrian'?" in note


@pytest.mark.parametrize("name", ["belt", "site"])
@pytest.mark.parametrize(
    ("labels", "is_noted"),
    [({"n": "no", "Yse": "yes"}, True), ({"N": "no", "Y": "yes", "X": "absent"}, False)],
)
def test_a_misspelt_label_is_remarked_on(name, labels, is_noted):
    frame = pd.DataFrame({"belt": ["N", "Y"] * 20, "site": ["N"] * 20 + ["Y"] * 20})
    notes = crosstab(frame, "belt", by="site", codes={name: {"labels": labels}}).notes
    said = f"codes.{name}.labels has 'Yse', which is not a level here, and has no label for 'Y'."
    assert [said in note for note in notes] == [True] * is_noted


def test_an_empty_variable_is_named():
    frame = pd.DataFrame({"a": ["Y", "N"], "b": [None, None]})
    with pytest.raises(DataError, match="'b' is empty"):
        crosstab(frame, ["a", "b"], codes={"b": {"levels": ["N", "Y"]}})


def copies(*sizes, gaps=(), first=0):
    parts = [
        pd.DataFrame({"copy": at, "x": np.arange(size) % 7 + 10.0})
        for at, size in enumerate(sizes, first)
    ]
    for part, count in zip(parts, gaps, strict=False):
        part.loc[: count - 1, "x"] = np.nan
    return pd.concat(parts, ignore_index=True)


@pytest.mark.parametrize("model", [crosstab, impute])
@pytest.mark.parametrize(
    ("stack", "message"),
    [
        (copies(100, 100, 100, gaps=[30]), r"skip_rows.copy = \[0\]"),
        (copies(100, 100, 100, gaps=[30], first=1), r"skip_rows.copy = \[1\]"),
        (copies(100, 30, 30, gaps=[30]), "just the incomplete rows"),
        (copies(400, 400, 400, 60, first=1), r"skip_rows.copy = \[4\]"),
    ],
    ids=["copy 0", "numbered from 1", "incomplete rows only", "cut short"],
)
def test_a_stack_that_is_not_of_whole_imputed_copies(model, stack, message):
    with pytest.raises(DataError, match=message):
        model(stack, "x", imputation="copy")


def test_linkages_may_differ_and_start_at_zero():
    found = crosstab(copies(110, 96, 101, gaps=[24, 17, 20]), "x", imputation="copy")
    assert found.fit["n"].tolist() == [pytest.approx(307 / 3)]


@pytest.mark.parametrize(
    "keys",
    [
        {"variables": "x", "outcome": "age"},
        {"variables": "age", "codes": {"age": {"ranges": {"young": [0, 50], "old": [50, 120]}}}},
        {"variables": ["age", "size"], "df": 8},
    ],
)
def test_one_record_in_every_linkage_does_not_pass_for_a_code(keys):
    random = np.random.default_rng(0)
    people = pd.DataFrame({"age": random.integers(16, 85, 200), "size": random.normal(size=200)})
    people = people.assign(x=np.where(people.index % 2, "Y", "N"))
    model = impute if "df" in keys else crosstab

    def stacked(nineties):
        ages = people.age.mask(people.index < nineties, 99)
        return pd.concat(people.assign(age=ages, copy=at) for at in range(10))

    assert model(stacked(1), imputation="copy", **keys).fit.n[0] == 200
    with pytest.raises(DataError, match="'age' holds 99 in 6 rows"):
        model(stacked(6), imputation="copy", **keys)
