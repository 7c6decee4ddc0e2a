"""The commands' options and Python's typed keywords are made from the settings' fields.

Run this file to remake etl/cli/flags.json and etl/keywords.py. They are made ahead of time because
importing the settings makes `--help` six times as slow, and type checkers run no code.
"""

import inspect
import json
import re
from functools import cache
from pathlib import Path

import pytest

from emfit import etl
from emfit.etl.job.schema import job_schema
from emfit.etl.models import MODELS
from emfit.etl.models.table.effect_settings import EffectSettings
from emfit.etl.sources.files.file_source import FileSource
from emfit.etl.validation import Flag

ETL = Path(__file__).resolve().parents[2] / "etl"
HEAD = '''"""The keys of each model as typed keyword arguments, for an editor to complete and check.

Do not edit: `python tests/docs/test_generated_keys.py` makes this file from the settings' fields.
"""

import datetime
from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypedDict

Names = str | Sequence[str]
Code = str | bool | float | datetime.date
Codes = Code | Sequence[Code]
Keys = Mapping[Any, Any]  # a table of the job file
'''
TYPES = {"string": "str", "integer": "int", "number": "float", "boolean": "bool"}
ALIASES = {
    r"str \| (bool \| )?int \| float( \| datetime.date)?": "Code",
    r"Sequence\[Code\] \| Code": "Codes",
    r"Sequence\[str\] \| str|str \| Sequence\[str\]": "Names",
}
# Each class has the keywords that its models share, and extends the last one that covers them.
CLASSES = {
    "_Keywords": [*MODELS],
    "_CountKeywords": ["crosstab", "latent", "diary"],
    "_TableKeywords": ["crosstab", "latent"],
    **{f"{model.title()}Keywords": [model] for model in MODELS},
}
JOB_FILES_ALONE = {"source", "model", "history", "partition", "max_drop"}


@cache
def schemas():
    return {name: table["properties"] for name, table in job_schema()["$defs"].items()}


def branches(value):
    """The kinds of value that a key's JSON Schema allows."""
    if "anyOf" not in value:
        return [value]
    return [each for inner in value["anyOf"] for each in branches(inner)]


def choices(value):
    return value.get("enum") or ([value["const"]] if "const" in value else [])


def annotation(value):
    def one(each):
        if choices(each):
            return f"Literal[{', '.join(map(repr, choices(each)))}]".replace("'", '"')
        if "$ref" in each or each["type"] == "object":
            return "Keys"
        if each["type"] == "array":
            return f"Sequence[{annotation(each['items'])}]"
        return "datetime.date" if each.get("format") == "date" else TYPES[each["type"]]

    text = " | ".join(dict.fromkeys(map(one, branches(value))))
    for pattern, alias in ALIASES.items():
        text = re.sub(pattern, alias, text)
    return text


def keywords_of(model):
    settings = MODELS[model]()
    named = inspect.signature(getattr(etl, "impute" if model == "t" else model)).parameters
    return [
        f"    {key}: {annotation(schemas()[settings.__name__][key])}"
        + (" | None" if field.default is None else "")
        for key, field in settings.model_fields.items()
        if key not in {*named, *JOB_FILES_ALONE}
    ]


def keywords():
    waiting = {model: keywords_of(model) for model in MODELS}
    bases, blocks = dict.fromkeys(MODELS, "TypedDict"), [HEAD]
    for name, models in CLASSES.items():
        own = [line for line in waiting[models[0]] if all(line in waiting[x] for x in models)]
        blocks.append("\n".join([f"class {name}({bases[models[0]]}, total=False):", *own, ""]))
        for model in models:
            bases[model], waiting[model] = name, [x for x in waiting[model] if x not in own]
    return "\n\n".join(blocks)


def kind(value, metavar):
    """How the option's text is read: a key of `_KINDS` in etl/cli/option_groups.py."""
    types = {each.get("type") for each in branches(value)}
    if "string" not in types:
        return next(each for each in ("boolean", "number", "integer") if each in types)
    if "array" in types:
        return "names" if metavar.endswith("S") else "texts"
    return "value" if "number" in types else "text"


def flags_of(settings, can_require):
    fields = settings.model_fields
    marked = {key: x for key in fields for x in fields[key].metadata if isinstance(x, Flag)}

    def as_option(quoted):
        return f"--{quoted[1].replace('_', '-')}" if quoted[1] in marked else quoted[1]

    for key, flag in marked.items():
        value = schemas()[settings.__name__][key]
        yield {
            "key": key,
            "kind": kind(value, flag.metavar),
            "metavar": flag.metavar or "|".join(choices(branches(value)[0])),
            "required": can_require and fields[key].is_required(),
            "help": re.sub("`(.*?)`", as_option, fields[key].description),
        }


def flags():
    tables = {model: load() for model, load in MODELS.items()}
    blocks = []
    for name, settings in (tables | {"effect": EffectSettings, "file": FileSource}).items():
        rows = ",\n".join(f"  {json.dumps(each)}" for each in flags_of(settings, name in MODELS))
        blocks.append(f'"{name}": [\n{rows}\n]')
    return "{" + ",\n".join(blocks) + "}\n"


FILES = {"cli/flags.json": flags, "keywords.py": keywords}


@pytest.mark.parametrize("name", FILES)
def test_the_file_is_current(name):
    assert (ETL / name).read_text(encoding="utf-8") == FILES[name](), f"Run: python {__file__}"


def test_every_file_setting_has_an_option():
    keys = {each["key"] for each in flags_of(FileSource, can_require=False)}
    assert keys == set(FileSource.model_fields) - {"path"}


if __name__ == "__main__":
    for name, text in {name: make() for name, make in FILES.items()}.items():
        (ETL / name).write_text(text, encoding="utf-8")
