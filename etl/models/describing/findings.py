"""A series in sentences. No group is singled out by chance, or on an imprecise estimate."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ...outputs.blocks import NO_VALUE, Digits, Series, Unit, in_words
from ..base import Analysis
from ..results import Cell, Results, ranks
from .grids import span
from .precision import imprecise, stands_out
from .series import VALUES, is_complete, latest, period

_NAME = re.compile(r"(?i)^(?!true$|false$).*[^\W\d]{4}")
_MAX_QUOTED = 4  # up to this many groups are each given their figure
_MAX_NAMED = 3  # at either end of more


def stated(results: Results[Analysis], series: Series) -> Iterator[str]:
    """What the series shows of all records, and then of the groups."""
    rows = results.in_order(series.rows[~results.is_unknown(series.rows)])
    overall = rows[results.is_overall(rows)].dropna(subset="estimate")
    subject = f"the {series.name}"
    if rows["estimate"].isna().all():
        if results.is_withheld(rows).any():
            yield f"{subject} is withheld, to protect small counts."
        elif len(rows):
            yield f"the data give no estimate of {subject}{_why(results, rows)}."
        return
    if (row := results.whole(series.rows)) is not None:
        plain = f"{subject} is {quoted(results, series, row, results.settings.naive.gives)}."
        first, *others = series.said(row) if series.said else [plain]
        where = "overall" if len(overall) else f"for {results.cell(row[results.keys])}"
        yield from [f"{where}, {first}" if results.keys else first, *others]
        subject = "it" if not series.said else subject
    elif len(overall):
        yield from _across(results, series, f"overall, {subject}", overall, results.keys)
    if len(results.fit) > 1:
        rows, keys, when = latest(results, rows)
        if when or len(overall) <= 1:
            subject = f"for {when}, {subject}" if when else subject
            whole = rows[results.is_overall(rows)]
            yield from _across(results, series, subject, results.apart(rows), keys, whole)


def findings_methods(results: Results[Analysis]) -> str:
    if len(results.fit) <= _MAX_QUOTED or results.keys == [period(results)]:
        return ""
    return (
        "A group is called clearly higher or lower than the rest only after Bonferroni's "
        "allowance for the number of groups."
    )


def share_name(results: Results[Analysis], cell: Cell, among: Cell | None = None) -> str:
    """As in "share with died = Y among unbelted occupants"."""
    name = f"share {'of' if results.is_labelled(cell) else 'with'} {results.cell(cell)}"
    return f"{name} among {results.people(among)}" if among else name


def quoted(results: Results[Analysis], series: Series, row: Any, naive: str = "") -> str:
    """As in "62.4% (95% interval 60.1% to 64.7%; complete records alone give 58.0%)"."""
    digits = series.digits(row)
    return digits.worded(row["estimate"]) + aside(results, row, digits, naive)


def aside(results: Results[Analysis], row: Any, digits: Digits, naive: str = "") -> str:
    """The brackets that follow an estimate."""
    limits = span(row["ci_lower"], row["ci_upper"], digits)
    asides = [] if limits == NO_VALUE else [f"{results.interval} {limits}"]
    if digits.unit is Unit.SHARE and imprecise(row):
        asides.append("too imprecise to report")
    if naive and pd.notna(row["naive"]):
        asides.append(f"{naive} {digits(row['naive'])}")
    return f" ({'; '.join(asides)})" if asides else ""


def named_once(results: Results[Analysis], text: str) -> str:
    """With the interval's name in the first brackets only."""
    first, name, rest = text.partition(f"({results.interval} ")
    return first + name + rest.replace(name, "(") if name else text


def unsigned(row: pd.Series) -> pd.Series:
    """A difference as a size, for a sentence that says "lower" or "fell". Its limits turn too."""
    if row["estimate"] >= 0:
        return row
    turned = row.copy()
    turned[VALUES] = -row[["estimate", "ci_upper", "ci_lower", "naive"]].to_numpy(float)
    return turned


