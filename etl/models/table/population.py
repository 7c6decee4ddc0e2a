"""The table of populations that rates are divided by, matched to the records' groups and levels."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from sqlalchemy import func, select

from emfit.arrays import Bools, Floats, Ints
from emfit.grouping import totals

from ...counting.amounts import Amount, doubles
from ...counting.fetching import bounded, empty_source, fetch_counts, labelled
from ...counting.groups import Groups, find_groups, left_out
from ...errors import DataError, listed, plural, private
from ...outputs.frames import refuse_long_table
from ...outputs.partition import assignments, identity, spelled
from ...sources.reader import Reader
from ...sources.roles import Roles
from ...sources.totals.counts import Entries, check_counts
from ...sources.totals.labels import SWITCH, label_of
from ...values.categories import categorise, combine
from ...values.codes import Coding
from ...values.columns import positions
from ..fits import families
from .observed import Observed, Population
from .settings import TableAnalysis


@dataclass(frozen=True)
class Census:
    """The population's source, summed. Every array has a row for each entry."""

    label: str
    keys: Mapping[str, pd.Series]  # the `by` and `adjust` columns, as the source spells them
    people: Floats
    standard: Floats | None  # (entries, 2), the least and the greatest among the entry's rows
    skipped: Sequence[str]  # the keys of `skip_rows` that are among its columns
    notes: Sequence[str]

    @property
    def frame(self) -> pd.DataFrame:
        """All that was read."""
        standard = {} if self.standard is None else {"standard": self.standard[:, 0]}
        columns = {f"key_{at}": each.array for at, each in enumerate(self.keys.values())}
        return pd.DataFrame({**columns, "people": self.people, **standard})


def census_roles(settings: TableAnalysis) -> Roles:
    books = [*settings.group_books(), *map(settings.codebook, settings.rate_adjusters)]
    names = [*settings.by, *settings.rate_adjusters, *settings.partition]
    roles = Roles(names, skipped=settings.skip_rows, check_totals=settings.check_totals)
    return replace(roles.coded(books, ()), is_counted=True)


class CensusQuery:
    """One GROUP BY, by any partition's column too. `named` and `unused` are its keys, by label."""

    def __init__(self, settings: TableAnalysis, reader: Reader) -> None:
        given = settings.population
        assert given is not None
        self.amounts = [Amount("people", given.count, "population")]
        if given.standard:
            self.amounts.append(Amount("standard", given.standard, "standard"))
        names = [*settings.by, *settings.rate_adjusters]
        asked = [*names, *(each.name for each in self.amounts)]
        self.source = source = reader.source(given.source, asked, rest=True)
        found = list(source.columns)
        self.partition = {
            x: found[at[0]] for x in settings.partition if (at := positions(found, x))
        }
        self.named = labelled("key", list(dict.fromkeys([*names, *self.partition.values()])))
        self.unused = labelled("unused", [x for x in source.others if x not in self.named.values()])
        columns = [
            *(reader.exact(source, name).label(key) for key, name in self.named.items()),
            *(label_of(source.column(name)).label(key) for key, name in self.unused.items()),
            *(each.selected(source) for each in self.amounts),
        ]
        rows = select(*columns).select_from(source.relation).subquery("persons")
        keys = [rows.c[key] for key in (*self.named, *self.unused)]
        people = func.sum(self.amounts[0].value(rows)).label("people_sum")
        sums = [func.count().label("row_count"), people]
        sums += [witness for each in self.amounts for witness in each.witnesses(rows)]
        self.select = bounded(select(*keys, *sums).group_by(*keys))


