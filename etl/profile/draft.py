"""A job to start from. Every guess about a code is a comment, until the user confirms it."""

import math
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

from ..counting.asking import Skip
from ..errors import DataError
from ..models.t.rows import refuse_skew
from ..outputs.blocks import count, in_words
from ..show import plain as on_one_line
from ..values.advice import plain, toml_key, toml_line, toml_value
from ..values.categories import spell
from ..values.codes import Codebook
from ..values.markers import is_not_applicable
from ..values.suspects import is_wording
from .columns import ColumnProfile, Kind
from .looking import Profile, Request

_MOST_CELLS = 2_000
_MOST_CHOSEN_CELLS = 100
_RANGES = 3

_CONFIRM = (
    "Confirm the codes below against the source's codebook, then remove the # before their lines. "
    "Until then the job stops. `unknown` is for a value that exists but was not recorded, "
    "`exclude` leaves the record out, and `real` is for a true answer that only looks like a gap."
)


@dataclass(frozen=True)
class Draft:
    model: str
    settings: Mapping[str, Any]
    lines: Sequence[str]  # that follow the settings
    needs_confirming: bool


def draft(profile: Profile, request: Request) -> Draft:
    replicates = {name for each in profile.replicates.values() for name in each.columns}
    usable = [
        column
        for column in profile.columns
        if column.name not in profile.by and _levels(column) > 1
        if request.columns
        or not (column.may_be_count or column.may_be_weight or column.name in replicates)
    ]
    if not usable:
        raise DataError(
            "There is no job to draft: it needs a number, or a category with two levels or more, "
            "outside --by. Name such a column."
        )
    chosen = usable if request.columns else _proposed(profile, usable)
    # The t model takes no counts and no weights.
    has_weight = not request.columns and any(each.may_be_weight for each in profile.columns)
    are_numbers = len(chosen) > 1 and all(column.kind is Kind.NUMBER for column in chosen)
    is_numeric = are_numbers and not (request.count or has_weight)
    if not is_numeric:
        chosen = _within(chosen, _MOST_CELLS)
    settings = {"variables": [c.name for c in chosen], "by": profile.by, "count": request.count}
    lines = []
    if not request.columns:
        lines += _comment("These variables are a suggestion. Name the ones that you need.")
    else:
        left = [c for c in profile.columns if c not in chosen and c.name not in profile.by]
        if large := [c.name for c in left if c in usable]:
            lines += _comment(f"Left out, as they do not fit in one table: {in_words(large)}.")
        if unfit := [c.name for c in left if c not in usable]:
            lines += _comment(
                f"Left out, as they are not categories with two known levels: {in_words(unfit)}. "
                "If a suspect code is a real answer, say so with --real COLUMN=VALUE."
            )
    lines += [] if is_numeric or request.count else _hints(profile, replicates)
    skips = _skips(profile, chosen)
    conditions = {skip.other for skip in skips.values() if not is_numeric}
    coded = [*chosen, *(c for c in profile.columns if c.name in conditions and c not in chosen)]
    needs_confirming = any(column.suspects for column in coded)
    if needs_confirming:
        lines += ["", *_comment(_CONFIRM)]
    for column in coded:
        lines += ["", *_about(column), *_codes(column, request, is_numeric)]
        if skip := skips.get(column.name):
            lines += _asked_if(request.book(column.name), skip, is_numeric)
    given = {key: value for key, value in settings.items() if value}
    return Draft("t" if is_numeric else "crosstab", given, lines, needs_confirming)


def _levels(column: ColumnProfile) -> int:
    """How many it would have in a table."""
    if column.kind is Kind.NUMBER:
        return len(_ranges(column))
    return len(column.levels) if column.kind is Kind.CATEGORY else 0


def _proposed(profile: Profile, usable: Sequence[ColumnProfile]) -> list[ColumnProfile]:
    """The column whose gaps matter most, with those that predict them."""
    lead = max(
        usable, key=lambda c: (c.gaps > 0, _levels(c) <= 12, min(c.gaps, c.records - c.gaps))
    )
    found = [each for test in profile.tests if test.column == lead.name for each in test.predictors]
    # Nothing could be estimated for a level in which the column is never known.
    ruled_out = [each.column for each in found if each.hides_a_level]
    # Leaving out "not applicable" for one variable can leave another with a single level.
    if _not_applicable(lead):
        return [lead]
    ruled_out += filter(_not_applicable, usable)
    others = dict.fromkeys([*(each.column for each in found), *usable])
    alike = [
        c for c in others if c in usable and c.kind is lead.kind and c not in [lead, *ruled_out]
    ]
    return _within([lead, *alike], _MOST_CHOSEN_CELLS)[:3]


