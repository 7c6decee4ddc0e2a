"""The files' columns as the sampler takes them: fields to match on, and classes of records."""

import datetime
import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import permutations
from typing import Any

import numpy as np
import pandas as pd

from emfit.arrays import Floats, Ints
from emfit.link import Classes, Field
from emfit.link.classes import field_levels, number_levels
from emfit.link.evidence import nearly_tells

from ...errors import DataError, JobError, plural, source_values
from ...sources.linked import LINKED, LinkedSource, Passed
from ...sources.specs import describe_source
from ...values.categories import as_number, fold, spell
from ...values.codes import Codebook
from ...values.columns import positions
from ...values.doubles import doubles_of
from ...values.suspects import refuse_suspects, screen
from .files import File
from .settings import LinkSettings


@dataclass(frozen=True)
class LinkColumns:
    fields: dict[str, Field]
    passes: list[list[Field]]  # of blocking, each field with its block as its one level
    own: dict[str, Passed]  # the passed columns that the records had before this link
    other: dict[str, Any]  # and those of the other file, as arrays
    classes: Classes
    notes: list[str]


def read_columns(settings: LinkSettings, a: File, b: File) -> LinkColumns:
    notes = _screened(settings, a, b)
    fields = {name: _field(settings, name, a, b) for name in settings.agreements}
    passes = [
        [replace(_named(fields, name), levels=[span]) for name, span in each.items()]
        for each in settings.passes
    ]
    own, other = _earlier_columns(settings), {}
    for name in settings.passed:
        if positions(list(own), name):
            continue
        if name in a.rows and settings.earlier is None:
            own[name] = Passed(_values(settings, name, a, notes))
        elif name in b.rows:
            other[name] = _values(settings, name, b, notes)
        else:
            where = describe_source(settings.source) if settings.earlier else a.source.label
            raise JobError(f"{name!r} is a column of neither {where} nor {b.source.label}.")
    others = {name: _levels(values) for name, values in other.items()}
    _refuse_repeats(b, fields, others)
    classes = Classes(
        len(a),
        len(b),
        [_stacked_levels(each) for each in own.values()],
        list(others.values()),
        [field_levels(field) for name, field in fields.items() if not positions(list(own), name)],
    )
    notes += _outside_blocks(a, [[field.a for field in each] for each in passes])
    notes += _outside_blocks(b, [[field.b for field in each] for each in passes])
    return LinkColumns(fields, passes, own, other, classes, notes)


def _named(fields: Mapping[str, Field], name: str) -> Field:
    return list(fields.values())[positions(list(fields), name)[0]]


def _outside_blocks(file: File, passes: Sequence[Sequence[Floats]]) -> Iterator[str]:
    """A note on the records that have a gap in every one of the `passes` of their values."""
    has_gap = [np.isnan(each).any(axis=0) for each in passes]
    if passes and (lacking := np.all(has_gap, axis=0).sum()):
        yield (
            f"{plural(lacking, 'record')} of {file.source.label} can have no partner, for a gap in "
            "`block`. A second pass on other columns would give them a chance."
        )


def _earlier_columns(settings: LinkSettings) -> dict[str, Passed]:
    """Those of an earlier link that are passed on again, and whether each record was linked."""
    if not isinstance(source := settings.source, LinkedSource):
        return {}
    return {
        name: each
        for name, each in source.result.columns.items()
        if positions(settings.passed, name)
        or (name.startswith(f"{LINKED}_") and each.row is not None)
    }


def _screened(settings: LinkSettings, a: File, b: File) -> list[str]:
    """Two records that both say "unknown" would otherwise agree."""
    exact = [name for name in settings.agreements if name not in settings.differenced]
    books, columns = [], []
    for name in dict.fromkeys([*settings.variables, *exact]):
        if having := [file.rows[name].astype(object) for file in (a, b) if name in file.rows]:
            books.append(settings.codebook(name))
            columns.append(pd.concat(having, ignore_index=True).reindex(range(len(a) + len(b))))
    rows = np.ones(len(a) + len(b))
    return screen(books, columns, rows, rows > 0) if books else []


def _field(settings: LinkSettings, name: str, a: File, b: File) -> Field:
    book, levels = settings.codebook(name), settings.agreements[name]
    if name in settings.differenced:
        own, other = (_days_or_numbers(book, file) for file in (a, b))
    else:
        own, other = _keys(book, [a.rows[name], b.rows[name]])
    for values, file in ((own, a), (other, b)):
        if np.isnan(values).all():
            raise DataError(f"{name!r} has no known value in {file.source.label}. Leave it out.")
    field = Field(own, other, levels)
    if not field.ever_agrees:
        raise DataError(
            f"No record of {a.source.label} agrees with any of {b.source.label} on {name!r}. Give "
            "both files the same codes and units in their sources, or leave it out."
        )
    return field


