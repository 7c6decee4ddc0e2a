"""What was withheld from an analysis, and why. It counts rows and groups, never records."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass

from ..models.base import Analysis
from ..models.describing.results import Results
from ..outputs.blocks import WITHHELD_TEXT, in_words


@dataclass(frozen=True)
class Tally:
    """What one table lost."""

    never: bool = False  # it holds single records, or does not declare what it rests on
    rows: int = 0  # those that are left
    estimates: int = 0  # of them, those whose estimate is withheld
    columns: Sequence[str] = ()  # withheld in some row whose estimate is not
    rows_left_out: bool = False
    undeclared: Sequence[str] = ()
    rounded: bool = False


def rule(min_cell: int) -> str:
    if min_cell <= 1:
        return f"Small counts are not withheld, because the job sets min_cell = {min_cell}."
    return (
        f"Counts from 1 to {min_cell - 1} are withheld, and so are figures from which one could be "
        "worked out."
    )


def caveat(results: Results[Analysis], tallies: Mapping[str, Tally], left_out: bool) -> list[str]:
    """What a reader of the findings alone must know."""
    bare = (results.fit["status"] == WITHHELD_TEXT).sum()
    if not left_out and not any(each.estimates for each in tallies.values()):
        return []
    if not results.keys:
        return ["Some estimates are withheld to protect small counts."]
    which = f", among them all those of {bare:,} of the {len(results.fit):,} groups named"
    return [
        f"Some estimates are withheld to protect small counts{which * bool(bare)}. What is said "
        "of the groups covers only those that are shown."
    ]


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
    if groups_left_out:
        yield f"Groups of {few} are left out, with their names. Overall figures include them."
    if with_rare_levels:
        names = in_words(map(results.label, with_rare_levels))
        yield f"Levels of {names} with {few} are left out, with their names."
    if parts := [
        f"{each.estimates:,} of {each.rows:,} in {name}"
        for name, each in tallies.items()
        if each.estimates
    ]:
        yield (
            f"Some estimates are withheld: {in_words(parts, 30)}. Each rests on a cell of {few}, "
            "or would give one away by subtraction. Fewer levels, larger groups or margins of "
            "fewer variables would show more."
        )
    tables = [name for name, each in tallies.items() if each.rows_left_out]
    if exact := _named(tables, [name for each in tallies.values() for name in each.columns]):
        yield (
            "Exact counts, and figures that follow from them, are withheld wherever they could "
            f"reveal a combination of known and missing values with {few}. That affects {exact}."
        )
    if any(each.rounded for each in tallies.values()):
        yield "Estimates are rounded, because their further digits would reveal the counts."
    tables = [name for name, each in tallies.items() if each.never]
    if never := _named(tables, [name for each in tallies.values() for name in each.undeclared]):
        yield f"What can describe single records is always withheld: {never}."


def _named(tables: Sequence[str], columns: Sequence[str]) -> str:
    kinds = {"table": tables, "column": list(dict.fromkeys(columns))}
    return ", and ".join(
        f"the {kind}{'s' * (len(names) > 1)} {in_words(names, 30)}"
        for kind, names in kinds.items()
        if names
    )