def read_census(settings: TableAnalysis, reader: Reader) -> Census:
    """Where the source has a partition's column, only that partition's rows count."""
    query = CensusQuery(settings, reader)
    source, label = query.source, f"The population {query.source.label}"
    counts = fetch_counts(reader, query.select, source.label)
    if not doubles(counts["row_count"]).sum():
        raise empty_source(label)

    columns = {name: counts[key] for key, name in query.named.items()}
    books = [*settings.group_books(), *map(settings.codebook, settings.rate_adjusters)]
    kept = ~left_out(columns, books, len(counts))
    for name, column in query.partition.items():
        kept &= _is_partition(settings, label, name, reader.params[name], columns[column])
    counts = counts[kept].reset_index(drop=True)
    names = [*settings.by, *settings.rate_adjusters]
    columns = {name: counts[key] for key, name in query.named.items() if name in names}
    n, people = doubles(counts["row_count"]), doubles(counts["people_sum"])
    for each in query.amounts:
        each.check(counts, n)
    if not people.sum():
        raise DataError(f"{label} has no people. Check its count, and any `exclude`.")
    notes = []
    if settings.check_totals:
        others = {name: counts[key] for key, name in query.unused.items()}
        keys = columns or {"": counts["row_count"] * 0}  # the check needs some column
        entries = Entries(keys, {}, others, n, people, doubles(counts["people_max"]))
        notes += check_counts(entries, np.ones(len(n), bool), reader.roles, source.label)
    ends = counts[["standard_min", "standard_max"]].to_numpy(float) if query.amounts[1:] else None
    skipped = [name for name in settings.skip_rows if positions(list(source.columns), name)]
    return Census(label, columns, people, ends, skipped, notes)


def _is_partition(
    settings: TableAnalysis, label: str, name: str, value: object, column: pd.Series
) -> Bools:
    found = _keys(column, settings) == _key(value, settings)
    if not found.any():
        raise DataError(
            f"{label} has no row with {assignments({name: value})}. Add that partition's people. "
            f"To use those of another, choose them in a query that leaves out {name!r}."
        )
    return found


def matched(settings: TableAnalysis, census: Census, observed: Observed) -> Population:
    """Stops where records have no people, or people belong to no group or level."""
    try:
        group, empty = _groups(settings, census, observed.groups)
        codings = {name: observed.columns.implied[name] for name in settings.rate_adjusters}
        levels = [_levels(settings, census, *each) for each in codings.items()]
    except DataError as error:
        raise DataError(f"population: {error}", error.remedy) from None
    sizes = zip(levels, codings.values(), strict=True)
    shape = [max(int(level.max()) + 1, len(coding.levels)) for level, coding in sizes]
    groups = len(observed.groups) + len(empty)
    refuse_long_table(groups * np.prod(shape, dtype=float), "The population", "Adjust for less.")
    people = np.zeros((groups, *shape))
    np.add.at(people, (group, *levels), census.people)
    _refuse_records_without_people(census, observed, codings, people)
    standard = people.sum(0, keepdims=True)
    if census.standard is not None:
        standard = _standard(settings, census, levels, shape)

    everyone, own = people.reshape(groups, -1).sum(1), len(observed.groups)
    has_people = everyone[own:] > 0
    empty, kept = empty[has_people], np.r_[np.ones(own, bool), has_people]
    if settings.check_totals and len(empty):
        _refuse_totals(census, with_rows(observed.groups, empty).keys, everyone[kept], own)
    notes = list(census.notes)
    if len(empty):
        notes.append(
            f"The population has {plural(len(empty), 'group')} with no records, and so with rates "
            "of 0. If the source does not cover them, leave them out of the population."
        )
    if lost := observed.counts.n[is_unknown(observed.groups)[observed.counts.group]].sum():
        notes.append(
            f"No group's rate has the {plural(lost / observed.counts.linkages, 'record')} whose "
            "group is unknown. An overall rate does."
        )
    return Population(people[kept], standard, empty, notes)


def is_unknown(groups: Groups) -> Bools:
    return groups.keys.isna().any(axis=1).to_numpy(bool)


