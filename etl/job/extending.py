"""`extends`: an analysis that starts from another's keys."""

from collections.abc import Mapping
from typing import Any

from ..errors import JobError, nearest

Keys = Mapping[str, Any]

# These tell one analysis from another for its readers, so a copy would mislabel the results.
_NOT_INHERITED = ("title", "description")


def extended(analyses: Keys) -> dict[str, Any]:
    """Each analysis's table of the job file, with what it inherits written in."""
    return {name: _with_inherited(analyses, [name]) for name in analyses}


def _with_inherited(analyses: Keys, chain: list[str]) -> Any:
    """The keys of the last in `chain`, where each analysis extends the next."""
    own = analyses[chain[-1]]
    if not isinstance(own, Mapping) or "extends" not in own:
        return own
    where, parent = f"[analysis.{chain[-1]}]: extends", own["extends"]
    if not isinstance(parent, str) or not isinstance(analyses.get(parent), Mapping):
        others = [name for name in analyses if name != chain[-1]]
        raise JobError(
            f"{where}: there is no analysis {parent!r}. {nearest(str(parent), others)}".strip()
        )
    if parent in chain:
        circle = " extends ".join([*chain[chain.index(parent) :], parent])
        raise JobError(f"{where}: {circle}. Write out the keys of one of them.")
    base = _with_inherited(analyses, [*chain, parent])
    keys = {key: value for key, value in base.items() if key not in _NOT_INHERITED}
    keys |= {key: value for key, value in own.items() if key != "extends"}
    if "codes" in base:
        keys["codes"] = _merged_codes(base["codes"], own.get("codes", {}), _names_in(keys))
    return keys


def _merged_codes(inherited: Any, own: Any, used: set[str]) -> Any:
    """A variable keeps each key of its codes that is not given anew, for as long as it is used.

    Replacing them whole would let a new `unknown` silently drop an inherited `exclude`.
    """
    if not all(map(_is_table_of_tables, (inherited, own))):
        return own or inherited  # validation says what is wrong with them
    spelt = {name.casefold(): name for name in (*inherited, *own)}
    merged = {
        spelt[name.casefold()]: codes
        for name, codes in inherited.items()
        if name.casefold() in used
    }
    return merged | {name: {**merged.get(name, {}), **codes} for name, codes in own.items()}


def _is_table_of_tables(given: Any) -> bool:
    return isinstance(given, Mapping) and all(isinstance(x, Mapping) for x in given.values())


def _names_in(keys: Keys) -> set[str]:
    """All that may name a column: any key's text, alone or in a list."""
    lists = (value if isinstance(value, list) else [value] for value in keys.values())
    return {each.casefold() for values in lists for each in values if isinstance(each, str)}
