"""Values that look like missing markers and that the job has not explained, with what to add."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from difflib import get_close_matches
from typing import Any

import numpy as np
import pandas as pd

from emfit.arrays import Bools, Floats
from emfit.crosstab.checks import MAX_LEVELS

from ..errors import DataError, is_code, listed, plural, private
from .advice import plain, toml_line
from .categories import as_number, fold, sort_key, spell
from .codes import Code, Codebook, as_stored
from .markers import (
    is_marker_number,
    is_marker_word,
    is_not_applicable,
    likely_markers,
    may_be_read_as_blank,
)
from .number_codes import codes_among

ValueLabels = Callable[[str], Mapping[Any, str]]

_IDENTIFYING = re.compile(r"\d{4}|@\S+\.\w")


@dataclass(frozen=True)
class Line:
    """A key of the job, with what it lists now and what it would gain."""

    key: str
    declared: Sequence[object]
    found: Mapping[Any, float]  # each value with its rows

    @property
    def values(self) -> list[object]:
        return [*self.declared, *self.found]

    def __str__(self) -> str:
        line = toml_line(self.key, self.values)
        if all(is_wording(value, rows) for value, rows in self.found.items()):
            return line
        return private(line, f"{self.key} = <withheld>")


@dataclass(frozen=True)
class Suspects:
    name: str
    found: Mapping[Any, float] = field(default_factory=dict)  # each value with its rows
    lines: Sequence[Line] = ()  # that declare them as markers
    if_real: Sequence[Line] = ()
    recode: Mapping[str, object] = field(default_factory=dict)  # the key that reads one as zero
    is_number: bool = False


def find_suspects(book: Codebook, rows: Mapping[Any, float]) -> Suspects:
    """A category's suspect values and the lines to paste, from each of its values' `rows`.

    `str(line)` marks any value that a log must not hold.
    """
    name, codes = book.name, book.codes
    markers = book.keys([*book.all_unknown, *codes.exclude])
    explained = markers | book.keys(["", *codes.named(), *(codes.level_codes() or ())])
    left = {value: count for value, count in rows.items() if not book.keys([value]) & explained}
    if codes.ranges:  # whose numbers are for `number_suspects`
        likely = likely_markers([spell(each) for each in left if np.isnan(as_number(each))])
    else:
        of_levels = [code for each in (codes.level_codes() or {}).values() for code in each]
        likely = likely_markers([spell(value) for value in (*left, *of_levels)], markers)
    real = book.keys([*book.real, *codes.real])
    found = {
        value: count
        for value, count in sorted(left.items(), key=lambda each: sort_key(spell(each[0])))
        if spell(value) in likely and not book.keys([value]) & real
    }
    if not found:
        return Suspects(name)
    excluded = {value: count for value, count in found.items() if is_not_applicable(spell(value))}
    unknown = {value: count for value, count in found.items() if value not in excluded}
    lines = [
        Line(book.setting("unknown"), codes.unknown, unknown),
        Line(book.setting("exclude"), codes.exclude, excluded),
    ]
    # Where the job lists the levels, an answer belongs among them.
    if_real = (
        [] if codes.levels and not codes.ranges else [Line(book.setting("real"), codes.real, found)]
    )
    return Suspects(name, found, [line for line in lines if line.found], if_real)


def number_suspects(
    book: Codebook,
    low: Floats,
    high: Floats,
    rows: Floats,
    words: Mapping[Any, float] | None = None,
) -> Suspects:
    """Of a column of numbers, from entries as for `codes_among`, and any marker `words` in it."""
    codes = book.codes
    is_open = ~((low == high) & np.isin(low, as_stored(book.own_numbers())))
    low, high, rows = low[is_open], high[is_open], rows[is_open]
    real = as_stored([*book.real, *codes.real, *codes.recode.values()])
    numbers = {plain(code): n for code, n in codes_among(low, high, rows, real).items()}
    found = {**numbers, **(words or {})}
    if not found:
        return Suspects(book.name)
    # Surveys write "none" as eights, and then no answer is zero.
    eights = [code for code in numbers if re.fullmatch("88+", str(code))]
    none = eights[:1] if np.nanmin(np.abs(low), initial=np.inf) == 1 else []
    unknown = {value: count for value, count in found.items() if value not in none}
    recode = codes.recode | {str(code): 0 for code in none}
    return Suspects(
        book.name,
        found,
        [Line(book.setting("unknown"), codes.unknown, unknown)] if unknown else [],
        [Line(book.setting("real"), codes.real, numbers)] if numbers else [],
        {book.setting("recode"): recode} if none else {},
        is_number=True,
    )


class SuspectError(DataError):
    suspects: Sequence[Suspects] = ()


def refuse_suspects(suspects: Iterable[Suspects], labels: ValueLabels | None = None) -> None:
    """One message for all the variables. `labels` are each column's in its own file."""
    if not (found := [each for each in suspects if each.found]):
        return
    holdings = "; ".join(_holding(each, labels(each.name) if labels else {}) for each in found)
    lines = _merged(line for each in found for line in each.lines)
    if_real = _merged(line for each in found for line in each.if_real)
    recodes = {key: value for each in found for key, value in each.recode.items()}
    meaning = 'If they mean "not known"'
    if any(line.key.endswith(".exclude") for line in lines):
        meaning += ', or under `exclude` "not applicable"'
    if recodes:
        meaning += ', or under `recode` "none"'
    otherwise = "If one is a real answer, list it among the levels, or correct it in the source."
    if if_real:
        otherwise = f"If one is a real answer, list it in `real` instead, as in: {if_real[0]}"
    message = [
        f"{holdings}. Such values look like missing markers. {meaning}, add:",
        *(f"  {line}" for line in lines),
        *(f"  {toml_line(key, value)}" for key, value in recodes.items()),
        otherwise,
    ]
    if not recodes and any(each.is_number for each in found):
        message.append("If one stands for another number, give that in the column's `recode`.")
    error = SuspectError("\n".join(message), {line.key: line.values for line in lines} | recodes)
    error.suspects = found
    raise error from None


