"""All that an analysis's parts say about its results: one account, at two lengths."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

from ...outputs.blocks import (
    NO_VALUE,
    WITHHELD_TEXT,
    Heading,
    Item,
    Note,
    Section,
    Series,
    SideBySide,
    Standing,
    Table,
    sentence,
)
from ...sources.linked import LinkedSource
from ..base import Analysis
from ..part import Part
from ..results import Results
from .findings import findings_methods, stated
from .precision import LEGEND, MARK
from .series import every_group, plots, whole_table
from .status import flagged, in_groups

_MAX_STATED = 4
_MAX_STATED_BY_GROUP = 2  # as each takes two sentences
_MAX_PLOTTED = 3  # in detail


def reading_order(analyses: Mapping[str, Analysis]) -> list[str]:
    """The answers first, and then the links that they were read from."""
    sources = [each.source for each in analyses.values()]
    read = {each.analysis for each in sources if isinstance(each, LinkedSource)}
    return sorted(analyses, key=read.__contains__)


def once(notes: Iterable[tuple[str, str]]) -> list[str]:
    """Notes, each after the name of its run. Of those that differ only in figures, the last."""
    alike: dict[str, list[tuple[str, str]]] = {}
    for run, note in notes:
        alike.setdefault(re.sub(r"\d[\d,.]*( \w+)?", "", note), []).append((run, note))
    said = []
    for found in alike.values():
        if others := len(dict(found)) - 1:
            run, note = found[-1]
            said.append(f"{run}, and likewise {others:,} more: {note}")
        else:
            said += [f"{run}: {note}" if run else note for run, note in dict.fromkeys(found)]
    return said


def overview(results: Results[Analysis]) -> str:
    """The sentence on how much data there was."""
    return f"From {results.settings.main_part.overview(results)}{in_groups(results)}."


def series(results: Results[Analysis]) -> list[Series]:
    """What the job asked for, from the first that is stated."""
    found = [each for _, own in _by_part(results) for each in own if len(each.rows)]
    lead = next((at for at, x in enumerate(found) if x.standing is Standing.STATED), 0)
    return [*found[lead : lead + 1], *found[:lead], *found[lead + 1 :]]


def findings(results: Results[Analysis]) -> list[str]:
    said: list[str] = []
    for part, own in _by_part(results):
        said += part.findings(results)
        for each in own:
            if each.standing is Standing.STATED:
                said += stated(results, each)
    said += results.settings.main_part.cautions(results)
    return list(map(sentence, said))


def sections(results: Results[Analysis], software: str = "") -> list[Section]:
    """All that follows the findings. Parts may add to one section, and an empty one is dropped."""
    items: dict[Heading, list[Item]] = {heading: [] for heading in Heading}
    for section in _sections(results):
        items[section.title] += section.items
    if results.room.is_page:
        items[Heading.METHODS].append(Note(f"{methods(results)} {software}"))
    tidy = {key: [x for item in each for x in _tidy(results, item)] for key, each in items.items()}
    return [Section(heading, found) for heading, found in tidy.items() if found]


def summary(results: Results[Analysis]) -> list[Item]:
    """The findings and the sections as one run of text."""
    said = [*findings(results), overview(results)]
    return [*map(Note, said), *(item for each in sections(results) for item in each.items)]


def methods(results: Results[Analysis]) -> str:
    parts = results.settings.parts()
    said = (text for part in parts for text in part.methods(results))
    return " ".join(filter(None, [*said, findings_methods(results)]))


def _sections(results: Results[Analysis]) -> Iterator[Section]:
    found, parts = series(results), results.settings.parts()
    asked = [each for each in found if each.standing is not Standing.CONTEXT]
    most = _MAX_PLOTTED if results.detail else 1
    drawn = plots(results, found, most) if results.room.is_page else []
    if results.keys:
        if results.room.is_page:
            yield Section(Heading.OVERALL, whole_table(results, found))
        yield Section(Heading.GROUPS, [*drawn, *every_group(results, asked)])
    else:
        # A table that only repeats the findings is worth its room on a page, but not on a screen.
        adds = results.room.is_page or any(x.standing is Standing.LISTED for x in asked)
        shown = found if results.room.is_page else asked
        table = whole_table(results, shown) if adds and not results.detail else []
        yield Section(Heading.ANSWER, [*drawn, *table])
    for part in parts:
        if results.detail:
            yield from part.details(results)
        else:
            yield Section(Heading.ASKED, list(part.answer(results)))
    yield Section(Heading.FLAGGED if results.keys else Heading.FIT, flagged(results))
    if results.detail and results.withheld and results.withheld.statement:
        yield Section(Heading.WITHHELD, [Note(" ".join(results.withheld.statement))])


def _by_part(results: Results[Analysis]) -> list[tuple[Part[Analysis, Any], list[Series]]]:
    """What the job asked for beside the model's own table is what its readers came for."""
    own, *others = results.settings.parts()
    room = _MAX_STATED_BY_GROUP if len(results.fit) > 1 else _MAX_STATED
    found = []
    for part in sorted([*others, own], key=lambda part: -part.prominence):
        kept = []
        for each in part.series(results):
            if each.standing is Standing.STATED:
                room -= 1
                kept.append(each if room >= 0 else replace(each, standing=Standing.LISTED))
            else:
                kept.append(each)
        found.append((part, kept))
    return found


def _tidy(results: Results[Analysis], item: Item) -> list[Item]:
    """With the meaning of its marks, and without the columns that hold nothing."""
    if isinstance(item, SideBySide):
        tables = [x for each in item.tables for x in _tidy(results, each) if isinstance(x, Table)]
        return [SideBySide(tables)] if tables else []
    if not isinstance(item, Table):
        return [item]
    columns = list(zip(*item.rows, strict=True))
    values = range(item.labels, len(columns))
    filled = [at for at in values if set(columns[at]) - {NO_VALUE, WITHHELD_TEXT}]
    if not filled:
        return []
    kept = [*range(item.labels), *filled]
    header, rows = [item.header[at] for at in kept], [[row[at] for at in kept] for row in item.rows]
    cells, notes = {cell for at in values for cell in columns[at]}, [item.note]
    if "naive" in header:
        notes.append(f"Naive: {results.settings.naive.name}.")
    if any(MARK in cell for cell in cells):
        notes.append(LEGEND)
    if WITHHELD_TEXT in cells:
        notes.append(f"{WITHHELD_TEXT} Withheld.")
    return [replace(item, header=header, rows=rows, note=" ".join(notes).strip())]
