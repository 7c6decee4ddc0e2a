"""All that an analysis's parts say about its results, in the order to show it."""

from dataclasses import replace
from typing import Any

from ...outputs.blocks import (
    NO_VALUE,
    WITHHELD_TEXT,
    Block,
    Heading,
    IntervalPlot,
    Item,
    Note,
    Section,
    SideBySide,
    Table,
)
from ..base import Analysis
from ..part import Part
from .precision import LEGEND, MARK
from .results import Results
from .series import every_group, plots
from .status import flagged

_TERMINAL_FINDINGS = 6
_PLOTTED_SERIES = 3
_NAIVE = " (naive: "


def overview(results: Results[Analysis]) -> str:
    parts = results.settings.active_parts()
    return " ".join(sentence for part in parts for sentence in part.overview(results))


def findings(results: Results[Analysis]) -> list[str]:
    said = [sentence for part in _leading_first(results) for sentence in part.findings(results)]
    return [*said, *(results.withheld.caveat if results.withheld else ())]


def brief(results: Results[Analysis]) -> list[Block]:
    blocks = (block for part in results.settings.active_parts() for block in part.brief(results))
    return [
        Note(overview(results)),
        *map(Note, findings(results)[:_TERMINAL_FINDINGS]),
        *blocks,
        *flagged(results),
    ]


def sections(results: Results[Analysis], software: str) -> list[Section]:
    """Parts may add to one section. Those left with nothing in them are dropped."""
    items: dict[Heading, list[Item]] = {heading: [] for heading in Heading}
    for part in results.settings.active_parts():
        for section in part.sections(results):
            items[section.title] += section.items
    if results.keys:
        series = [each for part in _leading_first(results) for each in part.series(results)]
        for each in series[:_PLOTTED_SERIES]:
            items[Heading.GROUPS] += plots(results, each)
        items[Heading.EVERY_GROUP] += every_group(results, series)
    items[Heading.METHODS].append(Note(f"{methods(results)} {software}"))
    items[Heading.FLAGGED if results.keys else Heading.FIT] += flagged(results)
    items[Heading.WITHHELD] += map(Note, results.withheld.statement if results.withheld else ())
    tidy = {key: [x for item in each for x in _tidy(results, item)] for key, each in items.items()}
    return [Section(heading, found) for heading, found in tidy.items() if found]


def _tidy(results: Results[Analysis], item: Item) -> list[Item]:
    """With the meaning of its marks, and without what withholding has emptied."""
    if isinstance(item, SideBySide):
        tables = [x for each in item.tables for x in _tidy(results, each) if isinstance(x, Table)]
        return [SideBySide(tables)] if tables else []
    if isinstance(item, IntervalPlot) and item.points.values["naive"].isna().all():
        return [replace(item, title=item.title.partition(_NAIVE)[0])]
    if not isinstance(item, Table):
        return [item]
    columns = list(zip(*item.rows, strict=True))
    if any(MARK in cell for column in columns[item.labels :] for cell in column):
        item = replace(item, note=f"{item.note} {LEGEND}".strip())
    if not results.withheld:
        return [item]
    values = range(item.labels, len(columns))
    filled = [at for at in values if set(columns[at]) - {NO_VALUE, WITHHELD_TEXT}]
    kept = [*range(item.labels), *filled]
    header, rows = [item.header[at] for at in kept], [[row[at] for at in kept] for row in item.rows]
    title = item.title if "naive" in header else item.title.partition(_NAIVE)[0]
    return [replace(item, title=title, header=header, rows=rows)] if filled else []


def methods(results: Results[Analysis]) -> str:
    parts = results.settings.active_parts()
    return " ".join(filter(None, (text for part in parts for text in part.methods(results))))


def _leading_first(results: Results[Analysis]) -> list[Part[Analysis, Any]]:
    """What the job asked for beside the model's own table is what its readers came for."""
    own, *others = results.settings.active_parts()
    return sorted([*others, own], key=lambda part: -part.prominence)
