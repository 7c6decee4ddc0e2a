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
    if not shown:
        return list(blocks)
    names = "|".join(map(re.escape, sorted(shown, key=len, reverse=True)))
    rare = re.compile(rf"(?<!\w)(?:{names})(?!\w)")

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

    return [*map(without, blocks), *[Note(_WHY)] * bool(rare.search(texts))]


def _rare(results: Results[Analysis]) -> Iterator[str]:
    outputs = results.settings.outputs
    for suffix, role in (("fit", Role.GROUP), ("counts", Role.KEY)):
        if suffix not in outputs:
            continue
        rows = results.apart(results.tables[suffix])
        # Each of a diary's subjects has the whole roster as its `n`.
        subject = getattr(results.settings, "subject", None)
        # A record has a row in every linkage.
        linkage = getattr(results.settings, "imputation", None)
        copies = rows[linkage].nunique() if linkage in rows else 1
        for column in outputs[suffix].names(role):
            sizes = rows["n_called" if column == subject else "n"]
            records = sizes.groupby(rows[column], observed=True).sum() / copies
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
