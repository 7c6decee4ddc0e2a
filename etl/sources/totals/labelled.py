"""Totals that a label marks. Total is also a degree of damage, so each needs more evidence."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from emfit.arrays import Bools, Floats

from ...values.categories import fold
from ...values.markers import is_marker_phrase
from ..files.layout import NUMBER_OR_DATE
from ..roles import Roles, listed_for

OTHER = "(other)"  # stands for every ordinary value of a column that is not used
STARTS = ("all", "both", "overall", "sum")

_FUNCTION = "(?:sub-?)?totals?|sum|count|average|mean|max|min"
_CERTAIN = re.compile(f"grand ({_FUNCTION}):?", re.IGNORECASE)
_SUBTOTAL = re.compile("sub[- ]?totals?:?", re.IGNORECASE)  # also an extent of surgery
_TOTAL = re.compile(f"{_CERTAIN.pattern}|{_SUBTOTAL.pattern}|totals?:?", re.IGNORECASE)
_OF_GROUP = re.compile(f"(.+) (?:{_FUNCTION})|(?:sub)?totals?:? (?:for |of )?(.+)", re.IGNORECASE)
_POSSIBLE = re.compile(
    rf"(?!all other)({'|'.join(STARTS)}|mean|average)([ :].*)?|(.* )?(sub-?)?totals?(\W.*)?"
    f"|.+ ({_FUNCTION})",
    re.IGNORECASE,
)
_GENERIC = re.compile(
    rf"({_TOTAL.pattern}|{'|'.join(STARTS)}|mean|average)( [a-z]{{2,10}}s)?|"
    rf"|\* ({_FUNCTION})|(sub)?totals?:? (for |of )?\*",
    re.IGNORECASE,
)
_FEW = 9  # rows, in which anything may be distinct or add up


@dataclass(frozen=True)
class Table:
    columns: Mapping[str, Any]  # each (rows,) of text, with "" for a blank
    figures: Floats  # (rows, figures); NaN for a word, and 0 for a blank
    is_whole: bool
    sizes: Floats | None = None  # for a GROUP BY's entries, the rows behind each

    @property
    def is_counts(self) -> bool:
        """Whether its one figure is the job's `count`."""
        return self.sizes is not None

    @cached_property
    def known(self) -> Floats:
        return np.nan_to_num(self.figures)

    @cached_property
    def blanks(self) -> Bools:
        """(rows, columns)"""
        return np.column_stack([cells == "" for cells in self.columns.values()])


def is_generic(label: str) -> bool:
    """Whether a label such as "All ages" names no group, and so no person."""
    return bool(_GENERIC.fullmatch(label))


def pattern_of(label: str) -> str:
    """The entry of `skip_rows` for a total's label: "* Total" for "Kent Total" and its like."""
    group = _OF_GROUP.fullmatch(label)
    if is_generic(label) or not group:
        return label
    return label.replace(group[1] or group[2], "*", 1)


def total_rows(table: Table, roles: Roles) -> dict[str, Bools]:
    """For each column that marks totals, the rows that it marks."""
    if len(table.figures) < 2:
        return {}
    marks = [
        (name, rows, strength)
        for name, cells in table.columns.items()
        for rows, strength in _marks(cells, table, listed_for(name, roles.codes))
    ]
    unmarked = ~np.any([rows for _, rows, _ in marks], axis=0)
    found: dict[str, Bools] = {}
    for name, rows, strength in sorted(marks, key=lambda mark: mark[2] == "blank"):
        if strength == "blank" and found:
            continue
        if not rows.all() and _are_totals(table, table.columns[name], rows, strength, unmarked):
            found[name] = found.get(name, False) | rows
    return found


def heading_rows(table: Table) -> int:
    """How many rows hold only a word, in a first column that otherwise numbers the records."""
    first = next(iter(table.columns.values()))
    is_word = [
        bool(re.search(r"[^\W\d]{3}", cell)) and not is_marker_phrase(cell) for cell in first
    ]
    lone = np.array(is_word, dtype=bool) & table.blanks[:, 1:].all(1) & (len(table.columns) > 1)
    are_ids = _is_key(first[~lone]) and all(map(NUMBER_OR_DATE.fullmatch, first[~lone]))
    return int(lone.sum()) if are_ids else 0


def _marks(cells: Any, table: Table, declared: list[object]) -> Iterator[tuple[Bools, str]]:
    """Sets of rows that one column may mark as totals, each with how plainly it does."""
    index, values = pd.factorize(cells)
    present, settled = set(values), {fold(code, False) for code in declared}
    strengths: dict[str, list[int]] = {}
    for at, value in enumerate(values):
        if value[-1:].isdigit() and value[:1].isdigit():  # most cells, and no label
            continue
        if not _POSSIBLE.fullmatch(value) or fold(value, False) in settled:
            continue
        group = _OF_GROUP.fullmatch(value)
        if _CERTAIN.fullmatch(value):
            strengths.setdefault("certain", []).append(at)
        elif _SUBTOTAL.fullmatch(value):
            strengths.setdefault("subtotal", []).append(at)
        elif _TOTAL.fullmatch(value):
            strengths.setdefault("total", []).append(at)
        elif group and ((group[1] or group[2]) in present or (group[1] and OTHER in present)):
            strengths.setdefault("group", []).append(at)
        else:
            yield index == at, "possible"
    yield from ((np.isin(index, places), strength) for strength, places in strengths.items())
    if not table.is_counts and 0 < 2 * (cells == "").sum() < len(cells):
        yield cells == "", "blank"


