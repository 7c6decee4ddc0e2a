"""docs/reference/tables.md is made from the outputs' declarations. Run this file to remake it."""

import re
from collections import Counter, defaultdict
from functools import cache
from pathlib import Path

import pytest

from emfit.etl.models import MODELS, parse_analysis

PAGE = Path(__file__).resolve().parents[2] / "docs/reference/tables.md"
HEAD = """# Tables and columns

[Result tables](results.md) explains how to read these. `python tests/docs/test_tables_page.py`
generates this page from the sentences that are also stored in `emfit_columns`.

A name in capitals stands for columns of your own. `VARIABLE` is each variable, and a latent model's
truth or reports. Models and keys in *italics* say when the table, columns or meaning after them
apply.

## Common columns
"""
# A latent model's truth and reports are variables like any other.
ALIASES = re.compile("CATEGORY|TRUTH|OTHER_REPORT|REPORT")
MAJORITY = " A record has the truth if a majority of its reports gives one level."
COMMON_FROM = 3  # tables

EVERY_MODEL = {"trace": {"trace": True}, "covariance": {"covariance": True}}
COUNTS = {
    **EVERY_MODEL,
    "weight": {"weight": "WEIGHT"},
    "psu` or `replicates": {"weight": "WEIGHT", "psu": "UNIT"},
    "simulate_rows": {"simulate_rows": True},
    "totals": {"totals": True},
    "probabilities": {"probabilities": True},
    "compare": {"by": "GROUP", "compare": [{"over": "GROUP", "to": "trend"}]},
}
EFFECTS = {
    "outcome": "OUTCOME",
    "effects": {"exposure": "CATEGORY", "baseline": 1, "outcome": "OUTCOME"},
}
TABLES = {
    **COUNTS,
    "imputation": {"imputation": "LINKAGE"},
    "measures": {"measures": "MEASURE"},
    "margins": {"margins": "CATEGORY"},
    "population": {"population": {"source": "p", "count": "PEOPLE"}},
    "outcome": {"outcome": "OUTCOME"},
    "numeric": {"numeric": "NUMBER"},
    "auxiliary": {"auxiliary": "AUXILIARY"},
    "effects": EFFECTS,
    "adjust` or `within": {**EFFECTS, "effects": {**EFFECTS["effects"], "adjust": "ADJUSTER"}},
    "within": {**EFFECTS, "effects": {**EFFECTS["effects"], "within": "MODIFIER"}},
    "outcome` and `probabilities": {"outcome": "OUTCOME", "probabilities": True},
}
# For each model: its least settings, and those that each key adds to them.
EXAMPLES = {
    "crosstab": (
        {"variables": "CATEGORY"},
        {
            **TABLES,
            "terms` or `impossible": {"terms": [["CATEGORY"]]},
            "tilt": {**EFFECTS, "tilt": {"variable": "CATEGORY", "level": 1, "odds": 2}},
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
    "latent": (
        {"reports": ["REPORT", "OTHER_REPORT"], "truth": "TRUTH", "variables": "CATEGORY"},
        {key: more for key, more in TABLES.items() if key != "trace"}
        | {"accuracy_by": {"accuracy_by": "CATEGORY"}},
    ),
    "link": (
        {"id": "ID", "to": {"source": "t", "id": "OTHER_ID"}, "block": {"day": "exact"}},
        {key: more for key, more in EVERY_MODEL.items() if key in ("history", "partition")},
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


def declarations():
    """Each model's tables, with the key that first gives the table, and each of its columns."""
    for model in MODELS:
        tables, columns = {}, defaultdict(dict)
        for key, analysis in analyses(model):
            leading = analysis.leading_columns()
            for suffix, output in analysis.outputs.items():
                first = tables.setdefault(suffix, (output.description, key))[1]
                for column in (each for each in output.columns if each not in leading):
                    meaning = ALIASES.sub("VARIABLE", column.description.replace(MAJORITY, ""))
                    entry = (meaning.replace("|", "\\|"), key * (key != first))
                    columns[suffix].setdefault(ALIASES.sub("VARIABLE", column.name), entry)
        for suffix, entry in tables.items():
            yield suffix, model, entry, columns[suffix]


@cache
def tables():
    """By suffix: each model's description and key, and the same for each column."""
    found = defaultdict(lambda: ({}, defaultdict(dict)))
    for suffix, model, entry, columns in declarations():
        found[suffix][0][model] = entry
        for name, each in columns.items():
            found[suffix][1][name][model] = each
    return found


def common_columns():
    uses = Counter(
        pair
        for _, columns in tables().values()
        for name, entries in columns.items()
        for pair in dict.fromkeys((name, meaning) for meaning, _ in entries.values())
    )
    common = {}
    for (name, meaning), count in uses.most_common():
        if count >= COMMON_FROM:
            common.setdefault(name, meaning)
    return common


def when(entries, models):
    """In italics: which of `models` have this, and the key that it needs."""
    keys = dict.fromkeys(f"`{key}`" for _, key in entries.values() if key)
    words = [", ".join(entries)] * (len(entries) < len(models))
    if keys:
        is_always = all(key for _, key in entries.values())
        whose = "" if is_always else " in " + ", ".join(m for m, (_, k) in entries.items() if k)
        words.append(f"with {' or '.join(keys)}{whose}")
    return f"*{', '.join(words)}:*" if words else ""


def meanings(entries, usual=None):
    """The first meaning, and then those that other models give instead."""
    models = defaultdict(list)
    for model, (meaning, _) in entries.items():
        models[meaning].append(model)
    first = usual if usual in models else next(iter(models))
    others = [f"*{', '.join(each)}:* {text}" for text, each in models.items() if text != first]
    return " ".join([first] * (first != usual) + others)


def table(rows):
    return ["\n".join(["| Column | Meaning |", "|---|---|", *rows])] if rows else []


def section(suffix, written, columns, common):
    """A condition stands once, above all the columns that have it."""
    names, rows = defaultdict(list, {"": []}), defaultdict(list, {"": []})
    for name, entries in columns.items():
        condition = when(entries, written)
        if common.get(name) in (meaning for meaning, _ in entries.values()):
            names[condition].append(f"`{name}`")
        if text := meanings(entries, common.get(name)):
            rows[condition].append(f"| `{name}` | {text} |")
    yield f"## `NAME_{suffix}`"
    yield " ".join(filter(None, [when(written, MODELS), meanings(written)]))
    if lists := [f"{key} {', '.join(each)}".strip() for key, each in names.items() if each]:
        yield f"Common columns: {'; '.join(lists)}."
    yield from table([x for key, each in rows.items() for x in [f"| {key} ||"] * bool(key) + each])


def page():
    common = common_columns()
    blocks = table([f"| `{name}` | {meaning} |" for name, meaning in common.items()])
    for suffix, (written, columns) in tables().items():
        blocks += section(suffix, written, columns, common)
    return HEAD + "\n" + "\n\n".join(blocks) + "\n"


@pytest.mark.parametrize("model", MODELS)
def test_the_examples_switch_on_every_part(model):
    examples = [analysis for _, analysis in analyses(model)]
    for at, part in enumerate(examples[0].add_ons):
        assert any(part in each.parts() for each in examples), f"add-on {at}"


def test_the_page_leaves_out_no_column_and_no_meaning():
    head, *parts = page().split("\n## `NAME_")
    sections = dict(part.split("`", 1) for part in parts)
    for suffix, _, (about, _), columns in declarations():
        assert about in sections[suffix]
        for name, (meaning, _) in columns.items():
            assert f"`{name}`" in sections[suffix]
            assert meaning in sections[suffix] or f"| `{name}` | {meaning} |" in head


def test_the_page_is_current():
    assert PAGE.read_text(encoding="utf-8") == page(), f"Run: python {__file__}"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