def with_rows(groups: Groups, more: pd.DataFrame) -> Groups:
    """`groups` and then `more`, whose values take the types of their columns."""
    columns = {}
    for name, own in groups.keys.items():
        values = pd.Series([*own.astype(object), *more[name]], dtype=object)
        if isinstance(own.dtype, pd.CategoricalDtype):
            new = values.dropna()[lambda each, own=own: ~each.isin(own.cat.categories)]
            own = own.cat.add_categories(new.unique())
        columns[name] = values.astype(own.dtype)
    return replace(groups, keys=pd.DataFrame(columns, pd.RangeIndex(len(groups) + len(more))))


def _key(value: object, settings: TableAnalysis) -> str:
    """As partitions match, so that a code such as 003 meets the number 3."""
    return identity({"": value}, settings.match_case)[0][1]


def _keys(column: pd.Series, settings: TableAnalysis) -> Any:
    index, values = pd.factorize(column)
    return np.array([*(_key(each, settings) for each in values.tolist()), ""], object)[index]


def _groups(settings: TableAnalysis, census: Census, known: Groups) -> tuple[Ints, pd.DataFrame]:
    """Each entry's group, and the keys of those that are not `known`, spelt as the records are."""
    columns = {name: census.keys[name] for name in settings.by}
    rows, books = np.ones(len(census.people)), settings.group_books()
    found, group = find_groups(columns, {}, rows, settings.match_case, books)
    codes, values = [], {}
    for name in settings.by:
        if found.keys[name].hasnans:
            raise _blank(census, name)
        own, other = (_keys(each.keys[name], settings) for each in (known, found))
        if len({*own} - {""}) < known.keys[name].nunique():
            raise DataError(
                f"Two values of {name!r} in the records differ only by leading zeros, and would "
                "share their people. Spell them alike in the source."
            )
        spelt = dict(zip(own, known.keys[name], strict=True))
        example = next(iter(known.keys[name].dropna()), "")
        values[name] = [
            spelt[key] if key in spelt else _like(example, value, census, name)
            for key, value in zip(other, found.keys[name], strict=True)
        ]
        codes.append(pd.factorize(np.r_[own, other])[0])
    number, _ = combine(codes, len(known) + len(found))
    place, first = pd.factorize(number)[0], np.unique(number, return_index=True)[1]
    new = np.sort(first[first >= len(known)]) - len(known)
    empty = pd.DataFrame(values, pd.RangeIndex(len(found)), dtype=object).iloc[new]
    return place[len(known) :][group], empty


def _like(example: object, value: object, census: Census, name: str) -> object:
    """A value that no record has, in the type of those that they have."""
    if isinstance(example, str):
        return spelled(value)
    try:
        if isinstance(example, pd.Timestamp):
            return pd.Timestamp(spelled(value), tz=example.tz)
        kind: Any = type(example)
        if kind in (bool, np.bool_):
            return {"0": False, "1": True}[spelled(value)]
        return getattr(kind, "fromisoformat", kind)(spelled(value))
    except (ValueError, KeyError, TypeError, ArithmeticError):
        raise DataError(
            f"{census.label} has a value of {name!r} unlike the records' own"
            f"{private(f', {value!r}', '')}. Correct it, or leave it out with `skip_rows`."
        ) from None


def _levels(settings: TableAnalysis, census: Census, name: str, coding: Coding) -> Ints:
    """Each entry's level. Those that no record can have are numbered after the `coding`'s."""
    book, column, rows = settings.codebook(name), census.keys[name], np.ones(len(census.people))
    if book.codes.level_codes():
        found = book.decode(column, rows)
        column = pd.Series(found.labels(found.code)).where(found.code < len(found.levels))
    else:
        unknown = [*book.unknown, *book.codes.unknown, *book.codes.partial]
        column = book.ranged(column).mask(book.holds(column, unknown))
    keys = _keys(column, settings)
    if (keys == "").any():
        raise _blank(census, name)
    own = [_key(level, settings) for level in coding.levels]
    own = own if own != ["false", "true"] or "0" not in keys else ["0", "1"]
    return pd.Index(dict.fromkeys([*own, *sorted(set(keys))])).get_indexer(keys)


