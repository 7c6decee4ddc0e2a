"""A label that reads like a total stops the run until the job declares it, as a marker does."""

import re
from collections.abc import Collection, Mapping, Sequence

import sqlalchemy as sa

from ...database.portable import Expression, as_text
from ...errors import DataError, harmless, listed, private
from ...values.advice import toml_key, toml_line
from ...values.categories import fold
from ...values.columns import positions
from ..roles import Roles, listed_for

SWITCH = "add: check_totals = false"
UNCHECKED = {"check_totals": False}

_ALL = ("all", "both", "overall", "sum")
_FUNCTION = "(?:sub-?)?totals?|sum|count|average|mean|max|min"
# As spreadsheets write them: Total, Grand Average; and Kent Total, Subtotal for Kent.
_TOTAL = re.compile(f"(grand ({_FUNCTION})|(sub[- ]?)?totals?):?", re.IGNORECASE)
_OF_GROUP = re.compile(f"(.+) (?:{_FUNCTION})|(?:sub)?totals?:? (?:for |of )?(.+)", re.IGNORECASE)
# As agencies write them: All ages, Both sexes, Total population.
_WHOLE = re.compile(
    rf"(?!all other)({'|'.join(_ALL)})([ :].*)?|(.* )?(sub-?)?totals?(\W.*)?", re.IGNORECASE
)
# These name no group, and so no person.
_GENERIC = re.compile(
    rf"({_TOTAL.pattern}|{'|'.join(_ALL)}|mean|average)( [a-z]{{2,10}}s)?|"
    rf"|\* ({_FUNCTION})|(sub)?totals?:? (for |of )?\*",
    re.IGNORECASE,
)


def is_subtotal(label: str, values: Collection[str]) -> bool:
    """Whether it is worded as a spreadsheet's, in a column that has these `values`."""
    group = _OF_GROUP.fullmatch(label)
    return bool(_TOTAL.fullmatch(label) or (group and (group[1] or group[2]) in values))


def is_like_a_total(label: str, values: Collection[str]) -> bool:
    return is_subtotal(label, values) or bool(_WHOLE.fullmatch(label))


def undeclared(name: str, values: Collection[str], roles: Roles) -> list[str]:
    """Of a column's different `values`. If it has just one, no row is a total of the others."""
    declared = {fold(code, False) for code in listed_for(name, roles.codes)}
    if len(values) < 2:
        return []
    return [each for each in values if not declared or fold(each, False) not in declared]


def label_of(column: Expression) -> Expression:
    """For a column that is not used: its value where that may name a total, and no other value."""

    def quoted(text: str) -> Expression:
        return sa.literal_column(f"'{text}'", sa.String)

    text = sa.func.lower(sa.func.trim(as_text(column)))
    patterns = ["%total%", *_ALL, *(f"{word} %" for word in _ALL)]
    is_label = sa.or_(*(text.like(quoted(pattern)) for pattern in patterns))
    return sa.case((is_label, as_text(column)), (text > quoted(" "), quoted("(other)")))


def if_real(found: Mapping[str, Collection[str]], roles: Roles) -> str:
    """How to say that the labels `found` in some columns are those of records."""
    (name, labels), *others = found.items()
    if others or "" in labels or not positions(list(roles.codes), name):
        return SWITCH
    shown = listed(sorted(labels))
    shown = harmless(shown) if all(map(_GENERIC.fullmatch, labels)) else private(shown, "its label")
    return f"list {shown} in codes.{toml_key(name)}.real, or {SWITCH}"


def labelled_error(
    source: str, found: Mapping[str, Collection[str]], roles: Roles, variables: Sequence[str] = ()
) -> DataError:
    """Rows are left out by the `exclude` of one of the `variables`, or else by `skip_rows`."""
    lines, remedy = [], {}
    for name, labels in found.items():
        key, declared = f"skip_rows.{toml_key(name)}", listed_for(name, roles.skipped)
        patterns = sorted(set(map(_pattern, labels)))
        if name in variables and "*" not in "".join(patterns):
            key, declared = f"codes.{toml_key(name)}.exclude", listed_for(name, roles.excluded)
        remedy[key] = [*declared, *patterns]
        line = toml_line(key, remedy[key])
        is_safe = all(map(_GENERIC.fullmatch, patterns))
        lines.append(harmless(line) if is_safe else private(line, f"{key} = <withheld>"))
    return DataError(
        f"{source} seems to have totals or subtotals among its records, marked in "
        f"{listed(found)}. To leave them out, add:\n"
        + "".join(f"  {line}\n" for line in lines)
        + f"If every row holds records of its own, {if_real(found, roles)}",
        remedy,
    )


def _pattern(label: str) -> str:
    """The entry of `skip_rows` for a total's label: "* Total" for "Kent Total" and its like."""
    group = _OF_GROUP.fullmatch(label)
    if _GENERIC.fullmatch(label) or not group:
        return label
    return label.replace(group[1] or group[2], "*", 1)
