"""Taking a source through the scans of a profile."""

import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from ..counting.fetching import MAX_COUNT_ROWS, empty_source
from ..counting.replicates import likely_replicates, offered_replicates
from ..errors import DataError, JobError, plural, private
from ..sources.reader import Reader
from ..sources.roles import Roles, SecondLook, listed_for
from ..sources.specs import SourceSpec, is_file
from ..system import as_typed
from ..values.advice import toml_line
from ..values.codes import Code, Codebook, Codes
from ..values.columns import match_column
from ..values.numerals import Form, form_of
from .columns import MOST_CODES, MOST_LEVELS, ColumnProfile, Kind, describe
from .gaps import GapsByGroup, GapTest, Pattern, groups_of, patterns_of, tests_of
from .scans import MOST_VALUES, SMALL, Scans

Opener = Callable[[Roles], AbstractContextManager[Reader]]

# Money, and numbers whose marks depend on the country.
_DRESSED = Form.MONEY | Form.DRESSED | Form.EITHER_POINT


@dataclass(frozen=True)
class Request:
    source: SourceSpec
    columns: Sequence[str] = ()  # all of them, if none is named
    by: Sequence[str] = ()
    count: str | None = None
    # The codes that the user has settled, by column. Those under "" are for every column.
    unknown: Mapping[str, Sequence[Code]] = field(default_factory=dict)
    real: Mapping[str, Sequence[Code]] = field(default_factory=dict)

    def book(self, name: str) -> Codebook:
        unknown, real = (
            [*given.get("", ()), *listed_for(name, given)] for given in (self.unknown, self.real)
        )
        return Codebook(name, Codes(unknown=unknown, real=real), (), match_case=False)


class LikelyReplicates(NamedTuple):
    line: str  # of a job
    columns: list[str]


@dataclass(frozen=True)
class Profile:
    label: str
    records: float
    columns: list[ColumnProfile]
    by: list[str]
    patterns: list[Pattern]
    groups: GapsByGroup | None
    tests: list[GapTest]
    replicates: Mapping[str, LikelyReplicates]  # by their weight
    warnings: list[str]  # with their source values marked, as by `errors.private`

    @property
    def gappy(self) -> list[ColumnProfile]:
        return _gappy(self.columns)


class _HasAmounts(Exception):
    """These columns were read as labels, and hold numbers that need parsing."""


def profile(request: Request, open_reader: Opener) -> Profile:
    names = _names(request, open_reader)
    by = list(dict.fromkeys(match_column(names, name, "The source") for name in request.by))
    if request.count:
        names.remove(match_column(names, request.count, "The source"))
    roles = Roles(trusting=True).coded([request.book(name) for name in names], ())
    warnings: list[str] = []
    while True:
        try:
            with open_reader(roles) as reader:
                return _look(request, reader, names, by, warnings)
        except SecondLook:
            roles = replace(roles, trusting=False)
        except _HasAmounts as found:
            roles = replace(roles, labels=[name for name in names if name not in found.args])
        except DataError as error:
            # A first look shows a source with totals too. Any other fault is raised again.
            if not roles.check_totals:
                raise
            roles = replace(roles, check_totals=False)
            reason = " ".join(private(error.details, str(error)).split())
            warnings.append(f"Every row is counted here, but a job will stop. {reason}")


def _names(request: Request, open_reader: Opener) -> list[str]:
    """The columns to look at, each once, as the source spells them unless the user does."""
    asked = [*request.columns, *request.by, *filter(None, [request.count])]
    wanted = asked if request.columns else []
    roles = Roles(labels=asked, unknown=request.unknown, check_totals=False, trusting=True)
    with open_reader(roles) as reader:
        source = reader.source(request.source, wanted, rest=not wanted)
    names = list({name.casefold(): name for name in source.columns}.values())
    for name in filter(None, [*asked, *request.unknown, *request.real]):
        match_column(names, name, "The profile" if wanted else source.label)
    return names


