"""From the query's answer to checked counts of patterns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from emfit.arrays import Bools, Floats, Ints
from emfit.counts.sums import Counts

from ...counting.amounts import doubles
from ...counting.fetching import all_excluded, labelled
from ...counting.groups import Groups, Types, find_groups, left_out
from ...counting.ids import check_copies, check_linkages
from ...counting.survey import Survey
from ...sources.reader import Source
from ...sources.totals.counts import Entries, check_counts
from ...values.categories import combine
from ...values.codes import Coding
from ..joining import Spelt
from .decoding import Decoded, decode, is_unknown
from .query import amounts, measures, numbers_of
from .settings import TableAnalysis


@dataclass(frozen=True)
class RawEntries:
    """Every entry as the source spells it. One outside a subsample is neither kept nor excluded."""

    spelt: Spelt  # the groups and the categories
    group: Ints
    bands: Mapping[str, Ints]  # of each number
    kept: Bools
    excluded: Bools


@dataclass(frozen=True)
class Population:
    """Each adjuster has an axis, with the records' levels and then any that only people have."""

    people: Floats  # (groups, levels...): the records' groups, and then those of `empty`
    standard: Floats  # (1, levels...)
    empty: pd.DataFrame  # the keys of the groups that have people but no records
    notes: Sequence[str]


@dataclass(frozen=True)
class Observed:
    """The entries that were not excluded."""

    groups: Groups
    linkages: Groups
    columns: Decoded
    codings: Mapping[str, Coding]  # of the observed variables, as the records show them
    patterns: Ints  # (patterns, observed variables), codes of `columns.implied`
    counts: Counts
    measures: dict[str, tuple[Floats, Floats]]  # each entry's sum, and the weight or records summed
    ids: pd.DataFrame  # (entries, id columns), only with `copies`
    id_types: Types
    rows_used: int
    raw: RawEntries
    remarks: Sequence[str] = ()
    population: Population | None = None

    @property
    def linkage(self) -> Ints:
        assert self.counts.linkage is not None
        return self.counts.linkage

    @property
    def notes(self) -> tuple[str, ...]:
        return (*self.groups.notes, *self.columns.notes, *self.remarks)


def observe(settings: TableAnalysis, source: Source, counts: pd.DataFrame) -> Observed:
    rows = doubles(counts["row_count"])
    for amount in amounts(settings):
        amount.check(counts, rows)
    n = doubles(counts["times_sum"]) if settings.count else rows

    def grouped(prefix: str, names: list[str]) -> tuple[Groups, Ints]:
        types = {name: source.type_of(name) for name in names}
        own = [book for book in settings.group_books() if book.name in names]
        return find_groups(_named(counts, prefix, names), types, rows, settings.match_case, own)

    groups, group = grouped("by", settings.by)
    linkages, linkage = grouped("linkage", settings.linkage_columns)
    if settings.imputation is not None:
        null = linkages.keys[settings.imputation].isna().to_numpy()
        check_linkages(settings.imputation, len(linkages), rows[null[linkage]].sum())
    design = Survey(settings).design(counts, rows, n, len(linkages))

    categories = labelled("variable", settings.categories)
    books = {label: settings.codebook(name) for label, name in categories.items()}
    excluded = np.any([book.excluded(counts[label]) for label, book in books.items()], axis=0)
    excluded |= left_out(_named(counts, "by", settings.by), settings.group_books(), len(counts))
    inside = ~Survey(settings).outside(counts)
    kept = inside & ~excluded
    spelt = Spelt.of(source, counts, labelled("by", settings.by) | categories)
    bands = {each.book.name: each.bands_in(counts) for each in numbers_of(settings)}
    raw = RawEntries(spelt, group, bands, kept, inside & excluded)
    if not kept.any():
        raise all_excluded(source.label)
    remarks = _check_totals(settings, source, counts, kept)
    remarks += Survey(settings).notes(counts[kept])
    columns = decode(settings, counts, group, rows, n / len(linkages), kept)
    sizes = np.bincount(linkage, n).astype(float)
    counts, rows, n = counts[kept], rows[kept], n[kept]
    codings = {name: columns.seen[name] for name in settings.observed_variables}
    if settings.imputation is not None:
        unknown = map(is_unknown, codings.values())
        gaps = [np.bincount(linkage[kept], n * each, len(linkages)) for each in unknown]
        numbers = linkages.keys[settings.imputation].tolist()
        check_copies(settings.imputation, numbers, sizes, np.array(gaps, dtype=float).T)
    codes = [columns.implied[name].code for name in settings.observed_variables]
    pattern, example = combine(codes, len(n))

    ids = labelled("id", settings.record_columns)
    summed = "mass" if settings.count or settings.weight else "known"
    observed = Observed(
        groups=groups,
        linkages=linkages,
        columns=columns,
        codings=codings,
        patterns=np.column_stack([code[example] for code in codes]),
        counts=Counts(
            group[kept],
            pattern,
            n,
            len(groups),
            linkage[kept],
            len(linkages),
            design and design.take(kept),
            columns.numbers[settings.outcome] if settings.outcome else None,
        ),
        measures={
            each.name: (
                doubles(counts[f"{each.label}_sum"]),
                doubles(counts[f"{each.label}_{summed}"]),
            )
            for each in measures(settings)
        },
        ids=counts[list(ids)].rename(columns=ids),
        id_types={name: source.type_of(name) for name in ids.values()},
        rows_used=int(rows.sum()),
        raw=raw,
        remarks=remarks,
    )
    Survey(settings).check_signs(observed.counts)
    return observed


def _named(counts: pd.DataFrame, prefix: str, names: Sequence[str]) -> dict[str, pd.Series]:
    """Some columns of the query's answer, under the job's names."""
    return {name: counts[label] for label, name in labelled(prefix, list(names)).items()}


def _check_totals(
    settings: TableAnalysis, source: Source, counts: pd.DataFrame, kept: Bools
) -> list[str]:
    if not (settings.count and settings.check_totals):
        return []
    keys = _named(counts, "by", settings.by) | _named(counts, "linkage", settings.linkage_columns)
    keys |= {label: counts[label] for label in Survey(settings).key_columns}
    keys |= {each.band_label: counts[each.band_label] for each in numbers_of(settings)}
    sums = (doubles(counts[label]) for label in ("row_count", "times_sum", "times_max"))
    variables = _named(counts, "variable", settings.categories)
    entries = Entries(variables, keys, _named(counts, "unused", source.others), *sums)
    return check_counts(entries, kept, settings.roles(), source.label)
