from pathlib import Path

import pytest

from emfit.etl import JobError
from emfit.etl.models import parse_analysis
from emfit.etl.outputs.declaration import Role
from emfit.etl.publish.ledger import settings_hash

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


OF_ALL = {
    "source": "r", "by": ["g"], "match_case": True, "confidence": 0.9, "seed": 3,
    "covariance": True, "history": True, "skip_rows": {"z": 1}, "check_totals": False,
}  # fmt: skip
OF_COUNTS = OF_ALL | {
    "tolerance": 1e-5, "max_iterations": 9, "unknown": "U", "real": [9], "simulate": 9,
    "simulate_rows": True, "weight": "w", "psu": "u", "strata": "s", "fpc": "p",
    "single_unit": "centre", "subsample": True, "overall": True,
    "compare": {"over": "g", "to": "previous"}, "totals": True, "probabilities": True,
}  # fmt: skip
OF_TABLES = OF_COUNTS | {
    "codes": {"a": {"unknown": [8]}, "b": {"label": "B"}}, "variables": ["a", "b"], "count": "k",
    "imputation": "m", "id": "i", "measures": "x", "margins": "a", "outcome": "y",
    "effects": {"exposure": "a", "baseline": "N", "outcome": "y"},
}  # fmt: skip
# As many keys as go together, since their order is part of the hash.
MANY_KEYS = {
    "crosstab": OF_TABLES | {
        "add": 0.5, "prior": 0.1, "reference": "a", "positive": "Y", "terms": [["a", "b"]],
        "impossible": {"a": "N", "b": "N"}, "tilt": {"variable": "a", "level": "N", "odds": 2},
        "standard_errors": True,
    },
    "latent": OF_TABLES | {
        "reports": ["c", "d"], "truth": "t", "classes": 2, "dependent": ["c", "d"], "starts": 3,
    },
    "diary": OF_COUNTS | {
        "trace": True, "method": "em", "codes": {"f": {"unknown": [8]}}, "roster": "o",
        "respondent": "i", "frequency": "f", "subject": "c", "classes": {"w": 7}, "window_days": 7,
        "arrivals": "random", "detection": {"w": 0.5}, "rate_days": 7, "universe": 9, "date": "d",
        "start": "e", "wave": "v",
    },
    "t": OF_ALL | {
        "trace": True, "variables": ["a", "b"], "id": "i", "unknown": [9], "real": [99],
        "transform": "log", "df": 4, "method": "mcem", "burn_in": 10, "iterations": 20,
        "samples": 3, "copies": 2, "draws": "model", "bounds": {"a": [1, 9]}, "imputation": "m",
    },
}  # fmt: skip


@pytest.mark.parametrize(
    ("model", "stored"),
    [
        ("crosstab", "659ec4988c97b9f23e4cdd5a38f75e584e8e5e84e7dce8595516e7656a7ce8e3"),
        ("latent", "c1495fb70bf023ea97d98dab8c152b9c299d7777066404c09d63c73ecc3b347d"),
        ("diary", "920625b6c3c884188525b086c9f5d1e4a70ca027d1d36ce6d153a2a04f03d1d5"),
        ("t", "b8205b82c3eefd4f7670769d33f384568346d5b4dc5531fcc045763bf575c374"),
    ],
)
def test_settings_hash_as_in_the_ledgers_of_release_0_2(model, stored):
    analysis = parse_analysis({"model": model, **MANY_KEYS[model]}, "here")
    assert settings_hash(analysis, Path()) == stored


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
