from pathlib import Path

import pytest

from emfit.etl import JobError
from emfit.etl.models import parse_analysis
from emfit.etl.outputs.declaration import Role
from emfit.etl.publish import settings_hash

SETTINGS = {
    "crosstab": {
        "source": "r",
        "by": ["g"],
        "confidence": 0.9,
        "trace": True,
        "method": "em",
        "unknown": ["U"],
        "codes": {"a": {"levels": ["N", "Y"], "unknown": [9]}},
        "simulate": 10,
        "weight": "w",
        "psu": "u",
        "variables": ["a", "b"],
        "count": "k",
        "imputation": "m",
        "id": ["i"],
        "measures": ["x"],
        "add": 0.5,
        "reference": "a",
        "positive": "Y",
        "margins": ["a"],
        "terms": [["a"], ["b"]],
        "tilt": {"variable": "a", "level": "N", "odds": [2]},
        "standard_errors": True,
    },
    "diary": {
        "source": "c",
        "by": ["g"],
        "unknown": ["U"],
        "weight": "w",
        "roster": "r",
        "respondent": "i",
        "frequency": "f",
        "subject": "s",
        "classes": {"weekly": 7},
        "window_days": 7,
        "arrivals": "random",
        "rate_days": 7,
        "universe": 100,
    },
    "t": {
        "source": "r",
        "seed": 1,
        "variables": ["a", "b"],
        "id": ["i"],
        "unknown": [9],
        "real": [99],
        "transform": "log",
        "df": 4,
        "method": "sem",
        "burn_in": 10,
        "copies": 2,
    },
}


def parsed(model, **more):
    return parse_analysis({"model": model, **SETTINGS[model], **more}, "here")


@pytest.mark.parametrize(
    ("model", "stored"),
    [
        ("crosstab", "f43a981916e26d0db0913e82eed738293df46520a17e7e31162188fa62943eb6"),
        ("diary", "a5a0d9b67cea3283cdcd981467f0c07e62e2e07025a05769aae5198f7447ab37"),
        ("t", "86dcd0b8bd45155df91b4d5b3d38901a6abfa79f7121865181fecfc765e5bf99"),
    ],
)
def test_settings_hash_as_in_the_ledgers_of_release_0_1(model, stored):
    assert settings_hash(parsed(model), Path()) == stored


@pytest.mark.parametrize(
    ("model", "groups"), [("crosstab", ["g"]), ("diary", ["g", "s"]), ("t", [])]
)
def test_tables_are_known_without_data(model, groups):
    outputs = parsed(model).outputs
    assert list(outputs)[:2] == ["fit", "estimates"]
    for output in outputs.values():
        assert output.names(Role.GROUP) == (groups if output.grouped else [])
        assert all(each.description.endswith(".") for each in [output, *output.columns])


def test_tables_of_records_say_so():
    outputs = parsed("t").outputs
    assert [name for name in outputs if outputs[name].holds_records] == [
        "imputed",
        "completed",
        "draws",
    ]


@pytest.mark.parametrize("name", ["Status", "odds", "avg_x", "run_id", "margin", "aic"])
def test_a_column_of_any_declared_table_collides(name):
    with pytest.raises(JobError, match=f"(?i)'{name}' would stand twice"):
        parsed("crosstab", by=[name])
