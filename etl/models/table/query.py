"""The one GROUP BY that turns a source into counts."""

from collections.abc import Collection, Mapping
from typing import Any

from sqlalchemy import Label, Select, case, func, select

from ...counting import replicates
from ...counting.amounts import Amount
from ...counting.bands import Banded
from ...counting.fetching import bounded, labelled
from ...counting.numbers import as_numbers
from ...counting.ranges import with_numbers, with_ranges
from ...counting.survey import Survey
from ...sources.reader import Reader, Source
from ...sources.totals.labels import label_of
from ...values.codes import Codebook
from .settings import TableAnalysis


def raw_source(settings: TableAnalysis, reader: Reader) -> Source:
    names = [*key_columns(settings).values(), *settings.id, *settings.design_columns]
    return reader.source(settings.source, [*names, *(each.name for each in amounts(settings))])


def open_source(settings: TableAnalysis, reader: Reader, raw: Source | None = None) -> Source:
    """The `raw_source`, with its numbers' codes and ranges applied."""
    source = raw or raw_source(settings, reader)
    for book in settings.number_books():
        source = as_numbers(reader, source, book, _role(settings, book.name))
    return with_ranges(source, settings.category_books())


def _role(settings: TableAnalysis, name: str) -> str:
    if name in settings.number_columns:
        return "outcome" if name == settings.outcome else "numeric"
    return "measure"


def unbanded(settings: TableAnalysis) -> tuple[list[Codebook], list[Codebook]]:
    """For `check_numbers`: the numbers that have no bands, and the columns that exclude rows."""
    categories = settings.category_books()
    measured = [
        book for book in settings.number_books() if book.name not in settings.number_columns
    ]
    return [*with_numbers(categories), *measured], [x for x in categories if x.codes.exclude]


def key_columns(settings: TableAnalysis) -> dict[str, str]:
    """The columns to group by, by label. Copies need each record, so they group by the id too."""
    return {
        **labelled("by", settings.by),
        **labelled("variable", settings.categories),
        **labelled("linkage", settings.linkage_columns),
        **labelled("id", settings.record_columns),
    }


def frequency(settings: TableAnalysis) -> Amount | None:
    return None if settings.count is None else Amount("times", settings.count, "count")


def measures(settings: TableAnalysis) -> list[Amount]:
    named = labelled("measure", settings.measures)
    return [Amount(label, name, "measure", required=False) for label, name in named.items()]


def numbers_of(settings: TableAnalysis) -> list[Banded]:
    named = labelled("number", settings.number_columns).items()
    return [Banded(settings.number_book(name), at, _role(settings, name)) for at, name in named]


def amounts(settings: TableAnalysis) -> list[Amount]:
    numbers = (each.amount for each in numbers_of(settings))
    return [each for each in (frequency(settings), *measures(settings), *numbers) if each]


def counts_query(
    settings: TableAnalysis,
    reader: Reader,
    source: Source,
    fineness: Mapping[str, int] = {},
    apart: Collection[str] = (),
) -> Select[Any]:
    """`fineness` is for the numbers whose bands a first pass found too coarse.

    `apart` names those in whose bands it could not rule out codes.
    """
    survey = Survey(settings)
    named = key_columns(settings)
    unused = labelled("unused", list(source.others))
    numbers = numbers_of(settings)
    bands = [
        key
        for each in numbers
        for key in each.keys(source, fineness.get(each.book.name, 1), each.book.name in apart)
    ]
    rows = (
        select(
            *(reader.exact(source, name).label(label) for label, name in named.items()),
            *(label_of(source.column(name)).label(label) for label, name in unused.items()),
            *survey.selected(reader, source),
            *bands,
            *(amount.selected(source) for amount in amounts(settings)),
        )
        .select_from(source.relation)
        .subquery("records")
    )
    count = frequency(settings)
    times = count.value(rows) if count else None
    sums: list[Label[Any]] = [func.count().label("row_count"), *survey.sums(rows, times)]
    if times is not None:
        sums.append(func.sum(times).label("times_sum"))
    mass, weight = times, None
    if settings.weight:
        weight = Amount("w", settings.weight, "weight").value(rows)
        mass = weight if times is None else weight * times
    for measure in measures(settings):
        value = measure.value(rows)
        sums.append(func.sum(value if mass is None else value * mass).label(f"{measure.label}_sum"))
        if mass is not None:
            sums.append(func.sum(case((value.is_not(None), mass))).label(f"{measure.label}_mass"))
    for each in numbers:
        is_outcome = each.book.name == settings.outcome
        # Only the outcome's values count for more than their band in a variance.
        sums += each.sums(rows, mass, weight if is_outcome and not settings.psu else None)
        if is_outcome:
            y = each.amount.value(rows)
            sums += replicates.sums(rows, each.label, y if times is None else y * times)
    for amount in amounts(settings):
        sums += amount.witnesses(rows)
    keys = [
        rows.c[label] for label in (*named, *unused, *survey.key_columns, *(b.name for b in bands))
    ]
    return bounded(select(*keys, *sums).group_by(*keys))
