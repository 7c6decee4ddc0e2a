"""Sets of options that a command takes as one parameter: a dataclass, or a table's keys."""

import inspect
import json
from collections.abc import Callable, Collection, Sequence
from dataclasses import is_dataclass
from functools import wraps
from pathlib import Path
from typing import Annotated, Any, NamedTuple, get_args

import typer

from .flag_values import names, plain_value

Keys = dict[str, Any]  # of a table in a job file
Text = str | None
Texts = list[str] | None  # the option may be repeated

# The fields that the settings mark with a `Flag`. tests/docs/test_generated_keys.py writes the
# file, so that --help need not import the settings.
_FLAGS = json.loads(Path(__file__).with_name("flags.json").read_text(encoding="utf-8"))
# For each kind of key, the type that Typer reads and what makes the key's value of that.
_KINDS: dict[str, tuple[Any, Callable[[Any], Any]]] = {
    "boolean": (bool | None, bool),
    "integer": (int | None, int),
    "number": (float | None, float),
    "text": (Text, str),
    "value": (Text, plain_value),
    "texts": (Texts, list),
    "names": (Texts, names),
}


class Group(NamedTuple):
    options: Sequence[inspect.Parameter]
    gather: Callable[..., Any]  # from the options' values, the command's parameter


def option(name: str, metavar: str, help: str) -> Any:
    return typer.Option(name, metavar=metavar, help=help, show_default=False)


def switch(name: str, help: str) -> Any:
    return typer.Option(name, help=help)


def flags_of(table: str, but: Collection[str] = ()) -> Group:
    """The options for the keys of a model, an "effect" or a "file". Only those given are set."""
    flags = {flag["key"]: flag for flag in _FLAGS[table] if flag["key"] not in but}

    def gather(**given: Any) -> Keys:
        return {
            key: _KINDS[flags[key]["kind"]][1](value)
            for key, value in given.items()
            if value is not None
        }

    return Group([_parameter(**flag) for flag in flags.values()], gather)


def _parameter(key: str, kind: str, metavar: str, required: bool, help: str) -> inspect.Parameter:
    declared = option(f"--{key.replace('_', '-')}", metavar, help)
    return inspect.Parameter(
        key,
        inspect.Parameter.KEYWORD_ONLY,
        default=inspect.Parameter.empty if required else None,
        annotation=Annotated[_KINDS[kind][0], declared],
    )


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Show each of the command's parameters that is a group as the options that it holds."""
    own = inspect.signature(command).parameters
    groups = {name: _group(each) for name, each in own.items()}
    flat = [each for group in groups.values() for each in group.options]

    @wraps(command)
    def gathered(**given: Any) -> None:
        values = {
            name: group.gather(**{each.name: given[each.name] for each in group.options})
            for name, group in groups.items()
        }
        command(**values)

    keywords = [each.replace(kind=inspect.Parameter.KEYWORD_ONLY) for each in flat]
    gathered.__dict__["__signature__"] = inspect.Signature(keywords)
    gathered.__annotations__ = {each.name: each.annotation for each in flat}
    return gathered


def _group(parameter: inspect.Parameter) -> Group:
    annotation: Any = parameter.annotation
    if is_dataclass(annotation) and isinstance(annotation, type):
        return Group(list(inspect.signature(annotation).parameters.values()), annotation)
    if isinstance(last := get_args(annotation)[-1], Group):
        return last
    return Group([parameter], lambda **given: given[parameter.name])
