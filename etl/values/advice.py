"""Lines of TOML, for job files and for the advice in messages."""

from collections.abc import Mapping

from .categories import spell
from .numerals import PLAIN


def toml_key(*parts: str) -> str:
    if all(part.isascii() and part.isidentifier() for part in parts):
        return ".".join(parts)  # spares most runs the import
    import tomlkit

    return tomlkit.key(parts).as_string()


def toml_value(value: object) -> str:
    """`value` on one line, with its tables inline."""
    import tomlkit

    if isinstance(value, Mapping):
        table = tomlkit.inline_table()
        table.update(value)
        return table.as_string()
    if isinstance(value, list):
        return f"[{', '.join(map(toml_value, value))}]"
    return tomlkit.item(value).as_string()


def toml_line(key: str, value: object) -> str:
    """The line that sets `key`. A list holds a source's values, each in its plain spelling."""
    return f"{key} = {toml_value([*map(plain, value)] if isinstance(value, list) else value)}"


def plain(value: object) -> object:
    """A source's value as a job would write it: 5.0 is 5, and a date is text."""
    text = spell(value)
    if isinstance(value, bool | int):
        return value
    if not isinstance(value, str | bytes) and PLAIN.fullmatch(text):
        return float(text) if "." in text else int(text)
    return text
