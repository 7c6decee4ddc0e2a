"""All that an analysis's parts say about its results, in the order to show it."""

from typing import Any

from ...outputs.blocks import Block, Heading, Item, Note, Section
from ..base import Analysis
from ..part import Part
from .results import Results
from .series import every_group, plots
from .status import flagged

_TERMINAL_FINDINGS = 6
_PLOTTED_SERIES = 3


def overview(results: Results[Analysis]) -> str:
    parts = results.settings.active_parts()
    return " ".join(sentence for part in parts for sentence in part.overview(results))


def findings(results: Results[Analysis]) -> list[str]:
    return [sentence for part in _leading_first(results) for sentence in part.findings(results)]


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
    return [Section(heading, found) for heading, found in items.items() if found]


def methods(results: Results[Analysis]) -> str:
    parts = results.settings.active_parts()
    return " ".join(filter(None, (text for part in parts for text in part.methods(results))))


def _leading_first(results: Results[Analysis]) -> list[Part[Analysis, Any]]:
    """What the job asked for beside the model's own table is what its readers came for."""
    own, *others = results.settings.active_parts()
    return sorted([*others, own], key=lambda part: -part.prominence)
