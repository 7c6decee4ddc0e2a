"""The lines of TOML that an error asks the user to add to the job."""

import json
import re
from collections.abc import Iterable

from .categories import spell


def toml_key(name: str) -> str:
    return name if re.fullmatch(r"[A-Za-z0-9_-]+", name) else _quoted(name)


def toml_line(key: str, values: Iterable[object]) -> str:
    """The line that sets `key` to a list of `values`."""
    items = (_quoted(spell(value)) if isinstance(value, str) else spell(value) for value in values)
    return f"{key} = [{', '.join(items)}]"


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)
