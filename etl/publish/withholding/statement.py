"""What was withheld from an analysis, and why. It counts rows and groups, never records."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass

from ...models.base import Analysis
from ...models.results import WITHHELD_STATUS, Results
from ...outputs.blocks import WITHHELD_TEXT, in_words


@dataclass(frozen=True)
class Tally:
    """What one table lost. None of it may depend on a value that was withheld."""

    never: bool = False  # it holds single records, or does not declare what it rests on
    rows: int = 0  # those that are left
    estimates: int = 0  # of them, those whose estimate is withheld
    lost_exact: bool = False  # whether any count or `naive` value went


def rule(min_cell: int) -> str:
    if min_cell <= 1:
        return f"Small counts are not withheld, because the job sets min_cell = {min_cell}."
    return (
        f"Counts from 1 to {min_cell - 1} are withheld, and so are figures from which one could be "
        "worked out. Estimates may be rounded to about three digits."
    )


def statement(
    results: Results[Analysis],
    tallies: Mapping[str, Tally],
    min_cell: int,
    groups_left_out: bool,
    with_rare_levels: Collection[str],
) -> Iterator[str]:
    few = f"fewer than {min_cell} records"
    if results.tables["fit"].empty:
        yield f"Everything is withheld, because it rests on {few}."
        return
    lost = [
        f"{x.estimates:,} of {x.rows:,} in {name}" for name, x in tallies.items() if x.estimates
    ]
    if lost:
        bare = (results.fit["status"] == WITHHELD_STATUS).sum()
        groups = f"Among them are all those of {bare:,} of the {len(results.fit):,} groups named. "
        yield (
            f"Some estimates are withheld, and marked {WITHHELD_TEXT} on the page: "
            f"{in_words(lost, 30)}. {groups if bare else ''}Each rests on a cell of {few}, or "
            "would give one away by subtraction."
        )
    unnamed = ["groups"] if groups_left_out else []
    if with_rare_levels:
        unnamed.append(f"levels of {in_words(map(results.label, with_rare_levels))}")
    if unnamed:
        yield f"Any {' and '.join(unnamed)} with {few} are left out, with their names."
    if any(each.lost_exact for each in tallies.values()):
        yield "Exact counts and naive values are left out where they could reveal a small count."
    if never := [name for name, each in tallies.items() if each.never]:
        yield f"Tables that can describe single records are left out: {in_words(never, 30)}."
