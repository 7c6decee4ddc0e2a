"""What is said about a link. It names no record."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from ...outputs.blocks import (
    Heading,
    Section,
    Series,
    Standing,
    Table,
    Unit,
    count,
    in_words,
    percent,
)
from ...outputs.seen import Seen
from ..results import Results
from .settings import LinkSettings

SHARES = ["share_linked", "share_of_to_linked"]
FILES = ["the source", "the other file"]
_KINDS = ["links", "unlinked_source", "unlinked_to"]


def seen(results: Results[LinkSettings]) -> Seen:
    """Each file's records apart, so that a few unlinked in one do not hide the other's share."""
    rows = results.fit.melt(results.keys, _KINDS, "\0kind", "\0n")
    for file, unlinked in zip(FILES, _KINDS[1:], strict=True):
        rows[file] = rows["\0kind"].map({"links": "linked", unlinked: "unlinked"})
    n = rows["\0n"].to_numpy(float).round()
    return Seen(rows, n, dict.fromkeys(FILES, ("linked", "unlinked")))


def overview(results: Results[LinkSettings]) -> str:
    own, other = (results.total(name) for name in ("n", "n_to"))
    sizes = "" if np.isnan(own + other) else f" between {count(own)} and {count(other)} records"
    return f"{results.settings.first.linkages} linkages{sizes}"


def findings(results: Results[LinkSettings]) -> Iterator[str]:
    links, own, other = (results.total(name) for name in _KINDS)
    if np.isnan(links):
        rows = results.tables["estimates"]
        shares = rows.loc[rows["statistic"] == SHARES[0], "estimate"].dropna()
        if len(shares) == 1:
            yield f"Of the source's records, {percent(shares.iloc[0])} were linked."
        return
    yield (
        f"About {links:,.0f} records were linked, which is {percent(links, links + own)} of the "
        f"source; {own:,.0f} of its records found no partner, nor did {other:,.0f} of the other "
        "file's."
    )
    if other >= 1 and own >= other:
        yield (
            "If those last all had a partner that the blocks missed, the "
            f"share linked would be {percent(links + other, links + own)}."
        )


def series(results: Results[LinkSettings]) -> Iterator[Series]:
    rows = results.tables["estimates"]
    standing = Standing.LISTED if len(results.fit) > 1 else Standing.CONTEXT
    for statistic, file in zip(SHARES, ("source", "other file"), strict=True):
        own = rows[rows["statistic"] == statistic]
        yield Series(f"share of the {file} that is linked", own, Unit.SHARE, standing=standing)


def details(results: Results[LinkSettings]) -> list[Section]:
    rows = results.tables["weights"]
    if len(results.fit) > 1 or rows.empty:
        return []
    levels = pd.Index(list(results.settings.agreements)).get_indexer(pd.Index(rows["field"]))
    rows = rows.iloc[np.lexsort([-rows["in_true_pairs"].to_numpy(float), levels])]
    cells = [
        [results.label(field), level, percent(m), percent(u)]
        for field, level, m, u in rows[
            ["field", "level", "in_true_pairs", "in_other_pairs"]
        ].to_numpy()
        if level != "other"
    ]
    header = ["column", "difference", "in true pairs", "in other pairs"]
    table = Table("How often the matching columns agree", header, cells, labels=2)
    return [Section(Heading.ESTIMATES, [table])]


def methods(results: Results[LinkSettings]) -> list[str]:
    settings = results.settings
    evidence = "Pairs were scored by another tool, whose prior was divided out."
    if settings.agreements:
        columns = in_words(map(results.label, settings.agreements), 30)
        evidence = f"Pairs were compared on {columns}, with weights learnt from the data."
    jointly = f", jointly with {in_words(map(results.label, settings.passed), 30)}"
    return [
        f"We drew {settings.first.linkages} one-to-one linkages by Gibbs sampling"
        f"{jointly if settings.passed else ''}, and let records of either file stay unlinked.",
        evidence,
        "True pairs outside the candidates are never found, which lowers the share linked.",
    ]
