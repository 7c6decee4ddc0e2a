"""All that an analysis's parts say about its results, in the order to show it."""

from ...outputs.blocks import Block, Heading, Item, Note, Section
from ..base import Analysis
from .results import Results
from .status import flagged


def overview(results: Results[Analysis]) -> str:
    parts = results.settings.active_parts()
    return " ".join(sentence for part in parts for sentence in part.overview(results))


def brief(results: Results[Analysis]) -> list[Block]:
    blocks = (block for part in results.settings.active_parts() for block in part.brief(results))
    return [Note(overview(results)), *blocks, *flagged(results)]


def sections(results: Results[Analysis]) -> list[Section]:
    """Parts may add to one section. Those left with nothing in them are dropped."""
    items: dict[Heading, list[Item]] = {heading: [] for heading in Heading}
    for part in results.settings.active_parts():
        for section in part.sections(results):
            items[section.title] += section.items
    items[Heading.FLAGGED if results.keys else Heading.FIT] += flagged(results)
    return [Section(heading, found) for heading, found in items.items() if found]


def methods(results: Results[Analysis]) -> str:
    parts = results.settings.active_parts()
    return " ".join(filter(None, (text for part in parts for text in part.methods(results))))