@contextmanager
def showing(labels: ValueLabels) -> Iterator[None]:
    """A stop at suspects within the block says what their file calls them."""
    try:
        yield
    except SuspectError as error:
        refuse_suspects(error.suspects, labels)


def _holding(suspects: Suspects, labels: Mapping[Any, str]) -> str:
    found, by_code = suspects.found, {spell(code): label for code, label in labels.items()}
    said = f"{suspects.name!r} holds {quoted(found, 12)} in {plural(sum(found.values()), 'row')}"
    own = [f"{spell(x)} is {listed([by_code[spell(x)]])}" for x in found if spell(x) in by_code]
    return f"{said} (in the file, {', '.join(own[:12])})" if own else said


def screen(
    books: Sequence[Codebook], columns: Sequence[pd.Series], rows: Floats, kept: Bools
) -> list[str]:
    """Stop at suspects in the `kept` entries. Returns remarks on codes that match no entry."""
    seen = [_rows_by_value(column, rows) for column in columns]
    used = seen if kept.all() else [_rows_by_value(column[kept], rows[kept]) for column in columns]
    refuse_suspects(
        find_suspects(book, values)
        for book, values in zip(books, used, strict=True)
        # More suggest the wrong column, which decoding it then says.
        if len(values) <= MAX_LEVELS or book.codes.ranges
    )
    notes = [
        _unmatched(book, f"in {book.name!r}", _own_codes(book), values)
        for book, values in zip(books, seen, strict=True)
    ]
    everything = {value: count for values in seen for value, count in values.items()}
    notes.append(_unmatched(books[0], "under `unknown`", books[0].unknown, everything))
    return list(filter(None, notes))


def is_wording(value: object, rows: float) -> bool:
    """Whether a value may be logged: a code, a marker, or a label that many rows share."""
    text = spell(value)
    is_label = len(text) <= 120 and not _IDENTIFYING.search(text) and is_code("label", rows)
    return is_label or is_code(value, rows) or is_marker_word(text) or is_marker_number(text)


def quoted(rows: Mapping[Any, float], limit: int = 5) -> str:
    """`listed`, for values that are known to be markers or labels and not just any cell."""
    rows = {plain(value): count for value, count in rows.items()}
    shown = [value for value, count in rows.items() if is_wording(value, count)]
    if len(shown) == len(rows):
        return listed(rows, limit)
    withheld = f"<{plural(len(rows) - len(shown), 'value')} withheld>"
    return private(listed(rows, limit), ", ".join(filter(None, (listed(shown, limit), withheld))))


def _rows_by_value(column: pd.Series, rows: Floats) -> dict[Any, float]:
    index, values = pd.factorize(column)
    counts = np.bincount(index + 1, rows, len(values) + 1)[1:]
    return dict(zip(values.tolist(), counts.tolist(), strict=True))


def _merged(lines: Iterable[Line]) -> list[Line]:
    """One line for each key, since a list may serve several variables."""
    by_key: dict[str, Line] = {}
    for line in lines:
        before = by_key.get(line.key, line)
        by_key[line.key] = Line(line.key, line.declared, {**before.found, **line.found})
    return list(by_key.values())


def _own_codes(book: Codebook) -> list[Code]:
    """A diary's classes stand in for levels, and are not codes that the job declared."""
    if "levels" in book.places:
        return book.codes.model_copy(update={"levels": None}).named()
    return book.codes.named()


def _unmatched(
    book: Codebook, where: str, codes: Iterable[object], rows: Mapping[Any, float]
) -> str | None:
    codes = [
        x for x in codes if not (x in book.codes.ranges or may_be_read_as_blank(fold(x, False)))
    ]
    if not codes or len(rows) > 10 * MAX_LEVELS:
        return None
    present = book.keys(rows)
    idle = [code for code in codes if not book.keys([code]) & present]
    if not idle:
        return None
    taken = book.keys(codes)
    others = {fold(value, False): value for value in rows if not book.keys([value]) & taken}
    words = (fold(code, False) for code in idle if np.isnan(as_number(code)))
    close = [others[key] for word in words for key in get_close_matches(word, others, n=1)]
    hint = f" Did you mean {quoted({value: rows[value] for value in close})}?" if close else ""
    return f"No row has the code {listed(idle)}, declared {where}.{hint}"
