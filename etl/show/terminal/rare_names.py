"""A stray cell with a person's name becomes a level or a group. It must not reach a log."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from ...errors import MANY_ROWS
from ...models.base import Analysis
from ...models.results import Results
from ...outputs.blocks import Item, Note, SideBySide, Table, label
from ...outputs.declaration import Role

# These point to nobody, and could not be told from the summary's own figures.
_HARMLESS = re.compile(r".{0,2}|-?\d{1,4}(\.\d)?|true|false")
_WHY = "Names that few records share are withheld from a log. The result tables have them."


def without_rare_names(blocks: Sequence[Item], results: Results[Analysis]) -> list[Item]:
    """`blocks`, without the levels and groups that few records share and the job does not name."""
    texts = "\n".join(text for block in blocks for text in _texts(block))
    job = repr(results.settings.model_dump(exclude={"source", "roster", "population"})).casefold()
    printed = (name for name in set(_rare(results)) if name in texts)
    # A diary joins conflicting frequencies with a bar.
    shown = [
        name for name in printed if any(repr(x) not in job for x in name.casefold().split("|"))
    ]
    names = "|".join(map(re.escape, sorted(shown, key=len, reverse=True)))
    rare = re.compile(rf"(?<!\w)(?:{names})(?!\w)")
    if not (shown and rare.search(texts)):
        return list(blocks)

    def hidden(text: str) -> str:
        return rare.sub("<withheld>", text)

    def without(block: Any) -> Any:
        if isinstance(block, Note):
            return replace(block, text=hidden(block.text))
        if isinstance(block, SideBySide):
            return SideBySide([*map(without, block.tables)])
        if not isinstance(block, Table):
            return block
        header, *rows = (list(map(hidden, row)) for row in (block.header, *block.rows))
        title, note = hidden(block.title), hidden(block.note)
        return replace(block, title=title, header=header, rows=rows, note=note)

    return [*map(without, blocks), Note(_WHY)]


def _rare(results: Results[Analysis]) -> Iterator[str]:
    seen = results.seen
    assert seen is not None  # as a run's own results are whole
    sizes = [seen.records_by(column) for column in results.settings.group_columns]
    for suffix in {"counts", "further_counts"}.intersection(results.outputs):
        rows = results.apart(results.tables[suffix])
        for column in results.outputs[suffix].names(Role.KEY):
            sizes.append(rows["n"].groupby(rows[column], observed=True).sum() / seen.linkages)
    for records in sizes:
        names = map(label, records.index[records < MANY_ROWS])
        yield from (name for name in names if not _HARMLESS.fullmatch(name))


def _texts(block: Item) -> list[str]:
    if isinstance(block, Note):
        return [block.text]
    if isinstance(block, SideBySide):
        return [text for each in block.tables for text in _texts(each)]
    if not isinstance(block, Table):
        return []
    return [block.title, block.note, *block.header, *(cell for row in block.rows for cell in row)]