def _not_applicable(column: ColumnProfile) -> list[object]:
    return [value for value in column.suspects if is_not_applicable(spell(value))]


def _within(columns: Sequence[ColumnProfile], cells: int) -> list[ColumnProfile]:
    kept = [columns[0]]
    for column in columns[1:]:
        if math.prod(map(_levels, [*kept, column])) <= cells:
            kept.append(column)
    return kept


def _skips(profile: Profile, chosen: Sequence[ColumnProfile]) -> dict[str, Skip]:
    """Of the `chosen` columns, with none that depends on a group or, in a circle, on itself."""
    found: dict[str, Skip] = {}
    for test in profile.tests:
        if not test.skip or test.skip.other in profile.by:
            continue
        first = test.skip.other
        while first in found:
            first = found[first].other
        if first != test.column and any(column.name == test.column for column in chosen):
            asked = [level for level in test.skip.asked if not is_not_applicable(level)]
            found[test.column] = replace(test.skip, asked=asked)
    return {name: skip for name, skip in found.items() if skip.asked}


def _asked_if(book: Codebook, skip: Skip, is_numeric: bool) -> list[str]:
    sign = (
        f"{book.name} is blank for nearly all {count(skip.records)} records with some values of "
        f"{skip.other}, as if they were not asked."
    )
    if is_numeric:
        return _comment(f"{sign} This model would fill them in. Leave them out with `skip_rows`.")
    line = toml_line(book.setting("asked_if"), skip.condition)
    return [*_comment(f"{sign} If those blanks are true gaps, write {{}} below instead."), line]


def _ranges(column: ColumnProfile) -> dict[str, list[Any]]:
    """Levels of about equal size."""
    if not len(column.values):
        return {}
    cuts = {float(f"{x:.3g}") for x in column.quantiles([at / _RANGES for at in range(1, _RANGES)])}
    lowest, *above = column.values
    inner = sorted(cut for cut in cuts if lowest < cut <= column.highest) or above[:1]
    ends: list[Any] = [-math.inf, *map(plain, inner), math.inf]
    return {
        f"under {high}" if low == ends[0] else f"from {low}": [low, high]
        for low, high in pairwise(ends)
    }


def _hints(profile: Profile, replicates: set[str]) -> Iterator[str]:
    for column in profile.columns:
        if column.may_be_count:
            yield "# If each row stands for this many records, remove the # below."
            yield f"# count = {toml_value(column.name)}"
        elif own := profile.replicates.get(column.name):
            yield "# If this is a survey weight, remove both # below, and check the method."
            yield f"# weight = {toml_value(column.name)}"
            yield f"# {own.line}"
        elif column.may_be_weight and column.name not in replicates:
            yield "# If this is a survey weight, remove the # below. Add any `strata` and `psu`."
            yield f"# weight = {toml_value(column.name)}"


def _about(column: ColumnProfile) -> list[str]:
    shown = {value: n for value, n in column.levels.items() if is_wording(value, n)}
    parts = [f"{spell(value)} ({count(n)})" for value, n in {**shown, **column.suspects}.items()]
    if column.kind is Kind.NUMBER:
        parts.insert(0, "numbers")
    if len(shown) < len(column.levels):
        parts.append("rare values")
    return _comment(f"{column.name} holds: {'; '.join(parts)}.")


def _codes(column: ColumnProfile, request: Request, is_numeric: bool) -> Iterator[str]:
    book, name = request.book(column.name), toml_key(column.name)
    excluded = [] if is_numeric else _not_applicable(column)
    unknown = [value for value in column.suspects if value not in excluded]
    for key, settled, guessed in (
        ("real", book.codes.real, []),
        ("unknown", book.codes.unknown, unknown),
        ("exclude", [], excluded),
    ):
        if settled or guessed:
            setting = f"{key}.{name}" if is_numeric else book.setting(key)
            line = toml_line(setting, [*settled, *guessed])
            yield f"# {line}" if guessed else line
    if column.kind is Kind.NUMBER and not is_numeric:
        yield f"{book.setting('ranges')} = {toml_value(_ranges(column))}"
    elif is_numeric and column.gaps:
        try:
            refuse_skew(column.name, column.sample())
        except DataError:
            yield f'transform.{name} = "{"log" if column.values[0] > 0 else "log1p"}"'


def _comment(text: str) -> list[str]:
    return [f"# {line}" for line in textwrap.wrap(on_one_line(text), 98)]