def _why(results: Results[Analysis], rows: pd.DataFrame) -> str:
    if len(rows) > 1 or (row := rows.iloc[0]).get("status") != "separated":
        return ""
    why = ", as the outcome separates the two levels"
    if pd.isna(row["ci_lower"]):
        return why
    return f"{why}, but it is at least {Unit.RATIO.spell(row['ci_lower'])} ({results.interval})"


def _across(
    results: Results[Analysis],
    series: Series,
    subject: str,
    rows: pd.DataFrame,
    keys: Sequence[str],
    whole: pd.DataFrame | None = None,
) -> Iterator[str]:
    """One sentence on the groups in `rows`. `whole` may hold the row for all of them together."""
    is_whole, rows = is_complete(results, rows), rows.dropna(subset="estimate")
    keys = [key for key in keys if rows[key].notna().any()]
    if rows.empty:
        return

    def one(at: int, word: str = "for") -> str:
        row = rows.iloc[at]
        where = results.level(keys[0], row[keys[0]]) if word == "in" else _name(results, row, keys)
        return f"{quoted(results, series, row)} {word} {where}"

    if keys == [period(results)] and len(rows) > 1:
        word = "in" if rows[keys[0]].astype(str).str.len().max() > 2 else "for"
        periods = results.fit[str(keys[0])].dropna()
        periods = periods.iloc[np.argsort(ranks(periods))]
        is_cut = results.withheld is not None and results.withheld.groups_left_out
        if not is_cut and [*rows[keys[0]].iloc[[0, -1]]] == [*periods.iloc[[0, -1]]]:
            yield named_once(results, f"{subject} went from {one(0, word)} to {one(-1, word)}.")
        else:  # the periods that are left may well suggest another trend
            yield f"{subject} was {one(-1, word)}, the latest that can be shown."
    elif len(rows) <= _MAX_QUOTED:
        yield named_once(results, f"{subject} is {in_words(map(one, range(len(rows))))}.")
    else:
        known = [] if whole is None else whole["estimate"].dropna().tolist()
        overall = known[0] if len(known) == 1 else None
        yield f"{subject} {_spread(results, series, rows, keys, overall, is_whole)}."


def _spread(
    results: Results[Analysis],
    series: Series,
    rows: pd.DataFrame,
    keys: Sequence[str],
    overall: float | None,
    is_whole: bool,
) -> str:
    """Which of many groups stand apart from the overall estimate, or else from their median."""
    groups = f"the {len(rows):,} groups by {in_words(map(results.label, keys))}"
    groups += "" if is_whole else " that can be shown"
    digits, has_limits = series.digits(rows), rows["ci_lower"].notna().any()
    start, than = "is", " than is usual" if overall is None else " than overall"
    if overall is None and is_whole:
        median = f"has a median of {digits.worded(rows['estimate'].median())} over {groups}"
        if not has_limits:
            return median
        start, than, groups = f"{median}, and is", "", "them"
    if not has_limits:
        return f"is listed for {groups}"
    sides = stands_out(rows, series.unit, results.settings.confidence, overall)
    ends: list[str] = []
    for side, sign in (("higher", 1), ("lower", -1)):
        found = rows[sides == sign].sort_values("estimate", ascending=sign < 0, kind="stable")
        if len(found):
            named = in_words(
                f"{_name(results, row, keys)} ({digits.worded(row['estimate'])})"
                for _, row in found.head(_MAX_NAMED).iterrows()
            )
            how = "such as" if len(found) > _MAX_NAMED else "namely"
            where = f" in {len(found):,}" if ends else f"{than} in {len(found):,} of {groups}"
            ends.append(f"clearly {side}{where}, {how} {named}")
    if not ends:
        return f"{start} not clearly higher or lower{than} in any of {groups}"
    return f"{start} {', and '.join(ends)}"


def _name(results: Results[Analysis], row: pd.Series, keys: Sequence[str]) -> str:
    """Names, unlike numbers or short codes, need no column beside them."""
    some = results.in_order(results.fit).head(results.room.max_rows)
    if all(
        np.mean([bool(_NAME.search(x)) for x in results.names(some, [key])]) > 0.5 for key in keys
    ):
        return " / ".join(results.level(key, row[key]) for key in keys)
    return results.cell(row[list(keys)])
