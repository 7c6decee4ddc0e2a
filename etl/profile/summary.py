"""A profile's document as sentences and small tables."""

from collections.abc import Iterator, Sequence
from typing import Any

from ..errors import plural
from ..outputs.blocks import (
    NO_VALUE,
    Block,
    Note,
    Table,
    count,
    counted,
    in_words,
    label,
    p_value,
    percent,
    stated_p,
)
from .document import Document
from .gaps import LEVEL

_LEVELS = 6
_GROUPS = 60
_GROUP_COLUMNS = 6
_PREDICTORS = 3
_WITHHELD = "(withheld)"


def summary(found: Document, source: str) -> Iterator[Block]:
    records, columns = found["records"], found["columns"]
    gappy = [each for each in columns if 0 < each["gaps"] < records]
    complete = sum(each["records"] for each in found["patterns"] if not each["gaps"])
    opening = f"{source} has {counted(records, 'record')}. Of {plural(len(columns), 'column')},"
    if gappy:
        yield Note(
            f"{opening} {len(gappy):,} {'has' if len(gappy) == 1 else 'have'} gaps, and "
            f"{percent(complete, records)} of records are complete in those."
        )
    else:
        yield Note(f"{opening} none is partly filled.")
    yield from (Note(text, warning=True) for text in found["warnings"])
    rows = [[c["name"], c["kind"], _holds(c), percent(c["gaps"], records)] for c in columns]
    note = ""
    if any(_WITHHELD in row[2] for row in rows):
        note = f"{_WITHHELD} stands for values that could point to a person, such as rare text."
    yield Table("Columns", ["column", "kind", "values", "gaps"], rows, labels=3, note=note)
    if suspects := [(c["name"], each) for c in columns for each in c["suspects"]]:
        yield Table(
            "Suspect codes",
            ["column", "value", "may mean", "records"],
            [[name, _value(s["value"]), s["means"], count(s["records"])] for name, s in suspects],
            labels=3,
            note='Those that may mean "unknown" are counted as gaps here. If one is a real '
            "answer, say so with --real COLUMN=VALUE.",
        )
    if gappy:
        yield _patterns(found)
    if found["groups"]:
        yield _groups(found, sorted(gappy, key=lambda each: -each["gaps"]))
    if skips := [
        (test["column"], test["not_asked"]) for test in found["tests"] if test["not_asked"]
    ]:
        yield Table(
            "Questions that some may not have been asked",
            ["column", "blank where", "records"],
            [
                [
                    name,
                    f"{s['column']} = {', '.join(map(_value, s['levels']))}",
                    count(s["records"]),
                ]
                for name, s in skips
            ],
            labels=2,
            note="Such a blank is no gap, and must not be filled in. Say who was asked with "
            "`codes.COLUMN.asked_if`, as the draft job does.",
        )
    if found["tests"]:
        yield from _tests(found, len(gappy))
    elif gappy:
        yield Note("No other column varies where these gaps do, so there is nothing to test.")


def _value(value: Any) -> str:
    if isinstance(value, int | float) and abs(value) >= 10_000:
        return f"{value:,}"
    return _WITHHELD if value is None else label(value)


def _holds(column: Document) -> str:
    levels = column["levels"]
    if len(levels) > _LEVELS:
        levels = sorted(levels, key=lambda each: (each["value"] is None, -each["records"]))
    parts = [f"{_value(each['value'])}: {count(each['records'])}" for each in levels[:_LEVELS]]
    if len(levels) > _LEVELS and column["kind"] == "category":
        parts[-1] = f"{column['distinct'] - _LEVELS + 1:,} more"
    if ends := column["range"]:
        low, median, high = map(_value, ends.values())
        parts.insert(0, f"{low} to {high}, median {median}")
    if not parts and column["distinct"]:
        return plural(column["distinct"], "different value")
    return "; ".join(parts)


def _patterns(found: Document) -> Table:
    rows = [
        [
            in_words(p["gaps"]) or "(none)",
            count(p["records"]),
            percent(p["records"], found["records"]),
        ]
        for p in found["patterns"]
    ]
    if (rest := found["records"] - sum(each["records"] for each in found["patterns"])) > 1e-6:
        rows.append(["(other patterns)", count(rest), percent(rest, found["records"])])
    return Table("Commonest patterns", ["gaps in", "records", "share"], rows)


def _groups(found: Document, gappy: Sequence[Document]) -> Table:
    names = [each["name"] for each in gappy[:_GROUP_COLUMNS]]
    groups = found["groups"]
    rows = [
        [
            " / ".join(label(value, "(blank)") for value in group["group"] or [_WITHHELD]),
            count(group["records"]),
            *(percent(group["gaps"][name], group["records"]) for name in names),
        ]
        for group in groups[:_GROUPS]
    ]
    note = ""
    if len(groups) > _GROUPS or len(gappy) > _GROUP_COLUMNS:
        note = f"This shows at most {_GROUPS} groups and {_GROUP_COLUMNS} columns. --json has all."
    return Table("Gaps by group", [" / ".join(found["by"]), "records", *names], rows, note=note)


def _tests(found: Document, gappy: int) -> Iterator[Block]:
    rows = []
    for test in found["tests"]:
        first = [test["column"], p_value(test["p_value"])]
        for each in test["predictors"][:_PREDICTORS]:
            where = f"= {_value(each['is'])}" if "is" in each else f"up to {_value(each['up_to'])}"
            shares = percent(each["share_there"]), percent(each["share_elsewhere"])
            rows.append([first[0], f"{each['column']} {where}", *shares, first[1]])
            first = ["", ""]
        if not test["predictors"]:
            rows.append([first[0], "(nothing found)", NO_VALUE, NO_VALUE, first[1]])
    note = ""
    if len(found["tests"]) < gappy:
        note = (
            f"{len(found['tests']):,} of the {gappy:,} columns with gaps were tested. To test "
            "another, name it and a few other columns."
        )
    header = ["gaps in", "depend on", "gaps there", "elsewhere", "p"]
    yield Table("What predicts the gaps", header, rows, labels=2, note=note)
    p = stated_p(found["p_value"])
    if found["p_value"] < LEVEL:
        yield Note(
            f"The gaps are not completely at random ({p}), so dropping the records that have them "
            "can bias an estimate. Put the columns that predict them in the model."
        )
    else:
        yield Note(
            f"Nothing shows that the gaps depend on other columns ({p}). No test can show "
            "whether they depend on the missing values themselves."
        )