def _keys(book: Codebook, columns: Sequence[pd.Series]) -> list[Floats]:
    """A number for each value, the same for 7 and "007", and for a date in any type."""
    blank = book.keys(["", *book.unknown, *book.codes.unknown])
    levels = (book.codes.level_codes() or {}) if book.codes.levels else {}
    names = {key: level for level, codes in levels.items() for key in book.keys(codes)}

    def key(value: object) -> str | None:
        if isinstance(value, datetime.datetime):
            value = value.date()
        if (text := fold(value, book.match_case)) in blank:
            return None
        number = as_number(text)
        return names.get(text) or (text if math.isnan(number) else spell(number))

    found = [pd.factorize(column) for column in columns]
    keys = [[*map(key, values.tolist()), None] for _, values in found]
    known = sorted({each for own in keys for each in own if each is not None})
    number: dict[str | None, float] = {each: at for at, each in enumerate(known)}
    number[None] = np.nan
    return [
        np.array([*map(number.get, own)])[index]
        for (index, _), own in zip(found, keys, strict=True)
    ]


def _recoded(book: Codebook, file: File) -> pd.Series:
    return book.ranged(file.rows[book.name]) if book.codes.recode else file.rows[book.name]


def _numbers(book: Codebook, file: File) -> Floats:
    """NaN for a gap."""
    column = _recoded(book, file)
    # The analysis's own `unknown` gives only words here: 99 may well be an age.
    words = [each for each in book.unknown if math.isnan(as_number(each))]
    if words and column.dtype.kind not in "biuf":
        column = column.mask(book.holds(column, words))
    values, suspects = doubles_of(replace(book, unknown=()), column, linkages=1)
    refuse_suspects([suspects])
    return np.where(np.isfinite(values), values, np.nan)


def _days_or_numbers(book: Codebook, file: File) -> Floats:
    """With no number, a column holds dates. They are read only as 2024-03-31, which is clear."""
    column = _recoded(book, file)
    if column.dtype.kind in "biuf":
        return _numbers(book, file)
    index, distinct = pd.factorize(column.mask(book.holds(column, ["", *book.all_unknown])))
    if not all(math.isnan(as_number(each)) for each in distinct.tolist()):
        return _numbers(book, file)
    texts = pd.Series([*(str(each)[:10] for each in distinct), None])  # the last is a gap's
    dates = pd.to_datetime(texts, format="%Y-%m-%d", errors="coerce")
    days = (dates - pd.Timestamp(0)).dt.days.to_numpy(float, na_value=np.nan).astype(float)[index]
    if words := Counter(column[np.isnan(days) & (index >= 0)]):
        raise DataError(
            f"{book.name!r} holds {source_values(words)} in {plural(sum(words.values()), 'row')} "
            f"of {file.source.label}, where a number or a date such as 2024-03-31 is needed. If it "
            f"means not known, list it in {book.setting('unknown')}."
        )
    return days


def _values(settings: LinkSettings, name: str, file: File, notes: list[str]) -> Any:
    book = settings.codebook(name)
    if name in settings.numbers:
        return pd.array(_numbers(book, file), dtype="Float64")
    coding = book.decode(file.rows[name], np.ones(len(file)))
    notes += coding.notes
    return coding.labels(coding.code)


def _levels(values: Any) -> Ints:
    """From 0, with a gap as a level."""
    if isinstance(values, pd.Categorical):
        return values.codes.astype(np.int64) + 1
    return number_levels(values.to_numpy(float, na_value=np.nan))


def _stacked_levels(column: Passed) -> Ints:
    levels = _levels(column.values)
    return levels if column.row is None else np.append(levels, 0)[column.row]


def _refuse_repeats(b: File, fields: Mapping[str, Field], variables: Mapping[str, Ints]) -> None:
    """Evidence that counts twice, as age does beside the year of birth, makes too many links."""
    columns = {name: pd.factorize(field.b)[0] for name, field in fields.items()}
    columns |= {name: levels - 1 for name, levels in variables.items()}
    for first, second in permutations(columns, 2):
        if {first, second} & fields.keys() and nearly_tells(columns[first], columns[second]):
            remedy = "Keep just one of them in `block` and `match`."
            for name in {first, second} - fields.keys():
                remedy = f"Take {name!r} from the source, or do not match on the other."
            raise DataError(
                f"In {b.source.label}, {first!r} nearly tells {second!r}, so their agreement would "
                f"count twice and make too many links. {remedy}"
            )
