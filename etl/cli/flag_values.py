"""The text of a command's options as the values that a job file would hold."""

import re
import tomllib
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

from ..errors import JobError, nearest
from ..system import as_typed

_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,17})(\.[0-9]*[1-9]|\.0)?")
_WORD = re.compile(r"[.?]?([A-Za-z/][A-Za-z/0-9]*)?")


def plain_value(text: str) -> str | int | float:
    """A number where that keeps its spelling, so that 007 stays text."""
    if not _NUMBER.fullmatch(text):
        return text
    return float(text) if "." in text else int(text)


def names(given: Iterable[str] | None) -> list[str]:
    """A repeated option's values. `a,b` is a list, while `Unknown, not stated` is one value."""
    return [part for text in given or () for part in re.split(",(?! )", text)]


def codes(given: Iterable[str] | None) -> list[Any]:
    return [plain_value(text) for text in names(given)]


def pairs(flag: str, given: Iterable[str]) -> dict[str, Any]:
    found = {}
    for text in given:
        name, equals, value = (part.strip() for part in text.partition("="))
        if not (name and equals) or name in found:
            raise JobError(f"{flag} takes NAME=VALUE, with each name once. Check {name!r}.")
        found[name] = plain_value(value)
    return found


def comparisons(given: Iterable[str] | None) -> list[dict[str, Any]]:
    """`year:previous`, or `company=Acme` for a baseline."""
    found = []
    for text in given or ():
        over, equals, baseline = text.partition("=")
        if equals:
            found.append({"over": over.strip(), "baseline": plain_value(baseline.strip())})
            continue
        over, _, to = text.rpartition(":")
        if not over:
            raise JobError(
                f"--compare {text}: write COLUMN:previous, COLUMN:overall, COLUMN:trend, or "
                "COLUMN=VALUE for a baseline."
            )
        found.append({"over": over.strip(), "to": to.strip()})
    return found


def agreements(given: Iterable[str] | None) -> dict[str, Any]:
    """`sex,county` must agree exactly, and `age=0,-1..1` has levels of agreement."""
    found: dict[str, Any] = {}
    for text in given or ():
        name, equals, levels = text.partition("=")
        if not equals or levels == "exact":
            found |= dict.fromkeys(names([name]), "exact")
            continue
        spans = [[plain_value(end.strip()) for end in x.split("..")] for x in levels.split(",")]
        found[name.strip()] = [ends if len(ends) > 1 else ends * 2 for ends in spans]
    return found


def by_column(given: Iterable[str] | None) -> dict[str, list[Any]]:
    """Each COLUMN=CODES by its column. Codes that name none come under the empty name."""
    found: dict[str, list[Any]] = {}
    for text in given or ():
        name, equals, values = text.partition("=")
        if not (name and equals):
            name, values = "", text
        found.setdefault(name, []).extend(codes([values]))
    return found


def by_variable(
    flag: str, given: Iterable[str] | None, variables: Sequence[str]
) -> tuple[list[Any], dict[str, list[Any]]]:
    """The codes for all `variables`, and those for single ones, as `variables` spells them."""
    spellings = {name.casefold(): name for name in variables}
    found = by_column(given)
    everywhere = found.pop("", [])
    own: dict[str, list[Any]] = {}
    for name, values in found.items():
        if name.casefold() not in spellings:
            raise JobError(f"{flag}: {name!r} is not a variable. {nearest(name, variables)}")
        own.setdefault(spellings[name.casefold()], []).extend(values)
    return everywhere, own


def refuse_idle(*flags: tuple[str, object, str, object]) -> None:
    """Each of `flags` is an option and its value, then the one that it needs and its value."""
    for flag, given, needed, present in flags:
        if given and not present:
            raise JobError(f"{flag} has no effect without {needed}. Add that, or leave it out.")


def read_toml_line(line: str) -> dict[str, Any]:
    """A line of TOML. One word needs no quotes, since a shell would have removed them."""
    key, _, value = line.partition("=")
    attempts = [line]
    if value.strip() and not set(value) & set("[{\"'"):
        attempts.append(f"{key}= '{value.strip()}'")
    for attempt in attempts:
        try:
            if parsed := tomllib.loads(attempt):
                return parsed
        except tomllib.TOMLDecodeError:
            continue
    raise JobError(
        f"--set {key.strip()}: write a line of TOML inside single quotes, as in "
        """--set 'codes.police.levels = ["N", "Y"]'."""
    )


def merge(settings: dict[str, Any], more: Mapping[str, Any]) -> None:
    """Add `more` to `settings`, key by key within tables. A later value replaces an earlier one."""
    for key, value in more.items():
        if isinstance(value, dict) and isinstance(settings.get(key), dict):
            merge(settings[key], value)
        elif value != {}:
            settings[key] = value


def as_options(remedy: Mapping[str, object], variables: Collection[str]) -> str:
    """An error's `remedy` as a command's options. Only `variables` take VARIABLE=VALUES."""
    from ..values.advice import plain, toml_line

    own = {
        key: (flag, name)
        for name in variables
        for flag, key in (
            ("--unknown", f"codes.{name}.unknown"),
            ("--unknown", f"unknown.{name}"),
            ("--transform", f"transform.{name}"),
        )
    }
    words: list[str] = []
    for key, value in remedy.items():
        values = [plain(each) for each in (value if isinstance(value, list) else [value])]
        if key in own and all(map(_is_simple, values)):
            flag, name = own[key]
            words += [flag, f"{name}={','.join(map(str, values))}"]
        else:
            words += ["--set", toml_line(key, value)]
    return as_typed(*words)


def _is_simple(value: object) -> bool:
    """Whether it comes back the same from a list with commas, and needs no quotes there."""
    return type(value) is int or (isinstance(value, str) and bool(_WORD.fullmatch(value)))
