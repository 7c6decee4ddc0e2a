"""docs/reference/tables.md is made from the outputs' declarations. Run this file to remake it."""

from pathlib import Path

import pytest

from emfit.etl.models import MODELS, parse_analysis

PAGE = Path(__file__).resolve().parents[2] / "docs/reference/tables.md"
HEAD = """# Tables and columns

This page is generated from the declarations in the code: `python tests/docs/test_tables_page.py`.
The same sentences are in `emfit_columns` and in the database's comments.

Every table also starts with any partition and group columns, and ends with `run_id`. A name in
capitals stands for columns of your own. [Result tables](results.md) explains the roles.
"""

EVERY_MODEL = {"trace": {"trace": True}, "covariance": {"covariance": True}}
COUNTS = {
    **EVERY_MODEL,
    "weight": {"weight": "WEIGHT"},
    "simulate_rows": {"simulate_rows": True},
    "totals": {"totals": True},
    "compare": {"by": "GROUP", "compare": [{"over": "GROUP", "to": "trend"}]},
}
EFFECTS = {
    "outcome": "OUTCOME",
    "effects": {"exposure": "VARIABLE", "baseline": 1, "outcome": "OUTCOME"},
}
TABLES = {
    **COUNTS,
    "imputation": {"imputation": "LINKAGE"},
    "measures": {"measures": "MEASURE"},
    "margins": {"margins": "VARIABLE"},
    "outcome": {"outcome": "OUTCOME"},
    "effects": EFFECTS,
}
# For each model: its least settings, and those that each key adds to them.
EXAMPLES = {
    "crosstab": (
        {"variables": "VARIABLE"},
        {
            **TABLES,
            "terms` or `impossible": {"terms": [["VARIABLE"]]},
            "tilt": {**EFFECTS, "tilt": {"variable": "VARIABLE", "level": 1, "odds": 2}},
            "copies": {"copies": 1, "id": "ID"},
        },
    ),
    "diary": (
        {
            "roster": "r",
            "respondent": "ID",
            "frequency": "FREQUENCY",
            "classes": {"weekly": 7},
            "window_days": 7,
        },
        COUNTS,
    ),
    "t": (
        {"variables": "VARIABLE", "id": "ID"},
        {**EVERY_MODEL, "imputation": {"imputation": "LINKAGE"}, "copies": {"copies": 1}},
    ),
}


def analyses(model):
    least, keys = EXAMPLES[model]
    for key, more in {"": {}, **keys}.items():
        yield key, parse_analysis({"model": model, "source": "s", **least, **more}, model)


def section(model):
    tables, columns = {}, {}
    for key, analysis in analyses(model):
        leading = analysis.leading_columns()
        for suffix, output in analysis.outputs.items():
            tables.setdefault(suffix, (output, key))
            known, place = columns.setdefault(suffix, {}), -1.0
            for column in (each for each in output.columns if each not in leading):
                needs = key if key != tables[suffix][1] else ""
                # A column that a key adds stands just after the one before it.
                step = 0.001 if needs else 1
                place = known.setdefault(column.name, (place + step, column, needs))[0]
    yield f"\n## {model}"
    for suffix, (output, key) in tables.items():
        yield f"\n### `NAME_{suffix}` of {model}\n"
        yield output.description + f" It is written with `{key}`." * bool(key)
        yield "\n| Column | Role | Meaning |\n|---|---|---|"
        for _, column, needs in sorted(columns[suffix].values(), key=lambda entry: entry[0]):
            meaning = column.description.replace("|", "\\|") + f" With `{needs}`." * bool(needs)
            yield f"| `{column.name}` | {column.role} | {meaning} |"


def page():
    return HEAD + "\n".join(line for model in MODELS for line in section(model)) + "\n"


@pytest.mark.parametrize("model", MODELS)
def test_the_examples_switch_on_every_part(model):
    examples = [analysis for _, analysis in analyses(model)]
    for at, _ in enumerate(examples[0].parts()):
        assert any(list(each.parts()[at].outputs(each)) for each in examples), f"part {at}"


def test_the_page_is_current():
    assert PAGE.read_text(encoding="utf-8") == page(), f"Run: python {__file__}"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