def _blank(census: Census, name: str) -> DataError:
    return DataError(
        f"{census.label} has people whose {name!r} is blank or unknown. Give them a value, or "
        "leave those rows out in a query."
    )


def _standard(
    settings: TableAnalysis, census: Census, levels: Sequence[Ints], shape: Sequence[int]
) -> Floats:
    """Each value of the adjusters has one weight, and a level has the sum of its values'."""
    assert census.standard is not None and settings.population is not None
    ones = np.ones(len(census.people))
    values = (
        categorise(x, census.keys[x], ones, settings.match_case) for x in settings.rate_adjusters
    )
    value, example = combine((each.index + 1 for each in values), len(ones))
    weight = census.standard[example, 0]
    if not (np.allclose(census.standard, weight[value, None], 1e-6, 0) and weight.any()):
        raise DataError(
            f"population: the standard {settings.population.standard!r} must have one value for "
            f"each {listed(settings.rate_adjusters)}, the same in every row and not always 0. "
            "Correct it, or add the column that it depends on to `adjust`."
        )
    standard = np.zeros(shape)
    np.add.at(standard, tuple(level[example] for level in levels), weight)
    return standard[None]


def _refuse_records_without_people(
    census: Census, observed: Observed, codings: Mapping[str, Coding], people: Floats
) -> None:
    """A record with a gap needs people in some level that it could have."""
    groups, counts = observed.groups, observed.counts
    _, example = combine([counts.group, *(x.code for x in codings.values())], len(counts.n))
    allowed = people[counts.group[example]] > 0
    for coding in codings.values():
        covers = coding.covers[coding.code[example]]
        allowed = np.einsum("el,el...->e...", covers, allowed[:, : covers.shape[1]])
    has_any = people.reshape(len(people), -1).sum(1)[counts.group[example]] > 0
    is_lost = ~allowed & ~is_unknown(groups)[counts.group[example]]
    in_all = people.sum(0, keepdims=True)
    if len(people) > 1 and codings:  # records of an unknown group need people too
        for axis, coding in enumerate(codings.values(), 1):
            peopled = np.moveaxis(in_all, axis, 0).reshape(in_all.shape[axis], -1).any(1)
            is_lost |= ~(coding.covers[coding.code[example]] @ peopled[: len(coding.levels)])
    if not is_lost.any():
        return
    first = int(np.argmax(is_lost))
    entry = example[first]
    keys = groups.keys.iloc[counts.group[entry]].dropna().to_dict()
    if has_any[first] or not keys:
        keys |= {name: x.labels(x.code[[entry]])[0] for name, x in codings.items()}
    named = {str(name): value for name, value in keys.items() if pd.notna(value)}
    raise DataError(
        f"{census.label} has no people with {private(assignments(named), 'some values')}, but "
        "there are such records. Add those people, spelt as in the records, or leave the records "
        "out."
    )


def _refuse_totals(census: Census, keys: pd.DataFrame, people: Floats, own: int) -> None:
    """A state among its counties has no records, and would double the overall population."""
    for name in keys:
        family, _ = families(keys, [str(name)])
        rest = totals(family, people)[family] - people
        is_total = np.isclose(people, rest, 1e-3, 0) & (np.bincount(family, people > 0)[family] > 2)
        if is_total[own:].any():
            value = keys[name].iloc[own + int(np.argmax(is_total[own:]))]
            raise DataError(
                f"In {census.label[0].lower()}{census.label[1:]}, "
                f"{private(assignments({str(name): value}), 'a group')} has no records, and as "
                "many people as the others together. If it is their total, leave it out with "
                f"`skip_rows`.\nIf it is a group of its own, {SWITCH}"
            )