def _look(
    request: Request, reader: Reader, names: list[str], by: list[str], warnings: list[str]
) -> Profile:
    if not names:
        raise JobError("Name a column to look at, beside the one that holds the counts.")
    source = reader.source(request.source, [*names, *filter(None, [request.count])])
    reader.parse_once()
    scans = Scans(reader, source, request.count)
    scans.check_count()
    scans, columns = _described(request, scans, names)
    if not (columns and columns[0].records):
        raise empty_source(source.label)
    # The margins of a spreadsheet are saved as columns with no name and no values.
    margins = [c for c in columns if c.kind is Kind.EMPTY and re.fullmatch(r"column_\d+", c.name)]
    columns = [column for column in columns if column not in margins or column.name in by]
    amounts = [c.name for c in columns if reader.roles.is_label(c.name) and _needs_parsing(c)]
    if amounts and is_file(request.source):
        raise _HasAmounts(*amounts)
    for column in columns:
        if column.name in by and column.kind is Kind.IDENTIFIER:
            raise JobError(f"--by {column.name} would list its ids. Group by a category instead.")
    if left_out := reader.left_out():
        warnings = [*warnings, f"Left out {plural(left_out, 'row')}, as not being records."]
    warnings = warnings + [
        f"If each row stands for {column.name!r} records, add {as_typed('--count', column.name)}."
        for column in columns
        if column.may_be_count and not request.count
    ]
    gappy, records = _gappy(columns), columns[0].records
    return Profile(
        label=source.label,
        records=records,
        columns=columns,
        by=by,
        patterns=patterns_of(scans, gappy) if gappy else [Pattern([], records)],
        groups=groups_of(scans, by, gappy) if by and gappy else None,
        tests=tests_of(scans, columns, gappy) if gappy else [],
        replicates=_replicates(scans, columns),
        warnings=warnings,
    )


def _described(
    request: Request, scans: Scans, names: list[str]
) -> tuple[Scans, list[ColumnProfile]]:
    """With a second look at numbers that came back as text, or in bands that may hide codes."""
    columns: dict[str, ColumnProfile] = {}
    words, again = {}, []
    for name, entries in scans.values(names):
        book = request.book(name)
        column = columns[name] = describe(book, entries, scans.is_date(name))
        if column.kind is Kind.NUMBER and column.has_spelt_numbers:
            words[name] = list(scans.source.words(name, MAX_COUNT_ROWS))
        is_few = entries.variety.sum() <= MOST_LEVELS
        has_large_code = any(abs(code) >= SMALL for code in book.own_numbers())
        if name in words or ((is_few or has_large_code) and entries.hidden.any()):
            again.append(name)
    for name in [name for name in words if len(words[name]) > MOST_VALUES]:
        # Too many to list in a query, and more than slips of the pen.
        columns[name] = replace(columns[name], kind=Kind.TEXT)
        again.remove(name)
        del words[name]
    scans = replace(scans, words=words)
    for name, entries in scans.values(again, exact=True):
        column = describe(request.book(name), entries, scans.is_date(name))
        columns[name] = replace(column, has_words=columns[name].has_words)
    return scans, list(columns.values())


def _replicates(scans: Scans, columns: Sequence[ColumnProfile]) -> dict[str, LikelyReplicates]:
    """For each likely survey weight that has replicate weights beside it."""
    names, found = [column.name for column in columns], {}
    for weight in (column.name for column in columns if column.may_be_weight):
        sets = likely_replicates(names, weight)
        members = [name for each in sets.values() for name in each]
        if weight in members:
            continue
        if keys := offered_replicates(scans.reader, scans.source, weight):
            found[weight] = LikelyReplicates(toml_line("replicates", keys), members)
    return found


def _gappy(columns: Sequence[ColumnProfile]) -> list[ColumnProfile]:
    """An empty column would be in every pattern, and tell nothing."""
    return [column for column in columns if 0 < column.gaps < column.records]


def _needs_parsing(column: ColumnProfile) -> bool:
    """Among a few values, 1,2 may be two answers. Among many, it is a number."""
    if not column.has_words or (column.distinct or MOST_CODES + 1) <= MOST_CODES:
        return False
    dressed = [word for word in column.levels if form_of(str(word)) & _DRESSED]
    has_thousands = bool((column.values.round(2) != column.values).any())
    return has_thousands or bool(dressed)