def _are_totals(table: Table, cells: Any, rows: Bools, strength: str, unmarked: Bools) -> bool:
    if strength == "certain":
        return True
    others = cells[~rows]
    if strength == "blank":
        # A sum with no label stands where every record has a value, or adds up to the last digit.
        return _add_up(table, rows, exactly=rows.sum() > 1 or not _is_key(others))
    filled = set(others) - {""}
    is_numeric = bool(filled) and all(map(NUMBER_OR_DATE.fullmatch, filled))
    # They leave blank a column that the records fill.
    is_sparse = (table.blanks[rows].all(0) & (table.blanks[~rows].mean(0) < 0.5)).any()
    is_alien = not filled or is_numeric
    if _is_key(others):
        is_alien = is_alien or is_sparse or not _may_be_name(table, cells, rows)
    is_out_of_place = {
        "total": is_alien or (table.is_counts and is_sparse),
        "subtotal": is_alien or is_sparse or _nearly_add_up(table, rows),
        "group": is_sparse,
        "possible": is_numeric and _is_key(others) and not table.is_counts,
    }[strength]
    if is_out_of_place or table.sizes is None:
        return bool(is_out_of_place or _add_up(table, rows, exactly=False))
    counts = table.figures[:, 0]
    parts = np.array([counts[~rows].sum(), counts[~rows & unmarked].sum()])
    shares = counts[rows].sum() / parts[parts > 0]
    if strength != "possible":
        # Hidden small cells make a total larger than its parts, and rounding a little smaller.
        return bool((shares > 0.9).any())
    has_parts = table.sizes[~rows].sum() > table.sizes[rows].sum() and (
        len(filled) > 1 or OTHER in filled
    )
    is_multiple = (shares > 1) & np.isclose(shares, shares.round(), rtol=1e-4)
    return has_parts and bool((is_multiple | ((shares > 0.98) & (shares < 1.15))).any())


def _may_be_name(table: Table, cells: Any, rows: Bools) -> bool:
    """Whether Total is one more name in a column of names, as it is among oil companies."""
    are_ids = 2 * sum(bool(re.search(r"\d", cell)) for cell in cells) > len(cells)
    is_appended = rows[-1] and not table.is_counts and sorted(cells, key=str.lower) != list(cells)
    return not (are_ids or is_appended or _nearly_add_up(table, rows))


def _nearly_add_up(table: Table, rows: Bools) -> bool:
    """Whether a few `rows` hold about as much as all the others, in a column that most fill."""
    totals, parts = table.known[rows].sum(0), table.known[~rows].sum(0)
    is_near = (totals > 0.9 * parts) & (totals < 1.15 * parts) & _are_amounts(table.known[~rows])
    return 3 * rows.sum() <= len(rows) and bool(is_near.any())


def _are_amounts(figures: Floats) -> Bools:
    """Where most figures are zero, one ordinary record can hold as much as all the rest."""
    return (figures > 0).mean(0) >= 0.5


def _is_key(cells: Any) -> bool:
    return len(cells) > _FEW and len(set(cells) - {""}) == len(cells)


def _add_up(table: Table, rows: Bools, exactly: bool) -> bool:
    """Whether in some column the `rows` hold the sum of the others, as far as those are seen."""
    # A total outgrows every part. That rules out scores and row numbers, where 2 + 3 = 5 by chance.
    known = table.known
    outgrows = known[rows].max(0) > known[~rows].max(0) + 1
    figures = known[:, outgrows]
    totals, parts = figures[rows], figures[~rows]
    runs = np.diff(np.cumsum(figures * ~rows[:, None], axis=0)[rows], axis=0, prepend=0)
    closes_run = np.isclose(totals, runs, rtol=1e-4) & (runs > 0)
    if (closes_run.sum(0) > max(1, 0.75 * len(totals))).any():
        return True
    if exactly:
        is_sum = np.isclose(totals.sum(0), parts.sum(0), rtol=1e-6) & (parts.sum(0) > 1000)
        return table.is_whole and bool(is_sum.any())
    is_partly_seen = np.isnan(table.figures[:, outgrows][~rows]).any(0) | (not table.is_whole)
    is_sum = np.isclose(totals.sum(0), parts.sum(0), rtol=1e-3)
    # A level's largest record may outgrow many others, but most of its records do not.
    is_larger = (totals.max(0) >= parts.sum(0)) & (np.median(totals, 0) > parts.max(0))
    return bool(np.where(is_partly_seen, is_larger & _are_amounts(parts), is_sum).any())
